/* Sees an ERASE through on all agents, and goes on trying after a failure or a restart for as long
 * as its table is marked (agent/runtime/erasure.h).
 *
 * It does so in rounds of `purge` requests. As in FLUSH, each round carries the deletes one view
 * further. One more waits for the sinks, and in the last each agent rewrites its files. */
#pragma once

#include "agent/gateway/request.h"

/* Takes up what the partition had not finished when it last ran. */
void erasers_resume(gateway *door);
/* Returns a deadline. */
int64_t erasers_step(gateway *door);
void erasers_destroy(gateway *door);

/* After erasure_commit(): answers with the count once a whole attempt has been made. */
bool eraser_answer_when_done(request *asked, const topic *table, uint64_t count);
