/* A query that a client asked for: a plan running over feeds, as fast as its rows are taken.
 *
 * It works in slices on the partition's thread, reading snapshots and the log, so it never blocks
 * writers and needs no queue. Nothing of it is logged. */
#pragma once

#include "agent/runtime/peers.h"

typedef struct query query;

typedef enum {
    QUERY_READY,
    QUERY_WAITING, /* ask again at query_deadline(), or after a commit */
    QUERY_DONE,
    QUERY_FAILED,
} query_status;

/* The latest system time that the plan asks for, which must be past before it runs; or TIME_MIN. */
int64_t query_earliest_time(const plan *source);

/* Takes its snapshots of this partition's tables now, which is at timelines_now(). The plan must
 * outlive the query. */
query *query_new(partition *home, const peers *cluster, const plan *source, error *err);

/* Gives a finite plan some of its inputs, in place of the relations. Its functions set the deadline
 * when they give QUERY_WAITING. */
typedef struct query_supplier query_supplier;

struct query_supplier {
    int64_t now_us; /* what now() is */
    bool (*supplies)(const query_supplier *self, uint32_t input);
    /* For an input that is probed. May be NULL if it supplies none such. */
    input_binding (*bind)(query_supplier *self, uint32_t input);
    /* For query_settle(); a reply from another agent ends its wait. May be NULL. */
    query_status (*settle)(query_supplier *self, error *err);
    /* One piece of what must be done before the plan runs, or QUERY_DONE. May be NULL. */
    query_status (*prepare)(query_supplier *self, int64_t *deadline_us, error *err);
    /* Each input is read to its end before the next. Rows are valid until the next call. */
    query_status (*next)(query_supplier *self, uint32_t input, const batch **rows,
                         int64_t *deadline_us, error *err);
    /* For query_keep_alive(). May be NULL. */
    void (*keep_alive)(query_supplier *self);
    void (*destroy)(query_supplier *self);
};

/* Takes the supplier, even if it fails. */
query *query_new_supplied(partition *home, const peers *cluster, const plan *source,
                          query_supplier *supplier, error *err);

/* The finite plans that make one statement's answer, wherever they run. All read the unsharded
 * tables of a partition as of one commit. */
typedef struct {
    uint64_t id; /* random */
    VECTOR(const plan *) plans;
    size_t own; /* the one whose inputs stand for those of the query at hand */
} query_company;

/* The same as one of a company, which it borrows. The supplier may be NULL. */
query *query_new_among(partition *home, const peers *cluster, const plan *source,
                       query_supplier *supplier, const query_company *company, error *err);
/* Sets what now() is, before any rows are taken. */
void query_set_time(query *self, int64_t now_us);
/* To be called now and then, so that what it has yet to read elsewhere does not expire. */
void query_keep_alive(query *self);
void query_destroy(query **self);

/* QUERY_READY once the other agents' inputs have their snapshots and starting points too. */
query_status query_settle(query *self, error *err);
/* With QUERY_READY, some rows, valid until the next call. */
query_status query_next(query *self, const batch **rows, error *err);
int64_t query_deadline(const query *self);

/* For EXPLAIN ANALYZE. */
void query_describe_node(const query *self, const plan_node *node, buffer *line);
