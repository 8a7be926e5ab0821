/* Segments as files by themselves, with no table or checkpoint to describe them. */
#pragma once

#include "base/disk.h"

/* Whether it has its header, which is written last. From then on it never changes. */
bool segment_file_is_finished(disk *storage, disk_file *file, bool *is_finished, error *err);

/* Reads and decodes every block. Fails with SQLSTATE_DAMAGED, the file and the offset. */
bool segment_file_check(disk *storage, const char *directory, int64_t number, error *err);
