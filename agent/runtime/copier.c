/* Each table has a feed of its own, and the owner's commit times put them in one order. The copier
 * picks a time, gathers from every feed all that was committed by then, and applies it as one
 * commit once each feed has shown that it has no more: by a later batch, or by a heartbeat. */
#include "agent/runtime/copier.h"

#include "agent/runtime/memory_guard.h"
#include "agent/runtime/notes.h"

#define DELIVERIES_PER_STEP 32
#define ROUNDS_PER_STEP 32
#define RETRY_US SECOND_US
/* Joins wait for a copy that lags only while its owner is heard from. */
#define PATIENCE_US SECOND_US

typedef struct {
    uint64_t topic_id;
    topic *copy; /* as of copier_find_copies() */
    feed *source;
    int64_t retry_at_us;
    bool has_complained;
    int64_t deadline_us;

    /* What has been gathered: a snapshot, commits, or a snapshot and the commits after it. */
    spool frames;
    uint64_t snapshot_bytes; /* of `frames` */
    bool has_snapshot, is_unfinished;
    uint32_t schema_version;   /* the latest among them */
    topic_position reached;    /* after them; `seq` is 0 if there is nothing to apply */
    int64_t complete_until_us; /* all that the owner committed by then is gathered or applied */

    bool is_holding;
    delivery held; /* the first batch of a commit after the copier's time */

    uint64_t awaited_seq; /* joins go on when the copy gets here */
} table_line;

struct copier {
    partition *home;
    const peers *cluster;
    uint64_t group_id;
    VECTOR(table_line *) lines;
    int64_t until_us; /* never goes back, so a table that joins is brought up to the others */
};

uint64_t copier_group_of(const topic *copy)
{
    return copy->definition->source_id ? copy->definition->source_id : copy->definition->id;
}

copier *copier_new(partition *home, const peers *cluster, uint64_t group_id)
{
    copier *self = NEW(copier);
    self->home = home;
    self->cluster = cluster;
    self->group_id = group_id;
    return self;
}

static void line_destroy(table_line **self)
{
    feed_destroy(&(*self)->source);
    spool_free(&(*self)->frames);
    free(*self);
    *self = NULL;
}

void copier_destroy(copier **self)
{
    VECTOR_EACH (line, (*self)->lines)
        line_destroy(line);
    VECTOR_FREE((*self)->lines);
    free(*self);
    *self = NULL;
}

uint64_t copier_group_id(const copier *self)
{
    return self->group_id;
}

static bool has_line(const copier *self, const topic *copy)
{
    VECTOR_EACH (line, self->lines)
        if ((*line)->copy == copy)
            return true;
    return false;
}

bool copier_find_copies(copier *self)
{
    for (size_t at = self->lines.count; at-- > 0;) {
        table_line **line = &self->lines.items[at];
        topic *copy = (*line)->copy = partition_topic(self->home, (*line)->topic_id);
        if (!copy) {
            line_destroy(line);
            VECTOR_REMOVE(self->lines, at);
        }
    }
    VECTOR_EACH (each, self->home->topics) {
        topic *copy = *each;
        if (copy->owned || copier_group_of(copy) != self->group_id || has_line(self, copy))
            continue;
        table_line *line = NEW(table_line);
        line->topic_id = copy->definition->id;
        line->copy = copy;
        line->frames = partition_spool(self->home);
        VECTOR_PUSH(self->lines, line);
    }
    return self->lines.count > 0;
}

static void forget_frames(table_line *line)
{
    spool_clear(&line->frames);
    line->snapshot_bytes = 0;
    line->has_snapshot = line->is_unfinished = false;
    line->schema_version = 0;
    line->reached = (topic_position){0};
}

static bool replace_rows(partition *home, table_line *line, uint64_t *offset, error *err)
{
    topic *copy = line->copy;
    ctable *table = commit_table(home, copy, home->commit);
    ctable_mark(table);
    while (*offset < line->snapshot_bytes) {
        slice bytes;
        frame opened;
        write_result result;
        const batch *rows = spool_read_record(&line->frames, offset, SIZE_MAX, &bytes, err) &&
                                    frame_open(bytes, &opened, err)
                                ? frame_decode(&opened, &copy->definition->schema, FRAME_TRUSTED,
                                               FRAME_NO_LIMIT, home->scratch, err)
                                : NULL;
        if (!rows || !ctable_write(table, rows, (write_rules){.on_conflict = CONFLICT_REPLACE},
                                   home->scratch, &result, err))
            return false;
        if (result.changes && result.changes->rows > 0)
            note_copy_changes(home, copy, result.changes);
        arena_reset(home->scratch);
    }
    for (const batch *deleted; (deleted = ctable_sweep(table, home->scratch));)
        note_copy_changes(home, copy, deleted);
    return true;
}

static bool apply_frames(partition *home, table_line *line, error *err)
{
    topic *copy = line->copy;
    uint64_t offset = 0;
    if (line->has_snapshot && copy->head.seq > 0 && !replace_rows(home, line, &offset, err))
        return false;
    while (offset < spool_size(&line->frames)) {
        slice bytes;
        if (!spool_read_record(&line->frames, &offset, SIZE_MAX, &bytes, err))
            return false;
        note_copy_rows(home, copy, bytes);
    }
    note_copy_state(home, copy, line->reached, copy->is_catching_up);
    forget_frames(line);
    return true;
}

static bool has_gathered(const table_line *line)
{
    return line->reached.seq > 0;
}

static void keep_frame(copier *self, table_line *line, const delivery *next)
{
    const batch_header *header = &next->frame.header;
    line->schema_version = MAX(line->schema_version, header->schema_version);
    if (next->frame.body.size > 0) {
        const size_t start = spool_record_begin(&line->frames.tail);
        buffer_append(&line->frames.tail, next->bytes.data, next->bytes.size);
        spool_record_end(&line->frames.tail, start);
        spool_settle(&line->frames);
    }
    if (next->kind != DELIVERY_BATCH)
        line->snapshot_bytes = spool_size(&line->frames);
    line->is_unfinished = next->kind == DELIVERY_SNAPSHOT_ROWS || !header->end_of_commit;
    if (!line->is_unfinished) {
        line->reached = feed_position(line->source);
        line->complete_until_us = header->commit_time_us;
        self->until_us = MAX(self->until_us, header->commit_time_us);
    }
}

static void retry_later(copier *self, table_line *line, const error *cause)
{
    if (!error_is(cause, SQLSTATE_NO_RELATION) && !line->has_complained)
        platform_report(self->home->host, self->home->name, "the copy of %s must wait: %s",
                        line->copy->definition->name, cause->message);
    line->has_complained = true;
    feed_destroy(&line->source);
    forget_frames(line);
    line->complete_until_us = 0;
    line->deadline_us = line->retry_at_us = clock_steady_us(self->home->host->clock) + RETRY_US;
}

static bool open_feed(copier *self, table_line *line)
{
    const topic *copy = line->copy;
    line->deadline_us = line->retry_at_us;
    if (clock_steady_us(self->home->host->clock) < line->retry_at_us)
        return false;
    const topic_start start = {.kind = copy->head.seq ? FROM_POSITION : FROM_SNAPSHOT,
                               .position = copy->head};
    error err;
    line->source = feed_new(self->home, self->cluster, copy->definition, start, false, &err);
    if (!line->source)
        retry_later(self, line, &err);
    return line->source != NULL;
}

/* False if there is nothing more for now. */
static bool take_delivery(copier *self, table_line *line)
{
    error err;
    const delivery next = feed_next(line->source, &err);
    switch (next.kind) {
    case DELIVERY_NONE:
        line->deadline_us = feed_deadline(line->source);
        if (!line->is_unfinished)
            line->complete_until_us =
                MAX(line->complete_until_us, feed_complete_until(line->source, TIME_MAX));
        return false;
    case DELIVERY_GAP:
    case DELIVERY_SNAPSHOT_BEGIN:
        forget_frames(line);
        line->has_snapshot = line->is_unfinished = true;
        break;
    case DELIVERY_SNAPSHOT_ROWS:
    case DELIVERY_SNAPSHOT_END:
        keep_frame(self, line, &next);
        break;
    case DELIVERY_BATCH:
        line->held = next;
        line->is_holding = next.frame.header.events > 0;
        break;
    case DELIVERY_END:
    case DELIVERY_FAILED:
        retry_later(self, line, &err);
        return false;
    }
    line->has_complained = false;
    return true;
}

static void gather(copier *self, table_line *line)
{
    if (!line->source && !open_feed(self, line))
        return;
    line->deadline_us = DEADLINE_NOW;
    for (int count = 0; count < DELIVERIES_PER_STEP; count++) {
        if (!line->is_holding && !take_delivery(self, line))
            return;
        if (!line->is_holding)
            continue;
        const int64_t time_us = line->held.frame.header.commit_time_us;
        if (time_us > self->until_us) {
            line->complete_until_us = time_us - 1;
            line->deadline_us = DEADLINE_NEVER;
            return;
        }
        keep_frame(self, line, &line->held);
        line->is_holding = false;
    }
}

/* A table whose first snapshot has yet to come holds nobody up, as no view has read it. */
static bool is_ready(const copier *self, const table_line *line)
{
    error ignored; /* whoever writes to this agent is told */
    if (line->copy->head.seq == 0 && !has_gathered(line))
        return true;
    if (line->is_unfinished || line->complete_until_us < self->until_us)
        return false;
    /* Rows with a column that this agent has not heard of wait for the catalog. */
    return !has_gathered(line) || (line->schema_version <= line->copy->definition->schema_version &&
                                   memory_has_room(self->home, line->copy, &ignored));
}

static void apply(copier *self)
{
    partition *home = self->home;
    error err;
    commit_begin(home, self->until_us);
    VECTOR_EACH (line, self->lines)
        if (has_gathered(*line) && !apply_frames(home, *line, &err))
            partition_stop(home, &err);
    commit_end(home);
}

/* Applies what has been gathered, or else moves on to the next commit. False if it must wait. */
static bool advance(copier *self)
{
    bool has_any = false;
    int64_t next_us = TIME_MAX;
    VECTOR_EACH (each, self->lines) {
        const table_line *line = *each;
        if (!is_ready(self, line))
            return line->is_holding && line->held.frame.header.commit_time_us <= self->until_us;
        has_any |= has_gathered(line);
        if (line->is_holding)
            next_us = MIN(next_us, line->held.frame.header.commit_time_us);
    }
    if (has_any)
        apply(self);
    if (next_us < TIME_MAX)
        self->until_us = next_us;
    return next_us < TIME_MAX && !self->home->has_stopped;
}

/* Events that follow a load should find its rows, so joins wait while the copy is known to lag. The
 * wait ends at the head that was known when it began, or a busy table would starve them. */
static void judge_lag(partition *home, table_line *line)
{
    const topic *copy = line->copy;
    const uint64_t head = line->source ? feed_head(line->source) : 0;
    const bool is_heard = line->source && feed_silence_us(line->source) < PATIENCE_US;
    if (!copy->is_catching_up)
        line->awaited_seq = head;
    const bool lags =
        is_heard && copy->head.seq > 0 && copy->head.seq < MIN(line->awaited_seq, head);
    if (lags == copy->is_catching_up)
        return;
    commit_begin(home, 0);
    note_copy_state(home, copy, copy->head, lags);
    commit_end(home);
}

int64_t copier_step(copier *self)
{
    bool has_more = true;
    for (int round = 0; has_more && round < ROUNDS_PER_STEP; round++) {
        VECTOR_EACH (line, self->lines)
            gather(self, *line);
        has_more = advance(self);
    }
    int64_t deadline_us = has_more ? DEADLINE_NOW : DEADLINE_NEVER;
    VECTOR_EACH (line, self->lines) {
        judge_lag(self->home, *line);
        deadline_us = MIN(deadline_us, (*line)->deadline_us);
    }
    return deadline_us;
}
