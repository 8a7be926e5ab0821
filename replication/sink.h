/* What all sinks share: following the input's shards from the position that the target has kept,
 * choosing when to commit, holding retention back, and answering FLUSH. See docs/sinks.md.
 *
 * A target commits rows together with the position after them, and drops what is uncommitted when
 * it is closed. That alone makes a sink exactly once. */
#pragma once

#include "replication/connector.h"
#include "topics/subscriber_set.h"

extern const connector_kind postgres_sink, files_sink;

typedef struct {
    position_set position; /* of the last commit; `count` is 0 if there is none to go on from */
    int64_t patience_us;   /* for how long rows may stay uncommitted */
    bool is_eager;         /* commits whenever it has caught up */
} sink_terms;

/* After a failure, a target is only closed. */
typedef struct {
    void *(*open)(connector *owner, sink_terms *terms, error *err);
    void (*close)(void *target);
    /* What is written from now to the next commit is all the rows of a CTable. */
    bool (*replace)(void *target, error *err);
    bool (*write)(void *target, const batch *rows, error *err);
    /* Whether it has as much as one commit should hold. */
    bool (*is_full)(const void *target);
    bool (*commit)(void *target, const position_set *next, error *err);
    /* Before each wait: fails if the target has gone, and gives what would tell. May be NULL. */
    bool (*watch)(void *target, struct pollfd *descriptor, error *err);
} sink_target;

/* A connector_kind's `run`. */
bool sink_run(connector *owner, const sink_target *kind, error *err);

/* The input as it was when the sink was created, which fixes the columns that it writes. */
const relation *sink_input(const connector *owner);
/* Names the sink among those of all clusters, for ever. Digits, letters and a hyphen. */
const char *sink_identity(const connector *owner, arena *memory);
