/* A running digest of events, by which a rerun of a load is told from other input. The owner stores
 * it, so it depends only on the values: not on batching, the file's format or the machine. */
#pragma once

#include "topics/input/input.h"

/* Goes on from `digest`, which is 0 at first. */
uint64_t digest_events(uint64_t digest, const input_part *events);
