/* One network in memory, on a virtual clock, which hands out a `net` for each simulated process.
 *
 * Endpoints are matched as text. Each connection keeps its order. Destroying a net is a crash of
 * its process: its connections end, and what was in flight on them is lost. */
#pragma once

#include "base/net.h"
#include "tests/support/base/virtual_clock.h"

typedef struct virtual_network virtual_network;

/* All zeros is a perfect network, which connects and delivers at once. */
typedef struct {
    int64_t max_delay_us;       /* of each message */
    int64_t max_join_us;        /* before a connection is made, or made again */
    unsigned drop_percent;      /* of published messages */
    unsigned break_per_million; /* of sends, which then end their connection */
} network_faults;

virtual_network *virtual_network_new(virtual_clock *clock, uint64_t seed);
/* After its nets. */
void virtual_network_destroy(virtual_network **self);
void virtual_network_set_faults(virtual_network *self, network_faults faults);
/* Ends the connections to that endpoint, or all for NULL. They are then made again. */
void virtual_network_break(virtual_network *self, const char *endpoint);
/* Between the nets that have these addresses nothing arrives, and neither end is told until it
 * gives the connection up, a few seconds later. If the cut is mended before that, nothing is lost.
 */
void virtual_network_cut(virtual_network *self, uint32_t one, uint32_t other, bool is_cut);
/* When the next message arrives or connection is made, after now; DEADLINE_NEVER if none will. */
int64_t virtual_network_next_us(virtual_network *self);

net *virtual_net_new(virtual_network *network);
/* For multicast, which does not reach the host that has the group's source. At first it is 0. */
void virtual_net_set_address(net *self, uint32_t address);
/* While it is deaf, no multicast reaches or leaves it. As with OpenPGM, a socket that has lost a
 * message that way never works again. */
void virtual_net_set_deaf(net *self, bool is_deaf);
/* Whether wait() would return at once. Like wait(), it tells of each cause once. */
bool virtual_net_poll(net *self);
/* wait() moves the clock on until it has cause to return. With this it calls `run_others` first and
 * after each move, so that code that blocks can be tested. That returns its own next deadline. */
void virtual_net_on_wait(net *self, int64_t (*run_others)(void *context), void *context);
