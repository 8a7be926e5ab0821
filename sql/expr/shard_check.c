#include "sql/expr/shard_check.h"

#include <inttypes.h>

#include "base/sharding.h"
#include "sql/expr/function.h"

bool shard_check_key(const relation *shard, const column *key, arena *memory, error *err)
{
    const sharding *split = &shard->sharding;
    for (uint32_t at = 0; at < split->key.count; at++)
        if (column_is_null(&key[at], 0))
            return true;
    const uint32_t right = *shards_of_keys(key, split->key.count, 1, split->count, memory);
    return right == split->number ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "a transaction stays in one shard: this one runs in shard %" PRIu32
                     ", and the key is in shard %" PRIu32 " of %s",
                     split->number, right, shard->name);
}

ROW_KERNEL(pass_if_own)
{
    const uint32_t count = self->node->arg_count - 1;
    column *key = ARENA_ARRAY(self->memory, column, count);
    for (uint32_t at = 0; at < count; at++) {
        const value part = arg_value(self, at + 1, row);
        key[at] = column_repeat(self->args[at + 1].data.type, &part, 1, self->memory);
    }
    const value item = arg_value(self, 0, row);
    return shard_check_key(self->node->prepared, key, self->memory, self->err) &&
           put_value(self, row, &item);
}

const expr *expr_within_shard(const expr *item, const expr *const *key, const relation *shard,
                              arena *memory)
{
    static const function within_shard = {
        "within_shard", ANY, {ANY}, .run = pass_if_own, .variadic = true};
    const uint32_t count = shard->sharding.key.count;
    const expr **args = ARENA_ARRAY(memory, const expr *, count + 1);
    args[0] = item;
    memcpy(args + 1, key, count * sizeof *key);
    return expr_apply_prepared(&within_shard, item->type, args, count + 1, shard, memory);
}
