/* Names in FROM that stand for a query: those of WITH, and plain views. Each use binds the query
 * afresh, so the rest of the planner sees only a subquery. */
#pragma once

#include "sql/plan/scope.h"

/* A view's text has passed the limit that was set when it was created, whatever that is now. */
#define VIEW_MAX_NESTING 100000

/* Brings the names into scope, until the caller puts `self->names.with` back. */
void expand_declare(planner *self, ast_with_list queries);
/* Whether a WITH in scope has that name, or a plain view. */
bool expand_applies(const planner *self, const char *name);
/* The rows of such a name. With `as_retained`, every stream in it is read as by retained(). */
plan_node *expand_name(planner *self, const ast_from *from, bool as_retained, scope *names);
/* The recursive query being bound whose UNION this is, or NULL. */
struct recursion *expand_recursion(const planner *self, const ast_set *set);
/* The rows of a plain view's query. Positions count within its text. */
plan_node *expand_view(planner *self, const relation *view);

/* The relation that a name means here. Within a plain view, that is the one which had the name when
 * the view was made. NULL if there is none. */
const relation *expand_find(const planner *self, const char *name);
/* Records that the text at hand names the relation. */
void expand_note(planner *self, const relation *target);
/* That, and within a plain view gives the scope of a scan the range and the columns of that time.
 */
void expand_restore_names(planner *self, const relation *target, scope *names);
