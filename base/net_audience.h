/* Holds the subscribers of one CURVE publisher to what each may hear.
 *
 * The XPUB socket is put in manual mode, where a subscription takes effect only as we apply it, and
 * we can apply one only to the peer whose notice was read last. So a subscriber whose rights change
 * is disconnected, and ZeroMQ has it connect and subscribe again. */
#pragma once

#include "base/net.h"

typedef struct net_audience net_audience;

/* Hears each time that a subscriber gets a prefix, or no longer has it. */
typedef void prefix_tracker(net_socket *publisher, slice prefix, bool is_wanted);

/* Before the socket is bound, which is never to inproc. The socket outlives the audience. */
net_audience *net_audience_new(void *xpub_socket, net_rule rule, prefix_tracker *track,
                               net_socket *publisher);
void net_audience_destroy(net_audience **self);

/* Takes all notices that wait on the socket. Nothing else may receive from it. */
void net_audience_read(net_audience *self);
/* After the rule's answers have changed, and before anything more is sent. */
void net_audience_review(net_audience *self);
