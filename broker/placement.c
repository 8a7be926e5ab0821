#include "broker/placement.h"

#include "base/partitions.h"
#include "base/sharding.h"
#include "base/suggest.h"
#include "broker/moves.h"

#define fail_at(err, where, ...)                                                                   \
    (error_fill(err, __VA_ARGS__), (err)->position = (where).position, false)

static bool fail_missing(const char *kind, identifier name, const suggestion *near, error *err)
{
    return fail_at(err, name, SQLSTATE_NO_OBJECT, "%s \"%s\" does not exist%s%s%s", kind, name.name,
                   near->best ? "; did you mean \"" : "; see weir.", near->best ? near->best : kind,
                   near->best ? "\"?" : "s");
}

static member *require_agent(catalog *draft, identifier name, error *err)
{
    suggestion near = {.typed = name.name};
    VECTOR_EACH (each, draft->members) {
        if (strcmp(each->name, name.name) == 0)
            return each;
        suggestion_offer(&near, each->name);
    }
    fail_missing("agent", name, &near, err);
    return NULL;
}

static bool move(review *self, identifier name, const member *target, buffer *notice, error *err)
{
    partition_entry *entry = catalog_edit_partition(self->draft, name.name);
    if (!entry) {
        suggestion near = {.typed = name.name};
        VECTOR_EACH (each, self->draft->partitions)
            suggestion_offer(&near, each->name);
        return fail_missing("partition", name, &near, err);
    }
    if (target->is_draining)
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "agent %s is draining, and takes no partitions; ALTER AGENT ... RESUME "
                         "ends that",
                         target->name);
    if (strcmp(entry->agent, target->name) == 0) {
        buffer_printf(notice, "partition %s stays on agent %s", entry->name, target->name);
    } else if (!partition_check_not_lost(self->draft, entry, err)) {
        return false;
    } else if (leases_find(self->agents, target->name).has_ended) {
        return error_set(err, SQLSTATE_WRONG_STATE, "agent %s is down; start it first",
                         target->name);
    } else if (leases_find(self->agents, entry->agent).has_ended) {
        buffer_printf(notice, "the move waits for agent %s, which is down", entry->agent);
    }
    move_request(self, entry, target->name);
    return true;
}

static const member *find_other(const review *self, const member *agent)
{
    const member *found = NULL;
    VECTOR_EACH (each, self->draft->members)
        if (each != agent && !each->is_draining &&
            (!found || !leases_find(self->agents, found->name).is_up))
            found = each;
    return found;
}

static bool check_has_other(const review *self, const member *agent, error *err)
{
    return find_other(self, agent) ||
           error_set(err, SQLSTATE_WRONG_STATE,
                     "no other agent could take over from %s; start one, or resume one that is "
                     "draining",
                     agent->name);
}

static bool drain(review *self, member *agent, buffer *notice, error *err)
{
    if (!check_has_other(self, agent, err))
        return false;
    if (leases_find(self->agents, agent->name).has_ended)
        buffer_printf(notice, "agent %s is down, so what only it has waits for it", agent->name);
    agent->is_draining = true;
    return true;
}

static void resume(review *self, member *agent)
{
    VECTOR_EACH (entry, self->draft->partitions)
        if (agent->is_draining && strcmp(entry->agent, agent->name) == 0)
            move_request(self, entry, agent->name);
    agent->is_draining = false;
}

/* One that users have made, in the partition or on its rejected rows; or NULL. */
static const relation *find_resident(const catalog *cluster, const partition_entry *entry)
{
    VECTOR_EACH (each, cluster->relations) {
        const char *home = (*each)->id == entry->rejected_id ? NULL : (*each)->partition;
        if ((home && strcmp(home, entry->name) == 0) || relation_reads(*each, entry->rejected_id))
            return catalog_whole(cluster, *each);
    }
    return NULL;
}

static bool check_needless(const review *self, const partition_entry *entry, const member *agent,
                           error *err)
{
    const relation *resident = find_resident(self->draft, entry);
    const replica *copy = partition_find_replica(entry, agent->name);
    if (resident && strcmp(entry->agent, agent->name) == 0)
        return error_set(err, SQLSTATE_DEPENDENTS,
                         "agent %s still has partition %s, with \"%s\"; %s", agent->name,
                         entry->name, resident->name,
                         leases_find(self->agents, agent->name).has_ended
                             ? "start the agent and drain it, or drop the relations that it has"
                         : agent->is_draining ? "wait until weir.partitions shows that it has moved"
                                              : "use ALTER AGENT ... DRAIN first");
    /* This one keeps its identity, so a part of a copy would pass for the whole. */
    if (entry->rejected_id == TOPIC_REJECTED && entry->replica_count > 0 &&
        strcmp(entry->agent, agent->name) == 0)
        return error_set(err, SQLSTATE_DEPENDENTS,
                         "partition %s, with weir.rejected, is being copied from agent %s; wait "
                         "for that, or end it with ALTER AGENT ... RESUME",
                         entry->name, agent->name);
    if (copy && copy->is_in_sync && partition_copies_in_sync(entry) == 2 &&
        (entry->needs_replica || entry->moving_to[0] ||
         !leases_find(self->agents, entry->agent).is_up))
        return error_set(err, SQLSTATE_DEPENDENTS,
                         "agent %s has the only replica of partition %s that is in sync; %s",
                         agent->name, entry->name,
                         entry->needs_replica
                             ? "drain it to another agent, or lower the option replicas"
                             : "wait until weir.partitions shows that it has moved");
    return true;
}

static bool drop_agent(review *self, const member *agent, buffer *notice, error *err)
{
    catalog *draft = self->draft;
    if (!check_has_other(self, agent, err))
        return false;
    VECTOR_EACH (entry, draft->partitions)
        if (!check_needless(self, entry, agent, err))
            return false;

    const member *heir = find_other(self, agent);
    VECTOR_EACH (entry, draft->partitions) {
        partition_remove_replica(entry, agent->name);
        if (strcmp(entry->moving_to, agent->name) == 0)
            entry->moving_to[0] = '\0';
        if (strcmp(entry->agent, agent->name) != 0)
            continue;
        if (entry->rejected_id == TOPIC_REJECTED)
            buffer_printf(notice, "weir.rejected starts empty, on agent %s", heir->name);
        entry->moving_to[0] = '\0';
        entry->replica_count = 0;
        catalog_give_partition(draft, entry->name, heir->name);
        catalog_renew_partition(draft, entry->name);
    }
    VECTOR_REMOVE(draft->members, (size_t)(agent - draft->members.items));
    catalog_drop_empty_partitions(draft);
    return true;
}

static bool rebalance(review *self, buffer *notice)
{
    const size_t count = moves_rebalance(self);
    if (count == 0)
        buffer_append_string(notice, "no partition needs to move");
    else
        buffer_printf(notice, "%zu partition%s moving; see weir.partitions", count,
                      count == 1 ? " is" : "s are");
    return true;
}

bool placement_apply(review *self, const ast_ddl *ddl, buffer *notice, error *err)
{
    const ast_placement *syntax = ddl->placement;
    if (syntax->verb == PLACEMENT_REBALANCE)
        return rebalance(self, notice);
    member *agent = require_agent(self->draft, syntax->agent, err);
    if (!agent && ddl->conditional)
        buffer_printf(notice, "agent \"%s\" does not exist, skipping", syntax->agent.name);
    if (!agent)
        return ddl->conditional;
    switch (syntax->verb) {
    case PLACEMENT_MOVE:
        return move(self, syntax->partition, agent, notice, err);
    case PLACEMENT_DRAIN:
        return drain(self, agent, notice, err);
    case PLACEMENT_RESUME:
        resume(self, agent);
        return true;
    default:
        return drop_agent(self, agent, notice, err);
    }
}
