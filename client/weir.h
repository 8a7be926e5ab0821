/* libweir: SQL, cursors, publishers and subscribers for Weir. See docs/library.md.
 *
 * A client, and all that is opened from it, belongs to one thread at a time. Close those before the
 * client. Only weir_interrupt() may be called from elsewhere. Every function that closes takes the
 * address of a handle, clears it, and accepts one that is NULL already.
 *
 * Columns and rows count from 0. Times are microseconds since 1970 UTC. A time-out or give-up time
 * may be WEIR_FOREVER. Enumerations may gain members; no structure is public. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(WEIR_API)
#define WEIR_API __attribute__((visibility("default")))
#elif !defined(WEIR_API)
#define WEIR_API
#endif

#define WEIR_DEFAULT_URL "tcp://127.0.0.1:7400"
#define WEIR_FOREVER (-1)

typedef struct weir_client weir_client;
typedef struct weir_columns weir_columns;
typedef struct weir_rows weir_rows;
typedef struct weir_cursor weir_cursor;
typedef struct weir_publisher weir_publisher;
typedef struct weir_subscriber weir_subscriber;

typedef enum {
    WEIR_INTERRUPTED = -2, /* by weir_interrupt() */
    WEIR_ERROR = -1,
    WEIR_OK = 0,
    WEIR_TIMEOUT = 1,        /* nothing came in time */
    WEIR_DONE = 2,           /* a cursor has no more rows */
    WEIR_REJECTED = 3,       /* some events were refused; the publisher goes on */
    WEIR_GAP = 4,            /* events are lost; the subscriber goes on after them */
    WEIR_SNAPSHOT_BEGIN = 5, /* all rows of a CTable follow, and replace whatever came before */
    WEIR_SNAPSHOT_END = 6,   /* its changes follow */
} weir_status;

/* This thread's latest error: set when a function that opens gives NULL, and with a negative
 * status, WEIR_REJECTED or WEIR_GAP. The code is a SQLSTATE; an interrupt has 57014. The position
 * counts bytes of the SQL text from 1, and is 0 if there is none. */
WEIR_API const char *weir_error_code(void);
WEIR_API const char *weir_error_message(void);
WEIR_API int weir_error_position(void);

/* Connects to one of the tcp:// or ipc:// URLs, which commas separate. NULL means $WEIR_URL, or
 * else WEIR_DEFAULT_URL. Fails within about two seconds if no agent answers. It logs in with
 * $WEIR_KEYS, $WEIR_USER and $WEIR_PASSWORD, where those are set. */
WEIR_API weir_client *weir_connect(const char *urls);
/* The same without those three. `keys` is a directory with the cluster's public key, or NULL for a
 * cluster without keys. With NULL for `user` and `password`, the directory's secret key says who
 * the client is. A login that is refused has the code 28000. */
WEIR_API weir_client *weir_connect_as(const char *urls, const char *keys, const char *user,
                                      const char *password);
WEIR_API void weir_disconnect(weir_client **self);
/* The URL in use. When its agent goes away, the client moves on to the next. */
WEIR_API const char *weir_url(const weir_client *self);
/* How long a statement, or the opening of anything, waits for an agent that has gone away. The
 * default is 10 seconds. */
WEIR_API void weir_set_give_up(weir_client *self, int64_t give_up_ms);
/* Makes the call that waits now on this client, or else the next that may wait, give
 * WEIR_INTERRUPTED or NULL. Safe in a signal handler and from any thread. */
WEIR_API void weir_interrupt(weir_client *self);

/* Runs one statement. `params` gives $1, $2... in their text form, with NULL for NULL. `count`,
 * unless NULL, gets the number of rows. A statement is never sent again once an agent may have
 * received it: if the connection then breaks, the error is 08007 and the outcome is unknown. */
WEIR_API weir_status weir_exec(weir_client *self, const char *sql, const char *const *params,
                               size_t param_count, int64_t *count);
/* Whether BEGIN has run, and no COMMIT or ROLLBACK since. Statements and cursors belong to the
 * transaction, and publishers do not. If it is lost, all but ROLLBACK and BEGIN fail with 25P03. */
WEIR_API bool weir_in_transaction(const weir_client *self);
/* What the last weir_exec() had to remark, or NULL. */
WEIR_API const char *weir_notice(const weir_client *self);
/* Hears of each message that a procedure raises, in order, before weir_exec() or weir_cursor_open()
 * returns. The level is "INFO", "NOTICE" or "WARNING". It must not use the client. */
typedef void weir_raise_handler(void *context, const char *level, const char *code,
                                const char *message);
WEIR_API void weir_on_raise(weir_client *self, weir_raise_handler *handle, void *context);
/* If the last weir_exec() wrote to a CTable with history, its system time; otherwise 0. */
WEIR_API int64_t weir_system_time(const weir_client *self);

/* The columns of a cursor, publisher or subscriber, which live as long as it does. */
WEIR_API size_t weir_column_count(const weir_columns *self);
/* Both give NULL if there is no such column. A type reads as in SQL: "numeric(12,4)". */
WEIR_API const char *weir_column_name(const weir_columns *self, size_t column);
WEIR_API const char *weir_column_type(const weir_columns *self, size_t column);
/* The column's number, or SIZE_MAX. */
WEIR_API size_t weir_column_find(const weir_columns *self, const char *name);

typedef enum { WEIR_INSERT = 0, WEIR_UPDATE = 1, WEIR_DELETE = 2 } weir_op;

/* Rows come from a cursor or a subscriber, and are valid until it is asked for more or closed. So
 * is all text that they give. A row or column that does not exist reads as NULL. */
WEIR_API size_t weir_row_count(const weir_rows *self);
/* An update is one row, the new one. A delete has the row as it was. */
WEIR_API weir_op weir_row_op(const weir_rows *self, size_t row);
/* As one object. A subscriber's rows of a CTable start with "_op". */
WEIR_API const char *weir_row_json(weir_rows *self, size_t row);

WEIR_API bool weir_is_null(const weir_rows *self, size_t row, size_t column);
/* These four give 0 for NULL, and for a type that they do not list. */
/* boolean */
WEIR_API bool weir_get_bool(const weir_rows *self, size_t row, size_t column);
/* Integers; numeric, rounded, if it fits. */
WEIR_API int64_t weir_get_int(const weir_rows *self, size_t row, size_t column);
/* real, double precision, numeric and integers. */
WEIR_API double weir_get_double(const weir_rows *self, size_t row, size_t column);
/* Timestamps and dates, with INT64_MAX and INT64_MIN for the infinities; time, from midnight;
 * interval, with 30 days to a month. */
WEIR_API int64_t weir_get_time(const weir_rows *self, size_t row, size_t column);
/* Any value in PostgreSQL's text form, or NULL for NULL. */
WEIR_API const char *weir_get_text(weir_rows *self, size_t row, size_t column);
/* The bytes of a text, varchar, jsonb, bytea or uuid, with no zero after them; otherwise NULL. */
WEIR_API const void *weir_get_bytes(const weir_rows *self, size_t row, size_t column, size_t *size);

/* Opens a query, SHOW, EXPLAIN, a write with RETURNING or a CALL, with parameters as for
 * weir_exec(). A CALL that gives nothing has no columns. */
WEIR_API weir_cursor *weir_cursor_open(weir_client *client, const char *sql,
                                       const char *const *params, size_t param_count);
WEIR_API void weir_cursor_close(weir_cursor **self);
WEIR_API const weir_columns *weir_cursor_columns(const weir_cursor *self);
/* Whether it is a push query, whose rows come as events happen. */
WEIR_API bool weir_cursor_is_endless(const weir_cursor *self);
/* WEIR_OK with at least one row and at most `max_rows` (0 leaves that to the library), or
 * WEIR_DONE. A push query gives rows as soon as it has any. After WEIR_TIMEOUT or WEIR_INTERRUPTED
 * nothing is lost, and the next fetch carries on. A cursor does not outlast its agent. */
WEIR_API weir_status weir_cursor_fetch(weir_cursor *self, size_t max_rows, int64_t timeout_ms,
                                       weir_rows **rows);

/* Publishes to a stream, or upserts into a CTable. A thread of the publisher's own sends events as
 * soon as it can, in batches that grow with the load, and sends them again until they are on the
 * owner's disk. Each is stored once, and in order; with shards, in the order of its own shard.
 *
 * Events are numbered from 1. Under a `producer` name the owner remembers the numbers, so a program
 * that publishes the same events again adds only those that are missing. With NULL, every publisher
 * is a new producer. */
WEIR_API weir_publisher *weir_publisher_open(weir_client *client, const char *topic,
                                             const char *producer);
/* Flushes, gives that status, and closes whatever it is. */
WEIR_API weir_status weir_publisher_close(weir_publisher **self);
/* Closes at once. Events that were not acknowledged may or may not be stored. */
WEIR_API void weir_publisher_abandon(weir_publisher **self);
/* For a CTable with history they end in _valid_from and _valid_to. */
WEIR_API const weir_columns *weir_publisher_columns(const weir_publisher *self);
/* How long events may wait for an owner that cannot be reached, after which the publisher fails for
 * good. The default is 60 seconds. */
WEIR_API void weir_publisher_set_give_up(weir_publisher *self, int64_t give_up_ms);
/* Before the first event: numbers events after those that the owner holds from this producer, and
 * says how many those are. With shards it counts the events that all of them have seen. If the last
 * run did not flush, some have seen more, and drop their share of those numbers as duplicates: so
 * go on with the same events as that run did. */
WEIR_API weir_status weir_publisher_resume(weir_publisher *self, uint64_t *held);

/* Each sets a column of the next event; one that is not set has its default. Each takes the types
 * that its weir_get function lists, and weir_set_int() takes all numbers. A value that does not
 * suit its column makes weir_publish() reject the event. Text and bytes are copied. */
WEIR_API void weir_set_null(weir_publisher *self, size_t column);
WEIR_API void weir_set_bool(weir_publisher *self, size_t column, bool flag);
WEIR_API void weir_set_int(weir_publisher *self, size_t column, int64_t number);
WEIR_API void weir_set_double(weir_publisher *self, size_t column, double number);
WEIR_API void weir_set_time(weir_publisher *self, size_t column, int64_t time_us);
/* Any value in its text form, or NULL for NULL. */
WEIR_API void weir_set_text(weir_publisher *self, size_t column, const char *text);
WEIR_API void weir_set_bytes(weir_publisher *self, size_t column, const void *bytes, size_t size);

/* Hands the event over, and waits only while the publisher's queue is full. WEIR_REJECTED says that
 * a value of this event was bad. After WEIR_INTERRUPTED the event is still set, and not published.
 * After WEIR_ERROR the publisher has failed for good. */
WEIR_API weir_status weir_publish(weir_publisher *self);
/* The same, to delete the CTable's row with the key that is set. */
WEIR_API weir_status weir_publish_delete(weir_publisher *self);

/* The events between these two calls are one atomic batch: all are stored in one commit, or none,
 * and a FOR EACH BATCH trigger runs once for them. If one is rejected, none is stored and the
 * publisher fails for good, as it does with 0A000 if they are for more than one shard. Closing the
 * publisher inside a batch drops that batch.
 *
 * Like weir_publish(), both wait only while the queue is full. After WEIR_INTERRUPTED, or a call
 * out of turn (55000), nothing has changed. */
WEIR_API weir_status weir_publisher_begin_batch(weir_publisher *self);
WEIR_API weir_status weir_publisher_end_batch(weir_publisher *self);

/* Waits until every event is acknowledged, but for those of a batch that is still open. Gives
 * WEIR_REJECTED, with the first reason, if any was rejected since the last flush that said so.
 * Rejected events are kept in weir.rejected. */
WEIR_API weir_status weir_publisher_flush(weir_publisher *self, int64_t timeout_ms);

/* Hears of each event that weir_publish() or the owner rejected, by its number. It runs on the
 * caller's thread, inside later calls that publish or flush, and must not call those. */
typedef void weir_reject_handler(void *context, uint64_t event, const char *reason);
WEIR_API void weir_publisher_on_reject(weir_publisher *self, weir_reject_handler *handle,
                                       void *context);

typedef enum {
    WEIR_TOTAL_ACCEPTED = 0,    /* events on the owner's disk, duplicates included */
    WEIR_TOTAL_DUPLICATES = 1,  /* that it held before they were first sent */
    WEIR_TOTAL_REJECTED = 2,    /* by the publisher or by the owner */
    WEIR_TOTAL_BEHIND = 3,      /* accepted, but behind the watermark */
    WEIR_TOTAL_OVERWRITTEN = 4, /* that replaced a row written since this producer began */
    WEIR_TOTAL_COMMIT_TIME = 5, /* of the last commit; 0 before the first */
    WEIR_TOTAL_PENDING = 6,     /* handed over, and not yet acknowledged */
} weir_total;

WEIR_API int64_t weir_publisher_total(weir_publisher *self, weir_total which);

/* Follows a topic: every event once and in its shard's order, across restarts and moves. `from` is
 * "start", "now" or a position. For a CTable "start" gives its rows and then its changes. NULL
 * means "now" for a stream and "start" for a CTable. The start is settled when this returns.
 *
 * With a `name`, weir_subscriber_save() keeps a place on the owner. If that name has one, the
 * subscriber starts there, unless `from` is a position. */
WEIR_API weir_subscriber *weir_subscriber_open(weir_client *client, const char *topic,
                                               const char *from, const char *name);
/* Saves nothing. */
WEIR_API void weir_subscriber_close(weir_subscriber **self);
WEIR_API const weir_columns *weir_subscriber_columns(const weir_subscriber *self);
WEIR_API bool weir_subscriber_is_table(const weir_subscriber *self);
/* How long the owner may be silent before a call fails. By default, for ever. */
WEIR_API void weir_subscriber_set_give_up(weir_subscriber *self, int64_t give_up_ms);

/* WEIR_OK with at least one row; or WEIR_TIMEOUT, WEIR_GAP, WEIR_SNAPSHOT_BEGIN or
 * WEIR_SNAPSHOT_END with none. A CTable's subscriber mends a gap with a new snapshot, and a
 * snapshot that is cut short begins again. */
WEIR_API weir_status weir_subscriber_next(weir_subscriber *self, int64_t timeout_ms,
                                          weir_rows **rows);
/* After WEIR_GAP: how many events were lost, or 0 if that is unknown. */
WEIR_API uint64_t weir_subscriber_missed(const weir_subscriber *self);
/* The shard, from 0, that the present rows or the gap are from; and how many there are, which is 1
 * for a topic that is not sharded. Shards take turns, and a snapshot or a position covers all. */
WEIR_API uint32_t weir_subscriber_shard(const weir_subscriber *self);
WEIR_API uint32_t weir_subscriber_shard_count(const weir_subscriber *self);

typedef enum {
    WEIR_UNICAST =
        0, /* tcp or ipc: the topic has no multicast, is on this host, or is being joined */
    WEIR_MULTICAST = 1,
    WEIR_FALLBACK = 2, /* tcp, because multicast does not arrive; it is tried again meanwhile */
} weir_transport;

/* How live events come, as of the last weir_subscriber_next(). `reason`, unless NULL, is set to the
 * cause of a fall-back or else to "", valid until the next call on this subscriber. */
WEIR_API weir_transport weir_subscriber_transport(const weir_subscriber *self, const char **reason);

#define WEIR_ALL_ROWS SIZE_MAX

/* The place after the first `rows_done` of the present rows, as opaque text for `from`. Within a
 * snapshot, that is a new snapshot. Valid until the next call on this subscriber. */
WEIR_API const char *weir_subscriber_position(weir_subscriber *self, size_t rows_done);
/* Keeps that place under the subscriber's name, on the owner's disk. */
WEIR_API weir_status weir_subscriber_save(weir_subscriber *self, size_t rows_done);

#ifdef __cplusplus
}
#endif
