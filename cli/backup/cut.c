#include "cli/backup/cut.h"

#include "agent/replicas/layout.h"
#include "base/partitions.h"
#include "topics/directory.h"

#define TIMEOUTS ((call_timeouts){2 * SECOND_US, 30 * SECOND_US})
/* A client that ends says so, and an owner that does not hear it lets go by itself. */
#define FAREWELL_US SECOND_US
/* Views have been held up by the attempt, and get some time to themselves. */
#define RETRY_US (500 * MILLISECOND_US)

map_writer cut_request(const cut *self, buffer *out, const char *op)
{
    map_writer fields = request_begin(out, op);
    pack_uint(map_key(&fields, "backup"), self->id);
    return fields;
}

static void send_within(cut_partition *to, buffer *request, call_timeouts timeouts)
{
    to->answer.is_done = false;
    channel_call(to->owner, buffer_slice(request), timeouts, keep_reply, &to->answer);
    buffer_free(request);
}

void cut_send(cut_partition *to, buffer *request)
{
    send_within(to, request, TIMEOUTS);
}

bool cut_advance(cut *self, error *err)
{
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (each, self->partitions) {
        const int64_t due_us = channel_step(each->owner);
        deadline_us = MIN(deadline_us, due_us);
    }
    if (session_advance(self->client, deadline_us))
        return true;
    *err = *client_error();
    return false;
}

bool cut_check_answer(const cut_partition *from, error *err)
{
    if (from->answer.map)
        return true;
    *err = from->answer.failure;
    return error_context(err, "partition %s", from->name);
}

/* Stops at the first failure. */
static bool await_all(cut *self, error *err)
{
    for (;;) {
        bool is_waiting = false;
        VECTOR_EACH (each, self->partitions) {
            if (each->answer.is_done && !cut_check_answer(each, err))
                return false;
            is_waiting |= !each->answer.is_done;
        }
        if (!is_waiting)
            return true;
        if (!cut_advance(self, err))
            return false;
    }
}

static bool ask_all(cut *self, const char *op, error *err)
{
    VECTOR_EACH (each, self->partitions) {
        buffer request = {0};
        map_writer fields = cut_request(self, &request, op);
        pack_uint(map_key(&fields, "cluster_id"), self->cluster->cluster_id);
        pack_string(map_key(&fields, "partition"), each->name);
        cut_send(each, &request);
    }
    return await_all(self, err);
}

static catalog *fetch_catalog(weir_client *client, error *err)
{
    session_begin(client, "backup_catalog");
    const msgpack_object *answer = session_ask(client, SEND_TILL_HEARD);
    if (!answer) {
        *err = *client_error();
        return NULL;
    }
    catalog *empty = catalog_new();
    catalog *fetched = unpack_catalog(map_find(answer, "catalog"), empty, err);
    catalog_destroy(&empty);
    return fetched;
}

static bool connect_owners(cut *self, error *err)
{
    VECTOR_EACH (entry, self->cluster->partitions) {
        if (!is_folder_name(slice_of(entry->name)))
            return error_set(err, SQLSTATE_PROTOCOL, "\"%s\" cannot name a folder", entry->name);
        if (!partition_check_not_lost(self->cluster, entry, err))
            return false;
        cut_partition added = {.name = arena_strdup(self->memory, entry->name)};
        added.owner = channel_new(&self->client->host, entry->tcp.requests,
                                  arena_printf(self->memory, "agent %s", entry->agent), err);
        if (!added.owner)
            return false;
        added.answer.memory = arena_new();
        ARENA_PUSH(self->memory, self->partitions, added);
    }
    return true;
}

static bool take_listing(cut *self, cut_partition *from, error *err)
{
    map_reader fields = map_read(from->answer.map, self->memory, err);
    const msgpack_object_array files = map_array(&fields, "files");
    for (uint32_t i = 0; i < files.size; i++) {
        map_reader entry = map_read(&files.ptr[i], self->memory, err);
        backup_file listed = {.path = map_string(&entry, "path")};
        listed.bytes = map_uint(&entry, "bytes");
        if (entry.failed || !is_partition_file(listed.path))
            return error_set(err, SQLSTATE_PROTOCOL,
                             "partition %s lists a file that is not its own", from->name);
        ARENA_PUSH(self->memory, from->files, listed);
    }
    return !fields.failed;
}

/* A partition that was made or handed over meanwhile was not paused with the others. */
static bool take_final_catalog(cut *self, error *err)
{
    catalog *later = fetch_catalog(self->client, err);
    if (!later)
        return false;
    bool is_same = later->cluster_id == self->cluster->cluster_id &&
                   later->partitions.count == self->cluster->partitions.count;
    VECTOR_EACH (entry, later->partitions) {
        const partition_entry *was = catalog_find_partition(self->cluster, entry->name);
        is_same &= was && was->rejected_id == entry->rejected_id && was->epoch == entry->epoch;
    }
    catalog_destroy(&self->cluster);
    self->cluster = later;
    return is_same ||
           error_set(err, SQLSTATE_UNAVAILABLE, "partitions were made or moved during the backup");
}

static bool attempt(cut *self, error *err)
{
    self->cluster = fetch_catalog(self->client, err);
    /* The first round ends nothing. It keeps a partition that is down from pausing the others. */
    if (!self->cluster || !connect_owners(self, err) || !ask_all(self, "backup_end", err) ||
        !ask_all(self, "backup_pause", err))
        return false;
    self->taken_at_us = clock_wall_us(self->client->host.clock);
    if (!ask_all(self, "backup_pin", err))
        return false;
    VECTOR_EACH (each, self->partitions)
        if (!take_listing(self, each, err))
            return false;
    return ask_all(self, "backup_resume", err) && take_final_catalog(self, err);
}

cut *cut_take(weir_client *client, int64_t patience_us, error *err)
{
    for (const int64_t give_up_us = deadline_in(patience_us);;) {
        arena *memory = arena_new();
        cut *self = ARENA_NEW(memory, cut);
        *self = (cut){.client = client, .id = clock_random(client->host.clock), .memory = memory};
        if (attempt(self, err))
            return self;
        cut_end(&self);
        if (!failure_is_transient(err) || deadline_in(RETRY_US) >= give_up_us)
            return NULL;
        if (!session_wait(client, NULL, deadline_in(RETRY_US))) {
            *err = *client_error();
            return NULL;
        }
    }
}

void cut_end(cut **self)
{
    cut *it = *self;
    if (!it)
        return;
    VECTOR_EACH (each, it->partitions) {
        buffer request = {0};
        cut_request(it, &request, "backup_end");
        channel_cancel(each->owner, &each->answer);
        send_within(each, &request, (call_timeouts){0, FAREWELL_US});
    }
    error ignored;
    VECTOR_EACH (each, it->partitions)
        while (!each->answer.is_done && cut_advance(it, &ignored))
            continue;
    VECTOR_EACH (each, it->partitions) {
        channel_destroy(&each->owner);
        arena_destroy(&each->answer.memory);
    }
    catalog_destroy(&it->cluster);
    arena *memory = it->memory;
    arena_destroy(&memory);
    *self = NULL;
}
