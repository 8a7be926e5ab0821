#include "agent/replicas/keeper.h"

#include <inttypes.h>

#include "agent/replicas/layout.h"
#include "agent/replicas/replica_store.h"

#define MESSAGES_PER_STEP 64
#define STEP_US (50 * MILLISECOND_US)
#define MAX_MESSAGE_BYTES (2 * MAX_BACKLOG_BLOCKS * (int64_t)MAX_BLOCK_BYTES)
#define BIND_AGAIN_US SECOND_US

typedef struct {
    char name[MAX_PARTITION_NAME_BYTES + 1];
    uint64_t partition_id;
    replica_store *store; /* NULL after a failure, and while the partition runs here */
    uint64_t session;     /* of the owner that it follows, or 0 */
    uint64_t serial;      /* of that one's last message */
    uint64_t confirmed;   /* as that message said */
    int64_t heard_us;     /* when that came, or 0 */
    int64_t leased_until_us, promised_us;
    bool is_awaited;     /* by this agent, which is to own it */
    bool has_complained; /* since it last took a change */
} copy;

struct keeper {
    const holdings *store;
    const platform *host;
    char *endpoint;
    net_socket *socket; /* NULL until it is bound */
    int64_t bind_at_us; /* DEADLINE_NEVER while there is no need */
    uint64_t catalog_version;
    VECTOR(copy) copies;
    int64_t started_us;
    arena *scratch;
    buffer reply;
};

static int64_t now_us(const keeper *self)
{
    return clock_steady_us(self->host->clock);
}

keeper *keeper_new(const holdings *store, const char *endpoint)
{
    keeper *self = NEW(keeper);
    *self = (keeper){.store = store,
                     .host = store->host,
                     .endpoint = memory_strdup(endpoint),
                     .bind_at_us = DEADLINE_NEVER,
                     .started_us = clock_steady_us(store->host->clock),
                     .scratch = arena_new()};
    return self;
}

void keeper_destroy(keeper **self)
{
    keeper *it = *self;
    if (!it)
        return;
    VECTOR_EACH (each, it->copies)
        replica_store_destroy(&each->store);
    VECTOR_FREE(it->copies);
    it->host->net->close(it->host->net, &it->socket);
    arena_destroy(&it->scratch);
    buffer_free(&it->reply);
    free(it->endpoint);
    free(it);
    *self = NULL;
}

static void close_copy(copy *it)
{
    replica_store_destroy(&it->store);
    it->session = 0;
    it->heard_us = 0;
}

static bool hand_on(copy *it, error *err)
{
    const bool ok = inventory_save(replica_store_files(it->store), err);
    close_copy(it);
    return ok;
}

void keeper_stop(keeper *self)
{
    error err;
    VECTOR_EACH (each, self->copies)
        if (each->store && !hand_on(each, &err))
            platform_report(self->host, self->store->name, "%s", err.message);
}

static copy *find_copy(const keeper *self, const char *name)
{
    VECTOR_EACH (each, self->copies)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

/* An earlier process on this directory may have granted a lease just before it ended. */
static copy *find_or_add_copy(keeper *self, const partition_entry *entry)
{
    if (!find_copy(self, entry->name)) {
        copy added = {.partition_id = entry->rejected_id,
                      .leased_until_us = self->started_us + READ_LEASE_US};
        memcpy(added.name, entry->name, sizeof added.name);
        VECTOR_PUSH(self->copies, added);
    }
    return find_copy(self, entry->name);
}

static bool open_copy(keeper *self, copy *it, error *err)
{
    if (it->store)
        return true;
    char *directory = holdings_path(self->store, it->name);
    it->store = replica_store_open(self->host->disk, directory, err);
    free(directory);
    return it->store != NULL;
}

static bool fail_copy(keeper *self, copy *it, const error *cause)
{
    if (!it->has_complained)
        platform_report(self->host, self->store->name, "cannot keep the replica of %s: %s",
                        it->name, cause->message);
    it->has_complained = true;
    close_copy(it);
    return false;
}

static bool check_epoch(const keeper *self, const char *name, uint64_t claimed, uint64_t least,
                        error *err)
{
    return claimed >= least || error_set(err, SQLSTATE_WRONG_AGENT,
                                         "partition %s has had another owner since epoch %" PRIu64
                                         ": agent %s knows of epoch %" PRIu64,
                                         name, claimed, self->store->name, least);
}

static const partition_entry *find_entry(keeper *self, map_reader *request)
{
    const char *name = map_string(request, "partition");
    if (request->failed)
        return NULL;
    const partition_entry *entry = catalog_find_partition(self->store->catalog, name);
    if (!entry)
        error_fill(request->err, SQLSTATE_UNAVAILABLE, "agent %s knows of no partition \"%s\"",
                   self->store->name,
                   slice_printable(slice_of(name), MAX_PARTITION_NAME_BYTES, self->scratch));
    return entry;
}

static bool check_kept(const keeper *self, const partition_entry *entry, uint64_t id,
                       uint64_t disk_id, error *err)
{
    const holdings *store = self->store;
    return (id == entry->rejected_id && disk_id == store->disk_id &&
            partition_find_replica(entry, store->name) && !holdings_is_stale(store, entry->name)) ||
           error_set(err, SQLSTATE_UNAVAILABLE,
                     "agent %s has not heard that its disk is to keep that replica", store->name);
}

static bool raise_fence(copy *it, uint64_t epoch, error *err)
{
    fence next = *replica_store_fence(it->store);
    if (next.epoch == epoch)
        return true;
    next.is_partial |= replica_store_files(it->store)->files.count == 0;
    next.epoch = epoch;
    next.promised_us = MAX(next.promised_us, it->promised_us);
    return replica_store_set_fence(it->store, &next, err);
}

/* The owner asks again until the reply has the files. */
static bool handle_open(keeper *self, map_reader *request)
{
    error *err = request->err;
    const uint64_t id = map_uint(request, "id"), epoch = map_uint(request, "epoch");
    const uint64_t disk_id = map_uint(request, "disk_id"), session = map_uint(request, "session");
    const uint64_t block_bytes = map_uint(request, "block_bytes");
    const partition_entry *entry = find_entry(self, request);
    if (!entry ||
        (id == entry->rejected_id && !check_epoch(self, entry->name, epoch, entry->epoch, err)) ||
        !check_kept(self, entry, id, disk_id, err))
        return false;
    if (block_bytes == 0 || block_bytes > MAX_BLOCK_BYTES)
        return error_set(err, SQLSTATE_PROTOCOL, "block_bytes is from 1 to %d", MAX_BLOCK_BYTES);
    copy *it = find_or_add_copy(self, entry);
    if (!open_copy(self, it, err))
        return error_is(err, SQLSTATE_WRONG_STATE)
                   ? error_set(err, SQLSTATE_UNAVAILABLE, "agent %s still runs partition %s",
                               self->store->name, it->name)
                   : fail_copy(self, it, err);
    if (!check_epoch(self, it->name, epoch, replica_store_fence(it->store)->epoch, err))
        return false;

    inventory *files = replica_store_files(it->store);
    bool is_listed;
    it->session = it->serial = 0;
    inventory_set_block_bytes(files, block_bytes);
    if (!raise_fence(it, epoch, err) || !replica_store_drop_pieces(it->store, err) ||
        !inventory_complete(files, &is_listed, err))
        return fail_copy(self, it, err);
    map_writer reply = map_begin(&self->reply);
    if (is_listed) {
        it->session = session;
        pack_uint(map_key(&reply, "confirmed"), it->confirmed);
        inventory_pack(files, map_key(&reply, "files"));
    }
    return true;
}

static copy *find_session(keeper *self, map_reader *request)
{
    const uint64_t session = map_uint(request, "session");
    const partition_entry *entry = find_entry(self, request);
    copy *it = entry ? find_copy(self, entry->name) : NULL;
    if (it && session && it->session == session)
        return it;
    if (entry)
        error_fill(request->err, SQLSTATE_UNAVAILABLE, "agent %s has ended that session",
                   self->store->name);
    return NULL;
}

static bool handle_changes(keeper *self, map_reader *request)
{
    error *err = request->err;
    const uint64_t serial = map_uint(request, "serial"), confirmed = map_uint(request, "confirmed");
    const int64_t time_us = map_time(request, "time");
    slice changes = map_bytes(request, "changes");
    copy *it = find_session(self, request);
    if (!it || !check_epoch(self, it->name, replica_store_fence(it->store)->epoch,
                            catalog_find_partition(self->store->catalog, it->name)->epoch, err))
        return false;
    if (serial != ++it->serial) {
        it->session = 0;
        return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has missed a change",
                         self->store->name);
    }
    it->confirmed = confirmed;
    it->heard_us = now_us(self);
    it->leased_until_us = it->heard_us + READ_LEASE_US;
    it->promised_us = MIN(time_us, INT64_MAX - READ_LEASE_US) + READ_LEASE_US;
    for (file_change change; changes.size > 0; it->has_complained = false)
        if (!unpack_change(&changes, self->scratch, &change, err) ||
            !replica_store_apply(it->store, &change, err))
            return fail_copy(self, it, err);
    map_writer reply = map_begin(&self->reply);
    pack_uint(map_key(&reply, "version"), self->store->catalog->version);
    return true;
}

/* The owner answers nothing any more, so its successor need not wait. */
static bool handle_leave(keeper *self, map_reader *request)
{
    const int64_t time_us = map_time(request, "time");
    copy *it = find_session(self, request);
    if (!it)
        return false;
    it->leased_until_us = DEADLINE_NOW;
    it->promised_us = time_us;
    it->session = 0;
    map_begin(&self->reply);
    return true;
}

static bool handle(keeper *self, slice body, error *err)
{
    const msgpack_object *map = message_parse(body, self->scratch, err);
    if (!map)
        return false;
    map_reader request = map_read(map, self->scratch, err);
    const char *op = map_string(&request, "op");
    if (request.failed)
        return false;
    if (strcmp(op, "copy") == 0)
        return handle_changes(self, &request);
    if (strcmp(op, "copy_open") == 0)
        return handle_open(self, &request);
    if (strcmp(op, "copy_leave") == 0)
        return handle_leave(self, &request);
    return error_set(err, SQLSTATE_PROTOCOL,
                     "this port takes only the replicas of partitions; send \"%s\" to the agent's "
                     "own port",
                     slice_printable(slice_of(op), MAX_NAME_BYTES, self->scratch));
}

static int64_t take_messages(keeper *self)
{
    net *network = self->host->net;
    const int64_t until_us = now_us(self) + STEP_US;
    for (int taken = 0; taken < MESSAGES_PER_STEP && now_us(self) < until_us; taken++) {
        net_message message;
        if (!network->receive(network, self->socket, &message))
            return DEADLINE_NEVER;
        error failure;
        self->reply.size = 0;
        if (!handle(self, message.body, &failure))
            pack_error(&self->reply, &failure);
        network->send(network, self->socket, message.label, buffer_slice(&self->reply));
        arena_reset(self->scratch);
    }
    return DEADLINE_NOW;
}

static void follow_catalog(keeper *self)
{
    const holdings *store = self->store;
    self->catalog_version = store->catalog->version;
    for (size_t at = self->copies.count; at-- > 0;) {
        copy *it = &self->copies.items[at];
        const partition_entry *entry = catalog_find_partition(store->catalog, it->name);
        it->is_awaited = false;
        if (entry && entry->rejected_id == it->partition_id &&
            (holdings_own(store, entry) || partition_find_replica(entry, store->name)))
            continue;
        close_copy(it);
        VECTOR_REMOVE(self->copies, at);
    }
    VECTOR_EACH (entry, store->catalog->partitions)
        if (self->bind_at_us == DEADLINE_NEVER && partition_find_replica(entry, store->name))
            self->bind_at_us = DEADLINE_NOW;
}

static int64_t listen_if_due(keeper *self)
{
    net *network = self->host->net;
    error err;
    if (now_us(self) < self->bind_at_us)
        return self->bind_at_us;
    self->socket = network->open(network, NET_SERVER, MAX_MESSAGE_BYTES, &err);
    if (self->socket && network->attach(network, self->socket, self->endpoint, &err))
        return DEADLINE_NOW;
    network->close(network, &self->socket);
    if (self->bind_at_us == DEADLINE_NOW)
        platform_report(self->host, self->store->name, "cannot keep replicas yet: %s", err.message);
    return self->bind_at_us = now_us(self) + BIND_AGAIN_US;
}

int64_t keeper_step(keeper *self)
{
    if (self->catalog_version != self->store->catalog->version)
        follow_catalog(self);
    int64_t deadline_us = self->socket ? take_messages(self) : listen_if_due(self);
    error err;
    VECTOR_EACH (each, self->copies)
        if (each->store &&
            !inventory_step(replica_store_files(each->store), now_us(self), &deadline_us, &err))
            fail_copy(self, each, &err);
    return deadline_us;
}

bool keeper_has_lost_owner(const keeper *self, const char *partition)
{
    const copy *it = find_copy(self, partition);
    return it && it->heard_us && now_us(self) >= it->heard_us + READ_LEASE_US;
}

static keeper_progress release(keeper *self, copy *it, uint64_t epoch, error *err)
{
    if (!open_copy(self, it, err))
        return KEEPER_FAILED;
    const fence *guard = replica_store_fence(it->store);
    if (!check_epoch(self, it->name, epoch, guard->epoch, err))
        return KEEPER_FAILED;
    if (guard->is_partial) {
        error_fill(err, SQLSTATE_DAMAGED,
                   "%s is only the start of a copy of partition %s; restore it from a whole one",
                   replica_store_files(it->store)->directory, it->name);
        return KEEPER_FAILED;
    }
    /* The fence is raised only after the wait, so that a restart cannot cut the wait short. Until
     * then it is the catalog that refuses the earlier owner. */
    if (guard->epoch > 0 && guard->epoch < epoch && now_us(self) < it->leased_until_us)
        return KEEPER_WAITS;
    return raise_fence(it, epoch, err) && hand_on(it, err) ? KEEPER_DONE : KEEPER_FAILED;
}

/* An owner that started empty would make its replicas empty too. */
static bool check_has_files(keeper *self, const partition_entry *given, const char *directory,
                            error *err)
{
    name_list paths;
    if (partition_copies_in_sync(given) == 1 && !find_copy(self, given->name))
        return true;
    const bool ok = partition_files_list(self->host->disk, directory, self->scratch, &paths, err) &&
                    (paths.count > 0 ||
                     error_set(err, SQLSTATE_DAMAGED, "the files of %s are missing", directory));
    arena_reset(self->scratch);
    return ok;
}

keeper_progress keeper_release(keeper *self, const partition_entry *given, error *err)
{
    char *directory = holdings_path(self->store, given->name);
    const bool has_files = check_has_files(self, given, directory, err);
    const bool has_been_copied = has_replica_folder(self->host->disk, directory);
    free(directory);
    if (!has_files || !has_been_copied) {
        if (find_copy(self, given->name))
            close_copy(find_copy(self, given->name));
        return has_files ? KEEPER_DONE : KEEPER_FAILED;
    }
    copy *it = find_or_add_copy(self, given);
    const keeper_progress progress = release(self, it, given->epoch, err);
    it->is_awaited = progress == KEEPER_WAITS;
    if (progress == KEEPER_FAILED && !error_is(err, SQLSTATE_WRONG_AGENT))
        close_copy(it);
    return progress;
}

int64_t keeper_release_deadline(const keeper *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (each, self->copies)
        if (each->is_awaited)
            deadline_us = MIN(deadline_us, each->leased_until_us);
    return deadline_us;
}
