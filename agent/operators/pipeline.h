/* A plan, running. Batches are pushed in at its inputs, and results come out through the host.
 *
 * A pipeline does no I/O and reads no clock, so the same pushes always leave the same state. A
 * batch that comes out points only into the pushed batch and the arena of that call, so it stays
 * valid for as long as those do, whatever is pushed or written meanwhile. */
#pragma once

#include "cached_table/history/history.h"
#include "sql/plan/plan.h"
#include "topics/state_file.h"

typedef struct pipeline pipeline;
typedef struct lookup_layer lookup_layer;

/* What an input is bound to, where nothing is pushed. */
typedef struct {
    ctable *table;                   /* INPUT_LOOKUP */
    const ctable_snapshot *snapshot; /* INPUT_LOOKUP; NULL to see the newest rows */
    history *history;                /* in place of those two, for a timeline */
    const history_snapshot *versions;
    lookup_layer *layer;  /* or NULL; see lookup_layer.h */
    int64_t watermark_us; /* INPUT_WATERMARK */
} input_binding;

typedef struct {
    void *context;
    /* Takes some rows, never none, in the root's schema. Their header's watermark is one that holds
     * after them. Returns false, with the error, to stop the pipeline for good. */
    bool (*emit)(void *context, const batch *rows, error *err);
    /* Takes a row that was late or failed an expression; the rest go on. If this is NULL, such a
     * failure stops the pipeline, as a pull query wants, and late rows are only counted. */
    void (*reject)(void *context, const batch *rows, uint32_t row, const char *reason);
} pipeline_host;

/* One call's surroundings. */
typedef struct {
    arena *memory;
    int64_t now_us;
    error *err;
} pipeline_call;

/* `bindings` has an entry for each input. The plan must outlive the pipeline. */
pipeline *pipeline_new(const plan *source, const input_binding *bindings, pipeline_host host);
void pipeline_destroy(pipeline **self);

/* Once, before the first push, and not after a load: gives what needs no input, such as VALUES, or
 * a continuous count(*) of nothing. */
bool pipeline_start(pipeline *self, pipeline_call call);
/* Takes a batch in that input's schema, of any size. An empty one moves the watermark. */
bool pipeline_push(pipeline *self, uint32_t input, const batch *rows, pipeline_call call);
/* In a finite plan: this pushed input has no more rows. */
bool pipeline_end_input(pipeline *self, uint32_t input, pipeline_call call);

/* A finite plan gives large results, of a sort or a join, a batch or so at a time. While it has
 * output pending, call pipeline_resume() and push nothing; the arena may be reset between calls. A
 * continuous plan never has output pending. */
bool pipeline_is_pending(const pipeline *self);
bool pipeline_resume(pipeline *self, pipeline_call call);
/* Whether nothing more can come out: all inputs have ended, or a LIMIT is reached. */
bool pipeline_is_done(const pipeline *self);

/* The clock of a continuous plan is the time of arrival. A pushed batch arrived at its header's
 * commit time, and a tick says that all that arrived before `now_us` has been pushed. So time-outs
 * come out the same live, in a backfill and in a replay. A push to a plan with one pushed input
 * first ticks to its batch's arrival. The host ticks once the clock reaches the wake time, which is
 * TIME_MAX if no operator waits for the clock. */
int64_t pipeline_wake_time(const pipeline *self);
bool pipeline_tick(pipeline *self, int64_t now_us, pipeline_call call);

/* Gives the open windows that no watermark closes: those that go by slack, count or arrival. */
bool pipeline_close_windows(pipeline *self, pipeline_call call);

/* The output's watermark after all that was pushed. */
int64_t pipeline_watermark(const pipeline *self);

typedef struct {
    uint64_t late_events;      /* missed at least one of their windows */
    uint64_t unmatched_events; /* found no row in a look-up */
    uint64_t failed_events;    /* failed an expression */
    size_t state_bytes;
} pipeline_stats;

pipeline_stats pipeline_statistics(const pipeline *self);
/* How many rows a node has given. */
uint64_t pipeline_node_rows(const pipeline *self, const plan_node *node);
/* Appends that for EXPLAIN ANALYZE, and how many pairs a join has tried; nothing for a node that it
 * does not run. */
void pipeline_describe_node(const pipeline *self, const plan_node *node, buffer *line);

/* All the state of a continuous plan, counters included, in a form that does not depend on the
 * layout in memory. A failure is left in the writer or reader. */
void pipeline_save(const pipeline *self, state_writer *out);
void pipeline_load(pipeline *self, state_reader *in);
