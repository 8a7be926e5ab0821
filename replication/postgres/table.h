/* One mirror of a running source: turns the rows and changes of its table into writes. */
#pragma once

#include "replication/mirror_writer.h"
#include "replication/postgres/description.h"
#include "replication/postgres/row_builder.h"

typedef enum {
    TABLE_WAITING,     /* for a copy */
    TABLE_COPYING,     /* or copied, while the stream has yet to reach the snapshot */
    TABLE_CATCHING_UP, /* from the snapshot to where the other tables are */
    TABLE_LIVE,
    TABLE_STOPPED,
} pg_table_state;

/* What a table has shown to be necessary. It is acted on when the source next starts. */
typedef struct {
    uint64_t mirror_id;
    bool needs_copy;
    int as_text; /* the number of a column that has a value too wide for its type, or 0 */
    bool must_stop;
    error reason;
} pg_finding;

/* The code with which work ends so that the source starts again at once. It is never reported. */
#define SQLSTATE_START_AGAIN "WE100"
bool pg_start_again(error *err);

typedef struct {
    relation *mirror;
    mirror_writer *writer;
    pg_table_state state;
    bool has_been_read; /* so a copy must replace its rows in one commit */
    pg_finding finding;

    /* The catalogs are read as they are now, and the stream is behind them. `latest` is what the
     * mirror's columns follow. Until the stream reaches `settles_at` it may send rows of `earlier`,
     * which is NULL otherwise. */
    pg_description *latest, *earlier;
    pg_lsn settles_at;

    /* The last Relation message, and whether `sources` has been made from it. */
    pg_sent_columns announced;
    bool is_bound;
    VECTOR(int) sources; /* for each field its place in a logged row, or -1 */

    /* For each field. `unchanged` holds for all the rows that have been gathered. */
    pg_cell *old_cells, *new_cells;
    bool *unchanged;
    row_builder *rows;
    VECTOR(int64_t) times_us; /* of each, if they are changes and the mirror has history */
} pg_table;

pg_table *pg_table_new(const relation *mirror, mirror_writer *writer);
void pg_table_destroy(pg_table **self);
/* Takes another definition, and drops the rows that have been gathered. */
void pg_table_reset(pg_table *self, const relation *mirror);

/* These fail with SQLSTATE_START_AGAIN once they have a `finding`. */

void pg_table_announce(pg_table *self, const pg_sent_columns *columns);
/* Needed before a change whenever `is_bound` is false, and `latest` is known to be recent. */
bool pg_table_bind(pg_table *self, error *err);
/* An insert, update or delete, of a transaction with that time. */
bool pg_table_apply(pg_table *self, const pgoutput_message *change, int64_t time_us, error *err);
/* Deletes the rows that the open transaction does not write after this. */
bool pg_table_replace(pg_table *self, int64_t time_us, bool is_copy, error *err);
/* A line of COPY with the columns of `latest`, which it overwrites. */
bool pg_table_add_line(pg_table *self, char *line, size_t size, error *err);
/* Hands the gathered rows to the writer. */
bool pg_table_flush(pg_table *self, error *err);
