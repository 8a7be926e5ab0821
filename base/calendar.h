/* The proleptic Gregorian calendar, intervals and time zones, with PostgreSQL's rules. */
#pragma once

#include "base/type.h"

typedef struct {
    int32_t year; /* 0 is 1 BC */
    int32_t month, day;
} civil_date;

int64_t days_from_civil(civil_date date);
civil_date civil_from_days(int64_t days);
int days_in_month(int32_t year, int32_t month);

/* Rounds toward minus infinity. The divisor is positive. */
static inline int64_t floor_divide(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

/* Adds months (keeping the day within the month), then days, then the rest. */
bool timestamp_add(int64_t timestamp, interval span, int64_t *out, error *err);

/* The length by which intervals compare: a month is 30 days, and a day 24 hours. */
static inline int128 interval_length_us(interval self)
{
    return ((int128)self.months * 30 + self.days) * DAY_US + self.micros;
}

/* Lives as long as the process, and may be shared between threads. */
typedef struct time_zone time_zone;

/* By tz database name in any letter case, by common abbreviation, or by offset. */
const time_zone *time_zone_find(slice name, error *err);
/* The same, but a zone of the database goes before an abbreviation: CET has summer time. */
const time_zone *time_zone_find_region(slice name, error *err);
/* As the database spells it; NULL for a fixed offset. */
const char *time_zone_name(const time_zone *self);
/* Such as "CEST"; NULL for a fixed offset. */
const char *time_zone_abbreviation(const time_zone *self, int64_t utc_us);
int64_t time_zone_to_local(const time_zone *self, int64_t utc_us);
/* A local time that is skipped or repeated is read as PostgreSQL reads it. */
int64_t time_zone_to_utc(const time_zone *self, int64_t local_us);

/* Sets the zone in which this thread reads and writes a timestamptz as text, and for which it makes
 * expressions; NULL is UTC. Returns the one before, which the caller puts back. */
const time_zone *time_zone_use(const time_zone *zone);
const time_zone *time_zone_in_use(void);
