/* Which operator runs which plan node. */
#include "agent/operators/operator.h"

extern const operator_kind scan_operator, values_operator, filter_operator, project_operator,
    lookup_operator, hash_join_operator, symmetric_join_operator, window_operator,
    aggregate_operator, window_aggregate_operator, first_operator, sort_operator, limit_operator,
    update_operator;

static bool is_continuous(const plan_node *node, const plan *whole)
{
    (void)node;
    return whole->continuous;
}

static bool is_windowed(const plan_node *node, const plan *whole)
{
    (void)whole;
    return node->aggregate.windowed;
}

/* The first row that fits is taken. */
static const struct {
    plan_kind node;
    bool (*applies)(const plan_node *node, const plan *whole);
    const operator_kind *kind;
} operators[] = {
    {PLAN_SCAN, NULL, &scan_operator},
    {PLAN_VALUES, NULL, &values_operator},
    {PLAN_FILTER, NULL, &filter_operator},
    {PLAN_PROJECT, NULL, &project_operator},
    {PLAN_LOOKUP, NULL, &lookup_operator},
    {PLAN_JOIN, is_continuous, &symmetric_join_operator},
    {PLAN_JOIN, NULL, &hash_join_operator},
    {PLAN_WINDOW, NULL, &window_operator},
    {PLAN_AGGREGATE, is_windowed, &window_aggregate_operator},
    {PLAN_AGGREGATE, NULL, &aggregate_operator},
    {PLAN_FIRST, NULL, &first_operator},
    {PLAN_SORT, NULL, &sort_operator},
    {PLAN_LIMIT, NULL, &limit_operator},
    {PLAN_UPDATE, NULL, &update_operator},
};

const operator_kind *operator_for(const plan_node *node, const plan *whole)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].node == node->kind &&
            (!operators[i].applies || operators[i].applies(node, whole)))
            return operators[i].kind;
    UNREACHABLE();
}

const plan_node *operator_right_input(const plan_node *node)
{
    return node->kind == PLAN_JOIN ? node->join.right : NULL;
}
