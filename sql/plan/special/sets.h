/* The two operators that, with an aggregate, make up UNION, INTERSECT and EXCEPT. */
#pragma once

#include "sql/plan/plan.h"

/* The rows of both inputs, which have the same types, as they come. It has no operands, and only
 * the planner reads its settings. Its watermark is the lesser of those of the inputs that have not
 * ended. */
extern const special_kind union_kind;

/* Each row as many times as its one operand says, a bigint that is never NULL; not at all if that
 * is below one. The halves of an update differ only in the operand, so only the difference is
 * given. It has no settings. */
extern const special_kind repeat_kind;
