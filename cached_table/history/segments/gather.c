#include "cached_table/history/segments/gather.h"

gather gather_of(const schema *fields, uint32_t room, arena *memory)
{
    gather self = {batch_new(fields, room, memory), room, 0, memory};
    self.rows->rows = 0;
    return self;
}

static inline const column *source_of(const row_picks *picks, uint32_t i, uint32_t from)
{
    return &picks->sources[picks->which ? picks->which[i] : 0][from];
}

/* Inlined with a constant width. */
static inline __attribute__((always_inline)) void copy_values(char *restrict out, size_t width,
                                                              row_picks picks, uint32_t from)
{
    if (picks.which) {
        for (uint32_t i = 0; i < picks.count; i++)
            memcpy(out + i * width,
                   (char *)source_of(&picks, i, from)->values + picks.rows[i] * width, width);
        return;
    }
    const char *in = picks.sources[0][from].values;
    for (uint32_t i = 0; i < picks.count; i++)
        memcpy(out + i * width, in + picks.rows[i] * width, width);
}

static void copy_nulls(gather *self, column *out, const row_picks *picks, uint32_t from)
{
    if (!picks->which && !picks->sources[0][from].nulls)
        return;
    for (uint32_t i = 0; i < picks->count; i++) {
        if (column_is_null(source_of(picks, i, from), picks->rows[i])) {
            out->nulls = out->nulls ? out->nulls : bitmap_new(self->room, self->memory);
            bitmap_set(out->nulls, self->rows->rows + i);
        }
    }
}

void gather_column(gather *self, uint32_t to, const row_picks *picks, uint32_t from)
{
    ASSERT(picks->count <= self->room - self->rows->rows);
    column *out = &self->rows->columns[to];
    size_t width = type_width(out->type);
    char *values = (char *)out->values + self->rows->rows * width;
    if (width == sizeof(int64_t))
        copy_values(values, sizeof(int64_t), *picks, from);
    else if (width == sizeof(string))
        copy_values(values, sizeof(string), *picks, from);
    else if (width == sizeof(decimal))
        copy_values(values, sizeof(decimal), *picks, from);
    else
        copy_values(values, sizeof(uint8_t), *picks, from);
    copy_nulls(self, out, picks, from);

    for (uint32_t i = 0; type_layout(out->type) == LAYOUT_STRING && i < picks->count; i++) {
        string *text = &out->strings[self->rows->rows + i];
        if (text->size > STRING_INLINE) {
            text->pointer = arena_copy(self->memory, text->pointer, text->size);
            self->string_bytes += text->size;
        }
    }
}

void gather_rows(gather *self, const row_picks *picks)
{
    for (uint32_t at = 0; at < self->rows->schema->count; at++)
        gather_column(self, at, picks, at);
    self->rows->rows += picks->count;
}
