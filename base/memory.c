#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>

static _Noreturn void out_of_memory(size_t bytes)
{
    fprintf(stderr, "weir: out of memory (%zu more bytes were needed)\n", bytes);
    abort();
}

static void *granted(void *block, size_t bytes)
{
    if (!block)
        out_of_memory(bytes);
    return block;
}

void *memory_alloc(size_t bytes)
{
    return granted(malloc(MAX(bytes, 1)), bytes);
}

void *memory_zeroed(size_t bytes)
{
    return granted(calloc(1, MAX(bytes, 1)), bytes);
}

void *memory_resize(void *block, size_t bytes)
{
    return granted(realloc(block, MAX(bytes, 1)), bytes);
}

char *memory_strdup(const char *string)
{
    size_t bytes = strlen(string) + 1;
    return memcpy(memory_alloc(bytes), string, bytes);
}

char *memory_printf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0)
        out_of_memory(strlen(format));
    return text;
}

/* Raises *capacity to hold `needed` items, and returns its size in bytes. */
static size_t raise_capacity(size_t *capacity, size_t needed, size_t item_bytes)
{
    size_t bytes;
    *capacity = MAX(MAX(needed, 4), *capacity * 2);
    if (__builtin_mul_overflow(*capacity, item_bytes, &bytes))
        out_of_memory(SIZE_MAX);
    return bytes;
}

void *vector_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    if (items && needed <= *capacity)
        return items;
    return memory_resize(items, raise_capacity(capacity, needed, item_bytes));
}

void *arena_vector_grow(arena *self, void *items, size_t *capacity, size_t needed,
                        size_t item_bytes)
{
    if (items && needed <= *capacity)
        return items;
    size_t old_bytes = *capacity * item_bytes;
    void *grown = arena_alloc(self, raise_capacity(capacity, needed, item_bytes));
    if (items)
        memcpy(grown, items, old_bytes);
    return grown;
}

void memory_give_back(void)
{
    malloc_trim(0);
}

void memory_tune_for_batches(void)
{
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
}
