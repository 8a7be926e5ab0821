extern "C" {
#include "base/zone_rules.h"
}

#include <cctz/time_zone.h>

struct zone_rules {
    cctz::time_zone zone;
};

const zone_rules *zone_rules_load(const char *path)
{
    cctz::time_zone zone;
    return cctz::load_time_zone(path, &zone) ? new zone_rules{zone} : nullptr;
}

int64_t zone_rules_offset_at_utc(const zone_rules *self, int64_t utc_s)
{
    return self->zone.lookup(cctz::time_point<cctz::seconds>(cctz::seconds(utc_s))).offset;
}

int64_t zone_rules_offset_at_local(const zone_rules *self, int64_t local_s)
{
    const auto found = self->zone.lookup(cctz::civil_second(1970) + local_s);
    const bool repeated = found.kind == cctz::time_zone::civil_lookup::REPEATED;
    return local_s - (repeated ? found.post : found.pre).time_since_epoch().count();
}

const char *zone_rules_abbreviation(const zone_rules *self, int64_t utc_s)
{
    return self->zone.lookup(cctz::time_point<cctz::seconds>(cctz::seconds(utc_s))).abbr;
}
