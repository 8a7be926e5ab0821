/* Runs sql/plan/special/stream_join.h.
 *
 * A row probes the other side once: when it comes or, in order, when the frontier passes it. In
 * order it probes only the rows that come before it on the clock, so that each pair is found once.
 * Where the clock lies at an end of the band, one side has none before it, and the other then needs
 * no index. A pair for which the condition fails counts as a match, as in join_pairs.h. */
#include "sql/plan/special/stream_join.h"

#include "agent/operators/cells.h"
#include "agent/operators/join_pairs.h"
#include "agent/operators/joins/admission.h"
#include "agent/operators/joins/timed_rows.h"

/* An ASOF join looks for rows to drop only once this many have been passed. */
#define MIN_SUPERSEDED 32

typedef struct {
    timed_rows rows;  /* a row's mark says that it has matched */
    int64_t bound_us; /* a row before this time is late */
    /* Offsets from a row's time: to the times that it probes, to the clock, and to the time on the
     * clock of its last possible match. */
    time_range reach;
    int64_t shift_us, life_us;
    uint32_t expired, passed; /* how much of the queue the frontier has ended, and has passed */
    uint32_t last_kept;       /* for ASOF: how many passed rows the last sweep left */
} join_side;

typedef struct {
    stage base;
    const stream_join *plan;
    join_spec test;
    join_side sides[2];
    input_side first_side; /* of two rows at one time on the clock */
} stream_join_stage;

/* One push, with the pairs that it has yet to give. ROW_NONE stands for padding, which is given if
 * the row beside it has not matched by then. */
typedef struct {
    stream_join_stage *join;
    arena *memory;
    batch_header header;
    const column *sources[2];
    uint32_t *pairs[2];
    uint32_t count;
    bool has_padding;
} join_step;

static bool is_in_order(const stream_join *settings)
{
    return settings->method == STREAM_JOIN_IN_ORDER || settings->method == STREAM_JOIN_AS_OF;
}

static bool probes(const join_side *self)
{
    return self->reach.least_us <= self->reach.most_us;
}

static void lay_out_sides(stream_join_stage *self)
{
    const stream_join *settings = self->plan;
    join_side *left = &self->sides[SIDE_LEFT], *right = &self->sides[SIDE_RIGHT];
    left->reach = settings->band;
    right->reach = time_range_negate(settings->band);
    left->shift_us = settings->shift_us;
    left->life_us = left->reach.most_us;
    right->life_us = time_add(right->reach.most_us, settings->shift_us);
    if (!is_in_order(settings))
        return;
    self->first_side = settings->shift_us == settings->band.most_us ? SIDE_RIGHT : SIDE_LEFT;
    left->reach.most_us = settings->shift_us - (self->first_side == SIDE_LEFT);
    right->reach.most_us = -settings->shift_us - (self->first_side == SIDE_RIGHT);
}

/* A column that is both an operand and carried is kept once. */
static const uint32_t *find_originals(const plan_node *input, arena *memory)
{
    uint32_t *originals = row_numbers(0, input->schema.count, memory);
    for (uint32_t i = 0; input->kind == PLAN_PROJECT && i < input->schema.count; i++) {
        const expr *const *made = input->project.columns.items;
        for (uint32_t earlier = i; earlier-- > 0;)
            if (made[i]->kind == EXPR_COLUMN && expr_equal(made[i], made[earlier]))
                originals[i] = earlier;
    }
    return originals;
}

static void stream_join_init(stage *base)
{
    stream_join_stage *self = (stream_join_stage *)base;
    const stream_join *settings = self->plan = base->node->special.settings;
    lay_out_sides(self);
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        self->sides[side].bound_us = TIME_MIN;
        const plan_node *input = base->inputs[side]->node;
        timed_rows_init(&self->sides[side].rows,
                        (timed_shape){&input->schema, find_originals(input, base->context->lasting),
                                      settings->key_count, probes(&self->sides[!side]),
                                      stage_meter(base)});
    }
    schema *tested = &self->test.joined;
    self->test.condition = settings->condition;
    tested->fields = ARENA_ARRAY(base->context->lasting, field, settings->tested.count);
    VECTOR_EACH (place, settings->tested) {
        field *made = &tested->fields[tested->count++];
        *made = self->sides[place->side].rows.shape.fields->fields[place->operand];
        made->id = tested->count;
    }
}

static void stream_join_release(stage *base)
{
    stream_join_stage *self = (stream_join_stage *)base;
    timed_rows_release(&self->sides[SIDE_LEFT].rows);
    timed_rows_release(&self->sides[SIDE_RIGHT].rows);
}

/* A pair_verdict for each pair that is not padding. */
static const uint8_t *judge(const join_step *self)
{
    stream_join_stage *join = self->join;
    uint32_t *whole[2] = {self->pairs[0], self->pairs[1]}, count = self->count;
    if (self->has_padding) {
        whole[0] = ARENA_ARRAY(self->memory, uint32_t, self->count);
        whole[1] = ARENA_ARRAY(self->memory, uint32_t, self->count);
        count = 0;
        for (uint32_t i = 0; i < self->count; i++) {
            whole[0][count] = self->pairs[0][i];
            whole[1][count] = self->pairs[1][i];
            count += self->pairs[0][i] != ROW_NONE && self->pairs[1][i] != ROW_NONE;
        }
    }
    batch *pairs = batch_new(&join->test.joined, 0, self->memory);
    pairs->header = self->header;
    pairs->rows = count;
    for (size_t i = 0; i < join->plan->tested.count; i++) {
        const operand_place place = join->plan->tested.items[i];
        pairs->columns[i] = column_take(&self->sources[place.side][place.operand],
                                        whole[place.side], count, self->memory);
    }
    return join_judge(&join->base, &join->test, pairs);
}

/* Leaves the pairs that join, and the padding of rows that have not matched. */
static void sift(join_step *self, const uint8_t *verdicts)
{
    const bool is_outer = self->join->plan->kind != JOIN_INNER;
    uint8_t *left_marks = self->join->sides[SIDE_LEFT].rows.marks;
    uint8_t *right_marks = self->join->sides[SIDE_RIGHT].rows.marks;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        const uint32_t left = self->pairs[SIDE_LEFT][i], right = self->pairs[SIDE_RIGHT][i];
        self->pairs[SIDE_LEFT][kept] = left;
        self->pairs[SIDE_RIGHT][kept] = right;
        if (left == ROW_NONE || right == ROW_NONE) {
            kept += !(left == ROW_NONE ? right_marks[right] : left_marks[left]);
            continue;
        }
        const pair_verdict verdict = verdicts ? *verdicts++ : PAIR_JOINED;
        if (is_outer && verdict != PAIR_APART)
            left_marks[left] = right_marks[right] = true;
        kept += verdict == PAIR_JOINED;
    }
    self->count = kept;
}

static column take_output(const join_step *self, uint32_t side, uint32_t index)
{
    const column *source = &self->sources[side][index];
    column taken = self->has_padding
                       ? column_take_or_null(source, self->pairs[side], self->count, self->memory)
                       : column_take(source, self->pairs[side], self->count, self->memory);
    const bool is_kept = self->sources[side] == self->join->sides[side].rows.columns;
    return is_kept && type_layout(taken.type) == LAYOUT_STRING
               ? column_copy(&taken, self->count, self->memory)
               : taken;
}

static bool give_pairs(join_step *self)
{
    stage *base = &self->join->base;
    const stream_join *settings = self->join->plan;
    const uint8_t *verdicts = NULL;
    if (settings->condition && self->count > 0) {
        verdicts = judge(self);
        if (!verdicts)
            return false;
    }
    if (verdicts || settings->kind != JOIN_INNER)
        sift(self, verdicts);
    if (self->count == 0)
        return true;

    batch *result = stage_output(base, &self->header, self->count);
    column *next = result->columns;
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++)
        for (uint32_t i = base->node->special.sides[side].operands;
             i < base->inputs[side]->node->schema.count; i++)
            *next++ = take_output(self, side, i);
    VECTOR_EACH (place, settings->times)
        *next++ = take_output(self, place->side, place->operand);
    self->count = 0;
    self->has_padding = false;
    return stage_emit(base, result);
}

static inline bool add_pair(join_step *self, input_side side, uint32_t row, uint32_t other)
{
    self->pairs[side][self->count] = row;
    self->pairs[!side][self->count] = other;
    return ++self->count < BATCH_ROWS || give_pairs(self);
}

/* Pairs a row with those of the other side's `line` that it reaches. */
static inline bool probe(join_step *self, input_side side, timed_row own, const timeline *line)
{
    const time_range reach = self->join->sides[side].reach;
    const timed_row *others = timeline_items(line);
    const int64_t last_us = time_add(own.time_us, reach.most_us);
    uint32_t at;
    if (self->join->plan->method == STREAM_JOIN_AS_OF) {
        at = count_before(others, line->count, time_add(last_us, 1));
        return at == 0 || add_pair(self, side, own.row, others[at - 1].row);
    }
    at = count_before(others, line->count, time_add(own.time_us, reach.least_us));
    for (; at < line->count && others[at].time_us <= last_us; at++)
        if (!add_pair(self, side, own.row, others[at].row))
            return false;
    return true;
}

static bool join_at_once(join_step *self, input_side side, const batch *rows)
{
    const timed_rows *other = &self->join->sides[!side].rows;
    const uint32_t *groups =
        key_table_find(&other->keys, rows->columns + 1, rows->rows, self->memory);
    const timeline *lines = timed_rows_timelines(other);
    self->sources[side] = rows->columns;
    for (uint32_t row = 0; row < rows->rows; row++)
        if (groups[row] != ROW_NONE &&
            !probe(self, side, (timed_row){rows->columns[0].ints[row], row}, &lines[groups[row]]))
            return false;
    return true;
}

/* Goes through a stretch of one side's queue, to probe with its rows or to pad them. */
typedef struct {
    input_side side;
    bool pads;
    int64_t offset_us; /* from a row's time to its turn on the clock */
    const timed_row *next, *end;
    const uint32_t *groups; /* in the other side, of the rows from `next` to `found_end` */
    const timed_row *found_end;
} walk;

static int64_t turn_of(const walk *self)
{
    return time_add(self->next->time_us, self->offset_us);
}

static void find_groups(join_step *self, walk *going)
{
    const timed_rows *own = &self->join->sides[going->side].rows;
    const uint32_t count = (uint32_t)MIN(going->end - going->next, BATCH_ROWS);
    uint32_t *rows = ARENA_ARRAY(self->memory, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        rows[i] = going->next[i].row;
    column *keys = ARENA_ARRAY(self->memory, column, own->shape.key_count);
    for (uint32_t i = 0; i < own->shape.key_count; i++)
        keys[i] = column_take(&own->columns[1 + i], rows, count, self->memory);
    going->groups =
        key_table_find(&self->join->sides[!going->side].rows.keys, keys, count, self->memory);
    going->found_end = going->next + count;
}

/* Takes a walk's next row, and those after it whose turns are before `until_us`. */
static bool walk_until(join_step *self, walk *going, int64_t until_us)
{
    const timeline *lines = timed_rows_timelines(&self->join->sides[!going->side].rows);
    bool ok = true;
    do {
        if (going->pads) {
            self->has_padding = true;
            ok = add_pair(self, going->side, going->next->row, ROW_NONE);
            continue;
        }
        if (!going->groups || going->next == going->found_end)
            find_groups(self, going);
        const uint32_t group = *going->groups++;
        ok = group == ROW_NONE || probe(self, going->side, *going->next, &lines[group]);
    } while (++going->next < going->end && ok && turn_of(going) < until_us);
    return ok;
}

/* Merges the walks by turn. Of equal turns, the walk that is listed first goes first. */
static bool walk_all(join_step *self, walk *walks, uint32_t count)
{
    for (;;) {
        walk *first = NULL;
        int64_t first_us = TIME_MAX, second_us = TIME_MAX;
        for (walk *each = walks; each < walks + count; each++) {
            if (each->next == each->end)
                continue;
            const int64_t turn_us = turn_of(each);
            second_us = MIN(second_us, MAX(turn_us, first_us));
            if (!first || turn_us < first_us) {
                first = each;
                first_us = turn_us;
            }
        }
        if (!first)
            return true;
        if (!walk_until(self, first, second_us))
            return false;
    }
}

/* Moves a position in the queue past the rows whose turns are before the frontier. */
static walk advance(stream_join_stage *self, input_side side, bool pads, int64_t frontier_us)
{
    join_side *own = &self->sides[side];
    uint32_t *position = pads ? &own->expired : &own->passed;
    walk result = {.side = side, .pads = pads, .offset_us = pads ? own->life_us : own->shift_us};
    if (*position == own->rows.count || result.offset_us == TIME_MAX)
        return result;
    result.next = own->rows.queue + *position;
    *position += count_before(result.next, own->rows.count - *position,
                              time_add(frontier_us, -result.offset_us));
    result.end = own->rows.queue + *position;
    return result;
}

static bool pass_rows(join_step *self, int64_t frontier_us)
{
    stream_join_stage *join = self->join;
    walk walks[4];
    uint32_t count = 0;
    for (uint32_t i = 0; i < 2; i++) {
        const input_side side = i ^ join->first_side;
        walks[count] = advance(join, side, false, frontier_us);
        count += is_in_order(join->plan) && probes(&join->sides[side]);
    }
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        walks[count] = advance(join, side, true, frontier_us);
        count += join_keeps_side(join->plan->kind, side);
    }
    return walk_all(self, walks, count);
}

/* Copying waits until it frees twice as many rows as it moves. */
static void drop_expired(join_side *self)
{
    const uint32_t live = self->rows.count - self->expired;
    if (self->expired == 0 || self->expired < 2 * live)
        return;
    timed_rows_keep(&self->rows, self->rows.queue + self->expired, live);
    self->passed -= self->expired;
    self->expired = 0;
}

/* Of the right rows that the frontier has passed, ASOF can only want the last of each key. */
static void drop_superseded(join_side *self, int64_t frontier_us, arena *memory)
{
    timed_rows *rows = &self->rows;
    if (self->passed < 2 * self->last_kept + MIN_SUPERSEDED || self->passed < rows->count / 2)
        return;
    bool *is_last = arena_zeroed(memory, rows->count);
    for (uint32_t group = 0; group < key_table_count(&rows->keys); group++) {
        const timeline *line = &timed_rows_timelines(rows)[group];
        const uint32_t passed = count_before(timeline_items(line), line->count, frontier_us);
        if (passed > 0)
            is_last[timeline_items(line)[passed - 1].row] = true;
    }
    uint32_t kept = 0;
    for (uint32_t at = 0; at < rows->count; at++)
        if (at >= self->passed || is_last[rows->queue[at].row])
            rows->queue[kept++] = rows->queue[at];
    self->last_kept = self->passed -= rows->count - kept;
    timed_rows_keep(rows, rows->queue, kept);
}

static bool stream_join_push(stage *base, input_side side, const batch *rows)
{
    stream_join_stage *self = (stream_join_stage *)base;
    const stream_join *settings = self->plan;
    join_side *own = &self->sides[side], *left = self->sides, *right = left + 1;
    arena *memory = stage_memory(base);
    if (settings->method != STREAM_JOIN_FOR_GOOD)
        rows = join_admit(base, side, rows, own->bound_us);
    if (rows->rows > MAX_STORED_ROWS - own->rows.count)
        return error_set(base->context->call.err, SQLSTATE_LIMIT,
                         "the join would hold more than %u rows of one stream; bound the "
                         "difference of the two event times more narrowly",
                         MAX_STORED_ROWS);
    timed_rows_add(&own->rows, rows->columns, rows->rows, memory);

    join_step step = {.join = self,
                      .memory = memory,
                      .header = rows->header,
                      .sources = {left->rows.columns, right->rows.columns},
                      .pairs = {ARENA_ARRAY(memory, uint32_t, BATCH_ROWS),
                                ARENA_ARRAY(memory, uint32_t, BATCH_ROWS)}};
    step.header.watermark_us = base->watermark_us;
    if (!is_in_order(settings) && !join_at_once(&step, side, rows))
        return false;
    if (settings->method == STREAM_JOIN_FOR_GOOD)
        return give_pairs(&step);

    own->bound_us =
        MAX(own->bound_us, time_add(rows->header.watermark_us, -settings->lag_us[side]));
    const int64_t frontier_us = MIN(time_add(left->bound_us, left->shift_us), right->bound_us);
    if (!pass_rows(&step, frontier_us) || !give_pairs(&step))
        return false;
    drop_expired(left);
    if (settings->method == STREAM_JOIN_AS_OF)
        drop_superseded(right, frontier_us, memory);
    else
        drop_expired(right);
    step.header.watermark_us = time_add(frontier_us, settings->lead_us);
    return stage_emit_nothing(base, &step.header);
}

static void stream_join_save(const stage *base, state_writer *out)
{
    const stream_join_stage *self = (const stream_join_stage *)base;
    for (const join_side *side = self->sides; side < self->sides + 2; side++) {
        timed_rows_save(&side->rows, side->expired, out);
        state_write_int(out, side->bound_us);
        state_write_int(out, side->passed - side->expired);
    }
}

static void stream_join_load(stage *base, state_reader *in)
{
    stream_join_stage *self = (stream_join_stage *)base;
    for (join_side *side = self->sides; side < self->sides + 2; side++) {
        timed_rows_load(&side->rows, in);
        side->bound_us = state_read_int(in);
        const int64_t passed = state_read_int(in);
        if (passed < 0 || passed > side->rows.count)
            state_reader_fail(in, "a join's state has passed more rows than it holds");
        else
            side->passed = (uint32_t)passed;
    }
}

const operator_kind stream_join_operator = {.size = sizeof(stream_join_stage),
                                            .init = stream_join_init,
                                            .release = stream_join_release,
                                            .push = stream_join_push,
                                            .save = stream_join_save,
                                            .load = stream_join_load};
