#include "agent/procedures/execution.h"

#include "agent/procedures/reading.h"
#include "agent/procedures/window.h"
#include "sql/procedure/confine.h"

arena *interpreter_enter(interpreter *self)
{
    if (self->depth == self->arenas.count)
        VECTOR_PUSH(self->arenas, arena_new());
    arena *memory = self->arenas.items[self->depth++];
    arena_reset(memory);
    return memory;
}

bool assign(interpreter *self, routine *owner, uint32_t number, const value *item)
{
    variable *target = &owner->variables.items[number];
    value *held = &owner->values.items[number];
    if (item->is_null && target->not_null)
        return error_set(self->err, SQLSTATE_NULL_NOT_ALLOWED,
                         "null value cannot be assigned to variable \"%s\" declared NOT NULL",
                         target->name);
    *held = *item;
    if (!item->is_null && type_layout(owner->types.items[number].id) == LAYOUT_STRING &&
        item->as_string.size > STRING_INLINE) {
        /* The new text may be a part of the old, and is then no longer than the room there is. */
        char *room = buffer_reserve(&target->text, item->as_string.size);
        held->as_string.pointer = memmove(room, held->as_string.pointer, held->as_string.size);
    }
    return true;
}

bool assign_all(interpreter *self, routine *owner, const variable_list *targets, value *items,
                arena *memory)
{
    for (size_t at = 1; items && at < targets->count; at++)
        if (!items[at].is_null &&
            type_layout(owner->types.items[targets->items[at]].id) == LAYOUT_STRING)
            strings_own(&items[at].as_string, 1, memory);
    for (size_t at = 0; at < targets->count; at++)
        if (!assign(self, owner, targets->items[at], items ? &items[at] : &VALUE_NULL))
            return false;
    return true;
}

value *evaluate_row(interpreter *self, const expr_list *list, const batch *rows, uint32_t row,
                    arena *memory)
{
    value *items = ARENA_ARRAY(memory, value, list->count);
    evaluation context = {.memory = memory, .now_us = self->data->rules.now_us};
    for (size_t at = 0; at < list->count; at++) {
        const expr *item = list->items[at];
        if (item->kind == EXPR_COLUMN) {
            column_read(&rows->columns[item->index], row, &items[at]);
            continue;
        }
        if (rows->rows > 1) {
            rows = batch_slice(rows, row, 1, memory);
            row = 0;
        }
        items[at] = expr_evaluate_one(item, rows, &context);
    }
    if (context.failures.count == 0)
        return items;
    *self->err = *context.failures.items[0].cause;
    return NULL;
}

batch *evaluate_rows(interpreter *self, const expr_list *list, const schema *fields,
                     const batch *rows, arena *memory)
{
    batch *made = batch_new_unfilled(fields, rows->rows, memory);
    evaluation context = {.memory = memory, .now_us = self->data->rules.now_us};
    for (uint32_t at = 0; at < fields->count; at++)
        made->columns[at] = expr_evaluate(list->items[at], rows, &context);
    if (context.failures.count == 0)
        return made;
    *self->err = *context.failures.items[0].cause;
    return NULL;
}

value *evaluate_sql(interpreter *self, routine *owner, routine_sql *sql, arena *memory)
{
    if (sql->needs_no_row)
        return evaluate_row(self, &sql->values, &batch_of_nothing, 0, memory);
    sql_outcome outcome;
    if (!execute_sql(self, owner, sql, 2, memory, &outcome))
        return NULL;
    if (outcome.count > 1) {
        error_fill(self->err, SQLSTATE_CARDINALITY, "the expression gives more than one row");
        return NULL;
    }
    if (outcome.count == 1) {
        ASSERT(outcome.rows.items);
        return evaluate_row(self, &sql->values, outcome.rows.items[0], 0, memory);
    }
    value *items = ARENA_ARRAY(memory, value, sql->values.count);
    for (size_t at = 0; at < sql->values.count; at++)
        items[at] = VALUE_NULL;
    return items;
}

typedef struct {
    interpreter *running;
    const routine_sql *insert;
} sliding;

static bool fire_on_slide(interpreter *self, routine *action, const window_slide *slide)
{
    if (action->source->options.window.is_by_time) {
        value *bounds = &action->values.items[action->first_event_variable];
        bounds[0] = (value){.as_int = slide->covered.from_us};
        bounds[1] = (value){.as_int = slide->covered.to_us};
    }
    return interpreter_run(self, action);
}

/* Those for each row come first, so that those for the slide find their work done. */
static bool on_slide(void *context, const window_slide *slide)
{
    const sliding *self = context;
    const batch *changes = slide->changes;
    for (uint32_t row = 0; row < changes->rows; row++)
        VECTOR_EACH (action, self->insert->fires)
            if (window_shows(changes, row) && (*action)->syntax->unit == EACH_ROW &&
                interpreter_is_wanted(*action, changes, row) &&
                !interpreter_fire(self->running, *action, changes, (row_range){row, row + 1}))
                return false;
    VECTOR_EACH (action, self->insert->fires)
        if ((*action)->syntax->unit == EACH_SLIDE && !fire_on_slide(self->running, *action, slide))
            return false;
    return true;
}

static bool insert_into_window(interpreter *self, const routine_sql *sql, draft *window,
                               sql_outcome *outcome)
{
    arena *memory = interpreter_enter(self);
    sliding context = {self, sql};
    bool ok = true;
    VECTOR_EACH (rows, outcome->rows)
        ok = ok && window_insert(self->data, window, *rows, on_slide, &context, memory, self->err);
    arena_reset(memory);
    interpreter_leave(self);
    outcome->rows = (batch_list){0};
    return ok;
}

static bool write_rows(interpreter *self, const routine_sql *sql, draft *target, arena *memory,
                       sql_outcome *outcome)
{
    const statement_kind kind = sql->tree->kind;
    write_outcome written;
    if (!store_write(self->data, target, sql->write,
                     kind == STATEMENT_INSERT || kind == STATEMENT_UPSERT, outcome->rows, memory,
                     &written, self->err))
        return false;
    *outcome = (sql_outcome){.count = written.count};
    VECTOR_EACH (rows, written.rows) {
        batch *returned = evaluate_rows(self, &sql->write->returned, sql->gives, *rows, memory);
        if (!returned)
            return false;
        if (returned->rows > 0)
            ARENA_PUSH(memory, outcome->rows, returned);
    }
    return true;
}

static bound_plan *bind_once(interpreter *self, routine_sql *sql, arena *memory)
{
    if (!sql->binding)
        sql->binding =
            reading_bind(self->data, sql->rows, sql->write ? sql->write->target : NULL, memory);
    return sql->binding;
}

bool execute_sql(interpreter *self, routine *owner, routine_sql *sql, uint64_t enough,
                 arena *memory, sql_outcome *outcome)
{
    /* Even a plan that is made anew is served by the indexes that the first one holds. */
    bound_plan *bound = bind_once(self, sql, owner->memory);
    if (sql->is_planned_each_time) {
        const store_rules *rules = &self->data->rules;
        const int64_t now_us =
            rules->within ? transaction_snapshot_time(rules->within) : rules->now_us;
        if (!(sql = routine_plan_again(owner, sql, now_us, memory, self->err)))
            return false;
        bound = bind_once(self, sql, memory);
    }
    if (sql->guards.count > 0 && !confine_check_guards(sql, memory, self->err))
        return false;
    outcome->count = 0;
    if (!reading_run(self->data, bound, sql->write ? UINT64_MAX : enough, memory, &outcome->rows,
                     self->err))
        return false;
    VECTOR_EACH (rows, outcome->rows)
        outcome->count += (*rows)->rows;
    if (!sql->write || outcome->count == 0)
        return true;
    return relation_is_window(sql->write->target)
               ? insert_into_window(self, sql, bound->target, outcome)
               : write_rows(self, sql, bound->target, memory, outcome);
}
