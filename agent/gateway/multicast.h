/* Keeps a station for each of the partition's topics that has transport = 'multicast'. */
#pragma once

#include <stdint.h>

#include "base/net_group.h"

struct gateway;

/* A group has this many ports, from the one that is configured on. */
#define MULTICAST_PORTS 256

typedef struct {
    net_group settings;       /* its address is 0 if the agent has none */
    uint64_t catalog_version; /* that the stations follow */
    int64_t announce_us;
} multicaster;

/* Sends what has been published. Call it once that is durable. Returns its next deadline. */
int64_t multicast_step(struct gateway *door);
