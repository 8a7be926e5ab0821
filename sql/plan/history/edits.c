#include "sql/plan/history/edits.h"

#include "sql/plan/history/versions.h"
#include "sql/plan/nodes.h"
#include "sql/plan/shards/writing.h"
#include "sql/plan/terms.h"
#include "sql/plan/writes.h"

/* The table, with the columns that an edit has beside its own. */
static const relation *widened(planner *self, const relation *table)
{
    relation *wide = arena_copy(self->memory, table, sizeof *table);
    wide->schema = versions_timeline(self, table)->schema;
    return wide;
}

static const expr *null_of(planner *self, sql_type type)
{
    return expr_constant(type, VALUE_NULL, self->memory);
}

static bool check_not_system(planner *self, const identifier *name)
{
    if (strcmp(name->name, field_system_from.name) != 0 &&
        strcmp(name->name, field_system_to.name) != 0)
        return true;
    return refuse(self, name->position, SQLSTATE_READ_ONLY,
                  "%s is the time of a commit, and cannot be written; weir pub --system-time "
                  "imports an archive",
                  name->name);
}

static bool is_period_source(const relation *table, const char *name)
{
    const int at = schema_find(&table->schema, name);
    const uint32_t id = at < 0 ? COLUMN_ID_VALID_FROM : table->schema.fields[at].id;
    return strcmp(name, field_valid_from.name) == 0 || strcmp(name, field_valid_to.name) == 0 ||
           id == table->options.valid_from_column || id == table->options.valid_to_column;
}

static bool check_assignments(planner *self, const ast_write *write, const relation *table)
{
    VECTOR_EACH (each, write->assignments) {
        if (!check_not_system(self, &each->name))
            return false;
        if (is_period_source(table, each->name.name))
            return refuse(self, each->name.position, SQLSTATE_READ_ONLY,
                          "SET cannot change %s, which says when a row is valid; DELETE FOR "
                          "PORTION OF VALID_TIME shortens a period, and UPSERT writes a new one",
                          each->name.name);
    }
    return true;
}

/* All that is believed of the target, in the columns of its timeline and then _system_to. */
static plan_node *bind_believed(planner *self, const ast_write *write, const relation *table,
                                scope *names)
{
    const ast_from all = {.position = write->target.position, .valid_time.kind = AST_TIMES_ALL};
    plan_node *rows = bind_versions(self, &all, table, names);
    self->sources.items[self->sources.count - 1].input.is_target = true;
    return rows && scope_rename(self, names, write->alias, (identifier_list){0}) ? rows : NULL;
}

static expr_list first_columns(planner *self, const schema *fields, uint32_t count, uint32_t first)
{
    return terms_columns(self, &(schema){fields->fields, count}, first);
}

static const expr *start_of(planner *self, const relation *table, expr_list row)
{
    const int from = schema_find_id(&table->schema, table->options.valid_from_column);
    /* A period is the same whoever writes it: a date means its midnight in UTC. */
    const time_zone *zone = time_zone_use(NULL);
    const expr *starts[] = {
        row.items[table->schema.count + AT_VALID_FROM],
        from < 0 ? instant_constant(self, self->given.now_us)
                 : bind_cast(self, row.items[from], TYPE(TYPE_TIMESTAMPTZ), CAST_ASSIGNMENT, 0)};
    time_zone_use(zone);
    return expr_special(EXPR_COALESCE, starts, COUNT_OF(starts), self->memory, self->err);
}

static bool check_key_stays(planner *self, const ast_write *write, const relation *table,
                            const expr_list rows[3])
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        const int at = schema_find_id(&table->schema, table->key.ids[i]);
        if (!expr_equal(rows[0].items[at], rows[1].items[at]) &&
            !expr_equal(rows[0].items[at], rows[2].items[at]))
            return refuse(self, write->assignments.items[0].name.position, SQLSTATE_UNSUPPORTED,
                          "ON CONFLICT cannot change the key of a CTable with history; use UPDATE");
    }
    return true;
}

/* A row meets the version that is valid where its period starts, and is written over all of it. */
static plan_node *bind_do_update(planner *self, const ast_write *write, const relation *table,
                                 plan_node *rows)
{
    const relation *wide = widened(self, table);
    const uint32_t width = wide->schema.count;
    scope of_table, names = scope_of(self, &wide->schema, "excluded");
    plan_node *believed = bind_believed(self, write, table, &of_table);
    if (!believed || !check_assignments(self, write, table))
        return NULL;
    of_table = scope_shift(self, &of_table, width);
    const expr_list proposed = node_columns(self, rows);
    expr_list new_row = terms_columns(self, &wide->schema, width), in_force = {0};
    const expr *start = start_of(self, table, proposed), *matched = NULL;
    if (!start)
        return NULL;
    versions_valid_at(self, width + table->schema.count, start, &in_force);
    plan_node *node = write_join_on_key(self, table, rows, believed, in_force, &matched);
    if (!node || !scope_add(self, &names, &of_table, write->target.position) ||
        !write_bind_assignments(self, write, table, &names, new_row) ||
        !check_key_stays(
            self, write, table,
            (expr_list[]){new_row, proposed, terms_columns(self, &wide->schema, width)}))
        return NULL;
    node = write_filter_matched(self, write, node, &names, matched);
    if (!node)
        return NULL;
    for (uint32_t i = 0; i < width; i++)
        new_row.items[i] =
            i >= table->schema.count || is_period_source(table, table->schema.fields[i].name)
                ? proposed.items[i]
                : write_choose(self, matched, new_row.items[i], proposed.items[i]);

    expr_list identity = node_columns(self, rows);
    identity.items[table->schema.count + AT_VALID_FROM] = start;
    node = write_update(self, node, identity, new_row, NULL);
    node->update.only_new = true;
    for (uint32_t i = 0; i < table->key.count; i++)
        ARENA_PUSH(self->memory, node->update.once_by,
                   schema_find_id(&table->schema, table->key.ids[i]));
    ARENA_PUSH(self->memory, node->update.once_by, table->schema.count + AT_VALID_FROM);
    return node;
}

static plan_node *bind_insert(planner *self, const statement *insert, write_plan *result)
{
    const ast_write *write = insert->write;
    const relation *table = result->target, *wide = widened(self, table);
    VECTOR_EACH (name, write->columns)
        if (!check_not_system(self, name))
            return NULL;
    bool *given = arena_zeroed(self->memory, wide->schema.count);
    plan_node *rows = bind_proposed(self, write, wide, table->schema.count, given, result);
    if (!rows || !write_check_conflict_columns(self, write, table))
        return NULL;
    if (write->on_conflict == AST_DO_UPDATE) {
        result->on_conflict = WRITE_REPLACE;
        return bind_do_update(self, write, table, rows);
    }
    write_set_conflict(insert, given, result);
    memset(given + table->schema.count, false, wide->schema.count - table->schema.count);
    return rows;
}

static bool bind_portion(planner *self, const ast_times *written, period *portion)
{
    *portion = (period){self->given.now_us, TIME_MAX};
    if (written->kind == AST_TIMES_NOW)
        return true;
    if (!versions_range(self, "FOR PORTION OF", written, portion))
        return false;
    return !period_is_empty(*portion) || refuse(self, written->position, SQLSTATE_BAD_PARAMETER,
                                                "a portion must start before it ends");
}

/* A version's row, with as much of its period as lies in the portion. A portion from now on starts
 * at the commit, which a NULL stands for. */
static expr_list cut_to(planner *self, const relation *table, const plan_node *versions,
                        period portion, bool is_from_now)
{
    const uint32_t at = table->schema.count;
    expr_list row = first_columns(self, &versions->schema, at + AT_SYSTEM_TO, 0);
    const expr **start = &row.items[at + AT_VALID_FROM], **end = &row.items[at + AT_VALID_TO];
    const expr *from = instant_constant(self, portion.from_us);
    const expr *none = null_of(self, TYPE(TYPE_TIMESTAMPTZ));
    *start = write_choose(self, instant_call(self, ">", *start, from), *start,
                          is_from_now ? none : from);
    if (portion.to_us != TIME_MAX)
        *end = instant_call(self, "least", *end, instant_constant(self, portion.to_us));
    row.items[at + AT_SYSTEM_FROM] = none;
    return row;
}

static bool is_key(const relation *table, uint32_t at)
{
    for (uint32_t i = 0; i < table->key.count; i++)
        if (table->key.ids[i] == table->schema.fields[at].id)
            return true;
    return false;
}

static plan_node *bind_change(planner *self, const statement *change, write_plan *result)
{
    const ast_write *write = change->write;
    const relation *table = result->target;
    scope names;
    period portion;
    expr_list within = {0};
    if (!bind_portion(self, &write->portion, &portion) || !check_assignments(self, write, table))
        return NULL;
    plan_node *rows = bind_believed(self, write, table, &names);
    versions_valid_within(self, table->schema.count, portion, &within);
    rows = rows ? bind_where(self, node_filter(self, rows, within), &names, write->where) : NULL;
    if (!rows)
        return NULL;
    expr_list old_row = cut_to(self, table, rows, portion, write->portion.kind == AST_TIMES_NOW);
    expr_list new_row = {0};
    terms_append(self, &new_row, old_row);
    if (!write_bind_assignments(self, write, table, &names, new_row))
        return NULL;
    bool moves = false;
    for (uint32_t at = 0; at < table->schema.count; at++) {
        if (is_key(table, at))
            moves |= !expr_equal(old_row.items[at], new_row.items[at]);
        else
            old_row.items[at] = null_of(self, table->schema.fields[at].type);
    }
    result->deletes = change->kind == STATEMENT_DELETE;
    if (result->deletes)
        return node_project(self, rows, old_row);
    result->on_conflict = moves ? WRITE_FAIL : WRITE_REPLACE;
    return moves ? write_update(self, rows, old_row, new_row, NULL)
                 : node_project(self, rows, new_row);
}

plan_node *bind_edits(planner *self, const statement *write, write_plan *result)
{
    const bool inserts = write->kind == STATEMENT_INSERT || write->kind == STATEMENT_UPSERT;
    return inserts ? bind_insert(self, write, result) : bind_change(self, write, result);
}
