#include "agent/operators/patterns/matcher.h"

#define MIN_CAPACITY 4

enum { WHEN_LESS = 1, WHEN_EQUAL = 2, WHEN_GREATER = 4 };

/* A variable's whole condition, ready to be evaluated for one row. */
struct variable_test {
    uint32_t *tallies; /* for each reference, its place among a record's tallies */
    value *values;
    batch row; /* of `values` */
    /* If the condition only compares two references, the outcomes in which it holds; else 0. */
    unsigned comparison;
};

static unsigned comparison_of(const expr *condition)
{
    static const struct {
        const char *name;
        unsigned holds;
    } comparisons[] = {
        {"<", WHEN_LESS},    {"<=", WHEN_LESS | WHEN_EQUAL},
        {"=", WHEN_EQUAL},   {"<>", WHEN_LESS | WHEN_GREATER},
        {">", WHEN_GREATER}, {">=", WHEN_GREATER | WHEN_EQUAL},
    };
    if (!condition || condition->kind != EXPR_CALL || condition->arg_count != 2)
        return 0;
    const expr *left = condition->args[0], *right = condition->args[1];
    if (left->kind != EXPR_COLUMN || right->kind != EXPR_COLUMN ||
        left->type.id != right->type.id || left->type.id == TYPE_JSONB)
        return 0;
    for (size_t i = 0; i < COUNT_OF(comparisons); i++)
        if (strcmp(comparisons[i].name, expr_call_name(condition)) == 0)
            return comparisons[i].holds;
    return 0;
}

static variable_test test_new(matcher *self, const pattern_variable *variable, arena *lasting)
{
    uint32_t count = (uint32_t)variable->references.count;
    schema *fields = ARENA_NEW(lasting, schema);
    *fields = (schema){ARENA_ARRAY(lasting, field, count), count};
    variable_test made = {
        .tallies = ARENA_ARRAY(lasting, uint32_t, count),
        .values = ARENA_ARRAY(lasting, value, count),
        .row = {.schema = fields, .rows = 1, .columns = ARENA_ARRAY(lasting, column, count)},
        .comparison = comparison_of(variable->condition)};
    for (uint32_t i = 0; i < count; i++) {
        const match_reference *reference = &variable->references.items[i];
        fields->fields[i] = (field){.id = i + 1, .name = "", .type = reference->type};
        made.row.columns[i] = (column){.type = reference->type.id, .values = &made.values[i]};
        made.tallies[i] = (uint32_t)self->tallied.count;
        if (reference->kind != REFERENCE_PRESENT)
            ARENA_PUSH(lasting, self->tallied, *reference);
    }
    return made;
}

void matcher_init(matcher *self, stage *owner, const schema *wide, matcher_host host)
{
    const recognition *settings = owner->node->special.settings;
    arena *lasting = owner->context->lasting;
    *self = (matcher){.settings = settings,
                      .owner = owner,
                      .host = host,
                      .tests = ARENA_ARRAY(lasting, variable_test, settings->variables.count),
                      .scratch = arena_new()};
    for (size_t i = 0; i < settings->variables.count; i++)
        self->tests[i] = test_new(self, &settings->variables.items[i], lasting);
    uint32_t count = wide->count - settings->key_count;
    self->layout = record_layout_new(wide, row_numbers(settings->key_count, count, lasting), count,
                                     sizeof(match_row) + self->tallied.count * sizeof(tally),
                                     stage_meter(owner), lasting);
}

void matcher_release(matcher *self)
{
    arena_destroy(&self->scratch);
}

/* Drops the first rows, and starts the program again. */
static void restart_after(const matcher *self, search *state, uint32_t dropped)
{
    for (uint32_t at = 0; self->layout.has_strings && at < dropped; at++)
        record_release(&self->layout, search_row(self, state, at));
    state->count -= dropped;
    state->first = state->count > 0 ? state->first + dropped : 0;
    if (state->cut_short)
        for (uint32_t at = 0; at < state->count; at++)
            search_row(self, state, at)->tried = 0;
    if (state->cut_short || state->count == 0)
        state->tried_next = 0;
    state->now = (search_point){0};
    state->untried_count = state->tallied = 0;
    state->cut_short = false;
}

void search_release(const matcher *self, search *state)
{
    restart_after(self, state, state->count);
    metered_free(self->layout.meter, state->records, (size_t)state->capacity * self->layout.bytes);
    metered_free(self->layout.meter, state->untried,
                 state->untried_capacity * sizeof *state->untried);
    *state = (search){.matches = state->matches};
}

static void make_room(const matcher *self, search *state)
{
    size_t bytes = self->layout.bytes;
    if (state->first > 0)
        memmove(state->records, search_row(self, state, 0), state->count * bytes);
    state->first = 0;
    uint32_t capacity = MAX(2 * state->count, MIN_CAPACITY);
    if (capacity <= state->capacity && capacity > state->capacity / 4)
        return;
    state->records = metered_resize(self->layout.meter, state->records, state->capacity * bytes,
                                    capacity * bytes);
    state->capacity = capacity;
}

match_row *search_append(const matcher *self, search *state, const column *wide, uint32_t row)
{
    if (state->first + state->count == state->capacity)
        make_room(self, state);
    match_row *added = search_row(self, state, state->count++);
    *added = (match_row){.tried = state->tried_next};
    state->tried_next = 0;
    record_fill(&self->layout, added, wide, row);
    return added;
}

void search_push_untried(const matcher *self, search *state, search_point point)
{
    if (state->untried_count == state->untried_capacity) {
        uint32_t capacity = MAX(2 * state->untried_capacity, MIN_CAPACITY);
        state->untried =
            metered_resize(self->layout.meter, state->untried,
                           state->untried_capacity * sizeof point, capacity * sizeof point);
        state->untried_capacity = capacity;
    }
    state->untried[state->untried_count++] = point;
}

static match_rows rows_of(const matcher *self, const search *state)
{
    return (match_rows){self->settings, &self->layout, (char *)search_row(self, state, 0),
                        state->matches + 1};
}

static void tally_through(const matcher *self, search *state, const match_rows *rows, uint32_t last)
{
    for (; state->tallied <= last; state->tallied++) {
        uint32_t at = state->tallied;
        tally *tallies = match_row_tallies(match_row_at(rows, at));
        for (size_t i = 0; i < self->tallied.count; i++) {
            tallies[i] = at > 0 ? match_row_tallies(match_row_at(rows, at - 1))[i] : (tally){0};
            tally_add(&tallies[i], &self->tallied.items[i], rows, at);
        }
    }
}

static bool read_references(const matcher *self, search *state, uint32_t variable, error *err)
{
    const reference_list *references = &self->settings->variables.items[variable].references;
    variable_test *test = &self->tests[variable];
    match_rows rows = rows_of(self, state);
    uint32_t at = state->now.at;
    tally_through(self, state, &rows, at);
    const tally *tallies = match_row_tallies(match_row_at(&rows, at));
    for (size_t i = 0; i < references->count; i++) {
        const match_reference *each = &references->items[i];
        if (each->kind == REFERENCE_PRESENT)
            test->values[i] = match_rows_get(&rows, at, each->column);
        else if (!tally_result(&tallies[test->tallies[i]], each, &rows, &test->values[i], err))
            return false;
    }
    return true;
}

typedef enum { ROW_FITS, ROW_DOES_NOT_FIT, SEARCH_STOPPED } verdict;

/* A condition that fails does not hold. However often the row is tried, it is reported once. */
static verdict fail_row(matcher *self, match_row *row, const error *cause)
{
    bool goes_on = row->reported || self->host.failed(self->host.context, row, cause);
    row->reported = true;
    return goes_on ? ROW_DOES_NOT_FIT : SEARCH_STOPPED;
}

static bool comparison_holds(const variable_test *test, const expr *condition)
{
    const value *left = &test->values[condition->args[0]->index];
    const value *right = &test->values[condition->args[1]->index];
    if (left->is_null || right->is_null)
        return false;
    int order = value_compare(condition->args[0]->type.id, left, right);
    return test->comparison & (order < 0 ? WHEN_LESS : order > 0 ? WHEN_GREATER : WHEN_EQUAL);
}

static verdict evaluate_whole(matcher *self, search *state, match_row *row)
{
    static uint64_t first_is_null = 1;
    const expr *condition = self->settings->variables.items[row->variable].condition;
    variable_test *test = &self->tests[row->variable];
    error cause;
    if (!read_references(self, state, row->variable, &cause))
        return fail_row(self, row, &cause);
    if (test->comparison)
        return comparison_holds(test, condition) ? ROW_FITS : ROW_DOES_NOT_FIT;

    for (uint32_t i = 0; i < test->row.schema->count; i++)
        test->row.columns[i].nulls = test->values[i].is_null ? &first_is_null : NULL;
    arena_reset(self->scratch);
    evaluation outcome = stage_evaluation(self->owner);
    outcome.memory = self->scratch;
    uint32_t *selected, count = expr_select(condition, &test->row, &outcome, &selected);
    if (outcome.failures.count > 0)
        return fail_row(self, row, outcome.failures.items[0].cause);
    return count > 0 ? ROW_FITS : ROW_DOES_NOT_FIT;
}

/* A term that failed in the batch counts only if the row is tried and the condition needs that
 * term, so the whole condition is then evaluated again. */
static verdict try_row(matcher *self, search *state, uint32_t variable)
{
    match_row *row = search_row(self, state, state->now.at);
    if (!((row->fits | row->failed) >> variable & 1))
        return ROW_DOES_NOT_FIT;
    row->variable = (uint8_t)variable;
    state->tallied = MIN(state->tallied, state->now.at);
    if (row->fits >> variable & 1 && !self->settings->variables.items[variable].reads_match)
        return ROW_FITS;
    return evaluate_whole(self, state, row);
}

static uint64_t *memos_at(const matcher *self, search *state, uint32_t at)
{
    return at < state->count ? &search_row(self, state, at)->tried : &state->tried_next;
}

static void backtrack(const matcher *self, search *state)
{
    if (state->untried_count > 0)
        state->now = state->untried[--state->untried_count];
    else
        restart_after(self, state, 1);
}

/* Every way on from a branch that has been taken at this row before has failed. */
static void branch(const matcher *self, search *state, const pattern_instruction *step)
{
    uint64_t *memos = memos_at(self, state, state->now.at);
    if (*memos & step->memo) {
        backtrack(self, state);
        return;
    }
    *memos |= step->memo;
    search_push_untried(self, state, (search_point){step->otherwise, state->now.at});
    state->now.instruction = step->next;
}

/* How many rows AFTER MATCH SKIP passes over; 0, with the error, if it cannot move on. */
static uint32_t rows_to_skip(const matcher *self, const search *state, uint32_t length, error *err)
{
    const recognition *settings = self->settings;
    if (length == 0 || settings->skip == SKIP_TO_NEXT_ROW)
        return 1;
    if (settings->skip == SKIP_PAST_LAST_ROW)
        return length;
    uint32_t target = ROW_NONE;
    for (uint32_t i = 0; i < length && target == ROW_NONE; i++) {
        uint32_t at = settings->skip == SKIP_TO_FIRST ? i : length - 1 - i;
        if (match_row_is_of(search_row(self, state, at), settings->skip_to))
            target = at;
    }
    if (target != ROW_NONE && target > 0)
        return target;
    error_fill(err, SQLSTATE_DATA, "AFTER MATCH SKIP cannot go to \"%s\", which %s",
               settings->skip_name,
               target == 0 ? "is the first row of the match" : "has no row in the match");
    return 0;
}

static bool accept(matcher *self, search *state)
{
    uint32_t length = state->now.at;
    match_rows rows = rows_of(self, state);
    if (!self->host.found(self->host.context, &rows, length))
        return false;
    state->matches++;
    error cause;
    uint32_t skipped = rows_to_skip(self, state, length, &cause);
    if (skipped == 0 && !self->host.failed(self->host.context, search_row(self, state, 0), &cause))
        return false;
    /* The branches on the way to a match have not failed. */
    for (uint32_t at = skipped; at <= length; at++)
        *memos_at(self, state, at) = 0;
    restart_after(self, state, MAX(skipped, 1));
    return true;
}

/* To go on from the second row would cost as much again, so all the rows go. */
static bool give_up(matcher *self, search *state, const char *excess, int limit)
{
    error cause;
    error_fill(&cause, SQLSTATE_LIMIT,
               "MATCH_RECOGNIZE gave up on %u rows of a partition, as their match needs more than "
               "%d %s; narrow the PATTERN or DEFINE, or add WITHIN",
               state->count, limit, excess);
    if (!self->host.failed(self->host.context, search_row(self, state, 0), &cause))
        return false;
    restart_after(self, state, state->count);
    return true;
}

bool search_run(matcher *self, search *state, int64_t now_us, bool ended)
{
    const pattern_instruction *program = self->settings->program.items;
    if (state->count > MAX_MATCH_ROWS)
        return give_up(self, state, "rows (MAX_MATCH_ROWS)", MAX_MATCH_ROWS);
    for (uint32_t steps = 0; state->count > 0; steps++) {
        if (steps == MAX_MATCH_STEPS)
            return give_up(self, state, "steps at once (MAX_MATCH_STEPS)", MAX_MATCH_STEPS);
        const pattern_instruction *step = &program[state->now.instruction];
        if (step->opcode == PATTERN_BRANCH) {
            branch(self, state, step);
        } else if (step->opcode == PATTERN_JUMP) {
            state->now.instruction = step->next;
        } else if (step->opcode == PATTERN_ACCEPT) {
            if (!accept(self, state))
                return false;
        } else if (state->now.at == state->count) {
            if (!ended && (!self->settings->within_us || now_us < search_deadline(self, state)))
                return true;
            state->cut_short |= !ended;
            backtrack(self, state);
        } else {
            verdict outcome = try_row(self, state, step->variable);
            if (outcome == SEARCH_STOPPED)
                return false;
            if (outcome == ROW_FITS)
                state->now = (search_point){step->next, state->now.at + 1};
            else
                backtrack(self, state);
        }
    }
    return true;
}
