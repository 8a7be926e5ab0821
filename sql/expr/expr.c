/* Makes, folds, compares and rewrites expression trees. */
#include "sql/expr/function.h"
#include "sql/expr/zoned.h"

static expr *new_node(expr_kind kind, sql_type type, const expr *const *args, uint32_t count,
                      arena *memory)
{
    expr *node = ARENA_NEW(memory, expr);
    node->kind = kind;
    node->type = type;
    node->arg_count = count;
    if (count > 0)
        node->args = arena_copy(memory, args, count * sizeof *args);
    return node;
}

const expr *expr_column(uint32_t index, sql_type type, arena *memory)
{
    expr *node = new_node(EXPR_COLUMN, type, NULL, 0, memory);
    node->index = index;
    return node;
}

const expr *expr_constant(sql_type type, value constant, arena *memory)
{
    expr *node = new_node(EXPR_CONSTANT, type, NULL, 0, memory);
    if (constant.is_null)
        node->constant.is_null = true;
    else
        node->constant = constant;
    return node;
}

const expr *expr_slot(uint32_t index, sql_type type, arena *memory)
{
    expr *node = new_node(EXPR_SLOT, type, NULL, 0, memory);
    node->index = index;
    return node;
}

const expr *expr_parameter(uint32_t index, sql_type type, late_parameters *late, arena *memory)
{
    expr *node = new_node(EXPR_PARAMETER, type, NULL, 0, memory);
    node->index = index;
    node->prepared = late;
    return node;
}

/* Whether the node would be folded if its parameters were constants, which it then names. */
static bool is_fixed_for_a_run(const expr *node, late_parameters **late)
{
    if (node->kind == EXPR_PARAMETER)
        *late = (late_parameters *)node->prepared;
    if (node->kind == EXPR_COLUMN || node->kind == EXPR_SLOT ||
        (node->function && node->function->is_volatile))
        return false;
    for (uint32_t i = 0; i < node->arg_count; i++)
        if (!is_fixed_for_a_run(node->args[i], late))
            return false;
    return true;
}

/* A function prepares for constant arguments, such as a pattern or the members of a list. */
static bool prepare(expr *node, arena *memory, error *err)
{
    for (uint32_t i = 0; i < node->arg_count; i++) {
        late_parameters *late = NULL;
        if (is_fixed_for_a_run(node->args[i], &late) && late)
            late->shape_the_plan = true;
    }
    return node->function->prepare(node, memory, err);
}

static bool is_always_the_same(const expr *node)
{
    if (node->kind == EXPR_COLUMN || node->kind == EXPR_SLOT || node->kind == EXPR_PARAMETER ||
        (node->function && node->function->is_volatile))
        return false;
    for (uint32_t i = 0; i < node->arg_count; i++)
        if (!is_always_the_same(node->args[i]))
            return false;
    return true;
}

/* A node that fails stays as it is, since it may be in a branch that is never taken. */
static const expr *fold(const expr *node, arena *memory)
{
    if (!is_always_the_same(node))
        return node;
    evaluation context = {.memory = memory};
    column result = expr_evaluate(node, &(batch){.rows = 1}, &context);
    if (context.failures.count > 0)
        return node;
    return expr_constant(node->type, column_get(&result, 0), memory);
}

const expr *expr_apply(const function *callee, sql_type type, const expr *const *args,
                       uint32_t count, arena *memory, error *err)
{
    expr *node = new_node(EXPR_CALL, type, args, count, memory);
    node->function = callee;
    node->zone = zone_for_call(node);
    if (callee->prepare && !prepare(node, memory, err))
        return NULL;
    return fold(node, memory);
}

const expr *expr_apply_prepared(const function *callee, sql_type type, const expr *const *args,
                                uint32_t count, const void *prepared, arena *memory)
{
    expr *node = new_node(EXPR_CALL, type, args, count, memory);
    node->function = callee;
    node->prepared = prepared;
    return fold(node, memory);
}

const expr **expr_cast_all(const expr *const *args, uint32_t count, sql_type type, arena *memory,
                           error *err)
{
    const expr **result = ARENA_ARRAY(memory, const expr *, count);
    for (uint32_t i = 0; i < count; i++) {
        result[i] = expr_cast(args[i], type, CAST_IMPLICIT, memory, err);
        if (!result[i])
            return NULL;
    }
    return result;
}

static const expr *as_condition(const expr *arg, const char *construct, arena *memory, error *err)
{
    if (arg->type.id == BOOL || arg->type.id == TYPE_UNKNOWN)
        return expr_cast(arg, TYPE(BOOL), CAST_IMPLICIT, memory, err);
    error_fill(err, SQLSTATE_TYPE_MISMATCH, "argument of %s must be type boolean, not type %s",
               construct, type_table[arg->type.id].name);
    return NULL;
}

static bool bind_logic(expr *node, arena *memory, error *err)
{
    for (uint32_t i = 0; i < node->arg_count; i++) {
        node->args[i] =
            as_condition(node->args[i], node->kind == EXPR_AND ? "AND" : "OR", memory, err);
        if (!node->args[i])
            return false;
    }
    return true;
}

static bool bind_case(expr *node, arena *memory, error *err)
{
    ASSERT(node->arg_count % 2 == 1);
    /* PostgreSQL weighs the ELSE first. */
    uint32_t last = node->arg_count - 1, count = 1;
    const expr **results = ARENA_ARRAY(memory, const expr *, node->arg_count / 2 + 1);
    results[0] = node->args[last];
    for (uint32_t i = 1; i < last; i += 2)
        results[count++] = node->args[i];
    if (!expr_common_type(results, count, "CASE", &node->type, err))
        return false;
    for (uint32_t i = 0; i <= last; i++) {
        node->args[i] = i % 2 == 0 && i < last
                            ? as_condition(node->args[i], "CASE/WHEN", memory, err)
                            : expr_cast(node->args[i], node->type, CAST_IMPLICIT, memory, err);
        if (!node->args[i])
            return false;
    }
    return true;
}

static bool bind_coalesce(expr *node, arena *memory, error *err)
{
    if (!expr_common_type(node->args, node->arg_count, "COALESCE", &node->type, err))
        return false;
    node->args = expr_cast_all(node->args, node->arg_count, node->type, memory, err);
    return node->args != NULL;
}

const expr *expr_special(expr_kind kind, const expr *const *args, uint32_t count, arena *memory,
                         error *err)
{
    ASSERT(kind >= EXPR_AND && count > 0);
    expr *node = new_node(kind, TYPE(BOOL), args, count, memory);
    bool bound = kind == EXPR_CASE       ? bind_case(node, memory, err)
                 : kind == EXPR_COALESCE ? bind_coalesce(node, memory, err)
                                         : bind_logic(node, memory, err);
    return bound ? fold(node, memory) : NULL;
}

const char *expr_call_name(const expr *self)
{
    ASSERT(self->kind == EXPR_CALL);
    return self->function->name;
}

/* Stricter than SQL's equality: 1.0 and 1.00 print differently. */
static bool same_constant(type_id type, const value *a, const value *b)
{
    if (a->is_null || b->is_null)
        return a->is_null == b->is_null;
    if (type_layout(type) == LAYOUT_STRING)
        return string_equal(&a->as_string, &b->as_string);
    return memcmp((const char *)a, (const char *)b, type_width(type)) == 0;
}

bool expr_equal(const expr *a, const expr *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || !type_equal(a->type, b->type) || a->index != b->index ||
        a->function != b->function || a->zone != b->zone || a->arg_count != b->arg_count ||
        (a->function && a->function->is_random))
        return false;
    if (a->kind == EXPR_CONSTANT)
        return same_constant(a->type.id, &a->constant, &b->constant);
    for (uint32_t i = 0; i < a->arg_count; i++)
        if (!expr_equal(a->args[i], b->args[i]))
            return false;
    return true;
}

bool expr_is_volatile(const expr *self)
{
    if (self->function && self->function->is_volatile)
        return true;
    for (uint32_t i = 0; i < self->arg_count; i++)
        if (expr_is_volatile(self->args[i]))
            return true;
    return false;
}

bool expr_is_random(const expr *self)
{
    for (uint32_t i = 0; i < self->arg_count; i++)
        if (expr_is_random(self->args[i]))
            return true;
    return self->function && self->function->is_random;
}

void expr_mark_columns(const expr *self, bool *used)
{
    if (self->kind == EXPR_COLUMN)
        used[self->index] = true;
    for (uint32_t i = 0; i < self->arg_count; i++)
        expr_mark_columns(self->args[i], used);
}

const expr *expr_substitute(const expr *self, const expr *const *columns, arena *memory)
{
    if (self->kind == EXPR_COLUMN)
        return columns[self->index];
    if (self->arg_count == 0)
        return self;
    expr *node = new_node(self->kind, self->type, self->args, self->arg_count, memory);
    node->index = self->index;
    node->function = self->function;
    node->prepared = self->prepared;
    node->zone = self->zone;
    for (uint32_t i = 0; i < node->arg_count; i++)
        node->args[i] = expr_substitute(node->args[i], columns, memory);
    /* An argument may have become constant. If it is a bad one, the kernel says so for each row. */
    if (node->function && node->function->prepare && !node->prepared)
        prepare(node, memory, &(error){0});
    return fold(node, memory);
}
