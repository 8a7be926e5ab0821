/* Syntax trees of the statements that work on a session: its settings, cursors and prepared
 * statements. */
#pragma once

#include "sql/parse/ast_transaction.h"

typedef enum {
    COMMAND_SET,
    COMMAND_RESET,
    COMMAND_SHOW,
    COMMAND_DISCARD_ALL,
    COMMAND_NOTHING, /* it would let go of something that no session has, as UNLISTEN would */
    COMMAND_DECLARE,
    COMMAND_FETCH,
    COMMAND_MOVE,
    COMMAND_CLOSE,
    COMMAND_PREPARE,
    COMMAND_EXECUTE,
    COMMAND_DEALLOCATE,
} ast_command;

typedef struct {
    identifier name;
    const char *value; /* a list has ", " between its items; NULL for DEFAULT */
} ast_setting;

#define FETCH_ALL INT64_MAX

struct ast_session {
    ast_command command;
    const char *tag; /* PostgreSQL's name for it: "DECLARE CURSOR" */
    identifier name; /* of a setting, a cursor or a prepared statement; absent for ALL */

    VECTOR(ast_setting) settings; /* of SET */
    bool is_local;

    statement *inner; /* of DECLARE and PREPARE */
    bool is_binary, is_held;
    int64_t rows; /* of FETCH and MOVE */

    VECTOR(sql_type) types;  /* of PREPARE */
    ast_expr_list arguments; /* of EXECUTE */
};

/* As settings have it: "read committed". */
const char *isolation_level_name(isolation_level level);

/* What a DECLARE, a PREPARE or a COPY TO runs; NULL for any other statement. */
const statement *statement_inner(const statement *outer);
