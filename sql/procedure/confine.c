#include "sql/procedure/confine.h"

#include "base/sharding.h"
#include "sql/expr/shard_check.h"
#include "sql/plan/terms.h"

typedef struct {
    routine_sql *sql;
    plan *rows;
    arena *memory;
    const relation *unconfined; /* the first */
} confining;

const relation *confine_relation(const catalog *relations, const relation *subject, uint32_t number)
{
    return relation_is_sharded(subject)
               ? catalog_shard(relations, subject, number < subject->sharding.count ? number : 0)
               : subject;
}

/* Whether it reads no column from `end` on, and gives the same each time. */
static bool is_known_from(const expr *item, uint32_t end)
{
    return !term_reads(item, end, UINT32_MAX) && !expr_is_volatile(item);
}

/* An expression over the node's rows in terms of the variables alone; or NULL. */
static const expr *without_columns(const expr *item, const plan_node *node, arena *memory)
{
    if (is_known_from(item, 0))
        return item;
    if (expr_is_volatile(item))
        return NULL;
    if (node->kind == PLAN_PROJECT)
        return without_columns(expr_substitute(item, node->project.columns.items, memory),
                               node->input, memory);
    return node->kind == PLAN_VALUES && node->values.rows == 1
               ? without_columns(expr_substitute(item, node->values.cells.items, memory), node,
                                 memory)
               : NULL;
}

/* What a condition equates that column with, reading only the columns before `end`; or NULL. */
static const expr *equated(const expr *condition, int column_at, uint32_t end)
{
    const expr *found = NULL;
    if (!condition)
        return NULL;
    for (uint32_t at = 0; condition->kind == EXPR_AND && !found && at < condition->arg_count; at++)
        found = equated(condition->args[at], column_at, end);
    for (int side = 0; term_is_key_equality(condition) && !found && side < 2; side++)
        if (term_column(condition->args[side]) == column_at &&
            is_known_from(condition->args[!side], end))
            found = condition->args[!side];
    return found;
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

static bool guard_scan(confining *self, const plan_input *input, const expr *condition)
{
    if (is_never_true(condition))
        return true;
    const column_list columns = input->relation->sharding.key;
    expr_list key = {0};
    for (uint32_t i = 0; i < columns.count; i++) {
        const int at = schema_find_id(&input->schema, columns.ids[i]);
        ARENA_PUSH(self->memory, key, at < 0 ? NULL : equated(condition, at, 0));
    }
    return add_guard(self, input->relation, key);
}

/* What a look-up asks of one of the table's columns, over the left row; or NULL. */
static const expr *probed_with(const plan_node *node, const plan_input *input, uint32_t id)
{
    for (uint32_t i = 0; i < node->lookup.index.count; i++)
        if (node->lookup.index.ids[i] == id)
            return node->lookup.keys.items[i];
    const uint32_t width = node->input->schema.count;
    const int at = schema_find_id(&input->schema, id);
    return at < 0 ? NULL : equated(node->lookup.condition, (int)width + at, width);
}

static bool confine_lookup(confining *self, plan_node *node, const plan_input *input)
{
    const relation *shard = input->relation;
    expr_list key = {0}, fixed = {0};
    for (uint32_t i = 0; i < shard->sharding.key.count; i++) {
        const expr *part = probed_with(node, input, shard->sharding.key.ids[i]);
        ARENA_PUSH(self->memory, key, part);
        ARENA_PUSH(self->memory, fixed,
                   part ? without_columns(part, node->input, self->memory) : NULL);
    }
    if (add_guard(self, shard, fixed))
        return true;
    if (!is_whole_key(key, shard) || node->lookup.keys.count == 0)
        return false;
    const expr **first = node->lookup.keys.items;
    *first = expr_within_shard(*first, key.items, shard, self->memory);
    return true;
}

/* A column of one of the plan's inputs. */
typedef struct {
    const plan_input *input; /* NULL for one that is computed */
    uint32_t id;
} origin;

static origin origin_of(const confining *self, const plan_node *node, int at)
{
    if (at < 0)
        return (origin){0};
    const plan_input *inputs = self->rows->inputs.items;
    const int width = node->input ? (int)node->input->schema.count : 0;
    switch (node->kind) {
    case PLAN_SCAN:
        return (origin){&inputs[node->scan.input], inputs[node->scan.input].schema.fields[at].id};
    case PLAN_FILTER:
        return origin_of(self, node->input, at);
    case PLAN_PROJECT:
        return origin_of(self, node->input, term_column(node->project.columns.items[at]));
    case PLAN_JOIN:
        at = node->join.output ? (int)node->join.output[at] : at;
        return at < width ? origin_of(self, node->input, at)
                          : origin_of(self, node->right, at - width);
    case PLAN_LOOKUP:
        at = node->lookup.output ? (int)node->lookup.output[at] : at;
        if (at < width || node->lookup.summary)
            return origin_of(self, node->input, at < width ? at : -1);
        return (origin){&inputs[node->lookup.input],
                        inputs[node->lookup.input].schema.fields[at - width].id};
    default:
        return (origin){0};
    }
}

/* The input that the node only filters and projects, or NULL. */
static const plan_input *scanned_by(const confining *self, const plan_node *node)
{
    while (node->kind == PLAN_FILTER || node->kind == PLAN_PROJECT)
        node = node->input;
    return node->kind == PLAN_SCAN ? &self->rows->inputs.items[node->scan.input] : NULL;
}

/* The input of the other side whose shard key's part `at` a join equates with that of `input`. */
static const plan_input *partner_of(const confining *self, const plan_node *join, uint32_t side,
                                    const plan_input *input, uint32_t at)
{
    const plan_node *sides[] = {join->input, join->right};
    const expr_list keys[] = {join->join.left_keys, join->join.right_keys};
    const column_list wanted = input->relation->sharding.key;
    for (size_t i = 0; i < keys[0].count; i++) {
        const origin own = origin_of(self, sides[side], term_column(keys[side].items[i]));
        const origin other = origin_of(self, sides[!side], term_column(keys[!side].items[i]));
        if (own.input == input && own.id == wanted.ids[at] && other.input &&
            other.input->relation->sharding.key.count == wanted.count &&
            other.input->relation->sharding.key.ids[at] == other.id)
            return other.input;
    }
    return NULL;
}

/* Whether all the matches in that side of a row of the other are in the same shard as that row. */
static bool follows_other_side(const confining *self, const plan_node *join, uint32_t side)
{
    const plan_input *input = scanned_by(self, side ? join->right : join->input);
    if (!input || !needs_key(input) || input->relation->sharding.key.count == 0 ||
        join_keeps_side(join->join.kind, side))
        return false;
    const plan_input *partner = partner_of(self, join, side, input, 0);
    for (uint32_t at = 1; partner && at < input->relation->sharding.key.count; at++)
        if (partner_of(self, join, side, input, at) != partner)
            return false;
    return partner != NULL;
}

static bool give_up(confining *self, const plan_input *input)
{
    self->unconfined = input->relation;
    return false;
}

static bool confine(confining *self, plan_node *node)
{
    const plan_input *inputs = self->rows->inputs.items;
    if (!node)
        return true;
    if (node->kind == PLAN_SCAN)
        return !needs_key(&inputs[node->scan.input]) || give_up(self, &inputs[node->scan.input]);
    if (node->kind == PLAN_FILTER && node->input->kind == PLAN_SCAN &&
        needs_key(&inputs[node->input->scan.input]) &&
        guard_scan(self, &inputs[node->input->scan.input], node->filter.condition))
        return true;
    const bool has_left = confine(self, node->input), has_right = confine(self, node->right);
    if (node->kind == PLAN_JOIN && has_left != has_right)
        return follows_other_side(self, node, has_left);
    if (!has_left || !has_right)
        return false;
    return node->kind != PLAN_LOOKUP || !needs_key(&inputs[node->lookup.input]) ||
           confine_lookup(self, node, &inputs[node->lookup.input]) ||
           give_up(self, &inputs[node->lookup.input]);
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
    return !reads_shards || confine(&self, self.rows->root) ||
           refuse_unconfined(self.unconfined, err);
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
