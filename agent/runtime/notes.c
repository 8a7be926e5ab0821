#include "agent/runtime/notes.h"

#include <inttypes.h>

#include "agent/procedures/dataflows.h"
#include "agent/runtime/edits.h"
#include "agent/runtime/event_index.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/rhythm/analysis.h"
#include "topics/directory.h"

static map_writer note_about(buffer *out, const topic *subject)
{
    map_writer note = map_begin(out);
    pack_uint(map_key(&note, "topic"), subject->definition->id);
    return note;
}

static void pack_position(map_writer *note, topic_position place)
{
    pack_uint(map_key(note, "epoch"), place.epoch);
    pack_uint(map_key(note, "seq"), place.seq);
}

static topic_position read_position(map_reader *note)
{
    const uint32_t epoch = (uint32_t)map_uint(note, "epoch");
    return (topic_position){epoch, map_uint(note, "seq")};
}

/* Frees the note. */
static void submit(partition *self, record_kind kind, buffer *note, bool durable)
{
    error err;
    commit_record(self, kind, buffer_slice(note), durable);
    if (!note_apply(self, kind, buffer_slice(note), &err))
        partition_stop(self, &err);
    buffer_free(note);
}

static void submit_about(partition *self, record_kind kind, buffer *note, const topic *subject)
{
    submit(self, kind, note, subject->definition->options.durable);
}

void note_open(partition *self, uint64_t disk_id, bool was_unclean)
{
    buffer out = {0};
    map_writer note = map_begin(&out);
    pack_string(map_key(&note, "name"), self->name);
    pack_uint(map_key(&note, "disk_id"), disk_id);
    pack_bool(map_key(&note, "unclean"), was_unclean);
    submit(self, RECORD_OPEN, &out, true);
}

static bool apply_open(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    const char *name = map_string(note, "name");
    if (!note->failed && strcmp(name, self->name) != 0)
        return error_set(note->err, SQLSTATE_WRONG_STATE,
                         "%s is the directory of partition %s, not %s", self->directory, name,
                         self->name);
    self->disk_id = map_uint(note, "disk_id");
    if (!map_flag(note, "unclean"))
        return true;
    VECTOR_EACH (each, self->topics)
        if ((*each)->owned && !(*each)->definition->options.durable)
            topic_begin_epoch(*each, true);
    return true;
}

void note_restored(partition *self)
{
    buffer out = {0};
    map_begin(&out);
    submit(self, RECORD_RESTORED, &out, true);
}

static bool apply_restored(partition *self, topic *unused, map_reader *note)
{
    (void)unused, (void)note;
    VECTOR_EACH (each, self->topics)
        if ((*each)->owned)
            topic_begin_epoch(*each, false);
    return true;
}

void note_catalog(partition *self, const msgpack_object *changes)
{
    buffer out = {0};
    pack_object(&out, changes);
    submit(self, RECORD_CATALOG, &out, true);
}

static bool apply_catalog(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    catalog *next = unpack_catalog(note->map, self->catalog, note->err);
    if (!next)
        return false;
    self->reshaped_in_commit = self->commit;
    partition_adopt_catalog(self, next);
    sources_forget_dropped(self);
    return true;
}

static void submit_for(partition *self, record_kind kind, buffer *note, const view *subject)
{
    submit(self, kind, note, subject->definition->options.durable);
}

static map_writer note_about_view(buffer *out, const view *subject)
{
    map_writer note = map_begin(out);
    pack_uint(map_key(&note, "view"), subject->id);
    return note;
}

/* A view that has failed takes no notes, so one that has failed here did not when this was logged.
 */
static view *read_view(partition *self, map_reader *note)
{
    view *found = partition_view(self, map_uint(note, "view"));
    if (found && !found->has_failed)
        return found;
    if (found)
        error_fill(note->err, SQLSTATE_WRONG_STATE, "view %s can no longer run: %s",
                   found->definition->name, found->failure.message);
    else
        error_fill(note->err, SQLSTATE_DAMAGED, "the log names a view that does not exist");
    return NULL;
}

void note_start(partition *self, const view *starting)
{
    buffer out = {0};
    note_about_view(&out, starting);
    submit(self, RECORD_START, &out, true);
}

static bool apply_start(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    view *starting = read_view(self, note);
    if (starting)
        view_start(starting);
    return starting != NULL;
}

void note_pause(partition *self, const view *subject, bool is_paused)
{
    buffer out = {0};
    map_writer note = note_about_view(&out, subject);
    pack_bool(map_key(&note, "paused"), is_paused);
    submit(self, RECORD_PAUSE, &out, true);
}

static bool apply_pause(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    view *subject = partition_view(self, map_uint(note, "view"));
    if (subject)
        subject->is_paused = map_flag(note, "paused");
    return true;
}

void note_tick(partition *self, const view *subject, int64_t now_us)
{
    buffer out = {0};
    map_writer note = note_about_view(&out, subject);
    pack_int(map_key(&note, "time"), now_us);
    submit_for(self, RECORD_TICK, &out, subject);
}

static bool apply_tick(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    view *subject = read_view(self, note);
    if (subject)
        view_tick(subject, map_int(note, "time"));
    return subject != NULL;
}

void note_close_windows(partition *self, const view *subject)
{
    buffer out = {0};
    note_about_view(&out, subject);
    submit_for(self, RECORD_CLOSE_WINDOWS, &out, subject);
}

static bool apply_close_windows(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    view *subject = read_view(self, note);
    if (subject)
        view_close_windows(subject);
    return subject != NULL;
}

void note_idle(partition *self, const view_input *input, int64_t watermark_us)
{
    buffer out = {0};
    map_writer note = note_about_view(&out, input->owner);
    pack_uint(map_key(&note, "input"), input->number);
    pack_int(map_key(&note, "watermark"), watermark_us);
    submit_for(self, RECORD_IDLE, &out, input->owner);
}

static bool apply_idle(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    view *subject = read_view(self, note);
    const uint64_t number = subject ? map_uint(note, "input") : 0;
    if (subject && number < subject->inputs.count)
        view_skip_idle(&subject->inputs.items[number], map_int(note, "watermark"));
    return subject != NULL;
}

void note_seek(partition *self, const topic *source, uint64_t view_id, topic_position from,
               topic_position to, uint64_t missed_events)
{
    buffer out = {0};
    map_writer note = note_about(&out, source);
    pack_uint(map_key(&note, "view"), view_id);
    pack_uint(map_key(&note, "from_epoch"), from.epoch);
    pack_uint(map_key(&note, "from_seq"), from.seq);
    pack_position(&note, to);
    pack_uint(map_key(&note, "missed"), missed_events);
    submit_about(self, RECORD_SEEK, &out, source);
}

static bool apply_seek(partition *self, topic *source, map_reader *note)
{
    (void)self;
    const uint64_t view_id = map_uint(note, "view"), missed = map_uint(note, "missed");
    const uint32_t from_epoch = (uint32_t)map_uint(note, "from_epoch");
    const topic_position from = {from_epoch, map_uint(note, "from_seq")}, to = read_position(note);
    VECTOR_EACH (each, source->consumers) {
        view_input *input = *each;
        if (view_input_is_at(input, from) && (view_id == 0 || view_id == input->owner->id)) {
            input->position = to;
            input->owner->missed_events += missed;
        }
    }
    return true;
}

static batch *read_rows(partition *self, const topic *source, map_reader *note)
{
    const slice bytes = map_bytes(note, "frame");
    frame opened;
    if (note->failed || !frame_open(bytes, &opened, note->err))
        return NULL;
    return frame_decode(&opened, &source->definition->schema, FRAME_TRUSTED, FRAME_NO_LIMIT,
                        self->scratch, note->err);
}

void note_input(partition *self, const topic *source, uint32_t epoch, slice frame_bytes)
{
    buffer out = {0};
    map_writer note = note_about(&out, source);
    pack_uint(map_key(&note, "epoch"), epoch);
    pack_bytes(map_key(&note, "frame"), frame_bytes);
    submit_about(self, RECORD_INPUT, &out, source);
}

static bool apply_input(partition *self, topic *source, map_reader *note)
{
    const uint32_t epoch = (uint32_t)map_uint(note, "epoch");
    const batch *rows = read_rows(self, source, note);
    if (!rows)
        return false;
    if (rows->header.atomic != ATOMIC_CONTINUES)
        commit_group_events(self, rows->header.atomic == ATOMIC_STARTS);
    commit_dispatch(source, epoch, rows);
    return true;
}

static void pack_rows_note(buffer *out, const topic *copy, slice frame_bytes)
{
    map_writer note = note_about(out, copy);
    pack_bytes(map_key(&note, "frame"), frame_bytes);
}

void note_copy_rows(partition *self, const topic *copy, slice frame_bytes)
{
    buffer out = {0};
    pack_rows_note(&out, copy, frame_bytes);
    submit_about(self, RECORD_COPY_ROWS, &out, copy);
}

void note_copy_changes(partition *self, topic *copy, const batch *changes)
{
    buffer encoded = {0}, out = {0};
    frame_encode(changes, true, &encoded);
    pack_rows_note(&out, copy, buffer_slice(&encoded));
    commit_record(self, RECORD_COPY_ROWS, buffer_slice(&out), true);
    commit_dispatch(copy, 0, changes);
    commit_drain(self);
    buffer_free(&encoded);
    buffer_free(&out);
}

static bool apply_copy_rows(partition *self, topic *copy, map_reader *note)
{
    const batch *changes = read_rows(self, copy, note);
    if (!changes)
        return false;
    ctable_apply(commit_table(self, copy, self->commit), changes);
    commit_dispatch(copy, 0, changes);
    return true;
}

void note_copy_state(partition *self, const topic *copy, topic_position head, bool is_catching_up)
{
    buffer out = {0};
    map_writer note = note_about(&out, copy);
    pack_position(&note, head);
    pack_bool(map_key(&note, "catching_up"), is_catching_up);
    submit_about(self, RECORD_COPY_STATE, &out, copy);
}

static bool apply_copy_state(partition *self, topic *copy, map_reader *note)
{
    (void)self;
    copy->head = read_position(note);
    copy->is_catching_up = map_flag(note, "catching_up");
    return true;
}

void note_published(partition *self, const topic *target, const char *producer, uint64_t next_seq,
                    const uint64_t *digest, uint64_t rejected_events)
{
    buffer out = {0};
    map_writer note = note_about(&out, target);
    if (producer) {
        pack_string(map_key(&note, "producer"), producer);
        pack_uint(map_key(&note, "seq"), next_seq);
    }
    if (digest)
        pack_uint(map_key(&note, "digest"), *digest);
    if (rejected_events > 0)
        pack_uint(map_key(&note, "rejected"), rejected_events);
    submit_about(self, RECORD_PUBLISHED, &out, target);
}

static bool apply_published(partition *self, topic *target, map_reader *note)
{
    target->rejected_events += (uint64_t)map_int_or(note, "rejected", 0);
    const char *producer = map_string_or(note, "producer", NULL);
    if (!producer)
        return true;
    producer_mark *mark = topic_add_producer(target, producer);
    if (mark->first_commit == 0) {
        mark->first_commit = self->commit;
        mark->first_time_us = self->commit_time_us;
    }
    mark->next_seq = map_uint(note, "seq");
    mark->epoch = target->head.epoch;
    mark->last_time_us = self->commit_time_us;
    mark->has_digest = map_has(note, "digest");
    mark->digest = mark->has_digest ? map_uint(note, "digest") : 0;
    return true;
}

void note_bookmark(partition *self, const topic *target, const char *name, topic_position place)
{
    buffer out = {0};
    map_writer note = note_about(&out, target);
    pack_string(map_key(&note, "name"), name);
    pack_position(&note, place);
    submit(self, RECORD_BOOKMARK, &out, true);
}

static bool apply_bookmark(partition *self, topic *target, map_reader *note)
{
    (void)self;
    const char *name = map_string(note, "name");
    topic_set_bookmark(target, name, read_position(note));
    return true;
}

void note_release(partition *self, const topic *target, uint64_t seq)
{
    buffer out = {0};
    map_writer note = note_about(&out, target);
    pack_uint(map_key(&note, "seq"), seq);
    submit(self, RECORD_RELEASE, &out, false);
}

static bool apply_release(partition *self, topic *target, map_reader *note)
{
    const uint64_t seq = map_uint(note, "seq");
    target->first_seq = MAX(target->first_seq, seq);
    unlogged_release(&target->derived, seq);
    if (target->events)
        event_index_release(target->events, target->first_seq);
    /* Recovery tells the log once, when it has read it to the end. */
    return self->replaying ||
           commit_log_release(self->log, target->definition->id, target->first_seq, note->err);
}

void note_source_position(partition *self, uint64_t source_id, slice position, int64_t reached_us)
{
    buffer out = {0};
    map_writer note = map_begin(&out);
    pack_uint(map_key(&note, "source"), source_id);
    pack_bytes(map_key(&note, "position"), position);
    pack_int(map_key(&note, "reached"), reached_us);
    submit(self, RECORD_SOURCE_POSITION, &out, true);
}

static bool apply_source_position(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    const uint64_t source_id = map_uint(note, "source");
    source_set_position(self, source_id, map_bytes(note, "position"));
    source_reach(self, source_id, map_int(note, "reached"));
    return true;
}

void note_standing(partition *self, const topic *mirror, mirror_standing standing)
{
    buffer out = {0};
    map_writer note = note_about(&out, mirror);
    pack_standing(&note, standing);
    submit(self, RECORD_STANDING, &out, true);
}

static bool apply_standing(partition *self, topic *mirror, map_reader *note)
{
    (void)self;
    topic_set_standing(mirror, unpack_standing(note));
    self->reshaped_in_commit = self->commit;
    return true;
}

void note_system_time(partition *self, int64_t time_us)
{
    buffer out = {0};
    map_writer note = map_begin(&out);
    pack_int(map_key(&note, "time"), time_us);
    submit(self, RECORD_SYSTEM_TIME, &out, false);
}

static bool apply_system_time(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    self->system_time_us = map_int(note, "time");
    return true;
}

/* Only recovery applies it: the live run moves the table step by step. */
void note_current(partition *self, const topic *timeline)
{
    buffer out = {0};
    note_about(&out, timeline);
    commit_record(self, RECORD_CURRENT, buffer_slice(&out), false);
    buffer_free(&out);
}

static bool apply_current(partition *self, topic *timeline, map_reader *note)
{
    (void)note;
    timeline->current_us = self->commit_time_us;
    return true;
}

/* A step that a crash forgets is taken again, so it needs no sync of its own. */
void note_rhythm(partition *self, buffer *note)
{
    submit(self, RECORD_RHYTHM, note, false);
}

static bool apply_rhythm(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    return analysis_apply_note(self, note);
}

void note_erased_keys(partition *self, const topic *table, const batch *rows)
{
    buffer encoded = {0}, out = {0};
    frame_encode(rows, true, &encoded);
    pack_rows_note(&out, table, buffer_slice(&encoded));
    submit(self, RECORD_ERASED_KEYS, &out, true);
    buffer_free(&encoded);
}

static bool apply_erased_keys(partition *self, topic *table, map_reader *note)
{
    const batch *rows = read_rows(self, table, note);
    commit_close_tables(self);
    if (rows)
        history_erase(table->timeline->history, edits_keys(table->definition, rows, self->scratch),
                      rows->rows);
    return rows != NULL;
}

void note_erasing(partition *self, const topic *table, bool is_erasing)
{
    buffer out = {0};
    map_writer note = note_about(&out, table);
    pack_bool(map_key(&note, "erasing"), is_erasing);
    submit(self, RECORD_ERASING, &out, true);
}

static bool apply_erasing(partition *self, topic *table, map_reader *note)
{
    table->erased_in_commit = map_flag(note, "erasing") ? self->commit : 0;
    return true;
}

/* Only recovery applies these two, which agent/procedures writes. */
static bool apply_progress(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    return dataflows_apply_progress(self->flows, note);
}

static bool apply_derived(partition *self, topic *unused, map_reader *note)
{
    (void)unused;
    return dataflows_derive(self->flows, note);
}

static const struct {
    bool (*apply)(partition *self, topic *subject, map_reader *note);
    bool has_topic;
} note_kinds[RECORD_KIND_COUNT] = {
    [RECORD_OPEN] = {apply_open, false},
    [RECORD_CATALOG] = {apply_catalog, false},
    [RECORD_START] = {apply_start, false},
    [RECORD_SEEK] = {apply_seek, true},
    [RECORD_INPUT] = {apply_input, true},
    [RECORD_COPY_ROWS] = {apply_copy_rows, true},
    [RECORD_COPY_STATE] = {apply_copy_state, true},
    [RECORD_PUBLISHED] = {apply_published, true},
    [RECORD_BOOKMARK] = {apply_bookmark, true},
    [RECORD_RELEASE] = {apply_release, true},
    [RECORD_TICK] = {apply_tick, false},
    [RECORD_CLOSE_WINDOWS] = {apply_close_windows, false},
    [RECORD_IDLE] = {apply_idle, false},
    [RECORD_PAUSE] = {apply_pause, false},
    [RECORD_SOURCE_POSITION] = {apply_source_position, false},
    [RECORD_STANDING] = {apply_standing, true},
    [RECORD_SYSTEM_TIME] = {apply_system_time, false},
    [RECORD_CURRENT] = {apply_current, true},
    [RECORD_RHYTHM] = {apply_rhythm, false},
    [RECORD_ERASED_KEYS] = {apply_erased_keys, true},
    [RECORD_ERASING] = {apply_erasing, true},
    [RECORD_PROGRESS] = {apply_progress, false},
    [RECORD_DERIVED] = {apply_derived, false},
    [RECORD_RESTORED] = {apply_restored, false},
};

bool note_apply(partition *self, record_kind kind, slice payload, error *err)
{
    if (kind >= RECORD_KIND_COUNT || !note_kinds[kind].apply)
        return error_set(err, SQLSTATE_DAMAGED,
                         "the log has a record of kind %d, from a later version of Weir", kind);
    const msgpack_object *map = message_parse(payload, self->scratch, err);
    if (!map)
        return false;
    map_reader note = map_read(map, self->scratch, err);
    topic *subject = NULL;
    if (note_kinds[kind].has_topic) {
        const uint64_t id = map_uint(&note, "topic");
        subject = partition_topic(self, id);
        if (!subject)
            return error_set(err, SQLSTATE_DAMAGED, "the log names an unknown topic, %" PRIu64, id);
    }
    const bool applied = note_kinds[kind].apply(self, subject, &note) && !note.failed;
    commit_drain(self);
    return applied;
}
