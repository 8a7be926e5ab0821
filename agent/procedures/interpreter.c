/* The flow of control. */
#include "agent/procedures/interpreter.h"

#include <inttypes.h>

#include "agent/procedures/execution.h"

#define SQLSTATE_NO_DATA "P0002"
#define SQLSTATE_TOO_MANY_ROWS "P0003"

/* How a step has ended. */
typedef enum { FLOW_ON, FLOW_EXIT, FLOW_CONTINUE, FLOW_RETURN, FLOW_FAILED } flow;

typedef flow step_runner(interpreter *self, routine *owner, const step *next, arena *memory);

static flow run_steps(interpreter *self, routine *owner, const step_list *steps);

static flow on_if(bool succeeded)
{
    return succeeded ? FLOW_ON : FLOW_FAILED;
}

static void set_found(routine *owner, bool is_found)
{
    *routine_fixed(owner, VARIABLE_FOUND) = (value){.as_bool = is_found};
}

static value text_value(const char *text)
{
    return (value){.as_string = string_borrow(text, strlen(text))};
}

static void show_error(routine *owner, const error *caught)
{
    *routine_fixed(owner, VARIABLE_SQLSTATE) = text_value(caught->code);
    *routine_fixed(owner, VARIABLE_SQLERRM) = text_value(caught->message);
}

static flow run_handler(interpreter *self, routine *owner, const handler *chosen, arena *memory)
{
    const error *outer = self->caught;
    self->caught = arena_copy(memory, self->err, sizeof *self->err);
    self->site = (failure_site){0};
    const value before[] = {*routine_fixed(owner, VARIABLE_SQLSTATE),
                            *routine_fixed(owner, VARIABLE_SQLERRM)};
    show_error(owner, self->caught);
    const flow end = run_steps(self, owner, &chosen->body);
    memcpy(routine_fixed(owner, VARIABLE_SQLSTATE), before, sizeof before);
    self->caught = outer;
    return end;
}

static flow run_block(interpreter *self, routine *owner, const step *block, arena *memory)
{
    VECTOR_EACH (target, block->targets)
        owner->values.items[*target] = VALUE_NULL;
    const size_t writes = self->data->writes.count;
    flow end = run_steps(self, owner, &block->body);
    const handler *chosen = end == FLOW_FAILED ? find_handler(self, block) : NULL;
    if (chosen) {
        store_undo(self->data, writes);
        end = run_handler(self, owner, chosen, memory);
    }
    return end == FLOW_EXIT && self->jump == block ? FLOW_ON : end;
}

static flow run_assignment(interpreter *self, routine *owner, const step *next, arena *memory)
{
    value *items = evaluate_sql(self, owner, next->sql, memory);
    return on_if(items && assign_all(self, owner, &next->targets, items, memory));
}

static bool take_into(interpreter *self, routine *owner, const step *next,
                      const sql_outcome *outcome, arena *memory)
{
    const bool is_strict = next->syntax->into.is_strict;
    if (outcome->count == 0 && is_strict)
        return error_set(self->err, SQLSTATE_NO_DATA, "query returned no rows");
    if (outcome->count > 1 && (is_strict || next->sql->write))
        return error_set(self->err, SQLSTATE_TOO_MANY_ROWS, "query returned more than one row");
    if (outcome->rows.count == 0)
        return assign_all(self, owner, &next->targets, NULL, memory);
    value *items = evaluate_row(self, &next->sql->values, outcome->rows.items[0], 0, memory);
    return items && assign_all(self, owner, &next->targets, items, memory);
}

static void note_count(routine *owner, uint64_t count)
{
    set_found(owner, count > 0);
    *routine_fixed(owner, VARIABLE_ROW_COUNT) = (value){.as_int = (int64_t)count};
}

static flow run_sql(interpreter *self, routine *owner, const step *next, arena *memory)
{
    const bool has_targets = next->targets.count > 0;
    if (next->sql->needs_no_row) {
        value *items = evaluate_sql(self, owner, next->sql, memory);
        note_count(owner, 1);
        return on_if(items && assign_all(self, owner, &next->targets, items, memory));
    }
    sql_outcome outcome;
    if (!execute_sql(self, owner, next->sql,
                     has_targets ? 1U + next->syntax->into.is_strict : UINT64_MAX, memory,
                     &outcome) ||
        (has_targets && !take_into(self, owner, next, &outcome, memory)))
        return FLOW_FAILED;
    note_count(owner, has_targets ? MIN(outcome.count, 1) : outcome.count);
    return FLOW_ON;
}

/* One that is missing holds. */
static bool test(interpreter *self, routine *owner, routine_sql *condition, arena *memory,
                 bool *holds)
{
    const value *answer =
        condition ? evaluate_sql(self, owner, condition, memory) : &(const value){.as_bool = true};
    *holds = answer && !answer->is_null && answer->as_bool;
    return answer != NULL;
}

static flow run_if(interpreter *self, routine *owner, const step *next, arena *memory)
{
    VECTOR_EACH (each, next->branches) {
        bool holds;
        if (!test(self, owner, each->condition, memory, &holds))
            return FLOW_FAILED;
        if (holds)
            return run_steps(self, owner, &each->body);
    }
    return FLOW_ON;
}

/* Runs a loop's body once. False if that ends the loop, as `*end` says. */
static bool go_round(interpreter *self, routine *owner, const step *loop, flow *end)
{
    *end =
        store_may_go_on(self->data, self->err) ? run_steps(self, owner, &loop->body) : FLOW_FAILED;
    const bool is_meant = (*end == FLOW_EXIT || *end == FLOW_CONTINUE) && self->jump == loop;
    const bool goes_on = *end == FLOW_ON || (is_meant && *end == FLOW_CONTINUE);
    if (is_meant)
        *end = FLOW_ON;
    return goes_on;
}

static flow run_loop(interpreter *self, routine *owner, const step *loop, arena *memory)
{
    flow end = FLOW_ON;
    for (bool holds;; arena_reset(memory)) {
        if (!test(self, owner, loop->sql, memory, &holds))
            return FLOW_FAILED;
        if (!holds || !go_round(self, owner, loop, &end))
            return end;
    }
}

static flow run_for_range(interpreter *self, routine *owner, const step *loop, arena *memory)
{
    const value *bounds = evaluate_sql(self, owner, loop->sql, memory);
    if (!bounds)
        return FLOW_FAILED;
    if (bounds[0].is_null || bounds[1].is_null || bounds[2].is_null)
        return on_if(error_set(self->err, SQLSTATE_NULL_NOT_ALLOWED,
                               "a bound of a FOR loop cannot be null"));
    if (bounds[2].as_int <= 0)
        return on_if(error_set(self->err, SQLSTATE_BAD_PARAMETER,
                               "BY value of FOR loop must be greater than zero"));
    const int64_t direction = loop->syntax->is_reversed ? -1 : 1;
    const int64_t first = bounds[0].as_int, last = bounds[1].as_int;
    flow end = FLOW_ON;
    for (int64_t at = first; at * direction <= last * direction;
         at += bounds[2].as_int * direction) {
        owner->values.items[loop->targets.items[0]] = (value){.as_int = at};
        if (!go_round(self, owner, loop, &end))
            break;
    }
    set_found(owner, first * direction <= last * direction);
    return end;
}

static bool take_row(interpreter *self, routine *owner, const step *loop, const batch *rows,
                     uint32_t row)
{
    arena *memory = interpreter_enter(self);
    value *items = evaluate_row(self, &loop->sql->values, rows, row, memory);
    const bool ok = items && assign_all(self, owner, &loop->targets, items, memory);
    interpreter_leave(self);
    return ok;
}

static bool has_strings(const schema *fields)
{
    for (uint32_t at = 0; at < fields->count; at++)
        if (type_layout(fields->fields[at].type.id) == LAYOUT_STRING)
            return true;
    return false;
}

/* The query has run to its end before the body does, which therefore may change what it read. */
static flow run_for_query(interpreter *self, routine *owner, const step *loop, arena *memory)
{
    sql_outcome outcome;
    if (!execute_sql(self, owner, loop->sql, UINT64_MAX, memory, &outcome) ||
        (outcome.count == 0 && !loop->syntax->is_over_array &&
         !assign_all(self, owner, &loop->targets, NULL, memory)))
        return FLOW_FAILED;
    VECTOR_EACH (rows, outcome.rows)
        if (loop->sql->uses.count > 0 && has_strings(loop->sql->gives))
            *rows = batch_copy(*rows, memory);
    flow end = FLOW_ON;
    bool goes_on = true;
    VECTOR_EACH (rows, outcome.rows) {
        for (uint32_t row = 0; goes_on && row < (*rows)->rows; row++) {
            if (!take_row(self, owner, loop, *rows, row))
                return FLOW_FAILED;
            goes_on = go_round(self, owner, loop, &end);
        }
    }
    set_found(owner, outcome.count > 0);
    return end;
}

static flow run_jump(interpreter *self, routine *owner, const step *next, arena *memory)
{
    (void)owner, (void)memory;
    self->jump = next->jump;
    return next->kind == STEP_EXIT     ? FLOW_EXIT
           : next->kind == STEP_RETURN ? FLOW_RETURN
                                       : FLOW_CONTINUE;
}

static bool give(interpreter *self, const batch *rows)
{
    const int64_t max_bytes = self->data->home->options.limits.max_transaction_bytes;
    row_buffer_append(self->result, rows, 0, rows->rows);
    self->data->is_exhausted = (int64_t)row_buffer_bytes(self->result) > max_bytes;
    return !self->data->is_exhausted ||
           error_set(self->err, SQLSTATE_LIMIT,
                     "the procedure's rows are over max_transaction_bytes (%" PRId64 ")",
                     max_bytes);
}

static batch *result_row(const routine *owner, arena *memory)
{
    batch *row = batch_new(owner->result, 1, memory);
    for (uint32_t at = 0; at < owner->result->count; at++)
        column_set(&row->columns[at], 0, &owner->values.items[owner->result_variables.items[at]], 1,
                   memory);
    return row;
}

static flow run_give(interpreter *self, routine *owner, const step *next, arena *memory)
{
    if (!next->sql)
        return on_if(give(self, result_row(owner, memory)));
    sql_outcome outcome = {1, {&(batch *){(batch *)&batch_of_nothing}, 1, 1}};
    if (!next->sql->needs_no_row &&
        !execute_sql(self, owner, next->sql, UINT64_MAX, memory, &outcome))
        return FLOW_FAILED;
    VECTOR_EACH (rows, outcome.rows) {
        const batch *converted =
            evaluate_rows(self, &next->sql->values, owner->result, *rows, memory);
        if (!converted || !give(self, converted))
            return FLOW_FAILED;
    }
    note_count(owner, outcome.count);
    return FLOW_ON;
}

static flow run_raise(interpreter *self, routine *owner, const step *next, arena *memory)
{
    return on_if(raise_message(self, owner, next, memory));
}

static flow run_call(interpreter *self, routine *owner, const step *call, arena *memory)
{
    routine *callee = call->callee;
    const value *arguments = call->sql ? evaluate_sql(self, owner, call->sql, memory) : NULL;
    if (call->sql && !arguments)
        return FLOW_FAILED;
    /* The caller's variables stand still until the callee is done, so it may borrow from them. */
    if (arguments)
        memcpy(callee->values.items, arguments, callee->parameter_count * sizeof *arguments);
    VECTOR_EACH (output, callee->result_variables)
        if (callee->returns_table ||
            callee->syntax->parameters.items[*output].passing == PASSED_OUT)
            callee->values.items[*output] = VALUE_NULL;
    if (!interpreter_run(self, callee))
        return FLOW_FAILED;
    if (!owner->definition && owner->result && !callee->returns_table)
        return on_if(give(self, result_row(callee, memory)));
    if (call->targets.count == 0)
        return FLOW_ON;
    value *returned = evaluate_row(self, &call->returned, &batch_of_nothing, 0, memory);
    return on_if(returned && assign_all(self, owner, &call->targets, returned, memory));
}

static flow run_steps(interpreter *self, routine *owner, const step_list *steps)
{
    static step_runner *const runners[] = {
        [STEP_BLOCK] = run_block,
        [STEP_ASSIGN] = run_assignment,
        [STEP_SQL] = run_sql,
        [STEP_IF] = run_if,
        [STEP_LOOP] = run_loop,
        [STEP_FOR_RANGE] = run_for_range,
        [STEP_FOR_QUERY] = run_for_query,
        [STEP_EXIT] = run_jump,
        [STEP_CONTINUE] = run_jump,
        [STEP_RETURN] = run_jump,
        [STEP_GIVE] = run_give,
        [STEP_RAISE] = run_raise,
        [STEP_CALL] = run_call,
    };
    VECTOR_EACH (next, *steps) {
        arena *memory = interpreter_enter(self);
        const flow end = store_may_go_on(self->data, self->err)
                             ? runners[(*next)->kind](self, owner, *next, memory)
                             : FLOW_FAILED;
        interpreter_leave(self);
        if (end == FLOW_FAILED && !self->site.within) {
            self->site.within = owner;
            self->site.line = (*next)->line;
            self->err->position = 0;
        }
        if (end != FLOW_ON)
            return end;
    }
    return FLOW_ON;
}

bool interpreter_run(interpreter *self, routine *called)
{
    if (self->depth == 0)
        self->site = (failure_site){0};
    note_count(called, 0);
    return run_steps(self, called, &called->body) != FLOW_FAILED;
}

bool interpreter_is_wanted(const routine *action, const batch *rows, uint32_t row)
{
    const sign change = batch_sign(rows, row);
    return action->syntax->events & (change == SIGN_INSERT   ? ON_INSERT
                                     : change == SIGN_DELETE ? ON_DELETE
                                                             : ON_UPDATE);
}

/* The rows stay where they are until the action is done, so it may borrow from them. */
static void set_record(routine *action, uint32_t first, const batch *rows, uint32_t row)
{
    for (uint32_t at = 0; at < action->event_fields.count; at++) {
        if (!action->variables.items[first + at].is_read)
            continue;
        if (row == ROW_NONE)
            action->values.items[first + at] = VALUE_NULL;
        else
            column_read(&rows->columns[at], row, &action->values.items[first + at]);
    }
}

static void set_event(routine *action, const batch *rows, uint32_t row)
{
    const sign change = batch_sign(rows, row);
    const uint32_t operation = action->first_event_variable;
    action->values.items[operation] = text_value(change == SIGN_INSERT   ? "INSERT"
                                                 : change == SIGN_DELETE ? "DELETE"
                                                                         : "UPDATE");
    set_record(action, operation + 1, rows,
               change == SIGN_DELETE ? ROW_NONE : row + (change == SIGN_UPDATE_OLD));
    if (action->source->kind == RELATION_CTABLE)
        set_record(action, operation + 1 + action->event_fields.count, rows,
                   change == SIGN_INSERT ? ROW_NONE : row);
}

bool interpreter_fire(interpreter *self, routine *action, const batch *rows, row_range some)
{
    if (action->syntax->unit == EACH_ROW)
        set_event(action, rows, some.first);
    if (!action->batch_of)
        return interpreter_run(self, action);
    self->site = (failure_site){0};
    self->data->fired_by =
        batch_slice(rows, some.first, some.end - some.first, interpreter_enter(self));
    const bool ok = interpreter_run(self, action);
    interpreter_leave(self);
    return ok;
}

const char *interpreter_describe_site(const interpreter *self, arena *memory)
{
    const relation *definition = self->site.within ? self->site.within->definition : NULL;
    const char *line = self->site.line ? arena_printf(memory, "line %d", self->site.line) : NULL;
    if (!definition)
        return line ? arena_printf(memory, "at %s", line) : NULL;
    return arena_printf(memory, "in %s %s%s%s", relation_kind_name(definition->kind),
                        definition->name, line ? ", " : "", line ? line : "");
}

void interpreter_rest(interpreter *self)
{
    VECTOR_EACH (each, self->arenas)
        arena_reset(*each);
}

void interpreter_free(interpreter *self)
{
    VECTOR_EACH (each, self->arenas)
        arena_destroy(each);
    VECTOR_FREE(self->arenas);
}
