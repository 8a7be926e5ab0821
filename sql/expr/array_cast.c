/* Casts from one array type to another, which cast each element. */
#include "base/array.h"
#include "sql/expr/function.h"

/* node->prepared is the cast of an element, as an expression over one column. */
ROW_KERNEL(cast_elements)
{
    const expr *each = self->node->prepared;
    type_id from = self->node->args[0]->type.id;
    array_shape shape = array_measure(from, arg_text(self, 0, row));
    if (shape.count == 0)
        return put_slice(self, row, slice_of(""));
    column given = array_elements(from, shape, self->memory);
    column made;
    if (!call_evaluate(self, &(batch){.columns = &given, .rows = (uint32_t)shape.count},
                       self->memory, &made))
        return false;
    buffer *out = call_scratch(self);
    for (uint32_t i = 0; i < shape.count; i++) {
        value item = column_get(&made, i);
        array_append(out, each->type.id, &item);
    }
    array_end(out, (int32_t)shape.first);
    return put_scratch(self, row);
}

const expr *array_cast(const expr *self, sql_type type, cast_context context, arena *memory,
                       error *err)
{
    static const function caster = {"cast", ANY, {ANY}, .run = cast_elements};
    sql_type element = type;
    element.id = type_element(type.id);
    const expr *each = expr_column(0, TYPE(type_element(self->type.id)), memory);
    each = expr_cast(each, element, context, memory, err);
    return each ? expr_apply_prepared(&caster, type, &self, 1, each, memory) : NULL;
}

bool array_type_for(type_id element, type_id *array_type, error *err)
{
    *array_type = type_array_of(element);
    return *array_type != TYPE_UNKNOWN ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "an array has one dimension, so it cannot hold %s; use jsonb for nested lists",
                     type_table[element].name);
}
