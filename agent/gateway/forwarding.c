/* Passes a request on to the partition that can answer it, and withdraws it from there. */
#include "agent/gateway/handlers.h"
#include "agent/gateway/transactions/requests.h"

#define FORWARD_CONNECT_US (2 * SECOND_US)
/* While a partition changes hands. */
#define RESEND_PAUSE_US (20 * MILLISECOND_US)
#define RESEND_PATIENCE_US (10 * SECOND_US)

typedef struct {
    reply_handler *observe;
    const char *agent;
    buffer marked;
    uint64_t epoch;        /* of the partition, when the request came */
    uint64_t sent_epoch;   /* and when it was last sent */
    int64_t resend_at_us;  /* DEADLINE_NEVER while it is on its way */
    int64_t give_up_at_us; /* from then on it is not sent again */
} forwarding;

static void release_forwarding(void *state)
{
    buffer_free(&((forwarding *)state)->marked);
}

static reply_handler on_owner_reply;

static const partition_entry *find_entry(const request *self, const char *partition)
{
    return catalog_find_partition(self->door->home->catalog, partition);
}

static uint64_t epoch_of(const request *self, const char *partition)
{
    const partition_entry *entry = find_entry(self, partition);
    return entry ? entry->epoch : 0;
}

static bool send_to_owner(request *self, forwarding *state)
{
    state->sent_epoch = epoch_of(self, state->agent);
    state->resend_at_us = DEADLINE_NEVER;
    return peers_call(self->door->cluster, state->agent, buffer_slice(&state->marked),
                      (call_timeouts){FORWARD_CONNECT_US, 0}, on_owner_reply, self, &self->err);
}

static bool await_owner(request *self, void *state)
{
    forwarding *sent = state;
    if (sent->resend_at_us == DEADLINE_NEVER)
        return true;
    const int64_t now_us = clock_steady_us(self->door->host->clock);
    /* Not at once: the heir may have yet to hear, and to close a lobby that has the same port. */
    if (epoch_of(self, sent->agent) != sent->sent_epoch)
        sent->resend_at_us = MIN(sent->resend_at_us, now_us + RESEND_PAUSE_US);
    self->deadline_us = sent->resend_at_us;
    if (now_us >= sent->resend_at_us && !send_to_owner(self, sent))
        on_owner_reply(self, &(reply){.failure = &self->err});
    return true;
}

/* Whether it came between two owners, and can go to the next without passing another request. */
static bool may_resend(const request *self, const forwarding *state, const error *failure)
{
    const gateway *door = self->door;
    const partition_entry *entry = find_entry(self, state->agent);
    if (!failure || !error_is(failure, SQLSTATE_CONNECTION) || !entry ||
        (!entry->moving_to[0] && entry->epoch == state->epoch) ||
        clock_steady_us(door->host->clock) >= state->give_up_at_us)
        return false;
    VECTOR_EACH (each, door->deferred)
        if (*each && *each != self && (*each)->is_forwarding &&
            slice_equal((*each)->peer, self->peer))
            return false;
    return true;
}

static void on_owner_reply(void *context, const reply *answer)
{
    request *self = context;
    forwarding *state = self->state;
    if (may_resend(self, state, answer->failure)) {
        /* Asking an owner that is on its way out could end without an answer. */
        const bool is_leaving = partition_is_leaving(find_entry(self, state->agent));
        state->resend_at_us =
            clock_steady_us(self->door->host->clock) + (is_leaving ? HANDOVER_US : RESEND_PAUSE_US);
        return;
    }
    if (state->observe)
        state->observe(self, answer);
    if (self->is_answered)
        return;
    if (answer->failure && error_is(answer->failure, SQLSTATE_CONNECTION)) {
        /* The client's own connection is sound, and the request has had no effect. */
        error_fill(&self->err, SQLSTATE_UNAVAILABLE, "%s", answer->failure->message);
        request_fail(self, &self->err);
    } else if (answer->failure) {
        request_fail(self, answer->failure);
    } else {
        request_relay(self, answer->bytes);
    }
}

bool request_forward(request *self, const char *agent, reply_handler *observe)
{
    forwarding *state = ARENA_NEW(self->memory, forwarding);
    *state = (forwarding){.observe = observe,
                          .agent = arena_strdup(self->memory, agent),
                          .epoch = epoch_of(self, agent),
                          .give_up_at_us =
                              clock_steady_us(self->door->host->clock) + RESEND_PATIENCE_US};
    if (!request_defer(self, await_owner, release_forwarding, state))
        return false;

    buffer *marked = &state->marked;
    const msgpack_object_map *fields = &self->fields.map->via.map;
    const bool has_branch = transaction_has_branches(self);
    self->is_forwarding = true;
    self->ticket = clock_random(self->door->host->clock) >> 1 | 1;
    pack_map(marked, fields->size + 3 + has_branch);
    pack_string(marked, "user");
    pack_uint(marked, self->user_id);
    if (has_branch) {
        pack_string(marked, "branch");
        transaction_pack_branch(self, agent, marked);
    }
    pack_string(marked, "forwarded");
    pack_bool(marked, true);
    pack_string(marked, "ticket");
    pack_uint(marked, self->ticket);
    for (uint32_t at = 0; at < fields->size; at++) {
        pack_object(marked, &fields->ptr[at].key);
        pack_object(marked, &fields->ptr[at].val);
    }
    return send_to_owner(self, state);
}

void request_withdraw(request *self)
{
    gateway *door = self->door;
    if (self->is_answered || self->has_taken_effect)
        return;
    if (self->step != await_owner) {
        error_fill(&self->err, SQLSTATE_CANCELED, "the request was withdrawn");
        request_fail(self, &self->err);
        door->late_deadline_us = DEADLINE_NOW;
        return;
    }
    forwarding *state = self->state;
    state->give_up_at_us = DEADLINE_NOW;
    if (state->resend_at_us != DEADLINE_NEVER) {
        error_fill(&self->err, SQLSTATE_CANCELED, "the request was withdrawn");
        on_owner_reply(self, &(reply){.failure = &self->err});
        door->late_deadline_us = DEADLINE_NOW;
        return;
    }
    buffer body = {0};
    map_writer fields = request_begin(&body, "withdraw");
    pack_uint(map_key(&fields, "ticket"), self->ticket);
    error ignored; /* if the agent is out of reach, the request fails for that */
    peers_call(door->cluster, state->agent, buffer_slice(&body),
               (call_timeouts){FORWARD_CONNECT_US, FORWARD_CONNECT_US}, NULL, door, &ignored);
    buffer_free(&body);
}

bool handle_withdraw(request *asked)
{
    const uint64_t ticket = map_uint(&asked->fields, "ticket");
    if (asked->fields.failed)
        return false;
    VECTOR_EACH (each, asked->door->deferred)
        if (*each && ticket && (*each)->ticket == ticket && !(*each)->is_forwarding)
            request_withdraw(*each);
    request_reply(asked);
    return true;
}
