/* What the parts of an analysis share. Private to this folder. */
#pragma once

#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/rhythm/extent.h"
#include "agent/runtime/rhythm/reach.h"

#define NO_IMPORT TIME_MIN

typedef struct {
    uint64_t first_seq; /* 0 if the round has heard nothing of this input */
    int64_t system_time_us;
} round_input;

typedef struct {
    uint64_t cause;    /* the commit of the write that led to it, through any other analyses */
    uint64_t commit;   /* in which it last heard something */
    int64_t import_us; /* the system time that its results are to have, or NO_IMPORT */
    bool is_first;     /* it looks at all the facts that there are */
    uint64_t events;
    extent facts;
    round_input *inputs;
    span_set *touched; /* for each input, valid times */
} analysis_round;

typedef struct round_work round_work;

struct analysis {
    partition *home;
    relation *definition; /* as it was planned */
    topic *output;
    VECTOR(topic *) inputs;
    ruler marks;
    bool reads_periods;
    bool has_failed;
    error failure;

    /* These are stored. */
    int64_t *read_as_of_us; /* for each input, the system time that the last round began with */
    span_set covered;       /* the intervals that it has, but for those of the running round */
    int64_t open_versions;
    VECTOR(analysis_round) rounds;
    bool is_running;    /* the first round has begun, and hears no more */
    int64_t present_us; /* when it began */
    span_set done;      /* what it has stored */
    span_set failed;
    char trouble[sizeof((error *)NULL)->message];
    uint64_t computed;
    reach *reads;

    round_work *work; /* NULL until the running round is taken up */
};

analysis_round *analysis_add_round(analysis *self, uint64_t cause, int64_t import_us);
void analysis_drop_round(analysis *self);

/* These write a note in the open commit, and apply it. */
void analysis_note_begin(analysis *self);
void analysis_note_progress(analysis *self, const span_set *done, const span_set *failed,
                            const char *trouble);
void analysis_note_end(analysis *self, const span_set *covered, int64_t open_versions);

void round_work_destroy(round_work **self);
uint64_t round_work_pending(const round_work *self);
size_t round_work_bytes(const round_work *self);
