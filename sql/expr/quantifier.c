/* x op ANY (array) and x op ALL (array). The arguments are x, the array and the operator's symbol.
 */
#include "sql/expr/function.h"

/* A longer constant array would take more memory as an IN list than its hash table is worth. */
#define MAX_LISTED_ELEMENTS 200000

enum { ARG_TESTED, ARG_ARRAY, ARG_SYMBOL, ARG_COUNT };

/* Any other outcome of a comparison leaves the answer open. */
enum { ALL_DECIDED_BY = false, ANY_DECIDED_BY = true };

/* node->prepared compares a column of x with a column of elements. */
static bool compare_with_each(call *self, uint32_t row, array_shape shape, arena *scratch)
{
    uint32_t count = (uint32_t)shape.count;
    value tested = arg_value(self, ARG_TESTED, row);
    column pair[] = {column_repeat(self->node->args[ARG_TESTED]->type.id, &tested, count, scratch),
                     array_elements(self->node->args[ARG_ARRAY]->type.id, shape, scratch)};
    column outcomes;
    if (!call_evaluate(self, &(batch){.columns = pair, .rows = count}, scratch, &outcomes))
        return false;
    bool has_null = false;
    for (uint32_t i = 0; i < count; i++) {
        if (column_is_null(&outcomes, i))
            has_null = true;
        else if (outcomes.bools[i] == self->variant)
            return put_bool(self, row, self->variant);
    }
    return has_null ? put_null(self, row) : put_bool(self, row, !self->variant);
}

static bool quantify_row(call *self, uint32_t row)
{
    if (arg_is_null(self, ARG_ARRAY, row))
        return put_null(self, row);
    array_shape shape =
        array_measure(self->node->args[ARG_ARRAY]->type.id, arg_text(self, ARG_ARRAY, row));
    if (shape.count == 0)
        return put_bool(self, row, !self->variant);
    arena_reset(self->state);
    return compare_with_each(self, row, shape, self->state);
}

static void quantify(call *self)
{
    arena *scratch = self->state = arena_new();
    each_row(self, quantify_row);
    arena_destroy(&scratch);
}

/* IN hashes its constants, and lets the planner look them up by key. */
static const expr *as_in_list(const expr *tested, type_id array_type, array_shape shape,
                              bool negated, arena *memory, error *err)
{
    uint32_t count = (uint32_t)shape.count;
    column elements = array_elements(array_type, shape, memory);
    const expr **args = ARENA_ARRAY(memory, const expr *, count + 1);
    args[0] = tested;
    for (uint32_t i = 0; i < count; i++)
        args[i + 1] = expr_constant(TYPE(elements.type), column_get(&elements, i), memory);
    const expr *found = expr_call("in", args, count + 1, memory, err);
    return found && negated ? expr_call("not", &found, 1, memory, err) : found;
}

/* Gives x and the array the types that the operator wants of them, where they have none. */
static bool settle(const char *symbol, const expr **args, arena *memory, error *err)
{
    type_id array_type = args[ARG_ARRAY]->type.id;
    if (array_type != TYPE_UNKNOWN && !type_is_array(array_type))
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "ANY and ALL take an array or a subquery, not %s",
                         type_table[array_type].name);
    const expr *pair[] = {args[ARG_TESTED], expr_column(1, TYPE(type_element(array_type)), memory)};
    const function *compare = function_resolve(symbol, pair, 2, err);
    if (!compare)
        return false;
    if (compare->result != BOOL)
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "the operator before ANY or ALL must give a boolean, and %s does not",
                         symbol);
    if (array_type == TYPE_UNKNOWN &&
        !array_type_for(compare->parameters[1] < ANY ? compare->parameters[1] : pair[0]->type.id,
                        &array_type, err))
        return false;
    type_id tested_type = pair[0]->type.id;
    if (tested_type == TYPE_UNKNOWN)
        tested_type = compare->parameters[0];
    args[ARG_TESTED] = expr_cast(pair[0], TYPE(tested_type), CAST_IMPLICIT, memory, err);
    args[ARG_ARRAY] = expr_cast(args[ARG_ARRAY], TYPE(array_type), CAST_IMPLICIT, memory, err);
    return args[ARG_TESTED] && args[ARG_ARRAY];
}

static const expr *bind_quantifier(const function *self, const expr *const *given, uint32_t count,
                                   arena *memory, error *err)
{
    const expr **args = arena_copy(memory, given, count * sizeof *given);
    slice written = string_slice(&args[ARG_SYMBOL]->constant.as_string);
    const char *symbol = arena_strndup(memory, written.data, written.size);
    if (!function_is_operator(symbol)) {
        error_fill(err, SQLSTATE_SYNTAX, "ANY and ALL can only follow an operator");
        return NULL;
    }
    if (!settle(symbol, args, memory, err))
        return NULL;
    const expr *array = args[ARG_ARRAY];
    const expr *pair[] = {expr_column(0, args[ARG_TESTED]->type, memory),
                          expr_column(1, TYPE(type_element(array->type.id)), memory)};
    const expr *compare = expr_call(symbol, pair, 2, memory, err);
    if (!compare)
        return NULL;
    if (array->kind == EXPR_CONSTANT && strcmp(symbol, self->variant ? "=" : "<>") == 0) {
        array_shape shape = array_measure(array->type.id, string_slice(&array->constant.as_string));
        if (shape.count > 0 && shape.count <= MAX_LISTED_ELEMENTS)
            return as_in_list(args[ARG_TESTED], array->type.id, shape, !self->variant, memory, err);
    }
    return expr_apply_prepared(self, TYPE(BOOL), args, ARG_COUNT, compare, memory);
}

#define QUANTIFIER .run = quantify, .sees_nulls = true, .bind = bind_quantifier

const function quantifier_functions[] = {
    {"any of", BOOL, {ANY, ANY, TEXT}, QUANTIFIER, .variant = ANY_DECIDED_BY},
    {"all of", BOOL, {ANY, ANY, TEXT}, QUANTIFIER, .variant = ALL_DECIDED_BY},
    {0},
};
