/* Agents join again and again. Each join waits for a catalog that its agent lacks. */
#include "broker/broker_state.h"
#include "broker/membership.h"
#include "topics/directory.h"

#define JOIN_WAIT_US SECOND_US

static bool record_member(broker *self, const member *agent, error *err)
{
    review change = broker_begin_review(self);
    failover_put_member(&change, agent);
    if (!broker_end_review(self, &change, err))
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
    if (!broker_send_reply(self, buffer_slice(&agent->label)))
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

bool joins_take(broker *self, map_reader *request, slice label)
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
    agent->up_until_us = broker_now_us(self) + DOWN_AFTER_US;
    agent->version = applicant.version;
    agent->taken = taken;
    /* This replaces a join that is parked: its sender has stopped waiting for it. */
    agent->parked = true;
    agent->parked_until_us =
        broker_now_us(self) + (self->review_at_us == DEADLINE_NEVER ? JOIN_WAIT_US : RENEWAL_US);
    agent->label.size = 0;
    buffer_append(&agent->label, label.data, label.size);
    if (!wait)
        answer_join(self, agent);
    return true;
}

void joins_forget_agent(broker *self, size_t at)
{
    presence *agent = &self->agents.items[at];
    map_begin(&self->reply);
    if (agent->parked)
        broker_send_reply(self, buffer_slice(&agent->label));
    self->reply.size = 0;
    buffer_free(&agent->label);
    VECTOR_REMOVE(self->agents, at);
}

int64_t joins_answer(broker *self)
{
    uint64_t version = catalog_store_durable(self->store)->version;
    int64_t deadline_us = DEADLINE_NEVER;
    VECTOR_EACH (agent, self->agents) {
        if (agent->parked &&
            (agent->version != version || broker_now_us(self) >= agent->parked_until_us))
            answer_join(self, agent);
        if (agent->parked && agent->recorded <= version)
            deadline_us = MIN(deadline_us, agent->parked_until_us);
    }
    return deadline_us;
}

const presence *joins_find_laggard(const broker *self, uint64_t version)
{
    VECTOR_EACH (agent, self->agents)
        if (agent->taken < version && broker_now_us(self) < agent->up_until_us)
            return agent;
    return NULL;
}
