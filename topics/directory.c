#include "topics/directory.h"

#include <inttypes.h>

#include "base/partitions.h"
#include "topics/user_codec.h"

void pack_member(buffer *out, const member *agent)
{
    map_writer map = map_begin(out);
    pack_string(map_key(&map, "name"), agent->name);
    pack_uint(map_key(&map, "disk_id"), agent->disk_id);
    pack_string(map_key(&map, "host"), agent->host);
    pack_int(map_key(&map, "pid"), agent->pid);
    pack_bool(map_key(&map, "multicast"), agent->has_multicast);
    pack_string(map_key(&map, "requests"), agent->tcp.requests);
    pack_string(map_key(&map, "live"), agent->tcp.live);
    pack_string(map_key(&map, "ipc_requests"), agent->ipc.requests);
    pack_string(map_key(&map, "ipc_live"), agent->ipc.live);
    pack_string(map_key(&map, "guest_requests"), agent->guest_tcp.requests);
    pack_string(map_key(&map, "guest_live"), agent->guest_tcp.live);
    pack_string(map_key(&map, "guest_ipc_requests"), agent->guest_ipc.requests);
    pack_string(map_key(&map, "guest_ipc_live"), agent->guest_ipc.live);
    pack_string(map_key(&map, "copies"), agent->copies);
    pack_flag(&map, "draining", agent->is_draining);
}

static void map_copy_string(map_reader *map, const char *key, char *out, size_t capacity)
{
    const char *text = map_string(map, key);
    size_t size = strlen(text);
    if (size < capacity) {
        memcpy(out, text, size + 1);
    } else if (!map->failed) {
        error_fill(map->err, SQLSTATE_PROTOCOL, "field \"%s\" is longer than %zu bytes", key,
                   capacity - 1);
        map->failed = true;
    }
}

bool unpack_member(const msgpack_object *object, member *out, error *err)
{
    arena *memory = arena_new();
    map_reader map = map_read(object, memory, err);
    memset(out, 0, sizeof *out);
    map_copy_string(&map, "name", out->name, sizeof out->name);
    out->disk_id = map_uint(&map, "disk_id");
    map_copy_string(&map, "host", out->host, sizeof out->host);
    out->pid = map_int(&map, "pid");
    out->has_multicast = map_flag(&map, "multicast");
    map_copy_string(&map, "requests", out->tcp.requests, sizeof out->tcp.requests);
    map_copy_string(&map, "live", out->tcp.live, sizeof out->tcp.live);
    map_copy_string(&map, "ipc_requests", out->ipc.requests, sizeof out->ipc.requests);
    map_copy_string(&map, "ipc_live", out->ipc.live, sizeof out->ipc.live);
    endpoints *tcp = &out->guest_tcp, *ipc = &out->guest_ipc;
    map_copy_string(&map, "guest_requests", tcp->requests, sizeof tcp->requests);
    map_copy_string(&map, "guest_live", tcp->live, sizeof tcp->live);
    map_copy_string(&map, "guest_ipc_requests", ipc->requests, sizeof ipc->requests);
    map_copy_string(&map, "guest_ipc_live", ipc->live, sizeof ipc->live);
    map_copy_string(&map, "copies", out->copies, sizeof out->copies);
    out->is_draining = map_flag(&map, "draining");
    arena_destroy(&memory);
    return !map.failed || error_context(err, "description of an agent");
}

static void pack_partition(buffer *out, const partition_entry *entry)
{
    map_writer map = map_begin(out);
    pack_string(map_key(&map, "name"), entry->name);
    pack_string(map_key(&map, "agent"), entry->agent);
    pack_uint(map_key(&map, "disk_id"), entry->disk_id);
    pack_uint(map_key(&map, "epoch"), entry->epoch);
    pack_uint(map_key(&map, "rejected_id"), entry->rejected_id);
    pack_string(map_key(&map, "moving_to"), entry->moving_to);
    pack_uint(map_key(&map, "revision"), entry->revision);
    pack_flag(&map, "needs_replica", entry->needs_replica);
    pack_array(map_key(&map, "replicas"), entry->replica_count);
    for (uint32_t i = 0; i < entry->replica_count; i++) {
        map_writer copy = map_begin(out);
        pack_string(map_key(&copy, "agent"), entry->replicas[i].agent);
        pack_uint(map_key(&copy, "disk_id"), entry->replicas[i].disk_id);
        pack_flag(&copy, "in_sync", entry->replicas[i].is_in_sync);
    }
}

static bool unpack_replica(const msgpack_object *object, arena *memory, replica *out, error *err)
{
    map_reader map = map_read(object, memory, err);
    map_copy_string(&map, "agent", out->agent, sizeof out->agent);
    out->disk_id = map_uint(&map, "disk_id");
    out->is_in_sync = map_flag(&map, "in_sync");
    return !map.failed;
}

/* Adds it to a catalog that has its members. */
static bool unpack_partition(const msgpack_object *object, catalog *out, error *err)
{
    arena *memory = arena_new();
    map_reader map = map_read(object, memory, err);
    partition_entry entry = {0};
    map_copy_string(&map, "name", entry.name, sizeof entry.name);
    map_copy_string(&map, "agent", entry.agent, sizeof entry.agent);
    entry.disk_id = map_uint(&map, "disk_id");
    entry.epoch = map_uint(&map, "epoch");
    entry.rejected_id = map_uint(&map, "rejected_id");
    map_copy_string(&map, "moving_to", entry.moving_to, sizeof entry.moving_to);
    entry.revision = map_uint(&map, "revision");
    entry.needs_replica = map_flag(&map, "needs_replica");
    const msgpack_object_array replicas = map_array(&map, "replicas");
    bool ok = !map.failed &&
              (replicas.size <= MAX_REPLICAS ||
               error_set(err, SQLSTATE_LIMIT, "it has more than %d replicas", MAX_REPLICAS)) &&
              (catalog_find_member(out, entry.agent) ||
               error_set(err, SQLSTATE_PROTOCOL, "its owner is not a member"));
    for (uint32_t i = 0; ok && i < replicas.size; i++)
        ok = unpack_replica(&replicas.ptr[i], memory, &entry.replicas[entry.replica_count++], err);
    if (ok)
        VECTOR_PUSH(out->partitions, entry);
    arena_destroy(&memory);
    return ok || error_context(err, "partition \"%s\"", entry.name);
}

static void pack_changes(buffer *out, const catalog *source, uint64_t since, extent wanted)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "cluster_id"), source->cluster_id);
    pack_uint(map_key(&map, "version"), source->version);
    pack_uint(map_key(&map, "next_id"), source->next_id);
    pack_users(&map, &source->users);
    pack_array(map_key(&map, "members"), source->members.count);
    VECTOR_EACH (agent, source->members)
        pack_member(out, agent);
    pack_array(map_key(&map, "partitions"), source->partitions.count);
    VECTOR_EACH (entry, source->partitions)
        pack_partition(out, entry);

    /* Each entry is a definition, or only the id of one that has not changed. */
    pack_array(map_key(&map, "relations"), source->relations.count);
    VECTOR_EACH (entry, source->relations) {
        if (since == 0 || (*entry)->version > since)
            pack_definition(out, *entry, relation_is_system(*entry) ? WITHOUT_COLUMNS : wanted);
        else
            pack_uint(out, (*entry)->id);
    }
}

void pack_catalog(buffer *out, const catalog *source, uint64_t since)
{
    pack_changes(out, source, since, WITH_COLUMNS);
}

void pack_catalog_with_secrets(buffer *out, const catalog *source, uint64_t since)
{
    pack_changes(out, source, since, WITH_SECRET);
}

/* `out` starts with this release's system relations, which those without columns are modelled on.
 */
static bool unpack_entry(const msgpack_object *entry, const catalog *base, catalog *out, error *err)
{
    bool is_unchanged = entry->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    const msgpack_object *number = is_unchanged ? entry : map_find(entry, "id");
    if (!number || number->type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return error_set(err, SQLSTATE_PROTOCOL, "a relation has no id");
    uint64_t id = number->via.u64;
    const relation *model = catalog_find_id(out, id < TOPIC_FIRST_FREE ? id : TOPIC_REJECTED);
    if (!model)
        return true; /* a later release's system relation */

    relation *definition;
    if (is_unchanged) {
        const relation *known = catalog_find_id(base, id);
        if (!known)
            return error_set(err, SQLSTATE_PROTOCOL,
                             "relation %" PRIu64 " is not in version %" PRIu64
                             ", to which the changes were applied",
                             id, base->version);
        definition = relation_retain(known);
    } else if (id >= TOPIC_FIRST_FREE && map_find(entry, "columns")) {
        definition = unpack_relation(entry, err);
    } else {
        definition = unpack_definition(entry, relation_copy(model), false, err);
    }
    if (definition)
        catalog_put(out, definition);
    return definition != NULL;
}

catalog *unpack_catalog(const msgpack_object *object, const catalog *base, error *err)
{
    catalog *out = catalog_new();
    map_reader map = map_read(object, NULL, err);
    out->cluster_id = map_uint(&map, "cluster_id");
    out->version = map_uint(&map, "version");
    out->next_id = map_uint(&map, "next_id");
    msgpack_object_array members = map_array(&map, "members");
    msgpack_object_array partitions = map_array(&map, "partitions");
    msgpack_object_array relations = map_array(&map, "relations");

    bool ok = !map.failed && unpack_users(object, &out->users, err);
    for (uint32_t i = 0; ok && i < members.size; i++) {
        member agent;
        ok = unpack_member(&members.ptr[i], &agent, err);
        VECTOR_PUSH(out->members, agent);
    }
    for (uint32_t i = 0; ok && i < partitions.size; i++)
        ok = unpack_partition(&partitions.ptr[i], out, err);
    catalog_locate_partitions(out);
    for (uint32_t i = 0; ok && i < relations.size; i++)
        ok = unpack_entry(&relations.ptr[i], base, out, err);
    if (!ok) {
        error_prepend(err, "catalog");
        catalog_destroy(&out);
    }
    return out;
}
