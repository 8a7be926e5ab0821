#include "topics/producer.h"

#include <inttypes.h>

#include "topics/channel.h"

#define NAME_RENEWAL_US DAY_US
/* An owner may hold writers back for long, and sending again does no harm. */
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = 30 * SECOND_US})

typedef enum { ENTRY_WAITING, ENTRY_SENT, ENTRY_STAGED, ENTRY_COMMITTED } entry_state;

typedef struct {
    producer *owner;
    parcel item;
    uint64_t first_event; /* as the caller counts, through all changes of name */
    entry_state state;
    bool was_first;     /* all before it were committed when it was sent */
    bool may_be_stored; /* by an attempt whose reply was lost */
    uint64_t refused, duplicates, behind, overwritten;
    int64_t commit_time_us;
} entry;

struct producer {
    clock_source *clock;
    channel *owner;
    producer_options options;
    char *name;
    bool is_name_automatic;
    int64_t last_commit_wall_us;
    uint64_t next_seq, next_event;

    VECTOR(entry *) queue; /* from the first batch that is not committed */
    size_t next_to_send, in_flight, unanswered, unanswered_bytes;
    /* After trouble nothing is sent until all that is in flight has settled, so that no reply is
     * thrown away. */
    bool must_rewind;
    int64_t retry_at, backoff_us;
    int64_t stalled_since;
    bool has_trouble, has_failed;
    error trouble, failure;
    producer_totals totals;
    arena *memory;
};

bool endpoint_is_remote(const char *endpoint)
{
    const char *scheme = "tcp://", *port = strrchr(endpoint, ':');
    if (strncmp(endpoint, scheme, strlen(scheme)) != 0 || port < endpoint + strlen(scheme))
        return false;
    const char *start = endpoint + strlen(scheme);
    int brackets = *start == '[' && port[-1] == ']';
    char *host = memory_printf("%.*s", (int)(port - start) - 2 * brackets, start + brackets);
    bool is_remote = !net_is_loopback(host);
    free(host);
    return is_remote;
}

static void draw_name(producer *self)
{
    free(self->name);
    uint64_t high = clock_random(self->clock), low = clock_random(self->clock);
    self->name = memory_printf("~%016" PRIx64 "%08" PRIx32, high, (uint32_t)low);
    self->next_seq = 1;
    self->last_commit_wall_us = clock_wall_us(self->clock);
}

producer *producer_new(const platform *host, const producer_options *options, error *err)
{
    channel *owner = channel_new(host, options->endpoint,
                                 options->owner_name ? options->owner_name : "the owner", err);
    if (!owner)
        return NULL;
    producer *self = NEW(producer);
    self->clock = host->clock;
    self->owner = owner;
    self->options = *options;
    self->next_seq = self->next_event = 1;
    self->memory = arena_new();
    self->is_name_automatic = !options->name;
    if (options->name)
        self->name = memory_strdup(options->name);
    else
        draw_name(self);
    return self;
}

static void free_entry(entry *sent)
{
    parcel_free(&sent->item);
    free(sent);
}

void producer_destroy(producer **self_pointer)
{
    producer *self = *self_pointer;
    if (!self)
        return;
    channel_destroy(&self->owner);
    VECTOR_EACH (each, self->queue)
        free_entry(*each);
    VECTOR_FREE(self->queue);
    arena_destroy(&self->memory);
    free(self->name);
    free(self);
    *self_pointer = NULL;
}

void producer_start_at(producer *self, uint64_t seq)
{
    ASSERT(self->totals.submitted == 0 && seq > 0);
    self->next_seq = self->next_event = seq;
}

bool producer_has_room(const producer *self)
{
    return self->unanswered < PRODUCER_WINDOW && self->unanswered_bytes < PRODUCER_WINDOW_BYTES;
}

static void await_answer(producer *self, entry *batch_entry)
{
    batch_entry->state = ENTRY_WAITING;
    self->unanswered++;
    self->unanswered_bytes += batch_entry->item.request.size;
}

void producer_submit(producer *self, parcel *item)
{
    if (item->request.size == 0) {
        self->next_event += item->span;
        return;
    }
    if (self->is_name_automatic && self->queue.count == 0 &&
        clock_wall_us(self->clock) - self->last_commit_wall_us > NAME_RENEWAL_US)
        draw_name(self);
    if (self->unanswered == 0)
        self->stalled_since = clock_steady_us(self->clock);

    entry *added = NEW(entry);
    *added = (entry){.owner = self, .item = *item, .first_event = self->next_event};
    *item = (parcel){0};
    map_writer map = parcel_address(&added->item, self->options.topic_id);
    pack_string(map_key(&map, "producer"), self->name);
    pack_uint(map_key(&map, "seq"), self->next_seq);
    self->next_seq += added->item.span;
    self->next_event += added->item.span;
    self->totals.submitted += added->item.events;
    await_answer(self, added);
    VECTOR_PUSH(self->queue, added);
}

static void fail(producer *self, const error *failure)
{
    if (!self->has_failed)
        self->failure = *failure;
    self->has_failed = true;
}

static void take_failure(producer *self, entry *sent, const error *failure)
{
    sent->state = ENTRY_WAITING;
    sent->may_be_stored |= error_is(failure, SQLSTATE_OUTCOME_UNKNOWN);
    /* A gap is no news when a batch before this one may have been lost or refused, or when the
     * owner may still hold part of an earlier attempt at this transaction. */
    bool follows_trouble =
        error_is(failure, SQLSTATE_SEQUENCE) && (!sent->was_first || sent->item.more);
    if (!follows_trouble && !failure_is_transient(failure)) {
        fail(self, failure);
        return;
    }
    if (!self->must_rewind || !follows_trouble)
        self->trouble = *failure;
    self->has_trouble = self->must_rewind = true;
}

static bool take_rejections(producer *self, entry *sent, msgpack_object_array rejected, error *err)
{
    for (uint32_t i = 0; i < rejected.size; i++) {
        map_reader map = map_read(&rejected.ptr[i], self->memory, err);
        uint64_t index = map_uint(&map, "index");
        const char *reason = map_string(&map, "reason");
        if (map.failed)
            return false;
        if (self->options.on_reject)
            self->options.on_reject(self->options.context,
                                    sent->first_event + parcel_place(&sent->item, index), reason);
    }
    sent->refused = MIN(rejected.size, sent->item.events - sent->item.rejected);
    return true;
}

static bool take_commit(producer *self, entry *sent, const msgpack_object *answer, error *err)
{
    map_reader map = map_read(answer, self->memory, err);
    map_uint(&map, "accepted");
    sent->duplicates = sent->may_be_stored ? 0 : (uint64_t)map_int_or(&map, "duplicates", 0);
    sent->behind = (uint64_t)map_int_or(&map, "behind", 0);
    sent->overwritten = (uint64_t)map_int_or(&map, "overwritten", 0);
    sent->commit_time_us = map_has(&map, "commit_time") ? map_time(&map, "commit_time") : 0;
    msgpack_object_array rejected = map_array_or_empty(&map, "rejected");
    return !map.failed && take_rejections(self, sent, rejected, err);
}

static void take_reply(void *context, const reply *answer)
{
    entry *sent = context;
    producer *self = sent->owner;
    self->in_flight--;
    error err;
    if (answer->failure) {
        take_failure(self, sent, answer->failure);
    } else if (!sent->item.more && !take_commit(self, sent, answer->map, &err)) {
        error_prepend(&err, "reply to a publish");
        fail(self, &err);
    } else {
        sent->state = sent->item.more ? ENTRY_STAGED : ENTRY_COMMITTED;
        self->unanswered--;
        self->unanswered_bytes -= sent->item.request.size;
        /* A transaction that is staged again and again is getting nowhere. */
        if (!sent->item.more || !sent->may_be_stored) {
            self->stalled_since = clock_steady_us(self->clock);
            self->has_trouble = self->must_rewind;
            self->backoff_us = 0;
        }
    }
    arena_reset(self->memory);
}

/* The first `count` entries are one transaction, whose last reply counts for all. */
static void retire(producer *self, size_t count)
{
    const entry *last = self->queue.items[count - 1];
    producer_totals *totals = &self->totals;
    uint64_t events = 0, rejected = last->refused;
    for (size_t at = 0; at < count; at++) {
        events += self->queue.items[at]->item.events;
        rejected += self->queue.items[at]->item.rejected;
    }
    totals->accepted += events - rejected;
    totals->rejected += rejected;
    totals->duplicates += MIN(last->duplicates, events - rejected);
    totals->behind += last->behind;
    totals->overwritten += last->overwritten;
    totals->commit_time_us = MAX(totals->commit_time_us, last->commit_time_us);
    self->last_commit_wall_us = clock_wall_us(self->clock);

    for (size_t at = 0; at < count; at++)
        free_entry(self->queue.items[at]);
    self->queue.count -= count;
    memmove(self->queue.items, self->queue.items + count, self->queue.count * sizeof(entry *));
    self->next_to_send -= MIN(count, self->next_to_send);
}

static void retire_committed(producer *self)
{
    for (size_t at = 0; at < self->queue.count;) {
        entry_state state = self->queue.items[at++]->state;
        if (state == ENTRY_COMMITTED) {
            retire(self, at);
            at = 0;
        } else if (state != ENTRY_STAGED) {
            return;
        }
    }
}

static void rewind_queue(producer *self)
{
    VECTOR_EACH (each, self->queue)
        if ((*each)->state == ENTRY_STAGED) {
            await_answer(self, *each);
            (*each)->may_be_stored = true;
        }
    self->next_to_send = 0;
    self->must_rewind = false;
    self->backoff_us = next_backoff_us(self->backoff_us);
    self->retry_at = clock_steady_us(self->clock) + self->backoff_us;
}

/* A transaction starts only when all before it is committed, and ends only when all of it is
 * staged. So it is always at the front of the queue, and no part of it can commit alone. */
static bool may_send(const producer *self, size_t at)
{
    bool follows_more = at > 0 && self->queue.items[at - 1]->item.more;
    if (follows_more == self->queue.items[at]->item.more)
        return self->in_flight < PRODUCER_WINDOW;
    return follows_more ? self->in_flight == 0 : at == 0;
}

static void send_waiting(producer *self)
{
    for (; self->next_to_send < self->queue.count; self->next_to_send++) {
        entry *next = self->queue.items[self->next_to_send];
        if (next->state != ENTRY_WAITING)
            continue;
        if (!may_send(self, self->next_to_send))
            return;
        next->state = ENTRY_SENT;
        next->was_first = self->next_to_send == 0;
        self->in_flight++;
        channel_call(self->owner, buffer_slice(&next->item.request), TIMEOUTS, take_reply, next);
    }
}

int64_t producer_step(producer *self)
{
    bool is_paused = clock_steady_us(self->clock) < self->retry_at;
    if (!self->has_failed && !self->must_rewind && !is_paused)
        send_waiting(self);
    int64_t deadline = channel_step(self->owner);
    if (deadline == DEADLINE_NOW)
        retire_committed(self);
    if (self->must_rewind && self->in_flight == 0)
        rewind_queue(self);
    return is_paused ? MIN(deadline, self->retry_at) : deadline;
}

size_t producer_unanswered(const producer *self)
{
    return self->unanswered;
}

size_t producer_unanswered_bytes(const producer *self)
{
    return self->unanswered_bytes;
}

uint64_t producer_first_pending(const producer *self)
{
    return self->queue.count > 0 ? self->queue.items[0]->first_event : self->next_event;
}

producer_totals producer_get_totals(const producer *self)
{
    return self->totals;
}

const error *producer_failure(const producer *self)
{
    return self->has_failed ? &self->failure : NULL;
}

int64_t producer_stall_us(const producer *self)
{
    return self->unanswered > 0 ? clock_steady_us(self->clock) - self->stalled_since : 0;
}

const error *producer_last_trouble(const producer *self)
{
    return self->has_trouble ? &self->trouble : NULL;
}

bool producer_redirect(producer *self, const char *endpoint, error *err)
{
    return strcmp(endpoint, channel_endpoint(self->owner)) == 0 ||
           channel_redirect(self->owner, endpoint, err);
}
