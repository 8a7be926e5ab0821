#include "base/json.h"
#include "base/number_text.h"
#include "base/scan.h"

/* So that a few bytes of exponent cannot ask for megabytes of zeros. */
#define MAX_JSON_EXPONENT 1000

const json_node *json_member(const json_node *self, slice key)
{
    const json_node *found = NULL;
    for (const json_node *at = self->kind == JSON_OBJECT ? self->first : NULL; at; at = at->next)
        if (slice_equal(at->key, key))
            found = at;
    return found;
}

void json_quote(slice text, buffer *out)
{
    static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    size_t start = 0;
    buffer_append_char(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_append(out, text.data + start, i - start);
        start = i + 1;
        const char *found = memchr(escaped, c, sizeof escaped - 1);
        if (found)
            buffer_printf(out, "\\%c", letters[found - escaped]);
        else
            buffer_printf(out, "\\u%04x", c);
    }
    if (start < text.size)
        buffer_append(out, text.data + start, text.size - start);
    buffer_append_char(out, '"');
}

static bool format_string(slice text, buffer *out, error *err)
{
    if (memchr(text.data, 0, text.size))
        return error_set(
            err, "22P05",
            "unsupported Unicode escape sequence: \\u0000 cannot be converted to text");
    json_quote(text, out);
    return true;
}

/* As numeric prints it, but with any number of digits. */
static bool format_number(slice text, buffer *out, error *err)
{
    numeral number;
    if (!numeral_parse(text, &number) || llabs(number.exponent) > MAX_JSON_EXPONENT)
        return error_quoting(err, SQLSTATE_OUT_OF_RANGE, "the exponent of JSON number ", text,
                             " is too large");
    int64_t count = (int64_t)(number.whole.size + number.fraction.size), first = 0;
    int64_t point = (int64_t)number.whole.size + number.exponent;
    while (first < count && numeral_digit(&number, (size_t)first) == '0')
        first++;
    if (number.negative && first < count)
        buffer_append_char(out, '-');
    if (first == count || first >= point)
        first = point - 1;
    for (int64_t at = first; at < MAX(point, count); at++) {
        if (at == point)
            buffer_append_char(out, '.');
        buffer_append_char(out, at < 0 ? '0' : numeral_digit(&number, (size_t)at));
    }
    return true;
}

static bool format_array(const json_node *self, buffer *out, error *err)
{
    buffer_append_char(out, '[');
    for (const json_node *at = self->first; at; at = at->next) {
        if (!json_format(at, out, err))
            return false;
        buffer_append_string(out, at->next ? ", " : "");
    }
    buffer_append_char(out, ']');
    return true;
}

typedef struct {
    const json_node *node;
    size_t position;
} member;

static int compare_members(const void *left, const void *right)
{
    const member *a = left, *b = right;
    slice x = a->node->key, y = b->node->key;
    int order = x.size != y.size ? (x.size < y.size ? -1 : 1) : memcmp(x.data, y.data, x.size);
    return order ? order : a->position < b->position ? -1 : 1;
}

static bool format_object(const json_node *self, buffer *out, error *err)
{
    member *members = memory_alloc((self->count + 1) * sizeof *members);
    size_t count = 0;
    for (const json_node *at = self->first; at; at = at->next, count++)
        members[count] = (member){at, count};
    qsort(members, count, sizeof *members, compare_members);

    bool ok = true;
    buffer_append_char(out, '{');
    for (size_t i = 0; ok && i < count; i++) {
        const json_node *node = members[i].node;
        if (i + 1 < count && slice_equal(node->key, members[i + 1].node->key))
            continue;
        ok = format_string(node->key, out, err);
        buffer_append_string(out, ": ");
        ok = ok && json_format(node, out, err);
        buffer_append_string(out, i + 1 < count ? ", " : "");
    }
    buffer_append_char(out, '}');
    free(members);
    return ok;
}

bool json_format(const json_node *self, buffer *out, error *err)
{
    switch (self->kind) {
    case JSON_OBJECT:
        return format_object(self, out, err);
    case JSON_ARRAY:
        return format_array(self, out, err);
    case JSON_STRING:
        return format_string(self->text, out, err);
    case JSON_NUMBER:
        return format_number(self->text, out, err);
    default:
        buffer_append(out, self->text.data, self->text.size);
        return true;
    }
}
