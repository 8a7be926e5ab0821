/* A half-open stretch of time, in microseconds. TIME_MAX is an open end. */
#pragma once

#include "base/type.h"

typedef struct {
    int64_t from_us, to_us;
} period;

#define PERIOD_ALL ((period){TIME_MIN, TIME_MAX})

static inline period period_at(int64_t time_us)
{
    return time_us == TIME_MAX ? (period){TIME_MAX - 1, TIME_MAX} : (period){time_us, time_us + 1};
}

static inline bool period_is_empty(period self)
{
    return self.from_us >= self.to_us;
}

static inline bool period_contains(period self, int64_t time_us)
{
    return self.from_us <= time_us && time_us < self.to_us;
}

/* Neither is empty. */
static inline bool period_overlaps(period a, period b)
{
    return a.from_us < b.to_us && b.from_us < a.to_us;
}
