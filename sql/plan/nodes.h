/* Makes plan nodes, and works out what they give. */
#pragma once

#include "sql/plan/planning.h"

/* Adds a source, with all its columns and, for a stream, `_producer` and `_arrived`. */
plan_node *node_scan(planner *self, const relation *target, input_mode mode, int position);
/* `columns` gives names and types. */
plan_node *node_values(planner *self, schema columns, expr_list cells, uint32_t rows);
/* One row of no columns. */
plan_node *node_one_row(planner *self);
/* The input itself if there are no conditions. */
plan_node *node_filter(planner *self, plan_node *input, expr_list conditions);
plan_node *node_project(planner *self, plan_node *input, expr_list columns);
/* The input of a special operator: its operands and, if it `carries` them, all the columns. */
plan_node *node_operands(planner *self, plan_node *input, expr_list operands, bool carries);
/* A copy of `shape`, with its schema derived. */
plan_node *node_make(planner *self, plan_node shape);

/* Brings a node's schema up to date with its inputs and its own members. `width` is the length of
 * a join's or look-up's `output`; if that is NULL, the node gives the whole joined row. */
void node_derive(planner *self, plan_node *node, uint32_t width);
/* The columns of a join's or look-up's right side. */
const schema *node_right_schema(const planner *self, const plan_node *node);
/* An expression for each column of the node. */
expr_list node_columns(planner *self, const plan_node *node);
/* Whether that column is a stream's `_arrived`, which only filters and joins have touched. */
bool node_gives_arrival(const planner *self, const plan_node *node, uint32_t index);
/* Whether it gives events without end, and never takes one back. */
bool node_is_stream(const planner *self, const plan_node *node);

schema schema_joined(const schema *left, const schema *right, arena *memory);
