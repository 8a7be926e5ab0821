#include "replication/postgres/connection.h"

#define OLDEST_VERSION 130000
#define CONNECT_TIMEOUT_S 10
/* The kernel gives up on a host that acknowledges nothing for this long, also while connecting. */
#define SILENCE_S 20
#define SMALL_READ_BYTES 4096
#define TEXT_OF(number) #number
#define MILLISECONDS_OF(seconds) TEXT_OF(seconds) "000"

struct pg_connection {
    connector *owner;
    PGconn *raw;
    bool has_unsent;
    size_t copied_bytes; /* that pg_copy_get() has given since it last read */
    bool may_be_drained;
    int64_t patience_us; /* 0 for no limit */
};

/* Settings that a server lacks are passed over. */
static const char SESSION[] =
    "SELECT pg_catalog.set_config(name, wanted, false) FROM pg_catalog.pg_settings JOIN (VALUES"
    " ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'),"
    " ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('standard_conforming_strings', 'on'),"
    " ('search_path', ''), ('statement_timeout', '0'), ('lock_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('transaction_timeout', '0')) AS ours (name, wanted) USING (name)";

#define CHANGE_IT "with ALTER SOURCE or ALTER SINK ... CONNECTION once it exists"

/* For a connection that fails. libpq's own messages have no code, so some are known by a phrase. */
static const struct {
    const char *sign, *remedy;
} REMEDIES[] = {
    {" 28P01: ", "correct the user or password in the connection string, " CHANGE_IT},
    {"no password supplied", "add password=... to the connection string, " CHANGE_IT},
    {"pg_hba.conf", "allow this host, user and database in the server's pg_hba.conf"},
    {" 28000: ", "name a role that exists and has LOGIN in the connection string"},
    {" 3D000: ", "correct dbname in the connection string"},
    {"CONNECT privilege", "run GRANT CONNECT ON DATABASE ... TO that role"},
    {" 42501: ", "give that role the right with ALTER ROLE ... REPLICATION"},
    {"max_wal_senders", "raise max_wal_senders and restart PostgreSQL"},
    {" 53300: ", "close other connections, or raise max_connections or the role's limit"},
};

/* An unescaped @ or / in a URI's password makes libpq take the rest of it for the host or the
 * database, which are shown. */
static bool has_stray_at(const char *secret)
{
    if (strncmp(secret, "postgres://", 11) != 0 && strncmp(secret, "postgresql://", 13) != 0)
        return false;
    const char *rest = strstr(secret, "://") + 3;
    const size_t user_bytes = strcspn(rest, "@/");
    if (rest[user_bytes] == '@')
        rest += user_bytes + 1;
    return rest[strcspn(rest, "@?")] == '@';
}

/* libpq's reason is left out, because it quotes the text. */
static PQconninfoOption *parse_address(const char *secret, error *err)
{
    if (has_stray_at(secret)) {
        error_fill(err, SQLSTATE_BAD_PARAMETER,
                   "the connection URI is ambiguous; in a user, password or database name, write "
                   "@ as %%40 and / as %%2F");
        return NULL;
    }
    PQconninfoOption *options = PQconninfoParse(secret, NULL);
    if (!options)
        error_fill(err, SQLSTATE_BAD_PARAMETER,
                   "the connection string is malformed or has an unknown keyword; write "
                   "'host=... port=... dbname=... user=... password=...', with quotes around a "
                   "value that has spaces, or 'postgresql://user:password@host:port/dbname'");
    return options;
}

static void append_setting(buffer *out, const char *keyword, const char *text)
{
    const bool is_quoted = !*text || strpbrk(text, " \t\r\n\f\v'\\");
    buffer_printf(out, "%s%s=%s", out->size ? " " : "", keyword, is_quoted ? "'" : "");
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            buffer_append_char(out, '\\');
        buffer_append_char(out, *text);
    }
    if (is_quoted)
        buffer_append_char(out, '\'');
}

const char *pg_public_address(const char *secret, arena *memory, error *err)
{
    PQconninfoOption *options = parse_address(secret, err);
    if (!options)
        return NULL;
    buffer out = {0};
    /* libpq marks what a dialog should hide: passwords, keys and debugging options. */
    for (const PQconninfoOption *each = options; each->keyword; each++)
        if (each->val && !*each->dispchar)
            append_setting(&out, each->keyword, each->val);
    const char *address = arena_strdup(memory, buffer_string(&out));
    buffer_free(&out);
    PQconninfoFree(options);
    return address;
}

/* libpq's lines as one, without those that place an error in the server's source. */
static void append_lines(buffer *out, const char *text)
{
    while (*(text += strspn(text, " \t\n"))) {
        const size_t bytes = strcspn(text, "\n");
        if (strncmp(text, "LOCATION:", 9) != 0)
            buffer_printf(out, "%s%.*s", out->size ? " " : "", (int)bytes, text);
        text += bytes;
    }
}

bool pg_failed(pg_connection *self, error *err)
{
    buffer said = {0};
    append_lines(&said, PQerrorMessage(self->raw));
    error_fill(err, SQLSTATE_CONNECTION, "the connection to PostgreSQL failed: %s",
               said.size ? buffer_string(&said) : "the server closed it");
    buffer_free(&said);
    return false;
}

static bool result_failed(pg_connection *self, const PGresult *result, error *err)
{
    const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    if (!code || strlen(code) != 5 || !message)
        return pg_failed(self, err);
    buffer said = {0};
    append_lines(&said, message);
    if (detail || hint)
        buffer_append_char(&said, '.');
    append_lines(&said, detail ? detail : "");
    append_lines(&said, hint ? hint : "");
    error_fill(err, code, "PostgreSQL says: %s", buffer_string(&said));
    buffer_free(&said);
    return false;
}

/* The server's code is only to be had from the verbose message, as in "FATAL:  28P01: ...". */
static bool connect_failed(pg_connection *self, error *err)
{
    buffer said = {0};
    append_lines(&said, PQerrorMessage(self->raw));
    const char *text = buffer_string(&said), *remedy = NULL;
    for (size_t i = 0; i < COUNT_OF(REMEDIES) && !remedy; i++)
        if (strstr(text, REMEDIES[i].sign))
            remedy = REMEDIES[i].remedy;

    char code[6] = SQLSTATE_CONNECTION;
    char *mark = strstr(said.data, ":  ");
    if (mark && strspn(mark + 3, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 5 && mark[8] == ':' &&
        mark[9] == ' ') {
        memcpy(code, mark + 3, 5);
        memmove(mark + 2, mark + 10, strlen(mark + 10) + 1);
    }
    error_fill(err, code, "cannot connect to PostgreSQL: %.400s%s%s", text, remedy ? "; " : "",
               remedy ? remedy : "");
    buffer_free(&said);
    return false;
}

/* Without blocking, libpq leaves connect_timeout to its caller, and tries the next of several hosts
 * only once the kernel has given up on one. */
static int64_t connect_timeout_s(const PQconninfoOption *options)
{
    int64_t each_s = CONNECT_TIMEOUT_S, hosts = 1;
    for (; options->keyword; options++) {
        if (!options->val)
            continue;
        if (strcmp(options->keyword, "connect_timeout") == 0) {
            const int64_t given_s = strtoll(options->val, NULL, 10);
            each_s = given_s > 0 ? MIN(given_s, INT32_MAX) : INT32_MAX;
        } else if (strncmp(options->keyword, "host", 4) == 0) {
            int64_t listed = 1;
            for (const char *at = options->val; *at; at++)
                listed += *at == ',';
            hosts = MAX(hosts, listed);
        }
    }
    return (hosts - 1) * SILENCE_S + each_s;
}

static bool finish_connecting(pg_connection *self, int64_t timeout_s, error *err)
{
    clock_source *clock = connector_host(self->owner)->clock;
    const int64_t deadline_us = clock_steady_us(clock) + timeout_s * 1000000;
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;
    while (step != PGRES_POLLING_OK) {
        if (step == PGRES_POLLING_FAILED || PQstatus(self->raw) == CONNECTION_BAD)
            return connect_failed(self, err);
        struct pollfd wanted = {.fd = PQsocket(self->raw),
                                .events = step == PGRES_POLLING_READING ? POLLIN : POLLOUT};
        if (poll(&wanted, 1, 0) > 0)
            step = PQconnectPoll(self->raw);
        else if (clock_steady_us(clock) >= deadline_us)
            return error_set(err, SQLSTATE_CONNECTION,
                             "cannot connect to PostgreSQL: no answer from %s, port %s, in %d s; "
                             "check the host and the port, or raise connect_timeout",
                             PQhost(self->raw), PQport(self->raw), (int)timeout_s);
        else if (!connector_wait(self->owner, &wanted, 1, deadline_us, err))
            return false;
    }
    return true;
}

static bool start_session(pg_connection *self, error *err)
{
    if (PQserverVersion(self->raw) < OLDEST_VERSION)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "the server is PostgreSQL %s; Weir needs version 13 or later",
                         PQparameterStatus(self->raw, "server_version"));
    PQsetErrorVerbosity(self->raw, PQERRORS_DEFAULT);
    if (PQsetnonblocking(self->raw, 1) != 0)
        return pg_failed(self, err);
    if (!pg_execute(self, SESSION, err))
        return false;
    /* So that a statement that waits for a lock ends when we go. Not every server can do it. */
    return pg_execute(self, "SET client_connection_check_interval = '1s'", err) ||
           error_is(err, SQLSTATE_NO_OBJECT) || error_is(err, SQLSTATE_BAD_PARAMETER);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static PGconn *start_connecting(const char *secret, pg_mode mode)
{
    /* The connection string overrides what is before it, and is overridden by what follows. */
    const char *const settings[][2] = {
        {"fallback_application_name", "weir"},
        {"keepalives_idle", "10"},
        {"keepalives_interval", "5"},
        {"tcp_user_timeout", MILLISECONDS_OF(SILENCE_S)},
        {"dbname", secret},
        {"client_encoding", "UTF8"},
        {"replication", mode == PG_REPLICATION ? "database" : "false"},
    };
    const char *keywords[COUNT_OF(settings) + 1] = {0}, *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    PGconn *raw = PQconnectStartParams(keywords, values, true);
    ASSERT(raw); /* only for lack of memory */
    PQsetErrorVerbosity(raw, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(raw, ignore_notice, NULL);
    return raw;
}

pg_connection *pg_connect(connector *owner, pg_mode mode, error *err)
{
    const char *secret = connector_definition(owner)->outside.secret;
    PQconninfoOption *options = parse_address(secret, err);
    if (!options)
        return NULL;
    const int64_t timeout_s = connect_timeout_s(options);
    PQconninfoFree(options);

    pg_connection *self = NEW(pg_connection);
    self->owner = owner;
    self->raw = start_connecting(secret, mode);
    if (!finish_connecting(self, timeout_s, err) || !start_session(self, err))
        pg_disconnect(&self);
    return self;
}

void pg_disconnect(pg_connection **self)
{
    if (!*self)
        return;
    PQfinish((*self)->raw);
    free(*self);
    *self = NULL;
}

PGconn *pg_raw(pg_connection *self)
{
    return self->raw;
}

static bool send_queued(pg_connection *self, error *err)
{
    const int left = PQflush(self->raw);
    self->has_unsent = left > 0;
    return left >= 0 || pg_failed(self, err);
}

bool pg_pump(pg_connection *self, error *err)
{
    return send_queued(self, err) && (PQconsumeInput(self->raw) || pg_failed(self, err));
}

struct pollfd pg_descriptor(pg_connection *self)
{
    return (struct pollfd){.fd = PQsocket(self->raw),
                           .events = (short)(POLLIN | (self->has_unsent ? POLLOUT : 0))};
}

void pg_set_patience(pg_connection *self, int64_t patience_us)
{
    self->patience_us = patience_us;
}

static bool wait_and_pump(pg_connection *self, error *err)
{
    if (!send_queued(self, err))
        return false;
    clock_source *clock = connector_host(self->owner)->clock;
    const int64_t deadline_us =
        self->patience_us ? clock_steady_us(clock) + self->patience_us : DEADLINE_NEVER;
    struct pollfd wanted = pg_descriptor(self);
    for (;;) {
        if (!connector_wait(self->owner, &wanted, 1, deadline_us, err))
            return false;
        if (!self->patience_us || poll(&wanted, 1, 0) != 0)
            return pg_pump(self, err);
        if (clock_steady_us(clock) >= deadline_us)
            return error_set(err, SQLSTATE_CONNECTION, "PostgreSQL has not answered for %d s",
                             (int)(self->patience_us / 1000000));
    }
}

static bool is_copy(const PGresult *result)
{
    const ExecStatusType status = PQresultStatus(result);
    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

/* Reads to the end of the results, or to a COPY. `*last` is NULL if there were none. The first
 * error is the one to tell: a server that ends the session says why before it hangs up. */
static bool read_results(pg_connection *self, PGresult **last, error *err)
{
    bool ok = true;
    error later;
    *last = NULL;
    while (!*last || !is_copy(*last)) {
        if (PQisBusy(self->raw)) {
            if (wait_and_pump(self, ok ? err : &later))
                continue;
            ok = false;
            break;
        }
        PGresult *result = PQgetResult(self->raw);
        if (!result)
            break;
        PQclear(*last);
        *last = result;
        const ExecStatusType status = PQresultStatus(result);
        if (ok && (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE))
            ok = result_failed(self, result, err);
    }
    if (!ok) {
        PQclear(*last);
        *last = NULL;
    }
    return ok;
}

bool pg_send(pg_connection *self, const char *sql, error *err)
{
    return (PQsendQuery(self->raw, sql) || pg_failed(self, err)) && send_queued(self, err);
}

PGresult *pg_receive(pg_connection *self, error *err)
{
    PGresult *last;
    if (read_results(self, &last, err) && !last)
        pg_failed(self, err);
    return last;
}

PGresult *pg_query(pg_connection *self, const char *sql, const char *const *params, size_t count,
                   error *err)
{
    const int sent =
        count ? PQsendQueryParams(self->raw, sql, (int)count, NULL, params, NULL, NULL, 0)
              : PQsendQuery(self->raw, sql);
    return sent || pg_failed(self, err) ? pg_receive(self, err) : NULL;
}

bool pg_execute(pg_connection *self, const char *sql, error *err)
{
    PGresult *result = pg_query(self, sql, NULL, 0, err);
    const bool ok = result != NULL;
    PQclear(result);
    return ok;
}

bool pg_copy_put(pg_connection *self, slice bytes, error *err)
{
    /* In pieces, since libpq moves all that is unsent to the front after each write. */
    const size_t piece_bytes = (size_t)256 << 10;
    for (size_t at = 0; at < bytes.size; at += piece_bytes) {
        if (PQputCopyData(self->raw, bytes.data + at, (int)MIN(piece_bytes, bytes.size - at)) != 1)
            return pg_failed(self, err);
        if (!send_queued(self, err))
            return false;
        while (self->has_unsent)
            if (!wait_and_pump(self, err))
                return false;
    }
    return true;
}

pg_copy_outcome pg_copy_get(pg_connection *self, char **data, size_t *size, error *err)
{
    int bytes = PQgetCopyData(self->raw, data, true);
    /* A read that brought little has emptied the socket. Reading again at once would take each
     * message by itself, which costs the server more than it saves us. */
    if (bytes == 0 && !self->may_be_drained) {
        if (!pg_pump(self, err))
            return PG_COPY_FAILED;
        self->copied_bytes = 0;
        bytes = PQgetCopyData(self->raw, data, true);
    }
    *size = bytes > 0 ? (size_t)bytes : 0;
    self->copied_bytes += *size;
    self->may_be_drained = bytes > 0 && self->copied_bytes < SMALL_READ_BYTES;
    if (bytes >= 0)
        return bytes > 0 ? PG_COPY_DATA : PG_COPY_LATER;
    const bool has_ended = bytes == -1 ? pg_copy_end(self, err) : pg_failed(self, err);
    return has_ended ? PG_COPY_ENDED : PG_COPY_FAILED;
}

static bool skip_copy_data(pg_connection *self, error *err)
{
    for (;;) {
        char *data = NULL;
        const int bytes = PQgetCopyData(self->raw, &data, true);
        PQfreemem(data);
        if (bytes < 0)
            return bytes == -1 || pg_failed(self, err);
        if (bytes == 0 && !wait_and_pump(self, err))
            return false;
    }
}

bool pg_copy_end(pg_connection *self, error *err)
{
    /* While a COPY lasts, libpq's result tells which directions are still open. */
    for (;;) {
        PGresult *last;
        if (!read_results(self, &last, err))
            return false;
        const bool is_open = last && is_copy(last);
        const bool is_ours = is_open && PQresultStatus(last) != PGRES_COPY_OUT;
        PQclear(last);
        if (!is_open)
            return true;
        if (is_ours && PQputCopyEnd(self->raw, NULL) != 1)
            return pg_failed(self, err);
        if (!is_ours && !skip_copy_data(self, err))
            return false;
    }
}

static void append_quoted(buffer *out, const char *text, char quote)
{
    buffer_append_char(out, quote);
    for (; *text; text++) {
        if (*text == quote)
            buffer_append_char(out, quote);
        buffer_append_char(out, *text);
    }
    buffer_append_char(out, quote);
}

void pg_quote_name(buffer *out, const char *name)
{
    append_quoted(out, name, '"');
}

/* A backslash is plain, since the session has standard_conforming_strings. */
void pg_quote_text(buffer *out, const char *text)
{
    append_quoted(out, text, '\'');
}
