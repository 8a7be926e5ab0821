#include <dirent.h>
#include <pthread.h>

#include "base/calendar.h"
#include "base/scan.h"
#include "base/zone_rules.h"

#define DAY_S 86400
#define MAX_ZONE_NAME_BYTES 64
#define CACHED_DAYS 256

struct time_zone {
    const zone_rules *rules; /* NULL if the offset is fixed */
    int64_t offset_us;
    char *name; /* in the tz database, if it has rules */
    const time_zone *next;
};

/* PostgreSQL's default meanings, in minutes east of UTC. */
static const struct {
    const char *name;
    int minutes;
} abbreviations[] = {
    {"z", 0},       {"utc", 0},    {"gmt", 0},    {"ut", 0},     {"uct", 0},    {"zulu", 0},
    {"wet", 0},     {"west", 60},  {"bst", 60},   {"cet", 60},   {"cest", 120}, {"met", 60},
    {"mest", 120},  {"mez", 60},   {"mesz", 120}, {"eet", 120},  {"eest", 180}, {"msk", 180},
    {"wat", 60},    {"sast", 120}, {"eat", 180},  {"ist", 120},  {"idt", 180},  {"pkt", 300},
    {"npt", 345},   {"ict", 420},  {"hkt", 480},  {"sgt", 480},  {"pht", 480},  {"myt", 480},
    {"awst", 480},  {"jst", 540},  {"kst", 540},  {"acst", 570}, {"acdt", 630}, {"aest", 600},
    {"aedt", 660},  {"nzst", 720}, {"nzdt", 780}, {"brt", -180}, {"art", -180}, {"nst", -210},
    {"ndt", -150},  {"ast", -240}, {"adt", -180}, {"est", -300}, {"edt", -240}, {"cst", -360},
    {"cdt", -300},  {"mst", -420}, {"mdt", -360}, {"pst", -480}, {"pdt", -420}, {"akst", -540},
    {"akdt", -480}, {"hst", -600},
};

/* Every zone that has been asked for. There are only so many files and offsets. */
static const time_zone *known;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

static const time_zone *remember(time_zone zone)
{
    time_zone *kept = NEW(time_zone);
    *kept = zone;
    kept->next = known;
    return known = kept;
}

static const time_zone *fixed_zone(int64_t offset_us)
{
    for (const time_zone *zone = known; zone; zone = zone->next)
        if (!zone->rules && zone->offset_us == offset_us)
            return zone;
    return remember((time_zone){.offset_us = offset_us});
}

/* Extends the path by the entry of that folder which is called `part`, in any letter case. */
static bool descend(buffer *path, slice part)
{
    DIR *folder = opendir(buffer_string(path));
    if (!folder)
        return false;
    const struct dirent *entry;
    while ((entry = readdir(folder)) && !slice_is_word(part, entry->d_name))
        ;
    if (entry)
        buffer_printf(path, "/%s", entry->d_name);
    closedir(folder);
    return entry != NULL;
}

/* With no dot and no empty part, a name cannot lead out of the database. */
static bool is_name_character(char c)
{
    return is_letter(c) || is_digit(c) || c == '_' || c == '-' || c == '+';
}

static const time_zone *database_zone(slice name)
{
    for (const time_zone *zone = known; zone; zone = zone->next)
        if (zone->rules && slice_is_word(name, zone->name))
            return zone;
    if (slice_is_word(name, "localtime"))
        return NULL; /* it would differ between agents */

    const char *root = getenv("TZDIR");
    buffer path = {0};
    buffer_append_string(&path, root && *root == '/' ? root : "/usr/share/zoneinfo");
    const size_t root_size = path.size;
    scanner in = scan_start(name);
    bool found;
    do
        found = descend(&path, scan_while(&in, is_name_character));
    while (found && scan_take(&in, '/'));
    const zone_rules *rules =
        found && scan_done(&in) ? zone_rules_load(buffer_string(&path)) : NULL;
    const time_zone *zone =
        rules ? remember(
                    (time_zone){.rules = rules, .name = memory_strdup(path.data + root_size + 1)})
              : NULL;
    buffer_free(&path);
    return zone;
}

/* "UTC+3" or "-05:30". As in POSIX and PostgreSQL, a plus means west of Greenwich. */
static const time_zone *posix_zone(slice name)
{
    scanner in = scan_start(name);
    scan_while(&in, is_letter);
    bool east = scan_minus(&in);
    slice hours = scan_while(&in, is_digit);
    slice minutes = scan_take(&in, ':') ? scan_while(&in, is_digit) : slice_of("0");
    if (!scan_done(&in) || hours.size == 0 || minutes.size == 0 || digits_value(hours) > 24 ||
        digits_value(minutes) > 59)
        return NULL;
    int64_t offset_us = digits_value(hours) * HOUR_US + digits_value(minutes) * MINUTE_US;
    return fixed_zone(east ? offset_us : -offset_us);
}

static const time_zone *find_locked(slice name)
{
    for (size_t i = 0; i < COUNT_OF(abbreviations); i++)
        if (slice_is_word(name, abbreviations[i].name))
            return fixed_zone(abbreviations[i].minutes * MINUTE_US);
    const time_zone *zone = posix_zone(name);
    return zone ? zone : database_zone(name);
}

const time_zone *time_zone_find(slice name, error *err)
{
    static _Thread_local char last_name[MAX_ZONE_NAME_BYTES];
    static _Thread_local const time_zone *last_zone;
    if (last_zone && slice_is(name, last_name))
        return last_zone;

    pthread_mutex_lock(&known_lock);
    const time_zone *zone = name.size < MAX_ZONE_NAME_BYTES ? find_locked(slice_trim(name)) : NULL;
    pthread_mutex_unlock(&known_lock);
    if (!zone) {
        error_fill_quoting(err, SQLSTATE_BAD_PARAMETER, "time zone ", name, " not recognized");
        return NULL;
    }
    memcpy(last_name, name.data, name.size);
    last_name[name.size] = '\0';
    return last_zone = zone;
}

const time_zone *time_zone_find_region(slice name, error *err)
{
    const time_zone *zone = time_zone_find(name, err);
    if (!zone || zone->rules || !is_letter(name.data[0]))
        return zone;
    pthread_mutex_lock(&known_lock);
    const time_zone *region = database_zone(name);
    pthread_mutex_unlock(&known_lock);
    return region ? region : zone;
}

const char *time_zone_name(const time_zone *self)
{
    return self->name;
}

const char *time_zone_abbreviation(const time_zone *self, int64_t utc_us)
{
    return self->rules ? zone_rules_abbreviation(self->rules, floor_divide(utc_us, SECOND_US))
                       : NULL;
}

static _Thread_local const time_zone *in_use;

const time_zone *time_zone_use(const time_zone *zone)
{
    const time_zone *before = in_use;
    in_use = zone;
    return before;
}

const time_zone *time_zone_in_use(void)
{
    return in_use;
}

/* A day that is far enough from any change of offset to have one offset, in UTC or local time. */
typedef struct {
    const time_zone *zone;
    int64_t day;
    int64_t offset_s;
    bool steady;
} cached_day;

static const cached_day *day_of(const time_zone *self, int64_t time_us)
{
    static _Thread_local cached_day cache[CACHED_DAYS];
    int64_t day = floor_divide(time_us, DAY_US);
    cached_day *entry = &cache[((uint64_t)day + (uintptr_t)self / 16) % CACHED_DAYS];
    if (entry->zone != self || entry->day != day) {
        *entry =
            (cached_day){self, day, zone_rules_offset_at_utc(self->rules, (day - 1) * DAY_S), true};
        for (int64_t next = day; next <= day + 2; next++)
            entry->steady &= zone_rules_offset_at_utc(self->rules, next * DAY_S) == entry->offset_s;
    }
    return entry;
}

static int64_t convert(const time_zone *self, int64_t time_us, bool to_local)
{
    if (time_us == TIME_MAX || time_us == TIME_MIN)
        return time_us;
    int64_t offset_us = self->offset_us, result;
    if (self->rules) {
        const cached_day *day = day_of(self, time_us);
        int64_t time_s = floor_divide(time_us, SECOND_US);
        offset_us = SECOND_US * (day->steady ? day->offset_s
                                 : to_local  ? zone_rules_offset_at_utc(self->rules, time_s)
                                             : zone_rules_offset_at_local(self->rules, time_s));
    }
    if (__builtin_add_overflow(time_us, to_local ? offset_us : -offset_us, &result))
        return time_us > 0 ? TIME_MAX : TIME_MIN;
    return result;
}

int64_t time_zone_to_local(const time_zone *self, int64_t utc_us)
{
    return convert(self, utc_us, true);
}

int64_t time_zone_to_utc(const time_zone *self, int64_t local_us)
{
    return convert(self, local_us, false);
}
