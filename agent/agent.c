#include "agent/agent.h"

#include "agent/express.h"
#include "agent/follower.h"
#include "agent/gateway/http/http_door.h"
#include "agent/gateway/postgres/server.h"
#include "agent/procedures/dataflows.h"
#include "agent/replica_wait.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/reads.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/timers.h"
#include "base/partitions.h"
#include "sql/expr/random.h"

struct agent {
    const platform *host;
    partition *home;
    publisher *outlets;
    channel *broker;
    peers *cluster;
    intake *inputs;
    gateway *door;
    VECTOR(front_door *) front_doors;
    VECTOR(struct pollfd) descriptors; /* of each */
    express *lookups;                  /* NULL without front doors */
    follower *house;
    replica_wait replicas;
    int64_t next_tick_us;
    bool has_stepped;
};

static bool bind_all(agent *self, const berth *place, error *err)
{
    for (size_t at = 0; at < COUNT_OF(place->doors); at++) {
        const endpoints *pair = &place->doors[at];
        if ((pair->requests[0] && !gateway_bind(self->door, pair->requests, err)) ||
            (pair->live[0] && !publisher_bind_live(self->outlets, pair->live, err)))
            return false;
    }
    return !place->plain[0] || publisher_bind_plain(self->outlets, place->plain, err);
}

static bool add_front_door(agent *self, front_door *added)
{
    if (!added)
        return false;
    if (added->express)
        express_open(self->lookups, self->home, added);
    VECTOR_PUSH(self->front_doors, added);
    VECTOR_PUSH(self->descriptors, (struct pollfd){.fd = added->descriptor, .events = POLLIN});
    return true;
}

static bool open_front_doors(agent *self, const agent_options *options, error *err)
{
    const http_options http = {options->listen,     options->port + PORT_HTTP, options->advertise,
                               options->http_hosts, options->http_origins,     options->tls};
    self->door->is_exposed = options->tls && !net_is_loopback(options->listen);
    self->door->default_isolation = options->default_isolation;
    return add_front_door(self,
                          postgres_server_new(self->door, options->listen,
                                              options->port + PORT_POSTGRES, options->tls, err)) &&
           add_front_door(self, http_door_new(self->door, &http, err));
}

static bool connect_parts(agent *self, const agent_options *options, const berth *place, error *err)
{
    self->cluster = peers_new(self->home, place->prefers_ipc);
    self->inputs = intake_new(self->home, self->cluster);
    self->broker = channel_to_broker(self->host, options->broker_url, err);
    self->house = self->broker ? follower_new(self->home, place->house, place->token, err) : NULL;
    if (!self->house)
        return false;
    self->outlets = self->home->outlets = publisher_new(self->host->net, err);
    if (!self->outlets)
        return false;
    publisher_open_to_users(self->outlets, &self->home->catalog);
    self->door = gateway_new(self->home, self->cluster, self->inputs, self->broker, err);
    if (self->door)
        self->door->multicast.settings = options->multicast;
    return self->door && bind_all(self, place, err) &&
           (!self->lookups || open_front_doors(self, options, err));
}

agent *agent_new(const platform *host, const agent_options *options, const berth *place, error *err)
{
    const partition_options storage = {place->name,
                                       options->name,
                                       place->directory,
                                       options->segment_bytes,
                                       options->checkpoint_bytes,
                                       options->recent_bytes,
                                       options->limits,
                                       catalog_find_partition(place->catalog, place->name)};
    agent *self = NEW(agent);
    self->host = host;
    if (options->has_front_doors && place->is_first) {
        self->lookups = express_new(host, options->spin_us, err);
        self->host = self->lookups ? express_host(self->lookups) : NULL;
    }
    self->home = self->host ? partition_open(self->host, &storage, err) : NULL;
    if (!self->home || !connect_parts(self, options, place, err))
        agent_destroy(&self);
    return self;
}

void agent_destroy(agent **self)
{
    agent *it = *self;
    if (!it)
        return;
    if (it->lookups)
        express_close(it->lookups);
    if (it->home)
        analyses_halt(it->home);
    VECTOR_EACH (each, it->front_doors)
        (*each)->destroy(*each);
    VECTOR_FREE(it->front_doors);
    VECTOR_FREE(it->descriptors);
    if (it->door)
        gateway_destroy(&it->door);
    follower_destroy(&it->house);
    if (it->inputs)
        intake_destroy(&it->inputs);
    if (it->cluster)
        peers_destroy(&it->cluster);
    if (it->broker)
        channel_destroy(&it->broker);
    if (it->outlets)
        publisher_destroy(&it->outlets);
    partition_destroy(&it->home);
    express_destroy(&it->lookups);
    free(it);
    *self = NULL;
}

static void send_heartbeats(agent *self)
{
    buffer head = {0};
    /* A heartbeat tells that no commit is to come at or before its time. */
    const int64_t now_us = clock_wall_us(self->host->clock);
    if (!shipper_has_lease(self->home->copies))
        return;
    self->home->commit_time_us = MAX(self->home->commit_time_us, now_us);
    VECTOR_EACH (each, self->home->topics) {
        if (!(*each)->owned || !publisher_is_wanted(self->outlets, (*each)->definition))
            continue;
        head.size = 0;
        read_head(self->home, *each, &head);
        publisher_send(self->outlets, (*each)->definition, buffer_slice(&head));
    }
    buffer_free(&head);
}

static void lower(int64_t *deadline_us, int64_t other_us)
{
    *deadline_us = MIN(*deadline_us, other_us);
}

/* All that may commit. */
static int64_t take_input(agent *self)
{
    int64_t deadline_us = peers_step(self->cluster);
    /* Copies first, so that the events that follow a load find its rows. */
    if (!self->home->has_stopped) {
        memory_guard_step(self->home);
        lower(&deadline_us, intake_step(self->inputs));
    }
    lower(&deadline_us, gateway_receive(self->door));
    /* After the requests, so that events which were waiting are not taken for silence. */
    if (!self->home->has_stopped)
        lower(&deadline_us, timers_step(self->home, self->inputs));
    lower(&deadline_us, gateway_continue(self->door));
    VECTOR_EACH (each, self->front_doors)
        lower(&deadline_us, (*each)->step(*each));
    lower(&deadline_us, channel_step(self->broker));
    lower(&deadline_us, follower_receive(self->house));
    /* Last, so that what a write sets off shares its sync, and is there when the writer hears. */
    dataflows_step(self->home->flows);
    return deadline_us;
}

/* All that tells others of the partition's state, which must be durable by now. */
static int64_t give_output(agent *self)
{
    const int64_t now_us = clock_steady_us(self->host->clock);
    if (now_us >= self->next_tick_us) {
        self->next_tick_us = now_us + HEARTBEAT_US;
        send_heartbeats(self);
        intake_send_holds(self->inputs);
        gateway_tick(self->door);
    }
    int64_t deadline_us = self->next_tick_us;
    lower(&deadline_us, multicast_step(self->door));
    lower(&deadline_us, partition_maintain(self->home));
    return deadline_us;
}

/* While the replicas have yet to confirm, only a change of the catalog can help. */
static int64_t take_catalog(agent *self)
{
    const uint64_t commit = self->home->commit;
    int64_t deadline_us = channel_step(self->broker);
    lower(&deadline_us, follower_receive(self->house));
    if (self->home->commit != commit)
        dataflows_step(self->home->flows);
    return deadline_us;
}

static int64_t send_replies(agent *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    gateway_send_replies(self->door);
    partition_pause(self->home);
    VECTOR_EACH (each, self->front_doors)
        lower(&deadline_us, (*each)->send(*each));
    return deadline_us;
}

/* Those who were waiting hear that their outcome is unknown, and later ones to try again. */
static int64_t refuse_requests(agent *self)
{
    int64_t deadline_us = gateway_continue(self->door);
    lower(&deadline_us, send_replies(self));
    replica_wait_refused(self->door);
    lower(&deadline_us, gateway_receive(self->door));
    VECTOR_EACH (each, self->front_doors)
        lower(&deadline_us, (*each)->step(*each));
    lower(&deadline_us, send_replies(self));
    return deadline_us;
}

int64_t agent_step(agent *self)
{
    const uint64_t commit = self->home->commit;
    if (!self->has_stepped) {
        /* The sequence belongs to the thread, which need not be the one that made the agent. */
        random_use(clock_random(self->host->clock));
        /* Triggers can keep up with an input only once they have had a step. */
        dataflows_step(self->home->flows);
        self->has_stepped = true;
    }
    const bool was_waiting = self->replicas.is_waiting;
    int64_t deadline_us = shipper_step(self->home->copies, self->broker);
    lower(&deadline_us, was_waiting ? take_catalog(self) : take_input(self));
    const bool is_durable = partition_flush(self->home);
    lower(&deadline_us, replica_wait_step(&self->replicas, self->door));
    if (self->replicas.is_waiting != was_waiting || self->home->commit != commit)
        deadline_us = DEADLINE_NOW;
    if (self->replicas.is_waiting) {
        lower(&deadline_us, follower_ask(self->house));
        lower(&deadline_us, self->home->is_withheld ? refuse_requests(self) : DEADLINE_NEVER);
        return deadline_us;
    }
    lower(&deadline_us, send_replies(self));
    if (is_durable)
        lower(&deadline_us, give_output(self));
    lower(&deadline_us, follower_ask(self->house));
    /* Last, so that no reply waits for it. What it commits is flushed in the next step. */
    lower(&deadline_us, analyses_step(self->home, self->cluster));
    lower(&deadline_us, self->door->late_deadline_us);
    /* A commit may have given work to a view or a request that had its turn before it, and calls
     * made in this step have yet to be sent and timed. */
    if (self->home->commit != commit || peers_have_news(self->cluster))
        return DEADLINE_NOW;
    return deadline_us;
}

void agent_wait(agent *self, int64_t deadline_us)
{
    if (self->lookups && self->replicas.is_waiting && !self->home->is_withheld)
        express_wait_for_net(self->lookups, deadline_us);
    else if (self->lookups)
        express_wait(self->lookups, self->descriptors.items, self->descriptors.count, deadline_us);
    else
        self->host->net->wait(self->host->net, deadline_us);
}

gateway *agent_gateway(const agent *self)
{
    return self->door;
}

bool agent_stop(agent *self, error *err)
{
    return checkpointer_finish(self->home->checkpoints, err);
}

void agent_leave(agent *self)
{
    replica_wait_leave(self->door);
}
