#include "tests/support/base/virtual_net.h"

#include <stdio.h>

#define MAX_QUEUED_LIVE 512
#define MAX_QUEUED_REQUESTS 8192
/* As ZeroMQ's heartbeats would. */
#define GIVE_UP_CUT_US INT64_C(3500000)

typedef struct {
    int64_t due_us;
    buffer label, body;
} packet;

typedef VECTOR(packet) packet_queue;
typedef VECTOR(buffer) byte_strings;

/* A socket's wish to be connected to an endpoint, and the connection while there is one. */
typedef struct {
    net_socket *dialer, *listener;
    char *endpoint;
    uint64_t id;     /* new for each connection, and the start of a server's labels */
    int64_t join_us; /* DEADLINE_NEVER while nothing listens */
    packet_queue to_dialer, to_listener;
} route;

typedef struct {
    net face;
    virtual_network *network;
    bool link_changed, is_deaf;
    uint32_t address;
    int64_t (*run_others)(void *context);
    void *context;
} virtual_net;

struct net_socket {
    virtual_net *owner;
    net_role role;
    int64_t max_frame_bytes;
    byte_strings endpoints, prefixes;
    packet received;
    bool is_awaited, is_group, has_stalled;
    net_link link;
};

typedef struct {
    uint32_t one, other;
    int64_t since_us;
} cut;

struct virtual_network {
    virtual_clock *clock;
    rng chance;
    network_faults faults;
    VECTOR(net_socket *) sockets;
    VECTOR(route) routes;
    VECTOR(cut) cuts;
    uint64_t connections;
    int64_t review_at_us; /* no connection is made or given up before that */
};

static virtual_network *network_of(net *face)
{
    return ((virtual_net *)face)->network;
}

static buffer copy_of(slice bytes)
{
    buffer copy = {0};
    buffer_append(&copy, bytes.data, bytes.size);
    buffer_string(&copy);
    return copy;
}

static void packet_free(packet *self)
{
    buffer_free(&self->label);
    buffer_free(&self->body);
}

static void queue_free(packet_queue *queue)
{
    VECTOR_EACH (each, *queue)
        packet_free(each);
    VECTOR_FREE(*queue);
}

static void strings_free(byte_strings *strings)
{
    VECTOR_EACH (each, *strings)
        buffer_free(each);
    VECTOR_FREE(*strings);
}

static void set_connected(net_socket *dialer, bool connected)
{
    dialer->link.connected = connected;
    dialer->link.losses += !connected;
    dialer->owner->link_changed |= dialer->role == NET_CLIENT;
}

static void disconnect(route *self)
{
    if (self->listener)
        set_connected(self->dialer, false);
    self->dialer->owner->network->review_at_us = DEADLINE_NOW;
    self->listener = NULL;
    self->join_us = DEADLINE_NEVER;
    queue_free(&self->to_dialer);
    queue_free(&self->to_listener);
}

static net_socket *find_listener(const virtual_network *self, const char *endpoint)
{
    VECTOR_EACH (socket, self->sockets)
        VECTOR_EACH (bound, (*socket)->endpoints)
            if (slice_is(buffer_slice(bound), endpoint))
                return *socket;
    return NULL;
}

static cut *find_cut(const virtual_network *self, uint32_t one, uint32_t other)
{
    VECTOR_EACH (each, self->cuts)
        if (MIN(one, other) == each->one && MAX(one, other) == each->other)
            return each;
    return NULL;
}

static const cut *cut_between(const net_socket *one, const net_socket *other)
{
    return find_cut(one->owner->network, one->owner->address, other->owner->address);
}

static void make_connections(virtual_network *self)
{
    int64_t now_us = self->clock->steady_us, next_us = DEADLINE_NEVER;
    if (now_us < self->review_at_us)
        return;
    VECTOR_EACH (each, self->cuts)
        if (each->since_us + GIVE_UP_CUT_US > now_us)
            next_us = MIN(next_us, each->since_us + GIVE_UP_CUT_US);
    VECTOR_EACH (each, self->routes) {
        const cut *severed = each->listener ? cut_between(each->dialer, each->listener) : NULL;
        if (severed && now_us >= severed->since_us + GIVE_UP_CUT_US)
            disconnect(each);
        if (each->listener)
            continue;
        net_socket *listener = find_listener(self, each->endpoint);
        if (!listener || cut_between(each->dialer, listener) ||
            (listener->role == NET_SERVER) != (each->dialer->role == NET_CLIENT))
            each->join_us = DEADLINE_NEVER;
        else if (each->join_us == DEADLINE_NEVER)
            each->join_us = now_us + rng_between(&self->chance, 0, self->faults.max_join_us);
        if (each->join_us <= now_us) {
            each->listener = listener;
            each->id = ++self->connections;
            set_connected(each->dialer, true);
        } else {
            next_us = MIN(next_us, each->join_us);
        }
    }
    self->review_at_us = next_us;
}

static net_socket *open_socket(net *face, net_role role, int64_t max_frame_bytes, error *err)
{
    net_socket *socket = NEW(net_socket);
    *socket = (net_socket){.owner = (virtual_net *)face,
                           .role = role,
                           .max_frame_bytes = max_frame_bytes,
                           .is_awaited = true};
    VECTOR_PUSH(network_of(face)->sockets, socket);
    return socket;
}

static void close_socket(net *face, net_socket **closed)
{
    virtual_network *network = network_of(face);
    net_socket *socket = *closed;
    if (!socket)
        return;
    *closed = NULL;
    network->review_at_us = DEADLINE_NOW;
    for (size_t i = network->routes.count; i-- > 0;) {
        route *each = &network->routes.items[i];
        if (each->listener == socket || each->dialer == socket)
            disconnect(each);
        if (each->dialer == socket) {
            free(each->endpoint);
            VECTOR_REMOVE(network->routes, i);
        }
    }
    for (size_t i = network->sockets.count; i-- > 0;)
        if (network->sockets.items[i] == socket)
            VECTOR_REMOVE(network->sockets, i);
    strings_free(&socket->endpoints);
    strings_free(&socket->prefixes);
    packet_free(&socket->received);
    free(socket);
}

static bool attach(net *face, net_socket *socket, const char *endpoint, error *err)
{
    virtual_network *network = network_of(face);
    network->review_at_us = DEADLINE_NOW;
    if (socket->role == NET_CLIENT || socket->role == NET_SUBSCRIBER)
        VECTOR_PUSH(network->routes, (route){.dialer = socket,
                                             .endpoint = memory_strdup(endpoint),
                                             .join_us = DEADLINE_NEVER});
    else if (find_listener(network, endpoint))
        return error_set(err, SQLSTATE_CONNECTION,
                         "cannot listen on %s: the address is already in use", endpoint);
    else
        VECTOR_PUSH(socket->endpoints, copy_of(slice_of(endpoint)));
    return true;
}

static bool starts_with(slice bytes, slice start)
{
    return bytes.size >= start.size && slice_equal((slice){bytes.data, start.size}, start);
}

static bool subscribes_to(const net_socket *subscriber, slice label)
{
    VECTOR_EACH (each, subscriber->prefixes)
        if (starts_with(label, buffer_slice(each)))
            return true;
    return false;
}

static net_socket *open_group(net *face, net_role role, const net_group *group,
                              int64_t max_frame_bytes, error *err)
{
    if (role == NET_SUBSCRIBER && group->source == ((virtual_net *)face)->address) {
        error_fill(err, SQLSTATE_UNSUPPORTED, "the sender is on this host");
        return NULL;
    }
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "epgm://%x;%x:%d", group->source, group->address,
             (int)group->port);
    net_socket *socket = open_socket(face, role, max_frame_bytes, err);
    socket->is_group = true;
    VECTOR_PUSH(socket->prefixes, copy_of(slice_of("")));
    if (!attach(face, socket, endpoint, err))
        close_socket(face, &socket);
    return socket;
}

static bool transmit(virtual_network *self, route *way, net_socket *to, slice label, slice body)
{
    packet_queue *queue = to == way->dialer ? &way->to_dialer : &way->to_listener;
    net_socket *from = to == way->dialer ? way->listener : way->dialer;
    to->has_stalled |= to->is_group && to->owner->is_deaf;
    from->has_stalled |= from->is_group && from->owner->is_deaf;
    if (to->has_stalled || from->has_stalled)
        return false;
    if (queue->count >= (to->role == NET_SUBSCRIBER ? MAX_QUEUED_LIVE : MAX_QUEUED_REQUESTS))
        return false;
    if ((to->max_frame_bytes > 0 && body.size > (size_t)to->max_frame_bytes) ||
        rng_below(&self->chance, 1000000) < self->faults.break_per_million) {
        disconnect(way);
        return true;
    }
    packet sent = {.due_us = self->clock->steady_us +
                             rng_between(&self->chance, 0, self->faults.max_delay_us),
                   .body = copy_of(body)};
    if (to->role == NET_SERVER)
        buffer_append(&sent.label, &way->id, sizeof way->id);
    buffer_append(&sent.label, label.data, label.size);
    buffer_string(&sent.label);
    VECTOR_PUSH(*queue, sent);
    return true;
}

static bool send_message(net *face, net_socket *socket, slice label, slice body)
{
    virtual_network *network = network_of(face);
    const net_role role = socket->role;
    make_connections(network);
    VECTOR_EACH (way, network->routes) {
        if (way->dialer == socket && way->listener)
            return transmit(network, way, way->listener, label, body);
        if (way->listener != socket)
            continue;
        slice id = {(const char *)&way->id, sizeof way->id};
        if (role == NET_SERVER && starts_with(label, id))
            return transmit(network, way, way->dialer,
                            (slice){label.data + id.size, label.size - id.size}, body);
        if (role == NET_PUBLISHER && subscribes_to(way->dialer, label) &&
            !rng_chance(&network->chance, network->faults.drop_percent))
            transmit(network, way, way->dialer, label, body);
    }
    return socket->role == NET_PUBLISHER;
}

/* The queue whose first message has waited longest for this socket, or NULL. */
static packet_queue *ready_queue(virtual_network *self, const net_socket *socket)
{
    packet_queue *best = NULL;
    VECTOR_EACH (way, self->routes) {
        if (way->dialer != socket && way->listener != socket)
            continue;
        packet_queue *queue = way->dialer == socket ? &way->to_dialer : &way->to_listener;
        if (queue->count > 0 && queue->items[0].due_us <= self->clock->steady_us &&
            !cut_between(way->dialer, way->listener) &&
            (!best || queue->items[0].due_us < best->items[0].due_us))
            best = queue;
    }
    return best;
}

static bool receive_message(net *face, net_socket *socket, net_message *message)
{
    packet_free(&socket->received);
    packet_queue *queue = ready_queue(network_of(face), socket);
    socket->is_awaited = !queue;
    if (!queue)
        return false;
    socket->received = queue->items[0];
    VECTOR_REMOVE(*queue, 0);
    *message = (net_message){.label = buffer_slice(&socket->received.label),
                             .body = buffer_slice(&socket->received.body)};
    if (socket->role == NET_SERVER)
        message->peer = (slice){message->label.data, sizeof(uint64_t)};
    return true;
}

static net_link read_link(net *face, net_socket *client)
{
    make_connections(network_of(face));
    return client->link;
}

static void subscribe(net *face, net_socket *subscriber, slice prefix, bool wanted)
{
    if (wanted) {
        VECTOR_PUSH(subscriber->prefixes, copy_of(prefix));
        return;
    }
    for (size_t i = 0; i < subscriber->prefixes.count; i++) {
        if (slice_equal(buffer_slice(&subscriber->prefixes.items[i]), prefix)) {
            buffer_free(&subscriber->prefixes.items[i]);
            VECTOR_REMOVE(subscriber->prefixes, i);
            return;
        }
    }
}

static bool is_wanted(net *face, net_socket *publisher, slice label)
{
    make_connections(network_of(face));
    VECTOR_EACH (way, network_of(face)->routes)
        if (way->listener == publisher && subscribes_to(way->dialer, label))
            return true;
    return false;
}

bool virtual_net_poll(net *face)
{
    virtual_net *self = (virtual_net *)face;
    make_connections(self->network);
    bool is_ready = self->link_changed;
    self->link_changed = false;
    VECTOR_EACH (each, self->network->sockets) {
        if ((*each)->owner == self && (*each)->is_awaited && ready_queue(self->network, *each)) {
            (*each)->is_awaited = false;
            is_ready = true;
        }
    }
    return is_ready;
}

static void wait_for_input(net *face, int64_t deadline_us)
{
    virtual_net *self = (virtual_net *)face;
    virtual_clock *clock = self->network->clock;
    for (;;) {
        int64_t next_us = self->run_others ? self->run_others(self->context) : DEADLINE_NEVER;
        if (virtual_net_poll(face) || clock->steady_us >= deadline_us)
            return;
        int64_t network_us = virtual_network_next_us(self->network);
        next_us = MIN(MIN(next_us, network_us), deadline_us);
        if (next_us == DEADLINE_NEVER)
            fail_test("a process waits for something that can never come");
        virtual_clock_advance_to(clock, MAX(next_us, clock->steady_us + 1));
    }
}

static void destroy(net *face)
{
    virtual_network *network = network_of(face);
    for (size_t i = network->sockets.count; i-- > 0;) {
        net_socket *socket = network->sockets.items[i];
        if (&socket->owner->face == face)
            close_socket(face, &socket);
    }
    free(face);
}

net *virtual_net_new(virtual_network *network)
{
    virtual_net *self = NEW(virtual_net);
    self->face = (net){
        open_socket, close_socket, attach,         send_message, receive_message,         read_link,
        subscribe,   is_wanted,    wait_for_input, destroy,      .open_group = open_group};
    self->network = network;
    return &self->face;
}

void virtual_net_set_address(net *self, uint32_t address)
{
    ((virtual_net *)self)->address = address;
}

void virtual_net_set_deaf(net *self, bool is_deaf)
{
    ((virtual_net *)self)->is_deaf = is_deaf;
}

void virtual_net_on_wait(net *self, int64_t (*run_others)(void *context), void *context)
{
    ((virtual_net *)self)->run_others = run_others;
    ((virtual_net *)self)->context = context;
}

virtual_network *virtual_network_new(virtual_clock *clock, uint64_t seed)
{
    virtual_network *self = NEW(virtual_network);
    self->clock = clock;
    self->chance = (rng){seed};
    return self;
}

void virtual_network_destroy(virtual_network **self)
{
    if (!*self)
        return;
    ASSERT((*self)->sockets.count == 0);
    VECTOR_FREE((*self)->sockets);
    VECTOR_FREE((*self)->routes);
    VECTOR_FREE((*self)->cuts);
    free(*self);
    *self = NULL;
}

void virtual_network_set_faults(virtual_network *self, network_faults faults)
{
    self->faults = faults;
}

void virtual_network_break(virtual_network *self, const char *endpoint)
{
    VECTOR_EACH (way, self->routes)
        if (!endpoint || strcmp(way->endpoint, endpoint) == 0)
            disconnect(way);
}

void virtual_network_cut(virtual_network *self, uint32_t one, uint32_t other, bool is_cut)
{
    const cut *found = find_cut(self, one, other);
    const size_t at = found ? (size_t)(found - self->cuts.items) : 0;
    self->review_at_us = DEADLINE_NOW;
    if (is_cut && !found && one != other)
        VECTOR_PUSH(self->cuts, (cut){MIN(one, other), MAX(one, other), self->clock->steady_us});
    else if (!is_cut && found)
        VECTOR_REMOVE(self->cuts, at);
}

static int64_t next_arrival_us(const packet_queue *queue, int64_t now_us)
{
    VECTOR_EACH (each, *queue)
        if (each->due_us > now_us)
            return each->due_us;
    return DEADLINE_NEVER;
}

int64_t virtual_network_next_us(virtual_network *self)
{
    make_connections(self);
    int64_t next_us = DEADLINE_NEVER;
    VECTOR_EACH (way, self->routes) {
        int64_t down_us = next_arrival_us(&way->to_dialer, self->clock->steady_us);
        int64_t up_us = next_arrival_us(&way->to_listener, self->clock->steady_us);
        next_us = MIN(next_us, way->listener ? MIN(down_us, up_us) : way->join_us);
    }
    return MIN(next_us, self->review_at_us);
}
