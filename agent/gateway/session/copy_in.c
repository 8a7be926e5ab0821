#include "agent/gateway/session/copy_in.h"

#include <inttypes.h>

#include "agent/gateway/load_target.h"
#include "agent/gateway/local_request.h"
#include "agent/gateway/session/copy_columns.h"
#include "agent/gateway/session/copy_reader.h"
#include "agent/gateway/transactions.h"
#include "agent/runtime/validation.h"
#include "base/pg_types.h"

/* Keeps the batches of a wide table small. */
#define MAX_BATCH_CELLS (64 << 10)

typedef enum { READING, COMMITTING, FINISHED } stage;

struct copy_in {
    arena *memory;
    gateway *door;
    session *owner;
    const ast_copy *how;
    load_target target;
    int64_t now_us, timeout_at_us;

    schema copied;
    uint32_t *places; /* of each copied field in the rows */
    const bool *forces_not_null, *forces_null;
    copy_reader *reader;
    bool awaits_header;

    arena *batch_memory;
    batch *rows;
    uint32_t capacity;
    uint64_t *lines; /* of each row */
    size_t batch_bytes;
    uint64_t total_rows;

    stage stage;
    bool commits, is_waiting, is_canceled, has_failed;
    error failure;
    buffer body;
};

static bool find_columns(copy_in *self, error *err)
{
    const ast_copy *how = self->how;
    const schema *fields = &self->target.fields;
    const uint32_t count =
        how->columns.count ? (uint32_t)how->columns.count : self->target.definition->schema.count;
    self->copied = (schema){ARENA_ARRAY(self->memory, field, count), count};
    self->places = ARENA_ARRAY(self->memory, uint32_t, count);
    for (uint32_t at = 0; at < count; at++) {
        const int place =
            how->columns.count ? schema_find(fields, how->columns.items[at].name) : (int)at;
        if (place < 0) {
            error_fill(err, SQLSTATE_NO_COLUMN, "%s has no column \"%s\" that can be written",
                       self->target.definition->name, how->columns.items[at].name);
            err->position = how->columns.items[at].position;
            return false;
        }
        self->places[at] = (uint32_t)place;
        self->copied.fields[at] = fields->fields[place];
    }
    self->forces_not_null =
        copy_columns_mark(how->force_not_null, "FORCE_NOT_NULL", &self->copied, self->memory, err);
    self->forces_null =
        copy_columns_mark(how->force_null, "FORCE_NULL", &self->copied, self->memory, err);
    return self->forces_not_null && self->forces_null;
}

static void start_batch(copy_in *self)
{
    arena_reset(self->batch_memory);
    self->rows = batch_new(&self->target.fields, self->capacity, self->batch_memory);
    self->rows->rows = 0;
    self->batch_bytes = 0;
}

copy_in *copy_in_new(gateway *door, session *owner, const ast_copy *how, bool is_last, error *err)
{
    arena *memory = arena_new();
    copy_in *self = ARENA_NEW(memory, copy_in);
    *self = (copy_in){memory, door, owner, how, .batch_memory = arena_new()};
    if (!load_target_open(&self->target, door->home->catalog, session_user(owner), how->target.name,
                          err) ||
        !find_columns(self, err)) {
        copy_in_destroy(&self);
        return NULL;
    }
    self->now_us = clock_wall_us(door->host->clock);
    self->timeout_at_us = session_timeout_at(owner);
    self->reader = copy_reader_new(how, self->copied.count, (size_t)door->limits->max_event_bytes);
    self->awaits_header = how->header != COPY_NO_HEADER;
    self->capacity = MIN(BATCH_ROWS, MAX_BATCH_CELLS / MAX(1, self->target.fields.count));
    self->lines = ARENA_ARRAY(memory, uint64_t, self->capacity);
    start_batch(self);
    session_begin_implicit(owner);
    self->commits =
        is_last && transaction_phase_of(door, session_peer(owner)) == TRANSACTION_IMPLICIT;
    return self;
}

void copy_in_destroy(copy_in **self)
{
    copy_in *it = *self;
    if (!it)
        return;
    local_requests_cancel(it->door, it);
    if (it->reader)
        copy_reader_destroy(&it->reader);
    load_target_close(&it->target);
    buffer_free(&it->body);
    arena_destroy(&it->batch_memory);
    arena *memory = it->memory;
    arena_destroy(&memory);
    *self = NULL;
}

uint32_t copy_in_columns(const copy_in *self)
{
    return self->copied.count;
}

uint64_t copy_in_rows(const copy_in *self)
{
    return self->total_rows;
}

void copy_in_feed(copy_in *self, slice data)
{
    copy_reader_feed(self->reader, data);
}

void copy_in_end(copy_in *self)
{
    copy_reader_end(self->reader);
}

void copy_in_cancel(copy_in *self)
{
    self->is_canceled = true;
}

/* Says where in the data the error is. */
static bool fail_at(const copy_in *self, uint64_t line, const field *culprit, error *err)
{
    return error_context(err, "COPY %s, line %" PRIu64 "%s%s", self->target.definition->name, line,
                         culprit ? ", column " : "", culprit ? culprit->name : "");
}

static bool fail_here(const copy_in *self, const field *culprit, error *err)
{
    return fail_at(self, copy_reader_line(self->reader), culprit, err);
}

static bool check_count(const copy_in *self, copy_row row, error *err)
{
    if (row.count == self->copied.count)
        return true;
    if (row.count > self->copied.count)
        error_fill(err, SQLSTATE_BAD_COPY, "extra data after last expected column");
    else
        error_fill(err, SQLSTATE_BAD_COPY, "missing data for column \"%s\"",
                   self->copied.fields[row.count].name);
    return fail_here(self, NULL, err);
}

static bool take_header(copy_in *self, copy_row row, error *err)
{
    self->awaits_header = false;
    if (self->how->header != COPY_HEADER_MATCH)
        return true;
    for (uint32_t at = 0; at < MIN(row.count, self->copied.count); at++) {
        const char *name = self->copied.fields[at].name;
        if (!row.cells[at].is_null && slice_is(row.cells[at].bytes, name))
            continue;
        error_fill(err, SQLSTATE_BAD_COPY, "field %" PRIu32 " of the header is \"%s\", not \"%s\"",
                   at + 1, slice_printable(row.cells[at].bytes, MAX_NAME_BYTES, self->memory),
                   name);
        return fail_here(self, NULL, err);
    }
    return check_count(self, row, err);
}

static bool read_value(copy_in *self, uint32_t at, copy_cell cell, value *out, error *err)
{
    const sql_type type = self->copied.fields[at].type;
    if (cell.is_null ? !self->forces_not_null[at]
                     : self->forces_null[at] && slice_equal(cell.bytes, self->how->null_text)) {
        *out = VALUE_NULL;
        return true;
    }
    return self->how->format == COPY_BINARY
               ? pg_binary_parse(type, cell.bytes, self->batch_memory, out, err)
               : session_parse(self->owner, type, cell.bytes, self->batch_memory, out, err);
}

static bool take_row(copy_in *self, copy_row row, error *err)
{
    batch *rows = self->rows;
    /* As in PostgreSQL, a bad value is reported before a missing one, but not before an extra. */
    for (uint32_t at = 0; at < row.count && row.count <= self->copied.count; at++) {
        value item;
        if (!read_value(self, at, row.cells[at], &item, err))
            return fail_here(self, &self->copied.fields[at], err);
        column_set(&rows->columns[self->places[at]], rows->rows, &item, self->capacity,
                   self->batch_memory);
        self->batch_bytes += row.cells[at].bytes.size;
    }
    self->lines[rows->rows++] = copy_reader_line(self->reader);
    return check_count(self, row, err);
}

/* COPY_ROW once the batch is full. */
static copy_progress fill_batch(copy_in *self, error *err)
{
    while (self->rows->rows < self->capacity && self->batch_bytes < BATCH_BYTES) {
        copy_row row;
        const copy_progress progress =
            copy_reader_next(self->reader, self->batch_memory, &row, err);
        if (progress == COPY_FAILED)
            fail_here(self, NULL, err);
        if (progress != COPY_ROW)
            return progress;
        if (!(self->awaits_header ? take_header : take_row)(self, row, err))
            return COPY_FAILED;
    }
    return COPY_ROW;
}

static void fill_defaults(copy_in *self)
{
    batch *rows = self->rows;
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const field *each = &rows->schema->fields[at];
        if (schema_find_id(&self->copied, each->id) >= 0)
            continue;
        const value item = field_default(each, self->now_us, self->batch_memory);
        rows->columns[at] = column_repeat(each->type.id, &item, rows->rows, self->batch_memory);
    }
}

/* The owner checks the rows too, but does not know their lines. */
static bool check_batch(const copy_in *self, error *err)
{
    const int64_t now_us = clock_wall_us(self->door->host->clock);
    const error **faults = validate_rows(self->target.definition, self->rows, self->door->limits,
                                         now_us, self->batch_memory);
    const relation *timeline = self->target.timeline;
    if (timeline)
        faults = validate_periods(timeline,
                                  batch_conform(self->rows, &timeline->schema, self->batch_memory),
                                  now_us, faults, self->batch_memory);
    for (uint32_t row = 0; faults && row < self->rows->rows; row++) {
        if (faults[row]) {
            *err = *faults[row];
            return fail_at(self, self->lines[row], NULL, err);
        }
    }
    return true;
}

static void on_reply(void *context, const reply *answer)
{
    copy_in *self = context;
    self->is_waiting = false;
    self->has_failed = answer->failure != NULL;
    if (answer->failure)
        self->failure = *answer->failure;
}

static void send_body(copy_in *self)
{
    self->is_waiting = true;
    local_request(self->door, session_peer(self->owner), session_user(self->owner),
                  buffer_slice(&self->body), on_reply, self);
    self->body.size = 0;
}

static bool send_batch(copy_in *self, error *err)
{
    fill_defaults(self);
    if (!load_target_check_unchanged(&self->target, self->door->home->catalog, err) ||
        !check_batch(self, err))
        return false;
    map_writer fields = load_target_request(&self->target, self->rows, &self->body);
    pack_bool(map_key(&fields, "insert"), true);
    self->total_rows += self->rows->rows;
    start_batch(self);
    send_body(self);
    return true;
}

/* Before the count is reported, since the commit may yet fail. */
static void send_commit(copy_in *self)
{
    map_writer fields = request_begin(&self->body, "exec");
    pack_string(map_key(&fields, "sql"), "COMMIT");
    self->stage = FINISHED;
    send_body(self);
}

static bool has_sent_commit(const copy_in *self)
{
    return self->commits && self->stage == FINISHED;
}

static stop_reason reason_to_stop(const copy_in *self)
{
    if (has_sent_commit(self))
        return NOT_STOPPED;
    if (self->is_canceled)
        return STOPPED_BY_USER;
    return clock_steady_us(self->door->host->clock) >= self->timeout_at_us ? STOPPED_BY_TIMEOUT
                                                                           : NOT_STOPPED;
}

query_status copy_in_step(copy_in *self, error *err)
{
    if (!check_not_stopped(reason_to_stop(self), err))
        return QUERY_FAILED;
    if (self->is_waiting)
        return QUERY_WAITING;
    if (self->has_failed) {
        *err = self->failure;
        return QUERY_FAILED;
    }
    if (self->stage == FINISHED)
        return QUERY_DONE;
    if (self->stage == COMMITTING) {
        send_commit(self);
        return copy_in_step(self, err);
    }
    const copy_progress progress = fill_batch(self, err);
    if (progress == COPY_STARVED)
        return QUERY_READY;
    if (progress == COPY_FAILED || !send_batch(self, err))
        return QUERY_FAILED;
    if (progress == COPY_ROW)
        return QUERY_WAITING;
    self->stage = self->commits ? COMMITTING : FINISHED;
    return copy_in_step(self, err);
}

int64_t copy_in_deadline(const copy_in *self)
{
    if (!self->is_waiting)
        return DEADLINE_NOW;
    return has_sent_commit(self) ? DEADLINE_NEVER : self->timeout_at_us;
}
