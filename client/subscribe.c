#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "client/route.h"
#include "client/rows.h"
#include "topics/subscriber.h"

struct weir_subscriber {
    weir_client *client;
    platform host; /* a net of its own, so that its unread frames wake no other wait */
    route path;
    char *name;
    subscriber *source;
    locator *search;
    int64_t give_up_us;
    arena *memory;
    weir_columns columns;

    delivery early; /* what came while the start was being settled */
    error fault;    /* of the last gap or failure */
    bool has_failed;
    uint64_t missed;
    weir_rows rows;
    topic_position position; /* before the present rows; `seq` is 0 within a snapshot */
    char position_text[64];
};

static bool is_table(const weir_subscriber *self)
{
    return self->path.topic->kind == RELATION_CTABLE;
}

static topic_start beginning(const weir_subscriber *self)
{
    return (topic_start){.kind = is_table(self) ? FROM_SNAPSHOT : FROM_START};
}

static topic_start start_at(const weir_subscriber *self, topic_position position)
{
    return position.seq == 0 ? beginning(self)
                             : (topic_start){.kind = FROM_POSITION, .position = position};
}

/* A position is "TOPIC-EPOCH-SEQ". */
static bool parse_position(const weir_subscriber *self, const char *text, topic_start *out)
{
    uint64_t parts[3];
    const char *at = text;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end;
        errno = 0;
        parts[i] = strtoull(at, &end, 10);
        if (*at < '0' || *at > '9' || errno != 0 || *end != (i < 2 ? '-' : '\0') ||
            (i == 1 && parts[i] > UINT32_MAX))
            return error_set(last_error(), SQLSTATE_BAD_PARAMETER,
                             "cannot start from \"%.100s\"; give start, now, or a position that "
                             "a subscriber reported",
                             text);
        at = end + 1;
    }
    if (parts[0] != self->path.topic->id)
        return error_set(last_error(), SQLSTATE_BAD_PARAMETER,
                         "position %s is not in \"%s\": it is another topic's, or this one was "
                         "dropped and created again; subscribe from start or now",
                         text, self->path.topic->name);
    *out = start_at(self, (topic_position){(uint32_t)parts[1], parts[2]});
    return true;
}

static map_writer begin_bookmark(weir_subscriber *self)
{
    map_writer map = session_begin(self->client, "bookmark");
    pack_uint(map_key(&map, "topic_id"), self->path.topic->id);
    pack_string(map_key(&map, "name"), self->name);
    return map;
}

static bool load_bookmark(weir_subscriber *self, topic_start *start)
{
    begin_bookmark(self);
    const msgpack_object *answer = route_ask(&self->path, self->client, self->client->give_up_us);
    if (!answer)
        return false;
    map_reader map = map_read(answer, NULL, last_error());
    if (map_has(&map, "seq"))
        *start = start_at(self, (topic_position){map_uint(&map, "epoch"), map_uint(&map, "seq")});
    return !map.failed;
}

/* Within a snapshot there is nothing to keep: what led to this one leads to the next. */
static bool save_bookmark(weir_subscriber *self, topic_position position, int64_t give_up_us)
{
    if (position.seq == 0)
        return true;
    map_writer map = begin_bookmark(self);
    pack_uint(map_key(&map, "epoch"), position.epoch);
    pack_uint(map_key(&map, "seq"), position.seq);
    return route_ask(&self->path, self->client, give_up_us) != NULL;
}

static bool choose_start(weir_subscriber *self, const char *from, topic_start *out)
{
    if (from ? strcmp(from, "start") == 0 : is_table(self))
        *out = beginning(self);
    else if (!from || strcmp(from, "now") == 0)
        *out = (topic_start){.kind = FROM_NOW};
    else
        return parse_position(self, from, out);
    return !self->name || load_bookmark(self, out);
}

static weir_status fail_as_silent(const weir_subscriber *self, int64_t silence_us)
{
    error_fill(last_error(), SQLSTATE_CONNECTION,
               "%s at %s, which owns \"%s\", has not answered for %.1f s", self->path.owner_name,
               self->path.owner.requests, self->path.topic->name, (double)silence_us / SECOND_US);
    return WEIR_ERROR;
}

/* WEIR_OK if something is delivered. */
static weir_status await_delivery(weir_subscriber *self, int64_t deadline_us, int64_t give_up_us,
                                  delivery *out)
{
    for (;;) {
        *out = subscriber_next(self->source, &self->fault);
        if (out->kind != DELIVERY_NONE)
            return WEIR_OK;
        int64_t silence_us = subscriber_silence_us(self->source);
        if (silence_us > give_up_us)
            return fail_as_silent(self, silence_us);
        int64_t due = MIN(subscriber_deadline(self->source), deadline_in(give_up_us - silence_us));
        if (locator_step(self->search, silence_us, &self->path.owner, &due) &&
            !subscriber_redirect(self->source, &self->path.owner, last_error()))
            return WEIR_ERROR;
        if (steady_now_us() >= deadline_us)
            return WEIR_TIMEOUT;
        if (!session_wait(self->client, self->host.net, MIN(due, deadline_us)))
            return WEIR_INTERRUPTED;
    }
}

/* The first delivery settles the start. If it is a gap or a snapshot, the caller hears of it next.
 */
static bool settle_start(weir_subscriber *self, topic_start start)
{
    delivery first;
    if (await_delivery(self, DEADLINE_NEVER, self->client->give_up_us, &first) != WEIR_OK)
        return false;
    if (first.kind == DELIVERY_FAILED) {
        *last_error() = self->fault;
        return false;
    }
    if (first.kind != DELIVERY_BATCH) {
        self->early = first;
        self->position = start.position;
        return true;
    }
    self->position = subscriber_position(self->source);
    /* A name holds its place from its first run, even if that run sees no event. */
    return !self->name || start.kind == FROM_POSITION ||
           save_bookmark(self, self->position, self->client->give_up_us);
}

/* What weir.listeners calls it. */
static const char *own_name(weir_subscriber *self)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return self->name ? arena_printf(self->memory, "%s on %s", self->name, host)
                      : arena_printf(self->memory, "process %d on %s", getpid(), host);
}

static bool start_following(weir_subscriber *self, const char *topic, const char *from)
{
    topic_start start;
    if (!route_find(self->client, topic, &self->path) || !choose_start(self, from, &start))
        return false;
    self->columns = columns_describe(&self->path.topic->schema, self->memory);
    self->rows.with_op = is_table(self);
    self->search = locator_new(&self->host, &self->client->urls, self->path.topic);
    subscriber_options options = {
        .topic_id = self->path.topic->id,
        .owner_name = self->path.owner_name,
        .own_name = own_name(self),
        .owner = self->path.owner,
        .start = start,
        .is_table = is_table(self),
    };
    self->source = subscriber_new(&self->host, &options, last_error());
    return self->source && settle_start(self, start);
}

weir_subscriber *weir_subscriber_open(weir_client *client, const char *topic, const char *from,
                                      const char *name)
{
    weir_subscriber *self = NEW(weir_subscriber);
    self->client = client;
    self->host = platform_waking_on(client, client->wake_descriptor);
    self->host.report = NULL; /* a library does not write to standard error */
    self->name = name ? memory_strdup(name) : NULL;
    self->give_up_us = DEADLINE_NEVER;
    self->memory = arena_new();
    self->rows = rows_new(false);
    if (!start_following(self, topic, from))
        weir_subscriber_close(&self);
    return self;
}

void weir_subscriber_close(weir_subscriber **self_pointer)
{
    weir_subscriber *self = *self_pointer;
    if (!self)
        return;
    subscriber_destroy(&self->source);
    locator_destroy(&self->search);
    self->host.net->destroy(self->host.net);
    rows_free(&self->rows);
    arena_destroy(&self->memory);
    route_free(&self->path);
    free(self->name);
    free(self);
    *self_pointer = NULL;
}

const weir_columns *weir_subscriber_columns(const weir_subscriber *self)
{
    return &self->columns;
}

const relation *client_subscriber_topic(const weir_subscriber *self)
{
    return self->path.topic;
}

bool weir_subscriber_is_table(const weir_subscriber *self)
{
    return is_table(self);
}

void weir_subscriber_set_give_up(weir_subscriber *self, int64_t give_up_ms)
{
    self->give_up_us = span_from_ms(give_up_ms);
}

static bool show_frame(weir_subscriber *self, const delivery *item)
{
    arena *memory = self->rows.memory;
    const batch *rows = frame_decode(&item->frame, &self->path.topic->schema, FRAME_TRUSTED,
                                     MAX_DECODED_BYTES, memory, &self->fault);
    if (rows)
        rows_show(&self->rows, item->skip > 0 ? batch_skip_events(rows, item->skip, memory) : rows);
    return rows != NULL;
}

static weir_status take_delivery(weir_subscriber *self, const delivery *item)
{
    bool has_rows = item->kind == DELIVERY_BATCH || item->kind == DELIVERY_SNAPSHOT_ROWS;
    self->has_failed = item->kind == DELIVERY_FAILED || (has_rows && !show_frame(self, item));
    if (self->has_failed)
        return WEIR_ERROR;
    self->position = subscriber_position(self->source);
    if (item->kind == DELIVERY_BATCH)
        self->position.seq -= weir_row_count(&self->rows);
    self->missed = item->missed;
    return has_rows                                ? WEIR_OK
           : item->kind == DELIVERY_GAP            ? WEIR_GAP
           : item->kind == DELIVERY_SNAPSHOT_BEGIN ? WEIR_SNAPSHOT_BEGIN
                                                   : WEIR_SNAPSHOT_END;
}

static topic_position position_after(const weir_subscriber *self, size_t rows_done)
{
    topic_position position = self->position;
    if (position.seq > 0)
        position.seq += MIN(rows_done, weir_row_count(&self->rows));
    return position;
}

weir_status weir_subscriber_next(weir_subscriber *self, int64_t timeout_ms, weir_rows **rows)
{
    int64_t deadline_us = deadline_in(span_from_ms(timeout_ms));
    self->position = position_after(self, WEIR_ALL_ROWS);
    *rows = &self->rows;
    weir_status status = self->has_failed ? WEIR_ERROR : WEIR_OK;
    rows_clear(&self->rows);
    while (status == WEIR_OK && weir_row_count(&self->rows) == 0) {
        rows_clear(&self->rows);
        if (session_take_interrupt(self->client))
            return WEIR_INTERRUPTED;
        delivery item = self->early;
        self->early.kind = DELIVERY_NONE;
        if (item.kind == DELIVERY_NONE)
            status = await_delivery(self, deadline_us, self->give_up_us, &item);
        if (status != WEIR_OK)
            return status;
        status = take_delivery(self, &item);
    }
    if (status == WEIR_ERROR || status == WEIR_GAP)
        *last_error() = self->fault;
    return status;
}

uint64_t weir_subscriber_missed(const weir_subscriber *self)
{
    return self->missed;
}

weir_transport weir_subscriber_transport(const weir_subscriber *self, const char **reason)
{
    const listener_report *report = subscriber_multicast(self->source);
    if (reason)
        *reason = report ? report->reason : "";
    if (report && report->state == LISTENER_MULTICAST)
        return WEIR_MULTICAST;
    return report && report->state == LISTENER_FALLBACK ? WEIR_FALLBACK : WEIR_UNICAST;
}

const char *weir_subscriber_position(weir_subscriber *self, size_t rows_done)
{
    topic_position position = position_after(self, rows_done);
    snprintf(self->position_text, sizeof self->position_text, "%" PRIu64 "-%" PRIu32 "-%" PRIu64,
             self->path.topic->id, position.epoch, position.seq);
    return self->position_text;
}

weir_status weir_subscriber_save(weir_subscriber *self, size_t rows_done)
{
    if (!self->name) {
        error_fill(last_error(), SQLSTATE_WRONG_STATE,
                   "this subscriber has no name to save its place under; open it with one");
        return WEIR_ERROR;
    }
    return save_bookmark(self, position_after(self, rows_done), self->give_up_us)
               ? WEIR_OK
               : last_error_status();
}
