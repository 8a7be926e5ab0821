/* Random patterns over disordered events against a naive backtracking matcher. However the events
 * are cut into batches, and with restarts between them, the same rows must come in the same order.
 */
#include "tests/support/agent/query_rig.h"

#define SCENARIOS 300
#define EVENTS 120
#define KEYS 4
#define DELAY_S 3
#define VARIABLES 3
#define MAX_NODES 32
#define NO_LIMIT 1000
#define NONE (-1) /* a NULL */
/* A scenario that costs the naive matcher more than this is passed over. */
#define MODEL_STEPS 50000

typedef struct {
    int id, k, x, time_s;
    int watermark_s; /* before it */
} event;

typedef enum { VARIABLE, SEQUENCE, CHOICE, REPEAT } node_kind;

typedef struct node node;
struct node {
    node_kind kind;
    int variable, least, most;
    bool reluctant;
    const node *left, *right;
};

typedef enum { PAST_LAST, NEXT_ROW, FIRST_B, LAST_B } skip_kind;

static const char *const skips[] = {"PAST LAST ROW", "TO NEXT ROW", "TO FIRST b", "TO b"};

static const char *const conditions[] = {
    "true",
    "x < 3",
    "x > 0",
    "x >= prev(x)",
    "x <> prev(x, 2) OR prev(x, 2) IS NULL",
    "x >= a.x",
    "x > 0 AND coalesce(last(b.x, 1), 0) <= x",
    "sum(x) < 9",
    "count(c.*) < 3 AND x <> first(x, 1)",
    "avg(a.x) >= 2 OR min(b.x) = x",
};

typedef struct {
    node nodes[MAX_NODES];
    int node_count;
    const node *pattern;
    int conditions[VARIABLES];
    skip_kind skip;
    int within_s;  /* or 0 */
    bool is_plain; /* no measure needs a partition to outlast its matches */
    event events[EVENTS + 1];
} scenario;

static node *node_of(scenario *self, node shape)
{
    assert_true(self->node_count < MAX_NODES);
    self->nodes[self->node_count] = shape;
    return &self->nodes[self->node_count++];
}

static bool can_be_empty(const node *part)
{
    if (part->kind == REPEAT)
        return part->least == 0 || can_be_empty(part->left);
    if (part->kind == CHOICE)
        return can_be_empty(part->left) || can_be_empty(part->right);
    return part->kind == SEQUENCE && can_be_empty(part->left) && can_be_empty(part->right);
}

/* Its variables are taken in turn, so that a pattern of three or more has them all. */
static const node *make_pattern(scenario *self, rng *random, int leaves, int *next_variable)
{
    node shape = {.variable = *next_variable % VARIABLES};
    if (leaves > 1) {
        int on_left = (int)rng_between(random, 1, leaves - 1);
        shape.kind = rng_chance(random, 30) ? CHOICE : SEQUENCE;
        shape.left = make_pattern(self, random, on_left, next_variable);
        shape.right = make_pattern(self, random, leaves - on_left, next_variable);
    } else {
        ++*next_variable;
    }
    const node *made = node_of(self, shape);
    if (rng_chance(random, leaves > 1 ? 75 : 40))
        return made;
    node repeat = {.kind = REPEAT, .left = made, .least = (int)rng_between(random, 0, 2)};
    repeat.most = (int)rng_between(random, MAX(repeat.least, 1), 3);
    if (rng_chance(random, 55) && !can_be_empty(made))
        repeat.most = NO_LIMIT;
    repeat.reluctant = rng_chance(random, 30);
    return node_of(self, repeat);
}

static void write_quantifier(const node *repeat, buffer *out)
{
    if (repeat->most == NO_LIMIT && repeat->least < 2)
        buffer_append_char(out, repeat->least ? '+' : '*');
    else if (repeat->most == NO_LIMIT)
        buffer_printf(out, "{%d,}", repeat->least);
    else if (repeat->least == 0 && repeat->most == 1)
        buffer_append_char(out, '?');
    else if (repeat->least == 0)
        buffer_printf(out, "{,%d}", repeat->most);
    else if (repeat->least == repeat->most)
        buffer_printf(out, "{%d}", repeat->least);
    else
        buffer_printf(out, "{%d,%d}", repeat->least, repeat->most);
    if (repeat->reluctant)
        buffer_append_char(out, '?');
}

static void write_pattern(const node *part, buffer *out)
{
    if (part->kind == VARIABLE) {
        buffer_append_char(out, (char)('A' + part->variable));
    } else if (part->kind == REPEAT) {
        write_pattern(part->left, out);
        write_quantifier(part, out);
    } else {
        buffer_append_char(out, '(');
        write_pattern(part->left, out);
        buffer_append_char(out, part->kind == CHOICE ? '|' : ' ');
        write_pattern(part->right, out);
        buffer_append_char(out, ')');
    }
}

static void make_scenario(scenario *self, rng *random)
{
    *self = (scenario){.skip = (skip_kind)rng_below(random, COUNT_OF(skips))};
    int next_variable = 0;
    self->pattern = make_pattern(self, random, (int)rng_between(random, 3, 5), &next_variable);
    /* Only where no condition reads the match are failures remembered. */
    size_t menu = rng_chance(random, 40) ? 5 : COUNT_OF(conditions);
    for (int i = 0; i < VARIABLES; i++)
        self->conditions[i] = (int)rng_below(random, menu);
    self->within_s = rng_chance(random, 60) ? (int)rng_between(random, 1, 25) : 0;
    self->is_plain = rng_chance(random, 50);
    int clock_s = 0, watermark_s = -1000;
    for (int i = 0; i <= EVENTS; i++) {
        clock_s += (int)rng_below(random, 2);
        event *each = &self->events[i];
        *each = (event){.id = i, .k = (int)rng_below(random, KEYS), .watermark_s = watermark_s};
        each->x = rng_chance(random, 5) ? NONE : (int)rng_below(random, 5);
        each->time_s = clock_s - (rng_chance(random, 25) ? (int)rng_below(random, 6) : 0);
        watermark_s = MAX(watermark_s, each->time_s - DELAY_S);
    }
}

static char *write_script(const scenario *self, bool finite)
{
    buffer sql = {0};
    buffer_printf(&sql,
                  "CREATE STREAM s (id int, k int, x int, tag text, ts timestamp, WATERMARK FOR ts "
                  "AS ts - INTERVAL '3 seconds'); SELECT * FROM %s MATCH_RECOGNIZE (PARTITION BY k "
                  "ORDER BY ts MEASURES %s AS n, first(id) AS first_id, count(*) AS "
                  "length, sum(b.x) AS total, last(a.id, 1) AS a_id, classifier() AS ending, "
                  "substr(max(c.tag), 20)::int AS c_id, %s AS "
                  "before AFTER MATCH SKIP %s PATTERN (",
                  finite ? "retained(s)" : "s", self->is_plain ? "0" : "match_number()",
                  self->is_plain ? "NULL::int" : "substr(prev(first(tag)), 20)::int",
                  skips[self->skip]);
    write_pattern(self->pattern, &sql);
    buffer_append_char(&sql, ')');
    if (self->within_s)
        buffer_printf(&sql, " WITHIN INTERVAL '%d seconds'", self->within_s);
    for (int i = 0; i < VARIABLES; i++)
        buffer_printf(&sql, "%s %c AS %s", i == 0 ? " DEFINE" : ",", 'A' + i,
                      conditions[self->conditions[i]]);
    buffer_append_char(&sql, ')');
    buffer_string(&sql);
    return sql.data;
}

/* One partition's rows in order, with a match that is being tried. */
typedef struct {
    const scenario *given;
    const event *rows[EVENTS];
    int count, start, end;
    int mapped[EVENTS];
    int now_s;
    bool ended;
    long steps;
} model;

/* The row that is `offset` from the first or last of a variable's; of all, for NONE. */
static int find_row(const model *self, int end, int variable, bool from_first, int offset)
{
    for (int i = 0; i < end - self->start; i++) {
        int at = from_first ? self->start + i : end - 1 - i;
        if ((variable == NONE || self->mapped[at] == variable) && offset-- == 0)
            return at;
    }
    return NONE;
}

static int x_at(const model *self, int at)
{
    return at < 0 ? NONE : self->rows[at]->x;
}

typedef struct {
    int rows, values, sum, least, greatest_id;
} summary;

static summary summarise(const model *self, int end, int variable)
{
    summary found = {.least = NONE, .greatest_id = NONE};
    for (int at = self->start; at < end; at++) {
        if (variable != NONE && self->mapped[at] != variable)
            continue;
        found.rows++;
        found.greatest_id = MAX(found.greatest_id, self->rows[at]->id);
        int x = x_at(self, at);
        if (x == NONE)
            continue;
        found.least = found.values++ == 0 ? x : MIN(found.least, x);
        found.sum += x;
    }
    return found;
}

static bool holds(const model *self, int condition, int at)
{
    int x = x_at(self, at), end = at + 1, other;
    switch (condition) {
    case 0:
        return true;
    case 1:
        return x != NONE && x < 3;
    case 2:
        return x > 0;
    case 3:
        return x_at(self, at - 1) != NONE && x >= x_at(self, at - 1);
    case 4:
        return x_at(self, at - 2) == NONE || (x != NONE && x != x_at(self, at - 2));
    case 5:
        other = x_at(self, find_row(self, end, 0, false, 0));
        return other != NONE && x >= other;
    case 6:
        return x > 0 && x_at(self, find_row(self, end, 1, false, 1)) <= x;
    case 7:
        return summarise(self, end, NONE).values > 0 && summarise(self, end, NONE).sum < 9;
    case 8:
        other = x_at(self, find_row(self, end, NONE, true, 1));
        return summarise(self, end, 2).rows < 3 && x != NONE && other != NONE && x != other;
    default: {
        summary a = summarise(self, end, 0);
        return (a.values > 0 && a.sum >= 2 * a.values) ||
               (x != NONE && summarise(self, end, 1).least == x);
    }
    }
}

typedef enum { NO_MATCH, MATCH, UNDECIDED } outcome;

/* What is left to match. */
typedef struct rest rest;
struct rest {
    const node *part;
    int rounds; /* done, of a repeat */
    const rest *then;
};

static outcome match(model *self, const rest *todo, int at);

static outcome match_variable(model *self, const rest *todo, int at)
{
    int within_s = self->given->within_s, deadline_s = self->rows[self->start]->time_s + within_s;
    if (at == self->count)
        return self->ended || (within_s && self->now_s >= deadline_s) ? NO_MATCH : UNDECIDED;
    self->mapped[at] = todo->part->variable;
    if ((within_s && self->rows[at]->time_s >= deadline_s) ||
        !holds(self, self->given->conditions[todo->part->variable], at))
        return NO_MATCH;
    return match(self, todo->then, at + 1);
}

static outcome match_either(model *self, const rest *first, const rest *second, int at)
{
    outcome found = match(self, first, at);
    return found != NO_MATCH ? found : match(self, second, at);
}

static outcome match(model *self, const rest *todo, int at)
{
    if (++self->steps > MODEL_STEPS)
        return UNDECIDED;
    if (!todo) {
        self->end = at;
        return MATCH;
    }
    const node *part = todo->part;
    if (part->kind == VARIABLE)
        return match_variable(self, todo, at);
    rest right = {part->right, 0, todo->then};
    if (part->kind == SEQUENCE)
        return match(self, &(rest){part->left, 0, &right}, at);
    if (part->kind == CHOICE)
        return match_either(self, &(rest){part->left, 0, todo->then}, &right, at);
    rest later = {part, todo->rounds + 1, todo->then}, again = {part->left, 0, &later};
    if (todo->rounds < part->least)
        return match(self, &again, at);
    if (todo->rounds == part->most)
        return match(self, todo->then, at);
    return part->reluctant ? match_either(self, todo->then, &again, at)
                           : match_either(self, &again, todo->then, at);
}

static void write_number(int number, buffer *out)
{
    if (number == NONE)
        buffer_append_string(out, ", NULL");
    else
        buffer_printf(out, ", %d", number);
}

static void write_match(const model *self, int number, buffer *out)
{
    int end = self->end, a_row = find_row(self, end, 0, false, 1);
    bool is_empty = end == self->start, is_plain = self->given->is_plain;
    summary b = summarise(self, end, 1);
    buffer_printf(out, "%s%d, %d", out->size ? "; " : "", self->rows[0]->k, is_plain ? 0 : number);
    write_number(is_empty ? NONE : self->rows[self->start]->id, out);
    write_number(end - self->start, out);
    write_number(b.values ? b.sum : NONE, out);
    write_number(a_row == NONE ? NONE : self->rows[a_row]->id, out);
    if (is_empty)
        write_number(NONE, out);
    else
        buffer_printf(out, ", %c", 'a' + self->mapped[end - 1]);
    write_number(summarise(self, end, 2).greatest_id, out);
    write_number(is_plain || is_empty || self->start == 0 ? NONE : self->rows[self->start - 1]->id,
                 out);
}

typedef struct {
    buffer rows;
    int late, bad_skips;
    bool too_costly;
} expectation;

static void match_partition(model *self, expectation *out)
{
    skip_kind skip = self->given->skip;
    for (int number = 1; self->start < self->count;) {
        outcome found = match(self, &(rest){self->given->pattern, 0, NULL}, self->start);
        if (found == UNDECIDED)
            break;
        if (found == MATCH)
            write_match(self, number++, &out->rows);
        int next = self->start + 1;
        if (found == MATCH && self->end > self->start && skip != NEXT_ROW)
            next = skip == PAST_LAST ? self->end : find_row(self, self->end, 1, skip == FIRST_B, 0);
        out->bad_skips += next <= self->start;
        self->start = MAX(next, self->start + 1);
    }
    out->too_costly |= self->steps > MODEL_STEPS;
}

static expectation expect(const scenario *self, int now_s, bool finite)
{
    expectation found = {0};
    for (int k = 0; k < KEYS; k++) {
        model partition = {.given = self, .now_s = now_s, .ended = finite};
        for (const event *each = self->events; each < self->events + EVENTS; each++) {
            bool is_late = !finite && each->time_s < each->watermark_s;
            found.late += is_late && each->k == k;
            if (is_late || each->k != k || each->time_s > now_s)
                continue;
            int at = partition.count++;
            for (; at > 0 && partition.rows[at - 1]->time_s > each->time_s; at--)
                partition.rows[at] = partition.rows[at - 1];
            partition.rows[at] = each;
        }
        match_partition(&partition, &found);
    }
    return found;
}

static bool push_events(query_rig *rig, const event *events, uint32_t count)
{
    batch *rows = batch_new(&catalog_find(rig->relations, "s")->schema, count, rig->memory);
    rows->header.watermark_us = events[count].watermark_s * SECOND_US;
    int64_t *marks = ARENA_ARRAY(rig->memory, int64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const event *each = &events[i];
        const char *tag = arena_printf(rig->memory, "a long tag for row %03d", each->id);
        rows->columns[0].ints[i] = each->id;
        rows->columns[1].ints[i] = each->k;
        value x = {.as_int = each->x, .is_null = each->x == NONE};
        column_set(&rows->columns[2], i, &x, count, rig->memory);
        rows->columns[3].strings[i] = string_borrow(tag, strlen(tag));
        rows->columns[4].ints[i] = each->time_s * SECOND_US;
        bool behind = each->time_s < each->watermark_s;
        marks[i] = behind ? each->watermark_s * SECOND_US : WATERMARK_NONE;
        rows->behind = behind ? marks : rows->behind;
    }
    return rig_push_batch(rig, "s", rows);
}

static query_rig *run(const scenario *self, const char *script, uint32_t max_batch, rng *random)
{
    query_rig *rig = rig_new(script);
    for (uint32_t at = 0, count; at < EVENTS; at += count) {
        count = max_batch == EVENTS ? EVENTS : (uint32_t)rng_between(random, 1, max_batch);
        count = MIN(count, EVENTS - at);
        assert_ok(push_events(rig, self->events + at, count), rig->err);
        if (rng_below(random, 30) < count)
            rig_restart(rig);
    }
    return rig;
}

/* Within each partition, the order counts. */
static void check_rows(query_rig *rig, const char *script, expectation *wanted)
{
    buffer got = {0};
    for (int k = 0; k < KEYS; k++)
        VECTOR_EACH (rows, rig->given)
            for (uint32_t row = 0; row < (*rows)->rows; row++)
                if ((*rows)->columns[0].ints[row] == k)
                    buffer_printf(
                        &got, "%s%s", got.size ? "; " : "",
                        batch_to_text(batch_slice(*rows, row, 1, rig->memory), rig->memory));
    if (strcmp(buffer_string(&got), buffer_string(&wanted->rows)) != 0)
        fail_test("%s\ngives %s\nand not %s", script, got.data, wanted->rows.data);
    assert_int_equal(pipeline_statistics(rig->running).late_events, wanted->late);
    assert_int_equal(pipeline_statistics(rig->running).failed_events, wanted->bad_skips);
    buffer_free(&got);
}

static bool check_continuous(const scenario *self, rng *random)
{
    expectation so_far = expect(self, self->events[EVENTS].watermark_s, false);
    expectation at_end = expect(self, INT32_MAX, false);
    bool checks = !so_far.too_costly && !at_end.too_costly;
    char *script = write_script(self, false), *first_output = NULL;
    static const uint32_t max_batches[] = {EVENTS, 1, 20};
    for (size_t i = 0; checks && i < COUNT_OF(max_batches); i++) {
        query_rig *rig = run(self, script, max_batches[i], random);
        check_rows(rig, script, &so_far);
        rig_push_at(rig, "s", "", TIME_MAX);
        check_rows(rig, script, &at_end);
        const char *output = rig_output(rig);
        first_output = first_output ? first_output : memory_strdup(output);
        assert_string_equal(output, first_output);
        rig_destroy(&rig);
    }
    free(first_output);
    free(script);
    buffer_free(&so_far.rows);
    buffer_free(&at_end.rows);
    return checks;
}

static bool check_finite(const scenario *self, rng *random)
{
    expectation wanted = expect(self, INT32_MAX, true);
    if (!wanted.too_costly) {
        char *script = write_script(self, true);
        query_rig *rig = rig_new(script);
        uint32_t cut = (uint32_t)rng_below(random, EVENTS);
        assert_ok(push_events(rig, self->events, cut), rig->err);
        assert_ok(push_events(rig, self->events + cut, EVENTS - cut), rig->err);
        pipeline_call call = {.memory = rig->scratch, .err = &rig->err};
        bool ok = pipeline_end_input(rig->running, 0, call);
        while (ok && pipeline_is_pending(rig->running))
            ok = pipeline_resume(rig->running, call);
        if (wanted.bad_skips)
            assert_fails(ok, rig->err, SQLSTATE_DATA, "AFTER MATCH SKIP cannot go to \"b\"");
        else
            check_rows(rig, script, &wanted);
        rig_destroy(&rig);
        free(script);
    }
    buffer_free(&wanted.rows);
    return !wanted.too_costly;
}

static void check_scenarios(bool (*check)(const scenario *self, rng *random), uint64_t first_seed)
{
    scenario *self = NEW(scenario);
    int checked = 0;
    for (uint64_t seed = first_seed; seed < first_seed + SCENARIOS; seed++) {
        rng random = {seed};
        make_scenario(self, &random);
        checked += check(self, &random);
    }
    assert_true(checked > SCENARIOS * 9 / 10);
    free(self);
}

static void continuous_matches_are_those_of_the_model_and_come_once_settled(void **state)
{
    check_scenarios(check_continuous, 0);
}

static void finite_matches_are_those_of_the_model(void **state)
{
    check_scenarios(check_finite, SCENARIOS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(continuous_matches_are_those_of_the_model_and_come_once_settled),
        cmocka_unit_test(finite_matches_are_those_of_the_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
