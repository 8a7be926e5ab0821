/* A file of checksummed records that appears whole or not at all: a checkpoint, or the broker's
 * catalog. The reader asks for what the writer wrote, in the same order. See docs/formats.md.
 *
 * Both sides remember their first failure and do nothing after it, so callers check once. */
#pragma once

#include "base/batch.h"
#include "base/disk.h"

typedef struct state_writer state_writer;
typedef struct state_reader state_reader;

/* Writes beside `path`. `kind` is a word that the reader must expect, and `version` is that of the
 * contents. */
state_writer *state_writer_new(disk *storage, const char *path, const char *kind, uint32_t version,
                               error *err);
void state_write_int(state_writer *self, int64_t number);
void state_write_bytes(state_writer *self, slice bytes);
/* With its signs and `behind`. Column ids must differ from each other. */
void state_write_batch(state_writer *self, const batch *rows);
uint64_t state_writer_bytes(const state_writer *self);
/* Syncs the file and puts it in the place of `path`. */
bool state_writer_commit(state_writer *self, error *err);
/* Removes the file unless it was committed. */
void state_writer_destroy(state_writer **self);

/* SQLSTATE_NO_FILE if there is none. A version over `max_version` is refused as too new. */
state_reader *state_reader_new(disk *storage, const char *path, const char *kind,
                               uint32_t max_version, error *err);
uint32_t state_reader_version(const state_reader *self);
/* After a failure these give 0, no bytes and no rows. Bytes are valid until the next read. */
int64_t state_read_int(state_reader *self);
slice state_read_bytes(state_reader *self);
batch *state_read_batch(state_reader *self, const schema *fields, arena *memory);
/* For contents that make no sense, although their checksum is right. */
void state_reader_fail(state_reader *self, const char *reason);
/* Whether all is well so far. The error names the file and the offset. */
bool state_reader_check(const state_reader *self, error *err);
void state_reader_destroy(state_reader **self);

/* Reads a file of any kind to its end, for its checksums alone. */
bool state_file_check(disk *storage, const char *path, error *err);
