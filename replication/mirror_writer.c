#include "replication/mirror_writer.h"

/* Steps go out in parts of this size, whatever their own, so that no row is too large for a
 * request, and the agent works on one part while the next is made. */
#define PART_BYTES (256 << 10)
#define MAX_UNANSWERED_PARTS 64
#define KEPT_BUFFER_BYTES (8 << 20)
#define TIMEOUTS ((call_timeouts){.connect_us = 3 * SECOND_US})

typedef struct {
    uint64_t mirror_id;
    mirror_standing standing;
} known_standing;

struct mirror_writer {
    connector *source;
    uint64_t source_id;
    uint64_t token; /* by which the agent knows this writer; 0 until it has answered */
    size_t part_bytes;
    arena *memory;
    slice start;
    VECTOR(known_standing) standings;

    buffer steps; /* that have not been sent */
    buffer request;
    uint64_t parts;
    int64_t reached_us; /* of the commit that is being sent */
    size_t unanswered, pending_commits;
    buffer durable;

    bool has_failed;
    error failure;
};

static bool check(const mirror_writer *self, error *err)
{
    if (self->has_failed)
        *err = self->failure;
    return !self->has_failed;
}

/* False if the writer has failed, now or before. */
static bool take_answer(mirror_writer *self, const reply *answer)
{
    self->unanswered--;
    if (answer->failure && !self->has_failed) {
        self->has_failed = true;
        self->failure = *answer->failure;
    }
    return !self->has_failed;
}

static bool wait_for_answers(mirror_writer *self, size_t most_unanswered, error *err)
{
    while (!self->has_failed && self->unanswered > most_unanswered)
        if (!connector_wait(self->source, NULL, 0, DEADLINE_NEVER, &self->failure))
            self->has_failed = true;
    return check(self, err);
}

static void call(mirror_writer *self, reply_handler *handle)
{
    self->unanswered++;
    channel_call(connector_agent(self->source), buffer_slice(&self->request), TIMEOUTS, handle,
                 self);
}

static map_writer begin_request(mirror_writer *self, const char *op)
{
    self->request.size = 0;
    map_writer fields = request_begin(&self->request, op);
    pack_uint(map_key(&fields, "source_id"), self->source_id);
    return fields;
}

static void on_opened(void *context, const reply *answer)
{
    mirror_writer *self = context;
    if (!take_answer(self, answer))
        return;
    map_reader fields = map_read(answer->map, self->memory, &self->failure);
    const slice start = map_bytes(&fields, "position");
    self->start = (slice){arena_strndup(self->memory, start.data, start.size), start.size};
    buffer_append(&self->durable, self->start.data, self->start.size);
    self->token = map_uint(&fields, "writer");
    /* Half of the agent's limit leaves room for the rest of the request. */
    const uint64_t max_bytes = map_uint(&fields, "max_bytes");
    self->part_bytes = MIN(PART_BYTES, max_bytes / 2 + 1);

    const msgpack_object_array mirrors = map_array(&fields, "mirrors");
    for (uint32_t at = 0; at < mirrors.size && !fields.failed; at++) {
        map_reader each = map_read(&mirrors.ptr[at], self->memory, &self->failure);
        const uint64_t id = map_uint(&each, "topic_id");
        ARENA_PUSH(self->memory, self->standings, (known_standing){id, unpack_standing(&each)});
        fields.failed = each.failed;
    }
    self->has_failed = fields.failed;
}

mirror_writer *mirror_writer_open(connector *source, error *err)
{
    mirror_writer *self = NEW(mirror_writer);
    self->source = source;
    self->source_id = connector_definition(source)->id;
    self->memory = arena_new();
    begin_request(self, "mirror_open");
    call(self, on_opened);
    if (!wait_for_answers(self, 0, err))
        mirror_writer_destroy(&self);
    return self;
}

void mirror_writer_destroy(mirror_writer **self)
{
    mirror_writer *it = *self;
    if (!it)
        return;
    channel_cancel(connector_agent(it->source), it);
    buffer_free(&it->steps);
    buffer_free(&it->request);
    buffer_free(&it->durable);
    arena_destroy(&it->memory);
    free(it);
    *self = NULL;
}

slice mirror_writer_start(const mirror_writer *self)
{
    return self->start;
}

mirror_standing mirror_writer_standing(const mirror_writer *self, uint64_t mirror_id)
{
    VECTOR_EACH (known, self->standings)
        if (known->mirror_id == mirror_id)
            return known->standing;
    return (mirror_standing){MIRROR_LOADING, "", ""};
}

static void on_staged(void *context, const reply *answer)
{
    take_answer(context, answer);
}

static void on_committed(void *context, const reply *answer)
{
    mirror_writer *self = context;
    self->pending_commits--;
    if (!take_answer(self, answer))
        return;
    map_reader fields = map_read(answer->map, self->memory, &self->failure);
    const slice position = map_bytes(&fields, "position");
    self->has_failed = fields.failed;
    self->durable.size = 0;
    buffer_append(&self->durable, position.data, position.size);
}

/* With a position, the part ends the transaction. */
static bool send_part(mirror_writer *self, slice steps, const slice *position, error *err)
{
    if (!wait_for_answers(self, MAX_UNANSWERED_PARTS - 1, err))
        return false;
    map_writer fields = begin_request(self, "mirror");
    pack_uint(map_key(&fields, "writer"), self->token);
    pack_uint(map_key(&fields, "part"), ++self->parts);
    pack_bytes(map_key(&fields, "steps"), steps);
    if (position) {
        pack_bytes(map_key(&fields, "position"), *position);
        pack_int(map_key(&fields, "reached"), self->reached_us);
        self->pending_commits++;
    }
    call(self, position ? on_committed : on_staged);
    return true;
}

static bool send_whole_parts(mirror_writer *self, error *err)
{
    buffer *steps = &self->steps;
    size_t sent = 0;
    for (; steps->size - sent >= self->part_bytes; sent += self->part_bytes)
        if (!send_part(self, (slice){steps->data + sent, self->part_bytes}, NULL, err))
            return false;
    if (sent > 0) {
        steps->size -= sent;
        memmove(steps->data, steps->data + sent, steps->size);
    }
    return check(self, err);
}

/* What a row takes once it is decoded, near enough. */
static size_t row_bytes(const batch *rows, uint32_t row)
{
    size_t bytes = 0;
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        const column *values = &rows->columns[at];
        if (type_layout(values->type) == LAYOUT_STRING && !column_is_null(values, row))
            bytes += values->strings[row].size;
    }
    return bytes;
}

static bool check_row_sizes(const relation *mirror, const batch *rows, error *err)
{
    for (uint32_t row = 0; row < rows->rows; row++)
        if (row_bytes(rows, row) > MIRROR_MAX_ROW_BYTES)
            return error_set(err, SQLSTATE_LIMIT,
                             "a row of %s has %zu bytes, and a mirrored row has at most %d",
                             mirror->name, row_bytes(rows, row), MIRROR_MAX_ROW_BYTES);
    return true;
}

/* For rows that are too large for one step together. */
static bool write_one_by_one(mirror_writer *self, const relation *mirror, const batch *rows,
                             const bool *unchanged, const int64_t *times_us, error *err)
{
    arena *memory = arena_new();
    bool ok = true;
    for (uint32_t row = 0, count; ok && row < rows->rows; row += count) {
        count = batch_sign(rows, row) == SIGN_UPDATE_OLD && row + 1 < rows->rows ? 2 : 1;
        pack_rows_step(&self->steps, mirror, batch_slice(rows, row, count, memory), unchanged,
                       times_us ? times_us + row : NULL);
        ok = send_whole_parts(self, err);
        arena_reset(memory);
    }
    arena_destroy(&memory);
    return ok;
}

bool mirror_write(mirror_writer *self, const relation *mirror, const batch *rows,
                  const bool *unchanged, const int64_t *times_us, error *err)
{
    const size_t before = self->steps.size;
    if (rows->rows > 0)
        pack_rows_step(&self->steps, mirror, rows, unchanged, times_us);
    if (self->steps.size - before <= MIRROR_MAX_ROW_BYTES)
        return send_whole_parts(self, err);
    self->steps.size = before;
    return check_row_sizes(mirror, rows, err) &&
           write_one_by_one(self, mirror, rows, unchanged, times_us, err);
}

bool mirror_replace(mirror_writer *self, const relation *mirror, int64_t time_us, bool is_copy,
                    error *err)
{
    pack_replace_step(&self->steps, mirror, time_us, is_copy);
    return send_whole_parts(self, err);
}

bool mirror_set_standing(mirror_writer *self, const relation *mirror, mirror_standing standing,
                         error *err)
{
    pack_standing_step(&self->steps, mirror, standing);
    return send_whole_parts(self, err);
}

bool mirror_commit(mirror_writer *self, slice position, int64_t reached_us, error *err)
{
    self->reached_us = reached_us;
    const bool ok = send_part(self, buffer_slice(&self->steps), &position, err);
    self->steps.size = 0;
    if (self->steps.capacity > KEPT_BUFFER_BYTES)
        buffer_free(&self->steps);
    return ok;
}

size_t mirror_writer_pending(const mirror_writer *self)
{
    return self->pending_commits;
}

bool mirror_writer_durable(const mirror_writer *self, slice *position, error *err)
{
    *position = buffer_slice(&self->durable);
    return check(self, err);
}
