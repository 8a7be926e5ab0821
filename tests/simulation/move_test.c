/* Where partitions end up, and what statements meet on the way, with faults at exact moments. */
#include <stdio.h>

#include "base/partitions.h"
#include "tests/support/simulation/world.h"

#define PATIENCE_US (120 * SECOND_US)
#define FOR_GOOD_US (3600 * SECOND_US)

/* Inserts one key after another through a1, and tries none again. */
typedef struct {
    world *home;
    bool is_waiting, is_paused;
    int acknowledged;
} inserter;

static void on_insert(void *context, const reply *answer)
{
    inserter *self = context;
    self->is_waiting = false;
    if (answer->failure)
        world_fail(self->home, answer->failure);
    else
        self->acknowledged++;
}

static int64_t step_inserter(void *context)
{
    inserter *self = context;
    if (self->is_waiting || self->is_paused)
        return DEADLINE_NEVER;
    char sql[64];
    snprintf(sql, sizeof sql, "INSERT INTO t VALUES (%d)", self->acknowledged);
    buffer request = {0};
    map_writer fields = request_begin(&request, "exec");
    pack_string(map_key(&fields, "sql"), sql);
    channel_call(self->home->door, buffer_slice(&request), (call_timeouts){SECOND_US, 0}, on_insert,
                 self);
    buffer_free(&request);
    self->is_waiting = true;
    return DEADLINE_NOW;
}

static void run(world *home, const char *sql)
{
    assert_ok(world_exec(home, sql), home->failure);
}

static world *world_with_table(uint64_t seed, int agents)
{
    world *home = world_of(seed, agents);
    virtual_network_set_faults(home->network, (network_faults){.max_delay_us = 2000});
    run(home, "CREATE CTABLE t (k int PRIMARY KEY) WITH (agent = 'a2')");
    return home;
}

static const partition_entry *entry_of(const world *home, const char *name)
{
    return catalog_find_partition(world_catalog(home), name);
}

#define RUN_UNTIL(home, condition)                                                                 \
    for (const int64_t give_up_us = (home)->clock.steady_us + PATIENCE_US; !(condition);) {        \
        world_step(home);                                                                          \
        assert_ok(!(home)->has_failed, (home)->failure);                                           \
        assert_true((home)->clock.steady_us < give_up_us);                                         \
    }

static bool is_settled(const world *home)
{
    const catalog *cluster = world_catalog(home);
    VECTOR_EACH (entry, cluster->partitions) {
        const uint32_t wanted = partition_wanted_copies(cluster, entry);
        if (entry->moving_to[0] || catalog_find_member(cluster, entry->agent)->is_draining ||
            entry->replica_count + 1 != wanted || partition_copies_in_sync(entry) != wanted)
            return false;
    }
    return true;
}

static void expect_rows(world *home, int count)
{
    char sql[128];
    snprintf(sql, sizeof sql, "SELECT 1 / (count(*) = %d)::int FROM t", count);
    run(home, sql);
}

static void finish(inserter *client)
{
    client->is_paused = true;
    RUN_UNTIL(client->home, !client->is_waiting);
    expect_rows(client->home, client->acknowledged);
    world_destroy(&client->home);
}

static void move_to_and_fro(uint64_t seed)
{
    inserter client = {.home = world_with_table(seed, 3)};
    world *home = client.home;
    home->step_clients = step_inserter;
    home->context = &client;
    for (uint64_t round = 0; round < 4; round++) {
        const int before = client.acknowledged;
        run(home, round % 2 ? "ALTER PARTITION a2 MOVE TO a2" : "ALTER PARTITION a2 MOVE TO a3");
        RUN_UNTIL(home, is_settled(home) && client.acknowledged > before);
        assert_int_equal(entry_of(home, "a2")->epoch, 2 + round);
    }
    finish(&client);
}

static void statements_get_no_error_while_their_partition_moves_to_and_fro(void **state)
{
    for (uint64_t seed = 1; seed <= world_setting("WEIR_SEEDS", 8); seed++)
        move_to_and_fro(seed);
}

static void owner_serves_on_if_the_broker_dies_just_before_the_handover(void **state)
{
    inserter client = {.home = world_with_table(1, 3)};
    world *home = client.home;
    home->step_clients = step_inserter;
    home->context = &client;
    run(home, "ALTER PARTITION a2 MOVE TO a3");
    RUN_UNTIL(home, partition_copies_in_sync(entry_of(home, "a2")) == 2);
    world_crash(home, MACHINE_BROKER, FOR_GOOD_US, false);
    const int before = client.acknowledged;
    RUN_UNTIL(home, client.acknowledged > before + 50);
    assert_string_equal(entry_of(home, "a2")->agent, "a2");
    finish(&client);
}

static void old_owner_takes_over_again_if_the_heir_loses_its_disk_at_the_handover(void **state)
{
    world *home = world_with_table(1, 3);
    run(home, "INSERT INTO t VALUES (1), (2), (3)");
    run(home, "ALTER PARTITION a2 MOVE TO a3");
    RUN_UNTIL(home, entry_of(home, "a2")->epoch == 2);
    world_crash(home, MACHINE_A3, FOR_GOOD_US, true);
    RUN_UNTIL(home, is_settled(home));
    assert_string_equal(entry_of(home, "a2")->agent, "a2");
    expect_rows(home, 3);
    world_destroy(&home);
}

static int count_owned(const world *home, const char *agent, const char *like)
{
    int count = 0;
    VECTOR_EACH (entry, world_catalog(home)->partitions)
        count += strcmp(entry->agent, agent) == 0 && partitions_are_alike(entry->name, like);
    return count;
}

static void rebalance_evens_out_each_count_and_brings_the_pinned_home(void **state)
{
    world *home = world_of(1, 3);
    run(home, "CREATE CTABLE pinned (k int PRIMARY KEY) WITH (shards = 2, agent = 'a3')");
    run(home, "ALTER AGENT a3 DRAIN");
    run(home, "CREATE CTABLE six (k int PRIMARY KEY) WITH (shards = 6)");
    run(home, "CREATE CTABLE three (k int PRIMARY KEY) WITH (shards = 3)");
    RUN_UNTIL(home, is_settled(home));
    assert_int_equal(count_owned(home, entry_of(home, "a3")->agent, "a3-shard-0-of-2"), 2);

    run(home, "ALTER AGENT a3 RESUME");
    run(home, "REBALANCE");
    RUN_UNTIL(home, is_settled(home));
    VECTOR_EACH (agent, world_catalog(home)->members) {
        assert_string_equal(entry_of(home, agent->name)->agent, agent->name);
        assert_int_equal(count_owned(home, agent->name, "shard-0-of-6"), 2);
        assert_int_equal(count_owned(home, agent->name, "shard-0-of-3"), 1);
    }
    assert_int_equal(count_owned(home, "a3", "a3-shard-0-of-2"), 2);
    world_destroy(&home);
}

static bool has_copies(const world *home, const char *agent)
{
    VECTOR_EACH (entry, world_catalog(home)->partitions)
        if (partition_find_replica(entry, agent))
            return true;
    return false;
}

static void drain_never_leaves_fewer_copies_in_sync_than_were_asked_for(void **state)
{
    world *home = world_of(1, 4);
    run(home, "CREATE CTABLE t (k int PRIMARY KEY) WITH (shards = 4, replicas = 3)");
    run(home, "INSERT INTO t SELECT generate_series(1, 40)");
    RUN_UNTIL(home, is_settled(home));
    run(home, "ALTER AGENT a2 DRAIN");
    const int64_t give_up_us = home->clock.steady_us + PATIENCE_US;
    while (!is_settled(home) || has_copies(home, "a2")) {
        VECTOR_EACH (entry, world_catalog(home)->partitions)
            assert_true(partition_copies_in_sync(entry) >=
                        partition_wanted_copies(world_catalog(home), entry));
        world_step(home);
        assert_true(home->clock.steady_us < give_up_us);
    }
    world_crash(home, MACHINE_A2, FOR_GOOD_US, true);
    run(home, "DROP AGENT a2");
    expect_rows(home, 40);
    world_destroy(&home);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statements_get_no_error_while_their_partition_moves_to_and_fro),
        cmocka_unit_test(owner_serves_on_if_the_broker_dies_just_before_the_handover),
        cmocka_unit_test(old_owner_takes_over_again_if_the_heir_loses_its_disk_at_the_handover),
        cmocka_unit_test(rebalance_evens_out_each_count_and_brings_the_pinned_home),
        cmocka_unit_test(drain_never_leaves_fewer_copies_in_sync_than_were_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
