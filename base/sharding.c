#include "base/sharding.h"

#include <endian.h>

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

/* The lowest bit of each byte of a word; and the factor that brings those to its top byte. */
#define LOW_BITS UINT64_C(0x0101010101010101)
#define LOW_BITS_TO_TOP UINT64_C(0x0102040810204080)

VECTORISED static void narrow(const uint32_t *restrict shard_of, uint32_t rows,
                              uint8_t *restrict out)
{
    for (size_t row = 0; row < rows; row++)
        out[row] = (uint8_t)shard_of[row];
}

/* That bit of each of 64 bytes. */
static inline uint64_t bit_plane(const uint8_t *bytes, uint32_t bit)
{
    uint64_t plane = 0;
#pragma GCC unroll 8
    for (size_t at = 0; at < 64; at += 8) {
        uint64_t eight;
        memcpy(&eight, bytes + at, sizeof eight);
        plane |= ((le64toh(eight) >> bit & LOW_BITS) * LOW_BITS_TO_TOP >> 56) << at;
    }
    return plane;
}

/* 64 rows at a time, and without the counters in memory that would make each row wait for the last.
 */
VECTORISED static void mark_shards(const uint8_t *shard_of, uint32_t rows, shard_rows *lists,
                                   uint32_t shards)
{
    for (size_t word = 0; word < bitmap_words(rows); word++) {
        uint64_t masks[MAX_SHARDS];
        masks[0] = rows - word * 64 < 64 ? (UINT64_C(1) << rows % 64) - 1 : UINT64_MAX;
        for (uint32_t bit = 0, known = 1; known < shards; bit++, known *= 2) {
            const uint64_t plane = bit_plane(shard_of + word * 64, bit);
            for (uint32_t shard = 0; shard < known; shard++) {
                masks[known + shard] = masks[shard] & plane;
                masks[shard] &= ~plane;
            }
        }
        for (uint32_t shard = 0; shard < shards; shard++)
            lists[shard].bits[word] = masks[shard];
    }
}

VECTORISED static uint32_t list_marked(const uint64_t *bits, uint32_t rows, uint32_t *restrict out)
{
    uint32_t count = 0;
    for (uint32_t first = 0; first < rows; first += 64)
        for (uint64_t word = bits[first / 64]; word; word &= word - 1)
            out[count++] = first + (uint32_t)__builtin_ctzll(word);
    return count;
}

shard_rows *shards_list_rows(const uint32_t *shard_of, uint32_t rows, uint32_t shards,
                             arena *memory)
{
    const size_t words = bitmap_words(rows);
    uint8_t *bytes = arena_zeroed(memory, words * 64);
    shard_rows *lists = ARENA_ARRAY(memory, shard_rows, shards);
    for (uint32_t shard = 0; shard < shards; shard++)
        lists[shard].bits = ARENA_ARRAY(memory, uint64_t, words);
    narrow(shard_of, rows, bytes);
    mark_shards(bytes, rows, lists, shards);
    uint32_t *room = ARENA_ARRAY(memory, uint32_t, rows);
    for (shard_rows *each = lists; each < lists + shards; room += each++->count) {
        each->rows = room;
        each->count = list_marked(each->bits, rows, room);
    }
    return lists;
}
