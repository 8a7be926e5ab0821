/* A libpq connection that waits only in connector_wait(), and whose errors say what to change and
 * never hold a password. */
#pragma once

#include <libpq-fe.h>

#include "replication/connector.h"

typedef struct pg_connection pg_connection;

typedef enum { PG_ORDINARY, PG_REPLICATION } pg_mode;

/* The connection string or URI without its passwords. */
const char *pg_public_address(const char *secret, arena *memory, error *err);

/* To the connector's database, which must be PostgreSQL 13 or later. The session has UTF-8, ISO
 * dates in UTC, exact floats, hex bytea, no statement or idle time-outs and an empty search_path.
 * A server that stops answering is noticed. */
pg_connection *pg_connect(connector *owner, pg_mode mode, error *err);
void pg_disconnect(pg_connection **self);
/* Does not block. */
PGconn *pg_raw(pg_connection *self);

/* Runs SQL and gives its last result, which the caller clears; or the one that starts a COPY. An
 * error has the server's SQLSTATE, or SQLSTATE_CONNECTION. Without parameters, which are in text
 * form, there may be several statements, or a replication command. */
PGresult *pg_query(pg_connection *self, const char *sql, const char *const *params, size_t count,
                   error *err);
bool pg_execute(pg_connection *self, const char *sql, error *err);

/* pg_query() in two halves, for one statement that may take long. After pg_pump(), the second does
 * not wait for it unless PQisBusy(). */
bool pg_send(pg_connection *self, const char *sql, error *err);
PGresult *pg_receive(pg_connection *self, error *err);

/* From now on a wait fails if the server says nothing for this long. */
void pg_set_patience(pg_connection *self, int64_t patience_us);

/* Sends what is queued, and takes in what has come, without waiting. */
bool pg_pump(pg_connection *self, error *err);
/* For connector_wait(). */
struct pollfd pg_descriptor(pg_connection *self);

/* For COPY FROM STDIN. Waits while the server is behind. */
bool pg_copy_put(pg_connection *self, slice bytes, error *err);

typedef enum { PG_COPY_DATA, PG_COPY_LATER, PG_COPY_ENDED, PG_COPY_FAILED } pg_copy_outcome;

/* For COPY TO STDOUT and replication: the next row or message, or else wait for the descriptor.
 * Release it with PQfreemem(). A COPY that has ended needs no pg_copy_end(). */
pg_copy_outcome pg_copy_get(pg_connection *self, char **data, size_t *size, error *err);
/* Ends a COPY, in or out, and waits for its outcome. */
bool pg_copy_end(pg_connection *self, error *err);
/* Fills `err` from the connection's last error. Returns false. */
bool pg_failed(pg_connection *self, error *err);

/* Both append, with quotes. */
void pg_quote_name(buffer *out, const char *name);
void pg_quote_text(buffer *out, const char *text);
