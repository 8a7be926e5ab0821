/* Syntax trees. Names are folded to lower case unless they were quoted. Every `position` is what
 * an error's would be: one past the byte offset in the statement. */
#pragma once

#include "base/type.h"

typedef struct {
    const char *name; /* NULL where it is optional and absent */
    int position;
} identifier;

typedef VECTOR(identifier) identifier_list;

typedef struct ast_expr ast_expr;
typedef struct ast_select ast_select;
typedef struct ast_from ast_from;
typedef struct ast_window ast_window;       /* see ast_over.h */
typedef struct ast_recognize ast_recognize; /* see ast_recognize.h */
typedef struct ast_order ast_order;
typedef VECTOR(ast_expr *) ast_expr_list;

typedef enum {
    AST_NULL,
    AST_BOOLEAN,   /* `text` is "true" or "false" */
    AST_NUMBER,    /* `text` as written, with a leading minus if it had one */
    AST_STRING,    /* `text`; INTERVAL '1 day' is a cast of one */
    AST_PARAMETER, /* $`number` */
    AST_COLUMN,    /* `qualifier`.`text` */
    AST_STAR,      /* `qualifier`.*, in a select list */
    AST_DEFAULT,   /* in VALUES or SET */
    AST_CALL,      /* a function that was written as one: `text`(`args`) */
    /* An operator or special syntax, under the name that expr_call() knows. The parser writes NOT
     * IN, NOT LIKE, IS NOT TRUE and the like with "not", and BETWEEN as two comparisons. */
    AST_OPERATOR,
    AST_AND, /* two or more `args` */
    AST_OR,
    AST_CASE,     /* condition, result, ..., otherwise; CASE x WHEN is written with "=" */
    AST_CAST,     /* args[0] to `type` */
    AST_SUBQUERY, /* `query`; for ANY and ALL, `args` are compared to its rows by operator `text` */
} ast_expr_kind;

typedef enum { AST_SCALAR, AST_EXISTS, AST_ANY, AST_ALL, AST_ARRAY } ast_subquery_use;

/* The `text` of (record).field, where the record is a column. */
#define FIELD_COLUMN_FORMAT "(%s).%s"

struct ast_expr {
    ast_expr_kind kind;
    int position;
    const char *text;
    const char *qualifier; /* or NULL */
    const char *label;     /* what PostgreSQL names a column of special syntax, or NULL */
    const char *field;     /* that is selected from a call or a column, or NULL */
    uint32_t number;
    sql_type type;
    ast_expr_list args;
    ast_select *query;
    ast_subquery_use use;
    /* For calls. */
    bool star, distinct;
    ast_expr *filter;
    ast_window *over;
    /* An aggregate's ORDER BY, inside the call or in WITHIN GROUP. Its values end `args` too. */
    const ast_order *order;
    uint32_t order_count;
    bool within_group;
    /* For the parser's limits: the levels below this node, and the cost of walking it. Nodes may be
     * shared, as BETWEEN shares its first operand, so a tree must not be changed in place. */
    uint32_t height;
    uint64_t weight;
};

typedef enum { FROM_RELATION, FROM_FUNCTION, FROM_SUBQUERY, FROM_JOIN } ast_from_kind;
typedef enum { AST_INNER, AST_LEFT, AST_RIGHT, AST_FULL, AST_CROSS } ast_join_kind;

typedef struct {
    identifier name;
    ast_expr *value;
} ast_assignment;

typedef VECTOR(ast_assignment) ast_assignment_list;

typedef enum {
    AST_TIMES_NOW, /* there is no clause */
    AST_TIMES_AS_OF,
    AST_TIMES_FROM_TO,
    AST_TIMES_BETWEEN, /* takes in its end */
    AST_TIMES_ALL,
} ast_times_kind;

/* What a FOR clause asks of one axis of a history. */
typedef struct {
    ast_times_kind kind;
    int position;
    ast_expr *from, *to; /* AS OF has only the first */
} ast_times;

struct ast_from {
    ast_from_kind kind;
    int position;
    /* A relation or a function. "public." is dropped and "weir." kept as part of the name. */
    const char *name;
    ast_times system_time, valid_time; /* of a relation */
    /* For a function of relations, such as TUMBLE: those arguments, or NULL. */
    ast_from *source, *second_source;
    ast_expr_list partition_by;     /* of such an argument */
    ast_expr_list args;             /* the other arguments */
    ast_assignment_list named_args; /* zone => '...' */
    ast_recognize *recognize;
    bool with_ordinality;
    ast_select *subquery;
    const char *alias;
    identifier_list column_aliases;
    /* Joins. A comma is AST_CROSS. */
    ast_join_kind join;
    ast_from *left, *right;
    ast_expr *on;
    identifier_list using_columns;
    bool natural, asof;
};

typedef struct {
    ast_expr *value;
    const char *alias;
} ast_target;

struct ast_order {
    ast_expr *value;
    bool descending, nulls_first; /* with the default for NULLs filled in */
};

typedef enum { AST_SINCE_NONE, AST_SINCE_NOW, AST_SINCE_START, AST_SINCE_TIME } ast_since;

typedef struct {
    identifier name;
    identifier_list columns;
    ast_select *query;
    size_t bytes;   /* of the query's text */
    bool may_recur; /* under WITH RECURSIVE */
} ast_with;

typedef VECTOR(ast_with) ast_with_list;

typedef enum { AST_UNION, AST_INTERSECT, AST_EXCEPT } ast_set_kind;

typedef struct {
    ast_set_kind kind;
    int position;
    bool all;
    ast_select *left, *right;
} ast_set;

struct ast_select {
    int position;
    ast_with_list with;
    ast_set *set;                 /* if this is a set operation and not SELECT */
    VECTOR(ast_expr_list) values; /* the rows, if this is VALUES and not SELECT */
    bool distinct;
    ast_expr_list distinct_on;
    VECTOR(ast_target) targets;
    ast_from *from;
    ast_expr *where;
    ast_expr_list group_by;
    ast_expr *having;
    VECTOR(ast_window *) windows;
    VECTOR(ast_order) order_by;
    ast_since since;
    ast_expr *since_time;
    bool emit_changes;
    ast_expr *limit, *offset;
};

typedef enum { AST_CONFLICT_NONE, AST_DO_NOTHING, AST_DO_UPDATE } ast_conflict;

/* INSERT, UPSERT, UPDATE, DELETE and ERASE. */
typedef struct {
    ast_with_list with;
    identifier target;
    const char *alias;
    ast_times portion;
    identifier_list columns;
    ast_select *rows; /* NULL for DEFAULT VALUES */
    ast_conflict on_conflict;
    identifier_list conflict_columns;
    ast_assignment_list assignments; /* of UPDATE or DO UPDATE */
    ast_expr *where;                 /* of UPDATE, DELETE or DO UPDATE */
    ast_select *returning;           /* has only targets; or NULL */
    bool truncates;                  /* it was written as TRUNCATE */
} ast_write;

typedef enum {
    STATEMENT_SELECT,
    STATEMENT_INSERT,
    STATEMENT_UPSERT,
    STATEMENT_UPDATE,
    STATEMENT_DELETE, /* TRUNCATE too */
    STATEMENT_ERASE,
    STATEMENT_DDL, /* whatever changes the catalog */
    STATEMENT_ADVANCE_WATERMARK,
    STATEMENT_FLUSH,
    STATEMENT_SHOW,
    STATEMENT_EXPLAIN,
    STATEMENT_COPY,
    STATEMENT_TRANSACTION,
    STATEMENT_SESSION, /* SET, DECLARE, PREPARE and the like */
    STATEMENT_CALL,    /* DO too */
} statement_kind;

typedef struct ast_ddl ast_ddl;                 /* see ast_ddl.h */
typedef struct ast_show ast_show;               /* the same */
typedef struct ast_copy ast_copy;               /* see ast_copy.h */
typedef struct ast_transaction ast_transaction; /* see ast_transaction.h */
typedef struct ast_session ast_session;         /* see ast_session.h */
typedef struct ast_step ast_step;               /* see ast_routine.h */
typedef struct statement statement;

struct statement {
    statement_kind kind;
    union {
        ast_select *select;
        ast_write *write;
        ast_ddl *ddl;
        ast_show *show;
        ast_session *session;
        ast_transaction *transaction;
        ast_copy *copy;
        struct ast_routine *call; /* has no name, and one step */
        struct {
            identifier stream;
            ast_expr *to;
        } advance;
        struct {
            bool analyze;
            statement *subject; /* a SELECT or a write; NULL for EXPLAIN view_name */
            identifier view;
        } explain;
    };
    VECTOR(statement *) supposed; /* the writes of a SELECT that starts with SUPPOSE */
    uint32_t parameter_count;     /* the greatest $n, in a whole statement */
    bool is_for_update;           /* it has FOR UPDATE or FOR SHARE somewhere */
};
