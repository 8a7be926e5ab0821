/* Sorts rows into the files of their partitions, with bounded memory. */
#pragma once

#include "replication/files/file_set.h"
#include "replication/files/layout.h"

typedef struct file_writer file_writer;

/* Borrows the layout. After any failure the writer can only be closed, which loses what is
 * uncommitted. */
file_writer *file_writer_open(disk *storage, const char *directory, const char *identity,
                              const file_layout *layout, error *err);
void file_writer_close(file_writer **self);
const position_set *file_writer_position(const file_writer *self);

/* Rows or changes of the layout's input. */
bool file_writer_add(file_writer *self, const batch *rows, error *err);
/* Right after a commit: a file of its own with file_layout_truncation(). */
bool file_writer_truncate(file_writer *self, error *err);
/* Whether a file has reached roll_bytes, or there are very many. More rows may still be added. */
bool file_writer_is_full(const file_writer *self);
/* Ends all files, and makes them visible. */
bool file_writer_commit(file_writer *self, const position_set *next, error *err);
