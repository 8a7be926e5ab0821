#include "agent/operators/periods/range_tree.h"

void range_side_init(range_side *self, stage *join, input_side side)
{
    arena *lasting = join->context->lasting;
    const schema *own = &join->inputs[side]->node->schema;
    const schema values = range_fields(join->node, side, lasting);
    schema *fields = ARENA_NEW(lasting, schema);
    fields->fields = ARENA_ARRAY(lasting, field, own->count + values.count);
    for (; fields->count < own->count; fields->count++)
        fields->fields[fields->count] = own->fields[fields->count];
    for (uint32_t i = 0; i < values.count; i++) {
        self->orders[i] = range_order_of(&join->node->join.ranges.items[i], side, fields->count);
        fields->fields[fields->count++] = values.fields[i];
    }
    self->range_count = values.count;

    sort_key_list order = {0};
    if (values.count > 0)
        ARENA_PUSH(lasting, order, self->orders[0].key);
    row_shape_init(&self->shape, fields, order, lasting, stage_meter(join));
    if (values.count > 1)
        self->shape.top_by = &self->orders[1].key;
}

/* The probes with which a node meets one range. */
static uint32_t reached(const range_side *self, uint32_t range, const row_node *node,
                        range_probes probes)
{
    if (range >= self->range_count)
        return probes.live;
    const range_order *order = &self->orders[range];
    const column kept = row_node_cell(&self->shape, node, order->key.column);
    uint32_t live = 0;
    for (uint32_t i = 0; probes.live >> i; i++)
        live |= (uint32_t)range_reaches(order, &kept, 0, &probes.values[range], probes.first + i)
                << i;
    return live & probes.live;
}

void range_tree_search(const range_side *self, row_node *root, range_probes probes,
                       row_node_list *out, arena *memory)
{
    for (row_node *node = root; node; node = node->children[1]) {
        probes.live = reached(self, 1, node->top, probes);
        if (!probes.live)
            return;
        range_tree_search(self, node->children[0], probes, out, memory);
        probes.live = reached(self, 0, node, probes);
        if (reached(self, 1, node, probes))
            ARENA_PUSH(memory, *out, node);
    }
}
