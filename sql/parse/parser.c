#include "sql/parse/parser.h"

#include <ctype.h>
#include <limits.h>
#include <strings.h>

#include "sql/parse/grammar.h"

static const refusal refused_statements[] = {
    {"merge", "a MERGE that runs once",
     "use UPSERT or INSERT ... ON CONFLICT, or follow a stream with CREATE TRIGGER name AS MERGE"},
    {"refresh", NULL, "views keep themselves up to date"},
    {"listen", NULL, "subscribe to a stream"},
    {"notify", NULL, "insert into a stream"},
    {"prepare transaction", NULL, NULL},
    {"comment on", NULL, NULL},
    {"vacuum", NULL, NULL},
    {"analyze", NULL, NULL},
    {"lock", NULL, NULL},
    {0},
};

bool parse_planned(parser *self, statement *out)
{
    const ast_with_list with = parse_with(self);
    if (parser_at_query(self) || parser_at(self, "("))
        *out = (statement){STATEMENT_SELECT, .select = parse_query_after(self, with)};
    else if (parser_accept(self, "insert"))
        *out = (statement){STATEMENT_INSERT, .write = parse_insert(self, false)};
    else if (parser_accept(self, "upsert"))
        *out = (statement){STATEMENT_UPSERT, .write = parse_insert(self, true)};
    else if (parser_accept(self, "update"))
        *out = (statement){STATEMENT_UPDATE, .write = parse_update(self)};
    else if (parser_accept(self, "delete"))
        *out = (statement){STATEMENT_DELETE, .write = parse_delete(self)};
    else if (parser_accept(self, "erase"))
        *out = (statement){STATEMENT_ERASE, .write = parse_erase(self)};
    else if (parser_accept(self, "truncate"))
        *out = (statement){STATEMENT_DELETE, .write = parse_truncate(self)};
    else if (with.count)
        parser_expected(self, "a query or a write after WITH");
    else
        return false;
    if (self->failed || out->kind == STATEMENT_SELECT)
        return true;
    out->write->with = with;
    if (out->kind != STATEMENT_ERASE && parser_accept(self, "returning")) {
        out->write->returning = ARENA_NEW(self->memory, ast_select);
        out->write->returning->position = parser_position(self);
        parse_targets(self, out->write->returning);
        parse_into(self);
    }
    return true;
}

static bool parse_supposed(parser *self, statement *out)
{
    if (!parser_accept(self, "suppose"))
        return false;
    parser_expect(self, "(");
    statement head = {0};
    do {
        const int position = parser_position(self);
        statement *write = ARENA_NEW(self->memory, statement);
        if (!parse_planned(self, write) || write->kind == STATEMENT_SELECT ||
            write->kind == STATEMENT_ERASE)
            parser_fail(self, position, SQLSTATE_SYNTAX,
                        "SUPPOSE takes INSERT, UPSERT, UPDATE and DELETE, with semicolons between "
                        "them");
        ARENA_PUSH(self->memory, head.supposed, write);
    } while (parser_accept(self, ";") && !parser_at(self, ")"));
    parser_expect(self, ")");
    const int position = parser_position(self);
    if (!parse_planned(self, out) || out->kind != STATEMENT_SELECT)
        parser_fail(self, position, SQLSTATE_SYNTAX, "a query must follow SUPPOSE (...)");
    out->supposed = head.supposed;
    return true;
}

bool parse_plannable(parser *self, statement *out)
{
    return parse_supposed(self, out) || parse_planned(self, out);
}

static void parse_any_show(parser *self, statement *out)
{
    *out = (statement){STATEMENT_SHOW, .show = parse_show(self)};
    if (!out->show)
        *out = (statement){STATEMENT_SESSION, .session = parse_show_setting(self)};
}

/* A view may be named "call". */
static bool at_explained_call(parser *self)
{
    const token_kind next = parser_peek(self).kind;
    return parser_at(self, "do") ||
           (parser_at(self, "call") && (next == TOKEN_WORD || next == TOKEN_QUOTED_NAME));
}

static void parse_explain(parser *self, statement *out)
{
    static const refusal refused[] = {
        {"create", "EXPLAIN CREATE", "explain the query, or the view once it exists"},
        {"procedure", "EXPLAIN PROCEDURE", "write EXPLAIN CALL name (arguments)"},
        {"trigger", "EXPLAIN TRIGGER", "explain its write, or a CALL of its procedure"},
        {"verbose", "EXPLAIN VERBOSE", NULL},
        {"( verbose", "EXPLAIN VERBOSE", NULL},
        {"( format", "EXPLAIN (FORMAT ...)", NULL},
        {"( costs", "EXPLAIN (COSTS ...)", NULL},
        {"( analyze", "an EXPLAIN option other than ANALYZE", NULL},
        {0},
    };
    out->kind = STATEMENT_EXPLAIN;
    out->explain.analyze = parser_accept(self, "analyze") || parser_accept(self, "analyse") ||
                           parser_accept(self, "( analyze )");
    parser_refuse(self, refused);
    statement *subject = ARENA_NEW(self->memory, statement);
    if ((parser_at(self, "suppose (") && parse_supposed(self, subject)) ||
        parse_planned(self, subject) ||
        (at_explained_call(self) && parse_invocation(self, subject)))
        out->explain.subject = subject;
    else if (parser_at_name(self))
        out->explain.view = parse_relation_name(self);
    else
        parser_expected(self, "a query, a write, a CALL or the name of a view");
}

static ast_show *parse_describe(parser *self)
{
    ast_show *show = ARENA_NEW(self->memory, ast_show);
    *show = (ast_show){.kind = SHOW_COLUMNS, .name = parse_relation_name(self)};
    return show;
}

static void parse_statement(parser *self, statement *out)
{
    if (parse_transaction(self, out) || parse_invocation(self, out) || parse_users(self, out) ||
        parse_placement(self, out))
        return;
    parser_refuse(self, refused_statements);
    if (parser_accept(self, "create"))
        *out = (statement){STATEMENT_DDL, .ddl = parse_create(self)};
    else if (parser_accept(self, "drop"))
        *out = (statement){STATEMENT_DDL, .ddl = parse_drop(self)};
    else if (parser_accept(self, "alter"))
        parse_alter(self, out);
    else if (parser_accept(self, "show"))
        parse_any_show(self, out);
    else if (parser_accept(self, "describe") || parser_accept(self, "desc"))
        *out = (statement){STATEMENT_SHOW, .show = parse_describe(self)};
    else if (parser_accept(self, "explain"))
        parse_explain(self, out);
    else if (parser_accept(self, "copy"))
        *out = (statement){STATEMENT_COPY, .copy = parse_copy(self)};
    else if (parser_accept(self, "flush"))
        out->kind = STATEMENT_FLUSH;
    else if ((out->session = parse_session(self)))
        out->kind = STATEMENT_SESSION;
    else if (!parse_plannable(self, out))
        parser_expected(self, "a statement, such as SELECT, INSERT or CREATE");
}

static bool skip_semicolons(parser *self)
{
    bool found = false;
    while (parser_accept(self, ";"))
        found = true;
    return found;
}

static const char *find_word(const char *from, const char *end, const char *word)
{
    for (; (size_t)(end - from) >= strlen(word); from++)
        if (strncasecmp(from, word, strlen(word)) == 0)
            return from;
    return NULL;
}

/* Whatever follows may be a password, even if the word PASSWORD is misspelt or left out. */
static bool may_define_user(slice text)
{
    static const char *const verbs[] = {"create", "alter"}, *const nouns[] = {"user", "role"};
    const char *end = text.data + text.size;
    for (size_t pair = 0; pair < COUNT_OF(verbs) * COUNT_OF(nouns); pair++) {
        const char *verb = verbs[pair / COUNT_OF(nouns)], *noun = nouns[pair % COUNT_OF(nouns)];
        for (const char *at = text.data; (at = find_word(at, end, verb));) {
            for (at += strlen(verb); at < end && isspace((unsigned char)*at);)
                at++;
            if (find_word(at, at + MIN(strlen(noun), (size_t)(end - at)), noun))
                return true;
        }
    }
    return false;
}

bool sql_may_hold_password(slice text)
{
    static const char word[] = "password";
    const char *end = text.data + text.size;
    const char *uri = memmem(text.data, text.size, "://", strlen("://"));
    if ((uri && memchr(uri, '@', (size_t)(end - uri))) || may_define_user(text))
        return true;
    for (const char *at = text.data; (at = find_word(at, end, word)); at++) {
        const char *next = at + strlen(word);
        while (next < end && isspace((unsigned char)*next))
            next++;
        if (next < end && (*next == '=' || *next == '\''))
            return true;
    }
    return false;
}

/* After a misplaced quote, any token may be a piece of the password. */
static void hide_password(slice text, error *err)
{
    const int position = err->position;
    bool is_after_quote = may_define_user(text);
    for (size_t at = 0; at < text.size && at <= (size_t)position; at++)
        is_after_quote = is_after_quote || strchr("'\"$", text.data[at]);
    if (!is_after_quote || !strchr(err->message, '"') || !sql_may_hold_password(text))
        return;
    const error quoting = *err;
    const char *expected = strstr(quoting.message, "\": expected ");
    error_fill(err, quoting.code, "syntax error in text that may hold a password%s",
               expected ? expected + 1 : "; check its quotes");
    err->position = position;
}

statement *sql_parse(slice text, int max_nesting, arena *memory, error *err)
{
    if (text.size >= INT_MAX) {
        error_fill(err, SQLSTATE_LIMIT, "a statement of %zu bytes is too long", text.size);
        return NULL;
    }
    if (!lexer_check_encoding(text, err))
        return NULL;
    parser self = {.source = text, .memory = memory, .err = err, .max_nesting = max_nesting};
    statement *result = ARENA_NEW(memory, statement);
    parser_advance(&self);
    skip_semicolons(&self);
    parse_statement(&self, result);
    result->is_for_update = self.is_for_update;
    result->parameter_count = self.parameter_count;
    bool ended = skip_semicolons(&self);
    if (self.current.kind != TOKEN_END)
        parser_expected(&self, ended ? "one statement at a time" : "the end of the statement");
    if (self.failed)
        hide_password(text, err);
    return self.failed ? NULL : result;
}
