/* The inside of a CTable, for the files of this folder.
 *
 * A row has one slot from its insert to its delete, and is updated in place, so indexes hold slots
 * and need not hear of an update that leaves their columns alone. A commit's first write to a row
 * copies it to `versions` and chains the copy behind the slot. That copy serves rollback, and goes
 * at the commit unless a snapshot can see it. A deleted row's slot is not used again while it has a
 * chain. A final commit makes no copy that would only serve rollback.
 *
 * A stamp is a commit's number plus one, so that 0 is before every commit. */
#pragma once

#include "cached_table/ctable.h"
#include "cached_table/key.h"
#include "cached_table/slot_map.h"

struct ctable {
    relation *definition;
    uint32_t references;
    /* The definition's columns in order, and then any dropped ones that can still be read. */
    tuple_format format;
    slot_pool rows; /* a vacant slot is dead and has no chain */
    slot_pool versions;
    uint64_t row_count;

    /* On the key, or in a bag on all columns. It is one of `indexes`. */
    ctable_index *primary;
    VECTOR(ctable_index *) indexes;
    VECTOR(ctable_snapshot *) snapshots; /* oldest first */

    uint64_t committed_stamp;
    uint64_t open_stamp; /* 0 between commits */
    uint64_t recent_stamp;
    bool is_final;
    slot_list touched; /* by the open commit, each once; if it is final, only those with a copy */

    /* A bit for each slot that there was at ctable_mark(), set once its row is written again. */
    uint64_t *marks;
    uint32_t marked_end, sweep_slot;

    arena *scratch; /* for one write */
};

struct ctable_index {
    ctable *table;
    tuple_key key;
    uint32_t holders;
    bool is_declared;
    bool is_moving; /* the row that is being updated gets another key here */
    /* If set, the map gives rows. Otherwise it gives groups: the rows that share a key. */
    bool is_unique;
    slot_map map;
    slot_pool groups;
    slot_pool memberships; /* by the row's slot */
    size_t list_bytes;
};

static inline tuple *table_row(const ctable *self, uint32_t slot)
{
    return slot_pool_at(&self->rows, slot);
}

static inline tuple *table_version(const ctable *self, uint32_t version)
{
    return slot_pool_at(&self->versions, version);
}

/* What the slot held as of that stamp, or NULL. */
static inline const tuple *table_row_as_of(const ctable *self, uint32_t slot, uint64_t stamp)
{
    const tuple *row = table_row(self, slot);
    while (row->stamp > stamp) {
        if (row->older == SLOT_NONE)
            return NULL;
        row = table_version(self, row->older);
    }
    return row->is_dead ? NULL : row;
}

/* ctable.c */

void table_release(ctable *self);
/* Frees one of the slot's old versions, and the slot if that was all it stood for. */
void table_forget_version(ctable *self, uint32_t slot, uint32_t version);

/* alter.c */

/* Frees the cells of dropped columns, if nothing can read them any more. */
void table_shed_dropped_columns(ctable *self);
/* Makes the primary index and the declared ones, and lets go of those that are no longer so. */
void table_declare_indexes(ctable *self);

/* index.c: indexes hold the newest version of each live row. */

typedef struct {
    const uint32_t *slots;
    uint32_t count;
} slot_span;

/* Finds or builds an index, and does not hold it. */
ctable_index *table_index_on(ctable *self, column_list columns);
/* Destroys the index unless it is declared or held. */
void table_index_collect(ctable_index *self);
void table_index_destroy(ctable_index *self);
size_t table_index_bytes(const ctable_index *self);
/* For when the primary-key order has changed. */
void table_index_forget_order(ctable_index *self);

void table_index_link(ctable_index *self, uint32_t slot, uint32_t tag);
/* While the row still has the key that it was linked with. */
void table_index_unlink(ctable_index *self, uint32_t slot);
/* A row with the same key as `like`, and if there are several, one that is identical if any is;
 * or SLOT_NONE. */
uint32_t table_index_find(const ctable_index *self, const tuple *like, uint32_t tag);
/* The rows with the key in row `at` of the columns, in primary-key order. The span is valid until
 * the next write, and may point to `*one`. */
slot_span table_index_rows(ctable_index *self, const column *keys, uint32_t at, uint32_t tag,
                           uint32_t *one);
/* Puts slots in the primary-key order of their rows as of that stamp. */
void table_sort_slots(const ctable *self, uint64_t stamp, uint32_t *slots, size_t count);

#define STAMP_NEWEST UINT64_MAX

/* snapshot.c */

/* Tells the snapshots that the open commit ends, before its old versions are given away. */
void table_snapshots_end_commit(ctable *self, bool is_committed);
/* Whether any snapshot sees a row that was committed with this stamp, and has not changed since. */
bool table_snapshots_see(const ctable *self, uint64_t stamp);
/* Gives an old version to the newest snapshot that sees it. False if none does. */
bool table_snapshots_keep(ctable *self, uint32_t slot, uint32_t version);
size_t table_snapshot_bytes(const ctable_snapshot *self);
/* The stamp to read rows as of; STAMP_NEWEST if nothing has been written since the snapshot. */
uint64_t table_snapshot_stamp(const ctable_snapshot *self);
/* table_index_rows() as of the snapshot. The span is valid until the next such call. */
slot_span table_snapshot_rows(const ctable_snapshot *self, ctable_index *index, const column *keys,
                              uint32_t at, uint32_t tag);
