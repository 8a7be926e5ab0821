/* Predicates on periods. Each is an AST_OPERATOR whose `text` is its phrase. A period is a call of
 * PERIOD, or a column reference to VALID_TIME or SYSTEM_TIME where no column has that name. */
#pragma once

#include "sql/parse/ast.h"

/* The ends of the periods in `p PREDICATE q`. */
typedef enum { P_START, P_END, Q_START, Q_END, PERIOD_ENDS } period_end;

typedef struct {
    period_end first;
    const char *symbol;
    period_end second;
} end_comparison;

/* It holds if neither period is empty, and so do its comparisons. */
typedef struct {
    const char *phrase;
    end_comparison comparisons[2]; /* the second may have no symbol */
} period_predicate;

/* NULL if there is none of that phrase. */
const period_predicate *period_predicate_find(const char *phrase);

/* `(a, b) OVERLAPS (c, d)` is the operator of this name, with those four arguments. */
#define ROWS_OVERLAP "rows overlap"

bool ast_may_be_period(const ast_expr *syntax);
