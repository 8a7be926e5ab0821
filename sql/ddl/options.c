/* The options of WITH (...), SET (...) and RESET (...). */
#include <inttypes.h>
#include <strings.h>

#include "base/partitions.h"
#include "base/quantity.h"
#include "base/suggest.h"
#include "base/value_text.h"
#include "sql/ddl/change.h"
#include "sql/parse/parser.h"

typedef enum {
    FOR_ALL,
    FOR_STREAMS,
    FOR_SOURCE_STREAMS,
    FOR_CTABLES,
    FOR_CTABLE_VIEWS,
    FOR_HISTORIES,
    FOR_PERIODS, /* of a history whose rows say when they are valid */
    FOR_RHYTHMS,
} option_scope;

typedef struct option option;

struct option {
    const char *name;
    bool (*read)(change *self, const option *which, relation *owner, identifier setting);
    option_scope scope;
    bool alterable;
    bool positive;
    size_t offset; /* of an int64_t in relation_options */
};

static int64_t *number_in(relation_options *options, const option *which)
{
    return (int64_t *)((char *)options + which->offset);
}

static bool read_duration(change *self, const option *which, relation *owner, identifier setting)
{
    return duration_parse(which->name, setting.name, which->positive,
                          number_in(&owner->options, which), self->err) ||
           change_locate(self, setting.position);
}

static bool read_size(change *self, const option *which, relation *owner, identifier setting)
{
    return size_parse(which->name, setting.name, number_in(&owner->options, which), self->err) ||
           change_locate(self, setting.position);
}

static bool read_agent(change *self, const option *which, relation *owner, identifier setting)
{
    (void)which;
    if (owner->partition && strcmp(owner->partition, setting.name) != 0)
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER, "a %s, which is on agent %s",
                           owner->source_id ? "mirror stays with its source"
                                            : "sink stays with its input",
                           owner->partition);
    if (catalog_find_partition(self->next, setting.name) &&
        !partition_name_is_shard(setting.name)) {
        owner->partition = arena_strdup(owner->memory, setting.name);
        return true;
    }
    buffer names = {0};
    VECTOR_EACH (agent, self->next->members)
        buffer_printf(&names, "%s%s", names.size ? ", " : "", agent->name);
    error_fill(self->err, SQLSTATE_NO_OBJECT, "agent \"%s\" has not joined; the agents are: %s",
               setting.name, names.size ? buffer_string(&names) : "none yet");
    buffer_free(&names);
    return change_locate(self, setting.position);
}

static bool read_shards(change *self, const option *which, relation *owner, identifier setting)
{
    (void)which;
    return shards_read_count(self, owner, setting);
}

static bool read_durability(change *self, const option *which, relation *owner, identifier setting)
{
    owner->options.durable = strcasecmp(setting.name, "disk") == 0;
    if (!owner->options.durable && strcasecmp(setting.name, "none") != 0)
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s is 'disk' or 'none', not '%s'", which->name, setting.name);
    return true;
}

static bool cluster_has_multicast(const catalog *cluster)
{
    VECTOR_EACH (agent, cluster->members)
        if (agent->has_multicast)
            return true;
    return false;
}

static bool read_transport(change *self, const option *which, relation *owner, identifier setting)
{
    owner->options.multicast = setting.name && strcasecmp(setting.name, "multicast") == 0;
    if (!owner->options.multicast)
        return !setting.name || strcasecmp(setting.name, "tcp") == 0 ||
               change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s is 'tcp' or 'multicast', not '%s'", which->name, setting.name);
    if (!relation_has_topic(owner))
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s applies only to streams and CTables", which->name);
    if (!cluster_has_multicast(self->next))
        return change_fail(self, setting, SQLSTATE_WRONG_STATE,
                           "multicast is off in this cluster; start its agents with "
                           "--multicast-interface and --multicast-group");
    return true;
}

static bool read_replicas(change *self, const option *which, relation *owner, identifier setting)
{
    char *end;
    const long count = strtol(setting.name, &end, 10);
    if (end == setting.name || *end || count < 1 || count > MAX_REPLICAS)
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s is a number from 1 to %d, not '%s'", which->name, MAX_REPLICAS,
                           setting.name);
    long agents = 0;
    VECTOR_EACH (agent, self->next->members)
        agents += !agent->is_draining;
    if (count > MAX(agents, 1))
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s = %ld needs as many agents, and the cluster has %ld; start more, or "
                           "ask for fewer",
                           which->name, count, agents);
    owner->options.replicas = count;
    return true;
}

/* A timeline has the id after its table's, and holds every row that the table ever had. */
static bool read_history(change *self, const option *which, relation *owner, identifier setting)
{
    value wanted = {.as_bool = false};
    if (setting.name &&
        !value_parse(TYPE(TYPE_BOOLEAN), slice_of(setting.name), self->scratch, &wanted, self->err))
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER, "%s is true or false, not '%s'",
                           which->name, setting.name);
    if (wanted.as_bool && owner->kind != RELATION_CTABLE)
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "history applies only to CTables; a stream has a retention");
    if (self->ddl->kind == DDL_ALTER && wanted.as_bool != owner->options.history)
        return change_fail(self, setting, SQLSTATE_UNSUPPORTED,
                           "history cannot be turned on or off once \"%s\" exists; create a CTable "
                           "WITH (history = %s) and fill it from this one",
                           owner->name, wanted.as_bool ? "true" : "false");
    owner->options.history = wanted.as_bool;
    return true;
}

/* There are no columns yet; what is called once there are sees to the name. */
static bool read_column(change *self, const option *which, relation *owner, identifier setting)
{
    (void)self, (void)which, (void)owner, (void)setting;
    return true;
}

static bool read_valid_for(change *self, const option *which, relation *owner, identifier setting)
{
    value parsed;
    const interval *length = &parsed.as_interval;
    if (!value_parse(TYPE(TYPE_INTERVAL), slice_of(setting.name), self->scratch, &parsed,
                     self->err) ||
        length->months < 0 || length->days < 0 || length->micros < 0 ||
        !(length->months || length->days || length->micros))
        return change_fail(self, setting, SQLSTATE_BAD_PARAMETER,
                           "%s is a length of time above zero, such as '7 days', not '%s'",
                           which->name, setting.name);
    owner->options.valid_for = *length;
    return true;
}

#define AT(member) .offset = offsetof(relation_options, member)

/* One without `read` is not built. */
static const option known_options[] = {
    {"agent", .read = read_agent},
    {"durability", read_durability, .scope = FOR_SOURCE_STREAMS},
    {"retention", read_duration, .alterable = true, .positive = true, AT(retention_us)},
    {"retention_bytes", read_size, .alterable = true, AT(retention_bytes)},
    {"max_future", read_duration, FOR_SOURCE_STREAMS, .alterable = true, AT(max_future_us)},
    {"allowed_lateness", read_duration, FOR_CTABLE_VIEWS, AT(allowed_lateness_us)},
    {"ttl", read_duration, FOR_CTABLES, .alterable = true, .positive = true, AT(ttl_us)},
    {"idle_timeout", read_duration, FOR_STREAMS, .alterable = true, .positive = true,
     AT(idle_timeout_us)},
    {"batch_column", read_column, .scope = FOR_STREAMS},
    {"history", read_history, .alterable = true},
    {"history_retention", read_duration, FOR_HISTORIES, .alterable = true, .positive = true,
     AT(history_retention_us)},
    {"valid_from", read_column, .scope = FOR_PERIODS},
    {"valid_to", read_column, .scope = FOR_PERIODS},
    {"valid_for", read_valid_for, .scope = FOR_PERIODS},
    {"max_gap", read_duration, FOR_RHYTHMS, .positive = true, AT(rhythm.max_gap_us)},
    {"shards", .read = read_shards},
    {"shard_by", .read = read_column},
    {"replicas", read_replicas, .alterable = true, AT(replicas)},
    {"transport", read_transport, .alterable = true},
    {.name = "qos_delay"},
    {.name = "qos_drop"},
    {.name = "qos_value"},
};

static const option *find_option(change *self, identifier name)
{
    suggestion near = {.typed = name.name};
    for (size_t i = 0; i < COUNT_OF(known_options); i++) {
        if (strcmp(known_options[i].name, name.name) == 0)
            return &known_options[i];
        suggestion_offer(&near, known_options[i].name);
    }
    error_fill(self->err, SQLSTATE_BAD_PARAMETER, "there is no option \"%s\"%s", name.name,
               near.best ? arena_printf(self->scratch, "; did you mean %s?", near.best) : "");
    self->err->position = name.position;
    return NULL;
}

bool options_refuse_ttl(change *self, identifier at)
{
    return change_fail(
        self, at, SQLSTATE_BAD_DEFINITION,
        "ttl needs a key, and this view has none; select all the columns of its key");
}

static bool check_applies(change *self, const option *which, const relation *owner, identifier name)
{
    if (owner->kind == RELATION_PLAIN_VIEW)
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "a plain view keeps no rows, and so takes no options");
    if (!which->read)
        return change_fail(self, name, SQLSTATE_UNSUPPORTED,
                           "the option %s is not available in this version", name.name);
    if (which->scope == FOR_STREAMS && owner->kind != RELATION_STREAM)
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER, "%s applies only to streams",
                           name.name);
    if (which->scope == FOR_CTABLES && owner->kind != RELATION_CTABLE)
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "%s applies only to CTables; a stream has a retention", name.name);
    if (which->scope == FOR_CTABLES && owner->source_id)
        return change_fail(self, name, SQLSTATE_READ_ONLY,
                           "a mirror keeps the rows that its table has; give %s to a view of it",
                           name.name);
    if (which->scope == FOR_CTABLES && owner->is_bag)
        return options_refuse_ttl(self, name);
    if (which->scope == FOR_SOURCE_STREAMS && (owner->kind != RELATION_STREAM || owner->query))
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "%s applies only to streams that are not views", name.name);
    if (which->scope == FOR_CTABLE_VIEWS && (owner->kind != RELATION_CTABLE || !owner->query))
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "%s applies only to CREATE CTABLE ... AS with a window", name.name);
    if ((which->scope == FOR_HISTORIES || which->scope == FOR_PERIODS) &&
        owner->kind != RELATION_CTABLE)
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "%s applies only to CTables with history", name.name);
    if (which->scope == FOR_PERIODS && owner->source_id)
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER,
                           "a mirror's rows are valid from their commit in the database; give %s "
                           "to a view of it",
                           name.name);
    if (which->scope == FOR_RHYTHMS && !relation_has_rhythm(owner))
        return change_fail(self, name, SQLSTATE_BAD_PARAMETER, "%s applies only to RHYTHM views",
                           name.name);
    if (self->ddl->kind == DDL_ALTER && !which->alterable)
        return change_fail(self, name, SQLSTATE_UNSUPPORTED,
                           "%s cannot be changed in this version; drop \"%s\" and create it again",
                           name.name, owner->name);
    return true;
}

bool options_apply(change *self, relation *owner, ast_option_list options)
{
    relation_options defaults = RELATION_DEFAULTS;
    bool seen[COUNT_OF(known_options)] = {false};
    VECTOR_EACH (written, options) {
        const option *which = find_option(self, written->name);
        if (!which || !check_applies(self, which, owner, written->name))
            return false;
        if (seen[which - known_options])
            return change_fail(self, written->name, SQLSTATE_BAD_PARAMETER,
                               "the option %s is given twice", which->name);
        seen[which - known_options] = true;
        const bool reads =
            written->setting.name || which->read == read_history || which->read == read_transport;
        if (reads && !which->read(self, which, owner, written->setting))
            return false;
        if (!reads)
            *number_in(&owner->options, which) = *number_in(&defaults, which);
    }
    return true;
}

bool options_find_columns(change *self, relation *owner, ast_option_list options)
{
    VECTOR_EACH (written, options) {
        if (strcmp(written->name.name, "batch_column") != 0)
            continue;
        const int at = columns_require(self, owner, written->setting);
        if (at < 0)
            return false;
        owner->options.batch_column = owner->schema.fields[at].id;
    }
    return history_find_columns(self, owner, options);
}

void options_format_duration(int64_t duration_us, buffer *out)
{
    value length = {.as_interval = {.micros = duration_us % DAY_US, .days = duration_us / DAY_US}};
    value_format(TYPE_INTERVAL, &length, out);
}

static void format_column(const relation *owner, const char *name, uint32_t id, buffer *out)
{
    if (!id)
        return;
    buffer_printf(out, ", %s = ", name);
    sql_quote_literal(slice_of(owner->schema.fields[schema_find_id(&owner->schema, id)].name), out);
}

static void format_history(const relation *owner, buffer *out)
{
    if (!relation_has_rhythm(owner))
        buffer_append_string(out, ", history = true");
    format_column(owner, "valid_from", owner->options.valid_from_column, out);
    format_column(owner, "valid_to", owner->options.valid_to_column, out);
    if (relation_has_valid_for(owner)) {
        buffer_append_string(out, ", valid_for = '");
        value_format(TYPE_INTERVAL, &(value){.as_interval = owner->options.valid_for}, out);
        buffer_append_char(out, '\'');
    }
}

/* Each with a comma before it. */
static void format_each(const relation *owner, buffer *out)
{
    relation_options defaults = RELATION_DEFAULTS, actual = owner->options;
    if (owner->sharding.count) {
        buffer_append_string(out, ", ");
        shards_format(owner, out);
    } else if (owner->kind != RELATION_SINK || !partition_name_is_shard(owner->partition)) {
        buffer_append_string(out, ", agent = ");
        sql_quote_literal(slice_of(owner->partition), out);
    }
    if (!actual.durable && !owner->query)
        buffer_append_string(out, ", durability = 'none'");
    if (actual.multicast)
        buffer_append_string(out, ", transport = 'multicast'");
    if (actual.replicas > 1)
        buffer_printf(out, ", replicas = %" PRId64, actual.replicas);
    format_column(owner, "batch_column", actual.batch_column, out);
    if (actual.history)
        format_history(owner, out);
    for (size_t i = 0; i < COUNT_OF(known_options); i++) {
        const option *which = &known_options[i];
        if ((which->read != read_duration && which->read != read_size) ||
            *number_in(&actual, which) == *number_in(&defaults, which))
            continue;
        buffer_printf(out, ", %s = '", which->name);
        if (which->read == read_duration)
            options_format_duration(*number_in(&actual, which), out);
        else
            buffer_printf(out, "%" PRId64, *number_in(&actual, which));
        buffer_append_char(out, '\'');
    }
    VECTOR_EACH (given, owner->outside.options) {
        if (strcmp(given->name, OPTION_RESYNC) == 0)
            continue;
        buffer_append_string(out, ", ");
        sql_quote_name(given->name, out);
        buffer_append_string(out, " = ");
        sql_quote_literal(slice_of(given->text), out);
    }
}

void options_format(const relation *owner, buffer *out)
{
    buffer list = {0};
    format_each(owner, &list);
    if (list.size > 0)
        buffer_printf(out, " WITH (%s)", buffer_string(&list) + strlen(", "));
    buffer_free(&list);
}
