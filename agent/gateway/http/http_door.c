/* libmicrohttpd reads and writes in the same call. So that nothing leaves before the partition's
 * flush, it sends only from each call's outbox, which is filled after one. A connection that has
 * nothing to send is suspended. */
#include "agent/gateway/http/http_door.h"

#include <errno.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "agent/gateway/http/admission.h"
#include "agent/gateway/http/watcher.h"
#include "base/tcp.h"

#define SQLSTATE_TOO_MANY_CONNECTIONS "53300"

/* A route is not run while so much of its reply waits, and is no longer held back. */
#define MAX_UNSENT_BYTES (256 << 10)
/* All bodies together may have this many times max_frame_bytes. */
#define MAX_FULL_BODIES 16
/* No reply can be given in the middle of a chunked body, so so much of a refused one is dropped. */
#define MAX_DROPPED_BYTES (INT64_C(1) << 30)
/* Past max_connections, so many are let in to be told so. */
#define SPARE_CONNECTIONS 32
#define CONNECTION_BYTES (64 << 10)
#define IDLE_SECONDS 60
#define HUNG_UP_SECONDS 1
/* With no connection open, a busy agent looks for one this often and not at every step. */
#define LOOK_US 250
/* In the words of GnuTLS, which libmicrohttpd uses. */
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-DHE-RSA:-MAC-ALL:+AEAD"

typedef struct http_door http_door;

typedef struct {
    http_exchange asked;
    admission admitted;
    http_door *server;
    int socket;
    int64_t dropped_bytes;
    void *state; /* the route's */
    bool has_body, has_started, is_suspended, has_pushed_head;

    buffer outbox;
    size_t sent;
    bool has_all; /* nothing more comes into the outbox */
} call;

struct http_door {
    front_door face;
    arena *memory;
    gateway *door;
    http_guard guard;
    login_cache logins;
    struct MHD_Daemon *daemon;
    watcher *sockets;
    VECTOR(call *) calls;
    int64_t connections, body_bytes, next_look_us;
    bool has_work; /* for the routes, since they last ran */
};

static size_t unsent_bytes(const call *self)
{
    return self->outbox.size - self->sent;
}

static void suspend(call *self)
{
    self->is_suspended = true;
    MHD_suspend_connection(self->asked.connection);
}

static void resume(call *self)
{
    if (self->is_suspended)
        MHD_resume_connection(self->asked.connection);
    self->is_suspended = false;
}

static void end_route(call *self)
{
    if (self->state)
        self->admitted.route->release(self->state);
    self->state = NULL;
    self->server->body_bytes -= (int64_t)self->asked.body.size;
    buffer_free(&self->asked.body);
}

static void fill_outbox(call *self)
{
    buffer *outbox = &self->outbox, *out = &self->asked.out;
    if (self->sent > 0 && out->size > 0) {
        memmove(outbox->data, outbox->data + self->sent, unsent_bytes(self));
        outbox->size -= self->sent;
        self->sent = 0;
    }
    buffer_append(outbox, out->data, out->size);
    out->size = 0;
    self->asked.has_begun = true;
    self->has_all = self->asked.is_complete;
}

static ssize_t give_chunk(void *context, uint64_t offset, char *room, size_t room_bytes)
{
    (void)offset;
    call *self = context;
    const size_t size = MIN(room_bytes, unsent_bytes(self));
    if (size > 0) {
        memcpy(room, self->outbox.data + self->sent, size);
        self->server->has_work |= unsent_bytes(self) >= MAX_UNSENT_BYTES;
        self->sent += size;
        return (ssize_t)size;
    }
    if (self->has_all)
        return self->asked.is_cut ? MHD_CONTENT_READER_END_WITH_ERROR
                                  : MHD_CONTENT_READER_END_OF_STREAM;
    /* The kernel is holding the head for a first chunk, which a push query may not have. */
    if (!self->has_pushed_head)
        setsockopt(self->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    self->has_pushed_head = true;
    suspend(self);
    return 0;
}

static enum MHD_Result respond(call *self)
{
    const admission *admitted = &self->admitted;
    struct MHD_Response *response =
        self->has_all && !self->asked.is_cut
            ? MHD_create_response_from_buffer(self->outbox.size, self->outbox.data,
                                              MHD_RESPMEM_PERSISTENT)
            : MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CONNECTION_BYTES, give_chunk,
                                                self, NULL);
    if (!response)
        return MHD_NO;
    const bool is_preflight = admitted->shared_with && admitted->allowed_method;
    const char *const headers[][2] = {
        {"Content-Type", self->asked.media_type},
        {"X-Content-Type-Options", "nosniff"},
        {"Cache-Control", "no-store"},
        {"Allow", admitted->allowed_method},
        {"Access-Control-Allow-Origin", admitted->shared_with},
        {"Access-Control-Allow-Headers",
         is_preflight ? "Content-Type, Content-Encoding, Authorization" : NULL},
        {"WWW-Authenticate", self->asked.status == MHD_HTTP_UNAUTHORIZED ? LOGIN_CHALLENGE : NULL},
    };
    for (size_t at = 0; at < COUNT_OF(headers); at++)
        if (headers[at][1])
            MHD_add_response_header(response, headers[at][0], headers[at][1]);
    const enum MHD_Result result =
        MHD_queue_response(self->asked.connection, self->asked.status, response);
    MHD_destroy_response(response);
    return result;
}

/* What is said about the request alone need not wait for a flush. */
static enum MHD_Result respond_at_once(call *self)
{
    fill_outbox(self);
    return respond(self);
}

static call *begin_call(http_door *self, struct MHD_Connection *connection, const char *method,
                        const char *path)
{
    arena *memory = arena_new();
    call *it = ARENA_NEW(memory, call);
    it->server = self;
    it->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    it->asked = (http_exchange){self->door, memory, connection, .status = MHD_HTTP_OK,
                                .media_type = MEDIA_JSON};
    VECTOR_PUSH(self->calls, it);
    watcher_follow(self->sockets, it->socket, &it->asked.has_hung_up);
    const int64_t max_connections = self->door->limits->max_connections;
    if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context)
        it->admitted = admit_request(&self->guard, &self->logins, &it->asked, method, path);
    else
        exchange_refuse(&it->asked, MHD_HTTP_SERVICE_UNAVAILABLE, SQLSTATE_TOO_MANY_CONNECTIONS,
                        "there are max_connections (%" PRId64 ") HTTP connections already",
                        max_connections);
    return it;
}

static bool has_room(call *self, size_t bytes)
{
    const int64_t max_bytes = MAX_FULL_BODIES * self->asked.door->limits->max_frame_bytes;
    return admit_body(&self->asked, self->asked.body.size + bytes) &&
           (self->server->body_bytes + (int64_t)bytes <= max_bytes ||
            exchange_refuse(&self->asked, MHD_HTTP_SERVICE_UNAVAILABLE, SQLSTATE_UNAVAILABLE,
                            "the bodies of all open requests are over %d times max_frame_bytes; "
                            "try again later",
                            MAX_FULL_BODIES));
}

static enum MHD_Result take_piece(call *self, slice piece)
{
    if (!self->asked.is_complete && has_room(self, piece.size)) {
        buffer_append(&self->asked.body, piece.data, piece.size);
        self->server->body_bytes += (int64_t)piece.size;
        return MHD_YES;
    }
    end_route(self);
    self->dropped_bytes += (int64_t)piece.size;
    return self->dropped_bytes <= MAX_DROPPED_BYTES ? MHD_YES : MHD_NO;
}

static void set_timeout(const call *self, int64_t seconds)
{
    MHD_set_connection_option(self->asked.connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)seconds);
}

/* Comes for the head, for each piece of the body, at its end, and after a resume. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_bytes, void **place)
{
    (void)version;
    http_door *self = context;
    call *it = *place;
    if (!it) {
        *place = it = begin_call(self, connection, method, path);
        return it->asked.is_complete ? respond_at_once(it) : MHD_YES;
    }
    if (*piece_bytes > 0) {
        const slice taken = {piece, *piece_bytes};
        *piece_bytes = 0;
        return take_piece(it, taken);
    }
    if (it->has_body)
        return respond(it);
    if (it->asked.is_complete)
        return respond_at_once(it);
    it->has_body = self->has_work = true;
    set_timeout(it, self->door->limits->cursor_idle_seconds);
    suspend(it);
    return MHD_YES;
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **place,
                           enum MHD_RequestTerminationCode reason)
{
    (void)connection;
    http_door *self = context;
    call *it = *place;
    if (!it)
        return;
    end_route(it);
    size_t at = 0;
    while (self->calls.items[at] != it)
        at++;
    VECTOR_REMOVE(self->calls, at);
    watcher_forget(self->sockets, it->socket);
    set_timeout(it, IDLE_SECONDS);
    if (!it->admitted.route && reason == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        watcher_drain(self->sockets, it->socket, clock_steady_us(self->door->host->clock));
    buffer_free(&it->asked.out);
    buffer_free(&it->outbox);
    arena *memory = it->asked.memory;
    arena_destroy(&memory);
    *place = NULL;
}

/* A connection's context is NULL if it is one too many. */
static void on_connection(void *context, struct MHD_Connection *connection, void **place,
                          enum MHD_ConnectionNotificationCode change)
{
    (void)connection;
    http_door *self = context;
    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        self->connections -= *place != NULL;
    } else if (self->connections < self->door->limits->max_connections) {
        self->connections++;
        *place = self;
    }
}

/* Returns a deadline. */
static int64_t run_daemon(http_door *self)
{
    MHD_run(self->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (MHD_get_timeout(self->daemon, &wait_ms) == MHD_NO)
        return DEADLINE_NEVER;
    return clock_steady_us(self->door->host->clock) + (int64_t)wait_ms * MILLISECOND_US;
}

static int64_t step_call(call *self)
{
    if (!self->has_body || self->asked.is_complete ||
        self->asked.out.size + unsent_bytes(self) >= MAX_UNSENT_BYTES)
        return DEADLINE_NEVER;
    if (!self->has_started)
        self->state = self->admitted.route->start(&self->asked);
    self->has_started = true;
    return self->state ? self->admitted.route->step(self->state) : DEADLINE_NEVER;
}

static int64_t step(front_door *face)
{
    http_door *self = (http_door *)face;
    const int64_t now_us = clock_steady_us(self->door->host->clock);
    int64_t deadline_us = watcher_step(self->sockets, now_us);
    if (self->connections == 0 && now_us < self->next_look_us)
        return deadline_us;
    self->next_look_us = now_us + LOOK_US;
    /* libmicrohttpd misses a hang-up that comes together with the last bytes. */
    VECTOR_EACH (each, self->calls)
        if ((*each)->asked.has_hung_up && !(*each)->has_body)
            set_timeout(*each, HUNG_UP_SECONDS);
    const int64_t daemon_us = run_daemon(self);
    deadline_us = MIN(deadline_us, daemon_us);
    self->has_work = false;
    error cause;
    const bool is_serving = gateway_check_serving(self->door, &cause);
    for (size_t at = 0; is_serving && at < self->calls.count; at++) {
        const int64_t next_us = step_call(self->calls.items[at]);
        deadline_us = MIN(deadline_us, next_us);
    }
    return deadline_us;
}

/* Whether that gave libmicrohttpd something to do. */
static bool release_reply(call *self)
{
    http_exchange *asked = &self->asked;
    error cause;
    if (!self->has_body || self->has_all)
        return false;
    if (!gateway_check_serving(asked->door, &cause)) {
        asked->out.size = 0;
        exchange_fail(asked, &cause, "");
        if (!asked->has_begun)
            asked->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    if (asked->is_complete)
        end_route(self);
    else if (asked->has_begun ? asked->out.size == 0
                              : !asked->is_streaming && asked->out.size < MAX_UNSENT_BYTES)
        return false;
    fill_outbox(self);
    resume(self);
    return true;
}

static int64_t send_replies(front_door *face)
{
    http_door *self = (http_door *)face;
    bool has_news = false;
    VECTOR_EACH (each, self->calls)
        has_news |= release_reply(*each);
    const int64_t deadline_us = has_news ? run_daemon(self) : DEADLINE_NEVER;
    return self->has_work ? DEADLINE_NOW : deadline_us;
}

static void destroy(front_door *face)
{
    http_door *self = (http_door *)face;
    VECTOR_EACH (each, self->calls)
        resume(*each);
    if (self->daemon)
        MHD_stop_daemon(self->daemon);
    watcher_destroy(&self->sockets);
    VECTOR_FREE(self->calls);
    arena *memory = self->memory;
    arena_destroy(&memory);
}

static struct MHD_OptionItem text_option(http_door *self, enum MHD_OPTION option, slice text)
{
    return (struct MHD_OptionItem){option, 0, arena_strndup(self->memory, text.data, text.size)};
}

static bool start_daemon(http_door *self, const http_options *options, error *err)
{
    const int listener = tcp_listen(options->listen, options->port, err);
    if (listener < 0)
        return false;
    const unsigned max_connections = (unsigned)self->door->limits->max_connections;
    const credentials *tls = options->tls;
    struct MHD_OptionItem secure[4] = {{MHD_OPTION_END, 0, NULL}};
    if (tls) {
        secure[0] = text_option(self, MHD_OPTION_HTTPS_MEM_CERT, buffer_slice(&tls->certificate));
        secure[1] = text_option(self, MHD_OPTION_HTTPS_MEM_KEY, buffer_slice(&tls->secret_key));
        secure[2] = text_option(self, MHD_OPTION_HTTPS_PRIORITIES, slice_of(TLS_PRIORITIES));
    }
    self->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL,
        on_request, self, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, self, MHD_OPTION_NOTIFY_CONNECTION, on_connection, self,
        MHD_OPTION_CONNECTION_LIMIT, max_connections + SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_SECONDS, MHD_OPTION_ARRAY, secure, MHD_OPTION_END);
    if (!self->daemon)
        return error_set(err, SQLSTATE_IO, "cannot serve HTTP on port %d: %s", options->port,
                         strerror(errno));
    self->sockets =
        watcher_new(MHD_get_daemon_info(self->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, err);
    return self->sockets != NULL;
}

front_door *http_door_new(gateway *door, const http_options *options, error *err)
{
    arena *memory = arena_new();
    http_door *self = ARENA_NEW(memory, http_door);
    *self =
        (http_door){{.step = step, .send = send_replies, .destroy = destroy}, memory, .door = door};
    if (options->advertise)
        ARENA_PUSH(memory, self->guard.hosts, arena_strdup(memory, options->advertise));
    if (!guard_allow_hosts(&self->guard, options->hosts, memory, err) ||
        !guard_allow_origins(&self->guard, options->origins, memory, err) ||
        !start_daemon(self, options, err)) {
        destroy(&self->face);
        return NULL;
    }
    self->face.descriptor = watcher_descriptor(self->sockets);
    return &self->face;
}
