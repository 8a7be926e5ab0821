/* SUPPOSE (write; ...) SELECT: which work must be done, and in what order, before the query can see
 * its tables as those writes would leave them. No plan in it probes a table. */
#pragma once

#include "sql/plan/planner.h"

typedef enum {
    SUPPOSED_WRITE,
    SUPPOSED_VIEW,   /* its rows are computed again, all of them */
    SUPPOSED_RHYTHM, /* the intervals that the earlier steps touch are */
} supposed_kind;

typedef struct {
    supposed_kind kind;
    const relation *target;
    const plan *rows;        /* NULL for a rhythm; see plan_view_supposed() */
    const write_plan *write; /* NULL for a view */
    bool is_insert;
} supposed_step;

/* What was believed at one system time, which is also now() for the steps that change it. */
typedef struct {
    int64_t time_us;
    VECTOR(supposed_step) steps;
} situation_plan;

#define NO_SITUATION UINT32_MAX

typedef struct {
    const plan *query;
    int64_t now_us;
    VECTOR(situation_plan) situations;
    uint32_t *situation_of; /* for each input of the query; NO_SITUATION if no write reaches it */
    /* Has only `inputs`, those of the steps and then the query's, and `named_ids`. */
    plan reads;
} supposed_plan;

supposed_plan *plan_supposition(const statement *query, const catalog *relations, parameters given,
                                arena *memory, error *err);

/* The table of a timeline, or else the relation's own. */
static inline uint64_t supposed_table_id(const relation *read)
{
    return read->timeline_of ? read->timeline_of : read->id;
}
