/* Records, which a set-returning function of several columns gives in a select list. There is no
 * such type: a record is its text, and a subquery in FROM passes its fields on as hidden columns.
 */
#pragma once

#include "sql/plan/bind.h"

/* Binds a subquery in FROM, and gives the names of its columns and of its records' fields. */
plan_node *bind_derived_table(planner *self, const ast_select *query, scope *names);
