/* Numbers each partition's rows, for windows over a count of rows. */
#include "agent/operators/key_table.h"
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    schema keys;
    key_table partitions;
    uint32_t counts; /* its array of how many rows each has had */
} window_numbers;

static void numbers_init(stage *base)
{
    window_numbers *self = (window_numbers *)base;
    self->keys = (schema){base->node->input->schema.fields, base->node->special.sides[0].operands};
    key_table_init(&self->partitions, &self->keys, stage_meter(base));
    self->counts = key_table_attach(&self->partitions, sizeof(int64_t));
}

static void numbers_release(stage *base)
{
    key_table_release(&((window_numbers *)base)->partitions);
}

static bool numbers_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    window_numbers *self = (window_numbers *)base;
    arena *memory = stage_memory(base);
    const uint32_t *groups =
        key_table_resolve(&self->partitions, rows->columns, rows->rows, memory);
    int64_t *counts = key_table_states(&self->partitions, self->counts);
    column numbers = column_new(TYPE_BIGINT, rows->rows, memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        numbers.ints[row] = ++counts[groups[row]];

    batch *result = stage_output_for(base, rows, NULL, rows->rows);
    uint32_t carried = result->schema->count - 1;
    for (uint32_t i = 0; i < carried; i++)
        result->columns[i] = rows->columns[self->keys.count + i];
    result->columns[carried] = numbers;
    return stage_emit(base, result);
}

static void numbers_save(const stage *base, state_writer *out)
{
    const window_numbers *self = (const window_numbers *)base;
    arena *memory = arena_new();
    key_table_save(&self->partitions, out);
    key_table_save_words(&self->partitions, self->counts, out, memory);
    arena_destroy(&memory);
}

static void numbers_load(stage *base, state_reader *in)
{
    window_numbers *self = (window_numbers *)base;
    arena *memory = arena_new();
    key_table_load(&self->partitions, in, memory);
    key_table_load_words(&self->partitions, self->counts, in, memory);
    arena_destroy(&memory);
}

const operator_kind window_numbers_operator = {.size = sizeof(window_numbers),
                                               .init = numbers_init,
                                               .release = numbers_release,
                                               .push = numbers_push,
                                               .save = numbers_save,
                                               .load = numbers_load};
