/* describe, read, bookmark and hold: what subscribers and other agents ask about a topic. */
#include <inttypes.h>

#include "agent/gateway/handlers.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/reads.h"
#include "base/sharding.h"
#include "topics/directory.h"

#define MAX_READ_BYTES (8 << 20)
#define MAX_BOOKMARK_BYTES 255

/* The agent that runs a partition, with the endpoints at which it does. */
static void pack_owner(buffer *out, const catalog *relations, const char *name)
{
    const partition_entry *entry = catalog_find_partition(relations, name);
    member owner =
        *catalog_find_member(relations, entry ? entry->agent : name + strlen(LOBBY_MARK));
    if (entry) {
        owner.tcp = entry->tcp;
        owner.ipc = entry->ipc;
    }
    pack_member(out, &owner);
}

static void pack_place(map_writer *out, const partition *home, const relation *placed)
{
    const bool is_local = partition_owns(home, placed);
    pack_owner(map_key(out, "owner"), home->catalog, is_local ? home->name : placed->partition);
    pack_bool(map_key(out, "local"), is_local);
}

static bool check_not_lost(const catalog *cluster, const relation *whole, error *err)
{
    for (uint32_t number = 0; number < MAX(whole->sharding.count, 1); number++) {
        const relation *part =
            relation_is_sharded(whole) ? catalog_shard(cluster, whole, number) : whole;
        const partition_entry *entry =
            part->partition ? catalog_find_partition(cluster, part->partition) : NULL;
        if (entry && !partition_check_not_lost(cluster, entry, err))
            return false;
    }
    return true;
}

bool handle_describe(request *asked)
{
    const partition *home = asked->door->home;
    const relation *named = request_relation(asked);
    if (!named)
        return false;
    const relation *followed = catalog_followed(home->catalog, named);
    if (!check_not_lost(home->catalog, followed, &asked->err))
        return false;
    map_writer answer = request_reply(asked);
    pack_relation(map_key(&answer, "relation"), followed);
    pack_uint(map_key(&answer, "version"), home->catalog->version);
    if (!relation_is_sharded(followed)) {
        pack_place(&answer, home, named);
        return true;
    }
    pack_array(map_key(&answer, "shards"), followed->sharding.count);
    for (uint32_t number = 0; number < followed->sharding.count; number++) {
        const relation *shard = catalog_shard(home->catalog, followed, number);
        map_writer place = map_begin(answer.out);
        pack_uint(map_key(&place, "topic_id"), shard->id);
        pack_place(&place, home, shard);
    }
    return true;
}

static topic_position read_position(map_reader *fields)
{
    const uint64_t epoch = map_uint(fields, "epoch");
    return (topic_position){(uint32_t)MIN(epoch, UINT32_MAX), map_uint(fields, "seq")};
}

static bool parse_start(request *asked, topic_start *start)
{
    const msgpack_object *from = map_find(asked->fields.map, "from");
    if (from && from->type == MSGPACK_OBJECT_STR) {
        const slice word = {from->via.str.ptr, from->via.str.size};
        start->kind = slice_is(word, "start") ? FROM_START : FROM_NOW;
        if (slice_is(word, "start") || slice_is(word, "now"))
            return true;
    }
    if (!from || from->type != MSGPACK_OBJECT_MAP)
        return error_set(&asked->err, SQLSTATE_PROTOCOL,
                         "\"from\" must be \"start\", \"now\", {epoch, seq}, {time} or {view}");
    map_reader fields = map_read(from, asked->memory, &asked->err);
    if (map_has(&fields, "time"))
        *start = (topic_start){.kind = FROM_TIME, .time_us = map_time(&fields, "time")};
    else if (map_has(&fields, "view"))
        *start = (topic_start){.kind = FROM_VIEW, .view_id = map_uint(&fields, "view")};
    else
        *start = (topic_start){.kind = FROM_POSITION, .position = read_position(&fields)};
    return !fields.failed;
}

static void answer_read(request *asked, const topic *source, const read_start *start, slice frames,
                        size_t count)
{
    buffer head = {0};
    read_head(asked->door->home, source, &head);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "epoch"), start->position.epoch);
    pack_uint(map_key(&answer, "seq"), start->position.seq);
    pack_bytes(map_key(&answer, "head"), buffer_slice(&head));
    if (start->has_gap) {
        map_writer gap = map_begin(map_key(&answer, "gap"));
        pack_uint(map_key(&gap, "missed"), start->missed_events);
        pack_string(map_key(&gap, "message"), start->gap.message);
    }
    pack_array(map_key(&answer, "batches"), count);
    buffer_append(answer.out, frames.data, frames.size);
    buffer_free(&head);
}

bool handle_read(request *asked)
{
    partition *home = asked->door->home;
    const topic *source = request_owned_topic(asked);
    const int64_t credit = source ? map_int(&asked->fields, "bytes") : 0;
    const uint64_t until = (uint64_t)map_int_or(&asked->fields, "until", INT64_MAX);
    topic_start wanted = {0};
    read_start start;
    if (!source || asked->fields.failed || !parse_start(asked, &wanted) ||
        !read_locate(home, source, wanted, &start, &asked->err))
        return false;

    buffer frames = {0};
    size_t count = 0;
    bool ok = true;
    for (uint64_t seq = start.position.seq;
         seq < MIN(source->head.seq, until) && (int64_t)frames.size < MIN(credit, MAX_READ_BYTES);
         count++) {
        log_record record;
        ok = read_batch(home, source, seq, &record, &asked->err);
        if (!ok)
            break;
        pack_bytes(&frames, record.payload);
        seq = record.seq + record.events;
    }
    if (ok)
        answer_read(asked, source, &start, buffer_slice(&frames), count);
    buffer_free(&frames);
    return ok;
}

bool handle_bookmark(request *asked)
{
    partition *home = asked->door->home;
    const topic *source = request_owned_topic(asked);
    const char *name = source ? map_string(&asked->fields, "name") : NULL;
    if (!source || asked->fields.failed)
        return false;
    if (strlen(name) > MAX_BOOKMARK_BYTES)
        return error_set(&asked->err, SQLSTATE_LIMIT, "a subscriber's name has at most %d bytes",
                         MAX_BOOKMARK_BYTES);
    /* Each user has names of their own, and so cannot move another's subscriber. */
    if (asked->user_id != USER_CLUSTER)
        name = arena_printf(asked->memory, "\x1f%" PRIu64 " %s", asked->user_id, name);

    if (map_has(&asked->fields, "seq")) {
        const topic_start place = {.kind = FROM_POSITION,
                                   .position = read_position(&asked->fields)};
        read_start checked;
        if (asked->fields.failed || !read_locate(home, source, place, &checked, &asked->err))
            return false;
        commit_begin(home, 0);
        note_bookmark(home, source, name, place.position);
        commit_end(home);
    }
    const topic_position *stored = topic_bookmark(source, name);
    map_writer answer = request_reply(asked);
    if (stored) {
        pack_uint(map_key(&answer, "epoch"), stored->epoch);
        pack_uint(map_key(&answer, "seq"), stored->seq);
    }
    return true;
}

/* Holds are not logged. After a crash the older ones of the checkpoint only keep more. */
bool handle_hold(request *asked)
{
    const msgpack_object_array holds = map_array(&asked->fields, "holds");
    for (uint32_t at = 0; at < holds.size; at++) {
        map_reader hold = map_read(&holds.ptr[at], asked->memory, &asked->err);
        const topic *source = partition_topic(asked->door->home, map_uint(&hold, "topic_id"));
        const uint64_t view_id = map_uint(&hold, "view"), seq = map_uint(&hold, "seq");
        if (hold.failed)
            return false;
        dependant *reader = source ? topic_dependant(source, view_id) : NULL;
        if (reader && seq > 0)
            reader->needed_seq = seq;
    }
    if (!asked->fields.failed)
        request_reply(asked);
    return !asked->fields.failed;
}
