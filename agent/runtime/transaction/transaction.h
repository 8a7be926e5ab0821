/* A transaction on one partition. It knows nothing of requests or connections.
 *
 * It reads a snapshot with its own writes on top, and keeps those writes to itself, so it holds no
 * lock and nothing waits for it. At the end it looks through what was logged since it read. If none
 * of that touches what it read, all its reads would give the same now, so it is as if it ran whole
 * at this instant, and its writes are made in one commit. One that wrote nothing ran as of its
 * snapshot, and needs no check.
 *
 * All functions but one are for between the partition's commits. */
#pragma once

#include "agent/runtime/query.h"
#include "agent/runtime/writes.h"

#define SQLSTATE_SNAPSHOT_TOO_OLD "72000"

typedef struct transaction transaction;

typedef enum {
    SNAPSHOT_FOR_ALL,  /* one for all statements; every read is checked */
    SNAPSHOT_FOR_EACH, /* only what it changes, or reads for update, is checked */
} snapshot_rule;

/* `now_us` is what now() gives in it, or 0 for the time of its first statement. */
transaction *transaction_new(partition *home, const peers *cluster, snapshot_rule rule,
                             int64_t now_us);
/* Drops whatever was not committed. Its queries may go on. */
void transaction_destroy(transaction **self);

/* Numbers rise. Returns the time of the statement's snapshot, to plan it with. */
int64_t transaction_start_statement(transaction *self, uint64_t number);
/* Lets go of a snapshot that was the statement's alone. Its queries keep what they read. */
void transaction_end_statement(transaction *self);
/* What now() gives, once a statement has started. */
int64_t transaction_now(const transaction *self);
/* Of the statement that is under way. With a snapshot for each, it can be later than now(). */
int64_t transaction_snapshot_time(const transaction *self);
/* Gives the next statement a new snapshot. Earlier reads are still checked. */
void transaction_renew_snapshot(transaction *self);

/* A finite plan, over the snapshot and the writes so far. Relations of other agents are read as
 * they are, and not checked. */
query *transaction_query(transaction *self, const plan *source, bool is_for_update, error *err);

/* The same for a write's plan that reads its proposed rows as a batch. */
query *transaction_query_of_proposed(transaction *self, const plan *source, const batch *proposed,
                                     error *err);
/* The same for a procedure, where `fired_by` is what the plan reads as a batch. Its reads are
 * checked if it says so, whatever the rule. */
query *transaction_query_in_procedure(transaction *self, const plan *source, const batch *fired_by,
                                      bool is_checked, error *err);

typedef struct {
    uint64_t count;
    batch_list changes; /* or events, or revisions */
    batch_list rows;    /* in the target's columns, if the plan has RETURNING */
} write_outcome;

/* As write_statement() and write_edits(), with the same errors; `how->rows` is not used. A write
 * that fails may be half done, and must be undone before the transaction goes on. */
bool transaction_write(transaction *self, const write_plan *how, bool is_insert, batch_list rows,
                       arena *memory, write_outcome *outcome, error *err);
/* Takes back the writes of the statements after that one. What they read is still checked. */
void transaction_undo_after(transaction *self, uint64_t statement_number);
/* The same within a statement: keeps as many as there were then. */
size_t transaction_count_writes(const transaction *self);
void transaction_undo_to(transaction *self, size_t writes);

typedef struct {
    const char *name;
    uint64_t number;
} commit_receipt;

/* Has the commit give the first topic that it writes a producer of that name, at that number. */
void transaction_leave_receipt(transaction *self, commit_receipt wanted);

/* QUERY_WAITING if there is more of the log to check: call it again, and do nothing else. A
 * conflict is SQLSTATE_SERIALIZATION. After QUERY_DONE or QUERY_FAILED it can only be destroyed. */
query_status transaction_commit(transaction *self, error *err);
/* Only its checks, after which it can still be committed. */
query_status transaction_check(transaction *self, error *err);
/* transaction_commit() at one go, for a transaction that has left little or nothing to check. */
bool transaction_commit_whole(transaction *self, error *err);
/* In an open commit, with none since the transaction began, so that there is nothing to check. It
 * writes all or nothing. */
bool transaction_apply(transaction *self, error *err);
bool transaction_writes_history(const transaction *self);

/* Now and then: lets go of the snapshots of the tables that have changed most, until it keeps no
 * more than max_snapshot_bytes alive. Reading one of those is SQLSTATE_SNAPSHOT_TOO_OLD. */
void transaction_trim(transaction *self);
