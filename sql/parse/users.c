/* CREATE, ALTER and DROP USER, GRANT and REVOKE. */
#include "base/users.h"
#include "sql/parse/ast_users.h"
#include "sql/parse/grammar.h"

static identifier parse_user_name(parser *self)
{
    const int position = parser_position(self);
    if (parser_accept(self, "current_user") || parser_accept(self, "session_user"))
        return (identifier){NULL, position};
    return parse_name(self, "the name of a user");
}

static void parse_user_names(parser *self, ast_users *out)
{
    do {
        const identifier name = parse_user_name(self);
        ARENA_PUSH(self->memory, out->names, name);
    } while (parser_accept(self, ","));
}

static void parse_credential(parser *self, ast_credential *out, const char *expected)
{
    *out = (ast_credential){true, {NULL, parser_position(self)}};
    if (self->current.kind == TOKEN_STRING)
        out->text.name = self->current.text;
    else if (!parser_at(self, "null"))
        parser_expected(self, expected);
    parser_advance(self);
}

static void parse_user_options(parser *self, ast_users *out)
{
    static const refusal refused[] = {
        {"rename to", "renaming a user", "create another, and drop this one"},
        {"nologin", "a role that cannot log in", "grant to each user, or to PUBLIC"},
        {"in role", "membership of roles", "grant to each user, or to PUBLIC"},
        {"valid until", NULL, NULL},
        {"connection limit", NULL, NULL},
        {0},
    };
    parser_accept(self, "with");
    while (self->current.kind != TOKEN_END && !parser_at(self, ";")) {
        parser_refuse(self, refused);
        if (parser_accept(self, "password") || parser_accept(self, "encrypted password")) {
            parse_credential(self, &out->password, "a password in single quotes, or NULL");
        } else if (parser_accept(self, "key")) {
            parse_credential(self, &out->key, "a public key in single quotes, or NULL");
        } else if (parser_accept(self, "superuser")) {
            out->changes_admin = out->is_admin = true;
        } else if (parser_accept(self, "nosuperuser")) {
            out->changes_admin = true;
            out->is_admin = false;
        } else if (!parser_accept(self, "login")) {
            parser_expected(self, "PASSWORD, KEY, SUPERUSER or NOSUPERUSER");
        }
    }
}

static void parse_definition(parser *self, ast_ddl *ddl)
{
    ast_users *out = ddl->users;
    ddl->conditional =
        parser_accept(self, out->verb == USERS_CREATE ? "if not exists" : "if exists");
    if (out->verb == USERS_DROP) {
        parse_user_names(self, out);
        return;
    }
    const identifier name = parse_user_name(self);
    ARENA_PUSH(self->memory, out->names, name);
    parse_user_options(self, out);
}

static void parse_right(parser *self, ast_users *out)
{
    static const struct {
        const char *word;
        unsigned right;
    } rights[] = {
        {"read", RIGHT_READ},     {"select", RIGHT_READ},    {"write", RIGHT_WRITE},
        {"insert", RIGHT_WRITE},  {"update", RIGHT_WRITE},   {"delete", RIGHT_WRITE},
        {"execute", RIGHT_WRITE}, {"truncate", RIGHT_WRITE}, {"admin", RIGHT_ADMIN},
    };
    size_t at = 0;
    while (at < COUNT_OF(rights) && !parser_accept(self, rights[at].word))
        at++;
    if (at < COUNT_OF(rights))
        out->rights |= rights[at].right;
    else
        parser_expected(self, "READ, WRITE, ADMIN, EXECUTE or ALL");
    if (parser_at(self, "("))
        parser_unsupported(self, "a right on some columns", "grant it on a view that has those");
}

static void parse_subjects(parser *self, ast_users *out)
{
    static const char *const kinds[] = {"table", "ctable", "stream", "view", "materialized view"};
    static const refusal refused[] = {
        {"database", "a right on a database", "write ON CLUSTER"},
        {"schema public", "a right on a schema", "write ON CLUSTER, or name the relations"},
        {0},
    };
    parser_refuse(self, refused);
    if (parser_accept(self, "cluster")) {
        out->scope = ON_CLUSTER;
        return;
    }
    if (parser_accept(self, "all tables")) {
        out->scope = ON_ALL_RELATIONS;
        parser_accept(self, "in schema public");
        return;
    }
    out->scope = parser_accept(self, "procedure") ? ON_PROCEDURES : ON_RELATIONS;
    for (size_t at = 0; out->scope == ON_RELATIONS && at < COUNT_OF(kinds); at++)
        if (parser_accept(self, kinds[at]))
            break;
    do {
        const identifier name = parse_relation_name(self);
        ARENA_PUSH(self->memory, out->subjects, name);
        if (out->scope == ON_PROCEDURES)
            parse_dropped_routine(self, OBJECT_PROCEDURE);
    } while (parser_accept(self, ","));
}

static void parse_grant(parser *self, ast_users *out)
{
    out->is_all = parser_accept(self, "all privileges") || parser_accept(self, "all");
    if (!out->is_all) {
        do
            parse_right(self, out);
        while (parser_accept(self, ","));
    }
    parser_expect(self, "on");
    parse_subjects(self, out);
    parser_expect(self, out->verb == USERS_GRANT ? "to" : "from");
    parse_user_names(self, out);
    if (parser_at(self, "with grant option"))
        parser_unsupported(self, "WITH GRANT OPTION", "grant ADMIN");
}

bool parse_users(parser *self, statement *out)
{
    static const struct {
        const char *phrase, *tag;
        ast_users_verb verb;
    } openings[] = {
        {"create user", "CREATE ROLE", USERS_CREATE},
        {"create role", "CREATE ROLE", USERS_CREATE},
        {"alter user", "ALTER ROLE", USERS_ALTER},
        {"alter role", "ALTER ROLE", USERS_ALTER},
        {"drop user", "DROP ROLE", USERS_DROP},
        {"drop role", "DROP ROLE", USERS_DROP},
        {"grant", "GRANT", USERS_GRANT},
        {"revoke", "REVOKE", USERS_REVOKE},
    };
    size_t at = 0;
    while (at < COUNT_OF(openings) && !parser_accept(self, openings[at].phrase))
        at++;
    if (at == COUNT_OF(openings))
        return false;
    ast_ddl *ddl = ARENA_NEW(self->memory, ast_ddl);
    *ddl = (ast_ddl){.kind = DDL_USERS, .users = ARENA_NEW(self->memory, ast_users)};
    *ddl->users = (ast_users){.verb = openings[at].verb, .tag = openings[at].tag};
    if (ddl->users->verb == USERS_GRANT || ddl->users->verb == USERS_REVOKE)
        parse_grant(self, ddl->users);
    else
        parse_definition(self, ddl);
    *out = (statement){STATEMENT_DDL, .ddl = ddl};
    return true;
}
