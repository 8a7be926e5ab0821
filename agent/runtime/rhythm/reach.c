#include "agent/runtime/rhythm/reach.h"

#include "sql/plan/planner.h"

#define BLOCK_INTERVALS 32
#define RECENT_INTERVALS 2048
/* Planning an interval counts as one step, and so does passing over this many blocks. */
#define BLOCKS_PER_STEP 512
#define STEPS_PER_CALL 4

#define NO_HULL ((span){TIME_MAX, TIME_MIN})

typedef struct {
    size_t input;
    span valid;
} input_read;

typedef struct {
    bool is_known;
    int64_t number;
    VECTOR(input_read) reads;
} interval_reads;

typedef struct {
    int64_t number;
    uint32_t known; /* a bit for each interval that is in the hulls */
    span *hulls;    /* for each input */
} block;

struct reach {
    const relation *view;
    ruler marks;
    const uint64_t *input_ids;
    size_t input_count;
    VECTOR(block) blocks; /* by rising number */
    interval_reads recent[RECENT_INTERVALS];
    arena *memory, *scratch;
};

reach *reach_new(const relation *view, ruler marks, const uint64_t *input_ids, size_t input_count)
{
    reach *self = NEW(reach);
    self->view = view;
    self->marks = marks;
    self->memory = arena_new();
    self->scratch = arena_new();
    self->input_ids = arena_copy(self->memory, input_ids, input_count * sizeof *input_ids);
    self->input_count = input_count;
    return self;
}

void reach_destroy(reach **self)
{
    VECTOR_FREE((*self)->blocks);
    arena_destroy(&(*self)->memory);
    arena_destroy(&(*self)->scratch);
    free(*self);
    *self = NULL;
}

/* Adds it if it is new. Valid until the next call. */
static block *find_block(reach *self, int64_t number)
{
    size_t low = 0, high = self->blocks.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (self->blocks.items[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < self->blocks.count && self->blocks.items[low].number == number)
        return &self->blocks.items[low];

    const block added = {number, 0, ARENA_ARRAY(self->memory, span, self->input_count)};
    for (size_t input = 0; input < self->input_count; input++)
        added.hulls[input] = NO_HULL;
    VECTOR_PUSH(self->blocks, added);
    block *place = &self->blocks.items[low];
    memmove(place + 1, place, (self->blocks.count - 1 - low) * sizeof *place);
    *place = added;
    return place;
}

static interval_reads *slot_of(reach *self, int64_t number)
{
    return &self->recent[(uint64_t)number % RECENT_INTERVALS];
}

void reach_learn(reach *self, int64_t number, const plan *query)
{
    block *around = find_block(self, floor_divide(number, BLOCK_INTERVALS));
    around->known |= UINT32_C(1) << (number - around->number * BLOCK_INTERVALS);
    interval_reads *slot = slot_of(self, number);
    slot->is_known = true;
    slot->number = number;
    slot->reads.count = 0;
    for (size_t at = 0; query && at < query->inputs.count; at++) {
        const plan_input *read = &query->inputs.items[at];
        const period valid = read->relation->timeline_of ? read->versions.valid : PERIOD_ALL;
        for (size_t input = 0; input < self->input_count; input++) {
            if (self->input_ids[input] != read->relation->id || period_is_empty(valid))
                continue;
            span *hull = &around->hulls[input];
            *hull = (span){MIN(hull->from, valid.from_us), MAX(hull->to, valid.to_us)};
            ARENA_PUSH(self->memory, slot->reads,
                       (input_read){input, {valid.from_us, valid.to_us}});
        }
    }
}

static bool is_touched(reach *self, int64_t number, const span_set *touched, int *work)
{
    const interval_reads *slot = slot_of(self, number);
    if (!slot->is_known || slot->number != number) {
        const period valid = rhythm_interval(&self->marks, number);
        error ignored; /* it is reported when the interval is computed */
        reach_learn(self, number, plan_view_interval(self->view, valid, self->scratch, &ignored));
        arena_reset(self->scratch);
        *work += BLOCKS_PER_STEP;
    }
    VECTOR_EACH (read, slot->reads)
        if (span_set_overlaps(&touched[read->input], read->valid))
            return true;
    return false;
}

/* Whether the hulls rule out the intervals from `first` up to `end`, which are in one block. */
static bool is_ruled_out(reach *self, int64_t first, int64_t end, const span_set *touched)
{
    const block *around = find_block(self, floor_divide(first, BLOCK_INTERVALS));
    const uint64_t wanted = ((UINT64_C(1) << (end - first)) - 1)
                            << (first - around->number * BLOCK_INTERVALS);
    for (size_t input = 0; input < self->input_count; input++)
        if (span_set_overlaps(&touched[input], around->hulls[input]))
            return false;
    return (around->known & wanted) == wanted;
}

int64_t reach_find(reach *self, span intervals, const span_set *touched, span_set *found)
{
    int64_t next = intervals.from;
    for (int work = 0; next < intervals.to && work < STEPS_PER_CALL * BLOCKS_PER_STEP; work++) {
        const int64_t block_end = (floor_divide(next, BLOCK_INTERVALS) + 1) * BLOCK_INTERVALS;
        const int64_t end = MIN(block_end, intervals.to);
        if (is_ruled_out(self, next, end, touched))
            next = end;
        for (; next < end && work < STEPS_PER_CALL * BLOCKS_PER_STEP; next++)
            if (is_touched(self, next, touched, &work))
                span_set_add(found, (span){next, next + 1});
    }
    return next;
}

size_t reach_bytes(const reach *self)
{
    return sizeof *self + self->blocks.capacity * sizeof(block) + arena_bytes(self->memory);
}

void reach_save(const reach *self, state_writer *out)
{
    state_write_int(out, (int64_t)self->blocks.count);
    VECTOR_EACH (each, self->blocks) {
        state_write_int(out, each->number);
        state_write_int(out, each->known);
        for (size_t input = 0; input < self->input_count; input++) {
            state_write_int(out, each->hulls[input].from);
            state_write_int(out, each->hulls[input].to);
        }
    }
}

void reach_load(reach *self, state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0; left--) {
        block *loaded = find_block(self, state_read_int(in));
        loaded->known = (uint32_t)state_read_int(in);
        for (size_t input = 0; input < self->input_count; input++) {
            loaded->hulls[input].from = state_read_int(in);
            loaded->hulls[input].to = state_read_int(in);
        }
    }
}
