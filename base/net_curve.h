/* CURVE for ZeroMQ sockets, and the thread that tells ZeroMQ which clients to let in (ZAP). */
#pragma once

#include <zmq.h>

#include "base/keys.h"

/* Each is called before the socket is attached, and does nothing without keys. A server admits the
 * cluster's own key, and if it is `for_users`, those of net_curve_admit() too. */
void net_curve_serve(void *zmq_socket, const keyring *keys, bool for_users);
void net_curve_dial(void *zmq_socket, const keyring *keys);

/* The key of the user who sent a frame to a server. It is empty for the cluster's own key, and for
 * inproc. It lasts as long as the frame. */
slice net_curve_sender(const zmq_msg_t *frame);

/* Sets the users' keys for the whole process, unless it has those of a later catalog. Before the
 * first call any key may connect, and is refused request by request: ZeroMQ does not try again
 * where it was turned away. */
void net_curve_admit(uint64_t catalog_version, const curve_key *keys, size_t count);
