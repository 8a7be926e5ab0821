/* A ZeroMQ socket that is waited for by its descriptor.
 *
 * zmq_poll() asks every socket for its state, at a system call each. Descriptors signal only
 * changes, and any call on a socket may swallow the signal, so a socket is asked again if it has
 * been used since it was last found empty. */
#pragma once

#include <czmq.h>

#include "base/net.h"

typedef struct {
    zsock_t *socket;
    void *handle;
    int descriptor;
    bool is_settled; /* found empty and not used since, so the descriptor tells of any input */
    bool was_idle;   /* in the last wait(), which spares the next read its system call */
} inbox;

inbox inbox_open(int type);
bool inbox_has_input(inbox *self);
/* False if there is no frame. */
bool inbox_read(inbox *self, zmq_msg_t *frame);

bool handle_has_input(void *handle);
slice message_part(zmq_msg_t *frame);
