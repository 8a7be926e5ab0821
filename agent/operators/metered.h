/* Heap memory for operator state, counted as it changes so that the total is free to read. */
#pragma once

#include "base/type.h"

/* A size of 0 stands for no block. Bytes that are added are zero. */
void *metered_resize(size_t *meter, void *block, size_t old_bytes, size_t new_bytes);

static inline NEVER_NULL void *metered_zeroed(size_t *meter, size_t bytes)
{
    *meter += bytes;
    return memory_zeroed(bytes);
}

static inline void metered_free(size_t *meter, void *block, size_t bytes)
{
    *meter -= bytes;
    free(block);
}

/* Gives a long string bytes of its own. */
void metered_own_string(size_t *meter, string *text);
/* Frees those, and leaves the empty string. */
void metered_free_string(size_t *meter, string *text);
