#include "agent/runtime/mirror_history.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/timeline.h"

/* A row that keeps some of its values may be far larger than it was sent. */
#define MAX_PARTIAL_ROWS 64

mirror_history mirror_history_begin(partition *home, topic *mirror)
{
    return (mirror_history){.home = home, .mirror = mirror, .latest_us = mirror->reached_us + 1};
}

static int64_t stamp(mirror_history *self, int64_t upstream_us)
{
    self->latest_us = MIN(MAX(upstream_us, self->latest_us), self->home->commit_time_us);
    return self->latest_us;
}

static bool has_been_live(const mirror_history *self)
{
    return self->mirror->reached_us != TIME_MIN;
}

void mirror_history_end(mirror_history *self)
{
    if (self->is_replacing)
        timeline_end_replacing(self->home, self->mirror->timeline);
    self->is_replacing = false;
}

void mirror_history_replace(mirror_history *self, const mirror_step *step)
{
    mirror_history_end(self);
    const int64_t from_us =
        step->is_copy && !has_been_live(self) ? TIME_MIN : stamp(self, step->time_us);
    timeline_begin_replacing(self->home, self->mirror->timeline, (period){from_us, TIME_MAX});
    self->is_replacing = true;
    self->replaced_at_us = step->is_copy ? TIME_MIN : step->time_us;
}

static int64_t valid_from(mirror_history *self, const mirror_step *step, uint32_t row)
{
    if (step->times_us)
        return stamp(self, step->times_us[row]);
    if (!has_been_live(self))
        return TIME_MIN;
    return self->is_replacing ? self->latest_us : stamp(self, TIME_MAX);
}

/* A key that only a later transaction writes was gone in between, so that comes after the sweep. */
static bool ends_replacing(const mirror_history *self, const mirror_step *step, uint32_t row)
{
    return self->is_replacing && step->times_us && step->times_us[row] != self->replaced_at_us;
}

/* How many rows from `first` on are edited together. */
static uint32_t piece_size(const mirror_history *self, const mirror_step *step, const batch *rows,
                           bool is_partial, uint32_t first)
{
    if (is_partial && batch_sign(rows, first) == SIGN_UPDATE_OLD)
        return MIN(2, rows->rows - first);
    uint32_t end = first + 1;
    while (end < rows->rows && !ends_replacing(self, step, end) &&
           !(is_partial &&
             (batch_sign(rows, end) == SIGN_UPDATE_OLD || end - first == MAX_PARTIAL_ROWS)))
        end++;
    return end - first;
}

/* An update of the key takes the values that it keeps from the row with the old key. */
static bool fill_unchanged(const mirror_history *self, batch *update, const bool *unchanged,
                           error *err)
{
    arena *memory = self->home->scratch;
    const relation *table = self->mirror->definition;
    ctable_matches old;
    if (!history_find(self->mirror->timeline->history, batch_slice(update, 0, 1, memory),
                      self->home->commit_time_us, &table->schema, memory, &old, err))
        return false;
    for (uint32_t at = 0; old.rows->rows > 0 && at < table->schema.count; at++) {
        if (!unchanged[at])
            continue;
        const value kept = column_get(&old.rows->columns[at], 0);
        update->columns[at] = column_repeat(update->columns[at].type, &kept, update->rows, memory);
    }
    return true;
}

static batch *edits_of(mirror_history *self, const mirror_step *step, const batch *rows,
                       uint32_t first, uint32_t count)
{
    arena *memory = self->home->scratch;
    const relation *timeline = self->mirror->timeline->definition;
    batch *edits = edits_from_rows(timeline, batch_slice(rows, first, count, memory),
                                   self->home->commit_time_us, memory);
    column from = column_new(TYPE_TIMESTAMPTZ, count, memory);
    for (uint32_t row = 0; row < count; row++)
        from.ints[row] = valid_from(self, step, first + row);
    edits->columns[schema_find_id(edits->schema, COLUMN_ID_VALID_FROM)] = from;
    edits->behind = NULL;
    return edits;
}

bool mirror_history_write(mirror_history *self, const mirror_step *step, const batch *rows,
                          const bool *unchanged, error *err)
{
    for (uint32_t first = 0, count; first < rows->rows; first += count) {
        if (ends_replacing(self, step, first))
            mirror_history_end(self);
        count = piece_size(self, step, rows, unchanged != NULL, first);
        batch *edits = edits_of(self, step, rows, first, count);
        const bool moves = unchanged && batch_sign(edits, 0) == SIGN_UPDATE_OLD;
        if (moves && !fill_unchanged(self, edits, unchanged, err))
            return false;
        const edit_rules rules = {.on_conflict = CONFLICT_REPLACE,
                                  .unchanged = moves ? NULL : unchanged};
        timeline_edit(self->home, self->mirror->timeline, edits, rules, TIME_MAX);
    }
    return true;
}
