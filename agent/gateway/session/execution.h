/* A statement that a session has handed to the gateway, and the rows that come of it. Rows of a
 * cursor on this agent are read in place; those of another agent's come as frames. */
#pragma once

#include "agent/gateway/session/session.h"

/* All zeros has not started. */
typedef struct {
    session *owner;
    const schema *fields; /* NULL if it gives no rows */
    bool has_started, is_waiting, is_endless, is_exhausted;
    error *failure;
    stop_reason withdrawn_for;
    uint64_t count; /* of the rows that it wrote */
    uint64_t cursor_id;

    arena *fetched_memory;
    VECTOR(const batch *) fetched;
    size_t next_batch;
    uint32_t next_row;
} execution;

/* `body` is an `open`, whose rows must have those fields, or with NULL an `exec`. */
void execution_start(execution *self, session *owner, slice body, const schema *fields);
/* QUERY_READY once the request is answered. */
query_status execution_settle(execution *self, error *err);
/* As cursor_next(). With QUERY_WAITING it may lower the session's deadline. */
query_status execution_next(execution *self, uint32_t max_rows, const batch **rows, error *err);
/* Asks that its request fail, if that has had no effect yet. execution_settle() tells. */
void execution_withdraw(execution *self, stop_reason reason);
/* After QUERY_WAITING, if it is not called again for now. Its cursor then counts as idle. */
void execution_rest(const execution *self);
/* Drops its request, closes its cursor, and leaves it as all zeros. */
void execution_end(execution *self);
