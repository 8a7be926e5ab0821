/* A partition's link to its house. It keeps one `follow` open, which says how the partition stands,
 * and which the house answers when it has news. Both ends of those messages are here. */
#pragma once

#include "agent/runtime/partition.h"

/* What a house tells each partition, besides the catalog's changes. */
typedef struct {
    broker_contact contact;
    uint64_t others_bytes; /* the memory that the agent's other partitions use */
} tidings;

typedef struct {
    uint64_t token;   /* of its berth */
    uint64_t version; /* of the catalog on its disk */
    uint64_t memory_bytes;
    tidings known;
    bool has_stopped;
    error failure;
} standing;

void pack_tidings(map_writer *out, const tidings *news);
bool unpack_follow(slice request, arena *memory, standing *out, error *err);
/* Whether a change in the use of memory is large enough to be told. */
bool memory_has_drifted(uint64_t told_bytes, uint64_t bytes, const limits *bounds);

typedef struct follower follower;

follower *follower_new(partition *home, const char *house, uint64_t token, error *err);
void follower_destroy(follower **self);

/* Each returns a deadline. The first may commit. */
int64_t follower_receive(follower *self);
/* After a flush, since the version that it reports must be on disk; or once the partition has
 * stopped. */
int64_t follower_ask(follower *self);
