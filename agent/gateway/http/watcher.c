#include "agent/gateway/http/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/type.h"

#define MAX_DRAINED_SOCKETS 64
#define DRAIN_US (10 * SECOND_US)
#define DRAIN_BYTES_PER_STEP (1 << 20)
#define EVENTS_PER_STEP 64

typedef struct {
    int socket;
    int64_t until_us;
} drain;

struct watcher {
    int descriptor;
    size_t followed;
    VECTOR(drain) drains; /* oldest first */
};

static bool add(const watcher *self, int descriptor, uint32_t events, void *flag)
{
    return epoll_ctl(self->descriptor, EPOLL_CTL_ADD, descriptor,
                     &(struct epoll_event){events, {.ptr = flag}}) == 0;
}

watcher *watcher_new(int inner, error *err)
{
    watcher *self = NEW(watcher);
    self->descriptor = epoll_create1(EPOLL_CLOEXEC);
    if (self->descriptor < 0 || !add(self, inner, EPOLLIN, NULL)) {
        error_fill(err, SQLSTATE_IO, "cannot wait for HTTP connections: %s", strerror(errno));
        watcher_destroy(&self);
    }
    return self;
}

static void end_drain(watcher *self, size_t at)
{
    epoll_ctl(self->descriptor, EPOLL_CTL_DEL, self->drains.items[at].socket, NULL);
    close(self->drains.items[at].socket);
    VECTOR_REMOVE(self->drains, at);
}

void watcher_destroy(watcher **self)
{
    watcher *it = *self;
    if (!it)
        return;
    while (it->drains.count > 0)
        end_drain(it, 0);
    VECTOR_FREE(it->drains);
    if (it->descriptor >= 0)
        close(it->descriptor);
    free(it);
    *self = NULL;
}

int watcher_descriptor(const watcher *self)
{
    return self->descriptor;
}

void watcher_follow(watcher *self, int socket, bool *has_hung_up)
{
    self->followed++;
    /* What cannot be watched could wait for ever, so it counts as gone. */
    *has_hung_up = !add(self, socket, EPOLLRDHUP | EPOLLONESHOT, has_hung_up);
}

void watcher_forget(watcher *self, int socket)
{
    self->followed--;
    epoll_ctl(self->descriptor, EPOLL_CTL_DEL, socket, NULL);
}

void watcher_drain(watcher *self, int socket, int64_t now_us)
{
    if (self->drains.count == MAX_DRAINED_SOCKETS)
        end_drain(self, 0);
    const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    add(self, copy, EPOLLIN, NULL);
    VECTOR_PUSH(self->drains, (drain){copy, now_us + DRAIN_US});
}

/* False once the client has finished. */
static bool drop_input(int socket)
{
    /* With MSG_TRUNC, TCP copies nothing. */
    static char unused[DRAIN_BYTES_PER_STEP];
    const ssize_t size = recv(socket, unused, sizeof unused, MSG_DONTWAIT | MSG_TRUNC);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

int64_t watcher_step(watcher *self, int64_t now_us)
{
    struct epoll_event events[EVENTS_PER_STEP];
    const int count = self->followed ? epoll_wait(self->descriptor, events, EVENTS_PER_STEP, 0) : 0;
    for (int at = 0; at < count; at++)
        if (events[at].data.ptr)
            *(bool *)events[at].data.ptr = true;
    for (size_t at = self->drains.count; at-- > 0;)
        if (now_us >= self->drains.items[at].until_us || !drop_input(self->drains.items[at].socket))
            end_drain(self, at);
    return self->drains.count > 0 ? self->drains.items[0].until_us : DEADLINE_NEVER;
}
