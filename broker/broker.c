#include "broker/broker.h"

#include "broker/broker_state.h"
#include "broker/moves.h"
#include "topics/directory.h"

#define SETTLE_RETRY_US SECOND_US
#define REQUESTS_PER_STEP 64

bool broker_send_reply(broker *self, slice label)
{
    bool sent =
        self->host.net->send(self->host.net, self->socket, label, buffer_slice(&self->reply));
    self->reply.size = 0;
    return sent;
}

void broker_send_error(broker *self, slice label, const error *failure)
{
    pack_error(&self->reply, failure);
    broker_send_reply(self, label);
}

static bool commit(broker *self, catalog **changed, error *err)
{
    if (catalog_store_commit(self->store, changed, err))
        return true;
    if (!catalog_store_obstacle(self->store))
        platform_report(&self->host, "broker", "%s", err->message);
    self->settle_at_us = broker_now_us(self) + SETTLE_RETRY_US;
    return false;
}

review broker_begin_review(const broker *self)
{
    review begun = {.draft = catalog_store_draft(self->store), .agents = self->leases};
    begun.draft->version++;
    return begun;
}

bool broker_end_review(broker *self, review *done, error *err)
{
    const bool ok = !done->has_changed || commit(self, &done->draft, err);
    for (const char *line = buffer_string(&done->news); ok && *line; line = strchr(line, '\n') + 1)
        platform_report(&self->host, "broker", "%.*s", (int)strcspn(line, "\n"), line);
    catalog_destroy(&done->draft);
    buffer_free(&done->news);
    return ok;
}

static bool handle_in_sync(broker *self, map_reader *request, slice label)
{
    review change = broker_begin_review(self);
    const bool is_read = failover_take_request(&change, request);
    if (!broker_end_review(self, &change, request->err) || !is_read)
        return false;
    map_begin(&self->reply);
    broker_send_reply(self, label);
    return true;
}

static bool handle_stalled(broker *self, map_reader *request, slice label)
{
    if (!failover_take_complaint(catalog_store_current(self->store), self->leases, request))
        return false;
    map_begin(&self->reply);
    broker_send_reply(self, label);
    return true;
}

static bool refuse_request(broker *self, const char *op, error *err)
{
    const catalog *current = catalog_store_current(self->store);
    return error_set(
        err, SQLSTATE_PROTOCOL,
        "this is the broker, which takes only its agents' requests; send \"%s\" to an agent's "
        "port%s%s",
        slice_printable(slice_of(op), MAX_NAME_BYTES, self->scratch),
        current->members.count ? ", such as " : "",
        current->members.count ? current->members.items[0].tcp.requests : "");
}

/* One that cannot reach etcd may have been replaced. */
static bool handle_leader(broker *self, slice label)
{
    const error *obstacle = catalog_store_obstacle(self->store);
    map_writer reply = map_begin(&self->reply);
    pack_bool(map_key(&reply, "leads"), !obstacle || !error_is(obstacle, SQLSTATE_UNAVAILABLE));
    broker_send_reply(self, label);
    return true;
}

static bool handle_backup_catalog(broker *self, slice label)
{
    map_writer reply = map_begin(&self->reply);
    pack_catalog_with_secrets(map_key(&reply, "catalog"), catalog_store_durable(self->store), 0);
    broker_send_reply(self, label);
    return true;
}

/* An agent that is ahead may have heard from this broker's successor, and must not give up. */
static bool check_not_behind(const broker *self, const msgpack_object *request, error *err)
{
    const msgpack_object *theirs = map_find(request, "version");
    const uint64_t own = catalog_store_durable(self->store)->version;
    return !self->is_elected || !theirs || theirs->type != MSGPACK_OBJECT_POSITIVE_INTEGER ||
           theirs->via.u64 <= own ||
           error_set(err, SQLSTATE_UNAVAILABLE,
                     "this broker's catalog is older than the agent's: it has lost the lead, is of "
                     "another cluster, or etcd has been set back");
}

static bool handle_request(broker *self, const net_message *message, error *err)
{
    const msgpack_object *body = message_parse(message->body, self->scratch, err);
    if (!body)
        return false;
    map_reader request = map_read(body, self->scratch, err);
    const char *op = map_string(&request, "op");
    if (request.failed || !check_not_behind(self, body, err))
        return false;
    if (strcmp(op, "backup_catalog") == 0)
        return handle_backup_catalog(self, message->label);
    if (strcmp(op, "leader") == 0)
        return handle_leader(self, message->label);
    if (strcmp(op, "join") == 0)
        return joins_take(self, &request, message->label);
    if (strcmp(op, "in_sync") == 0)
        return handle_in_sync(self, &request, message->label);
    if (strcmp(op, "stalled") == 0)
        return handle_stalled(self, &request, message->label);
    if (strcmp(op, "ddl") == 0)
        return statements_take(self, &request, message->label);
    if (strcmp(op, "replicate") == 0)
        return replicators_take_poll(self->crew, catalog_store_current(self->store), &request,
                                     message->label);
    if (strcmp(op, "redefine") == 0)
        return statements_take_redefinition(self, &request, message->label);
    return refuse_request(self, op, err);
}

static int64_t take_requests(broker *self)
{
    for (int taken = 0; taken < REQUESTS_PER_STEP; taken++) {
        net_message message;
        if (!self->host.net->receive(self->host.net, self->socket, &message))
            return DEADLINE_NEVER;
        error failure;
        if (!handle_request(self, &message, &failure))
            broker_send_error(self, message.label, &failure);
        arena_reset(self->scratch);
    }
    return DEADLINE_NOW;
}

static int64_t answer_replicators(broker *self)
{
    return replicators_answer(self->crew, catalog_store_durable(self->store));
}

static int64_t settle(broker *self)
{
    if (broker_now_us(self) >= self->settle_at_us && !catalog_store_settle(self->store))
        self->settle_at_us = broker_now_us(self) + SETTLE_RETRY_US;
    return catalog_store_is_settled(self->store) ? DEADLINE_NEVER : self->settle_at_us;
}

static int64_t review_partitions(broker *self)
{
    const catalog *current = catalog_store_current(self->store);
    if (current->version != self->reviewed_version) {
        self->reviewed_version = current->version;
        self->review_at_us = failover_has_work(current) || moves_have_work(current)
                                 ? MIN(self->review_at_us, broker_now_us(self) + REVIEW_EVERY_US)
                                 : DEADLINE_NEVER;
    }
    if (broker_now_us(self) >= self->review_at_us) {
        review change = broker_begin_review(self);
        if (broker_now_us(self) >= self->move_at_us)
            moves_review(&change, current->version);
        failover_review(&change);
        const bool ok = broker_end_review(self, &change, &(error){0});
        self->review_at_us = broker_now_us(self) + (ok ? REVIEW_EVERY_US : SETTLE_RETRY_US);
    }
    return self->review_at_us;
}

int64_t broker_step(broker *self)
{
    static int64_t (*const duties[])(broker *) = {
        take_requests, statements_resume,  review_partitions, settle,
        joins_answer,  answer_replicators, statements_answer};
    int64_t deadline_us = DEADLINE_NEVER;
    for (size_t i = 0; i < COUNT_OF(duties); i++) {
        int64_t due_us = duties[i](self);
        deadline_us = MIN(deadline_us, due_us);
    }
    return deadline_us;
}

net_socket *broker_listen(const platform *host, const broker_options *options, error *err)
{
    net *network = host->net;
    net_socket *socket = network->open(network, NET_SERVER, options->limits.max_frame_bytes, err);
    for (size_t i = 0; socket && i < COUNT_OF(options->endpoints); i++)
        if (options->endpoints[i] && !network->attach(network, socket, options->endpoints[i], err))
            network->close(network, &socket);
    return socket;
}

static broker *broker_on(const platform *host, const limits *bounds, catalog_store *store,
                         net_socket *socket)
{
    broker *self = NEW(broker);
    self->host = *host;
    self->limits = *bounds;
    self->scratch = arena_new();
    self->store = store;
    self->socket = socket;
    self->leases = leases_new(host->clock);
    self->review_at_us = DEADLINE_NEVER;
    self->crew = replicators_new(&self->host, self->socket);
    /* Agents that outlived the last broker need a moment to find this one. */
    for (size_t i = 0; i < catalog_store_current(self->store)->members.count; i++)
        VECTOR_PUSH(self->agents, (presence){.up_until_us = broker_now_us(self) + DOWN_AFTER_US});
    return self;
}

broker *broker_new(const platform *host, const broker_options *options, error *err)
{
    catalog_store *store = catalog_store_open(host, options->directory, err);
    net_socket *socket = store ? broker_listen(host, options, err) : NULL;
    if (socket)
        return broker_on(host, &options->limits, store, socket);
    catalog_store_destroy(&store);
    return NULL;
}

broker *broker_lead(const platform *host, const limits *bounds, catalog_store *store,
                    net_socket *socket)
{
    broker *self = broker_on(host, bounds, store, socket);
    self->is_elected = true;
    return self;
}

void broker_resign(broker **self)
{
    broker *ending = *self;
    error gone;
    error_fill(&gone, SQLSTATE_UNAVAILABLE, "the broker has given up the lead; try again");
    statements_dismiss(ending, &gone);
    VECTOR_EACH (agent, ending->agents)
        if (agent->parked)
            broker_send_error(ending, buffer_slice(&agent->label), &gone);
    replicators_dismiss(ending->crew, &gone);
    broker_destroy(self);
}

void broker_destroy(broker **self)
{
    broker *ending = *self;
    if (!ending)
        return;
    if (!ending->is_elected) {
        ending->host.net->close(ending->host.net, &ending->socket);
        catalog_store_destroy(&ending->store);
    }
    VECTOR_EACH (agent, ending->agents)
        buffer_free(&agent->label);
    statements_free(ending);
    replicators_destroy(&ending->crew);
    leases_destroy(&ending->leases);
    VECTOR_FREE(ending->agents);
    arena_destroy(&ending->scratch);
    buffer_free(&ending->reply);
    free(ending);
    *self = NULL;
}
