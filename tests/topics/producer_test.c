#include "topics/producer.h"

#include <stdio.h>

#include "tests/support/topics/scene.h"

typedef struct {
    scene *world;
    producer *writer;
    arena *memory;
    int64_t next; /* value */
    uint64_t last_rejected;
} sender;

static void note_rejection(void *context, uint64_t event, const char *reason)
{
    assert_string_equal(reason, "under zero");
    ((sender *)context)->last_rejected = event;
}

static void start_producer(sender *self, const char *name)
{
    error err;
    producer_destroy(&self->writer);
    producer_options options = {SCRIPTED_TOPIC_ID, name, "agent a1", self->world->address.requests,
                                note_rejection,    self};
    assert_ok(self->writer = producer_new(&self->world->host, &options, &err), err);
    self->next = 1;
}

static sender *sender_new(uint64_t seed, const char *name)
{
    sender *self = NEW(sender);
    *self = (sender){scene_new(seed), .memory = arena_new()};
    start_producer(self, name);
    return self;
}

static void sender_destroy(sender *self)
{
    producer_destroy(&self->writer);
    scene_destroy(&self->world);
    arena_destroy(&self->memory);
    free(self);
}

static void submit(sender *self, uint32_t events, bool more)
{
    batch *rows = batch_new(&self->world->owner->topic->schema, events, self->memory);
    for (uint32_t row = 0; row < events; row++)
        rows->columns[0].ints[row] = self->next++;
    parcel item = parcel_pack(rows, &(parcel_options){.more = more}, false);
    producer_submit(self->writer, &item);
}

static void run_for(sender *self, int64_t span_us)
{
    int64_t end_us = self->world->clock.steady_us + span_us;
    do {
        int64_t due = producer_step(self->writer);
        scene_wait(self->world, MIN(due, end_us));
    } while (self->world->clock.steady_us < end_us);
}

static void assert_owner_holds(const sender *self, size_t events)
{
    assert_int_equal(self->world->owner->values.count, events);
    for (size_t at = 0; at < events; at++)
        assert_int_equal(self->world->owner->values.items[at], at + 1);
}

static void window_bounds_what_is_in_flight(void **state)
{
    sender *self = sender_new(1, NULL);
    self->world->owner->is_mute = true;
    for (int i = 0; i < 3 * PRODUCER_WINDOW; i++)
        submit(self, 1, false);
    run_for(self, 5 * SECOND_US);
    assert_int_equal(self->world->owner->requests, PRODUCER_WINDOW);
    assert_false(producer_has_room(self->writer));
    assert_int_equal(producer_stall_us(self->writer), 5 * SECOND_US);

    self->world->owner->is_mute = false;
    run_for(self, MINUTE_US);
    assert_owner_holds(self, 3 * PRODUCER_WINDOW);
    assert_int_equal(producer_stall_us(self->writer), 0);
    sender_destroy(self);
}

static void named_producer_that_runs_again_adds_only_what_is_missing(void **state)
{
    sender *self = sender_new(1, "load");
    submit(self, 7, false);
    run_for(self, SECOND_US);
    start_producer(self, "load");
    submit(self, 10, false);
    run_for(self, SECOND_US);
    assert_owner_holds(self, 10);
    assert_int_equal(producer_get_totals(self->writer).accepted, 10);
    assert_int_equal(producer_get_totals(self->writer).duplicates, 7);
    sender_destroy(self);
}

static void real_gap_in_the_numbers_fails_for_good(void **state)
{
    sender *self = sender_new(1, "load");
    producer_start_at(self->writer, 5);
    submit(self, 1, false);
    submit(self, 1, false);
    run_for(self, SECOND_US);
    assert_non_null(producer_failure(self->writer));
    assert_string_equal(producer_failure(self->writer)->code, SQLSTATE_SEQUENCE);
    assert_owner_holds(self, 0);
    sender_destroy(self);
}

static void automatic_name_is_renewed_after_an_idle_day_and_events_keep_their_numbers(void **state)
{
    sender *self = sender_new(1, NULL);
    submit(self, 4, false);
    run_for(self, SECOND_US);
    char first[sizeof self->world->owner->producer];
    snprintf(first, sizeof first, "%s", self->world->owner->producer);
    assert_int_equal(first[0], '~');

    virtual_clock_advance(&self->world->clock, DAY_US + MINUTE_US);
    self->next = -1;
    submit(self, 3, false);
    run_for(self, SECOND_US);
    assert_string_not_equal(self->world->owner->producer, first);
    assert_int_equal(self->last_rejected, 5);
    assert_int_equal(producer_get_totals(self->writer).accepted, 6);
    assert_int_equal(producer_get_totals(self->writer).rejected, 1);
    sender_destroy(self);
}

static void transaction_that_the_owner_forgot_is_sent_again_whole(void **state)
{
    sender *self = sender_new(1, NULL);
    submit(self, 5, true);
    submit(self, 5, true);
    run_for(self, SECOND_US);
    assert_int_equal(producer_unanswered(self->writer), 0);
    scene_restart_owner(self->world);
    submit(self, 5, true);
    submit(self, 0, false);
    run_for(self, SECOND_US);
    assert_owner_holds(self, 15);
    assert_int_equal(self->world->owner->batch_ends.count, 1);
    sender_destroy(self);
}

static void only_other_hosts_are_remote(void **state)
{
    assert_true(endpoint_is_remote("tcp://192.0.2.7:7400"));
    assert_false(endpoint_is_remote("tcp://127.0.0.1:7400"));
    assert_false(endpoint_is_remote("tcp://[::1]:7400"));
    assert_false(endpoint_is_remote("ipc:///run/weir:1"));
    assert_false(endpoint_is_remote("inproc://a1"));
}

static void every_event_is_stored_once_and_transactions_whole_under_faults(void **state)
{
    for (uint64_t seed = 1; seed <= 60; seed++) {
        sender *self = sender_new(seed, NULL);
        scripted_owner *owner = self->world->owner;
        rng chance = {seed};
        virtual_network_set_faults(self->world->network, (network_faults){5000, 80000, 0, 20000});
        owner->refusal = SQLSTATE_UNAVAILABLE;
        owner->refuse_percent = 3;
        uint64_t ends[150];
        size_t commits = 0;
        for (size_t round = 0; round < COUNT_OF(ends); round++) {
            bool more = round + 1 < COUNT_OF(ends) && rng_chance(&chance, seed % 3 * 30);
            submit(self, 1 + rng_below(&chance, 9), more);
            if (!more)
                ends[commits++] = self->next;
            if (rng_chance(&chance, 3))
                scene_restart_owner(self->world);
            run_for(self, rng_between(&chance, 0, 8 * MILLISECOND_US));
        }
        run_for(self, 5 * MINUTE_US);
        assert_null(producer_failure(self->writer));
        assert_owner_holds(self, self->next - 1);
        assert_int_equal(owner->batch_ends.count, commits);
        assert_memory_equal(owner->batch_ends.items, ends, commits * sizeof *ends);
        assert_int_equal(producer_get_totals(self->writer).accepted, self->next - 1);
        assert_int_equal(producer_get_totals(self->writer).duplicates, 0);
        sender_destroy(self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(window_bounds_what_is_in_flight),
        cmocka_unit_test(named_producer_that_runs_again_adds_only_what_is_missing),
        cmocka_unit_test(real_gap_in_the_numbers_fails_for_good),
        cmocka_unit_test(automatic_name_is_renewed_after_an_idle_day_and_events_keep_their_numbers),
        cmocka_unit_test(transaction_that_the_owner_forgot_is_sent_again_whole),
        cmocka_unit_test(only_other_hosts_are_remote),
        cmocka_unit_test(every_event_is_stored_once_and_transactions_whole_under_faults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
