/* The tag under which a switchboard passes a request on. It says who the true sender is, which
 * ZeroMQ forgets when a message is sent again. */
#pragma once

#include "base/buffer.h"

typedef struct {
    uint32_t slot; /* where the switchboard keeps the way back */
    slice peer, key;
} relay_tag;

void relay_tag_write(const relay_tag *tag, buffer *out);
/* False if this is some other tag. The peer that it gives differs from the name of any connection
 * that ZeroMQ itself has named. */
bool relay_tag_read(slice bytes, relay_tag *out);
