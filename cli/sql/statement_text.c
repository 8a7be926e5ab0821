#include "cli/sql/statement_text.h"

#include <ctype.h>

#include "sql/parse/lexer.h"

static const struct {
    const char *word;
    verb_kind kind;
} verbs[] = {
    {"select", VERB_QUERY},  {"with", VERB_QUERY},     {"values", VERB_QUERY},
    {"table", VERB_QUERY},   {"(", VERB_QUERY},        {"show", VERB_QUERY},
    {"explain", VERB_QUERY}, {"describe", VERB_QUERY}, {"insert", VERB_WRITE},
    {"upsert", VERB_WRITE},  {"update", VERB_WRITE},   {"delete", VERB_WRITE},
    {"erase", VERB_WRITE},   {"create", VERB_DEFINE},  {"alter", VERB_DEFINE},
    {"drop", VERB_DEFINE},   {"suppose", VERB_QUERY},  {"call", VERB_QUERY},
};

/* From WITH to the verb of its statement, which is the first word after a parenthesis that closes
 * a named query. */
static void skip_with(slice sql, arena *memory, token *word)
{
    error ignored;
    token next = *word;
    int depth = 0;
    for (bool has_closed = false;
         lexer_read(sql, next.end, memory, &next, &ignored) && next.kind != TOKEN_END;) {
        if (has_closed && strcmp(next.spelling, "as") != 0 && strcmp(next.spelling, ",") != 0) {
            *word = next;
            return;
        }
        const bool closes = strcmp(next.spelling, ")") == 0;
        depth += (strcmp(next.spelling, "(") == 0) - closes;
        has_closed = closes && depth == 0;
    }
}

static bool has_returning(slice sql, token word, arena *memory)
{
    error ignored;
    while (lexer_read(sql, word.end, memory, &word, &ignored) && word.kind != TOKEN_END)
        if (strcmp(word.spelling, "returning") == 0)
            return true;
    return false;
}

statement_text statement_text_read(slice sql, arena *memory)
{
    statement_text result = {.sql = arena_strndup(memory, sql.data, sql.size)};
    token word = {0};
    error ignored; /* the agent reports it */
    bool is_read = lexer_read(sql, 0, memory, &word, &ignored);
    result.first_token = is_read ? word.start : 0;
    if (is_read && strcmp(word.spelling, "with") == 0)
        skip_with(sql, memory, &word);
    result.tag = arena_strdup(memory, word.spelling);
    for (size_t i = 0; is_read && i < COUNT_OF(verbs); i++)
        if (strcmp(word.spelling, verbs[i].word) == 0)
            result.kind = verbs[i].kind;
    result.may_write = result.kind != VERB_QUERY || strcmp(word.spelling, "call") == 0;
    /* The search for the bare word spares a long INSERT a second pass of the lexer. */
    if (result.kind == VERB_WRITE && strcasestr(result.sql, "returning") &&
        has_returning(sql, word, memory))
        result.kind = VERB_QUERY;
    for (bool wants_more = result.kind == VERB_DEFINE;
         wants_more && lexer_read(sql, word.end, memory, &word, &ignored);) {
        if (strcmp(word.spelling, "or") == 0 || strcmp(word.spelling, "replace") == 0)
            continue;
        result.tag = arena_printf(memory, "%s %s", result.tag, word.spelling);
        wants_more = strcmp(word.spelling, "materialized") == 0;
    }
    for (char *letter = result.tag; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return result;
}
