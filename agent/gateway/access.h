/* Who may send which request, and which kind of statement. What is not listed in access.c is
 * closed. The planner checks the relations that a statement names, and the broker checks DDL. */
#pragma once

#include "agent/gateway/request.h"
#include "base/rights.h"
#include "sql/parse/ast.h"

/* Settles the request's `user_id`, before its body is parsed. */
bool access_identify(request *asked);
/* Once it has its fields. A request that another agent forwards becomes its user's. */
bool access_admit(request *asked, const char *op);
bool access_admit_statement(request *asked, const statement *tree);

/* rights_check() for the request's user. */
bool access_check(request *asked, const relation *subject, unsigned wanted);

/* Whether the PostgreSQL and HTTP ports must ask who a client is. */
bool access_needs_login(const gateway *door);
/* What to check a password against. It is a decoy, and `*user_id` is no user's, if nobody with that
 * name has a password. */
scram_verifier access_verifier(const gateway *door, const char *name, uint64_t *user_id);
