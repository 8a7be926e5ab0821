#include "cached_table/history/store.h"

enum { STEP_MOVES = 512, STEP_BYTES = 2 << 20, MAX_PICKS = MERGE_INPUTS * BLOCK_MAX_ROWS };
enum { OUTPUT_NEAR, OUTPUT_REST, OUTPUTS };

typedef struct {
    segment_cursor cursor;
    size_t moved_count; /* at the start */
    arena *memory;
    /* The rows of the block in hand that stay. There are none after the last block. */
    uint32_t rows[BLOCK_MAX_ROWS], count, next;
    bool is_finished;
} merge_input;

typedef struct {
    key_ref key;
    record_times times;
} late_move;

struct merge {
    history *owner;
    merge_plan plan;
    arena *memory;
    segment_plan layout;
    key_list *erased;
    int64_t horizon_us;

    merge_input inputs[MERGE_INPUTS];
    const column *sources[MERGE_INPUTS];
    record_writer *writers[OUTPUTS];
    segment *made[OUTPUTS];
    bool is_written;
    VECTOR(late_move) moves;
};

merge *merge_new(history *owner, const merge_plan *plan)
{
    merge *self = NEW(merge);
    self->owner = owner;
    self->plan = *plan;
    self->memory = arena_new();
    self->erased = key_list_retain(owner->erased);
    self->horizon_us = owner->horizon_us;
    for (uint32_t i = 0; i < plan->count; i++) {
        segment *source = segment_retain(plan->inputs[i]);
        source->merge = self;
        self->inputs[i].cursor =
            (segment_cursor){.source = source, .window = {PERIOD_ALL, PERIOD_ALL}};
        self->inputs[i].moved_count = source->moved.count;
        self->inputs[i].memory = arena_new();
    }
    self->layout = history_plan_segment(owner, self->memory);
    segment_plan output = self->layout;
    output.facts = plan->result;
    output.facts.erased_through = self->layout.facts.erased_through;
    self->writers[OUTPUT_REST] = record_writer_new(owner->folder, &output);
    output.facts.is_settled = true;
    self->writers[OUTPUT_NEAR] = record_writer_new(owner->folder, &output);
    return self;
}

void merge_destroy(merge **destroyed)
{
    merge *self = *destroyed;
    for (uint32_t i = 0; i < self->plan.count; i++) {
        self->plan.inputs[i]->merge = NULL;
        segment_release(&self->plan.inputs[i]);
        arena_destroy(&self->inputs[i].memory);
    }
    for (int i = 0; i < OUTPUTS; i++) {
        record_writer_destroy(&self->writers[i]);
        segment_release(&self->made[i]);
    }
    key_list_release(&self->erased);
    VECTOR_FREE(self->moves);
    arena_destroy(&self->memory);
    free(self);
    *destroyed = NULL;
}

int64_t merge_level(const merge *self)
{
    return self->plan.result.level;
}

void merge_note_move(merge *self, key_ref key, const record_times *times)
{
    VECTOR_PUSH(self->moves, (late_move){key_copy(key, self->memory), *times});
}

static key_ref keys_of(const merge *self, uint32_t input, uint32_t row)
{
    return (key_ref){self->sources[input] + TIME_COLUMNS, self->owner->key_columns.count, row};
}

static void choose_rows(merge *self, uint32_t at, uint32_t first_row, uint32_t rows)
{
    merge_input *input = &self->inputs[at];
    const segment *source = input->cursor.source;
    uint64_t erased_first = (uint64_t)source->facts.erased_through;
    uint64_t erased_end = (uint64_t)self->layout.facts.erased_through;
    const uint32_t *tags =
        erased_first < erased_end ? key_tags(keys_of(self, at, 0), rows, input->memory) : NULL;
    bool may_expire = source->facts.first_expiry_us <= self->horizon_us;
    input->count = input->next = 0;
    for (uint32_t row = 0; row < rows; row++) {
        record_times times = times_at(self->sources[at], row);
        if ((input->moved_count > 0 &&
             segment_find_moved(source, first_row + row) < input->moved_count) ||
            (may_expire &&
             record_expiry(&times, self->layout.expires_all_past) <= self->horizon_us) ||
            (tags && key_list_has(self->erased, keys_of(self, at, row), tags[row], erased_first,
                                  erased_end)))
            continue;
        input->rows[input->count++] = row;
    }
}

static bool read_on(merge *self, uint32_t at, error *err)
{
    merge_input *input = &self->inputs[at];
    segment *source = input->cursor.source;
    block_entry entry;
    block read;
    arena_reset(input->memory);
    if (!segment_next(&input->cursor, &entry, err))
        return false;
    input->is_finished = entry.bytes == 0;
    if (input->is_finished)
        return true;
    if (!segment_read(source, &entry, input->memory, &read, err))
        return false;
    const schema *fields = self->layout.fields;
    column *columns = ARENA_ARRAY(input->memory, column, fields->count);
    for (uint32_t i = 0; i < fields->count; i++)
        columns[i] = i < TIME_COLUMNS ? *block_columns(&read, i, 1)
                                      : block_field(&read, &fields->fields[i], input->memory);
    self->sources[at] = columns;
    choose_rows(self, at, (uint32_t)entry.first_row, read.rows);
    return segment_check(source, &entry, &read, err);
}

/* Among equal keys the oldest input goes first. */
static uint32_t find_least(const merge *self)
{
    uint32_t least = MERGE_INPUTS;
    key_ref least_key = {0};
    for (uint32_t i = 0; i < self->plan.count; i++) {
        const merge_input *input = &self->inputs[i];
        if (input->is_finished)
            continue;
        key_ref key = keys_of(self, i, input->rows[input->next]);
        if (least == MERGE_INPUTS || key_compare(key, least_key) < 0) {
            least = i;
            least_key = key;
        }
    }
    return least;
}

static bool is_near(const merge *self, const column *times, uint32_t row)
{
    bool is_believed = self->plan.result.kind == KIND_BELIEVED;
    return (times[is_believed ? AT_VALID_FROM : AT_FIRST_SYSTEM_FROM].ints[row] >=
            self->plan.near.from_us) &
           (times[is_believed ? AT_VALID_TO : AT_SYSTEM_TO].ints[row] < self->plan.near.to_us);
}

/* Copies rows until an input needs another block. Returns whether there were any. */
static bool copy_rows(merge *self)
{
    uint8_t which[OUTPUTS][MAX_PICKS];
    uint32_t rows[OUTPUTS][MAX_PICKS], counts[OUTPUTS] = {0};
    for (uint32_t at; (at = find_least(self)) != MERGE_INPUTS;) {
        merge_input *input = &self->inputs[at];
        uint32_t row = input->rows[input->next++];
        int output = is_near(self, self->sources[at], row) ? OUTPUT_NEAR : OUTPUT_REST;
        which[output][counts[output]] = (uint8_t)at;
        rows[output][counts[output]++] = row;
        if (input->next == input->count)
            break;
    }
    for (int i = 0; i < OUTPUTS; i++)
        record_writer_add(self->writers[i],
                          (row_picks){self->sources, which[i], rows[i], counts[i]});
    return counts[OUTPUT_NEAR] + counts[OUTPUT_REST] > 0;
}

static bool write_on(merge *self, error *err)
{
    size_t read_records = 0, read_bytes = 0;
    while (!self->is_written && read_records < self->owner->flush_records &&
           read_bytes < STEP_BYTES) {
        uint32_t at = 0;
        while (at < self->plan.count &&
               (self->inputs[at].is_finished || self->inputs[at].next < self->inputs[at].count))
            at++;
        if (at == self->plan.count) {
            self->is_written = !copy_rows(self);
        } else if (read_on(self, at, err)) {
            read_records += self->layout.block_rows;
            read_bytes += arena_bytes(self->inputs[at].memory);
        } else {
            return false;
        }
    }
    for (int i = 0; i < OUTPUTS; i++)
        if (self->is_written ? !record_writer_finish(self->writers[i], &self->made[i], err)
                             : !record_writer_check(self->writers[i], err))
            return false;
    return true;
}

/* A record that has expired meanwhile is not found. */
static bool repeat_move(const merge *self, segment *made, const late_move *move, error *err)
{
    history_snapshot newest = history_newest(self->owner);
    newest.erased_end = 0;
    segment_cursor cursor = {
        .source = made, .window = {move->times.last.valid, SYSTEM_LATEST}, .key = &move->key};
    block_hits hits;
    do {
        if (!history_next_hits(&newest, &cursor, NULL, &hits, err))
            return false;
        for (uint32_t i = 0; i < hits.count; i++) {
            record_times times = times_at(hits.read->columns, hits.rows[i]);
            if (memcmp(&times, &move->times, sizeof times) == 0) {
                segment_move(made, (uint32_t)hits.entry.first_row + hits.rows[i], 0);
                made->moved_versions += record_versions(&times);
                return true;
            }
        }
    } while (hits.read);
    return true;
}

bool merge_step(merge *self, bool *is_done, error *err)
{
    *is_done = false;
    if (!self->is_written)
        return write_on(self, err);
    /* A share of them, so that it catches up however fast they come. */
    for (size_t left = MIN(self->moves.count, STEP_MOVES + self->moves.count / 4); left > 0;
         left--) {
        const late_move *move = &self->moves.items[--self->moves.count];
        for (int i = 0; i < OUTPUTS; i++)
            if (self->made[i] && !repeat_move(self, self->made[i], move, err))
                return false;
    }
    *is_done = self->moves.count == 0;
    if (*is_done) {
        for (uint32_t i = 0; i < self->plan.count; i++)
            self->plan.inputs[i]->is_replaced = true;
        history_reshelve(self->owner, self->made, OUTPUTS);
    }
    return true;
}
