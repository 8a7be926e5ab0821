/* Multicast groups. ZeroMQ opens an epgm:// socket on its own thread, and aborts the process if
 * that fails, so all that could make it fail is tried here first. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

/* Addresses are IPv4, in the host's byte order. */
typedef struct {
    uint32_t address; /* 0 for no group */
    uint32_t source;  /* of the sender's interface */
    int64_t port;
    int64_t rate_bytes; /* in a second; the sender keeps to it */
    int64_t window_ms;  /* for how long, at that rate, a lost packet can be sent again */
    int64_t hops;
} net_group;

#define GROUP_MIN_PORT 1024
#define GROUP_MIN_RATE_BYTES (64 << 10)
#define GROUP_MAX_RATE_BYTES (200 << 20)
#define GROUP_MIN_WINDOW_MS 100
#define GROUP_MAX_WINDOW_MS 60000
#define GROUP_MAX_HOPS 255
/* Messages that wait for a listener. After that it takes no packets, and so loses them. */
#define GROUP_QUEUED_MESSAGES 4096

typedef struct {
    char text[INET_ADDRSTRLEN];
} address_text;

address_text net_group_format(uint32_t address);
bool net_group_parse(const char *text, uint32_t *address);

/* Whether the numbers are safe to use. Looks at nothing else. */
bool net_group_check(const net_group *self, error *err);
/* The address of the one interface that `wanted` names: "eth0", "10.1.0.7" or "10.1.0.0/24". */
bool net_group_find_interface(const char *wanted, uint32_t *address, error *err);

/* For the net over ZeroMQ: sets up a new PUB or SUB socket, and joins. The caller closes `*claim`,
 * a descriptor, after the socket. */
bool net_group_attach(const net_group *self, void *zmq_socket, bool sends, int *claim, error *err);
