/* Runs sql/plan/special/asof_join.h: sorts the right side by key and value, and searches it. */
#include "sql/plan/special/asof_join.h"

#include "agent/operators/cells.h"
#include "agent/operators/key_table.h"
#include "agent/operators/metered.h"
#include "agent/operators/operator.h"

typedef struct {
    uint32_t group, row;
} ranked_row;

typedef struct {
    uint32_t first, count;
} group_span;

typedef struct {
    stage base;
    const asof_join *plan;
    row_store right;
    key_table keys;
    uint32_t spans;     /* the array of each key's place in `ranked` */
    ranked_row *ranked; /* within a key, from the furthest to the nearest that any row can have */
    size_t ranked_bytes;
    bool is_sorted;
} asof_stage;

static void asof_init(stage *base)
{
    asof_stage *self = (asof_stage *)base;
    const schema *right = &base->node->right->schema;
    self->plan = base->node->special.settings;
    row_store_init(&self->right, right, stage_meter(base));
    key_table_init(&self->keys, &(schema){right->fields + 1, self->plan->key_count},
                   stage_meter(base));
    self->spans = key_table_attach(&self->keys, sizeof(group_span));
}

static void asof_release(stage *base)
{
    asof_stage *self = (asof_stage *)base;
    metered_free(stage_meter(base), self->ranked, self->ranked_bytes);
    key_table_release(&self->keys);
    row_store_release(&self->right);
}

static bool keep_right(asof_stage *self, const batch *rows)
{
    if (!row_store_check_room(&self->right, rows->rows, self->base.context->call.err))
        return false;
    arena *memory = stage_memory(&self->base);
    const uint32_t *groups = key_table_resolve(&self->keys, rows->columns + 1, rows->rows, memory);
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++)
        if (!row_has_null(rows->columns, self->plan->key_count + 1, row))
            kept[count++] = row;
    const uint32_t first = self->right.count;
    row_store_append_rows(&self->right, rows->columns, kept, count);
    const size_t bytes = self->right.capacity * sizeof *self->ranked;
    self->ranked =
        metered_resize(stage_meter(&self->base), self->ranked, self->ranked_bytes, bytes);
    self->ranked_bytes = bytes;
    for (uint32_t i = 0; i < count; i++)
        self->ranked[first + i] = (ranked_row){groups[kept[i]], first + i};
    return true;
}

/* Negative if a right row's value is on the side of the other value that the join looks to. */
static int compare_value(const asof_stage *self, uint32_t right_row, const column *other,
                         uint32_t other_row)
{
    return cells_order(&(sort_key){.descending = self->plan->looks_ahead}, self->right.columns,
                       right_row, other, other_row);
}

static int by_rank(const void *a, const void *b, void *context)
{
    const asof_stage *self = context;
    const ranked_row *left = a, *right = b;
    if (left->group != right->group)
        return left->group < right->group ? -1 : 1;
    const int order = compare_value(self, left->row, self->right.columns, right->row);
    return order != 0 ? order : (left->row > right->row) - (left->row < right->row);
}

static void sort_right(asof_stage *self)
{
    group_span *spans = key_table_states(&self->keys, self->spans);
    if (self->right.count > 0)
        qsort_r(self->ranked, self->right.count, sizeof *self->ranked, by_rank, self);
    for (uint32_t at = self->right.count; at-- > 0;) {
        group_span *span = &spans[self->ranked[at].group];
        *span = (group_span){at, span->count + 1};
    }
    self->is_sorted = true;
}

static uint32_t find_nearest(const asof_stage *self, group_span span, const column *values,
                             uint32_t row)
{
    uint32_t low = span.first, high = span.first + span.count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (compare_value(self, self->ranked[middle].row, values, row) < self->plan->takes_equal)
            low = middle + 1;
        else
            high = middle;
    }
    return low == span.first ? ROW_NONE : self->ranked[low - 1].row;
}

static bool asof_push(stage *base, input_side side, const batch *rows)
{
    asof_stage *self = (asof_stage *)base;
    if (side == SIDE_RIGHT)
        return keep_right(self, rows);
    if (!self->is_sorted)
        sort_right(self);
    arena *memory = stage_memory(base);
    const uint32_t *groups = key_table_find(&self->keys, rows->columns + 1, rows->rows, memory);
    const group_span *spans = key_table_states(&self->keys, self->spans);
    uint32_t *left = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    uint32_t *right = ARENA_ARRAY(memory, uint32_t, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++) {
        left[count] = row;
        right[count] = groups[row] == ROW_NONE || column_is_null(rows->columns, row)
                           ? ROW_NONE
                           : find_nearest(self, spans[groups[row]], rows->columns, row);
        count += right[count] != ROW_NONE || self->plan->kind == JOIN_LEFT;
    }
    batch *result = stage_output(base, &rows->header, count);
    column *next = result->columns;
    const uint32_t operands = self->plan->key_count + 1;
    for (uint32_t i = operands; i < rows->schema->count; i++)
        *next++ = column_take(&rows->columns[i], left, count, memory);
    for (uint32_t i = operands; i < self->right.width; i++) {
        const column taken = column_take_or_null(&self->right.columns[i], right, count, memory);
        *next++ = column_copy(&taken, count, memory);
    }
    return stage_emit(base, result);
}

const operator_kind asof_join_operator = {
    .size = sizeof(asof_stage), .init = asof_init, .release = asof_release, .push = asof_push};
