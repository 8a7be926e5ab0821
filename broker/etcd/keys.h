/* A cluster's keys in etcd. See docs/formats.md. */
#pragma once

#include "base/memory.h"

typedef struct {
    const char *prefix;
    const char *leader; /* lives as long as the leading broker's lease */
    const char *head;   /* says which pieces make the catalog */
} etcd_keys;

etcd_keys etcd_keys_under(const char *prefix, arena *memory);
/* These sort as their numbers do. */
const char *etcd_piece_key(const etcd_keys *self, uint64_t number, arena *memory);
