/* What a partition's owner and its replicas say to each other. See docs/protocol.md. */
#pragma once

#include "base/type.h"
#include "topics/message.h"

/* For so long after a replica has taken a message, its agent does not take the partition over. */
#define READ_LEASE_US (2 * SECOND_US)
/* Files are compared and copied in blocks of at most this size. */
#define MAX_BLOCK_BYTES (1 << 20)
/* How many blocks' worth of changes may await a replica's answer. */
#define MAX_BACKLOG_BLOCKS 64

/* These numbers are sent. */
typedef enum {
    /* What the owner does to its own files, for a replica to do the same. */
    CHANGE_CREATE = 1,
    CHANGE_WRITE = 2,
    CHANGE_TRUNCATE = 3, /* to `offset` */
    CHANGE_SYNC = 4,
    CHANGE_RENAME = 5,
    CHANGE_REMOVE = 6, /* a file, or an empty folder */
    CHANGE_SYNC_FOLDER = 7,
    /* How a replica catches up. Its files stay as they are until the second. */
    CHANGE_STAGE = 8,   /* writes to a numbered piece */
    CHANGE_INSTALL = 9, /* `data` is an install_plan */
} change_kind;

typedef struct {
    change_kind kind;
    const char *path, *new_path; /* as layout.h has them */
    uint64_t piece, offset;
    slice data;
} file_change;

void pack_change(buffer *out, const file_change *change);
/* Takes one from the front of `input`, and checks its paths. */
bool unpack_change(slice *input, arena *memory, file_change *out, error *err);

/* A file is to be the first `kept_bytes` of the one that has its name, and then a piece. */
typedef struct {
    const char *path;
    uint64_t kept_bytes;
    uint64_t piece, piece_bytes; /* both 0 for none */
} planned_file;

/* All the files that a replica is to have. */
typedef struct {
    VECTOR(planned_file) files;
    bool is_whole; /* they are all that the owner has, and not only a start */
} install_plan;

void pack_plan(buffer *out, const install_plan *plan);
/* The result lives in `memory`, and is sorted by path. */
bool unpack_plan(slice packed, arena *memory, install_plan *out, error *err);
bool plan_has_file(const install_plan *sorted, const char *path);
