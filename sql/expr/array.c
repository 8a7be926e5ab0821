/* Functions and operators that make arrays and read them. */
#include "base/value_text.h"
#include "sql/expr/function.h"

#define SQLSTATE_INDETERMINATE_TYPE "42P18"

static type_id arg_type(const call *self, uint32_t index)
{
    return self->node->args[index]->type.id;
}

/* A NULL is taken for an empty array. */
static array_shape arg_shape(const call *self, uint32_t index, uint32_t row)
{
    return array_measure(arg_type(self, index),
                         arg_is_null(self, index, row) ? slice_of("") : arg_text(self, index, row));
}

static array_reader arg_items(const call *self, uint32_t index, uint32_t row)
{
    return array_open(arg_type(self, index), arg_text(self, index, row));
}

static bool put_array(call *self, uint32_t row, int64_t first_subscript)
{
    if (self->shared->scratch.size > 0)
        array_end(&self->shared->scratch, (int32_t)first_subscript);
    return put_scratch(self, row);
}

/* Here NULL equals NULL. */
static bool same_element(type_id element, const value *a, const value *b)
{
    return a->is_null || b->is_null ? a->is_null == b->is_null : value_compare(element, a, b) == 0;
}

ROW_KERNEL(construct)
{
    buffer *out = call_scratch(self);
    for (uint32_t i = 0; has_arg(self, i) && out->size <= MAX_STRING_BYTES; i++) {
        value item;
        column_read(&self->args[i].data, row & self->args[i].mask, &item);
        array_append(out, arg_type(self, i), &item);
    }
    return put_scratch(self, row);
}

static const expr *bind_constructor(const function *self, const expr *const *args, uint32_t count,
                                    arena *memory, error *err)
{
    if (count == 0) {
        error_fill(err, SQLSTATE_INDETERMINATE_TYPE,
                   "cannot determine type of empty array; cast it, as in ARRAY[]::integer[]");
        return NULL;
    }
    sql_type element;
    type_id type;
    if (!expr_common_type(args, count, "ARRAY", &element, err) ||
        !array_type_for(element.id, &type, err))
        return NULL;
    const expr **typed = expr_cast_all(args, count, element, memory, err);
    return typed ? expr_apply(self, TYPE(type), typed, count, memory, err) : NULL;
}

ROW_KERNEL(subscript)
{
    array_shape shape = arg_shape(self, 0, row);
    int64_t wanted = arg_int(self, 1, row);
    if (wanted < shape.first || wanted >= shape.first + shape.count)
        return put_null(self, row);
    array_reader items = arg_items(self, 0, row);
    value item = VALUE_NULL;
    for (int64_t at = shape.first; at <= wanted; at++)
        array_next(&items, &item, self->memory);
    return put_value(self, row, &item);
}

/* Of jsonb, a subscript is the operator ->. */
static const expr *bind_subscript(const function *self, const expr *const *args, uint32_t count,
                                  arena *memory, error *err)
{
    type_id type = args[0]->type.id;
    if (type == JSONB)
        return expr_call("->", args, count, memory, err);
    if (!type_is_array(type)) {
        error_fill(err, SQLSTATE_TYPE_MISMATCH, "cannot subscript type %s: it is not an array",
                   type_table[type].name);
        return NULL;
    }
    const expr *typed[] = {args[0], expr_cast(args[1], TYPE(INT4), CAST_ASSIGNMENT, memory, err)};
    return typed[1] ? expr_apply(self, TYPE(type_element(type)), typed, count, memory, err) : NULL;
}

ROW_KERNEL(take_slice)
{
    int64_t at = arg_shape(self, 0, row).first;
    array_reader items = arg_items(self, 0, row);
    buffer *out = call_scratch(self);
    for (value item; at <= arg_int(self, 2, row) && array_next(&items, &item, self->memory); at++)
        if (at >= arg_int(self, 1, row))
            array_append(out, items.element, &item);
    return put_scratch(self, row);
}

enum { CARDINALITY, LENGTH, LOWER, UPPER, DIMENSIONS };

ROW_KERNEL(measure)
{
    array_shape shape = arg_shape(self, 0, row);
    if (self->variant != CARDINALITY &&
        (shape.count == 0 || (has_arg(self, 1) && arg_int(self, 1, row) != 1)))
        return put_null(self, row);
    const int64_t answers[] = {[CARDINALITY] = shape.count,
                               [LENGTH] = shape.count,
                               [LOWER] = shape.first,
                               [UPPER] = shape.first + shape.count - 1,
                               [DIMENSIONS] = 1};
    return put_checked_int(self, row, answers[self->variant]);
}

/* Either argument may be an element. The first array that has elements gives the subscripts. */
ROW_KERNEL(concatenate)
{
    buffer *out = call_scratch(self);
    int64_t first = 1;
    bool is_null = true, has_first = false;
    for (uint32_t i = 0; i < 2; i++) {
        value item = arg_value(self, i, row);
        is_null &= item.is_null && type_is_array(arg_type(self, i));
        if (!type_is_array(arg_type(self, i))) {
            array_append(out, arg_type(self, i), &item);
            continue;
        }
        array_shape shape = arg_shape(self, i, row);
        buffer_append(out, shape.elements.data, shape.elements.size);
        first = has_first ? first : shape.first;
        has_first |= shape.count > 0;
    }
    return is_null ? put_null(self, row) : put_array(self, row, first);
}

ROW_KERNEL(find_position)
{
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    if (has_arg(self, 2) && arg_is_null(self, 2, row))
        return error_set(self->err, SQLSTATE_NULL_NOT_ALLOWED, "initial position must not be null");
    int64_t at = arg_shape(self, 0, row).first;
    int64_t start = has_arg(self, 2) ? arg_int(self, 2, row) : at;
    array_reader items = arg_items(self, 0, row);
    for (value item, sought = arg_value(self, 1, row); array_next(&items, &item, self->memory);
         at++)
        if (at >= start && same_element(items.element, &item, &sought))
            return put_checked_int(self, row, at);
    return put_null(self, row);
}

/* Without a third argument to put in their place, the equal elements are removed. */
ROW_KERNEL(replace_elements)
{
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    array_reader items = arg_items(self, 0, row);
    buffer *out = call_scratch(self);
    value item, sought = arg_value(self, 1, row);
    while (out->size <= MAX_STRING_BYTES && array_next(&items, &item, self->memory)) {
        bool matches = same_element(items.element, &item, &sought);
        if (matches && !has_arg(self, 2))
            continue;
        item = matches ? arg_value(self, 2, row) : item;
        array_append(out, items.element, &item);
    }
    return put_array(self, row, arg_shape(self, 0, row).first);
}

enum { CONTAINS, IS_CONTAINED, OVERLAPS };

static int compare_values(const void *a, const void *b, void *element)
{
    return value_compare(*(const type_id *)element, a, b);
}

static bool has_sorted(type_id element, const value *sorted, size_t count, const value *sought)
{
    for (size_t low = 0, high = count; low < high && !sought->is_null;) {
        size_t middle = low + (high - low) / 2;
        int order = value_compare(element, &sorted[middle], sought);
        if (order == 0)
            return true;
        *(order < 0 ? &low : &high) = middle + (order < 0);
    }
    return false;
}

/* Here NULL equals nothing. */
ROW_KERNEL(compare_members)
{
    uint32_t whole = self->variant == IS_CONTAINED;
    array_reader items = arg_items(self, whole, row);
    VECTOR(value) members = {0};
    value item;
    while (array_next(&items, &item, self->memory))
        if (!item.is_null)
            VECTOR_PUSH(members, item);
    if (members.count > 1)
        qsort_r(members.items, members.count, sizeof item, compare_values, &items.element);
    bool decisive = self->variant == OVERLAPS, decided = false;
    for (items = arg_items(self, !whole, row); !decided && array_next(&items, &item, self->memory);)
        decided = has_sorted(items.element, members.items, members.count, &item) == decisive;
    VECTOR_FREE(members);
    return put_bool(self, row, decided == decisive);
}

/* NULLs are left out, unless a third argument says how to write them. */
ROW_KERNEL(join_elements)
{
    if (arg_is_null(self, 0, row) || arg_is_null(self, 1, row))
        return put_null(self, row);
    bool writes_nulls = has_arg(self, 2) && !arg_is_null(self, 2, row), started = false;
    array_reader items = arg_items(self, 0, row);
    slice separator = arg_text(self, 1, row);
    buffer *out = call_scratch(self);
    for (value item; out->size <= MAX_STRING_BYTES && array_next(&items, &item, self->memory);) {
        if (item.is_null && !writes_nulls)
            continue;
        buffer_append(out, separator.data, started ? separator.size : 0);
        started = true;
        if (item.is_null)
            buffer_append(out, arg_text(self, 2, row).data, arg_text(self, 2, row).size);
        else
            value_format(items.element, &item, out);
    }
    return put_scratch(self, row);
}

/* The functions of jsonb take a path or a list of keys in an array's text form. */
static const expr *bind_jsonb_path(const function *self, const expr *const *given, uint32_t count,
                                   arena *memory, error *err)
{
    const expr **args = arena_copy(memory, given, count * sizeof *given);
    args[1] = expr_cast(args[1], TYPE(TEXT), CAST_EXPLICIT, memory, err);
    return args[1] ? expr_call(self->name, args, count, memory, err) : NULL;
}

#define MEASURE(what) .run = measure, .variant = (what)
#define CONCATENATE .run = concatenate, .sees_nulls = true

/* clang-format off */
const function array_functions[] = {
    {"array", ANY, {ANY}, .run = construct, .optional = 1, .variadic = true, .sees_nulls = true,
     .bind = bind_constructor},
    {"array subscript", ANY, {ANY, ANY}, .run = subscript, .bind = bind_subscript},
    {"array slice", ANY_ARRAY, {ANY_ARRAY, INT8, INT8}, .run = take_slice},
    {"cardinality", INT4, {ANY_ARRAY}, MEASURE(CARDINALITY)},
    {"array_length", INT4, {ANY_ARRAY, INT4}, MEASURE(LENGTH)},
    {"array_lower", INT4, {ANY_ARRAY, INT4}, MEASURE(LOWER)},
    {"array_upper", INT4, {ANY_ARRAY, INT4}, MEASURE(UPPER)},
    {"array_ndims", INT4, {ANY_ARRAY}, MEASURE(DIMENSIONS)},
    {"||", ANY_ARRAY, {ANY_ARRAY, ANY_ARRAY}, CONCATENATE},
    {"||", ANY_ARRAY, {ANY_ARRAY, ANY_ELEMENT}, CONCATENATE},
    {"||", ANY_ARRAY, {ANY_ELEMENT, ANY_ARRAY}, CONCATENATE},
    {"array_cat", ANY_ARRAY, {ANY_ARRAY, ANY_ARRAY}, CONCATENATE},
    {"array_append", ANY_ARRAY, {ANY_ARRAY, ANY_ELEMENT}, CONCATENATE},
    {"array_prepend", ANY_ARRAY, {ANY_ELEMENT, ANY_ARRAY}, CONCATENATE},
    {"array_position", INT4, {ANY_ARRAY, ANY_ELEMENT, INT4}, .run = find_position, .optional = 1,
     .sees_nulls = true},
    {"array_remove", ANY_ARRAY, {ANY_ARRAY, ANY_ELEMENT}, .run = replace_elements,
     .sees_nulls = true},
    {"array_replace", ANY_ARRAY, {ANY_ARRAY, ANY_ELEMENT, ANY_ELEMENT}, .run = replace_elements,
     .sees_nulls = true},
    {"@>", BOOL, {ANY_ARRAY, ANY_ARRAY}, .run = compare_members, .variant = CONTAINS},
    {"<@", BOOL, {ANY_ARRAY, ANY_ARRAY}, .run = compare_members, .variant = IS_CONTAINED},
    {"&&", BOOL, {ANY_ARRAY, ANY_ARRAY}, .run = compare_members, .variant = OVERLAPS},
    {"array_to_string", TEXT, {ANY_ARRAY, TEXT, TEXT}, .run = join_elements, .optional = 1,
     .sees_nulls = true},
    {"#>", JSONB, {JSONB, TYPE_TEXT_ARRAY}, .bind = bind_jsonb_path},
    {"#>>", TEXT, {JSONB, TYPE_TEXT_ARRAY}, .bind = bind_jsonb_path},
    {"#-", JSONB, {JSONB, TYPE_TEXT_ARRAY}, .bind = bind_jsonb_path},
    {"?|", BOOL, {JSONB, TYPE_TEXT_ARRAY}, .bind = bind_jsonb_path},
    {"?&", BOOL, {JSONB, TYPE_TEXT_ARRAY}, .bind = bind_jsonb_path},
    {"jsonb_set", JSONB, {JSONB, TYPE_TEXT_ARRAY, JSONB, BOOL}, .optional = 1,
     .bind = bind_jsonb_path},
    {0},
};
/* clang-format on */
