/* Reads what a server sends in a logical replication stream: keepalives, and the messages of
 * pgoutput's protocol version 1 with values as text. Does no I/O, and trusts no byte. */
#pragma once

#include "base/buffer.h"

/* A place in the write-ahead log. */
typedef uint64_t pg_lsn;

#define LSN_FORMAT "%X/%X"
#define LSN_ARGS(lsn) (unsigned)((lsn) >> 32), (unsigned)(lsn)

/* From "16/B374D848"; 0 for anything else. */
pg_lsn pg_lsn_parse(const char *text);

/* The server's times count from 2000. */
#define PG_EPOCH_US INT64_C(946684800000000)

typedef enum { CELL_NULL = 'n', CELL_UNCHANGED = 'u', CELL_TEXT = 't' } pg_cell_kind;

typedef struct {
    const char *data;
    uint32_t size;
    pg_cell_kind kind;
} pg_cell;

typedef VECTOR(pg_cell) pg_tuple;

typedef struct {
    uint64_t name_digest; /* XXH3, so that it can outlast the message */
    uint32_t type_oid;
    bool is_identity;
} pg_sent_column;

typedef VECTOR(pg_sent_column) pg_sent_columns;

typedef enum {
    PGOUTPUT_KEEPALIVE,
    PGOUTPUT_BEGIN,
    PGOUTPUT_COMMIT,
    PGOUTPUT_RELATION,
    PGOUTPUT_INSERT,
    PGOUTPUT_UPDATE,
    PGOUTPUT_DELETE,
    PGOUTPUT_TRUNCATE,
    PGOUTPUT_OTHER, /* an origin, or the name of a type */
} pgoutput_kind;

/* Start with all zeros, and use it again for each message. Cells borrow the message's bytes. */
typedef struct {
    pgoutput_kind kind;
    int64_t sent_us; /* since 1970, by the server's clock */
    /* For BEGIN, where the commit record starts; for COMMIT, where it ends; for a keepalive, how
     * far the server has read. */
    pg_lsn lsn;
    int64_t commit_time_us; /* BEGIN and COMMIT */
    bool wants_reply;       /* a keepalive */

    uint32_t table_oid;
    pg_sent_columns columns; /* RELATION */
    bool has_old;            /* always for DELETE, and for an UPDATE of the key or under FULL */
    pg_tuple old_row, new_row;
    VECTOR(uint32_t) truncated;
} pgoutput_message;

/* `bytes` is the content of one CopyData message. Fails with SQLSTATE_PROTOCOL. */
bool pgoutput_parse(slice bytes, pgoutput_message *out, error *err);
void pgoutput_message_free(pgoutput_message *self);
