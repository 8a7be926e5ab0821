/* Aggregates that go by order: percentiles, string_agg, jsonb_agg, array_agg, first and last. All
 * but the percentiles take the operand of operand_ordered(), whose bytes sort as its rows should.
 */
#include <math.h>

#include "agent/operators/accumulator.h"
#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"
#include "sql/expr/operands.h"

#define MAX_JOINED_BYTES (16 << 20)

static void tree_add(accumulator *self, void *states, const accumulator_input *input)
{
    multiset_accumulator.add(self, states, input);
}

static void copy_tree(accumulator *self, row_node **into, const row_node *from)
{
    for (; from; from = from->children[1]) {
        column cell = row_node_cell(&self->shape, from, 0);
        row_tree_insert(&self->shape, into, &cell, 0, from->copies, 0);
        copy_tree(self, into, from->children[0]);
    }
}

static void tree_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                       uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        copy_tree(self, (row_node **)states + groups[i], ((row_node *const *)from)[i]);
}

static void tree_release(accumulator *self, void *state)
{
    row_tree_clear(&self->shape, state);
}

static void tree_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                      arena *memory)
{
    row_trees_save(&self->shape, states, count, out, memory);
}

static void tree_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                      arena *memory)
{
    row_trees_load(&self->shape, states, count, in, memory);
}

/* A kind that keeps every value in order. */
#define TREE_KIND(result_function)                                                                 \
    {                                                                                              \
        .state_bytes = sizeof(row_node *), .add = tree_add, .merge = tree_merge,                   \
        .result = (result_function), .release = tree_release, .save = tree_save, .load = tree_load \
    }

static column value_at(const accumulator *self, const row_node *root, double place)
{
    return row_node_cell(&self->shape, row_tree_at(root, (int64_t)place), 0);
}

static result_status percentile_result(accumulator *self, const void *state,
                                       const result_target *out)
{
    const row_node *root = *(row_node *const *)state;
    double fraction = self->call->fraction;
    if (!root || isnan(fraction))
        return RESULT_NULL;
    if (self->call->kind == AGGREGATE_PERCENTILE_DISC) {
        column found = value_at(self, root, MAX(ceil(fraction * (double)root->total) - 1, 0));
        found = column_copy(&found, 1, out->memory);
        cell_copy(out->cell, found.values, type_width(found.type));
        return RESULT_VALUE;
    }
    double place = fraction * (double)(root->total - 1), share = place - floor(place);
    column low = value_at(self, root, floor(place)), high = value_at(self, root, ceil(place));
    if (share == 0) {
        cell_copy(out->cell, low.values, type_width(low.type));
        return RESULT_VALUE;
    }
    if (low.type == TYPE_DOUBLE) {
        *(double *)out->cell = *low.floats + share * (*high.floats - *low.floats);
        return RESULT_VALUE;
    }
    return operand_interpolate(*low.intervals, *high.intervals, share, out->cell, out->memory,
                               out->err)
               ? RESULT_VALUE
               : RESULT_FAILED;
}

const accumulator_kind percentile_accumulator = TREE_KIND(percentile_result);

static slice node_bytes(const accumulator *self, const row_node *node)
{
    return string_slice(row_node_cell(&self->shape, node, 0).strings);
}

typedef struct {
    buffer text;
    bool started;
} joining;

/* A row's separator goes before it, unless it is the first. */
static void join(const accumulator *self, joining *into, slice operand, int64_t copies)
{
    const ordered_parts parts = operand_parts(operand);
    if (!into->started && self->call->kind == AGGREGATE_JSONB_AGG)
        buffer_append_char(&into->text, '[');
    for (; copies > 0 && into->text.size <= MAX_JOINED_BYTES; copies--, into->started = true) {
        buffer_append(&into->text, parts.separator.data, into->started ? parts.separator.size : 0);
        buffer_append(&into->text, parts.bytes.data, parts.bytes.size);
    }
}

static result_status give_joined(const accumulator *self, joining *joined, const result_target *out)
{
    if (!joined->started)
        return RESULT_NULL;
    const bool is_json = self->call->kind == AGGREGATE_JSONB_AGG;
    if (is_json)
        buffer_append_char(&joined->text, ']');
    const bool fits = joined->text.size <= MAX_JOINED_BYTES;
    if (fits)
        *(string *)out->cell = string_copy(joined->text.data, joined->text.size, out->memory);
    else
        error_fill(out->err, SQLSTATE_LIMIT,
                   "the result of %s is over the limit of %d MiB for a computed string",
                   is_json                              ? "jsonb_agg"
                   : type_is_array(self->call->type.id) ? "array_agg"
                                                        : "string_agg",
                   MAX_JOINED_BYTES >> 20);
    buffer_free(&joined->text);
    return fits ? RESULT_VALUE : RESULT_FAILED;
}

static result_status joined_result(accumulator *self, const void *state, const result_target *out)
{
    row_node_list nodes = {0};
    row_tree_list(*(row_node *const *)state, &nodes, out->memory);
    joining joined = {0};
    VECTOR_EACH (node, nodes)
        join(self, &joined, node_bytes(self, *node), self->call->distinct ? 1 : (*node)->copies);
    return give_joined(self, &joined, out);
}

const accumulator_kind joined_accumulator = TREE_KIND(joined_result);

typedef struct {
    const string *operands;
    uint32_t count;
} borrowed_operands;

static void borrow(accumulator *self, void *state, const accumulator_input *input)
{
    (void)self;
    *(borrowed_operands *)state = (borrowed_operands){input->values.strings, input->rows};
}

static int compare_operands(const void *a, const void *b)
{
    return string_compare(a, b);
}

static result_status borrowed_result(accumulator *self, const void *state, const result_target *out)
{
    const borrowed_operands *all = state;
    string *sorted = arena_copy(out->memory, all->operands, all->count * sizeof *sorted);
    qsort(sorted, all->count, sizeof *sorted, compare_operands);
    joining joined = {0};
    for (uint32_t at = 0; at < all->count; at++)
        join(self, &joined, string_slice(&sorted[at]), 1);
    return give_joined(self, &joined, out);
}

const accumulator_kind joined_at_once_accumulator = {
    .state_bytes = sizeof(borrowed_operands), .add = borrow, .result = borrowed_result};

static result_status give_value(const accumulator *self, slice ordered, const result_target *out)
{
    ordered_parts parts = operand_parts(ordered);
    if (parts.is_null)
        return RESULT_NULL;
    if (type_layout(self->call->type.id) == LAYOUT_STRING)
        *(string *)out->cell = string_copy(parts.bytes.data, parts.bytes.size, out->memory);
    else
        cell_copy(out->cell, parts.bytes.data, type_width(self->call->type.id));
    return RESULT_VALUE;
}

static result_status tree_end_result(accumulator *self, const void *state, const result_target *out)
{
    const row_node *end = row_tree_least(*(row_node *const *)state);
    return end ? give_value(self, node_bytes(self, end), out) : RESULT_NULL;
}

const accumulator_kind retracting_end_accumulator = TREE_KIND(tree_end_result);

/* Without deletes, first and last keep one operand. Its room is used again, since rows in time
 * order replace it one after another. */
typedef struct {
    char *bytes;
    uint32_t size, capacity;
} best_operand;

static void offer(accumulator *self, best_operand *best, slice offered)
{
    if (best->size > 0) {
        int order = memcmp(offered.data, best->bytes, MIN(offered.size, best->size));
        if (order == 0)
            order = (offered.size > best->size) - (offered.size < best->size);
        if (self->call->kind == AGGREGATE_LAST ? order <= 0 : order >= 0)
            return;
    }
    if (offered.size > best->capacity || offered.size < best->capacity / 4) {
        best->bytes = metered_resize(self->meter, best->bytes, best->capacity, offered.size);
        best->capacity = (uint32_t)offered.size;
    }
    memcpy(best->bytes, offered.data, offered.size);
    best->size = (uint32_t)offered.size;
}

static void end_add(accumulator *self, void *states, const accumulator_input *input)
{
    for (uint32_t row = 0; row < input->rows; row++)
        offer(self, (best_operand *)states + input->groups[row],
              string_slice(&input->values.strings[row]));
}

static void end_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                      uint32_t count)
{
    const best_operand *others = from;
    for (uint32_t i = 0; i < count; i++)
        if (others[i].size > 0)
            offer(self, (best_operand *)states + groups[i],
                  (slice){others[i].bytes, others[i].size});
}

static result_status end_result(accumulator *self, const void *state, const result_target *out)
{
    const best_operand *best = state;
    return best->size > 0 ? give_value(self, (slice){best->bytes, best->size}, out) : RESULT_NULL;
}

static void end_release(accumulator *self, void *state)
{
    best_operand *best = state;
    metered_free(self->meter, best->bytes, best->capacity);
    *best = (best_operand){0};
}

static void end_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                     arena *memory)
{
    (void)self;
    const best_operand *bests = states;
    column operands = column_new(TYPE_BYTEA, count, memory);
    for (uint32_t group = 0; group < count; group++)
        operands.strings[group] = string_borrow(bests[group].bytes, bests[group].size);
    columns_save(&operands, 1, count, out);
}

static void end_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                     arena *memory)
{
    column operands = {.type = TYPE_BYTEA};
    if (columns_load(&operands, 1, in, memory) != count) {
        state_reader_fail(in, "an operator's state does not have a value for each group");
        return;
    }
    for (uint32_t group = 0; group < count; group++)
        if (operands.strings[group].size > 0)
            offer(self, (best_operand *)states + group, string_slice(&operands.strings[group]));
}

const accumulator_kind end_accumulator = {.state_bytes = sizeof(best_operand),
                                          .add = end_add,
                                          .merge = end_merge,
                                          .result = end_result,
                                          .release = end_release,
                                          .save = end_save,
                                          .load = end_load};
