/* Lets an agent's partitions share ports. It passes each request that comes to P+5 to the guest
 * that it names, and the reply back; the guests' frames to P+6; and all partitions' plain events to
 * P+3. It runs on a thread of its own, reaches the partitions by inproc, and copies no body. */
#pragma once

#include "agent/agent.h"

typedef struct switchboard switchboard;

/* Binds the ports, and starts the thread. */
switchboard *switchboard_start(const agent_options *options, error *err);
void switchboard_stop(switchboard **self);

/* Returns once no user hears more than this catalog allows, so it comes before the partitions learn
 * of that. */
void switchboard_follow(switchboard *self, const catalog *known);
