/* In two cases ZeroMQ 4.3.4 would apply a subscription to the wrong peer, and in both we hang up
 * instead. A message that is no subscription puts its queue of peers out of step with its queue of
 * notices, until both are empty. And a peer that has gone leaves its freed pipe in that queue. */
#include "base/net_audience.h"

#include <czmq.h>
#include <stdatomic.h>

#include "base/net_curve.h"

#define MAX_ASKED 4096 /* prefixes, by one user's connection */

enum { NOTICE_CANCEL = 0, NOTICE_SUBSCRIBE = 1 };

typedef struct {
    int descriptor;
    bool is_cut;
    curve_key key;
    net_prefix_list asked, granted;
} listener;

struct net_audience {
    void *socket;
    zsock_t *monitor;
    net_rule rule;
    prefix_tracker *track;
    net_socket *publisher;
    VECTOR(listener) listeners;
    /* Both since the socket was last found empty. */
    VECTOR(int) closed; /* descriptors, whose notices may be from before or after */
    bool is_out_of_step;
    net_prefix_list expanded;
};

net_audience *net_audience_new(void *xpub_socket, net_rule rule, prefix_tracker *track,
                               net_socket *publisher)
{
    static atomic_ulong monitors;
    char name[64];
    snprintf(name, sizeof name, "inproc://weir-audience-%lu", atomic_fetch_add(&monitors, 1));
    net_audience *self = NEW(net_audience);
    *self = (net_audience){xpub_socket, zsock_new_checked(ZMQ_PAIR, NULL, 0), rule, track,
                           .publisher = publisher};
    ASSERT(self->monitor &&
           zmq_setsockopt(xpub_socket, ZMQ_XPUB_MANUAL, &(int){1}, sizeof(int)) == 0 &&
           zmq_socket_monitor(xpub_socket, name, ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED) == 0);
    /* A full monitor would block the I/O thread of the whole process. */
    zsock_set_rcvhwm(self->monitor, 0);
    ASSERT(zmq_connect(zsock_resolve(self->monitor), name) == 0);
    return self;
}

static void free_prefixes(listener *peer)
{
    VECTOR_FREE(peer->asked);
    VECTOR_FREE(peer->granted);
}

static void forget_prefixes(const net_audience *self, listener *peer)
{
    VECTOR_EACH (each, peer->granted)
        self->track(self->publisher, net_prefix_bytes(each), false);
    free_prefixes(peer);
}

void net_audience_destroy(net_audience **self)
{
    net_audience *it = *self;
    if (!it)
        return;
    zmq_socket_monitor(it->socket, NULL, 0);
    zsock_destroy(&it->monitor);
    VECTOR_EACH (each, it->listeners)
        free_prefixes(each);
    VECTOR_FREE(it->listeners);
    VECTOR_FREE(it->closed);
    VECTOR_FREE(it->expanded);
    free(it);
    *self = NULL;
}

static listener *find_listener(const net_audience *self, int descriptor)
{
    VECTOR_EACH (each, self->listeners)
        if (each->descriptor == descriptor)
            return each;
    return NULL;
}

static bool receive(void *socket, zmq_msg_t *frame)
{
    int size;
    while ((size = zmq_msg_recv(frame, socket, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    return size >= 0;
}

static void take_event(net_audience *self, const char *bytes)
{
    uint16_t event;
    int32_t descriptor;
    memcpy(&event, bytes, sizeof event);
    memcpy(&descriptor, bytes + sizeof event, sizeof descriptor);
    listener *gone = find_listener(self, descriptor);
    if (gone) {
        forget_prefixes(self, gone);
        *gone = self->listeners.items[--self->listeners.count];
    }
    if (event == ZMQ_EVENT_ACCEPTED)
        VECTOR_PUSH(self->listeners, (listener){.descriptor = descriptor});
    else
        VECTOR_PUSH(self->closed, descriptor);
}

/* ZeroMQ tells of a connection's end before it closes the descriptor or frees the pipe. */
static void read_events(net_audience *self)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (receive(zsock_resolve(self->monitor), &frame))
        if (zmq_msg_more(&frame))
            take_event(self, zmq_msg_data(&frame));
    zmq_msg_close(&frame);
}

/* The descriptor is ZeroMQ's, whose thread may close it at any time for another to take its number.
 * A copy is the right socket if no event says so afterwards. This may reorder the listeners. */
static void hang_up(net_audience *self, listener *peer)
{
    const int descriptor = peer->descriptor, copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    peer->is_cut = true;
    forget_prefixes(self, peer);
    read_events(self);
    peer = find_listener(self, descriptor);
    if (peer && peer->is_cut)
        shutdown(copy >= 0 ? copy : descriptor, SHUT_RDWR);
    if (copy >= 0)
        close(copy);
}

static size_t place_of(const net_prefix_list *list, slice wanted)
{
    size_t at = 0;
    while (at < list->count && !slice_equal(net_prefix_bytes(&list->items[at]), wanted))
        at++;
    return at;
}

static bool has(const net_prefix_list *list, slice wanted)
{
    return place_of(list, wanted) < list->count;
}

/* The cluster's own subscribers get what they ask for. */
static void expand(net_audience *self, const listener *peer, slice asked)
{
    self->expanded.count = 0;
    if (peer->key.text[0])
        self->rule.expand(self->rule.context, slice_of(peer->key.text), asked, &self->expanded);
    else
        VECTOR_PUSH(self->expanded, net_prefix_of(asked));
}

static void subscribe(net_audience *self, listener *peer, slice asked)
{
    if (!has(&peer->asked, asked))
        VECTOR_PUSH(peer->asked, net_prefix_of(asked));
    expand(self, peer, asked);
    VECTOR_EACH (each, self->expanded) {
        if (has(&peer->granted, net_prefix_bytes(each)))
            continue;
        VECTOR_PUSH(peer->granted, *each);
        zmq_setsockopt(self->socket, ZMQ_SUBSCRIBE, each->bytes, each->size);
        self->track(self->publisher, net_prefix_bytes(each), true);
    }
}

static bool is_asked_for(const listener *peer, slice granted)
{
    VECTOR_EACH (each, peer->asked)
        if (net_prefixes_overlap(net_prefix_bytes(each), granted))
            return true;
    return false;
}

static void cancel(net_audience *self, listener *peer, slice asked)
{
    const size_t place = place_of(&peer->asked, asked);
    if (place == peer->asked.count)
        return;
    VECTOR_REMOVE(peer->asked, place);
    for (size_t at = peer->granted.count; at-- > 0;) {
        const slice granted = net_prefix_bytes(&peer->granted.items[at]);
        if (!net_prefixes_overlap(asked, granted) || is_asked_for(peer, granted))
            continue;
        zmq_setsockopt(self->socket, ZMQ_UNSUBSCRIBE, granted.data, granted.size);
        self->track(self->publisher, granted, false);
        VECTOR_REMOVE(peer->granted, at);
    }
}

static bool is_in_doubt(const net_audience *self, const listener *peer)
{
    VECTOR_EACH (each, self->closed)
        if (*each == peer->descriptor)
            return true;
    return self->is_out_of_step;
}

/* The notices with which ZeroMQ cancels what a closed connection had come from no descriptor. */
static void take_notice(net_audience *self, zmq_msg_t *notice)
{
    const char *bytes = zmq_msg_data(notice);
    const size_t size = zmq_msg_size(notice);
    self->is_out_of_step |= size == 0 || (*bytes != NOTICE_CANCEL && *bytes != NOTICE_SUBSCRIBE);
    listener *peer = find_listener(self, zmq_msg_get(notice, ZMQ_SRCFD));
    if (!peer || peer->is_cut)
        return;
    snprintf(peer->key.text, sizeof peer->key.text, "%s", net_curve_sender(notice).data);
    if (is_in_doubt(self, peer) || (peer->key.text[0] && peer->asked.count > MAX_ASKED)) {
        hang_up(self, peer);
        return;
    }
    const slice asked = {bytes + 1, MIN(size - 1, MAX_PREFIX_BYTES)};
    (*bytes == NOTICE_SUBSCRIBE ? subscribe : cancel)(self, peer, asked);
}

void net_audience_read(net_audience *self)
{
    zmq_msg_t notice;
    zmq_msg_init(&notice);
    for (read_events(self); receive(self->socket, &notice);) {
        read_events(self);
        take_notice(self, &notice);
    }
    zmq_msg_close(&notice);
    self->closed.count = 0;
    self->is_out_of_step = false;
}

static bool is_served_rightly(net_audience *self, const listener *peer)
{
    VECTOR_EACH (each, peer->granted)
        if (!self->rule.allows(self->rule.context, slice_of(peer->key.text),
                               net_prefix_bytes(each)))
            return false;
    VECTOR_EACH (asked, peer->asked) {
        expand(self, peer, net_prefix_bytes(asked));
        VECTOR_EACH (each, self->expanded)
            if (!has(&peer->granted, net_prefix_bytes(each)))
                return false;
    }
    return true;
}

void net_audience_review(net_audience *self)
{
    for (size_t at = 0; at < self->listeners.count;) {
        listener *peer = &self->listeners.items[at++];
        if (!peer->key.text[0] || is_served_rightly(self, peer))
            continue;
        const size_t closed = self->closed.count;
        hang_up(self, peer);
        if (self->closed.count != closed)
            at = 0;
    }
}
