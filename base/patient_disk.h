/* A disk whose slow calls leave the calling thread free. They still return only when they are done,
 * and in the same order, so nothing that is built on a disk changes. But they run on a thread of
 * the disk's own, while the caller's thread does what it has to do meanwhile. */
#pragma once

#include "base/disk.h"

typedef struct {
    void *context;
    /* Whether there is anything to do. If not, the call is made here, which is quicker. */
    bool (*is_wanted)(void *context);
    /* Returns once `done` is readable, and must not use the disk. */
    void (*run)(void *context, int done);
} pastime;

/* For one thread. `inner` must be one that any thread may use. */
disk *patient_disk_new(disk *inner, pastime meanwhile, error *err);
void patient_disk_destroy(disk **self);
