/* What subscribers ask for, and what a publisher knows of that. */
#include "base/net_zmq/state.h"

#define MAX_PREFIXES 4096
#define SUBSCRIPTION_CHECK_US 1000

void net_zmq_subscribe(net *face, net_socket *subscriber, slice start, bool wanted)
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
        net_zmq_subscribe(NULL, publisher->upstream, bytes, wanted);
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

void net_zmq_read_subscriptions(net_socket *publisher)
{
    if (publisher->audience) {
        net_audience_read(publisher->audience);
        publisher->main.is_settled = true;
        return;
    }
    while (inbox_read(&publisher->main, &publisher->body)) {
        slice notice = message_part(&publisher->body);
        if (notice.size > 0 && (notice.data[0] == 0 || notice.data[0] == 1))
            track_prefix(publisher, (slice){notice.data + 1, notice.size - 1}, notice.data[0]);
    }
}

bool net_zmq_is_wanted(net *face, net_socket *publisher, slice label)
{
    int64_t now_us = clock_steady_us(clock_system());
    if (now_us - publisher->prefixes_checked_us >= SUBSCRIPTION_CHECK_US) {
        publisher->prefixes_checked_us = now_us;
        publisher->main.was_idle = false;
        net_zmq_read_subscriptions(publisher);
    }
    VECTOR_EACH (each, publisher->prefixes)
        if (each->size <= label.size &&
            slice_equal((slice){each->bytes, each->size}, (slice){label.data, each->size}))
            return true;
    return publisher->untracked_prefixes > 0 ||
           (publisher->twin && net_zmq_is_wanted(face, publisher->twin, label));
}

void net_zmq_open_to_users(net *face, net_socket *socket, net_rule rule)
{
    (void)face;
    socket->is_for_users = true;
    if (socket->role == NET_PUBLISHER)
        socket->audience = net_audience_new(socket->main.handle, rule, track_prefix, socket);
    else /* or one user could take the place of another's connection, by its name */
        zsock_set_router_handover(socket->main.socket, 0);
}

void net_zmq_review_users(net *face, uint64_t catalog_version, const curve_key *keys, size_t count)
{
    net_curve_admit(catalog_version, keys, count);
    VECTOR_EACH (each, ((zmq_net *)face)->sockets)
        if ((*each)->audience)
            net_audience_review((*each)->audience);
}
