/* The inside of a transaction, for the files of this folder. */
#pragma once

#include "agent/runtime/transaction/read_set.h"
#include "agent/runtime/transaction/shadow.h"
#include "agent/runtime/transaction/transaction.h"

typedef struct {
    uint64_t topic_id;
    pin *snapshot; /* NULL once transaction_trim() has let it go */
} pinned_topic;

/* A stream or CTable that has been written. */
typedef struct {
    relation *definition;
    shadow *own;   /* NULL for a stream */
    size_t writes; /* how many of the transaction's are to it */
} write_target;

/* One batch of a statement, as it will be written at the commit. */
typedef struct {
    arena *memory; /* holds the write itself */
    uint64_t statement;
    write_target *target;
    const batch *rows;
    edit_rules rules;
    bool takes_periods; /* from a history's options, as an INSERT does */
    shadow_mark mark;
} buffered_write;

struct transaction {
    partition *home;
    const peers *cluster;
    snapshot_rule rule;
    int64_t now_us;
    int64_t snapshot_us; /* 0 if the next statement is to take one */
    uint64_t statement;

    VECTOR(pinned_topic) pins;
    read_set *reads;
    VECTOR(write_target *) targets;
    VECTOR(buffered_write *) writes;
    char *receipt_name; /* or NULL */
    uint64_t receipt_number;
    size_t write_bytes;
    size_t buffered_bytes; /* those and the shadows', as the partition last counted them */
};

/* transaction.c */

/* Whether the relation is in its snapshots. Other agents' are not, nor are the system tables. */
bool transaction_covers(const transaction *self, const relation *definition);
/* The statement's snapshot of a topic. That of one which is new since then is taken now. */
pin *transaction_pin(transaction *self, const topic *source, error *err);

/* writing.c */

/* NULL if the stream or CTable has no buffered writes. */
write_target *transaction_target(const transaction *self, uint64_t relation_id);
/* Fails unless the relation still has the columns that it was written with. */
bool transaction_check_target(const transaction *self, const relation *written, error *err);
