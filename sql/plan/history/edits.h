/* Writes to a CTable with history. Their rows are edits, in the columns of its timeline. */
#pragma once

#include "sql/plan/planning.h"

plan_node *bind_edits(planner *self, const statement *write, write_plan *result);
