/* PLAN_JOIN in a finite plan: keeps the right side, and probes it with the left. Pairs come by left
 * row, and then in the order in which the right rows came, or in that of the first range if there
 * is one. A full join ends with the right rows that had no match. */
#include "agent/operators/cells.h"
#include "agent/operators/join_pairs.h"
#include "agent/operators/key_table.h"
#include "agent/operators/metered.h"
#include "agent/operators/periods/range_index.h"

/* The right rows of a key. Links are one more than a row's number, and 0 ends a chain. */
typedef struct {
    uint32_t first, last;
} chain;

typedef struct {
    stage base;
    join_spec spec;
    key_table keys;
    uint32_t chains; /* the array of them */
    row_store right;
    uint32_t *links; /* for each right row, to the next */
    bool *matched;   /* for each right row of a full join */
    uint32_t link_capacity;
    range_index ranges; /* takes the place of the chains, if the join has ranges */

    join_probe probe;
    /* For each row of the left batch: the link to its first match; or with ranges, its group and
     * its values for them. */
    column heads[1 + MAX_JOIN_RANGES];
    uint32_t next_row, next_link;
    range_cursor cursor; /* of the row before the next */
} hash_join;

static uint32_t range_count(const hash_join *self)
{
    return (uint32_t)self->base.node->join.ranges.count;
}

static void hash_join_init(stage *base)
{
    hash_join *self = (hash_join *)base;
    const plan_node *node = base->node;
    const schema *right = &node->right->schema;
    schema keys = schema_of_expressions(&node->join.right_keys, base->context->lasting);
    self->spec =
        join_spec_new(base, node->join.kind, right, node->join.condition, node->join.output);
    key_table_init(&self->keys, &keys, stage_meter(base));
    self->chains = key_table_attach(&self->keys, sizeof(chain));
    row_store_init(&self->right, right, stage_meter(base));
    range_index_init(&self->ranges, base);
}

static void hash_join_release(stage *base)
{
    hash_join *self = (hash_join *)base;
    metered_free(stage_meter(base), self->links, self->link_capacity * sizeof *self->links);
    if (self->matched)
        metered_free(stage_meter(base), self->matched, self->link_capacity);
    range_index_release(&self->ranges);
    row_store_release(&self->right);
    key_table_release(&self->keys);
}

static bool build(hash_join *self, const batch *rows, const column *keys)
{
    if (!row_store_check_room(&self->right, rows->rows, self->base.context->call.err))
        return false;
    uint32_t first = self->right.count;
    row_store_append_rows(&self->right, rows->columns, NULL, rows->rows);
    self->links = metered_resize(stage_meter(&self->base), self->links,
                                 self->link_capacity * sizeof *self->links,
                                 self->right.capacity * sizeof *self->links);
    if (self->spec.kind == JOIN_FULL)
        self->matched = metered_resize(stage_meter(&self->base), self->matched, self->link_capacity,
                                       self->right.capacity);
    self->link_capacity = self->right.capacity;

    uint32_t *groups = key_table_resolve(&self->keys, keys, rows->rows, stage_memory(&self->base));
    chain *chains = key_table_states(&self->keys, self->chains);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (row_has_null(keys, self->keys.keys.width, row))
            groups[row] = ROW_NONE;
        if (groups[row] == ROW_NONE || range_count(self))
            continue;
        chain *extended = &chains[groups[row]];
        *(extended->last ? &self->links[extended->last - 1] : &extended->first) = first + row + 1;
        extended->last = first + row + 1;
    }
    if (range_count(self))
        range_index_add(&self->ranges, &self->base, rows, groups);
    return true;
}

static void begin_probe(hash_join *self, const batch *rows, const column *keys)
{
    arena *memory = stage_memory(&self->base);
    const uint32_t *groups = key_table_find(&self->keys, keys, rows->rows, memory);
    const chain *chains = key_table_states(&self->keys, self->chains);
    self->heads[0] = column_new(TYPE_BIGINT, rows->rows, memory);
    int64_t *heads = self->heads[0].ints;
    if (range_count(self)) {
        range_index_seal(&self->ranges);
        const uint64_t *barren = range_values(&self->base, SIDE_LEFT, rows, self->heads + 1);
        for (uint32_t row = 0; row < rows->rows; row++)
            heads[row] = bitmap_get(barren, row) ? ROW_NONE : groups[row];
    } else {
        for (uint32_t row = 0; row < rows->rows; row++)
            heads[row] = groups[row] == ROW_NONE ? 0 : chains[groups[row]].first;
    }
    self->probe =
        (join_probe){.left = stage_hold(&self->base, rows, self->heads, 1 + range_count(self))};
    self->next_row = 0;
    self->next_link = (uint32_t)heads[0];
}

static bool hash_join_push(stage *base, input_side side, const batch *rows)
{
    hash_join *self = (hash_join *)base;
    const plan_node *node = base->node;
    const column *keys = stage_evaluate(
        base, side == SIDE_LEFT ? &node->join.left_keys : &node->join.right_keys, &rows);
    if (!keys)
        return false;
    if (side == SIDE_RIGHT)
        return build(self, rows, keys);
    if (rows->rows > 0)
        begin_probe(self, rows, keys);
    return true;
}

static void hash_join_finish(stage *base)
{
    hash_join *self = (hash_join *)base;
    self->next_row = 0;
    base->pending = self->matched != NULL;
}

static bool give_unmatched_right(hash_join *self)
{
    stage *base = &self->base;
    arena *memory = stage_memory(base);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS), count = 0;
    for (; self->next_row < self->right.count && count < BATCH_ROWS; self->next_row++)
        if (!self->matched[self->next_row])
            rows[count++] = self->next_row;
    column *right = ARENA_ARRAY(memory, column, self->right.width);
    row_store_take(&self->right, rows, count, right, memory);
    batch *result = stage_output(base, &(batch_header){.watermark_us = WATERMARK_NONE}, count);
    for (uint32_t i = 0; i < result->schema->count; i++) {
        uint32_t at = self->spec.output[i];
        result->columns[i] =
            at < self->spec.left_width
                ? column_repeat(result->schema->fields[i].type.id, &VALUE_NULL, count, memory)
                : right[at - self->spec.left_width];
    }
    base->pending = self->next_row < self->right.count;
    return stage_emit(base, result);
}

/* These two list the next pairs, and return whether they are the last of the left batch. */
static bool follow_chains(hash_join *self, uint32_t *left_rows, uint32_t *right_rows,
                          uint32_t *listed)
{
    uint32_t rows = self->probe.left->rows, row = self->next_row, link = self->next_link, count = 0;
    for (;;) {
        while (link == 0 && ++row < rows)
            link = (uint32_t)self->heads[0].ints[row];
        if (link == 0 || count == BATCH_ROWS)
            break;
        left_rows[count] = row;
        right_rows[count++] = link - 1;
        link = self->links[link - 1];
    }
    self->next_row = row;
    self->next_link = link;
    *listed = count;
    return link == 0;
}

static bool search_ranges(hash_join *self, uint32_t *left_rows, uint32_t *right_rows,
                          uint32_t *listed)
{
    for (*listed = 0; *listed < BATCH_ROWS;) {
        const uint32_t match = range_index_next(&self->ranges, &self->cursor);
        if (match != ROW_NONE) {
            left_rows[*listed] = self->cursor.row;
            right_rows[(*listed)++] = match;
        } else if (self->next_row < self->probe.left->rows) {
            const uint32_t row = self->next_row++, group = (uint32_t)self->heads[0].ints[row];
            self->cursor = range_index_search(&self->ranges, group, self->heads + 1, row);
        } else {
            return true;
        }
    }
    return false;
}

static bool hash_join_resume(stage *base)
{
    hash_join *self = (hash_join *)base;
    if (base->finishing)
        return give_unmatched_right(self);
    arena *memory = stage_memory(base);
    uint32_t *left_rows = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS);
    uint32_t *right_rows = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS), count;
    const bool last = range_count(self) ? search_ranges(self, left_rows, right_rows, &count)
                                        : follow_chains(self, left_rows, right_rows, &count);
    column *right = ARENA_ARRAY(memory, column, self->right.width);
    row_store_take(&self->right, right_rows, count, right, memory);
    return join_emit_part(base, &self->spec, &self->probe,
                          (join_part){left_rows, right, count, last, right_rows, self->matched});
}

const operator_kind hash_join_operator = {.size = sizeof(hash_join),
                                          .init = hash_join_init,
                                          .release = hash_join_release,
                                          .push = hash_join_push,
                                          .finish = hash_join_finish,
                                          .resume = hash_join_resume};
