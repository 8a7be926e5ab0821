/* PLAN_SCAN: where pushed batches enter. It keeps the watermark from going back, and in a
 * continuous plan cuts large batches to a size that stays in the cache. */
#include "agent/operators/operator.h"

static bool scan_push(stage *self, input_side side, const batch *rows)
{
    (void)side;
    arena *memory = stage_memory(self);
    uint32_t first = 0;
    do {
        uint32_t count = rows->rows - first;
        if (count >= 2 * BATCH_ROWS && stage_is_continuous(self))
            count = BATCH_ROWS + (batch_sign(rows, first + BATCH_ROWS - 1) == SIGN_UPDATE_OLD);
        batch *part = count == rows->rows ? arena_copy(memory, rows, sizeof *rows)
                                          : batch_slice(rows, first, count, memory);
        first += count;
        part->schema = &self->node->schema;
        if (first < rows->rows || part->header.watermark_us < self->watermark_us)
            part->header.watermark_us = self->watermark_us;
        if (!stage_emit(self, part))
            return false;
    } while (first < rows->rows);
    return true;
}

const operator_kind scan_operator = {.size = sizeof(stage), .push = scan_push};
