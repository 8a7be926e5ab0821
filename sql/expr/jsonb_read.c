/* Functions and operators that look into jsonb. Results borrow from their argument. */
#include "sql/expr/function.h"
#include "sql/expr/jsonb_scan.h"

enum { ANY_KEY, ALL_KEYS };

/* As jsonb, or as text if that is the result's type. */
static bool put_part(call *self, uint32_t row, slice part)
{
    if (!part.data || (self->out.type == TEXT && part.data[0] == 'n'))
        return put_null(self, row);
    return put_slice(self, row, self->out.type == TEXT ? jsonb_text(part, self->memory) : part);
}

ROW_KERNEL(get_member)
{
    return put_part(self, row,
                    jsonb_member(arg_text(self, 0, row), arg_text(self, 1, row), self->memory));
}

/* PostgreSQL keeps a scalar as an array of one, and lets that show here. */
ROW_KERNEL(get_element)
{
    slice whole = arg_text(self, 0, row);
    int64_t index = arg_int(self, 1, row);
    if (jsonb_kind(whole) < JSON_ARRAY && (index == 0 || index == -1))
        return put_part(self, row, whole);
    return put_part(self, row, jsonb_element(whole, index));
}

bool jsonb_prepare_path(expr *node, arena *memory, error *err)
{
    const value *text = constant_argument(node, 1);
    jsonb_path *path = ARENA_NEW(memory, jsonb_path);
    if (text && !jsonb_path_parse(string_slice(&text->as_string), path, memory, err))
        return false;
    node->prepared = text ? path : NULL;
    return true;
}

const void *jsonb_path_of(call *self, uint32_t row)
{
    if (self->node->prepared)
        return self->node->prepared;
    jsonb_path *path = ARENA_NEW(self->memory, jsonb_path);
    return jsonb_path_parse(arg_text(self, 1, row), path, self->memory, self->err) ? path : NULL;
}

ROW_KERNEL(get_path)
{
    const jsonb_path *path = jsonb_path_of(self, row);
    if (!path)
        return false;
    slice part = arg_text(self, 0, row);
    VECTOR_EACH (step, *path)
        part = jsonb_step(part, *step, self->memory);
    return put_part(self, row, part);
}

ROW_KERNEL(get_steps)
{
    slice part = arg_text(self, 0, row);
    for (uint32_t i = 1; has_arg(self, i); i++)
        part = jsonb_step(part, arg_text(self, i, row), self->memory);
    return put_part(self, row, part);
}

static slice without_trailing_zeros(slice jsonb)
{
    if (jsonb_kind(jsonb) != JSON_NUMBER || !memchr(jsonb.data, '.', jsonb.size))
        return jsonb;
    while (jsonb.data[jsonb.size - 1] == '0')
        jsonb.size--;
    jsonb.size -= jsonb.data[jsonb.size - 1] == '.';
    return jsonb;
}

static bool contains(slice whole, slice part);

/* With a key only that member is tried, and otherwise every element. */
static bool has_item(slice whole, slice key, slice part)
{
    for (jsonb_cursor items = jsonb_open(whole); jsonb_next(&items);)
        if ((!key.data || slice_equal(key, items.key)) && contains(items.value, part))
            return true;
    return false;
}

static bool contains(slice whole, slice part)
{
    if (jsonb_kind(whole) != jsonb_kind(part))
        return false;
    if (jsonb_kind(part) < JSON_ARRAY)
        return slice_equal(without_trailing_zeros(whole), without_trailing_zeros(part));
    for (jsonb_cursor wanted = jsonb_open(part); jsonb_next(&wanted);)
        if (!has_item(whole, wanted.key, wanted.value))
            return false;
    return true;
}

/* The variant is the argument that should hold the other. */
ROW_KERNEL(test_containment)
{
    slice whole = arg_text(self, self->variant, row), part = arg_text(self, !self->variant, row);
    if (jsonb_kind(whole) == JSON_ARRAY && jsonb_kind(part) < JSON_ARRAY)
        return put_bool(self, row, has_item(whole, (slice){0}, part));
    return put_bool(self, row, contains(whole, part));
}

static bool has_key(slice whole, slice key, arena *memory)
{
    if (jsonb_kind(whole) == JSON_STRING)
        return slice_equal(jsonb_text(whole, memory), key);
    if (jsonb_kind(whole) != JSON_ARRAY)
        return jsonb_member(whole, key, memory).data;
    for (jsonb_cursor items = jsonb_open(whole); jsonb_next(&items);)
        if (jsonb_kind(items.value) == JSON_STRING && has_key(items.value, key, memory))
            return true;
    return false;
}

ROW_KERNEL(test_key)
{
    return put_bool(self, row,
                    has_key(arg_text(self, 0, row), arg_text(self, 1, row), self->memory));
}

ROW_KERNEL(test_keys)
{
    const jsonb_path *keys = jsonb_path_of(self, row);
    if (!keys)
        return false;
    bool all = self->variant == ALL_KEYS;
    VECTOR_EACH (key, *keys)
        if (key->data && has_key(arg_text(self, 0, row), *key, self->memory) != all)
            return put_bool(self, row, !all);
    return put_bool(self, row, all);
}

ROW_KERNEL(name_kind)
{
    return put_slice(self, row, slice_of(jsonb_kind_name(arg_text(self, 0, row))));
}

ROW_KERNEL(count_elements)
{
    slice array = arg_text(self, 0, row);
    if (jsonb_kind(array) != JSON_ARRAY)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "cannot get array length of a %s",
                         jsonb_kind(array) == JSON_OBJECT ? "non-array" : "scalar");
    return put_int(self, row, jsonb_length(array));
}

const function jsonb_read_functions[] = {
    {"->", JSONB, {JSONB, TEXT}, .run = get_member},
    {"->", JSONB, {JSONB, INT4}, .run = get_element},
    {"->>", TEXT, {JSONB, TEXT}, .run = get_member},
    {"->>", TEXT, {JSONB, INT4}, .run = get_element},
    {"#>", JSONB, {JSONB, TEXT}, .run = get_path, .prepare = jsonb_prepare_path},
    {"#>>", TEXT, {JSONB, TEXT}, .run = get_path, .prepare = jsonb_prepare_path},
    {"jsonb_extract_path", JSONB, {JSONB, TEXT}, .run = get_steps, .variadic = true},
    {"jsonb_extract_path_text", TEXT, {JSONB, TEXT}, .run = get_steps, .variadic = true},
    {"@>", BOOL, {JSONB, JSONB}, .run = test_containment, .variant = 0},
    {"<@", BOOL, {JSONB, JSONB}, .run = test_containment, .variant = 1},
    {"?", BOOL, {JSONB, TEXT}, .run = test_key},
    {"?|",
     BOOL,
     {JSONB, TEXT},
     .run = test_keys,
     .variant = ANY_KEY,
     .prepare = jsonb_prepare_path},
    {"?&",
     BOOL,
     {JSONB, TEXT},
     .run = test_keys,
     .variant = ALL_KEYS,
     .prepare = jsonb_prepare_path},
    {"jsonb_typeof", TEXT, {JSONB}, .run = name_kind},
    {"jsonb_array_length", INT4, {JSONB}, .run = count_elements},
    {0},
};
