/* POST /topics/NAME: reads the body as `weir pub` reads a file, and publishes it a part at a time,
 * so that the agent's other work goes on in between. */
#include <inttypes.h>
#include <microhttpd.h>

#include "agent/gateway/http/routes.h"
#include "agent/gateway/load_target.h"
#include "agent/gateway/local_request.h"
#include "base/json.h"
#include "base/number_text.h"
#include "base/value_text.h"
#include "topics/input/input.h"
#include "topics/input/source.h"

#define SHOWN_REJECTIONS 100
/* In a smaller body, a search for the row that settles a column holds nobody up. */
#define LONG_BODY_BYTES (1 << 20)
#define STEP_US MILLISECOND_US

static const struct {
    const char *media_type;
    input_format format;
} media_types[] = {
    {"text/csv", INPUT_CSV},
    {"text/tab-separated-values", INPUT_CSV},
    {MEDIA_JSON, INPUT_JSON},
    {MEDIA_JSON_LINES, INPUT_JSON},
    {"application/jsonl", INPUT_JSON},
    {"application/msgpack", INPUT_MSGPACK},
    {"application/vnd.msgpack", INPUT_MSGPACK},
};

typedef struct {
    http_exchange *asked;
    slice peer;
    load_target target;
    input_options reading;
    const char *producer;
    int64_t first_seq; /* 0 if the events are not numbered */
    bool is_atomic;
    value system_time;

    source *trial; /* until it has shown that gzip gives all of the body, and not too much */
    input *reader;
    uint64_t events, part_start; /* read so far; and before the request whose reply is due */
    bool is_surveying, has_sent, is_waiting, has_read_all, has_failed;
    error failure;
    buffer request;

    uint64_t accepted, rejected, duplicates, behind;
    int64_t commit_time_us;
    buffer reasons, notices; /* the items of JSON arrays */
} upload;

static bool take_parameter(void *context, const char *name, const char *text, error *err)
{
    upload *self = context;
    arena *memory = self->asked->memory;
    value flag = {.as_bool = true};
    bool ok = true;
    if (strcmp(name, "producer") == 0) {
        self->producer = text;
    } else if (strcmp(name, "seq") == 0) {
        ok = integer_parse(TYPE_BIGINT, slice_of(text), &self->first_seq, err) &&
             (self->first_seq > 0 || error_set(err, SQLSTATE_BAD_PARAMETER, "it counts from 1"));
    } else if (strcmp(name, "atomic") == 0) {
        ok = !*text || value_parse(TYPE(TYPE_BOOLEAN), slice_of(text), memory, &flag, err);
        self->is_atomic = flag.as_bool;
    } else if (strcmp(name, "system_time") == 0 || strcmp(name, "system-time") == 0) {
        value *time = &self->system_time;
        ok = value_parse(TYPE(TYPE_TIMESTAMPTZ), slice_of(text), memory, time, err) &&
             ((time->as_int != TIME_MIN && time->as_int != TIME_MAX) ||
              error_set(err, SQLSTATE_BAD_PARAMETER, "it must be finite"));
    } else {
        return input_options_set(&self->reading, name, text, err);
    }
    return ok || error_context(err, "?%s", name);
}

static void add_item(buffer *list, const char *before, const char *text, const char *after)
{
    buffer_printf(list, "%s%s", list->size ? "," : "", before);
    json_quote(slice_of(text), list);
    buffer_append_string(list, after);
}

static void hear_notice(void *context, const char *line)
{
    add_item(&((upload *)context)->notices, "", line, "");
}

static void count_rejection(upload *self, const char *reason)
{
    if (self->rejected++ < SHOWN_REJECTIONS)
        add_item(&self->reasons, "{\"reason\":", reason, "}");
}

static bool read_options(upload *self, error *err)
{
    http_exchange *asked = self->asked;
    self->reading = (input_options){.max_event_bytes = (size_t)asked->door->limits->max_event_bytes,
                                    .stop_descriptor = -1,
                                    .is_from_query = true,
                                    .notice = hear_notice,
                                    .context = self};
    for (size_t at = 0; at < COUNT_OF(media_types); at++)
        if (exchange_header_has(asked, "Content-Type", media_types[at].media_type))
            self->reading.format = media_types[at].format;
    if (!exchange_read_parameters(asked, take_parameter, self, err))
        return false;
    self->is_atomic |= !self->system_time.is_null;
    /* The owner keeps the parts of a transaction together by their numbers. */
    if (self->is_atomic && !self->producer && self->first_seq == 0) {
        self->producer = arena_printf(asked->memory, "~%.*s", SLICE_ARGS(self->peer));
        self->first_seq = 1;
    }
    return true;
}

static void *start(http_exchange *asked)
{
    upload *self = ARENA_NEW(asked->memory, upload);
    *self = (upload){asked, local_peer(asked->door, asked->memory), .system_time = VALUE_NULL};
    error err;
    if (!read_options(self, &err) || !load_target_open(&self->target, asked->door->home->catalog,
                                                       asked->user_id, asked->subject, &err)) {
        exchange_fail(asked, &err, "");
        return NULL;
    }
    self->reading.fields = &self->target.fields;
    self->reading.allow_deletes = self->target.definition->kind == RELATION_CTABLE;
    const slice body = {buffer_string(&asked->body), asked->body.size};
    if (strncmp(body.data, "\x1f\x8b", 2) == 0) {
        self->trial = source_open_bytes(body);
        source_limit(self->trial, (size_t)asked->door->limits->max_frame_bytes);
    }
    self->is_surveying = self->trial || body.size > LONG_BODY_BYTES;
    self->reader = input_open_bytes(body, "body", &self->reading);
    return self;
}

static void release(void *state)
{
    upload *self = state;
    local_peer_forget(self->asked->door, self->peer);
    source_close(&self->trial);
    input_close(&self->reader);
    load_target_close(&self->target);
    buffer_free(&self->request);
    buffer_free(&self->reasons);
    buffer_free(&self->notices);
}

static bool count_reply(upload *self, const msgpack_object *map, arena *memory)
{
    map_reader fields = map_read(map, memory, &self->failure);
    if (map_flag(&fields, "staged"))
        return true;
    self->accepted += map_uint(&fields, "accepted");
    self->duplicates += map_uint(&fields, "duplicates");
    self->behind += map_uint(&fields, "behind");
    self->commit_time_us = map_time(&fields, "commit_time");
    const msgpack_object_array rejected = map_array(&fields, "rejected");
    for (uint32_t at = 0; at < rejected.size; at++) {
        map_reader item = map_read(&rejected.ptr[at], memory, &self->failure);
        const uint64_t row = self->part_start + map_uint(&item, "index") + 1;
        count_rejection(self, arena_printf(memory, "row %" PRIu64 " of the body: %s", row,
                                           map_string(&item, "reason")));
    }
    return !fields.failed;
}

static void on_reply(void *context, const reply *answer)
{
    upload *self = context;
    arena *memory = arena_new();
    if (answer->failure)
        self->failure = *answer->failure;
    self->has_failed = answer->failure || !count_reply(self, answer->map, memory);
    self->is_waiting = false;
    arena_destroy(&memory);
}

static void pack_rejections(upload *self, rejection_list rejected, buffer *out)
{
    pack_array(out, rejected.count);
    VECTOR_EACH (bad, rejected) {
        map_writer fields = map_begin(out);
        pack_uint(map_key(&fields, "index"), bad->index);
        pack_string(map_key(&fields, "reason"), bad->reason);
        pack_string(map_key(&fields, "raw"), bad->raw);
        count_rejection(self, bad->reason);
    }
}

static void send_part(upload *self, const input_part *part)
{
    buffer *out = &self->request;
    out->size = 0;
    map_writer fields = load_target_request(&self->target, part->rows, out);
    if (self->producer)
        pack_string(map_key(&fields, "producer"), self->producer);
    if (self->first_seq > 0)
        pack_uint(map_key(&fields, "seq"), (uint64_t)self->first_seq + self->events);
    if (!self->system_time.is_null)
        pack_time(map_key(&fields, "system_time"), self->system_time.as_int);
    /* A bad row ends a transaction, which the owner then refuses. */
    if (self->is_atomic && !self->has_read_all && part->rejected.count == 0)
        pack_bool(map_key(&fields, "more"), true);
    else if (self->is_atomic)
        pack_bool(map_key(&fields, "atomic"), true);
    pack_rejections(self, part->rejected, map_key(&fields, "rejected"));

    self->part_start = self->events;
    self->events += input_part_events(part);
    self->has_sent = self->is_waiting = true;
    local_request(self->asked->door, self->peer, self->asked->user_id, buffer_slice(out), on_reply,
                  self);
}

static bool try_inflating(upload *self, error *err)
{
    source_consume(self->trial, source_window(self->trial).size);
    if (!source_fill(self->trial, err))
        return false;
    if (source_ended(self->trial))
        source_close(&self->trial);
    return true;
}

static bool publish_next(upload *self, error *err)
{
    const gateway *door = self->asked->door;
    input_part part;
    if (!load_target_check_unchanged(&self->target, door->home->catalog, err) ||
        !input_next(self->reader, door->host->clock, &part, err))
        return false;
    self->has_read_all = input_part_events(&part) == 0;
    /* An empty part ends a transaction; or gets an empty body its commit time. */
    if (!self->has_read_all || self->is_atomic || !self->has_sent)
        send_part(self, &part);
    return true;
}

static void answer(upload *self)
{
    http_exchange *asked = self->asked;
    asked->is_complete = true;
    if (self->has_failed) {
        exchange_fail(asked, &self->failure,
                      arena_printf(asked->memory, ",\"accepted\":%" PRIu64, self->accepted));
        return;
    }
    asked->status = self->rejected > 0 ? MHD_HTTP_UNPROCESSABLE_CONTENT : MHD_HTTP_OK;
    buffer_printf(&asked->out,
                  "{\"accepted\":%" PRIu64 ",\"rejected\":%" PRIu64 ",\"duplicates\":%" PRIu64
                  ",\"behind\":%" PRIu64 ",\"commit_time\":",
                  self->accepted, self->rejected, self->duplicates, self->behind);
    value_format_json(TYPE_TIMESTAMPTZ, &(value){.as_int = self->commit_time_us}, &asked->out);
    buffer_printf(&asked->out, ",\"errors\":[%s],\"notices\":[%s]}\n",
                  buffer_string(&self->reasons), buffer_string(&self->notices));
}

static int64_t step(void *state)
{
    upload *self = state;
    clock_source *clock = self->asked->door->host->clock;
    const int64_t until_us = clock_steady_us(clock) + STEP_US;
    while (!self->is_waiting) {
        if (self->has_failed || self->has_read_all) {
            answer(self);
            break;
        }
        if (clock_steady_us(clock) >= until_us)
            return DEADLINE_NOW;
        if (!self->trial && self->is_surveying)
            self->is_surveying = input_survey(self->reader, clock);
        else if (!(self->trial ? try_inflating : publish_next)(self, &self->failure))
            self->has_failed = true;
    }
    return DEADLINE_NEVER;
}

const http_route topics_route = {"POST", "/topics/", true, start, step, .release = release};
