#include "agent/gateway/session/setting_table.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/scan.h"
#include "base/schema.h"
#include "base/suggest.h"
#include "base/time_text.h"
#include "base/value_text.h"
#include "sql/plan/session_facts.h"

#define SQLSTATE_FIXED_SETTING "55P02"
#define MAX_SETTING_NAME_BYTES (2 * MAX_NAME_BYTES + 1)
#define MAX_VALUE_BYTES (16 << 10)
#define MAX_OFFSET_HOURS 24

static const char *refuse_value(const setting *self, const char *code, const char *text,
                                const char *remedy, arena *memory, error *err)
{
    error_fill(err, code, "%s value for parameter \"%s\": \"%s\"; %s",
               strcmp(code, SQLSTATE_UNSUPPORTED) == 0 ? "unsupported" : "invalid", self->name,
               slice_printable(slice_of(text), MAX_NAME_BYTES, memory), remedy);
    return NULL;
}

static const char *check_choice(const setting *self, const char *text, arena *memory, error *err)
{
    buffer listed = {0};
    for (const char *choice = self->choices; *choice; choice += *choice == '|') {
        const slice word = {choice, strcspn(choice, "|")};
        if (slice_is_word(word, text)) {
            buffer_free(&listed);
            return arena_strndup(memory, word.data, word.size);
        }
        buffer_printf(&listed, "%s%.*s", listed.size ? ", " : "Weir takes ", SLICE_ARGS(word));
        choice += word.size;
    }
    refuse_value(self, SQLSTATE_BAD_PARAMETER, text, buffer_string(&listed), memory, err);
    buffer_free(&listed);
    return NULL;
}

static const char *check_boolean(const setting *self, const char *text, arena *memory, error *err)
{
    value flag;
    if (!value_parse(TYPE(TYPE_BOOLEAN), slice_of(text), memory, &flag, err))
        return refuse_value(self, SQLSTATE_BAD_PARAMETER, text, "it is on or off", memory, err);
    const char *word = flag.as_bool ? "on" : "off";
    if (self->choices && strcmp(word, self->choices) != 0)
        return refuse_value(self, SQLSTATE_UNSUPPORTED, text,
                            arena_printf(memory, "in Weir it is always %s", self->choices), memory,
                            err);
    return word;
}

/* It ends up in logs, so PostgreSQL keeps it short and in plain ASCII. */
static const char *check_label(const setting *self, const char *text, arena *memory, error *err)
{
    (void)self;
    (void)err;
    char *kept = arena_strndup(memory, text, strnlen(text, MAX_NAME_BYTES));
    for (char *c = kept; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    return kept;
}

/* Punctuation does not count. With SQL_ASCII a client asks for the bytes as they are. */
static const char *check_encoding(const setting *self, const char *text, arena *memory, error *err)
{
    char *bare = arena_strdup(memory, text), *end = bare;
    for (const char *c = text; *c; c++)
        if (is_letter(*c) || is_digit(*c))
            *end++ = *c;
    *end = '\0';
    if (strcasecmp(bare, "utf8") == 0 || strcasecmp(bare, "unicode") == 0)
        return "UTF8";
    if (strcasecmp(bare, "sqlascii") == 0)
        return "SQL_ASCII";
    return refuse_value(self, SQLSTATE_UNSUPPORTED, text, "Weir speaks UTF8", memory, err);
}

static bool is_list_separator(char c)
{
    return c == ',' || is_space(c);
}

static bool is_list_item(char c)
{
    return !is_list_separator(c);
}

static slice next_item(scanner *list)
{
    scan_while(list, is_list_separator);
    return scan_while(list, is_list_item);
}

static const char *check_date_style(const setting *self, const char *text, arena *memory,
                                    error *err)
{
    scanner list = scan_start(slice_of(text));
    for (slice word; (word = next_item(&list)).size > 0;)
        if (!slice_is_word(word, "iso") && !slice_is_word(word, "mdy") &&
            !slice_is_word(word, "us"))
            return refuse_value(self, SQLSTATE_UNSUPPORTED, text,
                                "Weir has only ISO, MDY; to_char() and to_date() take other forms",
                                memory, err);
    return self->default_value;
}

/* As in PostgreSQL, a schema that does not exist is passed over. With no path at all, which is what
 * pg_dump's scripts set, every name has its schema. */
static const char *check_search_path(const setting *self, const char *text, arena *memory,
                                     error *err)
{
    bool has_public = false, has_other = false;
    scanner list = scan_start(slice_of(text));
    for (slice name; (name = next_item(&list)).size > 0;) {
        has_public |= slice_is_word(name, "public") || slice_is(name, "\"public\"");
        has_other |= slice_is_word(name, "weir") || slice_is_word(name, "information_schema");
    }
    if ((has_public && !has_other) || !*text)
        return text;
    return refuse_value(self, SQLSTATE_UNSUPPORTED, text,
                        "names without a schema are always looked for in pg_catalog and public",
                        memory, err);
}

static const char *check_float_digits(const setting *self, const char *text, arena *memory,
                                      error *err)
{
    value digits;
    if (!value_parse(TYPE(TYPE_INTEGER), slice_of(text), memory, &digits, err) ||
        digits.as_int < -15 || digits.as_int > 3)
        return refuse_value(self, SQLSTATE_BAD_PARAMETER, text, "it is from -15 to 3", memory, err);
    return arena_printf(memory, "%" PRId64, digits.as_int);
}

static const struct {
    const char *name;
    int64_t us;
} time_units[] = {{"d", DAY_US},    {"h", HOUR_US},         {"min", MINUTE_US},
                  {"s", SECOND_US}, {"ms", MILLISECOND_US}, {"", MILLISECOND_US},
                  {"us", 1}};

/* Negative if it is no length of time that a setting can have. */
int64_t setting_milliseconds(const char *checked)
{
    char *end;
    const double number = strtod(checked, &end);
    for (size_t at = 0; end != checked && at < COUNT_OF(time_units); at++) {
        const double length_ms = rint(number * (double)time_units[at].us / MILLISECOND_US);
        if (slice_is(slice_trim(slice_of(end)), time_units[at].name) && length_ms >= 0 &&
            length_ms <= INT32_MAX)
            return (int64_t)length_ms;
    }
    return -1;
}

static const char *check_duration(const setting *self, const char *text, arena *memory, error *err)
{
    const int64_t length_us = setting_milliseconds(text) * MILLISECOND_US;
    if (length_us < 0)
        return refuse_value(self, SQLSTATE_BAD_PARAMETER, text,
                            "give milliseconds, or a number with us, ms, s, min, h or d, up to 24d",
                            memory, err);
    size_t unit = 0;
    while (length_us % time_units[unit].us != 0)
        unit++;
    return length_us == 0 ? "0"
                          : arena_printf(memory, "%" PRId64 "%s", length_us / time_units[unit].us,
                                         time_units[unit].name);
}

static const char *check_zero(const setting *self, const char *text, arena *memory, error *err)
{
    if (setting_milliseconds(text) == 0)
        return "0";
    return refuse_value(self, SQLSTATE_UNSUPPORTED, text, "in Weir it is always 0", memory, err);
}

/* A number of hours, or INTERVAL '...', counts east of Greenwich. */
static bool read_offset(const char *text, arena *memory, int64_t *minutes)
{
    static const char prefix[] = "interval '";
    const size_t size = strlen(text), skipped = strlen(prefix);
    error ignored;
    interval span = {0};
    value hours;
    if (size > skipped && strncasecmp(text, prefix, skipped) == 0) {
        if (!interval_parse((slice){text + skipped, size - skipped - 1}, &span, &ignored) ||
            span.days || span.months)
            return false;
        hours.as_float = (double)span.micros / HOUR_US;
    } else if (!value_parse(TYPE(TYPE_DOUBLE), slice_of(text), memory, &hours, &ignored)) {
        return false;
    }
    *minutes = fabs(hours.as_float) <= MAX_OFFSET_HOURS ? llrint(hours.as_float * 60) : INT64_MAX;
    return *minutes != INT64_MAX;
}

/* POSIX's name for a fixed offset, such as <+05:30>-05:30, has the sign both ways. */
static const char *name_offset(int64_t minutes, arena *memory)
{
    const int64_t size = llabs(minutes);
    const char *clock = size % 60
                            ? arena_printf(memory, "%02d:%02d", (int)(size / 60), (int)(size % 60))
                            : arena_printf(memory, "%02d", (int)(size / 60));
    return arena_printf(memory, minutes < 0 ? "<-%s>+%s" : "<+%s>-%s", clock, clock);
}

static const time_zone *find_zone(const char *name, error *err)
{
    const char *label_end = name[0] == '<' ? strchr(name, '>') : NULL;
    return time_zone_find_region(slice_of(label_end ? label_end + 1 : name), err);
}

static const char *check_zone(const setting *self, const char *text, arena *memory, error *err)
{
    int64_t minutes;
    if (read_offset(text, memory, &minutes))
        return name_offset(minutes, memory);
    const time_zone *zone = find_zone(text, err);
    if (!zone)
        return refuse_value(self, SQLSTATE_BAD_PARAMETER, text,
                            "give a name such as Europe/Paris, or a number of hours", memory, err);
    return time_zone_name(zone) ? time_zone_name(zone) : text;
}

const time_zone *setting_zone(const char *checked)
{
    error ignored;
    const bool is_utc = strcasecmp(checked, "UTC") == 0 || strcmp(checked, "Etc/UTC") == 0 ||
                        strcasecmp(checked, "GMT") == 0;
    return is_utc ? NULL : find_zone(checked, &ignored);
}

static const char *check_by_statement(const setting *self, const char *text, arena *memory,
                                      error *err)
{
    return refuse_value(self, SQLSTATE_UNSUPPORTED, text, "use SET TRANSACTION", memory, err);
}

static const char *check_empty(const setting *self, const char *text, arena *memory, error *err)
{
    return *text ? refuse_value(self, SQLSTATE_UNSUPPORTED, text, "in Weir it is always empty",
                                memory, err)
                 : text;
}

static const char *check_no_roles(const setting *self, const char *text, arena *memory, error *err)
{
    return refuse_value(self, SQLSTATE_UNSUPPORTED, text, "connect as that user", memory, err);
}

#define LEVELS "serializable|repeatable read|read committed|read uncommitted"
#define MESSAGE_LEVELS "debug5|debug4|debug3|debug2|debug1|debug|log|info|notice|warning|error"
#define FIXED NULL, NULL

/* By name, as SHOW ALL lists them. */
const setting setting_table[] = {
    {"application_name", "", check_label, NULL, "What the client calls itself.", true},
    {"backslash_quote", "safe_encoding", check_choice, "safe_encoding|on",
     "An escape string may write a quote with a backslash.", false},
    {"bytea_output", "hex", check_choice, "hex", "The text form of bytea.", false},
    {"check_function_bodies", "on", check_boolean, NULL, "No effect: SQL defines no functions.",
     false},
    {"client_encoding", "UTF8", check_encoding, NULL, "The encoding of the client's text.", true},
    {"client_min_messages", "notice", check_choice, MESSAGE_LEVELS,
     "The least severe messages that the client gets.", false},
    {"DateStyle", "ISO, MDY", check_date_style, NULL, "How dates are written and read.", true},
    {"default_table_access_method", "heap", check_choice, "heap", "The one kind of table.", false},
    {"default_tablespace", "", check_empty, NULL, "There are no tablespaces.", false},
    {"default_transaction_deferrable", "off", check_boolean, NULL,
     "No effect: a transaction that only reads never has to wait.", false},
    {"default_transaction_isolation", "serializable", check_choice, LEVELS,
     "The isolation level of a transaction that states none.", false},
    {"default_transaction_read_only", "off", check_boolean, NULL,
     "Whether a transaction that does not say is read-only.", true},
    {"escape_string_warning", "off", check_boolean, NULL,
     "No effect: a backslash in a plain string is no escape.", false},
    {"extra_float_digits", "1", check_float_digits, NULL,
     "Above 0, results have floats exactly; otherwise rounded.", false},
    {"idle_in_transaction_session_timeout", "0", check_zero, NULL,
     "An idle transaction does not end its connection.", false},
    {"idle_session_timeout", "0", check_zero, NULL, "An idle connection stays open.", false},
    {"in_hot_standby", "off", FIXED, "Every agent takes writes.", true},
    {"integer_datetimes", "on", FIXED, "Times are whole microseconds.", true},
    {"IntervalStyle", "postgres", check_choice, "postgres", "The text form of intervals.", true},
    {"is_superuser", "on", FIXED, "Every user may do everything.", true},
    {"jit", "off", check_boolean, "off", "Queries are not compiled.", false},
    {"lc_collate", "C", FIXED, "Text sorts by bytes.", false},
    {"lc_ctype", "C.UTF-8", FIXED, "Letter case is Unicode's.", false},
    {"lc_messages", "C", check_choice, "C|POSIX|en_US.UTF-8", "Messages are in English.", false},
    {"lc_monetary", "C", check_choice, "C|POSIX", "How to_char() writes money.", false},
    {"lc_numeric", "C", check_choice, "C|POSIX", "How to_char() writes numbers.", false},
    {"lc_time", "C", check_choice, "C|POSIX", "How to_char() names days and months.", false},
    {"lock_timeout", "0", check_duration, NULL, "No effect: nothing waits for a lock.", false},
    {"max_function_args", "100", FIXED, "The most arguments that a client should pass.", false},
    {"max_identifier_length", "63", FIXED, "The most bytes in a name.", false},
    {"max_index_keys", "32", FIXED, "The most columns that a client should index.", false},
    {"max_prepared_transactions", "0", FIXED, "There is no PREPARE TRANSACTION.", false},
    {"role", "none", check_choice, "none", "There are no roles to take on.", false},
    {"row_security", "on", check_boolean, NULL, "No effect: there are no policies.", false},
    {"search_path", "\"$user\", public", check_search_path, NULL,
     "The schemas in which a name is looked for.", false},
    {"server_encoding", "UTF8", FIXED, "The encoding of stored text.", true},
    {"server_version", SERVER_VERSION, FIXED, "The PostgreSQL whose dialect this is.", true},
    {"server_version_num", SERVER_VERSION_NUMBER, FIXED, "The same, as a number.", false},
    {"session_authorization", "weir", check_no_roles, NULL, "The user who connected.", true},
    {"ssl", "off", FIXED, "Connections are not encrypted.", false},
    {"standard_conforming_strings", "on", check_boolean, "on",
     "A backslash in a plain string stands for itself.", true},
    {"statement_timeout", "0", check_duration, NULL,
     "How long a statement may run; 0 for no limit.", false},
    {"synchronous_commit", "on", check_boolean, NULL,
     "No effect: a commit is as durable as its relation.", false},
    {"TimeZone", "UTC", check_zone, NULL, "The zone in which times are shown and read.", true},
    {"transaction_deferrable", "off", check_by_statement, NULL, "No transaction has to wait.",
     false},
    {"transaction_isolation", "serializable", check_by_statement, NULL,
     "The isolation level of this transaction.", false},
    {"transaction_read_only", "off", check_by_statement, NULL,
     "Whether this transaction is read-only.", false},
    {"work_mem", "4MB", check_label, NULL, "No effect: max_memory_bytes bounds memory.", false},
    {"xmloption", "content", check_choice, "content|document", "No effect: there is no xml type.",
     false},
};
const size_t setting_count = COUNT_OF(setting_table);

const setting *setting_find(const char *name)
{
    for (size_t at = 0; at < setting_count; at++)
        if (strcasecmp(name, setting_table[at].name) == 0)
            return &setting_table[at];
    return NULL;
}

bool setting_is_custom(const char *name)
{
    const char *dot = strchr(name, '.');
    return dot && dot != name && dot[1] && strlen(name) <= MAX_SETTING_NAME_BYTES &&
           slice_is_text(slice_of(name));
}

bool setting_refuse_name(const char *name, error *err)
{
    suggestion near = {.typed = name};
    for (size_t at = 0; at < setting_count; at++)
        suggestion_offer(&near, setting_table[at].name);
    arena *memory = arena_new();
    error_fill(err, SQLSTATE_NO_OBJECT, "unrecognized configuration parameter \"%s\"; %s",
               slice_printable(slice_of(name), MAX_SETTING_NAME_BYTES, memory),
               near.best ? arena_printf(memory, "did you mean \"%s\"?", near.best)
                         : "SHOW ALL lists them");
    arena_destroy(&memory);
    return false;
}

const char *setting_check(const char *name, const char *text, arena *memory, error *err)
{
    const setting *known = setting_find(name);
    if (!known && !setting_is_custom(name))
        setting_refuse_name(name, err);
    else if (known && !known->check)
        error_fill(err, SQLSTATE_FIXED_SETTING, "parameter \"%s\" cannot be changed", known->name);
    else if (!text)
        return known ? known->default_value : "";
    else if (strlen(text) > MAX_VALUE_BYTES)
        error_fill(err, SQLSTATE_LIMIT, "a setting's value has at most %d bytes", MAX_VALUE_BYTES);
    else if (!slice_is_text(slice_of(text)))
        error_fill(err, SQLSTATE_BAD_ENCODING, "the value of \"%s\" is not UTF-8", name);
    else
        return known ? known->check(known, text, memory, err) : text;
    return NULL;
}
