#include "base/net_address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <zmq.h>

#include "base/net.h"

#define MAX_ENDPOINT_BYTES 320

bool net_is_loopback(const char *host)
{
    char bare[INET6_ADDRSTRLEN];
    size_t size = strlen(host);
    if (size > 2 && size - 2 < sizeof bare && host[0] == '[' && host[size - 1] == ']') {
        snprintf(bare, sizeof bare, "%.*s", (int)size - 2, host + 1);
        host = bare;
    }
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) ||
               (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET);
    return strcasecmp(host, "localhost") == 0;
}

static bool has_scheme(const char *endpoint, const char *scheme)
{
    return strncmp(endpoint, scheme, strlen(scheme)) == 0 && endpoint[strlen(scheme)];
}

/* ZeroMQ takes a port modulo 65536, and ignores what follows its digits. */
static bool is_tcp(const char *endpoint)
{
    if (!has_scheme(endpoint, "tcp://"))
        return false;
    const char *port = strrchr(endpoint, ':') + 1;
    char *end;
    long number = strtol(port, &end, 10);
    return port > endpoint + strlen("tcp://:") && !*end && number > 0 && number <= UINT16_MAX;
}

/* ZeroMQ binds to addresses and interfaces, but not to host names. */
static const char *with_host_resolved(const char *endpoint, char resolved[MAX_ENDPOINT_BYTES])
{
    const char *host = endpoint + strlen("tcp://"), *port = strrchr(endpoint, ':');
    if (*host == '[' || *host == '*')
        return endpoint;
    snprintf(resolved, MAX_ENDPOINT_BYTES, "%.*s", (int)(port - host), host);
    struct addrinfo *found;
    if (getaddrinfo(resolved, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) != 0)
        return endpoint;
    char address[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &((struct sockaddr_in *)found->ai_addr)->sin_addr, address, sizeof address);
    freeaddrinfo(found);
    snprintf(resolved, MAX_ENDPOINT_BYTES, "tcp://%s%s", address, port);
    return resolved;
}

const char *net_address_explain(int cause)
{
    switch (cause) {
    case EADDRINUSE:
        return "the address is already in use; stop what uses it, or choose another --port";
    case ENODEV:
    case EADDRNOTAVAIL:
        return "this machine has no such address";
    case ENAMETOOLONG:
        return "the path is too long for a socket; use a shorter directory";
    default:
        return zmq_strerror(cause);
    }
}

bool net_address_attach(void *zmq_socket, bool binds, const char *endpoint, error *err)
{
    if (!is_tcp(endpoint) && !has_scheme(endpoint, "ipc://") && !has_scheme(endpoint, "inproc://"))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "\"%s\" is not an address; write tcp://HOST:PORT or ipc://PATH", endpoint);
    int is_ipv6 = is_tcp(endpoint) && strchr(endpoint, '[');
    zmq_setsockopt(zmq_socket, ZMQ_IPV6, &is_ipv6, sizeof is_ipv6);

    char resolved[MAX_ENDPOINT_BYTES];
    const char *target =
        binds && is_tcp(endpoint) ? with_host_resolved(endpoint, resolved) : endpoint;
    while ((binds ? zmq_bind : zmq_connect)(zmq_socket, target) != 0)
        if (errno != EINTR)
            return error_set(err, SQLSTATE_CONNECTION, "cannot %s %s: %s",
                             binds ? "listen on" : "connect to", endpoint,
                             net_address_explain(errno));
    const bool is_file = has_scheme(endpoint, "ipc://") && !has_scheme(endpoint, "ipc://@");
    if (binds && is_file && chmod(endpoint + strlen("ipc://"), 0700) != 0)
        return error_set(err, SQLSTATE_CONNECTION, "cannot make %s private: %s", endpoint,
                         net_address_explain(errno));
    return true;
}
