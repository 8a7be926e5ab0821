/* A window that moves over the bytes of a file, a pipe or memory, with gzip and UTF-16 undone. */
#pragma once

#include "base/buffer.h"

/* This many zero bytes follow the window. */
#define SOURCE_PADDING 64

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct source source;

/* The path "-" is standard input. */
source *source_open(const char *path, int stop_descriptor, error *err);
/* Borrows the bytes. */
source *source_open_bytes(slice bytes);
void source_close(source **self);
/* A fill fails once gzip has given more than this. 0 is no limit. */
void source_limit(source *self, size_t max_inflated_bytes);

/* A second source, which goes on from the start of this one's window and takes nothing from it.
 * Close it before this one is filled again. What it reads from a pipe is kept for this one, and it
 * pauses once that is MAX_AHEAD_BYTES. */
source *source_fork(source *self);
#define MAX_AHEAD_BYTES (64 << 20)
/* Makes a fork pause when its pipe has been quiet for so long. */
void source_set_patience(source *self, int patience_ms);
/* Whether the last fill failed only because of a pause. */
bool source_is_paused(const source *self);
/* Whether a fill might have to wait for a writer. */
bool source_would_wait(const source *self);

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
