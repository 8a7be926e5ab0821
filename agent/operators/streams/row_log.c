#include "agent/operators/streams/row_log.h"

#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

/* Fewer dropped rows than this are not worth moving the others for. */
#define MIN_ROWS_TO_FREE 256

void row_log_init(row_log *self, const schema *fields, size_t *meter)
{
    *self = (row_log){.fields = *fields};
    row_store_init(&self->rows, fields, meter);
    self->dropped = metered_zeroed(meter, self->rows.capacity * sizeof(bool));
}

void row_log_release(row_log *self)
{
    metered_free(self->rows.meter, self->dropped, self->rows.capacity * sizeof(bool));
    row_store_release(&self->rows);
}

void row_log_append(row_log *self, const column *source, const uint32_t *rows, uint32_t count)
{
    uint32_t capacity = self->rows.capacity;
    row_store_append_rows(&self->rows, source, rows, count);
    if (self->rows.capacity != capacity)
        self->dropped = metered_resize(self->rows.meter, self->dropped, capacity * sizeof(bool),
                                       self->rows.capacity * sizeof(bool));
    self->kept += count;
}

static uint32_t *list_kept(const row_log *self, arena *memory)
{
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, self->kept);
    for (uint32_t row = self->first, count = 0; count < self->kept; row++) {
        rows[count] = row;
        count += !self->dropped[row];
    }
    return rows;
}

const uint32_t *row_log_compact(row_log *self, arena *memory)
{
    uint32_t dropped = self->rows.count - self->kept;
    if (dropped <= self->kept || (self->kept > 0 && dropped < MIN_ROWS_TO_FREE))
        return NULL;
    const uint32_t *kept = list_kept(self, memory);
    uint32_t *numbers = ARENA_ARRAY(memory, uint32_t, self->rows.count);
    for (uint32_t i = 0; i < self->kept; i++)
        numbers[kept[i]] = i;
    row_log old = *self;
    row_log_init(self, &old.fields, old.rows.meter);
    row_log_append(self, old.rows.columns, kept, old.kept);
    row_log_release(&old);
    return numbers;
}

batch *row_log_take(const row_log *self, const uint32_t *rows, uint32_t count, arena *memory)
{
    batch *result = ARENA_ARRAY(memory, batch, 1);
    *result = (batch){.header.watermark_us = WATERMARK_NONE,
                      .schema = &self->fields,
                      .rows = count,
                      .columns = ARENA_ARRAY(memory, column, self->fields.count)};
    row_store_take(&self->rows, rows, count, result->columns, memory);
    return result;
}

void row_log_save(const row_log *self, state_writer *out)
{
    arena *memory = arena_new();
    const uint32_t *kept = list_kept(self, memory);
    column *columns = ARENA_ARRAY(memory, column, self->rows.width);
    for (uint32_t i = 0; i < self->rows.width; i++)
        columns[i] = column_take(&self->rows.columns[i], kept, self->kept, memory);
    columns_save(columns, self->rows.width, self->kept, out);
    arena_destroy(&memory);
}

void row_log_load(row_log *self, state_reader *in)
{
    arena *memory = arena_new();
    column *columns = ARENA_ARRAY(memory, column, self->rows.width);
    for (uint32_t i = 0; i < self->rows.width; i++)
        columns[i].type = self->rows.columns[i].type;
    uint32_t count = columns_load(columns, self->rows.width, in, memory);
    row_log_append(self, columns, NULL, count);
    arena_destroy(&memory);
}
