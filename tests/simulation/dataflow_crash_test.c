/* A dataflow across two agents gives what a sequential model does, with either kind of recovery,
 * under crashes, power cuts and a bad network. WEIR_SEED picks the first seed, WEIR_SEEDS how many,
 * and WEIR_TRACE shows what the roles report. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/simulation/clients.h"

#define ORDERS 300
#define ACCOUNTS 4
#define LOT_ORDERS 7
#define EXTRAS 200 /* what clients write meanwhile to each of `audit` and `tips` */
#define TRAIL_MODULUS 1000003
#define MAX_CALM_US (150 * MILLISECOND_US)
#define PATIENCE_US (600 * SECOND_US)

static const char *const relations[] = {
    "CREATE STREAM orders (n int, k int, amount int, lot int) WITH (batch_column = 'lot')",
    "CREATE STREAM reserved (n int, k int, arrived bigint, trails bigint)",
    "CREATE STREAM booked (n int, k int)",
    "CREATE STREAM met (n int, k int, side int)",
    "CREATE STREAM audit (n int)",
    "CREATE STREAM recounted (n int)",
    "CREATE STREAM pieces (n int, piece int)",
    "CREATE STREAM seen (n int, arrived bigint, trails bigint)",
    "CREATE STREAM trails (n int, k int, trail bigint)",
    "CREATE STREAM sums (total bigint)",
    "CREATE STREAM moves (k int, was int, is_now int)",
    "CREATE STREAM lots (lot int, orders bigint, total bigint)",
    "CREATE STREAM draws (drawn bigint)",
    "CREATE STREAM packs (n int, pieces bigint) WITH (agent = 'a2')",
    "CREATE STREAM echoes (n int, turn int) WITH (agent = 'a2')",
    "CREATE CTABLE turns (id int PRIMARY KEY, turn int) WITH (agent = 'a2')",
    "CREATE CTABLE diary (id int PRIMARY KEY, tips int) WITH (history = true)",
    "INSERT INTO turns VALUES (0, 0)",
    "INSERT INTO diary VALUES (0, 0)",
    "CREATE WINDOW recent (n int) ROWS 5 SLIDE 2",
    "CREATE CTABLE funds (k int PRIMARY KEY, balance int)",
    "CREATE CTABLE ledger (side int PRIMARY KEY, entries int)",
    "CREATE CTABLE path (id int PRIMARY KEY, trail bigint)",
    "CREATE CTABLE latest (k int PRIMARY KEY, n int)",
    "CREATE CTABLE hits (k int PRIMARY KEY, hits int)",
    "CREATE CTABLE tips (id int PRIMARY KEY)",
    "CREATE CTABLE till (id int PRIMARY KEY, total bigint)",
    "CREATE CTABLE luck (id int PRIMARY KEY, total bigint)",
    "INSERT INTO funds VALUES (0, 100), (1, 100), (2, 100), (3, 100)",
    "INSERT INTO hits SELECT k, 0 FROM funds",
    "INSERT INTO ledger VALUES (0, 0), (1, 0)",
    "INSERT INTO path VALUES (0, 0)",
    "INSERT INTO till VALUES (0, 0)",
    "INSERT INTO luck VALUES (0, 0)",
    "CREATE CTABLE arrivals AS SELECT count(*) AS events FROM orders",
    "CREATE CTABLE walked AS SELECT count(*) AS events FROM trails",
    "CREATE STREAM priced AS SELECT n, balance FROM trails JOIN funds USING (k)",
    "CREATE CTABLE weight AS SELECT sum(n * hits) FROM latest JOIN hits USING (k)",
    "CREATE CTABLE drawn AS SELECT 0 AS id, sum(drawn) FROM draws",
    "CREATE CTABLE faults AS SELECT topic, count(*) FROM weir.rejected GROUP BY topic",
    "CREATE CTABLE far_funds WITH (agent = 'a2') AS SELECT sum(balance) FROM funds",
    /* This makes each piece a frame, so that a batch of them travels in several. */
    "CREATE STREAM twice AS SELECT n FROM pieces UNION ALL SELECT n FROM pieces",
    "CREATE STREAM far_pieces WITH (agent = 'a2') AS SELECT * FROM pieces WHERE piece > 0",
    "FLUSH",
};

/* It takes an expression for the number of orders so far. */
#define RESERVE                                                                                    \
    "CREATE TRIGGER reserve ON orders FOR EACH ROW DO $$ DECLARE rest int; BEGIN "                 \
    "UPDATE funds SET balance = balance - NEW.amount WHERE k = NEW.k RETURNING balance INTO "      \
    "rest; UPDATE ledger SET entries = entries + 1 WHERE side = 0; "                               \
    "INSERT INTO reserved SELECT NEW.n, NEW.k, %s, events FROM walked; "                           \
    "IF rest < 0 THEN RAISE 'overdrawn'; END IF; END $$"

static const char *const triggers[] = {
    "CREATE TRIGGER book ON reserved FOR EACH ROW DO $$ BEGIN "
    "UPDATE ledger SET entries = entries + 1 WHERE side = 1; "
    "INSERT INTO booked VALUES (NEW.n, NEW.k); INSERT INTO audit VALUES (NEW.n); "
    "INSERT INTO seen VALUES (NEW.n, NEW.arrived, NEW.trails); "
    "FOR piece IN 0..1 + NEW.n % 3 LOOP INSERT INTO pieces VALUES (NEW.n, piece); END LOOP; "
    "IF NEW.n % 13 = 0 THEN RAISE 'unlucky'; END IF; END $$",
    "CREATE TRIGGER add_audit ON audit FOR EACH ROW UPDATE till SET total = total + NEW.n",
    "CREATE TRIGGER add_tip ON tips FOR EACH ROW UPDATE till SET total = total + NEW.id",
    /* A diamond, whose end comes first in the catalog. */
    "CREATE TRIGGER meet ON met FOR EACH ROW DO $$ BEGIN "
    "UPDATE path SET trail = (trail * 41 + NEW.side) % 1000003; "
    "INSERT INTO trails SELECT NEW.n, NEW.k, trail FROM path; END $$",
    "CREATE TRIGGER go_left ON booked FOR EACH ROW DO $$ BEGIN "
    "UPDATE path SET trail = (trail * 31 + NEW.n) % 1000003; "
    "UPSERT INTO latest VALUES (NEW.k, NEW.n); INSERT INTO met VALUES (NEW.n, NEW.k, 1); END $$",
    "CREATE TRIGGER go_right ON booked FOR EACH ROW DO $$ BEGIN "
    "UPDATE path SET trail = (trail * 37 + NEW.n) % 1000003; "
    "UPDATE hits SET hits = hits + 1 WHERE k = NEW.k; INSERT INTO met VALUES (NEW.n, NEW.k, 2); "
    "END $$",
    "CREATE TRIGGER remember ON booked FOR EACH ROW INSERT INTO recent VALUES (NEW.n)",
    "CREATE TRIGGER slid ON recent FOR EACH SLIDE INSERT INTO sums SELECT sum(n) FROM recent",
    "CREATE TRIGGER watch AFTER UPDATE ON funds FOR EACH ROW "
    "INSERT INTO moves VALUES (NEW.k, OLD.balance, NEW.balance)",
    "CREATE TRIGGER draw ON booked FOR EACH ROW DO $$ DECLARE got bigint := random() * 1000000 + "
    "extract(microseconds FROM now()) + ascii(gen_random_uuid()::text); BEGIN "
    "UPDATE luck SET total = total + got; INSERT INTO draws VALUES (got); END $$",
    "CREATE TRIGGER echo ON seen FOR EACH ROW DO $$ BEGIN UPDATE turns SET turn = turn + 1; "
    "INSERT INTO echoes SELECT NEW.n, turn FROM turns; END $$",
    "CREATE TRIGGER note_tip ON tips FOR EACH ROW WHEN (NEW.id % 5 = 0) "
    "UPDATE diary SET tips = tips + 1",
    "CREATE TRIGGER pack ON far_pieces FOR EACH BATCH "
    "INSERT INTO packs SELECT min(n), count(*) FROM far_pieces",
};

/* Made in the middle of the run, so they start from what is retained, logged or not. */
static const char *const latecomers[] = {
    "CREATE OR REPLACE TRIGGER recount ON booked FOR EACH ROW SINCE START "
    "INSERT INTO recounted VALUES (NEW.n)",
    "CREATE OR REPLACE TRIGGER close_lot ON orders FOR EACH BATCH SINCE START "
    "INSERT INTO lots SELECT min(lot), count(*), sum(amount) FROM orders",
};

enum {
    RESULT_SEEN,
    RESULT_TRAILS,
    RESULT_PRICED,
    RESULT_SUMS,
    RESULT_MOVES,
    RESULT_LOTS,
    RESULT_PACKS,
    RESULT_ECHOES,
    RESULT_RECOUNTED,
    RESULT_FUNDS,
    RESULT_LEDGER,
    RESULT_TILL,
    RESULT_DIARY,
    RESULT_WEIGHT,
    RESULT_FAULTS,
    RESULT_FAR_FUNDS,
    RESULT_LUCK,
    RESULT_DRAWN,
    RESULT_COUNT
};
static const char *const results[RESULT_COUNT] = {
    "seen",  "trails", "priced", "sums",  "moves",  "lots",   "packs",     "echoes", "recounted",
    "funds", "ledger", "till",   "diary", "weight", "faults", "far_funds", "luck",   "drawn"};

typedef struct {
    const char *texts[RESULT_COUNT];
} answers;

static arena *lasting;
static const char *order_rows, *extra_rows;
static answers expected;

typedef struct {
    buffer texts[RESULT_COUNT];
    int funds[ACCOUNTS], latest[ACCOUNTS], hits[ACCOUNTS];
    int booked[ORDERS], booked_count;
    int trail, till;
} model;

static void model_book(model *self, int n, int k, int amount)
{
    buffer *out = self->texts;
    buffer_printf(&out[RESULT_SEEN], "%d, %d, %d; ", n, n + 1, 2 * self->booked_count);
    buffer_printf(&out[RESULT_MOVES], "%d, %d, %d; ", k, self->funds[k], self->funds[k] - amount);
    buffer_printf(&out[RESULT_PACKS], "%d, %d; ", n, 1 + n % 3);
    buffer_printf(&out[RESULT_ECHOES], "%d, %d; ", n, self->booked_count + 1);
    buffer_printf(&out[RESULT_RECOUNTED], "%d; ", n);
    self->funds[k] -= amount;
    self->till += n;
    self->latest[k] = n;
    self->hits[k]++;
    self->trail = ((self->trail * 31 + n) % TRAIL_MODULUS * 37 + n) % TRAIL_MODULUS;
    for (int side = 1; side <= 2; side++) {
        self->trail = (self->trail * 41 + side) % TRAIL_MODULUS;
        buffer_printf(&out[RESULT_TRAILS], "%d, %d, %d; ", n, k, self->trail);
        buffer_printf(&out[RESULT_PRICED], "%d, %d; ", n, self->funds[k]);
    }
    self->booked[self->booked_count++] = n;
    int in_window = 0;
    for (int at = MAX(0, self->booked_count - 5); at < self->booked_count; at++)
        in_window += self->booked[at];
    if (self->booked_count % 2 == 0)
        buffer_printf(&out[RESULT_SUMS], "%d; ", in_window);
}

static void model_tables(model *self)
{
    buffer *out = self->texts;
    int funds = 0, weight = 0;
    for (int k = 0; k < ACCOUNTS; k++) {
        buffer_printf(&out[RESULT_FUNDS], "%s%d, %d", k ? "; " : "", k, self->funds[k]);
        funds += self->funds[k];
        weight += self->latest[k] * self->hits[k];
    }
    buffer_printf(&out[RESULT_FAR_FUNDS], "%d", funds);
    buffer_printf(&out[RESULT_WEIGHT], "%d", weight);
    buffer_printf(&out[RESULT_LEDGER], "0, %d; 1, %d", self->booked_count, self->booked_count);
    buffer_printf(&out[RESULT_TILL], "0, %d", self->till + EXTRAS * (EXTRAS - 1));
    buffer_printf(&out[RESULT_DIARY], "0, %d", EXTRAS / 5);
    buffer_printf(&out[RESULT_FAULTS], "orders, %d", ORDERS - self->booked_count);
}

static int run_model(void **state)
{
    lasting = arena_new();
    model plain = {.funds = {100, 100, 100, 100}};
    rng chance = {1};
    order_rows = extra_rows = "";
    for (int n = 0, in_lot = 0; n < ORDERS; n++) {
        const int k = (int)rng_below(&chance, ACCOUNTS);
        const int amount = (int)rng_between(&chance, -25, 30) * 2 + 1;
        order_rows =
            arena_printf(lasting, "%s%d, %d, %d, %d; ", order_rows, n, k, amount, n / LOT_ORDERS);
        if (amount <= plain.funds[k] && n % 13 != 0)
            model_book(&plain, n, k, amount);
        in_lot = (n % LOT_ORDERS ? in_lot : 0) + amount;
        if ((n + 1) % LOT_ORDERS == 0 || n + 1 == ORDERS)
            buffer_printf(&plain.texts[RESULT_LOTS], "%d, %d, %d; ", n / LOT_ORDERS,
                          n % LOT_ORDERS + 1, in_lot);
    }
    for (int n = 0; n < EXTRAS; n++)
        extra_rows = arena_printf(lasting, "%s%d; ", extra_rows, n);
    model_tables(&plain);
    for (size_t at = 0; at < RESULT_COUNT; at++) {
        expected.texts[at] = arena_strdup(lasting, buffer_string(&plain.texts[at]));
        buffer_free(&plain.texts[at]);
    }
    return 0;
}

static int free_model(void **state)
{
    arena_destroy(&lasting);
    return 0;
}

typedef struct {
    bool is_front_weak, is_back_weak;
    bool changes_recovery; /* halfway, each to the other kind */
    bool reads_own_view;   /* so that the triggers run within the commits of their input */
    int64_t creep_us;      /* so that slices end within a wave, and leave a backlog */
    bool is_disturbed, skips_syncs;
} conditions;

static conditions conditions_of(uint64_t seed)
{
    const bool reads_own_view = seed % 5 == 0, creeps = seed / 4 % 2;
    return (conditions){.is_front_weak = seed % 2,
                        .is_back_weak = seed / 2 % 2,
                        .changes_recovery = seed % 3 == 0,
                        .reads_own_view = reads_own_view,
                        .creep_us = creeps ? (reads_own_view ? 50 : 500) : 0,
                        .is_disturbed = true};
}

static void choose_recovery(world *home, bool is_front_weak, bool is_back_weak, arena *memory)
{
    const char *form = "CREATE OR REPLACE DATAFLOW";
    world_exec(home, arena_printf(memory,
                                  "%s front (TRANSACTION (reserve, book, add_audit), go_left, "
                                  "remember, draw) WITH (recovery = '%s')",
                                  form, is_front_weak ? "weak" : "strong"));
    world_exec(home, arena_printf(memory,
                                  "%s back (go_right, meet, watch, add_tip, pack, echo, note_tip) "
                                  "WITH (recovery = '%s')",
                                  form, is_back_weak ? "weak" : "strong"));
}

typedef struct {
    writer writers[3];
    listener listeners[RESULT_COUNT];
} clients;

static int64_t step_clients(void *context)
{
    clients *self = context;
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t at = 0; at < COUNT_OF(self->writers) + RESULT_COUNT; at++) {
        const int64_t next_us = at < COUNT_OF(self->writers)
                                    ? writer_step(&self->writers[at])
                                    : listener_step(&self->listeners[at - COUNT_OF(self->writers)]);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

static bool is_balanced(const char *rows)
{
    char *rest;
    const long reserved = strtol(rows + strlen("0, "), &rest, 10);
    return reserved == strtol(rest + strlen("; 1, "), NULL, 10);
}

static bool is_all_through(const clients *all)
{
    for (size_t at = 0; at < COUNT_OF(all->writers); at++)
        if (!writer_is_done(&all->writers[at]))
            return false;
    return all->listeners[RESULT_SEEN].heard.size >= strlen(expected.texts[RESULT_SEEN]) * 9 / 10;
}

static void publish_all(world *home, clients *all, conditions given, arena *memory)
{
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    bool is_halfway = false;
    int64_t next_fault_us = 0;
    while (!home->has_failed && !is_all_through(all)) {
        if (!is_halfway && all->writers[0].next_row > ORDERS / 2) {
            is_halfway = true;
            for (size_t at = 0; at < COUNT_OF(latecomers); at++)
                world_exec(home, latecomers[at]);
            if (given.changes_recovery)
                choose_recovery(home, !given.is_front_weak, !given.is_back_weak, memory);
        }
        if (given.is_disturbed && home->clock.steady_us >= next_fault_us) {
            world_disturb(home);
            next_fault_us = home->clock.steady_us + rng_between(&home->chance, 0, 2 * MAX_CALM_US) +
                            given.creep_us * 1000;
        }
        world_step(home);
        if (home->clock.steady_us > give_up_us)
            home->has_failed = !error_set(&home->failure, SQLSTATE_UNAVAILABLE, "the job is stuck");
    }
}

static void create_job(world *home, conditions given, arena *memory)
{
    for (size_t at = 0; at < COUNT_OF(relations); at++)
        assert_ok(world_exec(home, relations[at]), home->failure);
    world_exec(home,
               arena_printf(memory, RESERVE,
                            given.reads_own_view ? "(SELECT events FROM arrivals)" : "NEW.n + 1"));
    for (size_t at = 0; at < COUNT_OF(triggers); at++)
        assert_ok(world_exec(home, triggers[at]), home->failure);
    /* While the others waited for it to catch up, the view would run ahead of them. */
    if (given.reads_own_view)
        world_exec(home, latecomers[0]);
    choose_recovery(home, given.is_front_weak, given.is_back_weak, memory);
    assert_ok(world_exec(home, "FLUSH"), home->failure);
}

/* The draws were logged and seen, while the table that adds them up may have been derived again. */
static void compare(world *home, answers found)
{
    answers wanted = expected;
    wanted.texts[RESULT_LUCK] = wanted.texts[RESULT_DRAWN] = found.texts[RESULT_DRAWN];
    for (size_t at = 0; !home->has_failed && at < RESULT_COUNT; at++) {
        const char *ours = found.texts[at], *theirs = wanted.texts[at];
        size_t same = 0;
        while (ours[same] && ours[same] == theirs[same])
            same++;
        const size_t from = same - MIN(same, 40);
        if (ours[same] != theirs[same])
            home->has_failed =
                !error_set(&home->failure, SQLSTATE_DATA, "%s differs: %.120s, not %.120s",
                           results[at], ours + from, theirs + from);
    }
}

static bool run(uint64_t seed, conditions given, uint64_t *crashes, error *err)
{
    arena *memory = arena_new();
    world *home = world_new(seed);
    create_job(home, given, memory);
    clients all = {.writers = {writer_make(home, "orders", order_rows, 0, memory),
                               writer_make(home, "audit", extra_rows, 0, memory),
                               writer_make(home, "tips", extra_rows, 10, memory)}};
    for (size_t at = 0; at < RESULT_COUNT; at++)
        all.listeners[at] = listener_make(home, results[at]);
    all.listeners[RESULT_LEDGER].is_sound = is_balanced;
    home->step_clients = step_clients;
    home->context = &all;

    if (given.is_disturbed)
        virtual_network_set_faults(home->network, (network_faults){2000, 20000, 10, 500});
    if (given.skips_syncs)
        world_skip_syncs(home);
    home->clock.creep_us = given.creep_us;
    publish_all(home, &all, given, memory);
    home->clock.creep_us = 0;
    if (given.is_disturbed && !home->has_failed)
        world_calm(home);
    world_exec(home, "FLUSH");
    world_exec(home, "ALTER STREAM orders CLOSE WINDOWS");
    world_exec(home, "FLUSH");

    answers found;
    for (size_t at = 0; at < RESULT_COUNT; at++)
        listener_catch_up(&all.listeners[at]);
    for (size_t at = 0; at < RESULT_COUNT; at++) {
        found.texts[at] = listener_text(&all.listeners[at], memory);
        listener_end(&all.listeners[at]);
    }
    for (size_t at = 0; at < COUNT_OF(all.writers); at++)
        writer_end(&all.writers[at]);
    compare(home, found);
    const bool ok = !home->has_failed;
    *err = home->failure;
    *crashes += home->crashes;
    world_destroy(&home);
    arena_destroy(&memory);
    return ok;
}

static void an_undisturbed_dataflow_does_what_the_model_does(void **state)
{
    error err;
    assert_ok(run(0, (conditions){0}, &(uint64_t){0}, &err), err);
}

static void crashes_and_lost_messages_change_no_result(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 24);
    uint64_t crashes = 0;
    error err;
    for (uint64_t seed = first; seed < first + count; seed++)
        if (!run(seed, conditions_of(seed), &crashes, &err))
            fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, err.message);
    assert_true(crashes > 5 * count);
}

static void a_disk_that_skips_its_syncs_is_caught(void **state)
{
    const conditions reckless = {.is_disturbed = true, .skips_syncs = true};
    assert_false(run(1, reckless, &(uint64_t){0}, &(error){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_undisturbed_dataflow_does_what_the_model_does),
        cmocka_unit_test(crashes_and_lost_messages_change_no_result),
        cmocka_unit_test(a_disk_that_skips_its_syncs_is_caught),
    };
    return cmocka_run_group_tests(tests, run_model, free_model);
}
