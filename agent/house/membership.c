#include "agent/house/membership.h"

#include "topics/channel.h"
#include "topics/directory.h"

#define CONNECT_US (2 * SECOND_US)
#define REPLY_US (10 * SECOND_US)
#define RETRY_US (50 * MILLISECOND_US)

struct membership {
    holdings *store;
    member me;
    channel *broker;
    broker_contact contact;
    bool is_asking, has_joined, is_refused;
    bool has_lost_broker; /* and has said so */
    bool cannot_store;    /* the last catalog that came */
    uint64_t told_taken;
    int64_t ask_at_us;
    error refusal;
};

membership *membership_new(holdings *store, const member *me, const char *broker_url, error *err)
{
    channel *broker = channel_to_broker(store->host, broker_url, err);
    if (!broker)
        return NULL;
    membership *self = NEW(membership);
    *self = (membership){.store = store, .me = *me, .broker = broker, .contact = BROKER_ASKED};
    return self;
}

void membership_destroy(membership **self)
{
    if (*self)
        channel_destroy(&(*self)->broker);
    free(*self);
    *self = NULL;
}

static void on_failure(membership *self, const error *cause)
{
    const platform *host = self->store->host;
    self->contact = BROKER_LOST;
    if (error_is(cause, SQLSTATE_WRONG_STATE) || error_is(cause, SQLSTATE_NO_OBJECT)) {
        self->is_refused = true;
        self->refusal = *cause;
        return;
    }
    self->ask_at_us = clock_steady_us(host->clock) + RETRY_US;
    /* A broken call may be only a restart; the next one tells. */
    if (!self->has_lost_broker && !error_is(cause, SQLSTATE_OUTCOME_UNKNOWN)) {
        self->has_lost_broker = true;
        platform_report(host, self->me.name, "waiting for the broker: %s", cause->message);
    }
}

static void on_join_reply(void *context, const reply *answer)
{
    membership *self = context;
    const msgpack_object *changes = answer->map ? map_find(answer->map, "catalog") : NULL;
    error err;
    self->is_asking = false;
    if (answer->failure) {
        on_failure(self, answer->failure);
    } else if (changes && !holdings_adopt(self->store, changes, &err)) {
        self->cannot_store = true;
        on_failure(self, &err);
    } else {
        if (self->has_lost_broker)
            platform_report(self->store->host, self->me.name, "the broker is back");
        self->has_lost_broker = self->cannot_store = false;
        self->has_joined = true;
        self->contact = BROKER_HEARD;
    }
}

int64_t membership_receive(membership *self)
{
    return channel_step(self->broker);
}

int64_t membership_ask(membership *self, uint64_t taken,
                       void (*add_fields)(void *context, map_writer *join), void *context)
{
    const catalog *known = self->store->catalog;
    /* DDL waits for this news, so it does not wait for the open join's reply. */
    const bool has_news = self->contact == BROKER_HEARD && taken > self->told_taken;
    if (self->is_refused || (self->is_asking && !has_news))
        return DEADLINE_NEVER;
    if (clock_steady_us(self->store->host->clock) < self->ask_at_us)
        return self->ask_at_us;

    buffer question = {0};
    map_writer fields = request_begin(&question, "join");
    pack_member(map_key(&fields, "member"), &self->me);
    pack_uint(map_key(&fields, "cluster_id"), known->cluster_id);
    pack_uint(map_key(&fields, "version"), known->version);
    pack_uint(map_key(&fields, "taken"), self->told_taken = taken);
    pack_bool(map_key(&fields, "wait"), self->has_joined);
    if (self->cannot_store)
        pack_bool(map_key(&fields, "cannot_store"), true);
    add_fields(context, &fields);
    channel_cancel(self->broker, self);
    channel_call(self->broker, buffer_slice(&question), (call_timeouts){CONNECT_US, REPLY_US},
                 on_join_reply, self);
    buffer_free(&question);
    self->is_asking = true;
    return DEADLINE_NOW;
}

broker_contact membership_contact(const membership *self)
{
    return self->contact;
}

bool membership_has_joined(const membership *self)
{
    return self->has_joined;
}

const error *membership_refusal(const membership *self)
{
    return self->is_refused ? &self->refusal : NULL;
}
