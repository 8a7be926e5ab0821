/* What the planning of subqueries shares. Private to this folder.
 *
 * Every subquery is bound as summaries: aggregates without keys over its rows. EXISTS asks whether
 * bool_or(true) is NULL, a scalar subquery for count(*) and min() of its column, and so on. A
 * result is NULL where there are no rows, even a count, so a left join can supply it. */
#pragma once

#include "sql/plan/subqueries/subqueries.h"

/* Two ranges of slot numbers that never reach a plan. One stands for a result of a summary, with
 * the outer values as `args`. Inside a summary, the other stands for one of those values. */
#define FIRST_RESULT_SLOT (1U << 29)
#define FIRST_OUTER_SLOT (1U << 30)

/* Of one statement. Decorrelation copies trees, and nesting multiplies the copies. */
#define MAX_SUBQUERIES 256
/* Planning a correlation through many levels takes time that grows steeply with their number. */
#define MAX_SUBQUERY_DEPTH 12
#define MAX_COPIED_NODES 20000

/* A subquery as it is written. */
typedef struct enclosure {
    /* The one that is bound around it, and the one that it is written in. They differ in a WITH
     * query, which is bound where it is used. */
    struct enclosure *outer, *visible;
    const clause *within;
    expr_list arguments; /* over the row of `within` */
    int position;
    bool is_placed;  /* a node holds it where plan_subqueries() can find it */
    bool is_planned; /* its sources are in use, so a further copy needs its own */
} enclosure;

typedef struct {
    enclosure *written;
    plan_node *summary; /* a pattern: only copies of it are planned */
    uint32_t call;
} summary_result;

struct subquery_set {
    enclosure *innermost; /* of those being bound */
    VECTOR(enclosure *) written;
    VECTOR(summary_result) results;
    uint32_t copied_nodes;
};

/* What a stand-in stands for; NULL for any other expression. */
const summary_result *result_of(const planner *self, const expr *item);
bool has_result(const expr *item);
bool reads_outer(const expr *item);
/* Whether the node's own expressions read outer values, and whether any in its tree do. */
bool node_reads_outer(planner *self, plan_node *node);
bool tree_reads_outer(planner *self, plan_node *node);
bool tree_reads_events(const planner *self, const plan_node *node);
/* Sets used[i] for each outer value i that the tree reads. */
void tree_mark_outer(planner *self, plan_node *node, bool *used);
/* Sets `is_placed` for the subqueries that the tree holds. */
void tree_place_subqueries(planner *self, plan_node *node);

/* Replaces columns and outer values at once. A NULL list leaves that kind as it is. */
const expr *rebased(planner *self, const expr *item, const expr *const *columns,
                    const expr *const *outer);
/* A copy that the passes may change. NULL, with an error, past MAX_COPIED_NODES. */
plan_node *tree_copy(planner *self, const plan_node *node, bool with_new_sources, int position);

/* Expressions whose types are known to fit. */
const expr *make_boolean(planner *self, bool truth);
const expr *make_test(planner *self, const char *name, const expr *item);
const expr *make_when(planner *self, const expr *condition, const expr *item);
/* What a call gives, from a result that is NULL where there were no rows. */
const expr *make_default(planner *self, const aggregate_call *call, const expr *result);
plan_node *make_join(planner *self, join_kind kind, plan_node *left, plan_node *right,
                     expr_list terms, int position);

/* What an expression must be for a row to pass the filter that holds it. */
typedef enum { WANT_ANY, WANT_TRUE, WANT_FALSE, WANT_VALUE, WANT_NULL } demand;

/* A copy of a summary, with no subqueries left in it, and the rows that it is asked of. */
typedef struct {
    plan_node *summary;
    plan_node *outer;
    expr_list arguments; /* columns of `outer` */
    /* Rows that have at least all the values of `outer` for the arguments, at less cost. */
    const plan_node *domain;
    expr_list domain_arguments;
    demand wanted; /* of one of its results */
    int position;
} summary_use;

static inline join_kind summary_join_kind(const summary_use *use)
{
    return use->wanted == WANT_VALUE || use->wanted == WANT_TRUE ? JOIN_INNER : JOIN_LEFT;
}

/* These give the columns of `outer` and then the summary's results, or NULL with an error. */
plan_node *summary_join(planner *self, const summary_use *use);
/* For a summary of a stream, asked of events. */
plan_node *summary_join_streams(planner *self, const summary_use *use);
/* For a summary of one CTable. Sets *node, or is false if it is not one or has no index to use.
 * Events need no index. */
bool summary_look_up(planner *self, const summary_use *use, bool of_events, plan_node **node);
