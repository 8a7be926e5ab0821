/* What the interpreter's files share: variables, and the SQL of one step. */
#pragma once

#include "agent/procedures/interpreter.h"

/* execution.c */

/* Memory for a step, which lasts until interpreter_leave(). */
arena *interpreter_enter(interpreter *self);

static inline void interpreter_leave(interpreter *self)
{
    self->depth--;
}

/* Runs a query or a write. `rows` are those that it gives; it may stop at `enough`. */
typedef struct {
    uint64_t count;
    batch_list rows;
} sql_outcome;

bool execute_sql(interpreter *self, routine *owner, routine_sql *sql, uint64_t enough,
                 arena *memory, sql_outcome *outcome);
/* The values of some expressions for one row, which may borrow from it and from the variables.
 * NULL after an error. */
value *evaluate_row(interpreter *self, const expr_list *list, const batch *rows, uint32_t row,
                    arena *memory);
/* The same for the statement of an expression, which may give no row, but not two. */
value *evaluate_sql(interpreter *self, routine *owner, routine_sql *sql, arena *memory);
/* An expression for each of the fields, over all the rows. NULL after an error. */
batch *evaluate_rows(interpreter *self, const expr_list *list, const schema *fields,
                     const batch *rows, arena *memory);

bool assign(interpreter *self, routine *owner, uint32_t variable, const value *item);
/* All at once, so that they may swap. With NULL for `items`, they become NULL. */
bool assign_all(interpreter *self, routine *owner, const variable_list *targets, value *items,
                arena *memory);

/* raising.c */

/* Fills the error and is false, unless the level is lower. */
bool raise_message(interpreter *self, routine *owner, const step *raising, arena *memory);
/* The handler for the error at hand, or NULL. */
const handler *find_handler(const interpreter *self, const step *block);
