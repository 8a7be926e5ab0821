/* The syntax of MATCH_RECOGNIZE. It stands in FROM as a function of that name, whose source is the
 * relation before it. */
#pragma once

#include "sql/parse/ast.h"

/* As the upper bound of a quantifier. */
#define PATTERN_UNBOUNDED UINT32_MAX

typedef enum {
    PATTERN_VARIABLE,
    PATTERN_SEQUENCE,
    PATTERN_CHOICE, /* the first of `parts` is preferred */
    PATTERN_REPEAT, /* parts[0], from `least` to `most` times */
} ast_pattern_kind;

typedef struct ast_pattern ast_pattern;

struct ast_pattern {
    ast_pattern_kind kind;
    int position;
    const char *variable;
    VECTOR(ast_pattern *) parts;
    uint32_t least, most;
    bool reluctant;
};

typedef enum { SKIP_PAST_LAST_ROW, SKIP_TO_NEXT_ROW, SKIP_TO_FIRST, SKIP_TO_LAST } match_skip;

typedef struct {
    identifier name;
    identifier_list members;
} ast_subset;

struct ast_recognize {
    ast_expr_list partition_by;
    VECTOR(ast_order) order_by;
    ast_assignment_list measures;
    match_skip skip;
    identifier skip_to;
    ast_pattern *pattern;
    ast_expr *within; /* or NULL */
    VECTOR(ast_subset) subsets;
    ast_assignment_list definitions;
};
