#include "agent/operators/metered.h"

void *metered_resize(size_t *meter, void *block, size_t old_bytes, size_t new_bytes)
{
    *meter += new_bytes - old_bytes;
    if (new_bytes == 0) {
        free(block);
        return NULL;
    }
    char *resized = memory_resize(block, new_bytes);
    if (new_bytes > old_bytes)
        memset(resized + old_bytes, 0, new_bytes - old_bytes);
    return resized;
}

void metered_own_string(size_t *meter, string *text)
{
    if (text->size <= STRING_INLINE)
        return;
    *meter += text->size;
    text->pointer = memcpy(memory_alloc(text->size), text->pointer, text->size);
}

void metered_free_string(size_t *meter, string *text)
{
    if (text->size > STRING_INLINE)
        metered_free(meter, (char *)text->pointer, text->size);
    *text = (string){.words = {0, 0}};
}
