/* The seam for files. What is written lasts only once the file is synced, and a name that is made,
 * changed or removed only once its directory is. Errors name the path. */
#pragma once

#include "base/buffer.h"

typedef struct disk disk;
typedef struct disk_file disk_file;

typedef enum {
    DISK_READ,   /* SQLSTATE_NO_FILE if it is missing */
    DISK_UPDATE, /* read and write what exists */
    DISK_CREATE, /* read and write, from empty; private to its owner */
} disk_mode;

typedef VECTOR(const char *) name_list;

struct disk {
    disk_file *(*open)(disk *self, const char *path, disk_mode mode, error *err);
    void (*close)(disk *self, disk_file **file);
    bool (*size)(disk *self, disk_file *file, uint64_t *bytes, error *err);
    /* Both move exactly `size` bytes, or fail. */
    bool (*read)(disk *self, disk_file *file, uint64_t offset, void *data, size_t size, error *err);
    bool (*write)(disk *self, disk_file *file, uint64_t offset, slice data, error *err);
    bool (*truncate)(disk *self, disk_file *file, uint64_t bytes, error *err);
    bool (*sync)(disk *self, disk_file *file, error *err);

    bool (*rename)(disk *self, const char *from, const char *to, error *err);
    bool (*remove)(disk *self, const char *path, error *err);
    /* With its parents, durably. It may exist already. */
    bool (*make_directory)(disk *self, const char *path, error *err);
    bool (*sync_directory)(disk *self, const char *path, error *err);
    /* Sorted by name. */
    bool (*list)(disk *self, const char *path, arena *memory, name_list *names, error *err);
    /* Keeps other processes out of a directory until the result is closed. */
    disk_file *(*lock)(disk *self, const char *directory, error *err);
};

/* The machine's. Any thread may use it. */
disk *disk_system(void);
/* The same for files that are made for other programs: only the umask limits who may use them. */
disk *disk_shared(void);

/* The directory that holds a path. Release with free(). */
char *disk_parent(const char *path);
void name_list_sort(name_list *names);
