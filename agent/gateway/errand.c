#include "agent/gateway/errand.h"

#define CONNECT_US (2 * SECOND_US)

typedef struct {
    errand base;
    peers *cluster;
} sent_errand;

static const error *as_unavailable(const error *cause, arena *memory)
{
    error *result = ARENA_NEW(memory, error);
    error_fill(result, SQLSTATE_UNAVAILABLE, "%s", cause->message);
    return result;
}

static void on_reply(void *context, const reply *answer)
{
    errand *self = context;
    error *failure = answer->failure ? arena_copy(self->memory, answer->failure, sizeof(error))
                                     : ARENA_NEW(self->memory, error);
    if (!answer->failure) {
        const slice kept = {arena_copy(self->memory, answer->bytes.data, answer->bytes.size),
                            answer->bytes.size};
        self->reply = message_parse_reply(kept, self->memory, failure);
    } else if (error_is(failure, SQLSTATE_CONNECTION)) {
        /* The client's own connection is sound. */
        error_fill(failure, SQLSTATE_UNAVAILABLE, "%s", answer->failure->message);
    }
    self->failure = self->reply ? NULL : failure;
    self->is_waiting = false;
}

static void cancel(void *resource)
{
    sent_errand *self = resource;
    if (self->base.is_waiting)
        peers_cancel(self->cluster, self);
}

errand *errand_send(request *asked, const char *partition_name, slice body)
{
    sent_errand *self = ARENA_NEW(asked->memory, sent_errand);
    *self = (sent_errand){{.memory = asked->memory, .is_waiting = true}, asked->door->cluster};
    arena_on_release(asked->memory, cancel, self);
    error err;
    if (!peers_call(self->cluster, partition_name, body, (call_timeouts){CONNECT_US, 0}, on_reply,
                    self, &err)) {
        on_reply(self, &(reply){.failure = &err});
        asked->deadline_us = DEADLINE_NOW;
    }
    return &self->base;
}

map_writer errand_begin(buffer *out)
{
    map_writer fields = request_begin(out, "exec");
    pack_bool(map_key(&fields, "forwarded"), true);
    return fields;
}

errand *errand_pass_on(request *asked, const char *partition_name, map_writer *begun)
{
    static const char *const of_statement[] = {"sql",  "params",  "types",
                                               "zone", "session", "inner"};
    for (size_t at = 0; at < COUNT_OF(of_statement); at++) {
        const msgpack_object *given = map_find(asked->fields.map, of_statement[at]);
        if (given)
            pack_object(map_key(begun, of_statement[at]), given);
    }
    pack_uint(map_key(begun, "user"), asked->user_id);
    errand *self = errand_send(asked, partition_name, buffer_slice(begun->out));
    buffer_free(begun->out);
    return self;
}

const error *errand_failure_without_effect(const errand *self)
{
    return self->failure && error_is(self->failure, SQLSTATE_OUTCOME_UNKNOWN)
               ? as_unavailable(self->failure, self->memory)
               : self->failure;
}
