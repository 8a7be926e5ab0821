/* The list of a backup's files, which is written last. See docs/formats.md. */
#pragma once

#include "base/disk.h"

#define MANIFEST_FILE "manifest"
#define BACKUP_PARTITIONS "partitions"

typedef struct {
    const char *path; /* within the backup */
    uint64_t bytes, checksum;
} backup_file;

typedef struct {
    uint64_t id;
    int64_t taken_at_us;
    VECTOR(backup_file) files; /* in an arena */
} manifest;

bool manifest_write(const manifest *self, const char *directory, error *err);
/* Fails for a backup that is unfinished. Every path that it gives stays within the backup. */
bool manifest_read(const char *directory, arena *memory, manifest *out, error *err);

/* Whether a partition's name can be that of a folder. */
bool is_folder_name(slice name);

/* Compares a file of the backup with its entry; and, unless `copy_path` is NULL, makes a durable
 * copy there, with its folders. */
bool backup_file_read(const backup_file *self, const char *directory, const char *copy_path,
                      error *err);
/* Fills in the size and the checksum of a file that the backup has. */
bool backup_file_measure(backup_file *self, const char *directory, error *err);
