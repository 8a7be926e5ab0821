/* Functions and operators that make jsonb. Each writes valid JSON, and where keys may be out of
 * order or the nesting may have grown, parses it to make it canonical. */
#include "base/value_text.h"
#include "sql/expr/function.h"
#include "sql/expr/jsonb_scan.h"

static void append(buffer *out, slice text)
{
    buffer_append(out, text.data, text.size);
}

/* Starts an element, or a member if the key has data. */
static void begin_item(buffer *out, slice key)
{
    if (!strchr("[{", out->data[out->size - 1]))
        buffer_append_string(out, ", ");
    if (key.data) {
        append(out, key);
        buffer_append_string(out, ": ");
    }
}

static void begin_member(buffer *out, slice name)
{
    begin_item(out, (slice){0});
    json_quote(name, out);
    buffer_append_string(out, ": ");
}

static void append_item(buffer *out, slice key, slice item)
{
    begin_item(out, key);
    append(out, item);
}

static bool put_canonical(call *self, uint32_t row)
{
    slice written = buffer_slice(&self->shared->scratch);
    if (!call_string_fits(self, written.size))
        return false;
    const json_node *tree = json_parse(written, self->memory, self->err);
    return tree && json_format(tree, call_scratch(self), self->err) && put_scratch(self, row);
}

static void append_argument(const call *self, uint32_t index, uint32_t row, buffer *out)
{
    value item = arg_value(self, index, row);
    value_format_json(self->node->args[index]->type.id, &item, out);
}

/* Only a float's exponent and an array's spacing are not canonical. */
ROW_KERNEL(to_jsonb)
{
    append_argument(self, 0, row, call_scratch(self));
    type_id type = self->node->args[0]->type.id;
    return type_layout(type) == LAYOUT_FLOAT || type_is_array(type) ? put_canonical(self, row)
                                                                    : put_scratch(self, row);
}

ROW_KERNEL(build_array)
{
    buffer *out = call_scratch(self);
    buffer_append_char(out, '[');
    for (uint32_t i = 0; has_arg(self, i) && out->size <= MAX_STRING_BYTES; i++) {
        begin_item(out, (slice){0});
        append_argument(self, i, row, out);
    }
    buffer_append_char(out, ']');
    return put_canonical(self, row);
}

ROW_KERNEL(build_object)
{
    if (self->node->arg_count % 2)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER,
                         "jsonb_build_object takes keys and values in turn, so an even number of "
                         "arguments");
    buffer *out = call_scratch(self);
    buffer_append_char(out, '{');
    for (uint32_t i = 0; has_arg(self, i) && out->size <= MAX_STRING_BYTES; i += 2) {
        if (arg_is_null(self, i, row) || self->node->args[i]->type.id == JSONB)
            return error_set(self->err, SQLSTATE_BAD_PARAMETER,
                             "argument %u of jsonb_build_object is a key, and must not be %s",
                             i + 1, arg_is_null(self, i, row) ? "null" : "jsonb");
        begin_item(out, (slice){0});
        bool is_bare = self->node->args[i]->type.id <= NUMERIC;
        value key = arg_value(self, i, row);
        if (is_bare) {
            buffer_append_char(out, '"');
            if (self->node->args[i]->type.id == BOOL)
                value_format_json(BOOL, &key, out);
            else
                value_format(self->node->args[i]->type.id, &key, out);
        } else {
            append_argument(self, i, row, out);
        }
        buffer_append_string(out, is_bare ? "\": " : ": ");
        append_argument(self, i + 1, row, out);
    }
    buffer_append_char(out, '}');
    return put_canonical(self, row);
}

/* Two objects merge. Anything else makes an array. */
ROW_KERNEL(concatenate)
{
    slice sides[] = {arg_text(self, 0, row), arg_text(self, 1, row)};
    bool merges = jsonb_kind(sides[0]) == JSON_OBJECT && jsonb_kind(sides[1]) == JSON_OBJECT;
    buffer *out = call_scratch(self);
    buffer_append_char(out, merges ? '{' : '[');
    for (const slice *side = sides; side < sides + 2; side++) {
        if (!merges && jsonb_kind(*side) != JSON_ARRAY)
            append_item(out, (slice){0}, *side);
        else if (side->size > 2)
            append_item(out, (slice){0}, (slice){side->data + 1, side->size - 2});
    }
    buffer_append_char(out, merges ? '}' : ']');
    return put_canonical(self, row);
}

ROW_KERNEL(remove_item)
{
    slice whole = arg_text(self, 0, row);
    bool by_index = self->node->args[1]->type.id == INT4;
    if (jsonb_kind(whole) < JSON_ARRAY || (by_index && jsonb_kind(whole) == JSON_OBJECT))
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "cannot delete from %s",
                         jsonb_kind(whole) < JSON_ARRAY ? "scalar" : "object using integer index");
    const char *removed = by_index ? jsonb_element(whole, arg_int(self, 1, row)).data : NULL;
    buffer *out = call_scratch(self);
    buffer_append_char(out, whole.data[0]);
    for (jsonb_cursor items = jsonb_open(whole); jsonb_next(&items);) {
        slice name = items.key.data ? items.key : items.value;
        bool goes = by_index
                        ? items.value.data == removed
                        : jsonb_kind(name) == JSON_STRING &&
                              slice_equal(jsonb_text(name, self->memory), arg_text(self, 1, row));
        if (!goes)
            append_item(out, items.key, items.value);
    }
    buffer_append_char(out, whole.data[whole.size - 1]);
    return put_scratch(self, row);
}

typedef struct {
    const jsonb_path *path;
    slice replacement; /* with no data, the part is removed */
    bool creates;
    buffer *out;
    arena *memory;
    error *err;
} edit;

static bool rewrite(const edit *self, slice whole, size_t depth)
{
    slice step = self->path->items[depth];
    json_kind kind = jsonb_kind(whole);
    int64_t index = 0;
    if (!step.data)
        return error_set(self->err, SQLSTATE_NULL_NOT_ALLOWED,
                         "path element at position %zu is null", depth + 1);
    if (kind < JSON_ARRAY) {
        append(self->out, whole);
        return true;
    }
    if (kind == JSON_ARRAY && !jsonb_step_index(step, &index))
        return error_set(self->err, SQLSTATE_BAD_TEXT,
                         "path element at position %zu is not an integer", depth + 1);
    const char *target = jsonb_step(whole, step, self->memory).data;
    bool is_last = depth + 1 == self->path->count, adds = is_last && !target && self->creates;
    buffer_append_char(self->out, whole.data[0]);
    if (adds && kind == JSON_OBJECT) {
        begin_member(self->out, step);
        append(self->out, self->replacement);
    } else if (adds && index < 0) {
        append(self->out, self->replacement);
    }
    for (jsonb_cursor items = jsonb_open(whole); jsonb_next(&items);) {
        if (items.value.data != target) {
            append_item(self->out, items.key, items.value);
        } else if (!is_last) {
            begin_item(self->out, items.key);
            if (!rewrite(self, items.value, depth + 1))
                return false;
        } else if (self->replacement.data) {
            append_item(self->out, items.key, self->replacement);
        }
    }
    if (adds && kind == JSON_ARRAY && index >= 0)
        append_item(self->out, (slice){0}, self->replacement);
    buffer_append_char(self->out, whole.data[whole.size - 1]);
    return true;
}

ROW_KERNEL(edit_path)
{
    slice whole = arg_text(self, 0, row);
    edit change = {.path = jsonb_path_of(self, row),
                   .out = call_scratch(self),
                   .memory = self->memory,
                   .err = self->err};
    if (!change.path)
        return false;
    if (has_arg(self, 2)) {
        change.replacement = arg_text(self, 2, row);
        change.creates = !has_arg(self, 3) || arg_bool(self, 3, row);
    }
    if (jsonb_kind(whole) < JSON_ARRAY)
        return error_set(self->err, SQLSTATE_BAD_PARAMETER, "cannot %s path in scalar",
                         has_arg(self, 2) ? "set" : "delete");
    if (change.path->count == 0 || (whole.size == 2 && !change.creates))
        return put_slice(self, row, whole);
    return rewrite(&change, whole, 0) && put_canonical(self, row);
}

static void append_without_nulls(slice whole, buffer *out)
{
    if (jsonb_kind(whole) < JSON_ARRAY) {
        append(out, whole);
        return;
    }
    buffer_append_char(out, whole.data[0]);
    for (jsonb_cursor items = jsonb_open(whole); jsonb_next(&items);) {
        if (items.key.data && jsonb_kind(items.value) == JSON_NULL)
            continue;
        begin_item(out, items.key);
        append_without_nulls(items.value, out);
    }
    buffer_append_char(out, whole.data[whole.size - 1]);
}

ROW_KERNEL(strip_nulls)
{
    append_without_nulls(arg_text(self, 0, row), call_scratch(self));
    return put_scratch(self, row);
}

#define BUILDER .optional = 1, .variadic = true, .sees_nulls = true
#define PATH_EDIT .run = edit_path, .prepare = jsonb_prepare_path

const function jsonb_write_functions[] = {
    {"to_jsonb", JSONB, {ANY}, .run = to_jsonb},
    {"jsonb_build_array", JSONB, {ANY}, .run = build_array, BUILDER},
    {"jsonb_build_object", JSONB, {ANY}, .run = build_object, BUILDER},
    /* SQLAlchemy calls this to list a table's columns. */
    {"json_build_object", JSONB, {ANY}, .run = build_object, BUILDER},
    {"||", JSONB, {JSONB, JSONB}, .run = concatenate},
    {"-", JSONB, {JSONB, TEXT}, .run = remove_item},
    {"-", JSONB, {JSONB, INT4}, .run = remove_item},
    {"#-", JSONB, {JSONB, TEXT}, PATH_EDIT},
    {"jsonb_set", JSONB, {JSONB, TEXT, JSONB, BOOL}, PATH_EDIT, .optional = 1},
    {"jsonb_strip_nulls", JSONB, {JSONB}, .run = strip_nulls},
    {0},
};
