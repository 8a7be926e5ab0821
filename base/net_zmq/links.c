/* Binds and connects, and follows what becomes of a client's connection. */
#include <stdatomic.h>

#include "base/net_address.h"
#include "base/net_zmq/state.h"

#define REDIAL_US 250000
#define SUSPECT_HANG_UPS 3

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

void net_zmq_follow_names(zmq_net *self)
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
        socket->twin = self->face.open(&self->face, NET_PUBLISHER, 0, err);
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

bool net_zmq_attach(net *face, net_socket *socket, const char *endpoint, error *err)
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

net_link net_zmq_read_link(net *face, net_socket *client)
{
    net_zmq_follow_names((zmq_net *)face);
    if (client->link.is_refused && clock_steady_us(clock_system()) >= client->redial_at_us)
        redial(client);
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (client->monitor.socket && inbox_read(&client->monitor, &frame))
        if (zmq_msg_more(&frame))
            note_event((zmq_net *)face, client, message_part(&frame));
    zmq_msg_close(&frame);
    return client->link;
}
