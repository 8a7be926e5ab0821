/* One moment of a running cluster, at which the files of all its partitions agree. The owners keep
 * those files open for it until it ends. See agent/gateway/backups.h. */
#pragma once

#include "cli/backup/manifest.h"
#include "client/session.h"

typedef struct {
    const char *name;
    channel *owner;
    kept_reply answer;
    VECTOR(backup_file) files; /* with paths within the partition, and no checksums */
} cut_partition;

typedef struct {
    weir_client *client;
    uint64_t id;
    int64_t taken_at_us;
    catalog *cluster; /* with its secrets, and no older than any partition's */
    VECTOR(cut_partition) partitions;
    arena *memory;
} cut;

/* Tries for `patience_us` while partitions or the broker are away. */
cut *cut_take(weir_client *client, int64_t patience_us, error *err);
void cut_end(cut **self);

/* Starts a request about this backup. */
map_writer cut_request(const cut *self, buffer *out, const char *op);
/* Sends and frees it. The partition's `answer` will have the reply. */
void cut_send(cut_partition *to, buffer *request);
/* Waits until there may be another answer. */
bool cut_advance(cut *self, error *err);
/* Of an answer that is done. */
bool cut_check_answer(const cut_partition *from, error *err);
