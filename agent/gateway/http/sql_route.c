/* POST /sql: runs the body's statements in a session of their own, until one fails. */
#include <inttypes.h>

#include "agent/gateway/http/routes.h"
#include "agent/gateway/session/session.h"
#include "base/json.h"
#include "topics/input/source.h"

#define SQLSTATE_ACTIVE_TRANSACTION "25001"

#define FIRST_PART_ROWS 16
#define BYTES_PER_STEP (256 << 10)
#define STEP_US MILLISECOND_US
/* Proxies close a connection that stays silent. */
#define KEEP_ALIVE_US (15 * SECOND_US)

typedef enum { BETWEEN_STATEMENTS, RUNNING, SYNCING } stage;

typedef struct {
    http_exchange *asked;
    session *session;
    VECTOR(const char *) parameters;
    bool sends_events;
    int64_t keep_alive_at_us;

    slice text, rest; /* the statement at hand, and the body after it */
    uint32_t number;  /* of that statement, from 1 */
    stage stage;
    portal *running;
    uint32_t part_rows;     /* as many as make BYTES_PER_STEP, going by the last */
    buffer result, notices; /* of a statement that gives no rows, or has notices */
} script;

static void hear_notice(void *context, const char *severity, const error *notice)
{
    (void)severity;
    script *self = context;
    buffer_append_string(&self->notices, self->notices.size ? "," : ",\"notices\":[");
    json_quote(slice_of(notice->message), &self->notices);
}

static bool take_parameter(void *context, const char *name, const char *text, error *err)
{
    script *self = context;
    if (strcmp(name, "param") != 0)
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "/sql has no parameter \"%s\"; the statement is the body, and ?param= "
                         "gives $1, $2 and so on",
                         name);
    ARENA_PUSH(self->asked->memory, self->parameters, text);
    return true;
}

static void *start(http_exchange *asked)
{
    script *self = ARENA_NEW(asked->memory, script);
    self->asked = asked;
    const char *body = buffer_string(&asked->body);
    const size_t mark = strncmp(body, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    self->rest = (slice){body + mark, asked->body.size - mark};
    self->sends_events = exchange_header_has(asked, "Accept", MEDIA_EVENT_STREAM);
    asked->media_type = self->sends_events ? MEDIA_EVENT_STREAM : MEDIA_JSON_LINES;
    error err;
    if (sql_is_blank(self->rest)) {
        error_fill(&err, SQLSTATE_SYNTAX, "the body has no statement");
    } else if (exchange_header_has(asked, "Content-Encoding", "gzip")) {
        error_fill(&err, SQLSTATE_UNSUPPORTED, "/sql takes its body without gzip");
    } else if (exchange_read_parameters(asked, take_parameter, self, &err)) {
        self->session =
            session_new(asked->door, asked->user_id, "weir", "weir", 0, hear_notice, self);
        return self;
    }
    exchange_fail(asked, &err, "");
    return NULL;
}

static void release(void *state)
{
    script *self = state;
    session_destroy(&self->session);
    buffer_free(&self->result);
    buffer_free(&self->notices);
}

/* False if none is left. */
static bool take_statement(script *self)
{
    do {
        const size_t size = sql_statement_size(self->rest);
        self->text = (slice){self->rest.data, size ? size : self->rest.size};
        self->rest = (slice){self->rest.data + self->text.size, self->rest.size - self->text.size};
    } while (self->text.size > 0 && sql_is_blank(self->text));
    self->number += self->text.size > 0;
    return self->text.size > 0;
}

static portal *bind_parameters(script *self, prepared *source, error *err)
{
    const signature *takes = prepared_signature(source);
    if (takes->parameter_count > self->parameters.count) {
        error_fill(err, SQLSTATE_BAD_PARAMETER, "there is no ?param= for $%" PRIu32,
                   takes->parameter_count);
        return NULL;
    }
    arena *memory = arena_new();
    value *values = ARENA_ARRAY(memory, value, takes->parameter_count);
    bool ok = true;
    for (uint32_t at = 0; ok && at < takes->parameter_count; at++)
        ok = session_parse(self->session, takes->parameter_types[at],
                           slice_of(self->parameters.items[at]), memory, &values[at], err) ||
             error_context(err, "$%" PRIu32, at + 1);
    portal *bound = ok ? session_bind(self->session, "", source, values, err) : NULL;
    arena_destroy(&memory);
    return bound;
}

static query_status begin_statement(script *self, error *err)
{
    if (!take_statement(self)) {
        if (session_phase_of(self->session) == SESSION_IDLE)
            return QUERY_DONE;
        error_fill(err, SQLSTATE_ACTIVE_TRANSACTION,
                   "the body ends without COMMIT, so its transaction is rolled back");
        return QUERY_FAILED;
    }
    prepared *source = session_prepare(self->session, "", self->text, NULL, 0, err);
    if (!source)
        return QUERY_FAILED;
    if (prepared_signature(source)->tree->kind == STATEMENT_COPY) {
        error_fill(err, SQLSTATE_UNSUPPORTED,
                   "COPY needs a PostgreSQL client; here, POST the rows to /topics/NAME, or send "
                   "the query itself");
        return QUERY_FAILED;
    }
    self->running = bind_parameters(self, source, err);
    self->result.size = self->notices.size = 0;
    self->part_rows = FIRST_PART_ROWS;
    self->stage = RUNNING;
    return self->running ? QUERY_READY : QUERY_FAILED;
}

/* "INSERT 0 2" becomes {"command":"INSERT","count":2, which the caller closes. */
static void describe_result(script *self)
{
    buffer tag = {0};
    portal_tag(self->running, 0, &tag);
    const char *words = buffer_string(&tag);
    const size_t digits_at = strcspn(words, "0123456789");
    const bool has_count = digits_at < tag.size;
    buffer_append_string(&self->result, "{\"command\":");
    json_quote((slice){words, digits_at - has_count}, &self->result);
    if (has_count)
        buffer_printf(&self->result, ",\"count\":%s", strrchr(words, ' ') + 1);
    buffer_free(&tag);
}

static void put_rows(script *self, const batch *rows)
{
    http_exchange *asked = self->asked;
    const size_t start = asked->out.size;
    for (uint32_t row = 0; row < rows->rows; row++) {
        exchange_begin_record(asked, NULL);
        batch_format_json(rows, row, &asked->out);
        exchange_end_record(asked);
    }
    const size_t fitting = (size_t)BYTES_PER_STEP * rows->rows / (asked->out.size - start + 1);
    self->part_rows = (uint32_t)MIN(fitting + 1, BATCH_ROWS);
}

static query_status run_statement(script *self, error *err)
{
    http_exchange *asked = self->asked;
    const batch *rows;
    const query_status status = portal_next(self->running, self->part_rows, true, &rows, err);
    if (status == QUERY_READY)
        put_rows(self, rows);
    if (status == QUERY_DONE) {
        if (!portal_fields(self->running) || self->notices.size > 0)
            describe_result(self);
        self->stage = SYNCING;
        return QUERY_READY;
    }
    if (status == QUERY_FAILED)
        return status;
    asked->is_streaming |= portal_is_endless(self->running);
    /* What gives no rows is seen through, so that a lost connection does not halve a script. */
    if (status == QUERY_WAITING && asked->has_hung_up && portal_fields(self->running)) {
        error_fill(err, SQLSTATE_CANCELED, "the client has closed the connection");
        return QUERY_FAILED;
    }
    return status;
}

static query_status end_statement(script *self, error *err)
{
    const query_status status = session_sync(self->session, err);
    if (status != QUERY_DONE)
        return status;
    if (self->result.size > 0) {
        exchange_begin_record(self->asked, "result");
        buffer_printf(&self->asked->out, "%s%s%s}", buffer_string(&self->result),
                      buffer_string(&self->notices), self->notices.size ? "]" : "");
        exchange_end_record(self->asked);
    }
    self->stage = BETWEEN_STATEMENTS;
    return QUERY_READY;
}

static void fail(script *self, error *err)
{
    if (err->position > 0)
        err->position += (int)(self->text.data - self->asked->body.data);
    exchange_fail(self->asked, err,
                  arena_printf(self->asked->memory, ",\"statement\":%" PRIu32, self->number));
}

/* Returns a deadline. */
static int64_t keep_alive(script *self, int64_t now_us)
{
    if (!self->sends_events || !self->asked->is_streaming)
        return DEADLINE_NEVER;
    if (now_us >= self->keep_alive_at_us) {
        if (self->keep_alive_at_us > 0)
            buffer_append_string(&self->asked->out, ":\n\n");
        self->keep_alive_at_us = now_us + KEEP_ALIVE_US;
    }
    return self->keep_alive_at_us;
}

static int64_t step(void *state)
{
    static query_status (*const stages[])(script *,
                                          error *) = {[BETWEEN_STATEMENTS] = begin_statement,
                                                      [RUNNING] = run_statement,
                                                      [SYNCING] = end_statement};
    script *self = state;
    clock_source *clock = self->asked->door->host->clock;
    const int64_t now_us = clock_steady_us(clock);
    error err;
    query_status status;
    do
        status = stages[self->stage](self, &err);
    while (status == QUERY_READY && self->asked->out.size < BYTES_PER_STEP &&
           clock_steady_us(clock) < now_us + STEP_US);
    if (status == QUERY_READY)
        return DEADLINE_NOW;
    if (status == QUERY_WAITING) {
        const int64_t keep_alive_us = keep_alive(self, now_us);
        return MIN(keep_alive_us, session_deadline(self->session));
    }
    if (status == QUERY_FAILED)
        fail(self, &err);
    self->asked->is_complete = true;
    return DEADLINE_NEVER;
}

const http_route sql_route = {"POST", "/sql", false, start, step, .release = release};
