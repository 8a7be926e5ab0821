#include "sql/plan/shards/pins.h"

#include "sql/plan/terms.h"

bool plan_reads_shards(const plan *source)
{
    VECTOR_EACH (input, source->inputs)
        if (relation_is_sharded(input->relation))
            return true;
    return false;
}

static bool is_fixed(const expr *item)
{
    for (uint32_t at = 0; at < item->arg_count; at++)
        if (!is_fixed(item->args[at]))
            return false;
    return item->kind != EXPR_COLUMN && item->kind != EXPR_SLOT && !expr_is_volatile(item);
}

/* The fixed value that a look-up, or a filter on a scan, asks of a column of the input; or NULL. */
static const expr *asked_of(const plan *source, const plan_node *node, uint32_t input, uint32_t id)
{
    if (!node)
        return NULL;
    if (node->kind == PLAN_LOOKUP && node->lookup.input == input) {
        const int at = column_list_find(node->lookup.index, id);
        return at >= 0 && is_fixed(node->lookup.keys.items[at]) ? node->lookup.keys.items[at]
                                                                : NULL;
    }
    if (node->kind == PLAN_FILTER && node->input->kind == PLAN_SCAN &&
        node->input->scan.input == input) {
        const int at = schema_find_id(&source->inputs.items[input].schema, id);
        const expr *equal = at >= 0 ? term_equated(node->filter.condition, at, 0) : NULL;
        return equal && is_fixed(equal) ? equal : NULL;
    }
    const expr *found = asked_of(source, node->input, input, id);
    return found ? found : asked_of(source, node->right, input, id);
}

bool plan_pins_input(const plan *source, uint32_t input, arena *memory, uint32_t *shard)
{
    const plan_input *read = &source->inputs.items[input];
    const sharding *split = &read->relation->sharding;
    if (!relation_is_sharded(read->relation) || split->key.count == 0)
        return false;
    column *key = ARENA_ARRAY(memory, column, split->key.count);
    evaluation context = {.memory = memory};
    for (uint32_t at = 0; at < split->key.count; at++) {
        const expr *asked = asked_of(source, source->root, input, split->key.ids[at]);
        if (asked)
            key[at] = expr_evaluate(asked, &batch_of_nothing, &context);
        else if (read->relation->timeline_of && read->versions.key)
            key[at] = read->versions.key[column_list_find(read->relation->key, split->key.ids[at])];
        else
            return false;
    }
    /* Any shard will do to report the failure. */
    *shard = context.failures.count
                 ? 0
                 : *shards_of_keys(key, split->key.count, 1, split->count, memory);
    return true;
}

plan *plan_copy_inputs(const plan *source, arena *memory)
{
    plan *copy = arena_copy(memory, source, sizeof *source);
    copy->inputs.items =
        arena_copy(memory, source->inputs.items, source->inputs.count * sizeof(plan_input));
    copy->inputs.capacity = copy->inputs.count;
    return copy;
}

const plan *plan_narrow(const plan *source, const catalog *relations, arena *memory)
{
    plan *narrowed = NULL;
    for (uint32_t at = 0, shard; at < source->inputs.count; at++) {
        if (!plan_pins_input(source, at, memory, &shard))
            continue;
        narrowed = narrowed ? narrowed : plan_copy_inputs(source, memory);
        const relation **read = &narrowed->inputs.items[at].relation;
        *read = relation_lend(catalog_shard(relations, *read, shard), memory);
    }
    return narrowed ? narrowed : source;
}
