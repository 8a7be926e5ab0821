#include "agent/runtime/writes.h"

#include <inttypes.h>

#include "agent/runtime/edits.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/retention.h"
#include "agent/runtime/timeline.h"
#include "agent/runtime/validation.h"
#include "base/value_text.h"
#include "topics/parcel.h"

uint32_t write_append_events(partition *self, topic *target, batch rows, const frame *encoded)
{
    uint32_t behind = 0;
    if (target->row_at_a_time && rows.rows > 1) {
        for (uint32_t row = 0; row < rows.rows; row++)
            behind +=
                write_append_events(self, target, *batch_slice(&rows, row, 1, self->scratch), NULL);
        return behind;
    }
    rows.header.watermark_us = WATERMARK_NONE;
    rows.behind = NULL;
    if (target->definition->watermark_column)
        behind = topic_stamp_watermark(target, &rows, self->scratch);
    commit_append(self, target, &rows, behind > 0 ? NULL : encoded);
    return behind;
}

bool write_has_room(partition *self, topic *target, bool only_deletes, error *err)
{
    memory_guard_step(self);
    return retention_has_room(self, target, err) &&
           (only_deletes || memory_has_room(self, target, err));
}

/* A publication on its way in. */
typedef struct {
    partition *home;
    topic *target;
    const publication *events;
    arena *memory;
    publication_result *result;
    uint64_t held_numbers;  /* how many of its first numbers the topic has passed already */
    uint64_t held;          /* and how many events have those */
    uint64_t index;         /* of the next event */
    uint64_t new_rejected;  /* among those not held */
    uint64_t first_commit;  /* of its producer */
    int64_t first_time_us;  /* the same */
    int64_t system_time_us; /* by which periods are judged */
} admission;

static uint64_t count_numbers(const publication *events)
{
    uint64_t count = 0;
    for (size_t at = 0; at < events->group_count; at++)
        count += event_group_span(&events->groups[at]);
    return count;
}

/* How many events have one of the first `numbers`. */
static uint64_t count_events_within(const publication *events, uint64_t numbers)
{
    uint64_t count = 0;
    for (const event_group *group = events->groups;
         numbers > 0 && group < events->groups + events->group_count; group++) {
        const uint64_t taken = MIN(numbers, event_group_span(group));
        count += group->own ? own_count(group->own, (uint32_t)taken)
                            : MIN(taken, group->rows->rows + group->unreadable.count);
        numbers -= taken;
    }
    return count;
}

static bool check_sequence(admission *self, error *err)
{
    const publication *events = self->events;
    if (events->seq == 0)
        return true;
    const producer_mark *mark = topic_producer(self->target, events->producer);
    const uint64_t expected = mark ? mark->next_seq : 1;
    /* A stream that is not durable may have lost what it acknowledged, and says so by its epoch.
     * So each producer may skip numbers once after a crash. */
    if (events->seq > expected && (mark ? mark->epoch : 1) > self->target->last_broken_epoch)
        return error_set(err, SQLSTATE_SEQUENCE,
                         "producer \"%s\" sent event %" PRIu64 " to %s, but the next is %" PRIu64,
                         events->producer, events->seq, self->target->definition->name, expected);
    self->held_numbers = expected - MIN(expected, events->seq);
    self->held = count_events_within(events, self->held_numbers);
    self->first_commit = mark ? mark->first_commit : 0;
    self->first_time_us = mark ? mark->first_time_us : TIME_MAX;
    return true;
}

static const error **validate(const admission *self, const batch *rows)
{
    const topic *timeline = self->target->timeline;
    const error **faults =
        validate_rows(self->target->definition, rows, &self->home->options.limits,
                      clock_wall_us(self->home->host->clock), self->memory);
    return timeline ? validate_periods(timeline->definition, rows, self->system_time_us, faults,
                                       self->memory)
                    : faults;
}

static bool check_system_time(const admission *self, int64_t now_us, error *err)
{
    const char *name = self->target->definition->name;
    if (!self->target->timeline)
        return error_set(err, SQLSTATE_WRONG_KIND,
                         "%s has no history, so a write to it takes no system time", name);
    const int64_t last_us = history_system_time(self->target->timeline->history);
    const bool is_ahead = self->system_time_us > now_us;
    if (!is_ahead && self->system_time_us > last_us)
        return true;
    buffer text = {0};
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = is_ahead ? now_us : last_us}, &text);
    if (is_ahead)
        error_fill(err, SQLSTATE_DATETIME_RANGE, "the system time is in the future; it is now %s",
                   buffer_string(&text));
    else
        error_fill(err, SQLSTATE_DATETIME_RANGE,
                   "the system time must be after %s, when %s was last written; load an archive "
                   "oldest first, before any live write",
                   buffer_string(&text), name);
    buffer_free(&text);
    return false;
}

static bool check_all_good(const admission *self, error *err)
{
    for (size_t at = 0; at < self->events->group_count; at++) {
        const event_group *group = &self->events->groups[at];
        if (group->unreadable.count > 0)
            error_fill(err, SQLSTATE_DATA, "%s", group->unreadable.items[0].reason);
        else if (!first_fault(validate(self, group->rows), group->rows->rows, err))
            continue;
        return error_context(err, "nothing was written, as the transaction has a bad event");
    }
    return true;
}

/* The rows that are good and new. Keeps the new bad ones in weir.rejected. Events that are held
 * are judged again too, so that the reply to a repeat says what the first one did. */
static const batch *sift(admission *self, const event_group *group)
{
    const batch *rows = group->rows;
    const error **faults = validate(self, rows);
    if (!faults && group->unreadable.count == 0 && self->index >= self->held) {
        self->index += rows->rows;
        self->result->accepted += rows->rows;
        return rows;
    }

    uint32_t *kept = ARENA_ARRAY(self->memory, uint32_t, rows->rows), kept_count = 0, row = 0;
    size_t skipped = 0;
    for (; row < rows->rows || skipped < group->unreadable.count; self->index++) {
        const bool is_new = self->index >= self->held;
        if (skipped < group->unreadable.count &&
            (row == rows->rows || group->unreadable.items[skipped].index == row + skipped)) {
            const rejection *bad = &group->unreadable.items[skipped++];
            if (is_new)
                commit_reject(self->home, self->target, bad->reason, slice_of(bad->raw));
            self->new_rejected += is_new;
            continue;
        }
        if (faults && faults[row]) {
            const rejection bad = {(uint32_t)self->index, faults[row]->message, NULL};
            ARENA_PUSH(self->memory, self->result->invalid, bad);
            if (is_new)
                commit_reject_row(self->home, self->target, rows, row, bad.reason);
            self->new_rejected += is_new;
        } else {
            self->result->accepted++;
            if (is_new)
                kept[kept_count++] = row;
            else
                self->result->duplicates++;
        }
        row++;
    }
    return batch_take(rows, kept, kept_count, self->memory);
}

/* Returns how many rows replaced one written since that commit. */
static uint32_t upsert(partition *self, topic *target, const batch *rows, uint64_t since_commit)
{
    const write_rules rules = {.on_conflict = CONFLICT_REPLACE, .between_blocks = self->on_pause};
    write_result result;
    error err;
    const bool written = ctable_write(commit_table(self, target, since_commit), rows, rules,
                                      self->scratch, &result, &err);
    ASSERT(written);
    if (result.changes)
        commit_append(self, target, result.changes, NULL);
    return result.replaced_recent;
}

static uint32_t admit_events(admission *self, batch rows, const frame *encoded)
{
    partition *home = self->home;
    if (!self->target->row_at_a_time || self->events->is_one_batch)
        return write_append_events(home, self->target, rows, encoded);
    uint32_t behind = 0;
    for (uint32_t row = 0; row < rows.rows; row++) {
        behind += write_append_events(home, self->target,
                                      *batch_slice(&rows, row, 1, home->scratch), NULL);
        commit_let_triggers_run(home);
    }
    return behind;
}

static void admit(admission *self, const event_group *group)
{
    batch rows = *sift(self, group);
    if (rows.rows == 0)
        return;
    rows.header.producer = slice_of(self->events->producer ? self->events->producer : "");
    if (self->target->timeline)
        self->result->overwritten +=
            timeline_write(self->home, self->target->timeline, &rows, NULL,
                           MIN(self->first_time_us, self->home->system_time_us))
                .replaced_recent;
    else if (self->target->table)
        self->result->overwritten +=
            upsert(self->home, self->target, &rows,
                   self->first_commit ? self->first_commit : self->home->commit);
    else
        self->result->behind +=
            admit_events(self, rows, rows.rows == group->rows->rows ? group->encoded : NULL);
}

bool write_publication(partition *self, topic *target, const publication *events, arena *memory,
                       publication_result *result, error *err)
{
    const int64_t now_us = target->timeline ? timelines_now(self) : 0;
    admission it = {.home = self,
                    .target = target,
                    .events = events,
                    .memory = memory,
                    .result = result,
                    .first_time_us = TIME_MAX,
                    .system_time_us = events->system_time_us ? *events->system_time_us : now_us};
    *result = (publication_result){0};
    if (!check_sequence(&it, err))
        return false;
    const uint64_t count = count_numbers(events);
    const bool has_news = count > it.held_numbers;
    if (has_news && events->system_time_us && !check_system_time(&it, now_us, err))
        return false;
    if (has_news && (!write_has_room(self, target, false, err) ||
                     (events->is_atomic && !check_all_good(&it, err))))
        return false;

    commit_begin(self, 0);
    commit_group_events(self, events->is_one_batch);
    if (has_news && events->system_time_us)
        note_system_time(self, *events->system_time_us);
    for (size_t at = 0; at < events->group_count; at++)
        admit(&it, &events->groups[at]);
    if (has_news && (events->seq > 0 || it.new_rejected > 0))
        note_published(self, target, events->seq > 0 ? events->producer : NULL, events->seq + count,
                       events->digest, it.new_rejected);
    commit_end(self);

    const producer_mark *mark = events->seq > 0 ? topic_producer(target, events->producer) : NULL;
    result->commit_time_us = mark ? mark->last_time_us : self->commit_time_us;
    return true;
}

bool write_check_part(partition *self, topic *target, const publication *events, arena *memory,
                      error *err)
{
    const producer_mark *mark = topic_producer(target, events->producer);
    if (events->seq + count_numbers(events) <= (mark ? mark->next_seq : 1))
        return true;
    const int64_t now_us = target->timeline ? timelines_now(self) : 0;
    const admission it = {.home = self,
                          .target = target,
                          .events = events,
                          .memory = memory,
                          .system_time_us =
                              events->system_time_us ? *events->system_time_us : now_us};
    return (!events->system_time_us || check_system_time(&it, now_us, err)) &&
           check_all_good(&it, err);
}

/* A column that an UPSERT leaves alone is NULL in its rows, so the table's changes are what must
 * be checked. */
static bool check_rows(partition *self, const topic *target, const batch *rows, arena *memory,
                       error *err)
{
    return !first_fault(validate_rows(target->definition, rows, &self->options.limits,
                                      self->commit_time_us, memory),
                        rows->rows, err);
}

conflict_rule write_conflict_rule(const write_plan *how)
{
    static const conflict_rule rules[] = {[WRITE_FAIL] = CONFLICT_FAIL,
                                          [WRITE_SKIP] = CONFLICT_SKIP,
                                          [WRITE_REPLACE] = CONFLICT_REPLACE};
    return rules[how->on_conflict];
}

void write_dress(batch *rows, const topic *target, const write_plan *how, arena *memory)
{
    rows->schema = &target->definition->schema;
    rows->header = (batch_header){.producer = slice_of("")};
    rows->behind = NULL;
    if (how->deletes)
        rows->signs = memset(arena_alloc(memory, rows->rows), SIGN_DELETE, rows->rows);
}

/* Puts the changes that each batch made in its place. */
static bool write_table(partition *self, topic *target, const write_plan *how, batch_list rows,
                        arena *memory, uint64_t *count, error *err)
{
    const write_rules rules = {.on_conflict = write_conflict_rule(how),
                               .unchanged = how->unchanged,
                               .between_blocks = self->on_pause};
    VECTOR_EACH (each, rows) {
        write_result result;
        if (!ctable_write(commit_table_on_trial(self, target), *each, rules, memory, &result, err))
            return false;
        *count += result.written;
        *each = result.changes;
        partition_pause(self);
    }
    return true;
}

bool write_statement(partition *self, topic *target, const write_plan *how, batch_list rows,
                     arena *memory, uint64_t *count, error *err)
{
    *count = 0;
    if (!write_has_room(self, target, how->deletes, err))
        return false;
    VECTOR_EACH (each, rows)
        write_dress(*each, target, how, memory);

    commit_begin(self, 0);
    bool ok = !target->table || write_table(self, target, how, rows, memory, count, err);
    VECTOR_EACH (each, rows)
        ok = ok && (!*each || check_rows(self, target, *each, memory, err));
    if (!ok) {
        commit_abandon(self);
        return false;
    }
    VECTOR_EACH (each, rows) {
        if (!*each)
            continue;
        if (target->table) {
            commit_append(self, target, *each, NULL);
        } else {
            write_append_events(self, target, **each, NULL);
            *count += (*each)->rows;
        }
    }
    commit_end(self);
    return true;
}

batch_list write_put_deletes_first(batch_list edits, arena *memory)
{
    batch_list result = {0};
    for (int deletes = 1; deletes >= 0; deletes--) {
        VECTOR_EACH (each, edits) {
            uint32_t *rows = ARENA_ARRAY(memory, uint32_t, (*each)->rows), count = 0;
            for (uint32_t row = 0; row < (*each)->rows; row++)
                if (batch_deletes(*each, row) == deletes)
                    rows[count++] = row;
            if (count > 0)
                ARENA_PUSH(memory, result,
                           count == (*each)->rows ? *each : batch_take(*each, rows, count, memory));
        }
    }
    return result;
}

/* On trial: the revisions are not appended yet. */
static bool try_edits(partition *self, topic *timeline, const write_plan *how, bool is_insert,
                      batch **edits, edit_result *result, arena *memory, error *err)
{
    const relation *definition = timeline->definition;
    const edit_rules rules = {.on_conflict = write_conflict_rule(how),
                              .unchanged = how->unchanged,
                              .ends_at_next = is_insert && edits_end_at_next(definition)};
    if (is_insert) {
        if (first_fault(validate_periods(definition, *edits, self->commit_time_us, NULL, memory),
                        (*edits)->rows, err))
            return false;
        *edits = edits_from_rows(definition, *edits, self->commit_time_us, memory);
    }
    return history_edit(timeline->history, *edits, rules, TIME_MAX, memory, result, err) &&
           (!result->revisions ||
            check_rows(self, timeline->current, result->revisions, memory, err));
}

bool write_edits(partition *self, topic *target, const write_plan *how, bool is_insert,
                 batch_list rows, arena *memory, uint64_t *count, error *err)
{
    topic *timeline = target->timeline;
    *count = 0;
    if (!write_has_room(self, target, how->deletes, err))
        return false;
    VECTOR_EACH (each, rows)
        write_dress(*each, timeline, how, memory);
    rows = write_put_deletes_first(rows, memory);
    edit_result *results = ARENA_ARRAY(memory, edit_result, rows.count);
    commit_begin(self, 0);
    timeline_open(self, timeline);
    bool ok = true;
    for (size_t at = 0; ok && at < rows.count; at++)
        ok = try_edits(self, timeline, how, is_insert, &rows.items[at], &results[at], memory, err);
    if (!ok)
        commit_undo_history(self, timeline);
    for (size_t at = 0; ok && at < rows.count; at++) {
        if (batch_deletes(rows.items[at], 0) == how->deletes)
            *count += results[at].written;
        timeline_append(self, timeline, rows.items[at], results[at].revisions);
    }
    commit_drain(self);
    commit_end(self);
    if (!ok && error_is(err, SQLSTATE_DAMAGED))
        partition_stop(self, err);
    return ok;
}

void write_contents(partition *self, topic *target, const batch *rows, arena *memory)
{
    commit_begin(self, 0);
    ctable *table = commit_table(self, target, self->commit);
    ctable_mark(table);
    upsert(self, target, rows, self->commit);
    for (const batch *deleted; (deleted = ctable_sweep(table, memory));)
        commit_append(self, target, deleted, NULL);
    commit_end(self);
}

void write_watermark(partition *self, topic *target, int64_t watermark_us)
{
    commit_begin(self, 0);
    batch *empty = batch_new(&target->definition->schema, 0, self->scratch);
    empty->header.watermark_us = watermark_us;
    commit_append(self, target, empty, NULL);
    commit_end(self);
}
