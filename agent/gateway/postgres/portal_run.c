/* Runs a portal: sends its rows, as DataRow or CopyData messages, or takes those of a COPY FROM. */
#include <inttypes.h>

#include "agent/gateway/postgres/stages.h"
#include "base/pg_types.h"

/* Rows are encoded as soon as they are taken, so this bounds how far output passes OUTPUT_BYTES. */
#define ROWS_PER_TURN 512

bool check_not_canceled(const conversation *self, error *err)
{
    return check_not_stopped(self->is_canceled ? STOPPED_BY_USER : NOT_STOPPED, err);
}

const schema *described_fields(const statement *tree, const schema *fields)
{
    return tree && tree->kind == STATEMENT_COPY ? NULL : fields;
}

void portal_run_clear(portal_run *self)
{
    if (self->copy_to)
        copy_out_destroy(&self->copy_to);
    if (self->copy_from)
        copy_in_destroy(&self->copy_from);
    *self = (portal_run){0};
}

static void finish(conversation *self)
{
    portal_run_clear(&self->run);
    if (self->script.is_running) {
        self->stage = STAGE_SCRIPT;
        return;
    }
    put_tag(self);
    self->is_canceled = false;
    self->stage = STAGE_MESSAGES;
}

/* A header or a trailer, which may be empty. */
static void put_copy_edge(conversation *self, void (*write)(copy_out *, buffer *))
{
    buffer *out = output_of(self);
    const size_t before = out->size, start = message_begin(out, SERVER_COPY_DATA);
    write(self->run.copy_to, out);
    if (out->size == before + HEADER_BYTES)
        out->size = before;
    else
        message_end(out, start);
}

static bool start_copy_out(conversation *self, const ast_copy *how, error *err)
{
    const schema *fields = portal_fields(self->run.source);
    self->run.copy_to = copy_out_new(self->session, how, fields, err);
    if (!self->run.copy_to)
        return false;
    self->run.max_rows = UINT64_MAX;
    put_copy_response(output_of(self), SERVER_COPY_OUT, how->format == COPY_BINARY, fields->count);
    put_copy_edge(self, copy_out_header);
    return true;
}

static bool start_copy_in(conversation *self, const ast_copy *how, error *err)
{
    /* A Sync that follows an Execute is ignored, as it comes before the data. */
    const bool is_last = self->run.is_last && self->script.is_running;
    self->run.copy_from = copy_in_new(self->door, self->session, how, is_last, err);
    if (!self->run.copy_from)
        return false;
    put_copy_response(output_of(self), SERVER_COPY_IN, how->format == COPY_BINARY,
                      copy_in_columns(self->run.copy_from));
    self->stage = STAGE_COPY_IN;
    return true;
}

bool portal_run_start(conversation *self, portal *source, uint32_t max_rows, bool is_last,
                      error *err)
{
    const statement *tree = portal_statement(source);
    if (!tree) {
        put_bare_message(output_of(self), SERVER_EMPTY_QUERY);
        return true;
    }
    self->run = (portal_run){
        .source = source, .max_rows = max_rows ? max_rows : UINT64_MAX, .is_last = is_last};
    self->stage = STAGE_EXECUTE;
    if (tree->kind != STATEMENT_COPY)
        return true;
    return (tree->copy->query ? start_copy_out : start_copy_in)(self, tree->copy, err);
}

void put_data_rows(conversation *self, const batch *rows, const schema *fields,
                   const bool *is_binary)
{
    buffer *out = output_of(self);
    for (uint32_t row = 0; row < rows->rows; row++) {
        const size_t start = message_begin(out, SERVER_DATA_ROW);
        big_endian_append(out, 2, fields->count);
        for (uint32_t i = 0; i < fields->count; i++) {
            const value item = column_get(&rows->columns[i], row);
            if (item.is_null) {
                big_endian_append(out, LENGTH_BYTES, NULL_LENGTH);
                continue;
            }
            const size_t value_start = message_begin_value(out);
            if (is_binary[i])
                pg_binary_format(fields->fields[i].type.id, &item, out);
            else
                session_format(self->session, fields->fields[i].type, &item, out);
            message_end_value(out, value_start);
        }
        message_end(out, start);
    }
}

static void put_copy_rows(conversation *self, const batch *rows)
{
    buffer *out = output_of(self);
    for (uint32_t row = 0; row < rows->rows; row++) {
        const size_t start = message_begin(out, SERVER_COPY_DATA);
        copy_out_row(self->run.copy_to, rows, row, out);
        message_end(out, start);
    }
}

static bool put_rows(conversation *self, const batch *rows, error *err)
{
    portal_run *run = &self->run;
    buffer *out = output_of(self);
    const size_t before = out->size;
    if (run->copy_to)
        put_copy_rows(self, rows);
    else
        put_data_rows(self, rows, portal_fields(run->source), portal_binary_fields(run->source));
    run->rows += rows->rows;
    /* So long a row comes in a batch of its own. */
    if (out->size - before <= INT32_MAX)
        return true;
    out->size = before;
    return error_set(err, SQLSTATE_LIMIT, "a row is over the 2 GiB that a message can hold");
}

static void suspend(conversation *self)
{
    put_bare_message(output_of(self), SERVER_PORTAL_SUSPENDED);
    portal_suspend(self->run.source);
    finish(self);
}

static void complete(conversation *self)
{
    if (self->run.copy_to) {
        put_copy_edge(self, copy_out_trailer);
        put_bare_message(output_of(self), SERVER_COPY_DONE);
    }
    portal_tag(self->run.source, self->run.rows, &self->tag);
    finish(self);
}

/* Drivers show no row of a batch before its end, which on an idle stream may be far off. */
static bool ends_batch_early(const conversation *self)
{
    const portal_run *run = &self->run;
    return run->rows > 0 && run->max_rows != UINT64_MAX && portal_is_endless(run->source) &&
           *portal_takes_short_batches(run->source) &&
           session_phase_of(self->session) == SESSION_IN_BLOCK &&
           session_deadline(self->session) != DEADLINE_NOW;
}

static query_status next_rows(conversation *self, const batch **rows, error *err)
{
    portal_run *run = &self->run;
    if (!run->has_begun && !check_not_canceled(self, err))
        return QUERY_FAILED;
    /* Only the session knows whether it is too late to stop a write. */
    if (self->is_canceled)
        session_cancel(self->session);
    run->has_begun = true;
    const uint32_t wanted = (uint32_t)MIN(run->max_rows - run->rows, ROWS_PER_TURN);
    return portal_next(run->source, wanted, run->is_last, rows, err);
}

conversation_need step_execute(conversation *self)
{
    portal_run *run = &self->run;
    const batch *rows = NULL;
    error err;
    switch (next_rows(self, &rows, &err)) {
    case QUERY_WAITING:
        if (!ends_batch_early(self))
            return NEEDS_AGENT;
        suspend(self);
        break;
    case QUERY_READY:
        if (!put_rows(self, rows, &err))
            fail_run(self, &err);
        else if (run->rows == run->max_rows)
            suspend(self);
        break;
    case QUERY_DONE:
        complete(self);
        break;
    case QUERY_FAILED:
        fail_run(self, &err);
        break;
    }
    return NEEDS_TURN;
}

static bool take_copy_message(copy_in *target, char type, message_body *body, error *err)
{
    switch (type) {
    case CLIENT_COPY_DATA:
        copy_in_feed(target, body->rest);
        return true;
    case CLIENT_COPY_DONE:
        copy_in_end(target);
        return true;
    case CLIENT_COPY_FAIL:
        return error_set(err, SQLSTATE_CANCELED, "COPY from stdin failed: %s",
                         body_string(body).data);
    case CLIENT_FLUSH:
    case CLIENT_SYNC:
        /* Libraries send these without knowing that the statement was a COPY. */
        return true;
    default:
        return error_set(err, SQLSTATE_PROTOCOL,
                         "unexpected message type 0x%02X during COPY from stdin", (uint8_t)type);
    }
}

static conversation_need feed_copy(conversation *self)
{
    char type;
    message_body body;
    error err;
    const message_arrival arrival = take_message(self, &type, &body, &err);
    if (arrival == MESSAGE_AWAITED || arrival == MESSAGE_FATAL)
        return arrival == MESSAGE_AWAITED ? NEEDS_INPUT : NEEDS_NOTHING;
    if (arrival == MESSAGE_TOO_LARGE || !take_copy_message(self->run.copy_from, type, &body, &err))
        fail_run(self, &err);
    return NEEDS_TURN;
}

conversation_need step_copy_in(conversation *self)
{
    copy_in *target = self->run.copy_from;
    error err;
    if (self->is_canceled)
        copy_in_cancel(target);
    switch (copy_in_step(target, &err)) {
    case QUERY_WAITING:
        return NEEDS_AGENT;
    case QUERY_READY:
        return feed_copy(self);
    case QUERY_DONE:
        buffer_printf(&self->tag, "COPY %" PRIu64, copy_in_rows(target));
        finish(self);
        break;
    case QUERY_FAILED:
        fail_run(self, &err);
        break;
    }
    return NEEDS_TURN;
}
