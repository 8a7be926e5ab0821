/* The net over ZeroMQ.
 *
 * zmq_poll() asks every socket for its state, at a system call each. Here wait() polls the sockets'
 * descriptors instead. Those signal only changes, and any call on a socket may swallow the signal,
 * so a socket is asked again if it has been used since it was last found empty. */
#include <czmq.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/inproc.h"
#include "base/net.h"
#include "base/net_address.h"
#include "base/net_audience.h"
#include "base/net_curve.h"
#include "base/relay_tag.h"

#define MAX_SOCKETS 16384
#define MAX_QUEUED_LIVE 256      /* messages, for each subscriber and at each end */
#define MAX_QUEUED_REQUESTS 4096 /* messages, for each connection and direction */
#define MAX_LABEL_BYTES 1024
#define MAX_PREFIXES 4096
#define LISTEN_BACKLOG 1024
#define SERVER_LINGER_MS 200
#define RECONNECT_MS 50
#define REDIAL_US 250000
#define SUSPECT_HANG_UPS 3
#define CONNECT_TIMEOUT_MS 2000
#define PROBE_AFTER_SECONDS 2
#define HEARTBEAT_MS 500
#define PATIENCE_MS 5000
#define SUBSCRIPTION_CHECK_US 1000

typedef struct {
    zsock_t *socket;
    void *handle;
    int descriptor;
    bool is_settled; /* found empty and not used since, so the descriptor tells of any input */
    bool was_idle;   /* in the last wait(), which spares the next read its system call */
} inbox;

struct net_socket {
    net_role role;
    inbox main;
    bool is_awaited; /* the last receive found nothing, and no message has ended a wait since */
    buffer label;    /* at a server, each frame with its size before it */
    zmq_msg_t body;
    bool is_group;
    int claim; /* of a group: see net_group_attach() */

    inbox monitor;
    net_link link;
    char *endpoint;       /* of a client */
    int hang_ups;         /* in handshakes, since the last that succeeded */
    int64_t redial_at_us; /* after a refusal */

    char *guest;        /* the name that a client sends before each request, or NULL */
    inproc_dial inside; /* with no endpoint unless it connects by inproc */
    bool binds_inside, binds_outside;

    bool is_for_users;
    net_audience *audience; /* of a publisher that is */
    net_socket *twin;       /* which serves inproc for one that has an audience */

    net_socket *upstream; /* the subscriber that follows a publisher's prefixes, or NULL */
    net_prefix_list prefixes;
    size_t untracked_prefixes; /* past MAX_PREFIXES; while there are any, all is wanted */
    int64_t prefixes_checked_us;
};

typedef struct {
    net face;
    keyring keys;
    VECTOR(net_socket *) sockets;
    VECTOR(void *) watched;
    int watched_descriptor;
    int patience_ms;
    inproc_watch names;
    bool link_changed; /* since wait() last returned */
    VECTOR(struct pollfd) polled;
    VECTOR(inbox *) polled_inboxes;
} zmq_net;

static keyring process_keys;

static void silence_czmq(void)
{
    zsys_set_logstream(NULL);
}

static void start_czmq(void)
{
    zsys_handler_set(NULL);
    /* zsys_set_max_sockets() aborts in a program that already has CZMQ sockets. */
    zmq_ctx_set(zsys_init(), ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    /* This runs before CZMQ's own handler, which complains of sockets that are still open. */
    atexit(silence_czmq);
}

/* CZMQ aborts when it cannot make a socket. A client takes three descriptors, and one to connect.
 */
bool net_zmq_check_descriptors(error *err)
{
    int probes[4];
    size_t opened = 0;
    while (opened < COUNT_OF(probes) && (probes[opened] = eventfd(0, EFD_CLOEXEC)) >= 0)
        opened++;
    for (size_t i = 0; i < opened; i++)
        close(probes[i]);
    return opened == COUNT_OF(probes) ||
           error_set(err, SQLSTATE_LIMIT,
                     "cannot open a socket: too many open files; raise ulimit -n");
}

static inbox inbox_open(int type)
{
    /* Without a file name CZMQ does not close the socket at exit, under a thread that uses it. */
    zsock_t *socket = zsock_new_checked(type, NULL, 0);
    ASSERT(socket);
    zsock_set_linger(socket, 0);
    return (inbox){
        .socket = socket, .handle = zsock_resolve(socket), .descriptor = zsock_fd(socket)};
}

static bool has_input(void *handle)
{
    int events = 0;
    size_t size = sizeof events;
    return zmq_getsockopt(handle, ZMQ_EVENTS, &events, &size) != 0 || events & ZMQ_POLLIN;
}

static bool inbox_has_input(inbox *self)
{
    self->is_settled = self->is_settled || !has_input(self->handle);
    return !self->is_settled;
}

static bool inbox_read(inbox *self, zmq_msg_t *frame)
{
    bool is_known_empty = self->was_idle && self->is_settled;
    self->was_idle = false;
    if (is_known_empty)
        return false;
    int size;
    while ((size = zmq_msg_recv(frame, self->handle, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    self->is_settled = size < 0;
    return size >= 0;
}

static slice frame_bytes(zmq_msg_t *frame)
{
    return (slice){zmq_msg_data(frame), zmq_msg_size(frame)};
}

static void start_monitor(net_socket *client)
{
    static atomic_ulong monitors;
    char name[64];
    snprintf(name, sizeof name, "inproc://weir-monitor-%lu", atomic_fetch_add(&monitors, 1));
    int events = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED |
                 ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                 ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL;
    ASSERT(zmq_socket_monitor(client->main.handle, name, events) == 0);
    client->monitor = inbox_open(ZMQ_PAIR);
    /* A full monitor would block the I/O thread of the whole process. */
    zsock_set_rcvhwm(client->monitor.socket, 0);
    ASSERT(zmq_connect(client->monitor.handle, name) == 0);
}

static void configure(net_socket *self, int64_t max_frame_bytes, int patience_ms)
{
    zsock_t *socket = self->main.socket;
    bool is_live = self->role == NET_PUBLISHER || self->role == NET_SUBSCRIBER;
    /* A subscriber sends only subscriptions, and none may be dropped. */
    zsock_set_sndhwm(socket, self->role == NET_SUBSCRIBER ? 0
                             : is_live                    ? MAX_QUEUED_LIVE
                                                          : MAX_QUEUED_REQUESTS);
    zsock_set_rcvhwm(socket, self->role == NET_SUBSCRIBER ? MAX_QUEUED_LIVE : MAX_QUEUED_REQUESTS);
    zsock_set_reconnect_ivl(socket, RECONNECT_MS);
    zsock_set_backlog(socket, LISTEN_BACKLOG);
    /* The kernel's own attempts grow so far apart that a host which is back would wait for one. */
    zsock_set_connect_timeout(socket, CONNECT_TIMEOUT_MS);
    zsock_set_tcp_keepalive(socket, 1);
    /* A subscriber sends nothing, so only a probe tells it that its publisher's host has rebooted.
     */
    if (self->role == NET_SUBSCRIBER) {
        zsock_set_tcp_keepalive_idle(socket, PROBE_AFTER_SECONDS);
        zsock_set_tcp_keepalive_intvl(socket, PROBE_AFTER_SECONDS);
    }
    if (max_frame_bytes > 0)
        zmq_setsockopt(self->main.handle, ZMQ_MAXMSGSIZE, &max_frame_bytes, sizeof max_frame_bytes);

    if (self->role == NET_SERVER) {
        zsock_set_router_mandatory(socket, 1);
        zsock_set_router_handover(socket, 1);
        zsock_set_linger(socket, SERVER_LINGER_MS);
    } else if (self->role == NET_CLIENT) {
        zsock_set_immediate(socket, 1);
        /* Its requests bound its replies, and a full queue would hold up the heartbeats. */
        zsock_set_rcvhwm(socket, 0);
        zsock_set_heartbeat_ivl(socket, HEARTBEAT_MS);
        zsock_set_heartbeat_timeout(socket, patience_ms);
    }
}

static net_socket *open_socket(net *face, net_role role, int64_t max_frame_bytes, error *err)
{
    static const int types[] = {[NET_SERVER] = ZMQ_ROUTER,
                                [NET_CLIENT] = ZMQ_DEALER,
                                [NET_PUBLISHER] = ZMQ_XPUB,
                                [NET_SUBSCRIBER] = ZMQ_SUB};
    if (!net_zmq_check_descriptors(err))
        return NULL;
    net_socket *socket = NEW(net_socket);
    socket->role = role;
    socket->main = inbox_open(types[role]);
    socket->is_awaited = role != NET_PUBLISHER;
    zmq_msg_init(&socket->body);
    configure(socket, max_frame_bytes, ((zmq_net *)face)->patience_ms);
    VECTOR_PUSH(((zmq_net *)face)->sockets, socket);
    return socket;
}

static void close_socket(net *face, net_socket **closed)
{
    zmq_net *self = (zmq_net *)face;
    net_socket *socket = *closed;
    if (!socket)
        return;
    *closed = NULL;
    for (size_t i = 0; i < self->sockets.count; i++)
        if (self->sockets.items[i] == socket)
            VECTOR_REMOVE(self->sockets, i);
    if (socket->monitor.socket) {
        zmq_socket_monitor(socket->main.handle, NULL, 0);
        zsock_destroy(&socket->monitor.socket);
    }
    net_audience_destroy(&socket->audience);
    close_socket(face, &socket->twin);
    if (socket->binds_inside)
        inproc_release(socket->main.handle);
    zsock_destroy(&socket->main.socket);
    if (socket->is_group && socket->claim >= 0)
        close(socket->claim);
    zmq_msg_close(&socket->body);
    buffer_free(&socket->label);
    free(socket->endpoint);
    free(socket->guest);
    free(socket->inside.endpoint);
    VECTOR_FREE(socket->prefixes);
    free(socket);
}

static net_socket *open_group(net *face, net_role role, const net_group *group,
                              int64_t max_frame_bytes, error *err)
{
    net_socket *socket = open_socket(face, role, max_frame_bytes, err);
    if (!socket)
        return NULL;
    socket->is_group = true;
    socket->claim = -1;
    if (!net_group_attach(group, socket->main.handle, role == NET_PUBLISHER, &socket->claim, err))
        close_socket(face, &socket);
    return socket;
}

static void set_connected(zmq_net *self, net_socket *client, bool connected)
{
    if (client->link.connected == connected)
        return;
    client->link.connected = connected;
    client->link.losses += !connected;
    self->link_changed = true;
}

static void dial_inside(zmq_net *self, net_socket *socket)
{
    const uint64_t before = socket->inside.binding;
    inproc_redial(socket->main.handle, &socket->inside);
    if (socket->inside.binding == before)
        return;
    socket->main.is_settled = false;
    if (socket->role == NET_CLIENT) {
        set_connected(self, socket, false);
        set_connected(self, socket, socket->inside.binding != 0);
    }
}

static void follow_names(zmq_net *self)
{
    if (!inproc_watch_has_news(&self->names))
        return;
    VECTOR_EACH (each, self->sockets)
        if ((*each)->inside.endpoint)
            dial_inside(self, *each);
}

static bool attach_inside(zmq_net *self, net_socket *socket, bool binds, const char *endpoint,
                          error *err)
{
    if (socket->audience && !socket->twin)
        socket->twin = open_socket(&self->face, NET_PUBLISHER, 0, err);
    if (socket->audience)
        return socket->twin && attach_inside(self, socket->twin, binds, endpoint, err);
    if (binds) {
        socket->binds_inside = true;
        return inproc_bind(socket->main.handle, endpoint, err);
    }
    if (!inproc_watch_start(&self->names, err))
        return false;
    ASSERT(!socket->inside.endpoint);
    socket->inside.endpoint = memory_strdup(endpoint);
    dial_inside(self, socket);
    return true;
}

static bool connect_outside(zmq_net *self, net_socket *socket, const char *endpoint, error *err)
{
    /* A directory's name may hold that sign too. */
    const char *mark = strrchr(endpoint, '#');
    if (mark && strchr(mark, '/'))
        mark = NULL;
    char *address =
        memory_printf("%.*s", (int)(mark ? (size_t)(mark - endpoint) : strlen(endpoint)), endpoint);
    if (socket->role == NET_CLIENT && !socket->monitor.socket)
        start_monitor(socket);
    net_curve_dial(socket->main.handle, &self->keys);
    const bool ok = net_address_attach(socket->main.handle, false, address, err);
    if (ok && socket->role == NET_CLIENT && !socket->endpoint) {
        socket->endpoint = memory_strdup(address);
        socket->guest = mark ? memory_strdup(mark + 1) : NULL;
    }
    free(address);
    return ok;
}

static bool attach(net *face, net_socket *socket, const char *endpoint, error *err)
{
    zmq_net *self = (zmq_net *)face;
    const bool binds = socket->role == NET_SERVER || socket->role == NET_PUBLISHER;
    socket->main.is_settled = false;
    if ((*endpoint == *NET_BIND || *endpoint == *NET_CONNECT) && inproc_is_endpoint(endpoint + 1))
        return attach_inside(self, socket, *endpoint == *NET_BIND, endpoint + 1, err);
    if (inproc_is_endpoint(endpoint))
        return attach_inside(self, socket, binds, endpoint, err);
    if (!binds)
        return connect_outside(self, socket, endpoint, err);
    socket->binds_outside = true;
    net_curve_serve(socket->main.handle, &self->keys, socket->is_for_users);
    return net_address_attach(socket->main.handle, true, endpoint, err);
}

static void note_refusal(zmq_net *self, net_socket *client, const char *trouble)
{
    client->link.trouble = trouble;
    client->link.is_refused = self->link_changed = true;
    client->redial_at_us = clock_steady_us(clock_system()) + REDIAL_US;
}

/* A server cannot read a greeting that is meant for another key, and just hangs up. So does one
 * that has died, which makes this only a suspicion. */
static void note_hang_up(const zmq_net *self, net_socket *client)
{
    if (++client->hang_ups < SUSPECT_HANG_UPS)
        return;
    client->link.trouble = keyring_is_set(&self->keys)
                               ? "it hangs up at once, as it would if --keys were another cluster's"
                               : "it hangs up at once, as it would if it needed --keys";
}

static void note_event(zmq_net *self, net_socket *client, slice frame)
{
    uint16_t event;
    uint32_t detail;
    memcpy(&event, frame.data, sizeof event);
    memcpy(&detail, frame.data + sizeof event, sizeof detail);
    set_connected(self, client, event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED);
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        client->hang_ups = 0;
        client->link.trouble = NULL;
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
        note_refusal(self, client, "it does not accept this key, or this user and password");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL &&
               detail == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) {
        note_refusal(self, client,
                     keyring_is_set(&self->keys) ? "it runs without keys; leave out --keys"
                                                 : "it needs keys; give --keys or WEIR_KEYS");
    } else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) {
        note_hang_up(self, client);
    }
}

/* ZeroMQ does not try again where it was refused, though the server may change its mind. */
static void redial(net_socket *client)
{
    client->link.is_refused = client->main.is_settled = false;
    zmq_disconnect(client->main.handle, client->endpoint);
    zmq_connect(client->main.handle, client->endpoint);
}

static net_link read_link(net *face, net_socket *client)
{
    follow_names((zmq_net *)face);
    if (client->link.is_refused && clock_steady_us(clock_system()) >= client->redial_at_us)
        redial(client);
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (client->monitor.socket && inbox_read(&client->monitor, &frame))
        if (zmq_msg_more(&frame))
            note_event((zmq_net *)face, client, frame_bytes(&frame));
    zmq_msg_close(&frame);
    return client->link;
}

static bool send_frame(net_socket *socket, slice frame, int flags)
{
    socket->main.is_settled = false;
    bool is_refreshed = false;
    while (zmq_send(socket->main.handle, frame.data, frame.size, flags | ZMQ_DONTWAIT) < 0) {
        if (errno == EINTR)
            continue;
        if (is_refreshed)
            return false;
        /* A send learns of new connections and free room only now and then; asking forces it. */
        has_input(socket->main.handle);
        is_refreshed = true;
    }
    return true;
}

static slice next_envelope_frame(slice *label)
{
    uint16_t size;
    ASSERT(label->size >= sizeof size);
    memcpy(&size, label->data, sizeof size);
    ASSERT(label->size - sizeof size >= size);
    slice frame = {label->data + sizeof size, size};
    *label = (slice){frame.data + size, label->size - sizeof size - size};
    return frame;
}

/* Sends all that comes before the body. Only a message's first frame can be refused. */
static bool send_label(net *face, net_socket *socket, slice label)
{
    if (socket->role == NET_CLIENT && !socket->link.connected && !read_link(face, socket).connected)
        return false;
    /* After a loss, the frames of two messages could be taken for one's. */
    if (socket->is_group)
        return true;
    if (socket->guest && !send_frame(socket, slice_of(socket->guest), ZMQ_SNDMORE))
        return false;
    if (socket->role != NET_SERVER)
        return send_frame(socket, label, ZMQ_SNDMORE);
    do {
        if (!send_frame(socket, next_envelope_frame(&label), ZMQ_SNDMORE))
            return false;
    } while (label.size > 0);
    return true;
}

static bool send_message(net *face, net_socket *socket, slice label, slice body)
{
    if (socket->twin)
        send_message(face, socket->twin, label, body);
    return send_label(face, socket, label) && send_frame(socket, body, 0);
}

/* Reads up to the last frame. False if what comes before it is too large to be a label. */
static bool read_label(net_socket *socket)
{
    bool fits = true;
    socket->label.size = 0;
    /* A guest's name comes back before the tag. */
    for (int place = socket->guest ? -1 : 0; zmq_msg_more(&socket->body); place++) {
        slice frame = frame_bytes(&socket->body);
        fits = fits && socket->label.size + frame.size <= MAX_LABEL_BYTES;
        if (fits && socket->role == NET_SERVER)
            buffer_append(&socket->label, &(uint16_t){frame.size}, sizeof(uint16_t));
        if (fits && (place == 0 || socket->role == NET_SERVER))
            buffer_append(&socket->label, frame.data, frame.size);
        if (!inbox_read(&socket->main, &socket->body))
            return false;
    }
    return fits;
}

/* Only the process itself can reach a guest, so there a switchboard's word can be trusted. */
static void name_sender(const zmq_net *self, net_socket *server, net_message *message)
{
    slice rest = message->label;
    relay_tag relayed;
    message->peer = next_envelope_frame(&rest);
    if (!server->binds_outside && rest.size > 0 &&
        relay_tag_read(next_envelope_frame(&rest), &relayed)) {
        message->peer = relayed.peer;
        message->key = relayed.key;
    } else if (keyring_is_set(&self->keys)) {
        message->key = net_curve_sender(&server->body);
    }
}

static bool receive_message(net *face, net_socket *socket, net_message *message)
{
    do {
        socket->is_awaited = !inbox_read(&socket->main, &socket->body);
        if (socket->is_awaited)
            return false;
    } while (!read_label(socket));

    *message = (net_message){.label = {buffer_string(&socket->label), socket->label.size},
                             .body = frame_bytes(&socket->body)};
    if (socket->role == NET_SERVER)
        name_sender((zmq_net *)face, socket, message);
    return true;
}

static void subscribe(net *face, net_socket *subscriber, slice start, bool wanted)
{
    (void)face;
    subscriber->main.is_settled = false;
    zmq_setsockopt(subscriber->main.handle, wanted ? ZMQ_SUBSCRIBE : ZMQ_UNSUBSCRIBE, start.data,
                   start.size);
}

/* XPUB tells of a prefix's first subscriber and its last. Cutting one short only widens it. */
static void track_prefix(net_socket *publisher, slice bytes, bool wanted)
{
    const net_prefix changed = net_prefix_of(bytes);
    if (publisher->upstream)
        subscribe(NULL, publisher->upstream, bytes, wanted);
    if (wanted) {
        if (publisher->prefixes.count < MAX_PREFIXES)
            VECTOR_PUSH(publisher->prefixes, changed);
        else
            publisher->untracked_prefixes++;
        return;
    }
    for (size_t i = 0; i < publisher->prefixes.count; i++) {
        if (memcmp(&publisher->prefixes.items[i], &changed, sizeof changed) == 0) {
            VECTOR_REMOVE(publisher->prefixes, i);
            return;
        }
    }
    publisher->untracked_prefixes -= publisher->untracked_prefixes > 0;
}

static void read_subscriptions(net_socket *publisher)
{
    if (publisher->audience) {
        net_audience_read(publisher->audience);
        publisher->main.is_settled = true;
        return;
    }
    while (inbox_read(&publisher->main, &publisher->body)) {
        slice notice = frame_bytes(&publisher->body);
        if (notice.size > 0 && (notice.data[0] == 0 || notice.data[0] == 1))
            track_prefix(publisher, (slice){notice.data + 1, notice.size - 1}, notice.data[0]);
    }
}

static bool is_wanted(net *face, net_socket *publisher, slice label)
{
    int64_t now_us = clock_steady_us(clock_system());
    if (now_us - publisher->prefixes_checked_us >= SUBSCRIPTION_CHECK_US) {
        publisher->prefixes_checked_us = now_us;
        publisher->main.was_idle = false;
        read_subscriptions(publisher);
    }
    VECTOR_EACH (each, publisher->prefixes)
        if (each->size <= label.size &&
            slice_equal((slice){each->bytes, each->size}, (slice){label.data, each->size}))
            return true;
    return publisher->untracked_prefixes > 0 ||
           (publisher->twin && is_wanted(face, publisher->twin, label));
}

static void open_to_users(net *face, net_socket *socket, net_rule rule)
{
    (void)face;
    socket->is_for_users = true;
    if (socket->role == NET_PUBLISHER)
        socket->audience = net_audience_new(socket->main.handle, rule, track_prefix, socket);
    else /* or one user could take the place of another's connection, by its name */
        zsock_set_router_handover(socket->main.socket, 0);
}

static void review_users(net *face, uint64_t catalog_version, const curve_key *keys, size_t count)
{
    net_curve_admit(catalog_version, keys, count);
    VECTOR_EACH (each, ((zmq_net *)face)->sockets)
        if ((*each)->audience)
            net_audience_review((*each)->audience);
}

static void poll_for(zmq_net *self, int descriptor, inbox *owner)
{
    VECTOR_PUSH(self->polled, (struct pollfd){.fd = descriptor, .events = POLLIN});
    VECTOR_PUSH(self->polled_inboxes, owner);
}

/* Lists the descriptors to sleep on, and returns whether there is already cause to wake. */
static bool survey(zmq_net *self)
{
    bool is_ready = false;
    self->polled.count = self->polled_inboxes.count = 0;
    poll_for(self, self->watched_descriptor, NULL);
    poll_for(self, self->names.descriptor, NULL);
    follow_names(self);
    VECTOR_EACH (each, self->sockets) {
        net_socket *socket = *each;
        socket->main.was_idle = socket->monitor.was_idle = false;
        if (socket->monitor.socket) {
            if (!socket->monitor.is_settled)
                read_link(&self->face, socket);
            poll_for(self, socket->monitor.descriptor, &socket->monitor);
        }
        if (socket->role == NET_PUBLISHER && !socket->main.is_settled)
            read_subscriptions(socket);
        if (socket->role == NET_PUBLISHER || socket->is_awaited) {
            const bool has_message = inbox_has_input(&socket->main);
            is_ready |= has_message;
            /* It wakes its reader once, or one that has no use for it yet would never sleep. */
            socket->is_awaited &= !has_message;
            poll_for(self, socket->main.descriptor, &socket->main);
        }
    }
    VECTOR_EACH (each, self->watched) {
        is_ready |= has_input(zsock_resolve(*each));
        poll_for(self, zsock_fd(*each), NULL);
    }
    return is_ready || self->link_changed;
}

/* Sleeps on what survey() has listed, and on the descriptors. */
static net_wakeup sleep_on(zmq_net *self, const struct pollfd *descriptors, size_t count,
                           int64_t deadline_us, bool *is_over)
{
    ASSERT(count <= MAX_AWAITED_DESCRIPTORS);
    const size_t own = self->polled.count = self->polled_inboxes.count;
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(self->polled, descriptors[i]);
    const int64_t left_us =
        deadline_us > DEADLINE_NOW ? MAX(deadline_us - clock_steady_us(clock_system()), 0) : 0;
    struct timespec timeout = {left_us / 1000000, left_us % 1000000 * 1000};
    const int woken = ppoll(self->polled.items, self->polled.count,
                            deadline_us == DEADLINE_NEVER ? NULL : &timeout, NULL);
    net_wakeup cause = {.has_news = woken < 0};
    for (size_t i = 0; woken >= 0 && i < own; i++) {
        inbox *owner = self->polled_inboxes.items[i];
        cause.has_news |= self->polled.items[i].revents != 0;
        if (owner) {
            owner->is_settled = owner->is_settled && !self->polled.items[i].revents;
            owner->was_idle = owner->is_settled;
        }
    }
    for (size_t i = 0; woken > 0 && i < count; i++)
        cause.ready |= (uint32_t)(self->polled.items[own + i].revents != 0) << i;
    *is_over = woken <= 0 || left_us == 0 || self->polled.items[0].revents || cause.ready;
    return cause;
}

net_wakeup net_zmq_wait(net *face, const struct pollfd *descriptors, size_t count,
                        int64_t deadline_us)
{
    zmq_net *self = (zmq_net *)face;
    net_wakeup cause = {0};
    for (bool is_over = false; !is_over;) {
        const bool is_ready = survey(self);
        cause = sleep_on(self, descriptors, count, is_ready ? DEADLINE_NOW : deadline_us, &is_over);
        cause.has_news |= is_ready;
    }
    self->link_changed = false;
    return cause;
}

net_wakeup net_zmq_wait_again(net *face, const struct pollfd *descriptors, size_t count,
                              int64_t deadline_us)
{
    return sleep_on((zmq_net *)face, descriptors, count, deadline_us, &(bool){false});
}

static void wait_for_input(net *face, int64_t deadline_us)
{
    net_zmq_wait(face, NULL, 0, deadline_us);
}

static void destroy(net *face)
{
    zmq_net *self = (zmq_net *)face;
    while (self->sockets.count > 0)
        close_socket(face, &(net_socket *){self->sockets.items[0]});
    inproc_watch_stop(&self->names);
    VECTOR_FREE(self->sockets);
    VECTOR_FREE(self->watched);
    VECTOR_FREE(self->polled);
    VECTOR_FREE(self->polled_inboxes);
    free(self);
}

void net_zmq_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_czmq);
}

net *net_zmq_new(void)
{
    net_zmq_start();
    zmq_net *self = NEW(zmq_net);
    self->face = (net){
        open_socket, close_socket, attach,         send_message, receive_message,         read_link,
        subscribe,   is_wanted,    wait_for_input, destroy,      .open_group = open_group};
    net_zmq_set_keys(&self->face, &process_keys);
    self->patience_ms = PATIENCE_MS;
    self->watched_descriptor = self->names.descriptor = -1;
    return &self->face;
}

void net_zmq_set_process_keys(const keyring *keys)
{
    process_keys = *keys;
}

void net_zmq_set_keys(net *self, const keyring *keys)
{
    ((zmq_net *)self)->keys = *keys;
    self->open_to_users = keyring_is_set(keys) ? open_to_users : NULL;
    self->review_users = keyring_is_set(keys) ? review_users : NULL;
}

bool net_zmq_is_bound(const char *endpoint)
{
    return inproc_is_bound(endpoint);
}

slice net_zmq_addressee(slice label)
{
    next_envelope_frame(&label);
    return label.size > 0 ? next_envelope_frame(&label) : label;
}

bool net_zmq_pass(net *self, net_socket *to, slice label, net_socket *from)
{
    if (!send_label(self, to, label))
        return false;
    int size;
    while ((size = zmq_msg_send(&from->body, to->main.handle, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    return size >= 0;
}

void net_zmq_pass_subscriptions(net_socket *publisher, net_socket *subscriber)
{
    publisher->upstream = subscriber;
}

void net_zmq_watch(net *self, void *czmq_socket)
{
    VECTOR_PUSH(((zmq_net *)self)->watched, czmq_socket);
}

void net_zmq_unwatch(net *face, void *czmq_socket)
{
    zmq_net *self = (zmq_net *)face;
    for (size_t at = self->watched.count; at-- > 0;)
        if (self->watched.items[at] == czmq_socket)
            VECTOR_REMOVE(self->watched, at);
}

void net_zmq_set_patience(net *self, int silence_ms)
{
    ((zmq_net *)self)->patience_ms = silence_ms;
}

void net_zmq_watch_descriptor(net *self, int descriptor)
{
    ((zmq_net *)self)->watched_descriptor = descriptor;
}
