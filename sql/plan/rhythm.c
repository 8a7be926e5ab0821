#include "sql/plan/rhythm.h"

#include "sql/parse/lexer.h"
#include "sql/plan/history/bounds.h"
#include "sql/plan/keys.h"

const expr *rhythm_bind_edge(planner *self, const ast_expr *column_name)
{
    if (period_is_empty(self->interval) || self->names.view || column_name->qualifier)
        return NULL;
    const bool is_start = strcmp(column_name->text, "rhythm_start") == 0;
    if (!is_start && strcmp(column_name->text, "rhythm_end") != 0)
        return NULL;
    const value edge = {.as_int = is_start ? self->interval.from_us : self->interval.to_us};
    return expr_constant(TYPE(TYPE_TIMESTAMPTZ), edge, self->memory);
}

const ast_from *rhythm_followed(const planner *self, const ast_select *select)
{
    const ast_from *from = select->from;
    if (!select->emit_changes || !from || from->kind != FROM_RELATION)
        return NULL;
    const relation *named = catalog_find(self->relations, from->name);
    return named && relation_has_rhythm(named) ? from : NULL;
}

bool rhythm_choose_interval(planner *self)
{
    if (!relation_has_rhythm(self->view) || !period_is_empty(self->interval))
        return true;
    ruler marks;
    if (!rhythm_ruler(&self->view->options.rhythm, &marks, self->err))
        return false;
    self->interval = rhythm_interval(&marks, ruler_number(&marks, ruler_mark(&marks, 0)));
    return true;
}

static bool check_sources(planner *self)
{
    bool has_history = false;
    VECTOR_EACH (each, self->sources) {
        const relation *input = each->input.relation;
        has_history |= input->timeline_of != 0;
        if (input->timeline_of && !each->input.versions.is_latest)
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "a RHYTHM view follows what is believed now, so its query takes no FOR "
                          "SYSTEM_TIME; select from the view FOR SYSTEM_TIME AS OF instead");
        if (each->follows_clock && !self->volatile_position)
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "a RHYTHM view cannot read the periods of what is valid now; add FOR "
                          "VALID_TIME FROM rhythm_start TO rhythm_end after the table's name");
        if (input->kind == RELATION_STREAM)
            return refuse(self, each->position, SQLSTATE_WRONG_KIND,
                          "a RHYTHM view cannot read the stream \"%s\", whose events expire; keep "
                          "them in a CTable WITH (history = true, valid_from = ...) and read "
                          "that, or use TUMBLE",
                          input->name);
    }
    return has_history ||
           refuse(self, self->sources.items[0].position, SQLSTATE_BAD_DEFINITION,
                  "a RHYTHM view takes its intervals from the facts of a CTable with history; read "
                  "one FOR VALID_TIME FROM rhythm_start TO rhythm_end, or AS OF rhythm_start");
}

static bool check_repeatable(planner *self)
{
    const int position =
        self->watermarks.count ? self->watermarks.items[0].position : self->volatile_position;
    return !position || refuse(self, position, SQLSTATE_UNSUPPORTED,
                               "a RHYTHM view cannot use a function such as now(), as a stored "
                               "result would not follow it; use rhythm_start or rhythm_end");
}

/* A history that is probed at one instant is read only there. */
static void bound_probes(planner *self, plan *result, const plan_node *node)
{
    if (!node)
        return;
    bound_probes(self, result, node->input);
    bound_probes(self, result, node->right);
    plan_input *probed =
        node->kind == PLAN_LOOKUP ? &result->inputs.items[node->lookup.input] : NULL;
    if (!probed || !probed->relation->timeline_of)
        return;
    const expr *instant = node->lookup.keys.items[node->lookup.keys.count - 1];
    value time;
    if (bounds_is_fixed(instant) && bounds_evaluate(self, instant, &time, &(error){0}) &&
        !time.is_null)
        probed->versions.valid = period_at(time.as_int);
}

plan *rhythm_finish(planner *self, plan_node *root)
{
    if (!check_sources(self) || !check_repeatable(self))
        return NULL;
    self->mode = RUN_ONCE;
    plan *result = planner_finish(self, root);
    if (!result)
        return NULL;
    result->rhythm = &self->view->options.rhythm;
    bound_probes(self, result, result->root);
    return result;
}

bool rhythm_check_keyless(planner *self, const plan *rows)
{
    const plan_node *node = rows->root;
    while (node->kind == PLAN_PROJECT)
        node = node->input;
    if (node->kind == PLAN_LIMIT && node->limit.count == 1)
        return true;
    return refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                  "a RHYTHM view needs a key, to tell which row of an interval a revision "
                  "changes; select all that the query groups by, or add PRIMARY KEY (...) before "
                  "RHYTHM");
}

bool plan_proves_key(const plan *rows, const relation *view, arena *memory)
{
    bool *in_key = arena_zeroed(memory, view->schema.count);
    for (uint32_t at = 0; at < view->key.count; at++)
        in_key[schema_find_id(&view->schema, view->key.ids[at])] = true;
    const row_key inferred = key_of_plan(rows, memory);
    return key_is_within(&inferred, in_key);
}

/* By its words, so that no way of reading a period is missed. */
static bool names_periods(const char *query, arena *memory)
{
    static const char *const names[] = {"_valid_from", "_valid_to",  "_system_from",
                                        "_system_to",  "valid_time", "system_time"};
    error ignored;
    bool follows_for = false;
    token next = {0};
    while (lexer_read(slice_of(query), next.end, memory, &next, &ignored) &&
           next.kind != TOKEN_END) {
        const char *name = next.kind == TOKEN_QUOTED_NAME ? next.text : next.spelling;
        for (size_t at = 0; !follows_for && at < COUNT_OF(names); at++)
            if (strcmp(name, names[at]) == 0)
                return true;
        follows_for = strcmp(next.spelling, "for") == 0;
    }
    return false;
}

bool plan_view_reads_periods(const relation *view, arena *memory)
{
    VECTOR_EACH (input, view->inputs)
        if ((*input)->query && names_periods((*input)->query, memory))
            return true;
    return names_periods(view->query, memory);
}
