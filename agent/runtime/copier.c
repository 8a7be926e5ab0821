#include "agent/runtime/copier.h"

#include "agent/runtime/memory_guard.h"
#include "agent/runtime/notes.h"

#define DELIVERIES_PER_STEP 32
#define RETRY_US SECOND_US
/* Joins wait for a copy that lags only while its owner is heard from. */
#define PATIENCE_US SECOND_US

struct copier {
    partition *home;
    const peers *cluster;
    uint64_t topic_id;
    feed *source;
    int64_t retry_at_us;

    /* The frames of the commit or snapshot that is arriving. */
    arena *memory;
    VECTOR(slice) frames;
    bool is_snapshot, is_whole;
    uint32_t schema_version; /* the latest among them */
    int64_t time_us;

    uint64_t awaited_seq; /* joins go on when the copy gets here */
};

copier *copier_new(partition *home, const peers *cluster, uint64_t topic_id)
{
    copier *self = NEW(copier);
    self->home = home;
    self->cluster = cluster;
    self->topic_id = topic_id;
    self->memory = arena_new();
    return self;
}

void copier_destroy(copier **self)
{
    feed_destroy(&(*self)->source);
    arena_destroy(&(*self)->memory);
    VECTOR_FREE((*self)->frames);
    free(*self);
    *self = NULL;
}

uint64_t copier_topic_id(const copier *self)
{
    return self->topic_id;
}

static void forget_frames(copier *self)
{
    arena_reset(self->memory);
    self->frames.count = 0;
    self->is_snapshot = self->is_whole = false;
    self->schema_version = 0;
}

static bool replace_rows(copier *self, topic *copy, error *err)
{
    partition *home = self->home;
    ctable *table = commit_table(home, copy, home->commit);
    ctable_mark(table);
    VECTOR_EACH (bytes, self->frames) {
        frame opened;
        write_result result;
        const batch *rows = frame_open(*bytes, &opened, err)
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

static void apply_frames(copier *self, topic *copy)
{
    partition *home = self->home;
    const topic_position reached = feed_position(self->source);
    error err;
    commit_begin(home, self->time_us);
    if (!self->is_snapshot || copy->head.seq == 0) {
        VECTOR_EACH (bytes, self->frames)
            note_copy_rows(home, copy, *bytes);
    } else if (!replace_rows(self, copy, &err)) {
        partition_stop(home, &err);
    }
    note_copy_state(home, copy, reached, copy->is_catching_up);
    commit_end(home);
    forget_frames(self);
}

static void keep_frame(copier *self, const delivery *next)
{
    const batch_header *header = &next->frame.header;
    self->schema_version = MAX(self->schema_version, header->schema_version);
    self->time_us = header->commit_time_us;
    if (next->frame.body.size > 0)
        VECTOR_PUSH(self->frames,
                    (slice){arena_copy(self->memory, next->bytes.data, next->bytes.size),
                            next->bytes.size});
}

static int64_t retry_later(copier *self, const topic *copy, const error *cause)
{
    if (!error_is(cause, SQLSTATE_NO_RELATION))
        platform_report(self->home->host, self->home->name, "the copy of %s must wait: %s",
                        copy->definition->name, cause->message);
    feed_destroy(&self->source);
    forget_frames(self);
    self->retry_at_us = clock_steady_us(self->home->host->clock) + RETRY_US;
    return self->retry_at_us;
}

static int64_t receive(copier *self, topic *copy)
{
    error err;
    for (int count = 0; count < DELIVERIES_PER_STEP; count++) {
        if (self->is_whole) {
            /* Rows with a column that this agent has not heard of wait for the catalog. */
            if (self->schema_version > copy->definition->schema_version)
                return DEADLINE_NEVER;
            if (!memory_has_room(self->home, copy, &err))
                return DEADLINE_NEVER;
            apply_frames(self, copy);
        }
        const delivery next = feed_next(self->source, &err);
        switch (next.kind) {
        case DELIVERY_NONE:
            return feed_deadline(self->source);
        case DELIVERY_GAP:
        case DELIVERY_SNAPSHOT_BEGIN:
            forget_frames(self);
            self->is_snapshot = true;
            break;
        case DELIVERY_SNAPSHOT_ROWS:
        case DELIVERY_SNAPSHOT_END:
            keep_frame(self, &next);
            self->is_whole = next.kind == DELIVERY_SNAPSHOT_END;
            break;
        case DELIVERY_BATCH:
            keep_frame(self, &next);
            self->is_whole = next.frame.header.events > 0 && next.frame.header.end_of_commit;
            break;
        case DELIVERY_END:
        case DELIVERY_FAILED:
            return retry_later(self, copy, &err);
        }
    }
    return DEADLINE_NOW;
}

/* Events that follow a load should find its rows, so joins wait while the copy is known to lag. The
 * wait ends at the head that was known when it began, or a busy table would starve them. */
static void judge_lag(copier *self, const topic *copy)
{
    const uint64_t head = self->source ? feed_head(self->source) : 0;
    const bool is_heard = self->source && feed_silence_us(self->source) < PATIENCE_US;
    if (!copy->is_catching_up)
        self->awaited_seq = head;
    const bool lags =
        is_heard && copy->head.seq > 0 && copy->head.seq < MIN(self->awaited_seq, head);
    if (lags == copy->is_catching_up)
        return;
    commit_begin(self->home, 0);
    note_copy_state(self->home, copy, copy->head, lags);
    commit_end(self->home);
}

int64_t copier_step(copier *self)
{
    partition *home = self->home;
    topic *copy = partition_topic(home, self->topic_id);
    int64_t deadline_us = self->retry_at_us;
    if (!self->source && clock_steady_us(home->host->clock) >= self->retry_at_us) {
        const topic_start start = {.kind = copy->head.seq ? FROM_POSITION : FROM_SNAPSHOT,
                                   .position = copy->head};
        error err;
        self->source = feed_new(home, self->cluster, copy->definition, start, false, &err);
        if (!self->source)
            deadline_us = retry_later(self, copy, &err);
    }
    if (self->source)
        deadline_us = receive(self, copy);
    judge_lag(self, copy);
    return deadline_us;
}
