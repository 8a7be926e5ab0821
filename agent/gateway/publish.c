/* publish and producer. */
#include <inttypes.h>

#include "agent/gateway/handlers.h"
#include "agent/gateway/load_target.h"
#include "agent/gateway/staging.h"
#include "agent/gateway/transactions/requests.h"

#define MAX_PRODUCER_BYTES 255
/* How much larger than a frame may be its rows may be, once they are unpacked. */
#define MAX_EXPANSION 8

/* Rows for a table with history may give their periods. */
static const schema *published_schema(const topic *target)
{
    return &(target->timeline ? target->timeline : target)->definition->schema;
}

static bool read_numbering(request *asked, publication *events)
{
    map_reader *fields = &asked->fields;
    const bool is_numbered = map_has(fields, "seq");
    events->producer = map_string_or(fields, "producer", NULL);
    events->seq = is_numbered ? map_uint(fields, "seq") : 0;
    if (map_has(fields, "digest")) {
        const uint64_t digest = map_uint(fields, "digest");
        events->digest = arena_copy(asked->memory, &digest, sizeof digest);
    }
    if (map_has(fields, "system_time")) {
        const int64_t time_us = map_time(fields, "system_time");
        events->system_time_us = arena_copy(asked->memory, &time_us, sizeof time_us);
    }
    if (fields->failed)
        return false;
    if (is_numbered && (!events->producer || events->seq == 0 || events->seq > INT64_MAX))
        return error_set(&asked->err, SQLSTATE_BAD_PARAMETER,
                         "\"seq\" counts from 1, and needs a \"producer\"");
    if (events->producer && strlen(events->producer) > MAX_PRODUCER_BYTES)
        return error_set(&asked->err, SQLSTATE_LIMIT, "a producer's name has at most %d bytes",
                         MAX_PRODUCER_BYTES);
    return true;
}

static bool read_maps(request *asked, const topic *target, event_group *group)
{
    const schema *fields = published_schema(target);
    const msgpack_object_array events = map_array(&asked->fields, "events");
    const int64_t max_bytes = MAX_EXPANSION * asked->door->limits->max_frame_bytes;
    if (asked->fields.failed)
        return false;
    if ((int64_t)events.size * fields->count * (int64_t)sizeof(string) > max_bytes)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "%" PRIu32 " events of %" PRIu32 " columns are too many for "
                         "max_frame_bytes; send fewer at a time",
                         events.size, fields->count);
    group->rows =
        unpack_events(events, fields, target->table != NULL,
                      clock_wall_us(asked->door->host->clock), asked->memory, &group->unreadable);
    return true;
}

static bool read_unreadable(request *asked, event_group *group)
{
    const msgpack_object_array items = map_array_or_empty(&asked->fields, "rejected");
    for (uint64_t at = 0, least = 0; at < items.size; at++) {
        map_reader fields = map_read(&items.ptr[at], asked->memory, &asked->err);
        const uint64_t index = map_uint(&fields, "index");
        rejection bad = {(uint32_t)index, map_string(&fields, "reason"), NULL};
        bad.raw = map_string_or(&fields, "raw", "");
        if (fields.failed)
            return false;
        if (index < least || index > group->rows->rows + at)
            return error_set(&asked->err, SQLSTATE_PROTOCOL,
                             "the indexes in \"rejected\" must rise, and lie among the events");
        least = index + 1;
        ARENA_PUSH(asked->memory, group->unreadable, bad);
    }
    return !asked->fields.failed;
}

static bool check_signs(const topic *target, const batch *rows, error *err)
{
    for (uint32_t row = 0; rows->signs && row < rows->rows; row++)
        if (rows->signs[row] != SIGN_INSERT && (!target->table || rows->signs[row] != SIGN_DELETE))
            return error_set(err, SQLSTATE_PROTOCOL, "%s takes only %s", target->definition->name,
                             target->table ? "upserts and deletes" : "inserts");
    return true;
}

/* A body can be logged as it came if it holds nothing that was not checked. */
static bool is_reusable(const frame *sent, const batch *rows, size_t max_bytes, arena *memory)
{
    error ignored;
    if (sent->compressed || rows->rows == 0 || rows->signs || rows->behind)
        return false;
    const schema *present = frame_schema(sent, max_bytes, memory, &ignored);
    for (uint32_t at = 0; present && at < present->count; at++)
        if (schema_find_id(rows->schema, present->fields[at].id) < 0)
            return false;
    return present != NULL;
}

static bool read_frame(request *asked, const topic *target, event_group *group)
{
    const size_t max_bytes = MAX_EXPANSION * (size_t)asked->door->limits->max_frame_bytes;
    const slice bytes = map_bytes(&asked->fields, "batch");
    frame *sent = ARENA_NEW(asked->memory, frame);
    if (asked->fields.failed || !frame_open(bytes, sent, &asked->err))
        return false;
    group->rows = frame_decode(sent, published_schema(target), FRAME_FOREIGN, max_bytes,
                               asked->memory, &asked->err);
    if (!group->rows || !check_signs(target, group->rows, &asked->err))
        return false;
    if (!target->table && is_reusable(sent, group->rows, max_bytes, asked->memory))
        group->encoded = sent;
    return read_unreadable(asked, group);
}

/* `unreadable` is what the agent, and not the sender, could not read. */
static bool commit(request *asked, topic *target, const publication *events,
                   rejection_list unreadable)
{
    publication_result result;
    if (!write_publication(asked->door->home, target, events, asked->memory, &result, &asked->err))
        return false;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "accepted"), result.accepted);
    pack_array(map_key(&answer, "rejected"), unreadable.count + result.invalid.count);
    for (size_t a = 0, b = 0; a < unreadable.count || b < result.invalid.count;) {
        const bool takes_a =
            b == result.invalid.count ||
            (a < unreadable.count && unreadable.items[a].index < result.invalid.items[b].index);
        const rejection *next = takes_a ? &unreadable.items[a++] : &result.invalid.items[b++];
        map_writer fields = map_begin(answer.out);
        pack_uint(map_key(&fields, "index"), next->index);
        pack_string(map_key(&fields, "reason"), next->reason);
    }
    pack_uint(map_key(&answer, "duplicates"), result.duplicates);
    pack_time(map_key(&answer, "commit_time"), result.commit_time_us);
    pack_uint(map_key(&answer, "behind"), result.behind);
    pack_uint(map_key(&answer, "overwritten"), result.overwritten);
    return true;
}

static bool stage(request *asked, staged_transaction *open, const topic *target,
                  const publication *part)
{
    const event_group *group = part->groups;
    if (open->schema_version != target->definition->schema_version)
        return error_set(&asked->err, SQLSTATE_WRONG_STATE,
                         "nothing was written, as %s was altered during the transaction",
                         target->definition->name);
    if (part->seq != open->first_seq + open->events)
        return error_set(&asked->err, SQLSTATE_SEQUENCE,
                         "the transaction's next event is %" PRIu64 ", not %" PRIu64,
                         open->first_seq + open->events, part->seq);
    event_group kept = {.rows = batch_copy(group->rows, open->memory)};
    VECTOR_EACH (bad, group->unreadable)
        ARENA_PUSH(open->memory, kept.unreadable,
                   (rejection){bad->index, arena_strdup(open->memory, bad->reason), ""});
    ARENA_PUSH(open->memory, open->groups, kept);
    open->events += group->rows->rows + group->unreadable.count;
    return staging_has_room(asked->door->staging, &asked->err);
}

static bool commit_staged(request *asked, staged_transaction *open, topic *target,
                          publication events)
{
    events.seq = open->first_seq;
    events.is_atomic = events.is_one_batch = true;
    events.groups = open->groups.items;
    events.group_count = open->groups.count;
    VECTOR_EACH (group, open->groups)
        group->rows->schema = published_schema(target);
    return commit(asked, target, &events, (rejection_list){0});
}

static bool continue_transaction(request *asked, staged_transaction *open, topic *target,
                                 const publication *part)
{
    staging *stage_room = asked->door->staging;
    const bool is_last = !map_flag(&asked->fields, "more");
    if (part->seq == 0)
        return error_set(&asked->err, SQLSTATE_BAD_PARAMETER,
                         "a transaction needs a \"producer\" and a \"seq\"");
    /* After any trouble a sender starts again from the first event that is not acknowledged. */
    if (open && part->seq < open->first_seq + open->events) {
        staging_end(stage_room, open);
        open = NULL;
    }
    if (!open)
        open = staging_begin(stage_room, asked, target->definition, part->producer, part->seq);
    const bool ok =
        stage(asked, open, target, part) && (!is_last || commit_staged(asked, open, target, *part));
    if (ok && !is_last) {
        map_writer answer = request_reply(asked);
        pack_bool(map_key(&answer, "staged"), true);
    } else {
        staging_end(stage_room, open);
    }
    return ok;
}

static bool check_plain(request *asked, const publication *events)
{
    const rejection_list *unreadable = &events->groups->unreadable;
    if (events->seq > 0 || events->system_time_us || map_flag(&asked->fields, "more"))
        return error_set(&asked->err, SQLSTATE_UNSUPPORTED,
                         "\"seq\", \"more\" and \"system_time\" do not go with an open transaction "
                         "or with \"insert\"");
    return unreadable->count == 0 ||
           error_set(&asked->err, SQLSTATE_DATA, "event %" PRIu32 ": %s",
                     unreadable->items[0].index, unreadable->items[0].reason);
}

/* As INSERT or UPSERT would: one bad event fails all. */
static bool write_as_statement(request *asked, topic *target, const publication *events)
{
    if (!check_plain(asked, events))
        return false;
    gateway *door = asked->door;
    const write_plan how = {.target = target->definition,
                            .on_conflict =
                                map_flag(&asked->fields, "insert") ? WRITE_FAIL : WRITE_REPLACE};
    transaction *within = transaction_of(asked), *own = NULL;
    if (!within) {
        within = own = transaction_new(door->home, door->cluster, SNAPSHOT_FOR_EACH, 0);
        transaction_start_statement(own, 1);
    }
    batch *rows = events->groups->rows;
    const bool ok = !asked->fields.failed &&
                    transaction_write(within, &how, true, (batch_list){&rows, 1, 1}, asked->memory,
                                      &(write_outcome){0}, &asked->err) &&
                    (!own || transaction_commit_whole(own, &asked->err));
    transaction_destroy(&own);
    if (!ok)
        return false;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "accepted"), rows->rows);
    pack_array(map_key(&answer, "rejected"), 0);
    return true;
}

bool handle_publish(request *asked)
{
    const relation *named = request_relation(asked);
    if (!named || !load_target_check_writable(named, &asked->err) ||
        !transaction_enter_publication(asked, named))
        return false;
    if (!partition_owns(asked->door->home, named) && !map_has(&asked->fields, "topic_id"))
        return request_forward(asked, named->partition, NULL);

    topic *target = request_owned_topic(asked);
    const bool has_frame = map_has(&asked->fields, "batch");
    event_group group = {0};
    publication events = {.is_one_batch = !has_frame, .groups = &group, .group_count = 1};
    if (!target || !read_numbering(asked, &events) ||
        !(has_frame ? read_frame : read_maps)(asked, target, &group))
        return false;
    if (transaction_of(asked) || map_flag(&asked->fields, "insert"))
        return write_as_statement(asked, target, &events);

    staged_transaction *open =
        events.producer ? staging_find(asked->door->staging, asked, named->id, events.producer)
                        : NULL;
    if (open || map_flag(&asked->fields, "more") || map_flag(&asked->fields, "atomic"))
        return continue_transaction(asked, open, target, &events);
    return !asked->fields.failed &&
           commit(asked, target, &events, has_frame ? (rejection_list){0} : group.unreadable);
}

bool handle_producer(request *asked)
{
    const topic *target = request_owned_topic(asked);
    const char *name = target ? map_string(&asked->fields, "producer") : NULL;
    if (!target || asked->fields.failed)
        return false;
    const producer_mark *mark = topic_producer(target, name);
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "seq"), mark ? mark->next_seq : 1);
    if (mark && mark->has_digest)
        pack_uint(map_key(&answer, "digest"), mark->digest);
    return true;
}
