#include "agent/gateway/census.h"

#include "agent/gateway/cursor.h"
#include "agent/gateway/reports/placement.h"
#include "agent/gateway/reports/report.h"
#include "agent/gateway/reports/totals.h"
#include "agent/runtime/writes.h"

#define PERIOD_US SECOND_US
#define CONNECT_US (400 * MILLISECOND_US)
#define REPLY_US (3 * SECOND_US)

typedef struct {
    census *owner;
    char *name;   /* of a partition, or of the lobby of an agent whose own is elsewhere */
    buffer reply; /* empty if it failed */
    error failure;
} inquiry;

struct census {
    gateway *door;
    uint64_t begun, ended, wanted; /* counts of censuses */
    int64_t begun_at_us;
    catalog *cluster; /* as it was when the census began */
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
        free(self->inquiries[at].name);
    }
    free(self->inquiries);
    self->inquiries = NULL;
    self->count = 0;
    catalog_destroy(&self->cluster);
}

void census_destroy(census **self)
{
    forget_inquiries(*self);
    free(*self);
    *self = NULL;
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

static void inquire(census *self, char *name, slice question)
{
    inquiry *added = &self->inquiries[self->count++];
    *added = (inquiry){.owner = self, .name = name};
    self->waiting +=
        peers_call(self->door->cluster, name, question, (call_timeouts){CONNECT_US, REPLY_US},
                   on_report, added, &added->failure);
}

static void begin(census *self)
{
    const catalog *cluster = self->cluster = catalog_copy(self->door->home->catalog);
    buffer question = {0};
    request_begin(&question, "report");
    self->begun++;
    self->begun_at_us = clock_steady_us(self->door->host->clock);
    self->inquiries = memory_zeroed(sizeof *self->inquiries *
                                    (cluster->partitions.count + cluster->members.count));
    VECTOR_EACH (entry, cluster->partitions)
        inquire(self, memory_strdup(entry->name), buffer_slice(&question));
    VECTOR_EACH (agent, cluster->members) {
        const partition_entry *own = catalog_find_partition(cluster, agent->name);
        if (!own || !partition_is_first(own->agent, own->name))
            inquire(self, memory_printf(LOBBY_MARK "%s", agent->name), buffer_slice(&question));
    }
    buffer_free(&question);
}

/* The partition's rows for one table, as an array of maps; or NULL. */
static const msgpack_object *rows_from(const inquiry *self, const char *table, arena *memory)
{
    const catalog *cluster = self->owner->cluster;
    const partition_entry *entry = catalog_find_partition(cluster, self->name);
    const member *agent = catalog_find_member(cluster, entry ? entry->agent : self->name + 1);
    const error *failure = self->reply.size > 0 ? NULL : &self->failure;
    buffer packed = {0};
    map_writer made = map_begin(&packed);
    if (strcmp(table, "agents") == 0 && partition_is_first(agent->name, self->name)) {
        pack_array(map_key(&made, table), 1);
        report_pack_agent(&packed, cluster, agent, failure);
    } else if (strcmp(table, "partitions") == 0 && entry) {
        pack_array(map_key(&made, table), 1);
        report_pack_partition(&packed, cluster, entry, failure);
    } else if (failure) {
        report_pack(&made, self->owner->door, self->name, false);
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
} tables[] = {
    {TOPIC_AGENTS, "agents"},       {TOPIC_SHARDS, "shards"},        {TOPIC_VIEWS, "views"},
    {TOPIC_SOURCES, "sources"},     {TOPIC_SINKS, "sinks"},          {TOPIC_MIRRORS, "mirrors"},
    {TOPIC_HISTORIES, "histories"}, {TOPIC_TRIGGERS, "triggers"},    {TOPIC_MULTICAST, "multicast"},
    {TOPIC_LISTENERS, "listeners"}, {TOPIC_PARTITIONS, "partitions"}};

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
        const uint64_t id = tables[number].id;
        msgpack_object_array rows = {(uint32_t)all.count, all.items};
        if (id == TOPIC_VIEWS || id == TOPIC_HISTORIES || id == TOPIC_TRIGGERS)
            rows = report_add_up(rows, memory);
        topic *table = partition_topic(home, id);
        rejection_list ignored = {0};
        write_contents(home, table,
                       unpack_events(rows, &table->definition->schema, false, 0, memory, &ignored),
                       memory);
    }
    arena_destroy(&memory);
    forget_inquiries(self);
    self->ended++;
}

void census_step(census *self)
{
    if (partition_refusal(self->door->home))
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
