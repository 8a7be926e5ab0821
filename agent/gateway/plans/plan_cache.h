/* The plans of statements that come again and again, by their text and their parameters' types.
 * All of an agent's clients share them, however they connect.
 *
 * A statement is kept from the second time that it is seen, with a plan that reads its parameters
 * when it runs. That plan is used only if it has the operators of one that is made for the values.
 * Where it has not, as with `LIMIT $1` or `IN ($1, $2)`, each run is planned, but is not parsed.
 * Any change to the catalog empties the cache. */
#pragma once

#include "sql/plan/planner.h"

#define MAX_CACHED_STATEMENTS 256
/* Of one statement: its text, and its tree and plan. */
#define MAX_CACHED_TEXT_BYTES (8 << 10)
#define MAX_CACHED_PLAN_BYTES (128 << 10)

typedef struct plan_cache plan_cache;
typedef struct plan_loan plan_loan;

plan_cache *plan_cache_new(int max_nesting);
/* What is lent lasts until it is given back. */
void plan_cache_destroy(plan_cache **self);

typedef struct {
    const statement *tree; /* NULL if the statement is not kept */
    /* One of these, unless it has to be planned for this run. */
    const plan *query;
    const write_plan *write;
    plan_loan *loan; /* or NULL */
} cached_statement;

/* Lends a statement for one run, until `borrower` is reset or destroyed. The parameters' values
 * must last as long. A plan serves one run at a time. */
cached_statement plan_cache_borrow(plan_cache *self, slice sql, const catalog *relations,
                                   parameters given, arena *borrower);

/* Lets the plan serve another run, while this one waits. It can still be read, and not run. */
void plan_loan_end(plan_loan *self);

/* Calls `use` with the statement's plan, if that is kept already and is a point look-up
 * (point_lookup.h). Returns its result, or NULL. */
typedef const batch *lookup_user(const plan *lookup, void *context);
const batch *plan_cache_with_lookup(plan_cache *self, slice sql, const catalog *relations,
                                    parameters given, lookup_user *use, void *context);
