/* Sizes and lengths of time, as options give them. Errors start with the option's `name`. */
#pragma once

#include "base/type.h"

/* A number of bytes, or '64MB'. As in PostgreSQL, a kB is 1,024 bytes. */
bool size_parse(const char *name, const char *text, int64_t *bytes, error *err);
/* '2 hours', or '0' unless it must be `positive`. */
bool duration_parse(const char *name, const char *text, bool positive, int64_t *duration_us,
                    error *err);
/* False if it is negative, or over 1000 years. */
bool duration_from_interval(interval length, int64_t *duration_us);
