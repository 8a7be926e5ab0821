#include "sql/plan/rhythm.h"

#include "sql/parse/lexer.h"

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

plan *rhythm_finish(planner *self, plan_node *root)
{
    if (!check_sources(self) || !check_repeatable(self))
        return NULL;
    self->mode = RUN_ONCE;
    plan *result = planner_finish(self, root);
    if (!result)
        return NULL;
    VECTOR_EACH (input, result->inputs)
        if (input->relation->timeline_of && !input->versions.is_latest)
            return refuse(self, 0, SQLSTATE_UNSUPPORTED,
                          "a RHYTHM view follows what is believed now, so its query takes no FOR "
                          "SYSTEM_TIME; select from the view FOR SYSTEM_TIME AS OF instead");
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
