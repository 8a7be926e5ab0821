#include "sql/plan/time_gaps.h"

#include <math.h>
#include <strings.h>

#include "base/calendar.h"

/* Far enough below the range of 64 bits that sums of offsets do not come near it. */
#define MAX_OFFSET_US (DAY_US * 366 * 10000)
#define NO_COLUMN UINT32_MAX

/* One time column, less another, plus an offset. Either column may be missing. */
typedef struct {
    uint32_t plus, minus;
    time_range offset; /* more than one value if it has months */
} time_sum;

static const time_sum empty_sum = {NO_COLUMN, NO_COLUMN, {0, 0}};

static bool is_call(const expr *item, const char *name)
{
    return item->kind == EXPR_CALL && strcmp(expr_call_name(item), name) == 0;
}

static bool is_timestamp(const expr *item)
{
    return type_is_timestamp(item->type.id);
}

static bool add_interval(time_sum *sum, interval span, bool negated)
{
    const int128 months_us = (int128)span.months * DAY_US;
    const int128 rest_us = (int128)span.days * DAY_US + span.micros;
    const int128 least_us = rest_us + MIN(28 * months_us, 31 * months_us);
    const int128 most_us = rest_us + MAX(28 * months_us, 31 * months_us);
    if (least_us < -MAX_OFFSET_US || most_us > MAX_OFFSET_US)
        return false;
    const time_range added = {(int64_t)least_us, (int64_t)most_us};
    sum->offset = time_range_add(sum->offset, negated ? time_range_negate(added) : added);
    return true;
}

static bool add_to_sum(time_sum *sum, const expr *item, bool negated)
{
    if (!is_timestamp(item) && item->type.id != TYPE_INTERVAL)
        return false;
    if (item->kind == EXPR_CONSTANT)
        return !is_timestamp(item) && !item->constant.is_null &&
               add_interval(sum, item->constant.as_interval, negated);
    if (item->kind == EXPR_COLUMN) {
        uint32_t *place = negated ? &sum->minus : &sum->plus;
        const bool fits = is_timestamp(item) && *place == NO_COLUMN;
        *place = item->index;
        return fits;
    }
    /* Outside UTC a day has no fixed length. Inside, a cast changes no value. */
    if (item->zone)
        return false;
    if (is_call(item, "cast"))
        return is_timestamp(item) && add_to_sum(sum, item->args[0], negated);
    const bool subtracts = is_call(item, "-");
    return (subtracts || is_call(item, "+")) &&
           (item->arg_count == 1 || add_to_sum(sum, item->args[0], negated)) &&
           add_to_sum(sum, item->args[item->arg_count - 1], negated != subtracts);
}

/* What the left of each comparison less its right can be. */
static const struct {
    const char *name;
    time_range difference;
} comparisons[] = {
    {"=", {0, 0}},        {"<", {TIME_MIN, -1}}, {"<=", {TIME_MIN, 0}},
    {">", {1, TIME_MAX}}, {">=", {0, TIME_MAX}},
};

/* For `[abs](extract(epoch FROM span))` whose difference from a number is within *range: the span,
 * with *range set to what that can be, give or take rounding. Else NULL. */
static const expr *span_in_seconds(planner *self, const expr *seconds, const expr *number,
                                   time_range *range)
{
    const bool is_absolute = is_call(seconds, "abs");
    seconds = is_absolute ? seconds->args[0] : seconds;
    if (!(is_call(seconds, "extract") || is_call(seconds, "date_part")) ||
        seconds->args[0]->kind != EXPR_CONSTANT || seconds->args[1]->type.id != TYPE_INTERVAL)
        return NULL;
    const string *unit = &seconds->args[0]->constant.as_string;
    error ignored;
    number = expr_cast(number, TYPE(TYPE_DOUBLE), CAST_EXPLICIT, self->memory, &ignored);
    if (unit->size != strlen("epoch") || strncasecmp(unit->bytes, "epoch", unit->size) != 0 ||
        !number || number->kind != EXPR_CONSTANT || number->constant.is_null)
        return NULL;
    const double length_us = number->constant.as_float * SECOND_US;
    if (!(fabs(length_us) < 0x1p52))
        return NULL;
    *range = time_range_add(*range, (time_range){(int64_t)length_us - 1, (int64_t)length_us + 1});
    if (is_absolute)
        range->least_us = time_range_negate(*range).least_us;
    return seconds->args[1];
}

bool term_compares_times(planner *self, const expr *term, time_comparison *out)
{
    size_t at = 0;
    while (at < COUNT_OF(comparisons) && !is_call(term, comparisons[at].name))
        at++;
    if (at == COUNT_OF(comparisons))
        return false;
    const bool is_flipped = term->args[0]->kind == EXPR_CONSTANT;
    const expr *first = term->args[is_flipped], *second = term->args[!is_flipped];
    time_range range = comparisons[at].difference;
    range = is_flipped ? time_range_negate(range) : range;

    time_sum sum = empty_sum;
    const expr *span = span_in_seconds(self, first, second, &range);
    if (span ? !add_to_sum(&sum, span, false)
             : !add_to_sum(&sum, first, false) || !add_to_sum(&sum, second, true))
        return false;
    if (sum.plus == NO_COLUMN || sum.minus == NO_COLUMN)
        return false;
    range = time_range_add(range, time_range_negate(sum.offset));
    *out = (time_comparison){.from = MIN(sum.plus, sum.minus),
                             .to = MAX(sum.plus, sum.minus),
                             .gap = sum.plus > sum.minus ? range : time_range_negate(range),
                             .says_all = !span && sum.offset.least_us == sum.offset.most_us};
    return true;
}

static time_range gap_in_project(const plan_node *node, uint32_t from, uint32_t to)
{
    time_sum sum = empty_sum;
    const expr *const *columns = node->project.columns.items;
    if (!is_timestamp(columns[to]) || !is_timestamp(columns[from]) ||
        !add_to_sum(&sum, columns[to], false) || !add_to_sum(&sum, columns[from], true) ||
        sum.plus == NO_COLUMN || sum.minus == NO_COLUMN)
        return ANY_GAP;
    return time_range_add(node_time_gap(node->input, sum.minus, sum.plus), sum.offset);
}

/* What a window's end less its start can be. */
static time_range window_length(const window_spec *window)
{
    if (window->shape == WINDOW_SESSION)
        return (time_range){1, TIME_MAX};
    if (window->shape == WINDOW_HOP && !window_follows_calendar(window))
        return (time_range){window->size_us, window->size_us};
    return (time_range){1, window->size_us + (window->zone ? DAY_US : 0)};
}

static time_range gap_in_window(const plan_node *node, uint32_t from, uint32_t to)
{
    const uint32_t start = node->input->schema.count;
    const time_range length = window_length(&node->window);
    if (to < start)
        return node_time_gap(node->input, from, to);
    if (!type_is_timestamp(node->schema.fields[to].type.id))
        return ANY_GAP;
    if (from == start)
        return length;
    const time_range from_time =
        to == start ? time_range_negate((time_range){0, time_add(length.most_us, -1)})
                    : (time_range){1, length.most_us};
    return time_range_add(node_time_gap(node->input, from, node->window.time_column), from_time);
}

static time_range gap_in_aggregate(const plan_node *node, uint32_t from, uint32_t to)
{
    const expr_list keys = node->aggregate.keys;
    if (node->aggregate.windowed && from == keys.count && to == from + 1)
        return window_length(&node->aggregate.window);
    if (to >= keys.count || keys.items[from]->kind != EXPR_COLUMN ||
        keys.items[to]->kind != EXPR_COLUMN)
        return ANY_GAP;
    return node_time_gap(node->input, keys.items[from]->index, keys.items[to]->index);
}

/* A view keeps no more of its windows than the lags of their bounds, which differ by the longest
 * unless the windows follow a calendar. A view could give other columns those names, so a join
 * checks each row against what it has assumed. */
static time_range gap_in_scan(const plan_node *node, uint32_t from, uint32_t to)
{
    const field *start = &node->schema.fields[from], *end = &node->schema.fields[to];
    if (strcmp(start->name, "window_end") == 0 && strcmp(end->name, "window_start") == 0)
        return time_range_negate(gap_in_scan(node, to, from));
    if (strcmp(start->name, "window_start") != 0 || strcmp(end->name, "window_end") != 0 ||
        !start->is_event_time || !end->is_event_time ||
        start->time_lag_us <= end->time_lag_us - UNEVEN_END_LAG_US)
        return ANY_GAP;
    return (time_range){0, start->time_lag_us - end->time_lag_us};
}

/* The column of an input that a column of a stream join copies. */
static operand_place place_in_join(const plan_node *node, uint32_t index)
{
    const stream_join *settings = node->special.settings;
    const plan_node *inputs[] = {node->input, node->right};
    for (uint32_t side = 0; side < 2; side++) {
        index += node->special.sides[side].operands;
        if (index < inputs[side]->schema.count)
            return (operand_place){side, index};
        index -= inputs[side]->schema.count;
    }
    return settings->times.items[index];
}

static time_range gap_in_stream_join(const plan_node *node, operand_place from, operand_place to)
{
    const stream_join *settings = node->special.settings;
    if (from.side == to.side)
        return node_time_gap(from.side ? node->right : node->input, from.operand, to.operand);
    if (from.side > to.side)
        return time_range_negate(gap_in_stream_join(node, to, from));
    return time_range_add(
        time_range_add(node_time_gap(node->input, from.operand, 0), settings->band),
        node_time_gap(node->right, 0, to.operand));
}

time_range node_time_gap(const plan_node *node, uint32_t from, uint32_t to)
{
    if (from == to)
        return (time_range){0, 0};
    if (from > to)
        return time_range_negate(node_time_gap(node, to, from));
    if (!node->input)
        return node->kind == PLAN_SCAN ? gap_in_scan(node, from, to) : ANY_GAP;
    const uint32_t width = node->input->schema.count;
    switch (node->kind) {
    case PLAN_FILTER:
        return node_time_gap(node->input, from, to);
    case PLAN_PROJECT:
        return gap_in_project(node, from, to);
    case PLAN_WINDOW:
        return gap_in_window(node, from, to);
    case PLAN_AGGREGATE:
        return gap_in_aggregate(node, from, to);
    case PLAN_LOOKUP:
        return to < width ? node_time_gap(node->input, from, to) : ANY_GAP;
    case PLAN_JOIN:
        if (to < width)
            return node_time_gap(node->input, from, to);
        return from >= width ? node_time_gap(node->right, from - width, to - width) : ANY_GAP;
    case PLAN_SPECIAL:
        return node->special.kind == &stream_join_kind
                   ? gap_in_stream_join(node, place_in_join(node, from), place_in_join(node, to))
                   : ANY_GAP;
    default:
        return ANY_GAP;
    }
}

const plan_node *node_column_origin(const plan_node *node, uint32_t *index)
{
    while (node->input) {
        const uint32_t width = node->input->schema.count;
        if (node->kind == PLAN_SPECIAL && node->special.kind == &stream_join_kind) {
            const operand_place place = place_in_join(node, *index);
            *index = place.operand;
            node = place.side ? node->right : node->input;
            continue;
        }
        if (node->kind == PLAN_JOIN && *index >= width) {
            *index -= width;
            node = node->right;
            continue;
        }
        if (node->kind == PLAN_PROJECT && node->project.columns.items[*index]->kind == EXPR_COLUMN)
            *index = node->project.columns.items[*index]->index;
        else if (node->kind != PLAN_FILTER && node->kind != PLAN_JOIN &&
                 !((node->kind == PLAN_WINDOW || node->kind == PLAN_LOOKUP) && *index < width))
            return node;
        node = node->input;
    }
    return node;
}
