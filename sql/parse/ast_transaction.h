/* BEGIN, COMMIT, ROLLBACK, SET TRANSACTION and the savepoint statements. */
#pragma once

#include "sql/parse/ast.h"

/* These numbers are sent between agents. */
typedef enum {
    ISOLATION_UNSTATED,
    ISOLATION_READ_COMMITTED, /* READ UNCOMMITTED too */
    ISOLATION_REPEATABLE_READ,
    ISOLATION_SERIALIZABLE,
} isolation_level;

typedef enum { ACCESS_UNSTATED, ACCESS_READ_WRITE, ACCESS_READ_ONLY } access_mode;

typedef struct {
    isolation_level isolation;
    access_mode access;
} transaction_modes;

typedef enum {
    VERB_BEGIN,
    VERB_SET_TRANSACTION,
    VERB_COMMIT,
    VERB_ROLLBACK,
    VERB_SAVEPOINT,
    VERB_RELEASE,
    VERB_ROLLBACK_TO,
} transaction_verb;

struct ast_transaction {
    transaction_verb verb;
    const char *tag;         /* what PostgreSQL answers it with: "START TRANSACTION" */
    transaction_modes modes; /* of BEGIN and SET TRANSACTION */
    identifier savepoint;
    bool chains; /* COMMIT AND CHAIN, or the same of ROLLBACK */
};
