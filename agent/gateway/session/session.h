/* A client's SQL session as PostgreSQL has it: settings, prepared statements, and portals, which
 * share their names with cursors. It knows no wire format, does no I/O, and never blocks.
 *
 * What gives QUERY_WAITING is called again with the same arguments, at session_deadline() or after
 * any step of the agent. Nothing else is asked of the session meanwhile, but to cancel or end it.
 */
#pragma once

#include "agent/gateway/gateway.h"
#include "agent/runtime/point_lookup.h"
#include "agent/runtime/query.h"
#include "sql/parse/parser.h"

typedef struct session session;
typedef struct prepared prepared;
typedef struct portal portal;

/* Hears of what is no error, with a severity such as "WARNING". */
typedef void notice_handler(void *context, const char *severity, const error *notice);

/* `user` is the name that it goes by if it has not logged in, as USER_CLUSTER. */
session *session_new(gateway *door, uint64_t user_id, const char *user, const char *database,
                     int32_t process_id, notice_handler *on_notice, void *context);
/* Closes its portals, and rolls back. */
void session_destroy(session **self);
/* The name of its connection, for local requests that belong to its transaction. */
slice session_peer(const session *self);
uint64_t session_user(const session *self);
int64_t session_deadline(const session *self);

/* Sets a setting, and what RESET returns it to, as a start-up packet does. */
bool session_configure(session *self, const char *name, const char *text, error *err);
/* Gives, once for each change and at first for all, a setting that clients are told of. */
bool session_next_report(session *self, const char **name, const char **text);
/* Appends the text form of a value that is not NULL, in the session's time zone. */
void session_format(const session *self, sql_type type, const value *item, buffer *out);
/* Reads a text form, in the session's time zone. */
bool session_parse(const session *self, sql_type type, slice text, arena *memory, value *out,
                   error *err);

/* The letters are PostgreSQL's. */
typedef enum { SESSION_IDLE = 'I', SESSION_IN_BLOCK = 'T', SESSION_FAILED = 'E' } session_phase;

session_phase session_phase_of(const session *self);
/* Unless it has a transaction. For writes that no portal makes. */
void session_begin_implicit(session *self);
/* For every error that the client is told of: fails a transaction block, or rolls back an implicit
 * transaction. */
void session_fail(session *self);
/* Ends a run of statements: commits an implicit transaction, and outside a block closes the portals
 * that are not held. Gives QUERY_DONE, QUERY_WAITING or QUERY_FAILED. */
query_status session_sync(session *self, error *err);
/* Makes the statement that is running fail with 57014 at its next call, unless it may be committing
 * already. Does nothing if none is. */
void session_cancel(session *self);

typedef enum { NOT_STOPPED, STOPPED_BY_USER, STOPPED_BY_TIMEOUT } stop_reason;

/* Fails with 57014 for any reason but the first. */
bool check_not_stopped(stop_reason reason, error *err);
/* When statement_timeout stops a statement that starts now. */
int64_t session_timeout_at(const session *self);

/* The message of a bind that fails, and has run nothing, because DDL has changed the result. */
#define STALE_STATEMENT "cached plan must not change result type"

/* What a prepared statement takes and gives. */
typedef struct {
    const statement *tree; /* NULL if the text is blank */
    const sql_type *parameter_types;
    uint32_t parameter_count;
    const schema *fields; /* NULL if it gives no rows */
} signature;

/* One statement. The name "" replaces the last of that name. A parameter that is not declared, or
 * declared TYPE_UNKNOWN, takes the type that its use asks for. */
prepared *session_prepare(session *self, const char *name, slice sql, const sql_type *declared,
                          uint32_t declared_count, error *err);
prepared *session_find_prepared(session *self, const char *name, error *err);
void session_deallocate(session *self, const char *name);
const signature *prepared_signature(const prepared *self);

/* Right after a sync: does all that binding, running and syncing would, if the statement looks one
 * key up and is outside a transaction. Gives its row or none; or NULL, having done nothing. */
const batch *session_look_up(session *self, const prepared *source, const value *values,
                             lookup_reach reach, arena *memory);

/* `values` are of the signature's types, and are copied. The name "" replaces the last portal of
 * that name. A portal keeps its statement alive. */
portal *session_bind(session *self, const char *name, prepared *source, const value *values,
                     error *err);
portal *session_find_portal(session *self, const char *name, error *err);
void session_close_portal(session *self, const char *name);

/* NULL if it gives no rows. For FETCH and EXECUTE these are of the cursor or the statement. */
const schema *portal_fields(const portal *self);
const statement *portal_statement(const portal *self);
/* Whether it is a push query. False until it has opened. */
bool portal_is_endless(const portal *self);
/* For each field, whether the client wants it in binary. The session only keeps this, and sets it
 * for a FETCH from a BINARY cursor. */
bool *portal_binary_fields(portal *self);
/* Whether its client goes on after fewer rows than it asked for. The session only keeps this. */
bool *portal_takes_short_batches(portal *self);

/* Runs it further. With QUERY_READY, between 1 and `max_rows` rows, valid until the next call. A
 * FETCH of n rows is not done before it has given n, or its cursor has ended.
 *
 * `is_last` says that session_sync() comes next. Outside a block, the statements before a sync are
 * one implicit transaction, and one that is alone needs none.
 *
 * COPY TO gives the rows of its query. COPY FROM is not run here: see copy_in.h. */
query_status portal_next(portal *self, uint32_t max_rows, bool is_last, const batch **rows,
                         error *err);
/* Its client has the rows that it asked for, and may ask for more later. */
void portal_suspend(portal *self);
/* After QUERY_DONE: "SELECT 3", "INSERT 0 1", "CREATE TABLE". `rows` were given by this execution.
 */
void portal_tag(const portal *self, uint64_t rows, buffer *out);
