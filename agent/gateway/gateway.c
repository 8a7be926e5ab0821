#include "agent/gateway/gateway.h"

#include <inttypes.h>

#include "agent/gateway/access.h"
#include "agent/gateway/backups.h"
#include "agent/gateway/census.h"
#include "agent/gateway/cursor.h"
#include "agent/gateway/eraser.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/mirror_requests.h"
#include "agent/gateway/plans/plan_cache.h"
#include "agent/gateway/staging.h"
#include "agent/gateway/transactions/requests.h"
#include "base/suggest.h"
#include "topics/admittance.h"

/* What one step takes in before it flushes: the size of a group commit under load. */
#define REQUESTS_PER_STEP 512
#define REQUEST_BYTES_PER_STEP (4 << 20)
#define KEPT_OUTBOX_BYTES (4 << 20)

static const struct {
    const char *op;
    request_handler *handle;
    bool joins_transaction;
} handlers[] = {
    {"publish", handle_publish, true},
    {"fetch", handle_fetch, false},
    {"open", handle_open, true},
    {"close", handle_close, false},
    {"exec", handle_exec, true},
    {"read", handle_read, false},
    {"describe", handle_describe, false},
    {"snapshot", handle_snapshot, false},
    {"producer", handle_producer, false},
    {"bookmark", handle_bookmark, false},
    {"listen", handle_listen, false},
    {"hold", handle_hold, false},
    {"await", handle_await, false},
    {"purge", handle_purge, false},
    {"report", handle_report, false},
    {"count_rows", handle_count_rows, false},
    {"attend", handle_attend, false},
    {"catch_up", handle_catch_up, false},
    {"mirror", handle_mirror, false},
    {"mirror_open", handle_mirror_open, false},
    {"renew", handle_renew, false},
    {"keep", handle_keep, false},
    {"withdraw", handle_withdraw, false},
    {"backup_catalog", handle_backup_catalog, false},
    {"backup_pause", handle_backup_pause, false},
    {"backup_pin", handle_backup_pin, false},
    {"backup_resume", handle_backup_resume, false},
    {"backup_read", handle_backup_read, false},
    {"backup_end", handle_backup_end, false},
};

gateway *gateway_new(partition *home, peers *cluster, const intake *inputs, channel *broker,
                     error *err)
{
    net *network = home->host->net;
    const limits *bounds = &home->options.limits;
    /* ZeroMQ can only hang up on a frame that is too large. One that is a little over the limit is
     * let in, so that its sender can be told why it is refused. */
    net_socket *socket = network->open(network, NET_SERVER, 4 * bounds->max_frame_bytes, err);
    if (!socket)
        return NULL;
    admit_to_server(network, socket);
    gateway *self = NEW(gateway);
    *self = (gateway){.host = home->host,
                      .home = home,
                      .cluster = cluster,
                      .inputs = inputs,
                      .broker = broker,
                      .limits = bounds,
                      .socket = socket};
    self->census = census_new(self);
    erasers_resume(self);
    self->staging = staging_new(self);
    self->plans = plan_cache_new((int)bounds->max_nesting);
    return self;
}

void gateway_destroy(gateway **self)
{
    gateway *it = *self;
    VECTOR_EACH (each, it->deferred)
        if (*each)
            request_destroy(each);
    while (it->cursors.count > 0)
        cursor_close(it->cursors.items[it->cursors.count - 1]);
    transactions_destroy(it);
    erasers_destroy(it);
    census_destroy(&it->census);
    staging_destroy(&it->staging);
    plan_cache_destroy(&it->plans);
    mirror_sessions_expire(it, true);
    backups_expire(it, true);
    it->host->net->close(it->host->net, &it->socket);
    if (it->spare_memory)
        arena_destroy(&it->spare_memory);
    VECTOR_FREE(it->deferred);
    VECTOR_FREE(it->cursors);
    VECTOR_FREE(it->outbox_cuts);
    buffer_free(&it->outbox);
    free(it);
    *self = NULL;
}

bool gateway_bind(gateway *self, const char *endpoint, error *err)
{
    return self->host->net->attach(self->host->net, self->socket, endpoint, err);
}

bool gateway_check_serving(const gateway *self, error *err)
{
    const partition *home = self->home;
    if (partition_refusal(home)) {
        *err = *partition_refusal(home);
        return false;
    }
    if (home->is_placed)
        return true;
    if (home->catalog->version > 0)
        return error_set(err, SQLSTATE_CONNECTION, "agent %s is about to run partition %s",
                         home->agent, home->name);
    return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has not reached its broker yet",
                     home->agent);
}

/* Whoever takes a lobby for the partition that was there has an old catalog. */
static bool check_not_astray(request *asked, const char *op)
{
    static const char *const for_owners[] = {"await", "purge", "catch_up"};
    const partition *home = asked->door->home;
    if (!partition_is_lobby(home->name))
        return true;
    bool is_astray = map_has(&asked->fields, "forwarded");
    for (size_t at = 0; at < COUNT_OF(for_owners); at++)
        is_astray |= strcmp(op, for_owners[at]) == 0;
    return !is_astray ||
           error_set(&asked->err, SQLSTATE_CONNECTION, "agent %s does not run partition %s now",
                     home->agent, home->agent);
}

/* A statement that is cut off by a handover has an unknown outcome. One that is refused just before
 * it is kept by the agent that passed it on, for the next owner. */
static bool check_not_handing_over(request *asked)
{
    const partition *home = asked->door->home;
    return !home->handover_until_us || !asked->ticket || map_has(&asked->fields, "branch") ||
           clock_steady_us(home->host->clock) >= home->handover_until_us ||
           error_set(&asked->err, SQLSTATE_CONNECTION, "agent %s is handing over partition %s",
                     home->agent, home->name);
}

static bool dispatch(request *asked)
{
    const limits *bounds = asked->door->limits;
    if ((int64_t)asked->body.size > bounds->max_frame_bytes)
        return error_set(&asked->err, SQLSTATE_LIMIT,
                         "request of %zu bytes is over max_frame_bytes (%" PRId64 ")",
                         asked->body.size, bounds->max_frame_bytes);
    if (!access_identify(asked))
        return false;
    const msgpack_object *map = message_parse(asked->body, asked->memory, &asked->err);
    if (!map)
        return false;
    if (map->type != MSGPACK_OBJECT_MAP)
        return error_set(&asked->err, SQLSTATE_PROTOCOL, "a request must be a map with an \"op\"");
    asked->fields = map_read(map, asked->memory, &asked->err);
    const char *op = map_string(&asked->fields, "op");
    asked->ticket = (uint64_t)map_int_or(&asked->fields, "ticket", 0);
    if (asked->fields.failed || !gateway_check_serving(asked->door, &asked->err) ||
        !access_admit(asked, op) || !check_not_astray(asked, op))
        return false;

    for (size_t at = 0; at < COUNT_OF(handlers); at++)
        if (strcmp(op, handlers[at].op) == 0)
            return handlers[at].joins_transaction
                       ? check_not_handing_over(asked) &&
                             transaction_admit(asked, handlers[at].handle)
                       : handlers[at].handle(asked);
    suggestion near = {.typed = op};
    for (size_t at = 0; at < COUNT_OF(handlers); at++)
        suggestion_offer(&near, handlers[at].op);
    return error_set(&asked->err, SQLSTATE_PROTOCOL, "there is no op \"%s\"%s%s%s",
                     slice_printable(slice_of(op), MAX_NAME_BYTES, asked->memory),
                     near.best ? "; did you mean \"" : "", near.best ? near.best : "",
                     near.best ? "\"?" : "");
}

static void step_request(request *asked)
{
    asked->deadline_us = DEADLINE_NEVER;
    if (!gateway_check_serving(asked->door, &asked->err) || !asked->step(asked, asked->state))
        request_fail(asked, &asked->err);
}

void gateway_serve(gateway *self, request *asked)
{
    if (!dispatch(asked))
        request_fail(asked, &asked->err);
    /* Most deferred requests are done in their first step, and so keep their order. */
    if (!asked->is_answered)
        step_request(asked);
    if (asked->is_answered) {
        request_finish(&asked);
    } else {
        VECTOR_PUSH(self->deferred, asked);
        self->late_deadline_us = MIN(self->late_deadline_us, asked->deadline_us);
    }
}

int64_t gateway_receive(gateway *self)
{
    net *network = self->host->net;
    net_message message;
    size_t bytes = 0;
    for (int count = 0; count < REQUESTS_PER_STEP && bytes < REQUEST_BYTES_PER_STEP; count++) {
        if (!network->receive(network, self->socket, &message))
            return DEADLINE_NEVER;
        bytes += message.body.size;
        gateway_serve(self, request_new(self, &message));
    }
    return DEADLINE_NOW;
}

int64_t gateway_continue(gateway *self)
{
    int64_t deadline_us = erasers_step(self);
    self->late_deadline_us = DEADLINE_NEVER;
    census_step(self->census);
    /* A local request's handler may add requests and drop others, so the list is packed last. */
    for (size_t at = 0, count = self->deferred.count; at < count; at++) {
        request *asked = self->deferred.items[at];
        if (asked && !asked->is_answered)
            step_request(asked);
        if (asked && asked->is_answered) {
            self->deferred.items[at] = NULL;
            request_finish(&asked);
        } else if (asked) {
            deadline_us = MIN(deadline_us, asked->deadline_us);
        }
    }
    size_t kept = 0;
    VECTOR_EACH (each, self->deferred)
        if (*each)
            self->deferred.items[kept++] = *each;
    self->deferred.count = kept;
    return deadline_us;
}

void gateway_tick(gateway *self)
{
    cursors_expire(self);
    transactions_tick(self);
    staging_expire(self->staging);
    mirror_sessions_expire(self, false);
    backups_expire(self, false);
    roster_tick(&self->home->roster, self->home->catalog, self->home->name);
    census_tick(self->census);
}

void gateway_forget_clients(gateway *self)
{
    while (self->cursors.count > 0)
        cursor_close(self->cursors.items[self->cursors.count - 1]);
    transactions_destroy(self);
    staging_destroy(&self->staging);
    self->staging = staging_new(self);
    mirror_sessions_expire(self, true);
}

void gateway_send_replies(gateway *self)
{
    net *network = self->host->net;
    buffer refusal = {0};
    if (partition_refusal(self->home))
        pack_error(&refusal, partition_refusal(self->home));

    const size_t *cuts = self->outbox_cuts.items, count = self->outbox_cuts.count;
    for (size_t at = 0; at < count; at += 2) {
        const size_t end = at + 2 < count ? cuts[at + 2] : self->outbox.size;
        const slice label = {self->outbox.data + cuts[at], cuts[at + 1] - cuts[at]};
        const slice body = {self->outbox.data + cuts[at + 1], end - cuts[at + 1]};
        network->send(network, self->socket, label, refusal.size ? buffer_slice(&refusal) : body);
    }
    self->outbox_cuts.count = 0;
    self->outbox.size = 0;
    if (self->outbox.capacity > KEPT_OUTBOX_BYTES)
        buffer_free(&self->outbox);
    buffer_free(&refusal);
}
