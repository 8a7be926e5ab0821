#include "base/rhythm.h"

#include "base/time_text.h"

#define DEFAULT_MAX_GAP 50000
#define YEAR_1_US (INT64_C(-62135596800) * SECOND_US)
#define YEAR_9999_US (INT64_C(253370764800) * SECOND_US)

bool rhythm_ruler(const rhythm *self, ruler *out, error *err)
{
    *out = (ruler){.length_us = (int64_t)interval_length_us(self->every),
                   .origin_us = self->origin_us,
                   .months = self->every.months};
    if (!self->zone[0])
        return true;
    const time_zone *zone = time_zone_find(slice_of(self->zone), err);
    if (zone && out->length_us <= RULER_STEADY_US)
        out->origin_us = time_zone_to_utc(zone, self->origin_us);
    else
        out->zone = zone;
    return zone != NULL;
}

period rhythm_interval(const ruler *marks, int64_t number)
{
    return (period){ruler_mark(marks, number), ruler_mark(marks, number + 1)};
}

bool rhythm_reaches(int64_t time_us)
{
    return period_contains((period){YEAR_1_US, YEAR_9999_US}, time_us);
}

int64_t rhythm_max_gap(const rhythm *self)
{
    return self->max_gap_us ? (int64_t)(self->max_gap_us / interval_length_us(self->every))
                            : DEFAULT_MAX_GAP;
}

void rhythm_format(const rhythm *self, buffer *out)
{
    buffer_append_string(out, "RHYTHM INTERVAL '");
    interval_format(self->every, out);
    buffer_append_string(out, "' ORIGIN '");
    datetime_format(TYPE_TIMESTAMP, self->origin_us, false, out);
    buffer_append_char(out, '\'');
    /* No zone has a quote in its name. */
    if (self->zone[0])
        buffer_printf(out, " ZONE '%s'", self->zone);
}
