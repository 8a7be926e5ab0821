/* The definition of a stream or a CTable. Once it is in a catalog it does not change: ALTER makes
 * a new one with the same id. References are counted by one thread. */
#pragma once

#include "base/rhythm.h"
#include "base/schema.h"

/* Only the first two have a topic. A plain view is a query with a name. Sources and sinks, together
 * called connectors, are run by the replication agent. The last three, together called routines,
 * each have names of their own. */
typedef enum {
    RELATION_STREAM = 1,
    RELATION_CTABLE = 2,
    RELATION_PLAIN_VIEW = 3,
    RELATION_SOURCE = 4,
    RELATION_SINK = 5,
    RELATION_PROCEDURE = 6,
    RELATION_TRIGGER = 7,
    RELATION_DATAFLOW = 8,
} relation_kind;

/* Columns by their ids. */
typedef struct {
    uint32_t *ids;
    uint32_t count;
} column_list;

typedef struct {
    const char *name;
    column_list columns;
} index_definition;

/* A procedure's window is a CTable that only it may use. Two columns follow the user's; see
 * agent/procedures/window.c. */
typedef struct {
    int64_t size, slide; /* in rows or microseconds; 0 if this is no window */
    bool is_by_time;
    uint32_t time_column; /* 0 for the time of the transaction */
} window_options;

enum { WINDOW_HIDDEN_COLUMNS = 2 };

/* Counted from arrival. A CTable's retention bounds its past changes, never its rows. */
typedef struct {
    bool durable; /* false for durability = 'none', and for views that such a stream drives */
    bool multicast;
    int64_t retention_us;
    int64_t retention_bytes; /* 0 for no limit */
    int64_t replicas;        /* how many copies its partition is to have, the owner's included */
    int64_t max_future_us;
    int64_t allowed_lateness_us;
    int64_t ttl_us, idle_timeout_us; /* 0 for none */
    bool history;
    int64_t history_retention_us;                /* 0 for ever */
    uint32_t valid_from_column, valid_to_column; /* ids, or 0 */
    interval valid_for;                          /* all zero for none */
    rhythm rhythm; /* of a view that runs its query for each interval, and of its timeline */
    uint32_t batch_column; /* of a stream: neighbours that agree in it are one atomic batch; or 0 */
    window_options window;
} relation_options;

#define RELATION_DEFAULTS                                                                          \
    ((relation_options){.durable = true,                                                           \
                        .replicas = 1,                                                             \
                        .retention_us = 7 * DAY_US,                                                \
                        .max_future_us = 10 * MINUTE_US})

typedef struct {
    const char *name, *text;
} outside_option;

/* A mirror's option that counts its RESYNCs; missing before the first. */
#define OPTION_RESYNC "resync"

/* What a connector or a mirror stands for in another system. Strings are NULL where they do not
 * apply. Only that system's code in replication/ gives them a meaning. */
typedef struct {
    const char *system;  /* "postgres", "files"; a mirror has its source's */
    const char *address; /* fit to be shown */
    const char *secret;  /* the address as it was given; never sent to agents or clients */
    const char *schema_name, *table_name;
    VECTOR(outside_option) options; /* those of WITH that are not Weir's own */
    const char *memo;               /* what the system's code wants to remember, as text */
    /* Of a connector that was restored from a backup: the cluster whose slot or position it has
     * taken over, or 0; and whether it waits for ALTER ... CONNECTION instead. */
    uint64_t inherited_from;
    bool is_held;
} outside_link;

/* See base/sharding.h. All zeros in a relation that has nothing to do with shards. */
typedef struct {
    uint32_t count;    /* of the shards, in the whole and in each of them; else 0 */
    uint32_t number;   /* of a shard; in an exchange, of the shard that writes it */
    column_list key;   /* chooses a row's shard; empty in a view that does not give that key */
    const char *agent; /* that has all the shards; or NULL if they are spread */
    uint64_t whole_id; /* in a shard; in an exchange, its view's */
    uint32_t stage;    /* of the view that writes an exchange, from 1; else 0 */
} sharding;

typedef struct relation relation;

struct relation {
    uint64_t id;      /* the topic's id; a view's is greater than its inputs' */
    uint64_t version; /* of the catalog that last changed it */
    const char *name; /* with "weir." before it for a system relation */
    relation_kind kind;
    const char *partition; /* NULL for a system table, of which each partition has its own */
    relation_options options;

    schema schema;
    uint32_t schema_version;
    uint32_t next_column_id;

    /* CTables. With no key columns there is at most one row, unless the table is a bag: the
     * result of a view that has no key, in which equal rows may repeat. */
    column_list key;
    bool is_bag;
    VECTOR(index_definition) indexes;

    /* Streams that are not views. The column is 0 without a WATERMARK clause. */
    uint32_t watermark_column;
    int64_t watermark_delay_us;

    /* Views. The query is always planned against `inputs`, the relations it names as they were
     * when it was created, so that it means the same whatever is altered or renamed later. Those
     * copies have no `query` or `inputs` of their own, except in a stream or CTable view, which
     * holds all the plain views that it expands, whole, and the relations that those read. */
    const char *query; /* NULL if this is no view */
    bool since_now;
    VECTOR(relation *) inputs;

    /* A view that has or reads shards runs in parts. Each of those lists here the topics that it
     * takes, and has no `inputs` unless it is the view itself. */
    sharding sharding;
    VECTOR(uint64_t) source_ids;

    /* A CTable with history holds the rows that are valid now, and is followed in the catalog by
     * its timeline, which has the next id and `timeline_of` set. That is a CTable of the versions
     * that are believed now, over all of valid time: the table's columns, then _valid_from,
     * _valid_to and _system_from, keyed by the table's key and _valid_from. Its changes are the
     * revisions. Its owner keeps its rows in a history, and not in memory. Users never name it. */
    uint64_t timeline_of;

    /* A mirror is a CTable with the id of its source, whose `partition` it shares. A sink has one
     * of `inputs`, no query, and that input's `partition`. */
    uint64_t source_id;
    outside_link outside;

    /* A routine is kept as the statement that made it, and is planned against the catalog as it is.
     * Of the three only a trigger has a `partition`, and its source as its one input. */
    const char *statement;
    bool is_for_each_batch;

    uint32_t references;
    arena *memory; /* holds all of the above, apart from the inputs themselves */
};

/* Empty but for default options, with one reference. */
relation *relation_new(void);
/* A copy that may be changed. */
relation *relation_copy(const relation *self);
/* The same without a query or inputs, to be one of another's `inputs`. */
relation *relation_copy_alone(const relation *self);
relation *relation_retain(const relation *self);
void relation_release(relation **self);
/* Retains it until the arena is reset. */
const relation *relation_lend(const relation *self, arena *memory);

/* The timeline of a CTable with history, with one reference. */
relation *relation_timeline(const relation *table);

/* Whether the view reads that relation. */
bool relation_reads(const relation *self, uint64_t input_id);
/* Whether its own partition takes that topic's rows for it. Of a view in parts, only those do. */
bool relation_takes(const relation *self, uint64_t topic_id);
/* The ids of all that it takes, one by one, and then 0. */
uint64_t relation_taken(const relation *self, size_t at);
/* A timeline, a shard or an exchange: users never name it. */
bool relation_is_hidden(const relation *self);
bool relation_is_system(const relation *self);
bool relation_has_valid_for(const relation *self);
bool relation_has_rhythm(const relation *self);
bool relation_has_topic(const relation *self);
bool relation_is_connector(const relation *self);
bool relation_is_routine(const relation *self);
bool relation_is_window(const relation *self);
/* How many of its columns its user has made: all, but for a window's last two. */
uint32_t relation_shown_columns(const relation *self);
/* The text of that option in `outside`, or NULL. */
const char *relation_outside_option(const relation *self, const char *name);
/* For messages: "stream", "CTable", "plain view". */
const char *relation_kind_name(relation_kind kind);

outside_link outside_link_copy(const outside_link *link, arena *memory);
bool column_list_equal(column_list a, column_list b);
/* The place of that column in the list, or -1. */
int column_list_find(column_list list, uint32_t id);
