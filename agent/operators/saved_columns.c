#include "agent/operators/saved_columns.h"

#include "agent/operators/cells.h"

static schema schema_of(const column *columns, uint32_t width, arena *memory)
{
    schema result = {ARENA_ARRAY(memory, field, width), width};
    for (uint32_t i = 0; i < width; i++)
        result.fields[i] = (field){.id = i + 1, .name = "state", .type = TYPE(columns[i].type)};
    return result;
}

static uint32_t part_rows(const batch *whole, uint32_t first)
{
    uint32_t count = 0;
    for (size_t bytes = 0; first + count < whole->rows && count < BATCH_ROWS && bytes < BATCH_BYTES;
         count++)
        for (uint32_t i = 0; i < whole->schema->count; i++)
            if (type_layout(whole->columns[i].type) == LAYOUT_STRING)
                bytes += whole->columns[i].strings[first + count].size;
    return count;
}

void columns_save(const column *columns, uint32_t width, uint32_t rows, state_writer *out)
{
    state_write_int(out, rows);
    if (width == 0 || rows == 0)
        return;
    arena *memory = arena_new();
    for (uint32_t first = 0, count; first < rows; first += count) {
        arena_reset(memory);
        schema fields = schema_of(columns, width, memory);
        batch whole = {.schema = &fields, .rows = rows, .columns = (column *)columns};
        count = part_rows(&whole, first);
        state_write_batch(out, batch_slice(&whole, first, count, memory));
    }
    arena_destroy(&memory);
}

typedef VECTOR(const batch *) batch_list;

static column concatenate(const batch_list *parts, uint32_t index, type_id type, uint32_t rows,
                          arena *memory)
{
    column result = column_new(type, rows, memory);
    uint32_t at = 0;
    VECTOR_EACH (part, *parts) {
        const column *source = &(*part)->columns[index];
        memcpy(cell_at(&result, at), source->values, (*part)->rows * type_width(type));
        for (uint32_t row = 0; source->nulls && row < (*part)->rows; row++)
            if (column_is_null(source, row))
                cell_set_null(&result, at + row, rows, memory);
        at += (*part)->rows;
    }
    return result;
}

uint32_t columns_load(column *columns, uint32_t width, state_reader *in, arena *memory)
{
    int64_t rows = state_read_int(in);
    schema fields = schema_of(columns, width, memory);
    batch_list parts = {0};
    int64_t found = width == 0 ? rows : 0;
    while (found < rows) {
        const batch *part = state_read_batch(in, &fields, memory);
        if (!part || part->rows == 0)
            break;
        ARENA_PUSH(memory, parts, part);
        found += part->rows;
    }
    if (found != rows || rows < 0 || rows >= ROW_NONE) {
        state_reader_fail(in, "an operator's state does not have the rows that it announces");
        rows = 0;
        parts.count = 0;
    }
    for (uint32_t i = 0; i < width; i++)
        columns[i] = concatenate(&parts, i, columns[i].type, (uint32_t)rows, memory);
    return (uint32_t)rows;
}
