#include "agent/gateway/publication.h"

#include <inttypes.h>

#include "base/sharding.h"
#include "topics/parcel.h"

#define MAX_PRODUCER_BYTES 255
/* How much larger than a frame may be its rows may be, once they are unpacked. */
#define MAX_EXPANSION 8

const schema *publication_schema(const request *asked, const relation *target)
{
    const catalog *known = asked->door->home->catalog;
    return &(target->options.history ? catalog_find_id(known, target->id + 1) : target)->schema;
}

static bool is_table(const relation *target)
{
    return target->kind == RELATION_CTABLE;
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

static bool read_maps(request *asked, const relation *target, event_group *group)
{
    const schema *fields = publication_schema(asked, target);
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
        unpack_events(events, fields, is_table(target), clock_wall_us(asked->door->host->clock),
                      asked->memory, &group->unreadable);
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

static bool check_signs(const relation *target, const batch *rows, error *err)
{
    for (uint32_t row = 0; rows->signs && row < rows->rows; row++)
        if (rows->signs[row] != SIGN_INSERT &&
            (!is_table(target) || rows->signs[row] != SIGN_DELETE))
            return error_set(err, SQLSTATE_PROTOCOL, "%s takes only %s", target->name,
                             is_table(target) ? "upserts and deletes" : "inserts");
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

static bool read_frame(request *asked, const relation *target, event_group *group)
{
    const size_t max_bytes = MAX_EXPANSION * (size_t)asked->door->limits->max_frame_bytes;
    const slice bytes = map_bytes(&asked->fields, "batch");
    frame *sent = ARENA_NEW(asked->memory, frame);
    if (asked->fields.failed || !frame_open(bytes, sent, &asked->err))
        return false;
    group->rows = frame_decode(sent, publication_schema(asked, target), FRAME_FOREIGN, max_bytes,
                               asked->memory, &asked->err);
    if (!group->rows || !check_signs(target, group->rows, &asked->err))
        return false;
    if (!is_table(target) && is_reusable(sent, group->rows, max_bytes, asked->memory))
        group->encoded = sent;
    return read_unreadable(asked, group);
}

static bool read_span(request *asked, const relation *target, event_group *group)
{
    map_reader *fields = &asked->fields;
    const uint64_t span = map_uint(fields, "span");
    const uint64_t events = group->rows->rows + group->unreadable.count;
    const slice own = events > 0 ? map_bytes(fields, "own") : (slice){0};
    if (fields->failed)
        return false;
    group->span = (uint32_t)span;
    group->own = events > 0 ? (const uint8_t *)own.data : NULL;
    if (!relation_is_shard(target) || span > UINT32_MAX ||
        (events > 0 &&
         (own.size != (span + 7) / 8 || own_count(group->own, group->span) != events)))
        return error_set(&asked->err, SQLSTATE_PROTOCOL,
                         "\"span\" is for a shard, and \"own\" must have a bit for each of its "
                         "numbers, of which one is set for each event");
    return true;
}

bool publication_read(request *asked, const relation *target, publication *events)
{
    map_reader *fields = &asked->fields;
    const bool has_frame = map_has(fields, "batch");
    event_group *group = ARENA_NEW(asked->memory, event_group);
    *events = (publication){.is_one_batch = !has_frame || map_flag(fields, "together"),
                            .groups = group,
                            .group_count = 1};
    return read_numbering(asked, events) &&
           (has_frame ? read_frame : read_maps)(asked, target, group) &&
           (!map_has(fields, "span") || read_span(asked, target, group));
}

rejection_list publication_own_rejections(const request *asked, const publication *events)
{
    return map_has(&asked->fields, "batch") ? (rejection_list){0} : events->groups->unreadable;
}

bool publication_check_plain(request *asked, const publication *events)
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

void publication_answer(request *asked, const publication_result *result, rejection_list unreadable)
{
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "accepted"), result->accepted);
    pack_array(map_key(&answer, "rejected"), unreadable.count + result->invalid.count);
    for (size_t a = 0, b = 0; a < unreadable.count || b < result->invalid.count;) {
        const bool takes_a =
            b == result->invalid.count ||
            (a < unreadable.count && unreadable.items[a].index < result->invalid.items[b].index);
        const rejection *next = takes_a ? &unreadable.items[a++] : &result->invalid.items[b++];
        map_writer fields = map_begin(answer.out);
        pack_uint(map_key(&fields, "index"), next->index);
        pack_string(map_key(&fields, "reason"), next->reason);
    }
    pack_uint(map_key(&answer, "duplicates"), result->duplicates);
    pack_time(map_key(&answer, "commit_time"), result->commit_time_us);
    pack_uint(map_key(&answer, "behind"), result->behind);
    pack_uint(map_key(&answer, "overwritten"), result->overwritten);
}
