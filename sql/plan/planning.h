/* What the stages of planning share. Private to this folder.
 *
 * Binding (bind.h) turns syntax into a plain tree of plan nodes: scans give every column, and a
 * join has only a condition and gives all the columns of both sides. The passes (passes.h) then
 * rewrite that tree into one that the operators can run. */
#pragma once

#include "sql/plan/planner.h"

#define SQLSTATE_BAD_LIMIT "2201W"
#define SQLSTATE_BAD_OFFSET "2201X"
#define SQLSTATE_NO_PARAMETER "42P02"
#define SQLSTATE_BAD_COLUMN_REFERENCE "42P10"
#define SQLSTATE_TOO_MANY_COLUMNS "54011"

/* A set of the items of one FROM clause fits in a word. */
#define MAX_FROM_ITEMS 64
/* How many windows of a HOP one row may fall in. */
#define MAX_WINDOWS_PER_ROW 10000

typedef enum {
    RUN_ONCE,    /* finite */
    RUN_INSERTS, /* continuous, and may only append */
    RUN_CHANGES, /* continuous, and may update and delete */
} run_mode;

typedef struct {
    plan_input input;
    int position;
    bool follows_clock; /* a timeline's versions are chosen by the time of day */
} source;

typedef struct subquery_set subquery_set;
typedef struct with_entry with_entry;
typedef VECTOR(const relation *) relation_list;

/* What the names in FROM mean at some place in a statement; see expand.h. */
typedef struct {
    const with_entry *with;     /* the innermost */
    const relation *view;       /* the plain view whose text this is, or NULL */
    struct enclosure *subquery; /* the innermost in an expression that holds this text, or NULL */
    bool as_retained;
    int depth; /* how many names are being expanded */
} naming;

struct planner {
    arena *memory;
    error *err;
    const catalog *relations;
    parameters given;
    const relation *view;     /* the one being planned, or NULL */
    const relation *target;   /* of a write, or NULL */
    const ast_from *followed; /* see rhythm_followed() */
    run_mode mode;            /* known once the statement is bound */
    period interval;          /* that a RHYTHM view is planned for; else empty */

    /* What is read, in the order written. Scans and look-ups point here until the plan is done. */
    VECTOR(source) sources;
    VECTOR(source) watermarks; /* by slot number */

    naming names;
    relation_list named;       /* by the statement's own text */
    relation_list plain_views; /* all that were expanded */
    size_t expansions, expanded_bytes;
    int query_depth;

    subquery_set *subqueries; /* those in expressions; NULL until there is one */

    struct inventory *inventory; /* NULL until the statement reads pg_catalog; see catalogs.h */

    const expr *since_time; /* the constant of SINCE '...', or NULL */
    int volatile_position;  /* of the first call such as now() */
};

static inline void *planner_failed_at(planner *self, int position)
{
    self->err->position = position;
    return NULL;
}

/* Fills the error, and is NULL or false: `return refuse(self, position, code, format, ...)`. */
#define refuse(self, position, ...)                                                                \
    (error_fill((self)->err, __VA_ARGS__), planner_failed_at(self, position))

/* Runs the passes over a bound tree. `mode` is set. */
plan *planner_finish(planner *self, plan_node *root);
/* Makes a plan of a finished tree, whose scans and look-ups then point to its inputs. */
plan *planner_collect(planner *self, plan_node *root);
/* The first source that is read in that way, or NULL. */
const source *planner_find_source(const planner *self, input_mode mode);
/* Words to end a message with: empty if `name` is NULL. */
const char *planner_hint(planner *self, const char *name);
