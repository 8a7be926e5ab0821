/* Keeps an expression for longer than its plan. */
#pragma once

#include "sql/expr/expr.h"

/* A copy that borrows nothing, with the present values of its parameters as constants. NULL if it
 * depends on more than its input and the time, as on a slot. */
const expr *expr_copy(const expr *self, arena *memory);
