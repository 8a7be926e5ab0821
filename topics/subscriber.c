#include "topics/subscriber.h"

#include <inttypes.h>

#include "topics/channel.h"
#include "topics/gap_tracker.h"
#include "topics/live_feed.h"
#include "topics/publisher.h"

/* The credit of one read, and of one fetch of a snapshot. */
#define READ_BYTES (1 << 20)
#define FETCH_ROWS (4 * BATCH_ROWS)
/* Four heartbeats. */
#define MAX_LIVE_SILENCE_US (4 * HEARTBEAT_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 30 * SECOND_US})

typedef enum { ASK_READ, ASK_SNAPSHOT, ASK_FETCH } request_kind;

typedef enum {
    PHASE_ASK,      /* `request` goes out at `retry_at` */
    PHASE_AWAIT,    /* its reply */
    PHASE_ANSWERED, /* the reply is in `answer`, or its failure in `failure` */
    PHASE_DELIVER,  /* the reply's frames */
    PHASE_LIVE,
    PHASE_ENDED,
    PHASE_FAILED,
} subscriber_phase;

struct subscriber {
    platform host;
    subscriber_options options; /* `start` is settled once the tracker has a position */
    channel *owner;
    gap_tracker tracker;
    uint64_t head_seq;
    int64_t complete_until_us;
    uint64_t end_seq; /* where a finite subscription ends */
    bool is_start_announced;

    subscriber_phase phase;
    request_kind request;
    int64_t retry_at, backoff_us, deadline;
    int64_t silent_since; /* DEADLINE_NEVER while nothing is awaited */
    error failure;

    /* The last reply, which stays until its frames are delivered. */
    arena *memory;
    const msgpack_object *answer;
    msgpack_object_array frames;
    bool has_progressed, is_last_fetch;
    buffer head;   /* the frame that ends the read or the snapshot */
    buffer cursor; /* the snapshot's, as msgpack; empty if none is open */
    buffer scratch;

    live_feed *live;   /* not joined while the subscriber is too far behind to listen */
    uint64_t hole_end; /* where multicast goes on after what is being read; or 0 */
    int64_t live_deadline;
};

static int64_t now_us(const subscriber *self)
{
    return clock_steady_us(self->host.clock);
}

static void ask(subscriber *self, request_kind request)
{
    self->phase = PHASE_ASK;
    self->request = request;
    self->retry_at = DEADLINE_NOW;
}

static void ask_after_a_pause(subscriber *self, request_kind request)
{
    ask(self, request);
    self->backoff_us = next_backoff_us(self->backoff_us);
    self->retry_at = now_us(self) + self->backoff_us;
}

static void leave_live(subscriber *self)
{
    live_feed_leave(self->live);
    self->hole_end = 0;
}

static map_writer begin_request(subscriber *self, const char *op)
{
    self->scratch.size = 0;
    return request_begin(&self->scratch, op);
}

static void close_cursor(subscriber *self)
{
    if (self->cursor.size == 0)
        return;
    map_writer map = begin_request(self, "close");
    buffer_append(map_key(&map, "cursor"), self->cursor.data, self->cursor.size);
    channel_call(self->owner, buffer_slice(&self->scratch), TIMEOUTS, NULL, NULL);
    self->cursor.size = 0;
}

static void start_snapshot(subscriber *self)
{
    close_cursor(self);
    leave_live(self);
    self->tracker = (gap_tracker){.watermark_us = WATERMARK_NONE};
    ask(self, ASK_SNAPSHOT);
}

subscriber *subscriber_new(const platform *host, const subscriber_options *options, error *err)
{
    subscriber *self = NEW(subscriber);
    self->host = *host;
    self->options = *options;
    self->tracker.watermark_us = WATERMARK_NONE;
    self->end_seq = UINT64_MAX;
    self->silent_since = DEADLINE_NEVER;
    self->memory = arena_new();
    self->owner = channel_new(host, options->owner.requests,
                              options->owner_name ? options->owner_name : "the owner", err);
    self->live = live_feed_new(host, self->owner, &self->options);
    self->options.owner_name = self->options.topic_name = self->options.own_name = NULL;
    bool is_snapshot = options->start.kind == FROM_SNAPSHOT;
    if (!self->owner || (!is_snapshot && !options->finite && !live_feed_join(self->live, err))) {
        subscriber_destroy(&self);
        return NULL;
    }
    if (options->start.kind == FROM_POSITION)
        self->tracker.next = options->start.position;
    ask(self, is_snapshot ? ASK_SNAPSHOT : ASK_READ);
    return self;
}

void subscriber_destroy(subscriber **self_pointer)
{
    subscriber *self = *self_pointer;
    if (!self)
        return;
    close_cursor(self);
    live_feed_destroy(&self->live);
    channel_destroy(&self->owner);
    arena_destroy(&self->memory);
    buffer_free(&self->head);
    buffer_free(&self->cursor);
    buffer_free(&self->scratch);
    free(self);
    *self_pointer = NULL;
}

static void pack_from(const subscriber *self, buffer *out)
{
    const topic_start *start = &self->options.start;
    if (self->tracker.next.seq > 0) {
        map_writer map = map_begin(out);
        pack_uint(map_key(&map, "epoch"), self->tracker.next.epoch);
        pack_uint(map_key(&map, "seq"), self->tracker.next.seq);
    } else if (start->kind == FROM_TIME) {
        map_writer map = map_begin(out);
        pack_time(map_key(&map, "time"), start->time_us);
    } else if (start->kind == FROM_VIEW) {
        map_writer map = map_begin(out);
        pack_uint(map_key(&map, "view"), start->view_id);
    } else {
        pack_string(out, start->kind == FROM_NOW ? "now" : "start");
    }
}

static void pack_set(const snapshot_set *set, buffer *out)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "id"), set->id);
    pack_uint(map_key(&map, "place"), set->place);
    pack_array(map_key(&map, "topic_ids"), set->count);
    for (uint32_t at = 0; at < set->count; at++)
        pack_uint(out, set->topic_ids[at]);
}

static void keep_reply(void *context, const reply *answer)
{
    subscriber *self = context;
    self->phase = PHASE_ANSWERED;
    self->answer = NULL;
    if (answer->failure) {
        self->failure = *answer->failure;
        return;
    }
    arena_reset(self->memory);
    slice copy = {arena_copy(self->memory, answer->bytes.data, answer->bytes.size),
                  answer->bytes.size};
    self->answer = message_parse(copy, self->memory, &self->failure);
}

static void send_request(subscriber *self)
{
    static const char *const ops[] = {"read", "snapshot", "fetch"};
    map_writer map = begin_request(self, ops[self->request]);
    if (self->request == ASK_FETCH) {
        buffer_append(map_key(&map, "cursor"), self->cursor.data, self->cursor.size);
        pack_uint(map_key(&map, "rows"), FETCH_ROWS);
        pack_bool(map_key(&map, "frames"), true);
    } else {
        pack_uint(map_key(&map, "topic_id"), self->options.topic_id);
    }
    if (self->request == ASK_READ) {
        pack_from(self, map_key(&map, "from"));
        pack_uint(map_key(&map, "bytes"), READ_BYTES);
    }
    if (self->request == ASK_READ && self->hole_end)
        pack_uint(map_key(&map, "until"), self->hole_end);
    if (self->request == ASK_SNAPSHOT && self->options.is_agents)
        pack_bool(map_key(&map, "forwarded"), true);
    if (self->request == ASK_SNAPSHOT && self->options.finite)
        pack_bool(map_key(&map, "finite"), true);
    if (self->request == ASK_SNAPSHOT && self->options.start.set.id)
        pack_set(&self->options.start.set, map_key(&map, "set"));
    const slice versions = self->options.start.versions;
    if (self->request == ASK_SNAPSHOT && versions.size > 0)
        buffer_append(map_key(&map, "versions"), versions.data, versions.size);
    if (self->request == ASK_SNAPSHOT && self->options.start.past_us)
        pack_int(map_key(&map, "past"), self->options.start.past_us);
    self->phase = PHASE_AWAIT;
    channel_call(self->owner, buffer_slice(&self->scratch), TIMEOUTS, keep_reply, self);
}

/* The steps below give DELIVERY_NONE when they have only changed the phase. */
static const delivery nothing = {.kind = DELIVERY_NONE};

/* `self->failure` says why. */
static delivery fail(subscriber *self)
{
    close_cursor(self);
    leave_live(self);
    self->phase = PHASE_FAILED;
    return nothing;
}

static delivery head_delivery(const subscriber *self, delivery_kind kind)
{
    delivery out = {.kind = kind, .bytes = buffer_slice(&self->head)};
    error err;
    bool is_whole = frame_open(out.bytes, &out.frame, &err);
    ASSERT(is_whole);
    return out;
}

static bool keep_head(subscriber *self, map_reader *map)
{
    slice bytes = map_bytes(map, "head");
    frame head;
    if (map->failed || !frame_open(bytes, &head, &self->failure))
        return false;
    self->head.size = 0;
    buffer_append(&self->head, bytes.data, bytes.size);
    self->head_seq = head.header.seq;
    return true;
}

static delivery report_gap(subscriber *self, const msgpack_object *gap, uint64_t asked, error *err)
{
    if (self->options.is_table && !self->options.finite) {
        start_snapshot(self);
        return nothing;
    }
    uint64_t seq = self->tracker.next.seq;
    error ignored;
    map_reader map = map_read(gap, self->memory, &ignored);
    int64_t missed = map_int_or(&map, "missed", !gap && seq > asked ? (int64_t)(seq - asked) : 0);
    error_fill(err, SQLSTATE_GAP, "%s",
               map_string_or(&map, "message", "the owner no longer has the next events"));
    self->tracker.watermark_us = WATERMARK_NONE;
    return (delivery){.kind = DELIVERY_GAP, .missed = (uint64_t)MAX(missed, 0)};
}

static delivery take_read(subscriber *self, map_reader *map, error *err)
{
    topic_position start = {(uint32_t)map_uint(map, "epoch"), map_uint(map, "seq")};
    self->frames = map_array_or_empty(map, "batches");
    if (!keep_head(self, map))
        return fail(self);
    if (start.seq == 0 || start.seq > self->head_seq) {
        error_fill(&self->failure, SQLSTATE_BAD_PARAMETER,
                   "event %" PRIu64 " is not in the topic, whose next event is %" PRIu64, start.seq,
                   self->head_seq);
        return fail(self);
    }
    uint64_t asked = self->tracker.next.seq;
    self->tracker.next = start;
    self->has_progressed = start.seq != asked;
    if (self->options.finite)
        self->end_seq = MIN(self->end_seq, self->head_seq);
    self->phase = PHASE_DELIVER;
    const msgpack_object *gap = map_find(map->map, "gap");
    return gap || (asked > 0 && asked != start.seq) ? report_gap(self, gap, asked, err) : nothing;
}

static delivery take_snapshot(subscriber *self, map_reader *map)
{
    const msgpack_object *cursor = map_find(map->map, "cursor");
    if (!cursor)
        map_uint(map, "cursor");
    else
        pack_object(&self->cursor, cursor);
    if (!keep_head(self, map))
        return fail(self);
    ask(self, ASK_FETCH);
    return (delivery){.kind = DELIVERY_SNAPSHOT_BEGIN};
}

static delivery take_fetch(subscriber *self, map_reader *map)
{
    self->frames = map_array(map, "batches");
    self->is_last_fetch = map_flag(map, "done");
    if (map->failed)
        return fail(self);
    if (self->is_last_fetch)
        close_cursor(self);
    self->phase = PHASE_DELIVER;
    return nothing;
}

/* A fetch whose reply was lost has used up rows, so any trouble with one starts afresh. */
static delivery take_failure(subscriber *self)
{
    bool is_fetch = self->request == ASK_FETCH;
    if (is_fetch && error_is(&self->failure, SQLSTATE_NO_CURSOR))
        self->cursor.size = 0;
    else if (error_is(&self->failure, SQLSTATE_LOADING))
        self->silent_since = DEADLINE_NEVER;
    else if (!failure_is_transient(&self->failure))
        return fail(self);
    close_cursor(self);
    ask_after_a_pause(self, is_fetch ? ASK_SNAPSHOT : self->request);
    return nothing;
}

static delivery take_answer(subscriber *self, error *err)
{
    if (!self->answer)
        return take_failure(self);
    self->silent_since = DEADLINE_NEVER;
    map_reader map = map_read(self->answer, self->memory, &self->failure);
    return self->request == ASK_READ       ? take_read(self, &map, err)
           : self->request == ASK_SNAPSHOT ? take_snapshot(self, &map)
                                           : take_fetch(self, &map);
}

static bool open_next_frame(subscriber *self, delivery *out)
{
    const msgpack_object *item = self->frames.ptr++;
    self->frames.size--;
    if (item->type != MSGPACK_OBJECT_BIN)
        return error_set(&self->failure, SQLSTATE_PROTOCOL, "a batch in a reply is %s",
                         object_kind_name(item));
    out->bytes = (slice){item->via.bin.ptr, item->via.bin.size};
    return frame_open(out->bytes, &out->frame, &self->failure);
}

static delivery deliver_snapshot(subscriber *self)
{
    if (self->frames.size > 0) {
        delivery out = {.kind = DELIVERY_SNAPSHOT_ROWS};
        return open_next_frame(self, &out) ? out : fail(self);
    }
    if (!self->is_last_fetch) {
        ask(self, ASK_FETCH);
        return nothing;
    }
    delivery out = head_delivery(self, DELIVERY_SNAPSHOT_END);
    const batch_header *head = &out.frame.header;
    self->tracker = (gap_tracker){{head->epoch, head->seq}, head->watermark_us};
    self->is_start_announced = true;
    self->backoff_us = 0;
    if (self->options.finite)
        self->phase = PHASE_ENDED;
    else if (live_feed_join(self->live, &self->failure))
        ask(self, ASK_READ);
    else
        fail(self);
    return out;
}

/* An empty frame at the position. The head's watermark and commit hold only at the head. */
static delivery announce_start(subscriber *self)
{
    frame start = head_delivery(self, DELIVERY_BATCH).frame;
    if (start.header.seq != self->tracker.next.seq) {
        start.header.commit = 0;
        start.header.commit_time_us = 0;
        start.header.watermark_us = WATERMARK_NONE;
    }
    start.header.epoch = self->tracker.next.epoch;
    start.header.seq = self->tracker.next.seq;
    self->tracker.watermark_us = start.header.watermark_us;
    self->is_start_announced = true;
    self->scratch.size = 0;
    frame_write(&start, false, &self->scratch);
    return (delivery){
        .kind = DELIVERY_BATCH, .frame = start, .bytes = buffer_slice(&self->scratch)};
}

/* The owner vouches that a reply has no gap, whatever epochs its frames were written in. */
static gap_action step_within_reply(subscriber *self, delivery *out)
{
    batch_header header = out->frame.header;
    header.epoch = self->tracker.next.epoch;
    gap_action action = gap_tracker_step(&self->tracker, &header, &out->skip);
    if (action != GAP_FETCH)
        self->tracker.next.epoch = MAX(header.epoch, out->frame.header.epoch);
    return action;
}

/* A subscriber listens before its last read, so that little falls between the two. Heartbeats show
 * what does. */
static delivery finish_read(subscriber *self)
{
    delivery head = head_delivery(self, DELIVERY_BATCH);
    gap_action action = step_within_reply(self, &head);
    const bool is_mended = self->hole_end && self->hole_end <= self->tracker.next.seq;
    if (self->has_progressed || action != GAP_FETCH)
        self->backoff_us = 0;

    if (self->tracker.next.seq >= self->end_seq) {
        self->phase = PHASE_ENDED;
    } else if (action == GAP_FETCH && !is_mended) {
        if (!self->hole_end || !self->has_progressed)
            leave_live(self);
        (self->has_progressed ? ask : ask_after_a_pause)(self, ASK_READ);
    } else if (live_feed_is_joined(self->live)) {
        self->phase = PHASE_LIVE;
        self->live_deadline = now_us(self) + MAX_LIVE_SILENCE_US;
    } else if (live_feed_join(self->live, &self->failure)) {
        ask(self, ASK_READ);
    } else {
        fail(self);
    }
    return action == GAP_DELIVER ? head : nothing;
}

static delivery deliver_read(subscriber *self)
{
    if (!self->is_start_announced)
        return announce_start(self);
    if (self->frames.size == 0 || self->tracker.next.seq >= self->end_seq)
        return finish_read(self);
    delivery out = {.kind = DELIVERY_BATCH};
    if (!open_next_frame(self, &out))
        return fail(self);
    gap_action action = step_within_reply(self, &out);
    if (action == GAP_FETCH)
        self->frames.size = 0; /* the next read starts at the hole, and says what became of it */
    self->has_progressed |= action == GAP_DELIVER;
    return action == GAP_DELIVER ? out : nothing;
}

/* Multicast keeps what follows a hole, so only the hole is read. False if that does not apply, or
 * has been tried. */
static bool mend_hole(subscriber *self, const batch_header *after)
{
    multicast_receiver *group = live_feed_multicast(self->live);
    if (!group || after->epoch != self->tracker.next.epoch || after->seq == self->hole_end)
        return false;
    self->hole_end = after->seq;
    ask(self, ASK_READ);
    self->retry_at = now_us(self) + multicast_receiver_note_hole(group);
    return true;
}

static delivery deliver_live(subscriber *self, slice bytes)
{
    delivery out = {.kind = DELIVERY_BATCH, .bytes = bytes};
    error damage;
    gap_action action = GAP_FETCH;
    if (frame_open(out.bytes, &out.frame, &damage) &&
        out.frame.header.topic_id == self->options.topic_id) {
        const batch_header *header = &out.frame.header;
        action = gap_tracker_step(&self->tracker, header, &out.skip);
        if (header->epoch == self->tracker.next.epoch)
            self->head_seq = MAX(self->head_seq, header->seq + header->events);
        if (action != GAP_FETCH)
            self->complete_until_us = MAX(self->complete_until_us, header->commit_time_us);
        self->silent_since = DEADLINE_NEVER;
        self->live_deadline = now_us(self) + MAX_LIVE_SILENCE_US;
        if (action == GAP_FETCH && mend_hole(self, header))
            return nothing;
    }
    live_feed_drop(self->live);
    self->hole_end = 0;
    if (action == GAP_FETCH)
        ask(self, ASK_READ);
    return action == GAP_DELIVER ? out : nothing;
}

/* Moves to a phase that has work, or sets the deadline and says that there is none. */
static bool find_work(subscriber *self, slice *live_frame)
{
    int64_t due = DEADLINE_NEVER;
    if (live_feed_peek(self->live, live_frame) && self->phase == PHASE_LIVE)
        return true;
    const multicast_receiver *group = live_feed_multicast(self->live);
    if (group) /* a large frame may take a while */
        self->live_deadline =
            MAX(self->live_deadline, multicast_receiver_heard_us(group) + MAX_LIVE_SILENCE_US);
    if (self->phase == PHASE_LIVE && now_us(self) >= self->live_deadline)
        ask(self, ASK_READ);
    if (self->phase == PHASE_ASK && now_us(self) >= self->retry_at)
        send_request(self);
    if (self->phase != PHASE_AWAIT)
        due = self->phase == PHASE_LIVE ? self->live_deadline : self->retry_at;
    self->deadline = channel_step(self->owner);
    const int64_t live_due = live_feed_deadline(self->live);
    self->deadline = MIN(self->deadline, MIN(due, live_due));
    if (self->phase == PHASE_ANSWERED)
        return true;
    self->silent_since = MIN(self->silent_since, now_us(self));
    return false;
}

delivery subscriber_next(subscriber *self, error *err)
{
    delivery out = nothing;
    slice live_frame;
    while (out.kind == DELIVERY_NONE) {
        switch (self->phase) {
        case PHASE_ASK:
        case PHASE_AWAIT:
        case PHASE_LIVE:
            if (!find_work(self, &live_frame))
                return nothing;
            if (self->phase == PHASE_LIVE)
                out = deliver_live(self, live_frame);
            break;
        case PHASE_ANSWERED:
            out = take_answer(self, err);
            break;
        case PHASE_DELIVER:
            out = self->request == ASK_READ ? deliver_read(self) : deliver_snapshot(self);
            break;
        case PHASE_ENDED:
        case PHASE_FAILED:
            channel_step(self->owner);
            if (self->phase == PHASE_FAILED)
                *err = self->failure;
            return (delivery){.kind = self->phase == PHASE_ENDED ? DELIVERY_END : DELIVERY_FAILED};
        }
    }
    return out;
}

void subscriber_pause(subscriber *self)
{
    live_feed_peek(self->live, &(slice){0});
    if (self->phase == PHASE_AWAIT)
        channel_step(self->owner);
}

int64_t subscriber_deadline(const subscriber *self)
{
    return self->deadline;
}

topic_position subscriber_position(const subscriber *self)
{
    return self->tracker.next;
}

uint64_t subscriber_head(const subscriber *self)
{
    return self->head_seq;
}

int64_t subscriber_silence_us(const subscriber *self)
{
    return self->silent_since == DEADLINE_NEVER ? 0 : now_us(self) - self->silent_since;
}

const listener_report *subscriber_multicast(const subscriber *self)
{
    return live_feed_report(self->live);
}

void subscriber_take_snapshot(subscriber *self)
{
    if (self->request == ASK_SNAPSHOT || self->phase == PHASE_FAILED)
        return;
    channel_cancel(self->owner, self);
    start_snapshot(self);
}

bool subscriber_redirect(subscriber *self, const endpoints *owner, error *err)
{
    if (strcmp(owner->requests, self->options.owner.requests) == 0 &&
        strcmp(owner->live, self->options.owner.live) == 0)
        return true;
    if (!channel_redirect(self->owner, owner->requests, err))
        return false;
    self->options.owner = *owner;
    self->deadline = DEADLINE_NOW;
    leave_live(self);
    if (self->phase == PHASE_LIVE)
        ask(self, ASK_READ);
    return true;
}

int64_t subscriber_complete_until(const subscriber *self)
{
    return self->complete_until_us;
}
