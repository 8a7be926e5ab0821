/* What the broker makes of an owner's request to change who is in sync. */
#include "broker/failover.h"

#include "base/partitions.h"
#include "tests/support/base/unit.h"

/* Of partition a1, which has replicas on a2 and a3 that are in sync. */
static partition_entry *add_cluster(catalog *draft)
{
    VECTOR_PUSH(draft->members, (member){.name = "a1"});
    VECTOR_PUSH(draft->members, (member){.name = "a2"});
    VECTOR_PUSH(draft->members, (member){.name = "a3"});
    catalog_add_partition(draft, "a1", &draft->members.items[0]);
    partition_entry *entry = catalog_edit_partition(draft, "a1");
    partition_add_replica(entry, &draft->members.items[1])->is_in_sync = true;
    partition_add_replica(entry, &draft->members.items[2])->is_in_sync = true;
    return entry;
}

static void ask_to_keep_only(review *change, const partition_entry *known, const char *agent)
{
    buffer request = {0};
    map_writer fields = request_begin(&request, "in_sync");
    pack_string(map_key(&fields, "partition"), known->name);
    pack_uint(map_key(&fields, "id"), known->rejected_id);
    pack_uint(map_key(&fields, "epoch"), known->epoch);
    pack_uint(map_key(&fields, "revision"), known->revision);
    pack_array(map_key(&fields, "replicas"), 1);
    pack_string(&request, agent);
    arena *memory = arena_new();
    error err;
    map_reader asked = map_read(message_parse(buffer_slice(&request), memory, &err), memory, &err);
    assert_ok(failover_take_request(change, &asked), err);
    arena_destroy(&memory);
    buffer_free(&request);
}

/* As when a move ends, or an agent is dropped, just as the owner finds the other replica slow. */
static void a_request_that_counts_on_a_replica_which_is_gone_changes_nothing(void **state)
{
    leases *agents = leases_new(clock_system());
    review change = {.draft = catalog_new(), .agents = agents};
    partition_entry *entry = add_cluster(change.draft);
    const partition_entry known = *entry;
    partition_remove_replica(entry, "a3");
    ask_to_keep_only(&change, &known, "a3");
    assert_false(change.has_changed);
    assert_int_equal(partition_copies_in_sync(entry), 2);

    ask_to_keep_only(&change, entry, "a2");
    assert_true(change.has_changed);
    buffer_free(&change.news);
    catalog_destroy(&change.draft);
    leases_destroy(&agents);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_that_counts_on_a_replica_which_is_gone_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
