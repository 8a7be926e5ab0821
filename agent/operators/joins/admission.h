/* Keeps out of a join of streams the rows that it cannot place in time. */
#pragma once

#include "agent/operators/operator.h"

/* The rows of a pushed batch whose time is finite, and neither before `bound_us` nor late by their
 * mark. The others are rejected, but for those with a NULL time that the join would not give. */
const batch *join_admit(stage *join, input_side side, const batch *rows, int64_t bound_us);
