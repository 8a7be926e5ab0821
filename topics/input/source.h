/* A window that moves over the bytes of a file, a pipe or memory, after gzip and UTF-16 are undone.
 */
#pragma once

#include "base/buffer.h"

/* This many zero bytes follow the window. */
#define SOURCE_PADDING 64

typedef struct source source;

/* The path "-" is standard input. */
source *source_open(const char *path, int stop_descriptor, error *err);
/* Borrows the bytes. */
source *source_open_bytes(slice bytes);
void source_close(source **self);
/* A fill fails once gzip has given more than this. 0 is no limit. */
void source_limit(source *self, size_t max_inflated_bytes);

/* What has arrived and is not consumed. The bytes stay in place until the next fill. */
slice source_window(const source *self);
/* Whether the window holds all that is left. */
bool source_ended(const source *self);
/* Adds what has arrived. Waits until there is something, or the input ends. */
bool source_fill(source *self, error *err);
void source_consume(source *self, size_t bytes);

/* Before anything is consumed: drops a byte order mark, and turns UTF-16 into UTF-8 from now on. */
bool source_expect_text(source *self, error *err);
/* Whether that showed the text to be Unicode. */
bool source_is_unicode(const source *self);

/* The line, from 1, of that offset in the window. Offsets must not go back. */
uint64_t source_line_at(source *self, size_t offset);
uint64_t source_bytes_read(const source *self);
