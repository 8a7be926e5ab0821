#include "sql/procedure/confine.h"

#include "base/sharding.h"
#include "sql/expr/shard_check.h"
#include "sql/plan/terms.h"

typedef struct {
    routine_sql *sql;
    plan *rows;
    arena *memory;
} confining;

#define NO_PART UINT32_MAX

/* How the rows that a node gives in this shard compare to those it would give over all shards. */
typedef struct {
    enum {
        REACH_ALL,   /* they are the same */
        REACH_OWN,   /* they are just those whose shard key is this shard's */
        REACH_WRONG, /* neither */
    } kind;
    const relation *shard; /* whose key `parts` are of, or that is to blame; or NULL */
    uint32_t *parts;       /* for each column, the part that it is of a key of this shard */
} reach;

const relation *confine_relation(const catalog *relations, const relation *subject, uint32_t number)
{
    return relation_is_sharded(subject)
               ? catalog_shard(relations, subject, number < subject->sharding.count ? number : 0)
               : subject;
}

/* An expression over the node's rows in terms of the variables alone; or NULL. */
static const expr *without_columns(const expr *item, const plan_node *node, arena *memory)
{
    if (expr_is_volatile(item))
        return NULL;
    if (!term_reads(item, 0, UINT32_MAX))
        return item;
    if (node->kind == PLAN_PROJECT)
        return without_columns(expr_substitute(item, node->project.columns.items, memory),
                               node->input, memory);
    return node->kind == PLAN_VALUES && node->values.rows == 1
               ? without_columns(expr_substitute(item, node->values.cells.items, memory), node,
                                 memory)
               : NULL;
}

/* As where a variable that was NULL has been built in. */
static bool is_never_true(const expr *condition)
{
    for (uint32_t at = 0; condition->kind == EXPR_AND && at < condition->arg_count; at++)
        if (is_never_true(condition->args[at]))
            return true;
    return condition->kind == EXPR_CONSTANT &&
           (condition->constant.is_null || !condition->constant.as_bool);
}

static bool is_whole_key(expr_list key, const relation *shard)
{
    VECTOR_EACH (part, key)
        if (!*part)
            return false;
    return key.count > 0 && key.count == shard->sharding.key.count;
}

static bool add_guard(confining *self, const relation *shard, expr_list key)
{
    if (!is_whole_key(key, shard))
        return false;
    ARENA_PUSH(self->memory, self->sql->guards, (shard_guard){shard, key});
    return true;
}

static bool needs_key(const plan_input *input)
{
    return input->relation->sharding.count > 0 && !input->is_batch;
}

static reach reach_without_key(confining *self, reach from, uint32_t width)
{
    from.parts = ARENA_ARRAY(self->memory, uint32_t, width);
    for (uint32_t at = 0; at < width; at++)
        from.parts[at] = NO_PART;
    return from;
}

static reach reach_of_input(confining *self, const plan_input *input)
{
    const column_list key = input->relation->sharding.key;
    reach made = reach_without_key(
        self, (reach){needs_key(input) ? REACH_OWN : REACH_ALL, input->relation, NULL},
        input->schema.count);
    for (uint32_t part = 0; part < key.count; part++) {
        const int at = schema_find_id(&input->schema, key.ids[part]);
        if (at >= 0)
            made.parts[at] = part;
    }
    return made;
}

static uint32_t key_parts(reach rows)
{
    return rows.shard ? rows.shard->sharding.key.count : 0;
}

static uint32_t part_of(reach rows, const expr *item)
{
    const int at = item ? term_column(item) : -1;
    return at < 0 ? NO_PART : rows.parts[at];
}

/* For a node whose first columns are those expressions. */
static reach reach_through(confining *self, reach rows, expr_list columns, uint32_t width)
{
    reach made = reach_without_key(self, rows, width);
    for (size_t at = 0; at < columns.count; at++)
        made.parts[at] = part_of(rows, columns.items[at]);
    return made;
}

static bool has_part(reach rows, uint32_t width, uint32_t part)
{
    for (uint32_t at = 0; at < width; at++)
        if (rows.parts[at] == part)
            return true;
    return false;
}

/* A condition that gives the shard key leaves no row of another shard, once it is guarded. */
static reach reach_filtered(confining *self, reach rows, uint32_t width, const expr *condition)
{
    if (rows.kind != REACH_OWN || !condition)
        return rows;
    expr_list key = {0};
    for (uint32_t part = 0; part < key_parts(rows); part++) {
        const expr *given = NULL;
        for (uint32_t at = 0; !given && at < width; at++)
            given = rows.parts[at] == part ? term_equated(condition, (int)at, 0) : NULL;
        ARENA_PUSH(self->memory, key, given);
    }
    if (is_never_true(condition) || add_guard(self, rows.shard, key))
        rows.kind = REACH_ALL;
    return rows;
}

static reach reach_grouped(confining *self, reach rows, const plan_node *node)
{
    reach made = reach_through(self, rows, node->aggregate.keys, node->schema.count);
    bool is_by_key = key_parts(rows) > 0;
    for (uint32_t part = 0; part < key_parts(rows); part++)
        is_by_key = is_by_key && has_part(made, node->schema.count, part);
    made.kind = rows.kind == REACH_OWN && !is_by_key ? REACH_WRONG : rows.kind;
    return made;
}

/* The two sides of a join or a look-up. */
typedef struct {
    reach sides[2];
    uint32_t widths[2];
    join_kind kind;
    bool is_aligned; /* rows match only if they have the same shard key */
    const expr *condition;
} pairing;

/* The side whose shard key the joined rows have, and that decides what they reach; or -1. */
static int leading_side(const pairing *join)
{
    const reach *sides = join->sides;
    if (sides[0].kind == REACH_WRONG || sides[1].kind == REACH_WRONG)
        return -1;
    if (sides[0].kind == REACH_ALL && sides[1].kind == REACH_ALL)
        return join->kind == JOIN_INNER && key_parts(sides[0]) == 0;
    if (join->kind == JOIN_FULL)
        return -1;
    if (join->is_aligned)
        return join->kind == JOIN_INNER && sides[1].kind == REACH_ALL;
    if (sides[1].kind == REACH_ALL)
        return 0;
    return join->kind == JOIN_INNER && sides[0].kind == REACH_ALL ? 1 : -1;
}

static reach reach_joined(confining *self, const pairing *join, const plan_node *node,
                          const uint32_t *output)
{
    const uint32_t left_width = join->widths[0], width = left_width + join->widths[1];
    const int side = leading_side(join);
    if (side < 0)
        return reach_without_key(
            self, (reach){REACH_WRONG, join->sides[join->sides[0].kind == REACH_ALL].shard, NULL},
            node->schema.count);
    reach joined = reach_without_key(self, join->sides[side], width);
    for (uint32_t at = 0; at < width; at++) {
        const int from = at >= left_width;
        if (from == side || (join->is_aligned && join->kind == JOIN_INNER))
            joined.parts[at] = join->sides[from].parts[at - (from ? left_width : 0)];
    }
    if (join->kind == JOIN_INNER)
        joined = reach_filtered(self, joined, width, join->condition);
    reach made = reach_without_key(self, joined, node->schema.count);
    for (uint32_t at = 0; at < node->schema.count; at++)
        made.parts[at] = joined.parts[output ? output[at] : at];
    return made;
}

static bool is_aligned(const plan_node *join, reach left, reach right)
{
    bool is_all = key_parts(left) > 0 && key_parts(left) == key_parts(right);
    for (uint32_t part = 0; is_all && part < key_parts(left); part++) {
        is_all = false;
        for (size_t at = 0; at < join->join.left_keys.count; at++)
            is_all = is_all || (part_of(left, join->join.left_keys.items[at]) == part &&
                                part_of(right, join->join.right_keys.items[at]) == part);
    }
    return is_all;
}

/* What a look-up asks of one of the table's columns, over the left row; or NULL. */
static const expr *probed_with(const plan_node *node, const plan_input *input, uint32_t id)
{
    const int in_index = column_list_find(node->lookup.index, id);
    if (in_index >= 0)
        return node->lookup.keys.items[in_index];
    const uint32_t width = node->input->schema.count;
    const int at = schema_find_id(&input->schema, id);
    return at < 0 ? NULL : term_equated(node->lookup.condition, (int)width + at, width);
}

/* Has the look-up find all that it would in any shard, if it gives the shard key. */
static void confine_lookup(confining *self, plan_node *node, pairing *join)
{
    const plan_input *input = &self->rows->inputs.items[node->lookup.input];
    const relation *shard = input->relation;
    expr_list key = {0}, fixed = {0};
    join->is_aligned = key_parts(join->sides[0]) == shard->sharding.key.count;
    for (uint32_t i = 0; i < shard->sharding.key.count; i++) {
        const expr *part = probed_with(node, input, shard->sharding.key.ids[i]);
        ARENA_PUSH(self->memory, key, part);
        ARENA_PUSH(self->memory, fixed,
                   part ? without_columns(part, node->input, self->memory) : NULL);
        join->is_aligned = join->is_aligned && part_of(join->sides[0], part) == i;
    }
    join->is_aligned = join->is_aligned && key.count > 0;
    if (add_guard(self, shard, fixed)) {
        join->sides[1].kind = REACH_ALL;
    } else if (!join->is_aligned && is_whole_key(key, shard) && node->lookup.keys.count > 0) {
        const expr **first = node->lookup.keys.items;
        *first = expr_within_shard(*first, key.items, shard, self->memory);
        join->sides[1].kind = REACH_ALL;
    }
}

static reach reach_looked_up(confining *self, plan_node *node, reach left)
{
    const plan_input *input = &self->rows->inputs.items[node->lookup.input];
    pairing join = {.sides = {left, reach_of_input(self, input)},
                    .widths = {node->input->schema.count, input->schema.count},
                    .kind = node->lookup.kind,
                    .condition = node->lookup.condition};
    if (needs_key(input))
        confine_lookup(self, node, &join);
    if (node->lookup.summary) {
        join.kind = JOIN_LEFT;
        join.widths[1] = node->lookup.summary->aggregate->schema.count;
    }
    return reach_joined(self, &join, node, node->lookup.output);
}

/* For a node that needs all of its inputs' rows, and whose columns are not followed. */
static reach reach_of_other(confining *self, const plan_node *node, reach worst)
{
    const reach made = worst.kind == REACH_ALL ? (reach){.kind = REACH_ALL}
                                               : (reach){REACH_WRONG, worst.shard, NULL};
    return reach_without_key(self, made, node->schema.count);
}

static reach reach_of(confining *self, plan_node *node);

static reach reach_of_pair(confining *self, plan_node *node, reach left)
{
    const reach right = reach_of(self, node->right);
    if (node->kind != PLAN_JOIN)
        return reach_of_other(self, node, left.kind == REACH_ALL ? right : left);
    const pairing join = {.sides = {left, right},
                          .widths = {node->input->schema.count, node->right->schema.count},
                          .kind = node->join.kind,
                          .is_aligned = is_aligned(node, left, right),
                          .condition = node->join.condition};
    return reach_joined(self, &join, node, node->join.output);
}

static reach reach_of(confining *self, plan_node *node)
{
    const uint32_t width = node->schema.count;
    if (node->kind == PLAN_SCAN)
        return reach_of_input(self, &self->rows->inputs.items[node->scan.input]);
    if (!node->input)
        return reach_of_other(self, node, (reach){.kind = REACH_ALL});
    const reach rows = reach_of(self, node->input);
    if (node->right)
        return reach_of_pair(self, node, rows);
    switch (node->kind) {
    case PLAN_FILTER:
        return reach_filtered(self, rows, width, node->filter.condition);
    case PLAN_PROJECT:
        return reach_through(self, rows, node->project.columns, width);
    case PLAN_AGGREGATE:
        return reach_grouped(self, rows, node);
    case PLAN_LOOKUP:
        return reach_looked_up(self, node, rows);
    case PLAN_SORT:
    case PLAN_LIMIT:
        return rows.kind == REACH_ALL ? rows : reach_of_other(self, node, rows);
    default:
        return reach_of_other(self, node, rows);
    }
}

static bool refuse_unconfined(const relation *shard, error *err)
{
    const column_list key = shard->sharding.key;
    buffer names = {0};
    for (uint32_t at = 0; at < key.count; at++)
        buffer_printf(&names, "%s%s", at ? " and " : "",
                      shard->schema.fields[schema_find_id(&shard->schema, key.ids[at])].name);
    error_fill(err, SQLSTATE_UNSUPPORTED,
               "a transaction stays in one shard, and this could need any of those of \"%s\"; %s%s",
               shard->name,
               key.count ? "add a condition that gives one value for "
                         : "give that view a shard_by",
               buffer_string(&names));
    buffer_free(&names);
    return false;
}

bool confine_sql(routine_sql *sql, const catalog *relations, uint32_t number, arena *memory,
                 error *err)
{
    confining self = {.sql = sql, .rows = (plan *)sql->rows, .memory = memory};
    memset(&sql->guards, 0, sizeof sql->guards);
    if (sql->write)
        ((write_plan *)sql->write)->target =
            confine_relation(relations, sql->write->target, number);
    bool reads_shards = false;
    VECTOR_EACH (input, self.rows->inputs) {
        if (!needs_key(input))
            continue;
        input->relation = confine_relation(relations, input->relation, number);
        reads_shards = true;
    }
    const reach whole = reads_shards ? reach_of(&self, self.rows->root) : (reach){0};
    return whole.kind == REACH_ALL || refuse_unconfined(whole.shard, err);
}

expr_list confine_inserted_key(const routine_sql *sql, arena *memory)
{
    expr_list key = {0};
    if (!sql->write || !sql->write->proposed)
        return key;
    const relation *shard = sql->write->target;
    const plan_node *root = sql->rows->root;
    for (uint32_t i = 0; i < shard->sharding.key.count; i++) {
        const uint32_t at = (uint32_t)schema_find_id(&shard->schema, shard->sharding.key.ids[i]);
        ARENA_PUSH(
            memory, key,
            without_columns(expr_column(at, root->schema.fields[at].type, memory), root, memory));
    }
    return is_whole_key(key, shard) ? key : (expr_list){0};
}

bool confine_check_guards(const routine_sql *sql, arena *memory, error *err)
{
    VECTOR_EACH (guard, sql->guards) {
        column *key = ARENA_ARRAY(memory, column, guard->key.count);
        evaluation context = {.memory = memory};
        for (size_t at = 0; at < guard->key.count; at++)
            if (!expr_show_value(guard->key.items[at], &key[at]))
                key[at] = expr_evaluate(guard->key.items[at], &batch_of_nothing, &context);
        /* The statement reports a failure itself, if it comes to that. */
        if (context.failures.count == 0 && !shard_check_key(guard->shard, key, memory, err))
            return false;
    }
    return true;
}
