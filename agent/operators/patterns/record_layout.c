#include "agent/operators/patterns/record_layout.h"

static uint32_t aligned(size_t bytes)
{
    return (uint32_t)((bytes + 7) / 8 * 8);
}

record_layout record_layout_new(const schema *fields, const uint32_t *sources, uint32_t count,
                                size_t header_bytes, size_t *meter, arena *lasting)
{
    record_layout made = {.cells = ARENA_ARRAY(lasting, record_cell, count),
                          .count = count,
                          .nulls_offset = (uint32_t)header_bytes,
                          .bytes = aligned(header_bytes + count)};
    made.meter = meter;
    for (uint32_t i = 0; i < count; i++) {
        type_id type = fields->fields[sources[i]].type.id;
        made.cells[i] = (record_cell){.type = type,
                                      .source = sources[i],
                                      .offset = made.bytes,
                                      .bytes = (uint32_t)type_width(type),
                                      .is_string = type_layout(type) == LAYOUT_STRING};
        made.bytes += aligned(type_width(type));
        made.has_strings |= made.cells[i].is_string;
    }
    return made;
}

void record_fill(const record_layout *self, void *record, const column *columns, uint32_t row)
{
    char *bytes = record;
    for (uint32_t i = 0; i < self->count; i++) {
        const record_cell *cell = &self->cells[i];
        const column *source = &columns[cell->source];
        bytes[self->nulls_offset + i] = (char)column_is_null(source, row);
        cell_copy(bytes + cell->offset, (const char *)source->values + (size_t)row * cell->bytes,
                  cell->bytes);
        if (cell->is_string)
            metered_own_string(self->meter, (string *)(bytes + cell->offset));
    }
}

void record_release(const record_layout *self, void *record)
{
    for (uint32_t i = 0; self->has_strings && i < self->count; i++)
        if (self->cells[i].is_string)
            metered_free_string(self->meter, (string *)((char *)record + self->cells[i].offset));
}

void record_copy_out(const record_layout *self, const void *record, uint32_t cell, column *target,
                     uint32_t row, uint32_t rows, arena *memory)
{
    if (record_is_null(self, record, cell)) {
        cell_set_null(target, row, rows, memory);
        return;
    }
    uint32_t bytes = self->cells[cell].bytes;
    cell_copy((char *)target->values + (size_t)row * bytes, record_at(self, record, cell), bytes);
    if (self->cells[cell].is_string && target->strings[row].size > STRING_INLINE) {
        string *text = &target->strings[row];
        text->pointer = arena_copy(memory, text->pointer, text->size);
    }
}

void records_save(const record_layout *self, void *const *records, uint32_t count,
                  state_writer *out, arena *memory)
{
    column *columns = ARENA_ARRAY(memory, column, self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        columns[i] = column_new(self->cells[i].type, count, memory);
        for (uint32_t row = 0; row < count; row++)
            record_copy_out(self, records[row], i, &columns[i], row, count, memory);
    }
    columns_save(columns, self->count, count, out);
}

column *records_load(const record_layout *self, state_reader *in, uint32_t *count, arena *memory)
{
    column *saved = ARENA_ARRAY(memory, column, self->count);
    uint32_t width = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        saved[i] = (column){.type = self->cells[i].type};
        width = MAX(width, self->cells[i].source + 1);
    }
    *count = columns_load(saved, self->count, in, memory);
    column *placed = ARENA_ARRAY(memory, column, width);
    for (uint32_t i = 0; i < self->count; i++)
        placed[self->cells[i].source] = saved[i];
    return placed;
}
