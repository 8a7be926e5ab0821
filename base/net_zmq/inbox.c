#include "base/net_zmq/inbox.h"

inbox inbox_open(int type)
{
    /* Without a file name CZMQ does not close the socket at exit, under a thread that uses it. */
    zsock_t *socket = zsock_new_checked(type, NULL, 0);
    ASSERT(socket);
    zsock_set_linger(socket, 0);
    return (inbox){
        .socket = socket, .handle = zsock_resolve(socket), .descriptor = zsock_fd(socket)};
}

bool handle_has_input(void *handle)
{
    int events = 0;
    size_t size = sizeof events;
    return zmq_getsockopt(handle, ZMQ_EVENTS, &events, &size) != 0 || events & ZMQ_POLLIN;
}

bool inbox_has_input(inbox *self)
{
    self->is_settled = self->is_settled || !handle_has_input(self->handle);
    return !self->is_settled;
}

bool inbox_read(inbox *self, zmq_msg_t *frame)
{
    bool is_known_empty = self->was_idle && self->is_settled;
    self->was_idle = false;
    if (is_known_empty)
        return false;
    int size;
    while ((size = zmq_msg_recv(frame, self->handle, ZMQ_DONTWAIT)) < 0 && errno == EINTR)
        continue;
    self->is_settled = size < 0;
    return size >= 0;
}

slice message_part(zmq_msg_t *frame)
{
    return (slice){zmq_msg_data(frame), zmq_msg_size(frame)};
}
