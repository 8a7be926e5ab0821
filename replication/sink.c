#include "replication/sink.h"

#include <inttypes.h>

#include "base/partitions.h"
#include "replication/sink_shards.h"

#define CHORES_EVERY_US (50 * MILLISECOND_US)
#define MAX_SILENCE_US (3 * SECOND_US)

typedef struct {
    connector *owner;
    const sink_target *kind;
    void *target;
    sink_terms terms;
    relation *input;
    int64_t retention_bytes; /* the input's, as it is now */
    sink_shards *shards;
    subscriber_set *feed;
    position_set reached; /* after what was written; during a snapshot, before that */
    arena *scratch;

    /* What is written and not committed. */
    bool is_dirty, is_copying;
    bool is_whole; /* it ends where a commit of the input does */
    int64_t due_us, dirty_bytes;
    position_set clean; /* where it starts, also before the first commit */

    bool has_worked; /* so that a sink that fails again and again is never seen as running */
    error gap;       /* the last one; its message is empty if there was none */

    uint64_t flush_ticket; /* 0 if no FLUSH waits */
} sink;

const relation *sink_input(const connector *owner)
{
    return connector_definition(owner)->inputs.items[0];
}

const char *sink_identity(const connector *owner, arena *memory)
{
    return arena_printf(memory, "%016" PRIx64 "-%" PRIu64, connector_cluster_id(owner),
                        connector_definition(owner)->id);
}

static int64_t now_us(const sink *self)
{
    return clock_steady_us(connector_host(self->owner)->clock);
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
    position_set *stored = &self->terms.position;
    const uint32_t count = sink_shards_count(self->shards);
    if (stored->count > 0 && stored->count != count)
        return error_set(err, SQLSTATE_DAMAGED,
                         "the position that the target has kept is for %" PRIu32
                         " shards, and %s has %" PRIu32,
                         stored->count, self->input->name, count);
    stored->count = count;
    self->reached = *stored;
    const bool is_table = self->input->kind == RELATION_CTABLE;
    subscriber_options *options = ARENA_ARRAY(self->scratch, subscriber_options, count);
    for (uint32_t at = 0; at < count; at++) {
        const relation *shard = sink_shards_relation(self->shards, at);
        const start_kind kind = stored->shards[at].seq > 0           ? FROM_POSITION
                                : is_table && !definition->since_now ? FROM_SNAPSHOT
                                                                     : FROM_VIEW;
        options[at] = (subscriber_options){
            .topic_id = shard->id,
            .owner_name = arena_printf(self->scratch, "agent %s",
                                       catalog_agent_of(connector_catalog(self->owner), shard)),
            .topic_name = self->input->name,
            .own_name = arena_printf(self->scratch, "sink %s", definition->name),
            .owner = *connector_endpoints(self->owner, shard),
            .start = {.kind = kind, .position = stored->shards[at], .view_id = definition->id},
            .is_table = is_table};
    }
    self->feed = subscriber_set_new(connector_host(self->owner), options, count, is_table, err);
    return self->feed != NULL;
}

static bool follow_moves(sink *self, error *err)
{
    for (uint32_t at = 0; at < self->reached.count; at++)
        if (!subscriber_redirect(
                subscriber_set_member(self->feed, at),
                connector_endpoints(self->owner, sink_shards_relation(self->shards, at)), err))
            return false;
    return sink_shards_follow_moves(self->shards, err);
}

static bool commit(sink *self, error *err)
{
    if (!self->kind->commit(self->target, &self->reached, err))
        return false;
    self->terms.position = self->reached;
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

/* Whole commits stand; half of one, or of an earlier snapshot, is dropped. */
static bool begin_snapshot(sink *self, error *err)
{
    if (self->is_dirty && self->is_whole && !commit(self, err))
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

static bool take(sink *self, const delivery *next, error *err)
{
    const batch_header *header = &next->frame.header;
    switch (next->kind) {
    case DELIVERY_BATCH:
        self->reached = *subscriber_set_positions(self->feed);
        if (header->events == 0)
            return true;
        self->is_whole = header->end_of_commit || self->input->kind == RELATION_STREAM;
        return write_frame(self, next, err);
    case DELIVERY_SNAPSHOT_BEGIN:
        return begin_snapshot(self, err);
    case DELIVERY_SNAPSHOT_ROWS:
        return write_frame(self, next, err);
    case DELIVERY_SNAPSHOT_END:
        self->reached = *subscriber_set_positions(self->feed);
        self->is_copying = false;
        self->is_whole = true;
        return commit(self, err);
    case DELIVERY_GAP:
        self->reached = *subscriber_set_positions(self->feed);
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

/* One ticket at a time, so that a run of FLUSH calls cannot keep the goal moving. */
static void take_flush(sink *self)
{
    if (!self->flush_ticket && (self->flush_ticket = connector_take_flush(self->owner)))
        sink_shards_want_heads(self->shards, true);
}

/* How many events the shards have after that position; -1 if that is unknown. */
static int64_t events_after(const sink *self, const position_set *done)
{
    int64_t count = 0;
    for (uint32_t at = 0; at < self->reached.count; at++) {
        const uint64_t head = subscriber_head(subscriber_set_member(self->feed, at));
        if (head == 0 || done->shards[at].seq == 0)
            return -1;
        count += (int64_t)(head - MIN(head, done->shards[at].seq));
    }
    return count;
}

/* Commits if there is a reason to, and it would not split a commit of the input. */
static bool settle(sink *self, bool is_idle, error *err)
{
    if (!self->is_whole || !position_set_is_known(&self->reached))
        return true;
    const bool is_flushed = sink_shards_are_reached(self->shards, &self->reached);
    const bool has_caught_up = is_idle && events_after(self, &self->reached) == 0;
    /* What is uncommitted is retained, and at retention_bytes would hold the writers back. */
    const bool is_in_the_way =
        self->retention_bytes > 0 && self->dirty_bytes >= self->retention_bytes / 2;
    if (self->is_dirty &&
        (is_flushed || is_in_the_way || (has_caught_up && self->terms.is_eager) ||
         self->kind->is_full(self->target) || now_us(self) >= self->due_us) &&
        !commit(self, err))
        return false;
    self->has_worked |= has_caught_up;
    if (is_flushed) {
        connector_answer_flush(self->owner, self->flush_ticket);
        self->flush_ticket = 0;
        sink_shards_want_heads(self->shards, false);
    }
    return true;
}

static void report(sink *self)
{
    if (!self->has_worked && !self->is_copying)
        return;
    const uint32_t quietest = subscriber_set_quietest(self->feed);
    const bool is_cut_off = subscriber_set_silence_us(self->feed, quietest) > MAX_SILENCE_US;
    const char *trouble = self->gap.message[0] ? self->gap.message : NULL;
    if (is_cut_off && self->reached.count > 1) {
        arena_reset(self->scratch);
        trouble = arena_printf(self->scratch,
                               "the agent that has shard %" PRIu32 " of its input does not answer",
                               quietest);
    } else if (is_cut_off) {
        trouble = "the agent that has its input does not answer";
    }
    connector_report(self->owner, self->is_copying ? CONNECTOR_COPYING : CONNECTOR_RUNNING,
                     self->is_copying || is_cut_off ? -1 : events_after(self, &self->clean),
                     trouble);
}

static bool do_chores(sink *self, bool may_sleep, error *err)
{
    struct pollfd descriptor = {.fd = -1};
    if (self->kind->watch && !self->kind->watch(self->target, &descriptor, err))
        return false;
    take_flush(self);
    int64_t deadline_us = sink_shards_step(self->shards, &self->terms.position);
    deadline_us = may_sleep ? MIN(deadline_us, subscriber_set_deadline(self->feed)) : DEADLINE_NOW;
    if (self->is_dirty && self->is_whole)
        deadline_us = MIN(deadline_us, self->due_us);
    if (!connector_wait(self->owner, &descriptor, descriptor.fd >= 0, deadline_us, err))
        return false;
    return !connector_update(self->owner) || (check_input(self, err) && follow_moves(self, err));
}

static bool follow(sink *self, error *err)
{
    for (int64_t chores_at_us = 0;;) {
        const delivery next = subscriber_set_next(self->feed, err);
        const bool is_idle = next.kind == DELIVERY_NONE;
        if (!take(self, &next, err))
            return false;
        /* A target's waits use up what would have woken the next one. */
        const bool was_dirty = self->is_dirty;
        if (!settle(self, is_idle, err))
            return false;
        if (!self->is_dirty)
            self->clean = self->reached;
        if (!is_idle && !sink_shards_lag(self->shards, &self->terms.position) &&
            now_us(self) < chores_at_us)
            continue;
        report(self);
        if (!do_chores(self, is_idle && was_dirty == self->is_dirty, err))
            break;
        chores_at_us = now_us(self) + CHORES_EVERY_US;
    }
    /* A sink that is dropped does not come back for what it has gathered. */
    if (error_is(err, SQLSTATE_CANCELED) && self->is_dirty && self->is_whole &&
        !self->terms.is_eager)
        commit(self, &(error){0});
    return false;
}

bool sink_run(connector *owner, const sink_target *kind, error *err)
{
    sink self = {.owner = owner,
                 .kind = kind,
                 .input = relation_copy(sink_input(owner)),
                 .scratch = arena_new(),
                 .is_whole = true};
    if (check_input(&self, err) && (self.shards = sink_shards_new(owner, self.input->id, err)))
        self.target = kind->open(owner, &self.terms, err);
    const bool ok = self.target && subscribe(&self, err) && follow(&self, err);
    sink_shards_destroy(&self.shards);
    subscriber_set_destroy(&self.feed);
    if (self.target)
        kind->close(self.target);
    relation_release(&self.input);
    arena_destroy(&self.scratch);
    return ok;
}
