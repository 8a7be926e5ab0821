#include "topics/input/names.h"

#include <stdio.h>
#include <utf8proc.h>
#include <zlib.h>

#include "base/scan.h"

#define CHECKSUM_BYTES (sizeof "_01234567" - 1)

/* Takes a character from the text. A byte that starts none is a control character. */
static utf8proc_int32_t take_character(slice *text)
{
    utf8proc_int32_t point;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)text->data, (utf8proc_ssize_t)text->size, &point);
    *text = (slice){text->data + MAX(size, 1), text->size - (size_t)MAX(size, 1)};
    return size > 0 ? point : 0;
}

static bool is_part_of_word(utf8proc_int32_t point)
{
    const utf8proc_category_t kind = utf8proc_category(point);
    return kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_NO;
}

/* False if not all of it fits. */
static bool write_words(slice written, size_t max_bytes, column_name *out)
{
    *out = (column_name){0};
    bool after_gap = false;
    for (size_t size = 0; written.size > 0;) {
        const utf8proc_int32_t point = take_character(&written);
        if (!is_part_of_word(point)) {
            after_gap = size > 0;
            continue;
        }
        uint8_t bytes[5] = {'_'};
        const size_t added =
            after_gap + (size_t)utf8proc_encode_char(utf8proc_tolower(point), bytes + after_gap);
        if (size + added > max_bytes)
            return false;
        memcpy(out->text + size, bytes, added);
        size += added;
        after_gap = false;
    }
    return true;
}

column_name name_plain(slice written)
{
    column_name name;
    return write_words(written, MAX_NAME_BYTES, &name) ? name : name_with_checksum(written);
}

column_name name_with_checksum(slice written)
{
    column_name name;
    write_words(written, MAX_NAME_BYTES - CHECKSUM_BYTES, &name);
    const size_t size = strlen(name.text);
    snprintf(name.text + size, sizeof name.text - size, "%s_%08x", size > 0 ? "" : "column",
             (unsigned)crc32_z(0, (const Bytef *)written.data, written.size));
    return name;
}

bool name_can_be_kept(slice written)
{
    if (written.size == 0 || written.size > MAX_NAME_BYTES ||
        slice_trim(written).size < written.size || slice_is(written, "_op") ||
        slice_is(written, field_producer.name) || slice_is(written, field_arrived.name))
        return false;
    for (size_t i = 0; i < COUNT_OF(period_fields); i++)
        if (slice_is(written, period_fields[i]->name))
            return false;
    while (written.size > 0) {
        const utf8proc_category_t kind = utf8proc_category(take_character(&written));
        if (kind == UTF8PROC_CATEGORY_CN || kind > UTF8PROC_CATEGORY_ZS)
            return false;
    }
    return true;
}

/* The letters and digits of a name, one at a time: without case, and each accent on its own. */
typedef struct {
    slice rest;
    utf8proc_int32_t parts[8]; /* of the last character */
    utf8proc_ssize_t count, taken;
} letters;

/* 0 at the end. */
static utf8proc_int32_t take_letter(letters *self)
{
    while (self->taken >= self->count && self->rest.size > 0) {
        const char first = *self->rest.data;
        if (!(first & 0x80)) {
            self->rest = (slice){self->rest.data + 1, self->rest.size - 1};
            if (is_letter(first) || is_digit(first))
                return first | 0x20;
            continue;
        }
        const utf8proc_int32_t point = take_character(&self->rest);
        if (!is_part_of_word(point))
            continue;
        const utf8proc_ssize_t room = COUNT_OF(self->parts),
                               count = utf8proc_decompose_char(
                                   point, self->parts, room, UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE,
                                   NULL);
        self->count = MIN(count, room);
        self->taken = 0;
    }
    return self->taken < self->count ? self->parts[self->taken++] : 0;
}

bool names_are_alike(slice a, slice b)
{
    letters x = {.rest = a}, y = {.rest = b};
    for (bool is_empty = true;; is_empty = false) {
        const utf8proc_int32_t letter = take_letter(&x);
        if (letter != take_letter(&y))
            return false;
        if (letter == 0)
            return !is_empty;
    }
}

slice name_of_position(uint32_t position, arena *memory)
{
    return slice_of(arena_printf(memory, "column_%u", position + 1));
}
