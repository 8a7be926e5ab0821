/* SQL text to syntax trees, by recursive descent. */
#pragma once

#include "sql/parse/ast.h"

/* The size of the first statement in `text`, its semicolon included, or 0 if no semicolon ends one.
 * It only looks at quotes, comments and the parentheses of SUPPOSE, so it also splits text that
 * does not parse. */
size_t sql_statement_size(slice text);
/* Whether there is nothing but space, comments and semicolons. */
bool sql_is_blank(slice text);

/* Whether the text seems to have a connection string with a password, and so is not to be quoted.
 */
bool sql_may_hold_password(slice text);

/* Parses exactly one statement, with or without its semicolon. The tree lives in `memory`. No tree
 * is deeper than a small multiple of `max_nesting`, so that it is safe to walk by recursion. */
statement *sql_parse(slice text, int max_nesting, arena *memory, error *err);

/* Parses the name of a type, with any modifiers. */
bool sql_parse_type(slice text, arena *memory, sql_type *out, error *err);

/* Appends a name, in quotes if it needs them, or a string literal. */
void sql_quote_name(const char *name, buffer *out);
void sql_quote_literal(slice text, buffer *out);
