/* A job across two agents gives the same results under crashes, power cuts and a bad network as it
 * does undisturbed. WEIR_SEED picks the first seed, WEIR_SEEDS how many, and WEIR_TRACE shows what
 * the roles report. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/simulation/clients.h"

#define EVENTS 1500
#define ACCOUNTS 12
#define TRANSFERS 60
#define MAX_CALM_US (150 * MILLISECOND_US)
#define MAX_MOVE_PAUSE_US (3 * SECOND_US)
#define PATIENCE_US (600 * SECOND_US)

static const char *const job[] = {
    "CREATE CTABLE tags (k int, tag text, PRIMARY KEY (k, tag))",
    "INSERT INTO tags VALUES (0, 'a'), (1, 'c'), (1, 'b'), (2, 'a tag too long to lie inline')",
    "CREATE STREAM events (n int, k int, at timestamptz, WATERMARK FOR at AS at - INTERVAL '3 s')",
    "CREATE STREAM tagged WITH (agent = 'a2') AS SELECT n, tag, at, 100 / (n % 97) AS share "
    "FROM events JOIN tags USING (k)",
    "CREATE STREAM windows AS SELECT tag, window_end, count(*), sum(n) "
    "FROM HOP(tagged, at, INTERVAL '5 s', INTERVAL '15 s') GROUP BY tag, window_start, window_end",
    "CREATE CTABLE newest AS SELECT DISTINCT ON (k) * FROM events ORDER BY k, at DESC",
    "CREATE CTABLE faults AS SELECT topic, count(*) FROM weir.rejected GROUP BY topic",
    "CREATE CTABLE accounts (id int PRIMARY KEY, balance int) WITH (agent = 'a2')",
    "CREATE CTABLE money WITH (agent = 'a1') AS SELECT coalesce(sum(balance), 0) FROM accounts",
};

/* Two ways to the same results, of which the second has guests and reshuffles. */
static const char *const spread[] = {
    "CREATE VIEW spread AS SELECT * FROM tagged",
    "CREATE STREAM spread WITH (shards = 2, shard_by = 'n') AS SELECT * FROM tagged"};
static const char *const of_spread[] = {
    "CREATE CTABLE parts AS SELECT tag, n % 5 AS part, count(*), max(n) FROM spread GROUP BY 1, 2",
    "CREATE CTABLE totals WITH (agent = 'a1') AS SELECT count, sum(count), max(max) FROM parts "
    "GROUP BY 1",
    "CREATE STREAM rates WITH (agent = 'a2') AS SELECT window_end, count(*), avg(n) "
    "FROM TUMBLE(spread, at, INTERVAL '5 s') GROUP BY 1",
    "FLUSH",
};

/* Made in the middle of the run, so it starts from what is retained. */
static const char latecomer[] =
    "CREATE STREAM IF NOT EXISTS evens WITH (agent = 'a2') AS SELECT n FROM events WHERE n % 2 = 0";

static const char *const results[] = {"events", "tagged", "windows",  "totals", "newest",
                                      "faults", "money",  "accounts", "rates",  "evens"};
enum { RESULT_EVENTS = 0, RESULT_MONEY = 6, RESULT_COUNT = COUNT_OF(results) };

typedef struct {
    writer writers[2];
    listener listeners[RESULT_COUNT];
    size_t listening;
} clients;

typedef struct {
    bool ok;
    error failure;
    uint64_t crashes, moves;
    int64_t ended_us;
    const char *texts[RESULT_COUNT];
} outcome;

/* Mostly in order, with some rows far enough behind to be late. */
static const char *event_rows(arena *memory)
{
    rng chance = {1};
    buffer text = {0};
    for (int n = 0; n < EVENTS; n++) {
        const int second = 60 + n / 2 - (int)rng_below(&chance, rng_chance(&chance, 5) ? 40 : 3);
        buffer_printf(&text, "%d, %d, 2024-01-01 00:%02d:%02d+00; ", n, (int)rng_below(&chance, 4),
                      second / 60, second % 60);
    }
    const char *rows = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    return rows;
}

/* Each transaction rewrites all accounts, whose balances add up to 0. */
static const char *account_rows(arena *memory)
{
    rng chance = {2};
    const char *rows = "";
    for (int row = 0; row < TRANSFERS * ACCOUNTS; row += 2) {
        const int amount = (int)rng_below(&chance, 1000);
        rows = arena_printf(memory, "%s%d, %d; %d, %d; ", rows, row % ACCOUNTS, amount,
                            row % ACCOUNTS + 1, -amount);
    }
    return rows;
}

static bool adds_up(const char *rows)
{
    return strcmp(rows, "0") == 0;
}

static int64_t step_clients(void *context)
{
    clients *self = context;
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t at = 0; at < COUNT_OF(self->writers) + self->listening; at++) {
        const int64_t next_us = at < COUNT_OF(self->writers)
                                    ? writer_step(&self->writers[at])
                                    : listener_step(&self->listeners[at - COUNT_OF(self->writers)]);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

typedef enum { CALM, DISTURBED, DISTURBED_WITHOUT_SYNCS, DISTURBED_AND_MOVING } conditions;

/* Does not wait for the reply, which may be a refusal. */
static void ask_for_a_move(world *home)
{
    static const char *const partitions[] = {"a1", "a2", "shard-0-of-2", "shard-1-of-2"};
    const int agent = 1 + (int)rng_below(&home->chance, 3);
    const uint64_t choice = rng_below(&home->chance, COUNT_OF(partitions) + 4);
    char *sql = choice < COUNT_OF(partitions)
                    ? memory_printf("ALTER PARTITION '%s' MOVE TO a%d", partitions[choice], agent)
                : choice == COUNT_OF(partitions)
                    ? memory_strdup("REBALANCE")
                    : memory_printf("ALTER AGENT a%d %s", agent,
                                    choice == COUNT_OF(partitions) + 1 ? "DRAIN" : "RESUME");
    buffer request = {0};
    map_writer fields = request_begin(&request, "exec");
    pack_string(map_key(&fields, "sql"), sql);
    channel_call(home->door, buffer_slice(&request), (call_timeouts){SECOND_US, SECOND_US}, NULL,
                 NULL);
    buffer_free(&request);
    free(sql);
}

/* Once none is under way, and no copy is left over. */
static uint64_t count_moves(world *home)
{
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    uint64_t moves = 0;
    for (bool is_settled = false; !is_settled && !home->has_failed;) {
        world_run_for(home, 2 * SECOND_US);
        const catalog *cluster = world_catalog(home);
        is_settled = cluster != NULL;
        moves = 0;
        for (size_t at = 0; cluster && at < cluster->partitions.count; at++) {
            const partition_entry *entry = &cluster->partitions.items[at];
            is_settled = is_settled && !entry->moving_to[0] && entry->replica_count == 0;
            moves += entry->epoch - 1;
        }
        if (home->clock.steady_us > give_up_us)
            home->has_failed = !error_set(&home->failure, SQLSTATE_UNAVAILABLE, "a move is stuck");
    }
    return moves;
}

static void publish_all(world *home, clients *all, conditions given)
{
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    bool has_latecomer = false;
    const bool moves = given == DISTURBED_AND_MOVING;
    int64_t next_fault_us = 0, next_move_us = moves ? 0 : DEADLINE_NEVER;
    while (!home->has_failed &&
           !(writer_is_done(&all->writers[0]) && writer_is_done(&all->writers[1]))) {
        if (!has_latecomer && all->writers[0].next_row > EVENTS / 2)
            has_latecomer = world_exec(home, latecomer);
        if (given != CALM && home->clock.steady_us >= next_fault_us) {
            world_disturb(home);
            next_fault_us =
                home->clock.steady_us +
                rng_between(&home->chance, 0, moves ? MAX_MOVE_PAUSE_US : 2 * MAX_CALM_US);
        }
        if (home->clock.steady_us >= next_move_us) {
            ask_for_a_move(home);
            next_move_us = home->clock.steady_us + rng_between(&home->chance, 0, MAX_MOVE_PAUSE_US);
        }
        world_step(home);
        if (home->clock.steady_us > give_up_us)
            home->has_failed =
                !error_set(&home->failure, SQLSTATE_UNAVAILABLE, "writers are stuck");
    }
}

static outcome run(uint64_t seed, conditions given, arena *memory)
{
    const bool moves = given == DISTURBED_AND_MOVING;
    world *home = world_of(seed, moves ? 3 : 2);
    for (size_t at = 0; at < COUNT_OF(job); at++)
        assert_ok(world_exec(home, job[at]), home->failure);
    assert_ok(world_exec(home, spread[moves || seed % 4 == 3]), home->failure);
    for (size_t at = 0; at < COUNT_OF(of_spread); at++)
        assert_ok(world_exec(home, of_spread[at]), home->failure);
    clients all = {
        .writers = {writer_make(home, "events", event_rows(memory), 0, memory),
                    writer_make(home, "accounts", account_rows(memory), ACCOUNTS, memory)}};
    for (; all.listening < RESULT_COUNT - 1; all.listening++)
        all.listeners[all.listening] = listener_make(home, results[all.listening]);
    all.listeners[RESULT_MONEY].is_sound = adds_up;
    for (size_t at = 0; moves && at < COUNT_OF(all.writers); at++)
        all.writers[at].max_pause_us = SECOND_US / 2;
    home->step_clients = step_clients;
    home->context = &all;

    if (given != CALM)
        virtual_network_set_faults(home->network, (network_faults){2000, 20000, 10, 500});
    if (given == DISTURBED_WITHOUT_SYNCS)
        world_skip_syncs(home);
    publish_all(home, &all, given);
    if (given != CALM && !home->has_failed)
        world_calm(home);
    const uint64_t moved = moves ? count_moves(home) : 0;
    if (world_exec(home, "ALTER STREAM events CLOSE WINDOWS") && world_exec(home, "FLUSH")) {
        all.listeners[all.listening] = listener_make(home, results[all.listening]);
        all.listening++;
    }

    outcome result = {.crashes = home->crashes, .moves = moved};
    for (size_t at = 0; at < all.listening; at++)
        listener_catch_up(&all.listeners[at]);
    for (size_t at = 0; at < all.listening; at++) {
        result.texts[at] = listener_text(&all.listeners[at], memory);
        listener_end(&all.listeners[at]);
    }
    writer_end(&all.writers[0]);
    writer_end(&all.writers[1]);
    result.ok = !home->has_failed;
    result.failure = home->failure;
    result.ended_us = home->clock.steady_us;
    world_destroy(&home);
    return result;
}

static bool agrees(outcome *found, const outcome *expected)
{
    for (size_t at = 0; found->ok && at < RESULT_COUNT; at++)
        if (strcmp(found->texts[at], expected->texts[at]) != 0)
            found->ok = error_set(&found->failure, SQLSTATE_DATA, "%s differs: %.250s, not %.250s",
                                  results[at], found->texts[at], expected->texts[at]);
    return found->ok;
}

static arena *lasting;
static outcome calm;

static int run_calm(void **state)
{
    lasting = arena_new();
    calm = run(0, CALM, lasting);
    return 0;
}

static int free_calm(void **state)
{
    arena_destroy(&lasting);
    return 0;
}

static void an_undisturbed_subscriber_hears_exactly_what_was_published(void **state)
{
    assert_ok(calm.ok, calm.failure);
    assert_string_equal(calm.texts[RESULT_EVENTS], event_rows(lasting));
    for (size_t at = 0; at < RESULT_COUNT; at++)
        assert_string_not_equal(calm.texts[at], "");
}

static void crashes_and_lost_messages_change_no_result(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 40);
    uint64_t crashes = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        arena *memory = arena_new();
        outcome disturbed = run(seed, DISTURBED, memory);
        if (!agrees(&disturbed, &calm))
            fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, disturbed.failure.message);
        crashes += disturbed.crashes;
        arena_destroy(&memory);
    }
    assert_true(crashes > 5 * count);
}

static void partitions_that_move_between_crashes_change_no_result(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 6);
    uint64_t moves = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        arena *memory = arena_new();
        outcome disturbed = run(seed, DISTURBED_AND_MOVING, memory);
        if (!agrees(&disturbed, &calm))
            fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, disturbed.failure.message);
        moves += disturbed.moves;
        arena_destroy(&memory);
    }
    assert_true(moves > 3 * count);
}

static void a_seed_replays_the_same(void **state)
{
    const outcome first = run(7, DISTURBED, lasting), again = run(7, DISTURBED, lasting);
    assert_int_equal(first.crashes, again.crashes);
    assert_int_equal(first.ended_us, again.ended_us);
}

static void a_disk_that_skips_its_syncs_is_caught(void **state)
{
    outcome reckless = run(1, DISTURBED_WITHOUT_SYNCS, lasting);
    assert_false(agrees(&reckless, &calm));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_undisturbed_subscriber_hears_exactly_what_was_published),
        cmocka_unit_test(crashes_and_lost_messages_change_no_result),
        cmocka_unit_test(partitions_that_move_between_crashes_change_no_result),
        cmocka_unit_test(a_seed_replays_the_same),
        cmocka_unit_test(a_disk_that_skips_its_syncs_is_caught),
    };
    return cmocka_run_group_tests(tests, run_calm, free_calm);
}
