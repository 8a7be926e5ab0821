#include "base/sharding.h"

/* Hash tables go by the plain hash. If shards did too, each would fill only a part of its tables.
 */
#define REMIX UINT64_C(0xd6e8feb86659fd93)

bool relations_are_sharded_alike(const relation *a, const relation *b)
{
    const char *left = a->sharding.agent, *right = b->sharding.agent;
    return a->sharding.count == b->sharding.count &&
           (left && right ? strcmp(left, right) == 0 : left == right);
}

uint64_t relation_shard_id(const relation *whole, uint32_t number)
{
    ASSERT(relation_is_sharded(whole) && number < whole->sharding.count);
    const uint64_t stride = whole->options.history || whole->timeline_of ? 2 : 1;
    return whole->id + stride * (number + 1);
}

const relation *catalog_shard(const catalog *self, const relation *whole, uint32_t number)
{
    return catalog_find_id(self, relation_shard_id(whole, number));
}

const relation *catalog_whole(const catalog *self, const relation *part)
{
    return part->sharding.whole_id ? catalog_find_id(self, part->sharding.whole_id) : part;
}

int64_t catalog_idle_timeout(const catalog *self, const relation *stream)
{
    const relation *present = catalog_find_id(self, stream->id);
    if (!present)
        return 0;
    present = catalog_whole(self, present);
    if (present->options.idle_timeout_us)
        return present->options.idle_timeout_us;
    int64_t least_us = 0;
    VECTOR_EACH (input, present->inputs) {
        const int64_t own_us =
            (*input)->kind == RELATION_STREAM ? catalog_idle_timeout(self, *input) : 0;
        least_us = least_us && own_us ? MIN(least_us, own_us) : MAX(least_us, own_us);
    }
    return least_us;
}

VECTORISED static void scale_hashes(const uint64_t *restrict hashes, uint32_t rows, uint32_t shards,
                                    uint32_t *restrict out)
{
    for (size_t row = 0; row < rows; row++)
        out[row] = (uint32_t)((hashes[row] * REMIX >> 32) * shards >> 32);
}

uint32_t *shards_of_keys(const column *keys, uint32_t key_count, uint32_t rows, uint32_t shards,
                         arena *memory)
{
    uint64_t *hashes = ARENA_ARRAY(memory, uint64_t, rows);
    uint32_t *shard_of = ARENA_ARRAY(memory, uint32_t, rows);
    columns_hash(keys, key_count, rows, hashes);
    scale_hashes(hashes, rows, shards, shard_of);
    return shard_of;
}

uint32_t *shards_of_rows(const relation *target, const batch *rows, arena *memory)
{
    const column_list key = target->sharding.key;
    column *keys = ARENA_ARRAY(memory, column, key.count);
    for (uint32_t at = 0; at < key.count; at++) {
        const int found = schema_find_id(rows->schema, key.ids[at]);
        ASSERT(found >= 0);
        keys[at] = rows->columns[found];
    }
    return shards_of_keys(keys, key.count, rows->rows, target->sharding.count, memory);
}

/* Neighbours often have the same shard, and each would wait for the other's counter. So the rows
 * are cut into stretches, which have their own counters and advance side by side. */
#define STRETCHES 4

shard_rows *shards_list_rows(const uint32_t *shard_of, uint32_t rows, uint32_t shards,
                             arena *memory)
{
    uint32_t(*next)[STRETCHES] = arena_zeroed(memory, shards * sizeof *next);
    const size_t length = rows / STRETCHES, last = STRETCHES - 1;
    for (size_t at = 0; at < length; at++)
#pragma GCC unroll 4
        for (size_t stretch = 0; stretch < STRETCHES; stretch++)
            next[shard_of[stretch * length + at]][stretch]++;
    for (size_t row = STRETCHES * length; row < rows; row++)
        next[shard_of[row]][last]++;

    shard_rows *lists = ARENA_ARRAY(memory, shard_rows, shards);
    uint32_t *room = ARENA_ARRAY(memory, uint32_t, rows), end = 0;
    for (uint32_t shard = 0; shard < shards; shard++) {
        const uint32_t first = end;
        for (size_t stretch = 0; stretch < STRETCHES; stretch++) {
            const uint32_t count = next[shard][stretch];
            next[shard][stretch] = end;
            end += count;
        }
        lists[shard] = (shard_rows){room + first, end - first};
    }
    for (size_t at = 0; at < length; at++)
#pragma GCC unroll 4
        for (size_t stretch = 0; stretch < STRETCHES; stretch++) {
            const size_t row = stretch * length + at;
            room[next[shard_of[row]][stretch]++] = (uint32_t)row;
        }
    for (size_t row = STRETCHES * length; row < rows; row++)
        room[next[shard_of[row]][last]++] = (uint32_t)row;
    return lists;
}
