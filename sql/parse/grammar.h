/* What the parts of the parser share.
 *
 * The first error is kept, and from then on the input seems to have ended. So rules need not check
 * each step: every loop stops, and every rule still returns a node, which is thrown away.
 *
 * A phrase is one or more tokens, in lower case with a space between them: "order by", "with (". */
#pragma once

#include "sql/parse/ast_routine.h"
#include "sql/parse/ast_transaction.h"
#include "sql/parse/lexer.h"

typedef struct {
    slice source;
    token current;
    size_t previous_end;
    arena *memory;
    error *err;
    bool failed;
    int max_nesting;
    int nesting;
    int joins;
    uint32_t parameter_count;
    uint64_t repeated_weight; /* what sharing operands adds to a walk of the tree */
    bool is_for_update;
    int exists_position;  /* of the query in the latest EXISTS, which needs no select list */
    int perform_position; /* of the PERFORM that stands for SELECT */
    size_t body_start;    /* of the PL/pgSQL that is being read; or 0 */
    size_t counted_to;    /* the place in it that is on `line` */
    int line;
    ast_into *into; /* where the statement at hand may have INTO; or NULL */
} parser;

void parser_advance(parser *self);
/* For when the error has been filled. */
void parser_stop(parser *self);
int parser_position(const parser *self);
/* The token after the current one. One that is malformed looks like the end. */
token parser_peek(const parser *self);

bool parser_at(const parser *self, const char *phrase);
bool parser_accept(parser *self, const char *phrase);
void parser_expect(parser *self, const char *phrase);

PRINTF_LIKE(4)
void parser_fail(parser *self, int position, const char *code, const char *format, ...);
/* A syntax error at the current token. */
void parser_expected(parser *self, const char *what);
/* `remedy` may be NULL. */
void parser_unsupported(parser *self, const char *feature, const char *remedy);

/* Syntax that is valid elsewhere and not built here. A list ends with a row of zeros. */
typedef struct {
    const char *phrase;
    const char *feature; /* NULL if the phrase names it */
    const char *remedy;
} refusal;

void parser_refuse(parser *self, const refusal *list);

/* Every cycle of rules passes between these two. The first fails at the nesting limit. */
bool parser_descend(parser *self);
void parser_ascend(parser *self);

/* Whether the current token is a quoted name, or a word that is not reserved. */
bool parser_at_name(const parser *self);
/* `what` is for the error: "a column name". */
identifier parse_name(parser *self, const char *what);
/* Where even a reserved word is a name, as after AS or a dot. */
identifier parse_label(parser *self, const char *what);
identifier parse_relation_name(parser *self);
/* (a, b, c) */
identifier_list parse_column_names(parser *self);
/* [AS] name, or NULL. */
const char *parse_alias(parser *self);

/* How tightly operators bind, loosest first. */
typedef enum {
    BINDS_NOT_AT_ALL,
    BINDS_OR,
    BINDS_AND,
    BINDS_NOT,
    BINDS_IS,
    BINDS_COMPARISON,
    BINDS_LIKE, /* BETWEEN and IN too */
    BINDS_OTHER,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_POWER,
    BINDS_ZONE,
    BINDS_SIGN,
    BINDS_CAST,
} precedence;

ast_expr *parse_expression(parser *self);
/* An expression that stops at any operator which does not bind more tightly than `floor`. */
ast_expr *parse_operand(parser *self, precedence floor);
ast_expr *parse_primary(parser *self);
ast_expr *parse_expression_or_default(parser *self);
ast_expr_list parse_expression_list(parser *self);
/* Whether a query starts here, where an expression also may. */
bool parser_at_subquery(const parser *self);
/* These start after the opening parenthesis. `symbol` and `tested` are for ANY and ALL. */
ast_expr *parse_subquery(parser *self, int position, ast_subquery_use use, const char *symbol,
                         ast_expr *tested);
ast_expr *parse_exists(parser *self, int position);
/* These start after ARRAY, after the bracket, and after the dot. */
ast_expr *parse_array(parser *self, int position);
ast_expr *parse_subscript(parser *self, int position, ast_expr *array);
ast_expr *parse_field(parser *self, ast_expr *record);
/* The rest of (a, b), with the comparison or IN that takes it. OVERLAPS is left to the caller. */
ast_expr *parse_row(parser *self, int position, ast_expr *first);
/* ANY (...) or ALL (...) after an operator, whose result the caller may negate; or NULL. */
ast_expr *parse_quantified(parser *self, int position, const char *symbol, bool negated,
                           ast_expr *tested);
/* The predicate on periods that stands here after `left`, or NULL; and what follows that phrase. */
const char *parser_period_phrase(const parser *self, const ast_expr *left);
ast_expr *parse_period_predicate(parser *self, int position, const char *phrase, ast_expr *left);
/* Takes `pg_catalog.`, quoted or not, if it stands here. */
bool parser_accept_catalog(parser *self);
sql_type parse_type(parser *self);
/* Reads a type, and casts the operand to it. */
ast_expr *parse_cast_of(parser *self, int position, ast_expr *operand);
/* Rounds a time to the digits in parentheses, if those stand here. */
ast_expr *parse_time_precision(parser *self, ast_expr *time);
/* Whether a type's name starts here and a string follows it, as in DATE '2025-01-01'. */
bool parser_at_typed_literal(const parser *self);
ast_expr *parse_typed_literal(parser *self);

ast_expr *node_new(parser *self, ast_expr_kind kind, int position, const char *text);
/* Appends an argument, within the limit on height. */
void node_add(parser *self, ast_expr *parent, ast_expr *argument);
/* Notes one more use of a node, within the limit on the cost of a walk, and returns it. */
ast_expr *node_share(parser *self, ast_expr *shared);
/* `second` may be NULL. */
ast_expr *node_operator(parser *self, int position, const char *name, ast_expr *first,
                        ast_expr *second);
ast_expr *node_cast(parser *self, int position, ast_expr *operand, sql_type type);

/* If the operand is ARRAY[...] and the type an array's, the same with each element cast. */
ast_expr *node_typed_array(parser *self, ast_expr *operand, sql_type type);
/* The name that a column of this expression has, unless that is a subquery's; or NULL. */
const char *node_name(const ast_expr *node);

bool parser_at_query(const parser *self);
/* The same just after an opening parenthesis, where ((SELECT 1) UNION ...) is a query too. */
bool parser_at_whole_query(const parser *self);
ast_select *parse_query(parser *self);
/* Empty unless WITH stands here. */
ast_with_list parse_with(parser *self);
/* A query whose WITH, if any, has been read. */
ast_select *parse_query_after(parser *self, ast_with_list with);
/* What follows SELECT or RETURNING. */
void parse_targets(parser *self, ast_select *query);
ast_order parse_order_key(parser *self);
/* Each reads its clause if that starts here. */
void parse_over(parser *self, ast_expr *call);
void parse_window_clause(parser *self, ast_select *query);
void parse_time_clauses(parser *self, ast_from *item);
void parse_portion(parser *self, ast_write *write);
ast_from *parse_from(parser *self);
/* `source` itself, unless MATCH_RECOGNIZE stands here. */
ast_from *parse_match_recognize(parser *self, ast_from *source);

/* Each starts after the statement's first word or words. */
ast_write *parse_insert(parser *self, bool is_upsert);
ast_write *parse_update(parser *self);
ast_write *parse_delete(parser *self);
ast_write *parse_erase(parser *self);
ast_write *parse_truncate(parser *self);
ast_ddl *parse_create(parser *self);
ast_ddl *parse_drop(parser *self);
void parse_alter(parser *self, statement *out);
/* NULL, with nothing read, if what follows SHOW is not of the catalog. */
ast_show *parse_show(parser *self);
ast_copy *parse_copy(parser *self);

/* A query or a write. False if none starts here. */
bool parse_planned(parser *self, statement *out);
/* A query, perhaps after SUPPOSE, or a write. False if none starts here. */
bool parse_plannable(parser *self, statement *out);
/* NULL if no statement about the session starts here. */
ast_session *parse_session(parser *self);
/* What follows SHOW, as the name of a setting. */
ast_session *parse_show_setting(parser *self);
/* False if no statement about users or their rights starts here. */
bool parse_users(parser *self, statement *out);
/* The same for those about where partitions run. */
bool parse_placement(parser *self, statement *out);
/* False if no statement that controls a transaction starts here. */
bool parse_transaction(parser *self, statement *out);
/* ISOLATION LEVEL ..., READ ONLY and their like, as many as stand here. */
transaction_modes parse_transaction_modes(parser *self);

/* (name = setting, ...), or only the names. */
ast_option_list parse_options(parser *self, bool with_settings);
/* [SINCE START | SINCE NOW] */
bool parse_since_now(parser *self);
identifier parse_address(parser *self);
/* These start at the name; a mirror after FROM SOURCE. */
void parse_create_source(parser *self, ast_ddl *ddl);
void parse_create_mirror(parser *self, ast_ddl *ddl);
void parse_create_sink(parser *self, ast_ddl *ddl);
/* These start at the name too. */
void parse_create_routine(parser *self, ast_ddl *ddl);
void parse_window_extent(parser *self, ast_ddl *ddl);
/* What may follow a routine's name in DROP. */
void parse_dropped_routine(parser *self, ast_object object);
/* False unless CALL or DO starts here. */
bool parse_invocation(parser *self, statement *out);

/* PL/pgSQL. */
ast_step *step_new(parser *self, ast_step_kind kind, int position);
/* A block in dollar quotes. */
ast_step *parse_body(parser *self);
ast_step_list parse_steps(parser *self);
/* From DECLARE or BEGIN. */
void parse_block(parser *self, ast_step *block);
/* After the name of a variable or a parameter. */
void parse_declared_type(parser *self, ast_declaration *declared);
/* Takes INTO, if it stands here and the statement may have one. */
void parse_into(parser *self);
/* These start after their first word. */
void parse_call_step(parser *self, ast_step *step);
void parse_raise(parser *self, ast_step *step);
void parse_assert(parser *self, ast_step *step);
ast_merge *parse_merge(parser *self);
/* a = 1, b = 2 */
void parse_assignments(parser *self, ast_write *write);
