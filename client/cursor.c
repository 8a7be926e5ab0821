#include "client/rows.h"
#include "client/session.h"
#include "topics/frame.h"

#define DEFAULT_FETCH_ROWS (4 * BATCH_ROWS)
/* Asked for with the opening, so that a small query takes one round trip and not three. */
#define FIRST_ROWS 256
#define MAX_FETCH_ROWS (1 << 20)
/* How long the agent holds a push query's fetch. The caller's own time-out leaves it in flight. */
#define FETCH_WAIT_MS 5000
/* A close is awaited briefly, so that it leaves even if the program ends next. */
#define CLOSE_TIMEOUTS ((call_timeouts){.reply_us = SECOND_US})

struct weir_cursor {
    weir_client *client;
    channel *agent;
    uint64_t id; /* 0 if all rows came with the opening */
    bool is_endless;
    arena *memory;
    schema fields;
    weir_columns columns;

    /* The last fetch, whose frames are handed out one after another. */
    kept_reply fetched;
    bool is_fetching, is_done, has_failed;
    msgpack_object_array frames;
    const batch *decoded; /* in the reply's memory */
    uint32_t next_row;
    weir_rows rows;
};

/* Reads what type_format() writes. */
static bool parse_type(const char *text, arena *memory, sql_type *out, error *err)
{
    size_t size = strcspn(text, "(");
    *out = (sql_type){0};
    if (text[size] == '(') {
        char *end;
        out->precision = (int32_t)strtol(text + size + 1, &end, 10);
        out->scale = *end == ',' ? (int32_t)strtol(end + 1, NULL, 10) : 0;
    }
    const char *name =
        arena_printf(memory, "%.*s%s", (int)size, text, strstr(text, ")[]") ? "[]" : "");
    return type_find(name, &out->id) || strcmp(name, type_table[TYPE_UNKNOWN].name) == 0 ||
           error_set(err, SQLSTATE_UNSUPPORTED,
                     "this libweir does not know the type %s; upgrade it, or cast to text", text);
}

static bool read_opened(weir_cursor *self, const msgpack_object *answer, error *err)
{
    map_reader map = map_read(answer, self->memory, err);
    self->is_done = map_flag(&map, "done");
    self->id = self->is_done ? 0 : map_uint(&map, "cursor");
    self->is_endless = map_flag(&map, "endless");
    msgpack_object_array columns = map_array(&map, "columns");
    if (map.failed)
        return false;
    self->fields = (schema){ARENA_ARRAY(self->memory, field, columns.size), columns.size};
    for (uint32_t i = 0; i < columns.size; i++) {
        map_reader entry = map_read(&columns.ptr[i], self->memory, err);
        field *definition = &self->fields.fields[i];
        *definition = (field){.id = i + 1, .name = map_string(&entry, "name")};
        const char *type = map_string(&entry, "type");
        if (entry.failed || !parse_type(type, self->memory, &definition->type, err))
            return false;
    }
    self->columns = columns_describe(&self->fields, self->memory);
    return true;
}

/* The reply itself lasts only until the client's next request. */
static bool keep_first_frames(weir_cursor *self, const msgpack_object *answer, error *err)
{
    arena *memory = self->fetched.memory;
    map_reader map = map_read(answer, memory, err);
    self->frames = map_array_or_empty(&map, "batches");
    self->frames.ptr =
        arena_copy(memory, self->frames.ptr, self->frames.size * sizeof *self->frames.ptr);
    for (uint32_t i = 0; i < self->frames.size; i++) {
        msgpack_object *item = &self->frames.ptr[i];
        if (item->type == MSGPACK_OBJECT_BIN)
            item->via.bin.ptr = arena_copy(memory, item->via.bin.ptr, item->via.bin.size);
    }
    return !map.failed;
}

weir_cursor *weir_cursor_open(weir_client *client, const char *sql, const char *const *params,
                              size_t param_count)
{
    map_writer map;
    if (!session_begin_statement(client, "open", sql, params, param_count, &map))
        return NULL;
    pack_uint(map_key(&map, "rows"), FIRST_ROWS);
    pack_bool(map_key(&map, "frames"), true);
    const msgpack_object *answer = session_ask(client, SEND_ONCE);
    /* A query may be repeated. The mark has the agent refuse a write with RETURNING. */
    if (!answer && error_is(last_error(), SQLSTATE_OUTCOME_UNKNOWN)) {
        pack_bool(map_key(&map, "again"), true);
        answer = session_ask(client, SEND_TILL_HEARD);
    }
    if (!answer)
        return NULL;
    session_tell_raised(client, answer);
    weir_cursor *self = NEW(weir_cursor);
    self->client = client;
    self->agent = client->agents[client->current];
    self->memory = arena_new();
    self->fetched.memory = arena_new();
    self->rows = rows_new(false);
    if (!read_opened(self, answer, last_error()) || !keep_first_frames(self, answer, last_error()))
        weir_cursor_close(&self);
    return self;
}

/* Leaves the thread's error, and any interrupt, for the caller. */
static void send_close(weir_cursor *self)
{
    weir_client *client = self->client;
    error before = *last_error();
    map_writer map = session_begin(client, "close");
    pack_uint(map_key(&map, "cursor"), self->id);
    bool is_from_agent;
    if (!session_ask_once(client, self->agent, buffer_slice(&client->request), CLOSE_TIMEOUTS,
                          &is_from_agent) &&
        last_error_status() == WEIR_INTERRUPTED)
        weir_interrupt(client);
    *last_error() = before;
}

void weir_cursor_close(weir_cursor **self_pointer)
{
    weir_cursor *self = *self_pointer;
    if (!self)
        return;
    channel_cancel(self->agent, &self->fetched);
    if (self->id)
        send_close(self);
    rows_free(&self->rows);
    arena_destroy(&self->fetched.memory);
    arena_destroy(&self->memory);
    free(self);
    *self_pointer = NULL;
}

const weir_columns *weir_cursor_columns(const weir_cursor *self)
{
    return &self->columns;
}

bool weir_cursor_is_endless(const weir_cursor *self)
{
    return self->is_endless;
}

static void send_fetch(weir_cursor *self, size_t max_rows)
{
    map_writer map = session_begin(self->client, "fetch");
    pack_uint(map_key(&map, "cursor"), self->id);
    pack_uint(map_key(&map, "rows"), max_rows);
    pack_uint(map_key(&map, "timeout_ms"), FETCH_WAIT_MS);
    pack_bool(map_key(&map, "eager"), self->is_endless);
    pack_bool(map_key(&map, "frames"), true);
    self->is_fetching = true;
    self->fetched.is_done = false;
    channel_call(self->agent, buffer_slice(&self->client->request),
                 (call_timeouts){.connect_us = SECOND_US}, keep_reply, &self->fetched);
}

static bool take_fetched(weir_cursor *self)
{
    self->is_fetching = false;
    if (!self->fetched.map)
        return false;
    map_reader map = map_read(self->fetched.map, NULL, &self->fetched.failure);
    self->frames = map_array(&map, "batches");
    self->is_done = map_flag(&map, "done");
    return !map.failed;
}

static bool decode_next_frame(weir_cursor *self)
{
    error *err = &self->fetched.failure;
    const msgpack_object *item = self->frames.ptr++;
    self->frames.size--;
    if (item->type != MSGPACK_OBJECT_BIN)
        return error_set(err, SQLSTATE_PROTOCOL, "a batch in a reply is %s",
                         object_kind_name(item));
    frame opened;
    if (!frame_open((slice){item->via.bin.ptr, item->via.bin.size}, &opened, err))
        return false;
    self->next_row = 0;
    self->decoded = frame_decode(&opened, &self->fields, FRAME_TRUSTED, MAX_DECODED_BYTES,
                                 self->fetched.memory, err);
    return self->decoded != NULL;
}

static bool show_decoded(weir_cursor *self, size_t max_rows)
{
    uint32_t count = MIN(self->decoded->rows - self->next_row, max_rows);
    if (count == 0) {
        self->decoded = NULL;
        return false;
    }
    rows_show(&self->rows, count == self->decoded->rows ? self->decoded
                                                        : batch_slice(self->decoded, self->next_row,
                                                                      count, self->rows.memory));
    self->next_row += count;
    return true;
}

weir_status weir_cursor_fetch(weir_cursor *self, size_t max_rows, int64_t timeout_ms,
                              weir_rows **rows)
{
    int64_t deadline_us = deadline_in(span_from_ms(timeout_ms));
    max_rows = max_rows == 0 ? DEFAULT_FETCH_ROWS : MIN(max_rows, MAX_FETCH_ROWS);
    rows_clear(&self->rows);
    *rows = &self->rows;
    if (session_take_interrupt(self->client))
        return WEIR_INTERRUPTED;

    /* A fetch that failed may have used up rows, so none follows it. */
    for (bool has_looked = false; !self->has_failed;) {
        if (self->decoded) {
            if (show_decoded(self, max_rows))
                return WEIR_OK;
        } else if (self->frames.size > 0) {
            self->has_failed = !decode_next_frame(self);
        } else if (self->is_done) {
            return WEIR_DONE;
        } else if (!self->is_fetching) {
            send_fetch(self, max_rows);
        } else if (self->fetched.is_done) {
            self->has_failed = !take_fetched(self);
        } else if (has_looked && steady_now_us() >= deadline_us) {
            return WEIR_TIMEOUT;
        } else if (session_advance(self->client, deadline_us)) {
            has_looked = true;
        } else {
            return WEIR_INTERRUPTED;
        }
    }
    *last_error() = self->fetched.failure;
    return WEIR_ERROR;
}
