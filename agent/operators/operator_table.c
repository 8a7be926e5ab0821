/* Which operator runs which plan node. */
#include "agent/operators/operator.h"
#include "agent/operators/over/over_operators.h"
#include "sql/plan/periods/period_windows.h"
#include "sql/plan/periods/steps.h"
#include "sql/plan/special/asof_join.h"
#include "sql/plan/special/expand.h"
#include "sql/plan/special/recognize.h"
#include "sql/plan/special/recursion.h"
#include "sql/plan/special/sets.h"
#include "sql/plan/special/stream_join.h"
#include "sql/plan/special/stream_operators.h"
#include "sql/plan/special/window_numbers.h"

extern const operator_kind scan_operator, values_operator, filter_operator, project_operator,
    lookup_operator, hash_join_operator, symmetric_join_operator, window_operator,
    aggregate_operator, window_aggregate_operator, first_operator, sort_operator, limit_operator,
    update_operator;
extern const operator_kind lookup_summary_operator, version_lookup_operator;
extern const operator_kind partial_aggregate_operator;
extern const operator_kind expand_operator;
extern const operator_kind period_windows_operator, steps_operator;
extern const operator_kind recognize_operator;
extern const operator_kind stream_join_operator, asof_join_operator;
extern const operator_kind union_operator, repeat_operator, recursion_operator,
    working_rows_operator;
extern const operator_kind bsort_operator, on_change_operator, on_silence_operator,
    resample_operator;
extern const operator_kind window_session_operator, window_per_group_operator,
    window_numbers_operator;

static bool is_continuous(const plan_node *node, const plan *whole)
{
    (void)node;
    return whole->continuous;
}

static bool has_summary(const plan_node *node, const plan *whole)
{
    (void)whole;
    return node->lookup.summary;
}

static bool probes_history(const plan_node *node, const plan *whole)
{
    return whole->inputs.items[node->lookup.input].relation->timeline_of;
}

static bool is_windowed(const plan_node *node, const plan *whole)
{
    (void)whole;
    return node->aggregate.windowed;
}

static bool is_partial(const plan_node *node, const plan *whole)
{
    (void)whole;
    return node->aggregate.emit == EMIT_EACH_BATCH;
}

static bool has_sessions(const plan_node *node, const plan *whole)
{
    return is_windowed(node, whole) && node->aggregate.window.shape == WINDOW_SESSION;
}

static bool closes_per_group(const plan_node *node, const plan *whole)
{
    const window_spec *window = &node->aggregate.window;
    return is_windowed(node, whole) && whole->continuous &&
           (window_closes_by_rows(window) || window->timeout_us);
}

/* The first row that fits is taken. */
static const struct {
    plan_kind node;
    bool (*applies)(const plan_node *node, const plan *whole);
    const operator_kind *kind;
    const special_kind *special;
} operators[] = {
    {PLAN_SCAN, NULL, &scan_operator, NULL},
    {PLAN_VALUES, NULL, &values_operator, NULL},
    {PLAN_FILTER, NULL, &filter_operator, NULL},
    {PLAN_PROJECT, NULL, &project_operator, NULL},
    {PLAN_LOOKUP, probes_history, &version_lookup_operator, NULL},
    {PLAN_LOOKUP, has_summary, &lookup_summary_operator, NULL},
    {PLAN_LOOKUP, NULL, &lookup_operator, NULL},
    {PLAN_JOIN, is_continuous, &symmetric_join_operator, NULL},
    {PLAN_JOIN, NULL, &hash_join_operator, NULL},
    {PLAN_WINDOW, NULL, &window_operator, NULL},
    {PLAN_SPECIAL, NULL, &window_numbers_operator, &window_numbers_special},
    {PLAN_AGGREGATE, is_partial, &partial_aggregate_operator, NULL},
    {PLAN_AGGREGATE, has_sessions, &window_session_operator, NULL},
    {PLAN_AGGREGATE, closes_per_group, &window_per_group_operator, NULL},
    {PLAN_AGGREGATE, is_windowed, &window_aggregate_operator, NULL},
    {PLAN_AGGREGATE, NULL, &aggregate_operator, NULL},
    {PLAN_FIRST, NULL, &first_operator, NULL},
    {PLAN_SORT, NULL, &sort_operator, NULL},
    {PLAN_LIMIT, NULL, &limit_operator, NULL},
    {PLAN_UPDATE, NULL, &update_operator, NULL},
    {PLAN_SPECIAL, over_is_whole, &over_whole_operator, &over_special},
    {PLAN_SPECIAL, over_is_streamed, &over_stream_operator, &over_special},
    {PLAN_SPECIAL, over_is_top, &top_changes_operator, &over_special},
    {PLAN_SPECIAL, NULL, &over_changes_operator, &over_special},
    {PLAN_SPECIAL, NULL, &expand_operator, &expand_kind},
    {PLAN_SPECIAL, NULL, &period_windows_operator, &period_windows_kind},
    {PLAN_SPECIAL, NULL, &steps_operator, &steps_kind},
    {PLAN_SPECIAL, NULL, &recognize_operator, &recognize_kind},
    {PLAN_SPECIAL, NULL, &stream_join_operator, &stream_join_kind},
    {PLAN_SPECIAL, NULL, &asof_join_operator, &asof_join_kind},
    {PLAN_SPECIAL, NULL, &union_operator, &union_kind},
    {PLAN_SPECIAL, NULL, &repeat_operator, &repeat_kind},
    {PLAN_SPECIAL, NULL, &recursion_operator, &recursion_kind},
    {PLAN_SPECIAL, NULL, &working_rows_operator, &working_rows_kind},
    {PLAN_SPECIAL, NULL, &bsort_operator, &bsort_special},
    {PLAN_SPECIAL, NULL, &on_change_operator, &on_change_special},
    {PLAN_SPECIAL, NULL, &on_silence_operator, &on_silence_special},
    {PLAN_SPECIAL, NULL, &resample_operator, &resample_special},
};

const operator_kind *operator_for(const plan_node *node, const plan *whole)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].node == node->kind &&
            (node->kind != PLAN_SPECIAL || operators[i].special == node->special.kind) &&
            (!operators[i].applies || operators[i].applies(node, whole)))
            return operators[i].kind;
    UNREACHABLE();
}
