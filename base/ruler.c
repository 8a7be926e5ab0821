#include "base/ruler.h"

static int64_t saturate(int128 number)
{
    return (int64_t)MAX(MIN(number, INT64_MAX), INT64_MIN);
}

/* When the zone's clock first shows that time or a later one. */
static int64_t first_instant(const time_zone *zone, int64_t local_us)
{
    int64_t high_us = time_zone_to_utc(zone, local_us), day_before_us = high_us - DAY_US;
    int64_t before_change_us = local_us - (time_zone_to_local(zone, day_before_us) - day_before_us);
    if (before_change_us < high_us && time_zone_to_local(zone, before_change_us) == local_us)
        return before_change_us;
    int64_t low_us = high_us - (time_zone_to_local(zone, high_us) - local_us);
    while (low_us < high_us) {
        int64_t middle_us = low_us + (high_us - low_us) / 2;
        if (time_zone_to_local(zone, middle_us) < local_us)
            low_us = middle_us + 1;
        else
            high_us = middle_us;
    }
    return high_us;
}

static int64_t month_of(int64_t time_us)
{
    const civil_date date = civil_from_days(floor_divide(time_us, DAY_US));
    return (int64_t)date.year * 12 + date.month - 1;
}

static int64_t local_mark(const ruler *self, int64_t number)
{
    if (!self->months)
        return saturate((int128)number * self->length_us + self->origin_us);
    const int64_t origin_day = floor_divide(self->origin_us, DAY_US);
    const int64_t month = month_of(self->origin_us) + number * self->months;
    const int64_t year = floor_divide(month, 12);
    civil_date date = {(int32_t)year, (int32_t)(month - year * 12 + 1), 0};
    date.day = MIN(civil_from_days(origin_day).day, days_in_month(date.year, date.month));
    return self->origin_us + (days_from_civil(date) - origin_day) * DAY_US;
}

int64_t ruler_mark(const ruler *self, int64_t number)
{
    const int64_t local_us = local_mark(self, number);
    return self->zone ? first_instant(self->zone, local_us) : local_us;
}

int64_t ruler_number(const ruler *self, int64_t time_us)
{
    int64_t local_us = self->zone ? time_zone_to_local(self->zone, time_us) : time_us, number;
    if (self->months) {
        number = floor_divide(month_of(local_us) - month_of(self->origin_us), self->months);
        number -= local_mark(self, number) > local_us;
    } else {
        number = floor_divide(local_us - self->origin_us, self->length_us);
    }
    /* A clock that was put back has passed marks that it now shows to be ahead. */
    while (self->zone && ruler_mark(self, number + 1) <= time_us)
        number++;
    return number;
}
