/* Requests to the cluster's partitions, this one included, by name. A lobby's name stands for
 * whatever has that agent's port P. */
#pragma once

#include "agent/runtime/partition.h"
#include "topics/channel.h"

typedef struct peers peers;

/* Finds them in the partition's catalog. */
peers *peers_new(const partition *home, bool use_ipc);
void peers_destroy(peers **self);

/* For subscribers, which then share their connections. They go before this does. */
const platform *peers_platform(const peers *self);

/* Where one is best reached. Fails if it has left the catalog. */
bool peers_locate(const peers *self, const char *name, endpoints *out, error *err);

/* As channel_call(). If it returns false, the handler is not called. */
bool peers_call(peers *self, const char *name, slice request, call_timeouts timeouts,
                reply_handler *handle, void *context, error *err);
void peers_cancel(peers *self, const void *context);

int64_t peers_step(peers *self);
/* Whether the last step's deadline is out of date. */
bool peers_have_news(peers *self);
