/* A disk that tells of each change to one partition's files, and otherwise only passes calls on. */
#pragma once

#include "agent/replicas/change.h"
#include "base/disk.h"

typedef struct {
    void *context;
    /* A sync is told before it is made, so that replicas can make theirs meanwhile. All else is
     * told once it has succeeded. */
    void (*on_change)(void *context, const file_change *made);
    /* After a call that failed, and may have done part of its work. */
    void (*on_failure)(void *context, const file_change *tried);
} disk_watcher;

/* For one thread. Borrows `directory`. */
disk *watched_disk_new(disk *inner, const char *directory, disk_watcher watcher);
void watched_disk_destroy(disk **self);
