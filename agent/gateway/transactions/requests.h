/* Where the gateway's requests meet their transactions. Each function is also for a request that
 * belongs to none. */
#pragma once

#include "agent/gateway/statements.h"
#include "agent/runtime/transaction/transaction.h"

/* connections.c */

/* Has `handle` take the request, once the earlier ones of its transaction are answered. */
bool transaction_admit(request *asked, request_handler *handle);
/* The request is answered or dropped. */
void transaction_leave(request *asked, bool has_failed);
request_handler handle_renew;
/* Lets go of the transactions that clients have abandoned, and of snapshots that cost too much. */
void transactions_tick(gateway *door);
void transactions_destroy(gateway *door);

/* control.c */

bool run_transaction(request *asked, invocation call);

/* statements.c */

typedef enum { ENTRY_GRANTED, ENTRY_PUT_OFF, ENTRY_REFUSED } statement_entry;

/* Before a statement is planned; sets its time. One that is put off is handled again later. */
statement_entry transaction_enter_statement(request *asked, invocation *call);
/* The same before rows are published, and transaction_place() too. */
bool transaction_enter_publication(request *asked, const relation *target);

/* `*agent` is where the plan would run outside a transaction, and becomes where it is to run.
 * `target` is the relation that it writes, or NULL. */
bool transaction_place(request *asked, const plan *source, const relation *target,
                       const char **agent);
/* After that: whether the plan would see the transaction's writes if it ran in that partition,
 * which is NULL for several. If not, an implicit transaction commits them first. */
statement_entry transaction_enter_plan(request *asked, const invocation *call, const plan *source,
                                       const char *partition_name);
/* Whether a query of a transaction is to run its stages in the branches of the shards that it
 * reads. */
bool transaction_scatters(const request *asked, const plan *source);
/* What the request reads and writes through on this agent; NULL if it stands alone. */
transaction *transaction_of(const request *asked);
/* Whether the request needs a `branch` field if it is forwarded; and its value for that agent. */
bool transaction_has_branches(const request *asked);
void transaction_pack_branch(request *asked, const char *agent, buffer *out);
