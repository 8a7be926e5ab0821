#include "sql/expr/jsonb_scan.h"

#include "base/number_text.h"
#include "base/scan.h"

json_kind jsonb_kind(slice jsonb)
{
    switch (jsonb.data[0]) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 'n':
        return JSON_NULL;
    case 't':
    case 'f':
        return JSON_BOOLEAN;
    default:
        return JSON_NUMBER;
    }
}

const char *jsonb_kind_name(slice jsonb)
{
    static const char *const names[] = {
        [JSON_NULL] = "null",     [JSON_BOOLEAN] = "boolean", [JSON_NUMBER] = "number",
        [JSON_STRING] = "string", [JSON_ARRAY] = "array",     [JSON_OBJECT] = "object"};
    return names[jsonb_kind(jsonb)];
}

/* From its opening quote to just past its closing one. */
static inline size_t skip_string(const char *text, size_t at)
{
    for (at++; text[at] != '"'; at++)
        at += text[at] == '\\';
    return at + 1;
}

/* To the comma or bracket that follows a value. */
static inline size_t skip_value(const char *text, size_t at)
{
    for (int depth = 0;;) {
        char c = text[at];
        bool closes = c == ']' || c == '}';
        if (depth == 0 && (closes || c == ','))
            return at;
        depth += (c == '[' || c == '{') - closes;
        at = c == '"' ? skip_string(text, at) : at + 1;
    }
}

bool jsonb_next(jsonb_cursor *self)
{
    const char *text = self->whole.data;
    size_t at = self->at;
    if (at + 1 >= self->whole.size || (text[0] != '{' && text[0] != '['))
        return false;
    if (text[0] == '{') {
        self->key = (slice){text + at, skip_string(text, at) - at};
        at += self->key.size + strlen(": ");
    }
    self->value = (slice){text + at, skip_value(text, at) - at};
    self->at = at + self->value.size + strlen(", ");
    return true;
}

int64_t jsonb_length(slice jsonb)
{
    int64_t count = 0;
    for (jsonb_cursor items = jsonb_open(jsonb); jsonb_next(&items);)
        count++;
    return count;
}

static int hex_value(char digit)
{
    return is_digit(digit) ? digit - '0' : digit - 'a' + 10;
}

/* Only quotes, backslashes and control characters are escaped. */
slice jsonb_text(slice jsonb, arena *memory)
{
    static const char letters[] = "\"\\bfnrt", meanings[] = "\"\\\b\f\n\r\t";
    if (jsonb.data[0] != '"')
        return jsonb;
    slice inner = {jsonb.data + 1, jsonb.size - 2};
    if (!memchr(inner.data, '\\', inner.size))
        return inner;
    char *text = arena_alloc(memory, inner.size);
    size_t size = 0;
    for (const char *at = inner.data; at < inner.data + inner.size; at++) {
        if (*at != '\\') {
            text[size++] = *at;
        } else if (*++at == 'u') {
            text[size++] = (char)(hex_value(at[3]) * 16 + hex_value(at[4]));
            at += 4;
        } else {
            text[size++] = meanings[strchr(letters, *at) - letters];
        }
    }
    return (slice){text, size};
}

slice jsonb_member(slice jsonb, slice key, arena *memory)
{
    bool is_plain = true;
    for (size_t at = 0; at < key.size; at++)
        is_plain &= (uint8_t)key.data[at] >= ' ' && key.data[at] != '"' && key.data[at] != '\\';
    for (jsonb_cursor items = jsonb_open(jsonb); jsonb.data[0] == '{' && jsonb_next(&items);) {
        slice name = is_plain ? (slice){items.key.data + 1, items.key.size - 2}
                              : jsonb_text(items.key, memory);
        if (name.size == key.size && memcmp(name.data, key.data, key.size) == 0)
            return items.value;
    }
    return (slice){0};
}

slice jsonb_element(slice jsonb, int64_t index)
{
    if (index < 0)
        index += jsonb_length(jsonb);
    for (jsonb_cursor items = jsonb_open(jsonb); jsonb.data[0] == '[' && jsonb_next(&items);)
        if (index-- == 0)
            return items.value;
    return (slice){0};
}

/* Writes the step at `to`. */
static bool take_step(scanner *in, char *to, slice *step)
{
    scan_while(in, is_space);
    bool quoted = scan_take(in, '"'), escaped = false;
    size_t size = 0, kept = 0;
    while (!scan_done(in) && !strchr(quoted ? "\"" : "\",{}", *in->at)) {
        bool is_escape = scan_peek(in, 1) && scan_take(in, '\\');
        escaped |= is_escape;
        to[size++] = *in->at++;
        if (quoted || is_escape || !is_space(to[size - 1]))
            kept = size;
    }
    *step = (slice){to, kept};
    if (quoted ? !scan_take(in, '"') : kept == 0)
        return false;
    if (!quoted && !escaped && slice_is_word(*step, "null"))
        *step = (slice){0};
    scan_while(in, is_space);
    return true;
}

bool jsonb_path_parse(slice text, jsonb_path *out, arena *memory, error *err)
{
    *out = (jsonb_path){0};
    scanner in = scan_start(text);
    char *room = arena_alloc(memory, text.size);
    bool sound = scan_take(&in, '{');
    scan_while(&in, is_space);
    for (bool more = scan_peek(&in, 0) != '}'; sound && more; more = scan_take(&in, ',')) {
        slice step;
        sound = take_step(&in, room, &step);
        room += step.size;
        ARENA_PUSH(memory, *out, step);
    }
    if (sound && scan_take(&in, '}') && scan_done(&in))
        return true;
    return error_quoting(err, SQLSTATE_BAD_TEXT, "malformed array literal: ", text,
                         "; write it as '{a,b}'");
}

bool jsonb_step_index(slice step, int64_t *index)
{
    error ignored;
    return integer_parse(TYPE_INTEGER, step, index, &ignored);
}

slice jsonb_step(slice jsonb, slice step, arena *memory)
{
    int64_t index;
    if (!jsonb.data || !step.data)
        return (slice){0};
    if (jsonb.data[0] != '[')
        return jsonb_member(jsonb, step, memory);
    return jsonb_step_index(step, &index) ? jsonb_element(jsonb, index) : (slice){0};
}
