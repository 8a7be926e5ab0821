/* MATCH_RECOGNIZE. Rows are put in order, widened with what PREV reads, tested a batch at a time,
 * and handed to their partitions' searches.
 *
 * Rows and the deadlines of WITHIN are taken in one order of time across all partitions, so the
 * order of the matches does not depend on how the rows and watermarks were cut into batches. */
#include "agent/operators/patterns/deadlines.h"
#include "agent/operators/patterns/matcher.h"
#include "agent/operators/patterns/previous_rows.h"
#include "agent/operators/patterns/waiting_rows.h"
#include "base/value_text.h"

typedef struct {
    stage base;
    const recognition *settings;
    schema keys, wide;
    uint32_t time_column; /* or ROW_NONE, where times do not matter */
    waiting_rows waiting;
    key_table partitions;
    uint32_t searches; /* the array of those */
    previous_rows previous;
    deadline_queue deadlines;
    matcher matcher;
    int64_t clock_us; /* no row to come is earlier */
    int64_t rows_taken;
    uint32_t next_to_end; /* of the partitions, once a finite input has ended */

    /* These last for a call, and lie in its arena. */
    uint32_t group;      /* the one that is being searched */
    VECTOR(value) given; /* the matches, row after row */
    uint32_t given_rows;
    VECTOR(uint32_t) idle; /* partitions that may hold no rows */
} recognize_stage;

static search *searches_of(const recognize_stage *self)
{
    return key_table_states(&self->partitions, self->searches);
}

static bool report_row(void *context, const match_row *row, const error *cause)
{
    recognize_stage *self = context;
    arena *memory = stage_memory(&self->base);
    batch *shown = batch_new(&self->base.node->input->schema, 1, memory);
    row_store_take(&self->partitions.keys, &self->group, 1, shown->columns, memory);
    for (uint32_t i = self->keys.count; i < shown->schema->count; i++)
        record_copy_out(&self->matcher.layout, row, i - self->keys.count, &shown->columns[i], 0, 1,
                        memory);
    return stage_fail_row(&self->base, shown, 0, cause);
}

static void give(recognize_stage *self, type_id type, value item)
{
    arena *memory = stage_memory(&self->base);
    if (!item.is_null && type_layout(type) == LAYOUT_STRING) {
        slice text = string_slice(&item.as_string);
        item.as_string = string_copy(text.data, text.size, memory);
    }
    ARENA_PUSH(memory, self->given, item);
}

static bool take_match(void *context, const match_rows *rows, uint32_t length)
{
    recognize_stage *self = context;
    size_t before = self->given.count;
    for (uint32_t i = 0; i < self->keys.count; i++) {
        const column *key = &self->partitions.keys.columns[i];
        give(self, key->type, column_get(key, self->group));
    }
    VECTOR_EACH (each, self->settings->measured) {
        value item;
        error cause;
        if (!match_rows_measure(rows, each, length, &item, &cause)) {
            self->given.count = before;
            return report_row(self, match_row_at(rows, 0), &cause);
        }
        give(self, each->type.id, item);
    }
    self->given_rows++;
    return true;
}

static void recognize_init(stage *base)
{
    recognize_stage *self = (recognize_stage *)base;
    const recognition *settings = self->settings = base->node->special.settings;
    const schema *operands = &base->node->input->schema;
    arena *lasting = base->context->lasting;
    self->keys = (schema){operands->fields, settings->key_count};
    self->wide.count = operands->count + (uint32_t)settings->lags.count;
    self->wide.fields = ARENA_ARRAY(lasting, field, self->wide.count);
    for (uint32_t i = 0; i < self->wide.count; i++)
        self->wide.fields[i] =
            operands
                ->fields[i < operands->count ? i
                                             : settings->lags.items[i - operands->count].operand];

    bool timed = settings->ordering != ORDERED_AT_END || settings->within_us;
    self->time_column = timed ? settings->order.items[0].column : ROW_NONE;
    self->clock_us = TIME_MIN;
    waiting_rows_init(&self->waiting, operands, settings->order, timed, stage_meter(base));
    key_table_init(&self->partitions, &self->keys, stage_meter(base));
    self->searches = key_table_attach(&self->partitions, sizeof(search));
    deadline_queue_init(&self->deadlines, &self->partitions, stage_meter(base));
    if (settings->lags.count)
        previous_rows_init(&self->previous, settings, operands, &self->partitions,
                           stage_meter(base), lasting);
    matcher_init(&self->matcher, base, &self->wide, (matcher_host){self, take_match, report_row});
}

static void recognize_release(stage *base)
{
    recognize_stage *self = (recognize_stage *)base;
    for (uint32_t group = 0; group < key_table_count(&self->partitions); group++)
        search_release(&self->matcher, &searches_of(self)[group]);
    if (self->settings->lags.count)
        previous_rows_release(&self->previous);
    matcher_release(&self->matcher);
    deadline_queue_release(&self->deadlines);
    key_table_release(&self->partitions);
    waiting_rows_release(&self->waiting);
}

static void schedule(recognize_stage *self, uint32_t group)
{
    const search *state = &searches_of(self)[group];
    if (state->count == 0)
        deadline_queue_clear(&self->deadlines, group);
    else if (self->settings->within_us)
        deadline_queue_set(&self->deadlines,
                           (deadline){search_deadline(&self->matcher, state),
                                      search_row(&self->matcher, state, 0)->number, group});
}

static bool run_search(recognize_stage *self, uint32_t group, int64_t now_us, bool ended)
{
    self->group = group;
    bool ok = search_run(&self->matcher, &searches_of(self)[group], now_us, ended);
    schedule(self, group);
    if (searches_of(self)[group].count == 0)
        ARENA_PUSH(stage_memory(&self->base), self->idle, group);
    return ok;
}

static bool pass_time(recognize_stage *self, int64_t now_us)
{
    self->clock_us = MAX(self->clock_us, now_us);
    for (const deadline *due;
         (due = deadline_queue_first(&self->deadlines)) && due->time_us <= now_us;)
        if (!run_search(self, due->group, due->time_us, false))
            return false;
    return true;
}

/* A partition that holds no rows keeps only what PREV and MATCH_NUMBER need, if anything. */
static void forget_idle(recognize_stage *self)
{
    uint32_t count = (uint32_t)self->idle.count;
    if (count == 0)
        return;
    self->idle.count = 0;
    const recognition *settings = self->settings;
    uint32_t removed = 0;
    uint32_t *touched = key_table_touched(&self->partitions, self->idle.items, count, &count,
                                          stage_memory(&self->base));
    for (uint32_t i = 0; i < count; i++) {
        search *state = &searches_of(self)[touched[i]];
        if (state->count > 0)
            continue;
        if (state->records)
            search_release(&self->matcher, state);
        if (settings->lags.count == 0 && !(settings->numbers_matches && state->matches > 0))
            touched[removed++] = touched[i];
    }
    key_table_remove(&self->partitions, touched, removed);
    for (uint32_t i = 0; i < removed; i++)
        if (touched[i] < key_table_count(&self->partitions))
            deadline_queue_renumber(&self->deadlines, touched[i]);
}

/* For each row, the variables whose terms on that row alone hold, and those where one fails. */
static void test_rows(recognize_stage *self, const batch *wide, variable_set *fits,
                      variable_set *failed)
{
    const recognition *settings = self->settings;
    variable_set untested = 0;
    for (uint32_t i = 0; i < settings->variables.count; i++)
        untested |= (variable_set)!settings->variables.items[i].of_row << i;
    for (uint32_t row = 0; row < wide->rows; row++) {
        fits[row] = untested;
        failed[row] = 0;
    }
    for (uint32_t i = 0; i < settings->variables.count; i++) {
        const expr *terms = settings->variables.items[i].of_row;
        if (!terms)
            continue;
        evaluation outcome = stage_evaluation(&self->base);
        uint32_t *selected, count = expr_select(terms, wide, &outcome, &selected);
        for (uint32_t n = 0; n < count; n++)
            fits[selected[n]] |= 1U << i;
        VECTOR_EACH (failure, outcome.failures)
            failed[failure->row] |= 1U << i;
    }
}

static bool can_open(const recognition *settings, variable_set possible)
{
    return settings->matches_empty || possible & settings->openers;
}

/* Each row's partition, or ROW_NONE. Only a row that can start a match makes one. */
static const uint32_t *find_partitions(recognize_stage *self, const column *keys, uint32_t count,
                                       const variable_set *fits, const variable_set *failed)
{
    arena *memory = stage_memory(&self->base);
    uint32_t *opening = ARENA_ARRAY(memory, uint32_t, count), openings = 0;
    for (uint32_t row = 0; row < count; row++) {
        opening[openings] = row;
        openings += can_open(self->settings, fits[row] | failed[row]);
    }
    if (openings == count)
        return key_table_resolve(&self->partitions, keys, count, memory);
    column *opened = ARENA_ARRAY(memory, column, self->keys.count);
    for (uint32_t i = 0; i < self->keys.count; i++)
        opened[i] = column_take(&keys[i], opening, openings, memory);
    if (openings > 0)
        key_table_resolve(&self->partitions, opened, openings, memory);
    return key_table_find(&self->partitions, keys, count, memory);
}

/* Takes operands that are in order. `wide` has room for the lags after them. */
static bool match_rows_in_order(recognize_stage *self, column *wide, uint32_t count)
{
    const recognition *settings = self->settings;
    arena *memory = stage_memory(&self->base);
    if (!row_store_check_room(&self->partitions.keys, count, self->base.context->call.err))
        return false;
    const uint32_t *groups = NULL;
    if (settings->lags.count) {
        groups = key_table_resolve(&self->partitions, wide, count, memory);
        previous_rows_shift(&self->previous, wide, groups, count,
                            wide + self->wide.count - settings->lags.count, memory);
    }
    variable_set *fits = ARENA_ARRAY(memory, variable_set, count);
    variable_set *failed = ARENA_ARRAY(memory, variable_set, count);
    test_rows(self, &(batch){.schema = &self->wide, .rows = count, .columns = wide}, fits, failed);
    if (!groups)
        groups = find_partitions(self, wide, count, fits, failed);

    const int64_t *times = self->time_column == ROW_NONE ? NULL : wide[self->time_column].ints;
    search *searches = searches_of(self);
    for (uint32_t row = 0; row < count; row++) {
        if (times && times[row] > self->clock_us && !pass_time(self, times[row]))
            return false;
        search *state = groups[row] == ROW_NONE ? NULL : &searches[groups[row]];
        if (!state || (state->count == 0 && !can_open(settings, fits[row] | failed[row])))
            continue;
        match_row *added = search_append(&self->matcher, state, wide, row);
        added->time_us = self->clock_us;
        added->number = self->rows_taken++;
        added->fits = fits[row];
        added->failed = failed[row];
        if (!run_search(self, groups[row], self->clock_us, false))
            return false;
    }
    forget_idle(self);
    return true;
}

static void begin_call(recognize_stage *self)
{
    memset(&self->given, 0, sizeof self->given);
    memset(&self->idle, 0, sizeof self->idle);
    self->given_rows = 0;
}

static bool emit_matches(recognize_stage *self, const batch_header *header)
{
    stage *base = &self->base;
    uint32_t rows = self->given_rows, width = base->node->schema.count;
    if (rows == 0)
        return stage_emit_nothing(base, header);
    batch *result = stage_output(base, header, rows);
    for (uint32_t i = 0; i < width; i++) {
        column *made = &result->columns[i];
        *made = column_new(result->schema->fields[i].type.id, rows, stage_memory(base));
        for (uint32_t row = 0; row < rows; row++)
            column_set(made, row, &self->given.items[(size_t)row * width + i], rows,
                       stage_memory(base));
    }
    self->given.count = self->given_rows = 0;
    return stage_emit(base, result);
}

/* The earliest time that a row can have under that watermark. */
static int64_t earliest_time(const recognize_stage *self, int64_t watermark_us)
{
    if (watermark_us == WATERMARK_NONE || watermark_us == TIME_MAX)
        return watermark_us;
    int128 time_us = (int128)watermark_us - self->settings->time_lag_us;
    return (int64_t)MAX(MIN(time_us, TIME_MAX), TIME_MIN);
}

static void reject_late(recognize_stage *self, const batch *rows, uint32_t row, int64_t passed_us)
{
    self->base.context->statistics.late_events++;
    buffer reason = {0};
    buffer_append_string(&reason,
                         "the row is late for MATCH_RECOGNIZE: the watermark had reached ");
    value_format(rows->columns[self->time_column].type, &(value){.as_int = passed_us}, &reason);
    stage_reject(&self->base, rows, row, buffer_string(&reason));
    buffer_free(&reason);
}

static void reject_timeless(recognize_stage *self, const batch *rows, uint32_t row)
{
    if (!stage_is_continuous(&self->base))
        return;
    self->base.context->statistics.failed_events++;
    stage_reject(
        &self->base, rows, row,
        arena_printf(stage_memory(&self->base), "the row is in no match, because %s is %s",
                     rows->schema->fields[self->time_column].name,
                     column_is_null(&rows->columns[self->time_column], row) ? "NULL" : "infinite"));
}

/* Makes the rows wait, but for those that have no place in the order. */
static void admit(recognize_stage *self, const batch *rows)
{
    if (self->time_column == ROW_NONE) {
        waiting_rows_add(&self->waiting, rows->columns, NULL, rows->rows);
        return;
    }
    const column *times = &rows->columns[self->time_column];
    const int64_t *marks = stage_is_continuous(&self->base) ? rows->behind : NULL;
    uint32_t *kept = ARENA_ARRAY(stage_memory(&self->base), uint32_t, rows->rows), count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        int64_t time_us = times->ints[row];
        int64_t passed_us = marks ? earliest_time(self, marks[row]) : TIME_MIN;
        if (column_is_null(times, row) || time_us == TIME_MIN || time_us == TIME_MAX)
            reject_timeless(self, rows, row);
        else if (time_us < passed_us || time_us < self->clock_us)
            reject_late(self, rows, row, time_us < passed_us ? passed_us : self->clock_us);
        else
            kept[count++] = row;
    }
    waiting_rows_add(&self->waiting, rows->columns, count < rows->rows ? kept : NULL, count);
}

static column *wide_columns(const recognize_stage *self)
{
    return ARENA_ARRAY(stage_memory(&self->base), column, self->wide.count);
}

static bool follow_watermark(recognize_stage *self, const batch_header *header)
{
    int64_t now_us = earliest_time(self, header->watermark_us);
    /* More rows can come with that very time. They sort last, unless further keys decide. */
    int64_t until_us = now_us - (self->settings->order.count > 1 && now_us > TIME_MIN);
    batch_header midway = *header;
    midway.watermark_us = self->base.watermark_us;
    column *wide = wide_columns(self);
    for (uint32_t count;
         (count = waiting_rows_take(&self->waiting, until_us, wide, stage_memory(&self->base)));)
        if (!match_rows_in_order(self, wide, count) ||
            (self->given_rows >= BATCH_ROWS && !emit_matches(self, &midway)))
            return false;
    if (!pass_time(self, now_us))
        return false;
    forget_idle(self);
    return true;
}

static bool recognize_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    recognize_stage *self = (recognize_stage *)base;
    begin_call(self);
    if (self->settings->ordering == ORDERED_BY_ARRIVAL) {
        column *wide = wide_columns(self);
        memcpy(wide, rows->columns, rows->schema->count * sizeof *wide);
        return (rows->rows == 0 || match_rows_in_order(self, wide, rows->rows)) &&
               emit_matches(self, &rows->header);
    }
    if (!row_store_check_room(&self->waiting.rows, rows->rows, base->context->call.err))
        return false;
    admit(self, rows);
    return self->settings->ordering == ORDERED_AT_END ||
           (follow_watermark(self, &rows->header) && emit_matches(self, &rows->header));
}

static void recognize_finish(stage *base)
{
    base->pending = true;
}

static bool recognize_resume(stage *base)
{
    recognize_stage *self = (recognize_stage *)base;
    begin_call(self);
    column *wide = wide_columns(self);
    uint32_t count = waiting_rows_take(&self->waiting, TIME_MAX, wide, stage_memory(base));
    if (count > 0 && !match_rows_in_order(self, wide, count))
        return false;
    if (count == 0) {
        uint32_t groups = key_table_count(&self->partitions);
        while (self->next_to_end < groups && self->given_rows < BATCH_ROWS)
            if (!run_search(self, self->next_to_end++, TIME_MAX, true))
                return false;
        base->pending = self->next_to_end < groups;
    }
    return emit_matches(self, &(batch_header){.watermark_us = WATERMARK_NONE});
}

static int64_t recognize_wake_time(const stage *base)
{
    const recognize_stage *self = (const recognize_stage *)base;
    const deadline *first = deadline_queue_first(&self->deadlines);
    return first && self->settings->ordering == ORDERED_BY_ARRIVAL ? first->time_us : TIME_MAX;
}

static bool recognize_tick(stage *base, int64_t now_us)
{
    recognize_stage *self = (recognize_stage *)base;
    begin_call(self);
    if (!pass_time(self, now_us))
        return false;
    forget_idle(self);
    return emit_matches(
        self, &(batch_header){.commit_time_us = now_us, .watermark_us = base->watermark_us});
}

static void recognize_save(const stage *base, state_writer *out)
{
    const recognize_stage *self = (const recognize_stage *)base;
    arena *memory = arena_new();
    state_write_int(out, self->clock_us);
    state_write_int(out, self->rows_taken);
    waiting_rows_save(&self->waiting, out, memory);
    key_table_save(&self->partitions, out);
    if (self->settings->lags.count)
        previous_rows_save(&self->previous, out, memory);
    searches_save(&self->matcher, searches_of(self), key_table_count(&self->partitions), out,
                  memory);
    arena_destroy(&memory);
}

static void recognize_load(stage *base, state_reader *in)
{
    recognize_stage *self = (recognize_stage *)base;
    arena *memory = arena_new();
    self->clock_us = state_read_int(in);
    self->rows_taken = state_read_int(in);
    waiting_rows_load(&self->waiting, in, memory);
    key_table_load(&self->partitions, in, memory);
    if (self->settings->lags.count)
        previous_rows_load(&self->previous, in, memory);
    uint32_t groups = key_table_count(&self->partitions);
    searches_load(&self->matcher, searches_of(self), groups, in, memory);
    for (uint32_t group = 0; group < groups; group++)
        schedule(self, group);
    arena_destroy(&memory);
}

const operator_kind recognize_operator = {.size = sizeof(recognize_stage),
                                          .init = recognize_init,
                                          .release = recognize_release,
                                          .push = recognize_push,
                                          .finish = recognize_finish,
                                          .resume = recognize_resume,
                                          .wake_time = recognize_wake_time,
                                          .tick = recognize_tick,
                                          .save = recognize_save,
                                          .load = recognize_load};
