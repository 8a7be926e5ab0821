#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

#define FIRST_CHUNK_BYTES 1024
#define MAX_GROWTH_BYTES ((size_t)1 << 20)
#define MAX_KEPT_BYTES ((size_t)8 << 20)
/* After this many resets in a row that found the kept chunk mostly unused, it is given back. */
#define MAX_LEAN_RESETS 256

typedef struct chunk {
    struct chunk *older;
    size_t bytes;
    _Alignas(ARENA_ALIGNMENT) char data[];
} chunk;

typedef struct cleanup {
    struct cleanup *older;
    void (*release)(void *resource);
    void *resource;
} cleanup;

struct arena {
    arena_front front;
    cleanup *cleanups;
    chunk *chunks;
    size_t next_chunk_bytes;
    unsigned lean_resets;
};

arena *arena_new(void)
{
    arena *self = NEW(arena);
    self->next_chunk_bytes = FIRST_CHUNK_BYTES;
    return self;
}

void arena_on_release(arena *self, void (*release)(void *resource), void *resource)
{
    self->cleanups =
        arena_copy(self, &(cleanup){self->cleanups, release, resource}, sizeof(cleanup));
}

static void run_cleanups(arena *self)
{
    for (; self->cleanups; self->cleanups = self->cleanups->older)
        self->cleanups->release(self->cleanups->resource);
}

static void free_chunks(arena *self)
{
    while (self->chunks) {
        chunk *older = self->chunks->older;
        free(self->chunks);
        self->chunks = older;
    }
    self->front.next = NULL;
    self->front.room_bytes = 0;
}

void arena_destroy(arena **self)
{
    if (!*self)
        return;
    run_cleanups(*self);
    free_chunks(*self);
    free(*self);
    *self = NULL;
}

/* Work that took several chunks gets a single one the next time, so that a steady load settles on
 * one block of memory that stays in the cache. */
void arena_reset(arena *self)
{
    run_cleanups(self);
    chunk *kept = self->chunks;
    size_t used_bytes = self->front.used_bytes;
    self->front.used_bytes = 0;
    if (!kept)
        return;

    bool is_lean = kept->bytes > MAX_GROWTH_BYTES / 4 && used_bytes < kept->bytes / 8;
    self->lean_resets = is_lean ? self->lean_resets + 1 : 0;
    if (kept->older || kept->bytes > MAX_KEPT_BYTES || self->lean_resets > MAX_LEAN_RESETS) {
        free_chunks(self);
        self->next_chunk_bytes =
            MIN(used_bytes + used_bytes / 2 + FIRST_CHUNK_BYTES, MAX_KEPT_BYTES);
        self->lean_resets = 0;
        return;
    }
    self->front.next = kept->data;
    self->front.room_bytes = kept->bytes;
    ASAN_POISON_MEMORY_REGION(kept->data, kept->bytes + ARENA_SLACK);
}

size_t arena_bytes(const arena *self)
{
    return self->front.used_bytes;
}

size_t arena_footprint_bytes(const arena *self)
{
    size_t bytes = sizeof *self;
    for (const chunk *each = self->chunks; each; each = each->older)
        bytes += sizeof *each + each->bytes + ARENA_SLACK;
    return bytes;
}

char *arena_take_from_new_chunk(arena *self, size_t bytes)
{
    size_t chunk_bytes = MAX(bytes, self->next_chunk_bytes);
    chunk *added = memory_alloc(sizeof(chunk) + chunk_bytes + ARENA_SLACK);
    *added = (chunk){.older = self->chunks, .bytes = chunk_bytes};
    ASAN_POISON_MEMORY_REGION(added->data, chunk_bytes + ARENA_SLACK);
    self->chunks = added;
    self->next_chunk_bytes = MIN(2 * self->next_chunk_bytes, MAX_GROWTH_BYTES);

    if (chunk_bytes - bytes >= self->front.room_bytes) {
        self->front.next = added->data + bytes;
        self->front.room_bytes = chunk_bytes - bytes;
    }
    return added->data;
}

void *arena_zeroed(arena *self, size_t bytes)
{
    return memset(arena_alloc(self, bytes), 0, bytes);
}

void *arena_copy(arena *self, const void *data, size_t bytes)
{
    void *copy = arena_alloc(self, bytes);
    return bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

char *arena_strdup(arena *self, const char *string)
{
    return arena_copy(self, string, strlen(string) + 1);
}

char *arena_strndup(arena *self, const char *data, size_t size)
{
    char *copy = arena_alloc(self, size + 1);
    if (size > 0)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *arena_printf(arena *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    ASSERT(size >= 0);

    char *text = arena_alloc(self, (size_t)size + 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}
