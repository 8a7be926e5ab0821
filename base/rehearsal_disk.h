/* A disk on which recovery can be tried without changing anything. It reads another disk's files.
 * Files that it makes live in memory; all other changes succeed, and are not made. */
#pragma once

#include "base/disk.h"

disk *rehearsal_disk_new(disk *real);
/* After its files have been closed. */
void rehearsal_disk_destroy(disk **self);

/* Whether it was asked to remove that file. */
bool rehearsal_disk_removed(const disk *self, const char *path);
