#include "agent/agent.h"

#include <stdio.h>

#include "agent/express.h"
#include "agent/gateway/http/http_door.h"
#include "agent/gateway/postgres/server.h"
#include "agent/membership.h"
#include "agent/procedures/dataflows.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/reads.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/timers.h"
#include "sql/expr/random.h"

/* The longest path that a Unix socket may have. */
#define MAX_SOCKET_PATH_BYTES 107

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
    membership *member;
    int64_t next_tick_us;
    bool has_stepped;
};

static void format_tcp(char *out, size_t size, const char *address, int port)
{
    const bool needs_brackets = strchr(address, ':') && address[0] != '[';
    snprintf(out, size, needs_brackets ? "tcp://[%s]:%d" : "tcp://%s:%d", address, port);
}

static endpoints tcp_endpoints(const char *address, int port)
{
    endpoints result;
    format_tcp(result.requests, sizeof result.requests, address, port);
    format_tcp(result.live, sizeof result.live, address, port + PORT_LIVE);
    return result;
}

/* Only an agent on loopback offers these, as all that can reach it share its file system. */
static endpoints ipc_endpoints(const agent_options *options)
{
    endpoints result = {"", ""};
    char *directory = options->use_ipc && net_is_loopback(options->listen)
                          ? realpath(options->directory, NULL)
                          : NULL;
    if (directory && strlen(directory) + strlen("/agent.sock") <= MAX_SOCKET_PATH_BYTES) {
        snprintf(result.requests, sizeof result.requests, "ipc://%s/agent.sock", directory);
        snprintf(result.live, sizeof result.live, "ipc://%s/live.sock", directory);
    }
    free(directory);
    return result;
}

static bool bind_pair(agent *self, const endpoints *pair, error *err)
{
    return gateway_bind(self->door, pair->requests, err) &&
           publisher_bind_live(self->outlets, pair->live, err);
}

static bool bind_all(agent *self, const agent_options *options, const endpoints *ipc, error *err)
{
    const endpoints tcp = tcp_endpoints(options->listen, options->port);
    char plain[sizeof tcp.requests];
    format_tcp(plain, sizeof plain, options->listen, options->port + PORT_PLAIN);
    return bind_pair(self, &tcp, err) && publisher_bind_plain(self->outlets, plain, err) &&
           (!ipc->requests[0] || bind_pair(self, ipc, err));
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
    const http_options http = {options->listen, options->port + PORT_HTTP, options->advertise,
                               options->http_hosts, options->http_origins};
    self->door->default_isolation = options->default_isolation;
    return add_front_door(self, postgres_server_new(self->door, options->listen,
                                                    options->port + PORT_POSTGRES, err)) &&
           add_front_door(self, http_door_new(self->door, &http, err));
}

static bool connect_parts(agent *self, const agent_options *options, error *err)
{
    member me = {.disk_id = self->home->disk_id,
                 .pid = options->pid,
                 .has_multicast = options->multicast.address != 0,
                 .tcp = tcp_endpoints(options->advertise ? options->advertise : options->listen,
                                      options->port),
                 .ipc = ipc_endpoints(options)};
    snprintf(me.name, sizeof me.name, "%s", options->name);
    snprintf(me.host, sizeof me.host, "%s", options->host_name);

    self->cluster = peers_new(self->home, me.ipc.requests[0] != '\0');
    self->inputs = intake_new(self->home, self->cluster);
    self->broker = channel_to_broker(self->host, options->broker_url, err);
    if (!self->broker)
        return false;
    self->member = membership_new(self->home, &me, self->broker);
    self->outlets = self->home->outlets = publisher_new(self->host->net, err);
    if (self->outlets)
        self->door = gateway_new(self->home, self->cluster, self->inputs, self->broker, err);
    if (self->door)
        self->door->multicast.settings = options->multicast;
    return self->door && bind_all(self, options, &me.ipc, err) &&
           (!options->has_front_doors || open_front_doors(self, options, err));
}

agent *agent_new(const platform *host, const agent_options *options, error *err)
{
    if (strlen(options->name) > MAX_NAME_BYTES) {
        error_fill(err, SQLSTATE_LIMIT, "an agent's name has at most %d bytes", MAX_NAME_BYTES);
        return NULL;
    }
    const partition_options storage = {options->name,          options->directory,
                                       options->segment_bytes, options->checkpoint_bytes,
                                       options->recent_bytes,  options->limits};
    agent *self = NEW(agent);
    self->host = host;
    if (options->has_front_doors) {
        self->lookups = express_new(host, options->spin_us, err);
        self->host = self->lookups ? express_host(self->lookups) : NULL;
    }
    self->home = self->host ? partition_open(self->host, &storage, err) : NULL;
    if (!self->home || !connect_parts(self, options, err))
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
    if (it->member)
        membership_destroy(&it->member);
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
    lower(&deadline_us, membership_step(self->member));
    lower(&deadline_us, partition_maintain(self->home));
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
    int64_t deadline_us = take_input(self);
    const bool is_durable = partition_flush(self->home);
    gateway_send_replies(self->door);
    partition_pause(self->home);
    VECTOR_EACH (each, self->front_doors)
        lower(&deadline_us, (*each)->send(*each));
    if (is_durable)
        lower(&deadline_us, give_output(self));
    /* Last, so that no reply waits for it. What it commits is flushed in the next step. */
    lower(&deadline_us, analyses_step(self->home, self->cluster));
    lower(&deadline_us, self->door->late_deadline_us);
    /* A commit may have given work to a view or a request that had its turn before it, and calls
     * made in this step have yet to be sent and timed. */
    if (self->home->commit != commit || peers_have_new_calls(self->cluster))
        return DEADLINE_NOW;
    return deadline_us;
}

void agent_wait(agent *self, int64_t deadline_us)
{
    if (self->lookups)
        express_wait(self->lookups, self->descriptors.items, self->descriptors.count, deadline_us);
    else
        self->host->net->wait(self->host->net, deadline_us);
}

gateway *agent_gateway(const agent *self)
{
    return self->door;
}

agent_state agent_status(const agent *self, const error **cause)
{
    const error *refusal = membership_refusal(self->member);
    if (cause)
        *cause = refusal ? refusal : &self->home->failure;
    if (refusal)
        return AGENT_REFUSED;
    if (self->home->has_stopped)
        return AGENT_STOPPED;
    return membership_has_joined(self->member) ? AGENT_READY : AGENT_JOINING;
}

bool agent_has_catalog(const agent *self)
{
    return catalog_find_member(self->home->catalog, self->home->name) != NULL;
}

bool agent_stop(agent *self, error *err)
{
    return checkpointer_finish(self->home->checkpoints, err);
}
