#include "base/partitions.h"
#include "replication/connector_state.h"
#include "topics/directory.h"

#define BROKER_CONNECT_US (2 * SECOND_US)
/* News may come during an inner wait, such as a query's, and the outer loop then go to sleep
 * without having looked. So sleeps are short for a while, if news has not been taken. */
#define REMIND_US (2 * MILLISECOND_US)
#define REMIND_FOR_US (500 * MILLISECOND_US)

static catalog *apply_changes(connector *self, slice changes, const catalog *base)
{
    error err;
    catalog *next = unpack_catalog(message_parse(changes, self->scratch, &err), base, &err);
    ASSERT(next);
    arena_reset(self->scratch);
    return next;
}

connector *connector_new(const platform *host, const replicator_options *options, zsock_t *pipe,
                         slice packed_catalog, const relation *subject)
{
    connector *self = NEW(connector);
    self->host = *host;
    self->host.net = net_zmq_new();
    net_zmq_watch(self->host.net, pipe);
    self->options = options;
    self->pipe = pipe;
    self->scratch = arena_new();
    self->id = subject->source_id ? subject->source_id : subject->id;
    self->draft = subject->source_id ? NULL : relation_retain(subject);
    catalog *empty = catalog_new();
    self->newest = apply_changes(self, packed_catalog, empty);
    self->known = catalog_copy(self->newest);
    catalog_destroy(&empty);
    return self;
}

void connector_destroy(connector **self)
{
    connector *it = *self;
    channel_destroy(&it->agent);
    channel_destroy(&it->broker);
    channel_destroy(&it->attending.link);
    it->host.net->destroy(it->host.net);
    relation_release(&it->draft);
    catalog_destroy(&it->known);
    catalog_destroy(&it->newest);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

/* An agent that offers a socket file listens only on loopback, and so is on this host. */
static const endpoints *find_partition(const catalog *known, const char *name)
{
    const partition_entry *home = catalog_find_partition(known, name);
    ASSERT(home);
    const char *ipc = catalog_find_member(known, home->agent)->ipc.requests;
    return *home->ipc.requests && access(ipc + strlen("ipc://"), W_OK) == 0 ? &home->ipc
                                                                            : &home->tcp;
}

static const char *agent_endpoint(const connector *self)
{
    return find_partition(self->newest, connector_definition(self)->partition)->requests;
}

const endpoints *connector_endpoints(const connector *self, const relation *placed)
{
    return find_partition(self->known, placed->partition);
}

bool connector_open(connector *self, bool to_run, error *err)
{
    if (to_run)
        relation_release(&self->draft);
    const char *name = arena_printf(self->scratch, "agent %s",
                                    catalog_agent_of(self->newest, connector_definition(self)));
    self->agent = channel_new(&self->host, agent_endpoint(self), name, err);
    if (self->agent && to_run)
        self->attending.link = channel_new(&self->host, agent_endpoint(self), name, err);
    return to_run ? self->attending.link : self->agent;
}

const platform *connector_host(const connector *self)
{
    return &self->host;
}

const catalog *connector_catalog(const connector *self)
{
    return self->known;
}

const relation *connector_definition(const connector *self)
{
    return self->draft ? self->draft : catalog_find_id(self->known, self->id);
}

bool connector_update(connector *self)
{
    if (self->known->version == self->newest->version)
        return false;
    catalog_destroy(&self->known);
    self->known = catalog_copy(self->newest);
    return true;
}

channel *connector_agent(connector *self)
{
    return self->agent;
}

static void follow_agent(connector *self, channel *link)
{
    error err;
    if (link && strcmp(channel_endpoint(link), agent_endpoint(self)) != 0 &&
        !channel_redirect(link, agent_endpoint(self), &err))
        platform_report(&self->host, self->options->name, "%s", err.message);
}

static void take_catalog(connector *self, slice changes)
{
    catalog *next = apply_changes(self, changes, self->newest);
    const relation *present = catalog_find_id(next, self->id);
    if (!self->draft && !present) {
        self->is_stopping = true;
        catalog_destroy(&next);
        return;
    }
    if (self->attending.link &&
        strcmp(present->outside.secret, connector_definition(self)->outside.secret) != 0)
        self->is_restarting = true;
    catalog_destroy(&self->newest);
    self->newest = next;
    self->news_at_us = clock_steady_us(self->host.clock);
    follow_agent(self, self->agent);
    follow_agent(self, self->attending.link);
}

static int64_t take_orders(connector *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (!self->is_stopping &&
           zmq_msg_recv(&message, zsock_resolve(self->pipe), ZMQ_DONTWAIT) >= 0) {
        const slice order = {zmq_msg_data(&message), zmq_msg_size(&message)};
        if (slice_is(order, ORDER_STOP))
            self->is_stopping = true;
        else
            take_catalog(self, order);
        deadline_us = DEADLINE_NOW;
    }
    zmq_msg_close(&message);
    return deadline_us;
}

static int64_t step_channels(connector *self)
{
    const int64_t agent_us = channel_step(self->agent);
    const int64_t broker_us = self->broker ? channel_step(self->broker) : DEADLINE_NEVER;
    return MIN(agent_us, broker_us);
}

static int64_t remind(connector *self)
{
    const int64_t now_us = clock_steady_us(self->host.clock);
    const uint64_t ticket = attendance_open_ticket(self);
    const bool has_news = self->known->version != self->newest->version ||
                          (ticket && ticket != self->attending.taken);
    return has_news && now_us < self->news_at_us + REMIND_FOR_US ? now_us + REMIND_US
                                                                 : DEADLINE_NEVER;
}

static int64_t do_chores(connector *self)
{
    static int64_t (*const chores[])(connector *) = {take_orders, step_channels, attendance_step,
                                                     remind};
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        const int64_t due_us = chores[i](self);
        deadline_us = MIN(deadline_us, due_us);
    }
    return deadline_us;
}

static bool check_going_on(const connector *self, error *err)
{
    return (!self->is_stopping && !self->is_restarting) ||
           error_set(err, SQLSTATE_CANCELED, "the replication agent has stopped working on \"%s\"",
                     connector_definition(self)->name);
}

bool connector_wait(connector *self, const struct pollfd *descriptors, size_t count,
                    int64_t deadline_us, error *err)
{
    const int64_t chores_us = do_chores(self);
    if (!check_going_on(self, err))
        return false;
    /* Also when there is no time to sleep, as the net learns of new input by waiting. */
    net_zmq_wait(self->host.net, descriptors, count, MIN(deadline_us, chores_us));
    do_chores(self);
    return check_going_on(self, err);
}

typedef struct {
    bool is_answered, has_failed;
    uint64_t version;
    error *err;
} redefinition;

static void on_redefined(void *context, const reply *answer)
{
    redefinition *self = context;
    self->is_answered = true;
    if (answer->failure) {
        *self->err = *answer->failure;
        self->has_failed = true;
        return;
    }
    map_reader fields = map_read(answer->map, NULL, self->err);
    self->version = map_uint(&fields, "version");
    self->has_failed = fields.failed;
}

bool connector_redefine(connector *self, const relation *changed, error *err)
{
    if (!self->broker)
        self->broker = channel_to_broker(&self->host, self->options->broker_url, err);
    if (!self->broker)
        return false;
    const relation *old = catalog_find_id(self->known, changed->id);
    relation *sent = relation_copy(changed);
    sent->schema_version = old ? old->schema_version : changed->schema_version;
    buffer question = {0};
    map_writer fields = request_begin(&question, "redefine");
    pack_relation(map_key(&fields, "relation"), sent);
    redefinition asked = {.err = err};
    channel_call(self->broker, buffer_slice(&question), (call_timeouts){BROKER_CONNECT_US, 0},
                 on_redefined, &asked);
    buffer_free(&question);
    relation_release(&sent);

    while (!asked.has_failed && (!asked.is_answered || self->newest->version < asked.version))
        if (!connector_wait(self, NULL, 0, DEADLINE_NEVER, err))
            asked.has_failed = true;
    channel_cancel(self->broker, &asked);
    if (!asked.has_failed)
        connector_update(self);
    return !asked.has_failed;
}
