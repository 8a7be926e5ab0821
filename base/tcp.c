#include "base/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/net_address.h"

/* Connections inherit these from the listener. */
static const struct {
    int level, name, setting;
} options[] = {
    {SOL_SOCKET, SO_REUSEADDR, 1},    {IPPROTO_TCP, TCP_NODELAY, 1},
    {SOL_SOCKET, SO_KEEPALIVE, 1},    {IPPROTO_TCP, TCP_KEEPIDLE, 60},
    {IPPROTO_TCP, TCP_KEEPINTVL, 10}, {IPPROTO_TCP, TCP_KEEPCNT, 6},
};

static int listen_at(const struct addrinfo *place)
{
    const int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return -1;
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(options); i++)
        ok = setsockopt(listener, options[i].level, options[i].name, &options[i].setting,
                        sizeof options[i].setting) == 0;
    if (ok && bind(listener, place->ai_addr, place->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    const int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

int tcp_listen(const char *address, int port, error *err)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM,
                                    .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *found;
    const int code = getaddrinfo(address, service, &wanted, &found);
    const int listener = code == 0 ? listen_at(found) : -1;
    if (listener < 0)
        error_fill(err, SQLSTATE_CONNECTION, "cannot listen on tcp://%s:%d: %s", address, port,
                   code == 0 ? net_address_explain(errno) : gai_strerror(code));
    if (code == 0)
        freeaddrinfo(found);
    return listener;
}

int tcp_accept(int listener)
{
    return accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}
