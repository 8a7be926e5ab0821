#include "agent/procedures/store.h"

#include <inttypes.h>

#include "agent/runtime/commit.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/validation.h"

store *store_new(partition *home)
{
    store *self = NEW(store);
    self->home = home;
    self->memory = arena_new();
    self->scratch = arena_new();
    return self;
}

void store_destroy(store **self)
{
    store *it = *self;
    if (!it)
        return;
    VECTOR_EACH (each, it->drafts) {
        row_buffer_free(&(*each)->rows);
        VECTOR_FREE((*each)->batches);
        free(*each);
    }
    VECTOR_FREE(it->drafts);
    VECTOR_FREE(it->writes);
    arena_destroy(&it->memory);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

draft *store_draft(store *self, topic *target)
{
    VECTOR_EACH (each, self->drafts)
        if ((*each)->target == target)
            return *each;
    draft *added = NEW(draft);
    added->target = target;
    added->rows = row_buffer_make(&target->definition->schema);
    VECTOR_PUSH(self->drafts, added);
    return added;
}

void store_begin(store *self, store_rules rules)
{
    ASSERT(self->writes.count == 0);
    self->rules = rules;
    self->is_exhausted = false;
    self->work = 0;
}

static size_t unsettled_bytes(const store *self)
{
    size_t bytes = 0;
    VECTOR_EACH (each, self->drafts) {
        const uint32_t rows = (*each)->rows.all.rows;
        if (rows > (*each)->settled)
            bytes += row_buffer_bytes(&(*each)->rows) / rows * (rows - (*each)->settled);
    }
    return bytes;
}

static bool is_within_limits(const store *self, error *err)
{
    const partition *home = self->home;
    const int64_t max_bytes = home->options.limits.max_transaction_bytes;
    if (clock_steady_us(home->host->clock) - self->rules.started_us > self->rules.time_limit_us)
        return error_set(
            err, SQLSTATE_CANCELED,
            "the procedure was stopped after %g ms; give it WITH (time_limit = '...'), "
            "or raise procedure_timeout_ms",
            (double)self->rules.time_limit_us / MILLISECOND_US);
    const size_t bytes = unsettled_bytes(self);
    if ((int64_t)bytes > max_bytes)
        return error_set(err, SQLSTATE_LIMIT,
                         "the transaction's writes are over max_transaction_bytes (%" PRId64 ")",
                         max_bytes);
    return memory_fits_query(home, bytes, err);
}

bool store_check_limits(store *self, error *err)
{
    self->work = 0;
    self->is_exhausted = self->rules.time_limit_us > 0 && !is_within_limits(self, err);
    return !self->is_exhausted;
}

static void mark_write(store *self, draft *to, const char *late_row)
{
    const transaction *within = self->rules.within;
    VECTOR_PUSH(self->writes,
                (store_write_mark){to, to->rows.all.rows,
                                   within ? transaction_count_writes(within) : 0, late_row});
}

static batch *as_stored(const topic *target, const batch *rows, arena *memory)
{
    const relation *table = target->definition;
    column *key = ARENA_ARRAY(memory, column, table->key.count);
    for (uint32_t at = 0; at < table->key.count; at++)
        key[at] = rows->columns[schema_find_id(rows->schema, table->key.ids[at])];
    ctable_index *primary = ctable_index_acquire(target->table, table->key);
    ctable_matches found;
    const bool has_any =
        ctable_index_probe(primary, &(ctable_probe){.keys = key, .key_rows = rows->rows},
                           &table->schema, memory, &found);
    ctable_index_release(&primary);
    return has_any ? found.rows : batch_new(&table->schema, 0, memory);
}

/* For RETURNING. The changes leave out a row that was given the values it had. */
static batch *rows_written(const topic *target, const write_plan *how, batch *rows, batch *changes,
                           arena *memory)
{
    if (!target->table || how->deletes || how->on_conflict == WRITE_SKIP)
        return changes;
    batch *written = rows->signs ? batch_take_by_sign(rows, false, memory) : rows;
    return how->unchanged ? as_stored(target, written, memory) : written;
}

static bool write_in_place(store *self, draft *to, const write_plan *how, batch *rows,
                           arena *memory, write_outcome *outcome, error *err)
{
    partition *home = self->home;
    topic *target = to->target;
    write_dress(rows, target, how, memory);
    write_result result = {.changes = rows, .written = rows->rows};
    const write_rules rules = {.on_conflict = write_conflict_rule(how),
                               .unchanged = how->unchanged};
    const bool is_written = !target->table || ctable_write(commit_table(home, target, home->commit),
                                                           rows, rules, memory, &result, err);
    batch *changes = result.changes;
    row_buffer_append(&to->rows, changes, 0, changes->rows);
    outcome->count += result.written;
    if (!is_written || first_fault(validate_rows(target->definition, changes, &home->options.limits,
                                                 self->rules.now_us, memory),
                                   changes->rows, err))
        return false;
    ARENA_PUSH(memory, outcome->changes, changes);
    if (how->returning)
        ARENA_PUSH(memory, outcome->rows, rows_written(target, how, rows, changes, memory));
    self->work += rows->rows;
    return store_may_go_on(self, err);
}

bool store_write(store *self, draft *to, const write_plan *how, bool is_insert, batch_list rows,
                 arena *memory, write_outcome *outcome, error *err)
{
    *outcome = (write_outcome){0};
    mark_write(self, to, NULL);
    if (!self->rules.within) {
        VECTOR_EACH (each, rows)
            if (!write_in_place(self, to, how, *each, memory, outcome, err))
                return false;
        return true;
    }
    if (!transaction_write(self->rules.within, how, is_insert, rows, memory, outcome, err)) {
        self->is_exhausted = error_is(err, SQLSTATE_LIMIT) || error_is(err, SQLSTATE_OUT_OF_MEMORY);
        return false;
    }
    VECTOR_EACH (changes, outcome->changes)
        if (self->rules.is_trigger && !to->target->timeline)
            row_buffer_append(&to->rows, *changes, 0, (*changes)->rows);
    return store_check_limits(self, err);
}

void store_reject_late(store *self, draft *window, const batch *rows, uint32_t row)
{
    buffer text = {0};
    batch_format_json(rows, row, &text);
    mark_write(self, window, arena_strdup(self->memory, buffer_string(&text)));
    buffer_free(&text);
}

/* The changes backwards, each turned into its opposite. */
static void write_back(store *self, const draft *from, uint32_t first)
{
    const batch *all = &from->rows.all;
    const uint32_t count = all->rows - first;
    uint32_t *backwards = ARENA_ARRAY(self->memory, uint32_t, count);
    uint8_t *signs = arena_alloc(self->memory, count);
    for (uint32_t at = 0; at < count; at++) {
        backwards[at] = all->rows - 1 - at;
        signs[at] = batch_sign(all, backwards[at]) ^ SIGN_DELETE;
    }
    batch *opposite = batch_take(all, backwards, count, self->memory);
    opposite->signs = signs;
    ctable_apply(from->target->table, opposite);
}

void store_undo(store *self, size_t writes)
{
    if (self->rules.within && writes < self->writes.count)
        transaction_undo_to(self->rules.within, self->writes.items[writes].within_writes);
    while (self->writes.count > writes) {
        const store_write_mark last = self->writes.items[--self->writes.count];
        if (!self->rules.within && last.to->target->table && last.first < last.to->rows.all.rows)
            write_back(self, last.to, last.first);
        row_buffer_truncate(&last.to->rows, last.first);
    }
    if (writes == 0)
        arena_reset(self->memory);
}

static void record_late(const store *self, const store_write_mark *late)
{
    static const char reason[] = "the row is late: the window has slid past its time";
    partition *home = self->home;
    if (self->rules.follows_rejected)
        platform_report(home->host, home->name, "window %s: %s", late->to->target->definition->name,
                        reason);
    else
        commit_reject(home, late->to->target, reason, slice_of(late->late_row));
}

bool store_settle(store *self, draft_handler *on_added, void *context)
{
    bool is_watched = false;
    VECTOR_EACH (write, self->writes) {
        draft *to = write->to;
        const row_range added = {to->settled, to->rows.all.rows};
        if (write->late_row && !self->home->replaying)
            record_late(self, write);
        if (added.first == added.end)
            continue;
        if (added.end - added.first > 1 && !to->target->table)
            VECTOR_PUSH(to->batches, added);
        if (on_added)
            on_added(context, to, added);
        is_watched |= to->target->is_watched;
        to->settled = added.end;
    }
    self->writes.count = 0;
    arena_reset(self->memory);
    return is_watched;
}

/* Where a batch from `first` on is full. It does not part the halves of an update. */
static uint32_t end_of_piece(const batch *all, row_range left)
{
    uint32_t end = MIN(left.end, left.first + BATCH_ROWS);
    for (const column *each = all->columns; each < all->columns + all->schema->count; each++) {
        size_t bytes = 0;
        for (uint32_t row = left.first; type_layout(each->type) == LAYOUT_STRING && row < end;
             row++)
            if ((bytes += each->strings[row].size) > BATCH_BYTES)
                end = row + 1;
    }
    return end + (batch_sign(all, end - 1) == SIGN_UPDATE_OLD);
}

static void append_range(store *self, const draft *from, row_range left, bool is_atomic)
{
    commit_group_events(self->home, is_atomic);
    while (left.first < left.end) {
        const uint32_t end = end_of_piece(&from->rows.all, left);
        const batch *piece =
            batch_slice(&from->rows.all, left.first, end - left.first, self->memory);
        if (from->target->table)
            commit_append(self->home, from->target, piece, NULL);
        else
            write_append_events(self->home, from->target, *piece, NULL);
        left.first = end;
    }
}

static void flush_draft(store *self, const draft *from, bool is_logged)
{
    /* Recovery finds what was logged further on. */
    if (from->settled == 0 || (is_logged && self->home->replaying))
        return;
    commit_keep_unlogged(self->home, is_logged ? NULL : from->target);
    uint32_t next = 0;
    VECTOR_EACH (together, from->batches) {
        append_range(self, from, (row_range){next, together->first}, false);
        append_range(self, from, *together, true);
        next = together->end;
    }
    append_range(self, from, (row_range){next, from->settled}, false);
    commit_keep_unlogged(self->home, NULL);
}

/* Tables come first. They have all their changes already, and a view that joins the events to them
 * must find the same when it is replayed. */
void store_flush(store *self, bool is_logged)
{
    for (int is_table = 1; is_table >= 0; is_table--)
        VECTOR_EACH (each, self->drafts)
            if (topic_is_table((*each)->target) == is_table)
                flush_draft(self, *each, is_logged || (*each)->target->is_followed);
    store_forget(self);
}

void store_forget(store *self)
{
    VECTOR_EACH (each, self->drafts) {
        row_buffer_truncate(&(*each)->rows, 0);
        (*each)->settled = 0;
        (*each)->batches.count = 0;
    }
    self->writes.count = 0;
    arena_reset(self->memory);
}

uint64_t store_settled_rows(const store *self)
{
    uint64_t rows = 0;
    VECTOR_EACH (each, self->drafts)
        rows += (*each)->settled;
    return rows;
}
