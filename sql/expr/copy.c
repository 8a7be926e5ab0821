#include "sql/expr/copy.h"

#include "sql/expr/function.h"

static const expr *copy_constant(sql_type type, value constant, arena *memory)
{
    if (!constant.is_null && type_layout(type.id) == LAYOUT_STRING) {
        const slice text = string_slice(&constant.as_string);
        constant.as_string = string_copy(text.data, text.size, memory);
    }
    return expr_constant(type, constant, memory);
}

const expr *expr_copy(const expr *self, arena *memory)
{
    if (self->kind == EXPR_CONSTANT)
        return copy_constant(self->type, self->constant, memory);
    if (self->kind == EXPR_PARAMETER)
        return copy_constant(
            self->type, ((const late_parameters *)self->prepared)->values[self->index], memory);
    const bool prepares = self->function && self->function->prepare;
    if (self->kind == EXPR_SLOT || (self->prepared && !prepares) ||
        (self->function && self->function->is_random))
        return NULL;

    expr *node = arena_copy(memory, self, sizeof *self);
    node->prepared = NULL;
    node->args = ARENA_ARRAY(memory, const expr *, self->arg_count);
    for (uint32_t at = 0; at < self->arg_count; at++)
        if (!(node->args[at] = expr_copy(self->args[at], memory)))
            return NULL;
    return !prepares || self->function->prepare(node, memory, &(error){0}) ? node : NULL;
}
