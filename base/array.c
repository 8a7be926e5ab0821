/* Each element is a mark and, unless it is NULL, a key that sorts as the value does. Where the key
 * loses a part of the value, as of a numeric's scale, that part follows it. */
#include "base/array.h"

#include <endian.h>
#include <math.h>

#include "base/calendar.h"
#include "base/decimal_digits.h"
#include "base/sortable.h"

#define WORD_BYTES sizeof(uint64_t)

/* In the order that they sort in. The first subscript, if it is not 1, follows MARK_END. */
enum { MARK_END, MARK_VALUE, MARK_NULL };
/* A string ends at a zero, so its own zeros and ones are each written as a one and the next byte.
 */
enum { STRING_END, STRING_ESCAPE };

enum { DECIMAL_KEY_WORDS = 4, INTERVAL_KEY_WORDS = 2 };

static uint64_t word_at(const char *bytes, size_t index)
{
    uint64_t word;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return be64toh(word);
}

/* The key is a class, the place of the first digit, and the digits from the left. */
static void append_decimal(buffer *out, decimal number)
{
    enum { MINUS_INFINITY, NEGATIVE, ZERO, POSITIVE, PLUS_INFINITY, NOT_A_NUMBER };
    static const uint64_t classes[] = {[DECIMAL_FINITE] = ZERO,
                                       [DECIMAL_NAN] = NOT_A_NUMBER,
                                       [DECIMAL_INFINITY] = PLUS_INFINITY,
                                       [DECIMAL_MINUS_INFINITY] = MINUS_INFINITY};
    uint64_t key[DECIMAL_KEY_WORDS] = {classes[number.kind]};
    if (number.kind == DECIMAL_FINITE && number.coefficient != 0) {
        uint64_t flip = number.coefficient < 0 ? UINT64_MAX : 0;
        int digits = count_digits(decimal_magnitude(number));
        uint128 aligned = decimal_magnitude(number) * power_of_ten(DECIMAL_DIGITS - digits);
        key[0] = flip ? NEGATIVE : POSITIVE;
        key[1] = (uint64_t)(int64_t)(digits - number.scale) ^ SIGN_BIT ^ flip;
        key[2] = (uint64_t)(aligned >> 64) ^ flip;
        key[3] = (uint64_t)aligned ^ flip;
    }
    for (size_t i = 0; i < COUNT_OF(key); i++)
        sortable_append_word(out, key[i]);
    buffer_append(out, &number, sizeof number);
}

static void append_interval(buffer *out, interval span)
{
    uint128 length = (uint128)interval_length_us(span);
    sortable_append_word(out, (uint64_t)(length >> 64) ^ SIGN_BIT);
    sortable_append_word(out, (uint64_t)length);
    buffer_append(out, &span, sizeof span);
}

static void append_string(buffer *out, slice bytes)
{
    char *to = buffer_reserve(out, 2 * bytes.size + 1);
    for (size_t at = 0; at < bytes.size; at++) {
        bool is_special = (uint8_t)bytes.data[at] <= STRING_ESCAPE;
        if (is_special)
            *to++ = STRING_ESCAPE;
        *to++ = (char)(bytes.data[at] + is_special);
    }
    *to++ = STRING_END;
    out->size = (size_t)(to - out->data);
}

void array_append(buffer *out, type_id element, const value *item)
{
    buffer_append_char(out, item->is_null ? MARK_NULL : MARK_VALUE);
    if (item->is_null)
        return;
    switch (type_layout(element)) {
    case LAYOUT_BOOL:
        buffer_append_char(out, (char)item->as_bool);
        break;
    case LAYOUT_INT:
        sortable_append_word(out, (uint64_t)item->as_int ^ SIGN_BIT);
        break;
    case LAYOUT_FLOAT:
        sortable_append_float(out, item->as_float);
        break;
    case LAYOUT_DECIMAL:
        append_decimal(out, item->as_decimal);
        break;
    case LAYOUT_STRING:
        append_string(out, string_slice(&item->as_string));
        break;
    case LAYOUT_INTERVAL:
        append_interval(out, item->as_interval);
        break;
    }
}

void array_end(buffer *out, int32_t first_subscript)
{
    if (first_subscript == 1)
        return;
    buffer_append_char(out, MARK_END);
    sortable_append_word(out, (uint64_t)(int64_t)first_subscript ^ SIGN_BIT);
}

/* Moves past an element, and gives what follows its mark: nothing for a NULL. */
static bool take_element(array_reader *self, slice *body)
{
    static const size_t sizes[] = {
        [LAYOUT_BOOL] = 1,
        [LAYOUT_INT] = WORD_BYTES,
        [LAYOUT_FLOAT] = WORD_BYTES,
        [LAYOUT_DECIMAL] = DECIMAL_KEY_WORDS * WORD_BYTES + sizeof(decimal),
        [LAYOUT_INTERVAL] = INTERVAL_KEY_WORDS * WORD_BYTES + sizeof(interval),
    };
    if (self->rest.size == 0 || self->rest.data[0] == MARK_END)
        return false;
    size_t room = self->rest.size - 1;
    *body = (slice){self->rest.data + 1, 0};
    if (self->rest.data[0] != MARK_NULL) {
        layout shape = type_layout(self->element);
        body->size = shape == LAYOUT_STRING ? strnlen(body->data, room) + 1 : sizes[shape];
    }
    if (body->size > room)
        return false;
    self->rest = (slice){body->data + body->size, room - body->size};
    return true;
}

static string read_string(slice escaped, arena *memory)
{
    if (!memchr(escaped.data, STRING_ESCAPE, escaped.size))
        return string_borrow(escaped.data, escaped.size);
    char *bytes = arena_alloc(memory, escaped.size);
    size_t size = 0;
    for (size_t at = 0; at < escaped.size; at++) {
        bool is_special = escaped.data[at] == STRING_ESCAPE;
        at += is_special;
        bytes[size++] = (char)(escaped.data[at] - is_special);
    }
    return string_borrow(bytes, size);
}

bool array_next(array_reader *self, value *item, arena *memory)
{
    slice body;
    if (!take_element(self, &body))
        return false;
    memset(item, 0, sizeof *item);
    item->is_null = body.size == 0;
    if (item->is_null)
        return true;
    switch (type_layout(self->element)) {
    case LAYOUT_BOOL:
        item->as_bool = body.data[0] != 0;
        break;
    case LAYOUT_INT:
        item->as_int = (int64_t)(word_at(body.data, 0) ^ SIGN_BIT);
        break;
    case LAYOUT_FLOAT: {
        uint64_t key = word_at(body.data, 0), bits = key & SIGN_BIT ? key ^ SIGN_BIT : ~key;
        memcpy(&item->as_float, &bits, sizeof bits);
        break;
    }
    case LAYOUT_DECIMAL:
        memcpy(&item->as_decimal, body.data + DECIMAL_KEY_WORDS * WORD_BYTES, sizeof(decimal));
        break;
    case LAYOUT_STRING:
        item->as_string = read_string((slice){body.data, body.size - 1}, memory);
        break;
    case LAYOUT_INTERVAL:
        memcpy(&item->as_interval, body.data + INTERVAL_KEY_WORDS * WORD_BYTES, sizeof(interval));
        break;
    }
    return true;
}

array_shape array_measure(type_id array_type, slice bytes)
{
    array_reader items = array_open(array_type, bytes);
    array_shape shape = {.first = 1};
    for (slice body; take_element(&items, &body);)
        shape.count++;
    shape.elements = (slice){bytes.data, bytes.size - items.rest.size};
    if (items.rest.size == 1 + WORD_BYTES)
        shape.first = (int32_t)(word_at(items.rest.data + 1, 0) ^ SIGN_BIT);
    return shape;
}

column array_elements(type_id array_type, array_shape shape, arena *memory)
{
    uint32_t count = (uint32_t)shape.count;
    array_reader items = array_open(array_type, shape.elements);
    column result = column_new(items.element, count, memory);
    value item;
    for (uint32_t i = 0; array_next(&items, &item, memory); i++)
        column_set(&result, i, &item, count, memory);
    return result;
}
