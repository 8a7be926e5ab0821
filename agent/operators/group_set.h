/* Groups with their accumulators: all the state of an aggregate, or of one of its windows. */
#pragma once

#include "agent/operators/accumulator.h"

#define NO_ARGUMENT UINT32_MAX

typedef struct {
    accumulator accumulator;
    uint32_t argument;      /* the column of the evaluated rows, or NO_ARGUMENT */
    bool distinct;          /* false where that makes no difference */
    schema distinct_fields; /* the keys, then the argument */
} group_call;

/* What the sets of one aggregate have in common. Evaluated rows begin with the keys. */
typedef struct {
    schema keys;
    group_call *calls;
    uint32_t call_count;
    bool retracts;
    bool keeps_empty; /* a group stays when it has no rows */
    size_t *meter;
} group_spec;

void group_call_init(group_call *self, const group_spec *spec, const aggregate_call *call,
                     uint32_t argument, arena *lasting);
/* Whether group_set_merge() can be used. */
bool group_spec_merges(const group_spec *self);

typedef struct {
    const group_spec *spec;
    key_table table;
    uint32_t first_array;  /* an array for each call; then, if the input retracts, of row counts */
    key_table *distinct[]; /* for each call, how often each group has each value; or NULL */
} group_set;

group_set *group_set_new(const group_spec *spec);
void group_set_destroy(group_set **self);

static inline uint32_t group_set_count(const group_set *self)
{
    return key_table_count(&self->table);
}

/* The next three in one. */
void group_set_add(group_set *self, const batch *evaluated, arena *memory);
uint32_t *group_set_resolve(group_set *self, const batch *evaluated, arena *memory);
void group_set_accumulate(group_set *self, const batch *evaluated, const uint32_t *groups,
                          arena *memory);
/* Of the listed groups, which are distinct. Overwrites the list, and renumbers other groups. */
void group_set_remove_empty(group_set *self, uint32_t *groups, uint32_t count);

/* Whether all its rows were deleted, so that it is to go. */
bool group_set_is_empty(const group_set *self, uint32_t group);

/* New groups come after the present ones, in the order of `other`. */
void group_set_merge(group_set *self, const group_set *other, arena *memory);

/* Fills `out` with a column for each call, as accumulator_results() gives it. */
void group_set_results(group_set *self, const uint32_t *groups, uint32_t count, column *out,
                       evaluation *outcome);

void group_set_save(const group_set *self, state_writer *out);
/* Into a new set. */
void group_set_load(group_set *self, state_reader *in);
