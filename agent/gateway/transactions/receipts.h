/* A shard's commit leaves a receipt, so that a COMMIT whose answer was lost can be sent again.
 *
 * It is a producer's mark on a topic that the commit wrote, so it is logged with the commit and is
 * forgotten in time. Its name serves one commit at a time, and the numbers under a name rise. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/transaction/transaction.h"

/* One that no other request of this partition has until this one ends. */
commit_receipt receipt_new(request *asked);
void receipt_pack(commit_receipt self, map_writer *fields);

/* Has the transaction leave the receipt that its COMMIT has, if any. */
bool receipt_take(request *asked, transaction *part);
/* For a COMMIT whose branch is gone: answers it if it was made, and else leaves it unanswered.
 * Fails if that cannot be told any more. */
bool receipt_answer(request *asked);
