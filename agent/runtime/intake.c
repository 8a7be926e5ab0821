#include "agent/runtime/intake.h"

#include "agent/runtime/copier.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/retention.h"

#define DELIVERIES_PER_STEP 16
#define RETRY_US SECOND_US
#define PAUSED_RETRY_US (5 * MILLISECOND_US)
#define HOLD_TIMEOUT_US (2 * SECOND_US)

typedef struct {
    uint64_t topic_id;
    topic_position at;
    uint64_t view_id; /* while `at` is not settled, the view whose start is being asked for */
    feed *source;
    spool unfinished; /* the frames from `at` on, while their atomic batch may go on */
    int64_t retry_at_us;
} stream_feed;

struct intake {
    partition *home;
    peers *cluster;
    VECTOR(copier *) copiers;
    VECTOR(stream_feed) feeds;
    buffer bytes;
};

intake *intake_new(partition *home, peers *cluster)
{
    intake *self = NEW(intake);
    self->home = home;
    self->cluster = cluster;
    return self;
}

static void close_feed(stream_feed *line)
{
    feed_destroy(&line->source);
    spool_free(&line->unfinished);
}

void intake_destroy(intake **self)
{
    intake *it = *self;
    VECTOR_EACH (each, it->copiers)
        copier_destroy(each);
    VECTOR_EACH (each, it->feeds)
        close_feed(each);
    VECTOR_FREE(it->copiers);
    VECTOR_FREE(it->feeds);
    buffer_free(&it->bytes);
    free(it);
    *self = NULL;
}

static bool has_copier(const intake *self, uint64_t group_id)
{
    VECTOR_EACH (each, self->copiers)
        if (copier_group_id(*each) == group_id)
            return true;
    return false;
}

static int64_t step_copiers(intake *self)
{
    VECTOR_EACH (each, self->home->topics) {
        const uint64_t id = copier_group_of(*each);
        if ((*each)->table && !(*each)->owned && !has_copier(self, id))
            VECTOR_PUSH(self->copiers, copier_new(self->home, self->cluster, id));
    }
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t at = self->copiers.count; at-- > 0;) {
        if (copier_find_copies(self->copiers.items[at])) {
            const int64_t next_us = copier_step(self->copiers.items[at]);
            deadline_us = MIN(deadline_us, next_us);
        } else {
            copier_destroy(&self->copiers.items[at]);
            VECTOR_REMOVE(self->copiers, at);
        }
    }
    return deadline_us;
}

static bool needs_feed(const view_input *input)
{
    const topic *source = input->source;
    return input->mode == INPUT_EVENTS &&
           (!source->owned || input->position.seq < source->head.seq ||
            input->watermark_us < source->watermark_us);
}

/* Whether the input stands at the feed, even if its view is waiting for a table just now. */
static bool stands_at(const stream_feed *line, const view_input *input)
{
    return line->topic_id == input->source->definition->id && line->at.seq == input->position.seq &&
           (input->source->owned || line->at.epoch == input->position.epoch) &&
           (line->at.seq > 0 || line->view_id == input->owner->id) && !input->owner->has_failed;
}

static void open_feeds(intake *self)
{
    VECTOR_EACH (each, self->home->views) {
        if (!view_is_running(*each))
            continue;
        VECTOR_EACH (input, (*each)->inputs) {
            bool is_served = input->has_feed || !needs_feed(input);
            input->has_feed = false;
            for (size_t at = 0; !is_served && at < self->feeds.count; at++)
                is_served = stands_at(&self->feeds.items[at], input);
            if (!is_served)
                VECTOR_PUSH(self->feeds, (stream_feed){.topic_id = input->source->definition->id,
                                                       .at = input->position,
                                                       .view_id = (*each)->id,
                                                       .unfinished = partition_spool(self->home)});
        }
    }
}

static uint64_t input_lag(const intake *self, const view_input *input)
{
    if (input->mode != INPUT_EVENTS || input->position.seq == 0)
        return 0;
    uint64_t head = input->source->owned ? input->source->head.seq : 0;
    VECTOR_EACH (line, self->feeds)
        if (line->source && line->topic_id == input->source->definition->id)
            head = MAX(head, feed_head(line->source));
    return head - MIN(head, input->position.seq);
}

/* A view of several streams reads the one that is furthest back in event time first, or else a
 * backfill would have a join hold all of the faster one. */
static bool is_ahead_of_backlog(const intake *self, const view_input *input)
{
    VECTOR_EACH (other, input->owner->inputs)
        if (other->source != input->source && other->watermark_us < input->watermark_us &&
            other->watermark_us != WATERMARK_NONE && input_lag(self, other) > 0)
            return true;
    return false;
}

typedef enum { AUDIENCE_GONE, AUDIENCE_WAITING, AUDIENCE_READY } audience;

static audience audience_of(intake *self, const stream_feed *line)
{
    const topic *source = partition_topic(self->home, line->topic_id);
    audience result = AUDIENCE_GONE;
    error ignored; /* the writers upstream are told, once this stream fills up in its turn */
    if (!source)
        return result;
    /* A trigger that was dropped or replaced while this agent was down must not take new events. */
    if (!source->owned && self->home->broker_contact == BROKER_ASKED)
        return AUDIENCE_WAITING;
    VECTOR_EACH (each, source->consumers) {
        if (!stands_at(line, *each) || !needs_feed(*each))
            continue;
        (*each)->has_feed = true;
        int64_t time_us;
        const bool is_held = mirror_gate_awaited((*each)->gate, &time_us);
        if (is_held && source->row_at_a_time)
            return AUDIENCE_WAITING;
        if (is_held || !view_is_running((*each)->owner) || is_ahead_of_backlog(self, *each))
            result = MAX(result, AUDIENCE_WAITING);
        else if ((*each)->owner->trigger ||
                 retention_has_room(self->home, (*each)->owner->output, &ignored))
            result = AUDIENCE_READY;
        else
            return AUDIENCE_WAITING;
    }
    return result;
}

static void seek(intake *self, stream_feed *line, const topic *source, topic_position to,
                 uint64_t missed_events)
{
    if (to.seq == 0 || (to.seq == line->at.seq && (source->owned || to.epoch == line->at.epoch)))
        return;
    commit_begin(self->home, 0);
    note_seek(self->home, source, line->at.seq ? 0 : line->view_id, line->at, to, missed_events);
    commit_end(self->home);
    line->at = to;
}

static bool is_news(const stream_feed *line, const topic *source, const batch_header *header)
{
    VECTOR_EACH (each, source->consumers)
        if (stands_at(line, *each) && (*each)->watermark_us < header->watermark_us)
            return true;
    return header->events > 0;
}

static bool all_admit(const stream_feed *line, const topic *source, const batch *rows,
                      arena *memory)
{
    VECTOR_EACH (each, source->consumers)
        if (stands_at(line, *each) && !mirror_gate_admits((*each)->gate, rows, memory))
            return false;
    return true;
}

/* Views stop only between batches, so this takes none of the rows if a gate would refuse one. */
static bool input_row_by_row(intake *self, stream_feed *line, const topic *source,
                             const delivery *next, error *err)
{
    arena *memory = arena_new();
    const batch *rows = feed_rows(line->source, next, &source->definition->schema, memory, err);
    const bool is_admitted = rows && all_admit(line, source, rows, memory);
    for (uint32_t row = 0, event = 0, size; is_admitted && row < rows->rows; row += size) {
        size = 1 + (batch_sign(rows, row) == SIGN_UPDATE_OLD);
        batch *one = batch_slice(rows, row, size, self->home->scratch);
        one->header.seq += event++;
        if (row + size < rows->rows) {
            one->header.watermark_us = WATERMARK_NONE;
            one->header.end_of_commit = false;
        }
        if (row > 0 && one->header.atomic)
            one->header.atomic = ATOMIC_CONTINUES;
        self->bytes.size = 0;
        frame_encode(one, false, &self->bytes);
        note_input(self->home, source, line->at.epoch, buffer_slice(&self->bytes));
        if (!rows->header.atomic)
            commit_let_triggers_run(self->home);
    }
    arena_destroy(&memory);
    return rows != NULL;
}

/* In an open commit. */
static bool input_frame(intake *self, stream_feed *line, const topic *source, const delivery *next,
                        error *err)
{
    const batch_header *header = &next->frame.header;
    if (!source->row_at_a_time || header->events <= 1)
        note_input(self->home, source, line->at.epoch, next->bytes);
    else if (!input_row_by_row(self, line, source, next, err))
        return false;
    line->at.seq = header->seq + header->events;
    return true;
}

/* In one commit, so that what the views make of an atomic batch is one too. */
static void take_unfinished(intake *self, stream_feed *line, const topic *source)
{
    partition *home = self->home;
    error err;
    bool ok = spool_check(&line->unfinished, &err), has_begun = false;
    for (uint64_t offset = 0; ok && offset < spool_size(&line->unfinished);) {
        delivery next = {.kind = DELIVERY_BATCH};
        ok = spool_read_record(&line->unfinished, &offset, SIZE_MAX, &next.bytes, &err) &&
             frame_open(next.bytes, &next.frame, &err);
        if (ok && !has_begun)
            commit_begin(home, next.frame.header.commit_time_us);
        has_begun |= ok;
        ok = ok && input_frame(self, line, source, &next, &err);
    }
    if (!ok)
        partition_stop(home, &err);
    if (has_begun)
        commit_end(home);
    spool_clear(&line->unfinished);
}

/* A trigger gathers a batch by itself, and a CTable has none. */
static bool must_wait_for_rest(const stream_feed *line, const topic *source,
                               const batch_header *header)
{
    if (!header->atomic || header->end_of_commit)
        return false;
    VECTOR_EACH (each, source->consumers) {
        const topic *output = (*each)->owner->output;
        if (stands_at(line, *each) && output && (source->row_at_a_time || !topic_is_table(output)))
            return true;
    }
    return false;
}

static void keep_frame(stream_feed *line, slice bytes)
{
    const size_t start = spool_record_begin(&line->unfinished.tail);
    buffer_append(&line->unfinished.tail, bytes.data, bytes.size);
    spool_record_end(&line->unfinished.tail, start);
    spool_settle(&line->unfinished);
}

static void take_batch(intake *self, stream_feed *line, const topic *source, const delivery *next)
{
    const batch_header *header = &next->frame.header;
    ASSERT(next->skip == 0); /* views stop only between batches */
    if (header->atomic == ATOMIC_CONTINUES && spool_size(&line->unfinished) > 0) {
        keep_frame(line, next->bytes);
        if (header->end_of_commit)
            take_unfinished(self, line, source);
        return;
    }
    if (header->events == 0 && !header->end_of_commit && spool_size(&line->unfinished) > 0)
        return; /* a later frame has its watermark too */
    take_unfinished(self, line, source);
    seek(self, line, source, (topic_position){feed_position(line->source).epoch, header->seq}, 0);
    if (must_wait_for_rest(line, source, header)) {
        keep_frame(line, next->bytes);
    } else if (is_news(line, source, header)) {
        error err;
        commit_begin(self->home, header->commit_time_us);
        if (!input_frame(self, line, source, next, &err))
            partition_stop(self->home, &err);
        commit_end(self->home);
    }
}

static int64_t retry_later(intake *self, stream_feed *line, const error *cause)
{
    if (!error_is(cause, SQLSTATE_NO_RELATION))
        platform_report(self->home->host, self->home->name, "views must wait: %s", cause->message);
    feed_destroy(&line->source);
    spool_clear(&line->unfinished);
    line->retry_at_us = clock_steady_us(self->home->host->clock) + RETRY_US;
    return line->retry_at_us;
}

/* Takes one delivery. Returns DEADLINE_NOW if there may be another. */
static int64_t take_next(intake *self, stream_feed *line)
{
    partition *home = self->home;
    const topic *source = partition_topic(home, line->topic_id);
    error err;
    if (!line->source) {
        if (clock_steady_us(home->host->clock) < line->retry_at_us)
            return line->retry_at_us;
        topic_start start = {.kind = line->at.seq ? FROM_POSITION : FROM_VIEW,
                             .position = line->at,
                             .view_id = line->view_id};
        if (source->owned)
            start.position.epoch = source->head.epoch;
        line->source = feed_new(home, self->cluster, source->definition, start, false, &err);
        if (!line->source)
            return retry_later(self, line, &err);
    }
    const delivery next = feed_next(line->source, &err);
    switch (next.kind) {
    case DELIVERY_NONE:
        return feed_deadline(line->source);
    case DELIVERY_BATCH:
        take_batch(self, line, source, &next);
        return DEADLINE_NOW;
    case DELIVERY_GAP:
        platform_report(home->host, home->name, "views have missed events: %s", err.message);
        take_unfinished(self, line, source);
        seek(self, line, source, feed_position(line->source), next.missed);
        return DEADLINE_NOW;
    default:
        return retry_later(self, line, &err);
    }
}

static int64_t step_feeds(intake *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    /* The newest first: those are the ones that have to catch up. */
    for (size_t at = self->feeds.count; at-- > 0;) {
        stream_feed *line = &self->feeds.items[at];
        audience waiting = AUDIENCE_READY;
        int64_t next_us = DEADLINE_NOW;
        for (int count = 0; count < DELIVERIES_PER_STEP && next_us == DEADLINE_NOW; count++) {
            waiting = self->home->has_stopped ? AUDIENCE_WAITING : audience_of(self, line);
            next_us = waiting == AUDIENCE_READY ? take_next(self, line) : DEADLINE_NEVER;
            memory_guard_step(self->home);
        }
        deadline_us = MIN(deadline_us, next_us);
        if (waiting == AUDIENCE_GONE) {
            close_feed(line);
            VECTOR_REMOVE(self->feeds, at);
        }
    }
    return deadline_us;
}

int64_t intake_step(intake *self)
{
    if (self->home->intake_paused_until_us) {
        const int64_t now_us = clock_steady_us(self->home->host->clock);
        if (now_us < self->home->intake_paused_until_us)
            return now_us + PAUSED_RETRY_US;
    }
    const int64_t copies_us = step_copiers(self);
    partition_start_views(self->home);
    open_feeds(self);
    const int64_t feeds_us = step_feeds(self);
    return MIN(copies_us, feeds_us);
}

static bool is_held_at(const view_input *input, const partition_entry *owner)
{
    return input->mode == INPUT_EVENTS && !input->source->owned &&
           strcmp(input->source->definition->partition, owner->name) == 0;
}

/* A view may read one stream twice, and needs it from the earlier of its places. */
static uint64_t needed_seq(const view *reader, const topic *source)
{
    uint64_t needed = UINT64_MAX;
    VECTOR_EACH (input, reader->inputs)
        if (input->source == source)
            needed = MIN(needed, input->position.seq);
    return needed;
}

static void send_holds_to(intake *self, const partition_entry *owner)
{
    buffer holds = {0};
    size_t count = 0;
    VECTOR_EACH (each, self->home->views) {
        VECTOR_EACH (input, (*each)->inputs) {
            if (!is_held_at(input, owner))
                continue;
            map_writer hold = map_begin(&holds);
            pack_uint(map_key(&hold, "topic_id"), input->source->definition->id);
            pack_uint(map_key(&hold, "view"), (*each)->id);
            pack_uint(map_key(&hold, "seq"), needed_seq(*each, input->source));
            count++;
        }
    }
    if (count > 0) {
        error ignored; /* holds are sent again and again */
        self->bytes.size = 0;
        map_writer request = request_begin(&self->bytes, "hold");
        pack_array(map_key(&request, "holds"), count);
        buffer_append(&self->bytes, holds.data, holds.size);
        peers_call(self->cluster, owner->name, buffer_slice(&self->bytes),
                   (call_timeouts){HOLD_TIMEOUT_US, HOLD_TIMEOUT_US}, NULL, self, &ignored);
    }
    buffer_free(&holds);
}

void intake_send_holds(intake *self)
{
    VECTOR_EACH (owner, self->home->catalog->partitions)
        send_holds_to(self, owner);
}

uint64_t intake_lag(const intake *self, const view *reader)
{
    uint64_t lag = 0;
    VECTOR_EACH (input, reader->inputs)
        lag += input_lag(self, input);
    return lag;
}

int64_t intake_complete_until(const intake *self, const view_input *input, int64_t now_us)
{
    if (input->source->owned)
        return input->position.seq == input->source->head.seq ? now_us : 0;
    VECTOR_EACH (line, self->feeds)
        if (line->source && stands_at(line, input))
            return spool_size(&line->unfinished) > 0 ? 0
                                                     : feed_complete_until(line->source, now_us);
    return 0;
}
