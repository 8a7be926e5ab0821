#include "agent/replicas/replica_link.h"

#include <inttypes.h>

#include "agent/replicas/soundness.h"
#include "agent/replicas/transfer.h"
#include "topics/channel.h"

/* Past this many blocks in flight, catching up waits, and so do commits. */
#define WINDOW_BLOCKS 16
#define MAX_BACKLOG_MESSAGES 1024
#define RENEW_LEASE_US (250 * MILLISECOND_US)
/* Allows for clocks that run at different rates. */
#define LEASE_MARGIN_US (READ_LEASE_US / 20)
#define FIRST_PAUSE_US (50 * MILLISECOND_US)
#define LONGEST_PAUSE_US (10 * SECOND_US)
#define TIMEOUTS ((call_timeouts){.connect_us = SECOND_US, .reply_us = MINUTE_US})

typedef enum {
    LINK_LEFT,
    LINK_LEAVING,
    LINK_CLOSED,
    LINK_OPENING,
    LINK_CATCHING_UP,
    LINK_LIVE
} link_phase;

typedef struct {
    int64_t sent_us;
    size_t bytes; /* of its changes */
} sent_message;

struct replica_link {
    const link_source *source;
    char agent[MAX_NAME_BYTES + 1];
    uint64_t disk_id;
    channel *line;

    link_phase phase;
    uint64_t session;
    transfer *catch_up; /* in that phase */
    int64_t retry_at_us, backoff_us;

    buffer message; /* the next, unless it is empty */
    map_writer fields;
    size_t changes_start;
    VECTOR(sent_message) in_flight;
    size_t in_flight_bytes;
    uint64_t taken_bytes;
    int64_t renew_at_us;
    /* Serial numbers of messages. */
    uint64_t sent, answered, last_sync, last_install;

    int64_t leased_until_us, idle_since_us, silent_since_us, failing_since_us;
    uint64_t their_version; /* of the catalog */
    bool is_needed, has_trouble, is_final;
    error trouble;
    arena *scratch;
};

static int64_t now_us(const replica_link *self)
{
    return clock_steady_us(self->source->host->clock);
}

static size_t blocks(const replica_link *self, size_t count)
{
    return count * self->source->block_bytes;
}

replica_link *replica_link_new(const link_source *source, const member *keeper, error *err)
{
    char *name = memory_printf("agent %s", keeper->name);
    channel *line = channel_new(source->host, keeper->copies, name, err);
    free(name);
    if (!line)
        return NULL;
    replica_link *self = NEW(replica_link);
    *self = (replica_link){.source = source,
                           .disk_id = keeper->disk_id,
                           .line = line,
                           .phase = LINK_CLOSED,
                           .idle_since_us = DEADLINE_NEVER,
                           .silent_since_us = DEADLINE_NEVER,
                           .failing_since_us = DEADLINE_NEVER,
                           .scratch = arena_new()};
    memcpy(self->agent, keeper->name, sizeof self->agent);
    return self;
}

void replica_link_destroy(replica_link **self)
{
    replica_link *it = *self;
    if (!it)
        return;
    channel_destroy(&it->line);
    transfer_destroy(&it->catch_up);
    buffer_free(&it->message);
    VECTOR_FREE(it->in_flight);
    arena_destroy(&it->scratch);
    free(it);
    *self = NULL;
}

bool replica_link_leads_to(const replica_link *self, const member *keeper)
{
    return strcmp(self->agent, keeper->name) == 0 && self->disk_id == keeper->disk_id &&
           strcmp(channel_endpoint(self->line), keeper->copies) == 0;
}

void replica_link_restart(replica_link *self)
{
    channel_cancel(self->line, self);
    transfer_destroy(&self->catch_up);
    self->phase = self->phase < LINK_CLOSED ? LINK_LEFT : LINK_CLOSED;
    self->message.size = self->in_flight.count = self->in_flight_bytes = 0;
    self->sent = self->answered = self->last_sync = self->last_install = 0;
}

static void fail(replica_link *self, const error *cause)
{
    replica_link_restart(self);
    self->trouble = *cause;
    self->has_trouble = true;
    self->failing_since_us = MIN(self->failing_since_us, now_us(self));
    self->is_final |= error_is(cause, SQLSTATE_WRONG_AGENT);
    /* A replica whose disk has failed reads all its files again for each attempt. */
    self->backoff_us = failure_is_transient(cause)
                           ? next_backoff_us(self->backoff_us)
                           : MIN(2 * self->backoff_us + FIRST_PAUSE_US, LONGEST_PAUSE_US);
    self->retry_at_us = now_us(self) + self->backoff_us;
}

static map_writer begin_request(replica_link *self, const char *op)
{
    self->message.size = 0;
    map_writer fields = request_begin(&self->message, op);
    pack_string(map_key(&fields, "partition"), self->source->partition);
    pack_uint(map_key(&fields, "session"), self->session);
    return fields;
}

static void send_request(replica_link *self, reply_handler *handle)
{
    channel_call(self->line, buffer_slice(&self->message), TIMEOUTS, handle, self);
    self->message.size = 0;
    if (self->message.capacity > blocks(self, WINDOW_BLOCKS))
        buffer_free(&self->message);
}

/* An owner whose disk has been put back to a snapshot must not make its replicas like itself. */
static bool check_not_set_back(replica_link *self, uint64_t confirmed, error *err)
{
    if (!self->is_needed || confirmed <= self->source->confirmed)
        return true;
    self->is_final = true;
    return error_set(err, SQLSTATE_DAMAGED,
                     "its files have gone back in time: the log ends at %" PRIu64
                     ", and agent %s knows that it was acknowledged up to %" PRIu64,
                     self->source->confirmed, self->agent, confirmed);
}

static void on_opened(void *context, const reply *answer)
{
    replica_link *self = context;
    if (answer->bytes.size > 0)
        self->silent_since_us = DEADLINE_NEVER;
    if (answer->failure) {
        fail(self, answer->failure);
        return;
    }
    error err;
    map_reader map = map_read(answer->map, self->scratch, &err);
    self->phase = LINK_CLOSED;
    if (!map_has(&map, "files")) {
        self->failing_since_us = DEADLINE_NEVER; /* it is busy reading them */
        return;
    }
    const msgpack_object_array files = map_array(&map, "files");
    const uint64_t confirmed = map_uint(&map, "confirmed");
    if (!map.failed && check_not_set_back(self, confirmed, &err))
        self->catch_up =
            transfer_new(self->source->files, files, soundness_check, self->scratch, &err);
    if (self->catch_up)
        self->phase = LINK_CATCHING_UP;
    else
        fail(self, &err);
    arena_reset(self->scratch);
}

static void open_session(replica_link *self)
{
    const link_source *source = self->source;
    self->session = clock_random(source->host->clock) >> 1 | 1;
    map_writer fields = begin_request(self, "copy_open");
    pack_uint(map_key(&fields, "id"), source->partition_id);
    pack_uint(map_key(&fields, "epoch"), source->epoch);
    pack_uint(map_key(&fields, "disk_id"), self->disk_id);
    pack_uint(map_key(&fields, "block_bytes"), source->block_bytes);
    send_request(self, on_opened);
    self->phase = LINK_OPENING;
}

/* The replica answers in order, and refuses all that follows a message which it did not take. */
static void on_taken(void *context, const reply *answer)
{
    replica_link *self = context;
    if (answer->failure) {
        fail(self, answer->failure);
        return;
    }
    const sent_message first = self->in_flight.items[0];
    VECTOR_REMOVE(self->in_flight, 0);
    self->in_flight_bytes -= first.bytes;
    self->taken_bytes += first.bytes;
    self->answered++;
    map_reader fields = map_read(answer->map, NULL, &(error){0});
    self->their_version = map_uint(&fields, "version");
    if (self->their_version < self->source->catalog_version && self->answered == self->last_install)
        self->renew_at_us = MIN(self->renew_at_us, now_us(self) + RENEW_LEASE_US / 10);
    self->leased_until_us = first.sent_us + READ_LEASE_US - LEASE_MARGIN_US;
    self->idle_since_us = self->silent_since_us = self->failing_since_us = DEADLINE_NEVER;
    if (self->answered == self->last_install) {
        self->has_trouble = false;
        self->backoff_us = 0;
    }
}

static void begin_changes(replica_link *self)
{
    if (self->message.size > 0)
        return;
    self->fields = begin_request(self, "copy");
    self->changes_start = pack_bytes_begin(map_key(&self->fields, "changes"));
}

static void send_changes(replica_link *self)
{
    begin_changes(self);
    const size_t bytes = self->message.size - self->changes_start;
    pack_bytes_end(&self->message, self->changes_start);
    pack_uint(map_key(&self->fields, "serial"), ++self->sent);
    pack_uint(map_key(&self->fields, "confirmed"), self->source->confirmed);
    const int64_t sent_us = now_us(self);
    pack_time(map_key(&self->fields, "time"), clock_wall_us(self->source->host->clock));
    VECTOR_PUSH(self->in_flight, (sent_message){sent_us, bytes});
    self->in_flight_bytes += bytes;
    self->renew_at_us = sent_us + RENEW_LEASE_US;
    send_request(self, on_taken);
}

static void add_change(replica_link *self, const file_change *change)
{
    const bool is_sync = change->kind == CHANGE_SYNC || change->kind == CHANGE_SYNC_FOLDER ||
                         change->kind == CHANGE_INSTALL;
    begin_changes(self);
    pack_change(&self->message, change);
    if (is_sync || self->message.size >= blocks(self, 1))
        send_changes(self);
    if (is_sync)
        self->last_sync = self->sent;
}

static bool has_room_for(const replica_link *self, size_t bytes)
{
    return self->in_flight_bytes + bytes <= blocks(self, MAX_BACKLOG_BLOCKS) &&
           self->in_flight.count < MAX_BACKLOG_MESSAGES;
}

void replica_link_prepare(replica_link *self, const file_change *coming)
{
    if (self->phase != LINK_LIVE || has_room_for(self, coming->data.size))
        return;
    self->catch_up = transfer_from_now(self->source->files);
    self->phase = LINK_CATCHING_UP;
}

void replica_link_note(replica_link *self, const file_change *made)
{
    if (self->phase == LINK_LIVE)
        add_change(self, made);
    else if (self->phase == LINK_CATCHING_UP)
        transfer_note(self->catch_up, made);
}

static void on_left(void *context, const reply *answer)
{
    (void)answer;
    ((replica_link *)context)->phase = LINK_LEFT;
}

void replica_link_leave(replica_link *self, int64_t time_us)
{
    replica_link_restart(self);
    self->phase = LINK_LEFT;
    if (self->leased_until_us <= now_us(self) || !channel_is_connected(self->line))
        return;
    map_writer fields = begin_request(self, "copy_leave");
    pack_time(map_key(&fields, "time"), time_us);
    send_request(self, on_left);
    self->phase = LINK_LEAVING;
}

bool replica_link_has_left(const replica_link *self)
{
    return self->phase == LINK_LEFT;
}

/* Whether it could do more at once. */
static bool continue_catching_up(replica_link *self)
{
    while (self->in_flight_bytes < blocks(self, WINDOW_BLOCKS) && has_room_for(self, 0)) {
        file_change change;
        error err;
        const transfer_progress progress =
            transfer_next(self->catch_up, !self->is_needed, &change, &err);
        if (progress == TRANSFER_FAILED) {
            self->is_final = error_is(&err, SQLSTATE_DAMAGED) || error_is(&err, SQLSTATE_NO_FILE);
            fail(self, &err);
        }
        if (progress == TRANSFER_FAILED || progress == TRANSFER_COMPARING)
            return true;
        add_change(self, &change);
        if (progress == TRANSFER_DONE) {
            transfer_destroy(&self->catch_up);
            self->last_install = self->sent;
            self->phase = LINK_LIVE;
            break;
        }
    }
    return false;
}

int64_t replica_link_step(replica_link *self, bool is_needed)
{
    self->is_needed = is_needed;
    int64_t deadline_us = channel_step(self->line);
    const int64_t start_us = now_us(self);
    const uint64_t sent = self->sent;
    if (self->phase == LINK_CLOSED && !self->is_final && start_us >= self->retry_at_us) {
        open_session(self);
        deadline_us = DEADLINE_NOW;
    }
    if (self->phase == LINK_CATCHING_UP && continue_catching_up(self))
        deadline_us = DEADLINE_NOW;
    const bool may_renew = self->phase >= LINK_CATCHING_UP && self->in_flight.count == 0;
    if (may_renew && start_us >= self->renew_at_us)
        send_changes(self);

    /* Counted from a step, since replies are not read while the owner is busy. */
    if (self->phase < LINK_CATCHING_UP || self->in_flight.count > 0) {
        self->idle_since_us = MIN(self->idle_since_us, start_us);
        self->silent_since_us = MIN(self->silent_since_us, start_us);
    }
    if (self->sent != sent)
        return DEADLINE_NOW;
    if (self->phase == LINK_CLOSED && !self->is_final)
        return MIN(deadline_us, self->retry_at_us);
    return may_renew ? MIN(deadline_us, self->renew_at_us) : deadline_us;
}

link_standing replica_link_standing(const replica_link *self)
{
    const bool has_caught_up = self->phase == LINK_LIVE && self->answered >= self->last_install;
    return (link_standing){.has_caught_up = has_caught_up,
                           .has_all_syncs = has_caught_up && self->answered >= self->last_sync &&
                                            self->in_flight_bytes < blocks(self, WINDOW_BLOCKS),
                           .knows_catalog = self->their_version >= self->source->catalog_version,
                           .taken_bytes = self->taken_bytes,
                           .leased_until_us = self->leased_until_us,
                           .idle_since_us = self->idle_since_us,
                           .silent_since_us = self->silent_since_us,
                           .failing_since_us = self->failing_since_us,
                           .trouble = self->has_trouble ? &self->trouble : NULL,
                           .is_final = self->is_final};
}
