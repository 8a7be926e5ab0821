#include "cli/pub/runs.h"

run_holder run_holder_make(const schema *fields, uint32_t column)
{
    return (run_holder){.column = column, .rows = row_buffer_make(fields), .memory = arena_new()};
}

void run_holder_free(run_holder *self)
{
    row_buffer_free(&self->rows);
    arena_destroy(&self->memory);
}

uint32_t run_holder_find_last(const run_holder *self, const input_part *events)
{
    const column *values = &events->rows->columns[self->column];
    uint32_t start = events->rows->rows;
    if (start == 0)
        return 0;
    for (start--; start > 0 && column_equal_at(values, start - 1, values, start);)
        start--;
    if (start == 0)
        return 0;
    VECTOR_EACH (bad, events->rejected)
        start += bad->index <= start;
    return start;
}

bool run_holder_ends_at(const run_holder *self, const input_part *events)
{
    const batch *held = &self->rows.all;
    return held->rows > 0 && events->rows->rows > 0 &&
           !column_equal_at(&held->columns[self->column], held->rows - 1,
                            &events->rows->columns[self->column], 0);
}

bool run_holder_is_full(const run_holder *self)
{
    return row_buffer_bytes(&self->rows) + arena_bytes(self->memory) > MAX_RUN_BYTES;
}

void run_holder_add(run_holder *self, const input_part *events)
{
    const uint32_t before = self->rows.all.rows + (uint32_t)self->rejected.count;
    VECTOR_EACH (bad, events->rejected)
        ARENA_PUSH(self->memory, self->rejected,
                   (rejection){before + bad->index, arena_strdup(self->memory, bad->reason),
                               bad->raw ? arena_strdup(self->memory, bad->raw) : NULL});
    row_buffer_append(&self->rows, events->rows, 0, events->rows->rows);
}

input_part run_holder_events(const run_holder *self, arena *scratch)
{
    return (input_part){.rows = batch_slice(&self->rows.all, 0, self->rows.all.rows, scratch),
                        .rejected = self->rejected};
}

void run_holder_clear(run_holder *self)
{
    row_buffer_truncate(&self->rows, 0);
    self->rejected = (rejection_list){0};
    arena_reset(self->memory);
}
