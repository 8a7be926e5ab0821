/* Works out, from the scans up, where the rows of each node are, and moves them where an operator
 * needs equal keys to meet. Private to this folder. The plan that it is given stays as it is.
 *
 * A view can reshuffle, through topics. A finite query only gathers: what cannot be done within
 * the shards is done where the query was asked. */
#pragma once

#include "sql/plan/planning.h"
#include "sql/plan/shards/exchange.h"

typedef struct {
    planner base; /* its sources are the plan's inputs, and then the exchanges */
    const plan *source;
    /* Where a view is to be. Without that, rows that move stay within their group. */
    bool has_home;
    shard_group home;
    staged_plan staged;
    bool has_failed;
} distribution;

#define NO_PART UINT32_MAX

typedef struct {
    plan_node *node;
    shard_group group;
    /* The shard is chosen by a key of so many parts, or 0 if that is unknown. For each column,
     * `parts` has the one that it equals, or NO_PART. */
    uint32_t key_parts;
    uint32_t *parts;
    bool has_moved;    /* in this stage, or in any before it */
    bool is_mixed;     /* rows of several shards have met, in no order */
    bool may_overtake; /* those were changes, so a row's new version may pass its old one */
} spread;

distribution distribution_start(const plan *source, arena *memory, error *err);
spread spread_of(distribution *self, const plan_node *node);

/* Ends a stage, whose rows go to the shards that these keys choose, or all to one place. With
 * no keys, every shard of a group takes them all. */
spread spread_move(distribution *self, spread rows, shard_group to, expr_list keys);
/* Ends the last stage. */
void distribution_finish(distribution *self, spread rows);

/* Whether rows that agree in these keys are in one shard already. */
bool spread_is_by(spread rows, expr_list keys);
/* Whether just these keys, in this order, choose their shards in that group. */
bool spread_is_at(spread rows, shard_group group, expr_list keys);
/* The same rows under a node that has those as its input, and keeps none of their shard key. */
spread spread_under(distribution *self, spread rows, plan_node *node);
spread spread_scan(distribution *self, plan_node *node);
uint32_t *spread_no_parts(distribution *self, const plan_node *node);
bool shard_groups_equal(shard_group a, shard_group b);

/* spread_joins.c: for nodes that have two inputs, or probe a table. Each takes a copy of it. */
spread spread_lookup(distribution *self, plan_node *node);
spread spread_join(distribution *self, plan_node *node);
spread spread_union(distribution *self, plan_node *node);
/* Brings two inputs together on their keys, and makes them the node's. What is left in `sides` is
 * what the shard key is in the joined rows. */
spread spread_pair(distribution *self, plan_node *node, join_kind kind, const expr_list keys[2],
                   spread sides[2]);

/* spread_specials.c */
spread spread_special(distribution *self, plan_node *node);

/* spread_aggregates.c */
spread spread_aggregate(distribution *self, plan_node *node);

/* Moves the rows, unless those that agree in the keys are together already. */
spread spread_by(distribution *self, spread rows, expr_list keys);
/* Where that would move them to. */
shard_group spread_destination(const distribution *self, spread rows, expr_list keys);
/* The part of the shard key that an expression over the rows is, or NO_PART. */
uint32_t spread_part_of(spread rows, const expr *item);
/* For an operator that goes by the time or the order of arrival, which a move would change. */
void spread_refuse_arrival(distribution *self, const plan_node *node, const char *what);
