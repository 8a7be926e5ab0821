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
