#include "client/session.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* By then a replica has taken over from an agent whose host is gone. */
#define PATIENCE_MS 3000
#define FIRST_CONNECTION_US (2 * SECOND_US)
#define DEFAULT_GIVE_UP_US (10 * SECOND_US)
/* What a look-up may take, however short the give-up time is. */
#define MIN_REPLY_US (2 * SECOND_US)

static _Thread_local error thread_error = {.code = "00000"};
static const char interrupted[] = "interrupted";

error *last_error(void)
{
    return &thread_error;
}

const error *client_error(void)
{
    return &thread_error;
}

weir_status last_error_status(void)
{
    bool is_interrupt = error_is(&thread_error, SQLSTATE_CANCELED) &&
                        strcmp(thread_error.message, interrupted) == 0;
    return is_interrupt ? WEIR_INTERRUPTED : WEIR_ERROR;
}

const char *weir_error_code(void)
{
    return thread_error.code;
}

const char *weir_error_message(void)
{
    return thread_error.message;
}

int weir_error_position(void)
{
    return thread_error.position;
}

int64_t span_from_ms(int64_t span_ms)
{
    return span_ms < 0 || span_ms > DEADLINE_NEVER / MILLISECOND_US ? DEADLINE_NEVER
                                                                    : span_ms * MILLISECOND_US;
}

int64_t steady_now_us(void)
{
    return clock_steady_us(clock_system());
}

int64_t deadline_in(int64_t span_us)
{
    int64_t now_us = steady_now_us();
    return span_us > DEADLINE_NEVER - now_us ? DEADLINE_NEVER : now_us + span_us;
}

platform platform_waking_on(const weir_client *client, int descriptor)
{
    platform host = platform_system();
    net_zmq_set_keys(host.net, &client->keys);
    net_zmq_set_patience(host.net, PATIENCE_MS);
    net_zmq_watch_descriptor(host.net, descriptor);
    return host;
}

void descriptor_raise(int descriptor)
{
    eventfd_write(descriptor, 1);
}

void descriptor_clear(int descriptor)
{
    eventfd_t count;
    eventfd_read(descriptor, &count);
}

void weir_interrupt(weir_client *self)
{
    if (!self)
        return;
    int saved = errno;
    atomic_store(&self->is_interrupted, true);
    descriptor_raise(self->wake_descriptor);
    errno = saved;
}

void client_forget_interrupt(weir_client *self)
{
    session_take_interrupt(self);
}

bool session_take_interrupt(weir_client *self)
{
    if (!atomic_exchange(&self->is_interrupted, false))
        return false;
    error_fill(&thread_error, SQLSTATE_CANCELED, "%s", interrupted);
    return true;
}

bool session_wait(weir_client *self, net *network, int64_t deadline_us)
{
    if (session_take_interrupt(self))
        return false;
    if (deadline_us == DEADLINE_NOW)
        return true;
    if (network) {
        network->wait(network, deadline_us);
    } else {
        int64_t span_us = MAX(deadline_us - steady_now_us(), 0);
        struct timespec span = {span_us / SECOND_US, span_us % SECOND_US * 1000};
        ppoll(&(struct pollfd){.fd = self->wake_descriptor, .events = POLLIN}, 1, &span, NULL);
    }
    descriptor_clear(self->wake_descriptor);
    return !session_take_interrupt(self);
}

static int64_t step_channels(weir_client *self)
{
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (each, self->owners) {
        int64_t due = channel_step(*each);
        deadline_us = MIN(deadline_us, due);
    }
    for (size_t i = 0; i < self->urls.count; i++) {
        int64_t due = channel_step(self->agents[i]);
        deadline_us = MIN(deadline_us, due);
    }
    return deadline_us;
}

bool session_advance(weir_client *self, int64_t deadline_us)
{
    int64_t due = step_channels(self);
    return due == DEADLINE_NOW || session_wait(self, self->host.net, MIN(due, deadline_us));
}

static bool fail_as_unreachable(const weir_client *self, const char *remedy)
{
    buffer list = {0};
    const char *code = SQLSTATE_CONNECTION;
    for (size_t i = 0; i < self->urls.count; i++) {
        const net_link link = channel_link(self->agents[i]);
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", self->urls.items[i]);
        remedy = link.trouble ? link.trouble : remedy;
        code = link.is_refused ? SQLSTATE_BAD_LOGIN : code;
    }
    error_fill(&thread_error, code, "cannot reach an agent at %.400s; %s", buffer_string(&list),
               remedy);
    buffer_free(&list);
    return false;
}

/* Stays with the current agent while it can be reached. */
static bool await_agent(weir_client *self, int64_t deadline_us, const char *remedy)
{
    for (;;) {
        int64_t due = step_channels(self);
        size_t refusals = 0;
        for (size_t tried = 0; tried < self->urls.count; tried++) {
            size_t at = (self->current + tried) % self->urls.count;
            const net_link link = channel_link(self->agents[at]);
            if (link.connected) {
                self->current = at;
                return true;
            }
            refusals += link.is_refused;
        }
        if (refusals == self->urls.count || steady_now_us() >= deadline_us)
            return fail_as_unreachable(self, remedy);
        if (!session_wait(self, self->host.net, MIN(due, deadline_us)))
            return false;
    }
}

static bool add_url(weir_client *self, const char *start, size_t size)
{
    if (self->urls.count == MAX_URLS)
        return error_set(&thread_error, SQLSTATE_LIMIT, "more than %d URLs are listed", MAX_URLS);
    char *url = memory_printf("%.*s", (int)size, start);
    bool has_port = strncmp(url, "tcp://", 6) == 0 && strchr(url + 6, ':');
    channel *agent = NULL;
    if (has_port || strncmp(url, "ipc://", 6) == 0)
        agent = channel_new(&self->host, url, "the agent", &thread_error);
    else
        error_fill(&thread_error, SQLSTATE_BAD_PARAMETER,
                   "\"%.200s\" is not an agent's URL; write tcp://HOST:PORT or ipc://PATH", url);
    if (!agent) {
        free(url);
        return false;
    }
    self->agents[self->urls.count] = agent;
    self->urls.items[self->urls.count++] = url;
    return true;
}

static bool add_urls(weir_client *self, const char *list)
{
    for (const char *start = list;; start++) {
        start += strspn(start, " ");
        size_t span = strcspn(start, ","), size = span;
        while (size > 0 && start[size - 1] == ' ')
            size--;
        if (!add_url(self, start, size))
            return false;
        start += span;
        if (*start == '\0')
            return true;
    }
}

static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

weir_client *weir_connect(const char *urls)
{
    return weir_connect_as(urls, variable("WEIR_KEYS"), variable("WEIR_USER"),
                           variable("WEIR_PASSWORD"));
}

static bool load_keys(const char *directory, const char *user, const char *password, keyring *out)
{
    if (directory)
        return keyring_load_client(directory, user, password, out, &thread_error);
    return !user || error_set(&thread_error, SQLSTATE_BAD_LOGIN,
                              "logging in as %s needs the cluster's public key; name its "
                              "directory with --keys or WEIR_KEYS",
                              user);
}

weir_client *weir_connect_as(const char *urls, const char *keys, const char *user,
                             const char *password)
{
    keyring loaded = {0};
    if (!load_keys(keys, user, password, &loaded))
        return NULL;
    if (!urls)
        urls = variable("WEIR_URL") ? variable("WEIR_URL") : WEIR_DEFAULT_URL;
    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (descriptor < 0) {
        error_fill(&thread_error, SQLSTATE_IO, "cannot make an eventfd: %s", strerror(errno));
        return NULL;
    }
    weir_client *self = NEW(weir_client);
    self->wake_descriptor = descriptor;
    self->keys = loaded;
    self->host = platform_waking_on(self, descriptor);
    self->give_up_us = DEFAULT_GIVE_UP_US;
    self->memory = arena_new();
    if (!add_urls(self, urls) ||
        !await_agent(self, deadline_in(FIRST_CONNECTION_US),
                     "start one with `weir up`, or name another with --url or WEIR_URL"))
        weir_disconnect(&self);
    return self;
}

/* Briefly, since one that the agent does not hear of expires. */
static void roll_back(weir_client *self)
{
    const error before = thread_error;
    bool is_from_agent;
    session_begin_statement(self, "exec", "ROLLBACK", NULL, 0, &(map_writer){0});
    session_ask_once(self, self->agents[self->current], buffer_slice(&self->request),
                     (call_timeouts){.reply_us = SECOND_US}, &is_from_agent);
    thread_error = before;
}

void weir_disconnect(weir_client **self_pointer)
{
    weir_client *self = *self_pointer;
    if (!self)
        return;
    /* First, for a signal handler that reads the same variable. */
    *self_pointer = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    if (self->transaction)
        roll_back(self);
    for (size_t i = 0; i < self->urls.count; i++) {
        channel_destroy(&self->agents[i]);
        free(self->urls.items[i]);
    }
    VECTOR_EACH (each, self->owners)
        channel_destroy(each);
    VECTOR_FREE(self->owners);
    self->host.net->destroy(self->host.net);
    close(self->wake_descriptor);
    arena_destroy(&self->memory);
    buffer_free(&self->request);
    free(self->notice);
    free(self);
}

const char *weir_url(const weir_client *self)
{
    return self->urls.items[self->current];
}

void weir_set_give_up(weir_client *self, int64_t give_up_ms)
{
    self->give_up_us = span_from_ms(give_up_ms);
}

void keep_reply(void *context, const reply *answer)
{
    kept_reply *self = context;
    self->is_done = true;
    self->is_from_agent = answer->bytes.size > 0;
    self->map = NULL;
    if (self->is_from_agent) {
        arena_reset(self->memory);
        slice copy = {arena_copy(self->memory, answer->bytes.data, answer->bytes.size),
                      answer->bytes.size};
        self->map = message_parse(copy, self->memory, &self->failure);
    }
    const bool is_map = self->map && self->map->type == MSGPACK_OBJECT_MAP;
    self->transaction = is_map ? map_find(self->map, "transaction") : NULL;
    if (answer->failure) {
        self->map = NULL;
        self->failure = *answer->failure;
    }
}

const msgpack_object *session_ask_once(weir_client *self, channel *agent, slice request,
                                       call_timeouts timeouts, bool *is_from_agent)
{
    kept_reply answer = {.memory = self->memory};
    *is_from_agent = false;
    channel_call(agent, request, timeouts, keep_reply, &answer);
    while (!answer.is_done)
        if (!session_advance(self, DEADLINE_NEVER)) {
            channel_cancel(agent, &answer);
            return NULL;
        }
    *is_from_agent = answer.is_from_agent;
    if (answer.transaction && answer.transaction->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        self->transaction = answer.transaction->via.u64;
    if (!answer.map)
        thread_error = answer.failure;
    return answer.map;
}

bool session_pause(weir_client *self, int64_t *backoff_us, int64_t deadline_us)
{
    *backoff_us = next_backoff_us(*backoff_us);
    return steady_now_us() < deadline_us && session_wait(self, NULL, deadline_in(*backoff_us));
}

static bool may_resend(resend_policy policy, bool is_from_agent)
{
    if (is_from_agent)
        return policy == SEND_TILL_SERVED && failure_is_transient(&thread_error);
    return error_is(&thread_error, SQLSTATE_CONNECTION) ||
           (policy != SEND_ONCE && error_is(&thread_error, SQLSTATE_OUTCOME_UNKNOWN));
}

const msgpack_object *session_ask(weir_client *self, resend_policy policy)
{
    int64_t deadline_us = deadline_in(self->give_up_us), backoff_us = 0;
    /* A statement may take as long as it likes. */
    call_timeouts timeouts = {
        .reply_us = policy == SEND_TILL_SERVED ? MAX(self->give_up_us, MIN_REPLY_US) : 0};
    while (await_agent(self, deadline_us, "it has stopped, and `weir up` starts it again")) {
        bool is_from_agent;
        const msgpack_object *answer =
            session_ask_once(self, self->agents[self->current], buffer_slice(&self->request),
                             timeouts, &is_from_agent);
        /* The next may be better placed, if this one is cut off from its cluster. */
        if (!answer && !self->transaction && is_from_agent && failure_is_transient(&thread_error))
            self->current = (self->current + 1) % self->urls.count;
        if (answer || !may_resend(policy, is_from_agent) ||
            !session_pause(self, &backoff_us, deadline_us))
            return answer;
    }
    return NULL;
}

map_writer session_begin(weir_client *self, const char *op)
{
    self->request.size = 0;
    return request_begin(&self->request, op);
}

bool session_begin_statement(weir_client *self, const char *op, const char *sql,
                             const char *const *params, size_t param_count, map_writer *map)
{
    if (!sql || (param_count > 0 && !params))
        return error_set(&thread_error, SQLSTATE_BAD_PARAMETER, "`%s` is NULL",
                         sql ? "params" : "sql");
    *map = session_begin(self, op);
    pack_string(map_key(map, "sql"), sql);
    /* So that the statement is refused, and not committed by itself, if the transaction is lost. */
    if (self->transaction)
        pack_uint(map_key(map, "transaction"), self->transaction);
    pack_array(map_key(map, "params"), param_count);
    for (size_t i = 0; i < param_count; i++)
        pack_string(&self->request, params[i]);
    return true;
}

void weir_on_raise(weir_client *self, weir_raise_handler *handle, void *context)
{
    self->on_raise = handle;
    self->raise_context = context;
}

void session_tell_raised(const weir_client *self, const msgpack_object *answer)
{
    error ignored; /* the statement has run, whatever is wrong with a notice */
    map_reader map = map_read(answer, self->memory, &ignored);
    const msgpack_object_array notices = map_array_or_empty(&map, "notices");
    for (uint32_t at = 0; self->on_raise && at < notices.size; at++) {
        map_reader each = map_read(&notices.ptr[at], self->memory, &ignored);
        const char *level = map_string(&each, "level");
        const char *code = map_string(&each, "code");
        const char *message = map_string(&each, "message");
        if (!each.failed)
            self->on_raise(self->raise_context, level, code, message);
    }
}

weir_status weir_exec(weir_client *self, const char *sql, const char *const *params,
                      size_t param_count, int64_t *count)
{
    const msgpack_object *answer = NULL;
    if (session_begin_statement(self, "exec", sql, params, param_count, &(map_writer){0}))
        answer = session_ask(self, SEND_ONCE);
    free(self->notice);
    self->notice = NULL;
    self->system_time_us = 0;
    if (!answer)
        return last_error_status();

    session_tell_raised(self, answer);
    map_reader map = map_read(answer, self->memory, &thread_error);
    int64_t rows = map_int_or(&map, "count", 0);
    const char *notice = map_string_or(&map, "notice", NULL);
    if (map_has(&map, "system_time"))
        self->system_time_us = map_time(&map, "system_time");
    if (count)
        *count = rows;
    if (notice)
        self->notice = memory_strdup(notice);
    return map.failed ? WEIR_ERROR : WEIR_OK;
}

int64_t weir_system_time(const weir_client *self)
{
    return self->system_time_us;
}

bool weir_in_transaction(const weir_client *self)
{
    return self->transaction != 0;
}

const char *weir_notice(const weir_client *self)
{
    return self->notice;
}
