/* Chooses how a window's functions run, and what the node then promises. */
#include "sql/plan/special/over.h"

#include <inttypes.h>

#include "base/calendar.h"
#include "base/value_text.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

/* Far below the range of timestamps, so that sums with watermarks do not overflow. */
#define MAX_AHEAD_US (36600 * DAY_US)

/* The longest that the offset can be: a month counts as 30 days, and may have 31 or 28. */
static int64_t longest_us(const frame_bound *bound)
{
    interval span = bound->offset.as_interval;
    int128 spare_days = span.months < 0 ? -2 * (int128)span.months : span.months;
    return (int64_t)MIN(interval_length_us(span) + spare_days * DAY_US, TIME_MAX);
}

int64_t over_time_ahead_us(const over_settings *self)
{
    int64_t ahead_us = 0;
    VECTOR_EACH (call, self->calls)
        if (call->end.kind == BOUND_RANGE && !call->end.precedes)
            ahead_us = MAX(ahead_us, longest_us(&call->end));
    return MIN(ahead_us, MAX_AHEAD_US);
}

int64_t over_time_behind_us(const over_settings *self)
{
    int64_t behind_us = 0;
    VECTOR_EACH (call, self->calls) {
        if (call->start.kind == BOUND_NONE || call->start.kind == BOUND_ROWS)
            return TIME_MAX;
        if (call->start.kind == BOUND_RANGE && call->start.precedes)
            behind_us = MAX(behind_us, longest_us(&call->start));
    }
    return behind_us;
}

int64_t over_rows_ahead(const over_settings *self)
{
    int64_t ahead = 0;
    VECTOR_EACH (call, self->calls)
        if (call->end.kind == BOUND_ROWS)
            ahead = MAX(ahead, call->end.rows);
    return ahead;
}

/* The node that makes a column which reaches `node` unchanged, and its number there. */
static const plan_node *origin_of(const plan_node *node, uint32_t *index)
{
    for (;;) {
        const plan_node *next = node->input;
        if (node->kind == PLAN_PROJECT) {
            const expr *item = node->project.columns.items[*index];
            if (item->kind != EXPR_COLUMN)
                return node;
            *index = item->index;
        } else if (node->kind == PLAN_JOIN) {
            if (*index >= next->schema.count) {
                *index -= next->schema.count;
                next = node->right;
            }
        } else if (node->kind == PLAN_SPECIAL && node->special.kind == &over_special) {
            const over_settings *settings = over_settings_of(node);
            *index += node->special.sides[0].operands;
            if (settings->mode != OVER_BY_ARRIVAL || over_rows_ahead(settings) > 0 ||
                *index >= next->schema.count)
                return node;
        } else if (node->kind != PLAN_FILTER &&
                   ((node->kind != PLAN_WINDOW && node->kind != PLAN_LOOKUP) ||
                    *index >= next->schema.count)) {
            return node;
        }
        node = next;
    }
}

static bool is_ordered_by_arrival(const planner *self, const plan_node *node)
{
    const sort_key_list *order = &over_settings_of(node)->order;
    if (order->count != 1 || order->items[0].descending)
        return order->count == 0;
    uint32_t index = order->items[0].column;
    const plan_node *origin = origin_of(node->input, &index);
    return origin->kind == PLAN_SCAN &&
           self->sources.items[origin->scan.input].input.schema.fields[index].id ==
               COLUMN_ID_ARRIVED;
}

static bool is_ordered_by_time(const plan_node *node)
{
    const sort_key_list *order = &over_settings_of(node)->order;
    return order->count > 0 && !order->items[0].descending &&
           node->input->schema.fields[order->items[0].column].is_event_time;
}

/* Whether every event time that the node carries is bounded by its output's watermark. */
static bool keeps_event_times(const planner *self, const plan_node *node)
{
    const over_settings *settings = over_settings_of(node);
    if (over_rows_ahead(settings) > 0)
        return false;
    for (uint32_t i = 0; i < settings->partition_keys; i++)
        if (node->input->schema.fields[i].is_event_time)
            return false;
    if (is_ordered_by_arrival(self, node))
        return true;
    uint32_t times = 0;
    for (uint32_t i = node->special.sides[0].operands; i < node->input->schema.count; i++)
        times += node->input->schema.fields[i].is_event_time;
    return times == 1 && is_ordered_by_time(node);
}

static void describe_output(planner *self, plan_node *node)
{
    const over_settings *settings = over_settings_of(node);
    schema *added = &node->special.added;
    *added = (schema){
        ARENA_ARRAY(self->memory, field, settings->copies.count + settings->calls.count), 0};
    VECTOR_EACH (operand, settings->copies)
        added->fields[added->count++] = node->input->schema.fields[*operand];
    VECTOR_EACH (call, settings->calls)
        added->fields[added->count++] = (field){.name = call->name, .type = call->type};
}

plan_node *over_node(planner *self, plan_node *input, uint32_t operands, over_settings *settings,
                     int position)
{
    plan_node shape = {.kind = PLAN_SPECIAL,
                       .input = input,
                       .position = position,
                       .special = {.kind = &over_special, .settings = settings, .keeps_key = true}};
    shape.special.sides[0].operands = operands;
    shape.special.sides[0].keeps_event_time = keeps_event_times(self, &shape);
    describe_output(self, &shape);
    return node_make(self, shape);
}

static void find_closing_keys(planner *self, plan_node *node)
{
    over_settings *settings = over_settings_of(node);
    for (uint32_t key = 0; key < settings->partition_keys; key++) {
        const field *time = &node->input->schema.fields[key];
        if (!time->is_event_time)
            continue;
        uint32_t index = key;
        const plan_node *origin = origin_of(node->input, &index);
        if (origin->kind == PLAN_WINDOW)
            node->special.closes = &origin->window;
        /* A row may still come at the watermark itself, but not in a window that ends there. */
        int64_t delay_us = time->time_lag_us + (origin->kind != PLAN_WINDOW);
        int64_t lag_us = origin->kind == PLAN_AGGREGATE ? 0 : time->time_lag_us;
        settings->time_lag_us =
            settings->closing.count ? MIN(settings->time_lag_us, lag_us) : lag_us;
        ARENA_PUSH(self->memory, settings->closing, (closing_key){key, delay_us});
    }
}

/* The first call that could never be answered for a stream in that order, or NULL. */
static const over_call *endless_call(const over_settings *settings, bool by_arrival)
{
    VECTOR_EACH (call, settings->calls)
        if (call->end.kind == BOUND_NONE ||
            (by_arrival && call->end.kind == BOUND_RANGE && !call->end.precedes))
            return call;
    return NULL;
}

static plan_node *refuse_stream(planner *self, const plan_node *node, const over_call *endless)
{
    const char *changes = self->view ? "use CREATE CTABLE" : "add EMIT CHANGES";
    const char *code = self->view ? SQLSTATE_BAD_DEFINITION : SQLSTATE_UNSUPPORTED;
    if (endless)
        return refuse(self, node->position, code,
                      "%s would wait for rows without end; end its frame sooner, as with ROWS "
                      "UNBOUNDED PRECEDING, add the window_end of TUMBLE or HOP to PARTITION BY, "
                      "or %s",
                      endless->name, changes);
    return refuse(self, node->position, code,
                  "in this order a later event can change earlier results; ORDER BY an event-time "
                  "column or _arrived, ascending, add the window_end of TUMBLE or HOP to PARTITION "
                  "BY, or %s",
                  changes);
}

static bool choose_mode(planner *self, plan_node *node)
{
    over_settings *settings = over_settings_of(node);
    settings->mode = OVER_CHANGES;
    if (!node_is_stream(self, node->input))
        return true;
    find_closing_keys(self, node);
    bool appends = self->mode == RUN_INSERTS;
    if (settings->closing.count || (!appends && settings->limit != OVER_NO_LIMIT)) {
        settings->mode = appends ? OVER_CLOSED : OVER_CHANGES;
        return true;
    }
    bool by_arrival = is_ordered_by_arrival(self, node);
    const over_call *endless = endless_call(settings, by_arrival);
    if (endless || !(by_arrival || is_ordered_by_time(node)))
        return !appends || refuse_stream(self, node, endless);
    settings->mode = by_arrival ? OVER_BY_ARRIVAL : OVER_BY_TIME;
    if (!by_arrival)
        settings->time_lag_us = node->input->schema.fields[settings->partition_keys].time_lag_us;
    /* Events that arrive together do not wait for each other. */
    VECTOR_EACH (call, settings->calls)
        if (by_arrival && call->end.kind == BOUND_PEERS)
            call->end = (frame_bound){.kind = BOUND_ROWS};
    return true;
}

/* Gives the columns that the node had, with its `copies` in place of the carried ones. */
static plan_node *with_copies(planner *self, plan_node *node)
{
    const over_settings *settings = over_settings_of(node);
    describe_output(self, node);
    node_derive(self, node, 0);
    const uint32_t operands = node->special.sides[0].operands;
    const uint32_t carried = node->input->schema.count - operands;
    const expr **inputs = node->input->project.columns.items;
    expr_list given = node_columns(self, node), columns = {0};
    for (uint32_t i = 0; i < given.count; i++) {
        const expr *chosen = given.items[i];
        for (size_t copy = 0; i < carried && copy < settings->copies.count; copy++)
            if (expr_equal(inputs[operands + i], inputs[settings->copies.items[copy]]))
                chosen = given.items[carried + copy];
        if (i < carried || i >= carried + settings->copies.count)
            ARENA_PUSH(self->memory, columns, chosen);
    }
    return node_project(self, node, columns);
}

/* A stream's rows are numbered as they come, so there top-N is only a filter. */
static plan_node *filter_by_number(planner *self, plan_node *node, int64_t limit)
{
    const expr *args[] = {expr_column(node->schema.count - 1, TYPE(TYPE_BIGINT), self->memory),
                          expr_constant(TYPE(TYPE_BIGINT), (value){.as_int = limit}, self->memory)};
    const expr *term = expr_call("<=", args, COUNT_OF(args), self->memory, self->err);
    return term ? node_filter(self, node, terms_of(self, term)) : NULL;
}

static plan_node *continue_over(planner *self, plan_node *node)
{
    over_settings *settings = over_settings_of(node);
    if (!choose_mode(self, node))
        return NULL;
    bool in_order = settings->mode == OVER_BY_TIME || settings->mode == OVER_BY_ARRIVAL;
    bool keeps_times = in_order && keeps_event_times(self, node);
    node->retracts = settings->mode == OVER_CHANGES;
    node->special.sides[0].keeps_event_time = keeps_times;
    VECTOR_EACH (key, settings->closing)
        if (settings->mode == OVER_CLOSED)
            ARENA_PUSH(self->memory, settings->copies, key->operand);
    if (settings->mode == OVER_BY_TIME && !keeps_times && over_rows_ahead(settings) == 0)
        ARENA_PUSH(self->memory, settings->copies, settings->partition_keys);
    node_derive(self, node, 0);
    if (settings->copies.count)
        node = with_copies(self, node);
    int64_t limit = settings->limit;
    if (!in_order || limit == OVER_NO_LIMIT)
        return node;
    settings->limit = OVER_NO_LIMIT;
    return filter_by_number(self, node, limit);
}

/* What tells the rows of top-N apart depends on whether their numbers are given. */
static void drop_unread(planner *self, plan_node *node, bool *read)
{
    over_settings *settings = over_settings_of(node);
    memset(read, true, settings->copies.count);
    read += settings->copies.count;
    size_t kept = 0;
    for (size_t i = 0; i < settings->calls.count; i++) {
        /* Over a stream, the calls decide when rows are given. */
        read[i] |= settings->mode == OVER_BY_TIME || settings->mode == OVER_BY_ARRIVAL;
        if (read[i])
            settings->calls.items[kept++] = settings->calls.items[i];
    }
    settings->calls.count = kept;
    describe_output(self, node);
    if (settings->limit == OVER_NO_LIMIT || settings->keeps_ties)
        return;
    bool is_single = settings->limit - settings->offset == 1;
    if (!is_single && kept == 0)
        return;
    node->special.keeps_key = false;
    node->special.has_key = true;
    node->special.key_operands = settings->partition_keys;
    if (!is_single)
        ARENA_PUSH(self->memory, node->special.key_columns, settings->copies.count);
}

static int64_t closing_watermark(const plan_node *node, int64_t watermark_us)
{
    const over_settings *settings = over_settings_of(node);
    int64_t delay_us = MAX(settings->time_lag_us, 0), result_us;
    if (settings->mode == OVER_BY_TIME)
        delay_us += over_time_ahead_us(settings);
    return __builtin_add_overflow(watermark_us, delay_us, &result_us) ? TIME_MAX : result_us;
}

static void explain_bound(const frame_bound *bound, type_id key, const char *edge, buffer *line)
{
    if (bound->kind == BOUND_NONE) {
        buffer_append_string(line, edge);
    } else if (bound->kind == BOUND_PEERS) {
        buffer_append_string(line, "peers");
    } else if (bound->kind == BOUND_ROWS) {
        buffer_printf(line, bound->rows ? "row %+" PRId64 : "this row", bound->rows);
    } else {
        buffer_append_string(line, bound->precedes ? "-" : "+");
        value_format(key >= TYPE_DATE   ? TYPE_INTERVAL
                     : key == TYPE_REAL ? TYPE_DOUBLE
                                        : key,
                     &bound->offset, line);
    }
}

static void explain_call(const plan_node *node, const over_call *call, buffer *line)
{
    const over_settings *settings = over_settings_of(node);
    const field *inputs = node->input->schema.fields;
    buffer_printf(line, "%s(%s)", call->name,
                  call->argument == OVER_NO_OPERAND ? "" : inputs[call->argument].name);
    if (call->function < OVER_NTH_VALUE)
        return;
    type_id key = settings->order.count ? inputs[settings->partition_keys].type.id : TYPE_UNKNOWN;
    buffer_append_string(line, " from ");
    explain_bound(&call->start, key, "the start", line);
    buffer_append_string(line, " to ");
    explain_bound(&call->end, key, "the end", line);
}

static void explain_over(const plan_node *node, buffer *line)
{
    static const char *const modes[] = {[OVER_AT_END] = "",
                                        [OVER_CLOSED] = " emitting closed windows",
                                        [OVER_CHANGES] = " emitting changes",
                                        [OVER_BY_TIME] = " behind the watermark",
                                        [OVER_BY_ARRIVAL] = " in order of arrival"};
    const over_settings *settings = over_settings_of(node);
    const field *inputs = node->input->schema.fields;
    if (settings->limit == OVER_NO_LIMIT)
        buffer_append_string(line, "Over");
    else
        buffer_printf(line, "Top %" PRId64 "%s", settings->limit,
                      settings->keeps_ties ? " with ties" : "");
    if (settings->offset)
        buffer_printf(line, " after %" PRId64, settings->offset);
    for (uint32_t i = 0; i < settings->partition_keys; i++)
        buffer_printf(line, "%s%s", i ? ", " : " of each ", inputs[i].name);
    VECTOR_EACH (key, settings->order) {
        buffer_printf(line, "%s%s%s", key == settings->order.items ? " by " : ", ",
                      inputs[key->column].name, key->descending ? " DESC" : "");
        if (key->nulls_first != key->descending)
            buffer_append_string(line, key->nulls_first ? " NULLS FIRST" : " NULLS LAST");
    }
    buffer_append_string(line, modes[settings->mode]);
    VECTOR_EACH (call, settings->calls) {
        buffer_append_string(line, call == settings->calls.items ? ": " : ", ");
        explain_call(node, call, line);
    }
}

const special_kind over_special = {.explain = explain_over,
                                   .make_continuous = continue_over,
                                   .closing_watermark = closing_watermark,
                                   .drop_unread = drop_unread};
