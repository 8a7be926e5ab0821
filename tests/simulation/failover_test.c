/* Replicated partitions on four agents lose and repeat nothing while hosts crash, lose their disks,
 * pause and are cut off, and partitions move; and no owner that has been replaced answers with what
 * is out of date. WEIR_SEED picks the first seed, WEIR_SEEDS how many, and WEIR_TRACE shows what
 * the roles report.
 */
#include <inttypes.h>
#include <stdio.h>

#include "agent/replicas/shipper.h"
#include "base/partitions.h"
#include "tests/support/simulation/clients.h"

#define AGENTS 4
#define EVENTS 1500
#define ACCOUNTS 12
#define TRANSFERS 50
#define RATES 600
#define PROBE_EVERY_US (200 * MILLISECOND_US)
#define PATIENCE_US (600 * SECOND_US)
#define RESUME_WITHIN_US (5 * SECOND_US)

static const char *const job[] = {
    "CREATE STREAM events (n int, k int) WITH (replicas = 3)",
    "CREATE CTABLE accounts (id int PRIMARY KEY, balance int) WITH (agent = 'a2', replicas = 2)",
    ("CREATE CTABLE rates (id int PRIMARY KEY, n int, since date) "
     "WITH (history = true, valid_from = 'since')"),
    "CREATE STREAM shares WITH (agent = 'a2') AS SELECT n, k, 100 / (n % 97) AS share FROM events",
    "CREATE CTABLE totals WITH (agent = 'a1') AS SELECT k, count(*), sum(n) FROM shares GROUP BY 1",
    "CREATE CTABLE money WITH (agent = 'a1') AS SELECT coalesce(sum(balance), 0) FROM accounts",
    "CREATE CTABLE spans AS SELECT id, count(*), sum(n) FROM rates FOR VALID_TIME ALL GROUP BY id",
    "CREATE CTABLE trail (id int PRIMARY KEY, mark bigint) WITH (agent = 'a2')",
    "INSERT INTO trail VALUES (0, 0)",
    ("CREATE TRIGGER walk ON shares FOR EACH ROW DO $$ BEGIN "
     "UPDATE trail SET mark = (mark * 31 + NEW.n) % 1000003 WHERE id = 0; END $$"),
    "FLUSH",
};

static const char *const results[] = {"events", "money", "shares",  "totals",
                                      "spans",  "trail", "accounts"};
enum { RESULT_EVENTS, RESULT_MONEY, RESULT_COUNT = COUNT_OF(results) };

/* The linker puts this in the place of the rule that the tests are about. */
typedef enum { SOUND, WITHOUT_WAITING, WITHOUT_FENCING } build;
static build built;

// NOLINTBEGIN(bugprone-reserved-identifier)
bool __real_shipper_confirms(const shipper *self);
bool __wrap_shipper_confirms(const shipper *self);

bool __wrap_shipper_confirms(const shipper *self)
{
    return __real_shipper_confirms(self) ||
           (built != SOUND && shipper_has_lease(self) == (built == WITHOUT_WAITING));
}
// NOLINTEND(bugprone-reserved-identifier)

typedef struct scene scene;

/* Keeps asking one agent for the head of `events`, whether or not it is the owner. */
typedef struct {
    scene *home;
    channel *line;
    uint64_t acknowledged; /* when it asked */
    bool is_asking;
    int64_t ask_at_us;
} prober;

struct scene {
    world *home;
    arena *memory;
    writer writers[3];
    listener listeners[RESULT_COUNT];
    prober probers[AGENTS];
    int64_t mend_at_us[MAX_MACHINES]; /* when its cuts end, or 0 */
    int wiped;                        /* the machine whose new disk is not in the catalog yet */
    uint64_t wiped_disk_id, wipes, probes;
};

static const char *rows_of(const char *topic, arena *memory)
{
    rng chance = {1};
    buffer text = {0};
    for (int n = 0; strcmp(topic, "events") == 0 && n < EVENTS; n++)
        buffer_printf(&text, "%d, %d; ", n, (int)rng_below(&chance, 4));
    /* Each transaction rewrites all accounts, whose balances add up to 0. */
    for (int row = 0; strcmp(topic, "accounts") == 0 && row < TRANSFERS * ACCOUNTS; row += 2) {
        const int amount = (int)rng_below(&chance, 1000);
        buffer_printf(&text, "%d, %d; %d, %d; ", row % ACCOUNTS, amount, row % ACCOUNTS + 1,
                      -amount);
    }
    for (int n = 0; strcmp(topic, "rates") == 0 && n < RATES; n++)
        buffer_printf(&text, "%d, %d, %d-01-01; ", (int)rng_below(&chance, 20), n, 1200 + n);
    const char *rows = arena_strdup(memory, buffer_string(&text));
    buffer_free(&text);
    return rows;
}

static bool adds_up(const char *rows)
{
    return strcmp(rows, "0") == 0;
}

static int64_t now_us(const scene *self)
{
    return self->home->clock.steady_us;
}

static uint64_t acknowledged(const scene *self)
{
    return producer_get_totals(self->writers[0].sender).accepted;
}

static void on_probed(void *context, const reply *answer)
{
    prober *self = context;
    const msgpack_object *seq = map_find(answer->map, "seq");
    self->is_asking = false;
    self->ask_at_us = now_us(self->home) + PROBE_EVERY_US;
    self->home->probes += seq != NULL;
    if (!seq || seq->via.u64 > self->acknowledged)
        return;
    error stale;
    error_fill(&stale, SQLSTATE_DATA, "a stale read: %s has %" PRIu64 " events of %" PRIu64,
               channel_endpoint(self->line), seq->via.u64 - 1, self->acknowledged);
    world_fail(self->home->home, &stale);
}

static int64_t probe(prober *self)
{
    if (!self->is_asking && now_us(self->home) >= self->ask_at_us) {
        buffer request = {0};
        map_writer fields = request_begin(&request, "read");
        pack_uint(map_key(&fields, "topic_id"), self->home->writers[0].topic->id);
        pack_string(map_key(&fields, "from"), "now");
        pack_uint(map_key(&fields, "bytes"), 1);
        self->acknowledged = acknowledged(self->home);
        self->is_asking = true;
        channel_call(self->line, buffer_slice(&request), (call_timeouts){SECOND_US, SECOND_US},
                     on_probed, self);
        buffer_free(&request);
    }
    const int64_t deadline_us = channel_step(self->line);
    return self->is_asking ? deadline_us : self->ask_at_us;
}

static void isolate(scene *self, int victim, bool is_cut)
{
    for (int other = 0; other < self->home->machine_count; other++)
        world_cut(self->home, victim, other, is_cut);
}

static void lower(int64_t *deadline_us, int64_t other_us)
{
    *deadline_us = MIN(*deadline_us, other_us);
}

static int64_t step_clients(void *context)
{
    scene *self = context;
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t at = 0; at < COUNT_OF(self->writers); at++)
        lower(&deadline_us, writer_step(&self->writers[at]));
    for (size_t at = 0; at < RESULT_COUNT; at++)
        lower(&deadline_us, listener_step(&self->listeners[at]));
    for (size_t at = 0; at < AGENTS; at++)
        lower(&deadline_us, probe(&self->probers[at]));
    for (int at = 0; at < MAX_MACHINES; at++) {
        if (self->mend_at_us[at] && now_us(self) >= self->mend_at_us[at]) {
            isolate(self, at, false);
            self->mend_at_us[at] = 0;
        }
    }
    return deadline_us;
}

static scene *scene_new(uint64_t seed, int64_t max_pause_us)
{
    static const char *const written[] = {"events", "accounts", "rates"};
    static const uint32_t transaction_rows[] = {0, ACCOUNTS, 6};
    scene *self = NEW(scene);
    world *home = self->home = world_of(seed, AGENTS);
    error err;
    self->memory = arena_new();
    for (size_t at = 0; at < COUNT_OF(job); at++)
        assert_ok(world_exec(home, job[at]), home->failure);
    for (size_t at = 0; at < COUNT_OF(written); at++) {
        self->writers[at] = writer_make(home, written[at], rows_of(written[at], self->memory),
                                        transaction_rows[at], self->memory);
        self->writers[at].max_pause_us = max_pause_us;
    }
    for (size_t at = 0; at < RESULT_COUNT; at++)
        self->listeners[at] = listener_make(home, results[at]);
    self->listeners[RESULT_MONEY].is_sound = adds_up;
    for (size_t at = 0; at < AGENTS; at++) {
        const member *agent = &world_catalog(home)->members.items[at];
        const endpoints door = at == 0 ? agent->tcp : guest_endpoints(&agent->guest_tcp, "a1");
        self->probers[at] = (prober){.home = self};
        assert_ok(self->probers[at].line = channel_new(&home->client, door.requests, "it", &err),
                  err);
    }
    home->step_clients = step_clients;
    home->context = self;
    return self;
}

static void scene_destroy(scene **self)
{
    scene *it = *self;
    for (size_t at = 0; at < COUNT_OF(it->writers); at++)
        writer_end(&it->writers[at]);
    for (size_t at = 0; at < RESULT_COUNT; at++)
        listener_end(&it->listeners[at]);
    for (size_t at = 0; at < AGENTS; at++)
        channel_destroy(&it->probers[at].line);
    world_destroy(&it->home);
    arena_destroy(&it->memory);
    free(it);
    *self = NULL;
}

static bool has_written_all(const scene *self)
{
    for (size_t at = 0; at < COUNT_OF(self->writers); at++)
        if (!writer_is_done(&self->writers[at]))
            return false;
    return true;
}

static void run_until(scene *self, bool (*is_done)(const scene *self), const char *wish)
{
    const int64_t give_up_us = now_us(self) + PATIENCE_US;
    error stuck;
    error_fill(&stuck, SQLSTATE_UNAVAILABLE, "waited in vain until %s", wish);
    while (!self->home->has_failed && !is_done(self)) {
        world_step(self->home);
        if (now_us(self) > give_up_us)
            world_fail(self->home, &stuck);
    }
}

static const partition_entry *entry_of(const scene *self, const char *partition)
{
    const catalog *latest = world_catalog(self->home);
    return latest ? catalog_find_partition(latest, partition) : NULL;
}

static int machine_of(const char *agent)
{
    return MACHINE_A1 + agent[1] - '1';
}

static uint64_t disk_id_of(const scene *self, int agent)
{
    return world_catalog(self->home)->members.items[agent - MACHINE_A1].disk_id;
}

static bool has_copies(const scene *self, const char *partition, uint32_t count)
{
    const partition_entry *entry = entry_of(self, partition);
    return entry && partition_copies_in_sync(entry) >= count;
}

/* Nothing can help against the loss of all copies that are in sync. */
static bool can_spare_a_disk(const scene *self)
{
    return has_copies(self, "a1", 2) && has_copies(self, "a2", 2) &&
           (!self->wiped || disk_id_of(self, self->wiped) != self->wiped_disk_id);
}

static bool has_all_replicas(const scene *self)
{
    return can_spare_a_disk(self) && has_copies(self, "a1", 3) &&
           !entry_of(self, "a1")->moving_to[0] && !entry_of(self, "a2")->moving_to[0] &&
           entry_of(self, "a1")->replica_count == 2 && entry_of(self, "a2")->replica_count == 1;
}

typedef enum { KILL, WIPE, PAUSE, CUT_OFF, CUT_ONE_LINK, FAIL_MIDWAY, MOVE, FAULT_COUNT } fault;

/* Whether or not it gets through. */
static void ask_to_move(scene *self, int target)
{
    buffer request = {0};
    map_writer fields = request_begin(&request, "exec");
    pack_string(map_key(&fields, "sql"),
                arena_printf(self->memory, "ALTER PARTITION a%d MOVE TO a%d",
                             (int)rng_between(&self->home->chance, 1, 2), target));
    channel_call(self->home->door, buffer_slice(&request), (call_timeouts){SECOND_US, SECOND_US},
                 NULL, NULL);
    buffer_free(&request);
}

static void strike(scene *self, fault kind, int victim, int64_t span_us)
{
    world *home = self->home;
    machine *it = &home->machines[victim];
    if (getenv("WEIR_TRACE"))
        printf("%10.6f fault %d strikes machine %d for %.1f s\n", (double)now_us(self) / 1e6, kind,
               victim, (double)span_us / 1e6);
    const bool wipes = kind == WIPE && victim != MACHINE_BROKER && can_spare_a_disk(self);
    if (wipes) {
        self->wiped = victim;
        self->wiped_disk_id = disk_id_of(self, victim);
        self->wipes++;
    }
    if (kind == KILL || kind == WIPE)
        world_crash(home, victim, span_us, wipes);
    else if (kind == PAUSE)
        it->paused_until_us = now_us(self) + span_us;
    else if (kind == CUT_OFF)
        isolate(self, victim, true);
    else if (kind == CUT_ONE_LINK)
        world_cut(home, victim, (int)rng_below(&home->chance, home->machine_count), true);
    else if (kind == MOVE)
        ask_to_move(self, (int)rng_between(&home->chance, 1, AGENTS));
    else
        virtual_disk_stop_after(it->host.disk, rng_below(&home->chance, 60));
    if (kind == CUT_OFF || kind == CUT_ONE_LINK)
        self->mend_at_us[victim] = now_us(self) + span_us;
}

/* Half strike an owner. Many follow another at once, or at the time of its takeover. */
static void strike_until_written(scene *self)
{
    world *home = self->home;
    rng *chance = &home->chance;
    virtual_network_set_faults(home->network, (network_faults){2000, 20000, 10, 200});
    home->max_downtime_us = 4 * SECOND_US;
    for (int count = 0; count < 40 && !home->has_failed && !has_written_all(self); count++) {
        const partition_entry *entry = entry_of(self, rng_chance(chance, 60) ? "a1" : "a2");
        const int victim = entry && rng_chance(chance, 50)
                               ? machine_of(entry->agent)
                               : (int)rng_below(chance, home->machine_count);
        const fault kind = (fault)rng_below(chance, FAULT_COUNT);
        strike(self, kind, victim, rng_between(chance, 0, 7 * SECOND_US));
        const int64_t longest_us = rng_chance(chance, 50) ? 3 * SECOND_US : 8 * SECOND_US;
        world_run_for(home, rng_between(chance, 0, longest_us));
    }
}

static const char *expected[RESULT_COUNT];
static arena *lasting;

/* Also takes down what is expected, the first time. */
static bool ends_well(scene *self)
{
    world *home = self->home;
    run_until(self, has_written_all, "all was written");
    world_run_for(home, 8 * SECOND_US);
    home->max_downtime_us = 0;
    if (!home->has_failed)
        world_calm(home);
    run_until(self, has_all_replicas, "all replicas were back");
    world_exec(home, "FLUSH");
    listener_catch_up(&self->listeners[0]);
    for (size_t at = 0; at < RESULT_COUNT && !home->has_failed; at++) {
        const char *found = listener_text(&self->listeners[at], self->memory);
        expected[at] = expected[at] ? expected[at] : arena_strdup(lasting, found);
        if (strcmp(found, expected[at]) != 0)
            home->has_failed =
                !error_set(&home->failure, SQLSTATE_DATA, "%s differs: %.250s, not %.250s",
                           results[at], found, expected[at]);
    }
    return !home->has_failed;
}

static int run_calm(void **state)
{
    lasting = arena_new();
    scene *self = scene_new(0, 0);
    assert_ok(ends_well(self), self->home->failure);
    assert_string_equal(expected[RESULT_EVENTS], rows_of("events", lasting));
    for (size_t at = 0; at < RESULT_COUNT; at++)
        assert_string_not_equal(expected[at], "");
    scene_destroy(&self);
    return 0;
}

static int free_calm(void **state)
{
    arena_destroy(&lasting);
    return 0;
}

static int build_soundly(void **state)
{
    built = SOUND;
    return 0;
}

static void lost_hosts_and_disks_change_no_result(void **state)
{
    const uint64_t first = world_setting("WEIR_SEED", 1), count = world_setting("WEIR_SEEDS", 8);
    uint64_t takeovers = 0, wipes = 0, probes = 0;
    for (uint64_t seed = first; seed < first + count; seed++) {
        scene *self = scene_new(seed, SECOND_US);
        strike_until_written(self);
        if (!ends_well(self))
            fail_test("WEIR_SEED=%" PRIu64 ": %s", seed, self->home->failure.message);
        takeovers += entry_of(self, "a1")->epoch + entry_of(self, "a2")->epoch - 2;
        wipes += self->wipes;
        probes += self->probes;
        scene_destroy(&self);
    }
    assert_true(count < 8 || (takeovers > count && wipes > 0 && probes > 30 * count));
}

static void assert_caught(build broken)
{
    bool is_caught = false;
    for (uint64_t seed = 1; seed <= 40 && !is_caught; seed++) {
        built = SOUND;
        scene *self = scene_new(seed, SECOND_US);
        built = broken;
        strike_until_written(self);
        is_caught = self->home->has_failed;
        if (is_caught)
            print_message("seed %" PRIu64 ": %.150s\n", seed, self->home->failure.message);
        scene_destroy(&self);
    }
    assert_true(is_caught);
}

static void an_owner_that_does_not_wait_for_its_replicas_is_caught(void **state)
{
    assert_caught(WITHOUT_WAITING);
}

static void an_owner_that_goes_on_when_it_is_fenced_is_caught(void **state)
{
    assert_caught(WITHOUT_FENCING);
}

/* Until an event that is sent from now on has been acknowledged. */
static int64_t time_to_write(scene *self)
{
    const int64_t start_us = now_us(self);
    const uint64_t sent = producer_get_totals(self->writers[0].sender).submitted;
    while (acknowledged(self) <= sent && now_us(self) < start_us + MINUTE_US &&
           !self->home->has_failed)
        world_step(self->home);
    return now_us(self) - start_us;
}

static void writes_resume_within_five_seconds_of_losing_the_owner_or_a_replica(void **state)
{
    for (fault kind = KILL; kind <= CUT_OFF; kind++) {
        for (int is_owner = 0; is_owner < 2; is_owner++) {
            scene *self = scene_new(kind, 200 * MILLISECOND_US);
            world_run_for(self->home, SECOND_US);
            const partition_entry *entry = entry_of(self, "a1");
            ASSERT(entry);
            strike(self, kind, machine_of(is_owner ? entry->agent : entry->replicas[0].agent),
                   6 * SECOND_US);
            assert_in_range(time_to_write(self), SECOND_US, RESUME_WITHIN_US);
            assert_int_equal(entry_of(self, "a1")->epoch, 1 + is_owner);
            assert_ok(ends_well(self), self->home->failure);
            scene_destroy(&self);
        }
    }
}

static bool has_second_owner(const scene *self)
{
    return entry_of(self, "a1")->epoch > 1;
}

static void the_last_copy_takes_over_when_the_first_heir_is_lost_too(void **state)
{
    for (int64_t delay_us = 0; delay_us < 12 * MILLISECOND_US; delay_us += 3 * MILLISECOND_US) {
        scene *self = scene_new((uint64_t)delay_us, 200 * MILLISECOND_US);
        virtual_network_set_faults(self->home->network, (network_faults){.max_delay_us = 2000});
        world_run_for(self->home, SECOND_US);
        world_crash(self->home, MACHINE_A1, 15 * SECOND_US, true);
        run_until(self, has_second_owner, "a replica took over");
        world_run_for(self->home, delay_us);
        const partition_entry *entry = entry_of(self, "a1");
        ASSERT(entry);
        world_crash(self->home, machine_of(entry->agent), 15 * SECOND_US, false);
        assert_in_range(time_to_write(self), 0, RESUME_WITHIN_US);
        assert_ok(ends_well(self), self->home->failure);
        scene_destroy(&self);
    }
}

static void without_the_broker_events_flow_and_agents_restart(void **state)
{
    scene *self = scene_new(1, 200 * MILLISECOND_US);
    world_crash(self->home, MACHINE_BROKER, DAY_US, false);
    for (int victim = MACHINE_A1; victim <= MACHINE_A4; victim++) {
        world_run_for(self->home, SECOND_US / 2);
        world_crash(self->home, victim, SECOND_US / 2, false);
    }
    run_until(self, has_written_all, "all was written");
    assert_ok(world_exec(self->home, "SELECT count(*) FROM totals, accounts"), self->home->failure);
    assert_null(self->home->machines[MACHINE_BROKER].broker);
    assert_ok(ends_well(self), self->home->failure);
    scene_destroy(&self);
}

static void nothing_is_acknowledged_on_one_disk(void **state)
{
    scene *self = scene_new(1, 200 * MILLISECOND_US);
    world_run_for(self->home, SECOND_US);
    for (int victim = MACHINE_A2; victim <= MACHINE_A4; victim++)
        world_crash(self->home, victim, 20 * SECOND_US, false);
    world_run_for(self->home, 100 * MILLISECOND_US);
    const uint64_t before = acknowledged(self);
    world_run_for(self->home, 19 * SECOND_US);
    assert_int_equal(acknowledged(self), before);
    assert_non_null(
        strstr(producer_last_trouble(self->writers[0].sender)->message, "waits for its replica"));
    assert_ok(ends_well(self), self->home->failure);
    scene_destroy(&self);
}

static void an_owner_that_reaches_the_broker_but_no_replica_hands_over(void **state)
{
    scene *self = scene_new(1, 200 * MILLISECOND_US);
    strike(self, CUT_OFF, MACHINE_A1, 10 * SECOND_US);
    world_cut(self->home, MACHINE_A1, MACHINE_BROKER, false);
    assert_in_range(time_to_write(self), SECOND_US, RESUME_WITHIN_US);
    assert_ok(ends_well(self), self->home->failure);
    scene_destroy(&self);
}

static bool has_replica(const scene *self, const char *partition, const char *agent)
{
    const partition_entry *entry = entry_of(self, partition);
    return entry && partition_find_replica(entry, agent);
}

/* Both reach the broker, so neither lease ends. */
static void a_replica_that_only_the_owner_cannot_reach_is_replaced(void **state)
{
    scene *self = scene_new(1, 0);
    world *home = self->home;
    assert_true(has_replica(self, "a1", "a2") && has_replica(self, "a2", "a1"));
    world_cut(home, MACHINE_A1, MACHINE_A2, true);
    /* Of the two partitions, only that with two copies cannot go on meanwhile. */
    world_run_for(home, 15 * SECOND_US);
    assert_true(has_copies(self, "a2", 2) && !has_replica(self, "a2", "a1"));
    assert_true(has_replica(self, "a1", "a2"));
    world_run_for(home, MINUTE_US);
    assert_true(has_copies(self, "a1", 3) && !has_replica(self, "a1", "a2"));
    assert_ok(!home->has_failed, home->failure);
    scene_destroy(&self);
}

static disk_file *(*open_freely)(disk *self, const char *path, disk_mode mode, error *err);

static disk_file *open_on_full_disk(disk *self, const char *path, disk_mode mode, error *err)
{
    if (mode != DISK_CREATE)
        return open_freely(self, path, mode, err);
    error_fill(err, SQLSTATE_DISK_FULL, "no room for %s", path);
    return NULL;
}

/* Its agent goes on joining, and never hears that it is the owner. */
static void an_heir_that_cannot_store_the_catalog_is_passed_over(void **state)
{
    scene *self = scene_new(1, 200 * MILLISECOND_US);
    world *home = self->home;
    disk *storage = home->machines[MACHINE_A2].host.disk;
    open_freely = storage->open;
    storage->open = open_on_full_disk;
    world_crash(home, MACHINE_A1, DAY_US, false);
    assert_in_range(time_to_write(self), SECOND_US, 3 * RESUME_WITHIN_US);
    assert_int_equal(entry_of(self, "a1")->epoch, 3);
    assert_ok(!home->has_failed, home->failure);
    scene_destroy(&self);
}

/* An idle owner that has lost the broker first is still answering when the heir is named. */
static void an_heir_waits_for_the_lease_of_an_owner_that_it_has_just_heard(void **state)
{
    scene *self = scene_new(1, 0);
    world *home = self->home;
    for (size_t at = 0; at < COUNT_OF(self->writers); at++)
        self->writers[at].next_at_us = DEADLINE_NEVER;
    world_cut(home, MACHINE_A1, MACHINE_BROKER, true);
    world_run_for(home, 2 * SECOND_US);
    strike(self, CUT_OFF, MACHINE_A1, 10 * SECOND_US);
    run_until(self, has_second_owner, "a replica took over");
    error err;
    assert_ok(producer_redirect(self->writers[0].sender, entry_of(self, "a1")->tcp.requests, &err),
              err);
    /* In turn, since a write that reached the old owner would keep it from answering. */
    for (size_t at = 0; at < COUNT_OF(self->writers); at++) {
        self->writers[at].next_at_us = DEADLINE_NOW;
        world_run_for(home, 2 * SECOND_US);
    }
    assert_ok(ends_well(self), home->failure);
    scene_destroy(&self);
}

static void a_takeover_is_reported_as_a_gap_in_a_stream_that_is_not_durable(void **state)
{
    scene *self = scene_new(1, 0);
    world *home = self->home;
    assert_ok(world_exec(home, "CREATE STREAM loose (n int) WITH (durability = 'none')") &&
                  world_exec(home, "INSERT INTO loose VALUES (1)"),
              home->failure);
    const listener other = listener_make(home, "loose");
    listener_end(&self->listeners[RESULT_EVENTS]);
    self->listeners[RESULT_EVENTS] = other;
    world_run_for(home, SECOND_US);
    world_crash(home, MACHINE_A1, MINUTE_US, false);
    world_run_for(home, RESUME_WITHIN_US);
    assert_fails(!home->has_failed, home->failure, SQLSTATE_GAP, "events may be lost");
    scene_destroy(&self);
}

static clock_source *true_clock;

static int64_t fast_wall_us(clock_source *self)
{
    return clock_wall_us(true_clock) + MINUTE_US;
}

static int64_t true_steady_us(clock_source *self)
{
    return clock_steady_us(true_clock);
}

static uint64_t true_random(clock_source *self)
{
    return clock_random(true_clock);
}

/* Only the heartbeats of an idle owner tell of its time, and they are not in its log. */
static void an_heir_with_a_slower_clock_commits_nothing_before_the_last_heartbeat(void **state)
{
    static clock_source fast_clock = {fast_wall_us, true_steady_us, true_random};
    scene *self = scene_new(1, 0);
    world *home = self->home;
    run_until(self, has_written_all, "all was written");
    true_clock = &home->clock.source;
    home->machines[MACHINE_A1].host.clock = &fast_clock;
    world_crash(home, MACHINE_A1, 0, false);
    world_run_for(home, 10 * SECOND_US);
    const writer one_more = writer_make(home, "events", "1, 1", 0, self->memory);
    writer_end(&self->writers[0]);
    self->writers[0] = one_more;
    world_crash(home, MACHINE_A1, MINUTE_US, false);
    world_run_for(home, SECOND_US);
    const int64_t promised_us = subscriber_complete_until(self->listeners[RESULT_EVENTS].source);
    assert_true(promised_us > clock_wall_us(true_clock));

    run_until(self, has_written_all, "all was written");
    assert_true(has_second_owner(self));
    assert_true(producer_get_totals(self->writers[0].sender).commit_time_us > promised_us);
    scene_destroy(&self);
}

static void a_broker_that_was_away_moves_nothing(void **state)
{
    for (fault kind = KILL; kind <= CUT_OFF; kind++) {
        scene *self = scene_new(kind, 200 * MILLISECOND_US);
        virtual_network_set_faults(self->home->network, (network_faults){.max_join_us = 900000});
        strike(self, kind, MACHINE_BROKER, 6 * SECOND_US);
        world_run_for(self->home, 12 * SECOND_US);
        assert_ok(!self->home->has_failed, self->home->failure);
        assert_int_equal(entry_of(self, "a1")->epoch + entry_of(self, "a2")->epoch, 2);
        scene_destroy(&self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_resume_within_five_seconds_of_losing_the_owner_or_a_replica),
        cmocka_unit_test(the_last_copy_takes_over_when_the_first_heir_is_lost_too),
        cmocka_unit_test(without_the_broker_events_flow_and_agents_restart),
        cmocka_unit_test(nothing_is_acknowledged_on_one_disk),
        cmocka_unit_test(an_owner_that_reaches_the_broker_but_no_replica_hands_over),
        cmocka_unit_test(a_replica_that_only_the_owner_cannot_reach_is_replaced),
        cmocka_unit_test(an_heir_that_cannot_store_the_catalog_is_passed_over),
        cmocka_unit_test(an_heir_waits_for_the_lease_of_an_owner_that_it_has_just_heard),
        cmocka_unit_test(a_takeover_is_reported_as_a_gap_in_a_stream_that_is_not_durable),
        cmocka_unit_test(an_heir_with_a_slower_clock_commits_nothing_before_the_last_heartbeat),
        cmocka_unit_test(a_broker_that_was_away_moves_nothing),
        cmocka_unit_test(lost_hosts_and_disks_change_no_result),
        cmocka_unit_test_teardown(an_owner_that_does_not_wait_for_its_replicas_is_caught,
                                  build_soundly),
        cmocka_unit_test_teardown(an_owner_that_goes_on_when_it_is_fenced_is_caught, build_soundly),
    };
    return cmocka_run_group_tests(tests, run_calm, free_calm);
}
