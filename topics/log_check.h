/* Reads one segment of a log to its end, for its checksums and its shape. Changes nothing. */
#pragma once

#include "topics/log_segment.h"

/* What a crash left unfinished at its end, and the next start cuts off. */
typedef struct {
    uint64_t offset, bytes;
} torn_tail;

/* `paths` are those of all the log's segments, in order. Fails with SQLSTATE_DAMAGED, the file and
 * the offset. */
bool log_check_segment(disk *storage, name_list paths, size_t at, torn_tail *torn, error *err);
