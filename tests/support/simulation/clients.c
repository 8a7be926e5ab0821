#include "tests/support/simulation/clients.h"

#include "tests/support/base/rows.h"
#include "topics/directory.h"

#define MAX_BATCH_ROWS 24
#define MAX_PAUSE_US (40 * MILLISECOND_US)
/* As libweir, they look for another owner only once theirs is silent. */
#define SEARCH_AFTER_US (3 * SECOND_US / 2)
#define PATIENCE_US (60 * SECOND_US)

static void fail_on(world *home, const relation *topic, const error *cause)
{
    error named = *cause;
    error_prepend(&named, "%s", topic->name);
    world_fail(home, &named);
}

relation *world_describe(world *self, const char *name)
{
    arena *memory = arena_new();
    buffer request = {0};
    error err;
    map_writer fields = request_begin(&request, "describe");
    pack_string(map_key(&fields, "topic"), name);
    const msgpack_object *answer = world_ask(self, buffer_slice(&request), memory);
    if (!answer)
        fail_test("describe %s: %s", name, self->failure.message);
    relation *found = unpack_relation(map_find(answer, "relation"), &err);
    assert_ok(found, err);
    buffer_free(&request);
    arena_destroy(&memory);
    return found;
}

writer writer_make(world *home, const char *topic, const char *rows, uint32_t transaction_rows,
                   arena *memory)
{
    writer self = {home, world_describe(home, topic), .transaction_rows = transaction_rows,
                   .max_pause_us = MAX_PAUSE_US};
    const endpoints owner = world_endpoints(self.topic->partition);
    const producer_options options = {.topic_id = self.topic->id,
                                      .owner_name = self.topic->partition,
                                      .endpoint = owner.requests};
    error err;
    self.sender = producer_new(&home->client, &options, &err);
    assert_ok(self.sender, err);
    self.rows = batch_from_text(&self.topic->schema, rows, memory);
    return self;
}

void writer_end(writer *self)
{
    producer_destroy(&self->sender);
    relation_release(&self->topic);
}

static void submit_next(writer *self)
{
    rng *chance = &self->home->chance;
    const uint32_t size = self->transaction_rows;
    const uint32_t room = size ? size - self->next_row % size : self->rows->rows - self->next_row;
    const uint32_t count = (uint32_t)rng_between(chance, 1, MIN(room, MAX_BATCH_ROWS));
    arena *memory = arena_new();
    parcel next =
        parcel_pack(batch_slice(self->rows, self->next_row, count, memory),
                    &(parcel_options){.more = size && count < room}, rng_chance(chance, 50));
    producer_submit(self->sender, &next);
    arena_destroy(&memory);
    self->next_row += count;
    self->next_at_us = self->home->clock.steady_us;
    if (rng_chance(chance, 50))
        self->next_at_us += rng_between(chance, 0, self->max_pause_us);
}

int64_t writer_step(writer *self)
{
    const bool has_more = self->next_row < self->rows->rows && producer_has_room(self->sender);
    if (has_more && self->home->clock.steady_us >= self->next_at_us)
        submit_next(self);
    endpoints owner;
    error err;
    if (producer_stall_us(self->sender) > SEARCH_AFTER_US &&
        world_locate(self->home, self->topic->partition, &owner))
        assert_ok(producer_redirect(self->sender, owner.requests, &err), err);
    const int64_t deadline_us = producer_step(self->sender);
    if (producer_failure(self->sender))
        fail_on(self->home, self->topic, producer_failure(self->sender));
    return has_more ? MIN(deadline_us, self->next_at_us) : deadline_us;
}

bool writer_is_done(const writer *self)
{
    const producer_totals totals = producer_get_totals(self->sender);
    return totals.accepted + totals.rejected == self->rows->rows;
}

listener listener_make(world *home, const char *topic)
{
    listener self = {.home = home, .topic = world_describe(home, topic)};
    const bool is_table = self.topic->kind == RELATION_CTABLE;
    const subscriber_options options = {.topic_id = self.topic->id,
                                        .owner_name = self.topic->partition,
                                        .owner = world_endpoints(self.topic->partition),
                                        .start.kind = is_table ? FROM_SNAPSHOT : FROM_START,
                                        .is_table = is_table};
    error err;
    self.source = subscriber_new(&home->client, &options, &err);
    assert_ok(self.source, err);
    self.table = is_table ? ctable_new(self.topic) : NULL;
    return self;
}

void listener_end(listener *self)
{
    if (self->is_in_commit)
        ctable_commit(self->table);
    if (self->table)
        ctable_destroy(&self->table);
    subscriber_destroy(&self->source);
    buffer_free(&self->heard);
    relation_release(&self->topic);
}

static void hear_table(listener *self, const delivery *next, const batch *rows, arena *memory)
{
    if (!self->is_in_commit) {
        self->commit++;
        ctable_begin(self->table, self->commit, self->commit);
        self->is_in_commit = true;
    }
    if (next->kind == DELIVERY_SNAPSHOT_BEGIN) {
        ctable_mark(self->table);
        while (ctable_sweep(self->table, memory)) {
        }
    }
    if (rows)
        ctable_apply(self->table, rows);
    if (next->kind == DELIVERY_SNAPSHOT_END ||
        (next->kind == DELIVERY_BATCH && next->frame.header.end_of_commit)) {
        error err;
        ctable_commit(self->table);
        self->is_in_commit = false;
        if (self->is_sound && !self->is_sound(listener_text(self, memory))) {
            error_fill(&err, SQLSTATE_DATA, "a reader saw %s", listener_text(self, memory));
            fail_on(self->home, self->topic, &err);
        }
    }
}

static void hear(listener *self, const delivery *next, arena *memory)
{
    const batch *rows = NULL;
    error err;
    if (next->kind == DELIVERY_BATCH || next->kind == DELIVERY_SNAPSHOT_ROWS) {
        rows = frame_decode(&next->frame, &self->topic->schema, FRAME_TRUSTED, FRAME_NO_LIMIT,
                            memory, &err);
        assert_ok(rows, err);
        if (rows->rows == 0)
            return;
        rows = batch_skip_events(rows, next->skip, memory);
    }
    if (self->table)
        hear_table(self, next, rows, memory);
    else if (rows)
        buffer_printf(&self->heard, "%s; ", batch_to_text(rows, memory));
}

int64_t listener_step(listener *self)
{
    error err;
    endpoints owner;
    if (subscriber_silence_us(self->source) > SEARCH_AFTER_US &&
        world_locate(self->home, self->topic->partition, &owner))
        assert_ok(subscriber_redirect(self->source, &owner, &err), err);
    const delivery next = subscriber_next(self->source, &err);
    if (next.kind == DELIVERY_NONE)
        return subscriber_deadline(self->source);
    if (next.kind == DELIVERY_GAP || next.kind == DELIVERY_FAILED) {
        fail_on(self->home, self->topic, &err);
    } else {
        arena *memory = arena_new();
        hear(self, &next, memory);
        arena_destroy(&memory);
    }
    return DEADLINE_NOW;
}

const char *listener_text(listener *self, arena *memory)
{
    if (!self->table)
        return arena_strdup(memory, buffer_string(&self->heard));
    assert_true(ctable_rows(self->table) < BATCH_ROWS);
    ctable_snapshot *snapshot = ctable_snapshot_new(self->table);
    const batch *rows = ctable_snapshot_next(snapshot, &self->topic->schema, memory);
    ctable_snapshot_destroy(&snapshot);
    return rows ? batch_to_sorted_text(rows, memory) : "";
}

void listener_catch_up(listener *self)
{
    world *home = self->home;
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    /* By then it has heard the head that the topic has now. */
    const int64_t heard_at_us = home->clock.steady_us + 3 * SECOND_US;
    while (!home->has_failed &&
           (home->clock.steady_us < heard_at_us || subscriber_position(self->source).seq == 0 ||
            subscriber_position(self->source).seq < subscriber_head(self->source))) {
        error err;
        world_step(home);
        if (home->clock.steady_us > give_up_us) {
            error_fill(&err, SQLSTATE_UNAVAILABLE, "its subscriber is stuck");
            fail_on(home, self->topic, &err);
        }
    }
}
