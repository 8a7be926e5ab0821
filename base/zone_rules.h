/* The C face of cctz: the rules in one file of the tz database. Offsets are seconds east of UTC. */
#pragma once

#include <stdint.h>

/* Lives as long as the process. */
typedef struct zone_rules zone_rules;

/* NULL if the file holds no rules. */
const zone_rules *zone_rules_load(const char *path);
int64_t zone_rules_offset_at_utc(const zone_rules *self, int64_t utc_s);
/* Such as "CEST". It lives as long as the rules. */
const char *zone_rules_abbreviation(const zone_rules *self, int64_t utc_s);
/* A skipped time has the offset before the change, and a repeated one the offset after it. */
int64_t zone_rules_offset_at_local(const zone_rules *self, int64_t local_s);
