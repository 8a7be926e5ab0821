#include "sql/parse/grammar.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void parser_stop(parser *self)
{
    self->failed = true;
    self->current = (token){.kind = TOKEN_END, .start = self->source.size};
}

void parser_advance(parser *self)
{
    if (self->failed)
        return;
    self->previous_end = self->current.end;
    if (!lexer_read(self->source, self->previous_end, self->memory, &self->current, self->err))
        parser_stop(self);
}

int parser_position(const parser *self)
{
    return (int)self->current.start + 1;
}

static token token_after(const parser *self, size_t offset)
{
    token next;
    error reported_when_reached;
    if (self->failed ||
        !lexer_read(self->source, offset, self->memory, &next, &reported_when_reached))
        return (token){.kind = TOKEN_END};
    return next;
}

token parser_peek(const parser *self)
{
    return token_after(self, self->current.end);
}

bool parser_at(const parser *self, const char *phrase)
{
    if (self->current.spelling[0] != phrase[0])
        return false;
    for (token next = self->current;; next = token_after(self, next.end)) {
        size_t size = strcspn(phrase, " ");
        if (!slice_is((slice){phrase, size}, next.spelling))
            return false;
        if (!phrase[size])
            return true;
        phrase += size + 1;
    }
}

bool parser_accept(parser *self, const char *phrase)
{
    if (!parser_at(self, phrase))
        return false;
    for (const char *word = phrase; word; word = strchr(word + 1, ' '))
        parser_advance(self);
    return true;
}

static const char *upper_case(parser *self, const char *phrase)
{
    char *copy = arena_strdup(self->memory, phrase);
    for (char *c = copy; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    return copy;
}

void parser_expect(parser *self, const char *phrase)
{
    if (parser_accept(self, phrase))
        return;
    bool is_word = isalpha((unsigned char)phrase[0]);
    parser_expected(self, is_word ? upper_case(self, phrase)
                                  : arena_printf(self->memory, "\"%s\"", phrase));
}

void parser_fail(parser *self, int position, const char *code, const char *format, ...)
{
    if (self->failed)
        return;
    char message[2 * sizeof self->err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_fill(self->err, code, "%s", message);
    self->err->position = position;
    parser_stop(self);
}

void parser_expected(parser *self, const char *what)
{
    const token *found = &self->current;
    if (found->kind == TOKEN_END) {
        parser_fail(self, parser_position(self), SQLSTATE_SYNTAX,
                    "syntax error at end of input: expected %s", what);
        return;
    }
    slice written = {self->source.data + found->start, found->end - found->start};
    parser_fail(self, parser_position(self), SQLSTATE_SYNTAX,
                "syntax error at or near \"%s\": expected %s",
                slice_printable(written, MAX_NAME_BYTES, self->memory), what);
}

void parser_unsupported(parser *self, const char *feature, const char *remedy)
{
    parser_fail(self, parser_position(self), SQLSTATE_UNSUPPORTED,
                "%s is not supported in this version%s%s", feature, remedy ? "; " : "",
                remedy ? remedy : "");
}

void parser_refuse(parser *self, const refusal *list)
{
    for (; list->phrase; list++)
        if (parser_at(self, list->phrase))
            parser_unsupported(self, list->feature ? list->feature : upper_case(self, list->phrase),
                               list->remedy);
}

bool parser_descend(parser *self)
{
    if (self->nesting > self->max_nesting)
        parser_fail(self, parser_position(self), SQLSTATE_LIMIT,
                    "the statement is nested more deeply than max_nesting (%d) allows",
                    self->max_nesting);
    self->nesting += !self->failed;
    return !self->failed;
}

void parser_ascend(parser *self)
{
    self->nesting--;
}

bool parser_at_name(const parser *self)
{
    return self->current.kind == TOKEN_QUOTED_NAME ||
           (self->current.kind == TOKEN_WORD && !lexer_is_reserved(self->current.spelling));
}

identifier parse_label(parser *self, const char *what)
{
    identifier result = {"", parser_position(self)};
    if (self->current.kind == TOKEN_WORD)
        result.name = arena_strdup(self->memory, self->current.spelling);
    else if (self->current.kind == TOKEN_QUOTED_NAME)
        result.name = self->current.text;
    else
        parser_expected(self, what);
    parser_advance(self);
    return result;
}

identifier parse_name(parser *self, const char *what)
{
    if (self->current.kind == TOKEN_WORD && !parser_at_name(self))
        parser_expected(
            self, arena_printf(self->memory, "%s (a reserved word needs double quotes)", what));
    return parse_label(self, what);
}

identifier parse_relation_name(parser *self)
{
    static const char what[] = "the name of a stream or CTable";
    identifier first = parse_name(self, what);
    if (!parser_accept(self, "."))
        return first;
    const char *name = parse_label(self, what).name;
    /* An agent has one database, whatever its clients call it. */
    if (parser_accept(self, ".")) {
        first.name = name;
        name = parse_label(self, what).name;
    }
    if (strcmp(first.name, "weir") == 0 || strcmp(first.name, "pg_catalog") == 0 ||
        strcmp(first.name, "information_schema") == 0)
        name = arena_printf(self->memory, "%s.%s", first.name, name);
    else if (strcmp(first.name, "public") != 0)
        parser_fail(self, first.position, SQLSTATE_NO_SCHEMA,
                    "schema \"%s\" does not exist; there are only public and weir", first.name);
    return (identifier){name, first.position};
}

identifier_list parse_column_names(parser *self)
{
    identifier_list names = {0};
    parser_expect(self, "(");
    do {
        if (names.count == MAX_COLUMNS)
            parser_fail(self, parser_position(self), SQLSTATE_LIMIT,
                        "a list can name at most %d columns", MAX_COLUMNS);
        identifier name = parse_name(self, "a column name");
        ARENA_PUSH(self->memory, names, name);
    } while (parser_accept(self, ","));
    parser_expect(self, ")");
    return names;
}

const char *parse_alias(parser *self)
{
    if (parser_accept(self, "as"))
        return parse_label(self, "an alias").name;
    if (!parser_at_name(self) || parser_at(self, "since") || parser_at(self, "emit") ||
        (self->body_start && parser_at(self, "loop")))
        return NULL;
    return parse_label(self, "an alias").name;
}
