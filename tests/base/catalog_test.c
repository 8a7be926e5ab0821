#include "base/catalog.h"

#include "base/partitions.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

static void copy_keeps_what_the_original_drops(void **state)
{
    catalog *original = catalog_new();
    catalog_put(original, relation_from_text(102, "stops", "id int", "id"));
    catalog_put(original, relation_from_text(101, "trades", "id int", NULL));
    catalog *copy = catalog_copy(original);
    catalog_remove(original, 101);
    assert_null(catalog_find(original, "trades"));
    catalog_destroy(&original);
    assert_string_equal(catalog_find_id(copy, 101)->name, "trades");
    error err;
    assert_fails(catalog_require(copy, "tardes", &err), err, SQLSTATE_NO_RELATION,
                 "mean \"trades\"");
    assert_null(catalog_require(copy, "buses", &err));
    assert_null(strstr(err.message, "mean"));
    catalog_destroy(&copy);
}

static void each_member_gets_one_stream_of_rejected_rows(void **state)
{
    catalog *cluster = catalog_new();
    catalog_put_member(cluster, &(member){.name = "a1"});
    catalog_put_member(cluster, &(member){.name = "a2"});
    catalog_put_member(cluster, &(member){.name = "a2", .pid = 7});
    assert_string_equal(catalog_find(cluster, "weir.rejected")->partition, "a1");
    assert_int_equal(catalog_find_member(cluster, "a2")->pid, 7);
    const partition_entry *second = catalog_find_partition(cluster, "a2");
    assert_string_equal(catalog_find_id(cluster, second->rejected_id)->name, "weir.rejected_a2");
    assert_int_equal(cluster->next_id, TOPIC_FIRST_FREE + 1);
    catalog_destroy(&cluster);
}

static catalog *cluster_of_three(void)
{
    catalog *cluster = catalog_new();
    catalog_put_member(cluster, &(member){.name = "a1"});
    catalog_put_member(cluster, &(member){.name = "a2", .guest_tcp = {"tcp://b:5", "tcp://b:6"}});
    catalog_put_member(cluster, &(member){.name = "a3"});
    return cluster;
}

static const char *owner_of_shard(catalog *cluster, uint32_t shard, uint32_t count,
                                  const char *pinned)
{
    error err;
    const char *name = catalog_shard_partition(cluster, shard, count, pinned, &err);
    assert_ok(name, err);
    assert_true(partition_name_is_shard(name));
    return catalog_find_partition(cluster, name)->agent;
}

static void shards_spread_over_the_agents_that_are_not_draining(void **state)
{
    catalog *cluster = cluster_of_three();
    cluster->members.items[0].is_draining = true;
    const char *const expected[] = {"a2", "a3", "a2", "a3"};
    for (uint32_t round = 0; round < 2; round++)
        for (uint32_t shard = 0; shard < 4; shard++)
            assert_string_equal(owner_of_shard(cluster, shard, 4, NULL), expected[shard]);
    assert_int_equal(cluster->partitions.count, 7);
    assert_string_equal(owner_of_shard(cluster, 0, 4, "a3"), "a3");
    assert_string_equal(catalog_find_partition(cluster, "shard-2-of-4")->tcp.requests,
                        "tcp://b:5#shard-2-of-4");
    assert_false(partition_name_is_shard("myshard-1-of-2") ||
                 partition_name_is_shard("shard-1-of-"));
    catalog_destroy(&cluster);
}

static void shards_partition_goes_with_its_last_relation(void **state)
{
    catalog *cluster = cluster_of_three();
    owner_of_shard(cluster, 0, 2, NULL);
    owner_of_shard(cluster, 1, 2, NULL);
    relation *table = relation_from_text(cluster->next_id++, "t", "id int", "id");
    table->partition = "shard-1-of-2";
    catalog_put(cluster, table);
    catalog_drop_empty_partitions(cluster);
    assert_int_equal(cluster->partitions.count, 4);
    assert_null(catalog_find(cluster, "weir.rejected_shard-0-of-2"));
    assert_non_null(catalog_find(cluster, "weir.rejected_shard-1-of-2"));
    catalog_destroy(&cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy_keeps_what_the_original_drops),
        cmocka_unit_test(each_member_gets_one_stream_of_rejected_rows),
        cmocka_unit_test(shards_spread_over_the_agents_that_are_not_draining),
        cmocka_unit_test(shards_partition_goes_with_its_last_relation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
