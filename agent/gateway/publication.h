/* The fields of a publish request, and of its reply. */
#pragma once

#include "agent/gateway/request.h"
#include "agent/runtime/writes.h"

/* Rows for a table with history may give their periods. */
const schema *publication_schema(const request *asked, const relation *target);
/* Gives one group of events. */
bool publication_read(request *asked, const relation *target, publication *events);
/* Those that this agent, and not the sender, could not read. */
rejection_list publication_own_rejections(const request *asked, const publication *events);
/* Whether they can be written as a statement would. */
bool publication_check_plain(request *asked, const publication *events);

/* `unreadable` is listed among the result's invalid events. */
void publication_answer(request *asked, const publication_result *result,
                        rejection_list unreadable);
