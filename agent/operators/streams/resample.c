/* RESAMPLE. Both inputs are put in order first. The right rows then join a log, in which each is
 * linked to the next of its key, and the left rows walk those chains. The aggregates' arguments are
 * worked out once, when a right row arrives, and are kept after its keys, time and samples. */
#include <math.h>

#include "agent/operators/aggregation.h"
#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/streams/carried.h"
#include "agent/operators/streams/time_queue.h"

/* One key's right rows that a left row can still reach. */
typedef struct {
    bool has_rows;
    uint32_t first, last;
} chain;

typedef struct {
    stage base;
    const resample_settings *settings;
    stage aggregate_stage; /* stands for the aggregate node, which is not in the tree */
    aggregation work;
    uint32_t first_argument; /* among the columns that are kept of a right row */
    time_queue waiting[2];
    row_log right;
    uint32_t *links; /* for each of its rows, the next of that key, or ROW_NONE */
    uint32_t link_capacity;
    key_table keys;      /* made anew when the log is compacted, which forgets the empty chains */
    uint32_t chains;     /* its array */
    arena *scratch;      /* for one batch of pairs */
    batch_header header; /* of the last push */
} resample;

/* Some left rows, being answered. */
typedef struct {
    uint32_t count;
    const int64_t *times;
    uint32_t *starts; /* for each, the first right row of its key that is not before its band */
} left_rows;

/* The right rows with a value that lie nearest to a time, within the band; or ROW_NONE. Of rows
 * with one time, the last to arrive. */
typedef struct {
    uint32_t at_or_before, after;
} neighbours;

static const int64_t *right_times(const resample *self)
{
    return self->right.rows.columns[self->settings->key_count].ints;
}

static void start_keys(resample *self)
{
    schema keys = key_fields_of(&self->base, self->settings->key_count);
    key_table_init(&self->keys, &keys, stage_meter(&self->base));
    self->chains = key_table_attach(&self->keys, sizeof(chain));
}

static void resample_init(stage *base)
{
    resample *self = (resample *)base;
    const resample_settings *settings = self->settings = base->node->special.settings;
    self->aggregate_stage = (stage){.node = settings->aggregate, .context = base->context};
    aggregation_init(&self->work, &self->aggregate_stage);
    self->first_argument = settings->key_count + 1 + (uint32_t)settings->samples.count;

    const schema *arguments = &self->work.input_fields;
    schema kept = {.count = self->first_argument + arguments->count - 1};
    kept.fields = ARENA_ARRAY(base->context->lasting, field, kept.count);
    for (uint32_t i = 0; i < kept.count; i++)
        kept.fields[i] = i < self->first_argument ? base->node->right->schema.fields[i]
                                                  : arguments->fields[i - self->first_argument + 1];
    time_queue_init(&self->waiting[SIDE_LEFT], base, &base->node->input->schema,
                    settings->times[SIDE_LEFT], settings->band_us);
    time_queue_init(&self->waiting[SIDE_RIGHT], base, &kept, settings->times[SIDE_RIGHT], 0);
    row_log_init(&self->right, &kept, stage_meter(base));
    start_keys(self);
    self->scratch = arena_new();
}

static void resize_links(resample *self, uint32_t capacity)
{
    self->links =
        metered_resize(stage_meter(&self->base), self->links,
                       self->link_capacity * sizeof(uint32_t), capacity * sizeof(uint32_t));
    self->link_capacity = capacity;
}

static void resample_release(stage *base)
{
    resample *self = (resample *)base;
    time_queue_release(&self->waiting[SIDE_LEFT]);
    time_queue_release(&self->waiting[SIDE_RIGHT]);
    row_log_release(&self->right);
    resize_links(self, 0);
    key_table_release(&self->keys);
    arena_destroy(&self->scratch);
}

/* Links the last `count` rows of the log, whose keys those are. */
static void link_rows(resample *self, const column *keys, uint32_t count, arena *memory)
{
    if (self->link_capacity != self->right.rows.capacity)
        resize_links(self, self->right.rows.capacity);
    const uint32_t *groups = key_table_resolve(&self->keys, keys, count, memory);
    chain *chains = key_table_states(&self->keys, self->chains);
    for (uint32_t i = 0, row = self->right.rows.count - count; i < count; i++, row++) {
        chain *own = &chains[groups[i]];
        *(own->has_rows ? &self->links[own->last] : &own->first) = row;
        own->has_rows = true;
        own->last = row;
        self->links[row] = ROW_NONE;
    }
}

static void relink(resample *self, arena *memory)
{
    key_table_release(&self->keys);
    start_keys(self);
    resize_links(self, 0);
    if (self->right.rows.count > 0)
        link_rows(self, self->right.rows.columns, self->right.rows.count, memory);
}

static bool add_right_rows(resample *self, const batch *rows)
{
    const batch *arguments = aggregation_evaluate(&self->work, &rows);
    if (!arguments)
        return false;
    uint32_t width = self->right.fields.count, first = self->first_argument;
    column *kept = ARENA_ARRAY(stage_memory(&self->base), column, width);
    for (uint32_t i = 0; i < width; i++)
        kept[i] = i < first ? rows->columns[i] : arguments->columns[i - first + 1];
    return time_queue_add(&self->waiting[SIDE_RIGHT], rows, kept);
}

static bool resample_push(stage *base, input_side side, const batch *rows)
{
    resample *self = (resample *)base;
    if (side == SIDE_LEFT ? !time_queue_add(&self->waiting[side], rows, rows->columns)
                          : !add_right_rows(self, rows))
        return false;
    self->header = rows->header;
    self->header.watermark_us =
        MIN(self->waiting[SIDE_LEFT].watermark_us, self->waiting[SIDE_RIGHT].watermark_us);
    base->pending = stage_is_continuous(base);
    return true;
}

static void resample_finish(stage *base)
{
    resample *self = (resample *)base;
    self->header = header_without_push(self->header.commit_time_us, WATERMARK_NONE);
    base->pending = true;
}

/* Left rows come in order, so a chain's start only moves on. */
static left_rows locate(resample *self, const batch *rows, arena *memory)
{
    left_rows left = {rows->rows, rows->columns[self->settings->key_count].ints,
                      key_table_find(&self->keys, rows->columns, rows->rows, memory)};
    chain *chains = key_table_states(&self->keys, self->chains);
    const int64_t *times = right_times(self);
    for (uint32_t i = 0; i < left.count; i++) {
        if (left.starts[i] == ROW_NONE)
            continue;
        chain *own = &chains[left.starts[i]];
        int64_t from_us = time_moved(left.times[i], -self->settings->band_us);
        while (own->has_rows && times[own->first] < from_us) {
            own->first = self->links[own->first];
            own->has_rows = own->first != ROW_NONE;
        }
        left.starts[i] = own->has_rows ? own->first : ROW_NONE;
    }
    return left;
}

static inline bool is_in_band(const resample *self, uint32_t row, int64_t time_us)
{
    return row != ROW_NONE && right_times(self)[row] <= time_us + self->settings->band_us;
}

/* Adds right row `rows[i]` to the group of left row `groups[i]`. */
static void add_pairs(resample *self, group_set *results, const uint32_t *groups,
                      const uint32_t *rows, uint32_t count)
{
    arena_reset(self->scratch);
    const schema *fields = &self->work.input_fields;
    batch pairs = {.schema = fields,
                   .rows = count,
                   .columns = ARENA_ARRAY(self->scratch, column, fields->count)};
    pairs.columns[0] = column_new(TYPE_BIGINT, count, self->scratch);
    for (uint32_t i = 0; i < count; i++)
        pairs.columns[0].ints[i] = groups[i];
    for (uint32_t i = 1; i < fields->count; i++)
        pairs.columns[i] = column_take(&self->right.rows.columns[self->first_argument + i - 1],
                                       rows, count, self->scratch);
    group_set_accumulate(results, &pairs, groups, self->scratch);
}

static void aggregate_bands(resample *self, const left_rows *left, column *out, evaluation *outcome)
{
    arena *memory = outcome->memory;
    group_set *results = group_set_new(&self->work.spec);
    column numbers = column_new(TYPE_BIGINT, left->count, memory);
    for (uint32_t i = 0; i < left->count; i++)
        numbers.ints[i] = i;
    const uint32_t *all =
        group_set_resolve(results, &(batch){.rows = left->count, .columns = &numbers}, memory);

    uint32_t *groups = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, BATCH_ROWS), count = 0;
    for (uint32_t i = 0; i < left->count; i++) {
        for (uint32_t row = left->starts[i]; is_in_band(self, row, left->times[i]);
             row = self->links[row]) {
            if (count == BATCH_ROWS) {
                add_pairs(self, results, groups, rows, count);
                count = 0;
            }
            groups[count] = i;
            rows[count++] = row;
        }
    }
    if (count > 0)
        add_pairs(self, results, groups, rows, count);
    group_set_results(results, all, left->count, out, outcome);
    group_set_destroy(&results);
}

static neighbours find_neighbours(const resample *self, const column *values, uint32_t start,
                                  int64_t time_us)
{
    const int64_t *times = right_times(self);
    neighbours found = {ROW_NONE, ROW_NONE};
    for (uint32_t row = start; is_in_band(self, row, time_us); row = self->links[row]) {
        if (found.after != ROW_NONE && times[row] > times[found.after])
            break;
        if (!column_is_null(values, row))
            *(times[row] <= time_us ? &found.at_or_before : &found.after) = row;
    }
    return found;
}

static column interpolate(const resample *self, const left_rows *left, const column *values,
                          arena *memory)
{
    const int64_t *times = right_times(self);
    column result = column_new(TYPE_DOUBLE, left->count, memory);
    for (uint32_t i = 0; i < left->count; i++) {
        neighbours near = find_neighbours(self, values, left->starts[i], left->times[i]);
        uint32_t a = near.at_or_before, b = near.after;
        if (a != ROW_NONE && times[a] == left->times[i]) {
            result.floats[i] = values->floats[a];
        } else if (a != ROW_NONE && b != ROW_NONE) {
            double from = values->floats[a], to = values->floats[b];
            double share = (double)(left->times[i] - times[a]) / (double)(times[b] - times[a]);
            /* The second form rounds worse, but does not overflow between finite values. */
            result.floats[i] =
                isfinite(to - from) ? from + (to - from) * share : from * (1 - share) + to * share;
        } else {
            cell_set_null(&result, i, left->count, memory);
        }
    }
    return result;
}

/* Of two that are equally near, the earlier. */
static uint32_t nearer(const int64_t *times, neighbours near, int64_t time_us)
{
    if (near.at_or_before == ROW_NONE || near.after == ROW_NONE)
        return near.after == ROW_NONE ? near.at_or_before : near.after;
    return times[near.after] - time_us < time_us - times[near.at_or_before] ? near.after
                                                                            : near.at_or_before;
}

static column take_sample(const resample *self, const left_rows *left, uint32_t index,
                          arena *memory)
{
    const column *values = &self->right.rows.columns[self->settings->key_count + 1 + index];
    sample_kind kind = self->settings->samples.items[index];
    if (kind == SAMPLE_INTERPOLATE)
        return interpolate(self, left, values, memory);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, left->count);
    for (uint32_t i = 0; i < left->count; i++) {
        neighbours near = find_neighbours(self, values, left->starts[i], left->times[i]);
        rows[i] = kind == SAMPLE_PREVIOUS ? near.at_or_before
                                          : nearer(right_times(self), near, left->times[i]);
    }
    column borrowed = column_take_or_null(values, rows, left->count, memory);
    return column_copy(&borrowed, left->count, memory);
}

static bool answer(resample *self, const batch *rows)
{
    stage *base = &self->base;
    evaluation outcome = stage_evaluation(base);
    left_rows left = locate(self, rows, outcome.memory);
    batch *result = stage_output(base, &self->header, left.count);
    result->header.watermark_us = base->watermark_us;
    column *added = carry_columns(base, rows->columns, result);
    *added++ = rows->columns[self->settings->key_count];
    if (self->work.spec.call_count > 0)
        aggregate_bands(self, &left, added, &outcome);
    added += self->work.spec.call_count;
    for (uint32_t i = 0; i < self->settings->samples.count; i++)
        added[i] = take_sample(self, &left, i, outcome.memory);
    return stage_emit_checked(base, result, &outcome);
}

static void drop_right_rows(resample *self, int64_t through_us)
{
    row_log *log = &self->right;
    while (log->kept > 0 && right_times(self)[log->first] <= through_us)
        row_log_drop(log, log->first);
    if (row_log_compact(log, stage_memory(&self->base)))
        relink(self, stage_memory(&self->base));
}

static bool resample_resume(stage *base)
{
    resample *self = (resample *)base;
    time_queue *left = &self->waiting[SIDE_LEFT], *right = &self->waiting[SIDE_RIGHT];
    const int64_t band_us = self->settings->band_us;
    /* A row may still come at a horizon itself. */
    const int64_t complete_us =
        time_moved(MIN(time_queue_horizon(left), time_queue_horizon(right)), -1);
    if (time_queue_has(right, complete_us)) {
        const batch *rows = time_queue_take(right, complete_us);
        if (!row_store_check_room(&self->right.rows, rows->rows, base->context->call.err))
            return false;
        row_log_append(&self->right, rows->columns, NULL, rows->rows);
        link_rows(self, rows->columns, rows->rows, stage_memory(base));
        return true;
    }
    const int64_t due_us = time_moved(complete_us, -band_us);
    if (time_queue_has(left, due_us))
        return answer(self, time_queue_take(left, due_us));
    drop_right_rows(self, time_moved(due_us, -band_us));
    base->pending = false;
    return stage_emit_nothing(base, &self->header);
}

static void resample_save(const stage *base, state_writer *out)
{
    const resample *self = (const resample *)base;
    time_queue_save(&self->waiting[SIDE_LEFT], out);
    time_queue_save(&self->waiting[SIDE_RIGHT], out);
    row_log_save(&self->right, out);
}

static void resample_load(stage *base, state_reader *in)
{
    resample *self = (resample *)base;
    time_queue_load(&self->waiting[SIDE_LEFT], in);
    time_queue_load(&self->waiting[SIDE_RIGHT], in);
    row_log_load(&self->right, in);
    arena *memory = arena_new();
    relink(self, memory);
    arena_destroy(&memory);
}

const operator_kind resample_operator = {.size = sizeof(resample),
                                         .init = resample_init,
                                         .release = resample_release,
                                         .push = resample_push,
                                         .finish = resample_finish,
                                         .resume = resample_resume,
                                         .save = resample_save,
                                         .load = resample_load};
