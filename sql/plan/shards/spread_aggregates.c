/* An aggregate whose groups lie in several shards. Where its calls allow, each shard first sums its
 * own rows up, and what moves is those partial results. */
#include "base/calendar.h"
#include "sql/plan/nodes.h"
#include "sql/plan/shards/spread.h"
#include "sql/plan/terms.h"

/* The two aggregates, and the projection that gives the calls' results from the second. */
typedef struct {
    planner *planner;
    plan_node partial, merging;
    uint32_t first_partial, first_merged; /* the columns at which their calls start */
    expr_list results;
} halves;

static bool has_halves(const aggregate_call *call)
{
    switch (call->kind) {
    case AGGREGATE_COUNT_ROWS:
    case AGGREGATE_COUNT:
    case AGGREGATE_SUM:
    case AGGREGATE_AVG:
        return !call->distinct;
    case AGGREGATE_MIN:
    case AGGREGATE_MAX:
    case AGGREGATE_BOOL_AND:
    case AGGREGATE_BOOL_OR:
    case AGGREGATE_FIRST:
    case AGGREGATE_LAST:
        return true;
    default:
        return false;
    }
}

/* Adds a call to each half, and returns the second one's result. */
static const expr *add_calls(halves *self, aggregate_call partial, aggregate_kind merge,
                             sql_type type)
{
    arena *memory = self->planner->memory;
    const uint32_t number = (uint32_t)self->partial.aggregate.calls.count;
    const aggregate_call merging = {
        .kind = merge,
        .argument = expr_column(self->first_partial + number, partial.type, memory),
        .type = type};
    ARENA_PUSH(memory, self->partial.aggregate.calls, partial);
    ARENA_PUSH(memory, self->merging.aggregate.calls, merging);
    return expr_column(self->first_merged + number, type, memory);
}

static aggregate_call recast(aggregate_call call, aggregate_kind kind, sql_type type)
{
    call.kind = kind;
    call.type = type;
    return call;
}

static const expr *split_count(halves *self, aggregate_call call)
{
    planner *owner = self->planner;
    const expr *choices[] = {add_calls(self, call, AGGREGATE_SUM, call.type),
                             expr_constant(call.type, (value){.as_int = 0}, owner->memory)};
    return expr_special(EXPR_COALESCE, choices, COUNT_OF(choices), owner->memory, owner->err);
}

/* The type in which a shard's sum loses nothing. */
static sql_type partial_sum_type(const aggregate_call *call)
{
    const type_id given = call->argument->type.id;
    return TYPE(given == TYPE_SMALLINT || given == TYPE_INTEGER ? TYPE_BIGINT
                : given == TYPE_BIGINT                          ? TYPE_NUMERIC
                : given == TYPE_REAL                            ? TYPE_DOUBLE
                                                                : given);
}

static const expr *split_average(halves *self, aggregate_call call)
{
    planner *owner = self->planner;
    const sql_type bigint = TYPE(TYPE_BIGINT);
    const sql_type divisor = TYPE(call.type.id == TYPE_NUMERIC ? TYPE_NUMERIC : TYPE_DOUBLE);
    const expr *sum = add_calls(self, recast(call, AGGREGATE_SUM, partial_sum_type(&call)),
                                AGGREGATE_SUM, call.type);
    const expr *count =
        add_calls(self, recast(call, AGGREGATE_COUNT, bigint), AGGREGATE_SUM, bigint);
    const expr *sides[] = {sum,
                           expr_cast(count, divisor, CAST_IMPLICIT, owner->memory, owner->err)};
    return expr_call("/", sides, COUNT_OF(sides), owner->memory, owner->err);
}

static const expr *split_call(halves *self, aggregate_call call)
{
    switch (call.kind) {
    case AGGREGATE_COUNT_ROWS:
    case AGGREGATE_COUNT:
        return split_count(self, call);
    case AGGREGATE_SUM:
        return add_calls(self, recast(call, call.kind, partial_sum_type(&call)), call.kind,
                         call.type);
    case AGGREGATE_AVG:
        return split_average(self, call);
    case AGGREGATE_FIRST:
    case AGGREGATE_LAST: {
        /* Their argument is the value behind its time, as bytes that sort by that. */
        const aggregate_kind end = call.kind == AGGREGATE_FIRST ? AGGREGATE_MIN : AGGREGATE_MAX;
        return add_calls(self, recast(call, end, call.argument->type), call.kind, call.type);
    }
    default:
        return add_calls(self, call, call.kind, call.type);
    }
}

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* The start of the longest stretch around a row's time that no window's edge cuts. */
static const expr *pane_of(planner *owner, const plan_node *node)
{
    const window_spec *window = &node->aggregate.window;
    const sql_type type = node->input->schema.fields[window->time_column].type;
    const value length = {.as_interval.micros =
                              greatest_common_divisor(window->size_us, window->slide_us)};
    const expr *arguments[] = {expr_constant(TYPE(TYPE_INTERVAL), length, owner->memory),
                               expr_column(window->time_column, type, owner->memory),
                               expr_constant(TYPE(type.id), (value){.as_int = 0}, owner->memory)};
    return expr_call("date_bin", arguments, COUNT_OF(arguments), owner->memory, owner->err);
}

typedef enum {
    SPLIT_NEVER,
    SPLIT_WHOLE,      /* each shard runs the aggregate as it is, windows too */
    SPLIT_EACH_BATCH, /* a shard keeps nothing, and windows are closed after the move */
} split_method;

static split_method choose_method(const distribution *self, const plan_node *node)
{
    const window_spec *window = &node->aggregate.window;
    VECTOR_EACH (call, node->aggregate.calls)
        if (!has_halves(call))
            return SPLIT_NEVER;
    if (!node->aggregate.windowed)
        return !self->source->continuous || node->input->retracts ? SPLIT_WHOLE : SPLIT_EACH_BATCH;
    if (window->shape == WINDOW_SESSION || window_closes_by_rows(window) || window->timeout_us)
        return SPLIT_NEVER;
    if (!self->source->continuous ||
        (window->closing == CLOSE_BY_ARRIVAL && node->aggregate.emit == EMIT_CHANGES))
        return SPLIT_WHOLE;
    const type_id time = node->input->schema.fields[window->time_column].type.id;
    return window->closing == CLOSE_BY_WATERMARK && type_is_timestamp(time) &&
                   !window_follows_calendar(window) && !node->input->retracts
               ? SPLIT_EACH_BATCH
               : SPLIT_NEVER;
}

static halves make_halves(planner *owner, const plan_node *node, split_method method)
{
    const uint32_t before_calls = node->schema.count - (uint32_t)node->aggregate.calls.count;
    halves self = {.planner = owner,
                   .partial = *node,
                   .merging = *node,
                   .first_partial = before_calls,
                   .first_merged = before_calls,
                   .results =
                       terms_columns(owner, &(schema){node->schema.fields, before_calls}, 0)};
    memset(&self.partial.aggregate.calls, 0, sizeof self.partial.aggregate.calls);
    memset(&self.merging.aggregate.calls, 0, sizeof self.merging.aggregate.calls);
    self.partial.aggregate.keys = self.merging.aggregate.keys = (expr_list){0};
    terms_append(owner, &self.partial.aggregate.keys, node->aggregate.keys);
    terms_append(owner, &self.merging.aggregate.keys, self.results);
    if (method == SPLIT_WHOLE) {
        self.merging.aggregate.windowed = false;
        self.merging.aggregate.allowed_lateness_us = 0;
    } else {
        self.partial =
            (plan_node){.kind = PLAN_AGGREGATE,
                        .input = node->input,
                        .aggregate = {self.partial.aggregate.keys, .emit = EMIT_EACH_BATCH}};
        self.merging.aggregate.keys.count = node->aggregate.keys.count;
        self.merging.aggregate.window.time_column = (uint32_t)node->aggregate.keys.count;
        if (node->aggregate.windowed)
            ARENA_PUSH(owner->memory, self.partial.aggregate.keys, pane_of(owner, node));
        self.first_partial = (uint32_t)self.partial.aggregate.keys.count;
    }
    VECTOR_EACH (call, node->aggregate.calls)
        ARENA_PUSH(owner->memory, self.results, split_call(&self, *call));
    return self;
}

/* `moved_by` are the keys that the rows were moved by just now, if they were. */
static spread group_rows(distribution *self, spread rows, plan_node *node, expr_list moved_by)
{
    spread result = spread_under(self, rows, node);
    for (uint32_t at = 0; at < node->aggregate.keys.count; at++)
        result.parts[at] = rows.group.count && at < moved_by.count
                               ? at
                               : spread_part_of(rows, node->aggregate.keys.items[at]);
    result.may_overtake = false;
    return result;
}

static spread aggregate_in_halves(distribution *self, spread rows, const plan_node *node,
                                  split_method method)
{
    planner *owner = &self->base;
    halves both = make_halves(owner, node, method);
    plan_node *partial = node_make(owner, both.partial);
    if (method == SPLIT_EACH_BATCH && node->aggregate.windowed) {
        field *pane = &partial->schema.fields[node->aggregate.keys.count];
        pane->name = node->input->schema.fields[node->aggregate.window.time_column].name;
        pane->is_event_time = true;
    }
    expr_list keys = both.merging.aggregate.keys;
    keys.count = node->aggregate.keys.count;
    rows = spread_under(self, rows, partial);
    rows = spread_move(self, rows, spread_destination(self, rows, keys), keys);

    both.merging.input = rows.node;
    rows = group_rows(self, rows, node_make(owner, both.merging), keys);
    plan_node *results = node_project(owner, rows.node, both.results);
    results->schema = node->schema;
    spread result = spread_under(self, rows, results);
    memcpy(result.parts, rows.parts, keys.count * sizeof *rows.parts);
    return result;
}

spread spread_aggregate(distribution *self, plan_node *node)
{
    spread rows = spread_of(self, node->input);
    const expr_list keys = node->aggregate.keys;
    const bool stays = spread_is_by(rows, keys);
    const split_method method =
        stays || !rows.group.count ? SPLIT_NEVER : choose_method(self, node);
    if (method == SPLIT_NEVER)
        rows = spread_by(self, rows, keys);
    if (self->source->continuous && node->aggregate.windowed && rows.has_moved &&
        node->aggregate.window.closing == CLOSE_BY_ARRIVAL)
        spread_refuse_arrival(self, node, "these windows close");
    return method == SPLIT_NEVER ? group_rows(self, rows, node, stays ? (expr_list){0} : keys)
                                 : aggregate_in_halves(self, rows, node, method);
}
