/* The operators' edge cases, by example. */
#include "tests/support/agent/query_rig.h"

#define STREAM                                                                                     \
    "CREATE STREAM s (k int, n bigint, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '1 "        \
    "second');"
#define TABLES                                                                                     \
    "CREATE CTABLE a (id int PRIMARY KEY, k int, n int);"                                          \
    "CREATE CTABLE b (id int PRIMARY KEY, k int, name text);"
#define AT(seconds) "1970-01-01 00:00:" #seconds

static query_rig *rig;

static int tear_down(void **state)
{
    if (rig)
        rig_destroy(&rig);
    return 0;
}

static void start(const char *script)
{
    tear_down(NULL);
    rig = rig_new(script);
}

#define assert_output(text) assert_string_equal(rig_output(rig), text)
#define assert_rejected(text) assert_non_null(strstr(buffer_string(&rig->rejected), text))

static pipeline_stats statistics(void)
{
    return pipeline_statistics(rig->running);
}

static const char *pull(const char *script, const char *a, const char *b)
{
    start(script);
    assert_ok(rig_run(rig, (rig_table[]){{"a", a}, {"b", b}, {0}}), rig->err);
    return rig_output(rig);
}

/* Rows "i, i % keys, i" for each i below `count`. */
static char *numbered_rows(int count, int keys)
{
    buffer text = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s%d, %d, %d", i > 0 ? ";" : "", i, i % keys, i);
    buffer_string(&text);
    return text.data;
}

static void filter_and_projection_keep_marks_and_reject_a_failing_row_whole(void **state)
{
    start(STREAM "SELECT 10 / n FROM s WHERE k > 0");
    batch *rows = rig_rows(rig, "s", "0, 1, NULL; 7, 0, NULL; 2, 5, NULL");
    rows->behind = (int64_t[]){WATERMARK_NONE, WATERMARK_NONE, 42};
    rows->header.watermark_us = 50;
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
    assert_int_equal(rig->given.items[0]->behind[0], 42);
    assert_int_equal(rig->given.items[0]->header.watermark_us, 50);
    assert_output("2");
    assert_rejected("division by zero");
    assert_rejected("7");
    assert_int_equal(statistics().failed_events, 1);
    rig_push_at(rig, "s", "", 60);
    assert_int_equal(pipeline_watermark(rig->running), 60);
}

static void failing_row_is_rejected_once_and_leaves_no_trace(void **state)
{
    start(TABLES "CREATE CTABLE v AS SELECT k, count(*) AS c, sum(10 / n) AS q FROM a GROUP BY k");
    rig_push(rig, "a", "1, 1, 5; 2, 1, 0; 3, 2, 0");
    assert_output("1, 1, 2");
    rig_push(rig, "a", "- 2, 1, 0; - 3, 2, 0");
    assert_output("");
    assert_int_equal(statistics().failed_events, 2);
}

static void failure_stops_a_pull_query(void **state)
{
    start(TABLES "SELECT 1 / n FROM a");
    assert_fails(rig_run(rig, (rig_table[]){{"a", "1, 1, 0"}, {0}}), rig->err,
                 SQLSTATE_DIVISION_BY_ZERO, "division by zero");
}

static void limit_ends_a_push_query_even_across_a_restart(void **state)
{
    start(STREAM "SELECT k FROM s LIMIT 2 OFFSET 2");
    rig_push(rig, "s", "1, 0, NULL");
    rig_restart(rig);
    rig_push(rig, "s", "2, 0, NULL; 3, 0, NULL");
    rig_restart(rig);
    assert_false(pipeline_is_done(rig->running));
    rig_push(rig, "s", "4, 0, NULL; 5, 0, NULL");
    assert_true(pipeline_is_done(rig->running));
    assert_output("3; 4");
}

static void look_up_sees_the_table_as_it_is_and_counts_unmatched_rows(void **state)
{
    start(STREAM TABLES "SELECT s.n, name FROM s LEFT JOIN b ON b.k = s.k AND b.id > s.n");
    rig_push(rig, "b", "1, 1, one; 2, 1, a name longer than twelve bytes");
    rig_push(rig, "s", "9, 0, NULL; 1, 0, NULL; 1, 5, NULL; NULL, 6, NULL; 1, 1, NULL");
    assert_output("0, NULL; 0, one; 0, a name longer than twelve bytes; 5, NULL; 6, NULL; "
                  "1, a name longer than twelve bytes");
    assert_int_equal(statistics().unmatched_events, 2);

    start(STREAM TABLES "SELECT s.n, name FROM s JOIN b ON b.id = s.k");
    rig_push(rig, "s", "1, 1, NULL");
    rig_push(rig, "b", "1, 1, one");
    rig_push(rig, "s", "2, 2, NULL; 1, 3, NULL");
    assert_output("3, one");
    assert_int_equal(statistics().unmatched_events, 2);
}

static void watermark_comes_only_with_the_last_part_of_a_push(void **state)
{
    start(STREAM TABLES "SELECT a.n FROM s JOIN a ON a.k = s.k");
    char *rows = numbered_rows(3 * BATCH_ROWS, 3);
    rig_push(rig, "a", rows);
    free(rows);
    rig_push_at(rig, "s", "0, 0, NULL; 1, 0, NULL; 2, 0, NULL", 7);
    assert_true(rig->given.count > 1);
    for (size_t i = 0; i < rig->given.count; i++)
        assert_int_equal(rig->given.items[i]->header.watermark_us,
                         i + 1 < rig->given.count ? WATERMARK_NONE : 7);
}

static void window_closes_once_and_gives_its_memory_back(void **state)
{
    start(STREAM "CREATE STREAM v AS SELECT k, window_end, sum(n) AS total "
                 "FROM TUMBLE(s, ts, INTERVAL '10 seconds') GROUP BY k, window_start, window_end");
    size_t idle_bytes = statistics().state_bytes;
    rig_push_at(rig, "s",
                "2, 9223372036854775807, " AT(01) "; 1, 1, " AT(02) "; 2, 9223372036854775807, " AT(
                    09) "; 1, 1, NULL; 1, 1, infinity; 1, 4, " AT(10),
                9 * SECOND_US);
    assert_output("");
    assert_rejected("ts is NULL");
    assert_rejected("ts is infinite");
    rig_push_at(rig, "s", "", 15 * SECOND_US);
    assert_output("2, " AT(10) ", 18446744073709551614; 1, " AT(10) ", 1");
    assert_int_equal(pipeline_watermark(rig->running), 10 * SECOND_US);

    rig_push_at(rig, "s", "1, 1, " AT(03), TIME_MAX);
    assert_output("1, " AT(20) ", 4");
    assert_rejected("late");
    assert_int_equal(statistics().late_events, 1);
    assert_int_equal(statistics().state_bytes, idle_bytes);
    assert_int_equal(pipeline_watermark(rig->running), TIME_MAX);
}

static void windowed_table_grows_and_takes_rows_for_the_allowed_lateness(void **state)
{
    start(STREAM "CREATE CTABLE v WITH (allowed_lateness = '5 seconds') AS SELECT window_start, "
                 "count(*) AS c FROM TUMBLE(s, ts, INTERVAL '10 seconds') GROUP BY window_start");
    rig_push_at(rig, "s", "1, 1, " AT(01), 14 * SECOND_US);
    assert_output(AT(00) ", 1");
    rig_push_at(rig, "s", "1, 1, " AT(02), 15 * SECOND_US);
    assert_output("< " AT(00) ", 1; > " AT(00) ", 2");
    rig_push(rig, "s", "1, 1, " AT(03));
    assert_output("");
    assert_int_equal(statistics().late_events, 1);
}

static void hop_without_an_aggregate_repeats_each_row(void **state)
{
    start(STREAM
          "SELECT k, window_end FROM HOP(s, ts, INTERVAL '5 seconds', INTERVAL '10 seconds')");
    rig_push(rig, "s", "1, 0, " AT(04) "; 2, 0, NULL; 3, 0, " AT(05));
    assert_output("1, " AT(05) "; 1, " AT(10) "; 3, " AT(10) "; 3, " AT(15));
    assert_rejected("ts is NULL");
}

static void total_starts_at_zero_and_is_silent_when_nothing_changes(void **state)
{
    start(TABLES "CREATE CTABLE v AS SELECT count(*) AS c, max(n) AS m FROM a");
    assert_output("0, NULL");
    rig_push(rig, "a", "1, 1, 5; 2, 1, 3");
    assert_output("< 0, NULL; > 2, 5");
    rig_push(rig, "a", "< 2, 1, 3; > 2, 1, 4");
    assert_output("");
    rig_push(rig, "a", "- 1, 1, 5; - 2, 1, 4");
    assert_output("< 2, 5; > 0, NULL");
}

static void start_sum(const char *type)
{
    char *script = memory_printf("CREATE CTABLE t (id int PRIMARY KEY, x %s);"
                                 "CREATE CTABLE v AS SELECT sum(x) AS total FROM t",
                                 type);
    start(script);
    free(script);
    rig_output(rig);
}

static void float_sum_recovers_when_odd_values_are_deleted(void **state)
{
    start_sum("float8");
    rig_push(rig, "t", "1, 1.5; 2, NaN; 3, Infinity; 4, 1e308; 5, 1e308; 6, 1e30");
    assert_output("< NULL; > NaN");
    rig_restart(rig);
    rig_push(rig, "t", "- 2, NaN");
    assert_output("< NaN; > Infinity");
    rig_push(rig, "t", "- 3, Infinity; - 4, 1e308; - 5, 1e308; - 6, 1e30");
    assert_output("< Infinity; > 1.5");
}

static void numeric_sum_has_the_scale_of_what_is_left_and_outlives_an_overflow(void **state)
{
#define NINES "99999999999999999999999999999999999999"
    start_sum("numeric");
    rig_push(rig, "t", "1, 1.5; 2, -2.125");
    assert_output("< NULL; > -0.625");
    rig_push(rig, "t", "3, " NINES "; 4, " NINES "; 5, " NINES "; - 2, -2.125");
    assert_output("- -0.625");
    assert_rejected("out of range");
    rig_restart(rig);
    rig_push(rig, "t", "- 3, " NINES "; - 4, " NINES "; - 5, " NINES);
    assert_output("1.5");
}

static void averages_are_those_of_postgresql(void **state)
{
    assert_string_equal(pull("SELECT avg(i), avg(d), avg(s), sum(s), min(t) FROM (VALUES "
                             "(1, 1.50, INTERVAL '1 month 1 day', 'a long text that sorts first'), "
                             "(2, 2.0, INTERVAL '1 hour', 'b')) AS x (i, d, s, t)",
                             "", ""),
                        "1.5000000000000000, 1.7500000000000000, 15 days 12:30:00, "
                        "1 mon 1 day 01:00:00, a long text that sorts first");
}

static void update_of_a_joined_row_comes_out_as_updates(void **state)
{
    start(TABLES "CREATE CTABLE v AS SELECT a.id, name FROM a LEFT JOIN b ON b.id = a.k");
    rig_push(rig, "a", "1, 7, 0; 2, 7, 0");
    assert_output("1, NULL; 2, NULL");
    rig_push(rig, "b", "7, 0, x");
    assert_output("< 1, NULL; > 1, x; < 2, NULL; > 2, x");
    rig_push(rig, "b", "< 7, 0, x; > 7, 0, y");
    assert_output("< 1, x; > 1, y; < 2, x; > 2, y");
}

static void pull_queries_join_group_and_sort(void **state)
{
    const char *a = "1, 1, 5; 2, NULL, 6; 3, 2, NULL; 4, 1, 5", *b = "1, 1, x; 2, 1, y; 3, NULL, z";
    assert_string_equal(
        pull(TABLES "SELECT a.id, name FROM a LEFT JOIN b ON a.k = b.k + 0 AND b.id <= a.id", a, b),
        "1, x; 2, NULL; 3, NULL; 4, x; 4, y");
    assert_string_equal(pull(TABLES "SELECT id FROM a ORDER BY n DESC", a, b), "3; 2; 1; 4");
    assert_string_equal(pull(TABLES "SELECT k, count(n) FROM a GROUP BY k", a, b),
                        "1, 2; NULL, 1; 2, 0");
    assert_string_equal(pull(TABLES "SELECT DISTINCT ON (k) id FROM a ORDER BY k, n", a, b),
                        "4; 3; 2");
    assert_string_equal(pull(TABLES "SELECT x, id FROM (VALUES (2), (9)) AS v (x) "
                                    "LEFT JOIN a ON a.k + 0 = x",
                             a, b),
                        "2, 3; 9, NULL");
    assert_string_equal(pull(TABLES "SELECT count(*) FROM (SELECT * FROM a LIMIT 0) x", a, b), "0");
}

static void large_results_come_in_parts(void **state)
{
    char *many = numbered_rows(10000, 100), *few = numbered_rows(300, 100);
    assert_string_equal(
        pull(TABLES "SELECT count(*), sum(n), max(name) FROM a JOIN b ON a.k + 0 = b.k + 0", many,
             few),
        "30000, 149985000, 99");
    assert_string_equal(pull(TABLES "SELECT id FROM a ORDER BY k DESC LIMIT 3 OFFSET 98", many, ""),
                        "9899; 9999; 98");
    start(TABLES "SELECT a.id FROM a JOIN b USING (k) ORDER BY 1 DESC");
    assert_ok(rig_run(rig, (rig_table[]){{"a", many}, {"b", few}, {0}}), rig->err);
    int64_t left = 30000;
    VECTOR_EACH (part, rig->given) {
        assert_true((*part)->rows <= BATCH_ROWS);
        for (uint32_t row = 0; row < (*part)->rows; row++)
            assert_int_equal((*part)->columns[0].ints[row], --left / 3);
    }
    assert_int_equal(left, 0);
    free(many);
    free(few);
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(filter_and_projection_keep_marks_and_reject_a_failing_row_whole),
        TEST(failing_row_is_rejected_once_and_leaves_no_trace),
        TEST(failure_stops_a_pull_query),
        TEST(limit_ends_a_push_query_even_across_a_restart),
        TEST(look_up_sees_the_table_as_it_is_and_counts_unmatched_rows),
        TEST(watermark_comes_only_with_the_last_part_of_a_push),
        TEST(window_closes_once_and_gives_its_memory_back),
        TEST(windowed_table_grows_and_takes_rows_for_the_allowed_lateness),
        TEST(hop_without_an_aggregate_repeats_each_row),
        TEST(total_starts_at_zero_and_is_silent_when_nothing_changes),
        TEST(float_sum_recovers_when_odd_values_are_deleted),
        TEST(numeric_sum_has_the_scale_of_what_is_left_and_outlives_an_overflow),
        TEST(averages_are_those_of_postgresql),
        TEST(update_of_a_joined_row_comes_out_as_updates),
        TEST(pull_queries_join_group_and_sort),
        TEST(large_results_come_in_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
