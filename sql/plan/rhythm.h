/* The query of a RHYTHM view: a finite one, planned anew for each interval. */
#pragma once

#include "sql/plan/planning.h"

/* The constant that a bare rhythm_start or rhythm_end is in a RHYTHM view's own text; or NULL. */
const expr *rhythm_bind_edge(planner *self, const ast_expr *column_name);
/* The FROM item, if the query follows the changes of one RHYTHM view; or NULL. */
const ast_from *rhythm_followed(const planner *self, const ast_select *select);
/* Takes the interval at the origin, unless the planner has one. */
bool rhythm_choose_interval(planner *self);
/* In place of planner_finish(). Refuses a query whose answer for an interval could change without
 * a revision of its inputs. */
plan *rhythm_finish(planner *self, plan_node *root);
/* For a result that has no key by key_of_plan(). */
bool rhythm_check_keyless(planner *self, const plan *rows);
