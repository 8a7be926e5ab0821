/* Real agents pass a stream, a view and a cached copy on by multicast, under crashes and loss. */
#include <inttypes.h>

#include "tests/support/simulation/clients.h"

#define EVENTS 12000
#define MAX_CALM_US (3 * SECOND_US)
#define PATIENCE_US (600 * SECOND_US)

static const char *const job[] = {
    "CREATE STREAM events (n int) WITH (transport = 'multicast')",
    "CREATE STREAM relayed WITH (agent = 'a2', transport = 'multicast') AS SELECT n FROM events",
    "CREATE TABLE sums WITH (agent = 'a2', transport = 'multicast') AS SELECT count(*) FROM events",
    "CREATE CTABLE copied WITH (agent = 'a1') AS SELECT max(count) FROM sums",
    "FLUSH",
};

typedef struct {
    writer source;
    listener relayed, copied;
    uint64_t by_multicast; /* events that the listener got that way */
} clients;

static int64_t step_clients(void *context)
{
    clients *self = context;
    const uint64_t before = subscriber_position(self->relayed.source).seq;
    const int64_t writer_us = writer_step(&self->source);
    const int64_t listener_us = listener_step(&self->relayed);
    const int64_t copied_us = listener_step(&self->copied);
    const listener_report *report = subscriber_multicast(self->relayed.source);
    if (report && report->state == LISTENER_MULTICAST)
        self->by_multicast += subscriber_position(self->relayed.source).seq - before;
    return MIN(writer_us, MIN(listener_us, copied_us));
}

static void publish_under_faults(world *home, const clients *all)
{
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    int64_t next_fault_us = home->clock.steady_us + SECOND_US;
    virtual_network_set_faults(home->network, (network_faults){2000, 20000, 5, 500});
    while (!home->has_failed && !writer_is_done(&all->source)) {
        if (home->clock.steady_us >= next_fault_us) {
            world_disturb(home);
            virtual_net_set_deaf(home->client.net, rng_chance(&home->chance, 30));
            next_fault_us = home->clock.steady_us + rng_between(&home->chance, 0, MAX_CALM_US);
        }
        world_step(home);
        assert_true(home->clock.steady_us < give_up_us);
    }
    world_calm(home);
}

static uint64_t run(uint64_t seed, const char *rows, arena *memory)
{
    world *home = world_new(seed);
    for (size_t at = 0; at < COUNT_OF(job); at++)
        assert_ok(world_exec(home, job[at]), home->failure);
    clients all = {writer_make(home, "events", rows, 0, memory), listener_make(home, "relayed"),
                   listener_make(home, "copied"), 0};
    home->step_clients = step_clients;
    home->context = &all;
    publish_under_faults(home, &all);
    if (!world_exec(home, "FLUSH"))
        fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, home->failure.message);

    listener_catch_up(&all.relayed);
    listener_catch_up(&all.copied);
    if (strcmp(listener_text(&all.relayed, memory), rows) != 0 ||
        strtol(listener_text(&all.copied, memory), NULL, 10) != EVENTS)
        fail_test("WEIR_SEED=%" PRIu64 ": %zu bytes of %zu were heard, and the copy has \"%s\"",
                  seed, all.relayed.heard.size, strlen(rows), listener_text(&all.copied, memory));
    listener_end(&all.copied);
    listener_end(&all.relayed);
    writer_end(&all.source);
    world_destroy(&home);
    return all.by_multicast;
}

static void crashes_and_lost_multicast_lose_and_repeat_no_event(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 5);
    buffer rows = {0};
    for (int n = 0; n < EVENTS; n++)
        buffer_printf(&rows, "%d; ", n);
    uint64_t by_multicast = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        arena *memory = arena_new();
        by_multicast += run(seed, buffer_string(&rows), memory);
        arena_destroy(&memory);
    }
    assert_true(by_multicast > count * EVENTS / 10);
    buffer_free(&rows);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crashes_and_lost_multicast_lose_and_repeat_no_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
