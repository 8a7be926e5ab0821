/* union_kind. A row keeps its `behind`, so whether it is late depends on its own source alone, and
 * not on how the two inputs interleave. */
#include "agent/operators/operator.h"

static bool union_push(stage *self, input_side side, const batch *rows)
{
    batch *result = arena_copy(stage_memory(self), rows, sizeof *rows);
    result->schema = &self->node->schema;
    const stage *own = self->inputs[side], *other = self->inputs[!side];
    result->header.watermark_us =
        MIN(own->watermark_us, other->ended ? TIME_MAX : other->watermark_us);
    return rows->rows > 0 ? stage_emit(self, result) : stage_emit_nothing(self, &result->header);
}

const operator_kind union_operator = {.size = sizeof(stage), .push = union_push};
