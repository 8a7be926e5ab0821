/* Subqueries asked of events, against loops over the table. */
#include "tests/support/agent/query_rig.h"

/* Enough rows for the matches of one event to come in several parts. */
#define TABLE_ROWS 2500
#define EVENTS 40
#define KEYS 3

static const char script[] =
    "CREATE STREAM s (k int, v int);"
    "CREATE CTABLE t (id int PRIMARY KEY, k int, n int);"
    "CREATE STREAM v AS SELECT v, (SELECT count(*) FROM t WHERE t.k = s.k),"
    "  (SELECT sum(n) FROM t WHERE t.k = s.k AND n < v),"
    "  (SELECT id FROM t WHERE n <= v ORDER BY n DESC, id DESC LIMIT 1) FROM s";

typedef struct {
    int k, n;
} table_row;

static void append_expected(const table_row *table, table_row event, buffer *out)
{
    int count = 0, sum = 0, below = 0, best = -1;
    for (int id = 0; id < TABLE_ROWS; id++) {
        const table_row *row = &table[id];
        count += row->k == event.k;
        if (row->k == event.k && row->n < event.n) {
            below++;
            sum += row->n;
        }
        if (row->n <= event.n && (best < 0 || row->n >= table[best].n))
            best = id;
    }
    buffer_printf(out, "%s%d, %d", out->size ? "; " : "", event.n, count);
    buffer_printf(out, below ? ", %d" : ", NULL", sum);
    buffer_printf(out, best >= 0 ? ", %d" : ", NULL", best);
}

static void check_seed(uint64_t seed)
{
    rng dice = {seed};
    query_rig *rig = rig_new(script);
    table_row table[TABLE_ROWS];
    buffer text = {0}, expected = {0};
    for (int id = 0; id < TABLE_ROWS; id++) {
        table[id] = (table_row){(int)rng_below(&dice, KEYS), 100 + (int)rng_below(&dice, 900)};
        buffer_printf(&text, "%d,%d,%d\n", id, table[id].k, table[id].n);
    }
    rig_push(rig, "t", buffer_string(&text));
    text.size = 0;
    for (int i = 0; i < EVENTS; i++) {
        table_row event = {(int)rng_below(&dice, KEYS + 1), (int)rng_below(&dice, 1000)};
        buffer_printf(&text, "%d,%d\n", event.k, event.n);
        append_expected(table, event, &expected);
        if (i + 1 < EVENTS && rng_below(&dice, 6) > 0)
            continue;
        rig_push(rig, "s", buffer_string(&text));
        text.size = 0;
        assert_int_equal(pipeline_statistics(rig->running).state_bytes, 0);
        if (rng_below(&dice, 2))
            rig_restart(rig);
    }
    assert_string_equal(rig_output(rig), buffer_string(&expected));
    buffer_free(&text);
    buffer_free(&expected);
    rig_destroy(&rig);
}

static void answers_do_not_depend_on_batches_parts_or_restarts(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++)
        check_seed(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_do_not_depend_on_batches_parts_or_restarts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
