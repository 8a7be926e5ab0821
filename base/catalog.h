/* What a cluster holds and where. The broker has the original, and every agent a copy. */
#pragma once

#include "base/relation.h"
#include "base/users.h"

/* System relations have fixed ids, and are in every catalog. */
enum {
    TOPIC_AGENTS = 1,    /* name, pid, host, state, url, error */
    TOPIC_SHARDS = 2,    /* topic, shard, agent, events, bytes, kind, retained_events,
                            expired_events, rejected_events, rows, watermark */
    TOPIC_VIEWS = 3,     /* name, state, lag_events, state_bytes, late_events, shed_events, agent,
                            unmatched_events, failed_events, missed_events */
    TOPIC_SOURCES = 4,   /* name, state, lag_bytes, error, agent, replicator */
    TOPIC_REJECTED = 5,  /* at, topic, reason, raw; in the first partition */
    TOPIC_SINKS = 6,     /* name, state, lag_events, error, agent, replicator */
    TOPIC_MIRRORS = 7,   /* name, source, upstream, state, error */
    TOPIC_HISTORIES = 8, /* name, agent, versions, segments, disk_bytes, memory_bytes, system_time,
 horizon */
    TOPIC_TRIGGERS = 9,  /* name, source, dataflow, agent, state, lag_events, committed, aborted,
                            missed_events, state_bytes, error */
    TOPIC_PARTITIONS = 10, /* name, agent, state, epoch, replicas, in_sync, moving_to... */
    TOPIC_MULTICAST = 20,  /* topic, shard, agent, address, listeners, fallen_back, sent_bytes... */
    TOPIC_LISTENERS = 21,  /* topic, shard, listener, name, state, fallbacks, repairs, reason */
    TOPIC_FIRST_FREE = 100,
};

typedef char endpoint_text[256];

/* Where an agent takes requests, and where it publishes batches. */
typedef struct {
    endpoint_text requests, live;
} endpoints;

typedef struct {
    char name[MAX_NAME_BYTES + 1];
    uint64_t disk_id; /* drawn when its data directory was made */
    char host[256];
    int64_t pid;
    endpoints tcp;
    endpoints ipc; /* empty strings if it has none */
    /* What the partitions share that it runs beside its own. */
    endpoints guest_tcp, guest_ipc;
    char copies[256];   /* where it takes the changes to the replicas that it keeps */
    bool has_multicast; /* it was given an interface and a group */
    bool is_draining;   /* it is to give up its partitions, and gets no new ones */
} member;

#define MAX_PARTITION_NAME_BYTES 95
#define MAX_PARTITIONS 4096
#define MAX_REPLICAS 8

/* A copy of a partition's files, on an agent other than its owner. */
typedef struct {
    char agent[MAX_NAME_BYTES + 1];
    uint64_t disk_id;
    bool is_in_sync;
} replica;

/* What is addressed, placed, replicated and moved; see base/partitions.h. */
typedef struct {
    char name[MAX_PARTITION_NAME_BYTES + 1];
    char agent[MAX_NAME_BYTES + 1]; /* the owner, which is always a member */
    uint64_t disk_id;               /* of the owner, when it became that */
    uint64_t epoch;                 /* from 1; rises with each change of owner */
    endpoints tcp, ipc;             /* follow from the owner's */
    /* The stream in which it keeps its rejected rows. For the first partition that is
     * weir.rejected. Each other has its own, named weir.rejected_NAME, which the first copies in.
     * No two partitions ever have the same, even under one name. */
    uint64_t rejected_id;
    replica replicas[MAX_REPLICAS];
    uint32_t replica_count;
    /* Rises when a replica is added or removed, and when the owner says which are in sync. */
    uint64_t revision;
    bool needs_replica;                 /* nothing may be acknowledged unless one is in sync */
    char moving_to[MAX_NAME_BYTES + 1]; /* the agent that is to own it; or empty */
} partition_entry;

typedef struct {
    uint64_t cluster_id; /* 0 until an agent has heard from the broker */
    uint64_t version;
    uint64_t next_id;
    VECTOR(relation *) relations;       /* by rising id */
    VECTOR(member) members;             /* in the order they first joined */
    VECTOR(partition_entry) partitions; /* in the order they were made */
    user_list users;
} catalog;

/* Version 0, with the system relations; weir.rejected has no owner yet. */
catalog *catalog_new(void);
/* Shares the relations. */
catalog *catalog_copy(const catalog *self);
void catalog_destroy(catalog **self);

/* These return NULL if there is none. What is hidden is only found by its id. */
const relation *catalog_find(const catalog *self, const char *name);
const relation *catalog_find_routine(const catalog *self, relation_kind kind, const char *name);
const relation *catalog_find_id(const catalog *self, uint64_t id);
/* Where in `relations` an id is that the catalog has. */
size_t catalog_place(const catalog *self, uint64_t id);
/* The topic that subscribers of a relation follow: its own, or a RHYTHM view's timeline. */
const relation *catalog_followed(const catalog *self, const relation *named);
const member *catalog_find_member(const catalog *self, const char *name);

/* The same as the first two, with an error that suggests a near name. */
const relation *catalog_require(const catalog *self, const char *name, error *err);
const relation *catalog_require_routine(const catalog *self, relation_kind kind, const char *name,
                                        error *err);
/* Fails for a window, in words for whoever is not its procedure. */
bool catalog_check_public(const relation *named, error *err);

/* Takes the caller's reference, and replaces any relation with the same id. */
void catalog_put(catalog *self, relation *definition);
void catalog_remove(catalog *self, uint64_t id);
/* Adds or updates a member. A new one gets a partition of its name, unless there is one. */
void catalog_put_member(catalog *self, const member *joined);
