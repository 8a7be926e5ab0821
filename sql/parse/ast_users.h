/* Syntax trees of the statements about users and their rights. */
#pragma once

#include "sql/parse/ast.h"

typedef enum { USERS_CREATE, USERS_ALTER, USERS_DROP, USERS_GRANT, USERS_REVOKE } ast_users_verb;

/* A PASSWORD or a KEY. */
typedef struct {
    bool is_given;
    identifier text; /* absent for NULL */
} ast_credential;

typedef enum { ON_RELATIONS, ON_PROCEDURES, ON_ALL_RELATIONS, ON_CLUSTER } ast_grant_scope;

typedef struct ast_users {
    ast_users_verb verb;
    const char *tag;
    identifier_list names; /* an absent one is CURRENT_USER */

    ast_credential password, key;
    bool changes_admin, is_admin;

    unsigned rights;
    bool is_all; /* ALL PRIVILEGES */
    ast_grant_scope scope;
    identifier_list subjects;
} ast_users;
