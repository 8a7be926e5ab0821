#include "agent/operators/accumulator.h"

#include "agent/operators/cells.h"

#define BIT(member) (1U << (member))
#define ANY UINT32_MAX
#define COUNTS (BIT(AGGREGATE_COUNT_ROWS) | BIT(AGGREGATE_COUNT))
#define BOOLEANS (BIT(AGGREGATE_BOOL_AND) | BIT(AGGREGATE_BOOL_OR))
#define SUMS (BIT(AGGREGATE_SUM) | BIT(AGGREGATE_AVG))
#define EXTREMES (BIT(AGGREGATE_MIN) | BIT(AGGREGATE_MAX))
#define SPREADS                                                                                    \
    (BIT(AGGREGATE_VAR_SAMP) | BIT(AGGREGATE_VAR_POP) | BIT(AGGREGATE_STDDEV_SAMP) |               \
     BIT(AGGREGATE_STDDEV_POP))
#define PERCENTILES (BIT(AGGREGATE_PERCENTILE_CONT) | BIT(AGGREGATE_PERCENTILE_DISC))
#define JOINS (BIT(AGGREGATE_STRING_AGG) | BIT(AGGREGATE_JSONB_AGG) | BIT(AGGREGATE_ARRAY_AGG))
#define ENDS (BIT(AGGREGATE_FIRST) | BIT(AGGREGATE_LAST))
#define REPEATS_IGNORED (BOOLEANS | EXTREMES | JOINS | ENDS | BIT(AGGREGATE_APPROX_DISTINCT))

/* The first row that fits is taken. */
static const struct {
    uint32_t aggregates, layouts;
    bool takes_deletes;
    const accumulator_kind *kind;
} accumulators[] = {
    {COUNTS, ANY, true, &count_accumulator},
    {BOOLEANS, BIT(LAYOUT_BOOL), true, &boolean_accumulator},
    {SUMS, BIT(LAYOUT_INT), true, &integer_sum_accumulator},
    {SUMS, BIT(LAYOUT_FLOAT), true, &float_sum_accumulator},
    {SUMS, BIT(LAYOUT_DECIMAL), true, &decimal_sum_accumulator},
    {SUMS, BIT(LAYOUT_INTERVAL), true, &interval_sum_accumulator},
    {EXTREMES, BIT(LAYOUT_INT), false, &integer_extreme_accumulator},
    {EXTREMES, ANY, false, &extreme_accumulator},
    {EXTREMES, ANY, true, &multiset_accumulator},
    {SPREADS, ANY, true, &variance_accumulator},
    {BIT(AGGREGATE_APPROX_DISTINCT), ANY, false, &sketch_accumulator},
    {BIT(AGGREGATE_APPROX_DISTINCT), ANY, true, &distinct_count_accumulator},
    {PERCENTILES, ANY, true, &percentile_accumulator},
    {JOINS, ANY, true, &joined_accumulator},
    {ENDS, ANY, false, &end_accumulator},
    {ENDS, ANY, true, &retracting_end_accumulator},
};

static const accumulator_kind *kind_for(const aggregate_call *call, bool retracts)
{
    layout given = call->argument ? type_layout(call->argument->type.id) : LAYOUT_BOOL;
    if (call->kind == AGGREGATE_COUNT && call->distinct && given == LAYOUT_INT)
        return &distinct_count_accumulator;
    for (size_t i = 0; i < COUNT_OF(accumulators); i++)
        if (accumulators[i].aggregates & BIT(call->kind) && accumulators[i].layouts & BIT(given) &&
            (accumulators[i].takes_deletes || !retracts))
            return accumulators[i].kind;
    UNREACHABLE();
}

void accumulator_init(accumulator *self, const aggregate_call *call, bool retracts, arena *lasting,
                      size_t *meter)
{
    *self = (accumulator){
        .kind = kind_for(call, retracts), .call = call, .retracts = retracts, .meter = meter};
    self->ignores_repeats =
        REPEATS_IGNORED & BIT(call->kind) || self->kind == &distinct_count_accumulator;
    schema *fields = ARENA_NEW(lasting, schema);
    *fields = (schema){ARENA_NEW(lasting, field), 1};
    fields->fields->type = (JOINS | ENDS) & BIT(call->kind) ? TYPE(TYPE_BYTEA) : call->type;
    sort_key_list order = {0};
    bool descending =
        call->descending || call->kind == AGGREGATE_MAX || call->kind == AGGREGATE_LAST;
    ARENA_PUSH(lasting, order, (sort_key){.descending = descending});
    row_shape_init(&self->shape, fields, order, lasting, meter);
}

column accumulator_results(accumulator *self, const void *states, const uint32_t *groups,
                           uint32_t count, evaluation *outcome)
{
    arena *memory = outcome->memory;
    if (self->kind == &count_accumulator)
        return column_take(&(column){.type = TYPE_BIGINT, .values = (void *)states}, groups, count,
                           memory);
    column results = column_new(self->call->type.id, count, memory);
    size_t width = type_width(results.type);
    error cause;
    result_target target = {.memory = memory, .err = &cause};
    for (uint32_t i = 0; i < count; i++) {
        target.cell = (char *)results.values + i * width;
        const void *state = (const char *)states + groups[i] * self->kind->state_bytes;
        result_status status = self->kind->result(self, state, &target);
        if (status != RESULT_VALUE)
            cell_set_null(&results, i, count, memory);
        if (status == RESULT_FAILED)
            ARENA_PUSH(memory, outcome->failures,
                       (row_failure){i, arena_copy(memory, &cause, sizeof cause)});
    }
    return results;
}

void accumulator_input_narrow(accumulator_input *input, const uint32_t *rows, uint32_t count,
                              arena *memory)
{
    uint32_t *groups = ARENA_ARRAY(memory, uint32_t, count);
    uint8_t *signs = input->signs ? ARENA_ARRAY(memory, uint8_t, count) : NULL;
    for (uint32_t i = 0; i < count; i++)
        groups[i] = input->groups[rows[i]];
    for (uint32_t i = 0; signs && i < count; i++)
        signs[i] = input->signs[rows[i]];
    *input = (accumulator_input){groups, input->values, signs, count};
}

uint32_t *accumulator_input_drop_nulls(accumulator_input *input, arena *memory)
{
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, input->rows), count = 0;
    for (uint32_t first = 0; first < input->rows; first += 64) {
        uint64_t bits = ~input->values.nulls[first / 64];
        if (input->rows - first < 64)
            bits &= (UINT64_C(1) << (input->rows - first)) - 1;
        for (; bits; bits &= bits - 1)
            rows[count++] = first + (uint32_t)__builtin_ctzll(bits);
    }
    accumulator_input_narrow(input, rows, count, memory);
    input->values.nulls = NULL;
    input->values = column_take(&input->values, rows, count, memory);
    return rows;
}
