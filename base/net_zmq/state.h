/* The inside of the net over ZeroMQ. The functions are those of net.h, where it has the name. */
#pragma once

#include <poll.h>

#include "base/inproc.h"
#include "base/net_audience.h"
#include "base/net_curve.h"
#include "base/net_zmq/inbox.h"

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

bool net_zmq_attach(net *face, net_socket *socket, const char *endpoint, error *err);
net_link net_zmq_read_link(net *face, net_socket *client);
/* Dials again the inproc names that have been bound or released. */
void net_zmq_follow_names(zmq_net *self);

void net_zmq_subscribe(net *face, net_socket *subscriber, slice start, bool wanted);
void net_zmq_read_subscriptions(net_socket *publisher);
bool net_zmq_is_wanted(net *face, net_socket *publisher, slice label);
void net_zmq_open_to_users(net *face, net_socket *socket, net_rule rule);
void net_zmq_review_users(net *face, uint64_t catalog_version, const curve_key *keys, size_t count);
