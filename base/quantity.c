#include "base/quantity.h"

#include <strings.h>

#include "base/calendar.h"
#include "base/time_text.h"

/* Far from where adding one to a time would overflow. */
#define MAX_DURATION_US (1000 * 366 * DAY_US)
#define MAX_SIZE_BYTES 0x1p60

bool size_parse(const char *name, const char *text, int64_t *bytes, error *err)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},         {"B", 1},       {"kB", 0x1p10},  {"MB", 0x1p20},
                 {"GB", 0x1p30},  {"TB", 0x1p40}, {"KiB", 0x1p10}, {"MiB", 0x1p20},
                 {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    char *end;
    const double number = strtod(text, &end);
    for (size_t i = 0; end != text && i < COUNT_OF(units); i++) {
        const double size = number * units[i].bytes;
        if (strcasecmp(end + strspn(end, " "), units[i].name) == 0 &&
            (size == 0 || (size >= 1 && size <= MAX_SIZE_BYTES))) {
            *bytes = (int64_t)size;
            return true;
        }
    }
    return error_set(err, SQLSTATE_BAD_PARAMETER,
                     "%s takes a number of bytes or a size such as '64MB', not '%s'", name, text);
}

bool duration_from_interval(interval length, int64_t *duration_us)
{
    const int128 total_us = interval_length_us(length);
    *duration_us = (int64_t)total_us;
    return total_us >= 0 && total_us <= MAX_DURATION_US;
}

bool duration_parse(const char *name, const char *text, bool positive, int64_t *duration_us,
                    error *err)
{
    const bool lacks_unit = !text[strspn(text, " .0123456789")] && strcmp(text, "0") != 0;
    interval length;
    if (lacks_unit || !interval_parse(slice_of(text), &length, err))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s takes a length of time such as '2 hours', not '%s'", name, text);
    if (!duration_from_interval(length, duration_us) || (positive && !*duration_us))
        return error_set(err, SQLSTATE_BAD_PARAMETER, "%s must be %s, and at most 1000 years", name,
                         positive ? "more than zero" : "zero or more");
    return true;
}
