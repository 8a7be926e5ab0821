#include "agent/gateway/census.h"

#include "agent/gateway/connectors.h"
#include "agent/gateway/cursor.h"
#include "agent/gateway/handlers.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/writes.h"

#define PERIOD_US SECOND_US
#define CONNECT_US (400 * MILLISECOND_US)
#define REPLY_US (3 * SECOND_US)

typedef struct {
    census *owner;
    member agent;
    buffer reply; /* empty if it failed */
    error failure;
} inquiry;

struct census {
    gateway *door;
    uint64_t begun, ended, wanted; /* counts of censuses */
    int64_t begun_at_us;
    inquiry *inquiries;
    size_t count, waiting;
};

census *census_new(gateway *door)
{
    census *self = NEW(census);
    self->door = door;
    return self;
}

static void forget_inquiries(census *self)
{
    for (size_t at = 0; at < self->count; at++) {
        peers_cancel(self->door->cluster, &self->inquiries[at]);
        buffer_free(&self->inquiries[at].reply);
    }
    free(self->inquiries);
    self->inquiries = NULL;
    self->count = 0;
}

void census_destroy(census **self)
{
    forget_inquiries(*self);
    free(*self);
    *self = NULL;
}

static map_writer begin_shard_row(buffer *out, const relation *definition)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "topic"), definition->name);
    pack_int(map_key(&row, "shard"), 0);
    pack_string(map_key(&row, "agent"), definition->agent);
    pack_string(map_key(&row, "kind"), definition->kind == RELATION_STREAM ? "stream" : "ctable");
    return row;
}

static map_writer begin_view_row(buffer *out, const relation *definition, const char *state)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "agent"), definition->agent);
    pack_string(map_key(&row, "state"), state);
    return row;
}

static void pack_shard(buffer *out, const topic *shard)
{
    map_writer row = begin_shard_row(out, shard->definition);
    pack_uint(map_key(&row, "events"), shard->head.seq - 1);
    pack_uint(map_key(&row, "bytes"), shard->bytes);
    pack_uint(map_key(&row, "retained_events"), shard->head.seq - shard->first_seq);
    pack_uint(map_key(&row, "expired_events"), shard->first_seq - 1);
    pack_uint(map_key(&row, "rejected_events"), shard->rejected_events);
    if (shard->table)
        pack_uint(map_key(&row, "rows"), ctable_rows(shard->table));
    if (shard->watermark_us != WATERMARK_NONE)
        pack_value(map_key(&row, "watermark"), TYPE_TIMESTAMPTZ,
                   &(value){.as_int = shard->watermark_us});
}

static void pack_view(buffer *out, const gateway *door, const view *it)
{
    const pipeline_stats counts =
        it->pipeline ? pipeline_statistics(it->pipeline) : (pipeline_stats){0};
    int64_t awaited_us;
    const topic *awaited = view_awaited_mirror(it, &awaited_us);
    const char *state = it->has_failed                    ? "failed"
                        : it->is_paused                   ? "paused"
                        : view_is_running(it) && !awaited ? "running"
                                                          : "waiting";
    map_writer row = begin_view_row(out, it->output->definition, state);
    pack_uint(map_key(&row, "lag_events"), intake_lag(door->inputs, it));
    pack_uint(map_key(&row, "state_bytes"), memory_of_view(it));
    pack_uint(map_key(&row, "late_events"), counts.late_events);
    pack_uint(map_key(&row, "shed_events"), 0);
    pack_uint(map_key(&row, "unmatched_events"), counts.unmatched_events);
    pack_uint(map_key(&row, "failed_events"), counts.failed_events);
    pack_uint(map_key(&row, "missed_events"), it->missed_events);
    if (awaited) {
        buffer text = {0};
        mirror_gate_describe(awaited, awaited_us, &text);
        pack_string(map_key(&row, "waits_for"), buffer_string(&text));
        buffer_free(&text);
    }
    pack_string(map_key(&row, "error"), it->has_failed ? it->failure.message : NULL);
}

static void pack_analysis(buffer *out, const relation *definition, const analysis *it)
{
    const analysis_stats counts = analysis_statistics(it);
    map_writer row = begin_view_row(out, definition, counts.failure ? "failed" : "running");
    pack_uint(map_key(&row, "lag_events"), counts.lag_events);
    pack_uint(map_key(&row, "state_bytes"), counts.state_bytes);
    pack_uint(map_key(&row, "late_events"), 0);
    pack_uint(map_key(&row, "shed_events"), 0);
    pack_uint(map_key(&row, "pending_intervals"), counts.pending_intervals);
    pack_uint(map_key(&row, "computed_intervals"), counts.computed_intervals);
    pack_uint(map_key(&row, "failed_intervals"), counts.failed_intervals);
    pack_uint(map_key(&row, "skipped_intervals"), counts.skipped_intervals);
    pack_string(map_key(&row, "error"), counts.failure ? counts.failure->message : counts.trouble);
}

/* `mirror` is NULL if its agent does not answer. */
static void pack_mirror(buffer *out, const catalog *relations, const relation *definition,
                        const topic *mirror)
{
    const outside_link *link = &definition->outside;
    char *upstream = link->schema_name ? memory_printf("%s.%s", link->schema_name, link->table_name)
                                       : memory_strdup(link->table_name);
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "source"), catalog_find_id(relations, definition->source_id)->name);
    pack_string(map_key(&row, "upstream"), upstream);
    pack_string(map_key(&row, "state"),
                mirror ? mirror_state_name(mirror->standing.state) : "down");
    if (mirror && mirror->standing.state == MIRROR_STOPPED)
        pack_string(map_key(&row, "error"), mirror->standing.reason);
    free(upstream);
}

/* `table` is NULL if its agent does not answer. */
static void pack_history(buffer *out, const relation *definition, const topic *table)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "agent"), definition->agent);
    if (!table)
        return;
    const history *held = table->timeline->history;
    const history_stats counts = history_statistics(held);
    pack_uint(map_key(&row, "versions"), counts.versions);
    pack_uint(map_key(&row, "segments"), counts.segments);
    pack_uint(map_key(&row, "disk_bytes"), counts.disk_bytes);
    pack_uint(map_key(&row, "memory_bytes"), counts.memory_bytes);
    if (history_system_time(held) != TIME_MIN)
        pack_time(map_key(&row, "system_time"), history_system_time(held));
    if (history_horizon(held) != TIME_MIN)
        pack_time(map_key(&row, "horizon"), history_horizon(held));
}

static bool is_shard_of(const relation *definition, const char *agent)
{
    return !relation_is_system(definition) && relation_has_topic(definition) &&
           !definition->timeline_of && !relation_is_window(definition) &&
           strcmp(definition->agent, agent) == 0;
}

static bool is_view_of(const relation *definition, const char *agent)
{
    return definition->query && is_shard_of(definition, agent);
}

static bool is_mirror_of(const relation *definition, const char *agent)
{
    return definition->source_id && is_shard_of(definition, agent);
}

static bool is_history_of(const relation *definition, const char *agent)
{
    return definition->options.history && is_shard_of(definition, agent);
}

/* The agent's own figures; or, for one that does not answer, what the catalog knows. */
static void pack_report(map_writer *report, const gateway *door, const char *agent, bool is_own)
{
    const partition *home = door->home;
    size_t shards = 0, views = 0, mirrors = 0, histories = 0;
    VECTOR_EACH (each, home->catalog->relations) {
        shards += is_shard_of(*each, agent);
        views += is_view_of(*each, agent);
        mirrors += is_mirror_of(*each, agent);
        histories += is_history_of(*each, agent);
    }
    buffer *out = map_key(report, "shards");
    pack_array(out, shards);
    VECTOR_EACH (each, home->catalog->relations) {
        if (is_shard_of(*each, agent) && is_own)
            pack_shard(out, partition_topic(home, (*each)->id));
        else if (is_shard_of(*each, agent))
            begin_shard_row(out, *each);
    }
    pack_array(map_key(report, "views"), views);
    VECTOR_EACH (each, home->catalog->relations) {
        if (is_view_of(*each, agent) && is_own && relation_has_rhythm(*each))
            pack_analysis(out, *each, partition_analysis(home, (*each)->id));
        else if (is_view_of(*each, agent) && is_own)
            pack_view(out, door, partition_view(home, (*each)->id));
        else if (is_view_of(*each, agent))
            begin_view_row(out, *each, "down");
    }
    pack_array(map_key(report, "mirrors"), mirrors);
    VECTOR_EACH (each, home->catalog->relations)
        if (is_mirror_of(*each, agent))
            pack_mirror(out, home->catalog, *each,
                        is_own ? partition_topic(home, (*each)->id) : NULL);
    pack_array(map_key(report, "histories"), histories);
    VECTOR_EACH (each, home->catalog->relations)
        if (is_history_of(*each, agent))
            pack_history(out, *each, is_own ? partition_topic(home, (*each)->id) : NULL);
    connectors_pack_report(report, door, agent, is_own);
}

bool handle_report(request *asked)
{
    map_writer report = request_reply(asked);
    pack_report(&report, asked->door, asked->door->home->name, true);
    return true;
}

static void on_report(void *context, const reply *answer)
{
    inquiry *self = context;
    if (answer->failure)
        self->failure = *answer->failure;
    else
        buffer_append(&self->reply, answer->bytes.data, answer->bytes.size);
    self->owner->waiting--;
}

static void begin(census *self)
{
    const catalog *relations = self->door->home->catalog;
    buffer question = {0};
    request_begin(&question, "report");
    self->begun++;
    self->begun_at_us = clock_steady_us(self->door->host->clock);
    self->count = relations->members.count;
    self->inquiries = memory_zeroed(sizeof *self->inquiries * self->count);
    for (size_t at = 0; at < self->count; at++) {
        inquiry *each = &self->inquiries[at];
        each->owner = self;
        each->agent = relations->members.items[at];
        self->waiting +=
            peers_call(self->door->cluster, each->agent.name, buffer_slice(&question),
                       (call_timeouts){CONNECT_US, REPLY_US}, on_report, each, &each->failure);
    }
    buffer_free(&question);
}

static const char *state_of(const inquiry *self)
{
    if (self->reply.size > 0)
        return "up";
    return error_is(&self->failure, SQLSTATE_CONNECTION) ||
                   error_is(&self->failure, SQLSTATE_OUTCOME_UNKNOWN)
               ? "down"
               : "stopped";
}

/* The agent's rows for one table, as an array of maps; or NULL. */
static const msgpack_object *rows_from(const inquiry *self, const char *table, arena *memory)
{
    buffer packed = {0};
    map_writer made = map_begin(&packed);
    if (strcmp(table, "agents") == 0) {
        pack_array(map_key(&made, "agents"), 1);
        map_writer row = map_begin(&packed);
        pack_string(map_key(&row, "name"), self->agent.name);
        pack_int(map_key(&row, "pid"), self->agent.pid);
        pack_string(map_key(&row, "host"), self->agent.host);
        pack_string(map_key(&row, "state"), state_of(self));
        pack_string(map_key(&row, "url"), self->agent.tcp.requests);
        pack_string(map_key(&row, "error"), self->reply.size ? NULL : self->failure.message);
    } else if (self->reply.size == 0) {
        pack_report(&made, self->owner->door, self->agent.name, false);
    } else {
        packed.size = 0;
        buffer_append(&packed, self->reply.data, self->reply.size);
    }
    error ignored; /* a report that makes no sense has no rows */
    const msgpack_object *report = message_parse(
        (slice){arena_copy(memory, packed.data, packed.size), packed.size}, memory, &ignored);
    buffer_free(&packed);
    const msgpack_object *rows = report ? map_find(report, table) : NULL;
    return rows && rows->type == MSGPACK_OBJECT_ARRAY ? rows : NULL;
}

static const struct {
    uint64_t id;
    const char *name;
} tables[] = {{TOPIC_AGENTS, "agents"},      {TOPIC_SHARDS, "shards"}, {TOPIC_VIEWS, "views"},
              {TOPIC_SOURCES, "sources"},    {TOPIC_SINKS, "sinks"},   {TOPIC_MIRRORS, "mirrors"},
              {TOPIC_HISTORIES, "histories"}};

static void finish(census *self)
{
    partition *home = self->door->home;
    arena *memory = arena_new();
    for (size_t number = 0; number < COUNT_OF(tables); number++) {
        VECTOR(msgpack_object) all = {0};
        for (size_t at = 0; at < self->count; at++) {
            const msgpack_object *rows =
                rows_from(&self->inquiries[at], tables[number].name, memory);
            for (uint32_t row = 0; rows && row < rows->via.array.size; row++)
                ARENA_PUSH(memory, all, rows->via.array.ptr[row]);
        }
        topic *table = partition_topic(home, tables[number].id);
        rejection_list ignored = {0};
        write_contents(home, table,
                       unpack_events((msgpack_object_array){(uint32_t)all.count, all.items},
                                     &table->definition->schema, false, 0, memory, &ignored),
                       memory);
    }
    arena_destroy(&memory);
    forget_inquiries(self);
    self->ended++;
}

void census_step(census *self)
{
    if (self->door->home->has_stopped)
        return;
    if (self->begun > self->ended && self->waiting == 0)
        finish(self);
    if (self->begun == self->ended && self->wanted > self->begun)
        begin(self);
}

static bool is_followed(const census *self)
{
    const partition *home = self->door->home;
    for (size_t number = 0; number < COUNT_OF(tables); number++) {
        const topic *table = partition_topic(home, tables[number].id);
        if (publisher_is_wanted(home->outlets, table->definition))
            return true;
        VECTOR_EACH (each, home->views)
            if (relation_reads((*each)->definition, tables[number].id))
                return true;
    }
    VECTOR_EACH (each, self->door->cursors)
        if ((*each)->follows_census)
            return true;
    return false;
}

void census_tick(census *self)
{
    if (clock_steady_us(self->door->host->clock) - self->begun_at_us >= PERIOD_US &&
        is_followed(self)) {
        self->wanted = self->begun + 1;
        census_step(self);
    }
}

typedef struct {
    uint64_t number;
    request_handler *proceed;
} census_wait;

static bool await_census(request *asked, void *state)
{
    const census_wait *wait = state;
    return asked->door->census->ended < wait->number || wait->proceed(asked);
}

bool census_then(request *asked, request_handler *proceed)
{
    census *self = asked->door->census;
    census_wait *wait = ARENA_NEW(asked->memory, census_wait);
    *wait = (census_wait){self->wanted = self->begun + 1, proceed};
    request_keep(asked);
    census_step(self);
    return request_defer(asked, await_census, NULL, wait);
}
