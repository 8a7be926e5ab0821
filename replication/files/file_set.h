/* Files that appear in a directory whole, and exactly once, whatever crashes when.
 *
 * They are written in a hidden directory. A commit syncs them, stores their list with the position,
 * and then renames them into place; opening finishes a commit that was cut short, and removes what
 * was not committed. At most one file is open at a time. See docs/formats.md. */
#pragma once

#include "base/disk.h"
#include "topics/subscriber_set.h"

typedef struct file_set file_set;

/* A file that is being written. */
typedef struct {
    uint64_t number; /* later files have greater ones, and names that sort later */
    uint64_t bytes;
} staged_file;

/* `identity` is part of every name. Fails while another writer with the same one is open. */
file_set *file_set_open(disk *storage, const char *directory, const char *identity,
                        const char *extension, error *err);
void file_set_close(file_set **self);
/* Of the last commit; all zeros before the first. */
const position_set *file_set_position(const file_set *self);

/* `folder` is empty, or a path from the directory that starts with a slash. */
staged_file file_set_add(file_set *self, const char *folder);
/* Each file that was added needs at least one of these, and `is_last` in the last. */
bool file_set_append(file_set *self, staged_file *file, slice bytes, bool is_last, error *err);
bool file_set_commit(file_set *self, const position_set *next, error *err);
