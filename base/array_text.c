/* The text forms of arrays and vectors. */
#include "base/array.h"
#include "base/scan.h"
#include "base/value_text.h"

typedef struct {
    slice whole;
    scanner in;
    type_id element;
    buffer built;
    int64_t count;
    arena *scratch;
    error *err;
} array_parser;

static bool malformed(const array_parser *self)
{
    return error_quoting(self->err, SQLSTATE_BAD_TEXT, "malformed array literal: ", self->whole,
                         "");
}

static bool has_more_dimensions(const array_parser *self)
{
    return error_set(self->err, SQLSTATE_UNSUPPORTED,
                     "an array has one dimension; use jsonb for nested lists");
}

static bool add_element(array_parser *self, slice text, bool is_null)
{
    value item = VALUE_NULL;
    if (!is_null && !value_parse(TYPE(self->element), text, self->scratch, &item, self->err))
        return false;
    array_append(&self->built, self->element, &item);
    self->count++;
    return true;
}

static bool take_symbol(array_parser *self, char symbol)
{
    scan_while(&self->in, is_space);
    return scan_take(&self->in, symbol);
}

/* `text` has room for the whole literal. Spaces at the end count only if quoted or escaped. */
static bool parse_element(array_parser *self, char *text)
{
    if (take_symbol(self, '{'))
        return has_more_dimensions(self);
    bool quoted = scan_take(&self->in, '"'), literal = quoted;
    size_t size = 0, kept = 0;
    while (!scan_done(&self->in) && !strchr(quoted ? "\"" : "\"{},", *self->in.at)) {
        bool escaped = scan_take(&self->in, '\\');
        if (scan_done(&self->in))
            return malformed(self);
        literal |= escaped;
        text[size++] = *self->in.at++;
        if (quoted || escaped || !is_space(text[size - 1]))
            kept = size;
    }
    if (quoted ? !scan_take(&self->in, '"') : kept == 0)
        return malformed(self);
    slice found = {text, kept};
    return add_element(self, found, !literal && slice_is_word(found, "null"));
}

static bool parse_subscript(array_parser *self, int64_t *subscript)
{
    bool negative = scan_minus(&self->in);
    slice digits = scan_while(&self->in, is_digit);
    *subscript = negative ? -digits_value(digits) : digits_value(digits);
    return digits.size > 0 && *subscript >= INT32_MIN && *subscript < INT32_MAX;
}

/* After the bracket of [first:last]= or [last]=. */
static bool parse_bounds(array_parser *self, int64_t *first, int64_t *last)
{
    bool ok = parse_subscript(self, last);
    if (ok && scan_take(&self->in, ':')) {
        *first = *last;
        ok = parse_subscript(self, last);
    }
    if (!ok || !scan_take(&self->in, ']') || *last < *first)
        return malformed(self);
    if (take_symbol(self, '['))
        return has_more_dimensions(self);
    return take_symbol(self, '=') || malformed(self);
}

static bool parse_braces(array_parser *self)
{
    int64_t first = 1, last = 0;
    bool has_bounds = scan_take(&self->in, '[');
    if (has_bounds && !parse_bounds(self, &first, &last))
        return false;
    if (!take_symbol(self, '{'))
        return malformed(self);
    if (!take_symbol(self, '}')) {
        char *text = arena_alloc(self->scratch, self->whole.size);
        do
            if (!parse_element(self, text))
                return false;
        while (take_symbol(self, ','));
        if (!take_symbol(self, '}'))
            return malformed(self);
    }
    if (!scan_done(&self->in) || (has_bounds && self->count != last - first + 1))
        return malformed(self);
    array_end(&self->built, (int32_t)first);
    return true;
}

static bool is_not_space(char c)
{
    return !is_space(c);
}

static bool parse_vector(array_parser *self)
{
    for (; !scan_done(&self->in); scan_while(&self->in, is_space))
        if (!add_element(self, scan_while(&self->in, is_not_space), false))
            return false;
    if (self->count > 0)
        array_end(&self->built, 0);
    return true;
}

bool array_parse(type_id array_type, slice text, arena *memory, string *out, error *err)
{
    array_parser self = {text, scan_start(text), type_element(array_type), .scratch = memory,
                         .err = err};
    bool ok = type_is_vector(array_type) ? parse_vector(&self) : parse_braces(&self);
    if (ok)
        *out = string_copy(self.built.data, self.built.size, memory);
    buffer_free(&self.built);
    return ok;
}

static void append_element(slice text, buffer *out)
{
    bool quoted = text.size == 0 || slice_is_word(text, "null");
    for (size_t at = 0; at < text.size; at++)
        quoted |= is_space(text.data[at]) || strchr("\"\\{},", text.data[at]);
    buffer_append_string(out, quoted ? "\"" : "");
    for (size_t at = 0; at < text.size; at++) {
        if (text.data[at] == '"' || text.data[at] == '\\')
            buffer_append_char(out, '\\');
        buffer_append_char(out, text.data[at]);
    }
    buffer_append_string(out, quoted ? "\"" : "");
}

void array_format(type_id array_type, slice bytes, buffer *out)
{
    bool is_vector = type_is_vector(array_type);
    array_shape shape = array_measure(array_type, bytes);
    if (!is_vector && shape.first != 1)
        buffer_printf(out, "[%lld:%lld]=", (long long)shape.first,
                      (long long)(shape.first + shape.count - 1));
    buffer_append_string(out, is_vector ? "" : "{");
    arena *scratch = arena_new();
    buffer text = {0};
    array_reader items = array_open(array_type, bytes);
    value item;
    for (const char *gap = ""; array_next(&items, &item, scratch); gap = is_vector ? " " : ",") {
        buffer_append_string(out, gap);
        if (item.is_null) {
            buffer_append_string(out, "NULL");
            continue;
        }
        text.size = 0;
        value_format(items.element, &item, &text);
        append_element(buffer_slice(&text), out);
    }
    buffer_append_string(out, is_vector ? "" : "}");
    buffer_free(&text);
    arena_destroy(&scratch);
}

void array_format_json(type_id array_type, slice bytes, buffer *out)
{
    arena *scratch = arena_new();
    array_reader items = array_open(array_type, bytes);
    value item;
    buffer_append_char(out, '[');
    for (const char *gap = ""; array_next(&items, &item, scratch); gap = ",") {
        buffer_append_string(out, gap);
        value_format_json(items.element, &item, out);
    }
    buffer_append_char(out, ']');
    arena_destroy(&scratch);
}
