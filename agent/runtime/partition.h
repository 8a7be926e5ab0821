/* A partition: topics and views under one thread, one log and one commit counter.
 *
 * Its state changes only in commits (commit.h), and each commit is logged, so the last checkpoint
 * and the log after it rebuild the state exactly. Commits take effect in memory at once. The caller
 * lets nothing that it read leave the process until partition_flush() has made them durable, which
 * is how many commits share one fsync (promise 1).
 *
 * The fields are for agent/runtime to change, and for the gateway to read. */
#pragma once

#include "agent/replicas/shipper.h"
#include "agent/runtime/roster.h"
#include "agent/runtime/view.h"
#include "base/limits.h"
#include "base/partitions.h"
#include "base/spool.h"
#include "topics/commit_log.h"
#include "topics/message.h"
#include "topics/publisher.h"

/* The broker hands a partition over well within this time of its heir being in sync. */
#define HANDOVER_US SECOND_US

typedef struct open_commit open_commit;
typedef struct checkpointer checkpointer;
typedef struct dataflows dataflows;

/* Whether a catalog may lack changes: the broker has yet to answer, or cannot be reached. */
typedef enum { BROKER_HEARD, BROKER_ASKED, BROKER_LOST } broker_contact;

typedef struct {
    const char *name;
    const char *agent; /* that runs it; this text must outlast it */
    const char *directory;
    uint64_t segment_bytes;
    uint64_t checkpoint_bytes;
    size_t recent_bytes; /* see history_options */
    limits limits;
    const partition_entry *entry; /* that gives it to this agent; NULL if there is none yet */
} partition_options;

/* How far the mirrors of a source have come in its change log. */
typedef struct {
    uint64_t source_id;
    buffer position;
    bool has_news; /* since the last flush */
} source_mark;

struct partition {
    const platform *host;
    char *name;
    const char *agent;
    char *directory;
    partition_options options;
    uint64_t disk_id; /* drawn when it was first opened, and moves with its files */
    disk *storage;    /* the machine's, for the lock */
    disk_file *lock;
    commit_log *log;
    shipper *copies; /* sees all that is written through `host` */

    catalog *catalog;
    VECTOR(topic *) topics;      /* by rising id */
    VECTOR(view *) views;        /* the same */
    VECTOR(analysis *) analyses; /* the RHYTHM views, which are not among those */
    dataflows *flows;            /* runs the triggers, each of which has one of `views` */
    VECTOR(source_mark) sources;
    roster roster;

    uint64_t commit;
    int64_t commit_time_us;
    /* Of the open commit: its time, unless a publisher gave an earlier one. */
    int64_t system_time_us;
    open_commit *open;
    arena *scratch; /* for one batch on its way through the views */
    /* Of that batch's first row, and of the next batch's; see agent/procedures/inbox.h. */
    uint64_t wave, next_wave;

    publisher *outlets; /* NULL until the agent has bound them */
    bool replaying;
    bool is_loading; /* a checkpoint */
    bool needs_sync;
    bool is_confirmed; /* the last flush, by the replicas, if there are any */
    uint64_t flushed_commit;
    log_position synced_position;
    /* The last that changed the catalog, or whether some table can be read. */
    uint64_t reshaped_in_commit;
    interlude on_pause;
    /* Set while look-ups are served in the middle of other work; see partition_pause(). */
    bool is_interrupted;
    bool has_dropped_history; /* since the last checkpoint began */
    uint64_t logged_bytes;    /* the same */
    checkpointer *checkpoints;
    int64_t next_retention_us;
    int64_t intake_paused_until_us; /* for a backup; see agent/gateway/backups.h */
    int64_t opened_at_us;
    size_t memory_bytes; /* of its tables and views, as of `measured_commit` */
    uint64_t measured_commit;
    size_t others_bytes;   /* the same of the agent's other partitions, as last heard */
    size_t buffered_bytes; /* by its open transactions */

    /* Once its heir is in sync, it expects to hand over by this time; else 0. */
    int64_t handover_until_us;
    broker_contact broker_contact;
    bool is_placed; /* `catalog` has this agent run it */
    /* While `catalog` has it move, every commit is synced, so that a move loses nothing even of the
     * topics that are not durable. */
    bool is_moving;

    bool has_stopped;         /* by damage or a failed write; it then does nothing more */
    bool is_withheld;         /* for want of replicas, or since one is to take over */
    error failure, hindrance; /* why, for each of those */
};

/* Recovers what the directory holds, or starts an empty partition there. */
partition *partition_open(const platform *host, const partition_options *options, error *err);
void partition_destroy(partition **self);

/* NULL if there is none. */
topic *partition_topic(const partition *self, uint64_t id);
view *partition_view(const partition *self, uint64_t id);
bool partition_owns(const partition *self, const relation *definition);
/* For what may be too large for memory. */
spool partition_spool(const partition *self);

/* Commits the changes that the broker sent. */
bool partition_change_catalog(partition *self, const msgpack_object *changes, error *err);
/* Makes the topics and views match a catalog, which it takes. For commits and recovery. */
void partition_adopt_catalog(partition *self, catalog *next);
/* Starts the new views whose tables can be read, each in a commit. */
void partition_start_views(partition *self);

/* Makes all commits durable here, and sets `is_confirmed` if they are so on the replicas too. Only
 * then does it publish their batches; until then it is to be called again. False if it has stopped.
 */
bool partition_flush(partition *self);
/* Why it answers no request, or NULL. */
static inline const error *partition_refusal(const partition *self)
{
    return self->is_withheld ? &self->hindrance : self->has_stopped ? &self->failure : NULL;
}

/* Whether all is flushed, and nothing is under way. */
static inline bool partition_is_at_rest(const partition *self)
{
    return self->flushed_commit == self->commit && !self->is_interrupted;
}

/* Lets look-ups of what is flushed go ahead of long work. They change nothing, so this may be
 * called anywhere but inside a call to a table, in a commit too. */
static inline void partition_pause(const partition *self)
{
    if (self->on_pause.call)
        self->on_pause.call(self->on_pause.context);
}

/* After a flush: retention, checkpoints and collection, a little at a time. Returns a deadline. */
int64_t partition_maintain(partition *self);
void partition_stop(partition *self, const error *cause);
