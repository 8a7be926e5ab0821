#include "client/outbox.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/sharding.h"
#include "topics/producer_set.h"
#include "topics/splitter.h"

#define DEFAULT_GIVE_UP_US MINUTE_US
/* Beyond the producer's window. */
#define MAX_QUEUED_SHIPMENTS 4
/* One batch is on its way while the owner syncs another. More would only make them smaller. */
#define EAGER_BATCHES 2
#define MIN_OPEN_ROWS 16

typedef struct {
    uint64_t event;
    char *reason;
} refusal;

typedef VECTOR(refusal) refusal_list;

struct outbox {
    /* Fixed while the sender runs. */
    weir_client *client;
    const route *path;
    const char *name;
    uint64_t compressed; /* a bit for each shard */
    uint32_t open_capacity;
    int wake_descriptor;
    /* No zactor: at exit CZMQ closes an actor's pipe under its thread, which aborts a program that
     * ends with a publisher open. */
    pthread_t sender;
    bool has_sender;
    atomic_bool must_stop;

    pthread_mutex_t lock;
    arena *memory; /* of the open batch and its rejections */
    batch *open;
    rejection_list open_rejected;
    size_t open_bytes;
    bool is_atomic;    /* the open batch is part of a transaction, and is sealed only when full */
    bool has_staged;   /* an earlier part of that was sealed */
    splitter *split;   /* NULL unless the topic is sharded; takes each batch that is sealed */
    bool expects_more; /* so what the splitter has is not sent before it is full */
    bool is_refused;   /* by the splitter: `failure` is reported once all before it is sent */
    shipment_list queue;
    uint64_t added, first_seq;
    int64_t give_up_us;
    bool sender_wants_events, sender_wants_parcels, application_sleeps;

    size_t unanswered;
    producer_totals totals;
    refusal_list refusals; /* at most what the outbox holds, since every add reports them */
    atomic_bool has_refusals;
    bool has_failed;
    error failure;
};

static void open_batch(outbox *self)
{
    arena_reset(self->memory);
    self->open = batch_new(&self->path->topic->schema, self->open_capacity, self->memory);
    self->open->header.topic_id = self->path->topic->id;
    self->open->header.schema_version = self->path->topic->schema_version;
    self->open->rows = 0;
    self->open_rejected = (rejection_list){0};
    self->open_bytes = 0;
}

static uint32_t open_events(const outbox *self)
{
    return self->open->rows + (uint32_t)self->open_rejected.count;
}

static void queue_parcel(outbox *self, parcel item)
{
    shipment whole = shipment_make(1);
    whole.parts[0] = item;
    VECTOR_PUSH(self->queue, whole);
}

static void queue_batch(outbox *self, const batch *rows, const parcel_options *options)
{
    if (!self->split)
        queue_parcel(self, parcel_pack(rows, options, self->compressed));
    else if (!self->is_refused && !self->has_failed)
        self->is_refused = !splitter_add(self->split, rows, options, &self->queue, &self->failure);
}

static void queue_open_batch(outbox *self, parcel_options options)
{
    options.rejected = &self->open_rejected;
    queue_batch(self, self->open, &options);
    self->has_staged = options.more;
    open_batch(self);
}

static void seal_batch(outbox *self)
{
    if (open_events(self) > 0)
        queue_open_batch(self, (parcel_options){.more = self->is_atomic});
}

static void queue_loose_events(outbox *self)
{
    seal_batch(self);
    if (self->split)
        splitter_flush(self->split, &self->queue);
}

static bool has_loose_events(const outbox *self)
{
    return !self->is_atomic && !self->is_refused &&
           (open_events(self) > 0 ||
            (self->split && !self->expects_more && splitter_has_loose_events(self->split)));
}

static void note_refusal(void *context, uint64_t event, const char *reason)
{
    outbox *self = context;
    pthread_mutex_lock(&self->lock);
    VECTOR_PUSH(self->refusals, (refusal){event, memory_strdup(reason)});
    atomic_store(&self->has_refusals, true);
    pthread_mutex_unlock(&self->lock);
}

static void wake_application(outbox *self)
{
    if (self->application_sleeps)
        descriptor_raise(self->client->wake_descriptor);
    self->application_sleeps = false;
}

static void note_failure(outbox *self, const error *failure)
{
    pthread_mutex_lock(&self->lock);
    self->failure = *failure;
    self->has_failed = true;
    wake_application(self);
    pthread_mutex_unlock(&self->lock);
}

/* Takes work and leaves news. True if there is more to send. */
static bool exchange(outbox *self, producer_set *links, int64_t *give_up_us)
{
    pthread_mutex_lock(&self->lock);
    if (self->first_seq > 0)
        producer_set_start_at(links, self->first_seq);
    self->first_seq = 0;
    if (has_loose_events(self) && self->queue.count == 0 &&
        producer_set_backlog(links) < EAGER_BATCHES)
        queue_loose_events(self);
    bool has_taken = false;
    for (; self->queue.count > 0 && producer_set_offer(links, &self->queue.items[0]);
         has_taken = true)
        VECTOR_REMOVE(self->queue, 0);
    self->unanswered = producer_set_unanswered(links);
    self->totals = producer_set_totals(links);
    self->sender_wants_events = producer_set_backlog(links) < EAGER_BATCHES;
    self->sender_wants_parcels = producer_set_has_room(links);
    self->has_failed |= self->is_refused && self->queue.count == 0 && self->unanswered == 0;
    *give_up_us = self->give_up_us;
    if (has_taken || self->unanswered == 0)
        wake_application(self);
    pthread_mutex_unlock(&self->lock);
    return has_taken;
}

static bool check_progress(const outbox *self, const producer_set *links, int64_t give_up_us,
                           error *err)
{
    const uint32_t shard = producer_set_worst(links);
    const producer *link = producer_set_member(links, shard);
    if (producer_failure(link)) {
        *err = *producer_failure(link);
        return false;
    }
    if (producer_stall_us(link) <= give_up_us)
        return true;
    const error *trouble = producer_last_trouble(link);
    char *name = route_name_shard(self->path, shard);
    error_fill(err, SQLSTATE_OUTCOME_UNKNOWN,
               "gave up publishing to %s after %.1f s; the first %llu events are acknowledged, and "
               "later ones may not be stored: %s",
               name, (double)give_up_us / SECOND_US,
               (unsigned long long)producer_set_acknowledged(links),
               trouble ? trouble->message : "its agent does not answer");
    free(name);
    return false;
}

/* Those that answer stay where they are, since the agent that was asked may be behind. */
static bool follow_moves(const outbox *self, producer_set *links, const shard_route *found,
                         error *err)
{
    for (uint32_t shard = 0; found && shard < self->path->count; shard++) {
        producer *link = producer_set_member(links, shard);
        if (producer_unanswered(link) > 0 &&
            !producer_redirect(link, found[shard].owner.requests, err))
            return false;
    }
    return true;
}

/* True when told to stop, and false on failure. */
static bool send_until_stopped(outbox *self, const platform *host, producer_set *links,
                               locator *search, error *err)
{
    while (!atomic_load(&self->must_stop)) {
        int64_t due = producer_set_step(links), give_up_us;
        if (exchange(self, links, &give_up_us))
            due = DEADLINE_NOW;
        if (!check_progress(self, links, give_up_us, err))
            return false;
        /* Busy shards must not keep a silent one from being looked for. */
        const producer *worst = producer_set_member(links, producer_set_worst(links));
        const int64_t stall_us = producer_stall_us(worst);
        /* An owner that has handed over says so at once. */
        const int64_t silence_us = producer_last_trouble(worst) ? INT64_MAX : stall_us;
        int64_t search_due = DEADLINE_NEVER;
        if (!follow_moves(self, links, locator_step(search, silence_us, &search_due), err) ||
            !locator_check(search, err))
            return false;
        if (due == DEADLINE_NOW)
            continue;
        if (producer_set_unanswered(links) > 0)
            due = MIN(due, MIN(search_due, deadline_in(give_up_us - stall_us)));
        host->net->wait(host->net, due);
        descriptor_clear(self->wake_descriptor);
    }
    return true;
}

static producer_set *open_links(outbox *self, const platform *host, error *err)
{
    producer_options options[MAX_SHARDS];
    for (uint32_t at = 0; at < self->path->count; at++) {
        const shard_route *shard = &self->path->shards[at];
        options[at] = (producer_options){.topic_id = shard->topic_id,
                                         .name = self->name,
                                         .owner_name = shard->owner_name,
                                         .endpoint = shard->owner.requests,
                                         .on_reject = note_refusal,
                                         .context = self};
    }
    return producer_set_new(host, options, self->path->count, err);
}

static void *run_sender(void *argument)
{
    outbox *self = argument;
    platform host = platform_waking_on(self->client, self->wake_descriptor);
    error err;
    producer_set *links = open_links(self, &host, &err);
    locator *search = locator_new(&host, &self->client->urls, self->path->topic);
    if (!links || !send_until_stopped(self, &host, links, search, &err))
        note_failure(self, &err);
    locator_destroy(&search);
    producer_set_destroy(&links);
    host.net->destroy(host.net);
    return NULL;
}

/* The sender must not take the application's signals. Gives 0, or an errno. */
static int start_sender(outbox *self)
{
    self->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->wake_descriptor < 0)
        return errno;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int fault = pthread_create(&self->sender, NULL, run_sender, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    self->has_sender = fault == 0;
    return fault;
}

outbox *outbox_new(weir_client *client, const route *path, const char *name)
{
    outbox *self = NEW(outbox);
    self->client = client;
    self->path = path;
    self->name = name;
    for (uint32_t at = 0; at < path->count; at++)
        self->compressed |= (uint64_t)endpoint_is_remote(path->shards[at].owner.requests) << at;
    if (path->count > 1)
        self->split = splitter_new(
            &(splitter_options){path->topic, &path->topic->schema, name != NULL, self->compressed});
    self->give_up_us = DEFAULT_GIVE_UP_US;
    size_t row_bytes = 1;
    for (uint32_t i = 0; i < path->topic->schema.count; i++)
        row_bytes += type_width(path->topic->schema.fields[i].type.id);
    self->open_capacity = MIN(BATCH_ROWS, MAX(MIN_OPEN_ROWS, BATCH_BYTES / row_bytes));
    self->memory = arena_new();
    open_batch(self);
    pthread_mutex_init(&self->lock, NULL);

    int fault = start_sender(self);
    if (fault != 0) {
        error_fill(last_error(), SQLSTATE_IO, "cannot start a publisher: %s", strerror(fault));
        outbox_destroy(&self);
    }
    return self;
}

void outbox_destroy(outbox **self_pointer)
{
    outbox *self = *self_pointer;
    if (!self)
        return;
    if (self->has_sender) {
        atomic_store(&self->must_stop, true);
        descriptor_raise(self->wake_descriptor);
        pthread_join(self->sender, NULL);
    }
    if (self->wake_descriptor >= 0)
        close(self->wake_descriptor);
    shipment_list_free(&self->queue);
    splitter_destroy(&self->split);
    VECTOR_EACH (item, self->refusals)
        free(item->reason);
    VECTOR_FREE(self->refusals);
    arena_destroy(&self->memory);
    pthread_mutex_destroy(&self->lock);
    free(self);
    *self_pointer = NULL;
}

void outbox_set_give_up(outbox *self, int64_t give_up_us)
{
    pthread_mutex_lock(&self->lock);
    self->give_up_us = give_up_us;
    pthread_mutex_unlock(&self->lock);
    descriptor_raise(self->wake_descriptor);
}

void outbox_start_at(outbox *self, uint64_t seq)
{
    pthread_mutex_lock(&self->lock);
    self->first_seq = seq;
    pthread_mutex_unlock(&self->lock);
}

static bool is_open_batch_full(const outbox *self)
{
    return open_events(self) >= self->open_capacity || self->open_bytes >= BATCH_BYTES;
}

static bool has_room_for_parcel(const outbox *self)
{
    return self->queue.count < MAX_QUEUED_SHIPMENTS;
}

static bool has_room_for_event(const outbox *self)
{
    return !is_open_batch_full(self) || has_room_for_parcel(self);
}

static bool is_all_answered(const outbox *self)
{
    return !has_loose_events(self) && self->queue.count == 0 && self->unanswered == 0;
}

/* Holds the lock if, and only if, it gives WEIR_OK. */
static inline weir_status lock_when(outbox *self, bool (*is_ready)(const outbox *),
                                    int64_t deadline_us)
{
    for (;;) {
        pthread_mutex_lock(&self->lock);
        if (!self->has_failed && !self->is_refused && is_ready(self))
            return WEIR_OK;
        bool has_failed = self->has_failed;
        self->application_sleeps = true;
        pthread_mutex_unlock(&self->lock);
        if (has_failed) {
            *last_error() = self->failure;
            return WEIR_ERROR;
        }
        if (steady_now_us() >= deadline_us)
            return WEIR_TIMEOUT;
        if (!session_wait(self->client, NULL, deadline_us))
            return WEIR_INTERRUPTED;
    }
}

static weir_status unlock_after_adding(outbox *self, uint32_t events)
{
    self->added += events;
    const bool has_parcel = self->queue.count > 0;
    const bool wakes = (self->sender_wants_events && (has_parcel || has_loose_events(self))) ||
                       (self->sender_wants_parcels && has_parcel) || self->is_refused;
    if (wakes)
        self->sender_wants_events = self->sender_wants_parcels = false;
    pthread_mutex_unlock(&self->lock);
    if (wakes)
        descriptor_raise(self->wake_descriptor);
    return WEIR_OK;
}

static weir_status lock_open_batch(outbox *self)
{
    weir_status status = lock_when(self, has_room_for_event, DEADLINE_NEVER);
    if (status == WEIR_OK && is_open_batch_full(self))
        seal_batch(self);
    return status;
}

static void store_value(outbox *self, column *values, uint32_t row, const value *item)
{
    layout shape = type_layout(values->type);
    if (!item->is_null && (shape == LAYOUT_INT || shape == LAYOUT_FLOAT)) {
        memcpy(&values->ints[row], &item->as_int, sizeof item->as_int);
    } else if (!item->is_null && shape == LAYOUT_STRING) {
        slice text = string_slice(&item->as_string);
        values->strings[row] = text.size <= STRING_INLINE
                                   ? item->as_string
                                   : string_copy(text.data, text.size, self->memory);
        self->open_bytes += text.size;
    } else {
        column_set(values, row, item, self->open_capacity, self->memory);
    }
}

weir_status outbox_add_event(outbox *self, const value *const *values, sign row_sign)
{
    weir_status status = lock_open_batch(self);
    if (status != WEIR_OK)
        return status;
    batch *open = self->open;
    for (uint32_t i = 0; i < open->schema->count; i++)
        store_value(self, &open->columns[i], open->rows, values[i]);
    if (row_sign != SIGN_INSERT) {
        if (!open->signs)
            open->signs = arena_zeroed(self->memory, self->open_capacity);
        open->signs[open->rows] = (uint8_t)row_sign;
    }
    open->rows++;
    return unlock_after_adding(self, 1);
}

weir_status outbox_add_rejected(outbox *self, const char *reason, const char *raw)
{
    weir_status status = lock_open_batch(self);
    if (status != WEIR_OK)
        return status;
    rejection item = {open_events(self), arena_strdup(self->memory, reason),
                      arena_strdup(self->memory, raw)};
    ARENA_PUSH(self->memory, self->open_rejected, item);
    self->open_bytes += strlen(reason) + strlen(raw);
    return unlock_after_adding(self, 1);
}

weir_status outbox_add_batch(outbox *self, const batch *rows, const parcel_options *options,
                             bool expects_more)
{
    /* Where that can be, it is encoded while the sender has the lock. */
    parcel item = self->split ? (parcel){0} : parcel_pack(rows, options, self->compressed);
    weir_status status = lock_when(self, has_room_for_parcel, DEADLINE_NEVER);
    if (status != WEIR_OK) {
        parcel_free(&item);
        return status;
    }
    seal_batch(self);
    if (self->split)
        queue_batch(self, rows, options);
    else
        queue_parcel(self, item);
    self->expects_more = expects_more;
    const size_t rejected = options->rejected ? options->rejected->count : 0;
    return unlock_after_adding(self, batch_count_events(rows) + (uint32_t)rejected);
}

weir_status outbox_begin_atomic(outbox *self)
{
    weir_status status = lock_when(self, has_room_for_parcel, DEADLINE_NEVER);
    if (status != WEIR_OK)
        return status;
    queue_loose_events(self);
    self->is_atomic = true;
    return unlock_after_adding(self, 0);
}

weir_status outbox_end_atomic(outbox *self)
{
    weir_status status = lock_when(self, has_room_for_parcel, DEADLINE_NEVER);
    if (status != WEIR_OK)
        return status;
    if (open_events(self) > 0 || self->has_staged)
        queue_open_batch(self, (parcel_options){.is_atomic = true});
    self->is_atomic = false;
    return unlock_after_adding(self, 0);
}

weir_status outbox_flush(outbox *self, int64_t deadline_us)
{
    pthread_mutex_lock(&self->lock);
    self->expects_more = false;
    unlock_after_adding(self, 0);
    weir_status status = lock_when(self, is_all_answered, deadline_us);
    if (status == WEIR_OK)
        pthread_mutex_unlock(&self->lock);
    return status;
}

producer_totals outbox_totals(outbox *self)
{
    pthread_mutex_lock(&self->lock);
    producer_totals totals = self->totals;
    totals.submitted = self->added;
    pthread_mutex_unlock(&self->lock);
    return totals;
}

void outbox_report_rejections(outbox *self, rejection_handler *handle, void *context)
{
    if (!atomic_load(&self->has_refusals))
        return;
    pthread_mutex_lock(&self->lock);
    refusal_list taken = self->refusals;
    self->refusals = (refusal_list){0};
    atomic_store(&self->has_refusals, false);
    pthread_mutex_unlock(&self->lock);
    VECTOR_EACH (item, taken) {
        handle(context, item->event, item->reason);
        free(item->reason);
    }
    VECTOR_FREE(taken);
}
