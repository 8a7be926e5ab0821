/* Runs ALTER PARTITION, ALTER AGENT, DROP AGENT and REBALANCE. Unlike other DDL, these depend on
 * which agents are up. They only ask for moves, which broker/moves.h then makes. */
#pragma once

#include "broker/failover.h"
#include "sql/parse/ast_placement.h"

bool placement_apply(review *self, const ast_ddl *ddl, buffer *notice, error *err);
