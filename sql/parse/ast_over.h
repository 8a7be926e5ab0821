/* The syntax of OVER and of the WINDOW clause. */
#pragma once

#include "sql/parse/ast.h"

#define SQLSTATE_WINDOWING "42P20"

/* In the order in which they lie in a partition. */
typedef enum {
    AST_UNBOUNDED_PRECEDING,
    AST_PRECEDING,
    AST_CURRENT_ROW,
    AST_FOLLOWING,
    AST_UNBOUNDED_FOLLOWING,
} ast_bound_kind;

typedef struct {
    ast_bound_kind kind;
    ast_expr *offset; /* for AST_PRECEDING and AST_FOLLOWING */
} ast_bound;

struct ast_window {
    int position;
    identifier name; /* that a WINDOW clause gives it */
    identifier base; /* the window that it builds on */
    bool is_bare;    /* OVER name, without parentheses */
    ast_expr_list partition_by;
    VECTOR(ast_order) order_by;
    bool has_frame; /* if not, the members below hold the default */
    bool counts_rows;
    ast_bound start, end;
};
