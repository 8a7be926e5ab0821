/* What a partition knows of one topic: its own, or another agent's that its views read. */
#pragma once

#include <czmq.h>

#include "agent/runtime/unlogged.h"
#include "cached_table/history/history.h"
#include "topics/mirror_steps.h"
#include "topics/state_file.h"
#include "topics/subscriber.h"

typedef struct topic topic;
typedef struct view_input view_input;
typedef struct analysis analysis;
typedef struct expiry expiry;
typedef struct event_index event_index;

typedef struct {
    uint64_t next_seq;
    uint32_t epoch; /* the topic's, when it last took events from this producer */
    uint64_t first_commit;
    int64_t first_time_us;
    int64_t last_time_us;
    bool has_digest;
    uint64_t digest;
} producer_mark;

/* A view, on any agent, that reads this stream; or a sink that reads this stream or CTable. */
typedef struct {
    uint64_t view_id;
    uint64_t start_seq;
    uint64_t needed_seq; /* retention stops here */
} dependant;

struct topic {
    relation *definition;
    bool owned;
    ctable *table; /* NULL for a stream and an owned timeline; the cached copy if it is not owned */

    /* The next event. For a cached copy `seq` is 0 until it is loaded, and for another agent's
     * stream it is unused: each view has its own place. */
    topic_position head;
    bool is_catching_up; /* a cached copy that is known to lag, so that joins wait for it */

    /* The rest is for owned topics. */
    uint64_t first_seq; /* the oldest retained event */
    int64_t watermark_us;
    int64_t newest_event_us;
    int64_t arrival_us;  /* of the last event, since the agent started */
    int64_t idled_at_us; /* when silence last moved the watermark */
    event_index *events; /* of a stream */
    expiry *expiry;      /* of a table with a ttl */
    unlogged derived;    /* what a dataflow with weak recovery has written */
    uint64_t bytes, rejected_events;
    VECTOR(uint64_t) epoch_ends; /* the head's `seq` when epoch i + 1 ended */
    uint32_t last_broken_epoch;  /* that ended in a loss, and not in a restore; or 0 */
    VECTOR(dependant) dependants;
    zhashx_t *producers;      /* name to producer_mark */
    zhashx_t *bookmarks;      /* name to topic_position */
    mirror_standing standing; /* of a mirror; the topic owns its texts */
    /* A mirror has all changes up to this valid time. TIME_MIN until it has been live. */
    int64_t reached_us;
    /* The commit of the last ERASE, until every agent has purged its files; or 0. */
    uint64_t erased_in_commit;

    /* Of a timeline: see timeline.h. */
    history *history;
    int64_t current_us;     /* the table has the rows that are valid at this time */
    int64_t next_change_us; /* and until this one at least */
    int64_t system_time_us; /* of the commit that last opened it */
    int64_t upkeep_at_us;   /* after a failure, when to try again */
    arena *memory;

    /* Derived from the catalog, and never stored. */
    topic *timeline, *current; /* an owned CTable with history and its timeline name each other */
    VECTOR(view_input *) consumers;
    VECTOR(analysis *) listeners;
    VECTOR(topic *) bounded; /* those that may lack room, of itself and all that it leads to */
    bool row_at_a_time;      /* see feedback.h */
    /* Views lead from it to something that must see each transaction before the next one runs. */
    bool is_watched;
    bool is_followed; /* by more than the triggers here, so that it is always logged */
    uint64_t written_in_commit;
    uint64_t closed_in_commit;
    uint64_t atomic_group; /* of its last batch; see commit_group_events() */
};

static inline bool topic_is_table(const topic *self)
{
    return self->definition->kind == RELATION_CTABLE;
}

/* The topic that users know: for a timeline, its table. */
static inline const topic *topic_as_named(const topic *self)
{
    return self->current ? self->current : self;
}

topic *topic_new(const relation *definition, bool owned);
void topic_destroy(topic **self);
/* A ttl that is new counts from `now_us`. A mirror whose key changes is emptied, and is loading. */
void topic_redefine(topic *self, const relation *definition, int64_t now_us);
/* `is_broken` if events or rows of the epoch that ends may be lost. */
void topic_begin_epoch(topic *self, bool is_broken);
/* Moves an owned topic past a batch of its own. */
void topic_advance(topic *self, const batch *rows, arena *memory);

/* NULL if the topic has none of that name. */
producer_mark *topic_producer(const topic *self, const char *name);
const topic_position *topic_bookmark(const topic *self, const char *name);
dependant *topic_dependant(const topic *self, uint64_t view_id);

producer_mark *topic_add_producer(topic *self, const char *name);
void topic_set_bookmark(topic *self, const char *name, topic_position place);
void topic_set_standing(topic *self, mirror_standing standing);
/* Drops the producers that named themselves with a `~` and were last heard before `time_us`. */
void topic_forget_producers(topic *self, int64_t time_us);

/* For a source stream with a watermark: moves it over these rows, and marks those behind it.
 * Returns how many are. */
uint32_t topic_stamp_watermark(topic *self, batch *rows, arena *memory);

/* All but the table's rows, the history's versions and the unlogged frames. */
void topic_save(const topic *self, state_writer *out);
void topic_load(topic *self, state_reader *in);
