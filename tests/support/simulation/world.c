#include "tests/support/simulation/world.h"

#include <stdio.h>

#include "agent/gateway/gateway.h"
#include "base/partitions.h"
#include "broker/catalog_store.h"

#define BROKER_URL "tcp://broker:7409"
#define AGENT_PORT 7400
#define MULTICAST_GROUP 0xefc00001
#define MAX_DOWNTIME_US (400 * MILLISECOND_US)
#define PATIENCE_US (60 * SECOND_US)

static const char *const names[MAX_MACHINES] = {"broker", "a1", "a2", "a3", "a4"};

/* The seams have no room for a test's own context. */
static world *current;
static bool (*real_send)(net *, net_socket *, slice, slice);

/* A disk that has failed stands for the moment that its machine lost power. */
static bool send_while_powered(net *self, net_socket *socket, slice label, slice body)
{
    for (int at = 0; at < current->machine_count; at++) {
        const platform *host = &current->machines[at].host;
        if (host->net == self && virtual_disk_has_failed(host->disk))
            return false;
    }
    return real_send(self, socket, label, body);
}

static void report(const char *role, const char *line)
{
    if (getenv("WEIR_TRACE"))
        printf("%10.6f %s: %s\n", (double)current->clock.steady_us / 1e6, role, line);
}

void world_fail(world *self, const error *cause)
{
    if (!self->has_failed)
        self->failure = *cause;
    self->has_failed = true;
}

static void halt(machine *it)
{
    if (it->broker)
        broker_destroy(&it->broker);
    house_destroy(&it->house);
    if (it->turns)
        it->turns->destroy(it->turns);
    it->turns = NULL;
    if (it->host.net)
        it->host.net->destroy(it->host.net);
    it->host.net = NULL;
}

/* The disk goes first, so that nothing a destructor does can reach it. */
static void crash(world *self, machine *it)
{
    const crash_kind kind = (crash_kind)rng_below(&self->chance, CRASH_POWER_TORN + 1);
    platform_report(&it->host, names[it - self->machines], "crash of kind %d", kind);
    virtual_disk_stop_after(it->host.disk, 0);
    halt(it);
    virtual_disk_crash(it->host.disk, kind);
    it->restart_at_us =
        self->clock.steady_us + rng_between(&self->chance, 0, self->max_downtime_us);
    it->paused_until_us = 0;
    self->crashes++;
}

static void start(world *self, machine *it)
{
    const char *name = names[it - self->machines];
    error err;
    it->host.net = virtual_net_new(self->network);
    virtual_net_set_address(it->host.net, (uint32_t)(it - self->machines) + 1);
    real_send = it->host.net->send;
    it->host.net->send = send_while_powered;
    it->deadline_us = DEADLINE_NOW;
    if (it == &self->machines[MACHINE_BROKER]) {
        const broker_options options = {"/data", {BROKER_URL, NULL}, LIMITS_DEFAULT};
        it->broker = broker_new(&it->host, &options, &err);
    } else {
        /* Small, so that a short run has many segments and checkpoints. */
        const agent_options options = {.name = name,
                                       .directory = "/data",
                                       .broker_url = BROKER_URL,
                                       .listen = name,
                                       .port = AGENT_PORT,
                                       .host_name = name,
                                       .pid = (int64_t)self->crashes + 1,
                                       .limits = LIMITS_DEFAULT,
                                       .segment_bytes = 16 << 10,
                                       .checkpoint_bytes = 24 << 10,
                                       .multicast = {MULTICAST_GROUP,
                                                     (uint32_t)(it - self->machines) + 1, 7600,
                                                     1 << 20, 1000, 1},
                                       .recent_bytes = 4 << 10};
        it->turns = turns_new(&it->host);
        it->house = house_new(&it->host, &options, it->turns, &err);
    }
    if (!it->broker && !it->house && !virtual_disk_has_failed(it->host.disk))
        world_fail(self, &err);
}

static int64_t step_agent(machine *it)
{
    const int64_t house_us = house_step(it->house), partitions_us = turns_step(it->turns);
    return MIN(house_us, partitions_us);
}

static void step_machine(world *self, machine *it)
{
    const error *cause;
    if (!it->host.net && self->clock.steady_us >= it->restart_at_us)
        start(self, it);
    if (!it->host.net || self->has_failed || self->clock.steady_us < it->paused_until_us)
        return;
    if (!virtual_disk_has_failed(it->host.disk) &&
        (virtual_net_poll(it->host.net) || self->clock.steady_us >= it->deadline_us))
        it->deadline_us = it->broker ? broker_step(it->broker) : step_agent(it);
    if (virtual_disk_has_failed(it->host.disk))
        crash(self, it);
    else if (it->house && house_status(it->house, &cause) >= HOUSE_DAMAGED)
        world_fail(self, cause);
}

static int64_t next_work_us(world *self)
{
    int64_t next_us = virtual_network_next_us(self->network);
    for (int at = 0; at < self->machine_count; at++) {
        machine *it = &self->machines[at];
        if (it->host.net && virtual_net_poll(it->host.net))
            it->deadline_us = DEADLINE_NOW;
        next_us = MIN(next_us,
                      it->host.net ? MAX(it->deadline_us, it->paused_until_us) : it->restart_at_us);
    }
    return virtual_net_poll(self->client.net) ? DEADLINE_NOW : next_us;
}

void world_step(world *self)
{
    const int first = (int)rng_below(&self->chance, self->machine_count);
    for (int at = 0; at < self->machine_count; at++)
        if (rng_chance(&self->chance, 80))
            step_machine(self, &self->machines[(first + at) % self->machine_count]);
    const int64_t door_us = channel_step(self->door);
    const int64_t clients_us = self->step_clients ? self->step_clients(self->context) : door_us;
    const int64_t others_us = next_work_us(self);
    virtual_clock_advance(&self->clock, rng_between(&self->chance, 1, 100));
    virtual_clock_advance_to(&self->clock, MIN(MIN(door_us, clients_us), others_us));
}

static void await_agent(world *self, machine *it)
{
    const error *cause;
    it->restart_at_us = DEADLINE_NOW;
    while (!self->has_failed && !(it->house && house_status(it->house, &cause) == HOUSE_READY))
        world_step(self);
}

world *world_new(uint64_t seed)
{
    return world_of(seed, 2);
}

world *world_of(uint64_t seed, int agents)
{
    world *self = current = NEW(world);
    error err;
    self->machine_count = MACHINE_A1 + agents;
    self->max_downtime_us = MAX_DOWNTIME_US;
    self->clock = virtual_clock_make(seed);
    self->chance = (rng){~seed};
    self->network = virtual_network_new(&self->clock, seed);
    self->client = (platform){&self->clock.source, NULL, virtual_net_new(self->network), report};
    self->door = channel_new(&self->client, world_endpoints("a1").requests, "agent a1", &err);
    assert_ok(self->door, err);
    for (int at = 0; at < self->machine_count; at++)
        self->machines[at] =
            (machine){.host = {&self->clock.source, virtual_disk_new(seed + at), NULL, report},
                      .restart_at_us = at == MACHINE_BROKER ? DEADLINE_NOW : DEADLINE_NEVER};
    for (int at = MACHINE_A1; at < self->machine_count; at++)
        await_agent(self, &self->machines[at]);
    return self;
}

void world_destroy(world **self)
{
    world *it = *self;
    for (int at = 0; at < it->machine_count; at++)
        halt(&it->machines[at]);
    for (int at = 0; at < it->machine_count; at++)
        virtual_disk_destroy(&it->machines[at].host.disk);
    channel_destroy(&it->door);
    it->client.net->destroy(it->client.net);
    virtual_network_destroy(&it->network);
    free(it);
    *self = current = NULL;
}

void world_disturb(world *self)
{
    machine *victim = &self->machines[rng_below(&self->chance, self->machine_count)];
    const uint64_t choice = rng_below(&self->chance, 10);
    if (choice == 0)
        virtual_network_break(self->network, NULL);
    else if (choice < 4 && victim->host.net)
        crash(self, victim);
    else /* on a machine that is down, this strikes its recovery */
        virtual_disk_stop_after(victim->host.disk, rng_below(&self->chance, 20));
}

void world_crash(world *self, int victim, int64_t downtime_us, bool wipes)
{
    machine *it = &self->machines[victim];
    crash(self, it);
    it->restart_at_us = self->clock.steady_us + downtime_us;
    if (wipes) {
        platform_report(&it->host, names[victim], "its disk is wiped");
        virtual_disk_destroy(&it->host.disk);
        it->host.disk = virtual_disk_new(rng_next(&self->chance));
    }
}

void world_cut(world *self, int one, int other, bool is_cut)
{
    virtual_network_cut(self->network, (uint32_t)one + 1, (uint32_t)other + 1, is_cut);
}

void world_run_for(world *self, int64_t span_us)
{
    const int64_t until_us = self->clock.steady_us + span_us;
    while (self->clock.steady_us < until_us && !self->has_failed)
        world_step(self);
}

static bool skip_sync(disk *self, disk_file *file, error *err)
{
    return true;
}

void world_skip_syncs(world *self)
{
    self->machines[MACHINE_A1].host.disk->sync = skip_sync;
    self->machines[MACHINE_A2].host.disk->sync = skip_sync;
}

void world_calm(world *self)
{
    virtual_network_set_faults(self->network, (network_faults){0});
    for (int at = 0; at < self->machine_count; at++)
        crash(self, &self->machines[at]);
}

typedef struct {
    arena *memory;
    bool is_answered;
    const msgpack_object *map;
    error failure;
} question;

static void on_reply(void *context, const reply *answer)
{
    question *self = context;
    self->is_answered = true;
    if (answer->failure) {
        self->failure = *answer->failure;
        return;
    }
    const slice kept = {arena_copy(self->memory, answer->bytes.data, answer->bytes.size),
                        answer->bytes.size};
    self->map = message_parse(kept, self->memory, &self->failure);
}

static bool is_passing(const error *trouble)
{
    return error_is(trouble, SQLSTATE_CONNECTION) || error_is(trouble, SQLSTATE_UNAVAILABLE) ||
           error_is(trouble, SQLSTATE_OUTCOME_UNKNOWN);
}

const msgpack_object *world_ask(world *self, slice request, arena *memory)
{
    const int64_t give_up_us = self->clock.steady_us + PATIENCE_US;
    while (!self->has_failed) {
        question asked = {.memory = memory};
        channel_call(self->door, request, (call_timeouts){SECOND_US, PATIENCE_US}, on_reply,
                     &asked);
        while (!asked.is_answered && !self->has_failed)
            world_step(self);
        channel_cancel(self->door, &asked);
        if (asked.map)
            return asked.map;
        if (!is_passing(&asked.failure) || self->clock.steady_us > give_up_us)
            world_fail(self, &asked.failure);
    }
    return NULL;
}

bool world_exec(world *self, const char *sql)
{
    arena *memory = arena_new();
    buffer request = {0};
    map_writer fields = request_begin(&request, "exec");
    pack_string(map_key(&fields, "sql"), sql);
    const bool ok = world_ask(self, buffer_slice(&request), memory) != NULL;
    buffer_free(&request);
    arena_destroy(&memory);
    return ok;
}

void world_define(world *self, relation *definition)
{
    machine *keeper = &self->machines[MACHINE_BROKER];
    error err;
    halt(keeper);
    catalog_store *store = catalog_store_open(&keeper->host, "/data", &err);
    assert_ok(store, err);
    catalog *draft = catalog_store_draft(store);
    definition->id = definition->id ? definition->id : draft->next_id++;
    definition->version = ++draft->version;
    catalog_put(draft, relation_retain(definition));
    assert_ok(catalog_store_commit(store, &draft, &err), err);
    catalog_store_destroy(&store);
    keeper->restart_at_us = DEADLINE_NOW;
    world_run_for(self, 2 * SECOND_US);
}

const catalog *world_catalog(const world *self)
{
    const catalog *latest = NULL;
    for (int at = MACHINE_A1; at < self->machine_count; at++) {
        const agent *first =
            self->machines[at].turns ? turns_first(self->machines[at].turns) : NULL;
        const catalog *known = first ? agent_gateway(first)->home->catalog : NULL;
        if (known && (!latest || known->version > latest->version))
            latest = known;
    }
    return latest;
}

bool world_locate(const world *self, const char *partition, endpoints *out)
{
    const catalog *latest = world_catalog(self);
    const partition_entry *entry = latest ? catalog_find_partition(latest, partition) : NULL;
    if (entry)
        *out = entry->tcp;
    return entry != NULL;
}

uint64_t world_setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

endpoints world_endpoints(const char *agent_name)
{
    endpoints result;
    snprintf(result.requests, sizeof result.requests, "tcp://%s:%d", agent_name, AGENT_PORT);
    snprintf(result.live, sizeof result.live, "tcp://%s:%d", agent_name, AGENT_PORT + PORT_LIVE);
    return result;
}
