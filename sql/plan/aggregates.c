#include "sql/plan/aggregates.h"

#include <math.h>

#include "sql/expr/operands.h"
#include "sql/plan/bind.h"

/* Each gives the type of the result, or TYPE_UNKNOWN if it does not take the argument. */
typedef type_id result_rule(type_id argument);

static type_id count_type(type_id argument)
{
    (void)argument;
    return TYPE_BIGINT;
}

static type_id sum_type(type_id argument)
{
    static const type_id results[TYPE_COUNT] = {
        [TYPE_SMALLINT] = TYPE_BIGINT,  [TYPE_INTEGER] = TYPE_BIGINT, [TYPE_BIGINT] = TYPE_NUMERIC,
        [TYPE_NUMERIC] = TYPE_NUMERIC,  [TYPE_REAL] = TYPE_REAL,      [TYPE_DOUBLE] = TYPE_DOUBLE,
        [TYPE_INTERVAL] = TYPE_INTERVAL};
    return results[argument];
}

static type_id average_type(type_id argument)
{
    type_id sum = sum_type(argument);
    return sum == TYPE_BIGINT ? TYPE_NUMERIC : sum == TYPE_REAL ? TYPE_DOUBLE : sum;
}

static type_id extreme_type(type_id argument)
{
    if (argument == TYPE_BOOLEAN || argument == TYPE_JSONB)
        return TYPE_UNKNOWN;
    return argument == TYPE_VARCHAR ? TYPE_TEXT : argument;
}

static type_id logic_type(type_id argument)
{
    return argument == TYPE_BOOLEAN ? TYPE_BOOLEAN : TYPE_UNKNOWN;
}

static type_id spread_type(type_id argument)
{
    return argument == TYPE_INTERVAL ? TYPE_UNKNOWN : average_type(argument);
}

static type_id same_type(type_id argument)
{
    return argument;
}

static type_id interpolated_type(type_id argument)
{
    type_id average = average_type(argument);
    return average == TYPE_NUMERIC ? TYPE_DOUBLE : average;
}

static type_id joined_type(type_id argument)
{
    if (type_is_text(argument))
        return TYPE_TEXT;
    return argument == TYPE_BYTEA ? TYPE_BYTEA : TYPE_UNKNOWN;
}

static type_id jsonb_type(type_id argument)
{
    (void)argument;
    return TYPE_JSONB;
}

/* A call on its way to having one operand. `call->argument` starts as the aggregated value. */
typedef struct {
    planner *planner;
    const ast_expr *syntax;
    const expr *other; /* the second argument, or a percentile's fraction */
    operand_order *order;
    uint32_t order_count;
    aggregate_call *call;
} resolution;

static bool hash_value(const resolution *self)
{
    self->call->argument = operand_hash(self->call->argument, self->planner->memory);
    return true;
}

static bool pack_with_time(const resolution *self)
{
    operand_order time = {
        .key = bind_settle(self->planner, self->other, TYPE(TYPE_TEXT), self->syntax->position)};
    self->call->type = self->call->argument->type;
    self->call->argument =
        operand_ordered(self->call->argument, NULL, &time, 1, SKIP_NULL_KEY, self->planner->memory);
    return true;
}

static bool pack_with_separator(const resolution *self)
{
    aggregate_call *call = self->call;
    type_id given = self->other->type.id;
    if (given != TYPE_UNKNOWN && joined_type(given) != call->type.id)
        return refuse(self->planner, self->syntax->position, SQLSTATE_NO_FUNCTION,
                      "the separator of string_agg must be %s, not %s",
                      type_table[call->type.id].name, type_table[given].name);
    const expr *separator =
        bind_settle(self->planner, self->other, call->type, self->syntax->position);
    if (!separator)
        return false;
    call->argument = operand_ordered(call->argument, separator, self->order, self->order_count,
                                     SKIP_NULL_VALUE, self->planner->memory);
    return true;
}

static const expr *string_constant(planner *self, type_id type, const char *text)
{
    value item = {.as_string = string_borrow(text, strlen(text))};
    return expr_constant(TYPE(type), item, self->memory);
}

/* The value is also the last key, so that numbers sort as numbers and not as their text. */
static bool pack_as_jsonb(const resolution *self)
{
    planner *owner = self->planner;
    const expr *choices[] = {
        expr_call("to_jsonb", &self->call->argument, 1, owner->memory, owner->err),
        string_constant(owner, TYPE_JSONB, "null")};
    if (!choices[0])
        return planner_failed_at(owner, self->syntax->position);
    self->order[self->order_count] = (operand_order){.key = self->call->argument};
    self->call->argument =
        operand_ordered(expr_special(EXPR_COALESCE, choices, 2, owner->memory, owner->err),
                        string_constant(owner, TYPE_TEXT, ", "), self->order, self->order_count + 1,
                        SKIP_NULL_VALUE, owner->memory);
    return true;
}

/* Arrays of one element, end to end, are the array of them all. */
aggregate_call aggregate_into_array(planner *self, const expr *item, const operand_order *order,
                                    uint32_t order_count)
{
    const expr *single = expr_call("array", &item, 1, self->memory, self->err);
    if (!single)
        return (aggregate_call){0};
    return (aggregate_call){.kind = AGGREGATE_ARRAY_AGG,
                            .argument = operand_ordered(single, NULL, order, order_count,
                                                        SKIP_NULL_VALUE, self->memory),
                            .type = single->type};
}

static bool pack_as_array(const resolution *self)
{
    aggregate_call made =
        aggregate_into_array(self->planner, self->call->argument, self->order, self->order_count);
    self->call->argument = made.argument;
    self->call->type = made.type;
    return made.argument || planner_failed_at(self->planner, self->syntax->position);
}

static bool take_fraction(const resolution *self)
{
    aggregate_call *call = self->call;
    int position = self->syntax->args.items[0]->position;
    call->argument = bind_cast(self->planner, call->argument, call->type, CAST_IMPLICIT, position);
    call->fraction = 0.5;
    if (!self->other)
        return true;
    const expr *fraction =
        bind_cast(self->planner, self->other, TYPE(TYPE_DOUBLE), CAST_IMPLICIT, position);
    if (!fraction)
        return false;
    if (fraction->kind != EXPR_CONSTANT)
        return refuse(self->planner, position, SQLSTATE_UNSUPPORTED,
                      "the fraction of %s must be a constant", self->syntax->text);
    call->descending = self->order[0].descending;
    call->fraction = fraction->constant.is_null ? NAN : fraction->constant.as_float;
    if (!fraction->constant.is_null && !(call->fraction >= 0 && call->fraction <= 1))
        return refuse(self->planner, position, SQLSTATE_OUT_OF_RANGE,
                      "percentile value %g is not between 0 and 1", call->fraction);
    return true;
}

typedef struct {
    const char *name;
    aggregate_kind kind;
    type_id literal; /* what a quoted literal is taken for */
    result_rule *result;
    bool (*finish)(const resolution *self); /* may be NULL */
    const char *two_arguments;              /* what they are; NULL if there is one */
    bool within_group;
} aggregate_function;

#define VALUE_AND_TIME "a value and the time to order it by"

/* clang-format off */
static const aggregate_function functions[] = {
    {"count", AGGREGATE_COUNT, TYPE_TEXT, .result = count_type},
    {"sum", AGGREGATE_SUM, TYPE_NUMERIC, .result = sum_type},
    {"avg", AGGREGATE_AVG, TYPE_NUMERIC, .result = average_type},
    {"min", AGGREGATE_MIN, TYPE_TEXT, .result = extreme_type},
    {"max", AGGREGATE_MAX, TYPE_TEXT, .result = extreme_type},
    {"bool_and", AGGREGATE_BOOL_AND, TYPE_BOOLEAN, .result = logic_type},
    {"every", AGGREGATE_BOOL_AND, TYPE_BOOLEAN, .result = logic_type},
    {"bool_or", AGGREGATE_BOOL_OR, TYPE_BOOLEAN, .result = logic_type},
    {"var_samp", AGGREGATE_VAR_SAMP, TYPE_DOUBLE, .result = spread_type},
    {"variance", AGGREGATE_VAR_SAMP, TYPE_DOUBLE, .result = spread_type},
    {"var_pop", AGGREGATE_VAR_POP, TYPE_DOUBLE, .result = spread_type},
    {"stddev_samp", AGGREGATE_STDDEV_SAMP, TYPE_DOUBLE, .result = spread_type},
    {"stddev", AGGREGATE_STDDEV_SAMP, TYPE_DOUBLE, .result = spread_type},
    {"stddev_pop", AGGREGATE_STDDEV_POP, TYPE_DOUBLE, .result = spread_type},
    {"approx_count_distinct", AGGREGATE_APPROX_DISTINCT, TYPE_TEXT, .result = count_type,
     .finish = hash_value},
    {"first", AGGREGATE_FIRST, TYPE_TEXT, .result = same_type, .finish = pack_with_time,
     .two_arguments = VALUE_AND_TIME},
    {"last", AGGREGATE_LAST, TYPE_TEXT, .result = same_type, .finish = pack_with_time,
     .two_arguments = VALUE_AND_TIME},
    {"string_agg", AGGREGATE_STRING_AGG, TYPE_TEXT, .result = joined_type,
     .finish = pack_with_separator, .two_arguments = "a value and a separator"},
    {"jsonb_agg", AGGREGATE_JSONB_AGG, TYPE_TEXT, .result = jsonb_type, .finish = pack_as_jsonb},
    {"array_agg", AGGREGATE_ARRAY_AGG, TYPE_TEXT, .result = same_type, .finish = pack_as_array},
    {"percentile_cont", AGGREGATE_PERCENTILE_CONT, TYPE_DOUBLE, .result = interpolated_type,
     .finish = take_fraction, .within_group = true},
    {"percentile_disc", AGGREGATE_PERCENTILE_DISC, TYPE_TEXT, .result = same_type,
     .finish = take_fraction, .within_group = true},
    {"median", AGGREGATE_PERCENTILE_CONT, TYPE_DOUBLE, .result = interpolated_type,
     .finish = take_fraction},
};
/* clang-format on */

static const char *const unavailable[] = {
    "bit_and",  "bit_or", "corr",       "covar_pop",        "covar_samp",
    "json_agg", "mode",   "regr_slope", "jsonb_object_agg",
};

static const aggregate_function *find_function(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

bool aggregate_is_known(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(unavailable); i++)
        if (strcmp(unavailable[i], name) == 0)
            return true;
    return find_function(name);
}

const char *aggregate_name(aggregate_kind kind)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (functions[i].kind == (kind == AGGREGATE_COUNT_ROWS ? AGGREGATE_COUNT : kind))
            return functions[i].name;
    UNREACHABLE();
}

static bool optional_equal(const expr *a, const expr *b)
{
    return a && b ? expr_equal(a, b) : a == b;
}

bool aggregate_calls_equal(const aggregate_call *a, const aggregate_call *b)
{
    return a->kind == b->kind && a->distinct == b->distinct && a->fraction == b->fraction &&
           a->descending == b->descending && optional_equal(a->argument, b->argument) &&
           optional_equal(a->filter, b->filter);
}

static bool check_form(planner *self, const aggregate_function *found, const ast_expr *syntax,
                       size_t count)
{
    if (found->within_group && (!syntax->within_group || count != 1 || syntax->order_count != 1))
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                      "%s is written %s(fraction) WITHIN GROUP (ORDER BY value)", found->name,
                      found->name);
    if (syntax->within_group && !found->within_group)
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                      "%s is not an ordered-set aggregate, so it cannot have WITHIN GROUP",
                      found->name);
    if (found->two_arguments && count != 2)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION, "%s takes two arguments: %s",
                      found->name, found->two_arguments);
    if (!found->two_arguments && count != 1)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION, "%s takes one argument%s",
                      found->name, found->kind == AGGREGATE_COUNT ? ", or *" : "");
    if (found->finish == pack_with_time && syntax->order_count > 0)
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                      "%s goes by its second argument, and takes no ORDER BY", found->name);
    return true;
}

/* The keys follow the `count` arguments. There is room for one more. */
static bool take_order(resolution *self, expr_list args, size_t count)
{
    self->order = ARENA_ARRAY(self->planner->memory, operand_order, self->order_count + 1);
    for (uint32_t i = 0; i < self->order_count; i++) {
        const ast_order *written = &self->syntax->order[i];
        const expr *key = args.items[count + i];
        if (self->syntax->distinct && !expr_equal(key, args.items[0]) &&
            !expr_equal(key, args.items[count - 1]))
            return refuse(self->planner, written->value->position, SQLSTATE_BAD_COLUMN_REFERENCE,
                          "in an aggregate with DISTINCT, ORDER BY expressions must appear in "
                          "argument list");
        self->order[i] = (operand_order){
            bind_settle(self->planner, key, TYPE(TYPE_TEXT), written->value->position),
            written->descending, written->nulls_first};
    }
    return true;
}

bool aggregate_resolve(planner *self, const ast_expr *syntax, expr_list args, aggregate_call *call)
{
    const aggregate_function *found = find_function(syntax->text);
    if (!found)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "the aggregate %s is not available in this version", syntax->text);
    if (syntax->star && found->kind == AGGREGATE_COUNT && !syntax->within_group) {
        call->kind = AGGREGATE_COUNT_ROWS;
        call->type = TYPE(TYPE_BIGINT);
        return true;
    }
    size_t count = args.count - syntax->order_count;
    resolution work = {self, syntax, .order_count = syntax->order_count, .call = call};
    if (!check_form(self, found, syntax, count) || !take_order(&work, args, count))
        return false;
    if (found->within_group || found->two_arguments)
        work.other = args.items[!found->within_group];
    call->kind = found->kind;
    call->argument =
        bind_settle(self, args.items[found->within_group], TYPE(found->literal), syntax->position);
    if (!call->argument)
        return false;
    call->type = TYPE(found->result(call->argument->type.id));
    if (call->type.id == TYPE_UNKNOWN)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION,
                      "function %s(%s) does not exist", found->name,
                      type_table[call->argument->type.id].name);
    return !found->finish || found->finish(&work);
}

const expr *aggregate_filtered_argument(const aggregate_call *call, arena *memory)
{
    if (!call->filter)
        return call->argument;
    const expr *counted = call->argument
                              ? call->argument
                              : expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = true}, memory);
    const expr *parts[] = {call->filter, counted, expr_constant(counted->type, VALUE_NULL, memory)};
    error impossible;
    const expr *result = expr_special(EXPR_CASE, parts, COUNT_OF(parts), memory, &impossible);
    ASSERT(result);
    return result;
}
