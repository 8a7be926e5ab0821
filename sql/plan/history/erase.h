/* ERASE, as a query of the keys that have a matching version on any axis. */
#pragma once

#include "sql/plan/planning.h"

plan_node *bind_erase(planner *self, const ast_write *erase, const relation *target);
