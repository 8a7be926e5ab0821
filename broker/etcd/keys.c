#include "broker/etcd/keys.h"

#include <inttypes.h>

etcd_keys etcd_keys_under(const char *prefix, arena *memory)
{
    size_t size = strlen(prefix);
    while (size > 0 && prefix[size - 1] == '/')
        size--;
    prefix = arena_strndup(memory, prefix, size);
    return (etcd_keys){.prefix = prefix,
                       .leader = arena_printf(memory, "%s/leader", prefix),
                       .head = arena_printf(memory, "%s/head", prefix)};
}

const char *etcd_piece_key(const etcd_keys *self, uint64_t number, arena *memory)
{
    return arena_printf(memory, "%s/piece.%020" PRIu64, self->prefix, number);
}
