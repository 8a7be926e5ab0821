/* Calls whose result depends on the session's time zone. A node keeps the zone that was in use when
 * it was made, and its kernel runs with that in use. In UTC no node has one. */
#pragma once

#include "base/calendar.h"
#include "sql/expr/function.h"

/* The zone that a new call must keep, or NULL. */
const time_zone *zone_for_call(const expr *node);

/* The wall clock's reading at an instant. A `type` other than timestamptz is that already. */
static inline int64_t local_time(const call *self, type_id type, int64_t time_us)
{
    const time_zone *zone = self->node->zone;
    return zone && type == TIMESTAMPTZ ? time_zone_to_local(zone, time_us) : time_us;
}

/* The other way: a reading of the wall clock as a value of `type`. */
static inline int64_t from_local_time(const call *self, type_id type, int64_t local_us)
{
    const time_zone *zone = self->node->zone;
    return zone && type == TIMESTAMPTZ ? time_zone_to_utc(zone, local_us) : local_us;
}

/* Stands in for the casts between the two timestamps, which in UTC change no value. */
extern const function zone_cast;

/* timestamp_add(), with months and days on the zone's calendar. `zone` may be NULL. */
bool timestamp_add_in(const time_zone *zone, int64_t time_us, interval span, int64_t *out,
                      error *err);
