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

shard_rows *shards_list_rows(const uint32_t *shard_of, uint32_t rows, uint32_t shards,
                             arena *memory)
{
    shard_rows *lists = arena_zeroed(memory, shards * sizeof *lists);
    for (uint32_t row = 0; row < rows; row++)
        lists[shard_of[row]].count++;
    uint32_t *room = ARENA_ARRAY(memory, uint32_t, rows);
    for (uint32_t shard = 0; shard < shards; shard++) {
        lists[shard].rows = room;
        room += lists[shard].count;
        lists[shard].count = 0;
    }
    for (uint32_t row = 0; row < rows; row++) {
        shard_rows *list = &lists[shard_of[row]];
        list->rows[list->count++] = row;
    }
    return lists;
}
