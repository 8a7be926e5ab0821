/* All that a partition does because time passes. Each is a commit, so a replay does the same. */
#pragma once

#include "agent/runtime/intake.h"

/* Ticks the views that wait for the clock, moves the watermarks of quiet streams, and expires rows.
 * Returns a deadline. */
int64_t timers_step(partition *home, const intake *inputs);
