/* A view that runs in this partition: its pipeline, and its place in each input.
 *
 * Each stream input has its own position, and takes exactly the batch that starts there. So a view
 * that is new, or had to wait, reads the past at its own pace and then falls in with the others. */
#pragma once

#include "agent/operators/pipeline.h"
#include "agent/runtime/topic.h"

typedef struct partition partition;
typedef struct view view;
typedef struct mirror_gate mirror_gate;
typedef struct trigger trigger;

struct view_input {
    view *owner;
    uint32_t number;
    topic *source;
    input_mode mode;
    const schema *fields;
    mirror_gate *gate;       /* or NULL */
    topic_position position; /* of a stream; `seq` is 0 until its owner has said where to start */
    int64_t watermark_us;
    int64_t arrival_us; /* of its last event, or of the view's start */
    bool has_feed;      /* one stood at its position in the last step */
    bool was_idle;      /* its watermark is ahead of its stream's */
};

struct view {
    uint64_t id;
    partition *home;
    topic *output;    /* NULL if it feeds a trigger */
    trigger *trigger; /* or NULL */
    VECTOR(view_input) inputs;
    bool started;   /* its tables were loaded, and it has read their rows */
    bool is_paused; /* for its memory: it takes no events */
    size_t measured_bytes;
    bool has_failed;
    error failure;
    uint64_t missed_events;
    bool keeps_rejected; /* false downstream of weir.rejected, where that would never end */

    relation *definition; /* as it was planned */
    arena *memory;
    const plan *plan;
    pipeline *pipeline; /* NULL in a forwarder, for a trigger, and if planning failed */
};

/* The partition must have the topics of all its inputs. */
view *view_new(partition *home, topic *output);
/* Copies another agent's rejected rows into weir.rejected. It goes by the source's id. */
view *view_new_forwarder(partition *home, topic *source, topic *output);
/* Takes the rows of a trigger's source for it. It goes by the trigger's id. */
view *view_new_for_trigger(partition *home, const relation *definition);
void view_destroy(view **self);

/* Whether every table that it reads is loaded, live and not catching up (promise 7). */
bool view_has_tables(const view *self);
bool view_is_running(const view *self);
/* Whether this stream input would take the batch that starts at `place`. */
bool view_input_is_at(const view_input *self, topic_position place);

/* When view_tick() has work, or TIME_MAX. */
int64_t view_wake_time(const view *self);

/* These run in the open commit. */
void view_start(view *self);
void view_push(view_input *input, const batch *rows);
void view_tick(view *self, int64_t now_us);
void view_close_windows(view *self);
/* Moves the watermark of an input whose stream is quiet. */
void view_skip_idle(view_input *input, int64_t watermark_us);

void view_save(const view *self, state_writer *out);
void view_load(view *self, state_reader *in);
