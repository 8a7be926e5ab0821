/* Joins of streams, against nested loops over the same events. */
#include <inttypes.h>

#include "tests/support/agent/query_rig.h"

#define EVENTS 240
#define DELAY_S 4
#define NO_KEY (-1)

#define STREAMS                                                                                    \
    "CREATE STREAM a (id int, k int, note text, ts timestamp, WATERMARK FOR ts AS ts);"            \
    "CREATE STREAM b (id int, k int, note text, ts timestamp, WATERMARK FOR ts AS ts);"

typedef struct {
    int side, key;
    int64_t time_s;
    int64_t before_us, after_us; /* its stream's watermark */
} event;

/* A join as SQL, and as the model sees it. */
typedef struct {
    const char *from;
    int64_t least_s, most_s;
    bool keeps[2];
    bool keyless, tests_ids, nearest, one_stream, bandless;
} join_case;

#define NEAR "b.ts BETWEEN a.ts - INTERVAL '3 s' AND a.ts + INTERVAL '5 s'"
#define IDS "(a.id + b.id) % 3 > 0"

static const join_case cases[] = {
    {"a JOIN b ON a.k = b.k AND " NEAR, -3, 5, .keeps = {false}},
    {"a, b WHERE " NEAR " AND " IDS, -3, 5, .keyless = true, .tests_ids = true},
    {"a LEFT JOIN b ON a.k = b.k AND " NEAR " AND " IDS, -3, 5, {true}, .tests_ids = true},
    {"a RIGHT JOIN b ON a.k = b.k AND " NEAR, -3, 5, .keeps = {false, true}},
    {"a FULL JOIN b ON a.k = b.k AND " NEAR " AND " IDS, -3, 5, {true, true}, .tests_ids = true},
    {"a FULL JOIN b USING (k, ts)", 0, 0, .keeps = {true, true}},
    {"a FULL JOIN b ON a.k = b.k AND b.ts - a.ts > INTERVAL '2 s' AND a.ts >= b.ts - INTERVAL '9 "
     "s'",
     3, 9, .keeps = {true, true}},
    {"a FULL JOIN b ON a.k = b.k AND b.ts < a.ts AND a.ts - b.ts <= INTERVAL '6 s'", -6, -1,
     .keeps = {true, true}},
    {"a LEFT JOIN b USING (k) WHERE abs(extract(epoch FROM a.ts - b.ts)) < 4", -3, 3,
     .keeps = {false}},
    {"a JOIN a b ON a.k = b.k AND " NEAR, -3, 5, .one_stream = true},
    {"a FULL JOIN a b ON a.k = b.k AND " NEAR " AND " IDS,
     -3,
     5,
     {true, true},
     .tests_ids = true,
     .one_stream = true},
    {"a JOIN b ON a.k = b.k AND " IDS, -1000, 1000, .tests_ids = true, .bandless = true},
    {"a ASOF JOIN b ON a.k = b.k AND a.ts >= b.ts", -1000, 0, .nearest = true},
    {"a ASOF LEFT JOIN b ON b.ts < a.ts AND a.k = b.k", -1000, -1, {true}, .nearest = true},
    {"a ASOF LEFT JOIN a b ON a.ts - INTERVAL '2 s' >= b.ts",
     -1000,
     -2,
     {true},
     .keyless = true,
     .nearest = true,
     .one_stream = true},
};

static void make_events(event *events, const join_case *join, rng *random)
{
    int64_t watermarks_us[] = {WATERMARK_NONE, WATERMARK_NONE}, clocks_s[] = {100, 100};
    int side = 0;
    for (event *each = events; each < events + EVENTS; each++) {
        side ^= !join->one_stream && rng_chance(random, 20);
        clocks_s[side] += rng_between(random, 0, 1);
        *each =
            (event){side, (int)rng_between(random, NO_KEY, 3),
                    clocks_s[side] - rng_between(random, 0, DELAY_S + 2), watermarks_us[side], 0};
        watermarks_us[side] = MAX(watermarks_us[side], (each->time_s - DELAY_S) * SECOND_US);
        each->after_us = watermarks_us[side];
    }
}

static bool is_late(const event *self)
{
    return self->time_s * SECOND_US < self->before_us;
}

static bool takes_part(const join_case *join, const event *self, int side)
{
    return (join->one_stream || self->side == side) && (join->bandless || !is_late(self));
}

static bool matches(const join_case *join, const event *events, int left, int right)
{
    const event *a = &events[left], *b = &events[right];
    return takes_part(join, a, 0) && takes_part(join, b, 1) &&
           (join->keyless || (a->key == b->key && a->key != NO_KEY)) &&
           b->time_s - a->time_s >= join->least_s && b->time_s - a->time_s <= join->most_s &&
           (!join->tests_ids || (left + right) % 3 > 0);
}

/* How often each pair comes. EVENTS stands for padding. */
typedef struct {
    uint8_t counts[EVENTS + 1][EVENTS + 1];
} pair_counts;

static void model(const join_case *join, const event *events, pair_counts *out)
{
    bool matched[2][EVENTS] = {0};
    for (int left = 0; left < EVENTS; left++) {
        int nearest = -1;
        for (int right = 0; right < EVENTS; right++) {
            if (!matches(join, events, left, right))
                continue;
            matched[0][left] = matched[1][right] = true;
            out->counts[left][right] = !join->nearest;
            if (nearest < 0 || events[right].time_s >= events[nearest].time_s)
                nearest = right;
        }
        if (nearest >= 0)
            out->counts[left][nearest] = 1;
    }
    for (int at = 0; at < EVENTS; at++) {
        out->counts[at][EVENTS] =
            join->keeps[0] && takes_part(join, &events[at], 0) && !matched[0][at];
        out->counts[EVENTS][at] =
            join->keeps[1] && takes_part(join, &events[at], 1) && !matched[1][at];
    }
}

static void push_events(query_rig *rig, const event *events, int first, int end)
{
    const char *name = events[first].side ? "b" : "a";
    const uint32_t count = (uint32_t)(end - first);
    batch *rows = batch_new(&catalog_find(rig->relations, name)->schema, count, rig->memory);
    for (uint32_t row = 0; row < count; row++) {
        const int id = first + (int)row;
        const event *each = &events[id];
        const char *note = arena_printf(rig->memory, "the note of event %d", id);
        rows->columns[0].ints[row] = id;
        column_set(&rows->columns[1], row,
                   &(value){.as_int = each->key, .is_null = each->key == NO_KEY}, count,
                   rig->memory);
        rows->columns[2].strings[row] = string_borrow(note, strlen(note));
        rows->columns[3].ints[row] = each->time_s * SECOND_US;
        if (is_late(each) && !rows->behind)
            rows->behind =
                column_repeat(TYPE_BIGINT, &(value){.as_int = WATERMARK_NONE}, count, rig->memory)
                    .ints;
        if (is_late(each))
            rows->behind[row] = each->before_us;
    }
    rows->header.watermark_us = events[end - 1].after_us;
    assert_ok(rig_push_batch(rig, name, rows), rig->err);
}

/* Counts what came out since batch *seen, and checks it against the watermark given before. */
static void take_output(query_rig *rig, size_t *seen, int64_t watermark_us, pair_counts *out)
{
    for (; *seen < rig->given.count; ++*seen) {
        const batch *rows = rig->given.items[*seen];
        for (uint32_t row = 0; row < rows->rows; row++) {
            int64_t ids[2];
            for (uint32_t side = 0; side < 2; side++) {
                const field *time = &rig->plan->root->schema.fields[2 + side];
                ids[side] = column_is_null(&rows->columns[side], row)
                                ? EVENTS
                                : rows->columns[side].ints[row];
                if (ids[side] != EVENTS && time->is_event_time && watermark_us != WATERMARK_NONE)
                    assert_true(rows->columns[2 + side].ints[row] >=
                                watermark_us - time->time_lag_us);
            }
            out->counts[ids[0]][ids[1]]++;
        }
        watermark_us = MAX(watermark_us, rows->header.watermark_us);
    }
}

/* Returns the output as text, which the caller frees. */
static char *run(const join_case *join, const event *events, int most_rows, rng *random)
{
    char *script = memory_printf(
        STREAMS "CREATE STREAM v (l, r, lt, rt, ln, rn) AS SELECT a.id, b.id, a.ts, b.ts, a.note, "
                "b.note FROM %s",
        join->from);
    query_rig *rig = rig_new(script);
    pair_counts *wanted = NEW(pair_counts), *found = NEW(pair_counts);
    size_t seen = 0, late = 0;
    for (int first = 0, end; first < EVENTS; first = end) {
        const int limit = first + (int)rng_between(random, 1, MIN(most_rows, EVENTS - first));
        for (end = first; end < limit && events[end].side == events[first].side; end++)
            late += !join->bandless && is_late(&events[end]);
        const int64_t watermark_us = pipeline_watermark(rig->running);
        push_events(rig, events, first, end);
        take_output(rig, &seen, watermark_us, found);
        if (most_rows > 1 && rng_chance(random, 20))
            rig_restart(rig);
    }
    const int64_t watermark_us = pipeline_watermark(rig->running);
    rig_push_at(rig, "a", "", DAY_US);
    rig_push_at(rig, "b", "", DAY_US);
    take_output(rig, &seen, watermark_us, found);
    model(join, events, wanted);
    if (memcmp(wanted, found, sizeof *found) != 0 || seen == 0)
        fail_test("%s does not give the model's pairs", join->from);
    assert_int_equal(pipeline_statistics(rig->running).late_events, late << join->one_stream);
    char *text = memory_strdup(rig_output(rig));
    free(wanted);
    free(found);
    free(script);
    rig_destroy(&rig);
    return text;
}

static void joins_give_the_models_pairs_in_one_order_however_they_are_cut(void **state)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        for (const join_case *join = cases; join < cases + COUNT_OF(cases); join++) {
            rng random = {seed * 1000 + (uint64_t)(join - cases)};
            event events[EVENTS];
            make_events(events, join, &random);
            char *singly = run(join, events, 1, &random), *cut = run(join, events, 40, &random);
            assert_string_equal(singly, cut);
            free(singly);
            free(cut);
        }
    }
}

/* Pushes rows of one key, a second apart. */
static void push_run(query_rig *rig, const char *name, int64_t first_s, uint32_t count)
{
    batch *rows = batch_new(&catalog_find(rig->relations, name)->schema, count, rig->memory);
    for (uint32_t row = 0; row < count; row++) {
        rows->columns[0].ints[row] = first_s + row;
        rows->columns[1].ints[row] = 1;
        rows->columns[2].strings[row] = string_borrow("", 0);
        rows->columns[3].ints[row] = (first_s + row) * SECOND_US;
    }
    rows->header.watermark_us = rows->columns[3].ints[count - 1];
    assert_ok(rig_push_batch(rig, name, rows), rig->err);
}

static void state_does_not_grow_as_the_watermarks_pass(void **state)
{
    static const char *const scripts[] = {
        STREAMS "SELECT a.id FROM a JOIN b ON a.k = b.k AND " NEAR,
        STREAMS "SELECT a.id FROM a FULL JOIN b ON a.id = b.id AND " NEAR,
        STREAMS "SELECT id FROM (SELECT a.id, a.ts, b.ts AS other FROM a JOIN b USING (id) WHERE "
                "a.k = 1) j WHERE ts = other",
        STREAMS
        "WITH c AS (SELECT k, count(*) AS n, window_start, window_end FROM HOP(a, ts, INTERVAL '5 "
        "s', INTERVAL '10 s') GROUP BY 1, 3, 4) SELECT k FROM c JOIN (SELECT max(n) AS n, "
        "window_start FROM c GROUP BY 2, window_end) m USING (window_start, n)",
        STREAMS "SELECT a.id FROM a ASOF JOIN b USING (k, ts)",
    };
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        query_rig *rig = rig_new(scripts[i]);
        for (int64_t first_s = 0; first_s < 10000; first_s += 50) {
            push_run(rig, "a", first_s, 50);
            push_run(rig, "b", first_s, 50);
            assert_in_range(pipeline_statistics(rig->running).state_bytes, 1, 32000);
        }
        rig_destroy(&rig);
    }
}

static void a_hot_key_is_tried_only_within_the_band(void **state)
{
    enum { ROWS = 20000 };
    /* The first term fails for any pair outside the band that is tried. */
    query_rig *rig = rig_new(STREAMS "SELECT a.id FROM a JOIN b ON 1 / (1 / (abs(a.id - b.id) / 6 "
                                     "+ 1)) = 1 AND a.k = b.k AND " NEAR);
    push_run(rig, "a", 0, ROWS);
    push_run(rig, "b", 0, ROWS);
    assert_int_equal(pipeline_statistics(rig->running).failed_events, 0);
    assert_int_equal(pipeline_node_rows(rig->running, rig->plan->root), 9 * ROWS - 6 - 15);
    rig_destroy(&rig);
}

static void late_rows_and_pairs_that_fail_are_rejected_and_the_join_goes_on(void **state)
{
    query_rig *rig = rig_new(STREAMS "SELECT a.id, b.id FROM a LEFT JOIN b ON a.ts = b.ts AND "
                                     "a.id / b.id > 0");
    rig_push_at(rig, "a", "1,1,x,1970-01-01 00:00:01; 2,1,x,1970-01-01 00:00:02", 5 * SECOND_US);
    rig_push_at(rig, "b", "0,1,x,1970-01-01 00:00:01; 2,1,x,1970-01-01 00:00:02", 5 * SECOND_US);
    rig_push(rig, "a", "3,1,x,1970-01-01 00:00:04; 4,1,x,infinity");
    assert_string_equal(rig_output(rig), "2, 2");
    const char *rejected = buffer_string(&rig->rejected);
    assert_non_null(strstr(rejected, "division by zero"));
    assert_non_null(strstr(rejected, "closed the join to ts before 1970-01-01 00:00:05"));
    assert_non_null(strstr(rejected, "ts is infinite"));
    rig_destroy(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joins_give_the_models_pairs_in_one_order_however_they_are_cut),
        cmocka_unit_test(state_does_not_grow_as_the_watermarks_pass),
        cmocka_unit_test(a_hot_key_is_tried_only_within_the_band),
        cmocka_unit_test(late_rows_and_pairs_that_fail_are_rejected_and_the_join_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
