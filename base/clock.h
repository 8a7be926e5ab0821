/* The seam for time and chance, so that a simulation can supply both. */
#pragma once

#include <stdint.h>

typedef struct clock_source clock_source;

struct clock_source {
    int64_t (*wall_us)(clock_source *self);   /* since 1970; may jump */
    int64_t (*steady_us)(clock_source *self); /* for deadlines; never goes back */
    uint64_t (*random)(clock_source *self);
};

/* The machine's. Any thread may use it. */
clock_source *clock_system(void);

static inline int64_t clock_wall_us(clock_source *self)
{
    return self->wall_us(self);
}

static inline int64_t clock_steady_us(clock_source *self)
{
    return self->steady_us(self);
}

static inline uint64_t clock_random(clock_source *self)
{
    return self->random(self);
}

/* A deadline is a time on the steady clock. Step functions return the next one they have. */
#define DEADLINE_NOW INT64_C(0)
#define DEADLINE_NEVER INT64_MAX

/* The deadline for a time on the wall clock, as the two clocks stand now. */
static inline int64_t clock_deadline_at(clock_source *self, int64_t wall_us)
{
    if (wall_us == INT64_MAX)
        return DEADLINE_NEVER;
    const int64_t now_us = clock_wall_us(self);
    return wall_us <= now_us ? DEADLINE_NOW : clock_steady_us(self) + (wall_us - now_us);
}
