/* Subscribers and a station on a virtual network and clock. */
#include "tests/support/topics/scene.h"
#include "topics/subscriber.h"

#define MAX_READERS 20
#define RATE_BYTES GROUP_MIN_RATE_BYTES

typedef struct {
    platform host;
    subscriber *source;
    uint64_t next; /* the value that must come next */
    bool is_busy;  /* it asks for nothing */
} reader;

typedef struct {
    scene *world;
    net_group group;
    multicast_station *station; /* the owner's; NULL while that is down */
    reader readers[MAX_READERS];
    size_t count;
    arena *memory;
} audience;

static int64_t now_us(const audience *self)
{
    return self->world->clock.steady_us;
}

static void open_station(audience *self)
{
    scripted_owner *owner = self->world->owner;
    const platform host = {.clock = &self->world->clock.source, .net = owner->network};
    self->station = multicast_station_new(&host, SCRIPTED_TOPIC_ID, &self->group);
    VECTOR_PUSH(*publisher_stations(owner->outlet), self->station);
}

static void stop_owner(audience *self)
{
    scripted_owner_stop(self->world->owner);
    self->station = NULL;
}

static void restart_owner(audience *self)
{
    scene_restart_owner(self->world);
    open_station(self);
}

static int64_t step_reader(audience *self, reader *it)
{
    error err;
    delivery item;
    while ((item = subscriber_next(it->source, &err)).kind != DELIVERY_NONE) {
        assert_ok(item.kind == DELIVERY_BATCH, err);
        const batch *rows = frame_decode(&item.frame, &self->world->owner->topic->schema,
                                         FRAME_TRUSTED, FRAME_NO_LIMIT, self->memory, &err);
        assert_ok(rows, err);
        for (uint32_t row = item.skip; row < rows->rows; row++)
            assert_int_equal(rows->columns[0].ints[row], it->next++);
        arena_reset(self->memory);
    }
    return subscriber_deadline(it->source);
}

static int64_t step_owner(audience *self)
{
    scene *world = self->world;
    if (!self->station)
        return DEADLINE_NEVER;
    scripted_owner_step(world->owner);
    if (now_us(self) >= world->next_heartbeat_us) {
        world->next_heartbeat_us = now_us(self) + HEARTBEAT_US;
        scripted_owner_heartbeat(world->owner);
        publisher_announce_multicast(world->owner->outlet, SCRIPTED_TOPIC_ID);
    }
    const int64_t send_us = multicast_station_step(self->station);
    return MIN(send_us, world->next_heartbeat_us);
}

static void run_for(audience *self, int64_t span_us)
{
    for (const int64_t end_us = now_us(self) + span_us; now_us(self) < end_us;) {
        int64_t next_us = step_owner(self);
        for (reader *each = self->readers; each < self->readers + self->count; each++) {
            const int64_t due_us = each->is_busy ? DEADLINE_NEVER : step_reader(self, each);
            next_us = MIN(next_us, due_us);
        }
        if (self->station && virtual_net_poll(self->world->owner->network))
            next_us = DEADLINE_NOW;
        const int64_t network_us = virtual_network_next_us(self->world->network);
        next_us = MIN(MIN(next_us, network_us), end_us);
        virtual_clock_advance_to(&self->world->clock, MAX(next_us, now_us(self) + 1));
    }
}

/* The owner's address is 1, and the readers' follow. All have joined when this returns. */
static audience *audience_new(uint64_t seed, size_t count)
{
    audience *self = NEW(audience);
    *self = (audience){scene_new(seed),
                       {0xefc00001, 1, 7600, RATE_BYTES, 1000, 1},
                       .count = count,
                       .memory = arena_new()};
    self->world->owner->batches_per_read = 1000;
    open_station(self);
    const subscriber_options options = {.topic_id = SCRIPTED_TOPIC_ID,
                                        .owner = self->world->address};
    for (size_t at = 0; at < count; at++) {
        reader *each = &self->readers[at];
        error err;
        *each = (reader){.host = self->world->host, .next = 1};
        each->host.net = virtual_net_new(self->world->network);
        virtual_net_set_address(each->host.net, (uint32_t)at + 2);
        assert_ok(each->source = subscriber_new(&each->host, &options, &err), err);
    }
    run_for(self, SECOND_US);
    self->world->owner->reads = 0;
    return self;
}

/* Every reader must have had every event. */
static void audience_destroy(audience *self)
{
    for (reader *each = self->readers; each < self->readers + self->count; each++) {
        assert_int_equal(each->next, self->world->owner->values.count + 1);
        subscriber_destroy(&each->source);
        each->host.net->destroy(each->host.net);
    }
    scene_destroy(&self->world);
    arena_destroy(&self->memory);
    free(self);
}

static const listener_report *report_of(const audience *self, size_t at)
{
    return subscriber_multicast(self->readers[at].source);
}

static void publish(audience *self, int batches, uint32_t events, int64_t pause_us)
{
    for (int at = 0; at < batches; at++) {
        scripted_owner_append(self->world->owner, events);
        run_for(self, pause_us);
    }
}

static bool has_tcp_subscribers(const audience *self)
{
    const size_t tuned = self->station->tuned;
    self->station->tuned = 0;
    const bool is_wanted =
        publisher_is_wanted(self->world->owner->outlet, self->world->owner->topic);
    self->station->tuned = tuned;
    return is_wanted;
}

static void subscribers_that_hear_the_group_leave_tcp_and_read_nothing(void **state)
{
    audience *self = audience_new(1, 3);
    publish(self, 100, 5, 100 * MILLISECOND_US);
    assert_int_equal(report_of(self, 2)->state, LISTENER_MULTICAST);
    assert_int_equal(self->world->owner->reads, 0);
    assert_false(has_tcp_subscribers(self));
    audience_destroy(self);
}

static void after_a_loss_that_all_share_each_reads_only_the_hole_and_not_all_at_once(void **state)
{
    audience *self = audience_new(1, MAX_READERS);
    virtual_network_set_faults(self->world->network, (network_faults){.drop_percent = 100});
    publish(self, 2, 5, MILLISECOND_US);
    virtual_network_set_faults(self->world->network, (network_faults){0});
    publish(self, 10, 5, 1);
    run_for(self, 10 * MILLISECOND_US);
    assert_in_range(self->world->owner->reads, 1, MAX_READERS / 2);
    run_for(self, 100 * MILLISECOND_US);
    assert_int_equal(self->world->owner->reads, MAX_READERS);
    assert_int_equal(self->world->owner->batches_read, 2 * MAX_READERS);
    assert_int_equal(report_of(self, 0)->repairs, 1);
    audience_destroy(self);
}

static void a_deaf_subscriber_falls_back_alone_and_returns_on_a_new_socket(void **state)
{
    audience *self = audience_new(1, 2);
    virtual_net_set_deaf(self->readers[0].host.net, true);
    publish(self, 25, 5, 100 * MILLISECOND_US);
    assert_int_equal(report_of(self, 0)->state, LISTENER_FALLBACK);
    assert_string_equal(self->station->listeners.items[0].report.reason,
                        "nothing arrives from 0.0.0.1 at the group 239.192.0.1:7600");
    run_for(self, SECOND_US);
    const size_t reads = self->world->owner->reads;
    publish(self, 100, 5, 100 * MILLISECOND_US);
    assert_int_equal(self->world->owner->reads, reads);

    virtual_net_set_deaf(self->readers[0].host.net, false);
    publish(self, 70, 5, 100 * MILLISECOND_US);
    assert_int_equal(report_of(self, 0)->state, LISTENER_MULTICAST);
    assert_int_equal(report_of(self, 0)->fallbacks, 1);
    assert_int_equal(report_of(self, 1)->fallbacks, 0);
    assert_false(has_tcp_subscribers(self));
    audience_destroy(self);
}

static void a_sender_that_nobody_hears_tries_a_new_socket(void **state)
{
    audience *self = audience_new(1, 2);
    virtual_net_set_deaf(self->world->owner->network, true);
    publish(self, 30, 5, 100 * MILLISECOND_US);
    assert_int_equal(report_of(self, 0)->state, LISTENER_FALLBACK);
    virtual_net_set_deaf(self->world->owner->network, false);
    publish(self, 150, 5, 100 * MILLISECOND_US);
    assert_int_equal(report_of(self, 0)->state, LISTENER_MULTICAST);
    audience_destroy(self);
}

static void neither_an_owner_that_is_down_nor_a_busy_reader_is_a_fall_back(void **state)
{
    audience *self = audience_new(1, 2);
    stop_owner(self);
    run_for(self, 20 * SECOND_US);
    restart_owner(self);
    publish(self, 30, 5, 100 * MILLISECOND_US);
    self->readers[0].is_busy = true;
    publish(self, 600, 5, 30 * MILLISECOND_US);
    assert_int_equal(self->station->listeners.count, 1);
    self->readers[0].is_busy = false;
    run_for(self, 5 * SECOND_US);
    assert_int_equal(self->station->listeners.count, 2);
    assert_int_equal(report_of(self, 0)->fallbacks + report_of(self, 1)->fallbacks, 0);
    audience_destroy(self);
}

static void a_topic_that_moves_to_a_subscribers_host_reaches_it_by_tcp(void **state)
{
    audience *self = audience_new(1, 2);
    for (uint32_t source = 2; source > 0; source--) {
        self->group.source = source;
        restart_owner(self);
        publish(self, 40, 5, 100 * MILLISECOND_US);
        assert_int_equal(report_of(self, 0)->state,
                         source == 2 ? LISTENER_LOCAL : LISTENER_MULTICAST);
        assert_int_equal(report_of(self, 1)->state, LISTENER_MULTICAST);
    }
    assert_int_equal(report_of(self, 0)->fallbacks + report_of(self, 1)->fallbacks, 0);
    audience_destroy(self);
}

static void a_burst_queues_and_leaves_at_the_rate_and_only_an_overflow_is_read(void **state)
{
    audience *self = audience_new(1, 2);
    const multicast_totals *totals = &self->station->totals;
    while (totals->queued_bytes < RATE_BYTES * 3 / 2)
        scripted_owner_append(self->world->owner, 1000);
    const int64_t before = totals->sent_bytes;
    run_for(self, SECOND_US);
    assert_in_range(totals->sent_bytes - before, RATE_BYTES, RATE_BYTES + 2 * PIECE_MAX_BYTES);
    run_for(self, SECOND_US);
    assert_int_equal(self->readers[0].next, self->world->owner->values.count + 1);
    assert_int_equal(totals->skipped_bytes + self->world->owner->reads, 0);

    while (totals->skipped_bytes == 0) {
        scripted_owner_append(self->world->owner, 1000);
        assert_true(totals->queued_bytes <= MULTICAST_BACKLOG_SECONDS * RATE_BYTES);
    }
    run_for(self, SECOND_US);
    assert_int_equal(report_of(self, 0)->repairs, 1);
    audience_destroy(self);
}

static bool is_not(const void *revoked, uint64_t holder)
{
    return holder != *(const uint64_t *)revoked;
}

static void the_key_changes_only_when_a_holder_loses_its_right_and_others_follow(void **state)
{
    audience *self = audience_new(1, 2);
    const piece_key given =
        multicast_station_listen(self->station, &(listener_report){.id = 1}, 7).key;
    const piece_key *present = &multicast_sender_keys(self->station->sender)->key;
    multicast_station_review(self->station, is_not, &(uint64_t){8});
    assert_memory_equal(&given, present, sizeof given);
    multicast_station_review(self->station, is_not, &(uint64_t){7});
    assert_memory_not_equal(given.cipher, present->cipher, sizeof given.cipher);
    assert_int_equal(self->station->listeners.count, 2);
    publish(self, 50, 5, 10 * MILLISECOND_US);
    assert_int_equal(report_of(self, 0)->fallbacks, 0);
    audience_destroy(self);
}

static void nothing_is_sent_once_the_last_subscriber_has_gone(void **state)
{
    audience *self = audience_new(1, 1);
    subscriber_destroy(&self->readers[0].source);
    self->readers[0].is_busy = true;
    run_for(self, LISTEN_LEASE_US + 2 * SECOND_US);
    assert_null(self->station->sender);
    assert_false(publisher_is_wanted(self->world->owner->outlet, self->world->owner->topic));
    audience_destroy(self);
}

static void disturb(audience *self, rng *chance)
{
    reader *victim = &self->readers[rng_below(chance, self->count)];
    const uint64_t choice = rng_below(chance, 10);
    if (choice == 0) {
        self->world->owner->epoch += rng_chance(chance, 50);
        self->group.source = (uint32_t)rng_between(chance, 1, 3);
        restart_owner(self);
    } else if (choice == 1) {
        multicast_station_review(self->station, is_not, &(uint64_t){0});
    } else if (choice == 2) {
        multicast_station_move(self->station, rng_between(chance, 7600, 7601));
    } else if (choice < 6) {
        victim->is_busy = rng_chance(chance, 30);
    } else {
        virtual_net_set_deaf(victim->host.net, rng_chance(chance, 40));
    }
}

static void under_random_faults_every_event_comes_once_and_in_order(void **state)
{
    int64_t fallbacks = 0, repairs = 0;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        audience *self = audience_new(seed, 3);
        rng chance = {seed};
        self->world->owner->batches_per_read = 3;
        virtual_network_set_faults(self->world->network, (network_faults){5000, 20000, 10, 2000});
        for (int round = 0; round < 80; round++) {
            disturb(self, &chance);
            publish(self, 4,
                    (uint32_t)rng_between(&chance, 1, rng_chance(&chance, 10) ? 20000 : 20),
                    rng_between(&chance, 0, 300 * MILLISECOND_US));
        }
        virtual_network_set_faults(self->world->network, (network_faults){0});
        for (size_t at = 0; at < self->count; at++) {
            self->readers[at].is_busy = false;
            virtual_net_set_deaf(self->readers[at].host.net, false);
        }
        run_for(self, 10 * SECOND_US);
        for (size_t at = 0; at < self->count; at++) {
            const listener_report *report = report_of(self, at);
            assert_int_equal(report->state,
                             self->group.source == at + 2 ? LISTENER_LOCAL : LISTENER_MULTICAST);
            fallbacks += report->fallbacks;
            repairs += report->repairs;
        }
        audience_destroy(self);
    }
    assert_true(fallbacks > 10 && repairs > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(subscribers_that_hear_the_group_leave_tcp_and_read_nothing),
        cmocka_unit_test(after_a_loss_that_all_share_each_reads_only_the_hole_and_not_all_at_once),
        cmocka_unit_test(a_deaf_subscriber_falls_back_alone_and_returns_on_a_new_socket),
        cmocka_unit_test(a_sender_that_nobody_hears_tries_a_new_socket),
        cmocka_unit_test(neither_an_owner_that_is_down_nor_a_busy_reader_is_a_fall_back),
        cmocka_unit_test(a_topic_that_moves_to_a_subscribers_host_reaches_it_by_tcp),
        cmocka_unit_test(a_burst_queues_and_leaves_at_the_rate_and_only_an_overflow_is_read),
        cmocka_unit_test(the_key_changes_only_when_a_holder_loses_its_right_and_others_follow),
        cmocka_unit_test(nothing_is_sent_once_the_last_subscriber_has_gone),
        cmocka_unit_test(under_random_faults_every_event_comes_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
