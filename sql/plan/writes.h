/* The steps that writes to a CTable with history share with the others. */
#pragma once

#include "sql/plan/bind.h"

/* Whole rows of the target. Values without a list of columns go to its first `unlisted`. Sets
 * `given` for the columns that the statement has values for. */
plan_node *write_bind_rows(planner *self, const ast_write *write, const relation *target,
                           uint32_t unlisted, bool *given);
bool write_check_conflict_columns(planner *self, const ast_write *write, const relation *target);
/* For all but DO UPDATE. `given` becomes the result's `unchanged`. */
void write_set_conflict(const statement *insert, bool *given, write_plan *result);
/* Applies SET to `row`, which starts as the old one. */
bool write_bind_assignments(planner *self, const ast_write *write, const relation *target,
                            const scope *names, expr_list row);

/* Each new row with the one that has its key and meets `terms`, if any. *matched tells whether
 * there is one. */
plan_node *write_join_on_key(planner *self, const relation *target, plan_node *rows,
                             plan_node *table, expr_list terms, const expr **matched);
/* Applies the WHERE of DO UPDATE to the rows that matched. */
plan_node *write_filter_matched(planner *self, const ast_write *write, plan_node *joined,
                                const scope *names, const expr *matched);
/* A PLAN_UPDATE. Without `is_update`, every row is one. */
plan_node *write_update(planner *self, plan_node *input, expr_list old_row, expr_list new_row,
                        const expr *is_update);
/* CASE WHEN, over arms that are known to agree in type. */
const expr *write_choose(planner *self, const expr *condition, const expr *yes, const expr *no);

/* Sets `returning` and `returned`. */
bool write_bind_returning(const planner *of_write, const ast_write *write, write_plan *result);
