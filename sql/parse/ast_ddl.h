/* Syntax trees of the statements that change or show the catalog. */
#pragma once

#include "sql/parse/ast.h"

/* The word by which a statement calls its subject. */
typedef enum {
    OBJECT_STREAM,
    OBJECT_CTABLE, /* or TABLE */
    OBJECT_VIEW,   /* a view of any kind */
    OBJECT_MATERIALIZED_VIEW,
    OBJECT_INDEX,
    OBJECT_SOURCE,
    OBJECT_SINK,
    OBJECT_WINDOW,
    OBJECT_PROCEDURE,
    OBJECT_TRIGGER,
    OBJECT_DATAFLOW,
} ast_object;

typedef struct {
    identifier name;
    sql_type type;
    bool not_null;
    ast_expr *default_value; /* or NULL */
} ast_column;

typedef struct {
    identifier name;
    identifier setting; /* as text, however it was written; absent in RESET */
} ast_option;

typedef VECTOR(ast_option) ast_option_list;

typedef enum {
    ALTER_ADD_COLUMN,
    ALTER_DROP_COLUMN,
    ALTER_RENAME_COLUMN,
    ALTER_RENAME,
    ALTER_OPTIONS,
    ALTER_CONNECTION,
    ALTER_RESYNC,
} ast_alter_kind;

typedef struct {
    ast_alter_kind kind;
    bool conditional;  /* IF [NOT] EXISTS */
    ast_column column; /* only its name, unless it is added */
    identifier new_name;
    ast_option_list options;
    identifier address;
} ast_alter;

/* Of a source, a mirror or a sink. What it does not have is absent. */
typedef struct {
    identifier from; /* a mirror's source, or a sink's input */
    identifier system, address, schema, table;
} ast_outside;

typedef struct {
    identifier condition; /* as it was written; absent after ELSE */
    identifier output;
} ast_route;

/* Each is NULL where it is not written. */
typedef struct {
    ast_expr *every, *origin, *zone;
} ast_rhythm;

/* ROWS or RANGE, of a procedure's window. */
typedef struct {
    bool is_by_time;
    ast_expr *size, *slide; /* the second may be NULL */
    identifier time_column;
} ast_extent;

/* Where a part of a query that was put together starts, there and in the statement. */
typedef struct {
    int query_position, position;
} ast_piece;

typedef enum {
    DDL_CREATE,
    DDL_CREATE_VIEW,
    DDL_CREATE_INDEX,
    DDL_CREATE_ROUTER,
    DDL_CREATE_SOURCE,
    DDL_CREATE_MIRROR,
    DDL_CREATE_SINK,
    DDL_CREATE_WINDOW,
    DDL_CREATE_ROUTINE,
    DDL_DROP,
    DDL_ALTER,
    DDL_USERS,
    DDL_PLACEMENT,
} ast_ddl_kind;

struct ast_ddl {
    ast_ddl_kind kind;
    ast_object object;
    bool conditional; /* IF [NOT] EXISTS */
    identifier name;  /* of the relation; for DDL_CREATE_INDEX, the one that is indexed */

    VECTOR(ast_column) columns;
    identifier_list key;
    ast_option_list options;
    identifier watermark_column;
    ast_expr *watermark;
    ast_rhythm rhythm;

    identifier query;             /* a view's, as it was written */
    identifier_list column_names; /* of a view or an index */
    identifier index_name;

    VECTOR(ast_piece) pieces; /* of `query`, unless it stands whole in the statement */
    bool or_replace;

    VECTOR(ast_route) routes; /* of a router, whose FROM clause is `query` */
    bool since_now;

    ast_outside outside;

    ast_extent extent;
    struct ast_routine *routine; /* see ast_routine.h */

    identifier_list dropped;
    bool cascade, force;

    VECTOR(ast_alter) actions;

    struct ast_users *users;         /* see ast_users.h */
    struct ast_placement *placement; /* see ast_placement.h */
};

typedef enum {
    SHOW_STREAMS,
    SHOW_CTABLES,
    SHOW_VIEWS,
    SHOW_SOURCES,
    SHOW_SINKS,
    SHOW_WINDOWS,
    SHOW_PROCEDURES,
    SHOW_TRIGGERS,
    SHOW_DATAFLOWS,
    SHOW_INDEXES,
    SHOW_AGENTS,
    SHOW_USERS,
    SHOW_GRANTS,
    SHOW_COLUMNS,
    SHOW_CREATE,
} ast_show_kind;

struct ast_show {
    ast_show_kind kind;
    identifier name;   /* for SHOW_COLUMNS and SHOW_CREATE; optional for INDEXES and GRANTS */
    ast_object object; /* the word before the name, which tells a routine from a relation */
    bool has_object;
};
