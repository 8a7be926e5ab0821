#include "agent/operators/totals.h"

#include "agent/operators/accumulator.h"
#include "sql/plan/aggregates.h"

typedef struct {
    accumulator gathering;
    const expr *argument; /* NULL for count(*) */
} total;

struct totals {
    size_t state_bytes; /* 0 between calls */
    size_t count;
    total calls[];
};

totals *totals_new(const plan_node *node, arena *lasting)
{
    if (node->aggregate.keys.count > 0 || node->aggregate.windowed)
        return NULL;
    totals *self =
        arena_zeroed(lasting, sizeof *self + node->aggregate.calls.count * sizeof(total));
    VECTOR_EACH (call, node->aggregate.calls) {
        if (call->distinct)
            return NULL;
        total *added = &self->calls[self->count++];
        accumulator_init(&added->gathering, call, false, lasting, &self->state_bytes);
        if (added->gathering.kind == &joined_accumulator)
            added->gathering.kind = &joined_at_once_accumulator;
        added->argument = aggregate_filtered_argument(call, lasting);
    }
    return self;
}

void totals_compute(totals *self, const batch *rows, column *results, evaluation *context)
{
    arena *memory = context->memory;
    const uint32_t *groups = arena_zeroed(memory, (rows->rows + 1) * sizeof *groups);
    for (size_t at = 0; at < self->count && context->failures.count == 0; at++) {
        accumulator *gathering = &self->calls[at].gathering;
        accumulator_input input = {.groups = groups, .rows = rows->rows};
        if (self->calls[at].argument)
            input.values = expr_evaluate(self->calls[at].argument, rows, context);
        if (input.values.nulls)
            accumulator_input_drop_nulls(&input, memory);
        void *state = arena_zeroed(memory, gathering->kind->state_bytes);
        if (input.rows > 0 && context->failures.count == 0)
            gathering->kind->add(gathering, state, &input);
        results[at] = accumulator_results(gathering, state, groups, 1, context);
        if (gathering->kind->release)
            gathering->kind->release(gathering, state);
    }
}
