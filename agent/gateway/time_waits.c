#include "agent/gateway/time_waits.h"

#include "base/value_text.h"

#define MAX_WAIT_US (5 * SECOND_US)

bool time_check_near(request *asked, int64_t time_us)
{
    const partition *home = asked->door->home;
    if (time_us <= MAX(clock_wall_us(home->host->clock), home->commit_time_us) + MAX_WAIT_US)
        return true;
    buffer text = {0};
    /* period_at() stands just before the end of time for infinity. */
    const value shown = {.as_int = time_us >= TIME_MAX - 1 ? TIME_MAX : time_us};
    value_format(TYPE_TIMESTAMPTZ, &shown, &text);
    error_fill(
        &asked->err, SQLSTATE_DATETIME_RANGE,
        "system time %s is in the future; leave out FOR SYSTEM_TIME for what is believed now",
        buffer_string(&text));
    buffer_free(&text);
    return false;
}

typedef struct {
    int64_t time_us;
    request_handler *proceed;
} time_wait;

static bool await_time(request *asked, void *state)
{
    const time_wait *self = state;
    clock_source *clock = asked->door->host->clock;
    if (clock_wall_us(clock) >= self->time_us)
        return self->proceed(asked);
    asked->deadline_us = clock_deadline_at(clock, self->time_us);
    return true;
}

bool time_then(request *asked, int64_t time_us, request_handler *proceed)
{
    if (!time_check_near(asked, time_us))
        return false;
    time_wait *self = ARENA_NEW(asked->memory, time_wait);
    *self = (time_wait){time_us, proceed};
    request_keep(asked);
    return request_defer(asked, await_time, NULL, self);
}
