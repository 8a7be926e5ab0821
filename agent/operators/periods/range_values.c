#include "agent/operators/periods/range_values.h"

range_order range_order_of(const join_range *range, input_side kept, uint32_t column_index)
{
    return (range_order){
        {.column = column_index, .descending = range->lower != kept, .nulls_first = true},
        range->strict};
}

schema range_fields(const plan_node *join, input_side side, arena *memory)
{
    expr_list values = {0};
    VECTOR_EACH (range, join->join.ranges)
        ARENA_PUSH(memory, values, range->sides[side]);
    return schema_of_expressions(&values, memory);
}

const uint64_t *range_values(stage *join, input_side side, const batch *rows, column *out)
{
    arena *memory = stage_memory(join);
    uint64_t *barren = bitmap_new(rows->rows, memory);
    const join_range_list *ranges = &join->node->join.ranges;
    for (size_t i = 0; i < ranges->count; i++) {
        const expr *item = ranges->items[i].sides[side];
        evaluation outcome = stage_evaluation(join);
        out[i] = rows->rows > 0 ? expr_evaluate(item, rows, &outcome)
                                : column_new(item->type.id, 0, memory);
        const uint64_t *nulls = out[i].nulls;
        uint64_t *open = bitmap_new(rows->rows, memory), any_open = 0;
        VECTOR_EACH (failure, outcome.failures)
            bitmap_set(open, failure->row);
        for (size_t word = 0; word < bitmap_words(rows->rows); word++) {
            if (nulls && ranges->items[i].null_is_open)
                open[word] |= nulls[word];
            else if (nulls)
                barren[word] |= nulls[word] & ~open[word];
            any_open |= open[word];
        }
        out[i].nulls = any_open ? open : NULL;
    }
    return barren;
}
