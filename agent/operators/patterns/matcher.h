/* Searches one partition for matches, a row at a time.
 *
 * A search runs the pattern's program depth first from the first row that it holds, so the first
 * match that it finds is the preferred one. Where it needs a row that has not come, it stops, and
 * goes on from there when it gets one or learns that none can fit. */
#pragma once

#include "agent/operators/operator.h"
#include "agent/operators/patterns/match_rows.h"

/* The rows that one partition holds for a match that is not settled. */
#define MAX_MATCH_ROWS 1000000
/* The instructions that one row or time-out may cost. It also bounds the branches left to try. */
#define MAX_MATCH_STEPS 10000000

typedef struct {
    uint32_t instruction, at;
} search_point;

/* All zeros is a search that holds nothing. It may be moved in memory. */
typedef struct {
    char *records;
    uint32_t first, count, capacity; /* it holds `count` records from `first` */
    search_point now;
    search_point *untried; /* a stack */
    uint32_t untried_count, untried_capacity;
    uint32_t tallied;    /* how many rows have tallies that are up to date */
    bool cut_short;      /* WITHIN ended a path, which from a later start might go on */
    uint64_t tried_next; /* `tried`, for the row to come */
    int64_t matches;
} search;

typedef struct {
    void *context;
    /* Takes the first `length` rows as a match. */
    bool (*found)(void *context, const match_rows *rows, uint32_t length);
    /* Takes a row at which something failed. False stops the search, and the pipeline. */
    bool (*failed)(void *context, const match_row *row, const error *cause);
} matcher_host;

typedef struct variable_test variable_test;

/* What the searches of one stage share. */
typedef struct {
    const recognition *settings;
    stage *owner;
    matcher_host host;
    record_layout layout;
    reference_list tallied; /* what a record's tallies are of */
    variable_test *tests;   /* for each variable */
    arena *scratch;
} matcher;

/* `wide` is the schema of the operands and the lags. */
void matcher_init(matcher *self, stage *owner, const schema *wide, matcher_host host);
void matcher_release(matcher *self);

void search_release(const matcher *self, search *state);

static inline match_row *search_row(const matcher *self, const search *state, uint32_t at)
{
    return (match_row *)(state->records + (size_t)(state->first + at) * self->layout.bytes);
}

/* The time from which a row cannot be in a match with the first that is held. */
static inline int64_t search_deadline(const matcher *self, const search *state)
{
    int64_t deadline_us;
    return __builtin_add_overflow(search_row(self, state, 0)->time_us, self->settings->within_us,
                                  &deadline_us)
               ? TIME_MAX
               : deadline_us;
}

/* Adds a row, whose header the caller fills in but for `tried`. It must be before the deadline. */
match_row *search_append(const matcher *self, search *state, const column *wide, uint32_t row);
void search_push_untried(const matcher *self, search *state, search_point point);

/* Goes as far as it can, knowing that no row will come with a time before `now_us` and, if
 * `ended`, none at all. False if the host stops it. */
bool search_run(matcher *self, search *state, int64_t now_us, bool ended);

void searches_save(const matcher *self, const search *searches, uint32_t count, state_writer *out,
                   arena *memory);
void searches_load(const matcher *self, search *searches, uint32_t count, state_reader *in,
                   arena *memory);
