/* EXPLAIN CALL and EXPLAIN DO. */
#pragma once

#include "sql/procedure/routine.h"

/* Appends the plan of each statement that reads or writes a relation, under its line's number: the
 * routine's own, and then those of the procedures that it calls and the triggers that it fires. */
void routine_explain(const routine *self, buffer *out);
