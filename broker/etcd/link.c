#include "broker/etcd/link.h"

#include <curl/curl.h>
#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/type.h"
#include "broker/etcd/members.h"
#include "broker/etcd/wire.h"

#define REPEAT_US (300 * MILLISECOND_US)
#define GIVE_UP_US (4 * SECOND_US)
#define MAX_ANSWER_BYTES (64 << 20)
#define EVENTS_PER_STEP 64

/* gRPC's status codes. */
enum { GRPC_RESOURCE_EXHAUSTED = 8, GRPC_FAILED_PRECONDITION = 9 };

typedef struct call call;

typedef struct {
    call *owner;
    CURL *transfer;
    size_t member;
    buffer answer;
    char trouble[CURL_ERROR_SIZE];
} attempt;

struct call {
    const char *method;
    buffer body;
    etcd_handler *handle;
    void *context;
    VECTOR(attempt *) attempts; /* under way */
    size_t first_member, tries;
    int64_t repeat_at_us, give_up_us;
};

struct etcd_link {
    clock_source *clock;
    etcd_options options;
    etcd_members members;
    size_t preferred;    /* the member that answered last */
    uint64_t cluster_id; /* etcd's own, once one has answered */
    CURLM *transfers;
    int events;
    int64_t timer_us; /* libcurl's */
    VECTOR(call *) calls;
    arena *scratch;
};

static int watch_socket(CURL *transfer, curl_socket_t socket, int wish, void *context, void *unused)
{
    (void)transfer, (void)unused;
    const etcd_link *self = context;
    struct epoll_event event = {.events = (wish & CURL_POLL_IN ? EPOLLIN : 0) |
                                          (wish & CURL_POLL_OUT ? EPOLLOUT : 0),
                                .data.fd = socket};
    if (wish == CURL_POLL_REMOVE)
        epoll_ctl(self->events, EPOLL_CTL_DEL, socket, NULL);
    else if (epoll_ctl(self->events, EPOLL_CTL_MOD, socket, &event) != 0)
        epoll_ctl(self->events, EPOLL_CTL_ADD, socket, &event);
    return 0;
}

static int set_timer(CURLM *transfers, long after_ms, void *context)
{
    (void)transfers;
    etcd_link *self = context;
    self->timer_us =
        after_ms < 0 ? DEADLINE_NEVER : clock_steady_us(self->clock) + after_ms * MILLISECOND_US;
    return 0;
}

etcd_link *etcd_link_new(const etcd_options *options, clock_source *clock, error *err)
{
    ASSERT(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    etcd_link *self = NEW(etcd_link);
    *self = (etcd_link){.clock = clock,
                        .options = *options,
                        .transfers = curl_multi_init(),
                        .events = epoll_create1(EPOLL_CLOEXEC),
                        .timer_us = DEADLINE_NEVER,
                        .scratch = arena_new()};
    if (self->events < 0)
        error_fill(err, SQLSTATE_LIMIT, "cannot wait for etcd: %s", strerror(errno));
    if (self->events < 0 || !etcd_members_read(options, &self->members, err)) {
        etcd_link_destroy(&self);
        return NULL;
    }
    curl_multi_setopt(self->transfers, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(self->transfers, CURLMOPT_SOCKETDATA, self);
    curl_multi_setopt(self->transfers, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(self->transfers, CURLMOPT_TIMERDATA, self);
    return self;
}

static void end_attempt(etcd_link *self, attempt *ended)
{
    call *owner = ended->owner;
    for (size_t at = owner->attempts.count; at-- > 0;)
        if (owner->attempts.items[at] == ended)
            VECTOR_REMOVE(owner->attempts, at);
    curl_multi_remove_handle(self->transfers, ended->transfer);
    curl_easy_cleanup(ended->transfer);
    buffer_free(&ended->answer);
    free(ended);
}

static void end_call(etcd_link *self, call *ended)
{
    for (size_t at = self->calls.count; at-- > 0;)
        if (self->calls.items[at] == ended)
            VECTOR_REMOVE(self->calls, at);
    for (size_t at = ended->attempts.count; at-- > 0;)
        end_attempt(self, ended->attempts.items[at]);
    VECTOR_FREE(ended->attempts);
    buffer_free(&ended->body);
    free(ended);
}

void etcd_link_destroy(etcd_link **self)
{
    etcd_link *it = *self;
    if (!it)
        return;
    for (size_t at = it->calls.count; at-- > 0;)
        end_call(it, it->calls.items[at]);
    VECTOR_FREE(it->calls);
    curl_multi_cleanup(it->transfers);
    if (it->events >= 0)
        close(it->events);
    etcd_members_free(&it->members);
    arena_destroy(&it->scratch);
    free(it);
    curl_global_cleanup();
    *self = NULL;
}

static size_t keep_answer(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    buffer *answer = context;
    if (answer->size + size > MAX_ANSWER_BYTES)
        return 0;
    buffer_append(answer, data, size);
    return size;
}

static void start_attempt(etcd_link *self, call *owner)
{
    attempt *next = NEW(attempt);
    next->owner = owner;
    next->member = (owner->first_member + owner->tries++) % self->members.count;
    CURL *transfer = next->transfer = curl_easy_init();
    ASSERT(transfer);
    char *url = memory_printf("%s/v3/%s", self->members.items[next->member], owner->method);
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    free(url);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, next);
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, owner->body.data);
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDSIZE, (long)owner->body.size);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, &next->answer);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, next->trouble);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    /* Or ending an attempt would wait for its name to be looked up. */
    curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L);
    /* A proxy in the environment is not meant for the catalog. */
    curl_easy_setopt(transfer, CURLOPT_PROXY, "");
    /* HTTP/2 would put the repeat on the connection that is stuck. */
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_SSLCERT, self->options.certificate_path);
    curl_easy_setopt(transfer, CURLOPT_SSLKEY, self->options.key_path);
    if (self->options.ca_path) {
        curl_easy_setopt(transfer, CURLOPT_CAINFO, self->options.ca_path);
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    }
    VECTOR_PUSH(owner->attempts, next);
    owner->repeat_at_us = clock_steady_us(self->clock) + REPEAT_US;
    ASSERT(curl_multi_add_handle(self->transfers, transfer) == CURLM_OK);
}

void etcd_link_call(etcd_link *self, const char *method, slice body, etcd_handler *handle,
                    void *context)
{
    call *made = NEW(call);
    *made = (call){.method = method,
                   .handle = handle,
                   .context = context,
                   .first_member = self->preferred,
                   .give_up_us = clock_steady_us(self->clock) + GIVE_UP_US};
    buffer_append(&made->body, body.data, body.size);
    VECTOR_PUSH(self->calls, made);
    start_attempt(self, made);
}

void etcd_link_cancel(etcd_link *self, const void *context)
{
    for (size_t at = self->calls.count; at-- > 0;)
        if (self->calls.items[at]->context == context)
            end_call(self, self->calls.items[at]);
}

static void finish_call(etcd_link *self, call *done, const json_node *answer, const error *failure)
{
    etcd_handler *handle = done->handle;
    void *context = done->context;
    end_call(self, done);
    handle(context, answer, failure);
}

static void explain_refusal(const json_node *body, error *err)
{
    /* A streaming method has its error one level down. */
    const json_node *inner = etcd_field(body, "error");
    const json_node *status = inner && inner->kind == JSON_OBJECT ? inner : body;
    const uint64_t code = etcd_number(status, "code");
    const slice message = etcd_text(status, "message");
    const bool is_full = code == GRPC_RESOURCE_EXHAUSTED &&
                         memmem(message.data, message.size, "space", strlen("space"));
    error_fill(err,
               is_full                            ? SQLSTATE_DISK_FULL
               : code == GRPC_FAILED_PRECONDITION ? SQLSTATE_DUPLICATE_OBJECT
                                                  : SQLSTATE_UNAVAILABLE,
               "%.*s%s", SLICE_ARGS(message),
               is_full ? "; compact and defragment etcd, and disarm its alarm" : "");
}

static const json_node *read_answer(etcd_link *self, const attempt *done, CURLcode outcome,
                                    error *err)
{
    if (outcome != CURLE_OK) {
        error_fill(err, SQLSTATE_UNAVAILABLE, "%s",
                   done->trouble[0] ? done->trouble : curl_easy_strerror(outcome));
        return NULL;
    }
    const json_node *body = json_parse(buffer_slice(&done->answer), self->scratch, err);
    if (etcd_field(body, "error") || etcd_field(body, "message")) {
        explain_refusal(body, err);
        return NULL;
    }
    const json_node *answer = etcd_field(body, "result") ? etcd_field(body, "result") : body;
    const uint64_t cluster_id = etcd_number(etcd_field(answer, "header"), "cluster_id");
    if (!self->cluster_id)
        self->cluster_id = cluster_id;
    if (!cluster_id)
        error_fill(err, SQLSTATE_UNAVAILABLE,
                   "it does not answer as the JSON gateway of etcd 3.4 or later, but with \"%s\"",
                   slice_printable(buffer_slice(&done->answer), 120, self->scratch));
    else if (cluster_id != self->cluster_id)
        error_fill(err, SQLSTATE_UNAVAILABLE,
                   "it belongs to another etcd cluster than the one that answered before; check "
                   "--etcd, and start the broker again");
    return cluster_id && cluster_id == self->cluster_id ? answer : NULL;
}

static void conclude_attempt(etcd_link *self, attempt *done, CURLcode outcome)
{
    call *owner = done->owner;
    error failure;
    const json_node *answer = read_answer(self, done, outcome, &failure);
    if (answer)
        self->preferred = done->member;
    else
        error_prepend(&failure, "etcd at %s", self->members.items[done->member]);
    end_attempt(self, done);
    const bool is_settled = answer || !error_is(&failure, SQLSTATE_UNAVAILABLE);
    if (!is_settled && owner->tries < self->members.count)
        start_attempt(self, owner);
    else if (is_settled || !owner->attempts.count)
        finish_call(self, owner, answer, answer ? NULL : &failure);
    arena_reset(self->scratch);
}

static void move_bytes(etcd_link *self)
{
    struct epoll_event ready[EVENTS_PER_STEP];
    int running;
    const int count = epoll_wait(self->events, ready, EVENTS_PER_STEP, 0);
    for (int i = 0; i < count; i++)
        curl_multi_socket_action(self->transfers, ready[i].data.fd, 0, &running);
    if (clock_steady_us(self->clock) >= self->timer_us) {
        self->timer_us = DEADLINE_NEVER;
        curl_multi_socket_action(self->transfers, CURL_SOCKET_TIMEOUT, 0, &running);
    }
}

int64_t etcd_link_step(etcd_link *self)
{
    move_bytes(self);
    int64_t deadline_us = DEADLINE_NEVER;
    int left;
    for (const CURLMsg *news; (news = curl_multi_info_read(self->transfers, &left));) {
        char *done;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &done);
        conclude_attempt(self, (attempt *)done, news->data.result);
        deadline_us = DEADLINE_NOW;
    }
    const int64_t now_us = clock_steady_us(self->clock);
    VECTOR_EACH (each, self->calls) {
        call *slow = *each;
        if (now_us >= slow->give_up_us) {
            error failure;
            error_fill(&failure, SQLSTATE_UNAVAILABLE, "etcd at %s does not answer",
                       self->options.urls);
            finish_call(self, slow, NULL, &failure);
            return DEADLINE_NOW;
        }
        if (now_us >= slow->repeat_at_us)
            start_attempt(self, slow);
        deadline_us = MIN(deadline_us, MIN(slow->repeat_at_us, slow->give_up_us));
    }
    return MIN(deadline_us, self->timer_us);
}

int etcd_link_descriptor(const etcd_link *self)
{
    return self->events;
}
