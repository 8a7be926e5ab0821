#include "base/row_buffer.h"

#define FIRST_CAPACITY 64
/* An empty buffer gives back the room for more rows than this. */
#define KEPT_CAPACITY (16 * BATCH_ROWS)

row_buffer row_buffer_make(const schema *fields)
{
    row_buffer made = {.all = {.header = {.watermark_us = WATERMARK_NONE, .producer = {"", 0}},
                               .schema = fields,
                               .columns = memory_zeroed((fields->count + 1) * sizeof(column))},
                       .strings = arena_new()};
    for (uint32_t at = 0; at < fields->count; at++)
        made.all.columns[at].type = fields->fields[at].type.id;
    return made;
}

static void free_values(row_buffer *self)
{
    for (column *each = self->all.columns; each < self->all.columns + self->all.schema->count;
         each++) {
        free(each->values);
        free(each->nulls);
        *each = (column){.type = each->type};
    }
    free(self->all.signs);
    self->all.signs = NULL;
    self->capacity = 0;
}

void row_buffer_free(row_buffer *self)
{
    if (!self->all.columns)
        return;
    free_values(self);
    free(self->all.columns);
    arena_destroy(&self->strings);
    *self = (row_buffer){0};
}

static void *resize_zeroed(void *block, size_t old_bytes, size_t bytes)
{
    char *resized = memory_resize(block, bytes);
    memset(resized + old_bytes, 0, bytes - old_bytes);
    return resized;
}

/* The capacity stays a multiple of 64, so that bitmaps are whole words. */
static void grow(row_buffer *self, size_t needed)
{
    size_t capacity = MAX(self->capacity, FIRST_CAPACITY);
    while (capacity < needed)
        capacity *= 2;
    ASSERT(capacity <= UINT32_MAX);
    for (uint32_t at = 0; at < self->all.schema->count; at++) {
        column *each = &self->all.columns[at];
        each->values = memory_resize(each->values, capacity * type_width(each->type) + ARENA_SLACK);
        if (each->nulls)
            each->nulls = resize_zeroed(each->nulls, self->capacity / 8, capacity / 8);
    }
    if (self->all.signs)
        self->all.signs = resize_zeroed(self->all.signs, self->capacity, capacity);
    self->capacity = (uint32_t)capacity;
}

static void append_column(row_buffer *self, column *to, const column *from, uint32_t first,
                          uint32_t count)
{
    const uint32_t end = self->all.rows;
    const layout shape = type_layout(to->type);
    if (shape == LAYOUT_INT && count == 1) {
        to->ints[end] = from->ints[first];
    } else {
        const size_t width = type_width(to->type);
        memcpy((char *)to->values + end * width, (const char *)from->values + first * width,
               count * width);
    }
    for (string *text = to->strings + end;
         shape == LAYOUT_STRING && text < to->strings + end + count; text++)
        if (text->size > STRING_INLINE)
            text->pointer = arena_copy(self->strings, text->pointer, text->size);
    for (uint32_t row = 0; from->nulls && row < count; row++) {
        if (!bitmap_get(from->nulls, first + row))
            continue;
        if (!to->nulls)
            to->nulls = memory_zeroed(self->capacity / 8);
        bitmap_set(to->nulls, end + row);
    }
}

void row_buffer_append(row_buffer *self, const batch *rows, uint32_t first, uint32_t count)
{
    if (count == 0)
        return;
    if ((size_t)self->all.rows + count > self->capacity)
        grow(self, (size_t)self->all.rows + count);
    for (uint32_t at = 0; at < self->all.schema->count; at++)
        append_column(self, &self->all.columns[at], &rows->columns[at], first, count);
    if (rows->signs && !self->all.signs)
        self->all.signs = memory_zeroed(self->capacity);
    if (rows->signs)
        memcpy(self->all.signs + self->all.rows, rows->signs + first, count);
    self->all.rows += count;
}

/* Inlined with a constant width. */
static inline __attribute__((always_inline)) void gather_values(char *restrict to,
                                                                const char *restrict from,
                                                                const uint32_t *listed,
                                                                size_t count, size_t width)
{
#pragma GCC unroll 4
    for (size_t at = 0; at < count; at++)
        memcpy(to + at * width, from + listed[at] * width, width);
}

static void gather_column(row_buffer *self, column *to, const column *from, const uint32_t *listed,
                          uint32_t count)
{
    const uint32_t end = self->all.rows;
    const size_t width = type_width(to->type);
    char *room = (char *)to->values + end * width;
    if (width == sizeof(int64_t))
        gather_values(room, from->values, listed, count, sizeof(int64_t));
    else if (width == sizeof(string))
        gather_values(room, from->values, listed, count, sizeof(string));
    else if (width == sizeof(decimal))
        gather_values(room, from->values, listed, count, sizeof(decimal));
    else
        gather_values(room, from->values, listed, count, width);
    if (type_layout(to->type) == LAYOUT_STRING)
        strings_own(to->strings + end, count, self->strings);
    if (!from->nulls)
        return;
    if (!to->nulls)
        to->nulls = memory_zeroed(self->capacity / 8);
    for (uint32_t at = 0; at < count; at++)
        to->nulls[(end + at) / 64] |= (uint64_t)bitmap_get(from->nulls, listed[at])
                                      << (end + at) % 64;
}

void row_buffer_gather(row_buffer *self, const batch *rows, const uint32_t *listed, uint32_t count)
{
    if (count == 0)
        return;
    if ((size_t)self->all.rows + count > self->capacity)
        grow(self, (size_t)self->all.rows + count);
    for (uint32_t at = 0; at < self->all.schema->count; at++)
        gather_column(self, &self->all.columns[at], &rows->columns[at], listed, count);
    if (rows->signs && !self->all.signs)
        self->all.signs = memory_zeroed(self->capacity);
    for (uint32_t at = 0; rows->signs && at < count; at++)
        self->all.signs[self->all.rows + at] = rows->signs[listed[at]];
    self->all.rows += count;
}

void row_buffer_truncate(row_buffer *self, uint32_t rows)
{
    for (uint32_t at = 0; at < self->all.schema->count; at++) {
        uint64_t *nulls = self->all.columns[at].nulls;
        if (nulls && rows == 0)
            memset(nulls, 0, bitmap_words(self->all.rows) * sizeof *nulls);
        for (uint32_t row = rows; nulls && rows > 0 && row < self->all.rows; row++)
            bitmap_clear(nulls, row);
    }
    if (self->all.signs)
        memset(self->all.signs + rows, SIGN_INSERT, self->all.rows - rows);
    self->all.rows = rows;
    if (rows == 0)
        arena_reset(self->strings);
    if (rows == 0 && self->capacity > KEPT_CAPACITY)
        free_values(self);
}

size_t row_buffer_bytes(const row_buffer *self)
{
    size_t row_bytes = 1;
    for (uint32_t at = 0; at < self->all.schema->count; at++)
        row_bytes += type_width(self->all.columns[at].type);
    return row_bytes * self->all.rows + arena_bytes(self->strings);
}
