/* BSORT, ON_CHANGE, ON_SILENCE and RESAMPLE over disordered events, against naive models. However
 * the events are cut into batches, and with restarts between them, the same rows must come in the
 * same order. */
#include "tests/support/agent/query_rig.h"

#define EVENTS (BATCH_ROWS + 900)
#define KEYS 7
#define DELAY_S 3
#define NO_NUMBER (-1)
#define ARRIVAL_GAP_S 5

static const char streams[] = "CREATE STREAM s (id int, k int, n int, note text, ts timestamp,"
                              "                 WATERMARK FOR ts AS ts - INTERVAL '3 seconds');"
                              "CREATE STREAM r (id int, k int, n int, note text, ts timestamp,"
                              "                 WATERMARK FOR ts AS ts - INTERVAL '3 seconds');";

/* Key 0 is NULL. */
typedef struct {
    int id, k, n, time_s, arrival_s;
    int watermark_s; /* before it */
} event;

typedef struct {
    event events[2][EVENTS + 1]; /* of s and r */
    event ordered[2][EVENTS];    /* those that are not late, by time */
    int ordered_count[2];
    rng random;
    buffer expected;
} scenario;

static int by_time(const void *a, const void *b)
{
    const event *left = a, *right = b;
    return left->time_s != right->time_s ? left->time_s - right->time_s : left->id - right->id;
}

static void make_events(scenario *self, int side)
{
    rng *random = &self->random;
    int clock_s = 100, watermark_s = 0, arrival_s = 0;
    for (int id = 0; id <= EVENTS; id++) {
        clock_s += rng_chance(random, 20) ? (int)rng_between(random, 1, 4) : 0;
        arrival_s += rng_chance(random, 4) ? (int)rng_between(random, 1, 6) : 0;
        event made = {.id = id, .arrival_s = arrival_s, .watermark_s = watermark_s};
        made.k = (int)rng_below(random, KEYS);
        made.n = (int)rng_between(random, NO_NUMBER, 9);
        made.time_s = clock_s - (rng_chance(random, 20) ? (int)rng_between(random, 0, 8) : 0);
        self->events[side][id] = made;
        if (id < EVENTS && made.time_s >= watermark_s)
            self->ordered[side][self->ordered_count[side]++] = made;
        watermark_s = MAX(watermark_s, made.time_s - DELAY_S);
    }
    qsort(self->ordered[side], self->ordered_count[side], sizeof(event), by_time);
}

static int make_scenario(void **state)
{
    static uint64_t seed;
    scenario *self = *state = NEW(scenario);
    self->random.state = ++seed;
    make_events(self, 0);
    make_events(self, 1);
    return 0;
}

static int free_scenario(void **state)
{
    scenario *self = *state;
    buffer_free(&self->expected);
    free(self);
    return 0;
}

#define expect(self, ...)                                                                          \
    (buffer_append_string(&(self)->expected, (self)->expected.size ? "; " : ""),                   \
     buffer_printf(&(self)->expected, __VA_ARGS__))

static void push_events(query_rig *rig, const char *name, const event *events, uint32_t count)
{
    batch *rows = batch_new(&catalog_find(rig->relations, name)->schema, count, rig->memory);
    rows->header.watermark_us = events[count].watermark_s * SECOND_US;
    rows->header.commit_time_us = events->arrival_s * SECOND_US;
    int64_t *marks = ARENA_ARRAY(rig->memory, int64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const event *each = &events[i];
        const char *note = arena_printf(rig->memory, "a_long_note_on_%d", each->id);
        value cells[] = {{.as_int = each->id},
                         {.as_int = each->k, .is_null = each->k == 0},
                         {.as_int = each->n, .is_null = each->n == NO_NUMBER},
                         {.as_string = string_borrow(note, strlen(note))},
                         {.as_int = each->time_s * SECOND_US}};
        for (size_t at = 0; at < COUNT_OF(cells); at++)
            column_set(&rows->columns[at], i, &cells[at], count, rig->memory);
        bool behind = each->time_s < each->watermark_s;
        marks[i] = behind ? each->watermark_s * SECOND_US : WATERMARK_NONE;
        rows->behind = behind ? marks : rows->behind;
    }
    assert_ok(rig_push_batch(rig, name, rows), rig->err);
}

static void tick(query_rig *rig, int64_t now_us)
{
    assert_ok(pipeline_tick(rig->running, now_us, (pipeline_call){rig->scratch, now_us, &rig->err}),
              rig->err);
}

typedef struct {
    const char *query;
    int sides;
    bool by_arrival; /* a batch holds one moment's events */
    bool keeps_keys; /* some state outlives the last watermark and tick */
} trial;

static uint32_t next_cut(scenario *self, const trial *what, const event *from, uint32_t max_batch)
{
    uint32_t most = max_batch == EVENTS ? EVENTS : rng_between(&self->random, 1, max_batch);
    uint32_t count = 1;
    while (count < most && from[count].id < EVENTS &&
           (!what->by_arrival || from[count].arrival_s == from->arrival_s))
        count++;
    return count;
}

static query_rig *run(scenario *self, const trial *what, uint32_t max_batch)
{
    static const char *const names[] = {"s", "r"};
    char *script = memory_printf("%s %s", streams, what->query);
    query_rig *rig = rig_new(script);
    free(script);
    size_t empty_bytes = pipeline_statistics(rig->running).state_bytes;
    for (uint32_t at[] = {0, what->sides == 2 ? 0 : EVENTS}; at[0] < EVENTS || at[1] < EVENTS;) {
        int side = at[0] == EVENTS || (at[1] < EVENTS && rng_chance(&self->random, 50));
        const event *from = &self->events[side][at[side]];
        uint32_t count = next_cut(self, what, from, max_batch);
        if (what->by_arrival && rng_chance(&self->random, 50))
            tick(rig, from->arrival_s * SECOND_US);
        push_events(rig, names[side], from, count);
        at[side] += count;
        if (rng_below(&self->random, 700) < count)
            rig_restart(rig);
    }
    tick(rig, 1000 * DAY_US);
    for (int side = 0; side < what->sides; side++)
        rig_push_at(rig, names[side], "", TIME_MAX);
    if (!what->keeps_keys)
        assert_true(pipeline_statistics(rig->running).state_bytes <= empty_bytes + 256);
    return rig;
}

/* Returns how many rows were late. */
static int check(scenario *self, trial what)
{
    static const uint32_t max_batches[] = {EVENTS, 1, 40, 900};
    assert_true(self->expected.size > 0);
    uint64_t late = 0;
    for (size_t i = 0; i < COUNT_OF(max_batches); i++) {
        query_rig *rig = run(self, &what, max_batches[i]);
        assert_string_equal(rig_output(rig), buffer_string(&self->expected));
        if (i == 0)
            late = pipeline_statistics(rig->running).late_events;
        assert_int_equal(pipeline_statistics(rig->running).late_events, late);
        uint64_t rejected = 0;
        for (size_t at = 0; at < rig->rejected.size; at++)
            rejected += rig->rejected.data[at] == '\n';
        assert_int_equal(rejected, late);
        rig_destroy(&rig);
    }
    return (int)late;
}

#define SLACK 3

/* A BSORT by hand. */
typedef struct {
    bool by_time;
    const event *held[KEYS][SLACK + 1];
    int counts[KEYS];
    const event *last[KEYS];
    int watermark_s;
    event given[EVENTS]; /* each with the output's watermark */
    int given_count;
} sorter;

static void give_least(sorter *self, int k)
{
    const event **held = self->held[k];
    int least = 0;
    for (int i = 1; i < self->counts[k]; i++)
        if (self->by_time ? held[i]->time_s < held[least]->time_s : held[i]->n < held[least]->n)
            least = i;
    self->given[self->given_count] = *held[least];
    self->given[self->given_count++].watermark_s = self->watermark_s;
    self->counts[k]--;
    for (int i = least; i < self->counts[k]; i++)
        held[i] = held[i + 1];
}

static void empty_quiet_keys(sorter *self, int now_s)
{
    for (;;) {
        int quietest = -1;
        for (int k = 0; k < KEYS; k++)
            if (self->counts[k] > 0 && (quietest < 0 || self->last[k] < self->last[quietest]))
                quietest = k;
        if (quietest < 0 || self->last[quietest]->arrival_s + ARRIVAL_GAP_S > now_s)
            return;
        while (self->counts[quietest] > 0)
            give_least(self, quietest);
    }
}

static sorter *sort_by_hand(const event *events, bool by_event_time)
{
    sorter *self = NEW(sorter);
    self->by_time = by_event_time;
    for (const event *each = events; each < events + EVENTS; each++) {
        empty_quiet_keys(self, each->arrival_s);
        int allowed_s = each->watermark_s;
        for (int k = 0; k < KEYS; k++)
            for (int i = 0; i < self->counts[k]; i++)
                allowed_s = MIN(allowed_s, self->held[k][i]->time_s);
        self->watermark_s = MAX(self->watermark_s, allowed_s);
        self->held[each->k][self->counts[each->k]++] = self->last[each->k] = each;
        if (self->counts[each->k] > SLACK)
            give_least(self, each->k);
    }
    empty_quiet_keys(self, INT32_MAX);
    return self;
}

static void bsort_gives_the_least_of_each_key_and_empties_quiet_keys(void **state)
{
    scenario *self = *state;
    sorter *model = sort_by_hand(self->events[0], false);
    for (int i = 0; i < EVENTS; i++)
        expect(self, "a_long_note_on_%d", model->given[i].id);
    free(model);
    check(self, (trial){"SELECT note FROM BSORT(s PARTITION BY k, n, 3, timeout => '5 seconds')", 1,
                        .by_arrival = true});
}

static void windows_over_bsort_lose_only_the_rows_that_it_cannot_put_back(void **state)
{
    scenario *self = *state;
    sorter *model = sort_by_hand(self->events[0], true);
    int late = 0, end_s = self->ordered[0][self->ordered_count[0] - 1].time_s + 1;
    int *counts = memory_zeroed(end_s * sizeof *counts);
    for (const event *each = model->given; each < model->given + EVENTS; each++)
        *(each->time_s < each->watermark_s ? &late : &counts[each->time_s]) += 1;
    for (int time_s = 0; time_s < end_s; time_s++)
        if (counts[time_s] > 0)
            expect(self, "%d, %d", time_s, counts[time_s]);
    free(counts);
    free(model);
    trial windows = {"SELECT extract(epoch FROM window_start)::int, count(*) FROM TUMBLE("
                     "BSORT(s PARTITION BY k, ts, 3, timeout => '5 seconds'), ts, '1 second') "
                     "GROUP BY window_start",
                     1, .by_arrival = true};
    assert_int_equal(check(self, windows), late);
    assert_in_range(late, 1, (EVENTS - self->ordered_count[0]) / 2);
}

static void closing_windows_empties_a_bsort_which_then_goes_on(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM s (n int); SELECT * FROM BSORT(s, n, 2)");
    rig_push(rig, "s", "1; 3; 1; 2; 4; 4; 8; 3; 4; 4");
    assert_string_equal(rig_output(rig), "1; 1; 2; 3; 4; 3; 4; 4");
    assert_ok(pipeline_close_windows(rig->running, (pipeline_call){rig->scratch, 0, &rig->err}),
              rig->err);
    assert_string_equal(rig_output(rig), "4; 8");
    rig_push(rig, "s", "7; 5; 6");
    assert_string_equal(rig_output(rig), "5");
    rig_destroy(&rig);
}

static void expect_changes(scenario *self, const event *events, int count)
{
    bool was[KEYS] = {0};
    for (const event *each = events; each < events + count; each++) {
        if (each->n > 4 && !was[each->k])
            expect(self, "a_long_note_on_%d, %d", each->id, each->time_s);
        was[each->k] = each->n > 4;
    }
}

static void on_change_goes_by_arrival(void **state)
{
    scenario *self = *state;
    expect_changes(self, self->events[0], EVENTS);
    trial changes = {
        "SELECT note, extract(epoch FROM ts)::int FROM ON_CHANGE(s PARTITION BY k, n > 4)", 1,
        .keeps_keys = true};
    assert_int_equal(check(self, changes), 0);
}

static void on_change_goes_by_event_time_when_asked(void **state)
{
    scenario *self = *state;
    expect_changes(self, self->ordered[0], self->ordered_count[0]);
    trial changes = {"SELECT note, extract(epoch FROM ts)::int "
                     "FROM ON_CHANGE(s PARTITION BY k, n > 4, order => ts)",
                     1, .keeps_keys = true};
    assert_int_equal(check(self, changes), EVENTS - self->ordered_count[0]);
}

static void on_change_keeps_only_the_keys_that_are_true(void **state)
{
    scenario *self = *state;
    query_rig *rig = rig_new("CREATE STREAM s (id int, k int, n int, note text, ts timestamp);"
                             "SELECT id FROM ON_CHANGE(s PARTITION BY id, n IS NOT NULL)");
    size_t empty_bytes = pipeline_statistics(rig->running).state_bytes;
    push_events(rig, "s", self->events[0], EVENTS);
    assert_true(pipeline_statistics(rig->running).state_bytes > empty_bytes + EVENTS);
    for (int i = 0; i < EVENTS; i++)
        self->events[0][i].n = NO_NUMBER;
    push_events(rig, "s", self->events[0], EVENTS);
    assert_true(pipeline_statistics(rig->running).state_bytes <= empty_bytes + 256);
    rig_destroy(&rig);
}

static void expect_silences(scenario *self, const event *events, int count, bool by_arrival)
{
    for (const event *each = events; each < events + count; each++) {
        const event *next = each + 1;
        while (next < events + count && next->k != each->k)
            next++;
        int silent_s = (by_arrival ? each->arrival_s : each->time_s) + ARRIVAL_GAP_S;
        if (next == events + count || (by_arrival ? next->arrival_s : next->time_s) >= silent_s)
            expect(self, "a_long_note_on_%d, %d", each->id, silent_s);
    }
}

static void on_silence_finds_every_gap_in_event_time(void **state)
{
    scenario *self = *state;
    expect_silences(self, self->ordered[0], self->ordered_count[0], false);
    trial silences = {.query = "SELECT note, extract(epoch FROM silent_at)::int "
                               "FROM ON_SILENCE(s PARTITION BY k, ts, '5 seconds')",
                      .sides = 1};
    assert_int_equal(check(self, silences), EVENTS - self->ordered_count[0]);
}

static void on_silence_finds_every_gap_between_arrivals(void **state)
{
    scenario *self = *state;
    expect_silences(self, self->events[0], EVENTS, true);
    trial silences = {"SELECT note, extract(epoch FROM silent_at)::int "
                      "FROM ON_SILENCE(s PARTITION BY k, _arrived, '5 seconds')",
                      1, .by_arrival = true};
    assert_int_equal(check(self, silences), 0);
}

static void windows_over_silences_by_the_clock_close_as_it_goes_on(void **state)
{
    query_rig *rig = rig_new("CREATE STREAM s (k int); SELECT count(*) FROM TUMBLE("
                             "ON_SILENCE(s PARTITION BY k, _arrived, '5 seconds'), silent_at, "
                             "'1 minute') GROUP BY window_start");
    rig_push(rig, "s", "1; 2; 1");
    assert_int_equal(pipeline_wake_time(rig->running), 5 * SECOND_US);
    tick(rig, 2 * MINUTE_US);
    assert_string_equal(rig_output(rig), "2");
    rig_destroy(&rig);
}

#define BAND_S 4

static void expect_number(scenario *self, bool is_known, int number)
{
    if (is_known)
        buffer_printf(&self->expected, ", %d", number);
    else
        buffer_append_string(&self->expected, ", NULL");
}

static void expect_resampled(scenario *self, const event *left)
{
    int count = 0, odd_sum = 0;
    unsigned seen = 0;
    const event *before = NULL, *after = NULL;
    for (const event *right = self->ordered[1]; right < self->ordered[1] + self->ordered_count[1] &&
                                                right->time_s <= left->time_s + BAND_S;
         right++) {
        if (right->time_s < left->time_s - BAND_S || right->k != left->k)
            continue;
        count++;
        if (right->n == NO_NUMBER)
            continue;
        seen |= 1U << right->n;
        odd_sum += right->n % 2 * right->n;
        if (right->time_s <= left->time_s)
            before = right;
        else if (!after || after->time_s == right->time_s)
            after = right;
    }
    expect(self, "a_long_note_on_%d, %d, %d", left->id, count, __builtin_popcount(seen));
    expect_number(self, odd_sum > 0, odd_sum);
    expect_number(self, before, before ? before->id : 0);
    const event *nearest = before ? before : after;
    if (before && after && after->time_s - left->time_s < left->time_s - before->time_s)
        nearest = after;
    expect_number(self, nearest, nearest ? nearest->n : 0);
    /* Any distance within two bands divides 840. */
    if (before && after)
        expect_number(self, true,
                      840 * before->n + 840 * (after->n - before->n) *
                                            (left->time_s - before->time_s) /
                                            (after->time_s - before->time_s));
    else
        expect_number(self, before && before->time_s == left->time_s, before ? 840 * before->n : 0);
}

static void resample_gives_each_left_row_its_band_however_the_sides_interleave(void **state)
{
    scenario *self = *state;
    for (int i = 0; i < self->ordered_count[0]; i++)
        expect_resampled(self, &self->ordered[0][i]);
    trial bands = {
        .query = "SELECT note, total, kinds, odd, substr(latest, 16), near, (840 * line)::int "
                 "FROM RESAMPLE(s PARTITION BY k, r PARTITION BY k, ts, ts, '4 seconds',"
                 "  line => interpolate(n), total => count(*), kinds => count(DISTINCT n),"
                 "  latest => previous(note) FILTER (WHERE n IS NOT NULL),"
                 "  odd => sum(n) FILTER (WHERE n % 2 = 1), near => nearest(n))",
        .sides = 2};
    assert_int_equal(check(self, bands),
                     2 * EVENTS - self->ordered_count[0] - self->ordered_count[1]);
}

#define scenario_test(name) cmocka_unit_test_setup_teardown(name, make_scenario, free_scenario)

int main(void)
{
    const struct CMUnitTest tests[] = {
        scenario_test(bsort_gives_the_least_of_each_key_and_empties_quiet_keys),
        scenario_test(windows_over_bsort_lose_only_the_rows_that_it_cannot_put_back),
        cmocka_unit_test(closing_windows_empties_a_bsort_which_then_goes_on),
        scenario_test(on_change_goes_by_arrival),
        scenario_test(on_change_goes_by_event_time_when_asked),
        scenario_test(on_change_keeps_only_the_keys_that_are_true),
        scenario_test(on_silence_finds_every_gap_in_event_time),
        scenario_test(on_silence_finds_every_gap_between_arrivals),
        cmocka_unit_test(windows_over_silences_by_the_clock_close_as_it_goes_on),
        scenario_test(resample_gives_each_left_row_its_band_however_the_sides_interleave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
