/* The casts between oids and their names. */
#include "sql/expr/function.h"
#include "sql/pg_catalog/references.h"

static type_id scalar_of(type_id type)
{
    return type_is_array(type) ? type_element(type) : type;
}

static bool convert(call *self, type_id from, type_id to, value *item)
{
    inventory *objects = (inventory *)self->node->prepared;
    if (item->is_null)
        return true;
    if (from != TEXT) {
        const char *name = reference_format(objects, from, item->as_int, self->memory);
        item->as_string = string_copy(name, strlen(name), self->memory);
        return true;
    }
    const string name = item->as_string;
    return reference_parse(objects, to, string_slice(&name), self->memory, &item->as_int,
                           self->err);
}

ROW_KERNEL(cast_one)
{
    value item = arg_value(self, 0, row);
    return convert(self, self->node->args[0]->type.id, self->out.type, &item) &&
           put_value(self, row, &item);
}

ROW_KERNEL(cast_each)
{
    const type_id from = self->node->args[0]->type.id, to = type_element(self->out.type);
    const slice bytes = arg_text(self, 0, row);
    array_reader reader = array_open(from, bytes);
    buffer *result = call_scratch(self);
    for (value item; array_next(&reader, &item, self->memory);) {
        if (!convert(self, type_element(from), to, &item))
            return false;
        array_append(result, to, &item);
    }
    if (result->size > 0)
        array_end(result, (int32_t)array_measure(from, bytes).first);
    return put_scratch(self, row);
}

static const function scalar_cast = {"cast", .run = cast_one},
                      array_of_names_cast = {"cast", .run = cast_each};

bool reference_cast_applies(type_id from, type_id to)
{
    if (from == TYPE_UNKNOWN)
        return type_is_object_reference(scalar_of(to));
    if (type_is_array(from) != type_is_array(to))
        return false;
    from = scalar_of(from);
    to = scalar_of(to);
    return (type_is_text(from) && type_is_object_reference(to)) ||
           (type_is_object_reference(from) && type_is_text(to));
}

const expr *reference_cast(inventory *objects, const expr *item, type_id to, error *err)
{
    arena *memory = objects->memory;
    const function *callee = type_is_array(to) ? &array_of_names_cast : &scalar_cast;
    const sql_type names = TYPE(type_is_array(to) ? TYPE_TEXT_ARRAY : TEXT);
    if (!type_is_object_reference(scalar_of(to)))
        return expr_apply_prepared(callee, names, &item, 1, objects, memory);

    const bool is_literal = item->type.id == TYPE_UNKNOWN;
    item = expr_cast(item, names, CAST_EXPLICIT, memory, err);
    const expr *result =
        item ? expr_apply_prepared(callee, TYPE(to), &item, 1, objects, memory) : NULL;
    if (!result || !is_literal || item->kind != EXPR_CONSTANT)
        return result;
    /* A literal that names nothing is an error even if there are no rows. */
    evaluation outcome = {.memory = memory};
    expr_evaluate(result, &(batch){.rows = 1}, &outcome);
    if (outcome.failures.count == 0)
        return result;
    *err = *outcome.failures.items[0].cause;
    return NULL;
}
