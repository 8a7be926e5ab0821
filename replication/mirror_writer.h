/* Writes a source's mirrors, whatever the database: transactions across tables, each stored
 * together with the position in the change log that it reaches.
 *
 * Writes are sent as they come, and several commits may be on their way. Nothing is sent twice:
 * after any failure the writer is of no more use, and a new one says where to start again. */
#pragma once

#include "replication/connector.h"
#include "topics/mirror_steps.h"

typedef struct mirror_writer mirror_writer;

/* Waits for the agent, which from then on refuses earlier writers of this source. */
mirror_writer *mirror_writer_open(connector *source, error *err);
void mirror_writer_destroy(mirror_writer **self);

/* What the agent had at the opening. A position is a few bytes that only the source understands,
 * and is empty before the first commit. So is a mirror's `memo`, which goes with its state. */
slice mirror_writer_start(const mirror_writer *self);
mirror_standing mirror_writer_standing(const mirror_writer *self, uint64_t mirror_id);

/* These add to the open transaction, in order. They wait while too much is unacknowledged. Writes
 * to a mirror that has been dropped are ignored.
 *
 * Rows have the mirror's columns. An insert replaces the row with its key, and a delete needs only
 * the key. An update's old half is needed only if the key changes, and only has the key.
 * `unchanged`, unless NULL, says for each column whether all these rows keep the value they have.
 * `times_us` is for a mirror with history: when each row was committed. It is NULL in a copy.
 * A row over MIRROR_MAX_ROW_BYTES fails with SQLSTATE_LIMIT. That writes none of the rows, and is
 * the one failure after which the writer can go on. */
bool mirror_write(mirror_writer *self, const relation *mirror, const batch *rows,
                  const bool *unchanged, const int64_t *times_us, error *err);
/* Rows that the transaction does not write after this are deleted when it commits. Subscribers see
 * only the differences. With no rows after it, this is TRUNCATE. A copy has the time of its
 * snapshot. */
bool mirror_replace(mirror_writer *self, const relation *mirror, int64_t time_us, bool is_copy,
                    error *err);
bool mirror_set_standing(mirror_writer *self, const relation *mirror, mirror_standing standing,
                         error *err);
/* Ends the transaction, which may be empty, and does not wait for it. With it, the live mirrors
 * have all that was committed by `reached_us`, on the database's clock. */
bool mirror_commit(mirror_writer *self, slice position, int64_t reached_us, error *err);

/* How many commits are not yet durable. While there are some, a source does well to gather further
 * transactions into one. Acknowledgements arrive during connector_wait(). */
size_t mirror_writer_pending(const mirror_writer *self);
/* The position of the last durable commit. Fails if the writer has. */
bool mirror_writer_durable(const mirror_writer *self, slice *position, error *err);
