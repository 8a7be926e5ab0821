/* What the word at the cursor may become: a keyword, or a name from the catalog as it is now. */
#pragma once

#include "base/buffer.h"
#include "client/weir.h"

typedef struct {
    size_t start; /* of the word, in the text */
    /* Sorted, as they are to be typed, and safe to show. A function's ends in its parenthesis. */
    VECTOR(const char *) choices;
} completion;

/* The text is the whole statement so far. Without a client there are only keywords. Its queries
 * may fail, so it should not be one that has a transaction. */
completion completion_find(weir_client *catalog, slice text, size_t cursor, arena *memory);
