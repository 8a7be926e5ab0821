/* What the log says of triggers, and how recovery follows it. */
#include <inttypes.h>

#include "agent/procedures/state.h"
#include "agent/runtime/commit.h"

static const schema journal_fields = {
    &(field){.id = 1, .name = "entry", .type = {.id = TYPE_BIGINT}}, 1};

void journal_add(dataflows *self, bool is_committed)
{
    for (size_t at = 0; self->is_weak && at < self->entries.count; at++)
        VECTOR_PUSH(self->journal, (int64_t)self->entries.items[at]->intake->id * JOURNAL_FLAGS +
                                       (at > 0 ? JOURNAL_JOINS : 0) +
                                       (is_committed ? 0 : JOURNAL_ABORTED));
}

/* The same few triggers take turns, so it shrinks to almost nothing. */
static void note_derived(dataflows *self)
{
    batch *entries = batch_new(&journal_fields, 0, self->scratch);
    entries->columns[0].ints = self->journal.items;
    entries->rows = (uint32_t)self->journal.count;
    buffer packed = {0}, out = {0};
    frame_encode(entries, true, &packed);
    map_writer note = map_begin(&out);
    pack_bytes(map_key(&note, "journal"), buffer_slice(&packed));
    pack_uint(map_key(&note, "rows"), store_settled_rows(self->data));
    commit_record(self->home, RECORD_DERIVED, buffer_slice(&out), true);
    buffer_free(&packed);
    buffer_free(&out);
    self->journal.count = 0;
}

void journal_flush(dataflows *self)
{
    if (self->journal.count > 0)
        note_derived(self);
    store_flush(self->data, !self->is_weak);
}

bool journal_has_progress(const dataflows *self)
{
    VECTOR_EACH (each, self->triggers)
        if ((*each)->has_news || (*each)->is_full != trigger_overflows(*each))
            return true;
    return false;
}

void journal_note_progress(dataflows *self)
{
    size_t count = 0;
    VECTOR_EACH (each, self->triggers) {
        const bool is_full = trigger_overflows(*each);
        (*each)->has_news |= is_full != (*each)->is_full;
        (*each)->is_full = is_full;
        count += (*each)->has_news;
    }
    buffer out = {0};
    map_writer note = map_begin(&out);
    pack_array(map_key(&note, "triggers"), count);
    VECTOR_EACH (each, self->triggers) {
        trigger *it = *each;
        if (!it->has_news)
            continue;
        map_writer fields = map_begin(&out);
        pack_uint(map_key(&fields, "id"), it->intake->id);
        pack_uint(map_key(&fields, "taken"), it->waiting.taken);
        pack_uint(map_key(&fields, "due"),
                  it->waiting.due - MIN(it->waiting.due, it->waiting.taken));
        pack_uint(map_key(&fields, "committed"), it->committed);
        pack_uint(map_key(&fields, "aborted"), it->aborted);
        pack_bool(map_key(&fields, "full"), it->is_full);
        it->has_news = false;
    }
    if (count > 0)
        commit_record(self->home, RECORD_PROGRESS, buffer_slice(&out), true);
    buffer_free(&out);
}

static trigger *find_trigger(const dataflows *self, uint64_t id, error *err)
{
    const view *intake = partition_view(self->home, id);
    if (intake && intake->trigger)
        return intake->trigger;
    error_fill(err, SQLSTATE_DAMAGED, "the log names a trigger that does not exist");
    return NULL;
}

static bool fail_as_out_of_step(const trigger *subject, error *err)
{
    return error_set(err, SQLSTATE_DAMAGED,
                     "the log has trigger %s take rows that it was not given",
                     trigger_name(subject));
}

bool dataflows_apply_progress(dataflows *self, map_reader *note)
{
    const msgpack_object_array triggers = map_array(note, "triggers");
    for (uint32_t at = 0; at < triggers.size; at++) {
        map_reader fields = map_read(&triggers.ptr[at], note->memory, note->err);
        trigger *it = find_trigger(self, map_uint(&fields, "id"), note->err);
        const uint64_t taken = map_uint(&fields, "taken");
        if (!it || fields.failed)
            return false;
        if (taken < it->waiting.taken || taken > inbox_received(&it->waiting))
            return fail_as_out_of_step(it, note->err);
        inbox_take(&it->waiting, taken);
        it->waiting.due = taken + map_uint(&fields, "due");
        it->committed = map_uint(&fields, "committed");
        it->aborted = map_uint(&fields, "aborted");
        it->is_full = map_flag(&fields, "full");
        it->has_news = false;
    }
    return true;
}

static bool fail_to_derive(const trigger *subject, const char *why, error *err)
{
    return error_set(err, SQLSTATE_WRONG_STATE,
                     "trigger %s has weak recovery, and does not do again what it did before: %s; "
                     "recover with the release and the settings that it ran with",
                     trigger_name(subject), why);
}

/* Takes the entries of one transaction. */
static bool read_entries(dataflows *self, const batch *journal, uint32_t *next, error *err)
{
    const int64_t *entries = journal->columns[0].ints;
    self->entries.count = 0;
    do {
        trigger *entry = find_trigger(self, (uint64_t)entries[*next] / JOURNAL_FLAGS, err);
        if (!entry)
            return false;
        if (!inbox_has_item(&entry->waiting))
            return fail_as_out_of_step(entry, err);
        VECTOR_PUSH(self->entries, entry);
    } while (++*next < journal->rows && entries[*next] & JOURNAL_JOINS);
    VECTOR_EACH (each, self->triggers)
        if (!(*each)->node.action &&
            (*each == self->entries.items[0] ||
             ((*each)->node.nest && (*each)->node.nest == self->entries.items[0]->node.nest)))
            return fail_to_derive(*each, (*each)->node.failure->message, err);
    return true;
}

/* A transaction that was aborted left nothing behind, so it is not run: a limit that stopped it
 * need not stop it again. */
static bool run_again(dataflows *self, const batch *journal, error *err)
{
    for (uint32_t next = 0; next < journal->rows;) {
        const bool was_aborted = journal->columns[0].ints[next] & JOURNAL_ABORTED;
        if (!read_entries(self, journal, &next, err))
            return false;
        if (was_aborted)
            firing_abort(self);
        else if (firing_run(self, (store_rules){.now_us = self->home->commit_time_us}))
            firing_commit(self);
        else
            return fail_to_derive(self->running.context, self->failure.message, err);
    }
    return true;
}

bool dataflows_derive(dataflows *self, map_reader *note)
{
    const slice packed = map_bytes(note, "journal");
    const uint64_t rows = map_uint(note, "rows");
    arena *memory = arena_new();
    frame opened;
    const batch *journal = !note->failed && frame_open(packed, &opened, note->err)
                               ? frame_decode(&opened, &journal_fields, FRAME_TRUSTED,
                                              FRAME_NO_LIMIT, memory, note->err)
                               : NULL;
    self->running.on_notice = NULL;
    self->is_running = true;
    const bool ok = journal && journal->rows > 0 && run_again(self, journal, note->err) &&
                    (store_settled_rows(self->data) == rows ||
                     fail_to_derive(self->entries.items[0], "it writes other rows", note->err));
    if (ok)
        store_flush(self->data, false);
    self->is_running = false;
    interpreter_rest(&self->running);
    arena_destroy(&memory);
    return ok;
}
