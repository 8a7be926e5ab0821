/* SET and SHOW, cursors, and prepared statements. */
#include <errno.h>

#include "sql/parse/ast_copy.h"
#include "sql/parse/ast_session.h"
#include "sql/parse/grammar.h"
#include "sql/parse/parser.h"

const statement *statement_inner(const statement *outer)
{
    return outer->kind == STATEMENT_SESSION ? outer->session->inner
           : outer->kind == STATEMENT_COPY  ? outer->copy->query
                                            : NULL;
}

const char *isolation_level_name(isolation_level level)
{
    return level == ISOLATION_SERIALIZABLE      ? "serializable"
           : level == ISOLATION_REPEATABLE_READ ? "repeatable read"
                                                : "read committed";
}

static identifier parse_setting_name(parser *self)
{
    static const struct {
        const char *phrase, *name;
    } phrases[] = {
        {"time zone", "timezone"},
        {"transaction isolation level", "transaction_isolation"},
        {"session authorization", "session_authorization"},
    };
    const int position = parser_position(self);
    for (size_t at = 0; at < COUNT_OF(phrases); at++)
        if (parser_accept(self, phrases[at].phrase))
            return (identifier){phrases[at].name, position};
    identifier name = parse_label(self, "the name of a setting");
    if (parser_accept(self, "."))
        name.name = arena_printf(self->memory, "%s.%s", name.name,
                                 parse_label(self, "the name of a setting").name);
    return name;
}

/* A word, a string or a number. In a list of names, each is quoted if it needs to be. */
static void parse_setting_item(parser *self, bool is_name, buffer *out)
{
    const bool is_negative = parser_accept(self, "-");
    const bool is_signed = is_negative || parser_accept(self, "+");
    const token item = self->current;
    if (item.kind == TOKEN_NUMBER)
        buffer_printf(out, "%s%s", is_negative ? "-" : "", item.text);
    else if (is_signed || (item.kind != TOKEN_WORD && item.kind != TOKEN_STRING &&
                           item.kind != TOKEN_QUOTED_NAME))
        parser_expected(self, is_signed ? "a number" : "the setting's value");
    else if (item.kind == TOKEN_WORD)
        buffer_append_string(out, item.spelling);
    else if (is_name)
        sql_quote_name(item.text, out);
    else
        buffer_append_string(out, item.text);
    parser_advance(self);
}

static const char *parse_setting_value(parser *self, const char *name)
{
    if (parser_accept(self, "default"))
        return NULL;
    buffer text = {0};
    for (;; buffer_append_string(&text, ", ")) {
        parse_setting_item(self, strcmp(name, "search_path") == 0, &text);
        if (!parser_accept(self, ","))
            break;
    }
    const char *kept = arena_strdup(self->memory, buffer_string(&text));
    buffer_free(&text);
    return kept;
}

static const char *parse_zone(parser *self)
{
    if (parser_accept(self, "local"))
        return NULL;
    if (!parser_accept(self, "interval"))
        return parse_setting_value(self, "timezone");
    const char *offset = parse_setting_value(self, "timezone");
    parser_accept(self, "hour to minute");
    return arena_printf(self->memory, "interval '%s'", offset ? offset : "");
}

static void parse_characteristics(parser *self, ast_session *out)
{
    const int position = parser_position(self);
    const transaction_modes modes = parse_transaction_modes(self);
    if (position == parser_position(self))
        parser_expected(self, "ISOLATION LEVEL, READ ONLY or READ WRITE");
    if (modes.isolation)
        ARENA_PUSH(self->memory, out->settings,
                   (ast_setting){{"default_transaction_isolation", position},
                                 isolation_level_name(modes.isolation)});
    if (modes.access)
        ARENA_PUSH(self->memory, out->settings,
                   (ast_setting){{"default_transaction_read_only", position},
                                 modes.access == ACCESS_READ_ONLY ? "on" : "off"});
}

static void parse_set(parser *self, ast_session *out)
{
    static const refusal refused[] = {{"constraints", "SET CONSTRAINTS", NULL}, {0}};
    parser_refuse(self, refused);
    if (parser_accept(self, "session characteristics as transaction")) {
        parse_characteristics(self, out);
        return;
    }
    out->is_local = parser_accept(self, "local");
    if (!out->is_local && !parser_at(self, "session authorization"))
        parser_accept(self, "session");

    const bool is_zone = parser_at(self, "time zone");
    bool needs_sign = !is_zone && !parser_at(self, "session authorization");
    ast_setting item = {.name = parse_setting_name(self)};
    if (parser_accept(self, "to") || parser_accept(self, "="))
        needs_sign = false;
    else if (strcmp(item.name.name, "names") == 0)
        item.name.name = "client_encoding", needs_sign = false;
    else if (strcmp(item.name.name, "schema") == 0)
        item.name.name = "search_path", needs_sign = false;
    if (needs_sign && strcmp(item.name.name, "role") != 0)
        parser_expected(self, "TO or \"=\"");
    item.value = is_zone ? parse_zone(self) : parse_setting_value(self, item.name.name);
    ARENA_PUSH(self->memory, out->settings, item);
}

static void parse_setting_or_all(parser *self, ast_session *out)
{
    if (!parser_accept(self, "all"))
        out->name = parse_setting_name(self);
}

ast_session *parse_show_setting(parser *self)
{
    ast_session *out = ARENA_NEW(self->memory, ast_session);
    *out = (ast_session){.command = COMMAND_SHOW, .tag = "SHOW"};
    parse_setting_or_all(self, out);
    return out;
}

static void parse_unlisten(parser *self, ast_session *out)
{
    if (!parser_accept(self, "*"))
        out->name = parse_name(self, "a channel's name or \"*\"");
}

static statement *parse_inner(parser *self, bool may_write)
{
    statement *inner = ARENA_NEW(self->memory, statement);
    const int position = parser_position(self);
    if (!parse_plannable(self, inner) || (!may_write && inner->kind != STATEMENT_SELECT))
        parser_fail(self, position, SQLSTATE_SYNTAX, "syntax error: expected %s",
                    may_write ? "a query or a write" : "a query");
    return inner;
}

static void parse_declare(parser *self, ast_session *out)
{
    static const refusal refused[] = {{"scroll", "SCROLL", "cursors only go forward"}, {0}};
    out->name = parse_name(self, "a cursor's name");
    for (bool has_more = true; has_more;) {
        parser_refuse(self, refused);
        out->is_binary |= parser_at(self, "binary");
        has_more = parser_accept(self, "binary") || parser_accept(self, "no scroll") ||
                   parser_accept(self, "insensitive") || parser_accept(self, "asensitive");
    }
    parser_expect(self, "cursor");
    out->is_held = parser_accept(self, "with hold");
    if (!out->is_held)
        parser_accept(self, "without hold");
    parser_expect(self, "for");
    out->inner = parse_inner(self, false);
    parser_accept(self, "for read only");
}

static int64_t parse_row_count(parser *self)
{
    if (parser_accept(self, "all"))
        return FETCH_ALL;
    if (!parser_accept(self, "+") && self->current.kind != TOKEN_NUMBER)
        return 1;
    char *end = NULL;
    errno = 0;
    const int64_t count =
        self->current.kind == TOKEN_NUMBER ? strtoll(self->current.text, &end, 10) : 0;
    if (!end || *end || errno)
        parser_expected(self, "a whole number of rows");
    parser_advance(self);
    return count;
}

static void parse_fetch(parser *self, ast_session *out)
{
    static const char *const backward[] = {"prior",    "first",    "last", "absolute",
                                           "relative", "backward", "-",    "forward -"};
    /* These words are not reserved, and the last one of the statement is the cursor's name. */
    const token next = parser_peek(self);
    const bool has_direction = next.kind != TOKEN_END && strcmp(next.spelling, ";") != 0;
    for (size_t at = 0; has_direction && at < COUNT_OF(backward); at++)
        if (parser_at(self, backward[at]))
            parser_fail(self, parser_position(self), SQLSTATE_WRONG_STATE,
                        "cursor can only scan forward; use NEXT, ALL or a number of rows");
    out->rows = 1;
    if (has_direction && !parser_accept(self, "next")) {
        parser_accept(self, "forward");
        out->rows = parse_row_count(self);
    }
    if (!parser_accept(self, "from"))
        parser_accept(self, "in");
    out->name = parse_name(self, "a cursor's name");
}

static void parse_close(parser *self, ast_session *out)
{
    out->name = parse_name(self, "a cursor's name");
}

static void parse_prepare(parser *self, ast_session *out)
{
    out->name = parse_name(self, "a name for the statement");
    if (parser_accept(self, "(")) {
        do {
            const sql_type type =
                parser_accept(self, "unknown") ? TYPE(TYPE_UNKNOWN) : parse_type(self);
            ARENA_PUSH(self->memory, out->types, TYPE(type.id));
        } while (parser_accept(self, ","));
        parser_expect(self, ")");
    }
    parser_expect(self, "as");
    out->inner = parse_inner(self, true);
}

static void parse_prepared_name(parser *self, ast_session *out)
{
    out->name = parse_name(self, "the name of a prepared statement");
}

static void parse_execute(parser *self, ast_session *out)
{
    parse_prepared_name(self, out);
    if (parser_accept(self, "(")) {
        out->arguments = parse_expression_list(self);
        parser_expect(self, ")");
    }
}

/* A phrase comes before any that it starts with. */
static const struct {
    const char *phrase;
    ast_command command;
    const char *tag;
    void (*parse_rest)(parser *self, ast_session *out);
} commands[] = {
    {"set", COMMAND_SET, "SET", parse_set},
    {"reset", COMMAND_RESET, "RESET", parse_setting_or_all},
    {"discard all", COMMAND_DISCARD_ALL, "DISCARD ALL", NULL},
    {"discard plans", COMMAND_NOTHING, "DISCARD PLANS", NULL},
    {"discard sequences", COMMAND_NOTHING, "DISCARD SEQUENCES", NULL},
    {"discard temp", COMMAND_NOTHING, "DISCARD TEMP", NULL},
    {"discard temporary", COMMAND_NOTHING, "DISCARD TEMP", NULL},
    {"unlisten", COMMAND_NOTHING, "UNLISTEN", parse_unlisten},
    {"declare", COMMAND_DECLARE, "DECLARE CURSOR", parse_declare},
    {"fetch", COMMAND_FETCH, "FETCH", parse_fetch},
    {"move", COMMAND_MOVE, "MOVE", parse_fetch},
    {"close all", COMMAND_CLOSE, "CLOSE CURSOR ALL", NULL},
    {"close", COMMAND_CLOSE, "CLOSE CURSOR", parse_close},
    {"prepare", COMMAND_PREPARE, "PREPARE", parse_prepare},
    {"execute", COMMAND_EXECUTE, "EXECUTE", parse_execute},
    {"deallocate all", COMMAND_DEALLOCATE, "DEALLOCATE ALL", NULL},
    {"deallocate prepare all", COMMAND_DEALLOCATE, "DEALLOCATE ALL", NULL},
    {"deallocate prepare", COMMAND_DEALLOCATE, "DEALLOCATE", parse_prepared_name},
    {"deallocate", COMMAND_DEALLOCATE, "DEALLOCATE", parse_prepared_name},
};

ast_session *parse_session(parser *self)
{
    for (size_t at = 0; at < COUNT_OF(commands); at++) {
        if (!parser_accept(self, commands[at].phrase))
            continue;
        ast_session *out = ARENA_NEW(self->memory, ast_session);
        out->command = commands[at].command;
        out->tag = commands[at].tag;
        if (commands[at].parse_rest)
            commands[at].parse_rest(self, out);
        return out;
    }
    return NULL;
}
