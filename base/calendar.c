#include "base/calendar.h"

/* The calendar repeats every 400 years. Years are counted from March, so that a leap day is last.
 */
#define ERA_DAYS 146097
#define EPOCH_DAYS_FROM_MARCH_OF_YEAR_0 719468

int64_t days_from_civil(civil_date date)
{
    int64_t year = (int64_t)date.year - (date.month <= 2);
    int64_t era = floor_divide(year, 400);
    uint32_t year_of_era = (uint32_t)(year - era * 400);
    int month_from_march = date.month + (date.month > 2 ? -3 : 9);
    int64_t day_of_era = year_of_era * 365 + year_of_era / 4 - year_of_era / 100;
    day_of_era += (153 * month_from_march + 2) / 5 + date.day - 1;
    return era * ERA_DAYS + day_of_era - EPOCH_DAYS_FROM_MARCH_OF_YEAR_0;
}

civil_date civil_from_days(int64_t days)
{
    days += EPOCH_DAYS_FROM_MARCH_OF_YEAR_0;
    int64_t era = floor_divide(days, ERA_DAYS);
    uint32_t day = (uint32_t)(days - era * ERA_DAYS);
    uint32_t year = (day - day / 1460 + day / 36524 - day / (ERA_DAYS - 1)) / 365;
    day -= year * 365 + year / 4 - year / 100;
    uint32_t month_from_march = (5 * day + 2) / 153;
    return (civil_date){.year = (int32_t)(era * 400 + year + (month_from_march >= 10)),
                        .month = (int32_t)((month_from_march + 2) % 12 + 1),
                        .day = (int32_t)(day - (153 * month_from_march + 2) / 5 + 1)};
}

int days_in_month(int32_t year, int32_t month)
{
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return lengths[month - 1] +
           (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

bool timestamp_add(int64_t timestamp, interval span, int64_t *out, error *err)
{
    if (timestamp == TIME_MAX || timestamp == TIME_MIN) {
        *out = timestamp;
        return true;
    }
    int64_t days = span.days;
    if (span.months != 0) {
        int64_t start = floor_divide(timestamp, DAY_US);
        civil_date date = civil_from_days(start);
        int64_t months = (int64_t)date.year * 12 + date.month - 1 + span.months;
        date.year = (int32_t)floor_divide(months, 12);
        date.month = (int32_t)(months - (int64_t)date.year * 12 + 1);
        date.day = MIN(date.day, days_in_month(date.year, date.month));
        days += days_from_civil(date) - start;
    }
    int128 sum = (int128)days * DAY_US + timestamp + span.micros;
    if (sum < type_table[TYPE_TIMESTAMP].min || sum > type_table[TYPE_TIMESTAMP].max)
        return error_set(err, SQLSTATE_DATETIME_RANGE, "timestamp out of range");
    *out = (int64_t)sum;
    return true;
}
