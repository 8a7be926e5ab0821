#include "agent/runtime/commit.h"

#include "agent/procedures/dataflows.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/timeline.h"

/* A buffer that one large commit has grown past this is given back. */
#define KEPT_BUFFER_BYTES (8 << 20)
/* Frames past this are not kept to be sent live. Each topic's last frame of a commit still is, so
 * its subscribers see the gap at once, and read the rest from the log. */
#define MAX_UNSENT_BYTES (16 << 20)

typedef struct {
    topic *target;
    batch *rows;
    bool is_edit; /* of a history */
} queued_batch;

/* Frames are written when the commit ends, because only then is each topic's last one known. */
typedef struct {
    record_kind kind;
    topic *target;       /* of a RECORD_BATCH */
    batch_header header; /* the same */
    size_t offset, size; /* of the body or the note, in `payloads` */
    bool is_unlogged;
} pending_record;

typedef struct {
    const char *topic_name, *reason;
    slice raw;
} rejected_row;

typedef struct {
    uint64_t topic_id;
    size_t offset, size; /* in `frames` */
} unsent_frame;

struct open_commit {
    VECTOR(queued_batch) queue;
    bool is_draining;
    VECTOR(pending_record) records;
    spool payloads;
    VECTOR(topic *) tables;
    VECTOR(rejected_row) rejected;
    arena *memory; /* until the commit ends */
    buffer text;
    uint64_t atomic_group; /* 0 if each event stands alone */
    uint64_t atomic_groups;
    const topic *unlogged;
    bool owes_triggers;

    /* These outlast the commit, until it is durable. */
    VECTOR(unsent_frame) unsent;
    buffer frames;
};

open_commit *open_commit_new(const partition *home)
{
    open_commit *self = NEW(open_commit);
    self->payloads = partition_spool(home);
    self->memory = arena_new();
    return self;
}

void open_commit_destroy(open_commit **self)
{
    open_commit *it = *self;
    VECTOR_FREE(it->queue);
    VECTOR_FREE(it->records);
    VECTOR_FREE(it->tables);
    VECTOR_FREE(it->rejected);
    VECTOR_FREE(it->unsent);
    spool_free(&it->payloads);
    buffer_free(&it->text);
    buffer_free(&it->frames);
    arena_destroy(&it->memory);
    free(it);
    *self = NULL;
}

static void buffer_recycle(buffer *bytes)
{
    if (bytes->capacity > KEPT_BUFFER_BYTES)
        buffer_free(bytes);
    bytes->size = 0;
}

void commit_begin(partition *self, int64_t not_before_us)
{
    ASSERT(self->open->records.count == 0 && self->open->tables.count == 0);
    const int64_t now_us = clock_wall_us(self->host->clock);
    self->commit++;
    self->commit_time_us = MAX(MAX(now_us, not_before_us), self->commit_time_us + 1);
    self->system_time_us = self->commit_time_us;
    commit_group_events(self, true);
}

void commit_group_events(partition *self, bool is_atomic)
{
    self->open->atomic_group = is_atomic ? ++self->open->atomic_groups : 0;
}

void commit_keep_unlogged(partition *self, const topic *target)
{
    self->open->unlogged = target;
}

void commit_let_triggers_run(partition *self)
{
    if (self->open->owes_triggers)
        dataflows_keep_up(self->flows);
    commit_rest_triggers(self);
}

void commit_rest_triggers(partition *self)
{
    self->open->owes_triggers = false;
}

/* False if the commit has it open already. */
static bool open_table(partition *self, topic *target, uint64_t count_replaced_since)
{
    if (target->written_in_commit == self->commit)
        return false;
    target->written_in_commit = self->commit;
    ctable_begin(target->table, self->commit, count_replaced_since);
    VECTOR_PUSH(self->open->tables, target);
    return true;
}

ctable *commit_table(partition *self, topic *target, uint64_t count_replaced_since)
{
    if (open_table(self, target, count_replaced_since))
        ctable_make_final(target->table);
    return target->table;
}

ctable *commit_table_on_trial(partition *self, topic *target)
{
    open_table(self, target, self->commit);
    return target->table;
}

void commit_begin_history(partition *self, topic *timeline, int64_t system_time_us)
{
    timeline->written_in_commit = self->commit;
    history_begin(timeline->history, system_time_us);
    VECTOR_PUSH(self->open->tables, timeline);
}

void commit_undo_history(partition *self, topic *timeline)
{
    history_rollback(timeline->history);
    timeline->written_in_commit = 0;
    for (size_t at = self->open->tables.count; at-- > 0;)
        if (self->open->tables.items[at] == timeline)
            VECTOR_REMOVE(self->open->tables, at);
}

void commit_close_tables(partition *self)
{
    VECTOR_EACH (each, self->open->tables) {
        if ((*each)->history)
            history_commit((*each)->history);
        else
            ctable_commit((*each)->table);
    }
    self->open->tables.count = 0;
}

void commit_abandon(partition *self)
{
    ASSERT(self->open->records.count == 0);
    VECTOR_EACH (each, self->open->tables)
        ctable_rollback((*each)->table);
    self->open->tables.count = 0;
}

void commit_record(partition *self, record_kind kind, slice payload, bool durable)
{
    open_commit *open = self->open;
    VECTOR_PUSH(open->records, (pending_record){.kind = kind,
                                                .offset = spool_size(&open->payloads),
                                                .size = payload.size});
    buffer_append(&open->payloads.tail, payload.data, payload.size);
    spool_settle(&open->payloads);
    self->needs_sync |= durable;
}

void commit_dispatch(topic *source, uint32_t epoch, const batch *rows)
{
    const topic_position start = {epoch, rows->header.seq};
    VECTOR_EACH (each, source->consumers) {
        const view *reader = (*each)->owner;
        reader->home->open->owes_triggers |= source->row_at_a_time;
        if (topic_is_table(source)
                ? reader->started && !reader->has_failed
                : view_input_is_at(*each, start) &&
                      mirror_gate_admits((*each)->gate, rows, reader->home->scratch))
            view_push(*each, rows);
    }
    analyses_hear(source, rows);
}

static atomic_mark mark_for(const open_commit *open, topic *target, const batch *rows)
{
    if (topic_is_table(target) || rows->rows == 0)
        return ATOMIC_NONE;
    const bool continues = target->atomic_group == open->atomic_group;
    target->atomic_group = open->atomic_group;
    return !open->atomic_group ? ATOMIC_NONE : continues ? ATOMIC_CONTINUES : ATOMIC_STARTS;
}

/* Numbers, records and dispatches one batch of an owned topic. */
static void append(partition *self, topic *target, batch rows, const frame *encoded)
{
    open_commit *open = self->open;
    const relation *definition = target->definition;
    const int64_t watermark_us = topic_is_table(target)
                                     ? WATERMARK_NONE
                                     : MAX(rows.header.watermark_us, target->watermark_us);
    if (rows.rows == 0 && watermark_us == target->watermark_us)
        return;

    rows.header = (batch_header){.topic_id = definition->id,
                                 .shard = definition->sharding.number,
                                 .schema_version = definition->schema_version,
                                 .epoch = target->head.epoch,
                                 .seq = target->head.seq,
                                 .events = batch_count_events(&rows),
                                 .commit = self->commit,
                                 .commit_time_us = self->commit_time_us,
                                 .watermark_us = watermark_us,
                                 .atomic = mark_for(open, target, &rows),
                                 .producer = rows.header.producer};
    pending_record record = {.kind = RECORD_BATCH,
                             .target = target,
                             .header = rows.header,
                             .offset = spool_size(&open->payloads),
                             .is_unlogged = target == open->unlogged};
    if (encoded)
        buffer_append(&open->payloads.tail, encoded->body.data, encoded->body.size);
    else if (rows.rows > 0)
        frame_encode_body(&rows, &open->payloads.tail);
    record.size = spool_size(&open->payloads) - record.offset;
    spool_settle(&open->payloads);
    VECTOR_PUSH(open->records, record);
    self->needs_sync |= definition->options.durable;

    topic_advance(target, &rows, self->scratch);
    commit_dispatch(target, target->head.epoch, &rows);
}

static void write_queued(partition *self, queued_batch next)
{
    if (next.is_edit) {
        timeline_take(self, next.target, next.rows);
        return;
    }
    if (next.target->table) {
        const write_rules rules = {.on_conflict = CONFLICT_REPLACE,
                                   .between_blocks = self->on_pause};
        write_result result;
        error err;
        const bool written = ctable_write(commit_table(self, next.target, self->commit), next.rows,
                                          rules, self->scratch, &result, &err);
        ASSERT(written);
        next.rows = result.changes;
    }
    if (next.rows)
        append(self, next.target, *next.rows, NULL);
}

void commit_drain(partition *self)
{
    if (self->open->is_draining)
        return;
    self->open->is_draining = true;
    for (size_t at = 0; at < self->open->queue.count; at++)
        write_queued(self, self->open->queue.items[at]);
    self->open->queue.count = 0;
    self->open->is_draining = false;
    self->wave = self->next_wave;
    arena_reset(self->scratch);
}

void commit_append(partition *self, topic *target, const batch *rows, const frame *encoded)
{
    ASSERT(target->owned && !(encoded && encoded->compressed));
    partition_pause(self);
    append(self, target, *rows, encoded);
    commit_drain(self);
}

static bool has_event_time(const schema *fields)
{
    for (uint32_t at = 0; at < fields->count; at++)
        if (fields->fields[at].is_event_time)
            return true;
    return false;
}

void commit_queue(partition *self, topic *target, const batch *rows)
{
    if (self->replaying)
        return;
    /* The operator that made the batch may use its own struct and column list again. */
    batch *queued = arena_copy(self->scratch, rows, sizeof *rows);
    queued->schema = &target->definition->schema;
    queued->columns =
        arena_copy(self->scratch, rows->columns, sizeof(column) * rows->schema->count);
    queued->header.producer = slice_of(target->definition->name);
    if (topic_is_table(target) || !has_event_time(queued->schema)) {
        queued->header.watermark_us = WATERMARK_NONE;
        queued->behind = NULL;
    }
    VECTOR_PUSH(self->open->queue,
                (queued_batch){target, queued, target->history || target->timeline});
}

void commit_queue_current(partition *self, topic *target, batch *rows)
{
    if (rows->rows > 0)
        VECTOR_PUSH(self->open->queue, (queued_batch){target, rows, false});
}

void commit_queue_watermark(partition *self, topic *target, int64_t watermark_us)
{
    const open_commit *open = self->open;
    const schema *fields = &target->definition->schema;
    if (self->replaying || topic_is_table(target) || watermark_us <= target->watermark_us ||
        !has_event_time(fields))
        return;
    if (open->queue.count == 0 || open->queue.items[open->queue.count - 1].target != target)
        commit_queue(self, target, batch_new(fields, 0, self->scratch));
    open->queue.items[open->queue.count - 1].rows->header.watermark_us = watermark_us;
}

void commit_reject(partition *self, const topic *source, const char *reason, slice raw)
{
    open_commit *open = self->open;
    raw.data = arena_strndup(open->memory, raw.data, raw.size);
    VECTOR_PUSH(open->rejected,
                (rejected_row){source->definition->name, arena_strdup(open->memory, reason), raw});
}

void commit_reject_row(partition *self, const topic *source, const batch *rows, uint32_t row,
                       const char *reason)
{
    if (self->replaying)
        return;
    buffer *text = &self->open->text;
    text->size = 0;
    batch_format_json(rows, row, text);
    commit_reject(self, source, reason, buffer_slice(text));
}

static void append_rejected(partition *self)
{
    open_commit *open = self->open;
    if (open->rejected.count == 0)
        return;
    const partition_entry *me = catalog_find_partition(self->catalog, self->name);
    topic *target = partition_topic(self, me->rejected_id);
    commit_group_events(self, false);

    for (size_t next = 0; next < open->rejected.count;) {
        batch *rows = batch_new(&target->definition->schema, BATCH_ROWS, self->scratch);
        size_t bytes = 0;
        for (rows->rows = 0;
             next < open->rejected.count && rows->rows < BATCH_ROWS && bytes < BATCH_BYTES;
             rows->rows++) {
            const rejected_row *row = &open->rejected.items[next++];
            const slice texts[] = {slice_of(row->topic_name), slice_of(row->reason), row->raw};
            rows->columns[0].ints[rows->rows] = self->commit_time_us;
            for (size_t at = 0; at < COUNT_OF(texts); at++)
                rows->columns[at + 1].strings[rows->rows] =
                    string_borrow(texts[at].data, texts[at].size);
            bytes += row->raw.size;
        }
        rows->header.producer = slice_of(self->name);
        commit_append(self, target, rows, NULL);
    }
    open->rejected.count = 0;
}

static void mark_last_batches(partition *self)
{
    for (size_t at = self->open->records.count; at-- > 0;) {
        pending_record *record = &self->open->records.items[at];
        if (record->kind == RECORD_BATCH && record->target->closed_in_commit != self->commit) {
            if (record->header.events > 0)
                record->target->closed_in_commit = self->commit;
            record->header.end_of_commit = true;
        }
    }
}

static void log_one(partition *self, const log_record *record)
{
    commit_log_append(self->log, record);
    self->logged_bytes += record->payload.size + sizeof *record;
}

static void log_batch(partition *self, const pending_record *record, slice body)
{
    open_commit *open = self->open;
    const batch_header *header = &record->header;
    unsent_frame written = {header->topic_id, open->frames.size, 0};
    frame_write(&(frame){.header = *header, .body = body, .plain_bytes = body.size}, true,
                &open->frames);
    written.size = open->frames.size - written.offset;

    const log_record whole = {.kind = RECORD_BATCH,
                              .topic_id = header->topic_id,
                              .seq = header->seq,
                              .events = header->events,
                              .time_us = header->commit_time_us,
                              .payload = {open->frames.data + written.offset, written.size}};
    if (record->is_unlogged) {
        unlogged_add(&record->target->derived, whole);
        /* Recovery has it to do all the same, and checkpoints are what bounds that. */
        self->logged_bytes += written.size;
    } else {
        log_one(self, &whole);
    }
    if (header->events > 0)
        record->target->bytes += written.size;
    if (self->outlets && (written.offset < MAX_UNSENT_BYTES || header->end_of_commit) &&
        publisher_is_wanted(self->outlets, record->target->definition))
        VECTOR_PUSH(open->unsent, written);
    else
        open->frames.size = written.offset;
}

static bool log_records(partition *self)
{
    open_commit *open = self->open;
    mark_last_batches(self);
    VECTOR_EACH (record, open->records) {
        slice payload;
        error err;
        partition_pause(self);
        if (!spool_read(&open->payloads, record->offset, record->size, &payload, &err)) {
            commit_log_fail(self->log, &err);
            partition_stop(self, &err);
            return false;
        }
        if (record->kind == RECORD_BATCH)
            log_batch(self, record, payload);
        else
            log_one(self, &(log_record){.kind = record->kind, .payload = payload});
    }
    return true;
}

static void forget_records(open_commit *open)
{
    open->records.count = 0;
    spool_clear(&open->payloads);
    arena_reset(open->memory);
}

void commit_finish_writes(partition *self)
{
    commit_let_triggers_run(self);
    append_rejected(self);
    /* Those of weir.rejected wait for their slice, as the next commit may be no place for them. */
    commit_rest_triggers(self);
    commit_close_tables(self);
}

void commit_end(partition *self)
{
    open_commit *open = self->open;
    commit_finish_writes(self);
    /* A partition that has stopped may have done so halfway through this commit. */
    if (open->records.count > 0 && !self->has_stopped) {
        log_one(self, &(log_record){.kind = RECORD_COMMIT,
                                    .seq = self->commit,
                                    .time_us = self->commit_time_us});
        if (log_records(self))
            commit_log_end_commit(self->log);
    }
    forget_records(open);
}

/* Its only records are the batches that it has derived again. */
void commit_end_replayed(partition *self)
{
    commit_close_tables(self);
    if (self->open->records.count > 0) {
        log_records(self);
        forget_records(self->open);
    }
}

void commit_publish(partition *self)
{
    open_commit *open = self->open;
    VECTOR_EACH (next, open->unsent) {
        const topic *source = partition_topic(self, next->topic_id);
        if (source)
            publisher_send(self->outlets, source->definition,
                           (slice){open->frames.data + next->offset, next->size});
    }
    open->unsent.count = 0;
    buffer_recycle(&open->frames);
}
