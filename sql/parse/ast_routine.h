/* Syntax trees of procedures, triggers and dataflows, and of the PL/pgSQL in them. */
#pragma once

#include "sql/parse/ast_ddl.h"

/* Qualifies the variables that users cannot name, such as these two. */
#define HIDDEN_LABEL ""
#define ROW_COUNT_VARIABLE "row_count"
#define CASE_VARIABLE "case"

typedef struct {
    const char *qualifier; /* a record, a label or the procedure; or NULL */
    identifier name;
    uint32_t parameter; /* of $n; else 0 */
} ast_variable;

typedef struct {
    VECTOR(ast_variable) variables;
    bool is_strict;
} ast_into;

typedef enum {
    DECLARED_TYPE,
    DECLARED_RECORD,
    DECLARED_ROW_TYPE,    /* relation%ROWTYPE */
    DECLARED_COLUMN_TYPE, /* relation.column%TYPE */
    DECLARED_LIKE,        /* variable%TYPE, with the variable for `column` */
} ast_declared_kind;

typedef enum { PASSED_IN = 1, PASSED_OUT = 2, PASSED_INOUT = PASSED_IN | PASSED_OUT } ast_passing;

/* A variable, a parameter, or a column of RETURNS TABLE. */
typedef struct {
    identifier name; /* absent for a parameter that is only known as $n */
    ast_declared_kind kind;
    sql_type type;
    identifier relation, column;
    ast_expr *initial;        /* or NULL */
    const char *initial_text; /* the same as it was written, for a parameter */
    bool is_constant, not_null;
    ast_passing passing;
} ast_declaration;

typedef VECTOR(ast_declaration) ast_declaration_list;
typedef VECTOR(ast_step *) ast_step_list;

typedef struct {
    ast_expr *condition; /* NULL after ELSE */
    ast_step_list body;
} ast_branch;

/* The name of an error's condition, or its SQLSTATE. */
typedef struct {
    identifier text;
    bool is_code;
} ast_condition;

typedef struct {
    VECTOR(ast_condition) conditions;
    ast_step_list body;
} ast_handler;

typedef enum { RAISE_ERRCODE, RAISE_MESSAGE, RAISE_DETAIL, RAISE_HINT, RAISE_OPTIONS } raise_option;

typedef struct {
    const char *level; /* "WARNING", "NOTICE" and so on; NULL for an exception */
    ast_condition condition;
    const char *format; /* or NULL; the step's `values` fill it */
    ast_expr *options[RAISE_OPTIONS];
    bool is_bare; /* RAISE alone, in a handler */
} ast_raise;

typedef enum { MERGE_NOTHING, MERGE_INSERT, MERGE_UPDATE, MERGE_DELETE } ast_merge_action;

typedef struct {
    int position;
    bool is_matched;
    ast_expr *condition; /* or NULL */
    ast_merge_action action;
    ast_write write; /* has only its columns and rows, or its assignments */
} ast_merge_clause;

typedef struct {
    identifier target, source;
    const char *target_alias, *source_alias; /* or NULL */
    ast_expr *on;
    VECTOR(ast_merge_clause) clauses;
} ast_merge;

/* CASE and ASSERT are written as IF, and FOREACH, GET DIAGNOSTICS and NULL as blocks. */
typedef enum {
    AST_STEP_BLOCK,
    AST_STEP_ASSIGN,    /* `into` := `values` */
    AST_STEP_SQL,       /* `sql`, perhaps with `into` */
    AST_STEP_PERFORM,   /* `sql` */
    AST_STEP_IF,        /* `values` has the subject of a CASE, if it has one */
    AST_STEP_LOOP,      /* while `condition`, if there is one */
    AST_STEP_FOR_RANGE, /* `into` goes over `values`: the first, the last and the stride */
    AST_STEP_FOR_QUERY, /* `into` goes over the rows of `sql` */
    AST_STEP_EXIT,      /* from `name`, if it has one; when `condition`, if it has one */
    AST_STEP_CONTINUE,  /* the same */
    AST_STEP_RETURN,
    AST_STEP_RETURN_NEXT,
    AST_STEP_RETURN_QUERY, /* `sql` */
    AST_STEP_RAISE,
    AST_STEP_CALL, /* `name` (`values`) */
    AST_STEP_MERGE,
} ast_step_kind;

struct ast_step {
    ast_step_kind kind;
    int position;
    int line; /* within the dollar quotes, from 1; else 0 */
    const char *label;
    identifier name;
    ast_into into;
    ast_expr_list values;
    identifier_list value_names; /* for each argument of a call; absent if it goes by position */
    ast_expr *condition;
    bool is_reversed;
    bool is_over_array; /* FOREACH, whose variable stays as it is if the array is empty */
    bool needs_handler; /* GET STACKED DIAGNOSTICS */
    statement *sql;
    ast_declaration_list declarations;
    ast_step_list body;
    VECTOR(ast_handler) handlers;
    VECTOR(ast_branch) branches;
    ast_raise raise;
    ast_merge *merge;
};

typedef enum { EACH_ROW, EACH_BATCH, EACH_SLIDE } trigger_unit;

enum { ON_INSERT = 1, ON_UPDATE = 2, ON_DELETE = 4, ON_ANY = ON_INSERT | ON_UPDATE | ON_DELETE };

/* A trigger that a dataflow lists. */
typedef struct {
    identifier name;
    uint32_t transaction; /* the number of the TRANSACTION (...) around it, from 1; or 0 */
} ast_member;

typedef struct ast_routine {
    const char *text; /* from the name on */
    ast_step *body;   /* NULL in a dataflow */

    const char *body_text; /* of a procedure, between its quotes */
    ast_declaration_list parameters;
    ast_declaration_list columns; /* of RETURNS TABLE */

    identifier source;
    trigger_unit unit;
    unsigned events;
    int events_position; /* 0 unless they are listed */
    ast_expr *condition;
    bool since_start;

    VECTOR(ast_member) members;
} ast_routine;
