/* Which files in a partition's directory hold its data. Between any two calls to the disk they are
 * a state that recovery accepts, so a copy of them is a copy of the partition.
 *
 * Paths are relative to that directory, which is itself ".". */
#pragma once

#include "base/disk.h"

/* What belongs to one copy alone, and is never shipped. */
#define REPLICA_FOLDER "replica"

/* Both are safe for a path from outside. */
bool is_partition_file(const char *path);
bool is_partition_folder(const char *path);

/* Sorted, and empty for a directory that does not exist. */
bool partition_files_list(disk *storage, const char *directory, arena *memory, name_list *paths,
                          error *err);
/* Those that exist, each before the one that holds it. */
bool partition_folders_list(disk *storage, const char *directory, arena *memory, name_list *paths,
                            error *err);

const char *partition_path(const char *directory, const char *path, arena *memory);
/* Whether the directory has ever had, or been, a replica. True if that cannot be told. */
bool has_replica_folder(disk *storage, const char *directory);
