/* Reads one segment of a log to its end, for its checksums and its shape. Changes nothing. */
#pragma once

#include "topics/log_segment.h"

typedef struct {
    log_position first;
    bool is_last;
    /* Unless it is the last: where the next starts, and whether that is the last and is empty, so
     * that a crash may have come before this one was sealed. */
    log_position next_first;
    bool may_lack_seal;
} segment_place;

/* What a crash left unfinished at its end, and the next start cuts off. */
typedef struct {
    uint64_t offset, bytes;
} torn_tail;

/* Fails with SQLSTATE_DAMAGED, the file and the offset. */
bool log_check_segment(disk *storage, const char *directory, segment_place place, torn_tail *torn,
                       error *err);
