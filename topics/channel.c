#include "topics/channel.h"

#include "base/type.h"
#include "topics/leader_finder.h"

/* Nothing wakes us when a full socket has room again. */
#define FULL_RETRY_US MILLISECOND_US
#define MIN_BACKOFF_US (10 * MILLISECOND_US)
#define MAX_BACKOFF_US (250 * MILLISECOND_US)
/* How much longer a call waits for its connection where a standby may be about to take over. */
#define TAKEOVER_US (3 * SECOND_US)

typedef struct {
    uint64_t tag;
    reply_handler *handle;
    void *context;
    buffer request; /* until it is sent */
    bool is_sent;
    bool is_cut_off; /* from the connection that it was meant for */
    int64_t connect_deadline, reply_deadline;
} pending_call;

struct channel {
    clock_source *clock;
    net *network;
    net_socket *socket;
    char *endpoint, *name;
    uint64_t losses; /* that have been dealt with */
    uint64_t last_tag;
    VECTOR(pending_call) calls; /* in the order they were made; callers bound their number */
    arena *memory;
    leader_finder *finder; /* NULL unless there are several brokers */
};

static net_socket *connect_to(net *network, const char *endpoint, error *err)
{
    net_socket *socket = network->open(network, NET_CLIENT, 0, err);
    if (socket && !network->attach(network, socket, endpoint, err)) {
        network->close(network, &socket);
        return NULL;
    }
    return socket;
}

static channel *channel_on(const platform *host, net_socket *socket, const char *endpoint,
                           const char *name)
{
    if (!socket)
        return NULL;
    channel *self = NEW(channel);
    self->clock = host->clock;
    self->network = host->net;
    self->socket = socket;
    self->endpoint = memory_strdup(endpoint);
    self->name = memory_strdup(name);
    self->memory = arena_new();
    return self;
}

channel *channel_new(const platform *host, const char *endpoint, const char *name, error *err)
{
    return channel_on(host, connect_to(host->net, endpoint, err), endpoint, name);
}

channel *channel_to_broker(const platform *host, const char *urls, error *err)
{
    if (!strchr(urls, ','))
        return channel_new(host, urls, "the broker", err);
    net_socket *unattached = host->net->open(host->net, NET_CLIENT, 0, err);
    channel *self = channel_on(host, unattached, urls, "a leading broker");
    if (self)
        self->finder = leader_finder_new(host, urls, err);
    if (self && !self->finder)
        channel_destroy(&self);
    return self;
}

void channel_destroy(channel **self_pointer)
{
    channel *self = *self_pointer;
    if (!self)
        return;
    VECTOR_EACH (call, self->calls)
        buffer_free(&call->request);
    VECTOR_FREE(self->calls);
    leader_finder_destroy(&self->finder);
    self->network->close(self->network, &self->socket);
    arena_destroy(&self->memory);
    free(self->endpoint);
    free(self->name);
    free(self);
    *self_pointer = NULL;
}

const char *channel_endpoint(const channel *self)
{
    return self->endpoint;
}

bool channel_is_connected(channel *self)
{
    return channel_link(self).connected;
}

net_link channel_link(channel *self)
{
    return self->network->link(self->network, self->socket);
}

bool channel_is_idle(const channel *self)
{
    return self->calls.count == 0;
}

static int64_t deadline_after(int64_t now_us, int64_t span_us)
{
    return span_us > DEADLINE_NEVER - now_us ? DEADLINE_NEVER : now_us + span_us;
}

/* Nothing goes out on a new connection before the callers have heard of the old one's end. */
static bool try_send(channel *self, pending_call *call, slice request)
{
    net_link link = self->network->link(self->network, self->socket);
    slice label = {(const char *)&call->tag, sizeof call->tag};
    call->is_sent = link.connected && link.losses == self->losses &&
                    self->network->send(self->network, self->socket, label, request);
    return call->is_sent;
}

void channel_call(channel *self, slice request, call_timeouts timeouts, reply_handler *handle,
                  void *context)
{
    int64_t now_us = clock_steady_us(self->clock);
    pending_call call = {
        .tag = ++self->last_tag,
        .handle = handle,
        .context = context,
        .connect_deadline =
            deadline_after(now_us + (self->finder ? TAKEOVER_US : 0), timeouts.connect_us),
        .reply_deadline =
            timeouts.reply_us > 0 ? deadline_after(now_us, timeouts.reply_us) : DEADLINE_NEVER,
    };
    bool is_next = self->calls.count == 0 || self->calls.items[self->calls.count - 1].is_sent;
    if (!is_next || !try_send(self, &call, request))
        buffer_append(&call.request, request.data, request.size);
    VECTOR_PUSH(self->calls, call);
}

static void remove_call(channel *self, size_t at)
{
    buffer_free(&self->calls.items[at].request);
    VECTOR_REMOVE(self->calls, at);
}

void channel_cancel(channel *self, const void *context)
{
    for (size_t at = self->calls.count; at-- > 0;)
        if (self->calls.items[at].context == context)
            remove_call(self, at);
}

bool channel_redirect(channel *self, const char *endpoint, error *err)
{
    net_socket *socket = connect_to(self->network, endpoint, err);
    if (!socket)
        return false;
    self->network->close(self->network, &self->socket);
    self->socket = socket;
    self->losses = 0;
    char *copy = memory_strdup(endpoint);
    free(self->endpoint);
    self->endpoint = copy;
    VECTOR_EACH (call, self->calls)
        call->is_cut_off = true;
    return true;
}

static void finish_call(channel *self, size_t at, const reply *answer)
{
    pending_call call = self->calls.items[at];
    remove_call(self, at);
    if (call.handle)
        call.handle(call.context, answer);
}

static bool take_reply(channel *self, const net_message *message)
{
    uint64_t tag;
    if (message->label.size != sizeof tag)
        return false;
    memcpy(&tag, message->label.data, sizeof tag);
    for (size_t at = 0; at < self->calls.count; at++) {
        if (self->calls.items[at].tag != tag)
            continue;
        error failure;
        reply answer = {.bytes = message->body};
        answer.map = message_parse_reply(message->body, self->memory, &failure);
        answer.failure = answer.map ? NULL : &failure;
        finish_call(self, at, &answer);
        arena_reset(self->memory);
        return true;
    }
    return false;
}

static int64_t call_deadline(const pending_call *call, net_link link)
{
    if (call->is_cut_off || link.is_refused)
        return DEADLINE_NOW;
    return call->is_sent || link.connected ? call->reply_deadline
                                           : MIN(call->connect_deadline, call->reply_deadline);
}

static void fail_call(channel *self, size_t at, net_link link)
{
    const pending_call *call = &self->calls.items[at];
    error failure;
    if (!call->is_sent)
        error_fill(&failure, link.is_refused ? SQLSTATE_BAD_LOGIN : SQLSTATE_CONNECTION,
                   "cannot reach %s at %s%s%s", self->name, self->endpoint,
                   link.trouble ? ": " : "", link.trouble ? link.trouble : "");
    else if (call->is_cut_off)
        error_fill(&failure, SQLSTATE_OUTCOME_UNKNOWN,
                   "lost the connection to %s at %s before it answered", self->name,
                   self->endpoint);
    else
        error_fill(&failure, SQLSTATE_OUTCOME_UNKNOWN, "%s at %s did not answer in time",
                   self->name, self->endpoint);
    finish_call(self, at, &(reply){.failure = &failure});
}

/* A handler may change the list, so each failure starts the search again. Calls that handlers make
 * wait for the next step. */
static bool fail_overdue_calls(channel *self, net_link link, int64_t now_us)
{
    bool has_failed = false;
    uint64_t last_tag = self->last_tag;
    for (size_t at = 0; at < self->calls.count && self->calls.items[at].tag <= last_tag;) {
        if (call_deadline(&self->calls.items[at], link) > now_us) {
            at++;
            continue;
        }
        fail_call(self, at, link);
        has_failed = true;
        at = 0;
    }
    return has_failed;
}

/* False if some call is left waiting. */
static bool send_waiting_calls(channel *self)
{
    VECTOR_EACH (call, self->calls) {
        if (call->is_sent)
            continue;
        if (call->is_cut_off || !try_send(self, call, buffer_slice(&call->request)))
            return false;
        buffer_free(&call->request);
    }
    return true;
}

static int64_t exchange(channel *self)
{
    /* The link is read first: a reply that came before a loss is then sure to be taken below. */
    net_socket *socket = self->socket;
    net_link link = self->network->link(self->network, socket);
    bool has_answered = false;
    net_message message;
    while (self->network->receive(self->network, self->socket, &message))
        has_answered |= take_reply(self, &message);
    if (self->socket != socket)
        return DEADLINE_NOW;

    if (link.losses != self->losses) {
        self->losses = link.losses;
        VECTOR_EACH (call, self->calls)
            call->is_cut_off |= call->is_sent;
    }
    int64_t now_us = clock_steady_us(self->clock);
    has_answered |= fail_overdue_calls(self, link, now_us);
    bool is_all_sent = send_waiting_calls(self);
    if (has_answered)
        return DEADLINE_NOW;

    int64_t deadline = !is_all_sent && link.connected ? now_us + FULL_RETRY_US : DEADLINE_NEVER;
    VECTOR_EACH (call, self->calls)
        deadline = MIN(deadline, call_deadline(call, link));
    return deadline;
}

static int64_t follow_leader(channel *self)
{
    const int64_t deadline_us = leader_finder_step(self->finder);
    const char *url = leader_finder_url(self->finder);
    error ignored; /* it is tried again in the next step */
    if (url && strcmp(url, self->endpoint) != 0 && channel_redirect(self, url, &ignored))
        VECTOR_EACH (call, self->calls)
            call->is_cut_off = call->is_sent;
    return deadline_us;
}

int64_t channel_step(channel *self)
{
    const int64_t finder_us = self->finder ? follow_leader(self) : DEADLINE_NEVER;
    const int64_t calls_us = exchange(self);
    return MIN(finder_us, calls_us);
}

bool failure_is_transient(const error *failure)
{
    return error_is(failure, SQLSTATE_CONNECTION) || error_is(failure, SQLSTATE_OUTCOME_UNKNOWN) ||
           error_is(failure, SQLSTATE_UNAVAILABLE) || error_is(failure, SQLSTATE_WRONG_AGENT);
}

int64_t next_backoff_us(int64_t last_us)
{
    return last_us < MIN_BACKOFF_US ? MIN_BACKOFF_US : MIN(2 * last_us, MAX_BACKOFF_US);
}
