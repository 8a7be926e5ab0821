/* What takes the place of a parameter whose value is not known yet. Most are NULL, which no
 * function objects to. An interval is not, since a join on time needs a length to be accepted. */
#include "base/decimal.h"
#include "sql/expr/function.h"

value expr_sample_value(type_id type)
{
    if (type == TEXT)
        return (value){.as_string = string_borrow("UTC", strlen("UTC"))};
    if (type == INTERVAL)
        return (value){.as_interval = {.micros = SECOND_US}};
    if (type == NUMERIC)
        return (value){.as_decimal = decimal_from_int(1)};
    if (type_layout(type) == LAYOUT_FLOAT)
        return (value){.as_float = 1};
    return type_layout(type) == LAYOUT_INT ? (value){.as_int = 1} : VALUE_NULL;
}

static const expr *typed_stand_in(type_id type, arena *memory)
{
    return expr_constant(TYPE(type), type == INTERVAL ? expr_sample_value(type) : VALUE_NULL,
                         memory);
}

static bool is_settled(type_id inferred)
{
    return inferred != TYPE_UNKNOWN && inferred != TEXT;
}

const expr *expr_stand_in(type_id type, type_id *inferred, arena *memory)
{
    if (type != TYPE_UNKNOWN || is_settled(*inferred))
        return typed_stand_in(type != TYPE_UNKNOWN ? type : *inferred, memory);
    expr *node = ARENA_NEW(memory, expr);
    *node = (expr){.kind = EXPR_CONSTANT, .constant = VALUE_NULL, .prepared = inferred};
    return node;
}

const expr *stand_in_cast(const expr *self, type_id to, arena *memory)
{
    type_id *inferred = (type_id *)self->prepared;
    if (!is_settled(*inferred))
        *inferred = to;
    return typed_stand_in(to, memory);
}
