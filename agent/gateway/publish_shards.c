/* publish, where the topic is a sharded relation: this agent splits the events, sends each shard
 * its parcel, and merges the replies. */
#include <inttypes.h>

#include "agent/gateway/publication.h"
#include "agent/gateway/publish.h"
#include "agent/gateway/staging.h"
#include "agent/gateway/transactions/client_transaction.h"
#include "agent/gateway/transactions/requests.h"
#include "base/sharding.h"
#include "topics/splitter.h"

#define TIMEOUTS ((call_timeouts){.connect_us = 2 * SECOND_US})
/* Long enough for a shard to move or fail over. */
#define RETRY_FOR_US (5 * SECOND_US)

typedef struct {
    request *asked;
    relation *whole;
    schema fields;        /* that are sent on */
    const char *producer; /* or NULL */
    uint64_t first_seq;   /* 0 if the events are not numbered */
    bool is_together, is_statement;

    shipment_list shipments;
    size_t sent;
    uint64_t *spanned; /* for each shard, the numbers that its parcels have used up so far */
    VECTOR(struct errand *) errands;
    size_t awaited;
    /* Events without numbers cannot be sent again by their sender once other shards have theirs. So
     * a parcel that is known not to have been taken is sent again from here. */
    size_t turned_away;
    int64_t retry_until_us, retry_at_us, backoff_us;

    publication_result result;
    rejection_list unreadable;
    bool has_failed;
    error failure;
} fan_out;

/* One parcel on its way. */
typedef struct errand {
    fan_out *owner;
    uint32_t shard;
    const parcel *item; /* NULL for a statement */
    uint64_t first_index;
    const error *refusal; /* while it waits to be sent again */
} errand;

static int64_t now_us(const fan_out *self)
{
    return clock_steady_us(self->asked->door->host->clock);
}

static void release(void *state)
{
    fan_out *self = state;
    VECTOR_EACH (each, self->errands)
        peers_cancel(self->asked->door->cluster, *each);
    shipment_list_free(&self->shipments);
    relation_release(&self->whole);
}

static bool had_no_effect(const error *failure)
{
    return failure_is_transient(failure) && !error_is(failure, SQLSTATE_OUTCOME_UNKNOWN);
}

/* A shard's own verdict says most, and a doubt says more than a refusal for now. */
static int weight(const error *failure)
{
    return !failure_is_transient(failure) + !had_no_effect(failure);
}

static void note_failure(fan_out *self, uint32_t shard, const error *failure)
{
    if (self->has_failed && weight(failure) <= weight(&self->failure))
        return;
    self->has_failed = true;
    self->failure = *failure;
    if (failure_is_transient(failure) || error_is(failure, SQLSTATE_SEQUENCE))
        error_prepend(&self->failure, "shard %" PRIu32 " of %s", shard, self->whole->name);
}

static bool merge_reply(const errand *sent, const msgpack_object *answer, error *err)
{
    arena *memory = sent->owner->asked->memory;
    publication_result *result = &sent->owner->result;
    map_reader fields = map_read(answer, memory, err);
    if (map_flag(&fields, "staged"))
        return true;
    result->accepted += map_uint(&fields, "accepted");
    if (!sent->item)
        return !fields.failed;
    result->duplicates += map_uint(&fields, "duplicates");
    result->behind += map_uint(&fields, "behind");
    result->overwritten += map_uint(&fields, "overwritten");
    const int64_t commit_time_us = map_time(&fields, "commit_time");
    result->commit_time_us = MAX(result->commit_time_us, commit_time_us);
    const msgpack_object_array rejected = map_array(&fields, "rejected");
    for (uint32_t at = 0; at < rejected.size; at++) {
        map_reader item = map_read(&rejected.ptr[at], memory, err);
        const uint64_t index =
            sent->first_index + parcel_place(sent->item, map_uint(&item, "index"));
        ARENA_PUSH(memory, result->invalid,
                   (rejection){(uint32_t)index, map_string(&item, "reason"), NULL});
        fields.failed |= item.failed;
    }
    return !fields.failed;
}

static void on_reply(void *context, const reply *answer)
{
    errand *sent = context;
    fan_out *self = sent->owner;
    error err;
    self->awaited--;
    if (answer->failure && sent->item && self->first_seq == 0 && had_no_effect(answer->failure)) {
        sent->refusal = arena_copy(self->asked->memory, answer->failure, sizeof(error));
        self->turned_away++;
        self->backoff_us = next_backoff_us(self->backoff_us);
        self->retry_at_us = now_us(self) + self->backoff_us;
    } else if (answer->failure || !merge_reply(sent, answer->map, &err)) {
        note_failure(self, sent->shard, answer->failure ? answer->failure : &err);
    }
}

static void call_shard(errand *task, slice body)
{
    fan_out *self = task->owner;
    const gateway *door = self->asked->door;
    const relation *shard = catalog_shard(door->home->catalog, self->whole, task->shard);
    error err;
    if (!shard)
        error_fill(&err, SQLSTATE_NO_RELATION, "%s has been dropped", self->whole->name);
    if (shard && peers_call(door->cluster, shard->partition, body, TIMEOUTS, on_reply, task, &err))
        self->awaited++;
    else
        note_failure(self, task->shard, &err);
}

static void send_errand(errand task, slice body)
{
    arena *memory = task.owner->asked->memory;
    errand *kept = arena_copy(memory, &task, sizeof task);
    ARENA_PUSH(memory, task.owner->errands, kept);
    call_shard(kept, body);
}

static void send_parcel(fan_out *self, uint32_t number, parcel *item)
{
    const uint64_t first_index = self->spanned[number];
    self->spanned[number] += item->span;
    if (item->request.size == 0)
        return;
    map_writer fields = parcel_address(item, relation_shard_id(self->whole, number));
    pack_bool(map_key(&fields, "forwarded"), true);
    if (self->is_together)
        pack_bool(map_key(&fields, "together"), true);
    if (self->producer)
        pack_string(map_key(&fields, "producer"), self->producer);
    if (self->first_seq > 0)
        pack_uint(map_key(&fields, "seq"), self->first_seq + first_index);
    send_errand((errand){self, number, item, first_index, NULL}, buffer_slice(&item->request));
}

static request_stepper step;

/* The request, if it is another of the same sender for the same relation; or NULL. */
static const fan_out *sibling(const fan_out *self, const request *other)
{
    const fan_out *it = other && other->step == step ? other->state : NULL;
    if (!it || it->whole->id != self->whole->id)
        return NULL;
    const bool is_same_sender = self->first_seq > 0 && it->first_seq > 0
                                    ? strcmp(it->producer, self->producer) == 0
                                    : slice_equal(other->peer, self->asked->peer);
    return is_same_sender ? it : NULL;
}

/* A sender's requests must reach each shard in the order in which they came. */
static bool is_next_in_turn(const fan_out *self)
{
    VECTOR_EACH (each, self->asked->door->deferred) {
        if (*each == self->asked)
            break;
        const fan_out *earlier = sibling(self, *each);
        if (earlier && !earlier->has_failed &&
            (earlier->sent < earlier->shipments.count || earlier->backoff_us > 0))
            return false;
    }
    return true;
}

static bool is_overtaken(const fan_out *self)
{
    bool is_later = false;
    VECTOR_EACH (each, self->asked->door->deferred) {
        const fan_out *other = is_later ? sibling(self, *each) : NULL;
        if (other && other->sent > 0)
            return true;
        is_later |= *each == self->asked;
    }
    return false;
}

static void send_what_may_go(fan_out *self)
{
    if (self->sent == 0 && self->shipments.count > 0 && !is_next_in_turn(self))
        return;
    for (; self->sent < self->shipments.count && !self->has_failed; self->sent++) {
        shipment *next = &self->shipments.items[self->sent];
        if (next->waits && self->awaited > 0)
            break;
        for (uint32_t shard = 0; shard < next->count; shard++)
            send_parcel(self, shard, &next->parts[shard]);
        self->asked->has_taken_effect = true;
    }
}

static void try_again(fan_out *self)
{
    const bool gives_up = self->has_failed || now_us(self) >= self->retry_until_us ||
                          (self->awaited == 0 && self->result.accepted == 0) || is_overtaken(self);
    if (!gives_up && (self->awaited > 0 || now_us(self) < self->retry_at_us)) {
        self->asked->deadline_us = self->awaited > 0 ? DEADLINE_NEVER : self->retry_at_us;
        return;
    }
    self->turned_away = 0;
    VECTOR_EACH (each, self->errands) {
        errand *task = *each;
        if (task->refusal && gives_up)
            note_failure(self, task->shard, task->refusal);
        else if (task->refusal)
            call_shard(task, buffer_slice(&task->item->request));
        task->refusal = NULL;
    }
}

/* 57P03 promises that the same request may be sent again. */
static bool fail(const fan_out *self, error *err)
{
    const error *cause = &self->failure;
    const uint64_t stored = self->is_statement ? 0 : self->result.accepted;
    const bool may_repeat = stored == 0 || self->first_seq > 0;
    const char *code = cause->code;
    if (had_no_effect(cause))
        code = may_repeat ? SQLSTATE_UNAVAILABLE : SQLSTATE_OUTCOME_UNKNOWN;
    if (stored == 0)
        return error_set(err, code, "%s", cause->message);
    return error_set(err, code, "%s; other shards have stored %" PRIu64 " of the events%s",
                     cause->message, stored,
                     may_repeat ? ", and will not store them twice"
                                : ", and with \"producer\" and \"seq\" a repeat would be safe");
}

static int compare_indexes(const void *a, const void *b)
{
    const uint32_t left = ((const rejection *)a)->index, right = ((const rejection *)b)->index;
    return (left > right) - (left < right);
}

static bool step(request *asked, void *state)
{
    fan_out *self = state;
    send_what_may_go(self);
    if (self->turned_away > 0)
        try_again(self);
    if (self->awaited > 0 || self->turned_away > 0 ||
        (!self->has_failed && self->sent < self->shipments.count))
        return true;
    if (self->has_failed)
        return fail(self, &asked->err);
    if (self->is_statement) {
        publish_answer_statement(asked, self->result.accepted);
        return true;
    }
    rejection_list *invalid = &self->result.invalid;
    if (invalid->count > 1)
        qsort(invalid->items, invalid->count, sizeof *invalid->items, compare_indexes);
    if (self->errands.count == 0)
        self->result.commit_time_us = clock_wall_us(asked->door->host->clock);
    publication_answer(asked, &self->result, self->unreadable);
    return true;
}

/* Even with no events, a number that leaves a gap is refused. */
static void ship_nothing(fan_out *self, const batch *no_rows)
{
    shipment empty = shipment_make(self->whole->sharding.count);
    for (uint32_t shard = 0; shard < empty.count; shard++)
        empty.parts[shard] = parcel_pack(no_rows, NULL, false);
    VECTOR_PUSH(self->shipments, empty);
}

static bool split(fan_out *self, const publication *events, bool is_transaction)
{
    request *asked = self->asked;
    splitter *parts = splitter_new(&(splitter_options){
        .whole = self->whole, .fields = &self->fields, .shares_numbers = events->seq > 0});
    bool ok = true;
    for (size_t at = 0; ok && at < events->group_count; at++) {
        const bool is_last = at + 1 == events->group_count;
        const parcel_options options = {.rejected = &events->groups[at].unreadable,
                                        .has_digest = events->digest != NULL,
                                        .digest = events->digest ? *events->digest : 0,
                                        .more = !is_last,
                                        .is_atomic = is_last && is_transaction,
                                        .system_time_us = events->system_time_us};
        ok = splitter_add(parts, events->groups[at].rows, &options, &self->shipments, &asked->err);
    }
    if (ok)
        splitter_flush(parts, &self->shipments);
    splitter_destroy(&parts);
    if (ok && self->shipments.count == 0 && events->seq > 0)
        ship_nothing(self, events->groups->rows);
    return ok;
}

/* The parts wait here, since only all of them together tell which shards they go to. */
static bool split_transaction(fan_out *self, publication events)
{
    request *asked = self->asked;
    staged_transaction *open = staging_add(asked, self->whole, &events);
    if (!open || asked->is_answered)
        return open != NULL;
    self->first_seq = events.seq = open->first_seq;
    events.groups = open->groups.items;
    events.group_count = open->groups.count;
    VECTOR_EACH (group, open->groups)
        group->rows->schema = &self->fields;
    const bool ok = split(self, &events, true);
    staging_end(asked->door->staging, open);
    return ok;
}

static bool write_shard(fan_out *self, uint32_t number, batch *rows)
{
    request *asked = self->asked;
    partition *home = asked->door->home;
    const relation *shard = catalog_shard(home->catalog, self->whole, number);
    if (!transaction_enter_publication(asked, shard))
        return false;
    if (partition_owns(home, shard)) {
        self->result.accepted += rows->rows;
        return publish_as_statement(asked, partition_topic(home, shard->id), rows);
    }
    parcel item = parcel_pack(rows, NULL, false);
    map_writer fields = parcel_address(&item, shard->id);
    pack_bool(map_key(&fields, "forwarded"), true);
    pack_bool(map_key(&fields, "insert"), map_flag(&asked->fields, "insert"));
    if (transaction_has_branches(asked))
        transaction_pack_branch(asked, shard->partition, map_key(&fields, "branch"));
    else
        asked->has_taken_effect = true;
    send_errand((errand){.owner = self, .shard = number}, buffer_slice(&item.request));
    parcel_free(&item);
    return true;
}

/* Whether it may write in several shards is for its transaction to say. */
static bool write_as_statement(fan_out *self, const publication *events)
{
    request *asked = self->asked;
    const batch *rows = events->groups->rows;
    const uint32_t count = self->whole->sharding.count;
    if (!publication_check_plain(asked, events))
        return false;
    const shard_rows *lists = shards_list_rows(shards_of_rows(self->whole, rows, asked->memory),
                                               rows->rows, count, asked->memory);
    for (uint32_t shard = 0; shard < count; shard++) {
        if (lists[shard].count == 0)
            continue;
        if (lists[shard].count < rows->rows && !client_transaction_open(asked))
            return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                             "\"insert\" is all or nothing, and these events are for several "
                             "shards of %s; send each value of shard_by apart, or use INSERT",
                             self->whole->name);
        if (!write_shard(self, shard,
                         batch_take(rows, lists[shard].rows, lists[shard].count, asked->memory)))
            return false;
    }
    return true;
}

bool publish_to_shards(request *asked, const relation *whole)
{
    publication events;
    if (!client_transaction_check_sound(asked) || !publication_read(asked, whole, &events))
        return false;
    fan_out *self = ARENA_NEW(asked->memory, fan_out);
    *self = (fan_out){
        .asked = asked,
        .whole = relation_retain(whole),
        .producer = events.producer,
        .first_seq = events.seq,
        .retry_until_us = clock_steady_us(asked->door->host->clock) + RETRY_FOR_US,
        .is_together = events.is_one_batch,
        .is_statement = client_transaction_open(asked) || map_flag(&asked->fields, "insert"),
        .spanned = arena_zeroed(asked->memory, whole->sharding.count * sizeof(uint64_t)),
        .unreadable = publication_own_rejections(asked, &events)};
    /* _system_from ends a timeline's columns, and only a shard's owner sets it. */
    self->fields = *events.groups->rows->schema;
    if (whole->options.history)
        self->fields.count = (uint32_t)schema_find_id(&self->fields, COLUMN_ID_SYSTEM_FROM);
    events.groups->rows->schema = &self->fields;
    const bool is_staged = !self->is_statement && staging_takes(asked, whole, &events);
    if (!request_defer(asked, step, release, self) || asked->fields.failed)
        return false;
    return self->is_statement ? write_as_statement(self, &events)
           : is_staged        ? split_transaction(self, events)
                              : split(self, &events, false);
}
