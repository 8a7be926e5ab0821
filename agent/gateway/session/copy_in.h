/* Runs COPY FROM STDIN: turns the bytes that a client sends into batches, and writes them in the
 * session's transaction, all or none. See docs/copy.md. */
#pragma once

#include "agent/gateway/session/session.h"
#include "sql/parse/ast_copy.h"

typedef struct copy_in copy_in;

/* `how` must outlive it. `is_last` is as for portal_next(). */
copy_in *copy_in_new(gateway *door, session *owner, const ast_copy *how, bool is_last, error *err);
/* Before QUERY_DONE, only along with session_fail() or the session's end, which take back what it
 * has written. */
void copy_in_destroy(copy_in **self);

/* How many columns each row of the data has. */
uint32_t copy_in_columns(const copy_in *self);

/* These two only take note, and follow a QUERY_READY. The data may be cut anywhere. */
void copy_in_feed(copy_in *self, slice data);
void copy_in_end(copy_in *self);

/* Makes the next step fail, unless the commit has begun. So does statement_timeout. */
void copy_in_cancel(copy_in *self);

/* Works on what it was fed. QUERY_READY asks for more. After QUERY_WAITING it is called again at
 * the deadline, or after any step of the agent. QUERY_DONE comes only after copy_in_end(). */
query_status copy_in_step(copy_in *self, error *err);
int64_t copy_in_deadline(const copy_in *self);
/* After QUERY_DONE, the n of "COPY n". */
uint64_t copy_in_rows(const copy_in *self);
