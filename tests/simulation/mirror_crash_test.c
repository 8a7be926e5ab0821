/* A source's transactions show whole or not at all, on both agents, and none is lost, whatever
 * crashes. Many are larger than the simulated agents keep in memory. WEIR_SEED picks the first
 * seed, and WEIR_SEEDS how many. */
#include <inttypes.h>

#include "tests/support/base/rows.h"
#include "tests/support/simulation/clients.h"
#include "tests/support/simulation/source.h"

#define TRANSACTIONS 60
#define KEYS 400
#define MAX_CALM_US (150 * MILLISECOND_US)
#define MAX_PAUSE_US (100 * MILLISECOND_US)
#define AUDIT_PERIOD_US (30 * MILLISECOND_US)

/* Every transaction leaves the amounts of the two mirrors adding up to 0. */
#define TOTAL                                                                                      \
    "coalesce(sum(amount), 0) AS total FROM "                                                      \
    "(SELECT amount FROM debits UNION ALL SELECT amount FROM credits) AS entries"

static const char *const job[] = {
    "CREATE CTABLE here WITH (agent = 'a1') AS SELECT " TOTAL,
    "CREATE CTABLE there WITH (agent = 'a2') AS SELECT " TOTAL,
    "CREATE CTABLE seen WITH (agent = 'a2') AS SELECT count(*), sum(n) FROM ledger",
    "CREATE CTABLE audit (total bigint PRIMARY KEY) WITH (agent = 'a2')",
};

/* This runs on a2, and fetches both mirrors from a1. */
static const char audit[] = "UPSERT INTO audit SELECT " TOTAL;

static const char *const results[] = {"here", "there", "audit", "seen", "debits", "credits"};
enum { RESULT_TOTALS = 3, RESULT_SEEN = 3, RESULT_COUNT = COUNT_OF(results) };

typedef struct {
    world *home;
    connector shop;
    const relation *debits, *credits, *ledger;
    listener listeners[RESULT_COUNT];
    channel *auditor;
    bool is_auditing, is_disturbed;
    int64_t next_audit_us, next_fault_us;
    arena *memory;
} scene;

static bool adds_up(const char *rows)
{
    return strcmp(rows, "0") == 0 || !*rows;
}

static void on_audit(void *context, const reply *answer)
{
    scene *self = context;
    self->is_auditing = false;
    self->next_audit_us = self->home->clock.steady_us + AUDIT_PERIOD_US;
}

static int64_t step_auditor(scene *self)
{
    if (!self->is_auditing && self->home->clock.steady_us >= self->next_audit_us) {
        buffer request = {0};
        map_writer fields = request_begin(&request, "exec");
        pack_string(map_key(&fields, "sql"), audit);
        channel_call(self->auditor, buffer_slice(&request), (call_timeouts){SECOND_US, SECOND_US},
                     on_audit, self);
        self->is_auditing = true;
        buffer_free(&request);
    }
    const int64_t deadline_us = channel_step(self->auditor);
    return self->is_auditing ? deadline_us : MIN(deadline_us, self->next_audit_us);
}

static int64_t step_clients(void *context)
{
    scene *self = context;
    world *home = self->home;
    if (self->is_disturbed && home->clock.steady_us >= self->next_fault_us) {
        world_disturb(home);
        self->next_fault_us =
            home->clock.steady_us + rng_between(&home->chance, 0, 2 * MAX_CALM_US);
        return DEADLINE_NOW;
    }
    int64_t deadline_us = step_auditor(self);
    for (size_t at = 0; at < RESULT_COUNT; at++) {
        const int64_t next_us = listener_step(&self->listeners[at]);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

/* The same rows for both mirrors, but for the sign of their amounts. */
static bool write_entries(scene *self, mirror_writer *writer, const relation *mirror, int number,
                          int direction, error *err)
{
    rng chance = {(uint64_t)number};
    const bool replaces = rng_chance(&chance, 10);
    bool ok = !replaces || mirror_replace(writer, mirror, TIME_MAX, false, err);
    for (int64_t steps = rng_between(&chance, 0, 4); ok && steps > 0; steps--) {
        buffer text = {0};
        for (int64_t left = rng_between(&chance, 1, rng_chance(&chance, 40) ? 150 : 3); left > 0;
             left--) {
            const char *sign_text = rng_chance(&chance, 20) ? "- " : "";
            const int key = (int)rng_below(&chance, KEYS), amount = (int)rng_below(&chance, 1000);
            buffer_printf(&text, "%s%d, %d, written by transaction %d; ", sign_text, key,
                          direction * amount, number);
        }
        const batch *rows = batch_from_text(&mirror->schema, buffer_string(&text), self->memory);
        ok = mirror_write(writer, mirror, rows, NULL, NULL, err);
        buffer_free(&text);
    }
    return ok;
}

static bool write_transaction(scene *self, mirror_writer *writer, int number, error *err)
{
    const char *text = arena_printf(self->memory, "%d", number);
    bool ok =
        write_entries(self, writer, self->debits, number, -1, err) &&
        mirror_write(writer, self->ledger,
                     batch_from_text(&self->ledger->schema, text, self->memory), NULL, NULL, err) &&
        write_entries(self, writer, self->credits, number, 1, err);
    VECTOR_EACH (mirror, self->shop.mirrors)
        ok = ok &&
             mirror_set_standing(writer, *mirror, (mirror_standing){MIRROR_LIVE, NULL, text}, err);
    return ok && mirror_commit(writer, slice_of(text), TIME_MAX, err);
}

static int number_of(slice position, arena *memory)
{
    return (int)strtol(arena_strndup(memory, position.data, position.size), NULL, 10);
}

static bool pause_a_little(scene *self)
{
    world *home = self->home;
    const int64_t until_us = home->clock.steady_us + rng_between(&home->chance, 0, MAX_PAUSE_US);
    while (!home->has_failed && home->clock.steady_us < until_us)
        world_step(home);
    return !home->has_failed;
}

static void write_all(scene *self)
{
    for (int acknowledged = 0; acknowledged < TRANSACTIONS;) {
        mirror_writer *writer = source_connect(&self->shop);
        int number = number_of(mirror_writer_start(writer), self->memory);
        assert_true(number >= acknowledged);
        assert_int_equal(number_of(slice_of(mirror_writer_standing(writer, self->ledger->id).memo),
                                   self->memory),
                         number);
        error err;
        bool ok = true;
        while (ok && number < TRANSACTIONS)
            ok = write_transaction(self, writer, ++number, &err) &&
                 (rng_chance(&self->home->chance, 50) || pause_a_little(self));
        source_settle(&self->shop, writer, &err);
        slice durable;
        mirror_writer_durable(writer, &durable, &err);
        acknowledged = durable.size ? number_of(durable, self->memory) : 0;
        mirror_writer_destroy(&writer);
        if (self->home->has_failed)
            return;
    }
}

static void set_up(scene *self)
{
    static const char columns[] = "id int, amount int, note text";
    world *home = self->home;
    error err;
    self->shop = source_make(home);
    self->debits = source_define_mirror(&self->shop, "debits", columns, "id");
    self->credits = source_define_mirror(&self->shop, "credits", columns, "id");
    self->ledger = source_define_mirror(&self->shop, "ledger", "n int", "n");
    for (size_t at = 0; at < COUNT_OF(job); at++)
        assert_ok(world_exec(home, job[at]), home->failure);
    for (size_t at = 0; at < RESULT_COUNT; at++) {
        self->listeners[at] = listener_make(home, results[at]);
        self->listeners[at].is_sound = at < RESULT_TOTALS ? adds_up : NULL;
    }
    self->auditor = channel_new(&home->client, world_endpoints("a2").requests, "agent a2", &err);
    assert_ok(self->auditor, err);
    home->step_clients = step_clients;
    home->context = self;
}

/* Returns the number of crashes. */
static uint64_t run(uint64_t seed, bool is_disturbed, const char **texts, arena *memory)
{
    scene it = {.home = world_new(seed), .memory = memory};
    world *home = it.home;
    set_up(&it);
    it.is_disturbed = is_disturbed;
    if (is_disturbed)
        virtual_network_set_faults(home->network, (network_faults){2000, 20000, 10, 500});
    write_all(&it);
    it.is_disturbed = false;
    if (!home->has_failed)
        world_calm(home);
    for (size_t at = 0; at < RESULT_COUNT; at++)
        listener_catch_up(&it.listeners[at]);
    if (home->has_failed)
        fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, home->failure.message);

    for (size_t at = 0; at < RESULT_COUNT; at++) {
        texts[at] = listener_text(&it.listeners[at], memory);
        listener_end(&it.listeners[at]);
    }
    const uint64_t crashes = home->crashes;
    channel_destroy(&it.auditor);
    source_end(&it.shop);
    world_destroy(&home);
    return crashes;
}

static void transactions_stay_whole_and_none_is_lost_through_crashes(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 12);
    arena *memory = arena_new();
    const char *expected[RESULT_COUNT], *found[RESULT_COUNT];
    run(0, false, expected, memory);
    for (size_t at = 0; at < RESULT_TOTALS; at++)
        assert_string_equal(expected[at], "0");
    assert_string_equal(expected[RESULT_SEEN], "60, 1830");

    uint64_t crashes = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        crashes += run(seed, true, found, memory);
        for (size_t at = 0; at < RESULT_COUNT; at++)
            if (strcmp(found[at], expected[at]) != 0)
                fail_test("WEIR_SEED=%" PRIu64 ": %s differs", seed, results[at]);
    }
    assert_true(crashes > 5 * count);
    arena_destroy(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transactions_stay_whole_and_none_is_lost_through_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
