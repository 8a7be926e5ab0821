/* A step visits only the connections that have news or are running a statement, so idle ones cost
 * no time. A query takes one read and one write, and changes nothing in the epoll set. */
#include "agent/gateway/postgres/server.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/gateway/postgres/conversation.h"
#include "base/tcp.h"
#include "base/tls.h"

#define EVENTS_PER_STEP 256
#define ACCEPTS_PER_STEP 64
#define SWEEP_US SECOND_US
/* For a client to read what is left when its conversation has ended. */
#define LINGER_US (10 * SECOND_US)
/* Sessions leave this many descriptors to the log, which stops the agent if it cannot open a file.
 * Connections that only cancel, or hear that there is no room, may use half of them. */
#define SPARE_DESCRIPTORS 64

typedef struct postgres_server postgres_server;

typedef struct {
    postgres_server *server;
    int socket;
    uint32_t watched; /* epoll's events */
    backend_key key;
    tls_stream *tls; /* or NULL */
    conversation *talk;
    conversation_need need;
    int64_t expires_us; /* while it has no session */
    bool is_admitted;
    bool is_active;
    bool was_active;  /* since the last sweep */
    bool is_blocked;  /* the socket takes no more */
    bool has_hung_up; /* though some of what it sent may be unread */
    bool has_no_more_input;
    bool is_broken;
} connection;

struct postgres_server {
    front_door face;
    gateway *door;
    tls_server *tls; /* or NULL */
    int listener;
    bool is_listening;
    bool has_muted; /* the listener or an active connection, until the next step */
    VECTOR(connection *) connections;
    VECTOR(connection *) active;
    int64_t sessions;
    int32_t last_process_id;
    bool has_canceled; /* in this step */
    int64_t next_sweep_us;
    char received[INPUT_BYTES];
};

static int64_t now_us(const postgres_server *self)
{
    return clock_steady_us(self->door->host->clock);
}

static bool watch(const postgres_server *self, int operation, int socket, uint32_t events,
                  connection *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    return epoll_ctl(self->face.descriptor, operation, socket, &event) == 0;
}

static void activate(connection *self)
{
    if (!self->is_active)
        VECTOR_PUSH(self->server->active, self);
    self->is_active = self->was_active = true;
}

static bool check_descriptors(int socket, int spare, error *err)
{
    /* A new descriptor is the lowest that is free, so all below it are in use. */
    const long limit = sysconf(_SC_OPEN_MAX);
    return socket < limit - spare ||
           error_set(err, SQLSTATE_TOO_MANY_CONNECTIONS,
                     "too many connections for the limit of %ld open files; raise it with "
                     "ulimit -n or LimitNOFILE",
                     limit);
}

static bool too_many_connections(const postgres_server *self, error *err)
{
    return error_set(err, SQLSTATE_TOO_MANY_CONNECTIONS,
                     "too many connections: max_connections is %" PRId64,
                     self->door->limits->max_connections);
}

static bool admit(void *context, error *err)
{
    connection *self = context;
    if (self->server->sessions >= self->server->door->limits->max_connections)
        return too_many_connections(self->server, err);
    if (!check_descriptors(self->socket, SPARE_DESCRIPTORS, err))
        return false;
    self->server->sessions++;
    self->is_admitted = true;
    self->expires_us = DEADLINE_NEVER;
    return true;
}

static void dismiss(connection *self)
{
    self->server->sessions -= self->is_admitted;
    self->is_admitted = false;
}

static void cancel(void *context, backend_key key)
{
    postgres_server *self = ((connection *)context)->server;
    VECTOR_EACH (each, self->connections) {
        if ((*each)->key.process_id == key.process_id && (*each)->key.secret == key.secret) {
            conversation_cancel((*each)->talk);
            activate(*each);
            self->has_canceled = true;
        }
    }
}

static slice start_tls(void *context)
{
    connection *self = context;
    const slice unsent = conversation_output(self->talk);
    self->tls = tls_stream_new(self->server->tls, unsent);
    conversation_sent(self->talk, unsent.size);
    return tls_server_binding(self->server->tls);
}

/* Gives how many bytes the socket took. */
static size_t send_some(connection *self, slice bytes)
{
    if (bytes.size == 0 || self->is_blocked || self->is_broken)
        return 0;
    const ssize_t sent = send(self->socket, bytes.data, bytes.size, MSG_NOSIGNAL);
    self->is_broken = sent < 0 && errno != EAGAIN && errno != EINTR;
    self->is_blocked = sent != (ssize_t)bytes.size;
    return (size_t)MAX(sent, 0);
}

/* Only once the last has left, so that a slow reader holds the conversation back. */
static void transmit_encrypted(connection *self, slice unsent)
{
    tls_stream_sent(self->tls, send_some(self, tls_stream_output(self->tls)));
    if (self->is_blocked || self->is_broken)
        return;
    self->is_broken = unsent.size > 0 && !tls_stream_write(self->tls, unsent);
    conversation_sent(self->talk, unsent.size);
    if (self->need == NEEDS_NOTHING)
        tls_stream_close(self->tls);
    tls_stream_sent(self->tls, send_some(self, tls_stream_output(self->tls)));
}

static void transmit(connection *self)
{
    const slice unsent = conversation_output(self->talk);
    if (self->tls)
        transmit_encrypted(self, unsent);
    else if (unsent.size > 0)
        conversation_sent(self->talk, send_some(self, unsent));
}

/* Gives the cause if the socket has room for it. The next send() closes the connection. */
static void break_off(connection *self, const error *cause)
{
    conversation_abort(self->talk, cause);
    transmit(self);
    self->is_broken = true;
    activate(self);
}

static void connection_destroy(connection *self)
{
    dismiss(self);
    conversation_destroy(&self->talk);
    tls_stream_destroy(&self->tls);
    /* Closing is not enough while a child process that is being started shares the socket. */
    watch(self->server, EPOLL_CTL_DEL, self->socket, 0, NULL);
    close(self->socket);
    free(self);
}

static void remove_connection(postgres_server *self, connection *gone)
{
    size_t at = 0;
    while (self->connections.items[at] != gone)
        at++;
    VECTOR_REMOVE(self->connections, at);
    connection_destroy(gone);
}

static bool check_room(const postgres_server *self, connection *added, error *err)
{
    /* Beyond the sessions there is room for those that are starting, or have come to cancel. */
    const int64_t max_sessions = self->door->limits->max_connections;
    if ((int64_t)self->connections.count - max_sessions > MAX(max_sessions, ACCEPTS_PER_STEP))
        return too_many_connections(self, err);
    if (!check_descriptors(added->socket, SPARE_DESCRIPTORS / 2, err))
        return false;
    return watch(self, EPOLL_CTL_ADD, added->socket, added->watched, added) ||
           error_set(err, SQLSTATE_TOO_MANY_CONNECTIONS, "cannot watch another connection: %s",
                     strerror(errno));
}

static void add_connection(postgres_server *self, int socket)
{
    self->last_process_id = self->last_process_id % INT32_MAX + 1;
    connection *added = NEW(connection);
    *added =
        (connection){.server = self,
                     .socket = socket,
                     .watched = EPOLLIN | EPOLLRDHUP,
                     .key = {self->last_process_id, (int32_t)clock_random(self->door->host->clock)},
                     .expires_us = now_us(self) + self->door->limits->startup_seconds * SECOND_US};
    added->talk =
        conversation_new(self->door, added->key,
                         (conversation_host){added, admit, cancel, self->tls ? start_tls : NULL});
    VECTOR_PUSH(self->connections, added);
    error err;
    if (!check_room(self, added, &err))
        break_off(added, &err);
}

static void set_listening(postgres_server *self, bool is_listening)
{
    if (self->is_listening != is_listening)
        watch(self, EPOLL_CTL_MOD, self->listener, is_listening ? EPOLLIN : 0, NULL);
    self->is_listening = is_listening;
}

static void accept_connections(postgres_server *self)
{
    for (int i = 0; i < ACCEPTS_PER_STEP; i++) {
        const int socket = tcp_accept(self->listener);
        if (socket >= 0) {
            add_connection(self, socket);
            /* One that is refused holds its descriptor to the end of the step. */
            if (self->connections.items[self->connections.count - 1]->is_broken)
                return;
            continue;
        }
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            /* The listener stays readable, so it is set aside until the next sweep. */
            platform_report(self->door->host, self->door->home->name,
                            "cannot accept a PostgreSQL connection: %s", strerror(errno));
            set_listening(self, false);
        }
        return;
    }
}

/* Takes all that can be had, since what stays inside OpenSSL would make no socket readable. */
static void decrypt(connection *self, slice bytes)
{
    char *room = self->server->received;
    tls_stream_feed(self->tls, bytes);
    int size;
    while ((size = tls_stream_read(self->tls, room, sizeof self->server->received)) > 0)
        conversation_feed(self->talk, (slice){room, (size_t)size});
    if (size == TLS_CLOSED)
        self->has_hung_up = self->has_no_more_input = true;
    /* The handshake, or an alert, need not wait for a flush. */
    tls_stream_sent(self->tls, send_some(self, tls_stream_output(self->tls)));
    self->is_broken |= size == TLS_FAILED;
}

static void receive(connection *self)
{
    char *bytes = self->server->received;
    const ssize_t size = recv(self->socket, bytes, sizeof self->server->received, 0);
    if (size > 0 && self->tls)
        decrypt(self, (slice){bytes, (size_t)size});
    else if (size > 0)
        conversation_feed(self->talk, (slice){bytes, (size_t)size});
    else if (size == 0)
        self->has_hung_up = self->has_no_more_input = true;
    else if (errno != EAGAIN && errno != EINTR)
        self->is_broken = true;
}

static void take_event(connection *self, uint32_t events)
{
    activate(self);
    if (events & EPOLLOUT)
        self->is_blocked = false;
    if (events & EPOLLRDHUP)
        self->has_hung_up = true;
    if (events & (EPOLLERR | EPOLLHUP))
        self->is_broken = true;
    else if (events & EPOLLIN)
        receive(self);
}

static void sweep(postgres_server *self)
{
    const int64_t time_us = now_us(self);
    if (time_us < self->next_sweep_us)
        return;
    self->next_sweep_us = time_us + SWEEP_US;
    set_listening(self, true);
    VECTOR_EACH (each, self->connections) {
        connection *it = *each;
        if (!it->was_active || it->need == NEEDS_AGENT)
            conversation_trim(it->talk);
        it->was_active = false;
        if (time_us >= it->expires_us) {
            error cause;
            error_fill(&cause, SQLSTATE_PROTOCOL,
                       "no startup packet came, or no login, within startup_seconds (%" PRId64 ")",
                       self->door->limits->startup_seconds);
            break_off(it, &cause);
        }
    }
}

static void step_connection(connection *self)
{
    if (!self->is_broken)
        self->need = conversation_step(self->talk);
    if (self->is_broken || self->need == NEEDS_NOTHING)
        dismiss(self);
}

static void update_watch(connection *self)
{
    const bool reads = !self->has_no_more_input && conversation_wants_input(self->talk);
    const uint32_t events = (reads ? EPOLLIN : 0) | (self->is_blocked ? EPOLLOUT : 0) |
                            (self->has_hung_up ? 0 : EPOLLRDHUP);
    if (events != self->watched)
        watch(self->server, EPOLL_CTL_MOD, self->socket, events, self);
    self->watched = events;
}

/* An active connection may be in the middle of a message, so not even its input is touched. */
static void mute(postgres_server *self, connection *busy)
{
    self->has_muted = true;
    if (!busy) {
        set_listening(self, false);
        return;
    }
    /* A hang-up cannot be masked, but can be told just once. */
    busy->watched = EPOLLONESHOT;
    watch(self, EPOLL_CTL_MOD, busy->socket, busy->watched, busy);
}

static void unmute(postgres_server *self)
{
    self->has_muted = false;
    set_listening(self, true);
    VECTOR_EACH (each, self->active)
        update_watch(*each);
}

static bool can_answer_at_once(const connection *self, uint32_t events)
{
    return events == EPOLLIN && !self->is_active && self->need == NEEDS_INPUT && !self->is_blocked;
}

static void leave_to_step(connection *self, express_outcome *outcome)
{
    activate(self);
    self->need = NEEDS_TURN;
    outcome->needs_step = true;
}

static void answer_at_once(connection *self, express_outcome *outcome)
{
    receive(self);
    if (conversation_answer_lookups(self->talk)) {
        outcome->has_answered = self->was_active = true;
        transmit(self);
    }
    if (!conversation_is_idle(self->talk) || self->is_blocked || self->is_broken ||
        self->has_hung_up)
        leave_to_step(self, outcome);
}

static express_outcome express(front_door *face)
{
    postgres_server *self = (postgres_server *)face;
    express_outcome outcome = {0};
    struct epoll_event events[EVENTS_PER_STEP];
    const int count = epoll_wait(face->descriptor, events, EVENTS_PER_STEP, 0);
    for (int i = 0; i < count; i++) {
        connection *it = events[i].data.ptr;
        if (it && can_answer_at_once(it, events[i].events)) {
            answer_at_once(it, &outcome);
        } else if (!it || it->is_active) {
            mute(self, it);
            outcome.needs_step = true;
        } else {
            leave_to_step(it, &outcome);
        }
    }
    return outcome;
}

static int64_t step(front_door *face)
{
    postgres_server *self = (postgres_server *)face;
    if (self->has_muted)
        unmute(self);
    struct epoll_event events[EVENTS_PER_STEP];
    const int count = epoll_wait(face->descriptor, events, EVENTS_PER_STEP, 0);
    for (int i = 0; i < count; i++) {
        connection *it = events[i].data.ptr;
        /* A look-up that was left to the step would wait for the step's sync. */
        if (!it)
            accept_connections(self);
        else if (!can_answer_at_once(it, events[i].events))
            take_event(it, events[i].events);
        else
            answer_at_once(it, &(express_outcome){0});
    }
    sweep(self);
    self->has_canceled = false;
    /* By index, since a request to cancel adds to them. */
    for (size_t i = 0; i < self->active.count; i++)
        step_connection(self->active.items[i]);
    /* What was canceled may have had its turn already. */
    return self->has_canceled ? DEADLINE_NOW : self->next_sweep_us;
}

/* A client that has closed only its own side is still answered, unless that means waiting. */
static bool is_finished(const connection *self)
{
    if (self->is_broken || (self->has_hung_up && self->need == NEEDS_AGENT))
        return true;
    return !self->is_blocked &&
           (self->need == NEEDS_NOTHING || (self->need == NEEDS_INPUT && self->has_no_more_input));
}

/* Returns its deadline, and says in `is_active` whether the next step is to visit it. */
static int64_t settle(connection *self)
{
    update_watch(self);
    if (self->need == NEEDS_NOTHING)
        self->expires_us = MIN(self->expires_us, now_us(self->server) + LINGER_US);
    const bool has_room = self->need == NEEDS_ROOM && !self->is_blocked;
    self->is_active = has_room || self->need == NEEDS_TURN || self->need == NEEDS_AGENT;
    return has_room ? DEADLINE_NOW : conversation_deadline(self->talk);
}

/* What sessions have prepared may not be durable. Those that start later are refused. */
static void abort_sessions(postgres_server *self, const error *cause)
{
    VECTOR_EACH (each, self->connections)
        if (conversation_has_started((*each)->talk))
            break_off(*each, cause);
}

static int64_t send_output(front_door *face)
{
    postgres_server *self = (postgres_server *)face;
    if (partition_refusal(self->door->home))
        abort_sessions(self, partition_refusal(self->door->home));
    int64_t deadline_us = DEADLINE_NEVER;
    size_t kept = 0;
    for (size_t i = 0; i < self->active.count; i++) {
        connection *it = self->active.items[i];
        transmit(it);
        if (is_finished(it)) {
            remove_connection(self, it);
            /* Its rollback may have left calls to send, or freed what another waits for. */
            deadline_us = DEADLINE_NOW;
            continue;
        }
        const int64_t own_us = settle(it);
        deadline_us = MIN(deadline_us, own_us);
        if (it->is_active)
            self->active.items[kept++] = it;
    }
    self->active.count = kept;
    return deadline_us;
}

static void destroy(front_door *face)
{
    postgres_server *self = (postgres_server *)face;
    error cause;
    error_fill(&cause, SQLSTATE_SHUTDOWN,
               "terminating connection because agent %s is shutting down", self->door->home->agent);
    VECTOR_EACH (each, self->connections) {
        conversation_abort((*each)->talk, &cause);
        transmit(*each);
        connection_destroy(*each);
    }
    VECTOR_FREE(self->connections);
    VECTOR_FREE(self->active);
    tls_server_destroy(&self->tls);
    close(self->listener);
    if (face->descriptor >= 0)
        close(face->descriptor);
    free(self);
}

front_door *postgres_server_new(gateway *door, const char *address, int port,
                                const credentials *tls, error *err)
{
    const int listener = tcp_listen(address, port, err);
    if (listener < 0) {
        error_prepend(err, "PostgreSQL's protocol");
        return NULL;
    }
    postgres_server *self = NEW(postgres_server);
    self->face = (front_door){epoll_create1(EPOLL_CLOEXEC), step, send_output, express, destroy};
    self->door = door;
    self->listener = listener;
    self->is_listening = true;
    if (self->face.descriptor < 0 || !watch(self, EPOLL_CTL_ADD, listener, EPOLLIN, NULL))
        error_fill(err, SQLSTATE_CONNECTION, "cannot watch port %d: %s", port, strerror(errno));
    else if (!tls || (self->tls = tls_server_new(tls, err)))
        return &self->face;
    destroy(&self->face);
    return NULL;
}
