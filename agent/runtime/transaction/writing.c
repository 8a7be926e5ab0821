/* Buffers writes, takes them back, and commits them. */
#include <inttypes.h>

#include "agent/runtime/commit.h"
#include "agent/runtime/edits.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/timeline.h"
#include "agent/runtime/transaction/state.h"
#include "agent/runtime/validation.h"

write_target *transaction_target(const transaction *self, uint64_t relation_id)
{
    VECTOR_EACH (each, self->targets)
        if ((*each)->definition->id == relation_id)
            return *each;
    return NULL;
}

bool transaction_check_target(const transaction *self, const relation *written, error *err)
{
    const topic *now = partition_topic(self->home, written->id);
    if (now && now->definition->schema_version == written->schema_version &&
        now->definition->options.history == written->options.history)
        return true;
    return error_set(err, SQLSTATE_SERIALIZATION,
                     "%s was altered or dropped while the transaction wrote to it; run the "
                     "transaction again",
                     written->name);
}

static write_target *open_target(transaction *self, const topic *stored)
{
    write_target *target = transaction_target(self, stored->definition->id);
    if (target)
        return target;
    target = NEW(write_target);
    target->definition = relation_retain(stored->definition);
    target->own = stored->table ? shadow_new(self->home, stored) : NULL;
    VECTOR_PUSH(self->targets, target);
    return target;
}

/* A statement's write, on its way into the buffer. */
typedef struct {
    transaction *within;
    const topic *stored;
    const write_plan *how;
    bool is_insert;
    arena *memory;
    write_outcome *outcome;
} writing;

static buffered_write *buffer_rows(const writing *self, const batch *rows)
{
    const topic *timeline = self->stored->timeline;
    arena *memory = arena_new();
    buffered_write *write = ARENA_NEW(memory, buffered_write);
    *write = (buffered_write){.memory = memory,
                              .statement = self->within->statement,
                              .target = open_target(self->within, self->stored),
                              .takes_periods = timeline && self->is_insert};
    batch *kept = batch_copy(rows, memory);
    kept->schema =
        timeline ? schema_copy(rows->schema, memory) : &write->target->definition->schema;
    write->rows = kept;
    write->rules = (edit_rules){.on_conflict = write_conflict_rule(self->how),
                                .ends_at_next = write->takes_periods &&
                                                edits_end_at_next(timeline->definition)};
    if (self->how->unchanged)
        write->rules.unchanged = arena_copy(memory, self->how->unchanged, rows->schema->count);
    write->target->writes++;
    VECTOR_PUSH(self->within->writes, write);
    return write;
}

static bool check_rows(const writing *self, const batch *rows, error *err)
{
    const partition *home = self->within->home;
    return !rows ||
           !first_fault(validate_rows(self->stored->definition, rows, &home->options.limits,
                                      home->commit_time_us, self->memory),
                        rows->rows, err);
}

static void give_back(const writing *self, const batch *rows)
{
    if (rows->rows > 0)
        ARENA_PUSH(self->memory, self->outcome->rows,
                   batch_conform(rows, &self->stored->definition->schema, self->memory));
}

/* Changes leave out a row that was given the values it had, and such a row counts as written. */
static void give_back_written(const writing *self, const shadow *own, const batch *rows,
                              const batch *changes)
{
    const batch *source = self->how->on_conflict == WRITE_SKIP ? changes : rows;
    if (!source)
        return;
    const batch *written = batch_take_by_sign(source, false, self->memory);
    give_back(self, self->how->unchanged ? shadow_rows_of(own, written, self->memory) : written);
}

/* An upsert of whole rows comes out the same whatever the table had. */
static bool depends_on_table(const writing *self)
{
    return self->stored->timeline || self->how->on_conflict != WRITE_REPLACE ||
           self->how->unchanged;
}

static bool write_shadow(const writing *self, buffered_write *write, const batch *rows, error *err)
{
    transaction *within = self->within;
    const topic *timeline = self->stored->timeline;
    const int64_t time_us = within->snapshot_us;
    shadow *own = write->target->own;
    const pin *stored = transaction_pin(within, timeline ? timeline : self->stored, err);
    if (!stored || !shadow_cover(own, stored, rows, time_us, write->memory, &write->mark, err))
        return false;
    if (depends_on_table(self))
        read_set_add_keys(within->reads, stored, self->stored->definition->key,
                          write->mark.keys->columns, write->mark.keys->rows, self->memory);

    if (timeline && self->is_insert) {
        if (first_fault(validate_periods(timeline->definition, rows, time_us, NULL, self->memory),
                        rows->rows, err))
            return false;
        rows = edits_from_rows(timeline->definition, rows, time_us, self->memory);
    }
    if (self->how->returning && self->how->deletes)
        give_back(self, shadow_rows_of(own, write->mark.keys, self->memory));
    const batch *changes;
    uint64_t written;
    if (!shadow_write(own, rows, write->rules, time_us, self->memory, &changes, &written, err))
        return false;
    /* An UPDATE that moves a history's rows to other keys counts them once. */
    if (!timeline || self->is_insert || batch_deletes(rows, 0) == self->how->deletes)
        self->outcome->count += written;
    if (self->how->returning && !self->how->deletes)
        give_back_written(self, own, rows, changes);
    if (changes)
        ARENA_PUSH(self->memory, self->outcome->changes, (batch *)changes);
    return check_rows(self, changes, err);
}

static bool write_events(const writing *self, const batch *rows, error *err)
{
    self->outcome->count += rows->rows;
    ARENA_PUSH(self->memory, self->outcome->changes, (batch *)rows);
    if (self->how->returning)
        give_back(self, rows);
    return check_rows(self, rows, err);
}

static void count_buffered(transaction *self)
{
    self->home->buffered_bytes -= self->buffered_bytes;
    self->buffered_bytes = self->write_bytes;
    VECTOR_EACH (each, self->targets)
        self->buffered_bytes += (*each)->own ? shadow_bytes((*each)->own) : 0;
    self->home->buffered_bytes += self->buffered_bytes;
}

static bool check_size(const transaction *self, error *err)
{
    const int64_t max_bytes = self->home->options.limits.max_transaction_bytes;
    if ((int64_t)self->buffered_bytes > max_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "the transaction's writes are over max_transaction_bytes (%" PRId64 ")",
                         max_bytes);
    return memory_fits_transactions(self->home, err);
}

bool transaction_write(transaction *self, const write_plan *how, bool is_insert, batch_list rows,
                       arena *memory, write_outcome *outcome, error *err)
{
    *outcome = (write_outcome){0};
    const write_target *earlier = transaction_target(self, how->target->id);
    if (!transaction_check_target(self, earlier ? earlier->definition : how->target, err))
        return false;
    const topic *stored = partition_topic(self->home, how->target->id);
    const writing it = {self, stored, how, is_insert, memory, outcome};
    VECTOR_EACH (each, rows)
        write_dress(*each, stored->timeline ? stored->timeline : stored, how, memory);
    if (stored->timeline && !is_insert)
        rows = write_put_deletes_first(rows, memory);

    VECTOR_EACH (each, rows) {
        if ((*each)->rows == 0)
            continue;
        buffered_write *write = buffer_rows(&it, *each);
        const bool ok =
            stored->table ? write_shadow(&it, write, *each, err) : write_events(&it, *each, err);
        self->write_bytes += arena_footprint_bytes(write->memory);
        count_buffered(self);
        if (!ok || !check_size(self, err))
            return false;
    }
    return true;
}

size_t transaction_count_writes(const transaction *self)
{
    return self->writes.count;
}

void transaction_undo_after(transaction *self, uint64_t statement_number)
{
    size_t kept = self->writes.count;
    while (kept > 0 && self->writes.items[kept - 1]->statement > statement_number)
        kept--;
    transaction_undo_to(self, kept);
}

void transaction_undo_to(transaction *self, size_t writes)
{
    while (self->writes.count > writes) {
        buffered_write *write = self->writes.items[self->writes.count - 1];
        write_target *target = write->target;
        if (--target->writes > 0 && write->mark.keys)
            shadow_undo(target->own, &write->mark,
                        self->snapshot_us ? self->snapshot_us : self->home->commit_time_us);
        /* Targets are in the order of their first writes, so one that has none left is the last. */
        if (target->writes == 0) {
            self->targets.count--;
            shadow_destroy(&target->own);
            relation_release(&target->definition);
            free(target);
        }
        self->write_bytes -= arena_footprint_bytes(write->memory);
        self->writes.count--;
        arena_destroy(&(arena *){write->memory});
    }
    count_buffered(self);
}

static bool only_deletes(const transaction *self, const write_target *target)
{
    VECTOR_EACH (each, self->writes)
        for (uint32_t row = 0; (*each)->target == target && row < (*each)->rows->rows; row++)
            if (batch_sign((*each)->rows, row) != SIGN_DELETE)
                return false;
    return true;
}

static bool check_targets(const transaction *self, error *err)
{
    VECTOR_EACH (each, self->targets) {
        const relation *written = (*each)->definition;
        if (!transaction_check_target(self, written, err) ||
            !write_has_room(self->home, partition_topic(self->home, written->id),
                            only_deletes(self, *each), err))
            return false;
    }
    return true;
}

/* Gives a write to a history the periods that it has in the open commit. */
static const batch *edits_at_commit(const partition *home, const buffered_write *write,
                                    arena *memory)
{
    const relation *timeline =
        partition_topic(home, write->target->definition->id)->timeline->definition;
    batch *rows = arena_copy(memory, write->rows, sizeof *rows);
    rows->schema = &timeline->schema;
    return write->takes_periods ? edits_from_rows(timeline, rows, home->commit_time_us, memory)
                                : rows;
}

/* A period that starts at the commit may have ended before it, and its row would vanish. */
static bool check_periods(const partition *home, const buffered_write *write, error *err)
{
    const relation *table = write->target->definition;
    if (!table->options.history)
        return true;
    arena *scratch = arena_new();
    const batch *edits = edits_at_commit(home, write, scratch);
    const period_columns periods = edits_periods(edits);
    bool ok = true;
    for (uint32_t row = 0; ok && row < edits->rows; row++)
        ok = !column_is_null(periods.from, row) ||
             !period_is_empty(edits_period(periods, row, home->commit_time_us));
    arena_destroy(&scratch);
    return ok || error_set(err, SQLSTATE_SERIALIZATION,
                           "a period that the transaction wrote in %s ended before the commit, at "
                           "which it was to start; run the transaction again",
                           table->name);
}

/* The keys that the write met are as they were in the shadow, so it cannot fail. */
static void commit_write(partition *home, const buffered_write *write)
{
    topic *target = partition_topic(home, write->target->definition->id);
    topic *timeline = target->timeline;
    batch rows = *write->rows;
    rows.schema = &target->definition->schema;
    edit_rules rules = write->rules;
    if (rules.on_conflict == CONFLICT_FAIL)
        rules.on_conflict = CONFLICT_REPLACE;

    if (timeline) {
        timeline_edit(home, timeline, edits_at_commit(home, write, write->memory), rules, TIME_MAX);
    } else if (target->table) {
        const write_rules table_rules = {.on_conflict = rules.on_conflict,
                                         .unchanged = rules.unchanged,
                                         .between_blocks = home->on_pause};
        write_result result;
        const bool ok = ctable_write(commit_table(home, target, home->commit), &rows, table_rules,
                                     home->scratch, &result, &(error){0});
        ASSERT(ok);
        commit_append(home, target, result.changes, NULL);
    } else {
        write_append_events(home, target, rows, NULL);
    }
}

bool transaction_apply(transaction *self, error *err)
{
    transaction_renew_snapshot(self);
    VECTOR_EACH (each, self->writes)
        if (!check_periods(self->home, *each, err))
            return false;
    VECTOR_EACH (each, self->writes)
        commit_write(self->home, *each);
    return true;
}

query_status transaction_check(transaction *self, error *err)
{
    partition *home = self->home;
    if (self->writes.count == 0)
        return QUERY_DONE;
    /* Without snapshots the tables keep no old versions of what is about to be written. */
    transaction_renew_snapshot(self);
    if (!check_targets(self, err))
        return QUERY_FAILED;
    /* A period that has started or ended meanwhile is a change like any other. */
    timelines_now(home);
    return read_set_check(self->reads, home, self->now_us, err);
}

void transaction_leave_receipt(transaction *self, commit_receipt wanted)
{
    free(self->receipt_name);
    self->receipt_name = memory_strdup(wanted.name);
    self->receipt_number = wanted.number;
}

/* A commit that its client gave up on may end after a later one. */
static void note_receipt(const transaction *self)
{
    const topic *first = partition_topic(self->home, self->targets.items[0]->definition->id);
    const producer_mark *mark = topic_producer(first, self->receipt_name);
    if (!mark || mark->next_seq < self->receipt_number)
        note_published(self->home, first, self->receipt_name, self->receipt_number, NULL, 0);
}

query_status transaction_commit(transaction *self, error *err)
{
    partition *home = self->home;
    const query_status status = transaction_check(self, err);
    if (status != QUERY_DONE || self->writes.count == 0)
        return status;

    commit_begin(home, 0);
    const bool ok = transaction_apply(self, err);
    if (ok && self->receipt_name)
        note_receipt(self);
    commit_end(home);
    if (home->has_stopped)
        *err = home->failure;
    return ok && !home->has_stopped ? QUERY_DONE : QUERY_FAILED;
}

bool transaction_commit_whole(transaction *self, error *err)
{
    query_status status = QUERY_WAITING;
    while (status == QUERY_WAITING)
        status = transaction_commit(self, err);
    return status == QUERY_DONE;
}

bool transaction_writes_history(const transaction *self)
{
    VECTOR_EACH (each, self->targets)
        if ((*each)->definition->options.history)
            return true;
    return false;
}
