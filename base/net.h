/* The seam for the network: ZeroMQ's four patterns that Weir uses, none of which blocks. A net and
 * its sockets belong to one thread. */
#pragma once

#include <poll.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/keys.h"
#include "base/net_group.h"
#include "base/net_rule.h"

typedef struct net net;
typedef struct net_socket net_socket;

typedef enum {
    NET_SERVER,     /* ROUTER: binds */
    NET_CLIENT,     /* DEALER: connects */
    NET_PUBLISHER,  /* XPUB: binds, and drops what a subscriber has no room for */
    NET_SUBSCRIBER, /* SUB: connects */
} net_role;

/* A message is a label and a body. The label is:
 *   - at a server, the opaque way back to the sender (its identity and whatever frames came before
 *     the last), to be given with the reply;
 *   - at a client, a tag of its choice, which comes back with the reply;
 *   - at a publisher or subscriber, the first frame, whose prefix is subscribed to. */
typedef struct {
    slice label;
    slice body;
    slice peer; /* at a server, the part of the label that names the connection */
    slice key;  /* at a server, the sender's public key if it is a user's; else empty */
} net_message;

/* How a client stands with its server. */
typedef struct {
    bool connected;
    uint64_t losses; /* rises whenever a connection ends, and with it all that was in flight */
    /* Why the last attempts to connect failed, if keys are or may be the cause; or NULL. */
    const char *trouble;
    bool is_refused; /* they are, for certain */
} net_link;

struct net {
    /* A peer that sends a frame over `max_frame_bytes` is disconnected; 0 for no limit. */
    net_socket *(*open)(net *self, net_role role, int64_t max_frame_bytes, error *err);
    void (*close)(net *self, net_socket **socket);
    /* Binds or connects, as the role says. A socket that binds may have several endpoints. One that
     * ends in #NAME is that of a guest, which shares the address with others. */
    bool (*attach)(net *self, net_socket *socket, const char *endpoint, error *err);

    /* Copies the message. False if it was not queued: a client that is not connected, or a server
     * whose peer has gone or does not read. */
    bool (*send)(net *self, net_socket *socket, slice label, slice body);
    /* False if nothing waits. The message is valid until the next receive on this socket. */
    bool (*receive)(net *self, net_socket *socket, net_message *message);

    net_link (*link)(net *self, net_socket *client);
    void (*subscribe)(net *self, net_socket *subscriber, slice prefix, bool wanted);
    /* Whether any subscriber wants this label, so that a publisher can skip encoding for none. */
    bool (*is_wanted)(net *self, net_socket *publisher, slice label);

    /* Sleeps until the deadline, a signal, a change in a client's link, or a message on a socket
     * whose last receive found nothing and that has not ended a wait since. So a socket that its
     * reader has put aside wakes nobody. */
    void (*wait)(net *self, int64_t deadline_us);
    void (*destroy)(net *self);

    /* A NET_PUBLISHER or NET_SUBSCRIBER that has joined a multicast group. Its messages have no
     * label, and a send that finds no room is refused. A subscriber on the sender's host would
     * hear nothing, and fails with SQLSTATE_UNSUPPORTED. */
    net_socket *(*open_group)(net *self, net_role role, const net_group *group,
                              int64_t max_frame_bytes, error *err);

    /* These two are NULL in a net without keys; see topics/admittance.h. A socket that binds admits
     * only the cluster's own key, unless it has been opened before. `rule` is for a publisher. */
    void (*open_to_users)(net *self, net_socket *socket, net_rule rule);
    /* Gives the keys of all users, and says that the rules' answers may have changed. */
    void (*review_users)(net *self, uint64_t catalog_version, const curve_key *keys, size_t count);
};

/* Lifts ZeroMQ's limit on sockets, which it fixes at the first one. net_zmq_new() does this too. */
void net_zmq_start(void);
/* Over ZeroMQ. All nets of a process share inproc:// names. */
net *net_zmq_new(void);
/* Gives these keys to all nets that are made from now on, so it precedes other threads. With keys
 * every connection but inproc uses CURVE. */
void net_zmq_set_process_keys(const keyring *keys);
/* The same for one net, before it has sockets. */
void net_zmq_set_keys(net *self, const keyring *keys);
/* Before an inproc endpoint, these say which end binds, whatever its role. */
#define NET_BIND "@"
#define NET_CONNECT ">"
/* Whether some socket of the process has bound this inproc endpoint. */
bool net_zmq_is_bound(const char *endpoint);
/* Fails if the process is too short of file descriptors for another socket. */
bool net_zmq_check_descriptors(error *err);

/* For a switchboard. The guest that a client's request is for, given its label at a server. */
slice net_zmq_addressee(slice label);
/* send(), of the body that `from` received last, which moves and is not copied. */
bool net_zmq_pass(net *self, net_socket *to, slice label, net_socket *from);
/* Has the subscriber want whatever the publisher's subscribers do. It is opened second. */
void net_zmq_pass_subscriptions(net_socket *publisher, net_socket *subscriber);

/* Makes wait() return too when this CZMQ socket or actor pipe has input. */
void net_zmq_watch(net *self, void *czmq_socket);
void net_zmq_unwatch(net *self, void *czmq_socket);
/* The same for a file descriptor, until it is called with -1. */
void net_zmq_watch_descriptor(net *self, int descriptor);
/* For the clients opened from now on: how long a server's process may be silent before the
 * connection ends. Otherwise 5 s. */
void net_zmq_set_patience(net *self, int silence_ms);

/* Why a wait ended; all zeros at its deadline. */
typedef struct {
    bool has_news;  /* for any cause that wait() has */
    uint32_t ready; /* a bit for each of the caller's descriptors */
} net_wakeup;

#define MAX_AWAITED_DESCRIPTORS 32

/* wait(), which also returns when one of these descriptors is ready. */
net_wakeup net_zmq_wait(net *self, const struct pollfd *descriptors, size_t count,
                        int64_t deadline_us);
/* The same in one system call, after a wait with no news, if no socket has been used since. */
net_wakeup net_zmq_wait_again(net *self, const struct pollfd *descriptors, size_t count,
                              int64_t deadline_us);

/* Whether a host name or address can be reached only from this machine. */
bool net_is_loopback(const char *host);
