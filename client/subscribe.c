#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "client/bookmarks.h"
#include "client/rows.h"

struct weir_subscriber {
    weir_client *client;
    platform host; /* a net of its own, so that its unread frames wake no other wait */
    route path;
    bookmarks *kept; /* NULL if it has no name */
    subscriber_set *source;
    locator *search;
    int64_t give_up_us;
    arena *memory;
    weir_columns columns;

    error fault; /* of the last gap or failure */
    bool has_failed;
    uint64_t missed;
    uint32_t deliveries;       /* since the shards' silence was last minded */
    int64_t next_complaint_us; /* of a silent shard, while others deliver */
    weir_rows rows;
    uint32_t shard;   /* of those */
    uint32_t unshown; /* the events of a batch that could not be read */
    buffer position_text;
};

static bool is_table(const weir_subscriber *self)
{
    return self->path.topic->kind == RELATION_CTABLE;
}

static topic_start beginning(const weir_subscriber *self)
{
    return (topic_start){.kind = is_table(self) ? FROM_SNAPSHOT : FROM_START};
}

/* A position is the topic's id, a hyphen, and the positions of its shards. */
static bool parse_position(const weir_subscriber *self, const char *text, position_set *out)
{
    char *end;
    const uint64_t topic_id = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '-' || !position_set_parse(end + 1, out) ||
        (topic_id == self->path.topic->id && out->count != self->path.count))
        return error_set(last_error(), SQLSTATE_BAD_PARAMETER,
                         "cannot start from \"%.100s\"; give start, now, or a position that a "
                         "subscriber reported",
                         text);
    if (topic_id != self->path.topic->id)
        return error_set(last_error(), SQLSTATE_BAD_PARAMETER,
                         "position %.100s is not in \"%s\": it is another topic's, or this one was "
                         "dropped and created again; subscribe from start or now",
                         text, self->path.topic->name);
    return true;
}

/* `otherwise` is for the shards in which `places` knows no place. */
static bool choose_start(weir_subscriber *self, const char *from, position_set *places,
                         topic_start *otherwise)
{
    *places = (position_set){.count = self->path.count};
    *otherwise = beginning(self);
    if (from ? strcmp(from, "now") == 0 : !is_table(self))
        *otherwise = (topic_start){.kind = FROM_NOW};
    else if (from && strcmp(from, "start") != 0)
        return parse_position(self, from, places);
    return !self->kept || bookmarks_load(self->kept, places);
}

static subscriber *member_of(const weir_subscriber *self, uint32_t shard)
{
    return subscriber_set_member(self->source, shard);
}

static weir_status fail_as_silent(const weir_subscriber *self, uint32_t shard, int64_t silence_us)
{
    const shard_route *place = &self->path.shards[shard];
    char *name = route_name_shard(&self->path, shard);
    error_fill(last_error(), SQLSTATE_CONNECTION,
               "%s at %s, which owns %s, has not answered for %.1f s", place->owner_name,
               place->owner.requests, name, (double)silence_us / SECOND_US);
    free(name);
    return WEIR_ERROR;
}

/* Looks for the shards that are silent, and lowers `*due_us`. */
static weir_status mind_silence(weir_subscriber *self, int64_t give_up_us, int64_t *due_us)
{
    const uint32_t quietest = subscriber_set_quietest(self->source);
    self->deliveries = 0;
    const int64_t silence_us = subscriber_set_silence_us(self->source, quietest);
    *due_us = MIN(*due_us, deadline_in(give_up_us - silence_us));
    const shard_route *found = locator_step(self->search, silence_us, due_us);
    if (!locator_check(self->search, &self->fault)) {
        *last_error() = self->fault;
        self->has_failed = true;
        return WEIR_ERROR;
    }
    for (uint32_t shard = 0; found && shard < self->path.count; shard++) {
        /* The agent that was asked may be behind, so one that is heard stays where it is. */
        if (shard != quietest && subscriber_set_silence_us(self->source, shard) < SECOND_US)
            continue;
        self->path.shards[shard] = found[shard];
        if (!subscriber_redirect(member_of(self, shard), &found[shard].owner, last_error()))
            return WEIR_ERROR;
        *due_us = DEADLINE_NOW;
    }
    if (silence_us <= give_up_us)
        return WEIR_OK;
    self->next_complaint_us = deadline_in(MAX(give_up_us, SECOND_US));
    return fail_as_silent(self, quietest, silence_us);
}

/* After the shards have had nothing to give. */
static weir_status pause_until(weir_subscriber *self, int64_t deadline_us, int64_t give_up_us)
{
    int64_t due_us = subscriber_set_deadline(self->source);
    const weir_status status = mind_silence(self, give_up_us, &due_us);
    if (status != WEIR_OK)
        return status;
    if (steady_now_us() >= deadline_us)
        return WEIR_TIMEOUT;
    return session_wait(self->client, self->host.net, MIN(due_us, deadline_us)) ? WEIR_OK
                                                                                : WEIR_INTERRUPTED;
}

/* WEIR_OK if something is delivered. */
static weir_status await_delivery(weir_subscriber *self, int64_t deadline_us, delivery *out)
{
    weir_status status = WEIR_OK;
    /* Busy shards may leave no pause in which a silent one would be noticed. By now each has had a
     * turn. */
    if (self->path.count > 1 && self->deliveries >= self->path.count)
        status = mind_silence(
            self, steady_now_us() < self->next_complaint_us ? DEADLINE_NEVER : self->give_up_us,
            &(int64_t){DEADLINE_NEVER});
    while (status == WEIR_OK &&
           (*out = subscriber_set_next(self->source, &self->fault)).kind == DELIVERY_NONE)
        status = pause_until(self, deadline_us, self->give_up_us);
    self->deliveries += status == WEIR_OK;
    return status;
}

static bool settle_start(weir_subscriber *self)
{
    settlement outcome;
    while ((outcome = subscriber_set_settle(self->source, last_error())) == SETTLING)
        if (pause_until(self, DEADLINE_NEVER, self->client->give_up_us) != WEIR_OK)
            return false;
    return outcome == SETTLED;
}

/* What weir.listeners calls it. */
static const char *own_name(weir_subscriber *self, const char *name)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return name ? arena_printf(self->memory, "%s on %s", name, host)
                : arena_printf(self->memory, "process %d on %s", getpid(), host);
}

static bool start_following(weir_subscriber *self, const char *topic, const char *from,
                            const char *name)
{
    if (!route_find(self->client, topic, &self->path))
        return false;
    self->kept = name ? bookmarks_new(self->client, &self->path, name) : NULL;
    position_set places;
    topic_start otherwise;
    if (!choose_start(self, from, &places, &otherwise))
        return false;
    self->columns = columns_describe(&self->path.topic->schema, self->memory);
    self->rows.with_op = is_table(self);
    self->search = locator_new(&self->host, &self->client->urls, self->path.topic);

    subscriber_options *options = ARENA_ARRAY(self->memory, subscriber_options, places.count);
    bool is_new = false;
    for (uint32_t at = 0; at < places.count; at++) {
        const shard_route *shard = &self->path.shards[at];
        const topic_start known = {.kind = FROM_POSITION, .position = places.shards[at]};
        is_new |= known.position.seq == 0;
        options[at] = (subscriber_options){.topic_id = shard->topic_id,
                                           .owner_name = shard->owner_name,
                                           .own_name = own_name(self, name),
                                           .owner = shard->owner,
                                           .start = known.position.seq ? known : otherwise,
                                           .is_table = is_table(self)};
    }
    self->source = subscriber_set_new(&self->host, options, places.count, false, last_error());
    /* A name holds its place from its first run, even if that run sees no event. */
    return self->source && settle_start(self) &&
           (!self->kept || !is_new ||
            bookmarks_save(self->kept, subscriber_set_positions(self->source), ALL_SHARDS,
                           self->client->give_up_us));
}

weir_subscriber *weir_subscriber_open(weir_client *client, const char *topic, const char *from,
                                      const char *name)
{
    weir_subscriber *self = NEW(weir_subscriber);
    self->client = client;
    self->host = platform_waking_on(client, client->wake_descriptor);
    self->host.report = NULL; /* a library does not write to standard error */
    self->give_up_us = DEADLINE_NEVER;
    self->memory = arena_new();
    self->rows = rows_new(false);
    if (!start_following(self, topic, from, name))
        weir_subscriber_close(&self);
    return self;
}

void weir_subscriber_close(weir_subscriber **self_pointer)
{
    weir_subscriber *self = *self_pointer;
    if (!self)
        return;
    subscriber_set_destroy(&self->source);
    bookmarks_destroy(&self->kept);
    locator_destroy(&self->search);
    self->host.net->destroy(self->host.net);
    rows_free(&self->rows);
    arena_destroy(&self->memory);
    route_free(&self->path);
    buffer_free(&self->position_text);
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
    self->shard = subscriber_set_shard(self->source);
    self->has_failed = item->kind == DELIVERY_FAILED || (has_rows && !show_frame(self, item));
    if (self->has_failed) {
        self->unshown = item->kind == DELIVERY_BATCH ? item->frame.header.events - item->skip : 0;
        return WEIR_ERROR;
    }
    self->missed = item->missed;
    return has_rows                                ? WEIR_OK
           : item->kind == DELIVERY_GAP            ? WEIR_GAP
           : item->kind == DELIVERY_SNAPSHOT_BEGIN ? WEIR_SNAPSHOT_BEGIN
                                                   : WEIR_SNAPSHOT_END;
}

static position_set position_after(const weir_subscriber *self, size_t rows_done)
{
    position_set places = *subscriber_set_positions(self->source);
    const size_t rows = weir_row_count(&self->rows);
    if (places.shards[self->shard].seq > 0)
        places.shards[self->shard].seq -= rows - MIN(rows_done, rows) + self->unshown;
    return places;
}

weir_status weir_subscriber_next(weir_subscriber *self, int64_t timeout_ms, weir_rows **rows)
{
    int64_t deadline_us = deadline_in(span_from_ms(timeout_ms));
    *rows = &self->rows;
    weir_status status = self->has_failed ? WEIR_ERROR : WEIR_OK;
    rows_clear(&self->rows);
    while (status == WEIR_OK && weir_row_count(&self->rows) == 0) {
        rows_clear(&self->rows);
        if (session_take_interrupt(self->client))
            return WEIR_INTERRUPTED;
        delivery item;
        status = await_delivery(self, deadline_us, &item);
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

uint32_t weir_subscriber_shard(const weir_subscriber *self)
{
    return self->shard;
}

uint32_t weir_subscriber_shard_count(const weir_subscriber *self)
{
    return self->path.count;
}

weir_transport weir_subscriber_transport(const weir_subscriber *self, const char **reason)
{
    weir_transport transport = WEIR_UNICAST;
    const char *cause = "";
    for (uint32_t shard = 0; shard < self->path.count && transport != WEIR_FALLBACK; shard++) {
        const listener_report *report = subscriber_multicast(member_of(self, shard));
        if (report && report->state == LISTENER_MULTICAST)
            transport = WEIR_MULTICAST;
        if (report && report->state == LISTENER_FALLBACK) {
            transport = WEIR_FALLBACK;
            cause = report->reason;
        }
    }
    if (reason)
        *reason = cause;
    return transport;
}

const char *weir_subscriber_position(weir_subscriber *self, size_t rows_done)
{
    const position_set places = position_after(self, rows_done);
    self->position_text.size = 0;
    buffer_printf(&self->position_text, "%" PRIu64 "-", self->path.topic->id);
    position_set_format(&places, &self->position_text);
    return buffer_string(&self->position_text);
}

static uint64_t shards_heard(const weir_subscriber *self)
{
    uint64_t heard = 0;
    for (uint32_t shard = 0; shard < self->path.count; shard++)
        heard |= (uint64_t)(subscriber_set_silence_us(self->source, shard) < SECOND_US) << shard;
    return heard;
}

/* The shards that are heard come first, since the wait for another may be interrupted. */
weir_status weir_subscriber_save(weir_subscriber *self, size_t rows_done)
{
    if (!self->kept) {
        error_fill(last_error(), SQLSTATE_WRONG_STATE,
                   "this subscriber has no name to save its place under; open it with one");
        return WEIR_ERROR;
    }
    const position_set places = position_after(self, rows_done);
    return bookmarks_save(self->kept, &places, shards_heard(self), self->give_up_us) &&
                   bookmarks_save(self->kept, &places, ALL_SHARDS, self->give_up_us)
               ? WEIR_OK
               : last_error_status();
}

weir_status client_subscriber_try_save(weir_subscriber *self, size_t rows_done)
{
    const position_set places = position_after(self, rows_done);
    if (!bookmarks_save(self->kept, &places, shards_heard(self), 0) &&
        !failure_is_transient(last_error()))
        return last_error_status();
    return bookmarks_are_at(self->kept, &places) ? WEIR_OK : WEIR_TIMEOUT;
}
