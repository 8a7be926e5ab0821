/* Sessions, CUMULATE, and windows that close by slack, count, time-out or arrival, against models
 * that look at every event. However the events are cut into batches, and with restarts between
 * them, a stream must give the same rows in the same order, and a CTable must end up the same. */
#include "tests/support/agent/query_rig.h"

#define EVENTS 700
#define KEYS 12
#define DELAY_S 6
#define MAX_WINDOWS (8 * EVENTS)

typedef struct {
    int64_t k, n, time_s, arrival_s;
    int64_t watermark_s; /* before it */
} event;

typedef struct {
    int64_t k, start, end, count, sum;
    uint32_t seen; /* a bit for each value of n */
    int64_t first_arrival_s;
} window;

typedef struct {
    window items[MAX_WINDOWS];
    size_t count;
    uint64_t late;
} window_list;

typedef enum { SESSIONS, BY_WATERMARK, BY_ARRIVAL, BY_SLACK, BY_COUNT } closing;

typedef struct {
    const char *call;
    closing by;
    int64_t slide, size, slack, timeout_s;
    bool cumulates, over_numbers;
} scenario;

static event events[EVENTS + 1];

static void make_events(rng *random)
{
    int64_t clock_s = -100, watermark_s = -1000, arrival_s = 1000;
    for (event *each = events; each <= events + EVENTS; each++) {
        clock_s += rng_chance(random, 20) ? rng_between(random, 1, 3) : 0;
        arrival_s += rng_chance(random, 8);
        int64_t lag_s = rng_chance(random, 30) ? rng_between(random, 0, 16) : 0;
        *each = (event){rng_between(random, 0, KEYS - 1), rng_between(random, 0, 30),
                        clock_s - lag_s, arrival_s, watermark_s};
        watermark_s = MAX(watermark_s, each->time_s - DELAY_S);
    }
}

static void add_event(window *to, const event *each)
{
    to->count++;
    to->sum += each->n;
    to->seen |= 1U << each->n;
}

static void model_session(const scenario *self, const event *each, window_list *out)
{
    window made = {.k = each->k, .start = each->time_s, .end = each->time_s + self->size};
    bool in_time = made.end > each->watermark_s;
    for (window *open = out->items; open < out->items + out->count; open++)
        in_time |= open->k == each->k && open->end > each->watermark_s &&
                   open->start <= each->time_s && each->time_s < open->end;
    out->late += !in_time;
    if (!in_time)
        return;
    add_event(&made, each);
    for (size_t i = out->count; i-- > 0;) {
        window other = out->items[i];
        if (other.k != each->k || other.end <= each->watermark_s || other.end <= each->time_s ||
            other.start >= each->time_s + self->size)
            continue;
        made.start = MIN(made.start, other.start);
        made.end = MAX(made.end, other.end);
        made.count += other.count;
        made.sum += other.sum;
        made.seen |= other.seen;
        out->items[i] = out->items[--out->count];
    }
    out->items[out->count++] = made;
}

/* Of the earlier events of its group, how many have at least that time. */
static int64_t earlier_from(const event *each, int64_t time_s)
{
    int64_t count = 0;
    for (const event *other = events; other < each; other++)
        count += other->k == each->k && other->time_s >= time_s;
    return count;
}

static window *find_window(window_list *list, int64_t k, int64_t start, int64_t end)
{
    for (window *each = list->items; each < list->items + list->count; each++)
        if (each->k == k && each->start == start && each->end == end)
            return each;
    return NULL;
}

static bool join_window(const scenario *self, const event *each, int64_t start, int64_t end,
                        window_list *out)
{
    window *found = find_window(out, each->k, start, end);
    if ((self->by == BY_WATERMARK && each->watermark_s >= end) ||
        (self->by == BY_SLACK && earlier_from(each, end) > self->slack) ||
        (found && self->timeout_s && each->arrival_s >= found->first_arrival_s + self->timeout_s))
        return false;
    if (!found) {
        found = &out->items[out->count++];
        *found = (window){each->k, start, end, .first_arrival_s = each->arrival_s};
    }
    add_event(found, each);
    return true;
}

static void model_grid(const scenario *self, const event *each, window_list *out)
{
    int64_t time = self->by == BY_ARRIVAL ? each->arrival_s : each->time_s, origin = 0;
    if (self->by == BY_COUNT) {
        origin = 1;
        time = earlier_from(each, INT64_MIN) + 1;
    }
    bool late = false;
    for (int64_t end = time + 1; end <= time + self->size; end++) {
        int64_t start =
            self->cumulates ? floor_divide(end - 1, self->size) * self->size : end - self->size;
        if ((start - origin) % self->slide == 0 && (!self->cumulates || end % self->slide == 0) &&
            start <= time && (self->by != BY_COUNT || start >= 1))
            late |= !join_window(self, each, start, end, out);
    }
    out->late += late;
}

static void push_events(query_rig *rig, const event *first, uint32_t count)
{
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, count, rig->memory);
    rows->header.watermark_us = first[count].watermark_s * SECOND_US;
    rows->header.commit_time_us = first->arrival_s * SECOND_US;
    int64_t *marks = ARENA_ARRAY(rig->memory, int64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        rows->columns[0].ints[i] = first[i].k;
        rows->columns[1].ints[i] = first[i].n;
        rows->columns[2].ints[i] = first[i].time_s * SECOND_US;
        rows->columns[3].floats[i] = (double)first[i].time_s / 10;
        bool behind = first[i].time_s < first[i].watermark_s;
        marks[i] = behind ? first[i].watermark_s * SECOND_US : WATERMARK_NONE;
        rows->behind = behind ? marks : rows->behind;
    }
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
}

static query_rig *run(const scenario *self, bool grows, bool distinct, uint32_t max_batch,
                      rng *random)
{
    char *script = memory_printf(
        "CREATE STREAM s (k int, n int, ts timestamp, x float8, "
        "WATERMARK FOR ts AS ts - INTERVAL '%d seconds');"
        "CREATE %s v AS SELECT k, window_start, window_end, count(*) c, sum(%s n) total, "
        "max(repeat('x', n + 1)) m FROM %s GROUP BY k, window_start, window_end",
        DELAY_S, grows ? "CTABLE" : "STREAM", distinct ? "DISTINCT" : "", self->call);
    query_rig *rig = rig_new(script);
    free(script);
    for (uint32_t at = 0, count; at < EVENTS; at += count) {
        uint32_t wanted =
            max_batch == EVENTS ? EVENTS : (uint32_t)rng_between(random, 1, max_batch);
        for (count = 1; count < MIN(wanted, EVENTS - at);) {
            if (events[at + count].arrival_s != events[at].arrival_s)
                break;
            count++;
        }
        push_events(rig, events + at, count);
        if (rng_below(random, 100) < count)
            rig_restart(rig);
    }
    pipeline_call call = {rig->scratch, events[EVENTS].arrival_s * SECOND_US, &rig->err};
    assert_ok(pipeline_close_windows(rig->running, call), rig->err);
    batch *last = rig_rows(rig, "s", "");
    last->header.watermark_us = TIME_MAX;
    assert_ok(rig_push_batch(rig, "s", last), rig->err);
    return rig;
}

static int64_t edge_of(const scenario *self, const column *edges, uint32_t row)
{
    if (self->over_numbers)
        return (int64_t)(edges->floats[row] * 10 + (edges->floats[row] < 0 ? -0.5 : 0.5));
    return edges->ints[row] / (self->by == BY_COUNT ? 1 : SECOND_US);
}

static void apply_output(const scenario *self, const batch *rows, window_list *out)
{
    for (uint32_t row = 0; row < rows->rows; row++) {
        const column *got = rows->columns;
        window given = {got[0].ints[row],
                        edge_of(self, &got[1], row),
                        edge_of(self, &got[2], row),
                        got[3].ints[row],
                        got[4].ints[row],
                        got[5].strings[row].size - 1,
                        0};
        window *known = find_window(out, given.k, given.start, given.end);
        assert_int_equal(known != NULL, batch_deletes(rows, row));
        if (known) {
            assert_int_equal(known->sum, given.sum);
            *known = out->items[--out->count];
        } else {
            out->items[out->count++] = given;
        }
    }
}

static void check_output(const scenario *self, query_rig *rig, window_list *model, bool distinct)
{
    window_list *given = NEW(window_list);
    int64_t promised_us = WATERMARK_NONE;
    VECTOR_EACH (rows, rig->given) {
        apply_output(self, *rows, given);
        for (uint32_t row = 0; promised_us != WATERMARK_NONE && row < (*rows)->rows; row++)
            assert_true((*rows)->columns[2].ints[row] > promised_us);
        promised_us = (*rows)->header.watermark_us;
    }
    assert_int_equal(given->count, model->count);
    for (const window *each = model->items; each < model->items + model->count; each++) {
        const window *got = find_window(given, each->k, each->start, each->end);
        int64_t distinct_sum = 0;
        for (int n = 0; n < 32; n++)
            distinct_sum += each->seen >> n & 1 ? n : 0;
        assert_true(got && got->count == each->count &&
                    got->sum == (distinct ? distinct_sum : each->sum) &&
                    got->seen == 31U - (uint32_t)__builtin_clz(each->seen));
    }
    assert_int_equal(pipeline_statistics(rig->running).late_events, model->late);
    free(given);
}

static void check_variant(const scenario *self, window_list *model, bool grows, bool distinct,
                          rng *random)
{
    query_rig *whole = run(self, grows, distinct, EVENTS, random);
    query_rig *cut = run(self, grows, distinct, 4, random);
    check_output(self, whole, model, distinct);
    check_output(self, cut, model, distinct);
    if (!grows)
        assert_string_equal(rig_output(cut), rig_output(whole));
    assert_string_equal(buffer_string(&cut->rejected), buffer_string(&whole->rejected));
    rig_destroy(&cut);
    rig_destroy(&whole);
}

static void check(scenario self)
{
    rng random = {(uint64_t)(self.slide * 100 + self.size)};
    make_events(&random);
    window_list *model = NEW(window_list);
    for (const event *each = events; each < events + EVENTS; each++)
        (self.by == SESSIONS ? model_session : model_grid)(&self, each, model);
    assert_true(model->late > 0 || self.by == BY_ARRIVAL || self.by == BY_COUNT);
    for (int variant = 0; variant < 4; variant++)
        check_variant(&self, model, variant & 1, variant & 2, &random);
    free(model);
}

static void sessions_merge_under_disorder(void **state)
{
    check((scenario){"SESSION(s, ts, '2 s')", SESSIONS, .size = 2});
    check((scenario){"SESSION(s, ts, '5 s')", SESSIONS, .size = 5});
}

static void cumulating_windows_match_the_model(void **state)
{
    check((scenario){"CUMULATE(s, ts, '3 s', '12 s')", BY_WATERMARK, 3, 12, .cumulates = true});
    check((scenario){"CUMULATE(s, ts, '2 s', '6 s', slack => 1)", BY_SLACK, 2, 6, .slack = 1,
                     .cumulates = true});
}

static void windows_over_arrival_close_by_the_clock(void **state)
{
    check((scenario){"HOP(s, _arrived, '2 s', '6 s')", BY_ARRIVAL, .slide = 2, .size = 6});
    check((scenario){"TUMBLE(s, _arrived, '9 s', timeout => '4 s')", BY_ARRIVAL, 9, 9,
                     .timeout_s = 4});
}

static void slack_holds_a_window_open_for_that_many_events(void **state)
{
    check((scenario){"TUMBLE(s, x, 0.3)", BY_SLACK, 3, 3, .over_numbers = true});
    check((scenario){"HOP(s, x, 0.2, 0.8, slack => 2)", BY_SLACK, 2, 8, .slack = 2,
                     .over_numbers = true});
    check((scenario){"HOP(s, ts, '4 s', '6 s', slack => 1)", BY_SLACK, 4, 6, .slack = 1});
}

static void windows_of_rows_match_the_model(void **state)
{
    check((scenario){"TUMBLE(s PARTITION BY k, rows => 5)", BY_COUNT, .slide = 5, .size = 5});
    check((scenario){"HOP(s PARTITION BY k, rows => 6, advance => 2)", BY_COUNT, .slide = 2,
                     .size = 6});
    check((scenario){"HOP(s PARTITION BY k, rows => 5, advance => 3)", BY_COUNT, .slide = 3,
                     .size = 5});
}

static void a_time_out_closes_only_its_own_window(void **state)
{
    check((scenario){"HOP(s, ts, '5 s', '15 s', timeout => '2 s')", BY_WATERMARK, 5, 15,
                     .timeout_s = 2});
    check((scenario){"TUMBLE(s, ts, '10 s', timeout => '1 s')", BY_WATERMARK, 10, 10,
                     .timeout_s = 1});
    check((scenario){"HOP(s, ts, '3 s', '9 s', slack => 3, timeout => '2 s')", BY_SLACK, 3, 9,
                     .slack = 3, .timeout_s = 2});
    check((scenario){"HOP(s PARTITION BY k, rows => 4, advance => 1, timeout => '3 s')", BY_COUNT,
                     1, 4, .timeout_s = 3});
}

static void tick(query_rig *rig, int64_t now_us)
{
    assert_ok(pipeline_tick(rig->running, now_us, (pipeline_call){rig->scratch, now_us, &rig->err}),
              rig->err);
}

static void a_tick_closes_the_last_window_of_a_quiet_stream(void **state)
{
    static const char *const calls[] = {"TUMBLE(s, _arrived, '10 s')",
                                        "SESSION(s, _arrived, '7 s')",
                                        "TUMBLE(s, rows => 5, timeout => '7 s')"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        char *script = memory_printf(
            "CREATE STREAM s (n int); SELECT sum(n) FROM %s GROUP BY window_end", calls[i]);
        query_rig *rig = rig_new(script);
        free(script);
        batch *rows = rig_rows(rig, "s", "42");
        rows->header.commit_time_us = 3 * SECOND_US;
        assert_ok(rig_push_batch(rig, "s", rows), rig->err);
        rig_restart(rig);
        assert_int_equal(pipeline_wake_time(rig->running), 10 * SECOND_US);
        tick(rig, 10 * SECOND_US - 1);
        assert_int_equal(rig->given.count, 0);
        tick(rig, 10 * SECOND_US);
        assert_non_null(strstr(rig_output(rig), "42"));
        assert_int_equal(pipeline_wake_time(rig->running), TIME_MAX);
        rig_destroy(&rig);
    }
}

static void many_sessions_give_their_memory_back(void **state)
{
    enum { SESSION_COUNT = 3 * BATCH_ROWS };
    query_rig *rig =
        rig_new("CREATE STREAM s (k int, ts timestamp, WATERMARK FOR ts AS ts);"
                "SELECT k, count(*) FROM SESSION(s, ts, '1 s') GROUP BY k, window_start");
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, SESSION_COUNT, rig->memory);
    for (int64_t i = 0; i < SESSION_COUNT; i++)
        rows->columns[0].ints[i] = rows->columns[1].ints[i] = i;
    assert_ok(rig_push_batch(rig, "s", rows), rig->err);
    size_t full_bytes = pipeline_statistics(rig->running).state_bytes;
    rig_push_at(rig, "s", "", 2 * SECOND_US);
    int64_t next = 0;
    VECTOR_EACH (given, rig->given)
        for (uint32_t row = 0; row < (*given)->rows; row++)
            assert_int_equal((*given)->columns[0].ints[row], next++);
    assert_int_equal(next, SESSION_COUNT);
    assert_true(pipeline_statistics(rig->running).state_bytes < full_bytes / 100);
    rig_destroy(&rig);
}

static void windows_that_close_before_their_time_outs_leave_nothing(void **state)
{
    query_rig *rig =
        rig_new("CREATE STREAM s (n int); SELECT count(*) FROM "
                "HOP(s, rows => 2, advance => 1, timeout => '1 day') GROUP BY window_end");
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, 100, rig->memory);
    memset(rows->columns[0].ints, 0, 100 * sizeof(int64_t));
    size_t early_bytes = 0;
    for (int round = 0; round < 100; round++) {
        assert_ok(rig_push_batch(rig, "s", rows), rig->err);
        early_bytes = round == 20 ? pipeline_statistics(rig->running).state_bytes : early_bytes;
    }
    assert_int_equal(pipeline_statistics(rig->running).state_bytes, early_bytes);
    rig_output(rig);
    tick(rig, DAY_US);
    assert_int_equal(rig->given.count, 1);
    assert_int_equal(rig->given.items[0]->columns[0].ints[0], 1);
    rig_destroy(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sessions_merge_under_disorder),
        cmocka_unit_test(cumulating_windows_match_the_model),
        cmocka_unit_test(windows_over_arrival_close_by_the_clock),
        cmocka_unit_test(slack_holds_a_window_open_for_that_many_events),
        cmocka_unit_test(windows_of_rows_match_the_model),
        cmocka_unit_test(a_time_out_closes_only_its_own_window),
        cmocka_unit_test(a_tick_closes_the_last_window_of_a_quiet_stream),
        cmocka_unit_test(windows_that_close_before_their_time_outs_leave_nothing),
        cmocka_unit_test(many_sessions_give_their_memory_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
