/* count(DISTINCT x) of integers and times, and approx_count_distinct, whose operand is a hash.
 *
 * Each group has a hash table of its own. Where the input only inserts, a slot stands for 64
 * neighbouring numbers, so that identifiers handed out in order take a bit each and stay in the
 * cache. Where it retracts, a slot has one number and counts its copies. */
#include <math.h>

#include "agent/operators/accumulate_words.h"
#include "agent/operators/accumulator.h"
#include "agent/operators/metered.h"

#define MIN_SLOTS 4
#define BLOCK_SHIFT 6
#define WEEDED_ROWS 128
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

typedef struct {
    uint64_t key;
    uint64_t held; /* bits or copies; zero in a free slot */
} slot;

typedef struct {
    slot *slots;
    uint32_t capacity, used;
    int64_t members;
} number_set;

static inline size_t home_of(const number_set *self, uint64_t key)
{
    return (key * GOLDEN_RATIO >> 32) * self->capacity >> 32;
}

/* The key's slot, or the free one where it belongs. */
static inline slot *probe(const number_set *self, uint64_t key)
{
    size_t at = home_of(self, key);
    while (self->slots[at].key != key && self->slots[at].held)
        at = (at + 1) & (self->capacity - 1);
    return &self->slots[at];
}

static void resize(number_set *self, uint32_t capacity, size_t *meter)
{
    number_set old = *self;
    self->slots = capacity ? metered_zeroed(meter, capacity * sizeof(slot)) : NULL;
    self->capacity = capacity;
    for (uint32_t at = 0; capacity && at < old.capacity; at++)
        if (old.slots[at].held)
            *probe(self, old.slots[at].key) = old.slots[at];
    metered_free(meter, old.slots, old.capacity * sizeof(slot));
}

static void reserve(number_set *self, size_t slots, size_t *meter)
{
    uint32_t capacity = MAX(self->capacity, MIN_SLOTS);
    while (slots * 4 > (size_t)capacity * 3)
        capacity *= 2;
    if (capacity != self->capacity)
        resize(self, capacity, meter);
}

/* The caller leaves something in it. */
static inline slot *claim(number_set *self, uint64_t key, size_t *meter)
{
    if (self->used >= self->capacity / 4 * 3)
        reserve(self, (size_t)self->used + 1, meter);
    slot *found = probe(self, key);
    self->used += !found->held;
    found->key = key;
    return found;
}

static inline void add_number(number_set *self, uint64_t number, size_t *meter)
{
    slot *block = claim(self, number >> BLOCK_SHIFT, meter);
    self->members += !(block->held >> number % 64 & 1);
    block->held |= UINT64_C(1) << number % 64;
}

static void add_slot(accumulator *self, number_set *set, slot added)
{
    slot *found = claim(set, added.key, self->meter);
    set->members += self->retracts ? !found->held : __builtin_popcountll(added.held & ~found->held);
    found->held = self->retracts ? found->held + added.held : found->held | added.held;
}

/* Later members of the run move back, so that no probe needs a tombstone. */
static void remove_copy(number_set *self, uint64_t number, size_t *meter)
{
    slot *found = self->capacity ? probe(self, number) : NULL;
    if (!found || !found->held || --found->held)
        return;
    size_t mask = self->capacity - 1, hole = found - self->slots;
    for (size_t at = (hole + 1) & mask; self->slots[at].held; at = (at + 1) & mask) {
        if (((at - home_of(self, self->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            self->slots[hole] = self->slots[at];
            hole = at;
        }
    }
    self->slots[hole] = (slot){0};
    self->members--;
    if (--self->used < self->capacity / 8)
        resize(self, self->capacity / 2, meter);
}

VECTORISED static void exact_add(accumulator *self, void *states, const accumulator_input *input)
{
    number_set *sets = states;
    const uint32_t *groups = input->groups;
    const uint64_t *numbers = input->values.values;
    if (self->retracts) {
        for (uint32_t row = 0; row < input->rows; row++) {
            if (input_weight(input, row) > 0)
                add_slot(self, &sets[groups[row]], (slot){numbers[row], 1});
            else
                remove_copy(&sets[groups[row]], numbers[row], self->meter);
        }
        return;
    }
    /* Most numbers are there already. They are weeded out by a look at one slot, with no branch, so
     * that cache misses overlap. */
    for (uint32_t first = 0; first < input->rows; first += WEEDED_ROWS) {
        uint32_t unseen[WEEDED_ROWS], count = 0, end = MIN(first + WEEDED_ROWS, input->rows);
        for (uint32_t row = first; row < end; row++) {
            static const slot none;
            const number_set *set = &sets[groups[row]];
            uint64_t key = numbers[row] >> BLOCK_SHIFT;
            const slot *home = (set->slots ? set->slots : &none) + home_of(set, key);
            unseen[count] = row;
            count += !((home->key == key) & (home->held >> numbers[row] % 64));
        }
        for (uint32_t i = 0; i < count; i++)
            add_number(&sets[groups[unseen[i]]], numbers[unseen[i]], self->meter);
    }
}

static void exact_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                        uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        number_set *set = (number_set *)states + groups[i];
        const number_set *other = (const number_set *)from + i;
        /* Slots come in the order of their hashes, and would pile up in a table that is too small.
         */
        if (other->used)
            reserve(set, other->used, self->meter);
        for (uint32_t at = 0; at < other->capacity; at++)
            if (other->slots[at].held)
                add_slot(self, set, other->slots[at]);
    }
}

static result_status exact_result(accumulator *self, const void *state, const result_target *out)
{
    (void)self;
    *(int64_t *)out->cell = ((const number_set *)state)->members;
    return RESULT_VALUE;
}

static void exact_release(accumulator *self, void *state)
{
    resize(state, 0, self->meter);
    *(number_set *)state = (number_set){0};
}

static void set_save(const number_set *set, word_list *words, arena *memory)
{
    ARENA_PUSH(memory, *words, set->used);
    for (uint32_t at = 0; at < set->capacity; at++)
        if (set->slots[at].held)
            words_append(words, &set->slots[at], sizeof(slot), memory);
}

static bool set_load(accumulator *self, number_set *set, word_reader *words)
{
    uint64_t used;
    if (!words_take(words, &used, sizeof used))
        return false;
    if (used)
        reserve(set, MIN(used, words->left), self->meter);
    for (slot loaded; used > 0; used--) {
        if (!words_take(words, &loaded, sizeof loaded))
            return false;
        if (loaded.held)
            add_slot(self, set, loaded);
    }
    return true;
}

static void exact_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                       arena *memory)
{
    (void)self;
    word_list words = {0};
    for (uint32_t group = 0; group < count; group++)
        set_save((const number_set *)states + group, &words, memory);
    words_save(&words, out);
}

static void exact_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                       arena *memory)
{
    word_reader words = words_load(in, memory);
    for (uint32_t group = 0; group < count; group++)
        if (!set_load(self, (number_set *)states + group, &words))
            return;
}

const accumulator_kind distinct_count_accumulator = {.state_bytes = sizeof(number_set),
                                                     .add = exact_add,
                                                     .merge = exact_merge,
                                                     .result = exact_result,
                                                     .release = exact_release,
                                                     .save = exact_save,
                                                     .load = exact_load};

/* HyperLogLog. The hashes themselves are kept until they would take more room than registers. */
#define INDEX_BITS 14
#define REGISTERS (1 << INDEX_BITS)
#define MAX_RANK (64 - INDEX_BITS + 1)
#define MAX_EXACT 750

typedef struct {
    uint8_t ranks[REGISTERS];
    uint32_t with_rank[MAX_RANK + 1]; /* so that an estimate need not read the registers */
} registers;

typedef struct {
    number_set few;
    registers *many;
} sketch;

static inline void raise_rank(registers *self, size_t index, uint8_t rank)
{
    if (rank <= self->ranks[index])
        return;
    self->with_rank[self->ranks[index]]--;
    self->with_rank[rank]++;
    self->ranks[index] = rank;
}

static inline void note_hash(registers *self, uint64_t hash)
{
    uint64_t rest = hash << INDEX_BITS;
    raise_rank(self, hash >> (64 - INDEX_BITS), rest ? __builtin_clzll(rest) + 1 : MAX_RANK);
}

static void note_set(registers *self, const number_set *set)
{
    for (uint32_t at = 0; at < set->capacity; at++)
        for (uint64_t bits = set->slots[at].held; bits; bits &= bits - 1)
            note_hash(self, set->slots[at].key << BLOCK_SHIFT | (uint64_t)__builtin_ctzll(bits));
}

static void make_dense(accumulator *self, sketch *state)
{
    if (state->many)
        return;
    state->many = metered_zeroed(self->meter, sizeof(registers));
    state->many->with_rank[0] = REGISTERS;
    note_set(state->many, &state->few);
    exact_release(self, &state->few);
}

static void sketch_add(accumulator *self, void *states, const accumulator_input *input)
{
    for (uint32_t row = 0; row < input->rows; row++) {
        sketch *state = (sketch *)states + input->groups[row];
        if (state->many) {
            note_hash(state->many, (uint64_t)input->values.ints[row]);
            continue;
        }
        add_number(&state->few, (uint64_t)input->values.ints[row], self->meter);
        if (state->few.members > MAX_EXACT)
            make_dense(self, state);
    }
}

static void merge_ranks(accumulator *self, sketch *state, const uint8_t *ranks)
{
    make_dense(self, state);
    for (size_t index = 0; index < REGISTERS; index++)
        raise_rank(state->many, index, MIN(ranks[index], MAX_RANK));
}

static void sketch_merge(accumulator *self, void *states, const uint32_t *groups, const void *from,
                         uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        sketch *state = (sketch *)states + groups[i];
        const sketch *other = (const sketch *)from + i;
        if (other->many)
            merge_ranks(self, state, other->many->ranks);
        else if (state->many)
            note_set(state->many, &other->few);
        else
            exact_merge(self, &state->few, &(uint32_t){0}, &other->few, 1);
        if (state->few.members > MAX_EXACT)
            make_dense(self, state);
    }
}

/* The estimator of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches" (2017),
 * without its correction for counts near 2^64. */
static double estimate(const registers *self)
{
    double sum = 0;
    for (int rank = MAX_RANK; rank > 0; rank--)
        sum = (sum + self->with_rank[rank]) / 2;
    double power = (double)self->with_rank[0] / REGISTERS, sigma = power;
    for (int step = 0; step < 64 && power > 0; step++) {
        power *= power;
        sigma += ldexp(power, step);
    }
    return (double)REGISTERS * REGISTERS / (2 * M_LN2) / (sum + REGISTERS * sigma);
}

static result_status sketch_result(accumulator *self, const void *state, const result_target *out)
{
    (void)self;
    const sketch *held = state;
    *(int64_t *)out->cell =
        held->many ? MAX(llround(estimate(held->many)), MAX_EXACT + 1) : held->few.members;
    return RESULT_VALUE;
}

static void sketch_release(accumulator *self, void *state)
{
    sketch *held = state;
    exact_release(self, &held->few);
    metered_free(self->meter, held->many, held->many ? sizeof(registers) : 0);
    held->many = NULL;
}

static void sketch_save(accumulator *self, const void *states, uint32_t count, state_writer *out,
                        arena *memory)
{
    (void)self;
    word_list words = {0};
    for (uint32_t group = 0; group < count; group++) {
        const sketch *state = (const sketch *)states + group;
        ARENA_PUSH(memory, words, state->many != NULL);
        if (state->many)
            words_append(&words, state->many->ranks, REGISTERS, memory);
        else
            set_save(&state->few, &words, memory);
    }
    words_save(&words, out);
}

static void sketch_load(accumulator *self, void *states, uint32_t count, state_reader *in,
                        arena *memory)
{
    word_reader words = words_load(in, memory);
    uint8_t *ranks = arena_alloc(memory, REGISTERS);
    int64_t is_dense;
    for (uint32_t group = 0; group < count && words_take(&words, &is_dense, sizeof is_dense);
         group++) {
        sketch *state = (sketch *)states + group;
        if (!is_dense)
            set_load(self, &state->few, &words);
        else if (words_take(&words, ranks, REGISTERS))
            merge_ranks(self, state, ranks);
    }
}

const accumulator_kind sketch_accumulator = {.state_bytes = sizeof(sketch),
                                             .add = sketch_add,
                                             .merge = sketch_merge,
                                             .result = sketch_result,
                                             .release = sketch_release,
                                             .save = sketch_save,
                                             .load = sketch_load};
