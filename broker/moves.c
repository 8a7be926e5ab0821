#include "broker/moves.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/partitions.h"

/* So that a drain does not take all of an agent's disk and network at once. */
#define MAX_FILLS_PER_AGENT 2
#define ABANDON_AFTER_US MINUTE_US

static bool is_named(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
}

void move_request(review *self, partition_entry *entry, const char *agent)
{
    if (is_named(partition_destination(entry), agent))
        return;
    if (is_named(entry->agent, agent)) {
        review_tell(self, entry, "stays on agent %s", agent);
        entry->moving_to[0] = '\0';
    } else {
        review_tell(self, entry, "is to move from agent %s to %s", entry->agent, agent);
        snprintf(entry->moving_to, sizeof entry->moving_to, "%s", agent);
    }
}

static bool takes_partitions(const review *self, const member *agent)
{
    return agent && !agent->is_draining && !leases_find(self->agents, agent->name).has_ended;
}

/* Where its name says that it belongs, if that agent can have it; else NULL. */
static const member *find_home(const review *self, const partition_entry *entry)
{
    char pin[MAX_PARTITION_NAME_BYTES + 1];
    const partition_entry *beside =
        partition_name_pin(entry->name, pin) ? catalog_find_partition(self->draft, pin) : NULL;
    const member *home =
        catalog_find_member(self->draft, beside ? partition_destination(beside) : entry->name);
    return takes_partitions(self, home) ? home : NULL;
}

/* Among equals it stays, or goes where its files are already. NULL if no agent can have it. */
static const member *choose_agent(const review *self, const partition_entry *entry)
{
    const member *best = find_home(self, entry);
    size_t best_cost = best ? 0 : SIZE_MAX;
    VECTOR_EACH (agent, self->draft->members) {
        const size_t effort = is_named(partition_destination(entry), agent->name) ? 0
                              : partition_find_replica(entry, agent->name)        ? 1
                                                                                  : 2;
        const size_t cost = 3 * catalog_load_beside(self->draft, agent, entry->name) + effort;
        if (cost < best_cost && takes_partitions(self, agent)) {
            best = agent;
            best_cost = cost;
        }
    }
    return best;
}

/* Each change lowers the load of the busier of two agents, so this comes to rest. */
size_t moves_rebalance(review *self)
{
    catalog *plan = catalog_copy(self->draft);
    review trial = {.draft = plan, .agents = self->agents};
    for (size_t round = 0; round < plan->partitions.count; round++) {
        trial.has_changed = false;
        VECTOR_EACH (entry, plan->partitions) {
            const member *best = choose_agent(&trial, entry);
            if (best && !leases_find(self->agents, entry->agent).has_ended)
                move_request(&trial, entry, best->name);
        }
        if (!trial.has_changed)
            break;
    }
    size_t count = 0;
    for (size_t at = 0; at < plan->partitions.count; at++) {
        partition_entry *entry = &self->draft->partitions.items[at];
        move_request(self, entry, partition_destination(&plan->partitions.items[at]));
        count += partition_is_leaving(entry);
    }
    buffer_free(&trial.news);
    catalog_destroy(&plan);
    return count;
}

static size_t count_fills(const review *self, const char *agent)
{
    size_t count = 0;
    VECTOR_EACH (each, self->draft->partitions) {
        const replica *copy = partition_find_replica(each, agent);
        count += copy && !copy->is_in_sync && is_named(each->moving_to, agent) &&
                 leases_find(self->agents, each->agent).is_up;
    }
    return count;
}

/* The old owner has all that was acknowledged, so it can take over again if the new one fails. */
static void hand_over(review *self, partition_entry *entry, const member *heir)
{
    const member *old = catalog_find_member(self->draft, entry->agent);
    catalog_give_partition(self->draft, entry->name, heir->name);
    partition_add_replica(entry, old)->is_in_sync = true;
    memcpy(entry->moving_to, heir->name, sizeof entry->moving_to);
    review_tell(self, entry, "agent %s hands over to %s in epoch %" PRIu64, old->name, heir->name,
                entry->epoch);
}

static void advance(review *self, partition_entry *entry, uint64_t version)
{
    const member *heir = catalog_find_member(self->draft, entry->moving_to);
    const lease held = leases_find(self->agents, heir->name);
    const lease owner = leases_find(self->agents, entry->agent);
    const replica *copy = partition_find_replica(entry, heir->name);
    if (heir->is_draining || held.absent_us >= ABANDON_AFTER_US) {
        review_tell(self, entry, "stays on agent %s, as %s is %s", entry->agent, heir->name,
                    heir->is_draining ? "draining" : "down");
        entry->moving_to[0] = '\0';
    } else if (!held.is_up || !owner.is_up) {
        return;
    } else if (copy && copy->is_in_sync && owner.taken >= version) {
        /* The owner knows of the move, and so holds nothing back from the replica. */
        hand_over(self, entry, heir);
    } else if (!copy && entry->replica_count < MAX_REPLICAS &&
               count_fills(self, heir->name) < MAX_FILLS_PER_AGENT) {
        partition_add_replica(entry, heir);
        review_tell(self, entry, "agent %s takes a copy", heir->name);
    }
}

static void review_move(review *self, partition_entry *entry, uint64_t version)
{
    if (partition_is_leaving(entry)) {
        advance(self, entry, version);
        return;
    }
    const lease owner = leases_find(self->agents, entry->agent);
    if (entry->moving_to[0] && owner.is_up && owner.taken >= version &&
        !leases_heard(self->agents, entry->agent, WORD_FAILED, entry)) {
        review_tell(self, entry, "has moved to agent %s", entry->agent);
        entry->moving_to[0] = '\0';
    }
}

void moves_review(review *self, uint64_t version)
{
    VECTOR_EACH (entry, self->draft->partitions) {
        const member *heir = NULL;
        const bool was_moving = entry->moving_to[0];
        if (!was_moving && catalog_find_member(self->draft, entry->agent)->is_draining)
            heir = choose_agent(self, entry);
        if (heir)
            move_request(self, entry, heir->name);
        if (was_moving)
            review_move(self, entry, version);
    }
}

bool moves_have_work(const catalog *current)
{
    VECTOR_EACH (entry, current->partitions)
        if (entry->moving_to[0] || catalog_find_member(current, entry->agent)->is_draining)
            return true;
    return false;
}
