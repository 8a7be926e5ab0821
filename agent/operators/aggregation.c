#include "agent/operators/aggregation.h"

#include "agent/operators/cells.h"
#include "agent/operators/changes.h"
#include "sql/plan/aggregates.h"

static uint32_t input_for(aggregation *self, const expr *argument, arena *memory)
{
    if (!argument)
        return NO_ARGUMENT;
    for (uint32_t i = 0; i < self->inputs.count; i++)
        if (expr_equal(self->inputs.items[i], argument))
            return i;
    ARENA_PUSH(memory, self->inputs, argument);
    return (uint32_t)self->inputs.count - 1;
}

void aggregation_init(aggregation *self, stage *owner)
{
    const plan_node *node = owner->node;
    arena *lasting = owner->context->lasting;
    *self = (aggregation){.owner = owner};
    for (size_t i = 0; i < node->aggregate.keys.count; i++)
        ARENA_PUSH(lasting, self->inputs, node->aggregate.keys.items[i]);

    group_spec *spec = &self->spec;
    *spec =
        (group_spec){.keys = schema_of_expressions(&node->aggregate.keys, lasting),
                     .call_count = (uint32_t)node->aggregate.calls.count,
                     .retracts = node->input->retracts,
                     .keeps_empty = node->aggregate.keys.count == 0 && !node->aggregate.windowed,
                     .meter = stage_meter(owner)};
    spec->calls = ARENA_ARRAY(lasting, group_call, spec->call_count);
    for (uint32_t i = 0; i < spec->call_count; i++) {
        const aggregate_call *call = &node->aggregate.calls.items[i];
        group_call_init(&spec->calls[i], spec, call,
                        input_for(self, aggregate_filtered_argument(call, lasting), lasting),
                        lasting);
    }
    self->input_fields = schema_of_expressions(&self->inputs, lasting);
}

const batch *aggregation_evaluate(aggregation *self, const batch **rows)
{
    column *columns = stage_evaluate(self->owner, &self->inputs, rows);
    if (!columns)
        return NULL;
    batch *result = ARENA_ARRAY(stage_memory(self->owner), batch, 1);
    *result = (batch){.header = (*rows)->header,
                      .schema = &self->input_fields,
                      .rows = (*rows)->rows,
                      .columns = columns,
                      .signs = (*rows)->signs};
    return result;
}

/* The output's columns for the listed groups. */
static column *take_rows(aggregation *self, group_set *groups, const uint32_t *listed,
                         uint32_t count, const window_bounds *window, evaluation *outcome)
{
    const schema *fields = &self->owner->node->schema;
    column *columns = ARENA_ARRAY(outcome->memory, column, fields->count);
    row_store_take(&groups->table.keys, listed, count, columns, outcome->memory);
    uint32_t at = self->spec.keys.count;
    for (uint32_t i = 0; window && i < 2; i++, at++)
        columns[at] = column_repeat(fields->fields[at].type.id,
                                    &(value){.as_int = i == 0 ? window->start_us : window->end_us},
                                    count, outcome->memory);
    group_set_results(groups, listed, count, columns + at, outcome);
    return columns;
}

bool aggregation_emit_groups(aggregation *self, group_set *groups, uint32_t first, uint32_t count,
                             const window_bounds *window, const batch_header *header)
{
    evaluation outcome = stage_evaluation(self->owner);
    batch *result = stage_output(self->owner, header, count);
    result->columns =
        take_rows(self, groups, row_numbers(first, count, outcome.memory), count, window, &outcome);
    return stage_emit_checked(self->owner, result, &outcome);
}

/* The touched groups' rows at one moment. A group whose result is out of range has no row. */
typedef struct {
    column *columns;
    const error **causes; /* NULL if none failed */
} group_rows;

static group_rows look_at(aggregation *self, group_set *groups, const uint32_t *touched,
                          uint32_t count, const window_bounds *window)
{
    evaluation outcome = stage_evaluation(self->owner);
    group_rows result = {take_rows(self, groups, touched, count, window, &outcome), NULL};
    result.causes = failures_by_row(&outcome, count);
    return result;
}

bool aggregation_emit_changes(aggregation *self, group_set *groups, const batch *evaluated,
                              const window_bounds *window)
{
    stage *owner = self->owner;
    arena *memory = stage_memory(owner);
    uint32_t known = group_set_count(groups), count;
    uint32_t *resolved = group_set_resolve(groups, evaluated, memory);
    uint32_t *touched =
        key_table_touched(&groups->table, resolved, evaluated->rows, &count, memory);
    group_rows before = look_at(self, groups, touched, count, window);
    group_set_accumulate(groups, evaluated, resolved, memory);
    group_rows after = look_at(self, groups, touched, count, window);

    batch *result = stage_output(owner, &evaluated->header, count);
    result->header.watermark_us = WATERMARK_NONE;
    batch shown = *result;
    shown.columns = after.columns;
    uint32_t first_call = result->schema->count - self->spec.call_count;
    change_list changes = change_list_new(count, memory);
    for (uint32_t i = 0; i < count; i++) {
        bool was = touched[i] < known && !(before.causes && before.causes[i]);
        bool is = !group_set_is_empty(groups, touched[i]);
        if (is && after.causes && after.causes[i]) {
            if (!stage_fail_row(owner, &shown, i, after.causes[i]))
                return false;
            is = false;
        }
        if (!was || !is ||
            !rows_equal(before.columns + first_call, i, after.columns + first_call, i,
                        self->spec.call_count, true))
            change_list_add(&changes, i, was, is);
    }
    group_set_remove_empty(groups, touched, count);
    change_list_fill(&changes, before.columns, after.columns, result, memory);
    return stage_emit(owner, result);
}
