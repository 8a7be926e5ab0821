#include "sql/expr/time_unit.h"

#include "base/calendar.h"
#include "base/scan.h"

#define JULIAN_DAY_OF_1970 2440588
#define MAX_SPELLINGS 8

static const char *const spellings[][MAX_SPELLINGS] = {
    [UNIT_MICROSECOND] = {"microsecond", "microseconds", "us", "usec", "usecs", "useconds"},
    [UNIT_MILLISECOND] = {"millisecond", "milliseconds", "ms", "msec", "msecs", "mseconds"},
    [UNIT_SECOND] = {"second", "seconds", "s", "sec", "secs"},
    [UNIT_MINUTE] = {"minute", "minutes", "m", "min", "mins"},
    [UNIT_HOUR] = {"hour", "hours", "h", "hr", "hrs"},
    [UNIT_DAY] = {"day", "days", "d"},
    [UNIT_WEEK] = {"week", "weeks", "w"},
    [UNIT_MONTH] = {"month", "months", "mon", "mons"},
    [UNIT_QUARTER] = {"quarter", "qtr"},
    [UNIT_YEAR] = {"year", "years", "y", "yr", "yrs"},
    [UNIT_DECADE] = {"decade", "decades", "dec", "decs"},
    [UNIT_CENTURY] = {"century", "centuries", "c", "cent"},
    [UNIT_MILLENNIUM] = {"millennium", "millennia", "mil", "mils"},
    [UNIT_ISOYEAR] = {"isoyear"},
    [UNIT_JULIAN] = {"julian", "j", "jd"},
    [UNIT_EPOCH] = {"epoch"},
    [UNIT_DOW] = {"dow"},
    [UNIT_ISODOW] = {"isodow"},
    [UNIT_DOY] = {"doy"},
    [UNIT_TIMEZONE] = {"timezone", "timezone_hour", "timezone_minute"},
};

bool time_unit_find(slice name, time_unit *unit)
{
    for (size_t each = 0; each < COUNT_OF(spellings); each++)
        for (const char *const *spelling = spellings[each]; *spelling; spelling++)
            if (slice_is_word(name, *spelling)) {
                *unit = (time_unit)each;
                return true;
            }
    return false;
}

int64_t time_unit_us(time_unit unit)
{
    static const int64_t lengths[] = {1, MILLISECOND_US, SECOND_US, MINUTE_US, HOUR_US, DAY_US};
    ASSERT(unit <= UNIT_DAY);
    return lengths[unit];
}

/* 1970 began on a Thursday. */
static int64_t days_since_monday(int64_t days)
{
    return days + 3 - floor_divide(days + 3, 7) * 7;
}

static int64_t day_of_year(int64_t days)
{
    return days - days_from_civil((civil_date){civil_from_days(days).year, 1, 1}) + 1;
}

/* Counts spans of years from 1 upward and from -1 downward. */
static int64_t ordinal(int32_t year, int years)
{
    return floor_divide(year - 1, years) + (year > 0);
}

int64_t date_field(int64_t days, time_unit unit)
{
    /* An ISO week belongs to the year that has its Thursday. */
    int64_t thursday = days - days_since_monday(days) + 3;
    switch (unit) {
    case UNIT_DAY:
        return civil_from_days(days).day;
    case UNIT_WEEK:
        return (day_of_year(thursday) + 6) / 7;
    case UNIT_MONTH:
        return civil_from_days(days).month;
    case UNIT_QUARTER:
        return (civil_from_days(days).month + 2) / 3;
    case UNIT_YEAR:
        return ordinal(civil_from_days(days).year, 1);
    case UNIT_DECADE:
        return floor_divide(civil_from_days(days).year, 10);
    case UNIT_CENTURY:
        return ordinal(civil_from_days(days).year, 100);
    case UNIT_MILLENNIUM:
        return ordinal(civil_from_days(days).year, 1000);
    case UNIT_ISOYEAR:
        return ordinal(civil_from_days(thursday).year, 1);
    case UNIT_JULIAN:
        return days + JULIAN_DAY_OF_1970;
    case UNIT_EPOCH:
        return days * (DAY_US / SECOND_US);
    case UNIT_DOW:
        return (days_since_monday(days) + 1) % 7;
    case UNIT_ISODOW:
        return days_since_monday(days) + 1;
    case UNIT_DOY:
        return day_of_year(days);
    default:
        return 0; /* the session's zone is UTC */
    }
}

int64_t date_truncate(int64_t days, time_unit unit)
{
    if (unit <= UNIT_WEEK)
        return unit == UNIT_WEEK ? days - days_since_monday(days) : days;
    civil_date date = civil_from_days(days);
    date.day = 1;
    if (unit > UNIT_MONTH)
        date.month = unit == UNIT_QUARTER ? (date.month - 1) / 3 * 3 + 1 : 1;
    if (unit == UNIT_DECADE)
        date.year = floor_divide(date.year, 10) * 10;
    if (unit > UNIT_DECADE) {
        int years = unit == UNIT_CENTURY ? 100 : 1000;
        date.year = floor_divide(date.year - 1, years) * years + 1;
    }
    return days_from_civil(date);
}
