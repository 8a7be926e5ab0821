/* An analysis in the log and in the checkpoint. See docs/formats.md. */
#include "agent/runtime/commit.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/rhythm/state.h"

static void pack_spans(buffer *out, const span_set *spans)
{
    pack_array(out, spans->count);
    VECTOR_EACH (each, *spans) {
        map_writer fields = map_begin(out);
        pack_int(map_key(&fields, "from"), each->from);
        pack_int(map_key(&fields, "to"), each->to);
    }
}

static void unpack_spans(map_reader *note, const char *key, span_set *out)
{
    const msgpack_object_array items = map_array(note, key);
    for (uint32_t at = 0; at < items.size && !note->failed; at++) {
        map_reader fields = map_read(&items.ptr[at], note->memory, note->err);
        const int64_t from = map_int(&fields, "from");
        span_set_add(out, (span){from, map_int(&fields, "to")});
        note->failed = fields.failed;
    }
}

static map_writer note_about(buffer *out, const analysis *subject)
{
    map_writer note = map_begin(out);
    pack_uint(map_key(&note, "view"), subject->definition->id);
    return note;
}

void analysis_note_begin(analysis *self)
{
    buffer out = {0};
    map_writer note = note_about(&out, self);
    pack_int(map_key(&note, "present"), self->home->commit_time_us);
    note_rhythm(self->home, &out);
}

static void apply_begin(analysis *self, map_reader *note)
{
    if (self->rounds.count == 0)
        analysis_add_round(self, self->home->commit, NO_IMPORT);
    self->is_running = true;
    self->present_us = map_int(note, "present");
    const round_input *heard = self->rounds.items[0].inputs;
    for (size_t input = 0; input < self->inputs.count; input++)
        if (heard[input].first_seq)
            self->read_as_of_us[input] = heard[input].system_time_us;
}

void analysis_note_progress(analysis *self, const span_set *done, const span_set *failed,
                            const char *trouble)
{
    buffer out = {0};
    map_writer note = note_about(&out, self);
    pack_spans(map_key(&note, "done"), done);
    pack_spans(map_key(&note, "failed"), failed);
    if (trouble)
        pack_bytes(map_key(&note, "error"), slice_of(trouble));
    note_rhythm(self->home, &out);
}

static void apply_progress(analysis *self, map_reader *note)
{
    span_set done = {0};
    unpack_spans(note, "done", &done);
    self->computed += span_set_size(&done);
    span_set_add_all(&self->done, &done);
    VECTOR_EACH (each, done)
        span_set_remove(&self->failed, *each);
    VECTOR_FREE(done);
    unpack_spans(note, "failed", &self->failed);
    if (map_has(note, "error")) {
        const slice trouble = map_bytes(note, "error");
        snprintf(self->trouble, sizeof self->trouble, "%.*s", SLICE_ARGS(trouble));
    }
}

void analysis_note_end(analysis *self, const span_set *covered, int64_t open_versions)
{
    buffer out = {0};
    map_writer note = note_about(&out, self);
    pack_spans(map_key(&note, "covered"), covered);
    pack_int(map_key(&note, "open"), open_versions);
    note_rhythm(self->home, &out);
}

static void apply_end(analysis *self, map_reader *note)
{
    unpack_spans(note, "covered", &self->covered);
    self->open_versions = map_int(note, "open");
    self->done.count = 0;
    self->is_running = false;
    analysis_drop_round(self);
}

bool analysis_apply_note(partition *home, map_reader *note)
{
    analysis *self = partition_analysis(home, map_uint(note, "view"));
    if (self && self->has_failed)
        return error_set(note->err, SQLSTATE_WRONG_STATE, "view %s can no longer run: %s",
                         self->definition->name, self->failure.message);
    if (!self || self->is_running == map_has(note, "present"))
        return error_set(note->err, SQLSTATE_DAMAGED,
                         "the log has a step of a RHYTHM view out of place");
    if (!self->is_running)
        apply_begin(self, note);
    else if (map_has(note, "done"))
        apply_progress(self, note);
    else
        apply_end(self, note);
    return true;
}

static void save_spans(const span_set *spans, state_writer *out)
{
    state_write_int(out, (int64_t)spans->count);
    VECTOR_EACH (each, *spans) {
        state_write_int(out, each->from);
        state_write_int(out, each->to);
    }
}

static void load_spans(span_set *spans, state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0; left--) {
        const int64_t from = state_read_int(in);
        span_set_add(spans, (span){from, state_read_int(in)});
    }
}

static void save_round(const analysis *self, const analysis_round *round, state_writer *out)
{
    state_write_int(out, (int64_t)round->cause);
    state_write_int(out, round->import_us);
    state_write_int(out, round->is_first);
    state_write_int(out, (int64_t)round->events);
    state_write_int(out, round->facts.open_versions);
    save_spans(&round->facts.edges, out);
    for (size_t input = 0; input < self->inputs.count; input++) {
        state_write_int(out, (int64_t)round->inputs[input].first_seq);
        state_write_int(out, round->inputs[input].system_time_us);
        save_spans(&round->touched[input], out);
    }
}

static void load_round(analysis *self, state_reader *in)
{
    const uint64_t cause = (uint64_t)state_read_int(in);
    analysis_round *round = analysis_add_round(self, cause, state_read_int(in));
    round->is_first = state_read_int(in);
    round->events = (uint64_t)state_read_int(in);
    round->facts.open_versions = state_read_int(in);
    load_spans(&round->facts.edges, in);
    for (size_t input = 0; input < self->inputs.count; input++) {
        round->inputs[input].first_seq = (uint64_t)state_read_int(in);
        round->inputs[input].system_time_us = state_read_int(in);
        load_spans(&round->touched[input], in);
    }
}

static void save_one(const analysis *self, state_writer *out)
{
    state_write_int(out, (int64_t)self->definition->id);
    state_write_int(out, (int64_t)self->inputs.count);
    for (size_t input = 0; input < self->inputs.count; input++)
        state_write_int(out, self->read_as_of_us[input]);
    state_write_int(out, self->open_versions);
    state_write_int(out, self->is_running);
    state_write_int(out, self->present_us);
    state_write_int(out, (int64_t)self->computed);
    save_spans(&self->covered, out);
    save_spans(&self->done, out);
    save_spans(&self->failed, out);
    state_write_bytes(out, slice_of(self->trouble));
    state_write_int(out, (int64_t)self->rounds.count);
    VECTOR_EACH (round, self->rounds)
        save_round(self, round, out);
    reach_save(self->reads, out);
}

static void load_one(analysis *self, state_reader *in)
{
    if (state_read_int(in) != (int64_t)self->definition->id ||
        state_read_int(in) != (int64_t)self->inputs.count) {
        state_reader_fail(in, self->has_failed ? self->failure.message
                                               : "its RHYTHM views do not match its catalog");
        return;
    }
    for (size_t input = 0; input < self->inputs.count; input++)
        self->read_as_of_us[input] = state_read_int(in);
    self->open_versions = state_read_int(in);
    self->is_running = state_read_int(in);
    self->present_us = state_read_int(in);
    self->computed = (uint64_t)state_read_int(in);
    load_spans(&self->covered, in);
    load_spans(&self->done, in);
    load_spans(&self->failed, in);
    const slice trouble = state_read_bytes(in);
    snprintf(self->trouble, sizeof self->trouble, "%.*s", SLICE_ARGS(trouble));
    analysis_drop_round(self);
    for (int64_t left = state_read_int(in); left > 0; left--)
        load_round(self, in);
    reach_load(self->reads, in);
}

void analyses_save(const partition *home, state_writer *out)
{
    VECTOR_EACH (each, home->analyses)
        save_one(*each, out);
}

void analyses_load(partition *home, state_reader *in)
{
    VECTOR_EACH (each, home->analyses)
        load_one(*each, in);
}
