#include "sql/plan/shards/writing.h"

#include "base/sharding.h"
#include "sql/plan/expand.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"
#include "sql/plan/writes.h"

static plan_node *scan_batch(planner *self, const relation *target, const schema *fields,
                             int position)
{
    relation *stand_in = ARENA_NEW(self->memory, relation);
    *stand_in = (relation){.name = "excluded",
                           .kind = RELATION_STREAM,
                           .partition = target->partition,
                           .schema = *fields,
                           .references = 1};
    plan_node *scan = node_scan(self, stand_in, INPUT_RETAINED, position);
    self->sources.items[scan->scan.input].input.is_batch = true;
    return node_project(self, scan, terms_columns(self, fields, 0));
}

/* A procedure stays in its shard, so it has nothing to part. */
plan_node *bind_proposed(planner *self, const ast_write *write, const relation *target,
                         uint32_t unlisted, bool *given, write_plan *result)
{
    if (!relation_is_sharded(target) || write->on_conflict != AST_DO_UPDATE ||
        self->given.variables)
        return write_bind_rows(self, write, target, unlisted, given);
    planner apart = {.memory = self->memory,
                     .err = self->err,
                     .relations = self->relations,
                     .given = self->given,
                     .target = self->target};
    expand_declare(&apart, write->with);
    plan_node *rows = write_bind_rows(&apart, write, target, unlisted, given);
    result->proposed = rows ? planner_finish(&apart, rows) : NULL;
    return result->proposed
               ? scan_batch(self, target, &result->proposed->root->schema, write->target.position)
               : NULL;
}

static bool is_shard_key(const relation *target, uint32_t at)
{
    return column_list_find(target->sharding.key, target->schema.fields[at].id) >= 0;
}

/* In ON CONFLICT the proposed row comes first, and has the same key as the one that it meets. */
bool check_shard_key_stays(planner *self, const ast_write *write, uint32_t at, const expr *old,
                           const expr *assigned)
{
    const relation *target = self->target;
    if (at >= target->schema.count || !is_shard_key(target, at) || expr_equal(old, assigned) ||
        (write->on_conflict == AST_DO_UPDATE && term_column(assigned) == (int)at))
        return true;
    const char *name = target->schema.fields[at].name;
    int position = 0;
    VECTOR_EACH (each, write->assignments)
        position = strcmp(each->name.name, name) == 0 ? each->name.position : position;
    return refuse(self, position, SQLSTATE_UNSUPPORTED,
                  "SET cannot change %s, which chooses the row's shard of %s; DELETE the row, and "
                  "INSERT it with the new value",
                  name, target->name);
}
