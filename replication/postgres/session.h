/* A source from one start to the next. Whatever is out of the ordinary, such as DDL, a lost slot or
 * a dropped mirror, ends the session, and is dealt with by the next before it has written anything.
 * Work that was not committed is then sent again by the server.
 *
 *   review.c    compares the mirrors with their tables, and stops or redefines them
 *   follow.c    reads the stream, commits, and confirms
 *   progress.c  finds out what time the stream has reached
 *   backfill.c  brings tables from a copy to the stream's position
 *   session.c   starts, and takes the others in turn */
#pragma once

#include "replication/postgres/copy.h"
#include "replication/postgres/stream.h"

/* What is stored with each commit. */
typedef struct {
    pg_identity identity;
    pg_lsn lsn; /* all commit records that start before it are in; 0 if the mirrors are adrift */
    int64_t time_us; /* by the server's clock; the transactions that follow count as later */
} pg_position;

/* What outlasts a session. */
typedef struct {
    VECTOR(pg_finding) findings;
    uint64_t flush_ticket; /* that has been taken and not answered, or 0 */
} pg_agenda;

typedef struct {
    uint32_t oid;
    pg_table *table;
} pg_route;

typedef struct {
    connector *source;
    pg_agenda *agenda;
    pg_names names;
    pg_connection *control; /* for questions */
    mirror_writer *writer;
    pg_tables tables;

    /* NULL while a copy that holds all commits back is reading. */
    pg_stream *stream;
    VECTOR(pg_route) routes; /* the tables that take the stream's changes, by oid */
    pg_position reached;     /* by the live tables, counting what is not committed */
    pg_lsn cursor;           /* of the stream, which is behind them while others catch up */
    bool in_transaction;
    bool is_repeat;         /* the live tables have this transaction already */
    int64_t commit_time_us; /* of this transaction */
    int64_t valid_from_us;  /* the same, made to rise from each transaction to the next */
    int64_t repeated_us;    /* that of the last transaction that came a second time */
    bool is_behind;         /* the server has more to send at once */
    bool is_flooded;        /* and has been sending it during this step */

    size_t gathered; /* changes and standings since the last commit */
    pg_lsn committed, durable, confirmed;
    uint64_t commits;
    int64_t committed_at_us, confirmed_at_us;
    bool must_commit; /* even if nothing is gathered */

    pg_copy *copy;
    bool is_backfilling; /* from the start of a copy until its tables are live */
    bool holds_commits;  /* because that copy replaces rows that can be read */
    bool has_copy_failed;
    error copy_failure;
    int64_t copy_again_at_us;

    struct {
        int64_t time_us;
        pg_lsn lsn; /* at which that time is reached; 0 if none has been asked for */
        int64_t due_at_us;
    } progress;
    struct {
        int64_t time_us; /* of the server, before the barrier */
        pg_lsn barrier;  /* 0 until it has been asked for */
        uint64_t commit; /* that passed the barrier, or 0 */
    } flush;
    pg_lsn log_end;
    bool is_publication_tidy;
    size_t next_inspected;
    int64_t tick_at_us, inspect_at_us;
    char *trouble;

    bool is_busy; /* something was done, so more may be ready without a sign of it */
} pg_session;

/* Ends only by failing. */
bool pg_session_run(connector *source, pg_agenda *agenda, error *err);

static inline int64_t session_now_us(const pg_session *self)
{
    return clock_steady_us(connector_host(self->source)->clock);
}

bool session_has_table(const pg_session *self, pg_table_state state);

/* review.c */

/* Makes the tables, each live, stopped or waiting. If `is_adrift`, none can stay live. */
bool review_mirrors(pg_session *self, bool is_adrift, error *err);
/* After connector_update(). */
bool review_catalog(pg_session *self, error *err);
/* Reads the table's description again. */
bool review_table(pg_session *self, pg_table *table, error *err);
bool review_publication(pg_session *self, error *err);
/* Stores that the table is live, with its fingerprint. */
bool review_mark_live(pg_session *self, pg_table *table, error *err);

/* follow.c */

/* All zeros for what is no position. */
pg_position position_unpack(slice bytes);
/* Opens the stream, or opens it again, for the tables that are live or catching up. */
bool follow_from(pg_session *self, pg_lsn from, error *err);
/* Takes the messages that have come, up to a few milliseconds of them. */
bool follow_stream(pg_session *self, error *err);
/* Takes in what has become durable, and tells the server when that is due. */
bool follow_confirm(pg_session *self, error *err);
/* Between transactions: commits if that is due. */
bool follow_consider_commit(pg_session *self, error *err);
bool follow_commit(pg_session *self, error *err);
/* Commits, and waits until that is durable. */
bool follow_commit_and_wait(pg_session *self, error *err);

/* progress.c */

bool progress_step(pg_session *self, error *err);

/* backfill.c */

/* Starts what must be copied before the stream can be opened, if anything. */
bool backfill_begin(pg_session *self, bool is_adrift, error *err);
bool backfill_step(pg_session *self, error *err);
/* Between transactions: whether backfill_step() has a turn to make. */
bool backfill_is_due(const pg_session *self);
