#include "base/column.h"

/* Moving a value depends only on its width. This expands `action` with a type of that width. */
#define BY_WIDTH(type, action)                                                                     \
    switch (type_width(type)) {                                                                    \
    case sizeof(uint8_t):                                                                          \
        action(uint8_t);                                                                           \
        break;                                                                                     \
    case sizeof(int64_t):                                                                          \
        action(int64_t);                                                                           \
        break;                                                                                     \
    case sizeof(string):                                                                           \
        action(string);                                                                            \
        break;                                                                                     \
    case sizeof(decimal):                                                                          \
        action(decimal);                                                                           \
        break;                                                                                     \
    default:                                                                                       \
        UNREACHABLE();                                                                             \
    }

/* What lies under a NULL: all zeros are a valid value in every layout. */
static const value zero;

uint64_t *bitmap_new(size_t bits, arena *memory)
{
    return arena_zeroed(memory, bitmap_words(bits) * sizeof(uint64_t));
}

/* Clears the bits past the last, and returns NULL if none remains set. */
static uint64_t *finish_nulls(uint64_t *nulls, uint32_t rows)
{
    if (rows % 64 != 0)
        nulls[rows / 64] &= (UINT64_C(1) << rows % 64) - 1;
    for (size_t i = 0; i < bitmap_words(rows); i++)
        if (nulls[i])
            return nulls;
    return NULL;
}

static char *value_at(const column *self, uint32_t row)
{
    return (char *)self->values + row * type_width(self->type);
}

column column_repeat(type_id type, const value *item, uint32_t rows, arena *memory)
{
    column result = column_new(type, rows, memory);
    const value repeated = item->is_null ? zero : *item;
    char *restrict out = result.values;
#define FILL(T)                                                                                    \
    for (size_t i = 0; i < rows; i++)                                                              \
    memcpy(out + i * sizeof(T), &repeated, sizeof(T))
    BY_WIDTH(type, FILL)
    if (item->is_null) {
        size_t bytes = bitmap_words(rows) * sizeof(uint64_t);
        result.nulls = finish_nulls(memset(arena_alloc(memory, bytes), 0xff, bytes), rows);
    }
    return result;
}

value column_get_any(const column *self, uint32_t row)
{
    value result = zero;
    result.is_null = column_is_null(self, row);
#define GET(T) memcpy(&result, value_at(self, row), sizeof(T))
    BY_WIDTH(self->type, GET)
    return result;
}

void column_set(column *self, uint32_t row, const value *item, uint32_t rows, arena *memory)
{
    if (item->is_null) {
        if (!self->nulls)
            self->nulls = bitmap_new(rows, memory);
        bitmap_set(self->nulls, row);
        item = &zero;
    } else if (self->nulls) {
        bitmap_clear(self->nulls, row);
    }
#define SET(T) memcpy(value_at(self, row), item, sizeof(T))
    BY_WIDTH(self->type, SET)
}

/* Builds each word in a register. `nulls` may be NULL only with `with_none`. */
static inline __attribute__((always_inline)) uint64_t *take_nulls(const uint64_t *nulls,
                                                                  const uint32_t *rows,
                                                                  uint32_t count, bool with_none,
                                                                  arena *memory)
{
    uint64_t *taken = ARENA_ARRAY(memory, uint64_t, bitmap_words(count));
    for (size_t first = 0; first < count; first += 64) {
        uint64_t word = 0;
        for (size_t i = MIN(first + 64, count); i-- > first;) {
            bool is_null = with_none ? rows[i] == ROW_NONE || (nulls && bitmap_get(nulls, rows[i]))
                                     : bitmap_get(nulls, rows[i]);
            word = word * 2 + is_null;
        }
        taken[first / 64] = word;
    }
    return finish_nulls(taken, count);
}

column column_take(const column *self, const uint32_t *rows, uint32_t count, arena *memory)
{
    column result = column_new(self->type, count, memory);
    const char *restrict in = self->values;
    char *restrict out = result.values;
#define TAKE(T)                                                                                    \
    _Pragma("GCC unroll 4") for (size_t i = 0; i < count; i++)                                     \
        memcpy(out + i * sizeof(T), in + rows[i] * sizeof(T), sizeof(T))
    BY_WIDTH(self->type, TAKE)
    if (self->nulls)
        result.nulls = take_nulls(self->nulls, rows, count, false, memory);
    return result;
}

column column_take_or_null(const column *self, const uint32_t *rows, uint32_t count, arena *memory)
{
    column result = column_new(self->type, count, memory);
    const char *restrict in = self->values;
    char *restrict out = result.values;
#define TAKE_OR_ZERO(T)                                                                            \
    for (size_t i = 0; i < count; i++)                                                             \
    memcpy(out + i * sizeof(T),                                                                    \
           rows[i] == ROW_NONE ? (const char *)&zero : in + rows[i] * sizeof(T), sizeof(T))
    BY_WIDTH(self->type, TAKE_OR_ZERO)
    result.nulls = take_nulls(self->nulls, rows, count, true, memory);
    return result;
}

column column_slice(const column *self, uint32_t first, uint32_t count, arena *memory)
{
    if (count == 0)
        return column_new(self->type, 0, memory);
    column result = {.type = self->type, .values = value_at(self, first)};
    if (!self->nulls)
        return result;

    const uint64_t *from = self->nulls + first / 64;
    unsigned shift = first % 64;
    size_t from_words = bitmap_words((size_t)shift + count);
    uint64_t *nulls = ARENA_ARRAY(memory, uint64_t, bitmap_words(count));
    for (size_t i = 0; i < bitmap_words(count); i++) {
        nulls[i] = from[i] >> shift;
        if (shift > 0 && i + 1 < from_words)
            nulls[i] |= from[i + 1] << (64 - shift);
    }
    result.nulls = finish_nulls(nulls, count);
    return result;
}

/* A join repeats a value for each of its matches. Those of this size or more share one copy. */
#define SHARED_STRING_BYTES 1024
#define RECENT_STRINGS 61

static void own_large_strings(string *strings, uint32_t rows, arena *memory)
{
    struct {
        slice original;
        const char *copy;
    } recent[RECENT_STRINGS] = {0};
    for (string *text = strings; text < strings + rows; text++) {
        if (text->size < SHARED_STRING_BYTES)
            continue;
        const size_t at = (uintptr_t)text->pointer % RECENT_STRINGS;
        if (recent[at].original.data != text->pointer || recent[at].original.size != text->size) {
            recent[at].original = string_slice(text);
            recent[at].copy = arena_copy(memory, text->pointer, text->size);
        }
        text->pointer = recent[at].copy;
    }
}

static bool goes_in_block(const string *text)
{
    return text->size > STRING_INLINE && text->size < SHARED_STRING_BYTES;
}

void strings_own(string *strings, uint32_t rows, arena *memory)
{
    size_t bytes = 0;
    uint32_t largest = 0;
    for (uint32_t i = 0; i < rows; i++) {
        bytes += goes_in_block(&strings[i]) ? strings[i].size : 0;
        largest = MAX(largest, strings[i].size);
    }
    if (largest >= SHARED_STRING_BYTES)
        own_large_strings(strings, rows, memory);
    if (bytes == 0)
        return;
    char *next = arena_alloc(memory, bytes);
    for (uint32_t i = 0; i < rows; i++) {
        if (goes_in_block(&strings[i])) {
            strings[i].pointer = memcpy(next, strings[i].pointer, strings[i].size);
            next += strings[i].size;
        }
    }
}

column column_copy(const column *self, uint32_t rows, arena *memory)
{
    column result = column_slice(self, 0, rows, memory);
    result.values = arena_copy(memory, self->values, rows * type_width(self->type));
    if (type_layout(self->type) == LAYOUT_STRING)
        strings_own(result.strings, rows, memory);
    return result;
}

bool column_equal_at(const column *a, uint32_t row_a, const column *b, uint32_t row_b)
{
    bool a_is_null = column_is_null(a, row_a), b_is_null = column_is_null(b, row_b);
    if (a_is_null || b_is_null)
        return a_is_null == b_is_null;
    layout shape = type_layout(a->type);
    if (shape == LAYOUT_INT)
        return a->ints[row_a] == b->ints[row_b];
    if (shape == LAYOUT_STRING)
        return string_equal(&a->strings[row_a], &b->strings[row_b]);
    return layout_compare(shape, value_at(a, row_a), value_at(b, row_b)) == 0;
}

int column_compare_at(const column *a, uint32_t row_a, const column *b, uint32_t row_b)
{
    bool a_is_null = column_is_null(a, row_a), b_is_null = column_is_null(b, row_b);
    if (a_is_null || b_is_null)
        return a_is_null - b_is_null;
    return layout_compare(type_layout(a->type), value_at(a, row_a), value_at(b, row_b));
}
