/* The --multicast-* options of `weir agent` and `weir up`. */
#pragma once

#include "base/net_group.h"

typedef struct {
    const char *interface, *group;
    net_group resolved; /* the options give its numbers; its address stays 0 if multicast is off */
} multicast_settings;

#define MULTICAST_DEFAULT_PORT 7600

#define MULTICAST_DEFAULTS                                                                         \
    .multicast = {.resolved = {.rate_bytes = 32 << 20, .window_ms = 1000, .hops = 1}}

#define MULTICAST_OPTIONS                                                                          \
    ROLE_OPTION("multicast-interface", "INTERFACE", OPTION_TEXT, multicast.interface,              \
                "where multicast leaves: a name, an address, or a network such as 10.1.0.0/24"),   \
        ROLE_OPTION("multicast-group", "ADDRESS[:PORT]", OPTION_TEXT, multicast.group,             \
                    "the multicast group, and the first of its 256 UDP ports (default 7600)"),     \
        ROLE_OPTION("multicast-rate", "SIZE", OPTION_BYTES, multicast.resolved.rate_bytes,         \
                    "the most that each topic multicasts in a second (default 32M)",               \
                    .min = GROUP_MIN_RATE_BYTES, .max = GROUP_MAX_RATE_BYTES),                     \
        ROLE_OPTION("multicast-window-ms", "N", OPTION_INTEGER, multicast.resolved.window_ms,      \
                    "for how long, at that rate, a lost packet can be sent again (default 1000)",  \
                    .min = GROUP_MIN_WINDOW_MS, .max = GROUP_MAX_WINDOW_MS),                       \
        ROLE_OPTION("multicast-hops", "N", OPTION_INTEGER, multicast.resolved.hops,                \
                    "the time to live of multicast packets (default 1, the local network)",        \
                    .min = 1, .max = GROUP_MAX_HOPS)

/* Checks them and fills in `resolved`, for an agent that binds the address `listen`. Returns an
 * exit status, and has told the user if that is not EXIT_DONE. */
int multicast_settings_prepare(multicast_settings *self, const char *listen);
