#include "broker/replicators.h"

#include "topics/directory.h"

#define POLL_WAIT_US SECOND_US
#define DOWN_AFTER_US (3 * SECOND_US)
#define ERRAND_SECONDS 60
#define MAX_REPLICATORS 64

typedef struct {
    char name[MAX_NAME_BYTES + 1];
    uint64_t instance;
    uint64_t version, revision; /* that it has */
    bool stands_by;             /* by its own account */
    int64_t up_until_us;
    bool parked;
    buffer label;
    int64_t parked_until_us;
} presence;

struct replicators {
    const platform *host;
    net_socket *socket;
    VECTOR(presence) agents;
    uint64_t active;   /* its instance, or 0 */
    uint64_t revision; /* changes with `active` and with the errands */
    /* Until then, one that outlived the last broker may still be on its way to this one. */
    int64_t grace_end_us;
    int64_t step_due_us;
    VECTOR(errand *) errands;
};

static int64_t now_us(const replicators *self)
{
    return clock_steady_us(self->host->clock);
}

replicators *replicators_new(const platform *host, net_socket *socket)
{
    replicators *self = NEW(replicators);
    self->host = host;
    self->socket = socket;
    /* So that no revision or errand of an earlier broker is taken for one of this. */
    self->revision = (clock_random(host->clock) >> 2) + 1;
    self->grace_end_us = now_us(self) + DOWN_AFTER_US;
    return self;
}

void replicators_destroy(replicators **self)
{
    replicators *it = *self;
    if (!it)
        return;
    VECTOR_EACH (agent, it->agents)
        buffer_free(&agent->label);
    VECTOR_FREE(it->agents);
    VECTOR_FREE(it->errands);
    free(it);
    *self = NULL;
}

errand *replicators_post(replicators *self, errand_kind kind, const relation *subject)
{
    errand *posted = NEW(errand);
    posted->id = ++self->revision;
    posted->kind = kind;
    posted->subject = relation_retain(subject);
    posted->give_up_us = now_us(self) + ERRAND_SECONDS * SECOND_US;
    VECTOR_PUSH(self->errands, posted);
    return posted;
}

void replicators_withdraw(replicators *self, errand **posted)
{
    for (size_t at = self->errands.count; at-- > 0;)
        if (self->errands.items[at] == *posted)
            VECTOR_REMOVE(self->errands, at);
    self->revision++;
    relation_release(&(*posted)->subject);
    relation_release(&(*posted)->prepared);
    buffer_free(&(*posted)->notice);
    free(*posted);
    *posted = NULL;
}

static bool read_outcome(map_reader *outcome, errand *done)
{
    buffer_append_string(&done->notice, map_string_or(outcome, "notice", ""));
    if (map_has(outcome, "code")) {
        const char *code = map_string(outcome, "code"), *message = map_string(outcome, "message");
        return error_set(&done->failure, strlen(code) == 5 ? code : SQLSTATE_PROTOCOL, "%s",
                         message);
    }
    if (done->kind == ERRAND_RELEASE)
        return true;
    const msgpack_object *prepared = map_find(outcome->map, "relation");
    if (!prepared)
        return error_set(&done->failure, SQLSTATE_PROTOCOL,
                         "the replication agent has prepared no definition");
    done->prepared = unpack_relation(prepared, &done->failure);
    if (done->prepared && !done->prepared->outside.system)
        return error_set(&done->failure, SQLSTATE_PROTOCOL,
                         "the replication agent has prepared no source, mirror or sink");
    return done->prepared != NULL;
}

static void take_outcome(replicators *self, const msgpack_object *object, arena *memory)
{
    error ignored; /* one without an id is about no errand */
    map_reader entry = map_read(object, memory, &ignored);
    const uint64_t id = map_uint(&entry, "id");
    const msgpack_object *body = map_find(object, "outcome");
    if (!body)
        return;
    map_reader outcome = map_read(body, memory, &ignored);
    VECTOR_EACH (each, self->errands) {
        if ((*each)->id == id && !(*each)->is_done) {
            (*each)->is_done = true;
            (*each)->has_failed = !read_outcome(&outcome, *each);
        }
    }
}

static void refuse_namesake(const char *name, error *err)
{
    error_fill(err, SQLSTATE_WRONG_STATE,
               "another replication agent has started as \"%s\"; give each its own --name", name);
}

static void send_to(replicators *self, presence *agent, buffer *reply)
{
    agent->parked = false;
    self->host->net->send(self->host->net, self->socket, buffer_slice(&agent->label),
                          buffer_slice(reply));
    buffer_free(reply);
}

static void displace(replicators *self, presence *agent, uint64_t instance)
{
    if (agent->parked) {
        error refusal;
        buffer reply = {0};
        refuse_namesake(agent->name, &refusal);
        pack_error(&reply, &refusal);
        send_to(self, agent, &reply);
    }
    if (self->active == agent->instance)
        self->active = instance;
    agent->instance = instance;
}

/* A process that has just started takes its name over, so that a restart has nothing to wait for.
 */
static presence *admit(replicators *self, const char *name, uint64_t instance, bool is_new,
                       error *err)
{
    VECTOR_EACH (agent, self->agents) {
        if (strcmp(agent->name, name) != 0)
            continue;
        if (agent->instance != instance && !is_new) {
            refuse_namesake(name, err);
            return NULL;
        }
        if (agent->instance != instance)
            displace(self, agent, instance);
        return agent;
    }
    if (self->agents.count == MAX_REPLICATORS) {
        error_fill(err, SQLSTATE_LIMIT, "a cluster can have at most %d replication agents",
                   MAX_REPLICATORS);
        return NULL;
    }
    presence added = {.instance = instance};
    memcpy(added.name, name, strlen(name));
    VECTOR_PUSH(self->agents, added);
    return &self->agents.items[self->agents.count - 1];
}

bool replicators_take_poll(replicators *self, const catalog *current, map_reader *request,
                           slice label)
{
    const char *name = map_string(request, "name");
    const uint64_t instance = map_uint(request, "instance");
    const uint64_t cluster_id = map_uint(request, "cluster_id");
    const uint64_t version = map_uint(request, "version");
    const uint64_t revision = map_uint(request, "revision");
    const bool stands_by = map_flag(request, "standby");
    const msgpack_object_array outcomes = map_array_or_empty(request, "outcomes");
    if (request->failed)
        return false;
    if (!instance || !*name || strlen(name) > MAX_NAME_BYTES)
        return error_set(request->err, SQLSTATE_PROTOCOL,
                         "replicate needs an instance, and a name of 1 to %d bytes",
                         MAX_NAME_BYTES);
    if ((cluster_id && cluster_id != current->cluster_id) || version > current->version)
        return error_set(request->err, SQLSTATE_WRONG_STATE,
                         "the broker now has another catalog; start the replication agent again");
    presence *agent = admit(self, name, instance, cluster_id == 0, request->err);
    if (!agent)
        return false;
    agent->version = version;
    agent->revision = revision;
    agent->stands_by = stands_by;
    agent->up_until_us = now_us(self) + DOWN_AFTER_US;
    agent->parked = true;
    agent->parked_until_us = now_us(self) + POLL_WAIT_US;
    agent->label.size = 0;
    buffer_append(&agent->label, label.data, label.size);
    for (uint32_t at = 0; instance == self->active && at < outcomes.size; at++)
        take_outcome(self, &outcomes.ptr[at], request->memory);
    return true;
}

static int64_t choose_active(replicators *self)
{
    const presence *chosen = NULL;
    const bool in_grace = now_us(self) < self->grace_end_us;
    for (size_t at = self->agents.count; at-- > 0;) {
        if (now_us(self) >= self->agents.items[at].up_until_us) {
            buffer_free(&self->agents.items[at].label);
            VECTOR_REMOVE(self->agents, at);
        }
    }
    VECTOR_EACH (agent, self->agents)
        if (agent->instance == self->active || (!chosen && !(in_grace && agent->stands_by)))
            chosen = agent;
    const uint64_t instance = chosen ? chosen->instance : 0;
    self->revision += instance != self->active;
    self->active = instance;
    return chosen ? chosen->up_until_us : in_grace ? self->grace_end_us : DEADLINE_NEVER;
}

/* Time for which the broker itself stood still, as on a slow disk, is nobody's silence. */
static int64_t excuse_own_delay(replicators *self)
{
    const int64_t delay_us = now_us(self) - self->step_due_us;
    VECTOR_EACH (agent, self->agents)
        agent->up_until_us =
            MIN(agent->up_until_us + MAX(delay_us, 0), now_us(self) + DOWN_AFTER_US);
    self->step_due_us = now_us(self) + POLL_WAIT_US;
    return self->agents.count ? self->step_due_us : DEADLINE_NEVER;
}

int64_t replicators_step(replicators *self)
{
    const int64_t due_us = excuse_own_delay(self);
    int64_t deadline_us = choose_active(self);
    deadline_us = MIN(deadline_us, due_us);
    const bool is_deserted = !self->active && now_us(self) >= self->grace_end_us;
    VECTOR_EACH (each, self->errands) {
        errand *waiting = *each;
        if (waiting->is_done)
            continue;
        waiting->is_done = waiting->has_failed = is_deserted || now_us(self) >= waiting->give_up_us;
        if (is_deserted)
            error_fill(&waiting->failure, SQLSTATE_WRONG_STATE,
                       "no replication agent is up; start one with 'weir replicate'");
        else if (waiting->is_done)
            error_fill(&waiting->failure, SQLSTATE_CANCELED,
                       "the replication agent has waited %d seconds for %s; look there for a lock "
                       "or a long transaction",
                       ERRAND_SECONDS, waiting->subject->outside.system);
        else
            deadline_us = MIN(deadline_us, waiting->give_up_us);
    }
    return deadline_us;
}

static void answer_poll(replicators *self, presence *agent, const catalog *current)
{
    buffer reply = {0};
    map_writer fields = map_begin(&reply);
    const bool is_active = agent->instance == self->active;
    if (agent->version != current->version)
        pack_catalog_with_secrets(map_key(&fields, "catalog"), current, agent->version);
    pack_uint(map_key(&fields, "revision"), self->revision);
    pack_bool(map_key(&fields, "active"), is_active);
    pack_array(map_key(&fields, "errands"), is_active ? self->errands.count : 0);
    for (size_t at = 0; is_active && at < self->errands.count; at++) {
        const errand *posted = self->errands.items[at];
        map_writer entry = map_begin(&reply);
        pack_uint(map_key(&entry, "id"), posted->id);
        pack_string(map_key(&entry, "task"),
                    posted->kind == ERRAND_PREPARE ? "prepare" : "release");
        pack_relation_with_secret(map_key(&entry, "relation"), posted->subject);
    }
    send_to(self, agent, &reply);
}

int64_t replicators_answer(replicators *self, const catalog *current)
{
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (agent, self->agents) {
        if (agent->parked &&
            (agent->version != current->version || agent->revision != self->revision ||
             now_us(self) >= agent->parked_until_us))
            answer_poll(self, agent, current);
        if (agent->parked)
            deadline_us = MIN(deadline_us, agent->parked_until_us);
    }
    return deadline_us;
}

void replicators_dismiss(replicators *self, const error *cause)
{
    VECTOR_EACH (agent, self->agents) {
        if (!agent->parked)
            continue;
        buffer reply = {0};
        pack_error(&reply, cause);
        send_to(self, agent, &reply);
    }
}
