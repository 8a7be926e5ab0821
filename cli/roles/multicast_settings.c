#include "cli/roles/multicast_settings.h"

#include <stdio.h>

#include "agent/gateway/multicast.h"
#include "base/net.h"
#include "cli/command.h"

#define LAST_FIRST_PORT (UINT16_MAX + 1 - MULTICAST_PORTS)

static bool parse_group(const char *text, net_group *out)
{
    const char *colon = strchrnul(text, ':');
    char address[INET_ADDRSTRLEN + 1], *end = NULL;
    snprintf(address, sizeof address, "%.*s", (int)(colon - text), text);
    out->port = *colon ? strtoll(colon + 1, &end, 10) : MULTICAST_DEFAULT_PORT;
    return net_group_parse(address, &out->address) && !(end && *end) &&
           out->port >= GROUP_MIN_PORT && out->port <= LAST_FIRST_PORT;
}

int multicast_settings_prepare(multicast_settings *self, const char *listen)
{
    if (!self->interface && !self->group)
        return EXIT_DONE;
    if (!self->interface || !self->group)
        return command_misused("multicast needs both --multicast-interface and --multicast-group");
    if (!parse_group(self->group, &self->resolved))
        return command_misused("--multicast-group takes an IPv4 address and perhaps a port from %d "
                               "to %d, such as 239.192.0.1:7600, not \"%s\"",
                               GROUP_MIN_PORT, LAST_FIRST_PORT, self->group);
    error err;
    if (!net_group_check(&self->resolved, &err))
        return command_misused("%s", err.message);
    if (net_is_loopback(listen))
        return command_misused("multicast is for subscribers on other hosts, which cannot reach "
                               "%s; give --listen an address that they can",
                               listen);
    if (!net_group_find_interface(self->interface, &self->resolved.source, &err))
        return command_failed("--multicast-interface: %s", err.message);
    return EXIT_DONE;
}
