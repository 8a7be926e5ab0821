#include "sql/plan/aggregates.h"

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

typedef struct {
    const char *name;
    aggregate_kind kind;
    type_id literal; /* what a quoted literal is taken for */
    result_rule *result;
} aggregate_function;

static const aggregate_function functions[] = {
    {"count", AGGREGATE_COUNT, TYPE_TEXT, count_type},
    {"sum", AGGREGATE_SUM, TYPE_NUMERIC, sum_type},
    {"avg", AGGREGATE_AVG, TYPE_NUMERIC, average_type},
    {"min", AGGREGATE_MIN, TYPE_TEXT, extreme_type},
    {"max", AGGREGATE_MAX, TYPE_TEXT, extreme_type},
    {"bool_and", AGGREGATE_BOOL_AND, TYPE_BOOLEAN, logic_type},
    {"every", AGGREGATE_BOOL_AND, TYPE_BOOLEAN, logic_type},
    {"bool_or", AGGREGATE_BOOL_OR, TYPE_BOOLEAN, logic_type},
};

static const char *const unavailable[] = {
    "array_agg",       "bit_and",         "bit_or",     "corr",     "covar_pop",
    "covar_samp",      "json_agg",        "jsonb_agg",  "mode",     "jsonb_object_agg",
    "percentile_cont", "percentile_disc", "regr_slope", "stddev",   "stddev_pop",
    "stddev_samp",     "string_agg",      "var_pop",    "var_samp", "variance",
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

bool aggregate_resolve(planner *self, const ast_expr *syntax, expr_list args, aggregate_call *call)
{
    const aggregate_function *found = find_function(syntax->text);
    if (!found)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "the aggregate %s is not available in this version", syntax->text);
    if (syntax->star && found->kind == AGGREGATE_COUNT) {
        call->kind = AGGREGATE_COUNT_ROWS;
        call->type = TYPE(TYPE_BIGINT);
        return true;
    }
    if (args.count != 1)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION, "%s takes one argument%s",
                      found->name, found->kind == AGGREGATE_COUNT ? ", or *" : "");
    call->kind = found->kind;
    call->argument = bind_settle(self, args.items[0], TYPE(found->literal), syntax->position);
    if (!call->argument)
        return false;
    call->type = TYPE(found->result(call->argument->type.id));
    if (call->type.id == TYPE_UNKNOWN)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION,
                      "function %s(%s) does not exist", found->name,
                      type_table[call->argument->type.id].name);
    return true;
}
