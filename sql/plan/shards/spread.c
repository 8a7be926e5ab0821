#include "sql/plan/shards/spread.h"

#include "base/sharding.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

void exchange_explain(const exchange *self, buffer *line)
{
    buffer_append_string(line, !self->to.count      ? "Gather"
                               : self->is_broadcast ? "Broadcast"
                                                    : "Reshuffle");
    if (self->from.count)
        buffer_printf(line, " from %u shards", self->from.count);
    if (self->to.count)
        buffer_printf(line, self->from.count ? " to %u" : " to %u shards", self->to.count);
    VECTOR_EACH (key, self->keys) {
        buffer_append_string(line, key == self->keys.items ? " by " : ", ");
        expr_format(*key, &self->origin->root->schema, line);
    }
}

bool shard_groups_equal(shard_group a, shard_group b)
{
    return a.count == b.count &&
           (a.count == 0 ||
            (a.agent && b.agent ? strcmp(a.agent, b.agent) == 0 : a.agent == b.agent));
}

distribution distribution_start(const plan *whole, arena *memory, error *err)
{
    distribution self = {.base = {.memory = memory, .err = err}, .source = whole};
    VECTOR_EACH (input, whole->inputs) {
        ARENA_PUSH(memory, self.base.sources, (source){.input = *input});
        if (input->mode == INPUT_WATERMARK)
            ARENA_PUSH(memory, self.base.watermarks, (source){.input = *input});
    }
    return self;
}

uint32_t *spread_no_parts(distribution *self, const plan_node *node)
{
    uint32_t *parts = ARENA_ARRAY(self->base.memory, uint32_t, node->schema.count);
    for (uint32_t at = 0; at < node->schema.count; at++)
        parts[at] = NO_PART;
    return parts;
}

spread spread_under(distribution *self, spread rows, plan_node *node)
{
    node->input = rows.node;
    rows.node = node;
    rows.parts = spread_no_parts(self, node);
    return rows;
}

/* For a node that gives its input's columns first. */
static spread pass_through(distribution *self, spread rows, plan_node *node)
{
    spread result = spread_under(self, rows, node);
    memcpy(result.parts, rows.parts, rows.node->schema.count * sizeof *rows.parts);
    return result;
}

uint32_t spread_part_of(spread rows, const expr *item)
{
    const int at = term_column(item);
    return at < 0 ? NO_PART : rows.parts[at];
}

bool spread_is_by(spread rows, expr_list keys)
{
    for (uint32_t part = 0; part < rows.key_parts; part++) {
        bool is_there = false;
        VECTOR_EACH (key, keys)
            is_there |= spread_part_of(rows, *key) == part;
        if (!is_there)
            return false;
    }
    return rows.key_parts > 0;
}

bool spread_is_at(spread rows, shard_group group, expr_list keys)
{
    bool is_there = shard_groups_equal(rows.group, group) && rows.key_parts == keys.count;
    for (uint32_t part = 0; is_there && part < keys.count; part++)
        is_there = spread_part_of(rows, keys.items[part]) == part;
    return is_there && keys.count > 0;
}

static plan *end_stage(distribution *self, plan_node *root)
{
    plan *made = planner_collect(&self->base, root);
    made->continuous = self->source->continuous;
    made->since = self->source->since;
    return made;
}

static plan_node *scan_exchange(distribution *self, const exchange *from)
{
    arena *memory = self->base.memory;
    const plan_node *root = from->origin->root;
    relation *carrier = relation_new();
    carrier->name = "exchange";
    carrier->kind = RELATION_STREAM;
    carrier->schema = root->schema;
    const plan_input input = {.relation = relation_lend(carrier, memory),
                              .mode = self->source->continuous ? INPUT_EVENTS : INPUT_RETAINED,
                              .schema = root->schema,
                              .exchange = from};
    relation_release(&carrier);
    ARENA_PUSH(memory, self->base.sources, (source){.input = input});
    return node_make(&self->base, (plan_node){.kind = PLAN_SCAN,
                                              .retracts = root->retracts,
                                              .scan.input = self->base.sources.count - 1});
}

/* A projection may give a key twice: as an operand, and as a column that is carried. */
static bool are_same_column(const plan_node *node, uint32_t a, uint32_t b)
{
    if (a == b || node->kind != PLAN_PROJECT)
        return a == b;
    const expr *const *columns = node->project.columns.items;
    return term_column(columns[a]) >= 0
               ? term_column(columns[a]) == term_column(columns[b])
               : expr_equal(columns[a], columns[b]) && !expr_is_volatile(columns[a]);
}

spread spread_move(distribution *self, spread rows, shard_group to, expr_list keys)
{
    if (rows.group.count == 0 && to.count == 0)
        return rows;
    exchange *made = ARENA_NEW(self->base.memory, exchange);
    *made = (exchange){.origin = end_stage(self, rows.node),
                       .stage = (uint32_t)self->staged.exchanges.count + 1,
                       .from = rows.group,
                       .to = to,
                       .keys = to.count ? keys : (expr_list){0}};
    made->is_broadcast = to.count && made->keys.count == 0;
    ARENA_PUSH(self->base.memory, self->staged.exchanges, made);

    spread result = {.node = scan_exchange(self, made),
                     .group = to,
                     .key_parts = (uint32_t)made->keys.count,
                     .parts = spread_no_parts(self, rows.node),
                     .has_moved = true,
                     .is_mixed = rows.is_mixed || rows.group.count,
                     .may_overtake =
                         rows.may_overtake || (rows.group.count && rows.node->retracts)};
    for (uint32_t part = 0; part < keys.count && to.count; part++) {
        const int key = term_column(keys.items[part]);
        for (uint32_t at = 0; key >= 0 && at < rows.node->schema.count; at++)
            if (are_same_column(rows.node, (uint32_t)key, at))
                result.parts[at] = part;
    }
    return result;
}

shard_group spread_destination(const distribution *self, spread rows, expr_list keys)
{
    if (!self->source->continuous || keys.count == 0)
        return (shard_group){0};
    return self->has_home ? self->home : rows.group;
}

spread spread_by(distribution *self, spread rows, expr_list keys)
{
    return spread_is_by(rows, keys)
               ? rows
               : spread_move(self, rows, spread_destination(self, rows, keys), keys);
}

void spread_refuse_arrival(distribution *self, const plan_node *node, const char *what)
{
    self->has_failed = true;
    refuse(&self->base, node->position, SQLSTATE_UNSUPPORTED,
           "%s by arrival, so rows cannot be brought from other shards first; group or partition "
           "by the shard key, go by event time, or read a view that has brought them together",
           what);
}

spread spread_scan(distribution *self, plan_node *node)
{
    const plan_input *input = &self->base.sources.items[node->scan.input].input;
    spread result = {.node = node, .parts = spread_no_parts(self, node)};
    if (!relation_is_sharded(input->relation))
        return result;
    const column_list key = input->relation->sharding.key;
    result.group = shard_group_of(input->relation);
    result.key_parts = key.count;
    for (uint32_t part = 0; part < key.count; part++) {
        const int at = schema_find_id(&input->schema, key.ids[part]);
        if (at >= 0)
            result.parts[at] = part;
    }
    return result;
}

static spread spread_project(distribution *self, spread rows, plan_node *node)
{
    spread result = spread_under(self, rows, node);
    for (uint32_t at = 0; at < node->schema.count; at++)
        result.parts[at] = spread_part_of(rows, node->project.columns.items[at]);
    return result;
}

static plan_node *copy_of(distribution *self, const plan_node *node)
{
    return arena_copy(self->base.memory, node, sizeof *node);
}

static spread spread_first(distribution *self, spread rows, plan_node *node)
{
    const expr_list columns = node_columns(&self->base, rows.node);
    expr_list keys = {0};
    VECTOR_EACH (at, node->first.key_columns)
        ARENA_PUSH(self->base.memory, keys, columns.items[*at]);
    if (!self->source->continuous && rows.group.count && !spread_is_by(rows, keys))
        rows = pass_through(self, rows, copy_of(self, node));
    rows = pass_through(self, spread_by(self, rows, keys), node);
    rows.may_overtake = false;
    return rows;
}

/* Each shard gives only as many rows as the whole can want. */
static spread gather_at_most(distribution *self, spread rows, int64_t count, plan_node *node)
{
    if (rows.group.count && count >= 0) {
        if (node->kind == PLAN_SORT)
            rows = pass_through(self, rows, copy_of(self, node));
        const plan_node limit = {.kind = PLAN_LIMIT, .schema = node->schema, .limit.count = count};
        rows = pass_through(self, rows, copy_of(self, &limit));
    }
    return pass_through(self, spread_by(self, rows, (expr_list){0}), node);
}

static int64_t rows_needed_by(const plan_node *limit)
{
    int64_t sum;
    return limit->limit.count < 0 ||
                   __builtin_add_overflow(limit->limit.count, limit->limit.offset, &sum)
               ? -1
               : sum;
}

spread spread_of(distribution *self, const plan_node *original)
{
    plan_node *node = copy_of(self, original);
    switch (node->kind) {
    case PLAN_SCAN:
        return spread_scan(self, node);
    case PLAN_VALUES:
        return (spread){.node = node, .parts = spread_no_parts(self, node)};
    case PLAN_FILTER:
    case PLAN_WINDOW:
        return pass_through(self, spread_of(self, node->input), node);
    case PLAN_PROJECT:
        return spread_project(self, spread_of(self, node->input), node);
    case PLAN_LOOKUP:
        return spread_lookup(self, node);
    case PLAN_JOIN:
        return spread_join(self, node);
    case PLAN_AGGREGATE:
        return spread_aggregate(self, node);
    case PLAN_FIRST:
        return spread_first(self, spread_of(self, node->input), node);
    case PLAN_SORT:
        return gather_at_most(self, spread_of(self, node->input), node->sort.keep, node);
    case PLAN_LIMIT:
        return gather_at_most(self, spread_of(self, node->input), rows_needed_by(node), node);
    case PLAN_UPDATE:
        return spread_under(self, spread_by(self, spread_of(self, node->input), (expr_list){0}),
                            node);
    case PLAN_SPECIAL:
        return spread_special(self, node);
    }
    UNREACHABLE();
}

void distribution_finish(distribution *self, spread rows)
{
    rows.node->schema = self->source->root->schema;
    self->staged.last = end_stage(self, rows.node);
}
