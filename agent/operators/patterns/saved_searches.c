/* Searches in a state file: the cells of all their rows, and a series of words for the rest.
 * Tallies are left out, as they are worked out again when a condition needs them. */
#include "agent/operators/patterns/matcher.h"

typedef VECTOR(int64_t) word_list;

static void put(word_list *words, const int64_t *more, size_t count, arena *memory)
{
    for (size_t i = 0; i < count; i++)
        ARENA_PUSH(memory, *words, more[i]);
}

void searches_save(const matcher *self, const search *searches, uint32_t count, state_writer *out,
                   arena *memory)
{
    word_list words = {0};
    VECTOR(void *) records = {0};
    for (uint32_t i = 0; i < count; i++) {
        const search *state = &searches[i];
        const int64_t own[] = {state->matches, (int64_t)state->tried_next, state->cut_short,
                               state->count,   state->untried_count,       state->now.instruction,
                               state->now.at};
        put(&words, own, COUNT_OF(own), memory);
        for (uint32_t at = 0; at < state->count; at++) {
            match_row *row = search_row(self, state, at);
            const int64_t header[] = {row->time_us, row->number,   (int64_t)row->tried, row->fits,
                                      row->failed,  row->variable, row->reported};
            put(&words, header, COUNT_OF(header), memory);
            ARENA_PUSH(memory, records, row);
        }
        for (uint32_t at = 0; at < state->untried_count; at++) {
            const int64_t point[] = {state->untried[at].instruction, state->untried[at].at};
            put(&words, point, COUNT_OF(point), memory);
        }
    }
    columns_save(&(column){.type = TYPE_BIGINT, .ints = words.items}, 1, (uint32_t)words.count,
                 out);
    records_save(&self->layout, records.items, (uint32_t)records.count, out, memory);
}

typedef struct {
    column words;
    uint32_t word_count, next_word;
    const column *cells;
    uint32_t row_count, next_row;
    bool damaged;
} loader;

static int64_t take(loader *self)
{
    self->damaged |= self->next_word == self->word_count;
    return self->damaged ? 0 : self->words.ints[self->next_word++];
}

static uint32_t take_up_to(loader *self, size_t most)
{
    uint64_t word = (uint64_t)take(self);
    self->damaged |= word > most;
    return self->damaged ? 0 : (uint32_t)word;
}

static search_point take_point(loader *self, const matcher *shared, uint32_t rows)
{
    uint32_t instruction = take_up_to(self, shared->settings->program.count - 1);
    return (search_point){instruction, take_up_to(self, rows)};
}

static void load_search(loader *self, const matcher *shared, search *state)
{
    state->matches = take(self);
    uint64_t tried_next = (uint64_t)take(self);
    state->cut_short = take(self) != 0;
    uint32_t rows = take_up_to(self, self->row_count - self->next_row);
    uint32_t untried = take_up_to(self, self->word_count);
    state->now = take_point(self, shared, rows);
    for (uint32_t at = 0; at < rows; at++) {
        match_row *row = search_append(shared, state, self->cells, self->next_row++);
        row->time_us = take(self);
        row->number = take(self);
        row->tried = (uint64_t)take(self);
        row->fits = take_up_to(self, ALL_VARIABLES);
        row->failed = take_up_to(self, ALL_VARIABLES);
        row->variable = (uint8_t)take_up_to(self, shared->settings->variables.count - 1);
        row->reported = take(self) != 0;
    }
    for (uint32_t at = 0; at < untried; at++)
        search_push_untried(shared, state, take_point(self, shared, rows));
    state->tried_next = tried_next;
}

void searches_load(const matcher *self, search *searches, uint32_t count, state_reader *in,
                   arena *memory)
{
    loader saved = {.words = {.type = TYPE_BIGINT}};
    saved.word_count = columns_load(&saved.words, 1, in, memory);
    saved.cells = records_load(&self->layout, in, &saved.row_count, memory);
    for (uint32_t i = 0; i < count && !saved.damaged; i++)
        load_search(&saved, self, &searches[i]);
    if (saved.damaged || saved.next_word != saved.word_count)
        state_reader_fail(in, "a pattern's partial matches do not fit its plan");
}
