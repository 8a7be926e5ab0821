#include "agent/house/switchboard.h"

#include "agent/house/addresses.h"
#include "base/actor.h"
#include "base/partitions.h"
#include "base/relay_tag.h"
#include "topics/admittance.h"
#include "topics/directory.h"
#include "topics/message.h"
#include "topics/publisher.h"

/* From one socket, before the others have their turn. */
#define MESSAGES_PER_TURN 256
/* More than a partition defers, so that it is the one to refuse. */
#define MAX_OPEN_REQUESTS 32768
#define FOLLOW "follow"

/* The way to a guest, with the label of each request that it has yet to answer. */
typedef struct {
    char name[MAX_PARTITION_NAME_BYTES + 1];
    net_socket *socket;
    VECTOR(buffer) slots; /* empty if free */
    VECTOR(uint32_t) free_slots;
} line;

typedef struct {
    net_socket *outer, *inner;
} outlet;

struct switchboard {
    char *agent;
    net *network;
    net_socket *requests;
    outlet live, plain;
    VECTOR(line) lines;
    buffer scratch;
    catalog *known; /* for its users; it follows the house's only in a cluster with keys */
    buffer changes; /* to that, while the house waits */
    zactor_t *thread;
};

static void refuse(switchboard *self, slice label, const error *cause)
{
    self->scratch.size = 0;
    pack_error(&self->scratch, cause);
    self->network->send(self->network, self->requests, label, buffer_slice(&self->scratch));
}

static line *find_line(switchboard *self, slice name, error *err)
{
    VECTOR_EACH (each, self->lines)
        if (slice_is(name, each->name))
            return each;
    line added = {0};
    if (name.size == 0 || name.size >= sizeof added.name || memchr(name.data, 0, name.size)) {
        error_fill(err, SQLSTATE_PROTOCOL,
                   "a request to this port starts with a frame that names a partition; send others "
                   "to the agent's own port");
        return NULL;
    }
    memcpy(added.name, name.data, name.size);
    const endpoints guest = partition_inproc(self->agent, added.name);
    net *network = self->network;
    if (partition_is_first(self->agent, added.name) || !net_zmq_is_bound(guest.requests)) {
        arena *memory = arena_new();
        error_fill(err, SQLSTATE_CONNECTION, "agent %s does not run partition %s", self->agent,
                   slice_printable(name, MAX_PARTITION_NAME_BYTES, memory));
        arena_destroy(&memory);
        return NULL;
    }
    added.socket = network->open(network, NET_CLIENT, 0, err);
    if (!added.socket || !network->attach(network, added.socket, guest.requests, err)) {
        network->close(network, &added.socket);
        return NULL;
    }
    VECTOR_PUSH(self->lines, added);
    return &self->lines.items[self->lines.count - 1];
}

static bool pass_request(switchboard *self, const net_message *asked, error *err)
{
    net *network = self->network;
    line *way = find_line(self, net_zmq_addressee(asked->label), err);
    if (!way)
        return false;
    if (way->free_slots.count == 0 && way->slots.count < MAX_OPEN_REQUESTS) {
        VECTOR_PUSH(way->free_slots, (uint32_t)way->slots.count);
        VECTOR_PUSH(way->slots, (buffer){0});
    }
    if (way->free_slots.count > 0) {
        const uint32_t slot = way->free_slots.items[way->free_slots.count - 1];
        self->scratch.size = 0;
        relay_tag_write(&(relay_tag){slot, asked->peer, asked->key}, &self->scratch);
        if (net_zmq_pass(network, way->socket, buffer_slice(&self->scratch), self->requests)) {
            way->free_slots.count--;
            buffer_append(&way->slots.items[slot], asked->label.data, asked->label.size);
            return true;
        }
    }
    return error_set(err, SQLSTATE_UNAVAILABLE, "partition %s on agent %s takes no requests now",
                     way->name, self->agent);
}

/* These return whether there may be more. */
static bool pass_requests(switchboard *self)
{
    net_message asked;
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        error err;
        if (!self->network->receive(self->network, self->requests, &asked))
            return false;
        if (!pass_request(self, &asked, &err))
            refuse(self, asked.label, &err);
    }
    return true;
}

static bool pass_replies(switchboard *self, line *way)
{
    net_message answer;
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        relay_tag tag;
        if (!self->network->receive(self->network, way->socket, &answer))
            return false;
        ASSERT(relay_tag_read(answer.label, &tag) && tag.slot < way->slots.count);
        buffer *label = &way->slots.items[tag.slot];
        net_zmq_pass(self->network, self->requests, buffer_slice(label), way->socket);
        label->size = 0;
        VECTOR_PUSH(way->free_slots, tag.slot);
    }
    return true;
}

static bool pass_frames(switchboard *self, const outlet *way)
{
    net_message sent;
    for (int count = 0; count < MESSAGES_PER_TURN; count++) {
        if (!self->network->receive(self->network, way->inner, &sent))
            return false;
        net_zmq_pass(self->network, way->outer, sent.label, way->inner);
    }
    return true;
}

static void close_line(switchboard *self, size_t at)
{
    line *way = &self->lines.items[at];
    error cause;
    error_fill(&cause, SQLSTATE_OUTCOME_UNKNOWN, "partition %s left agent %s before it answered",
               way->name, self->agent);
    VECTOR_EACH (label, way->slots) {
        if (label->size > 0)
            refuse(self, buffer_slice(label), &cause);
        buffer_free(label);
    }
    VECTOR_FREE(way->slots);
    VECTOR_FREE(way->free_slots);
    self->network->close(self->network, &way->socket);
    VECTOR_REMOVE(self->lines, at);
}

static int64_t step(switchboard *self)
{
    bool has_more = pass_requests(self);
    for (size_t at = self->lines.count; at-- > 0;) {
        line *way = &self->lines.items[at];
        /* The link is read first: a reply that came before a loss is then sure to be passed. */
        const net_link link = self->network->link(self->network, way->socket);
        if (pass_replies(self, way))
            has_more = true;
        else if (link.losses > 0 || !link.connected)
            close_line(self, at);
    }
    has_more |= pass_frames(self, &self->live);
    has_more |= pass_frames(self, &self->plain);
    return has_more ? DEADLINE_NOW : DEADLINE_NEVER;
}

/* False when it is told to stop. */
static bool obey(switchboard *self, zsock_t *pipe)
{
    char *order = zstr_recv(pipe);
    const bool follows = order && streq(order, FOLLOW);
    zstr_free(&order);
    if (!follows)
        return false;
    arena *memory = arena_new();
    error err;
    const msgpack_object *changes = message_parse(buffer_slice(&self->changes), memory, &err);
    catalog *next = changes ? unpack_catalog(changes, self->known, &err) : NULL;
    ASSERT(next);
    catalog_destroy(&self->known);
    self->known = next;
    admittance_follow(self->network, next);
    arena_destroy(&memory);
    zsock_signal(pipe, 0);
    return true;
}

void switchboard_follow(switchboard *self, const catalog *known)
{
    if (!self->network->review_users || self->known->version == known->version)
        return;
    pack_catalog(&self->changes, known, self->known->version);
    while (zstr_send(self->thread, FOLLOW) != 0)
        continue;
    while (zsock_wait(self->thread) != 0)
        continue;
    buffer_free(&self->changes);
}

/* The sockets pass to this thread, and back when it ends. */
static void run(zsock_t *pipe, void *context)
{
    switchboard *self = context;
    zsock_signal(pipe, 0);
    net_zmq_watch(self->network, pipe);
    while (!(zsock_events(pipe) & ZMQ_POLLIN) || obey(self, pipe))
        self->network->wait(self->network, step(self));
    net_zmq_unwatch(self->network, pipe);
}

static bool bind_outer(switchboard *self, net_socket *socket, const agent_options *options,
                       int port, const char *ipc, error *err)
{
    net *network = self->network;
    endpoint_text tcp;
    addresses_port(options, port, tcp);
    return socket && network->attach(network, socket, tcp, err) &&
           (!ipc[0] || network->attach(network, socket, ipc, err));
}

static bool open_outlet(switchboard *self, outlet *way, const agent_options *options, int port,
                        const char *ipc, const char *part, error *err)
{
    net *network = self->network;
    endpoint_text name;
    char inside[sizeof NET_BIND + sizeof name];
    addresses_inside(options, part, name);
    snprintf(inside, sizeof inside, NET_BIND "%s", name);
    way->outer = network->open(network, NET_PUBLISHER, MAX_SUBSCRIPTION_BYTES, err);
    if (way->outer)
        (way == &self->live ? admit_to_live : admit_to_plain)(network, way->outer, &self->known);
    if (!bind_outer(self, way->outer, options, port, ipc, err))
        return false;
    way->inner = network->open(network, NET_SUBSCRIBER, 0, err);
    if (!way->inner || !network->attach(network, way->inner, inside, err))
        return false;
    net_zmq_pass_subscriptions(way->outer, way->inner);
    return true;
}

switchboard *switchboard_start(const agent_options *options, error *err)
{
    switchboard *self = NEW(switchboard);
    const endpoints ipc = addresses_guest_ipc(options);
    self->agent = memory_strdup(options->name);
    self->network = net_zmq_new();
    self->known = catalog_new();
    /* As at port P, a frame that is a little too large is let in to be refused. */
    self->requests =
        self->network->open(self->network, NET_SERVER, 4 * options->limits.max_frame_bytes, err);
    if (self->requests)
        admit_to_server(self->network, self->requests);
    if (bind_outer(self, self->requests, options, PORT_GUESTS, ipc.requests, err) &&
        open_outlet(self, &self->live, options, PORT_GUESTS_LIVE, ipc.live, "live", err) &&
        open_outlet(self, &self->plain, options, PORT_PLAIN, "", "plain", err))
        self->thread = actor_start(run, self);
    else
        switchboard_stop(&self);
    return self;
}

void switchboard_stop(switchboard **self)
{
    switchboard *it = *self;
    if (!it)
        return;
    actor_end(&it->thread);
    while (it->lines.count > 0)
        close_line(it, it->lines.count - 1);
    it->network->destroy(it->network);
    catalog_destroy(&it->known);
    VECTOR_FREE(it->lines);
    buffer_free(&it->scratch);
    free(it->agent);
    free(it);
    *self = NULL;
}
