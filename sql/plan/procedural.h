/* What names mean only in a procedure: its variables, its windows, and the batch that fired it. */
#pragma once

#include "sql/plan/bind.h"

/* Whether the name is a variable's. Then `*bound` is its value, or NULL with an error. */
bool procedural_claims_name(planner *self, const clause *within, const ast_expr *name,
                            const expr **bound);
/* $1, $2... */
const expr *procedural_bind_parameter(planner *self, const ast_expr *syntax);

plan_node *procedural_bind_window(planner *self, const relation *window, int position,
                                  scope *names);
plan_node *procedural_bind_batch(planner *self, const relation *stream, int position, scope *names);
