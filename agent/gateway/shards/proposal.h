/* The rows that an INSERT, an UPSERT or an ERASE proposes to a sharded relation. They are worked
 * out once, since they may be random or read what changes, and are dealt to the shards. */
#pragma once

#include "agent/gateway/placement.h"
#include "agent/gateway/shards/share.h"

typedef struct proposal proposal;

typedef struct {
    frame_list frames;
    uint64_t rows;
} dealt_rows;

/* Lives in the call's arena. With PLACED_ELSEWHERE the request waits, and is then handled again. */
placement proposal_start(request *asked, const invocation *call, const write_plan *how,
                         proposal **started);
/* Sets the request's deadline. */
query_status proposal_step(proposal *self);
/* Must come before the end of the arena. */
void proposal_stop(proposal *self);

const dealt_rows *proposal_rows_of(const proposal *self, uint32_t shard);
uint64_t proposal_count(const proposal *self);
/* Takes a row for each proposed one, shard after shard, and gives them in the order proposed. */
const batch *proposal_restore_order(const proposal *self, const batch *by_shard);

/* For a request with `propose`: answers with the rows, for the partition that is to deal them. */
bool run_proposal(request *asked, invocation call, const write_plan *how);
