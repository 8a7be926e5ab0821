/* One machine's disk in memory, which can lose what was not synced and fail on demand. */
#pragma once

#include "base/disk.h"

disk *virtual_disk_new(uint64_t seed);
void virtual_disk_destroy(disk **self);

typedef enum {
    CRASH_PROCESS,    /* the page cache survives, and what was unsynced still is */
    CRASH_POWER,      /* all unsynced writes and directory changes are lost */
    CRASH_POWER_TORN, /* a seeded part survives: any sectors, and the first directory changes */
} crash_kind;

/* Releases locks and ends any fault. Files that were open fail from now on, and may be closed. */
void virtual_disk_crash(disk *self, crash_kind kind);

/* How many operations that change something, syncs included, have been asked for. */
uint64_t virtual_disk_operations(const disk *self);
uint64_t virtual_disk_syncs(const disk *self);
uint64_t virtual_disk_bytes_read(const disk *self);
uint64_t virtual_disk_bytes_stored(const disk *self);

/* Lets that many more such operations succeed, then fails one with SQLSTATE_DISK_FULL. A write that
 * fails may have been done in part. */
void virtual_disk_fail_after(disk *self, uint64_t operations);
/* The same, but all that follow fail too, until virtual_disk_crash(). */
void virtual_disk_stop_after(disk *self, uint64_t operations);
/* Whether the fault that was asked for has happened. */
bool virtual_disk_has_failed(const disk *self);

void virtual_disk_flip_byte(disk *self, const char *path, uint64_t offset);
/* Valid until the file changes. */
slice virtual_disk_contents(disk *self, const char *path);
