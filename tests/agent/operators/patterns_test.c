/* What MATCH_RECOGNIZE does at its edges: the clock, its limits, failures and its state. */
#include "tests/support/agent/query_rig.h"

#include "agent/operators/patterns/matcher.h"

#define STREAM "CREATE STREAM s (k int, x int, ts timestamp, WATERMARK FOR ts AS ts);"

/* Row i has time `first + i` microseconds, and that over `rows_per_key` as its key. */
static void push_run(query_rig *rig, int64_t first, uint32_t count, int64_t rows_per_key, int x)
{
    arena *memory = arena_new();
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, count, memory);
    for (uint32_t i = 0; i < count; i++) {
        rows->columns[0].ints[i] = (first + i) / rows_per_key;
        rows->columns[1].ints[i] = x;
        rows->columns[2].ints[i] = first + i;
    }
    rows->header.watermark_us = first + count - 1;
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
    arena_destroy(&memory);
}

static size_t state_bytes(const query_rig *rig)
{
    return pipeline_statistics(rig->running).state_bytes;
}

static void assert_rejected(query_rig *rig, const char *fragment)
{
    if (!strstr(buffer_string(&rig->rejected), fragment))
        fail_test("\"%s\" is not among the rejections: %s", fragment, rig->rejected.data);
}

static void push_arriving(query_rig *rig, const char *text, int64_t arrived_us)
{
    batch *rows = rig_rows(rig, "s", text);
    rows->header.commit_time_us = arrived_us;
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
}

static void within_runs_out_by_the_clock_in_order_of_arrival(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM s (k int, x int);"
                             "SELECT * FROM s MATCH_RECOGNIZE (PARTITION BY k ORDER BY _arrived "
                             "MEASURES sum(x) AS total PATTERN (A+) WITHIN INTERVAL '5 seconds')");
    assert_int_equal(pipeline_wake_time(rig->running), TIME_MAX);
    push_arriving(rig, "1, 1", SECOND_US);
    push_arriving(rig, "2, 2; 1, 4", 2 * SECOND_US);
    rig_restart(rig);
    assert_int_equal(pipeline_wake_time(rig->running), 6 * SECOND_US);
    pipeline_call call = {.memory = rig->scratch, .err = &rig->err};
    assert_ok(pipeline_tick(rig->running, 6 * SECOND_US, call), rig->err);
    assert_string_equal(rig_output(rig), "1, 5");
    push_arriving(rig, "2, 8", 7 * SECOND_US);
    assert_string_equal(rig_output(rig), "2, 2");
    assert_int_equal(pipeline_wake_time(rig->running), 12 * SECOND_US);
    rig_destroy(&rig);
}

static void state_is_freed_once_nothing_is_pending(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts "
                                    "MEASURES count(*) AS n PATTERN (A+) WITHIN '1 second')");
    size_t empty_bytes = state_bytes(rig);
    push_run(rig, 0, 20000, 2, 1);
    assert_true(state_bytes(rig) > 10000 * sizeof(search));
    rig_push_at(rig, "s", "", 2 * SECOND_US);
    uint32_t matches = 0;
    VECTOR_EACH (rows, rig->given)
        for (uint32_t row = 0; row < (*rows)->rows; row++)
            assert_int_equal((*rows)->columns[0].ints[row], matches++);
    assert_int_equal(matches, 10000);
    assert_true(state_bytes(rig) <= empty_bytes + 1024);
    rig_destroy(&rig);
}

static void a_match_with_too_many_rows_is_reported_and_the_partition_goes_on(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES "
                                    "count(*) AS n PATTERN (A+? B) DEFINE B AS x = 2)");
    push_run(rig, 0, MAX_MATCH_ROWS + 3, INT64_MAX, 1);
    assert_rejected(rig, "gave up on 1000001 rows of a partition");
    push_run(rig, MAX_MATCH_ROWS + 3, 1, INT64_MAX, 2);
    assert_string_equal(rig_output(rig), "3");
    rig_destroy(&rig);
}

static void a_search_that_explodes_is_reported(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES "
                                    "count(*) AS n PATTERN ((A | B)+ C) "
                                    "DEFINE A AS x = 1, B AS x = 1, C AS x = 2 AND x > A.x)");
    push_run(rig, 0, 40, INT64_MAX, 1);
    push_run(rig, 40, 1, INT64_MAX, 3);
    assert_rejected(rig, "gave up on 41 rows");
    assert_rejected(rig, "MAX_MATCH_STEPS");
    rig_destroy(&rig);
}

static void conditions_on_single_rows_do_not_explode(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ts MEASURES "
                                    "count(*) AS n PATTERN ((A+ | B)+ C) "
                                    "DEFINE A AS x = 1, B AS x = 1, C AS x = 2)");
    push_run(rig, 0, 10000, INT64_MAX, 1);
    push_run(rig, 10000, 1, INT64_MAX, 3);
    push_run(rig, 10001, 5, INT64_MAX, 1);
    push_run(rig, 10006, 1, INT64_MAX, 2);
    assert_string_equal(rig_output(rig), "6");
    assert_string_equal(buffer_string(&rig->rejected), "");
    rig_destroy(&rig);
}

static void a_condition_that_fails_reports_its_row_once_and_only_if_it_is_tried(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts "
                                    "MEASURES count(*) AS n PATTERN (A+ B) "
                                    "DEFINE A AS x > 0, B AS 10 / x < count(A.*) - 5)");
    rig_push_at(rig, "s",
                "7, 0, 1970-01-01 00:00:01; 7, 1, 1970-01-01 00:00:02; 7, 1, 1970-01-01 00:00:03;"
                "7, 0, 1970-01-01 00:00:04; 7, 1, 1970-01-01 00:00:05; 7, -1, 1970-01-01 00:00:06;"
                "7, 1, NULL",
                MINUTE_US);
    assert_string_equal(rig_output(rig), "7, 2");
    assert_int_equal(pipeline_statistics(rig->running).failed_events, 2);
    assert_rejected(rig, "00:00:04\",\"x\":0}: division by zero");
    assert_rejected(rig, "because ts is NULL");
    rig_destroy(&rig);
}

static void rows_of_one_time_wait_for_the_further_keys(void **state)
{
    query_rig *rig = rig_new(STREAM "SELECT * FROM s MATCH_RECOGNIZE (ORDER BY ts, x DESC "
                                    "MEASURES A.x AS x PATTERN (A))");
    rig_push_at(rig, "s", "1, 1, 1970-01-01 00:00:01", SECOND_US);
    rig_push_at(rig, "s", "1, 2, 1970-01-01 00:00:01", SECOND_US);
    assert_string_equal(rig_output(rig), "");
    rig_push_at(rig, "s", "", SECOND_US + 1);
    assert_string_equal(rig_output(rig), "2; 1");
    rig_destroy(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(within_runs_out_by_the_clock_in_order_of_arrival),
        cmocka_unit_test(state_is_freed_once_nothing_is_pending),
        cmocka_unit_test(a_match_with_too_many_rows_is_reported_and_the_partition_goes_on),
        cmocka_unit_test(a_search_that_explodes_is_reported),
        cmocka_unit_test(conditions_on_single_rows_do_not_explode),
        cmocka_unit_test(a_condition_that_fails_reports_its_row_once_and_only_if_it_is_tried),
        cmocka_unit_test(rows_of_one_time_wait_for_the_further_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
