/* Numbered marks on an axis, a length or some months apart: the edges of windows, and of a rhythm's
 * intervals. Mark 0 is the origin. */
#pragma once

#include "base/calendar.h"

/* Marks that come every hour or more often keep their distance when the clocks change. */
#define RULER_STEADY_US HOUR_US

typedef struct {
    int64_t length_us;     /* unless there are months */
    int64_t origin_us;     /* on the zone's clock */
    int32_t months;        /* a month that is too short for the origin's day has its last day */
    const time_zone *zone; /* on whose clock they are that far apart; or NULL */
} ruler;

int64_t ruler_mark(const ruler *self, int64_t number);
/* The last mark at or before a time. */
int64_t ruler_number(const ruler *self, int64_t time_us);
