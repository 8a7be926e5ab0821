/* Reads msgpack of a fixed shape in place, with no memory. The first fault is remembered, and what
 * is read after it is zero or empty, so the caller checks once. */
#pragma once

#include "topics/message.h"

typedef struct {
    slice rest;
    bool failed;
} tokens;

static inline msgpack_object tokens_next(tokens *self, msgpack_object_type type)
{
    msgpack_object token;
    if (!self->failed && message_token(&self->rest, &token) &&
        (token.type == type ||
         (type == MSGPACK_OBJECT_NEGATIVE_INTEGER &&
          token.type == MSGPACK_OBJECT_POSITIVE_INTEGER && token.via.u64 <= INT64_MAX)))
        return token;
    self->failed = true;
    memset(&token, 0, sizeof token);
    return token;
}

static inline uint64_t tokens_uint(tokens *self, uint64_t max)
{
    uint64_t number = tokens_next(self, MSGPACK_OBJECT_POSITIVE_INTEGER).via.u64;
    self->failed |= number > max;
    return self->failed ? 0 : number;
}

static inline int64_t tokens_int(tokens *self)
{
    return tokens_next(self, MSGPACK_OBJECT_NEGATIVE_INTEGER).via.i64;
}

static inline slice tokens_bytes(tokens *self)
{
    msgpack_object_bin bin = tokens_next(self, MSGPACK_OBJECT_BIN).via.bin;
    return (slice){bin.ptr, bin.size};
}

/* The number of items, which follow. */
static inline uint32_t tokens_array(tokens *self)
{
    return tokens_next(self, MSGPACK_OBJECT_ARRAY).via.array.size;
}

static inline void tokens_expect_array(tokens *self, uint32_t items)
{
    if (tokens_array(self) != items)
        self->failed = true;
}
