/* Cuts the input into messages, runs the stages, and recovers from errors. */
#include <inttypes.h>

#include "agent/gateway/postgres/stages.h"

/* A turn is a message, a statement's start or a batch. Other connections are served after so many,
 * or when a round of them, which is enough for a whole query, ends after so long. */
#define TURNS_PER_STEP 256
#define TURNS_PER_ROUND 16
#define STEP_US (2 * MILLISECOND_US)

conversation *conversation_new(gateway *door, backend_key key, conversation_host host)
{
    conversation *self = NEW(conversation);
    self->door = door;
    self->key = key;
    self->host = host;
    self->need = NEEDS_INPUT;
    return self;
}

/* At once, so that a client which is slow to read its last bytes holds no snapshot. */
static void end_session(conversation *self)
{
    login_destroy(&self->login);
    portal_run_clear(&self->run);
    if (self->session)
        session_destroy(&self->session);
    self->stage = STAGE_ENDED;
}

void conversation_destroy(conversation **self)
{
    conversation *it = *self;
    if (!it)
        return;
    end_session(it);
    buffer_free(&it->input.bytes);
    buffer_free(&it->output.bytes);
    buffer_free(&it->script.text);
    buffer_free(&it->tag);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

/* Moves no more bytes than have been taken, so that the cost for each is constant. */
static void queue_compact(byte_queue *self)
{
    const slice rest = queue_slice(self);
    if (self->taken == 0 || rest.size > self->taken)
        return;
    memmove(self->bytes.data, rest.data, rest.size);
    self->bytes.size = rest.size;
    self->taken = 0;
}

static void queue_trim(byte_queue *self)
{
    if (queue_slice(self).size == 0) {
        buffer_free(&self->bytes);
        self->taken = 0;
    }
}

void conversation_trim(conversation *self)
{
    queue_trim(&self->input);
    queue_trim(&self->output);
    if (!self->script.is_running)
        buffer_free(&self->script.text);
    arena_destroy(&self->scratch);
}

arena *fresh_scratch(conversation *self)
{
    if (self->scratch)
        arena_reset(self->scratch);
    else
        self->scratch = arena_new();
    return self->scratch;
}

bool conversation_has_started(const conversation *self)
{
    return self->has_started;
}

bool conversation_wants_input(const conversation *self)
{
    return self->stage != STAGE_ENDED &&
           (self->need == NEEDS_INPUT || queue_slice(&self->input).size < INPUT_BYTES);
}

static void discard_input(conversation *self)
{
    const size_t size = MIN(self->discard_bytes, queue_slice(&self->input).size);
    self->input.taken += size;
    self->discard_bytes -= size;
}

void conversation_feed(conversation *self, slice bytes)
{
    queue_compact(&self->input);
    buffer_append(&self->input.bytes, bytes.data, bytes.size);
    discard_input(self);
}

slice conversation_output(conversation *self)
{
    const slice unsent = queue_slice(&self->output);
    self->shown_bytes = unsent.size;
    return unsent;
}

void conversation_sent(conversation *self, size_t bytes)
{
    ASSERT(bytes <= self->shown_bytes);
    self->shown_bytes -= bytes;
    self->output.taken += bytes;
    queue_compact(&self->output);
}

void fail_connection(conversation *self, const error *cause)
{
    end_session(self);
    put_report(output_of(self), SERVER_ERROR, "FATAL", cause, 0);
}

void conversation_abort(conversation *self, const error *cause)
{
    if (self->stage == STAGE_ENDED && queue_slice(&self->output).size == self->shown_bytes)
        return;
    self->output.bytes.size = self->output.taken + self->shown_bytes;
    fail_connection(self, cause);
}

/* Clients count characters, and we bytes. */
static size_t character_position(slice sql, int byte_position)
{
    if (byte_position <= 0 || sql.size == 0)
        return 0;
    size_t position = 1;
    for (size_t at = 0; at < MIN((size_t)byte_position - 1, sql.size); at++)
        position += (sql.data[at] & 0xc0) != 0x80;
    return position;
}

void fail_statement(conversation *self, const error *cause, slice sql)
{
    put_report(output_of(self), SERVER_ERROR, "ERROR", cause,
               character_position(sql, cause->position));
    portal_run_clear(&self->run);
    session_fail(self->session);
    self->tag.size = 0;
    self->is_canceled = false;
    self->skips_to_sync = !self->script.is_running;
    self->stage = self->script.is_running ? STAGE_SYNC : STAGE_MESSAGES;
}

void put_notice(void *context, const char *severity, const error *notice)
{
    put_report(output_of(context), SERVER_NOTICE, severity, notice, 0);
}

void put_tag(conversation *self)
{
    if (self->tag.size == 0)
        return;
    const size_t start = message_begin(output_of(self), SERVER_COMMAND_COMPLETE);
    message_add_string(output_of(self), buffer_string(&self->tag));
    message_end(output_of(self), start);
    self->tag.size = 0;
}

void put_setting_changes(conversation *self)
{
    buffer *out = output_of(self);
    for (const char *name, *setting; session_next_report(self->session, &name, &setting);) {
        const size_t start = message_begin(out, SERVER_PARAMETER_STATUS);
        message_add_string(out, name);
        message_add_string(out, setting);
        message_end(out, start);
    }
}

void put_ready(conversation *self)
{
    const size_t start = message_begin(output_of(self), SERVER_READY);
    self->is_ready = true;
    buffer_append_char(output_of(self), (char)session_phase_of(self->session));
    message_end(output_of(self), start);
    self->stage = STAGE_MESSAGES;
}

static conversation_need step_sync(conversation *self)
{
    error err;
    const query_status status = session_sync(self->session, &err);
    if (status == QUERY_WAITING)
        return NEEDS_AGENT;
    if (status == QUERY_FAILED)
        fail_statement(self, &err, slice_of(""));
    /* A script's last statement is not complete before it has been committed. */
    put_tag(self);
    if (self->script.is_running) {
        session_close_portal(self->session, "");
        session_deallocate(self->session, "");
    }
    self->just_bound = NULL;
    self->script.is_running = self->skips_to_sync = self->is_canceled = false;
    put_setting_changes(self);
    put_ready(self);
    return NEEDS_TURN;
}

static bool on_sync(conversation *self, message_body *body, error *err)
{
    self->stage = STAGE_SYNC;
    return body_finish(body, err);
}

static bool on_terminate(conversation *self, message_body *body, error *err)
{
    (void)body, (void)err;
    end_session(self);
    return true;
}

static bool on_function_call(conversation *self, message_body *body, error *err)
{
    (void)self, (void)body;
    return error_set(err, SQLSTATE_UNSUPPORTED,
                     "the function call message is not supported; use SELECT");
}

typedef struct {
    /* NULL for what is ignored: all output is flushed anyway, and a client may still be sending the
     * data of a COPY that has failed. */
    bool (*handle)(conversation *self, message_body *body, error *err);
    char type;
    bool ends_with_ready; /* also if it fails */
    bool is_never_skipped;
} message_kind;

static const message_kind message_kinds[] = {
    {on_bind, CLIENT_BIND, false, false},
    {on_execute, CLIENT_EXECUTE, false, false},
    {on_sync, CLIENT_SYNC, true, true},
    {on_describe, CLIENT_DESCRIBE, false, false},
    {on_parse, CLIENT_PARSE, false, false},
    {on_query, CLIENT_QUERY, true, false},
    {on_close, CLIENT_CLOSE, false, false},
    {on_terminate, CLIENT_TERMINATE, false, true},
    {on_function_call, CLIENT_FUNCTION_CALL, true, false},
    {NULL, CLIENT_FLUSH, false, false},
    {NULL, CLIENT_COPY_DATA, false, false},
    {NULL, CLIENT_COPY_DONE, false, false},
    {NULL, CLIENT_COPY_FAIL, false, false},
};

static const message_kind *find_kind(char type)
{
    for (size_t i = 0; i < COUNT_OF(message_kinds); i++)
        if (message_kinds[i].type == type)
            return &message_kinds[i];
    return NULL;
}

message_arrival take_message(conversation *self, char *type, message_body *body, error *err)
{
    const slice input = queue_slice(&self->input);
    if (input.size < HEADER_BYTES)
        return MESSAGE_AWAITED;
    *type = input.data[0];
    self->is_ready = false;
    const int64_t size = big_endian_get_signed(input.data + 1, LENGTH_BYTES) - LENGTH_BYTES;
    if (!find_kind(*type) || size < 0) {
        /* Nothing tells where the next message starts. */
        error_fill(err, SQLSTATE_PROTOCOL,
                   "invalid frontend message of type %d and length %" PRId64, (uint8_t)*type,
                   size + LENGTH_BYTES);
        fail_connection(self, err);
        return MESSAGE_FATAL;
    }
    if (size > self->door->limits->max_frame_bytes) {
        error_fill(err, SQLSTATE_LIMIT,
                   "message of %" PRId64 " bytes is over max_frame_bytes (%" PRId64 ")", size,
                   self->door->limits->max_frame_bytes);
        self->discard_bytes = HEADER_BYTES + (size_t)size;
        discard_input(self);
        return MESSAGE_TOO_LARGE;
    }
    if (input.size < HEADER_BYTES + (size_t)size)
        return MESSAGE_AWAITED;
    *body = (message_body){.rest = {input.data + HEADER_BYTES, (size_t)size}};
    self->input.taken += HEADER_BYTES + (size_t)size;
    return MESSAGE_TAKEN;
}

static conversation_need step_messages(conversation *self)
{
    char type;
    message_body body;
    error err;
    if (answer_lookup(self, LOOK_AT_ALL))
        return NEEDS_TURN;
    const message_arrival arrival = take_message(self, &type, &body, &err);
    if (arrival == MESSAGE_AWAITED || arrival == MESSAGE_FATAL)
        return arrival == MESSAGE_AWAITED ? NEEDS_INPUT : NEEDS_NOTHING;
    const message_kind *kind = find_kind(type);
    if (!kind->handle || (self->skips_to_sync && !kind->is_never_skipped))
        return NEEDS_TURN;
    if (arrival == MESSAGE_TOO_LARGE || !kind->handle(self, &body, &err)) {
        fail_statement(self, &err, slice_of(""));
        if (kind->ends_with_ready)
            self->stage = STAGE_SYNC;
    }
    return NEEDS_TURN;
}

static conversation_need step_ended(conversation *self)
{
    (void)self;
    return NEEDS_NOTHING;
}

/* A call that has begun goes on regardless, since others may be waiting for its commit. So does a
 * cancel, which frees what the statement holds. */
static bool waits_for_reader(const conversation *self)
{
    return queue_slice(&self->output).size >= OUTPUT_BYTES && self->stage != STAGE_ENDED &&
           self->need != NEEDS_AGENT && !self->has_new_cancel;
}

conversation_need conversation_step(conversation *self)
{
    static conversation_need (*const stages[])(conversation *) = {
        [STAGE_STARTUP] = step_startup,   [STAGE_LOGIN] = step_login,
        [STAGE_MESSAGES] = step_messages, [STAGE_SCRIPT] = step_script,
        [STAGE_EXECUTE] = step_execute,   [STAGE_COPY_IN] = step_copy_in,
        [STAGE_SYNC] = step_sync,         [STAGE_ENDED] = step_ended};
    clock_source *clock = self->door->host->clock;
    const int64_t end_us = clock_steady_us(clock) + STEP_US;
    for (int turn = 1; turn <= TURNS_PER_STEP; turn++) {
        self->need = waits_for_reader(self) ? NEEDS_ROOM : stages[self->stage](self);
        self->has_new_cancel = false;
        if (self->need != NEEDS_TURN ||
            (turn % TURNS_PER_ROUND == 0 && clock_steady_us(clock) >= end_us))
            break;
    }
    return self->need;
}

bool conversation_answer_lookups(conversation *self)
{
    int answered = 0;
    while (answered < TURNS_PER_STEP && queue_slice(&self->output).size < OUTPUT_BYTES &&
           answer_lookup(self, LOOK_AT_FLUSHED))
        answered++;
    return answered > 0;
}

bool conversation_is_idle(const conversation *self)
{
    return self->stage == STAGE_MESSAGES && queue_slice(&self->input).size == 0 &&
           queue_slice(&self->output).size == 0;
}

int64_t conversation_deadline(const conversation *self)
{
    if (self->need == NEEDS_AGENT && self->run.copy_from)
        return copy_in_deadline(self->run.copy_from);
    if (self->need == NEEDS_AGENT && self->session)
        return session_deadline(self->session);
    return self->need == NEEDS_TURN ? DEADLINE_NOW : DEADLINE_NEVER;
}

void conversation_cancel(conversation *self)
{
    if (self->stage == STAGE_SCRIPT || self->stage == STAGE_EXECUTE || self->stage == STAGE_COPY_IN)
        self->is_canceled = self->has_new_cancel = true;
}
