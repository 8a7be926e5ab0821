/* The names that a FROM clause gives to the columns of its node. */
#pragma once

#include "sql/plan/planning.h"

typedef struct sleeping_versions sleeping_versions;

typedef struct {
    const char *range; /* the relation's name or alias; NULL for a column that USING made */
    const char *name;
    const expr *value;         /* over the node's columns */
    bool hidden;               /* left out of `*` */
    bool merged;               /* USING replaced it, so it is only found through its range */
    sleeping_versions *asleep; /* for a period column of a history; see versions_wake() */
} scope_column;

/* Rows that agree in the `keys` columns agree in `count` columns from `first`. */
typedef struct {
    VECTOR(uint32_t) keys;
    uint32_t first, count;
} dependency;

typedef struct {
    VECTOR(scope_column) columns;
    VECTOR(const char *) ranges;
    VECTOR(dependency) dependencies;
    uint32_t items; /* how many relations and subqueries are joined in it */
} scope;

extern const scope scope_empty;

/* Every field, under one range. */
scope scope_of(planner *self, const schema *fields, const char *range);
/* The same names, for a node whose columns lie `by` further on. */
scope scope_shift(planner *self, const scope *names, uint32_t by);
/* Appends `more`. Fails if the two have a range in common. */
bool scope_add(planner *self, scope *names, const scope *more, int position);
/* Applies `AS alias (columns)`. */
bool scope_rename(planner *self, scope *names, const char *alias, identifier_list columns);

/* Whether a name without a qualifier would find any column. */
bool scope_has(const scope *names, const char *name);
/* Whether `range`.`name` is for this scope to resolve, and not for that of an outer query. */
bool scope_claims(const scope *names, const char *range, const char *name);
/* The one column that `range`.`name` means. `range` may be NULL. */
scope_column *scope_resolve(planner *self, const scope *names, const char *range, const char *name,
                            int position);
/* Fails unless the range is NULL or in the scope. */
bool scope_check_range(planner *self, const scope *names, const char *range, int position);
/* Whether `range`.* gives that column. */
bool scope_star_gives(const scope_column *candidate, const char *range);
/* The range that a relation has without an alias: its name, less any schema. */
const char *scope_range_of(const char *relation_name);
