/* Which shard a row belongs to, and where that shard is in the catalog. See docs/shards.md.
 *
 * A sharded relation, the *whole*, has a name and no topic. Its shards follow it in the catalog.
 * Each is an ordinary stream or CTable in a partition of its own, with the whole's name, columns
 * and options, and is found only by its id. */
#pragma once

#include "base/batch.h"
#include "base/catalog.h"

#define MAX_SHARDS 64

static inline bool relation_is_sharded(const relation *self)
{
    return self->sharding.count > 0 && !self->sharding.whole_id;
}

static inline bool relation_is_shard(const relation *self)
{
    return self->sharding.count > 0 && self->sharding.whole_id;
}

/* A stream that carries rows from one stage of a view to the next. It may have deletes. */
static inline bool relation_is_exchange(const relation *self)
{
    return self->sharding.stage > 0;
}

/* Whether it is a part of a view that runs one of its stages. Such a stage may read no topic. */
static inline bool relation_runs_stage(const relation *self)
{
    return self->query && (self->source_ids.count > 0 || relation_is_exchange(self));
}

/* Whether shard k of one lives with shard k of the other, for two that are sharded. */
bool relations_are_sharded_alike(const relation *a, const relation *b);

/* The whole may be a timeline. */
uint64_t relation_shard_id(const relation *whole, uint32_t number);
const relation *catalog_shard(const catalog *self, const relation *whole, uint32_t number);
/* The relation that a shard or an exchange is part of; any other is its own. */
const relation *catalog_whole(const catalog *self, const relation *part);

/* After how long a quiet shard of a stream stops holding the others back: its own idle_timeout, or
 * the least of those of the streams that it is made from. 0 for never. */
int64_t catalog_idle_timeout(const catalog *self, const relation *stream);

/* For each row of these key columns, its shard among so many. Equal values of one layout go to the
 * same shard. Stored rows rely on this, so it never changes. */
uint32_t *shards_of_keys(const column *keys, uint32_t key_count, uint32_t rows, uint32_t shards,
                         arena *memory);
/* The same by the shard key of a whole or a shard, whose columns `rows` must have. */
uint32_t *shards_of_rows(const relation *target, const batch *rows, arena *memory);

/* The rows of one shard, by their rising numbers. */
typedef struct {
    uint32_t *rows;
    uint32_t count;
    uint64_t *bits; /* the same as a bitmap */
} shard_rows;

/* Turns what those two give into a list for each shard. */
shard_rows *shards_list_rows(const uint32_t *shard_of, uint32_t rows, uint32_t shards,
                             arena *memory);
