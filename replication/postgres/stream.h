/* A connection over which the server sends a slot's changes, and hears how far they are kept. */
#pragma once

#include "replication/postgres/upstream.h"

typedef struct pg_stream pg_stream;

/* Sends the transactions whose commit records start at `from` or later. */
pg_stream *pg_stream_open(connector *source, const pg_names *names, pg_lsn from, error *err);
void pg_stream_close(pg_stream **self);

/* Does not wait: `*message` is NULL if none has come. It lasts until the next call. */
bool pg_stream_next(pg_stream *self, const pgoutput_message **message, error *err);
/* Lets the server forget all before `durable`. A reply is a keepalive. */
bool pg_stream_confirm(pg_stream *self, pg_lsn received, pg_lsn durable, bool wants_reply,
                       error *err);
struct pollfd pg_stream_descriptor(pg_stream *self);
/* The server writes each message by itself, and a packet for each costs it more than the decoding.
 * Those that are left unread for a while travel together. This says for how long to look away
 * during a backlog, whose present transaction committed at that time. */
int64_t pg_stream_next_pause_us(pg_stream *self, int64_t commit_time_us);
