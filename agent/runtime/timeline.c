#include "agent/runtime/timeline.h"

#include "agent/runtime/edits.h"
#include "agent/runtime/notes.h"

/* Subscribers hear of so many instants one by one; what is due beyond that, of its outcome only. */
#define MAX_INSTANTS_PER_COMMIT 64

static bool stop_unless(partition *home, bool succeeded, const error *cause)
{
    if (!succeeded)
        partition_stop(home, cause);
    return succeeded;
}

/* Makes the table's rows for the keys of `rows` those that are valid at that time. With
 * `only_deletes`, it leaves those alone that have one. */
static bool refresh(partition *home, topic *timeline, const batch *rows, int64_t time_us,
                    bool only_deletes, error *err)
{
    arena *memory = home->scratch;
    const relation *table = timeline->current->definition;
    const schema no_fields = {0};
    ctable_matches found;
    if (!history_find(timeline->history, rows, time_us, only_deletes ? &no_fields : &table->schema,
                      memory, &found, err))
        return false;

    uint32_t *missing = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0, match = 0; row < rows->rows; row++) {
        if (match < found.rows->rows && found.key_rows[match] == row)
            match++;
        else
            missing[count++] = row;
    }
    batch *deletes =
        batch_conform(batch_take(rows, missing, count, memory), &table->schema, memory);
    deletes->signs = memset(arena_alloc(memory, count), SIGN_DELETE, count);
    deletes->header.producer = found.rows->header.producer = rows->header.producer;
    commit_queue_current(home, timeline->current, deletes);
    if (!only_deletes)
        commit_queue_current(home, timeline->current, found.rows);
    return true;
}

/* Moves the table to `until_us`, over the versions that start or end on the way. */
static bool move_table(partition *home, topic *timeline, int64_t until_us, bool may_drain,
                       error *err)
{
    arena *memory = arena_new();
    const schema *keys = edits_key_fields(timeline->current->definition, memory);
    const history_filter edges = {
        .valid = {timeline->current_us + 1, until_us + 1}, .is_latest = true, .only_edges = true};
    history_snapshot *versions = history_snapshot_new(timeline->history);
    history_scan *scan = history_scan_new(versions, &edges, keys);
    batch *rows;
    bool ok;
    while ((ok = history_scan_next(scan, home->scratch, &rows, err)) && rows) {
        rows->header.producer = slice_of("");
        if (rows->rows > 0 && !(ok = refresh(home, timeline, rows, until_us, false, err)))
            break;
        if (may_drain)
            commit_drain(home);
    }
    history_scan_destroy(&scan);
    history_snapshot_destroy(&versions);
    arena_destroy(&memory);
    timeline->current_us = until_us;
    return ok;
}

static void catch_up(partition *home, topic *timeline, bool may_drain)
{
    const int64_t now_us = home->commit_time_us;
    error err;
    bool ok = true;
    for (int moves = 0; ok && timeline->next_change_us <= now_us; moves++) {
        int64_t next_us = TIME_MAX;
        ok = history_next_change(timeline->history, timeline->current_us, &next_us, &err);
        timeline->next_change_us = next_us;
        if (!ok || next_us > now_us)
            break;
        if (moves == 0)
            note_current(home, timeline);
        ok = move_table(home, timeline, moves < MAX_INSTANTS_PER_COMMIT ? next_us : now_us,
                        may_drain, &err);
    }
    stop_unless(home, ok, &err);
    timeline->current_us = now_us;
}

int64_t timeline_system_time(const partition *home, const topic *timeline)
{
    if (timeline->written_in_commit == home->commit)
        return timeline->system_time_us;
    const int64_t last_us = history_system_time(timeline->history);
    return home->system_time_us > last_us ? home->system_time_us : home->commit_time_us;
}

history *timeline_open(partition *home, topic *timeline)
{
    if (timeline->written_in_commit != home->commit) {
        if (!home->replaying)
            catch_up(home, timeline, false);
        timeline->current_us = home->commit_time_us;
        timeline->system_time_us = timeline_system_time(home, timeline);
        commit_begin_history(home, timeline, timeline->system_time_us);
    }
    return timeline->history;
}

static void watch_edges(topic *timeline, const batch *revisions, int64_t now_us)
{
    const period_columns periods = edits_periods(revisions);
    for (uint32_t row = 0; row < revisions->rows; row++) {
        const period valid = edits_period(periods, row, now_us);
        const int64_t edge_us = valid.from_us > now_us ? valid.from_us : valid.to_us;
        if (edge_us > now_us && !batch_deletes(revisions, row))
            timeline->next_change_us = MIN(timeline->next_change_us, edge_us);
    }
}

/* The rows whose period holds the commit's time. */
static batch *select_present(partition *home, const batch *rows, int64_t system_time_us)
{
    const period_columns periods = edits_periods(rows);
    uint32_t *present = ARENA_ARRAY(home->scratch, uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        present[count] = row;
        count += period_contains(edits_period(periods, row, system_time_us), home->commit_time_us);
    }
    return count == rows->rows ? arena_copy(home->scratch, rows, sizeof *rows)
                               : batch_take(rows, present, count, home->scratch);
}

/* A version that gives way to another must show as an update, so only those are deleted from the
 * table whose key is left with none. */
static bool follow(partition *home, topic *timeline, const batch *revisions, error *err)
{
    arena *memory = home->scratch;
    const relation *table = timeline->current->definition;
    const batch *present = select_present(home, revisions, timeline->system_time_us);
    const column *keys = edits_keys(table, present, memory);
    uint32_t *added = ARENA_ARRAY(memory, uint32_t, present->rows), added_count = 0;
    uint32_t *ended = ARENA_ARRAY(memory, uint32_t, present->rows), ended_count = 0;
    for (uint32_t row = 0; row < present->rows; row++) {
        if (!batch_deletes(present, row))
            added[added_count++] = row;
        else if (row + 1 == present->rows || batch_deletes(present, row + 1) ||
                 !edits_share_key(keys, table->key.count, row, row + 1))
            ended[ended_count++] = row;
    }
    batch *upserts = batch_conform(
        added_count == present->rows ? present : batch_take(present, added, added_count, memory),
        &table->schema, memory);
    upserts->signs = NULL;
    commit_queue_current(home, timeline->current, upserts);
    return ended_count == 0 ||
           refresh(home, timeline, batch_take(present, ended, ended_count, memory),
                   home->commit_time_us, true, err);
}

/* A write that changes nothing adds no version, but it renews a ttl. */
static bool renew(partition *home, topic *timeline, const batch *edits, error *err)
{
    const batch *present = select_present(home, edits, timeline->system_time_us);
    return present->rows == 0 || refresh(home, timeline, present, home->commit_time_us, false, err);
}

void timeline_append(partition *home, topic *timeline, const batch *edits, const batch *revisions)
{
    error err;
    batch changes = revisions ? *revisions : (batch){0};
    changes.header.producer = edits ? edits->header.producer : slice_of("");
    bool ok = history_settle(timeline->history, &err);
    if (ok && edits && timeline->current->expiry)
        ok = renew(home, timeline, edits, &err);
    else if (ok && revisions)
        ok = follow(home, timeline, &changes, &err);
    if (stop_unless(home, ok, &err) && revisions) {
        watch_edges(timeline, revisions, home->commit_time_us);
        commit_append(home, timeline, &changes, NULL);
    } else {
        commit_drain(home);
    }
}

edit_result timeline_edit(partition *home, topic *timeline, const batch *edits, edit_rules rules,
                          int64_t recent_since_us)
{
    ASSERT(rules.on_conflict != CONFLICT_FAIL);
    history *versions = timeline_open(home, timeline);
    edit_result result;
    error err;
    if (home->has_stopped ||
        !history_edit(versions, edits, rules, recent_since_us, home->scratch, &result, &err)) {
        if (!home->has_stopped)
            partition_stop(home, &err);
        commit_drain(home);
        return (edit_result){0};
    }
    timeline_append(home, timeline, edits, result.revisions);
    result.revisions = NULL;
    return result;
}

edit_result timeline_write(partition *home, topic *timeline, const batch *rows,
                           const bool *unchanged, int64_t recent_since_us)
{
    const batch *edits = edits_from_rows(timeline->definition, rows,
                                         timeline_system_time(home, timeline), home->scratch);
    const edit_rules rules = {.on_conflict = CONFLICT_REPLACE,
                              .unchanged = unchanged,
                              .ends_at_next = edits_end_at_next(timeline->definition)};
    return timeline_edit(home, timeline, edits, rules, recent_since_us);
}

void timeline_begin_replacing(partition *home, topic *timeline, period valid)
{
    history_mark(timeline_open(home, timeline), valid);
}

void timeline_end_replacing(partition *home, topic *timeline)
{
    batch *revisions;
    error err;
    while (!home->has_stopped &&
           stop_unless(home, history_sweep(timeline->history, home->scratch, &revisions, &err),
                       &err) &&
           revisions)
        timeline_append(home, timeline, NULL, revisions);
    commit_drain(home);
}

void timeline_expire(partition *home, topic *timeline, const batch *rows)
{
    arena *memory = home->scratch;
    const schema *fields = &timeline->definition->schema;
    ctable_matches found;
    error err;
    if (!history_find(timeline->history, rows, timeline->current_us, fields, memory, &found,
                      &err)) {
        partition_stop(home, &err);
        return;
    }
    batch *ends = found.rows;
    ends->columns[schema_find_id(fields, COLUMN_ID_VALID_FROM)] =
        column_repeat(TYPE_TIMESTAMPTZ, &VALUE_NULL, ends->rows, memory);
    ends->signs = memset(arena_alloc(memory, ends->rows), SIGN_DELETE, ends->rows);
    ends->header.producer = slice_of(timeline->current->definition->name);
    timeline_edit(home, timeline, ends, (edit_rules){.on_conflict = CONFLICT_REPLACE}, TIME_MAX);
}

/* The old half of an update has no say, unless the key changes: what it was stays in the past. */
static const batch *sift_changes(partition *home, const topic *table, const batch *changes)
{
    arena *memory = home->scratch;
    const relation *timeline = table->timeline->definition;
    const column *keys = edits_keys(table->definition, changes, memory);
    const int64_t system_time_us = timeline_system_time(home, table->timeline);
    const period_columns periods =
        edits_periods(edits_from_rows(timeline, changes, system_time_us, memory));
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, changes->rows), count = 0;
    for (uint32_t row = 0; row < changes->rows; row++) {
        error fault;
        if (batch_sign(changes, row) == SIGN_UPDATE_OLD &&
            edits_share_key(keys, table->definition->key.count, row, row + 1))
            continue;
        if (edits_check_period(edits_period(periods, row, system_time_us), &fault))
            kept[count++] = row;
        else if (!batch_deletes(changes, row))
            commit_reject_row(home, table, changes, row, fault.message);
    }
    return batch_take(changes, kept, count, memory);
}

void timeline_take(partition *home, topic *target, const batch *rows)
{
    if (target->history)
        timeline_edit(home, target, rows, (edit_rules){.on_conflict = CONFLICT_REPLACE}, TIME_MAX);
    else
        timeline_write(home, target->timeline, sift_changes(home, target, rows), NULL, TIME_MAX);
}

bool timeline_replay(partition *home, topic *timeline, const batch *revisions, error *err)
{
    history *versions = timeline_open(home, timeline);
    return history_apply(versions, revisions, err) && history_settle(versions, err);
}

static int64_t next_change(const partition *home)
{
    int64_t next_us = TIME_MAX;
    VECTOR_EACH (each, home->topics)
        if ((*each)->history)
            next_us = MIN(next_us, (*each)->next_change_us);
    return next_us;
}

/* In one commit, so that all tables stand at one time. */
static bool catch_up_all(partition *home, int64_t now_us)
{
    if (home->has_stopped || next_change(home) > now_us)
        return false;
    commit_begin(home, 0);
    VECTOR_EACH (each, home->topics)
        if ((*each)->history && (*each)->written_in_commit != home->commit)
            catch_up(home, *each, true);
    commit_end(home);
    return true;
}

int64_t timelines_now(partition *home)
{
    const int64_t now_us = MAX(clock_wall_us(home->host->clock), home->commit_time_us);
    if (!catch_up_all(home, now_us))
        home->commit_time_us = now_us;
    return home->commit_time_us;
}

bool timelines_try_now(partition *home, int64_t *now_us)
{
    *now_us = MAX(clock_wall_us(home->host->clock), home->commit_time_us);
    if (next_change(home) <= *now_us)
        return false;
    home->commit_time_us = *now_us;
    return true;
}

int64_t timelines_step(partition *home)
{
    catch_up_all(home, MAX(clock_wall_us(home->host->clock), home->commit_time_us));
    return next_change(home);
}
