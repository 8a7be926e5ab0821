/* String functions that go character by character, quoting, and format(). */
#include <utf8proc.h>

#include "base/scan.h"
#include "base/value_text.h"
#include "sql/expr/function.h"
#include "sql/expr/utf8.h"
#include "sql/parse/parser.h"

static slice character_at(slice text, size_t at)
{
    return (slice){text.data + at, utf8_next(text, at) - at};
}

static bool is_in_word(slice character)
{
    utf8proc_int32_t code;
    utf8proc_iterate((const uint8_t *)character.data, (utf8proc_ssize_t)character.size, &code);
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) ||
           category == UTF8PROC_CATEGORY_ND;
}

ROW_KERNEL(initcap)
{
    slice text = arg_text(self, 0, row);
    buffer *out = call_scratch(self);
    bool in_word = false;
    for (size_t at = 0; at < text.size; at = utf8_next(text, at)) {
        utf8_append_cased(character_at(text, at), !in_word, out);
        in_word = is_in_word(character_at(text, at));
    }
    return put_scratch(self, row);
}

ROW_KERNEL(translate)
{
    slice text = arg_text(self, 0, row), from = arg_text(self, 1, row), to = arg_text(self, 2, row);
    buffer *out = call_scratch(self);
    for (size_t at = 0; at < text.size; at = utf8_next(text, at)) {
        slice character = character_at(text, at);
        const char *found = memmem(from.data, from.size, character.data, character.size);
        if (found) {
            size_t place = utf8_length((slice){from.data, found - from.data});
            place = utf8_offset(to, (int64_t)place);
            if (place == to.size)
                continue;
            character = character_at(to, place);
        }
        buffer_append(out, character.data, character.size);
    }
    return put_scratch(self, row);
}

ROW_KERNEL(overlay)
{
    slice text = arg_text(self, 0, row), placed = arg_text(self, 1, row);
    int64_t start = arg_int(self, 2, row);
    int64_t end = start + (has_arg(self, 3) ? arg_int(self, 3, row) : (int64_t)utf8_length(placed));
    if (start < 1)
        return error_set(self->err, SQLSTATE_BAD_SUBSTRING, "overlay must start at 1 or later");
    if (end > INT32_MAX)
        return fail_out_of_range(INT4, self->err);
    size_t resumed = utf8_offset(text, end - 1);
    buffer *out = call_scratch(self);
    buffer_append(out, text.data, utf8_offset(text, start - 1));
    buffer_append(out, placed.data, placed.size);
    buffer_append(out, text.data + resumed, text.size - resumed);
    return put_scratch(self, row);
}

/* Rewrites the end of the buffer, from `start`, as an SQL literal. */
static void quote_from(buffer *out, size_t start, arena *memory)
{
    size_t size = out->size - start;
    const char *text = arena_strndup(memory, out->data + start, size);
    out->size = start;
    buffer_append_string(out, strchr(text, '\\') ? "E'" : "'");
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            buffer_append_char(out, *text);
        buffer_append_char(out, *text);
    }
    buffer_append_char(out, '\'');
}

/* The same, as a name. */
static void quote_name_from(buffer *out, size_t start, arena *memory)
{
    const char *name = arena_strndup(memory, out->data + start, out->size - start);
    out->size = start;
    sql_quote_name(name, out);
}

/* `variant` is format()'s letter for the same quoting. */
ROW_KERNEL(quote)
{
    if (arg_is_null(self, 0, row))
        return put_slice(self, row, slice_of("NULL"));
    buffer *out = call_scratch(self);
    buffer_reserve(out, 1);
    buffer_append(out, arg_text(self, 0, row).data, arg_text(self, 0, row).size);
    (self->variant == 'I' ? quote_name_from : quote_from)(out, 0, self->memory);
    return put_scratch(self, row);
}

static const expr *bind_quote(const function *self, const expr *const *args, uint32_t count,
                              arena *memory, error *err)
{
    const expr *text = expr_cast(args[0], TYPE(TEXT), CAST_EXPLICIT, memory, err);
    return text ? expr_apply(self, TYPE(TEXT), &text, count, memory, err) : NULL;
}

/* The text of a record with these fields. */
ROW_KERNEL(record_text)
{
    buffer *out = call_scratch(self);
    for (uint32_t i = 0; has_arg(self, i); i++) {
        buffer_append_char(out, i == 0 ? '(' : ',');
        value item = arg_value(self, i, row);
        if (item.is_null)
            continue;
        size_t start = out->size;
        value_format(self->node->args[i]->type.id, &item, out);
        const char *text = arena_strndup(self->memory, out->data + start, out->size - start);
        if (*text && !strpbrk(text, "\"\\(), \t\n\v\f\r"))
            continue;
        out->size = start;
        buffer_append_char(out, '"');
        for (; *text; text++) {
            if (*text == '"' || *text == '\\')
                buffer_append_char(out, *text);
            buffer_append_char(out, *text);
        }
        buffer_append_char(out, '"');
    }
    buffer_append_char(out, ')');
    return put_scratch(self, row);
}

static void pad_from(buffer *out, size_t start, int64_t width, bool on_right)
{
    size_t size = out->size - start;
    int64_t missing = width - (int64_t)utf8_length((slice){out->data + start, size});
    if (missing <= 0)
        return;
    buffer_reserve(out, missing);
    char *text = out->data + start;
    memmove(on_right ? text : text + missing, text, size);
    memset(on_right ? text + size : text, ' ', missing);
    out->size += missing;
}

/* After a percent sign: [position$][-][width] and s, L or I. `*index` is the last argument used. */
static bool format_one(call *self, uint32_t row, scanner *in, int64_t *index, buffer *out)
{
    scanner before = *in;
    int64_t position = digits_value(scan_while(in, is_digit));
    if (scan_take(in, '$')) {
        *index = position;
    } else {
        *in = before;
        ++*index;
    }
    bool on_right = scan_take(in, '-');
    int64_t width = digits_value(scan_while(in, is_digit));
    bool quotes = scan_take(in, 'L');
    bool is_name = !quotes && scan_take(in, 'I');
    if (scan_peek(in, 0) == '*' && !quotes && !is_name)
        return error_set(self->err, SQLSTATE_UNSUPPORTED, "format does not support %%*");
    if (!quotes && !is_name && !scan_take(in, 's'))
        return error_set(
            self->err, SQLSTATE_BAD_PARAMETER,
            "unrecognized format() type specifier; use %%s, %%L, %%I or, for a percent "
            "sign, %%%%");
    if (*index < 1 || *index >= self->node->arg_count)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "too few arguments for format()");
    size_t start = out->size;
    value item = arg_value(self, (uint32_t)*index, row);
    if (is_name && item.is_null)
        return error_set(self->err, SQLSTATE_NULL_NOT_ALLOWED,
                         "null values cannot be formatted as an SQL identifier");
    buffer_reserve(out, 1);
    if (item.is_null)
        buffer_append_string(out, quotes ? "NULL" : "");
    else
        value_format(self->node->args[*index]->type.id, &item, out);
    if (quotes && !item.is_null)
        quote_from(out, start, self->memory);
    if (is_name)
        quote_name_from(out, start, self->memory);
    pad_from(out, start, MIN(width, MAX_STRING_BYTES + 1), on_right);
    return true;
}

ROW_KERNEL(format)
{
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    slice text = arg_text(self, 0, row);
    scanner in = {text.data, text.data + text.size};
    buffer *out = call_scratch(self);
    for (int64_t index = 0; !scan_done(&in) && out->size <= MAX_STRING_BYTES;) {
        if (!scan_take(&in, '%') || scan_peek(&in, 0) == '%')
            buffer_append_char(out, *in.at++);
        else if (!format_one(self, row, &in, &index, out))
            return false;
    }
    return put_scratch(self, row);
}

const function text_editing_functions[] = {
    {"initcap", TEXT, {TEXT}, .run = initcap},
    {"translate", TEXT, {TEXT, TEXT, TEXT}, .run = translate},
    {"overlay", TEXT, {TEXT, TEXT, INT4, INT4}, .run = overlay, .optional = 1},
    {"quote_ident", TEXT, {TEXT}, .run = quote, .variant = 'I'},
    {"quote_literal", TEXT, {ANY}, .run = quote, .variant = 'L', .bind = bind_quote},
    {"quote_nullable",
     TEXT,
     {ANY},
     .run = quote,
     .variant = 'L',
     .sees_nulls = true,
     .bind = bind_quote},
    {"record text", TEXT, {ANY}, .run = record_text, .variadic = true, .sees_nulls = true},
    {"format",
     TEXT,
     {TEXT, ANY},
     .run = format,
     .optional = 1,
     .variadic = true,
     .sees_nulls = true},
    {0},
};
