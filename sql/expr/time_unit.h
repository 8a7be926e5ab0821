/* The units and fields of dates and times, for extract, date_trunc and to_char. */
#pragma once

#include "base/type.h"

typedef enum {
    /* Those that a time can be truncated to, shortest first. */
    UNIT_MICROSECOND,
    UNIT_MILLISECOND,
    UNIT_SECOND,
    UNIT_MINUTE,
    UNIT_HOUR,
    UNIT_DAY,
    UNIT_WEEK,
    UNIT_MONTH,
    UNIT_QUARTER,
    UNIT_YEAR,
    UNIT_DECADE,
    UNIT_CENTURY,
    UNIT_MILLENNIUM,

    UNIT_ISOYEAR,
    UNIT_JULIAN,
    UNIT_EPOCH,
    UNIT_DOW,
    UNIT_ISODOW,
    UNIT_DOY,
    UNIT_TIMEZONE,
} time_unit;

/* By any of PostgreSQL's spellings, in any letter case. */
bool time_unit_find(slice name, time_unit *unit);

/* The length of a unit up to UNIT_DAY. */
int64_t time_unit_us(time_unit unit);

/* A field, from UNIT_DAY on, of the date that is `days` from 1970. There is no year 0. */
int64_t date_field(int64_t days, time_unit unit);
/* The first day of the unit, from UNIT_DAY to UNIT_MILLENNIUM, that holds the date. */
int64_t date_truncate(int64_t days, time_unit unit);
