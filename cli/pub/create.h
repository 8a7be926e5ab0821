/* `weir pub --create`. */
#pragma once

#include "client/weir.h"
#include "topics/input/input.h"

/* Makes a stream for the columns of the inputs, which were opened with `reading` and stay unread,
 * and prints its definition. Adds to `reading` what it has learnt. */
bool create_stream_for(weir_client *client, const char *name, input *const *inputs, size_t count,
                       input_options *reading, error *err);
