/* The statements that control a transaction. */
#include "sql/parse/ast_transaction.h"
#include "sql/parse/grammar.h"

static isolation_level parse_isolation(parser *self)
{
    if (parser_accept(self, "serializable"))
        return ISOLATION_SERIALIZABLE;
    if (parser_accept(self, "repeatable read"))
        return ISOLATION_REPEATABLE_READ;
    if (!parser_accept(self, "read committed") && !parser_accept(self, "read uncommitted"))
        parser_expected(self, "SERIALIZABLE, REPEATABLE READ or READ COMMITTED");
    return ISOLATION_READ_COMMITTED;
}

/* DEFERRABLE asks for a snapshot that cannot fail a reader, and every snapshot is one. */
static bool parse_mode(parser *self, transaction_modes *modes)
{
    if (parser_accept(self, "isolation level"))
        modes->isolation = parse_isolation(self);
    else if (parser_accept(self, "read only"))
        modes->access = ACCESS_READ_ONLY;
    else if (parser_accept(self, "read write"))
        modes->access = ACCESS_READ_WRITE;
    else
        return parser_accept(self, "deferrable") || parser_accept(self, "not deferrable");
    return true;
}

transaction_modes parse_transaction_modes(parser *self)
{
    transaction_modes modes = {0};
    bool has_comma = false;
    while (parse_mode(self, &modes))
        has_comma = parser_accept(self, ",");
    if (has_comma)
        parser_expected(self, "ISOLATION LEVEL, READ ONLY or READ WRITE");
    return modes;
}

static void skip_noise_word(parser *self)
{
    if (!parser_accept(self, "work"))
        parser_accept(self, "transaction");
}

static void parse_begin(parser *self, ast_transaction *out)
{
    skip_noise_word(self);
    out->modes = parse_transaction_modes(self);
}

static void parse_set(parser *self, ast_transaction *out)
{
    const int position = parser_position(self);
    out->modes = parse_transaction_modes(self);
    if (parser_position(self) == position)
        parser_expected(self, "ISOLATION LEVEL, READ ONLY or READ WRITE");
}

static void parse_name_given(parser *self, ast_transaction *out)
{
    out->savepoint = parse_name(self, "the name of a savepoint");
}

static void parse_name_recalled(parser *self, ast_transaction *out)
{
    const token_kind next = parser_peek(self).kind;
    if (next == TOKEN_WORD || next == TOKEN_QUOTED_NAME)
        parser_accept(self, "savepoint");
    parse_name_given(self, out);
}

static void parse_end(parser *self, ast_transaction *out)
{
    skip_noise_word(self);
    if (out->verb == VERB_ROLLBACK && parser_accept(self, "to")) {
        out->verb = VERB_ROLLBACK_TO;
        parse_name_recalled(self, out);
    } else if (!parser_accept(self, "and no chain")) {
        out->chains = parser_accept(self, "and chain");
    }
}

static const struct {
    const char *phrase, *tag;
    transaction_verb verb;
    void (*parse_rest)(parser *self, ast_transaction *out);
} openings[] = {
    {"begin", "BEGIN", VERB_BEGIN, parse_begin},
    {"start transaction", "START TRANSACTION", VERB_BEGIN, parse_begin},
    {"set transaction", "SET", VERB_SET_TRANSACTION, parse_set},
    {"set local transaction", "SET", VERB_SET_TRANSACTION, parse_set},
    {"set session transaction", "SET", VERB_SET_TRANSACTION, parse_set},
    {"commit", "COMMIT", VERB_COMMIT, parse_end},
    {"end", "COMMIT", VERB_COMMIT, parse_end},
    {"rollback", "ROLLBACK", VERB_ROLLBACK, parse_end},
    {"abort", "ROLLBACK", VERB_ROLLBACK, parse_end},
    {"savepoint", "SAVEPOINT", VERB_SAVEPOINT, parse_name_given},
    {"release", "RELEASE", VERB_RELEASE, parse_name_recalled},
};

bool parse_transaction(parser *self, statement *out)
{
    static const refusal refused[] = {
        {"commit prepared", "two-phase commit", NULL},
        {"rollback prepared", "two-phase commit", NULL},
        {"set transaction snapshot", NULL, NULL},
        {0},
    };
    parser_refuse(self, refused);
    for (size_t at = 0; at < COUNT_OF(openings); at++) {
        if (!parser_accept(self, openings[at].phrase))
            continue;
        ast_transaction *control = ARENA_NEW(self->memory, ast_transaction);
        *control = (ast_transaction){.verb = openings[at].verb, .tag = openings[at].tag};
        openings[at].parse_rest(self, control);
        *out = (statement){STATEMENT_TRANSACTION, .transaction = control};
        return true;
    }
    return false;
}
