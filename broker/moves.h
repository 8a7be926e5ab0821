/* Moves partitions between agents. See docs/placement.md.
 *
 * All there is to a move is in the catalog, so any process may die at any point. It has these
 * stages, which an entry's `moving_to` and replicas tell apart:
 *   1. it is asked for, and waits its turn;
 *   2. the agent has a replica, which the owner fills;
 *   3. once that is in sync, the agent owns the partition, and the old owner keeps a replica;
 *   4. once the agent runs it, the move is over, and a replica that is not needed goes. */
#pragma once

#include "broker/failover.h"

bool moves_have_work(const catalog *current);
/* Takes each move a stage further if it can, and starts those that empty a draining agent.
 * `version` is that of the last catalog that was committed. */
void moves_review(review *self, uint64_t version);

/* Starts a move in place of any other. With the owner's name it only ends that one. */
void move_request(review *self, partition_entry *entry, const char *agent);
/* Asks for the moves that even out the agents that are up and not draining. Returns how many. */
size_t moves_rebalance(review *self);
