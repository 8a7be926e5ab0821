/* PLAN_LOOKUP of a timeline: each row meets the version of its key that is valid at its own time.
 * It keeps nothing from one push to the next. */
#include "agent/operators/join_pairs.h"
#include "agent/operators/lookup_layer.h"
#include "cached_table/history/history.h"

typedef struct {
    stage base;
    join_spec spec;
    const plan_input *input;
} version_lookup;

static void lookup_init(stage *base)
{
    version_lookup *self = (version_lookup *)base;
    const plan_node *node = base->node;
    self->input = &base->context->plan->inputs.items[node->lookup.input];
    self->spec = join_spec_new(base, node->lookup.kind, &self->input->schema,
                               node->lookup.condition, node->lookup.output);
}

static uint32_t count_absent(const batch *rows, const ctable_matches *matches)
{
    uint32_t absent = 0;
    for (uint32_t row = 0, next = 0; row < rows->rows; row++) {
        const bool is_found = next < matches->rows->rows && matches->key_rows[next] == row;
        next += is_found;
        absent += !is_found && !batch_deletes(rows, row);
    }
    return absent;
}

/* Periods are half-open, so none holds infinity. It becomes NULL, which matches nothing. */
static column before_the_end(const column *times, uint32_t rows, arena *memory)
{
    uint32_t row = 0;
    while (row < rows && times->ints[row] != TIME_MAX)
        row++;
    if (row == rows)
        return *times;
    column kept = column_new(TYPE_TIMESTAMPTZ, rows, memory);
    for (row = 0; row < rows; row++) {
        const value time = times->ints[row] == TIME_MAX ? VALUE_NULL : column_get(times, row);
        column_set(&kept, row, &time, rows, memory);
    }
    return kept;
}

static bool lookup_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    version_lookup *self = (version_lookup *)base;
    const expr_list *expressions = &base->node->lookup.keys;
    const column *keys = stage_evaluate(base, expressions, &rows);
    if (!keys)
        return false;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);

    const input_binding *binding = &base->context->bindings[base->node->lookup.input];
    const version_bounds *bounds = &self->input->versions;
    const column times =
        before_the_end(&keys[expressions->count - 1], rows->rows, stage_memory(base));
    ctable_matches matches;
    const int64_t system_time_us = bounds->is_latest ? TIME_MAX : bounds->system.from_us;
    error *err = base->context->call.err;
    const bool ok =
        binding->layer
            ? binding->layer->probe_versions(binding->layer, system_time_us, keys, &times,
                                             rows->rows, stage_memory(base), &matches, err)
            : history_probe(binding->history, binding->versions, system_time_us, keys, &times,
                            rows->rows, &self->input->schema, stage_memory(base), &matches, err);
    if (!ok)
        return false;
    base->context->statistics.unmatched_events += count_absent(rows, &matches);
    return join_emit_part(base, &self->spec, &(join_probe){.left = rows},
                          (join_part){.left_rows = matches.key_rows,
                                      .right = matches.rows->columns,
                                      .count = matches.rows->rows,
                                      .last = true});
}

const operator_kind version_lookup_operator = {
    .size = sizeof(version_lookup), .init = lookup_init, .push = lookup_push};
