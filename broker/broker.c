#include "broker/broker.h"

#include "broker/failover.h"
#include "broker/membership.h"
#include "broker/moves.h"
#include "broker/open_ddl.h"
#include "broker/placement.h"
#include "sql/ddl.h"
#include "sql/parse/parser.h"
#include "topics/directory.h"

#define JOIN_WAIT_US SECOND_US
#define DOWN_AFTER_US (3 * SECOND_US)
/* An agent that keeps joining but cannot store the catalog must not hold DDL up for good. */
#define DDL_WAIT_US (10 * SECOND_US)
#define SETTLE_RETRY_US SECOND_US
#define MAX_WAITING_DDL 1024
#define REQUESTS_PER_STEP 64

/* What is known of a member since the broker started. */
typedef struct {
    int64_t up_until_us;
    uint64_t version;  /* on its disk */
    uint64_t taken;    /* the version that all its partitions have */
    uint64_t recorded; /* the version that describes it, which its join waits for */
    bool parked;       /* a join awaits its reply */
    buffer label;
    int64_t parked_until_us;
} presence;

/* A statement that is in the catalog, and whose reply waits for the store and the agents. */
typedef struct {
    buffer label, notice;
    uint64_t version;
    int64_t give_up_us;
    bool has_placed_replicas;
    bool is_placement;
} waiting_ddl;

struct broker {
    platform host;
    limits limits;
    catalog_store *store;
    net_socket *socket;
    bool is_elected;         /* and borrows those two */
    VECTOR(presence) agents; /* one for each member, in the catalog's order */
    leases *leases;
    uint64_t reviewed_version;
    int64_t review_at_us; /* DEADLINE_NEVER while no partition has replicas or moves */
    /* Moves wait for the reply to the statement that asks for them, whose door they may close. */
    int64_t move_at_us;
    replicators *crew;
    VECTOR(open_ddl) open;
    VECTOR(waiting_ddl) waiting;
    int64_t settle_at_us;
    arena *scratch;
    buffer reply;
};

static int64_t now_us(const broker *self)
{
    return clock_steady_us(self->host.clock);
}

static bool send_reply(broker *self, slice label)
{
    bool sent =
        self->host.net->send(self->host.net, self->socket, label, buffer_slice(&self->reply));
    self->reply.size = 0;
    return sent;
}

static void send_error(broker *self, slice label, const error *failure)
{
    pack_error(&self->reply, failure);
    send_reply(self, label);
}

static bool commit(broker *self, catalog **changed, error *err)
{
    if (catalog_store_commit(self->store, changed, err))
        return true;
    if (!catalog_store_obstacle(self->store))
        platform_report(&self->host, "broker", "%s", err->message);
    self->settle_at_us = now_us(self) + SETTLE_RETRY_US;
    return false;
}

static review begin_review(const broker *self)
{
    review begun = {.draft = catalog_store_draft(self->store), .agents = self->leases};
    begun.draft->version++;
    return begun;
}

/* Takes the draft. */
static bool end_review(broker *self, review *done, error *err)
{
    const bool ok = !done->has_changed || commit(self, &done->draft, err);
    for (const char *line = buffer_string(&done->news); ok && *line; line = strchr(line, '\n') + 1)
        platform_report(&self->host, "broker", "%.*s", (int)strcspn(line, "\n"), line);
    catalog_destroy(&done->draft);
    buffer_free(&done->news);
    return ok;
}

static bool record_member(broker *self, const member *agent, error *err)
{
    review change = begin_review(self);
    failover_put_member(&change, agent);
    if (!end_review(self, &change, err))
        return false;
    if (self->agents.count < catalog_store_current(self->store)->members.count)
        VECTOR_PUSH(self->agents, (presence){0});
    const catalog *current = catalog_store_current(self->store);
    const size_t at = catalog_find_member(current, agent->name) - current->members.items;
    self->agents.items[at].recorded = current->version;
    return true;
}

static void answer_join(broker *self, presence *agent)
{
    const catalog *durable = catalog_store_durable(self->store);
    if (durable->version < agent->recorded)
        return;
    map_writer reply = map_begin(&self->reply);
    if (agent->version != durable->version)
        pack_catalog(map_key(&reply, "catalog"), durable, agent->version);
    agent->parked = false;
    if (!send_reply(self, buffer_slice(&agent->label)))
        agent->up_until_us = 0;
}

static bool read_application(map_reader *request, application *out)
{
    const msgpack_object *agent = map_find(request->map, "member");
    *out = (application){.cluster_id = map_uint(request, "cluster_id"),
                         .version = map_uint(request, "version")};
    if (request->failed)
        return false;
    if (!agent)
        return error_set(request->err, SQLSTATE_PROTOCOL, "join needs the field \"member\"");
    if (out->version && !out->cluster_id)
        return error_set(request->err, SQLSTATE_PROTOCOL,
                         "a join with a version needs a cluster_id");
    return unpack_member(agent, &out->agent, request->err);
}

static bool handle_join(broker *self, map_reader *request, slice label)
{
    bool wait = map_flag(request, "wait");
    application applicant;
    if (!read_application(request, &applicant))
        return false;
    const uint64_t taken = (uint64_t)map_int_or(request, "taken", (int64_t)applicant.version);
    const catalog *current = catalog_store_current(self->store);
    if (!membership_admits(current, &applicant, request->err) ||
        !leases_admit(self->leases, catalog_find_member(current, applicant.agent.name),
                      &applicant.agent, request->err))
        return false;
    leases_renew(self->leases, applicant.agent.name, request->map);
    if (!membership_is_current(current, &applicant.agent) &&
        !record_member(self, &applicant.agent, request->err))
        return false;

    current = catalog_store_current(self->store);
    size_t at = catalog_find_member(current, applicant.agent.name) - current->members.items;
    presence *agent = &self->agents.items[at];
    agent->up_until_us = now_us(self) + DOWN_AFTER_US;
    agent->version = applicant.version;
    agent->taken = taken;
    /* This replaces a join that is parked: its sender has stopped waiting for it. */
    agent->parked = true;
    agent->parked_until_us =
        now_us(self) + (self->review_at_us == DEADLINE_NEVER ? JOIN_WAIT_US : RENEWAL_US);
    agent->label.size = 0;
    buffer_append(&agent->label, label.data, label.size);
    if (!wait)
        answer_join(self, agent);
    return true;
}

static const statement *read_ddl(broker *self, map_reader *request, arena *memory)
{
    const char *sql = map_string(request, "sql");
    if (request->failed)
        return NULL;
    slice text = slice_of(sql);
    if (text.size > (size_t)self->limits.max_statement_bytes) {
        error_fill(request->err, SQLSTATE_LIMIT,
                   "statement of %zu bytes is over max_statement_bytes (%zu)", text.size,
                   (size_t)self->limits.max_statement_bytes);
        return NULL;
    }
    const statement *parsed = sql_parse(text, (int)self->limits.max_nesting, memory, request->err);
    if (!parsed || parsed->kind == STATEMENT_DDL)
        return parsed;
    error_fill(request->err, SQLSTATE_PROTOCOL,
               "the broker runs only CREATE, ALTER and DROP; send this to an agent's port");
    return NULL;
}

/* Takes the notice. */
static waiting_ddl *await_agents(broker *self, buffer *notice, slice label)
{
    waiting_ddl done = {.notice = *notice,
                        .version = catalog_store_current(self->store)->version,
                        .give_up_us = now_us(self) + DDL_WAIT_US};
    *notice = (buffer){0};
    buffer_append(&done.label, label.data, label.size);
    VECTOR_PUSH(self->waiting, done);
    return &self->waiting.items[self->waiting.count - 1];
}

/* Takes the catalog and the notice. The reply to a statement that changed nothing waits for the
 * agents too: it may repeat one whose reply was lost. */
static bool conclude(broker *self, const catalog *draft, catalog **next, buffer *notice,
                     slice label, error *err)
{
    review change = {.draft = *next, .agents = self->leases};
    const bool is_new = (*next)->version != draft->version;
    *next = NULL;
    if (is_new)
        failover_review_ddl(&change, draft->next_id);
    const bool has_placed_replicas = change.has_changed;
    change.has_changed = is_new;
    if (!end_review(self, &change, err))
        return false;
    await_agents(self, notice, label)->has_placed_replicas = has_placed_replicas;
    return true;
}

/* Its join is answered, so that it asks again and is refused. */
static void forget_agent(broker *self, size_t at)
{
    presence *agent = &self->agents.items[at];
    map_begin(&self->reply);
    if (agent->parked)
        send_reply(self, buffer_slice(&agent->label));
    self->reply.size = 0;
    buffer_free(&agent->label);
    VECTOR_REMOVE(self->agents, at);
}

/* As conclude(). */
static bool conclude_placement(broker *self, const open_ddl *ddl, const catalog *before,
                               catalog **next, buffer *notice, error *err)
{
    review change = {.draft = *next, .agents = self->leases};
    *next = NULL;
    const bool ok = placement_apply(&change, ddl->tree->ddl, notice, err);
    change.has_changed = ok;
    if (!end_review(self, &change, err) || !ok)
        return false;
    for (size_t at = before->members.count; at-- > 0;)
        if (!catalog_find_member(catalog_store_current(self->store),
                                 before->members.items[at].name))
            forget_agent(self, at);
    await_agents(self, notice, ddl->label)->is_placement = true;
    self->move_at_us = DEADLINE_NEVER;
    return true;
}

static ddl_progress run_ddl(broker *self, open_ddl *ddl, error *err)
{
    catalog *draft = catalog_store_draft(self->store), *next;
    buffer notice = {0};
    ddl_progress progress = open_ddl_apply(ddl, self->crew, draft, &next, &notice, err);
    if (progress == DDL_APPLIED &&
        !(ddl->tree->ddl->placement ? conclude_placement(self, ddl, draft, &next, &notice, err)
                                    : conclude(self, draft, &next, &notice, ddl->label, err)))
        progress = DDL_FAILED;
    buffer_free(&notice);
    catalog_destroy(&draft);
    return progress;
}

static bool check_room(const broker *self, error *err)
{
    return self->waiting.count + self->open.count < MAX_WAITING_DDL ||
           error_set(err, SQLSTATE_UNAVAILABLE,
                     "%d statements are waiting for agents already; try again", MAX_WAITING_DDL);
}

static bool handle_ddl(broker *self, map_reader *request, slice label)
{
    if (!check_room(self, request->err))
        return false;
    open_ddl ddl = {.memory = arena_new()};
    ddl.label = (slice){arena_copy(ddl.memory, label.data, label.size), label.size};
    ddl.user_id = (uint64_t)map_int_or(request, "user", USER_CLUSTER);
    ddl.tree = read_ddl(self, request, ddl.memory);
    const ddl_progress progress = ddl.tree ? run_ddl(self, &ddl, request->err) : DDL_FAILED;
    if (progress == DDL_WAITS)
        VECTOR_PUSH(self->open, ddl);
    else
        open_ddl_free(&ddl, self->crew);
    return progress != DDL_FAILED;
}

static bool handle_redefine(broker *self, map_reader *request, slice label)
{
    error *err = request->err;
    const msgpack_object *packed = map_find(request->map, "relation");
    if (!packed)
        return error_set(err, SQLSTATE_PROTOCOL, "redefine needs the field \"relation\"");
    relation *changed = check_room(self, err) ? unpack_relation(packed, err) : NULL;
    if (!changed)
        return false;
    buffer notice = {0};
    catalog *draft = catalog_store_draft(self->store);
    catalog *next = ddl_redefine(changed, draft, &notice, err);
    const bool ok = next && conclude(self, draft, &next, &notice, label, err);
    buffer_free(&notice);
    catalog_destroy(&draft);
    relation_release(&changed);
    return ok;
}

static bool handle_in_sync(broker *self, map_reader *request, slice label)
{
    review change = begin_review(self);
    const bool is_read = failover_take_request(&change, request);
    if (!end_review(self, &change, request->err) || !is_read)
        return false;
    map_begin(&self->reply);
    send_reply(self, label);
    return true;
}

static bool handle_stalled(broker *self, map_reader *request, slice label)
{
    if (!failover_take_complaint(catalog_store_current(self->store), self->leases, request))
        return false;
    map_begin(&self->reply);
    send_reply(self, label);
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
    send_reply(self, label);
    return true;
}

static bool handle_backup_catalog(broker *self, slice label)
{
    map_writer reply = map_begin(&self->reply);
    pack_catalog_with_secrets(map_key(&reply, "catalog"), catalog_store_durable(self->store), 0);
    send_reply(self, label);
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
        return handle_join(self, &request, message->label);
    if (strcmp(op, "in_sync") == 0)
        return handle_in_sync(self, &request, message->label);
    if (strcmp(op, "stalled") == 0)
        return handle_stalled(self, &request, message->label);
    if (strcmp(op, "ddl") == 0)
        return handle_ddl(self, &request, message->label);
    if (strcmp(op, "replicate") == 0)
        return replicators_take_poll(self->crew, catalog_store_current(self->store), &request,
                                     message->label);
    if (strcmp(op, "redefine") == 0)
        return handle_redefine(self, &request, message->label);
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
            send_error(self, message.label, &failure);
        arena_reset(self->scratch);
    }
    return DEADLINE_NOW;
}

static int64_t resume_ddls(broker *self)
{
    int64_t deadline_us = replicators_step(self->crew);
    for (size_t at = 0; at < self->open.count;) {
        open_ddl *ddl = &self->open.items[at];
        if (open_ddl_is_waiting(ddl)) {
            at++;
            continue;
        }
        error failure;
        const ddl_progress progress = run_ddl(self, ddl, &failure);
        deadline_us = DEADLINE_NOW;
        if (progress == DDL_FAILED)
            send_error(self, ddl->label, &failure);
        if (progress != DDL_WAITS) {
            open_ddl_free(ddl, self->crew);
            VECTOR_REMOVE(self->open, at);
        }
    }
    return deadline_us;
}

static int64_t answer_replicators(broker *self)
{
    return replicators_answer(self->crew, catalog_store_durable(self->store));
}

static int64_t settle(broker *self)
{
    if (now_us(self) >= self->settle_at_us && !catalog_store_settle(self->store))
        self->settle_at_us = now_us(self) + SETTLE_RETRY_US;
    return catalog_store_is_settled(self->store) ? DEADLINE_NEVER : self->settle_at_us;
}

static int64_t review_partitions(broker *self)
{
    const catalog *current = catalog_store_current(self->store);
    if (current->version != self->reviewed_version) {
        self->reviewed_version = current->version;
        self->review_at_us = failover_has_work(current) || moves_have_work(current)
                                 ? MIN(self->review_at_us, now_us(self) + REVIEW_EVERY_US)
                                 : DEADLINE_NEVER;
    }
    if (now_us(self) >= self->review_at_us) {
        review change = begin_review(self);
        if (now_us(self) >= self->move_at_us)
            moves_review(&change, current->version);
        failover_review(&change);
        const bool ok = end_review(self, &change, &(error){0});
        self->review_at_us = now_us(self) + (ok ? REVIEW_EVERY_US : SETTLE_RETRY_US);
    }
    return self->review_at_us;
}

static int64_t answer_joins(broker *self)
{
    uint64_t version = catalog_store_durable(self->store)->version;
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (agent, self->agents) {
        if (agent->parked && (agent->version != version || now_us(self) >= agent->parked_until_us))
            answer_join(self, agent);
        if (agent->parked && agent->recorded <= version)
            deadline_us = MIN(deadline_us, agent->parked_until_us);
    }
    return deadline_us;
}

/* An agent that is up and lacks that version, or NULL. */
static const presence *find_laggard(const broker *self, uint64_t version)
{
    VECTOR_EACH (agent, self->agents)
        if (agent->taken < version && now_us(self) < agent->up_until_us)
            return agent;
    return NULL;
}

static const partition_entry *find_filling(const broker *self, const waiting_ddl *done)
{
    return done->has_placed_replicas
               ? failover_find_filling(catalog_store_durable(self->store), self->leases)
               : NULL;
}

static void answer_ddl(broker *self, waiting_ddl *done, const presence *laggard)
{
    if (done->version > catalog_store_durable(self->store)->version) {
        const error *obstacle = catalog_store_obstacle(self->store);
        error unknown;
        error_fill(&unknown, SQLSTATE_OUTCOME_UNKNOWN,
                   "etcd has not confirmed the change, so check later whether it was made%s%s",
                   obstacle ? ": " : "", obstacle ? obstacle->message : "");
        send_error(self, buffer_slice(&done->label), &unknown);
        return;
    }
    if (laggard) {
        const member *members = catalog_store_current(self->store)->members.items;
        buffer_printf(&done->notice, "%sagent \"%s\" has not taken the change yet",
                      done->notice.size ? "; " : "", members[laggard - self->agents.items].name);
    }
    const partition_entry *filling = find_filling(self, done);
    if (filling)
        buffer_printf(&done->notice,
                      "%spartition %s is still being copied; weir.partitions shows when its "
                      "replicas are in sync",
                      done->notice.size ? "; " : "", filling->name);
    map_writer reply = map_begin(&self->reply);
    pack_uint(map_key(&reply, "version"), done->version);
    if (done->notice.size)
        pack_text(map_key(&reply, "notice"), buffer_slice(&done->notice));
    send_reply(self, buffer_slice(&done->label));
}

static void waiting_ddl_free(waiting_ddl *self)
{
    buffer_free(&self->label);
    buffer_free(&self->notice);
}

/* Versions and time limits both rise along the queue, so none can be ready before the first. */
static int64_t answer_ddls(broker *self)
{
    while (self->waiting.count) {
        waiting_ddl *first = &self->waiting.items[0];
        const presence *laggard = find_laggard(self, first->version);
        const bool is_stored = first->version <= catalog_store_durable(self->store)->version;
        if ((laggard || !is_stored || find_filling(self, first)) &&
            now_us(self) < first->give_up_us)
            return laggard ? MIN(laggard->up_until_us, first->give_up_us) : first->give_up_us;
        answer_ddl(self, first, laggard);
        if (first->is_placement)
            self->move_at_us = now_us(self) + REVIEW_EVERY_US;
        waiting_ddl_free(first);
        VECTOR_REMOVE(self->waiting, 0);
    }
    return DEADLINE_NEVER;
}

int64_t broker_step(broker *self)
{
    static int64_t (*const duties[])(broker *) = {take_requests, resume_ddls,  review_partitions,
                                                  settle,        answer_joins, answer_replicators,
                                                  answer_ddls};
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
        VECTOR_PUSH(self->agents, (presence){.up_until_us = now_us(self) + DOWN_AFTER_US});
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
    VECTOR_EACH (done, ending->waiting)
        answer_ddl(ending, done, find_laggard(ending, done->version));
    VECTOR_EACH (ddl, ending->open)
        send_error(ending, ddl->label, &gone);
    VECTOR_EACH (agent, ending->agents)
        if (agent->parked)
            send_error(ending, buffer_slice(&agent->label), &gone);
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
    VECTOR_EACH (done, ending->waiting)
        waiting_ddl_free(done);
    VECTOR_EACH (ddl, ending->open)
        open_ddl_free(ddl, ending->crew);
    replicators_destroy(&ending->crew);
    leases_destroy(&ending->leases);
    VECTOR_FREE(ending->open);
    VECTOR_FREE(ending->agents);
    VECTOR_FREE(ending->waiting);
    arena_destroy(&ending->scratch);
    buffer_free(&ending->reply);
    free(ending);
    *self = NULL;
}
