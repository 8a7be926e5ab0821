#include "tests/support/base/unit.h"

void unit_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void unit_check_failure(bool failed, const char *call, const error *err, const char *code,
                        const char *fragment, const char *file, int line)
{
    if (!failed)
        unit_fail(file, line, "%s succeeded, but should fail with %s", call, code);
    if (!error_is(err, code) || !strstr(err->message, fragment))
        unit_fail(file, line, "%s failed with %s \"%s\", not with %s \"...%s...\"", call, err->code,
                  err->message, code, fragment);
}

void unit_check_slice(slice bytes, const char *text, const char *file, int line)
{
    if (!slice_is(bytes, text))
        unit_fail(file, line, "\"%.*s\" is not \"%s\"", SLICE_ARGS(bytes), text);
}

/* SplitMix64. */
uint64_t rng_next(rng *self)
{
    uint64_t number = self->state += UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
    return number ^ number >> 31;
}

uint64_t rng_below(rng *self, uint64_t bound)
{
    ASSERT(bound > 0);
    return rng_next(self) % bound;
}

int64_t rng_between(rng *self, int64_t least, int64_t greatest)
{
    uint64_t span = (uint64_t)greatest - (uint64_t)least + 1;
    return (int64_t)((uint64_t)least + (span > 0 ? rng_below(self, span) : rng_next(self)));
}

bool rng_chance(rng *self, unsigned percent)
{
    return rng_below(self, 100) < percent;
}
