/* PLAN_LOOKUP. It keeps nothing from one push to the next. */
#include "agent/operators/join_pairs.h"
#include "agent/operators/lookup_layer.h"

typedef struct {
    stage base;
    join_spec spec;
    const schema *table_fields;
    ctable_index *index;
    column *keys;
    ctable_probe search;
    join_probe probe;
    uint32_t counted_rows; /* of the held batch, by count_absent() */
} lookup_stage;

static void lookup_init(stage *base)
{
    lookup_stage *self = (lookup_stage *)base;
    const plan_node *node = base->node;
    const input_binding *binding = &base->context->bindings[node->lookup.input];
    self->table_fields = &base->context->plan->inputs.items[node->lookup.input].schema;
    self->spec = join_spec_new(base, node->lookup.kind, self->table_fields, node->lookup.condition,
                               node->lookup.output);
    self->index = ctable_index_acquire(binding->table, node->lookup.index);
    self->keys = ARENA_ARRAY(base->context->lasting, column, node->lookup.keys.count);
}

static void lookup_release(stage *base)
{
    ctable_index_release(&((lookup_stage *)base)->index);
}

static bool lookup_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    lookup_stage *self = (lookup_stage *)base;
    const expr_list *expressions = &base->node->lookup.keys;
    const column *keys = stage_evaluate(base, expressions, &rows);
    if (!keys)
        return false;
    if (rows->rows == 0)
        return stage_emit_nothing(base, &rows->header);
    memcpy(self->keys, keys, expressions->count * sizeof *keys);
    self->probe =
        (join_probe){.left = stage_hold(base, rows, self->keys, (uint32_t)expressions->count)};
    self->counted_rows = 0;
    self->search =
        (ctable_probe){.snapshot = base->context->bindings[base->node->lookup.input].snapshot,
                       .keys = self->keys,
                       .key_rows = rows->rows};
    return true;
}

/* The events for which the table has no row at all. One that a condition turns down is not among
 * them, since the count is there to show that a table lacks rows. */
static uint32_t count_absent(lookup_stage *self, join_part part)
{
    const batch *left = self->probe.left;
    uint32_t absent = 0;
    for (uint32_t i = 0; i < part.count + part.last; i++) {
        uint32_t found_row = i < part.count ? part.left_rows[i] : left->rows;
        for (uint32_t row = self->counted_rows; row < found_row; row++)
            absent += !batch_deletes(left, row);
        self->counted_rows = found_row + 1;
    }
    return absent;
}

static bool lookup_resume(stage *base)
{
    lookup_stage *self = (lookup_stage *)base;
    arena *memory = stage_memory(base);
    ctable_matches matches;
    bool found = binding_probe(&base->context->bindings[base->node->lookup.input], self->index,
                               &self->search, self->table_fields, memory, &matches);
    if (!found)
        matches = (ctable_matches){.rows = batch_new(self->table_fields, 0, memory)};
    join_part part = {.left_rows = matches.key_rows,
                      .right = matches.rows->columns,
                      .count = found ? matches.rows->rows : 0,
                      .last = !found || self->search.next_row >= self->search.key_rows};
    if (self->spec.condition)
        base->context->statistics.unmatched_events += count_absent(self, part);
    bool ok = join_emit_part(base, &self->spec, &self->probe, part);
    if (part.last && !self->spec.condition)
        base->context->statistics.unmatched_events += self->probe.unmatched;
    return ok;
}

const operator_kind lookup_operator = {.size = sizeof(lookup_stage),
                                       .init = lookup_init,
                                       .release = lookup_release,
                                       .push = lookup_push,
                                       .resume = lookup_resume};
