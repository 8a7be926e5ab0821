/* Binds what reads pg_catalog and information_schema. A table of theirs becomes the rows that it
 * has when the statement is planned, so no operator knows of them. */
#pragma once

#include "sql/plan/scope.h"

/* Whether the name means one of their tables here: a relation or a WITH query of that name hides
 * it.
 */
bool catalogs_have_table(const planner *self, const char *name);
plan_node *catalogs_bind_table(planner *self, const ast_from *from, scope *names);
/* pg_get_keywords(). */
plan_node *catalogs_bind_keywords(planner *self, const ast_from *call, scope *names);
/* pg_partition_ancestors(), which psql asks of a table that has triggers. It gives no rows. */
plan_node *catalogs_bind_ancestors(planner *self, const ast_from *call, scope *names);
/* For a name that no relation has. If it is or is near one of their tables, fills the error. */
void catalogs_explain_missing(planner *self, const char *name);

/* expr_call(), which also knows the catalogs' functions and the names of oids. */
const expr *catalogs_call(planner *self, const char *name, const expr **args, uint32_t count);
/* expr_cast(), which also knows the names of oids. */
const expr *catalogs_cast(planner *self, const expr *item, sql_type type, cast_context context);
/* Puts the text of each regclass and the like in its place. */
bool catalogs_name_values(planner *self, const expr **items, size_t count);
/* The same for a query's result, whose reader has no catalog. */
plan_node *catalogs_name_references(planner *self, plan_node *result);
