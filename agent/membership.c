#include "agent/membership.h"

#include "topics/directory.h"

#define CONNECT_US (2 * SECOND_US)
#define REPLY_US (10 * SECOND_US)
#define RETRY_US (50 * MILLISECOND_US)

struct membership {
    partition *home;
    member me;
    channel *broker;
    bool is_asking, has_joined, is_refused;
    bool has_lost_broker; /* and has said so */
    int64_t ask_at_us;
    error refusal;
};

membership *membership_new(partition *home, const member *me, channel *broker)
{
    membership *self = NEW(membership);
    self->home = home;
    self->me = *me;
    self->broker = broker;
    home->broker_contact = BROKER_ASKED;
    return self;
}

void membership_destroy(membership **self)
{
    channel_cancel((*self)->broker, *self);
    free(*self);
    *self = NULL;
}

static void on_failure(membership *self, const error *cause)
{
    partition *home = self->home;
    home->broker_contact = BROKER_LOST;
    if (error_is(cause, SQLSTATE_WRONG_STATE)) {
        self->is_refused = true;
        self->refusal = *cause;
        return;
    }
    self->ask_at_us = clock_steady_us(home->host->clock) + RETRY_US;
    /* A broken call may be only a restart; the next one tells. */
    if (!self->has_lost_broker && !error_is(cause, SQLSTATE_OUTCOME_UNKNOWN)) {
        self->has_lost_broker = true;
        platform_report(home->host, home->name, "waiting for the broker: %s", cause->message);
    }
}

static void on_join_reply(void *context, const reply *answer)
{
    membership *self = context;
    partition *home = self->home;
    const msgpack_object *changes = answer->map ? map_find(answer->map, "catalog") : NULL;
    error err;
    self->is_asking = false;
    if (answer->failure) {
        on_failure(self, answer->failure);
    } else if (changes && !home->has_stopped && !partition_change_catalog(home, changes, &err)) {
        on_failure(self, &err);
    } else {
        if (self->has_lost_broker)
            platform_report(home->host, home->name, "the broker is back");
        self->has_lost_broker = false;
        self->has_joined = true;
        home->broker_contact = BROKER_HEARD;
    }
}

int64_t membership_step(membership *self)
{
    const partition *home = self->home;
    /* A stopped agent falls silent, so that DDL does not wait for it. */
    if (self->is_asking || self->is_refused || home->has_stopped)
        return DEADLINE_NEVER;
    if (clock_steady_us(home->host->clock) < self->ask_at_us)
        return self->ask_at_us;

    buffer question = {0};
    map_writer fields = request_begin(&question, "join");
    pack_member(map_key(&fields, "member"), &self->me);
    pack_uint(map_key(&fields, "cluster_id"), home->catalog->cluster_id);
    pack_uint(map_key(&fields, "version"), home->catalog->version);
    pack_bool(map_key(&fields, "wait"), self->has_joined);
    channel_call(self->broker, buffer_slice(&question), (call_timeouts){CONNECT_US, REPLY_US},
                 on_join_reply, self);
    buffer_free(&question);
    self->is_asking = true;
    return DEADLINE_NOW;
}

bool membership_has_joined(const membership *self)
{
    return self->has_joined;
}

const error *membership_refusal(const membership *self)
{
    return self->is_refused ? &self->refusal : NULL;
}
