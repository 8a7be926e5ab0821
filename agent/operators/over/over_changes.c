/* OVER_CHANGES: keeps every row with its results, and after a batch works out again only those of
 * the rows whose frames it reached. */
#include "agent/operators/over/partition_set.h"

enum {
    ROW_KNOWN = 1,  /* its results have been worked out */
    ROW_FAILED = 2, /* one of them failed, so it is not in the output */
};

typedef struct {
    stage base;
    partition_set partitions;
    frame_program program;
    frame_cursor *cursor;
} changes_stage;

static void changes_init(stage *base)
{
    changes_stage *self = (changes_stage *)base;
    arena *lasting = base->context->lasting;
    partition_set_init(&self->partitions, base, true);
    frame_program_init(&self->program, self->partitions.settings, &self->partitions.shape, lasting);
    self->cursor = arena_zeroed(lasting, self->program.cursor_bytes);
}

static void changes_release(stage *base)
{
    changes_stage *self = (changes_stage *)base;
    frame_cursor_reset(&self->program, self->cursor);
    partition_set_release(&self->partitions);
}

static bool is_given(const packed_row *row)
{
    return row && row->flags == ROW_KNOWN;
}

static bool has_results(const changes_stage *self, const packed_row *row)
{
    const packing *shape = &self->partitions.shape;
    for (uint32_t i = 0; i < self->program.count; i++)
        if (!packed_holds(shape, row, shape->inputs + i, &self->program.results[i]))
            return false;
    return true;
}

static bool fail_row(changes_stage *self, packed_row *row)
{
    const packing *shape = &self->partitions.shape;
    arena *memory = stage_memory(&self->base);
    batch *one = batch_new(&self->base.node->input->schema, 1, memory);
    for (uint32_t i = 0; i < shape->inputs; i++)
        one->columns[i] = packed_take(shape, &row, 1, i, memory);
    return stage_fail_row(&self->base, one, 0, &self->program.failure);
}

/* Works out the cursor's next row, and notes the change if the row was there before the batch. */
static bool revise_row(changes_stage *self, const ordered_rows *rows, row_changes *revised)
{
    const packing *shape = &self->partitions.shape;
    arena *memory = stage_memory(&self->base);
    packed_row *row = ordered_at(rows, self->cursor->next);
    const bool was = is_given(row), is_new = !(row->flags & ROW_KNOWN);
    const bool is = frame_cursor_step(&self->program, self->cursor, rows, memory);
    if (!is_new && was == is && (!is || has_results(self, row)))
        return true;
    if (!is_new)
        row_changes_reserve(revised, 2, memory);
    if (was)
        row_changes_add(revised, packed_snapshot(shape, row, memory),
                        is ? SIGN_UPDATE_OLD : SIGN_DELETE, 0);
    if (is && !is_new)
        row_changes_add(revised, row, was ? SIGN_UPDATE_NEW : SIGN_INSERT, 0);
    for (uint32_t i = 0; i < self->program.count; i++)
        packed_set_result(shape, row, shape->inputs + i, &self->program.results[i]);
    row->flags = is ? ROW_KNOWN : ROW_KNOWN | ROW_FAILED;
    return is || fail_row(self, row);
}

static bool revise_partition(changes_stage *self, routed_batch *routed, uint32_t at,
                             row_changes *revised)
{
    const packing *shape = &self->partitions.shape;
    const packed_rows changed = partition_set_apply(&self->partitions, routed, at);
    const row_list *held = &partition_set_at(&self->partitions, routed->groups[at])->rows;
    const ordered_rows rows = {.rows = row_list_rows(held), .count = held->count};
    frame_cursor *cursor = self->cursor;
    bool ok = true;
    for (size_t i = 0; ok && i < changed.count && cursor->next < rows.count; i++) {
        position_range place = {row_list_find(held, shape, changed.items[i], false), 0};
        for (place.end = place.start; place.end < rows.count; place.end++)
            if (packed_compare(shape, rows.rows[place.end], changed.items[i]) != 0)
                break;
        position_range range =
            frame_program_affected(&self->program, &rows, changed.items[i], place);
        if (range.start > cursor->next && range.start < range.end)
            frame_cursor_skip(&self->program, cursor, &rows, range.start);
        while (ok && range.start < range.end && cursor->next < range.end)
            ok = revise_row(self, &rows, revised);
        while (i + 1 < changed.count &&
               packed_compare(shape, changed.items[i], changed.items[i + 1]) == 0)
            i++;
    }
    frame_cursor_reset(&self->program, cursor);
    return ok;
}

/* The batch's own changes come in its order, so that a key is free before it is taken. Those of
 * other rows keep their keys. */
static row_changes list_changes(const routed_batch *routed, const row_changes *revised,
                                arena *memory)
{
    const batch *rows = routed->rows;
    packed_row *const *effects = routed->effects;
    row_changes all = {0};
    row_changes_reserve(&all, rows->rows + revised->count, memory);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (!is_given(effects[row]))
            continue;
        sign change = batch_sign(rows, row);
        if (change == SIGN_UPDATE_OLD && !is_given(effects[row + 1]))
            change = SIGN_DELETE;
        if (change == SIGN_UPDATE_NEW && !is_given(effects[row - 1]))
            change = SIGN_INSERT;
        row_changes_add(&all, effects[row], change, 0);
    }
    for (size_t i = 0; i < revised->count; i++)
        row_changes_add(&all, revised->rows[i], revised->signs[i], 0);
    return all;
}

static bool changes_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    changes_stage *self = (changes_stage *)base;
    routed_batch routed = partition_set_route(&self->partitions, rows);
    row_changes revised = {0};
    bool ok = true;
    for (uint32_t at = 0; ok && at < routed.count; at++)
        ok = revise_partition(self, &routed, at, &revised);
    if (ok) {
        row_changes all = list_changes(&routed, &revised, stage_memory(base));
        ok = row_changes_emit(&all, base, &self->partitions.shape, &rows->header);
    }
    partition_set_settle(&self->partitions, &routed);
    partition_set_forget(&self->partitions, rows->header.watermark_us);
    return ok;
}

static void changes_save(const stage *base, state_writer *out)
{
    partition_set_save(&((const changes_stage *)base)->partitions, out);
}

static void changes_load(stage *base, state_reader *in)
{
    partition_set_load(&((changes_stage *)base)->partitions, in);
}

const operator_kind over_changes_operator = {.size = sizeof(changes_stage),
                                             .init = changes_init,
                                             .release = changes_release,
                                             .push = changes_push,
                                             .save = changes_save,
                                             .load = changes_load};
