#include "agent/replica_wait.h"

/* Longer than it takes to drop a replica, or to find another. */
#define REFUSE_AFTER_US (4 * SECOND_US)
#define LEAVE_WITHIN_US (SECOND_US / 2)

static void withhold(partition *home)
{
    const error *ending = shipper_failure(home->copies);
    if (ending)
        home->hindrance = *ending;
    else
        shipper_explain(home->copies, &home->hindrance);
    if (!home->is_withheld)
        platform_report(home->host, home->name, "refuses requests: %s", home->hindrance.message);
    /* What was under way may yet be confirmed, here or by the next owner. */
    memcpy(home->hindrance.code,
           home->is_withheld ? SQLSTATE_UNAVAILABLE : SQLSTATE_OUTCOME_UNKNOWN,
           sizeof home->hindrance.code);
    home->is_withheld = true;
}

int64_t replica_wait_step(replica_wait *self, gateway *door)
{
    partition *home = door->home;
    if (home->is_confirmed || home->has_stopped) {
        if (home->is_withheld && !home->has_stopped)
            platform_report(home->host, home->name, "serves requests again");
        home->is_withheld &= home->has_stopped;
        self->is_waiting = false;
        return DEADLINE_NEVER;
    }
    const int64_t now_us = clock_steady_us(home->host->clock);
    const uint64_t shipped_bytes = shipper_shipped_bytes(home->copies);
    if (!self->is_waiting || shipped_bytes != self->shipped_bytes)
        *self = (replica_wait){true, shipped_bytes, now_us + REFUSE_AFTER_US};
    if (!home->is_withheld && now_us < self->refuse_at_us && !shipper_failure(home->copies))
        return self->refuse_at_us;
    withhold(home);
    return DEADLINE_NEVER;
}

void replica_wait_refused(gateway *door)
{
    error *hindrance = &door->home->hindrance;
    if (error_is(hindrance, SQLSTATE_OUTCOME_UNKNOWN))
        gateway_forget_clients(door);
    memcpy(hindrance->code, SQLSTATE_UNAVAILABLE, sizeof hindrance->code);
}

static bool is_settled(const shipper *copies)
{
    return shipper_confirms(copies) || shipper_failure(copies);
}

static void step_until(gateway *door, bool (*is_done)(const shipper *copies))
{
    const platform *host = door->host;
    shipper *copies = door->home->copies;
    const int64_t give_up_us = clock_steady_us(host->clock) + LEAVE_WITHIN_US;
    while (!is_done(copies) && clock_steady_us(host->clock) < give_up_us) {
        const int64_t deadline_us = shipper_step(copies, door->broker);
        if (!is_done(copies))
            host->net->wait(host->net, MIN(deadline_us, give_up_us));
    }
}

void replica_wait_leave(gateway *door)
{
    partition *home = door->home;
    if (!home->has_stopped)
        step_until(door, is_settled);
    if (partition_flush(home) && home->is_confirmed)
        gateway_send_replies(door);
    shipper_leave(home->copies, home->commit_time_us, !home->has_stopped);
    step_until(door, shipper_has_left);
}
