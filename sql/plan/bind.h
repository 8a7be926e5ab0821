/* From syntax trees to typed expressions and a plain tree of plan nodes. */
#pragma once

#include "sql/plan/scope.h"

typedef struct grouping grouping;

/* Where an expression stands. */
typedef struct {
    const scope *names;
    const char *clause; /* for messages: "WHERE" */
    grouping *groups;   /* takes the aggregate calls; NULL where there may be none */
} clause;

const expr *bind_expr(planner *self, const clause *within, const ast_expr *syntax);
/* The parameter with that index. */
const expr *bind_given(planner *self, uint32_t at);
/* An expression that must be boolean. */
const expr *bind_condition(planner *self, const clause *within, const ast_expr *syntax);
/* Evaluates an expression that reads no column and no clock, and assigns it to `type`. */
bool bind_constant(planner *self, const char *clause_name, const ast_expr *syntax, sql_type type,
                   value *out);
/* expr_cast(), with a position for its error. NULL gives NULL. */
const expr *bind_cast(planner *self, const expr *item, sql_type type, cast_context context,
                      int position);
/* Gives a literal that still awaits a type that one. NULL gives NULL. */
const expr *bind_settle(planner *self, const expr *item, sql_type type, int position);
/* The name that PostgreSQL gives an output column without an alias. */
const char *bind_output_name(const ast_expr *syntax);

const relation *bind_relation(planner *self, const char *name, int position);
/* The same where the user needs other rights than to read it. */
const relation *bind_relation_for(planner *self, const char *name, int position, unsigned rights);
/* A plain view reads with the rights of the admin who made it, so its own text needs none. */
bool bind_check_rights(planner *self, const relation *subject, unsigned rights);
plan_node *bind_from(planner *self, const ast_from *from, scope *names);
/* A scan of a CTable or stream, under the range that its name gives. */
plan_node *bind_scan(planner *self, const relation *target, input_mode mode, int position,
                     scope *names);
/* TUMBLE and HOP, and the refusal of any other function in FROM. */
plan_node *bind_window(planner *self, const ast_from *call, scope *names);
plan_node *bind_where(planner *self, plan_node *input, const scope *names, const ast_expr *where);

/* A SELECT or VALUES, whose SINCE and EMIT CHANGES the caller has seen to. An output column that
 * is a bare literal takes its type from `wanted`, if that has so many fields, and else is text. */
plan_node *bind_select(planner *self, const ast_select *select, schema wanted);
/* The same, where there can be no SINCE or EMIT CHANGES. */
plan_node *bind_subquery(planner *self, const ast_select *select, schema wanted);
/* The same, and lists for each column the bare literal that it is, or NULL. The list may be short.
 */
plan_node *bind_with_literals(planner *self, const ast_select *select, expr_list *literals);
/* The rows of VALUES, all checked to be as long as the first. */
bool bind_check_rows(planner *self, const ast_select *values);
plan_node *bind_values(planner *self, const ast_select *values);
