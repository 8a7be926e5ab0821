/* What the parts of libweir share: errors, waiting, and requests that block. */
#pragma once

#include <stdatomic.h>

#include "base/catalog.h"
#include "client/batches.h"
#include "topics/channel.h"

#define MAX_URLS 32

typedef struct {
    char *items[MAX_URLS];
    size_t count;
} url_list;

struct weir_client {
    platform host;
    url_list urls;             /* never changes, so any thread may read it */
    keyring keys;              /* the same */
    channel *agents[MAX_URLS]; /* one for each URL */
    size_t current;
    VECTOR(channel *) owners; /* those that were asked directly */
    int64_t give_up_us;
    int64_t system_time_us; /* of the last statement */
    uint64_t transaction;   /* that is open, as far as the agent has said; or 0 */

    int wake_descriptor; /* an eventfd that ends any wait */
    atomic_bool is_interrupted;

    arena *memory; /* of the last request's reply */
    buffer request;
    char *notice;
    weir_raise_handler *on_raise; /* or NULL */
    void *raise_context;
};

/* This thread's error, to be filled. */
error *last_error(void);
/* What a call returns after failing with that error. */
weir_status last_error_status(void);

/* A span in microseconds; DEADLINE_NEVER for WEIR_FOREVER. */
int64_t span_from_ms(int64_t span_ms);
int64_t deadline_in(int64_t span_us);
int64_t steady_now_us(void);

/* A net for one thread, whose waits end when the eventfd is raised. */
platform platform_waking_on(const weir_client *client, int descriptor);
void descriptor_raise(int descriptor);
void descriptor_clear(int descriptor);

/* Uses up an interrupt, if there is one, and sets the error. */
bool session_take_interrupt(weir_client *self);
/* Waits on the net or, if that is NULL, only to be woken. False if interrupted. */
bool session_wait(weir_client *self, net *network, int64_t deadline_us);
/* Steps the client's channels and, unless one had an answer, waits. False if interrupted. */
bool session_advance(weir_client *self, int64_t deadline_us);

/* A reply that is kept after its handler has run. */
typedef struct {
    arena *memory; /* reset for each reply */
    bool is_done;
    bool is_from_agent; /* as opposed to a failure of the connection */
    const msgpack_object *map;
    error failure;
    const msgpack_object *transaction; /* that field, which a failure may have too; or NULL */
} kept_reply;

reply_handler keep_reply;

typedef enum {
    SEND_ONCE,        /* tried again only if it never left */
    SEND_TILL_HEARD,  /* also if the connection broke */
    SEND_TILL_SERVED, /* also if the agent says to come back */
} resend_policy;

/* Starts a request in the client's buffer. */
map_writer session_begin(weir_client *self, const char *op);
/* The same for `open` and `exec`. */
bool session_begin_statement(weir_client *self, const char *op, const char *sql,
                             const char *const *params, size_t param_count, map_writer *map);
/* Both send that request, and give a reply that is valid until the next. The first asks whichever
 * agent can be reached, which is then the current one. */
const msgpack_object *session_ask(weir_client *self, resend_policy policy);
const msgpack_object *session_ask_once(weir_client *self, channel *agent, slice request,
                                       call_timeouts timeouts, bool *is_from_agent);
/* Hands a statement's `notices` to the client's handler. */
void session_tell_raised(const weir_client *self, const msgpack_object *answer);
/* Sleeps before another attempt. False if interrupted or if the deadline has passed. */
bool session_pause(weir_client *self, int64_t *backoff_us, int64_t deadline_us);
