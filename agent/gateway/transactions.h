/* The transaction of each connection to this agent.
 *
 * BEGIN, COMMIT, ROLLBACK and the savepoint statements come by `exec`, like any other. Until the
 * end, the connection's `open`, `exec` and `publish` requests belong to its transaction, on
 * whichever agent they run. They run one at a time, and one that fails or is dropped fails the
 * transaction. So does a query that fails in a fetch. A cursor outlives the transaction that opened
 * it. */
#pragma once

#include "agent/gateway/request.h"
#include "sql/parse/ast_transaction.h"

typedef enum {
    TRANSACTION_NONE,
    TRANSACTION_IMPLICIT, /* ended by its caller with COMMIT or ROLLBACK; BEGIN makes it a block */
    TRANSACTION_OPEN,
    TRANSACTION_FAILED, /* refuses all but ROLLBACK; COMMIT rolls back */
} transaction_phase;

transaction_phase transaction_phase_of(const gateway *door, slice peer);
/* For statements that are sent together outside a block. DDL and FLUSH commit what came before.
 * Does nothing if the connection has a transaction. */
void transaction_begin_implicit(gateway *door, slice peer);
/* For an error that no request of the transaction saw. Rolls an implicit one back. */
void transaction_fail(gateway *door, slice peer);
/* Rolls back, because the connection has gone. */
void transaction_forget(gateway *door, slice peer);

/* Just after a transaction has begun: the session's defaults, for the modes that it left unstated.
 */
void transaction_default_modes(gateway *door, slice peer, transaction_modes defaults);
/* Those that are in force. Without a transaction both are unstated. */
transaction_modes transaction_modes_of(const gateway *door, slice peer);
