/* mirror_open and mirror. */
#include "agent/gateway/mirror_requests.h"

#include <inttypes.h>

#include "agent/gateway/handlers.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/source_commit.h"

/* A commit that must wait is tried again this often. In the end it fails, so that the source shows
 * why it is stuck. Nothing is lost by that: it starts again from its last position. */
#define RETRY_US (20 * MILLISECOND_US)
#define PATIENCE_US (5 * SECOND_US)

struct mirror_session {
    uint64_t source_id;
    uint64_t token; /* 0 once its writer has failed */
    uint64_t parts_seen, parts_done;
    spool steps;
    arena *memory;
};

static mirror_session *find_session(const gateway *door, uint64_t source_id)
{
    VECTOR_EACH (each, door->mirror_sessions)
        if ((*each)->source_id == source_id)
            return *each;
    return NULL;
}

void mirror_sessions_expire(gateway *door, bool is_closing)
{
    for (size_t at = door->mirror_sessions.count; at-- > 0;) {
        mirror_session *session = door->mirror_sessions.items[at];
        if (is_closing || !catalog_find_id(door->home->catalog, session->source_id)) {
            spool_free(&session->steps);
            arena_destroy(&session->memory);
            free(session);
            VECTOR_REMOVE(door->mirror_sessions, at);
        }
    }
    if (is_closing)
        VECTOR_FREE(door->mirror_sessions);
}

static const relation *find_source(request *asked, uint64_t id)
{
    const partition *home = asked->door->home;
    const relation *source = catalog_find_id(home->catalog, id);
    if (id >= home->catalog->next_id)
        error_fill(&asked->err, SQLSTATE_UNAVAILABLE, "agent %s has not heard of source %" PRIu64,
                   home->agent, id);
    else if (!source)
        error_fill(&asked->err, SQLSTATE_NO_RELATION, "the source has been dropped");
    else if (source->kind != RELATION_SOURCE)
        error_fill(&asked->err, SQLSTATE_WRONG_KIND, "%s is no source", source->name);
    else if (!partition_owns(home, source))
        error_fill(&asked->err, SQLSTATE_WRONG_AGENT, "the mirrors of %s are on agent %s, not %s",
                   source->name, catalog_agent_of(home->catalog, source), home->agent);
    else
        return source;
    return NULL;
}

static void pack_standings(buffer *out, const partition *home, uint64_t source_id)
{
    size_t count = 0;
    VECTOR_EACH (each, home->topics)
        count += (*each)->definition->source_id == source_id;
    pack_array(out, count);
    VECTOR_EACH (each, home->topics) {
        if ((*each)->definition->source_id != source_id)
            continue;
        map_writer fields = map_begin(out);
        pack_uint(map_key(&fields, "topic_id"), (*each)->definition->id);
        pack_standing(&fields, (*each)->standing);
    }
}

static bool open_session(request *asked, uint64_t source_id)
{
    gateway *door = asked->door;
    if (!find_source(asked, source_id))
        return false;
    mirror_session *session = find_session(door, source_id);
    if (!session) {
        session = NEW(mirror_session);
        session->source_id = source_id;
        session->steps = partition_spool(door->home);
        session->memory = arena_new();
        VECTOR_PUSH(door->mirror_sessions, session);
    }
    /* Random, so that no writer from before a restart is taken for this one. */
    session->token = clock_random(door->host->clock) >> 1 | 1;
    session->parts_seen = session->parts_done = 0;
    spool_clear(&session->steps);

    map_writer answer = request_reply(asked);
    pack_uint(map_key(&answer, "writer"), session->token);
    pack_bytes(map_key(&answer, "position"), source_position(door->home, source_id));
    pack_int(map_key(&answer, "max_bytes"), door->limits->max_frame_bytes);
    pack_standings(map_key(&answer, "mirrors"), door->home, source_id);
    return true;
}

typedef struct {
    uint64_t source_id;
    int64_t give_up_us;
} session_wait;

/* The replication agent may hear of a new source before this agent does. */
static bool step_open(request *asked, void *state)
{
    const session_wait *self = state;
    asked->deadline_us = self->give_up_us;
    return (self->source_id >= asked->door->home->catalog->next_id &&
            clock_steady_us(asked->door->host->clock) < self->give_up_us) ||
           open_session(asked, self->source_id);
}

bool handle_mirror_open(request *asked)
{
    session_wait *self = ARENA_NEW(asked->memory, session_wait);
    self->source_id = map_uint(&asked->fields, "source_id");
    self->give_up_us = clock_steady_us(asked->door->host->clock) + PATIENCE_US;
    return !asked->fields.failed && request_defer(asked, step_open, NULL, self);
}

typedef struct {
    uint64_t source_id, token, number;
    slice steps, position;
    int64_t reached_us;
    bool commits, is_staged;
    int64_t retry_at_us, give_up_us; /* 0 until it has had to wait */
} part;

static mirror_session *session_of(request *asked, const part *self)
{
    const relation *source = find_source(asked, self->source_id);
    mirror_session *session = source ? find_session(asked->door, source->id) : NULL;
    if (session && session->token != 0 && session->token == self->token)
        return session;
    if (source)
        error_fill(
            &asked->err, SQLSTATE_WRONG_STATE,
            "this writer of source %s has failed or been replaced, or agent %s has restarted",
            source->name, asked->door->home->agent);
    return NULL;
}

/* What follows a part that failed must not be taken for the rest of its transaction. */
static bool end_session(mirror_session *session)
{
    session->token = 0;
    spool_clear(&session->steps);
    return false;
}

static void finish_part(request *asked, const part *self, mirror_session *session)
{
    session->parts_done++;
    map_writer answer = request_reply(asked);
    if (self->commits) {
        pack_bytes(map_key(&answer, "position"), self->position);
        spool_clear(&session->steps);
    }
}

static bool try_commit(request *asked, part *self, mirror_session *session)
{
    partition *home = asked->door->home;
    const int64_t now_us = clock_steady_us(home->host->clock);
    asked->deadline_us = self->retry_at_us;
    /* A checkpoint's snapshots would keep the old version of each row that a large one changes. */
    if (now_us < self->retry_at_us ||
        (session->steps.written_bytes > 0 && checkpointer_is_writing(home->checkpoints))) {
        return true;
    }
    const source_outcome outcome =
        source_commit(home, catalog_find_id(home->catalog, self->source_id), &session->steps,
                      self->position, self->reached_us, session->memory, &asked->err);
    if (outcome == SOURCE_COMMITTED) {
        finish_part(asked, self, session);
        return true;
    }
    if (self->give_up_us == 0)
        self->give_up_us = now_us + PATIENCE_US;
    asked->deadline_us = self->retry_at_us = now_us + RETRY_US;
    return (outcome == SOURCE_MUST_WAIT && now_us < self->give_up_us) || end_session(session);
}

static bool step_part(request *asked, void *state)
{
    part *self = state;
    mirror_session *session = session_of(asked, self);
    if (!session)
        return false;
    if (self->number > session->parts_done + 1)
        return true;
    if (!self->is_staged) {
        self->is_staged = true;
        buffer_append(&session->steps.tail, self->steps.data, self->steps.size);
        spool_settle(&session->steps);
        if (!spool_check(&session->steps, &asked->err))
            return end_session(session);
    }
    if (self->commits)
        return try_commit(asked, self, session);
    finish_part(asked, self, session);
    return true;
}

static bool read_part(request *asked, part *self, mirror_session *session)
{
    map_reader *fields = &asked->fields;
    self->number = map_uint(fields, "part");
    if (self->number > session->parts_done + 1)
        request_keep(asked);
    self->steps = map_bytes(fields, "steps");
    self->commits = map_has(fields, "position");
    self->reached_us = map_int_or(fields, "reached", TIME_MAX);
    const slice position = self->commits ? map_bytes(fields, "position") : slice_of("");
    if (fields->failed)
        return false;
    if (position.size > MIRROR_MAX_POSITION_BYTES)
        return error_set(&asked->err, SQLSTATE_LIMIT, "a position has at most %d bytes",
                         MIRROR_MAX_POSITION_BYTES);
    if (self->number != ++session->parts_seen)
        return error_set(&asked->err, SQLSTATE_SEQUENCE,
                         "the writer's next part is %" PRIu64 ", not %" PRIu64, session->parts_seen,
                         self->number);
    self->position =
        (slice){arena_strndup(asked->memory, position.data, position.size), position.size};
    return true;
}

bool handle_mirror(request *asked)
{
    part *self = ARENA_NEW(asked->memory, part);
    self->source_id = map_uint(&asked->fields, "source_id");
    self->token = map_uint(&asked->fields, "writer");
    mirror_session *session = asked->fields.failed ? NULL : session_of(asked, self);
    return session &&
           ((read_part(asked, self, session) && request_defer(asked, step_part, NULL, self)) ||
            end_session(session));
}
