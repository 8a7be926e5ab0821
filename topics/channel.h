/* Requests to one server, any number at a time, each answered through a callback. Nothing is sent
 * twice: the caller knows whether that is safe. */
#pragma once

#include "base/platform.h"
#include "topics/message.h"

typedef struct channel channel;

typedef struct {
    const msgpack_object *map; /* NULL on failure; valid during the callback */
    slice bytes;               /* the reply as it came, if one did */
    /* The server's error; or SQLSTATE_CONNECTION if the request was never sent, or
     * SQLSTATE_BAD_LOGIN if keys are why; or
     * SQLSTATE_OUTCOME_UNKNOWN if the connection broke or the time ran out after it was. */
    const error *failure;
} reply;

/* May make and cancel calls, but not destroy the channel. */
typedef void reply_handler(void *context, const reply *answer);

typedef struct {
    int64_t connect_us; /* how long to wait for a connection */
    int64_t reply_us;   /* how long in all; 0 for as long as the connection lasts */
} call_timeouts;

/* `name` is for messages: "agent a2". */
channel *channel_new(const platform *host, const char *endpoint, const char *name, error *err);
/* To a broker; or, given several URLs with commas, to whichever leads. When another takes the lead,
 * the calls that were sent fail, and those that were not go to the new one. */
channel *channel_to_broker(const platform *host, const char *urls, error *err);
/* Calls no handlers. */
void channel_destroy(channel **self);
const char *channel_endpoint(const channel *self);
bool channel_is_connected(channel *self);
/* Whether no call waits. */
bool channel_is_idle(const channel *self);
net_link channel_link(channel *self);

/* Requests go out in order. The handler, which may be NULL, runs once, from channel_step(). */
void channel_call(channel *self, slice request, call_timeouts timeouts, reply_handler *handle,
                  void *context);
/* Forgets all calls with this context. */
void channel_cancel(channel *self, const void *context);
/* Fails every call as if the connection had broken, and connects to another endpoint. */
bool channel_redirect(channel *self, const char *endpoint, error *err);

/* Sends, receives and times out. Returns its next deadline: DEADLINE_NOW if it ran a handler. */
int64_t channel_step(channel *self);

/* Whether the same request may succeed later, or at the agent that a new look-up names. */
bool failure_is_transient(const error *failure);
/* The pause before the next attempt, given the last one, or 0 after a success. */
int64_t next_backoff_us(int64_t last_us);
