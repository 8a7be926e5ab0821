/* Takes bound expressions apart and moves them between nodes. A term is one of the conditions that
 * an AND joins. */
#pragma once

#include "sql/plan/planning.h"

/* Appends the terms of a condition, which may be NULL, leaving out those that are plainly true. */
void terms_split(planner *self, const expr *condition, expr_list *terms);
expr_list terms_of(planner *self, const expr *condition);
/* Their AND, or NULL if there are none. */
const expr *terms_join(planner *self, expr_list terms);

/* An expression for each field, reading the columns from `first` on. */
expr_list terms_columns(planner *self, const schema *fields, uint32_t first);
void terms_append(planner *self, expr_list *list, expr_list more);
/* expr_substitute() for each. */
expr_list terms_substitute(planner *self, expr_list terms, const expr *const *columns);
/* The same for one, where a NULL among `columns` leaves that column as it is. */
const expr *term_replace(planner *self, const expr *term, const expr *const *columns);
/* A copy whose column numbers are `by` higher. NULL gives NULL. */
const expr *term_shift(planner *self, const expr *term, int64_t by);
/* A copy of the top node alone, whose `args` may be replaced by others of the same types. */
expr *term_copy(planner *self, const expr *term);

/* Whether it reads any column from `first` up to, and without, `end`. */
bool term_reads(const expr *term, uint32_t first, uint32_t end);
/* A part of it that is that column, or NULL. */
const expr *term_find_column(const expr *term, uint32_t index);
/* The column that it is, under any casts that keep every value as it lies; or -1. */
int term_column(const expr *term);
/* Whether it is `a = b`, where the two are equal just when they are equal as keys of a hash table,
 * and gives the same answer every time. */
bool term_is_key_equality(const expr *term);
/* What one such term of a condition, which may be NULL, equates that column with, reading only the
 * columns before `end`; or NULL. */
const expr *term_equated(const expr *condition, int column_at, uint32_t end);
/* Whether it is `x IN (...)` with only constants in the list. */
bool term_is_in_constants(const expr *term);
