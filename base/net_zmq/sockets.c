/* The net over ZeroMQ: its sockets, and the messages that they send and receive. */
#include <sys/eventfd.h>

#include "base/net_zmq/state.h"
#include "base/relay_tag.h"

#define MAX_SOCKETS 16384
#define MAX_QUEUED_LIVE 256      /* messages, for each subscriber and at each end */
#define MAX_QUEUED_REQUESTS 4096 /* messages, for each connection and direction */
#define MAX_LABEL_BYTES 1024
#define LISTEN_BACKLOG 1024
#define SERVER_LINGER_MS 200
#define RECONNECT_MS 50
#define CONNECT_TIMEOUT_MS 2000
#define PROBE_AFTER_SECONDS 2
#define HEARTBEAT_MS 500
#define PATIENCE_MS 5000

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
        handle_has_input(socket->main.handle);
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
    if (socket->role == NET_CLIENT && !socket->link.connected &&
        !net_zmq_read_link(face, socket).connected)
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
        slice frame = message_part(&socket->body);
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
                             .body = message_part(&socket->body)};
    if (socket->role == NET_SERVER)
        name_sender((zmq_net *)face, socket, message);
    return true;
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
    self->face =
        (net){open_socket,     close_socket,      net_zmq_attach,          send_message,
              receive_message, net_zmq_read_link, net_zmq_subscribe,       net_zmq_is_wanted,
              wait_for_input,  destroy,           .open_group = open_group};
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
    self->open_to_users = keyring_is_set(keys) ? net_zmq_open_to_users : NULL;
    self->review_users = keyring_is_set(keys) ? net_zmq_review_users : NULL;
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

void net_zmq_set_patience(net *self, int silence_ms)
{
    ((zmq_net *)self)->patience_ms = silence_ms;
}
