/* The statistical and ordered aggregates against answers worked out from scratch, under random
 * batches and restarts: with deletes, and merged from the panes of a window. */
#include <math.h>

#include "tests/support/agent/query_rig.h"

#define ROWS 150
#define PANES 3
#define CALLS                                                                                      \
    "count(DISTINCT n) FILTER (WHERE t % 2 = 0) AS a, approx_count_distinct(n) AS b, "             \
    "first(n, t) AS c, last(n, t) AS d, percentile_disc(0.25) WITHIN GROUP (ORDER BY n) AS e, "    \
    "(median(n) * 2)::int AS f, round(var_pop(n) * count(n) * count(n)) AS g, "                    \
    "round(var_pop(n / 4.0::float8 + 1e12) * count(n) * count(n) * 16)::bigint AS h, "             \
    "string_agg(n::text, '/' ORDER BY t DESC, n) AS i"

typedef struct {
    bool present;
    long long n, t;
} model_row;

static int by_value(const void *left, const void *right)
{
    const model_row *a = left, *b = right;
    return (a->n > b->n) - (a->n < b->n);
}

static const char *expected_row(const model_row *table, arena *memory)
{
    model_row rows[ROWS];
    long long count = 0, sum = 0, squares = 0, kinds = 0, even_kinds = 0, last_even = INT64_MIN;
    for (int id = 0; id < ROWS; id++)
        if (table[id].present)
            rows[count++] = table[id];
    qsort(rows, count, sizeof *rows, by_value);
    const model_row *first = rows, *last = rows;
    for (const model_row *row = rows; row < rows + count; row++) {
        sum += row->n;
        squares += row->n * row->n;
        kinds += row == rows || row[-1].n != row->n;
        even_kinds += row->t % 2 == 0 && row->n != last_even;
        last_even = row->t % 2 == 0 ? row->n : last_even;
        first = row->t < first->t ? row : first;
        last = row->t >= last->t ? row : last;
    }
    const char *joined = "";
    for (long long t = last->t; t >= first->t; t--)
        for (const model_row *row = rows; row < rows + count; row++)
            if (row->t == t)
                joined = arena_printf(memory, "%s%s%lld", joined, *joined ? "/" : "", row->n);
    long long spread = count * squares - sum * sum;
    return arena_printf(memory, "%lld, %lld, %lld, %lld, %lld, %lld, %lld, %lld, %s", even_kinds,
                        kinds, first->n, last->n, rows[(count + 3) / 4 - 1].n,
                        rows[(count - 1) / 2].n + rows[count / 2].n, spread, spread, joined);
}

static model_row random_row(rng *random)
{
    long long n = rng_between(random, -20, 20);
    return (model_row){true, rng_chance(random, 50) ? n : n * 97, rng_between(random, 0, 9)};
}

static void a_view_follows_inserts_and_deletes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        rng random = {seed};
        query_rig *rig = rig_new("CREATE CTABLE r (id int PRIMARY KEY, n int, t int);"
                                 "CREATE CTABLE v AS SELECT " CALLS " FROM r");
        model_row table[ROWS] = {{true, 1, 1}};
        rig_push(rig, "r", "0, 1, 1");
        const char *shown = NULL;
        for (int step = 0; step < 60; step++) {
            buffer changes = {0};
            for (int64_t left = rng_between(&random, 1, 30); left > 0; left--) {
                int id = (int)rng_between(&random, 1, ROWS - 1);
                model_row *row = &table[id];
                if (!row->present && step >= 30 && changes.size > 0)
                    continue;
                *row = row->present ? (model_row){false, row->n, row->t} : random_row(&random);
                buffer_printf(&changes, "%s%c %d, %lld, %lld", changes.size ? ";" : "",
                              row->present ? '+' : '-', id, row->n, row->t);
            }
            rig_push(rig, "r", buffer_string(&changes));
            buffer_free(&changes);
            const char *newest = strrchr(rig_output(rig), '>');
            shown = newest ? newest + 2 : shown;
            assert_non_null(shown);
            assert_memory_equal(shown, expected_row(table, rig->memory),
                                strlen(expected_row(table, rig->memory)));
            if (rng_chance(&random, 25))
                rig_restart(rig);
        }
        rig_destroy(&rig);
    }
}

#define EVENTS "CREATE STREAM s (n int, t int, ts timestamp, WATERMARK FOR ts AS ts);"
#define HOPS " FROM HOP(s, ts, INTERVAL '1 s', INTERVAL '3 s') GROUP BY window_start, window_end"

/* Of the window that has all the panes. */
static const char *close_windows(query_rig *rig)
{
    rig_push_at(rig, "s", "", (PANES - 1) * SECOND_US);
    rig_output(rig);
    rig_push_at(rig, "s", "", PANES * SECOND_US);
    return rig_output(rig);
}

static void a_window_merges_its_panes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        rng random = {seed};
        query_rig *rig = rig_new(EVENTS "CREATE STREAM v AS SELECT " CALLS HOPS);
        model_row table[ROWS];
        for (int id = 0; id < ROWS;) {
            buffer rows = {0};
            for (int64_t left = rng_between(&random, 1, 30); left > 0 && id < ROWS; left--, id++) {
                table[id] = random_row(&random);
                buffer_printf(&rows, "%s%lld, %lld, 1970-01-01 00:00:0%d", rows.size ? ";" : "",
                              table[id].n, table[id].t, (int)rng_below(&random, PANES));
            }
            rig_push(rig, "s", buffer_string(&rows));
            buffer_free(&rows);
            if (rng_chance(&random, 25))
                rig_restart(rig);
        }
        assert_string_equal(close_windows(rig), expected_row(table, rig->memory));
        rig_destroy(&rig);
    }
}

static long long estimate_of(int size, bool in_panes)
{
    query_rig *rig = rig_new(EVENTS "CREATE STREAM v AS SELECT approx_count_distinct(x) FROM HOP("
                                    "(SELECT ts, generate_series(n, t) AS x FROM s), ts, "
                                    "INTERVAL '1 s', INTERVAL '3 s') "
                                    "GROUP BY window_start, window_end");
    const int ranges[PANES][2] = {{1, 100}, {50, size / 2}, {size / 3, size}};
    for (int pane = 0; pane < PANES; pane++) {
        rig_push(rig, "s",
                 arena_printf(rig->memory, "%d, %d, 1970-01-01 00:00:0%d", ranges[pane][0],
                              ranges[pane][1], in_panes ? pane : 0));
        if (in_panes)
            rig_restart(rig);
    }
    long long estimate = strtoll(close_windows(rig), NULL, 10);
    rig_destroy(&rig);
    return estimate;
}

static void an_estimate_is_close_however_its_rows_were_parted(void **state)
{
    (void)state;
    static const int sizes[] = {700, 1000, 5000, 40000, 120000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        long long estimate = estimate_of(sizes[i], false);
        assert_int_equal(estimate, estimate_of(sizes[i], true));
        assert_true(fabs((double)estimate / sizes[i] - 1) <= (i == 0 ? 0 : 0.025));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_view_follows_inserts_and_deletes),
        cmocka_unit_test(a_window_merges_its_panes),
        cmocka_unit_test(an_estimate_is_close_however_its_rows_were_parted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
