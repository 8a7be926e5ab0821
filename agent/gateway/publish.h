/* What publishing to one topic and to a sharded relation ask of each other. */
#pragma once

#include "agent/gateway/request.h"

/* As INSERT or UPSERT would, to a topic that is here: one bad event fails all. Does not answer. */
bool publish_as_statement(request *asked, topic *target, batch *rows);
void publish_answer_statement(request *asked, uint64_t rows);

/* Splits the request's events by key, and answers for all shards. */
bool publish_to_shards(request *asked, const relation *whole);
