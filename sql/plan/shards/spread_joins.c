/* Where the two sides of a join, a look-up or a union meet. */
#include "base/sharding.h"
#include "sql/plan/nodes.h"
#include "sql/plan/shards/spread.h"
#include "sql/plan/terms.h"

static const plan_input *input_of(const distribution *self, uint32_t number)
{
    return &self->base.sources.items[number].input;
}

static bool any_random(expr_list items)
{
    VECTOR_EACH (item, items)
        if (expr_is_random(*item))
            return true;
    return false;
}

/* In a view, that is a cached copy. */
static bool can_read_anywhere(const distribution *self, const plan_input *input)
{
    const relation *read = input->relation;
    return !input->exchange && !relation_is_sharded(read) &&
           (!self->source->continuous || (read->kind == RELATION_CTABLE && !read->timeline_of));
}

/* Whether each shard may as well work these rows out for itself. */
static bool can_repeat(const distribution *self, const plan_node *node)
{
    switch (node->kind) {
    case PLAN_SCAN:
        return can_read_anywhere(self, input_of(self, node->scan.input));
    case PLAN_VALUES:
        return !any_random(node->values.cells);
    case PLAN_FILTER:
        return !expr_is_random(node->filter.condition) && can_repeat(self, node->input);
    case PLAN_PROJECT:
        return !any_random(node->project.columns) && can_repeat(self, node->input);
    case PLAN_LOOKUP:
        return !(node->lookup.condition && expr_is_random(node->lookup.condition)) &&
               can_read_anywhere(self, input_of(self, node->lookup.input)) &&
               can_repeat(self, node->input);
    default:
        return false;
    }
}

static void forget_key(spread *rows)
{
    for (uint32_t at = 0; at < rows->node->schema.count; at++)
        rows->parts[at] = NO_PART;
}

/* Has every shard of the group see all of the rows. */
static spread give_to_all(distribution *self, spread rows, shard_group to)
{
    if (rows.group.count || !can_repeat(self, rows.node))
        return spread_move(self, rows, to, (expr_list){0});
    rows.group = to;
    return rows;
}

/* For each part of one side's shard key, the other side's key that it is equated with. */
static expr_list matching_keys(distribution *self, spread side, expr_list own, expr_list others)
{
    expr_list matching = {0};
    for (uint32_t part = 0; part < side.key_parts; part++) {
        size_t at = 0;
        while (spread_part_of(side, own.items[at]) != part)
            at++;
        ARENA_PUSH(self->base.memory, matching, others.items[at]);
    }
    return matching;
}

static bool are_aligned(const spread sides[2], const expr_list keys[2])
{
    if (!sides[0].key_parts || sides[0].key_parts != sides[1].key_parts ||
        !shard_groups_equal(sides[0].group, sides[1].group))
        return false;
    for (uint32_t part = 0; part < sides[0].key_parts; part++) {
        bool is_equated = false;
        for (size_t at = 0; at < keys[0].count; at++)
            is_equated |= spread_part_of(sides[0], keys[0].items[at]) == part &&
                          spread_part_of(sides[1], keys[1].items[at]) == part;
        if (!is_equated)
            return false;
    }
    return true;
}

/* Leaves a side that is sharded where it is, if the other can come to it. */
static bool bring_to(distribution *self, join_kind kind, const expr_list keys[2], spread sides[2],
                     uint32_t stays)
{
    const uint32_t goes = !stays;
    const bool can_move = self->source->continuous;
    if (sides[stays].group.count == 0)
        return false;
    if (sides[goes].group.count == 0 && !join_keeps_side(kind, goes) &&
        (can_repeat(self, sides[goes].node) || (can_move && keys[0].count == 0))) {
        sides[goes] = give_to_all(self, sides[goes], sides[stays].group);
        sides[goes].key_parts = sides[stays].key_parts;
        return true;
    }
    if (!can_move || !spread_is_by(sides[stays], keys[stays]))
        return false;
    sides[goes] = spread_move(self, sides[goes], sides[stays].group,
                              matching_keys(self, sides[stays], keys[stays], keys[goes]));
    return true;
}

static spread spread_under_both(distribution *self, const spread sides[2], plan_node *node)
{
    spread result = spread_under(self, sides[0], node);
    node->right = sides[1].node;
    result.has_moved |= sides[1].has_moved;
    result.is_mixed |= sides[1].is_mixed;
    result.may_overtake |= sides[1].may_overtake;
    return result;
}

static void share_part(uint32_t *a, uint32_t *b)
{
    *a = *b = MIN(*a, *b);
}

spread spread_pair(distribution *self, plan_node *node, join_kind kind, const expr_list keys[2],
                   spread sides[2])
{
    sides[0] = spread_of(self, node->input);
    sides[1] = spread_of(self, node->right);
    if (!are_aligned(sides, keys) && !bring_to(self, kind, keys, sides, 0) &&
        !bring_to(self, kind, keys, sides, 1)) {
        const shard_group to = spread_destination(self, sides[!sides[0].group.count], keys[0]);
        for (int side = 0; side < 2; side++)
            sides[side] = spread_move(self, sides[side], to, keys[side]);
    }
    for (size_t at = 0; kind == JOIN_INNER && at < keys[0].count; at++) {
        const int left = term_column(keys[0].items[at]), right = term_column(keys[1].items[at]);
        if (left >= 0 && right >= 0)
            share_part(&sides[0].parts[left], &sides[1].parts[right]);
    }
    for (uint32_t side = 0; side < 2; side++)
        if (join_keeps_side(kind, !side))
            forget_key(&sides[side]);
    return spread_under_both(self, sides, node);
}

static void pick_parts(spread *result, const uint32_t *output, spread left, const uint32_t *right)
{
    const uint32_t width = left.node->schema.count;
    for (uint32_t at = 0; at < result->node->schema.count; at++) {
        const uint32_t from = output ? output[at] : at;
        result->parts[at] = from < width ? left.parts[from] : right ? right[from - width] : NO_PART;
    }
}

spread spread_join(distribution *self, plan_node *node)
{
    spread sides[2];
    const expr_list keys[] = {node->join.left_keys, node->join.right_keys};
    spread result = spread_pair(self, node, node->join.kind, keys, sides);
    pick_parts(&result, node->join.output, sides[0], sides[1].parts);
    return result;
}

/* What the look-up gives each column of the table's shard key; or nothing, unless it gives all. */
static expr_list probed_shard_key(distribution *self, const plan_node *node, const relation *table)
{
    const column_list key = table->sharding.key, index = node->lookup.index;
    expr_list keys = {0};
    for (uint32_t part = 0; part < key.count; part++) {
        const int at = column_list_find(index, key.ids[part]);
        if (at < 0)
            return (expr_list){0};
        ARENA_PUSH(self->base.memory, keys, node->lookup.keys.items[at]);
    }
    return keys;
}

static bool is_plain_inner(const plan_node *lookup)
{
    return lookup->lookup.kind == JOIN_INNER && !lookup->lookup.summary;
}

static spread meet_shards(distribution *self, spread rows, const plan_node *node,
                          const relation *table)
{
    const shard_group to = shard_group_of(table);
    const expr_list keys = probed_shard_key(self, node, table);
    if (spread_is_at(rows, to, keys))
        return rows;
    if (self->source->continuous && keys.count)
        return spread_move(self, rows, to, keys);
    if (self->source->continuous && !is_plain_inner(node)) {
        self->has_failed = true;
        refuse(&self->base, node->position, SQLSTATE_UNSUPPORTED,
               "\"%s\" is sharded, so a LEFT JOIN or a subquery has to match all of its shard_by; "
               "add that, or join a view of it WITH (shards = 1)",
               table->name);
        return rows;
    }
    if (!self->source->continuous &&
        (rows.group.count || !is_plain_inner(node) || !can_repeat(self, rows.node)))
        return spread_by(self, rows, (expr_list){0});
    rows = give_to_all(self, rows, to);
    rows.key_parts = table->sharding.key.count;
    return rows;
}

/* For each column that is read of the table, the part of the rows' shard key that it is. */
static uint32_t *parts_of_table(distribution *self, spread rows, const plan_node *node)
{
    const plan_input *table = input_of(self, node->lookup.input);
    const column_list key = table->relation->sharding.key, index = node->lookup.index;
    uint32_t *parts = ARENA_ARRAY(self->base.memory, uint32_t, table->schema.count);
    for (uint32_t at = 0; at < table->schema.count; at++) {
        const uint32_t id = table->schema.fields[at].id;
        parts[at] = NO_PART;
        for (uint32_t i = 0; i < index.count; i++)
            if (index.ids[i] == id && id != COLUMN_ID_VALID_FROM)
                parts[at] = spread_part_of(rows, node->lookup.keys.items[i]);
        for (uint32_t part = 0; relation_is_sharded(table->relation) && part < key.count; part++)
            if (key.ids[part] == id && rows.group.count)
                parts[at] = part;
    }
    return parts;
}

/* Scans what a look-up reads of its table, and after that the columns that it probes. */
static plan_node *scan_probed(distribution *self, const plan_node *lookup)
{
    arena *memory = self->base.memory;
    plan_input table = *input_of(self, lookup->lookup.input);
    const schema *all = &table.relation->schema;
    const column_list index = lookup->lookup.index;
    for (uint32_t at = 0; at < index.count; at++) {
        const schema probed = {&all->fields[schema_find_id(all, index.ids[at])], 1};
        if (schema_find_id(&table.schema, index.ids[at]) < 0)
            table.schema = schema_joined(&table.schema, &probed, memory);
    }
    table.mode = INPUT_ROWS;
    ARENA_PUSH(memory, self->base.sources, (source){.input = table});
    return node_make(&self->base,
                     (plan_node){.kind = PLAN_SCAN, .scan.input = self->base.sources.count - 1});
}

/* A look-up whose rows are not in the table's shards becomes a join to what is gathered of those.
 * Only a stage sees a transaction's snapshot and writes there. */
static spread join_gathered(distribution *self, spread rows, const plan_node *lookup)
{
    arena *memory = self->base.memory;
    plan_node *scan = scan_probed(self, lookup), *node = ARENA_NEW(memory, plan_node);
    const schema read = input_of(self, scan->scan.input)->schema;
    const expr_list columns = node_columns(&self->base, scan);
    *node = (plan_node){.kind = PLAN_JOIN,
                        .schema = lookup->schema,
                        .join = {.kind = lookup->lookup.kind,
                                 .left_keys = lookup->lookup.keys,
                                 .condition = lookup->lookup.condition,
                                 .output = ARENA_ARRAY(memory, uint32_t, lookup->schema.count)}};
    for (uint32_t at = 0; at < lookup->schema.count; at++)
        node->join.output[at] = lookup->lookup.output ? lookup->lookup.output[at] : at;
    for (uint32_t at = 0; at < lookup->lookup.index.count; at++)
        ARENA_PUSH(memory, node->join.right_keys,
                   columns.items[schema_find_id(&read, lookup->lookup.index.ids[at])]);
    const spread sides[] = {rows, spread_by(self, spread_scan(self, scan), (expr_list){0})};
    return spread_under_both(self, sides, node);
}

spread spread_lookup(distribution *self, plan_node *node)
{
    const relation *table = input_of(self, node->lookup.input)->relation;
    spread rows = spread_of(self, node->input);
    if (relation_is_sharded(table))
        rows = meet_shards(self, rows, node, table);
    else if (table->timeline_of && self->source->continuous)
        rows = spread_by(self, rows, (expr_list){0});
    if (relation_is_sharded(table) && !rows.group.count && !self->source->continuous &&
        !table->timeline_of && !node->lookup.summary)
        return join_gathered(self, rows, node);
    spread result = spread_under(self, rows, node);
    pick_parts(&result, node->lookup.output, rows,
               is_plain_inner(node) ? parts_of_table(self, rows, node) : NULL);
    return result;
}

spread spread_union(distribution *self, plan_node *node)
{
    spread sides[] = {spread_of(self, node->input), spread_of(self, node->right)};
    if (!shard_groups_equal(sides[0].group, sides[1].group)) {
        /* A delete has to follow its insert, so all columns choose the shard. */
        const expr_list all = node_columns(&self->base, node);
        const shard_group to = spread_destination(self, sides[sides[1].group.count > 0], all);
        for (int side = 0; side < 2; side++)
            if (!shard_groups_equal(sides[side].group, to))
                sides[side] = spread_move(self, sides[side], to, all);
    }
    spread result = spread_under_both(self, sides, node);
    if (sides[0].key_parts != sides[1].key_parts)
        result.key_parts = 0;
    for (uint32_t at = 0; result.key_parts && at < node->schema.count; at++)
        if (sides[0].parts[at] == sides[1].parts[at])
            result.parts[at] = sides[0].parts[at];
    return result;
}
