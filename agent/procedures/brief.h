/* Runs a plan over few rows without a pipeline: each node makes its whole result from its input's.
 *
 * Most statements of a procedure touch a row or a handful. Making and ending a pipeline's stages
 * would cost several times what they do. The expressions and the tables' probes are the same. */
#pragma once

#include "agent/procedures/reading.h"

typedef enum {
    BRIEF_DONE,
    BRIEF_FAILED,
    BRIEF_TOO_MUCH, /* some input has more than one batch; a pipeline must do it */
} brief_outcome;

typedef struct brief_node brief_node;

/* NULL if the plan has an operator that this lacks. */
const brief_node *brief_prepare(const plan *rows, arena *lasting);
brief_outcome brief_run(store *data, bound_plan *bound, arena *memory, batch **rows, error *err);
