/* Brings one replica's files level with the owner's, while those go on changing. It compares
 * digests to find how much of each file the replica has right, and stages the rest. */
#pragma once

#include "agent/replicas/inventory.h"

typedef struct transfer transfer;

typedef bool file_check(const inventory *files, const char *path, error *err);

/* For a replica that has listed its files. Where one differs from ours and has the same size,
 * either may be damaged, and the transfer fails unless ours passes the check. */
transfer *transfer_new(inventory *ours, msgpack_object_array theirs, file_check *check,
                       arena *memory, error *err);
/* For one that has been sent all changes so far, and is to get no more of them as they come. */
transfer *transfer_from_now(inventory *ours);
void transfer_destroy(transfer **self);

/* After the inventory has noted it. */
void transfer_note(transfer *self, const file_change *made);

typedef enum {
    TRANSFER_COMPARING, /* there is no change yet */
    TRANSFER_SENDING,
    TRANSFER_DONE, /* with this change, which must be sent before any later one of the files */
    TRANSFER_FAILED,
} transfer_progress;

/* Gives the next change to send, which is valid until the next call. With `may_break`, it now and
 * then installs what it has staged, so that a crash loses little; but the replica then has no whole
 * copy until the end. */
transfer_progress transfer_next(transfer *self, bool may_break, file_change *out, error *err);
