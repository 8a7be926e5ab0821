#include "replication/sink.h"

#include <inttypes.h>

#include "base/partitions.h"

/* An agent that restarts has forgotten the last hold. */
#define HOLD_EVERY_US SECOND_US
#define CHORES_EVERY_US (50 * MILLISECOND_US)
#define MAX_SILENCE_US (3 * SECOND_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 30 * SECOND_US})

typedef struct {
    connector *owner;
    const sink_target *kind;
    void *target;
    sink_terms terms;
    relation *input;
    int64_t retention_bytes; /* the input's, as it is now */
    subscriber *feed;
    arena *scratch;
    buffer request;

    /* What is written and not committed. */
    bool is_dirty, is_copying;
    bool is_whole; /* it ends where a commit of the input does */
    int64_t due_us, dirty_bytes;
    uint64_t clean_seq; /* where it starts, also before the first commit */

    bool has_worked; /* so that a sink that fails again and again is never seen as running */
    error gap;       /* the last one; its message is empty if there was none */

    bool is_hold_out;
    uint64_t held_seq;
    int64_t hold_due_us;

    uint64_t flush_ticket;     /* 0 if no FLUSH waits */
    topic_position flush_head; /* `seq` is 0 until the agent has said */
    bool is_head_asked;
    int64_t ask_head_at_us;
} sink;

const relation *sink_input(const connector *owner)
{
    return connector_definition(owner)->inputs.items[0];
}

const char *sink_identity(const connector *owner, arena *memory)
{
    return arena_printf(memory, "%016" PRIx64 "-%" PRIu64, connector_catalog(owner)->cluster_id,
                        connector_definition(owner)->id);
}

static int64_t now_us(const sink *self)
{
    return clock_steady_us(connector_host(self->owner)->clock);
}

/* By the same transport as the connector's own channel. */
static const endpoints *find_owner(const sink *self)
{
    const partition_entry *home = catalog_find_partition(
        connector_catalog(self->owner), connector_definition(self->owner)->partition);
    const bool is_near =
        strcmp(channel_endpoint(connector_agent(self->owner)), home->ipc.requests) == 0;
    return is_near ? &home->ipc : &home->tcp;
}

/* DDL keeps a sink's columns and key. Were they to go, rows would silently get NULLs. */
static bool check_input(sink *self, error *err)
{
    const relation *now = catalog_find_id(connector_catalog(self->owner), self->input->id);
    bool is_same = now && column_list_equal(now->key, self->input->key);
    for (uint32_t i = 0; is_same && i < self->input->schema.count; i++)
        is_same = schema_find_id(&now->schema, self->input->schema.fields[i].id) >= 0;
    if (!is_same)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "%s no longer has the columns or the key that the sink writes; drop the "
                         "sink and create it again",
                         self->input->name);
    self->retention_bytes = now->options.retention_bytes;
    return true;
}

static bool subscribe(sink *self, error *err)
{
    const relation *definition = connector_definition(self->owner);
    subscriber_options options = {
        .topic_id = self->input->id,
        .owner_name = arena_printf(self->scratch, "agent %s",
                                   catalog_agent_of(connector_catalog(self->owner), definition)),
        .topic_name = self->input->name,
        .own_name = arena_printf(self->scratch, "sink %s", definition->name),
        .owner = *find_owner(self),
        .start = {.kind = FROM_VIEW, .position = self->terms.position, .view_id = definition->id},
        .is_table = self->input->kind == RELATION_CTABLE};
    if (self->terms.position.seq > 0)
        options.start.kind = FROM_POSITION;
    else if (options.is_table && !definition->since_now)
        options.start.kind = FROM_SNAPSHOT;
    self->feed = subscriber_new(connector_host(self->owner), &options, err);
    return self->feed != NULL;
}

static bool commit(sink *self, topic_position next, error *err)
{
    if (!self->kind->commit(self->target, next, err))
        return false;
    self->terms.position = next;
    self->is_dirty = false;
    self->dirty_bytes = 0;
    self->has_worked = true;
    return true;
}

static void mark_dirty(sink *self)
{
    if (!self->is_dirty)
        self->due_us = now_us(self) + self->terms.patience_us;
    self->is_dirty = true;
}

static bool write_frame(sink *self, const delivery *next, error *err)
{
    arena_reset(self->scratch);
    const batch *rows = frame_decode(&next->frame, &self->input->schema, FRAME_TRUSTED,
                                     FRAME_NO_LIMIT, self->scratch, err);
    if (!rows)
        return false;
    if (next->skip > 0)
        rows = batch_skip_events(rows, next->skip, self->scratch);
    mark_dirty(self);
    self->dirty_bytes += (int64_t)next->bytes.size;
    return self->kind->write(self->target, rows, err);
}

/* `reached` is the position before the snapshot. Whole commits stand; half of one, or of an earlier
 * snapshot, is dropped. */
static bool begin_snapshot(sink *self, topic_position reached, error *err)
{
    if (self->is_dirty && self->is_whole && !commit(self, reached, err))
        return false;
    if (self->is_dirty) {
        self->kind->close(self->target);
        self->target = self->kind->open(self->owner, &self->terms, err);
    }
    mark_dirty(self);
    self->is_copying = true;
    self->is_whole = false;
    return self->target && self->kind->replace(self->target, err);
}

static bool take(sink *self, const delivery *next, topic_position *reached, error *err)
{
    const batch_header *header = &next->frame.header;
    switch (next->kind) {
    case DELIVERY_BATCH:
        *reached = subscriber_position(self->feed);
        if (header->events == 0)
            return true;
        self->is_whole = header->end_of_commit || self->input->kind == RELATION_STREAM;
        return write_frame(self, next, err);
    case DELIVERY_SNAPSHOT_BEGIN:
        return begin_snapshot(self, *reached, err);
    case DELIVERY_SNAPSHOT_ROWS:
        return write_frame(self, next, err);
    case DELIVERY_SNAPSHOT_END:
        *reached = subscriber_position(self->feed);
        self->is_copying = false;
        self->is_whole = true;
        return commit(self, *reached, err);
    case DELIVERY_GAP:
        *reached = subscriber_position(self->feed);
        self->gap = *err;
        platform_report(connector_host(self->owner), "replication", "sink %s: %s",
                        connector_definition(self->owner)->name, err->message);
        mark_dirty(self);
        return true;
    case DELIVERY_NONE:
        return true;
    default:
        return false;
    }
}

static void on_held(void *context, const reply *answer)
{
    (void)answer; /* holds are sent again and again */
    ((sink *)context)->is_hold_out = false;
}

static void send_hold(sink *self)
{
    const uint64_t seq = self->terms.position.seq;
    if (self->is_hold_out || (seq == self->held_seq && now_us(self) < self->hold_due_us))
        return;
    self->is_hold_out = true;
    self->held_seq = seq;
    self->hold_due_us = now_us(self) + HOLD_EVERY_US;
    self->request.size = 0;
    map_writer request = request_begin(&self->request, "hold");
    pack_array(map_key(&request, "holds"), 1);
    map_writer hold = map_begin(&self->request);
    pack_uint(map_key(&hold, "topic_id"), self->input->id);
    pack_uint(map_key(&hold, "view"), connector_definition(self->owner)->id);
    pack_uint(map_key(&hold, "seq"), seq);
    channel_call(connector_agent(self->owner), buffer_slice(&self->request), TIMEOUTS, on_held,
                 self);
}

static void on_head(void *context, const reply *answer)
{
    sink *self = context;
    self->is_head_asked = false;
    self->ask_head_at_us = answer->failure ? now_us(self) + CHORES_EVERY_US : DEADLINE_NOW;
    if (answer->failure)
        return;
    error ignored; /* the head then stays unknown, and is asked for again */
    map_reader fields = map_read(answer->map, NULL, &ignored);
    self->flush_head.epoch = (uint32_t)map_uint(&fields, "epoch");
    self->flush_head.seq = map_uint(&fields, "seq");
}

static bool lacks_head(const sink *self)
{
    return self->flush_ticket && self->flush_head.seq == 0 && !self->is_head_asked;
}

/* One ticket at a time, so that a run of FLUSH calls cannot keep the goal moving. */
static void take_flush(sink *self)
{
    if (!self->flush_ticket)
        self->flush_ticket = connector_take_flush(self->owner);
    if (!lacks_head(self) || now_us(self) < self->ask_head_at_us)
        return;
    self->is_head_asked = true;
    self->request.size = 0;
    map_writer request = request_begin(&self->request, "read");
    pack_uint(map_key(&request, "topic_id"), self->input->id);
    pack_string(map_key(&request, "from"), "now");
    pack_uint(map_key(&request, "bytes"), 0);
    channel_call(connector_agent(self->owner), buffer_slice(&self->request), TIMEOUTS, on_head,
                 self);
}

/* Commits if there is a reason to, and it would not split a commit of the input. */
static bool settle(sink *self, topic_position reached, bool is_idle, error *err)
{
    if (!self->is_whole || reached.seq == 0)
        return true;
    const topic_position goal = self->flush_head;
    const bool is_flushed =
        goal.seq > 0 &&
        (reached.epoch == goal.epoch ? reached.seq >= goal.seq : reached.epoch > goal.epoch);
    const uint64_t head = subscriber_head(self->feed);
    const bool has_caught_up = is_idle && head > 0 && reached.seq >= head;
    /* What is uncommitted is retained, and at retention_bytes would hold the writers back. */
    const bool is_in_the_way =
        self->retention_bytes > 0 && self->dirty_bytes >= self->retention_bytes / 2;
    if (self->is_dirty &&
        (is_flushed || is_in_the_way || (has_caught_up && self->terms.is_eager) ||
         self->kind->is_full(self->target) || now_us(self) >= self->due_us) &&
        !commit(self, reached, err))
        return false;
    self->has_worked |= has_caught_up;
    if (is_flushed) {
        connector_answer_flush(self->owner, self->flush_ticket);
        self->flush_ticket = self->flush_head.seq = 0;
    }
    return true;
}

static void report(sink *self)
{
    if (!self->has_worked && !self->is_copying)
        return;
    const uint64_t head = subscriber_head(self->feed);
    const uint64_t done = self->clean_seq;
    const bool is_cut_off = subscriber_silence_us(self->feed) > MAX_SILENCE_US;
    const bool is_known = done > 0 && !self->is_copying && !is_cut_off;
    connector_report(self->owner, self->is_copying ? CONNECTOR_COPYING : CONNECTOR_RUNNING,
                     is_known ? (int64_t)(head - MIN(head, done)) : -1,
                     is_cut_off             ? "the agent that has its input does not answer"
                     : self->gap.message[0] ? self->gap.message
                                            : NULL);
}

static int64_t next_deadline(const sink *self)
{
    int64_t deadline_us = subscriber_deadline(self->feed);
    if (!self->is_hold_out)
        deadline_us = MIN(deadline_us, self->hold_due_us);
    if (lacks_head(self))
        deadline_us = MIN(deadline_us, self->ask_head_at_us);
    return self->is_dirty && self->is_whole ? MIN(deadline_us, self->due_us) : deadline_us;
}

static bool do_chores(sink *self, bool may_sleep, error *err)
{
    struct pollfd descriptor = {.fd = -1};
    if (self->kind->watch && !self->kind->watch(self->target, &descriptor, err))
        return false;
    take_flush(self);
    send_hold(self);
    if (!connector_wait(self->owner, &descriptor, descriptor.fd >= 0,
                        may_sleep ? next_deadline(self) : DEADLINE_NOW, err))
        return false;
    return !connector_update(self->owner) ||
           (check_input(self, err) && subscriber_redirect(self->feed, find_owner(self), err));
}

static bool follow(sink *self, error *err)
{
    topic_position reached = self->terms.position;
    for (int64_t chores_at_us = 0;;) {
        const delivery next = subscriber_next(self->feed, err);
        const bool is_idle = next.kind == DELIVERY_NONE;
        if (!take(self, &next, &reached, err))
            return false;
        /* A target's waits use up what would have woken the next one. */
        const bool was_dirty = self->is_dirty;
        if (!settle(self, reached, is_idle, err))
            return false;
        self->clean_seq = self->is_dirty ? self->clean_seq : reached.seq;
        if (!is_idle && self->held_seq == self->terms.position.seq && now_us(self) < chores_at_us)
            continue;
        report(self);
        if (!do_chores(self, is_idle && was_dirty == self->is_dirty, err))
            break;
        chores_at_us = now_us(self) + CHORES_EVERY_US;
    }
    /* A sink that is dropped does not come back for what it has gathered. */
    if (error_is(err, SQLSTATE_CANCELED) && self->is_dirty && self->is_whole &&
        !self->terms.is_eager)
        commit(self, reached, &(error){0});
    return false;
}

bool sink_run(connector *owner, const sink_target *kind, error *err)
{
    sink self = {.owner = owner,
                 .kind = kind,
                 .input = relation_copy(sink_input(owner)),
                 .scratch = arena_new(),
                 .is_whole = true};
    if (check_input(&self, err))
        self.target = kind->open(owner, &self.terms, err);
    const bool ok = self.target && subscribe(&self, err) && follow(&self, err);
    channel_cancel(connector_agent(owner), &self);
    subscriber_destroy(&self.feed);
    if (self.target)
        kind->close(self.target);
    relation_release(&self.input);
    arena_destroy(&self.scratch);
    buffer_free(&self.request);
    return ok;
}
