/* Which rows each special operator needs to see together. */
#include "sql/plan/nodes.h"
#include "sql/plan/periods/period_windows.h"
#include "sql/plan/periods/steps.h"
#include "sql/plan/shards/spread.h"
#include "sql/plan/special/asof_join.h"
#include "sql/plan/special/expand.h"
#include "sql/plan/special/over.h"
#include "sql/plan/special/recognize.h"
#include "sql/plan/special/sets.h"
#include "sql/plan/special/stream_join.h"
#include "sql/plan/special/stream_operators.h"
#include "sql/plan/special/window_numbers.h"

/* Its keys are `count` operands from `first` on, of each input. With none it needs all rows. */
typedef struct {
    bool is_stateless;
    uint32_t first, count;
    join_kind kind;       /* JOIN_LEFT if what a left row gives depends on all the right rows */
    const char *by_clock; /* says what it is, if it goes by the clock */
    const char *in_order; /* the same, if it takes its rows to come in the order of _arrived */
} needs;

static needs needs_of_stream_join(const stream_join *join)
{
    const bool takes_nearest = join->method == STREAM_JOIN_AS_OF;
    return (needs){
        .first = 1, .count = join->key_count, .kind = takes_nearest ? JOIN_LEFT : join->kind};
}

static needs needs_of_over(const over_settings *over)
{
    const bool is_ordered = over->mode == OVER_BY_ARRIVAL && over->order.count > 0;
    return (needs){.count = over->partition_keys, .in_order = is_ordered ? "this OVER goes" : NULL};
}

static needs needs_of_pattern(const recognition *pattern)
{
    const bool is_ordered = pattern->ordering == ORDERED_BY_ARRIVAL;
    return (needs){.count = pattern->key_count,
                   .in_order = is_ordered ? "this MATCH_RECOGNIZE goes" : NULL};
}

/* One that is not listed runs in one place. */
static needs needs_of(const plan_node *node)
{
    const special_kind *kind = node->special.kind;
    const void *settings = node->special.settings;
    if (kind == &repeat_kind || kind == &expand_kind || kind == &period_windows_kind)
        return (needs){.is_stateless = true};
    if (kind == &over_special)
        return needs_of_over(settings);
    if (kind == &window_numbers_special)
        return (needs){.count = node->special.sides[0].operands};
    if (kind == &steps_kind)
        return (needs){.count = ((const step_settings *)settings)->keys};
    if (kind == &recognize_kind)
        return needs_of_pattern(settings);
    if (kind == &bsort_special)
        return (needs){.count = ((const bsort_settings *)settings)->key_count};
    if (kind == &on_change_special)
        return (needs){.count = ((const on_change_settings *)settings)->key_count};
    if (kind == &on_silence_special) {
        const on_silence_settings *silence = settings;
        return (needs){.count = silence->key_count,
                       .by_clock = silence->by_clock ? "this ON_SILENCE goes" : NULL};
    }
    if (kind == &resample_special)
        return (needs){.count = ((const resample_settings *)settings)->key_count,
                       .kind = JOIN_LEFT};
    if (kind == &asof_join_kind)
        return (needs){
            .first = 1, .count = ((const asof_join *)settings)->key_count, .kind = JOIN_LEFT};
    if (kind == &stream_join_kind)
        return needs_of_stream_join(settings);
    return (needs){.kind = JOIN_FULL};
}

static expr_list keys_of(distribution *self, const plan_node *input, needs need)
{
    expr_list keys = node_columns(&self->base, input);
    keys.items += need.count ? need.first : 0;
    keys.count = keys.capacity = need.count;
    return keys;
}

static void carry_parts(spread *result, const spread *sides, uint32_t side_count)
{
    uint32_t next = 0;
    for (uint32_t side = 0; side < side_count; side++)
        for (uint32_t at = result->node->special.sides[side].operands;
             at < sides[side].node->schema.count; at++)
            result->parts[next++] = sides[side].parts[at];
}

spread spread_special(distribution *self, plan_node *node)
{
    if (node->special.overlays)
        return spread_union(self, node);
    if (!node->input)
        return (spread){.node = node, .parts = spread_no_parts(self, node)};
    const needs need = needs_of(node);
    spread sides[2], result;
    if (node->right) {
        const expr_list keys[] = {keys_of(self, node->input, need),
                                  keys_of(self, node->right, need)};
        result = spread_pair(self, node, need.kind, keys, sides);
    } else {
        sides[0] = spread_of(self, node->input);
        if (!need.is_stateless)
            sides[0] = spread_by(self, sides[0], keys_of(self, node->input, need));
        result = spread_under(self, sides[0], node);
    }
    if (need.by_clock && result.has_moved && self->source->continuous)
        spread_refuse_arrival(self, node, need.by_clock);
    if (need.in_order && result.is_mixed)
        spread_refuse_arrival(self, node, need.in_order);
    carry_parts(&result, sides, node->right ? 2 : 1);
    return result;
}
