/* Bytes: borrowed (slice) and owned (buffer). */
#pragma once

#include "base/memory.h"

typedef struct {
    const char *data;
    size_t size;
} slice;

/* For printf's "%.*s". */
#define SLICE_ARGS(s) (int)(s).size, (s).data

static inline slice slice_of(const char *string)
{
    return (slice){string, strlen(string)};
}

bool slice_equal(slice a, slice b);
bool slice_is(slice self, const char *string);
/* Whether the bytes are UTF-8 with no zero byte, which is what a text value may hold. */
bool slice_is_text(slice self);
/* A zero-terminated copy that is safe inside a message: bytes that are not text appear as \xNN,
 * and what exceeds `max_bytes` as "...". */
char *slice_printable(slice self, size_t max_bytes, arena *memory);

/* All zeros is empty. Set `size` to 0 to use it again. */
typedef struct {
    char *data;
    size_t size, capacity;
} buffer;

void buffer_free(buffer *self);
/* Returns room for `bytes` more at the end. The caller adds what it used to `size`. */
NEVER_NULL char *buffer_reserve(buffer *self, size_t bytes);
void buffer_append(buffer *self, const void *data, size_t size);
void buffer_append_char(buffer *self, char c);
void buffer_append_string(buffer *self, const char *string);
PRINTF_LIKE(2) void buffer_printf(buffer *self, const char *format, ...);
/* The contents with a zero byte after them, which `size` does not count. */
const char *buffer_string(buffer *self);

static inline slice buffer_slice(const buffer *self)
{
    return (slice){self->data, self->size};
}
