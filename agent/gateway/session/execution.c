#include "agent/gateway/cursor.h"
#include "agent/gateway/local_request.h"
#include "agent/gateway/session/state.h"
#include "topics/frame.h"

/* How long a fetch waits at another agent for a push query's rows, before it is sent again. */
#define REMOTE_WAIT_MS 60000

static error *fail(execution *self)
{
    if (!self->failure)
        self->failure = NEW(error);
    return self->failure;
}

/* The agent that runs the query may have heard of an ALTER that this one has not. */
static bool has_expected_columns(const execution *self, map_reader *answer)
{
    const msgpack_object_array columns = map_array(answer, "columns");
    bool is_alike = columns.size == self->fields->count;
    for (uint32_t at = 0; is_alike && at < columns.size; at++) {
        map_reader each = map_read(&columns.ptr[at], answer->memory, answer->err);
        is_alike = strcmp(map_string(&each, "type"),
                          type_format(self->fields->fields[at].type, answer->memory)) == 0;
    }
    return is_alike;
}

static void pass_on_notice(const execution *self, map_reader *answer)
{
    const char *text = map_string_or(answer, "notice", NULL);
    const char *code = map_string_or(answer, "notice_code", NULL);
    const msgpack_object_array raised = map_array_or_empty(answer, "notices");
    error notice;
    for (uint32_t at = 0; at < raised.size; at++) {
        map_reader each = map_read(&raised.ptr[at], answer->memory, answer->err);
        error_fill(&notice, map_string(&each, "code"), "%s", map_string(&each, "message"));
        session_notify(self->owner, map_string(&each, "level"), &notice);
    }
    if (!text)
        return;
    error_fill(&notice, code ? code : "00000", "%s", text);
    session_notify(self->owner, code ? "WARNING" : "NOTICE", &notice);
}

static void on_started(void *context, const reply *answer)
{
    execution *self = context;
    self->is_waiting = false;
    if (answer->failure) {
        *fail(self) = *answer->failure;
        if (error_is(answer->failure, SQLSTATE_CANCELED))
            check_not_stopped(self->withdrawn_for, self->failure);
        return;
    }
    error err;
    map_reader fields = map_read(answer->map, arena_new(), &err);
    self->count = (uint64_t)map_int_or(&fields, "count", 0);
    self->cursor_id = (uint64_t)map_int_or(&fields, "cursor", 0);
    self->is_exhausted = self->cursor_id == 0;
    self->is_endless = map_flag(&fields, "endless");
    pass_on_notice(self, &fields);
    if (self->fields && !has_expected_columns(self, &fields))
        error_fill(fail(self), SQLSTATE_UNSUPPORTED,
                   "the statement ran, but its result's columns were altered meanwhile");
    arena_destroy(&fields.memory);
}

void execution_start(execution *self, session *owner, slice body, const schema *fields)
{
    *self = (execution){.owner = owner, .fields = fields, .has_started = true, .is_waiting = true};
    local_request(owner->door, owner->peer, owner->user_id, body, on_started, self);
}

query_status execution_settle(execution *self, error *err)
{
    if (self->failure)
        *err = *self->failure;
    return self->failure ? QUERY_FAILED : self->is_waiting ? QUERY_WAITING : QUERY_READY;
}

static bool keep_frame(execution *self, const msgpack_object *packed, error *err)
{
    arena *memory = self->fetched_memory;
    if (packed->type != MSGPACK_OBJECT_BIN)
        return error_set(err, SQLSTATE_PROTOCOL, "another agent sent rows that are no frame");
    const size_t size = packed->via.bin.size;
    frame opened;
    if (!frame_open((slice){arena_copy(memory, packed->via.bin.ptr, size), size}, &opened, err))
        return false;
    const batch *rows =
        frame_decode(&opened, self->fields, FRAME_TRUSTED, FRAME_NO_LIMIT, memory, err);
    if (rows && rows->rows > 0)
        ARENA_PUSH(memory, self->fetched, rows);
    return rows != NULL;
}

static void on_fetched(void *context, const reply *answer)
{
    execution *self = context;
    self->is_waiting = false;
    if (answer->failure) {
        *fail(self) = *answer->failure;
        return;
    }
    error err;
    map_reader fields = map_read(answer->map, self->fetched_memory, &err);
    const msgpack_object_array frames = map_array(&fields, "batches");
    self->is_exhausted = map_flag(&fields, "done");
    for (uint32_t at = 0; at < frames.size && !fields.failed; at++)
        fields.failed = !keep_frame(self, &frames.ptr[at], &err);
    if (fields.failed)
        *fail(self) = err;
}

static void fetch(execution *self, uint32_t max_rows)
{
    arena_destroy(&self->fetched_memory);
    self->fetched_memory = arena_new();
    memset(&self->fetched, 0, sizeof self->fetched);
    self->next_batch = 0;

    buffer body = {0};
    map_writer fields = request_begin(&body, "fetch");
    pack_uint(map_key(&fields, "cursor"), self->cursor_id);
    pack_uint(map_key(&fields, "rows"), max_rows);
    pack_uint(map_key(&fields, "timeout_ms"), REMOTE_WAIT_MS);
    pack_bool(map_key(&fields, "eager"), true);
    pack_bool(map_key(&fields, "frames"), true);
    self->is_waiting = true;
    local_request(self->owner->door, self->owner->peer, self->owner->user_id, buffer_slice(&body),
                  on_fetched, self);
    buffer_free(&body);
}

static const batch *take_fetched(execution *self, uint32_t max_rows)
{
    const batch *whole = self->fetched.items[self->next_batch];
    const uint32_t count = MIN(max_rows, whole->rows - self->next_row);
    const batch *part = batch_slice(whole, self->next_row, count, self->fetched_memory);
    self->next_row += count;
    if (self->next_row == whole->rows) {
        self->next_batch++;
        self->next_row = 0;
    }
    return part;
}

static query_status read_in_place(execution *self, cursor *source, uint32_t max_rows,
                                  const batch **rows, error *err)
{
    const query_status status = cursor_next(source, max_rows, rows, err);
    source->used_at_us = clock_steady_us(source->door->host->clock);
    source->is_fetching = status == QUERY_WAITING;
    if (status == QUERY_WAITING)
        self->owner->deadline_us = MIN(self->owner->deadline_us, cursor_deadline(source));
    return status;
}

query_status execution_next(execution *self, uint32_t max_rows, const batch **rows, error *err)
{
    for (;;) {
        const query_status status = execution_settle(self, err);
        if (status != QUERY_READY)
            return status;
        if (self->next_batch < self->fetched.count) {
            *rows = take_fetched(self, max_rows);
            return QUERY_READY;
        }
        if (self->is_exhausted)
            return QUERY_DONE;
        cursor *source = cursor_find(self->owner->door, self->cursor_id);
        if (source && !source->remote_agent)
            return read_in_place(self, source, max_rows, rows, err);
        if (source)
            fetch(self, max_rows);
        else
            error_fill(fail(self), SQLSTATE_NO_CURSOR,
                       "the cursor was closed after cursor_idle_seconds (%lld) without a fetch",
                       (long long)self->owner->door->limits->cursor_idle_seconds);
    }
}

void execution_withdraw(execution *self, stop_reason reason)
{
    if (!self->is_waiting || self->cursor_id || self->withdrawn_for != NOT_STOPPED)
        return;
    self->withdrawn_for = reason;
    local_requests_withdraw(self->owner->door, self);
}

void execution_rest(const execution *self)
{
    cursor *source = self->cursor_id ? cursor_find(self->owner->door, self->cursor_id) : NULL;
    if (source && !source->remote_agent)
        source->is_fetching = false;
}

void execution_end(execution *self)
{
    if (!self->has_started)
        return;
    gateway *door = self->owner->door;
    if (self->is_waiting)
        local_requests_cancel(door, self);
    cursor *source = self->cursor_id ? cursor_find(door, self->cursor_id) : NULL;
    if (source && source->remote_agent)
        local_cursor_close(door, self->owner->peer, self->cursor_id);
    else if (source)
        cursor_close(source);
    arena_destroy(&self->fetched_memory);
    free(self->failure);
    *self = (execution){0};
}
