/* Views over changing tables against answers worked out from scratch, under random batches and
 * restarts. */
#include "tests/support/agent/query_rig.h"

#define ROWS 60
#define KEYS 12
#define NONE (-1) /* a NULL */
#define TABLES                                                                                     \
    "CREATE CTABLE a (id int PRIMARY KEY, k int, n int);"                                          \
    "CREATE CTABLE b (id int PRIMARY KEY, k int, n int);"

typedef struct {
    bool present;
    int k, n, arrival;
} model_row;

typedef VECTOR(const char *) line_list;

typedef struct {
    query_rig *rig;
    rng random;
    model_row tables[2][ROWS];
    int arrivals;
    line_list view, expected;
} model;

static const char *text_of(model *self, int number)
{
    return number == NONE ? "NULL" : arena_printf(self->rig->memory, "%d", number);
}

#define EXPECT(self, ...)                                                                          \
    ARENA_PUSH((self)->rig->memory, (self)->expected,                                              \
               arena_printf((self)->rig->memory, __VA_ARGS__))

static void write_row(model *self, buffer *out, const char *sign, int id, const model_row *row)
{
    buffer_printf(out, "%s%s %d, %s, %s", out->size > 0 ? ";" : "", sign, id, text_of(self, row->k),
                  text_of(self, row->n));
}

static void change_row(model *self, int table, int id, bool keep, buffer *out)
{
    model_row *row = &self->tables[table][id];
    bool was = row->present;
    if (was)
        write_row(self, out, keep ? "<" : "-", id, row);
    row->present = keep;
    row->arrival = ++self->arrivals;
    row->n = (int)rng_between(&self->random, NONE, 5);
    if (!was || rng_chance(&self->random, 50))
        row->k = (int)rng_between(&self->random, NONE, KEYS - 1);
    if (keep)
        write_row(self, out, was ? ">" : "+", id, row);
}

/* Every delete must find its row. */
static void apply_output(model *self)
{
    arena *memory = self->rig->memory;
    VECTOR_EACH (given, self->rig->given) {
        for (uint32_t row = 0; row < (*given)->rows; row++) {
            batch *one = batch_slice(*given, row, 1, memory);
            one->signs = NULL;
            const char *line = batch_to_text(one, memory);
            if (!batch_deletes(*given, row)) {
                ARENA_PUSH(memory, self->view, line);
                continue;
            }
            size_t at = 0;
            while (at < self->view.count && strcmp(self->view.items[at], line) != 0)
                at++;
            if (at == self->view.count)
                fail_test("the view has no row %s to delete", line);
            VECTOR_REMOVE(self->view, at);
        }
    }
    self->rig->given.count = 0;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void check_view(model *self, void (*expect)(model *))
{
    apply_output(self);
    self->expected.count = 0;
    expect(self);
    assert_int_equal(self->view.count, self->expected.count);
    if (!self->view.items || !self->expected.items)
        return;
    qsort(self->view.items, self->view.count, sizeof(char *), compare_lines);
    qsort(self->expected.items, self->view.count, sizeof(char *), compare_lines);
    for (size_t i = 0; i < self->view.count; i++)
        assert_string_equal(self->view.items[i], self->expected.items[i]);
}

static void run(const char *script, void (*expect)(model *))
{
    static const char *const names[] = {"a", "b"};
    for (uint64_t seed = 1; seed <= 3; seed++) {
        model self = {.rig = rig_new(script), .random = {seed}};
        size_t idle_bytes = pipeline_statistics(self.rig->running).state_bytes;
        buffer rows = {0};
        for (int step = 0; step < 152; step++) {
            bool emptying = step >= 150;
            int table = emptying ? step % 2 : (int)rng_below(&self.random, 2);
            int count = emptying ? ROWS : 1 << rng_below(&self.random, 7);
            rows.size = 0;
            for (int i = 0; i < count; i++)
                change_row(&self, table, emptying ? i : (int)rng_below(&self.random, ROWS),
                           !emptying && rng_chance(&self.random, step / 25 % 2 ? 15 : 80), &rows);
            rig_push(self.rig, names[table], buffer_string(&rows));
            check_view(&self, expect);
            if (!emptying && rng_chance(&self.random, 10))
                rig_restart(self.rig);
        }
        /* What may stay is a bitmap of NULLs for each key column, and a few slots. */
        assert_true(pipeline_statistics(self.rig->running).state_bytes <= idle_bytes + 512);
        buffer_free(&rows);
        rig_destroy(&self.rig);
    }
}

static void expect_groups(model *self)
{
    for (int k = NONE; k < KEYS; k++) {
        int rows = 0, sum = NONE, min = NONE, max = NONE, large = 0, distinct_sum = NONE;
        unsigned seen = 0;
        for (const model_row *row = self->tables[0]; row < self->tables[0] + ROWS; row++) {
            if (!row->present || row->k != k)
                continue;
            rows++;
            if (row->n == NONE)
                continue;
            sum = MAX(sum, 0) + row->n;
            min = min == NONE ? row->n : MIN(min, row->n);
            max = MAX(max, row->n);
            large += row->n > 2;
            distinct_sum = MAX(distinct_sum, 0) + (seen >> row->n & 1 ? 0 : row->n);
            seen |= 1U << row->n;
        }
        if (rows > 0)
            EXPECT(self, "%s, %d, %s, %s, %s, %d, %d, %s, %s", text_of(self, k), rows,
                   text_of(self, sum), text_of(self, min), text_of(self, max), large,
                   __builtin_popcount(seen), text_of(self, distinct_sum),
                   max == NONE ? "NULL" : (large > 0 ? "t" : "f"));
    }
}

static void groups_follow_their_table(void **state)
{
#define CALLS(n)                                                                                   \
    "count(*) c1, sum(" n ") c2, min(" n                                                           \
    ") c3, max(n::text) c4, count(*) FILTER (WHERE n > 2) c5, "                                    \
    "count(DISTINCT n) c6, sum(DISTINCT " n ") c7, bool_or(n > 2) c8"
    run(TABLES "CREATE CTABLE v AS SELECT k, " CALLS("n") " FROM a GROUP BY k", expect_groups);
    run(TABLES "CREATE CTABLE v AS SELECT k::text, " CALLS("n::numeric") " FROM a GROUP BY 1",
        expect_groups);
    run(TABLES "CREATE CTABLE v AS SELECT k, " CALLS(
            "n::float8") " FROM a "
                         "GROUP BY k, k || ' is a key longer than twelve bytes'",
        expect_groups);
}

static void expect_firsts(model *self)
{
    const model_row *rows = self->tables[0];
    for (int k = NONE; k < KEYS; k++) {
        int best = NONE;
        for (int id = 0; id < ROWS; id++)
            if (rows[id].present && rows[id].k == k &&
                (best == NONE || rows[id].n > rows[best].n ||
                 (rows[id].n == rows[best].n && rows[id].arrival > rows[best].arrival)))
                best = id;
        if (best != NONE)
            EXPECT(self, "%s, %d", text_of(self, k), best);
    }
}

static void first_row_of_each_key_follows_its_table(void **state)
{
    run(TABLES
        "CREATE CTABLE v AS SELECT DISTINCT ON (k) k, id FROM a ORDER BY k, n DESC NULLS LAST",
        expect_firsts);
}

static void expect_join(model *self, bool pads)
{
    for (const model_row *a = self->tables[0]; a < self->tables[0] + ROWS; a++) {
        size_t before = self->expected.count;
        for (const model_row *b = self->tables[1]; a->present && b < self->tables[1] + ROWS; b++)
            if (b->present && a->k != NONE && a->k == b->k && a->n != NONE && a->n < b->n)
                EXPECT(self, "%d, %d", a->n, b->n);
        if (pads && a->present && self->expected.count == before)
            EXPECT(self, "%s, NULL", text_of(self, a->n));
    }
}

static void expect_inner_join(model *self)
{
    expect_join(self, false);
}

static void expect_left_join(model *self)
{
    expect_join(self, true);
}

static void joins_follow_both_tables(void **state)
{
#define JOIN(kind)                                                                                 \
    TABLES "SELECT a.n, b.n FROM a " kind " b ON a.k = b.k AND a.n < b.n EMIT CHANGES"
    run(JOIN("JOIN"), expect_inner_join);
    run(JOIN("LEFT JOIN"), expect_left_join);
}

static void latest_event_of_each_key_is_kept(void **state)
{
    model self = {.random = {7}};
    self.rig = rig_new("CREATE STREAM a (id int, k int, n int); CREATE CTABLE v AS "
                       "SELECT DISTINCT ON (k) k, id FROM a ORDER BY k, n DESC NULLS LAST");
    buffer rows = {0};
    for (int id = 0; id < ROWS; id++) {
        change_row(&self, 0, id, true, &rows);
        if (id + 1 < ROWS && rng_chance(&self.random, 80))
            continue;
        rig_push(self.rig, "a", buffer_string(&rows));
        rows.size = 0;
        check_view(&self, expect_firsts);
        rig_restart(self.rig);
    }
    buffer_free(&rows);
    rig_destroy(&self.rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_follow_their_table),
        cmocka_unit_test(first_row_of_each_key_follows_its_table),
        cmocka_unit_test(joins_follow_both_tables),
        cmocka_unit_test(latest_event_of_each_key_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
