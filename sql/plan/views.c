/* Defines views, and plans them again from their definitions. */
#include "base/suggest.h"
#include "sql/plan/bind.h"
#include "sql/plan/expand.h"
#include "sql/plan/keys.h"
#include "sql/plan/passes.h"
#include "sql/plan/rhythm.h"

static const ast_select *parse_view(planner *self)
{
    const statement *query =
        sql_parse(slice_of(self->view->query), VIEW_MAX_NESTING, self->memory, self->err);
    if (!query)
        return NULL;
    if (query->kind != STATEMENT_SELECT)
        return refuse(self, 1, SQLSTATE_SYNTAX, "a view's query must be a SELECT");
    return query->select;
}

static plan *plan_view_query(planner *self)
{
    const relation *view = self->view;
    const ast_select *select = parse_view(self);
    if (!select || !rhythm_choose_interval(self))
        return NULL;
    if (select->emit_changes)
        return refuse(self, select->position, SQLSTATE_SYNTAX,
                      "a view takes no EMIT CHANGES; CREATE CTABLE follows changes by itself");
    if (select->since == AST_SINCE_TIME)
        return refuse(self, select->since_time->position, SQLSTATE_UNSUPPORTED,
                      "a view starts SINCE START or SINCE NOW; to skip older events, use WHERE");
    plan_node *root = bind_select(self, select, (schema){0});
    if (!root)
        return NULL;
    if (self->sources.count == 0)
        return refuse(self, select->position, SQLSTATE_BAD_DEFINITION,
                      "a view needs a stream or CTable in FROM; for fixed rows, create a CTable "
                      "and INSERT them");
    if (select->since == AST_SINCE_NOW && !planner_find_source(self, INPUT_EVENTS))
        return refuse(self, select->position, SQLSTATE_WRONG_KIND,
                      "SINCE NOW needs a stream in FROM; a view of CTables has all their rows");
    VECTOR_EACH (each, self->sources) {
        const relation *input = each->input.relation;
        if (input->kind == RELATION_CTABLE && relation_is_system(input))
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "a view cannot read the system table \"%s\", which is made afresh for "
                          "each query",
                          input->name);
    }
    if (relation_has_rhythm(view))
        return rhythm_finish(self, root);
    self->mode = self->given.is_supposed         ? RUN_ONCE
                 : view->kind == RELATION_STREAM ? RUN_INSERTS
                                                 : RUN_CHANGES;
    plan *result = planner_finish(self, root);
    if (result)
        result->since = select->since == AST_SINCE_NOW ? SINCE_NOW : SINCE_START;
    return result;
}

static plan *plan_defined(const relation *view, period valid, parameters given, arena *memory,
                          error *err)
{
    catalog pinned = {.relations = {view->inputs.items, view->inputs.count, view->inputs.count}};
    planner self = {.memory = memory,
                    .err = err,
                    .relations = &pinned,
                    .given = given,
                    .view = view,
                    .interval = valid};
    if (view->kind == RELATION_PLAIN_VIEW)
        return refuse(&self, 0, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a plain view, which is planned with each query that uses it; "
                      "explain such a query",
                      view->name);
    const time_zone *before = time_zone_use(NULL);
    plan *result = plan_view_query(&self);
    time_zone_use(before);
    if (!result)
        return NULL;
    schema *output = &result->root->schema;
    for (uint32_t i = 0; i < output->count && i < view->schema.count; i++)
        output->fields[i].name = view->schema.fields[i].name;
    return result;
}

plan *plan_view_interval(const relation *view, period valid, arena *memory, error *err)
{
    return plan_defined(view, valid, (parameters){0}, memory, err);
}

plan *plan_view_supposed(const relation *view, period valid, int64_t now_us, arena *memory,
                         error *err)
{
    return plan_defined(view, valid, (parameters){.now_us = now_us, .is_supposed = true}, memory,
                        err);
}

plan *plan_view(const relation *view, arena *memory, error *err)
{
    return plan_view_interval(view, (period){0}, memory, err);
}

static bool check_column_name(planner *self, const schema *before, const char *name)
{
    static const char *const reserved[] = {"_producer", "_arrived", "_op"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return refuse(self, 0, SQLSTATE_DUPLICATE_COLUMN,
                          "the column name \"%s\" is reserved; give it another with AS", name);
    if (schema_find(before, name) >= 0)
        return refuse(self, 0, SQLSTATE_DUPLICATE_COLUMN,
                      "the view would have two columns named \"%s\"; rename one with AS", name);
    return true;
}

static bool define_columns(planner *self, relation *view, const schema *output,
                           identifier_list names)
{
    if (output->count == 0)
        return refuse(self, 0, SQLSTATE_BAD_DEFINITION, "a view needs at least one column");
    if (names.count > output->count)
        return refuse(self, 0, SQLSTATE_SYNTAX,
                      "%zu column names are given, but the query has only %u", names.count,
                      output->count);
    view->schema = (schema){ARENA_ARRAY(view->memory, field, output->count), 0};
    for (uint32_t i = 0; i < output->count; i++) {
        field made = output->fields[i];
        made.name = arena_strdup(view->memory, i < names.count ? names.items[i].name : made.name);
        if (view->kind == RELATION_CTABLE) {
            made.is_event_time = false;
            made.time_lag_us = 0;
        }
        if (!check_column_name(self, &view->schema, made.name))
            return false;
        view->schema.fields[view->schema.count++] = made;
    }
    view->schema_version = 1;
    view->next_column_id = output->count + 1;
    return true;
}

static bool has_aggregate(const plan_node *node, bool windowed)
{
    if (node->kind == PLAN_AGGREGATE && (!windowed || node->aggregate.windowed))
        return true;
    return (node->input && has_aggregate(node->input, windowed)) ||
           (node->right && has_aggregate(node->right, windowed));
}

/* Whether the view's rows are those of a windowed aggregate, and not a summary of them. */
static bool shows_windows(const plan_node *node)
{
    while (node->kind == PLAN_PROJECT || node->kind == PLAN_FILTER || node->kind == PLAN_LOOKUP)
        node = node->input;
    return node->kind == PLAN_AGGREGATE && node->aggregate.windowed;
}

static bool declare_key(planner *self, relation *view, const plan *rows, identifier_list names)
{
    bool *declared = arena_zeroed(self->memory, view->schema.count);
    view->key = (column_list){ARENA_ARRAY(view->memory, uint32_t, names.count), 0};
    VECTOR_EACH (name, names) {
        int at = schema_find(&view->schema, name->name);
        if (at < 0) {
            suggestion near = {.typed = name->name};
            for (uint32_t i = 0; i < view->schema.count; i++)
                suggestion_offer(&near, view->schema.fields[i].name);
            return refuse(self, 0, SQLSTATE_NO_COLUMN,
                          "the PRIMARY KEY names \"%s\", which the query does not select%s",
                          name->name, planner_hint(self, near.best));
        }
        if (declared[at])
            return refuse(self, 0, SQLSTATE_DUPLICATE_COLUMN,
                          "column \"%s\" appears twice in the PRIMARY KEY", name->name);
        declared[at] = true;
        view->key.ids[view->key.count++] = view->schema.fields[at].id;
    }
    row_key inferred = key_of_plan(rows, self->memory);
    if (rows->root->retracts && !key_is_within(&inferred, declared))
        return refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                      "two rows of this query could share the PRIMARY KEY, and deleting one would "
                      "lose the other; leave the PRIMARY KEY out, or choose a row for each key "
                      "with DISTINCT ON");
    return true;
}

static bool infer_key(planner *self, relation *view, const plan *rows)
{
    row_key key = key_of_plan(rows, self->memory);
    if (key_is_within(&key, NULL)) {
        bool *taken = arena_zeroed(self->memory, view->schema.count);
        view->key = (column_list){ARENA_ARRAY(view->memory, uint32_t, key.parts.count), 0};
        VECTOR_EACH (part, key.parts) {
            int at = key_find_part(&key, *part, NULL);
            if (!taken[at])
                view->key.ids[view->key.count++] = view->schema.fields[at].id;
            taken[at] = true;
        }
        return true;
    }
    if (relation_has_rhythm(view))
        return rhythm_check_keyless(self, rows);
    if (shows_windows(rows->root))
        return refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                      "a windowed CTable must select what it groups by, with window_start or "
                      "window_end, as that is its key");
    if (!rows->root->retracts && !has_aggregate(rows->root, false))
        return refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                      "a CTable over a stream needs a key; add PRIMARY KEY (...) before AS to keep "
                      "the last event for each, use GROUP BY or DISTINCT ON, or use CREATE STREAM "
                      "to keep every event");
    view->is_bag = true;
    return true;
}

static bool define_key(planner *self, relation *view, const plan *rows, identifier_list names)
{
    if (view->kind == RELATION_CTABLE)
        return names.count ? declare_key(self, view, rows, names) : infer_key(self, view, rows);
    return names.count == 0 || refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                                      "a stream has no PRIMARY KEY; use CREATE CTABLE");
}

static bool check_lateness(planner *self, const relation *view, const plan *rows)
{
    if (view->options.allowed_lateness_us == 0 ||
        (view->kind == RELATION_CTABLE && has_aggregate(rows->root, true)))
        return true;
    return refuse(self, 0, SQLSTATE_BAD_DEFINITION,
                  "allowed_lateness is only for a CTable that groups by the windows of an "
                  "event-time column; a stream gives each window once, so lengthen the delay of "
                  "its WATERMARK instead");
}

static void pin_input(relation *view, const relation *input)
{
    if (!relation_reads(view, input->id))
        ARENA_PUSH(view->memory, view->inputs, relation_copy_alone(input));
}

static const relation *find_table(const planner *self, const relation *timeline)
{
    const relation *table = catalog_find_id(self->relations, timeline->timeline_of);
    ASSERT(table);
    return table;
}

static void define_inputs(const planner *self, relation *view)
{
    static const input_mode by_precedence[] = {INPUT_EVENTS, INPUT_ROWS, INPUT_VERSIONS,
                                               INPUT_LOOKUP};
    for (size_t i = 0; i < COUNT_OF(by_precedence); i++) {
        VECTOR_EACH (each, self->sources) {
            if (each->input.mode != by_precedence[i])
                continue;
            pin_input(view, each->input.relation);
            if (each->input.relation->timeline_of)
                pin_input(view, find_table(self, each->input.relation));
            if (each->input.mode != INPUT_LOOKUP)
                view->options.durable &= each->input.relation->options.durable;
        }
    }
    VECTOR_EACH (plain, self->plain_views)
        ARENA_PUSH(view->memory, view->inputs, relation_copy(*plain));
}

/* Whether its query can run, and how, depends on the query that uses it. */
static bool define_plain_view(planner *self, relation *view, identifier_list column_names)
{
    const ast_select *select = parse_view(self);
    const plan_node *rows = select ? bind_subquery(self, select, (schema){0}) : NULL;
    if (!rows || !define_columns(self, view, &rows->schema, column_names))
        return false;
    VECTOR_EACH (input, self->named)
        pin_input(view, *input);
    return true;
}

static bool define_kept_view(planner *self, relation *view, identifier_list column_names,
                             identifier_list key_names)
{
    const plan *rows = plan_view_query(self);
    if (!rows || !define_columns(self, view, &rows->root->schema, column_names) ||
        !define_key(self, view, rows, key_names) || !check_lateness(self, view, rows))
        return false;
    view->since_now = rows->since == SINCE_NOW;
    define_inputs(self, view);
    return true;
}

bool plan_define_view(relation *view, const catalog *relations, identifier_list column_names,
                      identifier_list key_names, error *err)
{
    planner self = {.memory = arena_new(), .err = err, .relations = relations, .view = view};
    bool ok = view->kind == RELATION_PLAIN_VIEW
                  ? define_plain_view(&self, view, column_names)
                  : define_kept_view(&self, view, column_names, key_names);
    arena_destroy(&self.memory);
    return ok;
}

bool plan_plain_view_reads(const relation *view, const catalog *relations, uint64_t relation_id,
                           uint32_t column_id)
{
    VECTOR_EACH (then, view->inputs)
        if ((*then)->id == relation_id && schema_find_id(&(*then)->schema, column_id) < 0)
            return false;
    error ignored; /* a view that cannot be bound is taken to read every column */
    planner self = {.memory = arena_new(), .err = &ignored, .relations = relations};
    plan_node *rows = expand_view(&self, view);
    bool reads = !rows;
    if (rows)
        prune_columns(&self, rows);
    VECTOR_EACH (each, self.sources)
        reads |= (each->input.relation->id == relation_id ||
                  each->input.relation->timeline_of == relation_id) &&
                 schema_find_id(&each->input.schema, column_id) >= 0;
    arena_destroy(&self.memory);
    return reads;
}
