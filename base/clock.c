#include "base/clock.h"

#include <errno.h>
#include <sys/random.h>
#include <time.h>

#include "base/error.h"

static int64_t read_us(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t system_wall_us(clock_source *self)
{
    (void)self;
    return read_us(CLOCK_REALTIME);
}

static int64_t system_steady_us(clock_source *self)
{
    (void)self;
    return read_us(CLOCK_MONOTONIC);
}

static uint64_t system_random(clock_source *self)
{
    (void)self;
    uint64_t number;
    while (getrandom(&number, sizeof number, 0) != sizeof number)
        ASSERT(errno == EINTR);
    return number;
}

clock_source *clock_system(void)
{
    static clock_source machine = {system_wall_us, system_steady_us, system_random};
    return &machine;
}
