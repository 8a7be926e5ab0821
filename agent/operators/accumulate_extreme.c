/* min and max: the best value so far, or, where the input retracts, all the values in order. */
#include "agent/operators/accumulator.h"
#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

/* An integer is kept with bits flipped so that the best is the greatest as unsigned, and the zeros
 * of a new state are the worst. */
typedef struct {
    uint64_t rank;
    uint64_t seen;
} integer_extreme;

static uint64_t rank_mask(const accumulator *self)
{
    return self->call->kind == AGGREGATE_MAX ? (uint64_t)INT64_MIN : (uint64_t)INT64_MAX;
}

static void integer_add(accumulator *self, void *states, const accumulator_input *input)
{
    integer_extreme *restrict extremes = states;
    uint64_t mask = rank_mask(self);
    for (size_t row = 0; row < input->rows; row++) {
        integer_extreme *state = &extremes[input->groups[row]];
        state->rank = MAX(state->rank, (uint64_t)input->values.ints[row] ^ mask);
        state->seen = true;
    }
}

static void integer_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                          uint32_t count)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++) {
        integer_extreme *state = (integer_extreme *)states + groups[i];
        const integer_extreme *other = (const integer_extreme *)from + i;
        state->rank = MAX(state->rank, other->rank);
        state->seen |= other->seen;
    }
}

static result_status integer_result(accumulator *self, const void *state, const result_target *out)
{
    const integer_extreme *best = state;
    *(int64_t *)out->cell = (int64_t)(best->rank ^ rank_mask(self));
    return best->seen ? RESULT_VALUE : RESULT_NULL;
}

const accumulator_kind integer_extreme_accumulator = {.state_bytes = sizeof(integer_extreme),
                                                      .add = integer_add,
                                                      .merge = integer_merge,
                                                      .result = integer_result};

typedef struct {
    decimal cell; /* the widest layout, as room for any */
    bool seen;
} extreme;

static column extreme_column(const accumulator *self, const extreme *state)
{
    return (column){.type = self->call->type.id, .values = (void *)&state->cell};
}

static void extreme_release(accumulator *self, void *state)
{
    column held = extreme_column(self, state);
    if (type_layout(held.type) == LAYOUT_STRING)
        metered_free_string(self->meter, held.strings);
}

/* Of equal values the later one is kept, as in PostgreSQL. */
static void offer(accumulator *self, extreme *state, const column *values, uint32_t row)
{
    column held = extreme_column(self, state);
    if (state->seen && cells_order(self->shape.order.items, values, row, &held, 0) > 0)
        return;
    extreme_release(self, state);
    cell_copy(held.values, cell_at(values, row), type_width(held.type));
    if (type_layout(held.type) == LAYOUT_STRING)
        metered_own_string(self->meter, held.strings);
    state->seen = true;
}

static void extreme_add(accumulator *self, void *states, const accumulator_input *input)
{
    bool is_string = type_layout(input->values.type) == LAYOUT_STRING;
    for (uint32_t row = 0; row < input->rows; row++) {
        extreme *state = (extreme *)states + input->groups[row];
        string held;
        memcpy(&held, &state->cell, sizeof held);
        if (!(is_string && state->seen && string_equal(&held, &input->values.strings[row])))
            offer(self, state, &input->values, row);
    }
}

static void extreme_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                          uint32_t count)
{
    const extreme *others = from;
    for (uint32_t i = 0; i < count; i++) {
        column other = extreme_column(self, &others[i]);
        if (others[i].seen)
            offer(self, (extreme *)states + groups[i], &other, 0);
    }
}

static result_status give_cell(const column *source, const result_target *out)
{
    cell_copy(out->cell, source->values, type_width(source->type));
    if (type_layout(source->type) == LAYOUT_STRING && source->strings->size > STRING_INLINE)
        ((string *)out->cell)->pointer =
            arena_copy(out->memory, source->strings->pointer, source->strings->size);
    return RESULT_VALUE;
}

static result_status extreme_result(accumulator *self, const void *state, const result_target *out)
{
    column held = extreme_column(self, state);
    return ((const extreme *)state)->seen ? give_cell(&held, out) : RESULT_NULL;
}

static void extreme_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                         arena *memory)
{
    column results = accumulator_results(self, states, row_numbers(0, count, memory), count,
                                         &(evaluation){.memory = memory});
    columns_save(&results, 1, count, out);
}

static void extreme_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                         arena *memory)
{
    column values = {.type = self->call->type.id};
    if (columns_load(&values, 1, in, memory) != count) {
        state_reader_fail(in, "an operator's state does not have a value for each group");
        return;
    }
    for (uint32_t group = 0; group < count; group++)
        if (!column_is_null(&values, group))
            offer(self, (extreme *)states + group, &values, group);
}

const accumulator_kind extreme_accumulator = {.state_bytes = sizeof(extreme),
                                              .add = extreme_add,
                                              .merge = extreme_merge,
                                              .result = extreme_result,
                                              .release = extreme_release,
                                              .save = extreme_save,
                                              .load = extreme_load};

static void multiset_add(accumulator *self, void *states, const accumulator_input *input)
{
    for (uint32_t row = 0; row < input->rows; row++) {
        row_node **tree = (row_node **)states + input->groups[row];
        if (input_weight(input, row) > 0)
            row_tree_insert(&self->shape, tree, &input->values, row, 1, 0);
        else
            row_tree_delete(&self->shape, tree, &input->values, row);
    }
}

static result_status multiset_result(accumulator *self, const void *state, const result_target *out)
{
    const row_node *best = row_tree_least(*(row_node *const *)state);
    if (!best)
        return RESULT_NULL;
    column cell = row_node_cell(&self->shape, best, 0);
    return give_cell(&cell, out);
}

static void multiset_release(accumulator *self, void *state)
{
    row_tree_clear(&self->shape, state);
}

static void multiset_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                          arena *memory)
{
    row_trees_save(&self->shape, states, count, out, memory);
}

static void multiset_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                          arena *memory)
{
    row_trees_load(&self->shape, states, count, in, memory);
}

const accumulator_kind multiset_accumulator = {.state_bytes = sizeof(row_node *),
                                               .add = multiset_add,
                                               .result = multiset_result,
                                               .release = multiset_release,
                                               .save = multiset_save,
                                               .load = multiset_load};
