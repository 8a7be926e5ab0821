#include "sql/plan/shards/stages.h"

#include "sql/plan/nodes.h"
#include "sql/plan/shards/pins.h"
#include "sql/plan/shards/spread.h"
#include "sql/plan/special/sets.h"

staged_plan plan_scatter(const plan *source, arena *memory)
{
    error unused; /* only views are refused */
    distribution self = distribution_start(source, memory, &unused);
    distribution_finish(&self, spread_by(&self, spread_of(&self, source->root), (expr_list){0}));
    return self.staged;
}

const plan *plan_scattered_to(const exchange *gather, uint32_t shard, const catalog *relations,
                              arena *memory)
{
    plan *own = plan_copy_inputs(gather->origin, memory);
    VECTOR_EACH (input, own->inputs)
        if (relation_is_sharded(input->relation) && input->mode != INPUT_WATERMARK)
            input->relation =
                relation_lend(catalog_shard(relations, input->relation, shard), memory);
    return own;
}

bool view_needs_stages(const relation *view)
{
    VECTOR_EACH (input, view->inputs)
        if (relation_is_sharded(*input))
            return true;
    return relation_is_sharded(view);
}

static bool has_key(const relation *view)
{
    return view->kind == RELATION_CTABLE && !view->is_bag;
}

static bool is_in_key(const relation *view, uint32_t at)
{
    return column_list_find(view->key, view->schema.fields[at].id) >= 0;
}

/* The view's columns that choose the rows' shards, from its key if it has one; or none. */
static column_list find_shard_key(const relation *view, spread rows, arena *memory)
{
    column_list key = {ARENA_ARRAY(memory, uint32_t, rows.key_parts), 0};
    for (; key.count < rows.key_parts; key.count++) {
        uint32_t at = 0;
        while (at < view->schema.count &&
               (rows.parts[at] != key.count || (has_key(view) && !is_in_key(view, at))))
            at++;
        if (at == view->schema.count)
            return (column_list){0};
        key.ids[key.count] = view->schema.fields[at].id;
    }
    return key;
}

static expr_list columns_of(distribution *self, const relation *view, column_list ids)
{
    const expr_list all = node_columns(&self->base, self->source->root);
    expr_list columns = {0};
    for (uint32_t at = 0; at < ids.count; at++)
        ARENA_PUSH(self->base.memory, columns,
                   all.items[schema_find_id(&view->schema, ids.ids[at])]);
    return columns;
}

/* A table deletes by key, so it would lose a row whose new version came before its old one went.
 * This keeps both until then. */
static spread keep_one_for_each_key(distribution *self, spread rows, const relation *view)
{
    plan_node shape = {.kind = PLAN_FIRST, .input = rows.node, .first.emit = EMIT_CHANGES};
    for (uint32_t at = 0; at < view->key.count; at++)
        ARENA_PUSH(self->base.memory, shape.first.key_columns,
                   (uint32_t)schema_find_id(&view->schema, view->key.ids[at]));
    return spread_under(self, rows, node_make(&self->base, shape));
}

static spread bring_home(distribution *self, spread rows, const relation *view)
{
    const expr_list keys = columns_of(self, view, view->sharding.key);
    const bool is_home = shard_groups_equal(rows.group, self->home) &&
                         (keys.count == 0 || spread_is_at(rows, self->home, keys));
    if (!is_home) {
        /* The versions of a row that cannot change its shard stay in order. */
        const bool keeps_order =
            !rows.may_overtake && find_shard_key(view, rows, self->base.memory).count > 0;
        rows.node->schema = self->source->root->schema;
        rows = spread_move(self, rows, self->home,
                           keys.count ? keys : node_columns(&self->base, rows.node));
        rows.may_overtake &= !keeps_order;
    }
    return rows.may_overtake && has_key(view) ? keep_one_for_each_key(self, rows, view) : rows;
}

bool plan_shard_view(relation *view, bool is_placed, error *err)
{
    arena *memory = arena_new();
    sharding *split = &view->sharding;
    const plan *whole = plan_view(view, memory, err);
    if (whole) {
        distribution self = distribution_start(whole, memory, err);
        self.has_home = is_placed;
        self.home = shard_group_of(view);
        const spread rows = spread_of(&self, whole->root);
        if (!is_placed) {
            split->count = has_key(view) && view->key.count == 0 ? 0 : rows.group.count;
            split->agent = split->count && rows.group.agent
                               ? arena_strdup(view->memory, rows.group.agent)
                               : NULL;
        }
        if (split->key.count == 0)
            split->key = find_shard_key(view, rows, view->memory);
        if (split->key.count == 0 && has_key(view))
            split->key = view->key;
    }
    arena_destroy(&memory);
    return whole != NULL;
}

bool plan_view_stages(const relation *view, arena *memory, staged_plan *out, error *err)
{
    const plan *whole = plan_view(view, memory, err);
    if (!whole)
        return false;
    distribution self = distribution_start(whole, memory, err);
    self.has_home = true;
    self.home = shard_group_of(view);
    distribution_finish(&self, bring_home(&self, spread_of(&self, whole->root), view));
    *out = self.staged;
    return !self.has_failed;
}

static uint64_t topics_from(const staged_plan *self, uint32_t stage)
{
    uint64_t count = 0;
    VECTOR_EACH (each, self->exchanges)
        if ((*each)->stage >= stage)
            count += (uint64_t)exchange_writers(*each) * exchange_routes(*each);
    return count;
}

uint64_t staged_topic_count(const staged_plan *self)
{
    return topics_from(self, 1);
}

uint64_t staged_topic_id(const staged_plan *self, const relation *view, const exchange *of,
                         uint32_t writer, uint32_t route)
{
    return view->id - topics_from(self, of->stage) + (uint64_t)writer * exchange_routes(of) + route;
}

typedef struct {
    planner base;
    const staged_plan *staged;
    const relation *view;
    const plan *stage;
    uint32_t shard;
} binding;

/* Adds a source that is the same but for its topic. */
static uint32_t add_topic(binding *self, plan_input input, uint64_t id)
{
    if (id != input.relation->id) {
        relation *part = relation_copy(input.relation);
        part->id = id;
        part->sharding = (sharding){0};
        if (part->timeline_of)
            part->timeline_of = id - 1;
        input.relation = relation_lend(part, self->base.memory);
        relation_release(&part);
    }
    input.exchange = NULL;
    ARENA_PUSH(self->base.memory, self->base.sources, (source){.input = input});
    return (uint32_t)self->base.sources.count - 1;
}

/* The union of what so many writers from `first` on send to this shard. Its watermark is the least
 * of theirs. */
static plan_node *unite_writers(binding *self, const plan_node *scan, uint32_t first,
                                uint32_t count)
{
    const plan_input *input = &self->stage->inputs.items[scan->scan.input];
    plan_node *node = arena_copy(self->base.memory, scan, sizeof *scan);
    if (count == 1) {
        const uint32_t route = self->shard % exchange_routes(input->exchange);
        node->scan.input = add_topic(
            self, *input, staged_topic_id(self->staged, self->view, input->exchange, first, route));
        return node;
    }
    *node = (plan_node){.kind = PLAN_SPECIAL,
                        .schema = scan->schema,
                        .retracts = scan->retracts,
                        .special = {.kind = &union_kind, .overlays = true}};
    node->right = unite_writers(self, scan, first, count / 2);
    node->input = unite_writers(self, scan, first + count / 2, count - count / 2);
    return node;
}

bool staged_unites_writers(const plan_node *node)
{
    return node->kind == PLAN_SPECIAL && node->special.kind == &union_kind &&
           !node->special.settings;
}

static plan_node *bind_to_shard(binding *self, const plan_node *original)
{
    if (!original)
        return NULL;
    plan_node *node = arena_copy(self->base.memory, original, sizeof *original);
    node->input = bind_to_shard(self, node->input);
    node->right = bind_to_shard(self, node->right);
    if (node->kind != PLAN_SCAN && node->kind != PLAN_LOOKUP)
        return node;
    uint32_t *number = node->kind == PLAN_SCAN ? &node->scan.input : &node->lookup.input;
    const plan_input *input = &self->stage->inputs.items[*number];
    if (input->exchange)
        return unite_writers(self, original, 0, exchange_writers(input->exchange));
    const relation *read = input->relation;
    *number = add_topic(
        self, *input, relation_is_sharded(read) ? relation_shard_id(read, self->shard) : read->id);
    return node;
}

const plan *staged_part(const staged_plan *self, const relation *view, uint32_t stage,
                        uint32_t shard, arena *memory)
{
    const exchange *output = stage ? self->exchanges.items[stage - 1] : NULL;
    binding it = {.base.memory = memory,
                  .staged = self,
                  .view = view,
                  .stage = output ? output->origin : self->last,
                  .shard = shard};
    plan *part = planner_collect(&it.base, bind_to_shard(&it, it.stage->root));
    part->continuous = true;
    part->since = it.stage->since;
    part->output = output;
    return part;
}

const plan *plan_view_part(const relation *part, const catalog *relations, arena *memory,
                           error *err)
{
    const relation *view = relation_lend(catalog_whole(relations, part), memory);
    staged_plan stages;
    return plan_view_stages(view, memory, &stages, err)
               ? staged_part(&stages, view, part->sharding.stage, part->sharding.number, memory)
               : NULL;
}
