/* Reads of a CTable with history. What FOR VALID_TIME asks for becomes an ordinary filter over a
 * scan of the timeline. Later, filters decide how little of the history is read (bounds.h). */
#pragma once

#include "sql/plan/bind.h"

/* The period columns that end the rows of such a FROM item, in their order. */
enum { AT_VALID_FROM, AT_VALID_TO, AT_SYSTEM_FROM, AT_SYSTEM_TO, PERIOD_COLUMNS };

const relation *versions_timeline(const planner *self, const relation *table);

bool from_has_times(const ast_from *from);
/* Refuses a FOR clause on what has no history. Returns NULL. */
plan_node *versions_refuse(planner *self, const char *name, int position);
/* The table's columns, and then the hidden ones of the periods. Without a FOR clause the node reads
 * only the table, until versions_wake() is called. */
plan_node *bind_versions(planner *self, const ast_from *from, const relation *table, scope *names);
/* One of the period columns has been named, so the item reads the timeline after all. */
void versions_wake(planner *self, sleeping_versions *item);

/* Whether the right side of a join has a FOR VALID_TIME that reads the left. */
bool versions_read_left(const ast_from *right, const scope *left);
/* Binds that right side, and adds what its clause asks to the join's terms. `names` are not yet
 * shifted past the left node. */
plan_node *bind_versions_beside(planner *self, const ast_from *join, const plan_node *left,
                                const scope *left_names, scope *names, expr_list *terms);

/* For a version whose _valid_from is column `at` and whose _valid_to is the next: adds the terms
 * that hold if it is valid at the instant, or somewhere between the two. Those are not NULL. */
void versions_valid_at(planner *self, uint32_t at, const expr *instant, expr_list *terms);
void versions_valid_within(planner *self, uint32_t at, period range, expr_list *terms);
/* The range of FROM ... TO, whose ends are constants. NULL is an open end. */
bool versions_range(planner *self, const char *clause_name, const ast_times *times, period *out);

/* Refuses the reads of a history that a continuous plan cannot keep up to date. */
bool versions_check_continuous(planner *self);

const expr *instant_constant(planner *self, int64_t time_us);
/* A call that is known to resolve. */
const expr *instant_call(planner *self, const char *name, const expr *a, const expr *b);
