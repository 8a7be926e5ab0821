#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

bool slice_equal(slice a, slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool slice_is(slice self, const char *string)
{
    return slice_equal(self, slice_of(string));
}

/* The size of the character at that offset, or 0 if what lies there is not text. */
static size_t character_bytes(slice self, size_t at)
{
    const uint8_t *first = (const uint8_t *)self.data + at;
    if (*first < 0x80)
        return *first != 0;
    utf8proc_int32_t code_point;
    utf8proc_ssize_t size = utf8proc_iterate(first, MIN(self.size - at, 4), &code_point);
    return size > 0 ? (size_t)size : 0;
}

/* Whether eight bytes are all from 1 to 127. Taking one from a zero byte sets its top bit. */
static bool is_ascii_word(const char *data)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return ((word | (word - ones)) & ones << 7) == 0;
}

bool slice_is_text(slice self)
{
    const size_t word_bytes = sizeof(uint64_t);
    size_t at = 0;
    while (at < self.size) {
        /* The last word overlaps the one before it. */
        if (self.size >= word_bytes && is_ascii_word(self.data + MIN(at, self.size - word_bytes))) {
            at += word_bytes;
            continue;
        }
        size_t size = character_bytes(self, at);
        if (size == 0)
            return false;
        at += size;
    }
    return true;
}

char *slice_printable(slice self, size_t max_bytes, arena *memory)
{
    buffer out = {0};
    size_t at = 0;
    while (at < self.size) {
        size_t size = character_bytes(self, at);
        if (at + MAX(size, 1) > max_bytes) {
            buffer_append_string(&out, "...");
            break;
        }
        if (size > 0)
            buffer_append(&out, self.data + at, size);
        else
            buffer_printf(&out, "\\x%02x", (uint8_t)self.data[at]);
        at += MAX(size, 1);
    }
    char *text = arena_strndup(memory, out.data, out.size);
    buffer_free(&out);
    return text;
}

void buffer_free(buffer *self)
{
    free(self->data);
    *self = (buffer){0};
}

char *buffer_reserve(buffer *self, size_t bytes)
{
    if (!self->data || bytes > self->capacity - self->size) {
        ASSERT(bytes <= SIZE_MAX / 2);
        self->data = vector_grow(self->data, &self->capacity, MAX(self->size + bytes, 64), 1);
    }
    return self->data + self->size;
}

void buffer_append(buffer *self, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(self, size), data, size);
    self->size += size;
}

void buffer_append_char(buffer *self, char c)
{
    *buffer_reserve(self, 1) = c;
    self->size++;
}

void buffer_append_string(buffer *self, const char *string)
{
    buffer_append(self, string, strlen(string));
}

void buffer_printf(buffer *self, const char *format, ...)
{
    size_t needed = 1;
    size_t room;
    do {
        char *end = buffer_reserve(self, needed);
        room = self->capacity - self->size;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        ASSERT(size >= 0);
        needed = (size_t)size + 1;
    } while (needed > room);
    self->size += needed - 1;
}

const char *buffer_string(buffer *self)
{
    *buffer_reserve(self, 1) = '\0';
    return self->data;
}
