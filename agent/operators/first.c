/* PLAN_FIRST. Over inserts alone it keeps one row for each key. If the input retracts, any row may
 * come to be the first, so it keeps them all. */
#include "agent/operators/cells.h"
#include "agent/operators/changes.h"
#include "agent/operators/key_table.h"
#include "agent/operators/operator.h"
#include "agent/operators/row_tree.h"
#include "agent/operators/saved_columns.h"

typedef struct {
    stage base;
    key_table groups;
    bool keeps_all;
    /* The array of each group's tree if it keeps all. Otherwise it holds, during a push, one more
     * than the number of the group's best row in the batch. */
    uint32_t array;
    row_store firsts; /* by group, unless it keeps all */
    row_shape shape;
    int64_t arrivals; /* tags the rows of the trees */
    uint32_t next_group;
} first_stage;

/* A pushed batch, resolved to groups. */
typedef struct {
    const batch *rows;
    const uint32_t *groups;
    uint32_t *touched;
    uint32_t touched_count;
} grouped_rows;

static void first_init(stage *base)
{
    first_stage *self = (first_stage *)base;
    const plan_node *node = base->node;
    const schema *input = &node->input->schema;
    uint32_t key_count = (uint32_t)node->first.key_columns.count;
    schema keys = {ARENA_ARRAY(base->context->lasting, field, key_count), key_count};
    for (uint32_t i = 0; i < key_count; i++)
        keys.fields[i] = input->fields[node->first.key_columns.items[i]];

    self->keeps_all = node->input->retracts;
    key_table_init(&self->groups, &keys, stage_meter(base));
    self->array =
        key_table_attach(&self->groups, self->keeps_all ? sizeof(row_node *) : sizeof(uint32_t));
    row_store_init(&self->firsts, input, stage_meter(base));
    row_shape_init(&self->shape, input, node->first.order, base->context->lasting,
                   stage_meter(base));
}

static row_node **trees(const first_stage *self)
{
    return key_table_states(&self->groups, self->array);
}

static void first_release(stage *base)
{
    first_stage *self = (first_stage *)base;
    for (uint32_t group = 0; self->keeps_all && group < key_table_count(&self->groups); group++)
        row_tree_clear(&self->shape, &trees(self)[group]);
    row_store_release(&self->firsts);
    key_table_release(&self->groups);
}

/* The first rows of groups that have been pushed to. */
static column *take_firsts(first_stage *self, const uint32_t *groups, uint32_t count)
{
    arena *memory = stage_memory(&self->base);
    column *result = ARENA_ARRAY(memory, column, self->firsts.width);
    if (!self->keeps_all) {
        row_store_take(&self->firsts, groups, count, result, memory);
        return result;
    }
    const row_node **nodes = ARENA_ARRAY(memory, const row_node *, count);
    for (uint32_t i = 0; i < count; i++)
        nodes[i] = row_tree_first(&self->shape, trees(self)[groups[i]]);
    row_nodes_take(&self->shape, nodes, count, result, memory);
    return result;
}

static bool emit_changes(first_stage *self, const batch *input, const change_list *changes,
                         const column *before, const column *after)
{
    if (self->base.node->first.emit == EMIT_AT_END)
        return true;
    batch *result = stage_output(&self->base, &input->header, 0);
    result->header.watermark_us = WATERMARK_NONE;
    change_list_fill(changes, before, after, result, stage_memory(&self->base));
    return stage_emit(&self->base, result);
}

/* For each touched group, its best row in the batch. */
static uint32_t *pick_candidates(first_stage *self, const grouped_rows *input)
{
    const sort_key_list *order = &self->base.node->first.order;
    const column *columns = input->rows->columns;
    uint32_t *best = key_table_states(&self->groups, self->array);
    for (uint32_t row = 0; row < input->rows->rows; row++) {
        uint32_t *held = &best[input->groups[row]];
        if (*held == 0 || rows_order(order, columns, row, columns, *held - 1) <= 0)
            *held = row + 1;
    }
    uint32_t *candidates = ARENA_ARRAY(stage_memory(&self->base), uint32_t, input->touched_count);
    for (uint32_t i = 0; i < input->touched_count; i++) {
        candidates[i] = best[input->touched[i]] - 1;
        best[input->touched[i]] = 0;
    }
    return candidates;
}

static bool keep_firsts(first_stage *self, const grouped_rows *input)
{
    arena *memory = stage_memory(&self->base);
    const column *columns = input->rows->columns;
    row_store *firsts = &self->firsts;
    uint32_t *candidates = pick_candidates(self, input);
    uint32_t *changed = input->touched, count = 0, known = firsts->count;
    change_list changes = change_list_new(input->touched_count, memory);
    for (uint32_t i = 0; i < input->touched_count; i++) {
        uint32_t group = input->touched[i], row = candidates[i];
        if (group >= known)
            row_store_append(firsts, columns, row);
        else if (rows_order(&self->base.node->first.order, columns, row, firsts->columns, group) >
                     0 ||
                 rows_equal(columns, row, firsts->columns, group, firsts->width, true))
            continue;
        change_list_add(&changes, count, group < known, true);
        changed[count] = group;
        candidates[count++] = row;
    }

    const column *before = take_firsts(self, changed, count);
    for (uint32_t i = 0; i < count; i++)
        if (changed[i] < known)
            row_store_replace(firsts, changed[i], columns, candidates[i]);
    const column *after = batch_take(input->rows, candidates, count, memory)->columns;
    return emit_changes(self, input->rows, &changes, before, after);
}

static bool keep_all(first_stage *self, const grouped_rows *input, uint32_t known)
{
    const batch *rows = input->rows;
    const column *before = take_firsts(self, input->touched, input->touched_count);
    for (uint32_t row = 0; row < rows->rows; row++) {
        row_node **tree = &trees(self)[input->groups[row]];
        if (batch_deletes(rows, row))
            row_tree_delete(&self->shape, tree, rows->columns, row);
        else
            row_tree_insert(&self->shape, tree, rows->columns, row, 1, ++self->arrivals);
    }
    const column *after = take_firsts(self, input->touched, input->touched_count);

    change_list changes = change_list_new(input->touched_count, stage_memory(&self->base));
    uint32_t *emptied = input->touched, emptied_count = 0;
    for (uint32_t i = 0; i < input->touched_count; i++) {
        uint32_t group = input->touched[i];
        bool was = group < known, is = trees(self)[group] != NULL;
        if (!was || !is || !rows_equal(before, i, after, i, rows->schema->count, true))
            change_list_add(&changes, i, was, is);
        if (!is)
            emptied[emptied_count++] = group;
    }
    key_table_remove(&self->groups, emptied, emptied_count);
    return emit_changes(self, rows, &changes, before, after);
}

static bool first_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    first_stage *self = (first_stage *)base;
    if (rows->rows == 0)
        return true;
    arena *memory = stage_memory(base);
    column *keys = ARENA_ARRAY(memory, column, self->groups.keys.width);
    for (uint32_t i = 0; i < self->groups.keys.width; i++)
        keys[i] = rows->columns[base->node->first.key_columns.items[i]];

    uint32_t known = key_table_count(&self->groups);
    grouped_rows input = {.rows = rows,
                          .groups = key_table_resolve(&self->groups, keys, rows->rows, memory)};
    input.touched =
        key_table_touched(&self->groups, input.groups, rows->rows, &input.touched_count, memory);
    return self->keeps_all ? keep_all(self, &input, known) : keep_firsts(self, &input);
}

static void first_finish(stage *self)
{
    self->pending = self->node->first.emit == EMIT_AT_END;
}

static bool first_resume(stage *base)
{
    first_stage *self = (first_stage *)base;
    uint32_t count = MIN(key_table_count(&self->groups) - self->next_group, BATCH_ROWS);
    batch *result = stage_output(base, &(batch_header){.watermark_us = WATERMARK_NONE}, count);
    result->columns =
        take_firsts(self, row_numbers(self->next_group, count, stage_memory(base)), count);
    self->next_group += count;
    base->pending = self->next_group < key_table_count(&self->groups);
    return stage_emit(base, result);
}

static void first_save(const stage *base, state_writer *out)
{
    const first_stage *self = (const first_stage *)base;
    key_table_save(&self->groups, out);
    if (!self->keeps_all) {
        columns_save(self->firsts.columns, self->firsts.width, self->firsts.count, out);
        return;
    }
    arena *memory = arena_new();
    state_write_int(out, self->arrivals);
    row_trees_save(&self->shape, trees(self), key_table_count(&self->groups), out, memory);
    arena_destroy(&memory);
}

static void first_load(stage *base, state_reader *in)
{
    first_stage *self = (first_stage *)base;
    arena *memory = arena_new();
    key_table_load(&self->groups, in, memory);
    uint32_t count = key_table_count(&self->groups);
    if (self->keeps_all) {
        self->arrivals = state_read_int(in);
        row_trees_load(&self->shape, trees(self), count, in, memory);
    } else {
        column *columns = batch_new(self->shape.fields, 0, memory)->columns;
        if (columns_load(columns, self->firsts.width, in, memory) == count)
            row_store_append_rows(&self->firsts, columns, NULL, count);
        else
            state_reader_fail(in, "the state of DISTINCT ON does not have a row for each key");
    }
    arena_destroy(&memory);
}

const operator_kind first_operator = {.size = sizeof(first_stage),
                                      .init = first_init,
                                      .release = first_release,
                                      .push = first_push,
                                      .finish = first_finish,
                                      .resume = first_resume,
                                      .save = first_save,
                                      .load = first_load};
