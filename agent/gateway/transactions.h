/* The transaction of each connection to this agent.
 *
 * BEGIN, COMMIT, ROLLBACK and the savepoint statements come by `exec`, like any other. Until the end,
 * the connection's `open`, `exec` and `publish` requests belong to its transaction, on whichever
 * agent they run. */
#pragma once

#include "agent/gateway/request.h"

typedef enum {
    TRANSACTION_NONE,
    TRANSACTION_IMPLICIT, /* ended by its caller with COMMIT or ROLLBACK; BEGIN makes it a block */
    TRANSACTION_OPEN,
    TRANSACTION_FAILED, /* refuses all but ROLLBACK; COMMIT rolls back */
} transaction_phase;

transaction_phase transaction_phase_of(const gateway *door, slice peer);
/* For statements that are sent together outside a block. DDL and FLUSH commit what came before. */
void transaction_begin_implicit(gateway *door, slice peer);
/* For an error that no request of the transaction saw. Rolls an implicit one back. */
void transaction_fail(gateway *door, slice peer);
/* Rolls back, because the connection has gone. */
void transaction_forget(gateway *door, slice peer);
