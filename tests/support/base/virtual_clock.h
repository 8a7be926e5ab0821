/* A clock that moves only when told to, with seeded chance. Pass `&clock.source` to the code. */
#pragma once

#include "base/clock.h"
#include "tests/support/base/unit.h"

typedef struct {
    clock_source source;
    int64_t wall_us; /* may be set, to make the wall clock jump */
    int64_t steady_us;
    int64_t
        creep_us; /* may be set, to move it at each reading of steady time, as if work took time */
    rng chance;
} virtual_clock;

#define VIRTUAL_CLOCK_START_US INT64_C(1767225600000000) /* 2026-01-01 00:00 UTC */

virtual_clock virtual_clock_make(uint64_t seed);
void virtual_clock_advance(virtual_clock *self, int64_t elapsed_us);
/* Does nothing if the deadline has passed. */
void virtual_clock_advance_to(virtual_clock *self, int64_t deadline_us);
