/* Set operations against counts of each value, and the watermark of a union. */
#include "tests/support/agent/query_rig.h"

#define VALUES 4 /* the last stands for NULL */
#define IDS 24

typedef struct {
    const char *operation;
    bool all;
    int (*copies)(int first, int second);
} model;

static int sum(int first, int second)
{
    return first + second;
}

static int least(int first, int second)
{
    return MIN(first, second);
}

static int surplus(int first, int second)
{
    return MAX(first - second, 0);
}

static const model models[] = {
    {"UNION", true, sum},        {"UNION", false, sum},     {"INTERSECT", true, least},
    {"INTERSECT", false, least}, {"EXCEPT", true, surplus}, {"EXCEPT", false, surplus},
};

static void write_row(buffer *rows, const char *mark, int id, int n)
{
    buffer_printf(rows, "%s%s %d, ", rows->size ? ";" : "", mark, id);
    if (n == VALUES - 1)
        buffer_append_string(rows, "NULL");
    else
        buffer_printf(rows, "%d", n);
}

/* `table` has each id's value, or -1. */
static void push_changes(query_rig *rig, rng *dice, const char *name, int *table)
{
    buffer rows = {0};
    for (int64_t left = rng_between(dice, 1, 12); left > 0; left--) {
        const int id = (int)rng_below(dice, IDS), was = table[id];
        const int is = was >= 0 && rng_chance(dice, 60) ? -1 : (int)rng_below(dice, VALUES);
        if (was >= 0)
            write_row(&rows, is >= 0 ? "<" : "-", id, was);
        if (is >= 0)
            write_row(&rows, was >= 0 ? ">" : "+", id, is);
        table[id] = is;
    }
    rig_push(rig, name, buffer_string(&rows));
    buffer_free(&rows);
}

static void apply_output(query_rig *rig, int *result)
{
    VECTOR_EACH (given, rig->given) {
        for (uint32_t row = 0; row < (*given)->rows; row++) {
            const column *values = &(*given)->columns[0];
            int *count = &result[column_is_null(values, row) ? VALUES - 1 : values->ints[row]];
            *count += batch_deletes(*given, row) ? -1 : 1;
            assert_true(*count >= 0);
        }
    }
    rig_output(rig);
}

static int count_of(const int *table, int n, bool all)
{
    int count = 0;
    for (int id = 0; id < IDS; id++)
        count += table[id] == n;
    return all ? count : count > 0;
}

static void follow(const model *wanted, uint64_t seed)
{
    buffer script = {0};
    buffer_printf(&script,
                  "CREATE CTABLE a (id int PRIMARY KEY, n int);"
                  "CREATE CTABLE b (id int PRIMARY KEY, n bigint);"
                  "CREATE CTABLE v AS SELECT n FROM a %s %s SELECT n FROM b",
                  wanted->operation, wanted->all ? "ALL" : "");
    query_rig *rig = rig_new(buffer_string(&script));
    rng dice = {seed};
    int tables[2][IDS], result[VALUES] = {0};
    memset(tables, -1, sizeof tables);
    for (int step = 0; step < 100; step++) {
        const bool is_second = rng_chance(&dice, 50);
        push_changes(rig, &dice, is_second ? "b" : "a", tables[is_second]);
        apply_output(rig, result);
        for (int n = 0; n < VALUES; n++) {
            const int copies = wanted->copies(count_of(tables[0], n, wanted->all),
                                              count_of(tables[1], n, wanted->all));
            assert_int_equal(result[n], wanted->all ? copies : copies > 0);
        }
        if (rng_chance(&dice, 10))
            rig_restart(rig);
    }
    rig_destroy(&rig);
    buffer_free(&script);
}

static void each_operation_follows_changes_across_restarts(void **state)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        for (uint64_t seed = 1; seed <= 5; seed++)
            follow(&models[i], seed);
}

static void union_has_the_lesser_watermark_even_after_a_restart(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM s (ts timestamp, WATERMARK FOR ts AS ts);"
                             "CREATE STREAM z (ts timestamp, WATERMARK FOR ts AS ts);"
                             "TABLE s UNION ALL TABLE z");
    rig_push_at(rig, "s", "", 50);
    assert_int_equal(pipeline_watermark(rig->running), WATERMARK_NONE);
    rig_push_at(rig, "z", "2025-01-01", 20);
    assert_int_equal(rig->given.items[0]->header.watermark_us, 20);
    rig_restart(rig);
    rig_push_at(rig, "z", "", 90);
    assert_int_equal(pipeline_watermark(rig->running), 50);
    rig_destroy(&rig);
}

static void many_copies_come_in_parts_and_then_change_one_at_a_time(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM s (n int); CREATE STREAM z (n int);"
                             "TABLE s EXCEPT ALL TABLE z EMIT CHANGES");
    buffer rows = {0};
    for (int i = 0; i <= BATCH_ROWS; i++)
        buffer_append_string(&rows, i > 0 ? ";7" : "7");
    rig_push(rig, "s", buffer_string(&rows));
    assert_int_equal(rig->given.count, 2);
    assert_int_equal(rig->given.items[0]->rows + rig->given.items[1]->rows, BATCH_ROWS + 1);
    rig_output(rig);
    rig_push(rig, "z", "7");
    assert_string_equal(rig_output(rig), "- 7");
    buffer_free(&rows);
    rig_destroy(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operation_follows_changes_across_restarts),
        cmocka_unit_test(union_has_the_lesser_watermark_even_after_a_restart),
        cmocka_unit_test(many_copies_come_in_parts_and_then_change_one_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
