/* Supposed writes, and views that are computed whole. */
#include "agent/runtime/suppose/steps.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/validation.h"

/* For more keys than this, one scan of the history costs less than a search for each. */
#define MAX_KEYS_SEARCHED 64

query_status step_collect(step_work *self, const schema *fields, error *err)
{
    const batch *rows;
    const query_status status = query_next(self->running, &rows, err);
    if (status == QUERY_WAITING)
        self->deadline_us = query_deadline(self->running);
    if (status == QUERY_DONE)
        query_destroy(&self->running);
    if (status != QUERY_READY || rows->rows == 0)
        return status;
    batch *kept = batch_copy(rows, self->memory);
    kept->schema = fields;
    kept->header = (batch_header){.producer = slice_of("")};
    kept->behind = NULL;
    if (self->step->write && self->step->write->deletes)
        kept->signs = memset(arena_alloc(self->memory, kept->rows), SIGN_DELETE, kept->rows);
    ARENA_PUSH(self->memory, self->rows, kept);
    return QUERY_READY;
}

query_status step_scan(step_work *self, const batch **rows, error *err)
{
    const query_status status = situation_scan_next(self->scan, rows, &self->deadline_us, err);
    if (status == QUERY_DONE)
        situation_scan_destroy(&self->scan);
    return status;
}

static bool check_changes(const step_work *self, const batch *changes, error *err)
{
    return !changes || !first_fault(validate_rows(self->step->target, changes,
                                                  &self->within->home->options.limits,
                                                  self->within->time_us, self->scratch),
                                    changes->rows, err);
}

/* NULL after the last. */
static batch *take_rows(step_work *self)
{
    if (self->rows.count == 0)
        return NULL;
    self->rows.count--;
    return *self->rows.items++;
}

static query_status write_rows(step_work *self, error *err)
{
    const write_plan *how = self->step->write;
    const batch *rows = take_rows(self);
    if (!rows)
        return QUERY_DONE;
    const write_rules rules = {.on_conflict = write_conflict_rule(how),
                               .unchanged = how->unchanged};
    write_result result;
    overlay_begin(self->target);
    const bool ok = ctable_write(self->target->rows, rows, rules, self->scratch, &result, err);
    overlay_commit(self->target);
    return ok && check_changes(self, result.changes, err) ? QUERY_READY : QUERY_FAILED;
}

/* An edit's NULL start would be the time of the overlay's commit. */
static void start_at(batch *edits, int64_t time_us, arena *memory)
{
    column *starts = &edits->columns[schema_find_id(edits->schema, COLUMN_ID_VALID_FROM)];
    column filled = column_new(TYPE_TIMESTAMPTZ, edits->rows, memory);
    for (uint32_t row = 0; row < edits->rows; row++)
        filled.ints[row] = column_is_null(starts, row) ? time_us : starts->ints[row];
    *starts = filled;
}

static void note_changed(overlay *target, const batch *revisions)
{
    const period_columns periods = edits_periods(revisions);
    for (uint32_t row = 0; row < revisions->rows; row++) {
        const period valid = edits_period(periods, row, TIME_MIN);
        span_set_add(&target->changed, (span){valid.from_us, valid.to_us});
    }
}

static query_status edit_versions(step_work *self, error *err)
{
    const supposed_step *step = self->step;
    const relation *timeline = self->target->timeline;
    const int64_t time_us = self->within->time_us;
    batch *edits = take_rows(self);
    if (!edits)
        return QUERY_DONE;
    if (step->is_insert) {
        if (first_fault(validate_periods(timeline, edits, time_us, NULL, self->scratch),
                        edits->rows, err))
            return QUERY_FAILED;
        edits = edits_from_rows(timeline, edits, time_us, self->scratch);
    }
    start_at(edits, time_us, self->scratch);
    const edit_rules rules = {.on_conflict = write_conflict_rule(step->write),
                              .unchanged = step->write->unchanged,
                              .ends_at_next = step->is_insert && edits_end_at_next(timeline)};
    edit_result result;
    overlay_begin(self->target);
    const bool ok =
        history_edit(self->target->versions, edits, rules, TIME_MAX, self->scratch, &result, err);
    overlay_commit(self->target);
    if (ok && result.revisions)
        note_changed(self->target, result.revisions);
    return ok && check_changes(self, result.revisions, err) ? QUERY_READY : QUERY_FAILED;
}

static bool keep_new_keys(step_work *self, const batch *versions, error *err)
{
    overlay *target = self->target;
    arena *memory = self->scratch;
    uint32_t *groups = key_table_find(&target->keys, edits_keys(target->table, versions, memory),
                                      versions->rows, memory);
    uint32_t count = 0;
    for (uint32_t row = 0; row < versions->rows; row++)
        if (groups[row] != ROW_NONE && groups[row] >= self->first_new_key)
            groups[count++] = row;
    if (count == 0)
        return true;
    overlay_begin(target);
    const bool ok =
        history_apply(target->versions, batch_take(versions, groups, count, memory), err);
    overlay_commit(target);
    return ok;
}

static query_status copy_versions(step_work *self, error *err)
{
    const relation *timeline = self->target->timeline;
    if (!self->scan && self->keys_to_copy.count == 0)
        return step_then(self, true, edit_versions);
    if (!self->scan) {
        const column *key = self->keys_to_copy.items[--self->keys_to_copy.count];
        const plan_input stored = {timeline, INPUT_VERSIONS, timeline->schema,
                                   .versions = {.valid = PERIOD_ALL, .key = key}};
        self->scan = situation_scan_new(self->within, &stored, READ_STORED, err);
        return self->scan ? QUERY_READY : QUERY_FAILED;
    }
    const batch *versions;
    const query_status status = step_scan(self, &versions, err);
    if (status == QUERY_READY && !keep_new_keys(self, versions, err))
        return QUERY_FAILED;
    return status == QUERY_DONE ? QUERY_READY : status;
}

static query_status find_new_keys(step_work *self, error *err)
{
    (void)err;
    overlay *target = self->target;
    uint32_t next_key = self->first_new_key = key_table_count(&target->keys);
    VECTOR_EACH (edits, self->rows) {
        const uint32_t *groups =
            key_table_resolve(&target->keys, edits_keys(target->table, *edits, self->scratch),
                              (*edits)->rows, self->scratch);
        for (uint32_t row = 0; row < (*edits)->rows; row++) {
            if (groups[row] != next_key || self->keys_to_copy.count > MAX_KEYS_SEARCHED)
                continue;
            const batch *one = batch_take(*edits, &row, 1, self->memory);
            ARENA_PUSH(self->memory, self->keys_to_copy,
                       edits_keys(target->table, one, self->memory));
            next_key++;
        }
        arena_reset(self->scratch);
    }
    if (self->keys_to_copy.count > MAX_KEYS_SEARCHED ||
        (self->keys_to_copy.count > 0 && target->table->key.count == 0)) {
        self->keys_to_copy.items[0] = NULL;
        self->keys_to_copy.count = 1;
    }
    self->rows = write_put_deletes_first(self->rows, self->memory);
    return step_then(self, true, copy_versions);
}

static query_status collect_writes(step_work *self, error *err)
{
    const relation *timeline = self->target->timeline;
    const query_status status =
        step_collect(self, timeline ? &timeline->schema : &self->step->target->schema, err);
    return status == QUERY_DONE ? step_then(self, true, timeline ? find_new_keys : write_rows)
                                : status;
}

static query_status start_write(step_work *self, error *err)
{
    self->running = situation_query(self->within, self->step->rows, err);
    return step_then(self, self->running, collect_writes);
}

static void add_rows(overlay *target, const batch *rows)
{
    overlay_begin(target);
    ctable_apply(target->rows, rows);
    overlay_commit(target);
}

static query_status copy_rows(step_work *self, error *err)
{
    const batch *rows;
    const query_status status = step_scan(self, &rows, err);
    if (status == QUERY_READY)
        add_rows(self->target, rows);
    return status == QUERY_DONE ? step_then(self, true, start_write) : status;
}

query_status step_write(step_work *self, error *err)
{
    const relation *table = self->step->target;
    self->target = situation_find(self->within, table->id);
    if (self->target)
        return start_write(self, err);
    self->target = situation_cover(self->within, table, table->options.history);
    if (table->options.history)
        return start_write(self, err);
    const plan_input stored = {.relation = table, .mode = INPUT_ROWS, .schema = table->schema};
    self->scan = situation_scan_new(self->within, &stored, READ_STORED, err);
    return step_then(self, self->scan, copy_rows);
}

static query_status fill_view(step_work *self, error *err)
{
    const query_status status = step_collect(self, &self->step->target->schema, err);
    VECTOR_EACH (rows, self->rows)
        add_rows(self->target, *rows);
    self->rows = (batch_list){0};
    arena_reset(self->memory);
    return status;
}

query_status step_view(step_work *self, error *err)
{
    self->target = situation_cover(self->within, self->step->target, false);
    self->running = situation_query(self->within, self->step->rows, err);
    return step_then(self, self->running, fill_view);
}
