/* Writes and reads a partition's checkpoint, and gives back the log that it makes needless.
 *
 * The catalog, the topics' counters and the views' state are written at once, between commits.
 * Tables follow from snapshots, a batch at a time, while commits go on. */
#pragma once

#include "agent/runtime/partition.h"

typedef struct {
    log_position position; /* replay starts here */
    bool is_final;         /* it was written on a clean stop */
} checkpoint_summary;

checkpointer *checkpointer_new(partition *home);
void checkpointer_destroy(checkpointer **self);

/* Into an empty partition. Having no checkpoint is no error. */
bool checkpointer_load(checkpointer *self, checkpoint_summary *loaded, error *err);

/* After a flush: does a little, and returns whether there is more to do now. `look_for_waste` also
 * has it check what retention has let go of. */
bool checkpointer_step(checkpointer *self, bool look_for_waste);
bool checkpointer_is_writing(const checkpointer *self);

/* Asks that what is gone by now leave every file: the histories finish erasing, a new checkpoint is
 * written, and the log before it is rewritten. Returns a ticket, which is not 0. */
uint64_t checkpointer_purge(checkpointer *self);
/* Fails if that purge has, which is then not tried again. */
bool checkpointer_check_purge(const checkpointer *self, uint64_t ticket, bool *is_done, error *err);

/* Writes a whole checkpoint, after which the partition must commit nothing. */
bool checkpointer_finish(checkpointer *self, error *err);
