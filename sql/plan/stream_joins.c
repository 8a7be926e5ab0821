#include "sql/plan/stream_joins.h"

#include "base/value_text.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"
#include "sql/plan/time_gaps.h"

/* A stream join in the making. */
typedef struct {
    const plan_node *bound;
    plan_node *sides[2];
    uint32_t first[2]; /* of each side's columns in the joined row */
    expr_list terms;
    uint32_t time[2]; /* each side's column that the band is about */
    expr_list operands[2];
    stream_join *settings;
    buffer text;
} draft;

static void explain(const plan_node *node, buffer *line)
{
    buffer_append_string(line, ((const stream_join *)node->special.settings)->description);
}

static int64_t closing_watermark(const plan_node *node, int64_t watermark_us)
{
    return time_add(watermark_us, ((const stream_join *)node->special.settings)->closing_us);
}

const special_kind stream_join_kind = {.explain = explain, .closing_watermark = closing_watermark};

static bool joins_streams(const plan_node *node, bool in_band)
{
    if (!node)
        return false;
    if (node->kind == PLAN_SPECIAL && node->special.kind == &stream_join_kind)
        return !in_band ||
               ((const stream_join *)node->special.settings)->method != STREAM_JOIN_FOR_GOOD;
    return joins_streams(node->input, in_band) || joins_streams(node->right, in_band);
}

bool has_stream_join(const plan_node *node)
{
    return joins_streams(node, false);
}

static bool window_tumbles_alike(const window_spec *a, const window_spec *b)
{
    return window_tumbles(a) && window_tumbles(b) && a->size_us == b->size_us &&
           !window_follows_calendar(a) && !window_follows_calendar(b);
}

bool retime_joined_windows(planner *self, plan_node *node)
{
    window_spec *window = node->kind == PLAN_WINDOW ? &node->window : &node->aggregate.window;
    const field *time = &node->input->schema.fields[window->time_column];
    window->time_lag_us = time->time_lag_us;
    if (node->kind == PLAN_WINDOW || window->closing != CLOSE_BY_WATERMARK)
        return true;
    /* With no band there is no watermark, so the windows of a CTable stay open. */
    if (!time->is_event_time && (self->mode == RUN_INSERTS || joins_streams(node->input, true)))
        return refuse(self, node->position, SQLSTATE_BAD_DEFINITION,
                      "these windows would never close, because after the join of streams no "
                      "watermark bounds their time; join within a band of that time, as in b.ts "
                      "BETWEEN a.ts AND a.ts + INTERVAL '1 minute'");
    /* Where a tumbling window's start stands for its rows, no later time in it can come. */
    uint32_t index = window->time_column;
    const plan_node *origin = node_column_origin(node->input, &index);
    if (time->is_event_time && origin->kind == PLAN_WINDOW &&
        window_tumbles_alike(&origin->window, window))
        window->time_lag_us -= window->size_us - 1;
    return true;
}

/* Whether the node reads events; of that stream, unless it is NULL. */
static bool reads_events(const planner *self, const plan_node *node, const relation *stream)
{
    if (!node || node->kind != PLAN_SCAN)
        return node &&
               (reads_events(self, node->input, stream) || reads_events(self, node->right, stream));
    const plan_input *input = &self->sources.items[node->scan.input].input;
    return input->mode == INPUT_EVENTS && (!stream || input->relation->id == stream->id);
}

bool join_follows_both(const planner *self, const plan_node *left, const plan_node *right)
{
    if (!node_is_stream(self, left) && !node_is_stream(self, right))
        return true;
    return self->mode == RUN_CHANGES && reads_events(self, left, NULL) &&
           reads_events(self, right, NULL);
}

static bool reads_only_copies(const expr *term, expr_list columns)
{
    for (uint32_t i = 0; i < columns.count; i++)
        if (columns.items[i]->kind != EXPR_COLUMN && term_reads(term, i, i + 1))
            return false;
    return true;
}

/* Gives a term over a node's columns to the join of streams whose sides it relates, if any. */
static bool sink(planner *self, plan_node *node, const expr *term)
{
    /* Only a comparison of times, which cannot fail, may overtake a filter. */
    if (node->kind == PLAN_FILTER)
        return term_compares_times(self, term, &(time_comparison){0}) &&
               sink(self, node->input, term);
    if (node->kind == PLAN_PROJECT)
        return reads_only_copies(term, node->project.columns) &&
               sink(self, node->input, term_replace(self, term, node->project.columns.items));
    if (node->kind != PLAN_JOIN || expr_is_volatile(term))
        return false;
    const uint32_t width = node->input->schema.count;
    const join_kind kind = node->join.kind;
    if (!term_reads(term, width, UINT32_MAX))
        return kind != JOIN_FULL && sink(self, node->input, term);
    if (!term_reads(term, 0, width))
        return kind == JOIN_INNER &&
               sink(self, node->right, term_shift(self, term, -(int64_t)width));
    /* No padded row passes a comparison of the two times, so that makes an outer join inner. */
    if (!reads_events(self, node->input, NULL) || !reads_events(self, node->right, NULL) ||
        (kind != JOIN_INNER && !term_compares_times(self, term, &(time_comparison){0})))
        return false;
    expr_list terms = terms_of(self, node->join.condition);
    ARENA_PUSH(self->memory, terms, term);
    node->join.condition = terms_join(self, terms);
    node->join.kind = JOIN_INNER;
    return true;
}

void gather_join_terms(planner *self, plan_node *node)
{
    const bool is_join = node->kind == PLAN_JOIN && node->join.kind == JOIN_INNER;
    if (!is_join && node->kind != PLAN_FILTER)
        return;
    const expr **condition = is_join ? &node->join.condition : &node->filter.condition;
    const uint32_t width = node->input->schema.count;
    expr_list terms = terms_of(self, *condition), staying = {0};
    VECTOR_EACH (term, terms) {
        const bool has_sunk =
            !term_reads(*term, width, UINT32_MAX)
                ? sink(self, node->input, *term)
                : !term_reads(*term, 0, width) &&
                      sink(self, node->right, term_shift(self, *term, -(int64_t)width));
        if (!has_sunk)
            ARENA_PUSH(self->memory, staying, *term);
    }
    if (staying.count < terms.count)
        *condition = staying.count ? terms_join(self, staying)
                                   : expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = true},
                                                   self->memory);
}

/* Whether a term bounds the right time less the left; and if so, how. */
static bool bounds_band(planner *self, const draft *join, const expr *term, time_comparison *out)
{
    const uint32_t width = join->first[1];
    if (!term_compares_times(self, term, out) || out->from >= width || out->to < width)
        return false;
    const time_range around =
        time_range_add(node_time_gap(join->sides[0], join->time[0], out->from),
                       node_time_gap(join->sides[1], out->to - width, join->time[1]));
    out->gap = time_range_add(out->gap, around);
    out->says_all &= around.least_us == around.most_us;
    return true;
}

static time_range band_of(planner *self, const draft *join)
{
    time_range band = ANY_GAP;
    VECTOR_EACH (term, join->terms) {
        time_comparison found;
        if (bounds_band(self, join, *term, &found))
            band = (time_range){MAX(band.least_us, found.gap.least_us),
                                MIN(band.most_us, found.gap.most_us)};
    }
    return band;
}

/* Chooses the two event times with the narrowest band, which for ASOF needs only an end. */
static bool choose_band(planner *self, draft *join, bool needs_start)
{
    const schema *left = &join->sides[0]->schema, *right = &join->sides[1]->schema;
    draft trial = *join;
    int128 narrowest = (int128)1 << 65;
    bool found = false;
    for (trial.time[0] = 0; trial.time[0] < left->count; trial.time[0]++) {
        for (trial.time[1] = 0; trial.time[1] < right->count; trial.time[1]++) {
            if (!left->fields[trial.time[0]].is_event_time ||
                !right->fields[trial.time[1]].is_event_time)
                continue;
            const time_range band = band_of(self, &trial);
            const int128 width = (int128)band.most_us - band.least_us;
            if (band.most_us == TIME_MAX || (needs_start && band.least_us == TIME_MIN) ||
                width >= narrowest)
                continue;
            narrowest = width;
            join->settings->band = band;
            memcpy(join->time, trial.time, sizeof join->time);
            found = true;
        }
    }
    return found;
}

/* Whether a stream that `node` reads may be, or be a view of, one that `other` reads. */
static bool may_share_events(const planner *self, const plan_node *node, const plan_node *other)
{
    if (!node || node->kind != PLAN_SCAN)
        return node && (may_share_events(self, node->input, other) ||
                        may_share_events(self, node->right, other));
    const plan_input *input = &self->sources.items[node->scan.input].input;
    /* Only a stream that is no view declares its watermark. */
    return input->mode == INPUT_EVENTS &&
           (!input->relation->watermark_column || reads_events(self, other, input->relation));
}

static int64_t magnitude(int64_t length_us)
{
    return length_us == TIME_MIN ? 0 : MAX(length_us, -length_us);
}

/* The shift makes both sides' bounds equal on the clock when their watermarks are. The lead keeps
 * the output's watermark from trailing those, so that lags alone say when windows close. */
static void set_clock(draft *join)
{
    stream_join *settings = join->settings;
    const time_range band = settings->band;
    int64_t *lag_us = settings->lag_us, ahead_us = 0;
    for (int side = 0; side < 2; side++) {
        uint32_t index = join->time[side];
        const plan_node *origin = node_column_origin(join->sides[side], &index);
        lag_us[side] = join->sides[side]->schema.fields[join->time[side]].time_lag_us;
        if (origin->kind == PLAN_WINDOW && !joins_streams(join->sides[side], true)) {
            /* A window ends after its rows, and never at one. */
            lag_us[side]--;
            ahead_us = MAX(ahead_us, origin->window.size_us);
        }
    }
    settings->shift_us = settings->method == STREAM_JOIN_AS_OF
                             ? band.most_us
                             : MIN(MAX(lag_us[0] - lag_us[1], band.least_us), band.most_us);
    const int64_t trail_us = MAX(lag_us[0] - settings->shift_us, lag_us[1]);
    settings->lead_us = MAX(MAX(trail_us, -band.most_us), 0);
    const int64_t life_us[] = {band.most_us,
                               band.least_us == TIME_MIN ? 0 : settings->shift_us - band.least_us};
    settings->closing_us = ahead_us + MAX(trail_us, 0) + magnitude(settings->shift_us);
    for (uint32_t side = 0; side < 2; side++)
        if (join_keeps_side(settings->kind, side))
            settings->closing_us += magnitude(life_us[side]);
}

static operand_place operand_for(planner *self, draft *join, uint32_t side, uint32_t index)
{
    expr_list *operands = &join->operands[side];
    for (uint32_t i = 0; i < operands->count; i++)
        if (operands->items[i]->kind == EXPR_COLUMN && operands->items[i]->index == index)
            return (operand_place){side, i};
    ARENA_PUSH(self->memory, *operands,
               expr_column(index, join->sides[side]->schema.fields[index].type, self->memory));
    return (operand_place){side, (uint32_t)operands->count - 1};
}

/* Notes the gaps within a side that the band rests on, where they are not fixed. */
static void note_assumptions(planner *self, draft *join)
{
    VECTOR_EACH (term, join->terms) {
        time_comparison found;
        for (uint32_t side = 0; side < 2 && bounds_band(self, join, *term, &found); side++) {
            const uint32_t index = (side ? found.to : found.from) - join->first[side];
            const time_range gap = node_time_gap(join->sides[side], join->time[side], index);
            if (gap.least_us == gap.most_us || gap.least_us == TIME_MIN || gap.most_us == TIME_MAX)
                continue;
            const assumed_gap made = {operand_for(self, join, side, index).operand, gap};
            ARENA_PUSH(self->memory, join->settings->assumed[side], made);
        }
    }
}

static void set_condition(planner *self, draft *join, const expr *condition)
{
    const schema *row = &join->bound->schema;
    bool *is_read = arena_zeroed(self->memory, row->count);
    const expr **tested = arena_zeroed(self->memory, row->count * sizeof *tested);
    expr_mark_columns(condition, is_read);
    for (uint32_t i = 0; i < row->count; i++) {
        if (!is_read[i])
            continue;
        const uint32_t side = i >= join->first[1];
        tested[i] = expr_column(join->settings->tested.count, row->fields[i].type, self->memory);
        const operand_place place = operand_for(self, join, side, i - join->first[side]);
        ARENA_PUSH(self->memory, join->settings->tested, place);
    }
    join->settings->condition = term_replace(self, condition, tested);
    buffer_append_string(&join->text, " where ");
    expr_format(condition, row, &join->text);
}

static void add_key(planner *self, draft *join, const expr *equality, int left_argument)
{
    for (int side = 0; side < 2; side++) {
        const expr *key =
            term_shift(self, equality->args[left_argument ^ side], -(int64_t)join->first[side]);
        ARENA_PUSH(self->memory, join->operands[side], key);
        buffer_append_string(&join->text, side ? " = " : join->settings->key_count ? ", " : " on ");
        expr_format(key, &join->sides[side]->schema, &join->text);
    }
    join->settings->key_count++;
}

/* Sorts the terms that the band does not answer into keys and filters, and returns the rest. */
static expr_list sort_terms(planner *self, draft *join, expr_list filters[2])
{
    const uint32_t width = join->first[1];
    const bool has_band = join->settings->method != STREAM_JOIN_FOR_GOOD;
    expr_list rest = {0};
    VECTOR_EACH (each, join->terms) {
        const expr *term = *each;
        time_comparison found;
        const bool is_band =
            join->settings->method == STREAM_JOIN_AS_OF
                ? each == &join->terms.items[join->terms.count - 1]
                : has_band && bounds_band(self, join, term, &found) && found.says_all;
        if (is_band)
            continue;
        const uint32_t side = !term_reads(term, 0, width);
        if (join_left_argument(term, width) >= 0)
            add_key(self, join, term, join_left_argument(term, width));
        else if ((side || !term_reads(term, width, UINT32_MAX)) &&
                 !join_keeps_side(join->settings->kind, side))
            ARENA_PUSH(self->memory, filters[side],
                       term_shift(self, term, -(int64_t)join->first[side]));
        else
            ARENA_PUSH(self->memory, rest, term);
    }
    return rest;
}

static void say_length(buffer *text, const char *before, int64_t length_us)
{
    buffer_append_string(text, before);
    value_format(
        TYPE_INTERVAL,
        &(value){.as_interval = {.micros = length_us % DAY_US, .days = length_us / DAY_US}}, text);
}

static void say_band(draft *join)
{
    const stream_join *settings = join->settings;
    if (settings->method == STREAM_JOIN_FOR_GOOD) {
        buffer_append_string(&join->text, ", keeping both sides for good");
        return;
    }
    buffer_printf(&join->text, " with right %s - left %s",
                  join->sides[1]->schema.fields[join->time[1]].name,
                  join->sides[0]->schema.fields[join->time[0]].name);
    if (settings->band.least_us != TIME_MIN)
        say_length(&join->text, " from ", settings->band.least_us);
    say_length(&join->text, " up to ", settings->band.most_us);
    buffer_append_string(&join->text, settings->method == STREAM_JOIN_AT_ONCE
                                          ? ", emitting at once"
                                          : ", emitting in time order");
}

/* Adds a copy of each event time that the band ties to the clock, and returns for each column of
 * the joined row its number among those copies, or -1. */
static int *add_event_times(planner *self, draft *join, schema *added)
{
    stream_join *settings = join->settings;
    const schema *row = &join->bound->schema;
    /* How far behind the clock each side's time can be in a row that is given. */
    const int64_t trail_us[] = {
        settings->band.most_us,
        time_add(time_range_negate(settings->band).most_us, settings->shift_us)};
    int *copies = ARENA_ARRAY(self->memory, int, row->count);
    added->fields = ARENA_ARRAY(self->memory, field, row->count);
    for (uint32_t i = 0; i < row->count; i++) {
        const uint32_t side = i >= join->first[1], index = i - join->first[side];
        field copy = row->fields[i];
        copies[i] = -1;
        if (!copy.is_event_time || settings->method == STREAM_JOIN_FOR_GOOD)
            continue;
        const int64_t before_us = node_time_gap(join->sides[side], index, join->time[side]).most_us;
        copy.time_lag_us = time_add(time_add(trail_us[side], before_us), settings->lead_us);
        if (copy.time_lag_us == TIME_MAX)
            continue;
        copies[i] = (int)added->count;
        added->fields[added->count++] = copy;
        const operand_place place = operand_for(self, join, side, index);
        ARENA_PUSH(self->memory, settings->times, place);
    }
    return copies;
}

static plan_node *build(planner *self, draft *join)
{
    static const char *const kinds[] = {
        [JOIN_INNER] = "Join", [JOIN_LEFT] = "Left join", [JOIN_FULL] = "Full join"};
    stream_join *settings = join->settings;
    const bool has_band = settings->method != STREAM_JOIN_FOR_GOOD;
    const bool is_as_of = settings->method == STREAM_JOIN_AS_OF;
    buffer_printf(&join->text, "%s of streams%s", kinds[settings->kind], is_as_of ? " ASOF" : "");
    for (uint32_t side = 0; side < 2; side++) {
        if (has_band)
            operand_for(self, join, side, join->time[side]);
        else
            ARENA_PUSH(self->memory, join->operands[side],
                       expr_constant(TYPE(TYPE_BIGINT), (value){.as_int = 0}, self->memory));
    }
    if (has_band)
        set_clock(join);
    expr_list filters[2] = {0};
    const expr *condition = terms_join(self, sort_terms(self, join, filters));
    if (condition)
        set_condition(self, join, condition);
    if (has_band)
        note_assumptions(self, join);
    say_band(join);
    settings->description = arena_strdup(self->memory, buffer_string(&join->text));
    buffer_free(&join->text);

    plan_node shape = {
        .kind = PLAN_SPECIAL,
        .position = join->bound->position,
        .special = {.kind = &stream_join_kind, .settings = settings, .follows_arrival = !has_band}};
    const int *copies = add_event_times(self, join, &shape.special.added);
    for (uint32_t side = 0; side < 2; side++) {
        *(side ? &shape.right : &shape.input) = node_operands(
            self, node_filter(self, join->sides[side], filters[side]), join->operands[side], true);
        shape.special.sides[side] = (special_input){
            .operands = join->operands[side].count,
            .passes_filters = !join_keeps_side(settings->kind, !side) && !(is_as_of && side)};
    }
    plan_node *node = node_make(self, shape);
    expr_list columns = node_columns(self, node);
    columns.count = join->bound->schema.count;
    for (size_t i = 0; i < columns.count; i++)
        if (copies[i] >= 0)
            columns.items[i] = columns.items[columns.count + copies[i]];
    return node_project(self, node, columns);
}

static draft draft_of(planner *self, const plan_node *bound)
{
    draft join = {.bound = bound,
                  .sides = {bound->input, bound->right},
                  .first = {0, bound->input->schema.count},
                  .terms = terms_of(self, bound->join.condition),
                  .settings = ARENA_NEW(self->memory, stream_join)};
    *join.settings = (stream_join){.kind = bound->join.kind, .band = ANY_GAP};
    return join;
}

static bool has_event_time(const plan_node *node)
{
    for (uint32_t i = 0; i < node->schema.count; i++)
        if (node->schema.fields[i].is_event_time)
            return true;
    return false;
}

static const char *band_remedy(const plan_node *join)
{
    return has_event_time(join->input) && has_event_time(join->right)
               ? "bound the difference of the two event times on both sides, as in b.ts BETWEEN "
                 "a.ts AND a.ts + INTERVAL '1 minute'"
               : "give each stream a WATERMARK, and bound the difference of those two columns";
}

static plan_node *join_without_band(planner *self, draft *join, plan_node *bound)
{
    bool has_key = false;
    VECTOR_EACH (term, join->terms)
        has_key |= join_left_argument(*term, join->first[1]) >= 0;
    if (!has_key)
        return refuse(self, bound->position, SQLSTATE_UNSUPPORTED,
                      "this join would try every event of a stream with every event of the other, "
                      "for good; equate a column of each, or %s",
                      band_remedy(bound));
    if (bound->join.kind == JOIN_INNER)
        return build(self, join);
    if (self->mode == RUN_INSERTS)
        return refuse(self, bound->position, SQLSTATE_UNSUPPORTED,
                      "an outer join of two streams cannot know that a match will never come; %s, "
                      "or %s",
                      band_remedy(bound),
                      self->view ? "use CREATE CTABLE, whose rows can change" : "add EMIT CHANGES");
    bound->retracts = true;
    return bound;
}

plan_node *continue_join(planner *self, plan_node *join)
{
    if (!node_is_stream(self, join->input) || !node_is_stream(self, join->right)) {
        join->retracts = join_follows_both(self, join->input, join->right);
        return join;
    }
    draft made = draft_of(self, join);
    if (!choose_band(self, &made, true))
        return join_without_band(self, &made, join);
    if (made.settings->band.least_us > made.settings->band.most_us)
        return refuse(self, join->position, SQLSTATE_BAD_PARAMETER,
                      "no two times can meet the conditions of this join; BETWEEN takes the "
                      "earlier bound first");
    const bool waits = join->join.kind != JOIN_INNER ||
                       may_share_events(self, join->input, join->right) ||
                       may_share_events(self, join->right, join->input);
    made.settings->method = waits ? STREAM_JOIN_IN_ORDER : STREAM_JOIN_AT_ONCE;
    return build(self, &made);
}

plan_node *join_streams_as_of(planner *self, const plan_node *join)
{
    draft made = draft_of(self, join), inequality = made;
    /* Any equality of times is a key, and no part of the band. */
    inequality.terms.items += made.terms.count - 1;
    inequality.terms.count = 1;
    time_comparison found;
    if (!choose_band(self, &inequality, false) ||
        !bounds_band(self, &inequality, inequality.terms.items[0], &found) || !found.says_all)
        return refuse(self, join->position, SQLSTATE_UNSUPPORTED,
                      "a continuous ASOF join must compare the event times of its streams, and "
                      "look back from the left one, as in a.ts >= b.ts; else use retained() for "
                      "both");
    memcpy(made.time, inequality.time, sizeof made.time);
    made.settings->method = STREAM_JOIN_AS_OF;
    return build(self, &made);
}
