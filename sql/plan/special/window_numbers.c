#include "sql/plan/special/window_numbers.h"

#include "sql/plan/nodes.h"

static void explain(const plan_node *node, buffer *line)
{
    buffer_append_string(line, "Number rows");
    for (uint32_t i = 0; i < node->special.sides[0].operands; i++)
        buffer_printf(line, "%s%s", i == 0 ? " by " : ", ", node->input->schema.fields[i].name);
}

static plan_node *continue_numbers(planner *self, plan_node *node)
{
    if (!node_is_stream(self, node->input))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "in a view or push query, windows of rows can only be laid over a stream, as "
                      "rows that change have no order");
    return node;
}

const special_kind window_numbers_special = {.explain = explain,
                                             .make_continuous = continue_numbers};

plan_node *window_numbers_node(planner *self, plan_node *input, expr_list partition, int position)
{
    field *number = ARENA_NEW(self->memory, field);
    *number = (field){.name = "row_number", .type = TYPE(TYPE_BIGINT)};
    special_input use = {.operands = (uint32_t)partition.count, .keeps_event_time = true};
    return node_make(self, (plan_node){.kind = PLAN_SPECIAL,
                                       .input = node_operands(self, input, partition, true),
                                       .position = position,
                                       .special = {.kind = &window_numbers_special,
                                                   .sides = {use},
                                                   .added = {number, 1}}});
}
