/* A table with history ends with the same versions under crashes, power cuts and a bad network as
 * it does undisturbed, and so do the views of it. WEIR_SEED picks the first seed, and WEIR_SEEDS
 * how many. */
#include <inttypes.h>

#include "tests/support/simulation/clients.h"

#define TRANSACTIONS 150
#define TRANSACTION_ROWS 8
#define KEYS 20
#define MAX_CALM_US (150 * MILLISECOND_US)
#define PATIENCE_US (600 * SECOND_US)

static const char *const job[] = {
    "CREATE CTABLE rates (id int PRIMARY KEY, n int, since date, until date) "
    "WITH (history = true, valid_from = 'since', valid_to = 'until')",
    "CREATE CTABLE spans AS SELECT id, count(*), sum(n) FROM rates FOR VALID_TIME ALL GROUP BY id",
    "CREATE CTABLE far WITH (agent = 'a2', history = true) AS SELECT id, n FROM rates",
    "FLUSH",
};

/* What was believed is told by its periods alone, as commit times differ from run to run. */
static const char *const reading[] = {
    "CREATE CTABLE known (id int, n int, a timestamptz, b timestamptz, is_latest boolean, "
    "copies bigint, PRIMARY KEY (id, n, a, b, is_latest)) WITH (agent = 'a2')",
    "INSERT INTO known SELECT id, n, _valid_from, coalesce(_valid_to, 'infinity'), "
    "_system_to IS NULL, count(*) FROM rates FOR SYSTEM_TIME ALL FOR VALID_TIME ALL "
    "GROUP BY 1, 2, 3, 4, 5",
    "FLUSH",
};

static const char *const results[] = {"rates", "spans", "far", "known"};
enum { RESULT_COUNT = COUNT_OF(results) };

typedef struct {
    writer source;
    listener listeners[RESULT_COUNT];
    size_t listening;
} clients;

/* Periods lie long before and long after the clock, or span it. */
static const char *rate_rows(arena *memory)
{
    rng chance = {3};
    buffer text = {0};
    for (int n = 0; n < TRANSACTIONS * TRANSACTION_ROWS; n++) {
        const int since = 1005 + 100 * (int)rng_below(&chance, 14);
        const int until = since + 100 * (int)rng_between(&chance, 1, 4);
        buffer_printf(&text, "%d, %d, %d-01-01, %d-01-01; ", (int)rng_below(&chance, KEYS), n,
                      since, until);
    }
    const char *rows = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    return rows;
}

static int64_t step_clients(void *context)
{
    clients *self = context;
    int64_t deadline_us = writer_step(&self->source);
    for (size_t at = 0; at < self->listening; at++) {
        const int64_t next_us = listener_step(&self->listeners[at]);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

static void listen_to_next(world *home, clients *all)
{
    all->listeners[all->listening] = listener_make(home, results[all->listening]);
    all->listening++;
}

static void publish_all(world *home, clients *all, bool disturbed)
{
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    int64_t next_fault_us = 0;
    if (disturbed)
        virtual_network_set_faults(home->network, (network_faults){2000, 20000, 10, 500});
    while (!home->has_failed && !writer_is_done(&all->source)) {
        if (disturbed && home->clock.steady_us >= next_fault_us) {
            world_disturb(home);
            next_fault_us = home->clock.steady_us + rng_between(&home->chance, 0, 2 * MAX_CALM_US);
        }
        world_step(home);
        assert_true(home->clock.steady_us < give_up_us);
    }
    if (disturbed && !home->has_failed)
        world_calm(home);
}

/* Returns how many crashes there were. */
static uint64_t run(uint64_t seed, bool disturbed, const char **texts, arena *memory)
{
    world *home = world_new(seed);
    for (size_t at = 0; at < COUNT_OF(job); at++)
        assert_ok(world_exec(home, job[at]), home->failure);
    clients all = {.source =
                       writer_make(home, "rates", rate_rows(memory), TRANSACTION_ROWS, memory)};
    while (all.listening < RESULT_COUNT - 1)
        listen_to_next(home, &all);
    home->step_clients = step_clients;
    home->context = &all;
    publish_all(home, &all, disturbed);
    for (size_t at = 0; at < COUNT_OF(reading); at++)
        if (!world_exec(home, reading[at]))
            fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, home->failure.message);
    listen_to_next(home, &all);

    for (size_t at = 0; at < RESULT_COUNT; at++)
        listener_catch_up(&all.listeners[at]);
    if (home->has_failed)
        fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, home->failure.message);
    for (size_t at = 0; at < RESULT_COUNT; at++) {
        texts[at] = listener_text(&all.listeners[at], memory);
        listener_end(&all.listeners[at]);
    }
    writer_end(&all.source);
    const uint64_t crashes = home->crashes;
    world_destroy(&home);
    return crashes;
}

static void crashes_and_power_cuts_change_no_version(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 15);
    arena *memory = arena_new();
    const char *calm[RESULT_COUNT], *found[RESULT_COUNT];
    uint64_t crashes = run(0, false, calm, memory);
    for (size_t at = 0; at < RESULT_COUNT; at++)
        assert_string_not_equal(calm[at], "");
    for (uint64_t seed = first; seed < first + count; seed++) {
        crashes += run(seed, true, found, memory);
        for (size_t at = 0; at < RESULT_COUNT; at++)
            if (strcmp(found[at], calm[at]) != 0)
                fail_test("WEIR_SEED=%" PRIu64 ": %s differs: %.250s, not %.250s", seed,
                          results[at], found[at], calm[at]);
    }
    assert_true(crashes > 5 * count);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crashes_and_power_cuts_change_no_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
