#include "agent/gateway/request.h"

#include <inttypes.h>

#include "agent/gateway/handlers.h"
#include "agent/gateway/transactions/requests.h"
#include "base/sharding.h"

#define MAX_DEFERRED_REQUESTS 16384

request *request_new(gateway *door, const net_message *message)
{
    arena *memory = door->spare_memory ? door->spare_memory : arena_new();
    door->spare_memory = NULL;
    request *self = ARENA_NEW(memory, request);
    self->door = door;
    self->memory = memory;
    self->label =
        (slice){arena_copy(memory, message->label.data, message->label.size), message->label.size};
    /* Clients can name their own connections, so the key is part of the name. */
    char *peer = arena_alloc(memory, message->peer.size + message->key.size);
    self->peer = (slice){peer, message->peer.size + message->key.size};
    self->key = (slice){peer + message->peer.size, message->key.size};
    if (message->peer.size > 0)
        memcpy(peer, message->peer.data, message->peer.size);
    if (message->key.size > 0)
        memcpy(peer + message->peer.size, message->key.data, message->key.size);
    self->body = message->body;
    return self;
}

void request_destroy(request **self)
{
    request *it = *self;
    gateway *door = it->door;
    arena *memory = it->memory;
    transaction_leave(it, true);
    if (it->step) {
        peers_cancel(door->cluster, it);
        channel_cancel(door->broker, it);
    }
    if (it->release)
        it->release(it->state);
    buffer_free(&it->local_reply);
    if (door->spare_memory) {
        arena_destroy(&memory);
    } else {
        arena_reset(memory);
        door->spare_memory = memory;
    }
    *self = NULL;
}

void request_finish(request **self)
{
    request *it = *self;
    *self = NULL;
    if (it->on_reply) {
        /* The handler may ask again at once, as for the next rows of the same cursor. */
        if (it->release)
            it->release(it->state);
        it->release = NULL;
        reply answer = {.bytes = buffer_slice(&it->local_reply)};
        answer.map = message_parse_reply(answer.bytes, it->memory, &it->err);
        answer.failure = answer.map ? NULL : &it->err;
        it->on_reply(it->context, &answer);
    }
    request_destroy(&it);
}

/* A body's end is known only when the next reply starts, or when all are sent. */
static buffer *start_reply(request *self)
{
    gateway *door = self->door;
    ASSERT(!self->is_answered);
    self->is_answered = true;
    transaction_leave(self, false);
    if (self->on_reply)
        return &self->local_reply;
    VECTOR_PUSH(door->outbox_cuts, door->outbox.size);
    buffer_append(&door->outbox, self->label.data, self->label.size);
    VECTOR_PUSH(door->outbox_cuts, door->outbox.size);
    return &door->outbox;
}

map_writer request_reply(request *self)
{
    map_writer answer = map_begin(start_reply(self));
    if (self->notices.count > 0)
        pack_array(map_key(&answer, "notices"), self->notices.count);
    VECTOR_EACH (each, self->notices) {
        map_writer fields = map_begin(answer.out);
        pack_string(map_key(&fields, "level"), each->level);
        pack_string(map_key(&fields, "code"), each->code);
        pack_string(map_key(&fields, "message"), each->message);
    }
    return answer;
}

void request_relay(request *self, slice packed)
{
    buffer_append(start_reply(self), packed.data, packed.size);
}

void request_fail(request *self, const error *cause)
{
    transaction_leave(self, true);
    pack_error(start_reply(self), cause);
}

bool request_defer(request *self, request_stepper *step, void (*release)(void *state), void *state)
{
    const bool is_new = !self->step;
    if (self->release && self->state != state)
        self->release(self->state);
    self->step = step;
    self->release = release;
    self->state = state;
    self->deadline_us = DEADLINE_NOW;
    if (is_new && self->door->deferred.count >= MAX_DEFERRED_REQUESTS)
        return error_set(&self->err, SQLSTATE_UNAVAILABLE,
                         "agent %s has %d requests waiting already", self->door->home->agent,
                         MAX_DEFERRED_REQUESTS);
    return true;
}

void request_keep(request *self)
{
    self->body.data = arena_copy(self->memory, self->body.data, self->body.size);
    self->fields.map = message_parse(self->body, self->memory, &self->err);
}

static const relation *find_relation(request *self)
{
    const partition *home = self->door->home;
    if (!map_has(&self->fields, "topic_id")) {
        const char *name = map_string(&self->fields, "topic");
        return self->fields.failed ? NULL : catalog_require(home->catalog, name, &self->err);
    }
    const uint64_t id = map_uint(&self->fields, "topic_id");
    const relation *found = catalog_find_id(home->catalog, id);
    if (self->fields.failed || found)
        return found;
    if (id >= home->catalog->next_id)
        error_fill(&self->err, SQLSTATE_UNAVAILABLE, "agent %s has not heard of topic %" PRIu64,
                   home->agent, id);
    else
        error_fill(&self->err, SQLSTATE_NO_RELATION, "the topic has been dropped");
    return NULL;
}

const relation *request_relation(request *self)
{
    const relation *found = find_relation(self);
    if (!found || relation_has_topic(found))
        return found && catalog_check_public(found, &self->err) ? found : NULL;
    if (found->kind != RELATION_PLAIN_VIEW)
        error_fill(&self->err, SQLSTATE_WRONG_KIND, "%s is a %s, not a stream or a CTable",
                   found->name, relation_kind_name(found->kind));
    else
        error_fill(&self->err, SQLSTATE_WRONG_KIND,
                   "%s is a plain view, which has no topic; select from it, or keep its rows with "
                   "CREATE STREAM or CREATE CTABLE",
                   found->name);
    return NULL;
}

topic *request_owned_topic(request *self)
{
    const partition *home = self->door->home;
    const relation *named = request_relation(self);
    if (named && partition_owns(home, named))
        return partition_topic(home, named->id);
    if (named && relation_is_sharded(named))
        error_fill(
            &self->err, SQLSTATE_WRONG_KIND,
            "%s has shards, and this request is for one of them; \"describe\" gives their ids",
            named->name);
    else if (named)
        error_fill(&self->err, SQLSTATE_WRONG_AGENT, "%s is on agent %s, and this is %s",
                   named->name, catalog_agent_of(home->catalog, named), home->agent);
    return NULL;
}
