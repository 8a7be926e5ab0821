/* Window functions and top-N against their definitions, with random batch cuts and restarts. */
#include <inttypes.h>

#include "tests/support/agent/query_rig.h"

#define MAX_ROWS 60
#define NONE INT64_MIN /* a NULL, or no bound */
#define SEEDS 150
#define DELAY_S 3
#define WINDOW_S 8

static const char definitions[] =
    "CREATE CTABLE t (id int PRIMARY KEY, k int, x int, ts timestamp, note text);"
    "CREATE STREAM s (id int, k int, x int, ts timestamp, note text,"
    "                 WATERMARK FOR ts AS ts - INTERVAL '3 seconds');";

typedef struct {
    int64_t id, k, x, second;
    bool present;
} fact;

typedef enum { SUM, MAXIMUM, COUNT, FIRST, LAST, SECOND, LAG, LEAD, NUMBER, RANK, DENSE } callee;

static const char *const calls[] = {
    "sum(x)",         "max(x)",          "count(*) FILTER (WHERE x > 2)",
    "first_value(x)", "last_value(x)",   "nth_value(x, 2)",
    "lag(x, 2, id)",  "lead(x, 2, -id)", "row_number()",
    "rank()",         "dense_rank()"};

typedef struct {
    callee function;
    bool by_range, descending;
    bool in_windows; /* also partitioned by tumbling windows */
    int64_t start, end;
    int64_t limit; /* NONE unless it is top-N */
} window;

typedef struct {
    rng random;
    window spec;
    fact facts[MAX_ROWS]; /* by id */
    int64_t shown[MAX_ROWS];
    bool is_shown[MAX_ROWS];
    buffer history; /* all that was given, in order */
} scene;

static window random_window(rng *random, bool has_end)
{
    window spec = {.function = rng_below(random, COUNT_OF(calls)), .limit = NONE};
    spec.by_range = spec.function >= RANK || (spec.function <= COUNT && rng_chance(random, 50));
    int64_t reach = rng_chance(random, 20) ? 20 : 3;
    int64_t a = rng_between(random, -reach, reach), b = rng_between(random, -reach, reach);
    spec.start = rng_chance(random, 25) ? NONE : MIN(a, b);
    spec.end = !has_end && rng_chance(random, 25) ? NONE : MAX(a, b);
    return spec;
}

static void append_bound(buffer *sql, const window *spec, int64_t offset, const char *edge)
{
    if (offset == NONE)
        buffer_printf(sql, "UNBOUNDED %s", edge);
    else if (offset == 0)
        buffer_printf(sql, "CURRENT ROW");
    else
        buffer_printf(sql, spec->by_range ? "'%lld seconds' %s" : "%lld %s", llabs(offset),
                      offset < 0 ? "PRECEDING" : "FOLLOWING");
}

static query_rig *rig_for(const window *spec, const char *create, const char *source)
{
    buffer sql = {0};
    buffer_printf(&sql,
                  "%s %s SELECT id, result, note, k FROM (SELECT *, %s OVER (PARTITION BY k%s "
                  "ORDER BY ts%s%s %s BETWEEN ",
                  definitions, create, calls[spec->function],
                  spec->in_windows ? ", window_end" : "", spec->descending ? " DESC" : "",
                  spec->by_range ? "" : ", id", spec->by_range ? "RANGE" : "ROWS");
    append_bound(&sql, spec, spec->start, "PRECEDING");
    buffer_printf(&sql, " AND ");
    append_bound(&sql, spec, spec->end, "FOLLOWING");
    buffer_printf(&sql,
                  spec->in_windows ? ") AS result FROM TUMBLE(%s, ts, '8 seconds')) q"
                                   : ") AS result FROM %s) q",
                  source);
    if (spec->limit != NONE)
        buffer_printf(&sql, " WHERE result <= %" PRId64, spec->limit);
    query_rig *rig = rig_new(buffer_string(&sql));
    buffer_free(&sql);
    return rig;
}

/* The sort key, rising in the window's order. A NULL lies far past the rest. */
static int64_t key_of(const window *spec, const fact *row)
{
    int64_t key = row->second == NONE ? 1000000 : row->second;
    return spec->descending ? -key : key;
}

static size_t partition_of(const scene *self, const fact *row, const fact **members)
{
    size_t count = 0;
    for (const fact *other = self->facts; other < self->facts + MAX_ROWS; other++) {
        if (!other->present || other->k != row->k ||
            (self->spec.in_windows && other->second / WINDOW_S != row->second / WINDOW_S))
            continue;
        size_t at = count++;
        for (; at > 0 && key_of(&self->spec, members[at - 1]) > key_of(&self->spec, other); at--)
            members[at] = members[at - 1];
        members[at] = other;
    }
    return count;
}

static int64_t over_frame(callee function, const int64_t *frame, size_t size)
{
    if (function >= FIRST) {
        size_t at = function == LAST ? size - 1 : function == SECOND;
        return at < size ? frame[at] : NONE;
    }
    int64_t result = function == COUNT ? 0 : NONE;
    for (size_t i = 0; i < size; i++) {
        if (function == COUNT)
            result += frame[i] > 2;
        else if (frame[i] != NONE)
            result = function == SUM && result != NONE ? result + frame[i] : MAX(result, frame[i]);
    }
    return result;
}

static int64_t expected_result(const scene *self, const fact *row)
{
    const window *spec = &self->spec;
    const fact *members[MAX_ROWS];
    int64_t frame[MAX_ROWS], place = 0, rank = 1, dense = 1;
    const int64_t count = (int64_t)partition_of(self, row, members);
    size_t size = 0;
    for (int64_t i = 0; i < count; i++)
        place = members[i] == row ? i : place;
    for (int64_t i = 0; i < count; i++) {
        int64_t gap = key_of(spec, members[i]) - key_of(spec, row);
        int64_t distance = spec->by_range ? gap : i - place;
        bool both_null = spec->by_range && row->second == NONE && gap == 0;
        if (both_null || (distance >= spec->start && (spec->end == NONE || distance <= spec->end)))
            frame[size++] = members[i]->x;
        rank += gap < 0;
        dense += gap < 0 && (i == 0 || members[i]->second != members[i - 1]->second);
    }
    if (spec->function == LAG)
        return place >= 2 ? members[place - 2]->x : row->id;
    if (spec->function == LEAD)
        return place + 2 < count ? members[place + 2]->x : -row->id;
    if (spec->function >= NUMBER)
        return spec->function == NUMBER ? place + 1 : spec->function == RANK ? rank : dense;
    return over_frame(spec->function, frame, size);
}

/* Applies what was given, checking that each delete takes back a row as it was. */
static void collect(scene *self, query_rig *rig)
{
    for (int deletes = 1; deletes >= 0; deletes--) {
        VECTOR_EACH (given, rig->given) {
            const column *columns = (*given)->columns;
            for (uint32_t row = 0; row < (*given)->rows; row++) {
                if (batch_deletes(*given, row) != deletes)
                    continue;
                int64_t id = columns[0].ints[row];
                int64_t result = column_is_null(&columns[1], row) ? NONE : columns[1].ints[row];
                assert_int_equal(self->is_shown[id], deletes);
                assert_true(!deletes || self->shown[id] == result);
                assert_slice_is(string_slice(&columns[2].strings[row]), "a note that is not short");
                self->is_shown[id] = !deletes;
                self->shown[id] = result;
                buffer_printf(&self->history, "%" PRId64 " ", id);
            }
        }
    }
    rig->given.count = 0;
}

static void check_shown(const scene *self, bool may_wait)
{
    for (const fact *row = self->facts; row < self->facts + MAX_ROWS; row++) {
        int64_t result = row->present ? expected_result(self, row) : NONE;
        bool wanted = row->present && (self->spec.limit == NONE || result <= self->spec.limit);
        bool is_shown = self->is_shown[row - self->facts];
        assert_true(is_shown == wanted || (wanted && may_wait));
        if (is_shown)
            assert_int_equal(self->shown[row - self->facts], result);
    }
}

static void append_fact(buffer *text, const char *sign, const fact *row)
{
    buffer_printf(text, "%s%s%" PRId64, text->size ? "; " : "", sign, row->id);
    buffer_printf(text, row->k == NONE ? ", NULL" : ", %" PRId64, row->k);
    buffer_printf(text, row->x == NONE ? ", NULL" : ", %" PRId64, row->x);
    buffer_printf(text, row->second == NONE ? ", NULL" : ", 1970-01-01 00:%02" PRId64 ":%02" PRId64,
                  row->second / 60, row->second % 60);
    buffer_printf(text, ", a note that is not short");
}

static int64_t number_or_null(rng *random, int64_t bound)
{
    return rng_chance(random, 12) ? NONE : (int64_t)rng_below(random, bound);
}

static fact random_fact(rng *random, int64_t id)
{
    return (fact){id, number_or_null(random, 2), number_or_null(random, 9),
                  number_or_null(random, 15), true};
}

static void make_top_n(scene *self)
{
    self->spec.by_range = rng_chance(&self->random, 50);
    self->spec.function = self->spec.by_range ? RANK : NUMBER;
    self->spec.limit = rng_chance(&self->random, 10) ? 200 : rng_between(&self->random, 0, 4);
}

static void change_facts(scene *self, buffer *text)
{
    for (uint64_t left = 1 + rng_below(&self->random, rng_chance(&self->random, 20) ? 40 : 3);
         left > 0; left--) {
        int64_t id = (int64_t)rng_below(&self->random, MAX_ROWS);
        fact *row = &self->facts[id];
        bool was = row->present, is = !was || rng_chance(&self->random, 60);
        if (was)
            append_fact(text, is ? "< " : "- ", row);
        if (!was || rng_chance(&self->random, 85))
            *row = random_fact(&self->random, id);
        row->present = is;
        if (is)
            append_fact(text, was ? "> " : "", row);
    }
}

static void check_finite(scene *self)
{
    buffer text = {0};
    for (const fact *row = self->facts; row < self->facts + MAX_ROWS; row++)
        if (row->present)
            append_fact(&text, "", row);
    query_rig *rig = rig_for(&self->spec, "", "t");
    assert_ok(rig_run(rig, (rig_table[]){{"t", buffer_string(&text)}, {0}}), rig->err);
    memset(self->is_shown, 0, sizeof self->is_shown);
    collect(self, rig);
    check_shown(self, false);
    rig_destroy(&rig);
    buffer_free(&text);
}

static void results_follow_changing_rows_and_match_a_finite_query(void **state)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        scene self = {.random = {seed}};
        self.spec = random_window(&self.random, false);
        self.spec.descending = rng_chance(&self.random, 50);
        if (seed % 3 == 0)
            make_top_n(&self);
        query_rig *rig = rig_for(&self.spec, "CREATE CTABLE v AS", "t");
        for (int step = 0; step < 25; step++) {
            buffer text = {0};
            change_facts(&self, &text);
            rig_push(rig, "t", buffer_string(&text));
            buffer_free(&text);
            collect(&self, rig);
            check_shown(&self, false);
            if (rng_chance(&self.random, 15))
                rig_restart(rig);
        }
        rig_destroy(&rig);
        check_finite(&self);
        buffer_free(&self.history);
    }
}

/* Gives each event the watermark that it meets. One that is late is not `present`. */
static void make_events(scene *self, int64_t *marks_us)
{
    int64_t clock_s = 10, latest_s = 0;
    for (int64_t id = 0; id < MAX_ROWS; id++) {
        fact *row = &self->facts[id];
        *row = random_fact(&self->random, id);
        clock_s += rng_chance(&self->random, 5) ? 30 : rng_between(&self->random, 0, 1);
        row->second = clock_s - rng_between(&self->random, 0, DELAY_S + 2);
        const int64_t mark_s = latest_s - DELAY_S;
        row->present = self->spec.in_windows ? (row->second / WINDOW_S + 1) * WINDOW_S > mark_s
                                             : row->second >= mark_s;
        marks_us[id] = mark_s * SECOND_US;
        latest_s = MAX(latest_s, row->second);
    }
    marks_us[MAX_ROWS] = (latest_s - DELAY_S) * SECOND_US;
}

static void run_events(scene *self, const char *create, const int64_t *marks_us, int64_t most_rows)
{
    query_rig *rig = rig_for(&self->spec, create, "s");
    uint64_t late = 0;
    memset(self->is_shown, 0, sizeof self->is_shown);
    for (int64_t first = 0, end; first < MAX_ROWS; first = end) {
        end = first + rng_between(&self->random, 1, MIN(most_rows, MAX_ROWS - first));
        buffer text = {0};
        for (int64_t id = first; id < end; id++)
            append_fact(&text, "", &self->facts[id]);
        batch *rows = rig_rows(rig, "s", buffer_string(&text));
        buffer_free(&text);
        rows->header.watermark_us = marks_us[end];
        rows->behind = ARENA_ARRAY(rig->memory, int64_t, rows->rows);
        for (int64_t id = first; id < end; id++) {
            bool is_behind = self->facts[id].second * SECOND_US < marks_us[id];
            rows->behind[id - first] = is_behind ? marks_us[id] : WATERMARK_NONE;
            late += !self->facts[id].present;
        }
        assert_ok(rig_push_batch(rig, "s", rows), rig->err);
        collect(self, rig);
        if (rng_chance(&self->random, 15))
            rig_restart(rig);
    }
    rig_push_at(rig, "s", "", HOUR_US);
    collect(self, rig);
    const window *spec = &self->spec;
    bool needs_more_rows =
        spec->function == LEAD || (spec->function < LAG && !spec->by_range && spec->end > 0);
    check_shown(self, needs_more_rows && !spec->in_windows);
    assert_int_equal(pipeline_statistics(rig->running).late_events, late);
    rig_destroy(&rig);
}

static void a_stream_gives_each_row_once_in_an_order_that_ignores_batches(void **state)
{
    for (uint64_t seed = 1; seed <= 2 * (uint64_t)SEEDS; seed++) {
        scene self = {.random = {seed}};
        const bool in_windows = seed % 3 == 0;
        self.spec = random_window(&self.random, !in_windows);
        self.spec.in_windows = in_windows;
        self.spec.descending = in_windows && rng_chance(&self.random, 50);
        if (seed % 4 == 0)
            make_top_n(&self);
        int64_t marks_us[MAX_ROWS + 1];
        make_events(&self, marks_us);
        run_events(&self, "CREATE STREAM v AS", marks_us, 2);
        buffer first = self.history;
        self.history = (buffer){0};
        run_events(&self, "CREATE STREAM v AS", marks_us, 40);
        assert_string_equal(buffer_string(&self.history), buffer_string(&first));
        if (in_windows)
            run_events(&self, "CREATE CTABLE v AS", marks_us, 10);
        buffer_free(&first);
        buffer_free(&self.history);
    }
}

static size_t bytes_after(const char *query, int64_t seconds)
{
    buffer sql = {0};
    buffer_printf(&sql, "%s %s", definitions, query);
    query_rig *rig = rig_new(buffer_string(&sql));
    for (int64_t second = 0; second < seconds; second++) {
        sql.size = 0;
        append_fact(&sql, "", &(fact){second, second / 4, second % 7, second, true});
        rig_push_at(rig, "s", buffer_string(&sql), second * SECOND_US);
    }
    size_t bytes = pipeline_statistics(rig->running).state_bytes;
    rig_destroy(&rig);
    buffer_free(&sql);
    return bytes;
}

static void state_does_not_grow_past_what_frames_can_reach(void **state)
{
    static const char *const queries[] = {
        "SELECT max(x) OVER (PARTITION BY k ORDER BY ts RANGE '5 seconds' PRECEDING) FROM s",
        "SELECT sum(x) OVER w, first_value(note) OVER w, lead(x) OVER w FROM s WINDOW w AS (ORDER "
        "BY ts)",
        "SELECT lag(note, 3) OVER (PARTITION BY x), row_number() OVER () FROM s",
        "SELECT count(*) OVER (PARTITION BY k, window_end) FROM TUMBLE(s, ts, '8 seconds')",
        "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY window_end ORDER BY x) AS n "
        "FROM TUMBLE(s, ts, '8 seconds')) q WHERE n < 3 EMIT CHANGES",
        "CREATE CTABLE v AS SELECT id FROM s ORDER BY id DESC LIMIT 5",
    };
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        assert_true(bytes_after(queries[i], 1000) <= bytes_after(queries[i], 100) * 3 / 2);
}

/* The sum of the first column, over the rows that were given and not taken back. */
static int64_t net_sum(const query_rig *rig)
{
    int64_t sum = 0;
    VECTOR_EACH (given, rig->given)
        for (uint32_t row = 0; row < (*given)->rows; row++)
            sum += (*given)->columns[0].ints[row] * (batch_deletes(*given, row) ? -1 : 1);
    return sum;
}

static void a_partition_may_be_larger_than_a_batch(void **state)
{
    static const struct {
        const char *source, *query;
    } cases[] = {
        {"t", "SELECT count(*) OVER (ORDER BY id DESC), note FROM t"},
        {"t", "SELECT count(*) OVER (ORDER BY id DESC), note FROM t EMIT CHANGES"},
        {"s", "SELECT count(*) OVER (ORDER BY ts, id), note FROM s"},
        {"s", "SELECT count(*) OVER (PARTITION BY ts ORDER BY id DESC), note FROM s"},
        {"s", "SELECT n FROM (SELECT row_number() OVER (ORDER BY id DESC) AS n FROM s) q "
              "WHERE n < 99999 EMIT CHANGES"},
    };
    const int64_t count = 2 * BATCH_ROWS + 5;
    buffer text = {0}, sql = {0};
    for (int64_t id = 1; id < count; id++)
        append_fact(&text, "", &(fact){id, 0, 0, 0, true});
    const char *last = "99999, 0, 0, 1970-01-01, the last";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sql.size = 0;
        buffer_printf(&sql, "%s %s", definitions, cases[i].query);
        query_rig *rig = rig_new(buffer_string(&sql));
        if (rig->plan->continuous) {
            rig_push(rig, cases[i].source, buffer_string(&text));
            rig_restart(rig);
            rig_push_at(rig, cases[i].source, last, HOUR_US);
        } else {
            rig_table tables[] = {{"t", buffer_string(&text)}, {"t", last}, {0}};
            assert_ok(rig_run(rig, tables), rig->err);
        }
        assert_int_equal(net_sum(rig), count * (count + 1) / 2);
        rig_destroy(&rig);
    }
    buffer_free(&text);
    buffer_free(&sql);
}

static void top_n_gives_a_batch_as_updates_of_its_places(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM bids (item int, price int);"
                             "CREATE CTABLE v AS SELECT * FROM (SELECT *, row_number() OVER "
                             "(PARTITION BY item ORDER BY price DESC) AS n FROM bids) q "
                             "WHERE n <= 2");
    assert_int_equal(catalog_find(rig->relations, "v")->key.count, 2);
    rig_push(rig, "bids", "1, 5; 1, 6; 1, 7; 2, 1");
    assert_string_equal(rig_output(rig), "1, 7, 1; 1, 6, 2; 2, 1, 1");
    rig_push(rig, "bids", "1, 3; 1, 6");
    assert_string_equal(rig_output(rig), "");
    rig_push(rig, "bids", "2, 4");
    assert_string_equal(rig_output(rig), "< 2, 1, 1; > 2, 4, 1; 2, 1, 2");
    rig_destroy(&rig);
}

static void a_change_gives_only_the_rows_whose_results_differ(void **state)
{
    query_rig *rig = rig_new("CREATE CTABLE t (id int PRIMARY KEY, x int);"
                             "SELECT id, sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t "
                             "EMIT CHANGES");
    rig_push(rig, "t", "1, 1; 2, 2; 3, 3; 4, 4; 5, 5");
    assert_string_equal(rig_output(rig), "1, 1; 2, 3; 3, 5; 4, 7; 5, 9");
    rig_push(rig, "t", "< 2, 2; > 2, 10");
    assert_string_equal(rig_output(rig), "< 2, 3; > 2, 11; < 3, 5; > 3, 13");
    rig_destroy(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_follow_changing_rows_and_match_a_finite_query),
        cmocka_unit_test(a_stream_gives_each_row_once_in_an_order_that_ignores_batches),
        cmocka_unit_test(state_does_not_grow_past_what_frames_can_reach),
        cmocka_unit_test(a_partition_may_be_larger_than_a_batch),
        cmocka_unit_test(top_n_gives_a_batch_as_updates_of_its_places),
        cmocka_unit_test(a_change_gives_only_the_rows_whose_results_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
