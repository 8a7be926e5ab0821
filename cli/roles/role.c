/* `weir broker`, `weir agent` and `weir replicate`. */
#include "cli/roles/role.h"

#include <inttypes.h>

#include "agent/house/house.h"
#include "base/tls.h"
#include "broker/standby.h"
#include "cli/roles/machine.h"
#include "replication/kinds.h"
#include "replication/replicator.h"

/* How long an agent that has a catalog waits for the broker before it calls itself ready. */
#define JOIN_GRACE_US SECOND_US

static bool is_told_to_stop(zsock_t *pipe)
{
    return pipe ? zsock_events(pipe) & ZMQ_POLLIN : stop_requested();
}

static void announce(const role_settings *settings, zsock_t *pipe, const char *remark)
{
    if (pipe) {
        zstr_send(pipe, ROLE_READY);
        return;
    }
    printf("ready: %s%s at tcp://%s:%" PRId64 "%s\n", settings->name ? "agent " : "broker",
           settings->name ? settings->name : "", settings->advertise, settings->port, remark);
    fflush(stdout);
}

static bool serve_alone(const role_settings *settings, const broker_options *options,
                        const platform *host, zsock_t *pipe, error *err)
{
    broker *self = broker_new(host, options, err);
    if (!self)
        return false;
    announce(settings, pipe, "");
    while (!is_told_to_stop(pipe))
        host->net->wait(host->net, broker_step(self));
    broker_destroy(&self);
    return true;
}

static bool drive_standby(standby *self, const role_settings *settings, const platform *host,
                          zsock_t *pipe, error *err)
{
    static const char *const remarks[STANDBY_FAILED] = {[STANDBY_LEADS] = ", leading",
                                                        [STANDBY_STANDS_BY] = ", standing by",
                                                        [STANDBY_CUT_OFF] = ", without etcd"};
    const struct pollfd etcd = {.fd = standby_descriptor(self), .events = POLLIN};
    for (bool is_announced = false;;) {
        if (is_told_to_stop(pipe)) {
            standby_stop(self);
            net_zmq_unwatch(host->net, pipe);
            net_zmq_watch_descriptor(host->net, -1);
        }
        const int64_t deadline_us = standby_step(self);
        const error *cause;
        const standby_state state = standby_status(self, &cause);
        if (state == STANDBY_STOPPED || state == STANDBY_FAILED) {
            *err = *cause;
            return state == STANDBY_STOPPED;
        }
        if (!is_announced && remarks[state])
            announce(settings, pipe, remarks[state]);
        is_announced |= remarks[state] != NULL;
        net_zmq_wait(host->net, &etcd, 1, deadline_us);
    }
}

static bool serve_broker(const role_settings *settings, const platform *host, zsock_t *pipe,
                         error *err)
{
    arena *memory = arena_new();
    const char *endpoint =
        arena_printf(memory, "tcp://%s:%" PRId64, settings->listen, settings->port);
    const broker_options options = {.directory = settings->directory,
                                    .endpoints = {endpoint, settings->inproc_url},
                                    .limits = settings->limits};
    etcd_options etcd = settings->etcd;
    etcd.is_insecure = settings->is_insecure;
    standby *self =
        etcd.urls ? standby_new(host, &options, &etcd, role_url(settings, memory), err) : NULL;
    const bool is_well = etcd.urls ? self && drive_standby(self, settings, host, pipe, err)
                                   : serve_alone(settings, &options, host, pipe, err);
    standby_destroy(&self);
    arena_destroy(&memory);
    return is_well;
}

/* Every second, or less often where a large heap makes that over a thousandth of the time. */
static void give_memory_back(clock_source *clock, int64_t *due_us)
{
    const int64_t start_us = clock_steady_us(clock);
    if (start_us < *due_us)
        return;
    memory_give_back();
    *due_us = start_us + MAX(SECOND_US, MIN(1000 * (clock_steady_us(clock) - start_us), MINUTE_US));
}

static bool drive_house(house *self, const role_settings *settings, const platform *host,
                        zsock_t *pipe, error *err)
{
    int64_t grace_end_us = DEADLINE_NEVER, give_back_at_us = 0;
    bool is_announced = false, has_opened = false;
    while (!is_told_to_stop(pipe)) {
        int64_t deadline_us = house_step(self);
        give_memory_back(host->clock, &give_back_at_us);
        deadline_us = MIN(deadline_us, give_back_at_us);
        const error *cause;
        const house_state state = house_status(self, &cause);
        if (state == HOUSE_FAILED) {
            *err = *cause;
            return false;
        }
        if (!has_opened && state != HOUSE_OPENING) {
            has_opened = true;
            grace_end_us = clock_steady_us(host->clock) + JOIN_GRACE_US;
        }
        if (!is_announced && state >= HOUSE_READY) {
            announce(settings, pipe, state == HOUSE_DAMAGED ? ", but with damage to report" : "");
            is_announced = true;
        } else if (!is_announced && clock_steady_us(host->clock) >= grace_end_us) {
            is_announced = house_has_catalog(self);
            if (is_announced)
                announce(settings, pipe, ", without the broker");
            else
                platform_report(host, settings->name, "waiting for the broker at %s",
                                settings->broker_url);
            grace_end_us = DEADLINE_NEVER;
        }
        host->net->wait(host->net, is_announced ? deadline_us : MIN(deadline_us, grace_end_us));
    }
    return house_stop(self, err);
}

static bool serve_agent(const role_settings *settings, const platform *host, zsock_t *pipe,
                        error *err)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, HOST_NAME_MAX);
    agent_options options = {
        .name = settings->name,
        .directory = settings->directory,
        .broker_url = settings->broker_url,
        .listen = settings->listen,
        .advertise = settings->advertise,
        .port = (int)settings->port,
        .use_ipc = true,
        .has_front_doors = true,
        .has_switchboard = true,
        .http_hosts = settings->http_hosts,
        .http_origins = settings->http_origins,
        .default_isolation =
            settings->default_isolation == START_READ_COMMITTED ? "read committed" : NULL,
        .spin_us = settings->spin_us,
        .host_name = host_name,
        .pid = getpid(),
        .limits = settings->limits,
        .multicast = settings->multicast.resolved,
        .segment_bytes = (uint64_t)settings->segment_bytes,
        .checkpoint_bytes = (uint64_t)settings->checkpoint_bytes,
        .recent_bytes = (uint64_t)settings->recent_bytes};
    if (!options.limits.max_memory_bytes)
        options.limits.max_memory_bytes = machine_memory_share();
    driver *threads = thread_driver_new(host);
    credentials tls = {0};
    options.tls = settings->keys_directory ? &tls : NULL;
    house *self = !options.tls || tls_read_credentials(settings->keys_directory, &tls, err)
                      ? house_new(host, &options, threads, err)
                      : NULL;
    const bool is_well = self && drive_house(self, settings, host, pipe, err);
    const error *cause;
    const bool has_failed = !self || house_status(self, &cause) == HOUSE_FAILED;
    if (has_failed && !pipe && error_is(err, SQLSTATE_DAMAGED))
        printf(ROLE_DAMAGED ": agent %s does not start\n", settings->name);
    if (has_failed && !pipe && error_is(err, SQLSTATE_NO_OBJECT))
        printf(ROLE_DROPPED ": agent %s is no part of the cluster\n", settings->name);
    house_destroy(&self);
    threads->destroy(threads);
    credentials_free(&tls);
    return is_well;
}

static bool serve_replicator(const role_settings *settings, const platform *host, zsock_t *pipe,
                             error *err)
{
    const replicator_options options = {settings->name, settings->broker_url, connector_kinds};
    replicator *self = replicator_new(host, &options, err);
    bool is_well = self != NULL, is_announced = false;
    while (is_well && !is_told_to_stop(pipe)) {
        const int64_t deadline_us = replicator_step(self);
        if (!is_announced && replicator_has_joined(self)) {
            is_announced = true;
            if (pipe)
                zstr_send(pipe, ROLE_READY);
            else
                printf("ready: replication agent %s\n", settings->name);
            fflush(stdout);
        }
        is_well = !replicator_refusal(self);
        if (is_well)
            host->net->wait(host->net, deadline_us);
        else
            *err = *replicator_refusal(self);
    }
    replicator_destroy(&self);
    return is_well;
}

const role role_broker = {&command_broker, "the broker", serve_broker};
const role role_agent = {&command_agent, "agent", serve_agent};
const role role_replicator = {&command_replicate, "replication agent", serve_replicator};

bool role_serve(const role *self, const role_settings *settings, zsock_t *pipe, error *err)
{
    platform host = platform_system();
    if (pipe)
        net_zmq_watch(host.net, pipe);
    else
        net_zmq_watch_descriptor(host.net, stop_descriptor());
    bool is_well = self->serve(settings, &host, pipe, err);
    host.net->destroy(host.net);
    return is_well;
}

static int run_role(const role *self, role_settings settings)
{
    arena *memory = arena_new();
    stop_signals_catch();
    /* The replication agent has no directory and no port. */
    int status = self == &role_replicator ? role_settings_use_keys(&settings)
                                          : role_settings_prepare(&settings, memory);
    error err;
    if (status == EXIT_DONE && !role_serve(self, &settings, NULL, &err))
        status = command_failed("%s", err.message);
    arena_destroy(&memory);
    return status;
}

static int run_broker(const void *given, operands rest)
{
    (void)rest;
    return run_role(&role_broker, *(const role_settings *)given);
}

static int run_named(const role *self, const role_settings *settings)
{
    if (!settings->name)
        return command_misused("--name is needed: what SQL calls this %s", self->title);
    if (!*settings->name || strlen(settings->name) > MAX_NAME_BYTES)
        return command_misused("--name takes 1 to %d characters", MAX_NAME_BYTES);
    if (!settings->broker_url || !strstr(settings->broker_url, "://"))
        return command_misused("--broker needs the broker's URL, such as tcp://127.0.0.1:%d",
                               DEFAULT_PORT + PORT_BROKER);
    return run_role(self, *settings);
}

static int run_agent(const void *given, operands rest)
{
    (void)rest;
    return run_named(&role_agent, given);
}

static int run_replicator(const void *given, operands rest)
{
    (void)rest;
    return run_named(&role_replicator, given);
}

const command command_broker = {
    .name = "broker",
    .summary = "run the broker alone",
    .usage = "--dir D [OPTION...]",
    .details = "The broker keeps the catalog and runs DDL. No event passes through it.\n"
               "With --etcd several may run: one leads, and the others stand by.\n",
    .options =
        (const option[]){
            ROLE_OPTION("dir", "D", OPTION_TEXT, directory, "where the catalog is kept"),
            ROLE_OPTION("port", "P", OPTION_INTEGER, port, "the port for agents (default 7409)",
                        .min = 1, .max = MAX_PORT),
            ROLE_OPTIONS,
            ETCD_OPTION,
            {0},
        },
    .defaults = &(const role_settings){ROLE_DEFAULTS, .port = DEFAULT_PORT + PORT_BROKER},
    .settings_bytes = sizeof(role_settings),
    .run = run_broker,
};

const command command_agent = {
    .name = "agent",
    .summary = "run one agent",
    .usage = "--name N --dir D --broker URL [OPTION...]",
    .details = "The first agent to join a broker owns the relations that name no other.\n",
    .options =
        (const option[]){
            ROLE_OPTION("name", "N", OPTION_TEXT, name, "its name, as in WITH (agent = 'N')"),
            ROLE_OPTION("dir", "D", OPTION_TEXT, directory,
                        "where its log and checkpoints are kept"),
            ROLE_OPTION("broker", "URL", OPTION_TEXT, broker_url,
                        "such as tcp://127.0.0.1:7409, or several with commas"),
            ROLE_OPTION("port", "P", OPTION_INTEGER, port,
                        "the port for requests (default 7400); it may use those up to P+8",
                        .min = 1, .max = MAX_PORT - PORT_BROKER + 1),
            ROLE_OPTIONS,
            AGENT_OPTIONS,
            {0},
        },
    .defaults = &(const role_settings){ROLE_DEFAULTS, .port = DEFAULT_PORT},
    .settings_bytes = sizeof(role_settings),
    .run = run_agent,
};

const command command_replicate = {
    .name = "replicate",
    .summary = "run the replication agent",
    .usage = "--name N --broker URL",
    .details = "It runs the sources and sinks in the catalog, and keeps no data of its own. Of\n"
               "several, one is active and the others stand by.\n",
    .options =
        (const option[]){
            ROLE_OPTION("name", "N", OPTION_TEXT, name, "its name, as weir.sources shows it"),
            ROLE_OPTION("broker", "URL", OPTION_TEXT, broker_url,
                        "such as tcp://127.0.0.1:7409, or several with commas"),
            KEYS_OPTION,
            ROLE_OPTION("config", "FILE", OPTION_CONFIG, name,
                        "read further options from a file of `name = value` lines"),
            {0},
        },
    .defaults = &(const role_settings){ROLE_DEFAULTS},
    .settings_bytes = sizeof(role_settings),
    .run = run_replicator,
};
