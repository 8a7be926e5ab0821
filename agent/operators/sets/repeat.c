/* repeat_kind. It holds nothing between pushes. */
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    const batch *rows;
    uint32_t next_row;
    uint32_t row;   /* the one being repeated */
    int64_t copies; /* of it that are still to be given; below zero for deletes */
} repeat_stage;

static bool repeat_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    repeat_stage *self = (repeat_stage *)base;
    self->rows = stage_hold(base, rows, NULL, 0);
    self->next_row = 0;
    return true;
}

static void take_row(repeat_stage *self)
{
    const int64_t *counts = self->rows->columns[0].ints;
    self->row = self->next_row++;
    self->copies = MAX(counts[self->row], 0);
    if (batch_deletes(self->rows, self->row))
        self->copies = -self->copies;
    if (batch_sign(self->rows, self->row) == SIGN_UPDATE_OLD) {
        self->copies += MAX(counts[self->next_row], 0);
        self->next_row++;
    }
}

static bool repeat_resume(stage *base)
{
    repeat_stage *self = (repeat_stage *)base;
    arena *memory = stage_memory(base);
    const batch *rows = self->rows;
    VECTOR(uint32_t) picked = {0};
    VECTOR(uint8_t) signs = {0};
    while (picked.count < BATCH_ROWS && (self->copies != 0 || self->next_row < rows->rows)) {
        if (self->copies == 0) {
            take_row(self);
            continue;
        }
        ARENA_PUSH(memory, picked, self->row);
        if (rows->signs)
            ARENA_PUSH(memory, signs, self->copies > 0 ? SIGN_INSERT : SIGN_DELETE);
        self->copies += self->copies > 0 ? -1 : 1;
    }
    batch *part = stage_output(base, &rows->header, picked.count);
    part->signs = signs.items;
    for (uint32_t i = 0; i < part->schema->count; i++)
        part->columns[i] = column_take(&rows->columns[i + 1], picked.items, part->rows, memory);
    return stage_emit_part(base, part, self->copies == 0 && self->next_row == rows->rows);
}

const operator_kind repeat_operator = {
    .size = sizeof(repeat_stage), .push = repeat_push, .resume = repeat_resume};
