/* Where the output of a view goes: to its topic, or, from a stage before its last, to the exchange
 * of each row's shard. Those follow the view's own topic by id. */
#pragma once

#include "agent/runtime/view.h"

/* The view that writes an owned topic, or NULL. */
const view *routes_writer(const partition *home, const topic *written);

/* Both queue in the open commit. */
void routes_queue(const view *writer, const batch *rows);
void routes_queue_watermark(const view *writer, int64_t watermark_us);
