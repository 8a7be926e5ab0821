/* INSERT, UPSERT, UPDATE and DELETE, each as a query of the rows to write. */
#include "sql/plan/writes.h"

#include "base/sharding.h"
#include "base/suggest.h"
#include "sql/plan/expand.h"
#include "sql/plan/history/edits.h"
#include "sql/plan/history/erase.h"
#include "sql/plan/history/versions.h"
#include "sql/plan/nodes.h"
#include "sql/plan/shards/writing.h"
#include "sql/plan/terms.h"

static bool check_target(planner *self, const statement *write, const relation *target)
{
    int position = write->write->target.position;
    if (relation_is_system(target))
        return refuse(self, position, SQLSTATE_READ_ONLY,
                      "\"%s\" is a system relation, and is read-only", target->name);
    if (target->source_id && !self->given.is_supposed)
        return refuse(self, position, SQLSTATE_READ_ONLY,
                      "\"%s\" is a mirror, and is read-only; write to its table in the database",
                      target->name);
    if (target->query)
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a view, which only its query writes; write to what it reads",
                      target->name);
    if (relation_is_window(target) &&
        (write->kind != STATEMENT_INSERT || write->write->on_conflict || write->write->returning))
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a window, which changes only by sliding; it takes a plain INSERT",
                      target->name);
    if (write->write->portion.kind != AST_TIMES_NOW && !target->options.history)
        return versions_refuse(self, target->name, write->write->portion.position);
    if (target->kind == RELATION_CTABLE)
        return true;
    if (write->kind != STATEMENT_INSERT)
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a stream, whose events never change; it only takes INSERT",
                      target->name);
    if (write->write->on_conflict != AST_CONFLICT_NONE)
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a stream, and has no key for ON CONFLICT", target->name);
    return true;
}

/* Finds a column that is not yet in `named`, and marks it there. */
static bool claim_column(planner *self, const relation *target, const identifier *name, bool *named,
                         uint32_t *at)
{
    int found = schema_find(&target->schema, name->name);
    if (found < 0) {
        suggestion near = {.typed = name->name};
        for (uint32_t i = 0; i < target->schema.count; i++)
            suggestion_offer(&near, target->schema.fields[i].name);
        return refuse(self, name->position, SQLSTATE_NO_COLUMN,
                      "column \"%s\" of relation \"%s\" does not exist%s", name->name, target->name,
                      planner_hint(self, near.best));
    }
    if (named[found])
        return refuse(self, name->position, SQLSTATE_DUPLICATE_COLUMN,
                      "column \"%s\" is given more than once", name->name);
    named[found] = true;
    *at = found;
    return true;
}

static const expr *assign(planner *self, const expr *item, const field *to, int position)
{
    if (!item)
        return NULL;
    const expr *cast = bind_cast(self, item, to->type, CAST_ASSIGNMENT, position);
    if (cast)
        return cast;
    if (error_is(self->err, SQLSTATE_CANNOT_CAST) || error_is(self->err, SQLSTATE_TYPE_MISMATCH))
        return refuse(self, position, SQLSTATE_TYPE_MISMATCH,
                      "column \"%s\" is of type %s but expression is of type %s; add a cast",
                      to->name, type_table[to->type.id].name, type_table[item->type.id].name);
    error_prepend(self->err, "column \"%s\"", to->name);
    return planner_failed_at(self, position);
}

static const expr *default_of(planner *self, const field *of)
{
    if (of->default_now)
        return assign(self, expr_call("now", NULL, 0, self->memory, self->err), of, 0);
    return expr_constant(of->type, field_default(of, 0, self->memory), self->memory);
}

static const expr *bind_assigned(planner *self, const clause *within, const ast_expr *syntax,
                                 const field *to)
{
    if (syntax->kind == AST_DEFAULT)
        return default_of(self, to);
    return assign(self, bind_expr(self, within, syntax), to, syntax->position);
}

static bool check_width(planner *self, const ast_write *write, size_t width, size_t columns)
{
    if (width > columns || (width < columns && write->columns.count))
        return refuse(self, write->rows->position, SQLSTATE_SYNTAX,
                      "each row has %zu value%s, but there %s %zu target column%s", width,
                      width == 1 ? "" : "s", columns == 1 ? "is" : "are", columns,
                      columns == 1 ? "" : "s");
    return true;
}

/* Each value goes straight to its column's type, so the rows need have no type in common. */
static plan_node *bind_written_values(planner *self, const ast_write *write, schema columns)
{
    const ast_select *rows = write->rows;
    size_t width = rows->values.items[0].count;
    if (!bind_check_rows(self, rows) || !check_width(self, write, width, columns.count))
        return NULL;
    columns.count = width;
    clause within = {.names = &scope_empty, .clause = "VALUES"};
    expr_list cells = {0};
    VECTOR_EACH (row, rows->values) {
        for (size_t i = 0; i < width; i++) {
            const expr *cell = bind_assigned(self, &within, row->items[i], &columns.fields[i]);
            if (!cell)
                return NULL;
            ARENA_PUSH(self->memory, cells, cell);
        }
    }
    return node_values(self, columns, cells, rows->values.count);
}

/* Rows of the first of `columns`, not yet cast to them. */
static plan_node *bind_written_rows(planner *self, const ast_write *write, schema columns)
{
    const ast_select *rows = write->rows;
    if (!rows)
        return node_one_row(self);
    if (rows->values.count && !rows->with.count && !rows->order_by.count && !rows->limit &&
        !rows->offset && !rows->emit_changes && rows->since == AST_SINCE_NONE)
        return bind_written_values(self, write, columns);
    plan_node *node = bind_subquery(self, rows, columns);
    if (!node || !check_width(self, write, node->schema.count, columns.count))
        return NULL;
    const source *endless = planner_find_source(self, INPUT_EVENTS);
    if (endless)
        return refuse(self, endless->position, SQLSTATE_UNSUPPORTED,
                      "a write needs a query that ends, and a stream does not; select from "
                      "retained(%s), or create a view to keep following it",
                      endless->input.relation->name);
    return node;
}

plan_node *write_bind_rows(planner *self, const ast_write *write, const relation *target,
                           uint32_t unlisted, bool *given)
{
    uint32_t width = target->schema.count, count = 0;
    uint32_t *places = ARENA_ARRAY(self->memory, uint32_t, width);
    VECTOR_EACH (name, write->columns)
        if (!claim_column(self, target, name, given, &places[count++]))
            return NULL;
    for (; write->columns.count == 0 && count < unlisted; count++)
        places[count] = count;
    schema listed = {ARENA_ARRAY(self->memory, field, count), count};
    for (uint32_t i = 0; i < count; i++)
        listed.fields[i] = target->schema.fields[places[i]];

    plan_node *rows = bind_written_rows(self, write, listed);
    if (!rows)
        return NULL;
    expr_list values = node_columns(self, rows);
    expr_list columns = {ARENA_ARRAY(self->memory, const expr *, width), width, width};
    for (uint32_t i = 0; i < width; i++)
        columns.items[i] = default_of(self, &target->schema.fields[i]);
    for (uint32_t i = 0; i < values.count; i++) {
        given[places[i]] = true;
        columns.items[places[i]] =
            assign(self, values.items[i], &listed.fields[i], write->rows->position);
    }
    VECTOR_EACH (each, columns)
        if (!*each)
            return NULL;
    return node_project(self, rows, columns);
}

bool write_bind_assignments(planner *self, const ast_write *write, const relation *target,
                            const scope *names, expr_list row)
{
    bool *named = arena_zeroed(self->memory, target->schema.count);
    VECTOR_EACH (each, write->assignments) {
        int known = schema_find(&target->schema, each->name.name);
        if (known >= 0 && named[known])
            return refuse(self, each->name.position, SQLSTATE_SYNTAX,
                          "column \"%s\" is set more than once", each->name.name);
        uint32_t at;
        if (!claim_column(self, target, &each->name, named, &at))
            return false;
        const expr *old = row.items[at];
        row.items[at] = bind_assigned(self, &(clause){names, "UPDATE", NULL}, each->value,
                                      &target->schema.fields[at]);
        if (!row.items[at] || !check_shard_key_stays(self, write, at, old, row.items[at]))
            return false;
    }
    return true;
}

static const expr *always(planner *self)
{
    return expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = true}, self->memory);
}

plan_node *write_update(planner *self, plan_node *input, expr_list old_row, expr_list new_row,
                        const expr *is_update)
{
    expr_list columns = {0};
    terms_append(self, &columns, old_row);
    terms_append(self, &columns, new_row);
    ARENA_PUSH(self->memory, columns, is_update ? is_update : always(self));
    return node_make(self, (plan_node){.kind = PLAN_UPDATE,
                                       .input = node_project(self, input, columns),
                                       .retracts = true});
}

static plan_node *bind_target_scan(planner *self, const ast_write *write, const relation *target,
                                   scope *names)
{
    plan_node *scan = bind_scan(self, target, INPUT_ROWS, write->target.position, names);
    self->sources.items[scan->scan.input].input.is_target = true;
    return scope_rename(self, names, write->alias, (identifier_list){0}) ? scan : NULL;
}

bool write_check_conflict_columns(planner *self, const ast_write *write, const relation *target)
{
    if (write->conflict_columns.count == 0)
        return true;
    bool *named = arena_zeroed(self->memory, target->schema.count);
    uint32_t at;
    VECTOR_EACH (name, write->conflict_columns)
        if (!claim_column(self, target, name, named, &at))
            return false;
    bool is_key = write->conflict_columns.count == target->key.count;
    for (uint32_t i = 0; i < target->key.count; i++)
        is_key &= named[schema_find_id(&target->schema, target->key.ids[i])];
    return is_key ||
           refuse(self, write->conflict_columns.items[0].position, SQLSTATE_BAD_COLUMN_REFERENCE,
                  "ON CONFLICT must name the columns of the primary key of \"%s\"", target->name);
}

const expr *write_choose(planner *self, const expr *condition, const expr *yes, const expr *no)
{
    const expr *arms[] = {condition, yes, no};
    const expr *chosen = expr_special(EXPR_CASE, arms, COUNT_OF(arms), self->memory, self->err);
    chosen = bind_cast(self, chosen, no->type, CAST_ASSIGNMENT, 0);
    ASSERT(chosen);
    return chosen;
}

plan_node *write_join_on_key(planner *self, const relation *target, plan_node *rows,
                             plan_node *table, expr_list terms, const expr **matched)
{
    expr_list new_row = node_columns(self, rows), equal = {0};
    expr_list old_row = terms_columns(self, &table->schema, new_row.count);
    for (uint32_t i = 0; i < target->key.count; i++) {
        int at = schema_find_id(&target->schema, target->key.ids[i]);
        const expr *pair[] = {new_row.items[at], old_row.items[at]};
        ARENA_PUSH(self->memory, equal, expr_call("=", pair, 2, self->memory, self->err));
        *matched = expr_call("is not null", &pair[1], 1, self->memory, self->err);
        if (!equal.items[i] || !*matched)
            return NULL;
    }
    terms_append(self, &equal, terms);
    return node_make(self, (plan_node){
                               .kind = PLAN_JOIN,
                               .input = rows,
                               .right = table,
                               .join = {.kind = JOIN_LEFT, .condition = terms_join(self, equal)},
                           });
}

plan_node *write_filter_matched(planner *self, const ast_write *write, plan_node *joined,
                                const scope *names, const expr *matched)
{
    if (!write->where)
        return joined;
    const expr *where = bind_condition(self, &(clause){names, "WHERE", NULL}, write->where);
    if (!where)
        return NULL;
    return node_filter(self, joined,
                       terms_of(self, write_choose(self, matched, where, always(self))));
}

static plan_node *bind_do_update(planner *self, const ast_write *write, const relation *target,
                                 plan_node *rows)
{
    if (target->key.count == 0)
        return refuse(self, write->target.position, SQLSTATE_BAD_COLUMN_REFERENCE,
                      "\"%s\" has no primary key for ON CONFLICT DO UPDATE", target->name);
    uint32_t width = target->schema.count;
    scope of_table, names = scope_of(self, &target->schema, "excluded");
    plan_node *table = bind_target_scan(self, write, target, &of_table);
    if (!table)
        return NULL;
    of_table = scope_shift(self, &of_table, width);
    const expr *matched = NULL;
    plan_node *node = write_join_on_key(self, target, rows, table, (expr_list){0}, &matched);
    expr_list proposed = node_columns(self, rows);
    expr_list new_row = terms_columns(self, &target->schema, width);
    if (!node || !scope_add(self, &names, &of_table, write->target.position) ||
        !write_bind_assignments(self, write, target, &names, new_row))
        return NULL;
    node = write_filter_matched(self, write, node, &names, matched);
    if (!node)
        return NULL;
    for (uint32_t i = 0; i < width; i++)
        new_row.items[i] = write_choose(self, matched, new_row.items[i], proposed.items[i]);
    node = write_update(self, node, terms_columns(self, &target->schema, width), new_row, matched);
    for (uint32_t i = 0; i < target->key.count; i++)
        ARENA_PUSH(self->memory, node->update.once_by,
                   schema_find_id(&target->schema, target->key.ids[i]));
    return node;
}

static const bool *unnamed_columns(const relation *target, bool *given)
{
    for (uint32_t i = 0; i < target->key.count; i++)
        given[schema_find_id(&target->schema, target->key.ids[i])] = true;
    bool any = false;
    for (uint32_t i = 0; i < target->schema.count; i++) {
        given[i] = !given[i];
        any |= given[i];
    }
    return any ? given : NULL;
}

void write_set_conflict(const statement *insert, bool *given, write_plan *result)
{
    if (insert->write->on_conflict == AST_DO_NOTHING) {
        result->on_conflict = WRITE_SKIP;
    } else if (insert->kind == STATEMENT_UPSERT) {
        result->on_conflict = WRITE_REPLACE;
        result->unchanged = unnamed_columns(result->target, given);
    }
}

static plan_node *bind_insert(planner *self, const statement *insert, write_plan *result)
{
    const ast_write *write = insert->write;
    const relation *target = result->target;
    bool *given = arena_zeroed(self->memory, target->schema.count);
    plan_node *rows =
        bind_proposed(self, write, target, relation_shown_columns(target), given, result);
    if (!rows || !write_check_conflict_columns(self, write, target))
        return NULL;
    if (write->on_conflict == AST_DO_UPDATE)
        return bind_do_update(self, write, target, rows);
    write_set_conflict(insert, given, result);
    return rows;
}

static plan_node *bind_change(planner *self, const statement *change, write_plan *result)
{
    const ast_write *write = change->write;
    scope names;
    plan_node *rows = bind_target_scan(self, write, result->target, &names);
    rows = bind_where(self, rows, &names, write->where);
    result->deletes = change->kind == STATEMENT_DELETE;
    if (!rows || result->deletes)
        return rows;
    expr_list new_row = node_columns(self, rows);
    if (!write_bind_assignments(self, write, result->target, &names, new_row))
        return NULL;
    return write_update(self, rows, node_columns(self, rows), new_row, NULL);
}

static write_plan *plan_erase(planner *self, const ast_write *erase, write_plan *result)
{
    self->target = result->target;
    plan_node *keys = bind_erase(self, erase, result->target);
    result->erases = true;
    result->rows = keys ? planner_finish(self, keys) : NULL;
    result->proposed = relation_is_sharded(result->target) ? result->rows : NULL;
    return result->rows ? result : NULL;
}

/* A write that looks at the rows tells of them, by its count and by its errors. */
static unsigned rights_needed(const statement *write)
{
    const ast_write *syntax = write->write;
    if (write->kind == STATEMENT_ERASE)
        return RIGHT_ADMIN;
    const bool reads = syntax->where || syntax->returning || syntax->assignments.count > 0;
    return reads ? RIGHT_READ | RIGHT_WRITE : RIGHT_WRITE;
}

static write_plan *plan_write_in_zone(const statement *write, const catalog *relations,
                                      parameters given, arena *memory, error *err)
{
    planner self = {.memory = memory, .err = err, .relations = relations, .given = given};
    const identifier *name = &write->write->target;
    write_plan *result = ARENA_NEW(memory, write_plan);
    expand_declare(&self, write->write->with);
    result->target = bind_relation_for(&self, name->name, name->position, rights_needed(write));
    if (result->target && write->kind == STATEMENT_ERASE)
        return plan_erase(&self, write->write, result);
    if (!result->target || !check_target(&self, write, result->target))
        return NULL;
    bool inserts = write->kind == STATEMENT_INSERT || write->kind == STATEMENT_UPSERT;
    const relation *target = self.target = result->target;
    plan_node *rows = target->options.history ? bind_edits(&self, write, result)
                      : inserts               ? bind_insert(&self, write, result)
                                              : bind_change(&self, write, result);
    if (!rows || (write->write->returning && !write_bind_returning(&self, write->write, result)))
        return NULL;
    const relation *written = target->options.history ? versions_timeline(&self, target) : target;
    for (uint32_t i = 0; i < rows->schema.count; i++)
        rows->schema.fields[i].name = written->schema.fields[i].name;
    result->rows = planner_finish(&self, rows);
    if (inserts && relation_is_sharded(target) && !result->proposed)
        result->proposed = result->rows;
    return result->rows ? result : NULL;
}

write_plan *plan_write(const statement *write, const catalog *relations, parameters given,
                       arena *memory, error *err)
{
    const time_zone *before = time_zone_use(given.zone);
    write_plan *result = plan_write_in_zone(write, relations, given, memory, err);
    time_zone_use(before);
    return result;
}
