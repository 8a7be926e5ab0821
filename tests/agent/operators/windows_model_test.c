/* Windows over disordered events against a count of each window by hand. However the events are
 * cut into batches, and with restarts between them, the same rows must come in the same order. */
#include "tests/support/agent/query_rig.h"

#define EVENTS (2 * BATCH_ROWS + 500)
#define KEYS 9
#define DELAY_S 3

typedef struct {
    int64_t k, n, time_s;
    int64_t watermark_s; /* before it */
} event;

typedef struct {
    int64_t slide_s, size_s;
    bool distinct;
    event events[EVENTS + 1];
} scenario;

static void make_events(scenario *self, rng *random)
{
    int64_t clock_s = -100, watermark_s = -1000;
    for (event *each = self->events; each <= self->events + EVENTS; each++) {
        clock_s += rng_chance(random, 1) ? rng_between(random, 1, 12) : 0;
        int64_t lag_s = rng_chance(random, 4) ? rng_between(random, 0, 20) : 0;
        *each = (event){rng_between(random, 0, KEYS - 1), rng_between(random, 0, 30),
                        clock_s - lag_s, watermark_s};
        watermark_s = MAX(watermark_s, each->time_s - DELAY_S);
    }
}

static void push_events(query_rig *rig, const event *events, uint32_t count)
{
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, count, rig->memory);
    rows->header.watermark_us = events[count].watermark_s * SECOND_US;
    int64_t *marks = ARENA_ARRAY(rig->memory, int64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        rows->columns[0].ints[i] = events[i].k;
        rows->columns[1].ints[i] = events[i].n;
        rows->columns[2].ints[i] = events[i].time_s * SECOND_US;
        bool behind = events[i].time_s < events[i].watermark_s;
        marks[i] = behind ? events[i].watermark_s * SECOND_US : WATERMARK_NONE;
        rows->behind = behind ? marks : rows->behind;
    }
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
}

static query_rig *run(const scenario *self, uint32_t max_batch, rng *random)
{
    char *script = memory_printf(
        "CREATE STREAM s (k int, n int, ts timestamp, WATERMARK FOR ts AS ts - INTERVAL '3 "
        "seconds');"
        "CREATE STREAM v AS SELECT window_end, k, count(%s n) c, sum(n) total, max(n) m, "
        "sum(n::numeric)::int exact, min(n::float8)::int least "
        "FROM HOP(s, ts, INTERVAL '%d seconds', INTERVAL '%d seconds') "
        "GROUP BY k, window_start, window_end",
        self->distinct ? "DISTINCT" : "", (int)self->slide_s, (int)self->size_s);
    query_rig *rig = rig_new(script);
    free(script);
    for (uint32_t at = 0, count; at < EVENTS; at += count) {
        count = max_batch == EVENTS ? EVENTS : (uint32_t)rng_between(random, 1, max_batch);
        count = MIN(count, EVENTS - at);
        push_events(rig, self->events + at, count);
        if (rng_below(random, 500) < count)
            rig_restart(rig);
    }
    rig_push_at(rig, "s", "", TIME_MAX);
    return rig;
}

static void check_row(const scenario *self, const batch *rows, uint32_t row, int64_t *placed)
{
    int64_t end_s = rows->columns[0].ints[row] / SECOND_US, count = 0, sum = 0;
    uint32_t seen = 0;
    for (const event *each = self->events; each < self->events + EVENTS; each++) {
        if (each->time_s < end_s && each->time_s >= end_s - self->size_s &&
            each->k == rows->columns[1].ints[row] && each->watermark_s < end_s) {
            count++;
            sum += each->n;
            seen |= 1U << each->n;
        }
    }
    assert_true(seen != 0);
    int64_t expected[] = {self->distinct ? __builtin_popcount(seen) : count, sum,
                          31 - __builtin_clz(seen), sum, __builtin_ctz(seen)};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(rows->columns[2 + i].ints[row], expected[i]);
    *placed += count;
}

static void check_against_model(const scenario *self, query_rig *rig)
{
    int64_t placed = 0, promised_us = WATERMARK_NONE;
    VECTOR_EACH (rows, rig->given) {
        for (uint32_t row = 0; row < (*rows)->rows; row++) {
            assert_true((*rows)->columns[0].ints[row] > promised_us);
            check_row(self, *rows, row, &placed);
        }
        promised_us = (*rows)->header.watermark_us;
    }
    uint64_t late = 0, lost = 0;
    for (const event *each = self->events; each < self->events + EVENTS; each++) {
        int made = 0, missed = 0;
        for (int64_t end_s = each->time_s + 1; end_s <= each->time_s + self->size_s; end_s++)
            if ((end_s - self->size_s) % self->slide_s == 0)
                *(each->watermark_s < end_s ? &made : &missed) += 1;
        placed -= made;
        late += missed > 0;
        lost += missed > 0 && made == 0;
    }
    assert_int_equal(placed, 0);
    assert_true(late > 0);
    assert_int_equal(pipeline_statistics(rig->running).late_events, late);
    for (size_t i = 0; i < rig->rejected.size; i++)
        lost -= rig->rejected.data[i] == '\n';
    assert_int_equal(lost, 0);
}

static void check_windows(int64_t slide_s, int64_t size_s, bool distinct)
{
    rng random = {(uint64_t)(slide_s * 100 + size_s)};
    scenario *self = NEW(scenario);
    self->slide_s = slide_s;
    self->size_s = size_s;
    self->distinct = distinct;
    make_events(self, &random);
    query_rig *whole = run(self, EVENTS, &random);
    check_against_model(self, whole);
    const char *output = rig_output(whole);
    for (uint32_t max_batch = 1; max_batch <= 900; max_batch *= 30) {
        query_rig *cut = run(self, max_batch, &random);
        assert_string_equal(rig_output(cut), output);
        assert_string_equal(buffer_string(&cut->rejected), buffer_string(&whole->rejected));
        rig_destroy(&cut);
    }
    rig_destroy(&whole);
    free(self);
}

static void tumbling_windows_match_the_model(void **state)
{
    check_windows(5, 5, false);
}

static void windows_that_share_panes_match_the_model(void **state)
{
    check_windows(2, 10, false);
    check_windows(4, 6, false);
}

static void windows_that_cannot_share_panes_match_the_model(void **state)
{
    check_windows(3, 9, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tumbling_windows_match_the_model),
        cmocka_unit_test(windows_that_share_panes_match_the_model),
        cmocka_unit_test(windows_that_cannot_share_panes_match_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
