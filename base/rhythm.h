/* A rhythm cuts valid time into equal, contiguous intervals, numbered from its origin. */
#pragma once

#include "base/period.h"
#include "base/ruler.h"

#define MAX_ZONE_BYTES 63

typedef struct {
    interval every;                /* only months, or none; all zero where there is no rhythm */
    int64_t origin_us;             /* on the zone's clock */
    char zone[MAX_ZONE_BYTES + 1]; /* empty for UTC */
    int64_t max_gap_us;            /* 0 for the default */
} rhythm;

static inline bool rhythm_is_set(const rhythm *self)
{
    return self->every.months || self->every.days || self->every.micros;
}

/* Fails if this machine does not know the zone. */
bool rhythm_ruler(const rhythm *self, ruler *out, error *err);
/* Empty only where a zone has skipped a whole interval. */
period rhythm_interval(const ruler *marks, int64_t number);
/* Whether intervals are laid at that time: in the years 1 to 9998, as 9999 often means "never". */
bool rhythm_reaches(int64_t time_us);
/* How many intervals in a row are computed although no fact starts or ends in them. */
int64_t rhythm_max_gap(const rhythm *self);

/* Appends "RHYTHM INTERVAL ...", as it is written in CREATE. */
void rhythm_format(const rhythm *self, buffer *out);
