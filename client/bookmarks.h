/* A named subscriber's place, of which each shard's owner keeps its part. */
#pragma once

#include "client/route.h"
#include "topics/subscriber_set.h"

#define ALL_SHARDS UINT64_MAX

typedef struct bookmarks bookmarks;

/* Borrows the route. */
bookmarks *bookmarks_new(weir_client *client, const route *path, const char *name);
void bookmarks_destroy(bookmarks **self);

/* `seq` is 0 for a shard that has none. */
bool bookmarks_load(bookmarks *self, position_set *out);
/* Writes to those of `shards`, a bit for each, in which the place has changed. Within a snapshot
 * there is nothing to keep: what led to this one leads to the next. */
bool bookmarks_save(bookmarks *self, const position_set *places, uint64_t shards,
                    int64_t give_up_us);
/* Whether nothing is left to save. */
bool bookmarks_are_at(const bookmarks *self, const position_set *places);
