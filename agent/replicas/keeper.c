#include "agent/replicas/keeper.h"

#include <inttypes.h>

#include "agent/replicas/replica_store.h"
#include "base/partitions.h"

#define MESSAGES_PER_STEP 64
#define MAX_MESSAGE_BYTES (4 * MAX_BACKLOG_BLOCKS * (int64_t)MAX_BLOCK_BYTES)

typedef struct {
    char name[MAX_PARTITION_NAME_BYTES + 1];
    replica_store *store; /* NULL after a failure, and while the partition runs here */
    uint64_t session;     /* of the owner that it follows, or 0 */
    uint64_t serial;      /* of that one's last message */
    int64_t heard_us;     /* when that came, or 0 */
    int64_t leased_until_us;
    int64_t promised_us;
    bool is_fenced;      /* this agent is to own it, and waits for the lease to end */
    bool has_complained; /* since it last took a change */
} copy;

struct keeper {
    const platform *host;
    char *name, *directory;
    uint64_t disk_id;
    net_socket *socket;
    VECTOR(copy) copies;
    int64_t started_us;
    arena *scratch;
    buffer reply;
};

static int64_t now_us(const keeper *self)
{
    return clock_steady_us(self->host->clock);
}

keeper *keeper_new(const platform *host, const keeper_options *options, error *err)
{
    keeper *self = NEW(keeper);
    *self = (keeper){.host = host,
                     .name = memory_strdup(options->name),
                     .directory = memory_strdup(options->directory),
                     .disk_id = options->disk_id,
                     .socket = host->net->open(host->net, NET_SERVER, MAX_MESSAGE_BYTES, err),
                     .started_us = clock_steady_us(host->clock),
                     .scratch = arena_new()};
    if (!self->socket || !host->net->attach(host->net, self->socket, options->endpoint, err))
        keeper_destroy(&self);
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
    free(it->directory);
    free(it->name);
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
            platform_report(self->host, self->name, "%s", err.message);
}

static copy *find_copy(const keeper *self, const char *name)
{
    VECTOR_EACH (each, self->copies)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

/* An earlier process on this directory may have granted a lease just before it ended. */
static copy *find_or_add_copy(keeper *self, const char *name)
{
    copy *found = find_copy(self, name);
    if (found)
        return found;
    VECTOR_PUSH(self->copies, (copy){.leased_until_us = self->started_us + READ_LEASE_US});
    found = &self->copies.items[self->copies.count - 1];
    memcpy(found->name, name, strlen(name) + 1);
    return found;
}

static const char *directory_of(keeper *self, const char *name)
{
    return arena_printf(self->scratch, "%s/%s", self->directory, name);
}

static bool open_copy(keeper *self, copy *it, error *err)
{
    if (!it->store)
        it->store = replica_store_open(self->host->disk, directory_of(self, it->name), err);
    return it->store != NULL;
}

static bool fail_copy(keeper *self, copy *it, const error *cause)
{
    if (!it->has_complained)
        platform_report(self->host, self->name, "cannot keep the replica of %s: %s", it->name,
                        cause->message);
    it->has_complained = true;
    close_copy(it);
    return false;
}

static bool check_tenure(const keeper *self, const char *name, tenure claimed, tenure least,
                         error *err)
{
    return !tenure_is_before(claimed, least) ||
           error_set(err, SQLSTATE_WRONG_AGENT,
                     "partition %s has had another owner since epoch %" PRIu64
                     ": agent %s knows of epoch %" PRIu64,
                     name, claimed.epoch, self->name, least.epoch);
}

/* Only a name that the broker could have given, since it becomes a folder's. */
static const char *read_partition_name(map_reader *request)
{
    const char *name = map_string(request, "partition");
    const size_t size =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (request->failed ||
        (!name[size] && size <= MAX_PARTITION_NAME_BYTES && strspn(name, ".") < size))
        return name;
    request->failed = true;
    error_fill(request->err, SQLSTATE_PROTOCOL, "\"%s\" cannot name a partition",
               slice_printable(slice_of(name), MAX_PARTITION_NAME_BYTES, request->memory));
    return name;
}

static bool raise_fence(copy *it, tenure claimed, uint64_t catalog_version, error *err)
{
    const fence *guard = replica_store_fence(it->store);
    if (!tenure_is_before(guard->latest, claimed) && catalog_version <= guard->catalog_version)
        return true;
    fence next = *guard;
    next.latest = claimed;
    next.catalog_version = MAX(guard->catalog_version, catalog_version);
    next.promised_us = MAX(guard->promised_us, it->promised_us);
    /* A directory that has files and no fence is that of a first owner. */
    next.is_partial |= guard->latest.partition_id
                           ? guard->latest.partition_id != claimed.partition_id
                           : replica_store_files(it->store)->files.count == 0;
    return replica_store_set_fence(it->store, &next, err);
}

/* A copy that was discarded has no fence, and the catalog speaks for it. */
static bool check_catalog(const keeper *self, const catalog *known, const char *name,
                          tenure claimed, uint64_t version, error *err)
{
    const partition_entry *entry = catalog_find_partition(known, name);
    if (entry && !check_tenure(self, name, claimed, tenure_of(entry), err))
        return false;
    return version > known->version || (entry && partition_find_replica(entry, self->name)) ||
           error_set(err, SQLSTATE_UNAVAILABLE, "agent %s keeps no replica of partition %s",
                     self->name, name);
}

/* The owner asks again until the reply has the files. */
static bool handle_open(keeper *self, const catalog *known, map_reader *request)
{
    error *err = request->err;
    const char *name = read_partition_name(request);
    const tenure claimed = {map_uint(request, "id"), map_uint(request, "epoch")};
    const uint64_t disk_id = map_uint(request, "disk_id"), session = map_uint(request, "session");
    const uint64_t version = map_uint(request, "version");
    const uint64_t block_bytes = map_uint(request, "block_bytes");
    if (request->failed)
        return false;
    if (block_bytes == 0 || block_bytes > MAX_BLOCK_BYTES)
        return error_set(err, SQLSTATE_PROTOCOL, "block_bytes is from 1 to %d", MAX_BLOCK_BYTES);
    if (disk_id != self->disk_id)
        return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has another data directory now",
                         self->name);
    if (!check_catalog(self, known, name, claimed, version, err))
        return false;
    copy *it = find_or_add_copy(self, name);
    if (!open_copy(self, it, err))
        return error_is(err, SQLSTATE_WRONG_STATE)
                   ? error_set(err, SQLSTATE_UNAVAILABLE, "agent %s still runs partition %s",
                               self->name, name)
                   : fail_copy(self, it, err);
    if (!check_tenure(self, name, claimed, replica_store_fence(it->store)->latest, err))
        return false;

    inventory *files = replica_store_files(it->store);
    bool is_listed;
    it->is_fenced = false;
    it->session = it->serial = 0;
    inventory_set_block_bytes(files, block_bytes);
    if (!raise_fence(it, claimed, version, err) || !replica_store_drop_pieces(it->store, err) ||
        !inventory_complete(files, &is_listed, err))
        return fail_copy(self, it, err);
    map_writer reply = map_begin(&self->reply);
    if (is_listed) {
        it->session = session;
        inventory_pack(files, map_key(&reply, "files"));
    }
    return true;
}

static copy *find_session(keeper *self, map_reader *request)
{
    const char *name = read_partition_name(request);
    const uint64_t session = map_uint(request, "session");
    copy *it = request->failed ? NULL : find_copy(self, name);
    if (it && session && it->session == session)
        return it;
    if (!request->failed)
        error_fill(request->err, SQLSTATE_UNAVAILABLE, "agent %s has ended that session of %s",
                   self->name, name);
    return NULL;
}

static bool handle_changes(keeper *self, map_reader *request)
{
    error *err = request->err;
    const uint64_t serial = map_uint(request, "serial");
    const int64_t time_us = map_time(request, "time");
    slice changes = map_bytes(request, "changes");
    copy *it = find_session(self, request);
    if (!it)
        return false;
    if (it->is_fenced)
        return error_set(err, SQLSTATE_WRONG_AGENT, "agent %s is taking partition %s over",
                         self->name, it->name);
    if (serial != ++it->serial) {
        it->session = 0;
        return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has missed a change to partition %s",
                         self->name, it->name);
    }
    it->heard_us = now_us(self);
    it->leased_until_us = it->heard_us + READ_LEASE_US;
    it->promised_us = MIN(time_us, INT64_MAX - READ_LEASE_US) + READ_LEASE_US;
    for (file_change change; changes.size > 0; it->has_complained = false)
        if (!unpack_change(&changes, self->scratch, &change, err) ||
            !replica_store_apply(it->store, &change, err))
            return fail_copy(self, it, err);
    map_begin(&self->reply);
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

static bool handle(keeper *self, const catalog *known, slice body, error *err)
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
        return handle_open(self, known, &request);
    if (strcmp(op, "copy_leave") == 0)
        return handle_leave(self, &request);
    return error_set(err, SQLSTATE_PROTOCOL,
                     "this port takes only the replicas of partitions; send \"%s\" to the agent's "
                     "own port",
                     slice_printable(slice_of(op), MAX_NAME_BYTES, self->scratch));
}

static int64_t take_messages(keeper *self, const catalog *known)
{
    net *network = self->host->net;
    for (int taken = 0; taken < MESSAGES_PER_STEP; taken++) {
        net_message message;
        if (!network->receive(network, self->socket, &message))
            return DEADLINE_NEVER;
        error failure;
        self->reply.size = 0;
        if (!handle(self, known, message.body, &failure))
            pack_error(&self->reply, &failure);
        network->send(network, self->socket, message.label, buffer_slice(&self->reply));
        arena_reset(self->scratch);
    }
    return DEADLINE_NOW;
}

int64_t keeper_step(keeper *self, const catalog *known)
{
    int64_t deadline_us = take_messages(self, known);
    VECTOR_EACH (each, self->copies) {
        if (each->is_fenced && each->leased_until_us > now_us(self))
            deadline_us = MIN(deadline_us, each->leased_until_us);
        if (each->store) {
            const int64_t next_us = inventory_step(replica_store_files(each->store), now_us(self));
            deadline_us = MIN(deadline_us, next_us);
        }
    }
    return deadline_us;
}

bool keeper_has_lost_owner(const keeper *self, const char *partition)
{
    const copy *it = find_copy(self, partition);
    return it && it->heard_us && now_us(self) >= it->heard_us + READ_LEASE_US;
}

static bool erase(copy *it, error *err)
{
    const bool ok = replica_store_erase(it->store, err);
    close_copy(it);
    return ok;
}

static keeper_progress release(keeper *self, copy *it, tenure given, error *err)
{
    if (!open_copy(self, it, err))
        return KEEPER_FAILED;
    const fence *guard = replica_store_fence(it->store);
    if (!check_tenure(self, it->name, given, guard->latest, err))
        return KEEPER_FAILED;
    if (guard->latest.partition_id && guard->latest.partition_id != given.partition_id)
        return erase(it, err) ? KEEPER_DONE : KEEPER_FAILED;
    if (guard->is_partial) {
        error_fill(err, SQLSTATE_DAMAGED,
                   "%s is only the start of a copy of partition %s; restore it from a whole one",
                   directory_of(self, it->name), it->name);
        return KEEPER_FAILED;
    }
    /* The fence is raised only after the wait, so that a restart cannot cut the wait short. */
    if (guard->latest.epoch && guard->latest.epoch < given.epoch &&
        now_us(self) < it->leased_until_us)
        return KEEPER_WAITS;
    return raise_fence(it, given, 0, err) && hand_on(it, err) ? KEEPER_DONE : KEEPER_FAILED;
}

keeper_progress keeper_release(keeper *self, const partition_entry *given, error *err)
{
    copy *it = find_or_add_copy(self, given->name);
    keeper_progress progress = KEEPER_DONE;
    /* A directory that has had nothing to do with replicas needs no more than this. */
    if (it->store || inventory_may_be_saved(self->host->disk, directory_of(self, it->name)))
        progress = release(self, it, tenure_of(given), err);
    it->is_fenced = progress == KEEPER_WAITS;
    if (progress == KEEPER_FAILED && !error_is(err, SQLSTATE_WRONG_AGENT))
        close_copy(it);
    arena_reset(self->scratch);
    return progress;
}

bool keeper_discard(keeper *self, const char *partition, uint64_t catalog_version, error *err)
{
    copy *it = find_or_add_copy(self, partition);
    const bool ok =
        open_copy(self, it, err) &&
        (replica_store_fence(it->store)->catalog_version > catalog_version || erase(it, err));
    arena_reset(self->scratch);
    return ok;
}
