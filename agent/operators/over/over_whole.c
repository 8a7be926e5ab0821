/* OVER_AT_END and OVER_CLOSED: holds each partition until it is whole, and gives it once. */
#include "agent/operators/over/partition_set.h"

typedef struct {
    stage base;
    partition_set partitions;
    frame_program program;
    frame_cursor *cursor; /* in the partition that is being given */

    batch_header header; /* with the watermark to give once all that is due has been */
    uint32_t *due;       /* in the call's arena; NULL at the end, when all partitions are */
    uint32_t due_count, next_due;
} whole_stage;

static void whole_init(stage *base)
{
    whole_stage *self = (whole_stage *)base;
    arena *lasting = base->context->lasting;
    partition_set_init(&self->partitions, base, false);
    frame_program_init(&self->program, self->partitions.settings, &self->partitions.shape, lasting);
    self->cursor = arena_zeroed(lasting, self->program.cursor_bytes);
    self->header.watermark_us = WATERMARK_NONE;
}

static void whole_release(stage *base)
{
    whole_stage *self = (whole_stage *)base;
    frame_cursor_reset(&self->program, self->cursor);
    partition_set_release(&self->partitions);
}

static bool whole_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    whole_stage *self = (whole_stage *)base;
    partition_set *partitions = &self->partitions;
    routed_batch routed = partition_set_route(partitions, rows);
    for (uint32_t at = 0; at < routed.count; at++) {
        if (partitions->prunes)
            partition_set_apply(partitions, &routed, at);
        else
            partition_set_append(partitions, &routed, at);
    }
    partition_set_settle(partitions, &routed);
    if (partitions->settings->mode == OVER_AT_END)
        return true;
    self->header = rows->header;
    self->due = partition_set_close(partitions, rows->header.watermark_us, &self->due_count);
    self->next_due = 0;
    base->pending = self->due_count > 0;
    return base->pending || stage_emit_nothing(base, &rows->header);
}

static void whole_finish(stage *base)
{
    whole_stage *self = (whole_stage *)base;
    self->due = NULL;
    self->due_count = key_table_count(&self->partitions.keys);
    self->next_due = 0;
    base->pending = self->due_count > 0;
}

/* As much of the next partition as there is room for. */
static void answer_partition(whole_stage *self, answers *out)
{
    const uint32_t group = self->due ? self->due[self->next_due] : self->next_due;
    const row_list *held = &partition_set_at(&self->partitions, group)->rows;
    const ordered_rows rows = {.rows = row_list_rows(held), .count = held->count};
    if (self->cursor->next == 0) {
        packed_sort(&self->partitions.shape, row_list_rows(held), held->count);
        /* Top-N with an offset has no calls, so nothing needs the rows that are skipped. */
        self->cursor->next = MIN(self->partitions.settings->offset, (int64_t)rows.count);
    }
    while (self->cursor->next < rows.count && out->count < out->capacity)
        answers_add(out, &self->program, self->cursor, &rows);
    if (self->cursor->next == rows.count) {
        frame_cursor_reset(&self->program, self->cursor);
        self->next_due++;
    }
}

static bool whole_resume(stage *base)
{
    whole_stage *self = (whole_stage *)base;
    answers out = answers_new(base, BATCH_ROWS);
    while (self->next_due < self->due_count && out.count < out.capacity)
        answer_partition(self, &out);
    batch *output =
        over_output_of(base, &self->partitions.shape, out.rows, out.count, &self->header);
    base->pending = self->next_due < self->due_count;
    if (base->pending)
        output->header.watermark_us = base->watermark_us;
    else if (self->due)
        partition_set_remove(&self->partitions, self->due, self->due_count);
    return answers_emit(&out, base, output);
}

static void whole_save(const stage *base, state_writer *out)
{
    partition_set_save(&((const whole_stage *)base)->partitions, out);
}

static void whole_load(stage *base, state_reader *in)
{
    partition_set_load(&((whole_stage *)base)->partitions, in);
}

const operator_kind over_whole_operator = {.size = sizeof(whole_stage),
                                           .init = whole_init,
                                           .release = whole_release,
                                           .push = whole_push,
                                           .finish = whole_finish,
                                           .resume = whole_resume,
                                           .save = whole_save,
                                           .load = whole_load};
