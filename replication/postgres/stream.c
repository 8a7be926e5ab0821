#include "replication/postgres/stream.h"

#include <endian.h>

#define SHORTEST_PAUSE_US 250
#define LONGEST_PAUSE_US (16 * MILLISECOND_US)
/* A pause adds at most one part in this many to the lag. */
#define PAUSE_SHARE 50
/* More than this in one pause could fill the sockets' buffers, and hold the server up. */
#define PILE_BYTES (512 << 10)

struct pg_stream {
    connector *source;
    pg_connection *connection;
    char *bytes; /* of `message` */
    pgoutput_message message;
    int64_t pause_us;
    size_t piled_bytes; /* read since the last pause */
};

pg_stream *pg_stream_open(connector *source, const pg_names *names, pg_lsn from, error *err)
{
    pg_stream *self = NEW(pg_stream);
    self->source = source;
    self->connection = pg_connect(source, PG_REPLICATION, err);

    buffer command = {0};
    buffer_printf(&command,
                  "START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT
                  " (proto_version '1', publication_names ",
                  names->slot, LSN_ARGS(from));
    pg_quote_text(&command, names->quoted_publication);
    buffer_append_char(&command, ')');
    bool ok = self->connection != NULL;
    for (int tries = 0; ok && !pg_execute(self->connection, buffer_string(&command), err);)
        ok = pg_wait_for_slot(source, &tries, err);
    buffer_free(&command);
    if (!ok)
        pg_stream_close(&self);
    return self;
}

void pg_stream_close(pg_stream **self)
{
    if (!*self)
        return;
    pg_disconnect(&(*self)->connection);
    PQfreemem((*self)->bytes);
    pgoutput_message_free(&(*self)->message);
    free(*self);
    *self = NULL;
}

bool pg_stream_next(pg_stream *self, const pgoutput_message **message, error *err)
{
    PQfreemem(self->bytes);
    self->bytes = NULL;
    *message = NULL;
    slice bytes;
    switch (pg_copy_get(self->connection, &self->bytes, &bytes.size, err)) {
    case PG_COPY_DATA:
        bytes.data = self->bytes;
        self->piled_bytes += bytes.size;
        *message = &self->message;
        return pgoutput_parse(bytes, &self->message, err);
    case PG_COPY_LATER:
        return true;
    case PG_COPY_ENDED:
        return error_set(err, SQLSTATE_CONNECTION,
                         "PostgreSQL ended the replication stream, as it does when it shuts down");
    default:
        return false;
    }
}

bool pg_stream_confirm(pg_stream *self, pg_lsn received, pg_lsn durable, bool wants_reply,
                       error *err)
{
    const int64_t now_us = clock_wall_us(connector_host(self->source)->clock) - PG_EPOCH_US;
    /* Written, flushed, applied, and the time. */
    const uint64_t numbers[] = {htobe64(received), htobe64(durable), htobe64(durable),
                                htobe64((uint64_t)now_us)};
    char status[1 + sizeof numbers + 1] = {'r'};
    memcpy(status + 1, numbers, sizeof numbers);
    status[sizeof status - 1] = (char)wants_reply;
    /* Without waiting, since a server that is busy sending may be waiting for us. */
    PGconn *raw = pg_raw(self->connection);
    return (PQputCopyData(raw, status, sizeof status) >= 0 && PQflush(raw) >= 0) ||
           pg_failed(self->connection, err);
}

struct pollfd pg_stream_descriptor(pg_stream *self)
{
    return pg_descriptor(self->connection);
}

int64_t pg_stream_next_pause_us(pg_stream *self, int64_t commit_time_us)
{
    /* A Unix socket joins no messages, and has room for only a few hundred. */
    const char *host = PQhost(pg_raw(self->connection));
    if (host[0] == '/' || host[0] == '@')
        return SHORTEST_PAUSE_US;
    const int64_t lag_us = self->message.sent_us - commit_time_us;
    const int64_t wanted_us =
        self->piled_bytes < PILE_BYTES ? self->pause_us * 2 : self->pause_us / 2;
    const int64_t longest_us = MIN(lag_us / PAUSE_SHARE, LONGEST_PAUSE_US);
    self->piled_bytes = 0;
    return self->pause_us = MAX(MIN(wanted_us, longest_us), SHORTEST_PAUSE_US);
}
