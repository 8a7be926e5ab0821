#include <inttypes.h>

#include "client/draft.h"
#include "client/outbox.h"
#include "client/rows.h"

struct weir_publisher {
    weir_client *client;
    route path;
    char *name;
    arena *memory;
    weir_columns columns;
    draft event;
    outbox *sender;
    uint64_t next_seq;
    bool has_published, is_in_batch;

    weir_reject_handler *on_reject;
    void *context;
    /* Since the last flush that reported them. */
    uint64_t rejections;
    error first_rejection;
};

/* Rows for a CTable with history may say when they are valid. */
static void add_period_columns(route *path)
{
    relation *wider = relation_copy(path->topic);
    const uint32_t own = wider->schema.count;
    field *fields = ARENA_ARRAY(wider->memory, field, own + 2);
    memcpy(fields, wider->schema.fields, own * sizeof *fields);
    fields[own] = field_valid_from;
    fields[own + 1] = field_valid_to;
    wider->schema = (schema){fields, own + 2};
    relation_release(&path->topic);
    path->topic = wider;
}

weir_publisher *weir_publisher_open(weir_client *client, const char *topic, const char *name)
{
    if (name && (!*name || !slice_is_text(slice_of(name)))) {
        error_fill(last_error(), SQLSTATE_BAD_PARAMETER,
                   "a producer's name must be UTF-8 text, and not empty");
        return NULL;
    }
    weir_publisher *self = NEW(weir_publisher);
    self->client = client;
    self->name = name ? memory_strdup(name) : NULL;
    self->memory = arena_new();
    self->next_seq = 1;
    if (route_find(client, topic, &self->path)) {
        if (self->path.topic->options.history)
            add_period_columns(&self->path);
        const relation *found = self->path.topic;
        self->columns = columns_describe(&found->schema, self->memory);
        draft_init(&self->event, &found->schema, self->memory);
        const bool is_view = found->query || relation_has_rhythm(found);
        if (is_view || relation_is_system(found))
            error_fill(
                last_error(), SQLSTATE_WRONG_KIND, "cannot publish to \"%s\": %s", found->name,
                is_view ? "it is a view; publish to what it reads" : "only Weir writes to it");
        else
            self->sender = outbox_new(client, &self->path, self->name);
    }
    if (!self->sender)
        weir_publisher_abandon(&self);
    return self;
}

void weir_publisher_abandon(weir_publisher **self_pointer)
{
    weir_publisher *self = *self_pointer;
    if (!self)
        return;
    outbox_destroy(&self->sender);
    draft_free(&self->event);
    arena_destroy(&self->memory);
    route_free(&self->path);
    free(self->name);
    free(self);
    *self_pointer = NULL;
}

static weir_status fail_in_state(const char *message)
{
    error_fill(last_error(), SQLSTATE_WRONG_STATE, "%s", message);
    return WEIR_ERROR;
}

weir_status weir_publisher_close(weir_publisher **self)
{
    weir_status status = *self ? weir_publisher_flush(*self, WEIR_FOREVER) : WEIR_OK;
    if (status >= WEIR_OK && *self && (*self)->is_in_batch)
        status = fail_in_state(
            "the publisher was closed inside an atomic batch, and none of that batch is stored");
    weir_publisher_abandon(self);
    return status;
}

const weir_columns *weir_publisher_columns(const weir_publisher *self)
{
    return &self->columns;
}

const relation *client_publisher_topic(const weir_publisher *self)
{
    return self->path.topic;
}

void weir_publisher_set_give_up(weir_publisher *self, int64_t give_up_ms)
{
    outbox_set_give_up(self->sender, span_from_ms(give_up_ms));
}

void weir_publisher_on_reject(weir_publisher *self, weir_reject_handler *handle, void *context)
{
    self->on_reject = handle;
    self->context = context;
}

static bool read_mark(weir_publisher *self, uint32_t shard, producer_mark *out)
{
    map_writer request = session_begin(self->client, "producer");
    pack_uint(map_key(&request, "topic_id"), self->path.shards[shard].topic_id);
    pack_string(map_key(&request, "producer"), self->name);
    const msgpack_object *answer =
        route_ask(&self->path, shard, self->client, self->client->give_up_us);
    if (!answer)
        return false;
    map_reader map = map_read(answer, NULL, last_error());
    uint64_t seq = map_uint(&map, "seq");
    out->next_seq = MAX(seq, 1);
    out->has_digest = map_has(&map, "digest");
    out->digest = out->has_digest ? map_uint(&map, "digest") : 0;
    return !map.failed;
}

static int compare_marks(const void *a, const void *b)
{
    const producer_mark *left = a, *right = b;
    return (left->next_seq > right->next_seq) - (left->next_seq < right->next_seq);
}

weir_status client_publisher_resume(weir_publisher *self, producer_marks *out)
{
    *out = (producer_marks){1, {{.next_seq = 1}}};
    if (self->has_published)
        return fail_in_state("a publisher can resume only before its first event");
    if (!self->name)
        return WEIR_OK;
    producer_marks found = {.count = self->path.count};
    for (uint32_t shard = 0; shard < found.count; shard++)
        if (!read_mark(self, shard, &found.shards[shard]))
            return last_error_status();
    qsort(found.shards, found.count, sizeof *found.shards, compare_marks);
    *out = found;
    self->next_seq = found.shards[0].next_seq;
    outbox_start_at(self->sender, self->next_seq);
    return WEIR_OK;
}

weir_status weir_publisher_resume(weir_publisher *self, uint64_t *held)
{
    producer_marks marks;
    weir_status status = client_publisher_resume(self, &marks);
    if (held)
        *held = marks.shards[0].next_seq - 1;
    return status;
}

uint64_t client_publisher_next_seq(weir_publisher *self)
{
    return self->next_seq;
}

void weir_set_null(weir_publisher *self, size_t at)
{
    draft_set_object(&self->event, at, (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}

void weir_set_bool(weir_publisher *self, size_t at, bool flag)
{
    draft_set_object(&self->event, at, (msgpack_object){MSGPACK_OBJECT_BOOLEAN, {.boolean = flag}});
}

void weir_set_int(weir_publisher *self, size_t at, int64_t number)
{
    draft_set_int(&self->event, at, number);
}

void weir_set_double(weir_publisher *self, size_t at, double number)
{
    draft_set_double(&self->event, at, number);
}

void weir_set_time(weir_publisher *self, size_t at, int64_t time_us)
{
    draft_set_time(&self->event, at, time_us);
}

void weir_set_text(weir_publisher *self, size_t at, const char *text)
{
    if (text)
        draft_set_text(&self->event, at, slice_of(text));
    else
        weir_set_null(self, at);
}

void weir_set_bytes(weir_publisher *self, size_t at, const void *bytes, size_t size)
{
    if (bytes)
        draft_set_bytes(&self->event, at, (slice){bytes, size});
    else
        weir_set_null(self, at);
}

static void count_rejections(weir_publisher *self, size_t count, uint64_t event, const char *reason)
{
    if (self->rejections == 0)
        error_fill(&self->first_rejection, SQLSTATE_DATA, "event %" PRIu64 ": %s", event, reason);
    self->rejections += count;
}

static void report_rejection(void *context, uint64_t event, const char *reason)
{
    weir_publisher *self = context;
    count_rejections(self, 1, event, reason);
    if (self->on_reject)
        self->on_reject(self->context, event, reason);
}

static weir_status publish_draft(weir_publisher *self, sign row_sign)
{
    draft *event = &self->event;
    outbox_report_rejections(self->sender, report_rejection, self);
    draft_finish(event);
    weir_status status = event->has_fault ? outbox_add_rejected(self->sender, event->fault.message,
                                                                draft_to_raw(event))
                                          : outbox_add_event(self->sender, event->values, row_sign);
    if (status != WEIR_OK)
        return status;
    if (event->has_fault) {
        report_rejection(self, self->next_seq, event->fault.message);
        *last_error() = event->fault;
        status = WEIR_REJECTED;
    }
    self->next_seq++;
    self->has_published = true;
    draft_clear(event);
    return status;
}

weir_status weir_publish(weir_publisher *self)
{
    return publish_draft(self, SIGN_INSERT);
}

weir_status weir_publish_delete(weir_publisher *self)
{
    if (self->path.topic->kind != RELATION_CTABLE) {
        error_fill(&self->event.fault, SQLSTATE_WRONG_KIND,
                   "cannot delete from the stream \"%s\"; only a CTable has rows to delete",
                   self->path.topic->name);
        self->event.has_fault = true;
    }
    return publish_draft(self, SIGN_DELETE);
}

weir_status weir_publisher_begin_batch(weir_publisher *self)
{
    if (self->is_in_batch)
        return fail_in_state("an atomic batch is open already, and they do not nest");
    const weir_status status = outbox_begin_atomic(self->sender);
    self->is_in_batch = status == WEIR_OK;
    return status;
}

weir_status weir_publisher_end_batch(weir_publisher *self)
{
    if (!self->is_in_batch)
        return fail_in_state("no atomic batch is open; weir_publisher_begin_batch() opens one");
    const weir_status status = outbox_end_atomic(self->sender);
    self->is_in_batch = status != WEIR_OK;
    return status;
}

weir_status client_publish_batch(weir_publisher *self, const batch *rows,
                                 const publish_options *options)
{
    publish_options given = options ? *options : (publish_options){0};
    const relation *topic = self->path.topic;
    batch sent = rows ? *rows : (batch){.schema = &topic->schema};
    sent.header = (batch_header){.topic_id = topic->id,
                                 .schema_version = topic->schema_version,
                                 .watermark_us = WATERMARK_NONE};
    sent.behind = NULL;
    outbox_report_rejections(self->sender, report_rejection, self);
    weir_status status = outbox_add_batch(self->sender, &sent,
                                          &(parcel_options){.rejected = given.rejected,
                                                            .has_digest = given.has_digest,
                                                            .digest = given.digest,
                                                            .more = given.more,
                                                            .system_time_us = given.system_time_us},
                                          given.expects_more);
    if (status != WEIR_OK)
        return status;

    size_t rejected = given.rejected ? given.rejected->count : 0;
    if (rejected > 0)
        count_rejections(self, rejected, self->next_seq + given.rejected->items[0].index,
                         given.rejected->items[0].reason);
    self->next_seq += batch_count_events(&sent) + rejected;
    self->has_published = true;
    return WEIR_OK;
}

weir_status weir_publisher_flush(weir_publisher *self, int64_t timeout_ms)
{
    weir_status status = outbox_flush(self->sender, deadline_in(span_from_ms(timeout_ms)));
    outbox_report_rejections(self->sender, report_rejection, self);
    if (status != WEIR_OK || self->rejections == 0)
        return status;
    error_fill(last_error(), SQLSTATE_DATA, "%" PRIu64 " rejected, and kept in weir.rejected; %s",
               self->rejections, self->first_rejection.message);
    self->rejections = 0;
    return WEIR_REJECTED;
}

publish_totals client_publisher_totals(weir_publisher *self)
{
    producer_totals totals = outbox_totals(self->sender);
    return (publish_totals){
        .accepted = (int64_t)totals.accepted,
        .duplicates = (int64_t)totals.duplicates,
        .rejected = (int64_t)totals.rejected,
        .behind = (int64_t)totals.behind,
        .overwritten = (int64_t)totals.overwritten,
        .commit_time_us = totals.commit_time_us,
        .pending = (int64_t)(totals.submitted - totals.accepted - totals.rejected),
    };
}

int64_t weir_publisher_total(weir_publisher *self, weir_total which)
{
    publish_totals totals = client_publisher_totals(self);
    const int64_t by_name[] = {
        [WEIR_TOTAL_ACCEPTED] = totals.accepted,
        [WEIR_TOTAL_DUPLICATES] = totals.duplicates,
        [WEIR_TOTAL_REJECTED] = totals.rejected,
        [WEIR_TOTAL_BEHIND] = totals.behind,
        [WEIR_TOTAL_OVERWRITTEN] = totals.overwritten,
        [WEIR_TOTAL_COMMIT_TIME] = totals.commit_time_us,
        [WEIR_TOTAL_PENDING] = totals.pending,
    };
    return (size_t)which < COUNT_OF(by_name) ? by_name[which] : 0;
}
