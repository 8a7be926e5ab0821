#include "base/catalog.h"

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
    assert_string_equal(catalog_find(cluster, "weir.rejected")->agent, "a1");
    const member *second = catalog_find_member(cluster, "a2");
    assert_int_equal(second->pid, 7);
    assert_string_equal(catalog_find_id(cluster, second->rejected_id)->name, "weir.rejected_a2");
    assert_int_equal(cluster->next_id, TOPIC_FIRST_FREE + 1);
    catalog_destroy(&cluster);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy_keeps_what_the_original_drops),
        cmocka_unit_test(each_member_gets_one_stream_of_rejected_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
