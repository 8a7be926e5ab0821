/* A CTable's current rows, in memory, with hash indexes.
 *
 * Rows are versioned by commit number. A write leaves the old version in place for as long as a
 * snapshot or the open commit can need it, so neither side ever waits for the other. Tables and
 * their snapshots belong to one thread.
 *
 * Batches that come out borrow nothing from the table. In keys, NULL equals NULL. */
#pragma once

#include "base/batch.h"
#include "base/relation.h"

typedef struct ctable ctable;
typedef struct ctable_snapshot ctable_snapshot;
typedef struct ctable_index ctable_index;

/* Retains the definition. Snapshots and indexes keep a destroyed table alive until they go. */
ctable *ctable_new(const relation *definition);
void ctable_destroy(ctable **self);
/* Between commits: follows added and dropped columns and indexes. The key does not change. Open
 * snapshots go on, and can still read a dropped column. */
void ctable_alter(ctable *self, const relation *definition);

uint64_t ctable_rows(const ctable *self);
size_t ctable_bytes(const ctable *self);

/* What an inserted row does when its key is taken. */
typedef enum { CONFLICT_FAIL, CONFLICT_SKIP, CONFLICT_REPLACE } conflict_rule;

/* What to do at a pause in long work. */
typedef struct {
    void (*call)(void *context); /* may be NULL */
    void *context;
} interlude;

typedef struct {
    conflict_rule on_conflict;
    /* For each column, whether a replaced row keeps the value it has; NULL if none does. */
    const bool *unchanged;
    /* A few keys can change many large rows. With this, the write ends once its changes have
     * several times BATCH_BYTES; and if they are just the input's rows, they borrow its columns. */
    bool is_piecewise;
    interlude between_blocks; /* of rows; it may use ctable_find(), and nothing else */
} write_rules;

typedef struct {
    /* What really changed, with whole rows and the input's header; NULL if not wanted. A write of
     * the values that a row has already changes nothing, unless the table has a ttl to renew. */
    batch *changes;
    uint32_t rows_taken; /* of the input: all, unless the write is piecewise */
    uint32_t written;    /* input events that were not skipped, and deletes that found their row */
    uint32_t replaced;   /* inserts that found their key taken, under CONFLICT_REPLACE */
    /* Of those, how many replaced a row that commit `count_replaced_since` or a later one wrote. */
    uint32_t replaced_recent;
} write_result;

/* Starts a commit, whose number is above all earlier ones. Inserts that replace a row written at or
 * after `count_replaced_since` are counted: a load can tell that it overwrote its own keys. */
void ctable_begin(ctable *self, uint64_t commit, uint64_t count_replaced_since);
/* Right after that: promises that the commit will not be rolled back, and that no snapshot is taken
 * during it. It then keeps only the old versions that earlier snapshots see. */
void ctable_make_final(ctable *self);
/* Applies rows of the table's schema in order. A delete needs only its key, except in a bag, where
 * it removes one equal row. The halves of an update may have different keys. Fails only under
 * CONFLICT_FAIL, and then the commit must be rolled back. */
bool ctable_write(ctable *self, const batch *rows, write_rules rules, arena *memory,
                  write_result *result, error *err);
/* The same under CONFLICT_REPLACE, where nobody wants the changes: for replay and copies. */
void ctable_apply(ctable *self, const batch *rows);
void ctable_commit(ctable *self);
void ctable_rollback(ctable *self);

/* "Replace all contents", in the open commit: after ctable_mark(), write every row that is to stay,
 * then call ctable_sweep() until it gives NULL. It deletes the other rows, a batch at a time. */
void ctable_mark(ctable *self);
batch *ctable_sweep(ctable *self, arena *memory);

/* The rows as of the last ctable_commit(). Takes constant time. */
ctable_snapshot *ctable_snapshot_new(ctable *self);
void ctable_snapshot_destroy(ctable_snapshot **self);
/* The next rows, with the columns that `fields` names by id; NULL after the last. */
batch *ctable_snapshot_next(ctable_snapshot *self, const schema *fields, arena *memory);
/* The same for one of several readers, each with a place of its own that starts at 0. */
batch *ctable_snapshot_read(const ctable_snapshot *self, uint32_t *place, const schema *fields,
                            arena *memory);
/* About the size of the old versions that are kept for it, and for no later snapshot. */
size_t ctable_snapshot_kept_bytes(const ctable_snapshot *self);

/* The same for the newest rows, the open commit's too. The table must not be written meanwhile. */
batch *ctable_read(const ctable *self, uint32_t *place, const schema *fields, arena *memory);

/* The newest row with this key, which is one row of each key column; or no row. `*commit` is the
 * last that may have changed the answer. Not for a bag. */
batch *ctable_find(ctable *self, const column *key, const schema *fields, arena *memory,
                   uint64_t *commit);

/* An index on exactly these columns: the primary one or a declared one if there is such, or else
 * one that is built now and kept while it is held. With no columns, every row matches. */
ctable_index *ctable_index_acquire(ctable *self, column_list columns);
void ctable_index_release(ctable_index **self);

/* A look-up of many keys, which gives its matches in parts. Start with the rest zeroed. The table
 * must not be written between the parts, unless the look-up reads a snapshot. */
typedef struct {
    const ctable_snapshot *snapshot; /* NULL for the newest rows, the open commit's too */
    const column *keys;              /* one for each index column, in its order and layout */
    uint32_t key_rows;
    uint32_t next_row, next_match;
} ctable_probe;

/* Pair i joins row `key_rows[i]` of the keys to row i of `rows`. Pairs come by key row and then in
 * primary-key order, which depends on the contents alone and so survives a restart. */
typedef struct {
    uint32_t *key_rows;
    batch *rows;
} ctable_matches;

/* The next matches, or false after the last. A key with a NULL in it matches nothing. A unique
 * index answers in one part, and the others in parts of about BATCH_ROWS. */
bool ctable_index_probe(ctable_index *self, ctable_probe *probe, const schema *fields,
                        arena *memory, ctable_matches *out);
