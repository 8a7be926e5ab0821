/* What a publisher's owner says about the users who subscribe to it. */
#pragma once

#include "base/buffer.h"

/* No label is longer, so a prefix that is cut to this matches the same ones. */
#define MAX_PREFIX_BYTES 128

typedef struct {
    uint32_t size;
    char bytes[MAX_PREFIX_BYTES];
} net_prefix;

typedef VECTOR(net_prefix) net_prefix_list;

typedef struct {
    const void *context;
    /* Adds the prefixes that the user with this key gets for asking for that one. */
    void (*expand)(const void *context, slice key, slice asked, net_prefix_list *out);
    /* Whether the user may still hear all that is published under a prefix. */
    bool (*allows)(const void *context, slice key, slice prefix);
} net_rule;

static inline net_prefix net_prefix_of(slice bytes)
{
    net_prefix made = {.size = MIN(bytes.size, MAX_PREFIX_BYTES)};
    memcpy(made.bytes, bytes.data, made.size);
    return made;
}

static inline slice net_prefix_bytes(const net_prefix *self)
{
    return (slice){self->bytes, self->size};
}

/* Whether one starts with the other. */
static inline bool net_prefixes_overlap(slice a, slice b)
{
    return memcmp(a.data, b.data, MIN(a.size, b.size)) == 0;
}
