/* snapshot.
 *
 * A query elsewhere that reads several tables of this agent asks for each over a connection of its
 * own, and names the whole set each time. The first request to come opens all the cursors, so that
 * they show one commit, and the others find theirs waiting. */
#include "agent/gateway/census.h"
#include "agent/gateway/cursor.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/mirror_waits.h"
#include "agent/gateway/time_waits.h"
#include "agent/runtime/reads.h"
#include "agent/runtime/timeline.h"

/* A subscriber takes a longer silence for an agent that is down. */
#define LOADING_REPLY_US SECOND_US

typedef struct {
    uint64_t set_id; /* 0 for a table on its own */
    uint32_t place, count;
    uint64_t *topic_ids;
    bool is_for_query;
    int64_t past_us;
    int64_t answer_at_us;
} wanted_snapshots;

static const topic *find_table(request *asked, uint64_t id)
{
    const topic *found = partition_topic(asked->door->home, id);
    if (!found || !found->owned)
        error_fill(&asked->err, SQLSTATE_NO_RELATION, "a table of the snapshot has been dropped");
    else if (!topic_is_table(found))
        error_fill(&asked->err, SQLSTATE_WRONG_KIND, "%s is a stream, and has no snapshot",
                   found->definition->name);
    else
        return found;
    return NULL;
}

static cursor *open_cursor(request *asked, const topic *source)
{
    cursor *opened = cursor_open(asked, arena_new());
    if (!opened)
        return NULL;
    opened->table = relation_retain(source->definition);
    cursor_note_read(opened, opened->table->id);
    opened->fields = &opened->table->schema;
    opened->snapshot = table_scan_new(source);

    buffer head = {0};
    read_head(asked->door->home, source, &head);
    opened->head = (slice){arena_copy(opened->memory, head.data, head.size), head.size};
    buffer_free(&head);
    return opened;
}

/* Returns the one that the request itself is for. */
static cursor *open_cursors(request *asked, const wanted_snapshots *wanted)
{
    cursor **opened = ARENA_ARRAY(asked->memory, cursor *, wanted->count);
    for (uint32_t at = 0; at < wanted->count; at++) {
        opened[at] = open_cursor(asked, find_table(asked, wanted->topic_ids[at]));
        if (!opened[at]) {
            while (at-- > 0)
                cursor_close(opened[at]);
            return NULL;
        }
        opened[at]->set_id = wanted->set_id;
        opened[at]->set_place = at;
    }
    return opened[wanted->place];
}

static cursor *find_waiting_cursor(const gateway *door, const wanted_snapshots *wanted)
{
    if (wanted->set_id == 0)
        return NULL;
    VECTOR_EACH (each, door->cursors)
        if ((*each)->set_id == wanted->set_id && (*each)->set_place == wanted->place)
            return *each;
    return NULL;
}

static bool bound_versions(request *asked, cursor *opened)
{
    const msgpack_object *versions = map_find(asked->fields.map, "versions");
    version_bounds bounds;
    return !versions || !opened->table->timeline_of ||
           (unpack_versions(versions, opened->table, opened->memory, &bounds, &opened->fields,
                            &asked->err) &&
            table_scan_bound(opened->snapshot, bounds, &asked->err));
}

static bool answer_snapshot(request *asked, cursor *opened)
{
    if (!bound_versions(asked, opened)) {
        cursor_close(opened);
        return false;
    }
    opened->set_id = 0;
    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "cursor"), opened->id);
    pack_bytes(map_key(&answer, "head"), opened->head);
    return true;
}

static bool step_snapshot(request *asked, void *state)
{
    const wanted_snapshots *wanted = state;
    cursor *opened = find_waiting_cursor(asked->door, wanted);
    if (opened)
        return answer_snapshot(asked, opened);

    const topic *awaited = NULL;
    for (uint32_t at = 0; at < wanted->count; at++) {
        const topic *table = find_table(asked, wanted->topic_ids[at]);
        if (!table || !mirror_check_readable(asked, table, wanted->is_for_query, &awaited))
            return false;
    }
    clock_source *clock = asked->door->host->clock;
    const bool is_early = timelines_now(asked->door->home) < wanted->past_us;
    if (!awaited && !is_early) {
        opened = open_cursors(asked, wanted);
        return opened && answer_snapshot(asked, opened);
    }
    asked->deadline_us = wanted->answer_at_us;
    if (is_early)
        asked->deadline_us = MIN(asked->deadline_us, clock_deadline_at(clock, wanted->past_us));
    if (clock_steady_us(clock) < wanted->answer_at_us)
        return true;
    if (!awaited)
        return error_set(&asked->err, SQLSTATE_LOADING, "that time is not past yet; ask again");
    return error_set(&asked->err, SQLSTATE_LOADING, "mirror %s is still loading; ask again",
                     awaited->definition->name);
}

static bool read_set(request *asked, const msgpack_object *set, wanted_snapshots *wanted)
{
    const uint64_t own_id = wanted->topic_ids[0];
    map_reader fields = map_read(set, asked->memory, &asked->err);
    wanted->set_id = map_uint(&fields, "id");
    const uint64_t place = map_uint(&fields, "place");
    const msgpack_object_array ids = map_array(&fields, "topic_ids");
    if (fields.failed)
        return false;
    wanted->place = (uint32_t)place;
    wanted->count = ids.size;
    wanted->topic_ids = ARENA_ARRAY(asked->memory, uint64_t, ids.size);
    bool ok = wanted->set_id != 0 && place < ids.size;
    for (uint32_t at = 0; ok && at < ids.size; at++) {
        wanted->topic_ids[at] = ids.ptr[at].via.u64;
        ok = ids.ptr[at].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    }
    return (ok && wanted->topic_ids[place] == own_id) ||
           error_set(&asked->err, SQLSTATE_PROTOCOL,
                     "a \"set\" needs an \"id\", and the request's topic at its \"place\"");
}

static bool begin_snapshot(request *asked)
{
    const topic *source = request_owned_topic(asked);
    if (!source)
        return false;
    wanted_snapshots *wanted = ARENA_NEW(asked->memory, wanted_snapshots);
    wanted->count = 1;
    wanted->topic_ids = arena_copy(asked->memory, &source->definition->id, sizeof(uint64_t));
    wanted->is_for_query = map_flag(&asked->fields, "finite");
    wanted->past_us = map_int_or(&asked->fields, "past", TIME_MIN);
    wanted->answer_at_us = clock_steady_us(asked->door->host->clock) + LOADING_REPLY_US;
    const msgpack_object *set = map_find(asked->fields.map, "set");
    if (asked->fields.failed || (set && !read_set(asked, set, wanted)) ||
        !time_check_near(asked, wanted->past_us))
        return false;
    request_keep(asked);
    return request_defer(asked, step_snapshot, NULL, wanted);
}

bool handle_snapshot(request *asked)
{
    const topic *source = request_owned_topic(asked);
    if (!source)
        return false;
    return source->table && relation_is_system(source->definition)
               ? census_then(asked, begin_snapshot)
               : begin_snapshot(asked);
}
