/* Queries and constants, and the steps that every plan ends with. */
#include "sql/plan/bind.h"
#include "sql/plan/catalogs.h"
#include "sql/plan/passes.h"
#include "sql/plan/periods/join_ranges.h"
#include "sql/plan/rhythm.h"
#include "sql/plan/special/over.h"
#include "sql/plan/special/recursion.h"
#include "sql/plan/subqueries/subqueries.h"

const char *planner_hint(planner *self, const char *name)
{
    return name ? arena_printf(self->memory, "; did you mean \"%s\"?", name) : "";
}

const source *planner_find_source(const planner *self, input_mode mode)
{
    VECTOR_EACH (each, self->sources)
        if (each->input.mode == mode)
            return each;
    return NULL;
}

/* The right side of a join comes first, as a finite plan has to be pushed. */
static void number_inputs(planner *self, plan *result, plan_node *node)
{
    if (node->right)
        number_inputs(self, result, node->right);
    if (node->input)
        number_inputs(self, result, node->input);
    if (node->kind != PLAN_SCAN && node->kind != PLAN_LOOKUP)
        return;
    uint32_t *input = node->kind == PLAN_SCAN ? &node->scan.input : &node->lookup.input;
    ARENA_PUSH(self->memory, result->inputs, self->sources.items[*input].input);
    *input = result->inputs.count - 1;
}

plan *planner_collect(planner *self, plan_node *root)
{
    plan *result = ARENA_NEW(self->memory, plan);
    *result = (plan){.root = root, .continuous = self->mode != RUN_ONCE, .change_limit = -1};
    VECTOR_EACH (watermark, self->watermarks)
        ARENA_PUSH(self->memory, result->inputs, watermark->input);
    number_inputs(self, result, root);
    return result;
}

plan *planner_finish(planner *self, plan_node *root)
{
    schema names = root->schema;
    bool continuous = self->mode != RUN_ONCE;
    root = fuse_windows(self, find_top_n(self, root));
    if (root)
        root = plan_subqueries(self, root);
    /* Only now are the subqueries of expressions in the tree. */
    if (root && self->subqueries)
        root = find_top_n(self, root);
    if (root && continuous)
        root = make_continuous(self, root);
    if (root)
        root = push_filters(self, root, (expr_list){0});
    if (!root || !recursion_check(self, root))
        return NULL;
    root = prune_columns(self, root);
    choose_join_ranges(self, root);
    if (continuous && !check_continuous(self, root))
        return NULL;
    for (uint32_t i = 0; i < names.count; i++)
        root->schema.fields[i].name = names.fields[i].name;
    plan *result = planner_collect(self, root);
    VECTOR_EACH (each, self->named)
        ARENA_PUSH(self->memory, result->named_ids, (*each)->id);
    return result;
}

static bool bind_since_time(planner *self, const ast_expr *syntax)
{
    value time;
    if (!bind_constant(self, "SINCE", syntax, TYPE(TYPE_TIMESTAMPTZ), &time))
        return false;
    if (time.is_null)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER, "SINCE cannot be NULL");
    self->since_time = expr_constant(TYPE(TYPE_TIMESTAMPTZ), time, self->memory);
    return true;
}

static bool set_since(planner *self, const ast_select *select, plan *result)
{
    result->since = select->since == AST_SINCE_START ? SINCE_START : SINCE_NOW;
    if (!self->since_time)
        return true;
    bool by_event_time = false, by_arrival = false;
    VECTOR_EACH (input, result->inputs)
        if (input->mode == INPUT_EVENTS)
            *(event_time_column(input->relation) >= 0 ? &by_event_time : &by_arrival) = true;
    if (by_event_time && by_arrival)
        return refuse(self, select->since_time->position, SQLSTATE_UNSUPPORTED,
                      "SINCE would go by event time for one of these streams and by arrival for "
                      "another; use SINCE START and filter each");
    result->since = by_arrival ? SINCE_TIME : SINCE_START;
    result->since_us = by_arrival ? self->since_time->constant.as_int : 0;
    return true;
}

static bool choose_mode(planner *self, const ast_select *select)
{
    bool has_stream = planner_find_source(self, INPUT_EVENTS);
    if (select->since != AST_SINCE_NONE && !has_stream)
        return refuse(self, select->position, SQLSTATE_WRONG_KIND,
                      "SINCE needs a stream in FROM; EMIT CHANGES follows a CTable");
    if (select->emit_changes && self->sources.count == 0)
        return refuse(self, select->position, SQLSTATE_WRONG_KIND,
                      "EMIT CHANGES needs a CTable or a stream in FROM");
    if (self->given.is_supposed && (select->emit_changes || has_stream))
        return refuse(self, select->position, SQLSTATE_WRONG_KIND,
                      "SUPPOSE needs a query that ends; %s",
                      has_stream ? "select from retained(stream)" : "leave out EMIT CHANGES");
    self->mode = select->emit_changes ? RUN_CHANGES : has_stream ? RUN_INSERTS : RUN_ONCE;
    return true;
}

/* Under EMIT CHANGES the cursor counts the changes, as an operator cannot limit deletes. */
static int64_t take_limit(plan_node *root)
{
    plan_node *limit = root->input;
    if (limit->kind != PLAN_LIMIT || limit->limit.offset > 0)
        return -1;
    root->input = limit->input;
    return limit->limit.count;
}

static plan *plan_query_in_zone(const statement *query, const catalog *relations, parameters given,
                                arena *memory, error *err)
{
    planner self = {.memory = memory, .err = err, .relations = relations, .given = given};
    const ast_select *select = query->select;
    self.followed = rhythm_followed(&self, select);
    if (select->since == AST_SINCE_TIME && !bind_since_time(&self, select->since_time))
        return NULL;
    plan_node *root = bind_select(&self, select, given.wanted);
    if (!root || !choose_mode(&self, select))
        return NULL;
    int64_t change_limit = select->emit_changes ? take_limit(root) : -1;
    root = catalogs_name_references(&self, root);
    plan *result = root ? planner_finish(&self, root) : NULL;
    if (!result || !set_since(&self, select, result))
        return NULL;
    result->emits_changes = select->emit_changes;
    result->change_limit = change_limit;
    return result;
}

plan *plan_query(const statement *query, const catalog *relations, parameters given, arena *memory,
                 error *err)
{
    const time_zone *before = time_zone_use(given.zone);
    plan *result = plan_query_in_zone(query, relations, given, memory, err);
    time_zone_use(before);
    return result;
}

bool plan_constant(const ast_expr *constant, sql_type type, arena *memory, value *out, error *err)
{
    planner self = {.memory = memory, .err = err};
    return bind_constant(&self, "this clause", constant, type, out);
}

bool plan_value(const ast_expr *constant, sql_type type, const char *clause_name,
                const catalog *relations, parameters given, arena *memory, value *out, error *err)
{
    planner self = {.memory = memory, .err = err, .relations = relations, .given = given};
    const time_zone *before = time_zone_use(given.zone);
    const bool ok = bind_constant(&self, clause_name, constant, type, out);
    time_zone_use(before);
    return ok;
}
