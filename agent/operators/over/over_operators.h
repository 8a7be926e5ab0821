/* The operators that run an over_special node, by its mode. */
#pragma once

#include "agent/operators/operator.h"
#include "sql/plan/special/over.h"

extern const operator_kind over_whole_operator, over_stream_operator, over_changes_operator,
    top_changes_operator;

static inline bool over_is_whole(const plan_node *node, const plan *whole)
{
    (void)whole;
    return over_settings_of(node)->mode == OVER_AT_END ||
           over_settings_of(node)->mode == OVER_CLOSED;
}

static inline bool over_is_streamed(const plan_node *node, const plan *whole)
{
    (void)whole;
    return over_settings_of(node)->mode != OVER_CHANGES;
}

static inline bool over_is_top(const plan_node *node, const plan *whole)
{
    (void)whole;
    return over_settings_of(node)->limit != OVER_NO_LIMIT;
}
