#include "sql/plan/catalogs.h"

#include "sql/pg_catalog/functions.h"
#include "sql/pg_catalog/references.h"
#include "sql/pg_catalog/virtual_table.h"
#include "sql/plan/expand.h"
#include "sql/plan/history/versions.h"
#include "sql/plan/nodes.h"

/* Each use of a table has all its rows in the plan. */
#define MAX_CATALOG_CELLS 8000000

static pg_viewer viewer_of(planner *self)
{
    session_facts *facts = self->given.session;
    /* A plain view is being defined, and only its columns matter. */
    if (!facts)
        return (pg_viewer){.user = "", .database = ""};
    facts->were_consulted = true;
    pg_viewer viewer = {.user_id = self->given.user_id,
                        .user = arena_strdup(self->memory, facts->user),
                        .database = arena_strdup(self->memory, facts->database)};
    pg_setting each;
    while ((each.name = facts->list(viewer.settings.count, &each.description))) {
        each.value = facts->read(facts, each.name, self->err);
        ARENA_PUSH(self->memory, viewer.settings, each);
    }
    return viewer;
}

/* A view that keeps rows has to get the same plan each time, whatever DDL has been run since. */
static inventory *require_inventory(planner *self, const char *needed_by)
{
    if (!self->relations || (self->view && self->view->kind != RELATION_PLAIN_VIEW)) {
        error_fill(self->err, SQLSTATE_UNSUPPORTED,
                   "%s reads the catalog, which only a query or a plain view can do", needed_by);
        return NULL;
    }
    /* The plan has the catalog's rows and the client's names in it, and is not for others. */
    if (self->given.late)
        self->given.late->shape_the_plan = true;
    if (!self->inventory)
        self->inventory = inventory_take(self->relations, viewer_of(self), self->memory);
    return self->inventory;
}

bool catalogs_have_table(const planner *self, const char *name)
{
    return !expand_find(self, name) && !expand_applies(self, name) && virtual_table_find(name);
}

/* Adds the one system column that tools read, to join pg_description and pg_depend. */
static plan_node *with_table_oid(planner *self, plan_node *rows, const virtual_table *table,
                                 scope *names)
{
    const uint32_t width = rows->schema.count;
    expr_list columns = node_columns(self, rows);
    const expr *oid = expr_constant(TYPE(TYPE_OID), (value){.as_int = table->oid}, self->memory);
    ARENA_PUSH(self->memory, columns, oid);
    plan_node *node = node_project(self, rows, columns);
    for (uint32_t i = 0; i <= width; i++)
        node->schema.fields[i].name = i < width ? rows->schema.fields[i].name : "tableoid";
    *names = scope_of(self, &node->schema, table->name);
    names->columns.items[width].hidden = true;
    return node;
}

static plan_node *bind_rows(planner *self, const virtual_table *table, int position, scope *names)
{
    inventory *objects = require_inventory(self, table->name);
    if (!objects)
        return planner_failed_at(self, position);
    if (objects->cells_made > MAX_CATALOG_CELLS)
        return refuse(self, position, SQLSTATE_LIMIT,
                      "a statement can read at most %d values from the catalogs, counting each use "
                      "of a table; name %s less often",
                      MAX_CATALOG_CELLS, table->name);
    const table_rows rows = virtual_table_rows(table, objects);
    const expr_list cells = {rows.cells.items, rows.cells.count, rows.cells.capacity};
    plan_node *node =
        node_values(self, rows.fields, cells, (uint32_t)(cells.count / rows.fields.count));
    if (table->oid && !virtual_table_is_view(table))
        return with_table_oid(self, node, table, names);
    *names = scope_of(self, &node->schema, table->name);
    return node;
}

plan_node *catalogs_bind_table(planner *self, const ast_from *from, scope *names)
{
    if (from_has_times(from))
        return versions_refuse(self, from->name, from->position);
    return bind_rows(self, virtual_table_find(from->name), from->position, names);
}

plan_node *catalogs_bind_keywords(planner *self, const ast_from *call, scope *names)
{
    if (call->args.count || call->named_args.count || call->with_ordinality)
        return refuse(self, call->position, SQLSTATE_NO_FUNCTION,
                      "pg_get_keywords() takes no arguments, and has no ordinality");
    return bind_rows(self, &keywords_table, call->position, names);
}

plan_node *catalogs_bind_ancestors(planner *self, const ast_from *call, scope *names)
{
    static const virtual_table plain = {.name = "pg_partition_ancestors", .columns = "relid oid"};
    static const virtual_table numbered = {.name = "pg_partition_ancestors",
                                           .columns = "relid oid, ordinality int8"};
    return bind_rows(self, call->with_ordinality ? &numbered : &plain, call->position, names);
}

void catalogs_explain_missing(planner *self, const char *name)
{
    const char *near = virtual_table_suggest(name, self->memory);
    if (virtual_table_find(name))
        error_fill(self->err, SQLSTATE_READ_ONLY,
                   "\"%s\" is a system catalog, which can only be selected from", name);
    else if (near)
        error_fill(self->err, SQLSTATE_NO_RELATION, "relation \"%s\" does not exist%s", name,
                   planner_hint(self, near));
}

const expr *catalogs_cast(planner *self, const expr *item, sql_type type, cast_context context)
{
    if (reference_cast_applies(item->type.id, type.id)) {
        inventory *objects = require_inventory(self, "a cast between an oid and its name");
        item = objects ? reference_cast(objects, item, type.id, self->err) : NULL;
    }
    return item ? expr_cast(item, type, context, self->memory, self->err) : NULL;
}

/* The type in which values of this one are written out. */
static type_id named_type(type_id id)
{
    return type_is_object_reference(id)                 ? TYPE_TEXT
           : type_is_object_reference(type_element(id)) ? TYPE_TEXT_ARRAY
                                                        : id;
}

bool catalogs_name_values(planner *self, const expr **items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const type_id named = named_type(items[i]->type.id);
        if (named != items[i]->type.id)
            items[i] = catalogs_cast(self, items[i], TYPE(named), CAST_EXPLICIT);
        if (!items[i])
            return false;
    }
    return true;
}

/* Whether it takes arguments of any type for their text. */
static bool writes_arguments(const char *name)
{
    static const char *const writers[] = {"||",
                                          "concat",
                                          "concat_ws",
                                          "format",
                                          "quote_literal",
                                          "to_jsonb",
                                          "quote_nullable",
                                          "jsonb_build_object",
                                          "jsonb_build_array",
                                          "array_to_string"};
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (writers[i][0] == name[0] && strcmp(writers[i], name) == 0)
            return true;
    return false;
}

const expr *catalogs_call(planner *self, const char *name, const expr **args, uint32_t count)
{
    if (catalog_function_is_known(name)) {
        inventory *objects = require_inventory(self, name);
        return objects ? catalog_function_call(objects, name, args, count, self->err) : NULL;
    }
    /* Beside an array, || appends. */
    const bool appends = count == 2 && strcmp(name, "||") == 0 &&
                         (type_is_array(args[0]->type.id) || type_is_array(args[1]->type.id));
    if (writes_arguments(name) && !appends && !catalogs_name_values(self, args, count))
        return NULL;
    return expr_call(name, args, count, self->memory, self->err);
}

plan_node *catalogs_name_references(planner *self, plan_node *result)
{
    const schema *fields = &result->schema;
    bool has_reference = false;
    for (uint32_t i = 0; i < fields->count; i++)
        has_reference |= named_type(fields->fields[i].type.id) != fields->fields[i].type.id;
    if (!has_reference)
        return result;
    expr_list columns = node_columns(self, result);
    if (!catalogs_name_values(self, columns.items, columns.count))
        return NULL;
    plan_node *named = node_project(self, result, columns);
    for (uint32_t i = 0; i < fields->count; i++)
        named->schema.fields[i].name = fields->fields[i].name;
    return named;
}
