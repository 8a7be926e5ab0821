/* Sleeps until a socket has input. See inbox.h. */
#include "base/net_zmq/state.h"

static void poll_for(zmq_net *self, int descriptor, inbox *owner)
{
    VECTOR_PUSH(self->polled, (struct pollfd){.fd = descriptor, .events = POLLIN});
    VECTOR_PUSH(self->polled_inboxes, owner);
}

/* Lists the descriptors to sleep on, and returns whether there is already cause to wake. */
static bool survey(zmq_net *self)
{
    bool is_ready = false;
    self->polled.count = self->polled_inboxes.count = 0;
    poll_for(self, self->watched_descriptor, NULL);
    poll_for(self, self->names.descriptor, NULL);
    net_zmq_follow_names(self);
    VECTOR_EACH (each, self->sockets) {
        net_socket *socket = *each;
        socket->main.was_idle = socket->monitor.was_idle = false;
        if (socket->monitor.socket) {
            if (!socket->monitor.is_settled)
                net_zmq_read_link(&self->face, socket);
            poll_for(self, socket->monitor.descriptor, &socket->monitor);
        }
        if (socket->role == NET_PUBLISHER && !socket->main.is_settled)
            net_zmq_read_subscriptions(socket);
        if (socket->role == NET_PUBLISHER || socket->is_awaited) {
            const bool has_message = inbox_has_input(&socket->main);
            is_ready |= has_message;
            /* It wakes its reader once, or one that has no use for it yet would never sleep. */
            socket->is_awaited &= !has_message;
            poll_for(self, socket->main.descriptor, &socket->main);
        }
    }
    VECTOR_EACH (each, self->watched) {
        is_ready |= handle_has_input(zsock_resolve(*each));
        poll_for(self, zsock_fd(*each), NULL);
    }
    return is_ready || self->link_changed;
}

/* Sleeps on what survey() has listed, and on the descriptors. */
static net_wakeup sleep_on(zmq_net *self, const struct pollfd *descriptors, size_t count,
                           int64_t deadline_us, bool *is_over)
{
    ASSERT(count <= MAX_AWAITED_DESCRIPTORS);
    const size_t own = self->polled.count = self->polled_inboxes.count;
    for (size_t i = 0; i < count; i++)
        VECTOR_PUSH(self->polled, descriptors[i]);
    const int64_t left_us =
        deadline_us > DEADLINE_NOW ? MAX(deadline_us - clock_steady_us(clock_system()), 0) : 0;
    struct timespec timeout = {left_us / 1000000, left_us % 1000000 * 1000};
    const int woken = ppoll(self->polled.items, self->polled.count,
                            deadline_us == DEADLINE_NEVER ? NULL : &timeout, NULL);
    net_wakeup cause = {.has_news = woken < 0};
    for (size_t i = 0; woken >= 0 && i < own; i++) {
        inbox *owner = self->polled_inboxes.items[i];
        cause.has_news |= self->polled.items[i].revents != 0;
        if (owner) {
            owner->is_settled = owner->is_settled && !self->polled.items[i].revents;
            owner->was_idle = owner->is_settled;
        }
    }
    for (size_t i = 0; woken > 0 && i < count; i++)
        cause.ready |= (uint32_t)(self->polled.items[own + i].revents != 0) << i;
    *is_over = woken <= 0 || left_us == 0 || self->polled.items[0].revents || cause.ready;
    return cause;
}

net_wakeup net_zmq_wait(net *face, const struct pollfd *descriptors, size_t count,
                        int64_t deadline_us)
{
    zmq_net *self = (zmq_net *)face;
    net_wakeup cause = {0};
    for (bool is_over = false; !is_over;) {
        const bool is_ready = survey(self);
        cause = sleep_on(self, descriptors, count, is_ready ? DEADLINE_NOW : deadline_us, &is_over);
        cause.has_news |= is_ready;
    }
    self->link_changed = false;
    return cause;
}

net_wakeup net_zmq_wait_again(net *face, const struct pollfd *descriptors, size_t count,
                              int64_t deadline_us)
{
    return sleep_on((zmq_net *)face, descriptors, count, deadline_us, &(bool){false});
}

void net_zmq_watch(net *self, void *czmq_socket)
{
    VECTOR_PUSH(((zmq_net *)self)->watched, czmq_socket);
}

void net_zmq_unwatch(net *face, void *czmq_socket)
{
    zmq_net *self = (zmq_net *)face;
    for (size_t at = self->watched.count; at-- > 0;)
        if (self->watched.items[at] == czmq_socket)
            VECTOR_REMOVE(self->watched, at);
}

void net_zmq_watch_descriptor(net *self, int descriptor)
{
    ((zmq_net *)self)->watched_descriptor = descriptor;
}
