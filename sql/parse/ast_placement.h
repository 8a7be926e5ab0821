/* Syntax trees of the statements that say where partitions run. */
#pragma once

#include "sql/parse/ast_ddl.h"

typedef enum {
    PLACEMENT_MOVE,
    PLACEMENT_DRAIN,
    PLACEMENT_RESUME,
    PLACEMENT_DROP_AGENT,
    PLACEMENT_REBALANCE,
} ast_placement_verb;

typedef struct ast_placement {
    ast_placement_verb verb;
    const char *tag;             /* as PostgreSQL's protocol names the statement */
    identifier partition, agent; /* absent where the verb has none */
} ast_placement;
