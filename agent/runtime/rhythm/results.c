#include "agent/runtime/rhythm/results.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/table_scan.h"
#include "agent/runtime/timeline.h"

typedef struct {
    partition *home;
    topic *timeline;
    const ruler *marks;
    const interval_result *results;
    size_t count;
    arena *scratch;
} replacement;

/* Valid until the scratch arena is reset. */
static batch *edits_of(const replacement *self, const batch *rows, int64_t number)
{
    return edits_during(self->timeline->definition, rows, rhythm_interval(self->marks, number),
                        self->scratch);
}

static void apply(const replacement *self, batch *edits)
{
    edits->header.producer = slice_of(self->timeline->definition->name);
    timeline_edit(self->home, self->timeline, edits, (edit_rules){.on_conflict = CONFLICT_REPLACE},
                  TIME_MAX);
}

/* The new versions, by key and interval, in a commit that the caller rolls back. */
static ctable *index_results(const replacement *self)
{
    ctable *kept = ctable_new(self->timeline->definition);
    ctable_begin(kept, 1, 1);
    for (const interval_result *each = self->results; each < self->results + self->count; each++) {
        VECTOR_EACH (rows, each->rows)
            ctable_apply(kept, edits_of(self, *rows, each->number));
        arena_reset(self->scratch);
    }
    return kept;
}

/* Deletes the versions whose key their interval no longer has, in one scan for all intervals. */
static bool delete_vanished(const replacement *self, error *err)
{
    const period all = {ruler_mark(self->marks, self->results[0].number),
                        ruler_mark(self->marks, self->results[self->count - 1].number + 1)};
    ctable *kept = index_results(self);
    table_scan *scan = table_scan_new(self->timeline);
    bool ok = table_scan_bound(scan, (version_bounds){.valid = all, .is_latest = true}, err);
    for (batch *old; ok; arena_reset(self->scratch)) {
        ok = table_scan_next(scan, &self->timeline->definition->schema, self->scratch, &old, err);
        if (!ok || !old)
            break;
        write_result absent;
        ok = ctable_write(kept, old, (write_rules){.on_conflict = CONFLICT_SKIP}, self->scratch,
                          &absent, err);
        if (!ok || !absent.changes)
            continue;
        batch deletes = *absent.changes;
        deletes.signs = memset(arena_alloc(self->scratch, deletes.rows), SIGN_DELETE, deletes.rows);
        apply(self, &deletes);
    }
    table_scan_destroy(&scan);
    ctable_rollback(kept);
    ctable_destroy(&kept);
    return ok;
}

void results_write(partition *home, topic *output, const ruler *marks,
                   const interval_result *results, size_t count)
{
    replacement self = {home, output->timeline, marks, results, count, arena_new()};
    error err;
    if (!delete_vanished(&self, &err))
        partition_stop(home, &err);
    for (const interval_result *each = results; each < results + count; each++) {
        VECTOR_EACH (rows, each->rows)
            apply(&self, edits_of(&self, *rows, each->number));
        arena_reset(self.scratch);
    }
    arena_destroy(&self.scratch);
}
