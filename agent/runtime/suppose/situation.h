/* What was believed at one system time, as some supposed writes would have changed it.
 *
 * Changes are private overlays, in memory. That of a table without history has all its rows. That
 * of a history has only some keys, or some intervals of a rhythm, and hides the stored versions of
 * those; the rest is read from where it is stored, as of the situation's time. */
#pragma once

#include "agent/operators/key_table.h"
#include "agent/runtime/query.h"
#include "base/span_set.h"
#include "cached_table/history/history.h"

typedef struct {
    const relation *table;
    ctable *rows;

    const relation *timeline; /* NULL unless it has `versions` in place of `rows` */
    history *versions;
    history_options options;
    key_table keys; /* whose versions it has, unless it is a RHYTHM view's */
    size_t key_bytes;
    span_set changed; /* valid times; for a RHYTHM view, the intervals that it has */

    uint64_t commits;
    arena *memory;
} overlay;

typedef struct {
    partition *home;
    const peers *cluster;
    const catalog *relations; /* as they were planned against */
    int64_t time_us;
    VECTOR(overlay *) overlays;
} situation;

void situation_release(situation *self);
/* Fails once the overlays, and that much more, are too large for a query. */
bool situation_fits(const situation *self, size_t more_bytes, error *err);

/* NULL if the table has not changed. */
overlay *situation_find(const situation *self, uint64_t table_id);
/* An empty overlay, in place of any that the table has. */
overlay *situation_cover(situation *self, const relation *table, bool with_versions);
/* Around each change. A commit that fails is the overlay's last. */
void overlay_begin(overlay *self);
void overlay_commit(overlay *self);

typedef enum { READ_STORED = 1, READ_OVERLAY = 2, READ_BOTH = 3 } read_layers;

typedef struct situation_scan situation_scan;

/* What a plan's input is in the situation, whatever system time it asks for. READ_STORED alone
 * hides nothing. The overlay must not change meanwhile, unless it is not read. */
situation_scan *situation_scan_new(const situation *within, const plan_input *wanted,
                                   read_layers layers, error *err);
void situation_scan_destroy(situation_scan **self);
/* With QUERY_READY, rows that may be none, and are valid until the next call. */
query_status situation_scan_next(situation_scan *self, const batch **rows, int64_t *deadline_us,
                                 error *err);

/* Supplies each input of a plan from its situation. */
typedef struct {
    query_supplier base;
    const plan *source;
    const situation **situations; /* NULL for an input that the query reads itself */
    situation_scan *scan;
} situation_supplier;

void situation_supplier_init(situation_supplier *self, const plan *source, int64_t now_us);
void situation_supplier_release(situation_supplier *self);

/* Runs a plan in the situation. An input that names a system time reads what is stored. */
query *situation_query(const situation *self, const plan *source, error *err);
