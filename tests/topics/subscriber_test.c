#include "topics/subscriber.h"

#include "tests/support/topics/scene.h"

typedef struct {
    scene *world;
    subscriber *reader;
    arena *memory;
    uint64_t next; /* the value that must come next */
    int64_t watermark_us;
    size_t gaps, snapshots;
    uint64_t missed;
    delivery_kind last;
    error err;
} follower;

static follower *follower_new(uint64_t seed)
{
    follower *self = NEW(follower);
    *self = (follower){scene_new(seed), .memory = arena_new(), .watermark_us = WATERMARK_NONE};
    return self;
}

static void follower_destroy(follower *self)
{
    subscriber_destroy(&self->reader);
    scene_destroy(&self->world);
    arena_destroy(&self->memory);
    free(self);
}

static void follow(follower *self, subscriber_options options, uint64_t first)
{
    options.topic_id = SCRIPTED_TOPIC_ID;
    options.owner = self->world->address;
    self->next = first;
    assert_ok(self->reader = subscriber_new(&self->world->host, &options, &self->err), self->err);
}

static void check_delivery(follower *self, const delivery *item)
{
    if (item->kind == DELIVERY_GAP) {
        self->gaps++;
        self->missed += item->missed;
        self->next += item->missed;
    } else if (item->kind == DELIVERY_SNAPSHOT_BEGIN) {
        self->snapshots++;
        self->next = 1;
    } else {
        const batch *rows = frame_decode(&item->frame, &self->world->owner->topic->schema,
                                         FRAME_TRUSTED, FRAME_NO_LIMIT, self->memory, &self->err);
        assert_ok(rows, self->err);
        assert_int_equal(rows->header.seq + item->skip, self->next);
        for (uint32_t row = item->skip; row < rows->rows; row++)
            assert_int_equal(rows->columns[0].ints[row], self->next++);
        self->watermark_us = MAX(self->watermark_us, rows->header.watermark_us);
        assert_int_equal(subscriber_position(self->reader).seq,
                         item->kind == DELIVERY_SNAPSHOT_ROWS ? 0 : self->next);
        arena_reset(self->memory);
    }
}

/* One delivery, or one wait. False once the subscription is over. */
static bool step(follower *self, int64_t end_us)
{
    delivery item = subscriber_next(self->reader, &self->err);
    self->last = item.kind;
    if (item.kind == DELIVERY_END || item.kind == DELIVERY_FAILED)
        return false;
    if (item.kind == DELIVERY_NONE)
        scene_wait(self->world, MIN(subscriber_deadline(self->reader), end_us));
    else
        check_delivery(self, &item);
    return true;
}

static void run_for(follower *self, int64_t span_us)
{
    int64_t end_us = self->world->clock.steady_us + span_us;
    while (step(self, end_us) && self->world->clock.steady_us < end_us)
        continue;
}

static void append_batches(follower *self, int batches, uint32_t events)
{
    for (int i = 0; i < batches; i++)
        scripted_owner_append(self->world->owner, events);
}

static void late_subscriber_catches_up_and_then_reads_no_more(void **state)
{
    follower *self = follower_new(1);
    append_batches(self, 20, 5);
    follow(self, (subscriber_options){.start = {FROM_START}}, 1);
    run_for(self, SECOND_US);
    assert_int_equal(self->next, 101);

    size_t reads = self->world->owner->reads;
    append_batches(self, 20, 5);
    run_for(self, 10 * SECOND_US);
    assert_int_equal(self->next, 201);
    assert_int_equal(self->world->owner->reads, reads);
    assert_int_equal(subscriber_head(self->reader), 201);
    assert_in_range(subscriber_silence_us(self->reader), 0, HEARTBEAT_US);
    follower_destroy(self);
}

static void position_inside_a_batch_skips_its_first_events(void **state)
{
    follower *self = follower_new(1);
    append_batches(self, 2, 10);
    follow(self, (subscriber_options){.start = {FROM_POSITION, {1, 14}}}, 14);
    run_for(self, SECOND_US);
    assert_int_equal(self->next, 21);
    follower_destroy(self);
}

static void watermark_comes_only_after_the_events_before_it(void **state)
{
    follower *self = follower_new(1);
    append_batches(self, 10, 1);
    self->world->owner->watermark_us = 77;
    follow(self, (subscriber_options){.start = {FROM_START}}, 1);
    while (self->watermark_us == WATERMARK_NONE)
        assert_true(step(self, DEADLINE_NEVER));
    assert_int_equal(self->next, 11);

    self->world->owner->watermark_us = 78;
    run_for(self, SECOND_US);
    assert_int_equal(self->watermark_us, 78);
    follower_destroy(self);
}

static void heartbeat_reveals_a_lost_last_batch(void **state)
{
    follower *self = follower_new(1);
    follow(self, (subscriber_options){.start = {FROM_NOW}}, 1);
    run_for(self, SECOND_US);
    virtual_network_set_faults(self->world->network, (network_faults){.drop_percent = 100});
    append_batches(self, 1, 3);
    virtual_network_set_faults(self->world->network, (network_faults){0});
    run_for(self, 2 * HEARTBEAT_US);
    assert_int_equal(self->next, 4);
    follower_destroy(self);
}

static void expired_events_are_a_gap_for_a_stream_and_a_snapshot_for_a_table(void **state)
{
    for (int is_table = 0; is_table <= 1; is_table++) {
        follower *self = follower_new(1);
        append_batches(self, 5, 10);
        self->world->owner->first_retained = 31;
        follow(self, (subscriber_options){.start = {FROM_POSITION, {1, 6}}, .is_table = is_table},
               6);
        run_for(self, SECOND_US);
        assert_int_equal(self->next, 51);
        assert_int_equal(self->missed, is_table ? 0 : 25);
        assert_int_equal(self->snapshots, is_table);
        assert_int_equal(self->world->owner->open_cursors, 0);
        follower_destroy(self);
    }
}

static void snapshot_begins_again_when_its_cursor_is_lost(void **state)
{
    follower *self = follower_new(1);
    append_batches(self, 5, 10);
    follow(self, (subscriber_options){.start = {FROM_SNAPSHOT}, .is_table = true}, 1);
    while (self->next < 20)
        assert_true(step(self, DEADLINE_NEVER));
    scene_restart_owner(self->world);
    run_for(self, SECOND_US);
    append_batches(self, 1, 10);
    run_for(self, SECOND_US);
    assert_int_equal(self->snapshots, 2);
    assert_int_equal(self->next, 61);
    follower_destroy(self);
}

static void finite_subscription_ends_at_the_first_head(void **state)
{
    follower *self = follower_new(1);
    append_batches(self, 10, 2);
    follow(self, (subscriber_options){.start = {FROM_START}, .finite = true}, 1);
    while (self->next == 1)
        assert_true(step(self, DEADLINE_NEVER));
    append_batches(self, 10, 2);
    run_for(self, SECOND_US);
    assert_int_equal(self->last, DELIVERY_END);
    assert_int_equal(self->next, 21);
    follower_destroy(self);
}

static void dropped_topic_fails_for_good(void **state)
{
    follower *self = follower_new(1);
    self->world->owner->refusal = SQLSTATE_NO_RELATION;
    self->world->owner->refuse_percent = 100;
    follow(self, (subscriber_options){.start = {FROM_START}}, 1);
    run_for(self, SECOND_US);
    assert_fails(self->last != DELIVERY_FAILED, self->err, SQLSTATE_NO_RELATION, "on purpose");
    follower_destroy(self);
}

static void silent_owner_is_measured_and_followed_to_its_new_address(void **state)
{
    follower *self = follower_new(1);
    follow(self, (subscriber_options){.start = {FROM_START}}, 1);
    run_for(self, SECOND_US);
    self->world->address = (endpoints){"tcp://127.0.0.1:7410", "tcp://127.0.0.1:7414"};
    scene_restart_owner(self->world);
    append_batches(self, 1, 4);
    run_for(self, 5 * SECOND_US);
    assert_true(subscriber_silence_us(self->reader) >= 4 * SECOND_US);

    assert_ok(subscriber_redirect(self->reader, &self->world->address, &self->err), self->err);
    run_for(self, SECOND_US);
    size_t reads = self->world->owner->reads;
    append_batches(self, 1, 4);
    run_for(self, SECOND_US);
    assert_int_equal(self->next, 9);
    assert_int_equal(self->world->owner->reads, reads);
    follower_destroy(self);
}

static void paused_subscriber_wakes_nobody_and_misses_nothing(void **state)
{
    follower *self = follower_new(1);
    follow(self, (subscriber_options){.start = {FROM_START}}, 1);
    run_for(self, SECOND_US);
    append_batches(self, 2000, 1);
    subscriber_pause(self->reader);
    assert_false(virtual_net_poll(self->world->host.net));
    run_for(self, 2 * SECOND_US);
    assert_int_equal(self->next, 2001);
    follower_destroy(self);
}

static void every_event_comes_once_and_in_order_under_faults(void **state)
{
    for (uint64_t seed = 1; seed <= 40; seed++) {
        follower *self = follower_new(seed);
        scripted_owner *owner = self->world->owner;
        rng chance = {seed};
        virtual_network_set_faults(self->world->network, (network_faults){5000, 80000, 15, 20000});
        owner->refusal = seed % 2 ? SQLSTATE_UNAVAILABLE : SQLSTATE_WRONG_AGENT;
        owner->refuse_percent = 5;
        bool is_table = seed % 3 == 0;
        append_batches(self, 5, 7);
        follow(self,
               (subscriber_options){.start = {is_table ? FROM_SNAPSHOT : FROM_START},
                                    .is_table = is_table},
               1);
        for (int round = 0; round < 100; round++) {
            append_batches(self, rng_below(&chance, 6), 1 + rng_below(&chance, 9));
            if (rng_chance(&chance, 4)) {
                owner->epoch += rng_chance(&chance, 50);
                scene_restart_owner(self->world);
            }
            run_for(self, rng_between(&chance, 0, 100 * MILLISECOND_US));
        }
        virtual_network_set_faults(self->world->network, (network_faults){0});
        owner->refuse_percent = 0;
        run_for(self, 5 * SECOND_US);
        assert_int_equal(self->next, owner->values.count + 1);
        assert_int_equal(subscriber_position(self->reader).epoch, owner->epoch);
        assert_int_equal(self->gaps, 0);
        follower_destroy(self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_subscriber_catches_up_and_then_reads_no_more),
        cmocka_unit_test(position_inside_a_batch_skips_its_first_events),
        cmocka_unit_test(watermark_comes_only_after_the_events_before_it),
        cmocka_unit_test(heartbeat_reveals_a_lost_last_batch),
        cmocka_unit_test(expired_events_are_a_gap_for_a_stream_and_a_snapshot_for_a_table),
        cmocka_unit_test(snapshot_begins_again_when_its_cursor_is_lost),
        cmocka_unit_test(finite_subscription_ends_at_the_first_head),
        cmocka_unit_test(dropped_topic_fails_for_good),
        cmocka_unit_test(silent_owner_is_measured_and_followed_to_its_new_address),
        cmocka_unit_test(paused_subscriber_wakes_nobody_and_misses_nothing),
        cmocka_unit_test(every_event_comes_once_and_in_order_under_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
