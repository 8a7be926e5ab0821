/* How the stream operators see their left input: keys first, and carried columns last. */
#pragma once

#include "agent/operators/operator.h"

static inline schema key_fields_of(const stage *self, uint32_t key_count)
{
    return (schema){self->node->input->schema.fields, key_count};
}

/* Fills in the output's carried columns from the input's, and returns the first that is added. */
static inline column *carry_columns(const stage *self, const column *input, batch *output)
{
    uint32_t operands = self->node->special.sides[SIDE_LEFT].operands;
    uint32_t carried = self->node->input->schema.count - operands;
    memcpy(output->columns, input + operands, carried * sizeof(column));
    return output->columns + carried;
}

/* The header for what a tick or the end of the input brings out. */
static inline batch_header header_without_push(int64_t arrival_us, int64_t watermark_us)
{
    return (batch_header){.commit_time_us = arrival_us, .watermark_us = watermark_us};
}
