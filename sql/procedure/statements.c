/* The SQL in a routine: queries, writes and expressions. */
#include "sql/procedure/compiler.h"
#include "sql/procedure/confine.h"

typedef struct {
    compiler *compiling;
    routine_sql *sql;
} first_planning;

static int find_in_scope(void *context, const ast_expr *name, error *err)
{
    const first_planning *self = context;
    const int found = names_find(self->compiling, name, err);
    if (found >= 0) {
        self->compiling->made->variables.items[found].is_read = true;
        ARENA_PUSH(self->compiling->memory, self->sql->uses, (variable_use){name, (uint32_t)found});
    }
    return found;
}

static int find_as_before(void *context, const ast_expr *name, error *err)
{
    (void)err;
    const routine_sql *sql = context;
    VECTOR_EACH (use, sql->uses)
        if (use->name == name)
            return (int)use->variable;
    return VARIABLE_NONE;
}

static parameters variables_of(const routine *owner, const variable_names *names, int64_t now_us)
{
    return (parameters){.types = owner->types.items,
                        .values = owner->values.items,
                        .count = (uint32_t)owner->values.count,
                        .now_us = now_us,
                        .user_id = owner->user_id,
                        .variables = names};
}

static bool plan_statement(routine_sql *sql, const catalog *relations, parameters given,
                           arena *memory, error *err)
{
    given.wanted = sql->wanted;
    if (sql->tree->kind == STATEMENT_SELECT) {
        sql->rows = plan_query(sql->tree, relations, given, memory, err);
        sql->gives = sql->rows ? &sql->rows->root->schema : NULL;
    } else {
        sql->write = plan_write(sql->tree, relations, given, memory, err);
        sql->rows = sql->write ? sql->write->rows : NULL;
        sql->gives = sql->write ? sql->write->returning : NULL;
    }
    return sql->rows != NULL;
}

routine_sql *routine_plan_again(const routine *self, const routine_sql *sql, int64_t now_us,
                                arena *memory, error *err)
{
    routine_sql *again = arena_copy(memory, sql, sizeof *sql);
    const variable_names names = {find_as_before, again};
    again->binding = NULL;
    return plan_statement(again, self->relations, variables_of(self, &names, now_us), memory,
                          err) &&
                   confine_sql(again, self->relations, self->shard, memory, err)
               ? again
               : NULL;
}

static bool reads_history(const plan *rows)
{
    VECTOR_EACH (input, rows->inputs)
        if (input->relation->timeline_of)
            return true;
    return false;
}

static bool plan_with_samples(compiler *self, routine_sql *sql, value *samples, int64_t now_us,
                              error *err)
{
    routine *made = self->made;
    first_planning context = {self, sql};
    const variable_names names = {find_in_scope, &context};
    parameters given = variables_of(made, &names, now_us);
    given.values = made->late.values = samples;
    given.late = &made->late;
    made->late.shape_the_plan = made->late.are_built_in = false;
    sql->uses.count = 0;
    const bool ok = plan_statement(sql, made->relations, given, self->memory, err);
    made->late.values = made->values.items;
    return ok;
}

/* For where the usual samples are at fault, as in OFFSET n - 5 or a portion FROM a TO now(). */
static bool plan_with_other_samples(compiler *self, routine_sql *sql)
{
    enum { LATE_DAY = 1000000 };
    value *nulls = ARENA_ARRAY(self->memory, value, self->made->values.count);
    for (size_t at = 0; at < self->made->values.count; at++)
        nulls[at] = VALUE_NULL;
    return plan_with_samples(self, sql, nulls, LATE_DAY * DAY_US, &(error){0});
}

static bool plan_first(compiler *self, routine_sql *sql)
{
    routine *made = self->made;
    if (self->client)
        return plan_statement(sql, made->relations, *self->client, self->memory, self->err);
    if (!plan_with_samples(self, sql, made->values.items, DAY_US, self->err)) {
        if (!plan_with_other_samples(self, sql))
            return false;
        sql->is_planned_each_time = true;
        return true;
    }
    /* A write to a history has built in the time from which it applies. */
    sql->is_planned_each_time = (sql->write && sql->write->target->options.history) ||
                                made->late.are_built_in ||
                                (made->late.shape_the_plan && reads_history(sql->rows));
    return true;
}

static bool use_write(compiler *self, routine_sql *sql, int position)
{
    const relation *target = sql->write->target;
    if (sql->write->erases)
        return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                             "ERASE cannot be undone, so it cannot be part of a transaction");
    if (!use_relation(self, target, true, position))
        return false;
    self->made->needs_snapshot |= target->options.history;
    VECTOR_EACH (each, self->made->relations->relations) {
        if (!relation_is_window(target) || (*each)->kind != RELATION_TRIGGER ||
            !relation_reads(*each, target->id))
            continue;
        routine *fired = use_routine(self, *each, position);
        if (!fired)
            return false;
        ARENA_PUSH(self->memory, sql->fires, fired);
    }
    return true;
}

const expr *convert_value(compiler *self, const expr *item, sql_type type, int position)
{
    if (type_equal(item->type, type))
        return item;
    const expr *cast = expr_cast(item, type, CAST_ASSIGNMENT, self->memory, self->err);
    if (!cast) {
        const expr *text = expr_cast(item, TYPE(TYPE_TEXT), CAST_EXPLICIT, self->memory, self->err);
        cast = text ? expr_cast(text, type, CAST_EXPLICIT, self->memory, self->err) : NULL;
    }
    return cast ? cast : compiler_failed_at(self, position);
}

bool convert_values(compiler *self, routine_sql *sql, schema types, int position)
{
    const plan_node *root = sql->rows->root;
    sql->needs_no_row = !sql->write && !sql->is_planned_each_time && sql->rows->inputs.count == 0 &&
                        root->kind == PLAN_PROJECT && plan_is_one_empty_row(root->input);
    sql->values = (expr_list){0};
    for (uint32_t at = 0; at < MAX(sql->gives->count, types.count); at++) {
        const expr *item =
            at >= sql->gives->count ? expr_constant(types.fields[at].type, VALUE_NULL, self->memory)
            : sql->needs_no_row     ? root->project.columns.items[at]
                                    : expr_column(at, sql->gives->fields[at].type, self->memory);
        if (at < types.count &&
            !(item = convert_value(self, item, types.fields[at].type, position)))
            return false;
        ARENA_PUSH(self->memory, sql->values, item);
    }
    return true;
}

routine_sql *compile_sql(compiler *self, const statement *tree, schema wanted, int position)
{
    routine_sql *sql = ARENA_NEW(self->memory, routine_sql);
    sql->tree = records_expand(self, tree);
    sql->wanted = wanted;
    if (!plan_first(self, sql))
        return compiler_failed_at(self, position);
    if (sql->rows->continuous)
        return compiler_fail(self, position, SQLSTATE_UNSUPPORTED,
                             "a transaction needs queries that end, and this one does not");
    if (!confine_sql(sql, self->made->relations, self->made->shard, self->memory, self->err))
        return compiler_failed_at(self, position);
    route_by_sql(self, sql);
    const bool ok = use_plan(self, sql->rows, position) &&
                    (!sql->write || use_write(self, sql, position)) &&
                    (!sql->gives || convert_values(self, sql, wanted, position));
    return ok ? sql : NULL;
}

routine_sql *compile_values(compiler *self, ast_expr_list values, schema wanted, int position)
{
    ast_select *query = ARENA_NEW(self->memory, ast_select);
    query->position = position;
    VECTOR_EACH (each, values) {
        if ((*each)->kind == AST_STAR)
            return compiler_fail(self, (*each)->position, SQLSTATE_SYNTAX,
                                 "one value is needed here; name a field");
        ARENA_PUSH(self->memory, query->targets, (ast_target){.value = *each});
    }
    return compile_sql(self, &(statement){STATEMENT_SELECT, .select = query}, wanted, position);
}

routine_sql *compile_value(compiler *self, ast_expr *item, sql_type type)
{
    field *wanted = ARENA_NEW(self->memory, field);
    wanted->type = type;
    return compile_values(self, (ast_expr_list){&item, 1, 1}, (schema){wanted, 1}, item->position);
}
