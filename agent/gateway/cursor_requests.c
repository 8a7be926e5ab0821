/* fetch, keep and close. */
#include "agent/gateway/cursor.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/transactions.h"
#include "topics/events.h"

#define DEFAULT_TIMEOUT_MS 1000
#define MAX_TIMEOUT_MS (INT64_C(24) * 3600 * 1000)
#define REPLY_BYTES (16 << 20)
#define BATCHES_PER_STEP 8
/* Rows are packed in parts, so that wide ones do not overshoot REPLY_BYTES by much. */
#define ROWS_PER_PART 256

typedef struct {
    gateway *door;
    uint64_t cursor_id;
    int64_t rows_wanted;
    int64_t timeout_at_us;
    bool is_eager, as_frames, is_full;
    buffer items, frame;
    size_t item_count;
} fetch;

static cursor *find_cursor(request *asked, uint64_t id)
{
    cursor *found = cursor_find(asked->door, id);
    if (found && asked->user_id != USER_CLUSTER && asked->user_id != found->user_id)
        found = NULL;
    if (found)
        found->used_at_us = clock_steady_us(asked->door->host->clock);
    else
        error_fill(&asked->err, SQLSTATE_NO_CURSOR,
                   "there is no such cursor: it was closed or idle for too long, or its agent "
                   "has restarted");
    return found;
}

static void release_fetch(void *state)
{
    fetch *self = state;
    cursor *source = cursor_find(self->door, self->cursor_id);
    if (source)
        source->is_fetching = false;
    buffer_free(&self->items);
    buffer_free(&self->frame);
}

static void add_rows(fetch *self, const batch *rows, const relation *table)
{
    self->rows_wanted -= rows->rows;
    if (!self->as_frames) {
        for (uint32_t row = 0; row < rows->rows; row++)
            pack_row_array(&self->items, rows, row);
        self->item_count += rows->rows;
        return;
    }
    batch plain = *rows;
    plain.header = (batch_header){.topic_id = table ? table->id : 0,
                                  .schema_version = table ? table->schema_version : 0,
                                  .watermark_us = WATERMARK_NONE,
                                  .producer = slice_of("")};
    self->frame.size = 0;
    frame_encode(&plain, table != NULL, &self->frame);
    pack_bytes(&self->items, buffer_slice(&self->frame));
    self->item_count++;
}

static void pack_fetched(map_writer *answer, const fetch *self, bool is_done)
{
    buffer *out = map_key(answer, self->as_frames ? "batches" : "rows");
    pack_array(out, self->item_count);
    buffer_append(out, self->items.data, self->items.size);
    pack_bool(map_key(answer, "done"), is_done);
}

static bool answer_fetch(request *asked, const fetch *self, bool is_done)
{
    map_writer answer = request_reply(asked);
    pack_fetched(&answer, self, is_done);
    return true;
}

/* Takes a slice of the cursor's rows. */
static query_status gather(fetch *self, cursor *source, error *err)
{
    const int64_t part_rows = self->as_frames ? BATCH_ROWS : ROWS_PER_PART;
    query_status status = QUERY_READY;
    /* When the reply is full, one more look tells whether these rows were the last. */
    for (int64_t taken = 0; status == QUERY_READY && !self->is_full; taken += part_rows) {
        const batch *rows = NULL;
        if (taken >= BATCHES_PER_STEP * BATCH_ROWS)
            break;
        self->is_full = self->rows_wanted == 0 || self->items.size >= REPLY_BYTES;
        status = cursor_next(
            source, self->is_full ? 0 : (uint32_t)MIN(self->rows_wanted, part_rows), &rows, err);
        if (rows)
            add_rows(self, rows, source->table);
    }
    return status;
}

bool fetch_first_rows(cursor *source, int64_t rows, bool as_frames, map_writer *answer)
{
    fetch first = {.rows_wanted = rows, .as_frames = as_frames};
    error later; /* the cursor keeps it for the next fetch */
    const query_status status = gather(&first, source, &later);
    if (status == QUERY_FAILED)
        first.item_count = first.items.size = 0;
    pack_fetched(answer, &first, status == QUERY_DONE);
    buffer_free(&first.items);
    buffer_free(&first.frame);
    return status == QUERY_DONE;
}

/* A query's error fails the transaction, however late it comes. A session sees to its own. */
static bool fail_transaction(request *asked)
{
    if (!asked->on_reply)
        transaction_fail(asked->door, asked->peer);
    return false;
}

static bool step_fetch(request *asked, void *state)
{
    fetch *self = state;
    cursor *source = find_cursor(asked, self->cursor_id);
    if (!source)
        return false;
    const query_status status = gather(self, source, &asked->err);
    /* A push query's rows are results in their own right, so its error waits for the next fetch. */
    if (status == QUERY_FAILED)
        return source->is_endless && self->item_count > 0 ? answer_fetch(asked, self, false)
                                                          : fail_transaction(asked);
    const int64_t next_us = status == QUERY_WAITING ? cursor_deadline(source) : DEADLINE_NOW;
    const bool is_late = clock_steady_us(asked->door->host->clock) >= self->timeout_at_us;
    if (status == QUERY_DONE || (self->is_full && (source->is_endless || status == QUERY_READY)) ||
        is_late || (self->is_eager && self->item_count > 0))
        return answer_fetch(asked, self, status == QUERY_DONE);
    asked->deadline_us = MIN(next_us, self->timeout_at_us);
    return true;
}

static void on_remote_fetch(void *context, const reply *answer)
{
    request *asked = context;
    if (answer->failure)
        fail_transaction(asked);
    cursor *source = cursor_find(asked->door, asked->cursor_id);
    if (source) {
        source->is_fetching = false;
        source->used_at_us = clock_steady_us(asked->door->host->clock);
    }
}

bool handle_fetch(request *asked)
{
    map_reader *fields = &asked->fields;
    fetch *self = ARENA_NEW(asked->memory, fetch);
    self->door = asked->door;
    self->cursor_id = asked->cursor_id = map_uint(fields, "cursor");
    self->rows_wanted = map_int(fields, "rows");
    self->is_eager = map_flag(fields, "eager");
    self->as_frames = map_flag(fields, "frames");
    const int64_t timeout_ms = map_int_or(fields, "timeout_ms", DEFAULT_TIMEOUT_MS);
    if (fields->failed)
        return false;
    if (self->rows_wanted < 1 || timeout_ms < 0)
        return error_set(&asked->err, SQLSTATE_BAD_PARAMETER,
                         "\"rows\" must be 1 or more, and \"timeout_ms\" 0 or more");
    cursor *source = find_cursor(asked, self->cursor_id);
    if (!source)
        return false;
    if (source->is_fetching)
        return error_set(&asked->err, SQLSTATE_WRONG_STATE, "the cursor has a fetch waiting");
    if (source->remote_agent)
        return source->is_fetching = request_forward(asked, source->remote_agent, on_remote_fetch);

    source->is_fetching = true;
    self->timeout_at_us =
        source->is_endless ? source->used_at_us + MIN(timeout_ms, MAX_TIMEOUT_MS) * MILLISECOND_US
                           : DEADLINE_NEVER;
    return request_defer(asked, step_fetch, release_fetch, self);
}

bool handle_keep(request *asked)
{
    const uint64_t id = map_uint(&asked->fields, "cursor");
    if (asked->fields.failed || !find_cursor(asked, id))
        return false;
    request_reply(asked);
    return true;
}

bool handle_close(request *asked)
{
    const uint64_t id = map_uint(&asked->fields, "cursor");
    cursor *source = asked->fields.failed ? NULL : find_cursor(asked, id);
    if (!source)
        return false;
    if (source->remote_agent) {
        error ignored; /* a cursor that is not closed there expires */
        peers_call(asked->door->cluster, source->remote_agent, asked->body,
                   (call_timeouts){SECOND_US, SECOND_US}, NULL, asked->door, &ignored);
    }
    cursor_close(source);
    request_reply(asked);
    return true;
}
