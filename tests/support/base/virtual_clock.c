#include "tests/support/base/virtual_clock.h"

static int64_t read_wall_us(clock_source *self)
{
    return ((virtual_clock *)self)->wall_us;
}

static int64_t read_steady_us(clock_source *self)
{
    virtual_clock *clock = (virtual_clock *)self;
    virtual_clock_advance(clock, clock->creep_us);
    return clock->steady_us;
}

static uint64_t draw(clock_source *self)
{
    return rng_next(&((virtual_clock *)self)->chance);
}

virtual_clock virtual_clock_make(uint64_t seed)
{
    return (virtual_clock){.source = {read_wall_us, read_steady_us, draw},
                           .wall_us = VIRTUAL_CLOCK_START_US,
                           .steady_us = 1000000,
                           .chance = {seed}};
}

void virtual_clock_advance(virtual_clock *self, int64_t elapsed_us)
{
    ASSERT(elapsed_us >= 0);
    self->wall_us += elapsed_us;
    self->steady_us += elapsed_us;
}

void virtual_clock_advance_to(virtual_clock *self, int64_t deadline_us)
{
    ASSERT(deadline_us != DEADLINE_NEVER);
    virtual_clock_advance(self, MAX(deadline_us - self->steady_us, 0));
}
