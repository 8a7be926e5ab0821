/* A view, a history or a trigger that runs in parts is reported by each, and has one row. */
#pragma once

#include "topics/message.h"

/* Merges the maps that have the same `name`. Counts add up, and are NULL if a part does not give
 * its own. The latest time, the worst `state` and the first of other texts stand for all, and
 * `agent` lists every agent. */
msgpack_object_array report_add_up(msgpack_object_array rows, arena *memory);
