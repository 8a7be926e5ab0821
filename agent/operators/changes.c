#include "agent/operators/changes.h"

#include "agent/operators/cells.h"

change_list change_list_new(uint32_t capacity, arena *memory)
{
    return (change_list){.rows = ARENA_ARRAY(memory, uint32_t, 2 * (size_t)capacity),
                         .signs = ARENA_ARRAY(memory, uint8_t, 2 * (size_t)capacity)};
}

static void interleave(const change_list *self, type_id type, const column *before,
                       const column *after, column *result, arena *memory)
{
    column_init(result, type, self->count, memory);
    size_t width = type_width(type);
    for (uint32_t i = 0; i < self->count; i++) {
        const column *source = self->signs[i] & SIGN_DELETE ? before : after;
        if (column_is_null(source, self->rows[i]))
            cell_set_null(result, i, self->count, memory);
        else
            cell_copy((char *)result->values + i * width,
                      (const char *)source->values + self->rows[i] * width, width);
    }
}

void change_list_fill(const change_list *self, const column *before, const column *after,
                      batch *out, arena *memory)
{
    out->rows = self->count;
    out->signs = self->deletes ? self->signs : NULL;
    for (uint32_t i = 0; i < out->schema->count; i++)
        interleave(self, out->schema->fields[i].type.id, &before[i], &after[i], &out->columns[i],
                   memory);
}
