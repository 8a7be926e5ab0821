/* Small whole files, and the digests by which two hosts compare them. */
#pragma once

#include "base/buffer.h"

/* With a zero byte after it; of standard input if `path` is NULL. SQLSTATE_NO_FILE if there is
 * none. */
bool file_load(const char *path, arena *memory, slice *out, error *err);
/* Durably, privately, and whole or not at all. It makes the directories on the way. */
bool file_replace(const char *path, slice contents, error *err);

/* BLAKE2b, in hexadecimal. */
const char *digest_of(slice bytes, arena *memory);
/* That of a file's contents, or "" if it cannot be read. */
const char *file_digest(const char *path, arena *memory);
