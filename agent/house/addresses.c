#include "agent/house/addresses.h"

#include <stdio.h>

#include "base/partitions.h"

/* The longest path that a Unix socket may have. */
#define MAX_SOCKET_PATH_BYTES 107

static void format_tcp(const char *address, int port, endpoint_text out)
{
    const bool needs_brackets = strchr(address, ':') && address[0] != '[';
    snprintf(out, sizeof(endpoint_text), needs_brackets ? "tcp://[%s]:%d" : "tcp://%s:%d", address,
             port);
}

static endpoints tcp_pair(const char *address, int requests_port, int live_port)
{
    endpoints result;
    format_tcp(address, requests_port, result.requests);
    format_tcp(address, live_port, result.live);
    return result;
}

/* Only an agent on loopback offers these, as all that can reach it share its file system. */
static endpoints ipc_pair(const agent_options *options, const char *requests, const char *live)
{
    endpoints result = {"", ""};
    char *directory = options->use_ipc && net_is_loopback(options->listen)
                          ? realpath(options->directory, NULL)
                          : NULL;
    if (directory &&
        strlen(directory) + 1 + MAX(strlen(requests), strlen(live)) <= MAX_SOCKET_PATH_BYTES) {
        snprintf(result.requests, sizeof result.requests, "ipc://%s/%s", directory, requests);
        snprintf(result.live, sizeof result.live, "ipc://%s/%s", directory, live);
    }
    free(directory);
    return result;
}

static endpoints own_ipc(const agent_options *options)
{
    return ipc_pair(options, "agent.sock", "live.sock");
}

endpoints addresses_guest_ipc(const agent_options *options)
{
    return ipc_pair(options, "guest.sock", "guest-live.sock");
}

member addresses_of_agent(const agent_options *options, uint64_t disk_id)
{
    const char *address = options->advertise ? options->advertise : options->listen;
    const int port = options->port;
    member me = {.disk_id = disk_id,
                 .pid = options->pid,
                 .has_multicast = options->multicast.address != 0,
                 .tcp = tcp_pair(address, port, port + PORT_LIVE),
                 .ipc = own_ipc(options),
                 .guest_tcp = tcp_pair(address, port + PORT_GUESTS, port + PORT_GUESTS_LIVE),
                 .guest_ipc = addresses_guest_ipc(options)};
    format_tcp(address, port + PORT_COPIES, me.copies);
    snprintf(me.name, sizeof me.name, "%s", options->name);
    snprintf(me.host, sizeof me.host, "%s", options->host_name);
    return me;
}

void addresses_port(const agent_options *options, int offset, endpoint_text out)
{
    format_tcp(options->listen, options->port + offset, out);
}

void addresses_inside(const agent_options *options, const char *part, endpoint_text out)
{
    snprintf(out, sizeof(endpoint_text), "inproc://%s/%s", options->name, part);
}

static void name_outlet(const agent_options *options, const char *part, endpoint_text out)
{
    snprintf(out, sizeof(endpoint_text), NET_CONNECT "inproc://%s/%s", options->name, part);
}

void addresses_of_berth(const agent_options *options, berth *place)
{
    const int port = options->port;
    const endpoints ipc = own_ipc(options);
    place->prefers_ipc = ipc.requests[0] != '\0';
    place->doors[0] = partition_inproc(options->name, place->name);
    addresses_inside(options, "house", place->house);
    if (place->is_first) {
        place->doors[1] = tcp_pair(options->listen, port, port + PORT_LIVE);
        place->doors[2] = ipc;
    }
    if (options->has_switchboard) {
        name_outlet(options, "plain", place->plain);
        if (!place->is_first)
            name_outlet(options, "live", place->doors[1].live);
    } else if (place->is_first) {
        addresses_port(options, PORT_PLAIN, place->plain);
    } else {
        const endpoints shared =
            tcp_pair(options->listen, port + PORT_GUESTS, port + PORT_GUESTS_LIVE);
        place->doors[1] = guest_endpoints(&shared, place->name);
    }
}
