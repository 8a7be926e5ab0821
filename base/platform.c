#include "base/platform.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/control_characters.h"

#define MAX_LINE_BYTES 2048

void platform_report(const platform *self, const char *role, const char *format, ...)
{
    if (!self->report)
        return;
    char line[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    /* Names and values from outside must not start a line of their own, or steer a terminal. */
    for (char *c = line, *end = strchr(line, 0); c < end; c++)
        memset(c, ' ', control_character_size((slice){c, (size_t)(end - c)}));
    self->report(role, line);
}

static void report_to_standard_error(const char *role, const char *line)
{
    time_t now = time(NULL);
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    fprintf(stderr, "%s %s: %s\n", stamp, role, line);
}

platform platform_system(void)
{
    return (platform){clock_system(), disk_system(), net_zmq_new(), report_to_standard_error};
}
