/* The tables and streams, as a procedure's transaction reads and writes them.
 *
 * Most run *in place*, inside the partition's open commit. Nothing else runs meanwhile, so they
 * need no snapshot and cannot conflict: they write the tables themselves, and an abort writes the
 * old rows back. What they change gathers in a *draft* for each topic, over many transactions,
 * until store_flush() appends it. So a commit logs one batch a topic, and not one a statement.
 *
 * The others run *within* an ordinary transaction (runtime/transaction): a CALL after BEGIN, and
 * whatever uses a history or retained events, which can only be read between commits. */
#pragma once

#include "agent/runtime/transaction/transaction.h"
#include "base/row_buffer.h"

/* A topic's changes or events that have yet to be appended. */
typedef struct {
    topic *target;
    row_buffer rows;
    uint32_t settled;          /* those before this are of transactions that have committed */
    VECTOR(row_range) batches; /* the atomic batches of more than one event */
} draft;

typedef struct {
    transaction *within; /* NULL to run in place */
    int64_t now_us;
    int64_t started_us,
        time_limit_us;  /* on the steady clock; with 0 there is no limit of any kind */
    bool is_repeatable; /* it may be run again, on the same rows in other places in memory */
    bool is_trigger;
    bool follows_rejected; /* so that it must add nothing to weir.rejected */
} store_rules;

/* One write of the running transaction. */
typedef struct {
    draft *to;
    uint32_t first;       /* of its rows in the draft */
    size_t within_writes; /* how many came before it */
    const char *late_row; /* if it is none, but a row that came too late for a window */
} store_write_mark;

typedef struct {
    partition *home;
    store_rules rules;
    const batch *fired_by; /* what the name of a stream stands for */
    bool is_exhausted;     /* it has passed a limit, which no handler may catch */
    uint32_t work;         /* since the limits were last checked */

    VECTOR(draft *) drafts;
    VECTOR(store_write_mark) writes;
    arena *memory;  /* until the transaction ends */
    arena *scratch; /* for a pipeline's calls */
} store;

store *store_new(partition *home);
/* Not before all is flushed. It must go before any topic does. */
void store_destroy(store **self);
draft *store_draft(store *self, topic *target);

void store_begin(store *self, store_rules rules);
bool store_check_limits(store *self, error *err);

/* For each piece of work, however small. */
static inline bool store_may_go_on(store *self, error *err)
{
    enum { WORK_PER_CHECK = 64 };
    return ++self->work < WORK_PER_CHECK || store_check_limits(self, err);
}

/* The rows of a write's plan. One that fails may be half done, and must be undone. */
bool store_write(store *self, draft *to, const write_plan *how, bool is_insert, batch_list rows,
                 arena *memory, write_outcome *outcome, error *err);
/* Notes a row of a window as rejected, if the transaction commits. */
void store_reject_late(store *self, draft *window, const batch *rows, uint32_t row);
/* Takes back all but the first `writes` of the transaction. */
void store_undo(store *self, size_t writes);

typedef void draft_handler(void *context, const draft *written, row_range added);

/* The transaction has committed. Tells `on_added`, unless that is NULL, of each topic that it
 * wrote, and returns whether any of those `is_watched`. */
bool store_settle(store *self, draft_handler *on_added, void *context);
/* Appends all that is settled, in the open commit. Without `is_logged`, the topics that nobody
 * follows stay out of the log. */
void store_flush(store *self, bool is_logged);
/* Drops it instead, as an ordinary transaction has its own copy. */
void store_forget(store *self);
uint64_t store_settled_rows(const store *self);
