#include "broker/failover.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/partitions.h"

/* How long a partition that can go on without a replica waits for it, before it gets another. */
#define REPLACE_AFTER_US MINUTE_US

void review_tell(review *self, const partition_entry *entry, const char *format, ...)
{
    char line[sizeof(error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    buffer_printf(&self->news, "partition %s: %s\n", entry->name, line);
    self->has_changed = true;
}

static const member *member_named(const review *self, const char *agent)
{
    const member *found = catalog_find_member(self->draft, agent);
    ASSERT(found);
    return found;
}

static size_t count_held(const catalog *cluster, const char *agent, bool with_replicas)
{
    size_t count = 0;
    VECTOR_EACH (each, cluster->partitions)
        count += strcmp(each->agent, agent) == 0 ||
                 (with_replicas && partition_find_replica(each, agent));
    return count;
}

typedef enum { HEIR_ANY, HEIR_UP, HEIR_WITNESS } heir_kind;

/* A witness has seen the owner go. An agent that has only just been heard from may merely be the
 * first to reach a broker that was itself away. */
static bool may_inherit(const review *self, const partition_entry *entry, const replica *copy,
                        heir_kind kind)
{
    const lease held = leases_find(self->agents, copy->agent);
    return copy->is_in_sync && (kind == HEIR_ANY || held.is_up) &&
           (kind != HEIR_WITNESS || held.is_steady ||
            leases_heard(self->agents, copy->agent, WORD_ORPHANED, entry));
}

/* Where the partition is moving to; or else the agent that is not draining, and runs the fewest. */
static const member *choose_heir(const review *self, const partition_entry *entry, heir_kind kind)
{
    const member *best = NULL;
    size_t best_cost = SIZE_MAX;
    for (uint32_t at = 0; at < entry->replica_count; at++) {
        const member *agent = member_named(self, entry->replicas[at].agent);
        const size_t cost = strcmp(agent->name, entry->moving_to) == 0
                                ? 0
                                : 1 + count_held(self->draft, agent->name, false) +
                                      agent->is_draining * (size_t)MAX_PARTITIONS;
        if (cost < best_cost && may_inherit(self, entry, &entry->replicas[at], kind)) {
            best = agent;
            best_cost = cost;
        }
    }
    return best;
}

/* The old owner has all that was acknowledged. It stays in sync only if no replica is left that is:
 * then nothing is acknowledged without it anyway, and the heir may be lost too. */
static void promote(review *self, partition_entry *entry, const member *heir, bool is_old_sound,
                    const char *cause)
{
    const member *old = member_named(self, entry->agent);
    catalog_give_partition(self->draft, entry->name, heir->name);
    const bool stays = is_old_sound && entry->needs_replica && partition_copies_in_sync(entry) == 1;
    partition_add_replica(entry, old)->is_in_sync = stays;
    review_tell(self, entry, "agent %s takes over in epoch %" PRIu64 ", as %s %s", heir->name,
                entry->epoch, old->name, cause);
}

static void review_owner(review *self, partition_entry *entry)
{
    const bool has_failed = leases_heard(self->agents, entry->agent, WORD_FAILED, entry);
    if (!has_failed && !leases_find(self->agents, entry->agent).has_ended)
        return;
    const member *heir = choose_heir(self, entry, has_failed ? HEIR_UP : HEIR_WITNESS);
    if (heir)
        promote(self, entry, heir, !has_failed,
                has_failed ? "cannot run it" : "has let its lease end");
}

/* A replica that its owner complains of is as good as down, whatever its agent says. */
static lease lease_of(const review *self, const partition_entry *entry, const replica *copy)
{
    lease held = leases_find(self->agents, copy->agent);
    const int64_t stalled_us = leases_stalled_us(self->agents, copy->agent, entry);
    held.is_up &= stalled_us == 0;
    held.absent_us = MAX(held.absent_us, stalled_us);
    return held;
}

static uint32_t count_up_in_sync(const review *self, const partition_entry *entry)
{
    uint32_t count = 0;
    for (uint32_t at = 0; at < entry->replica_count; at++)
        count +=
            entry->replicas[at].is_in_sync && lease_of(self, entry, &entry->replicas[at]).is_up;
    return count;
}

static bool is_to_stay(const review *self, const partition_entry *entry, const replica *copy)
{
    const int64_t patience_us = count_up_in_sync(self, entry) > 0 ? REPLACE_AFTER_US : LEASE_US;
    return !member_named(self, copy->agent)->is_draining &&
           lease_of(self, entry, copy).absent_us < patience_us;
}

static uint32_t count_staying(const review *self, const partition_entry *entry)
{
    uint32_t count = 1;
    for (uint32_t at = 0; at < entry->replica_count; at++)
        count += is_to_stay(self, entry, &entry->replicas[at]);
    return count;
}

static bool has_copy_on_host(const review *self, const partition_entry *entry, const char *host)
{
    bool found = strcmp(member_named(self, entry->agent)->host, host) == 0;
    for (uint32_t at = 0; at < entry->replica_count; at++)
        found |= strcmp(member_named(self, entry->replicas[at].agent)->host, host) == 0;
    return found;
}

/* On a host that has no copy, if there is one; and of those the agent with the fewest copies. */
static const member *choose_keeper(const review *self, const partition_entry *entry)
{
    const member *best = NULL;
    size_t best_cost = SIZE_MAX;
    VECTOR_EACH (agent, self->draft->members) {
        if (agent->is_draining || !leases_find(self->agents, agent->name).is_up ||
            strcmp(agent->name, entry->agent) == 0 || partition_find_replica(entry, agent->name))
            continue;
        const size_t cost = count_held(self->draft, agent->name, true) +
                            has_copy_on_host(self, entry, agent->host) * (size_t)MAX_PARTITIONS;
        if (cost < best_cost) {
            best = agent;
            best_cost = cost;
        }
    }
    return best;
}

/* One that is in sync goes only if enough others are, and are up. */
static const replica *choose_surplus(const review *self, const partition_entry *entry,
                                     uint32_t wanted)
{
    const replica *worst = NULL;
    int worst_rank = 0;
    for (uint32_t at = 0; at < entry->replica_count; at++) {
        const replica *copy = &entry->replicas[at];
        const bool stays = is_to_stay(self, entry, copy);
        const bool is_up = lease_of(self, entry, copy).is_up;
        const bool may_go = copy->is_in_sync ? 1 + count_up_in_sync(self, entry) - is_up >= wanted
                                             : !stays || count_staying(self, entry) > wanted;
        const int rank = may_go * (1 + !is_up + 2 * !stays + 4 * !copy->is_in_sync);
        if (rank > 0 && rank >= worst_rank) {
            worst = copy;
            worst_rank = rank;
        }
    }
    return worst;
}

static void review_replicas(review *self, partition_entry *entry, uint32_t wanted)
{
    for (const member *keeper; entry->replica_count < MAX_REPLICAS &&
                               count_staying(self, entry) < wanted &&
                               (keeper = choose_keeper(self, entry));) {
        partition_add_replica(entry, keeper);
        review_tell(self, entry, "agent %s is to keep a replica", keeper->name);
    }
    for (const replica *surplus; !entry->moving_to[0] && 1 + entry->replica_count > wanted &&
                                 (surplus = choose_surplus(self, entry, wanted));) {
        const replica dropped = *surplus;
        partition_remove_replica(entry, dropped.agent);
        review_tell(self, entry, "agent %s keeps no replica any more", dropped.agent);
    }
}

static bool has_new_replicated(const catalog *draft, const char *partition, uint64_t first_new_id)
{
    VECTOR_EACH (each, draft->relations)
        if ((*each)->id >= first_new_id && (*each)->options.replicas > 1 && (*each)->partition &&
            strcmp((*each)->partition, partition) == 0)
            return true;
    return false;
}

/* A relation that is altered to have replicas goes on while the first is filled. */
static void review_need(review *self, partition_entry *entry, uint32_t wanted,
                        uint64_t first_new_id)
{
    const bool needs = wanted > 1 && (entry->needs_replica || partition_copies_in_sync(entry) > 1 ||
                                      has_new_replicated(self->draft, entry->name, first_new_id));
    self->has_changed |= needs != entry->needs_replica;
    entry->needs_replica = needs;
}

void failover_review_ddl(review *self, uint64_t first_new_id)
{
    VECTOR_EACH (entry, self->draft->partitions) {
        const uint32_t wanted = partition_wanted_copies(self->draft, entry);
        review_need(self, entry, wanted, first_new_id);
        review_owner(self, entry);
        if (!partition_is_lost(self->draft, entry)) {
            review_replicas(self, entry, wanted);
        } else if (!partition_holds_relations(self->draft, entry)) {
            catalog_renew_partition(self->draft, entry->name);
            review_tell(self, entry,
                        "starts empty, without the rejected rows that its old disk held");
        }
    }
}

void failover_review(review *self)
{
    failover_review_ddl(self, UINT64_MAX);
}

bool failover_has_work(const catalog *current)
{
    VECTOR_EACH (entry, current->partitions)
        if (entry->replica_count > 0 || entry->needs_replica)
            return true;
    VECTOR_EACH (each, current->relations)
        if ((*each)->options.replicas > 1)
            return true;
    return false;
}

static bool is_listed(msgpack_object_array names, const char *agent)
{
    for (uint32_t at = 0; at < names.size; at++)
        if (names.ptr[at].type == MSGPACK_OBJECT_STR &&
            slice_is((slice){names.ptr[at].via.str.ptr, names.ptr[at].via.str.size}, agent))
            return true;
    return false;
}

static void set_in_sync(review *self, partition_entry *entry, msgpack_object_array names)
{
    /* Even if nothing else changes, so that the owner knows that no earlier request still can. */
    entry->revision++;
    self->has_changed = true;
    for (uint32_t at = 0; at < entry->replica_count; at++) {
        replica *copy = &entry->replicas[at];
        if (copy->is_in_sync == is_listed(names, copy->agent))
            continue;
        copy->is_in_sync = !copy->is_in_sync;
        review_tell(self, entry, "the replica on agent %s is %s sync", copy->agent,
                    copy->is_in_sync ? "in" : "out of");
    }
    failover_review(self);
}

static uint32_t count_heirs(const review *self, const partition_entry *entry)
{
    uint32_t count = 0;
    for (uint32_t at = 0; at < entry->replica_count; at++)
        count += may_inherit(self, entry, &entry->replicas[at], HEIR_UP);
    return count;
}

bool failover_take_request(review *self, map_reader *request)
{
    const char *name = map_string(request, "partition");
    const uint64_t id = map_uint(request, "id"), epoch = map_uint(request, "epoch");
    const uint64_t revision = map_uint(request, "revision");
    const bool is_cut_off = map_flag(request, "cut_off");
    const msgpack_object_array names = map_array(request, "replicas");
    if (request->failed)
        return false;
    partition_entry *entry = catalog_edit_partition(self->draft, name);
    if (!entry || entry->rejected_id != id || entry->epoch != epoch || entry->revision != revision)
        return true;
    if (!is_cut_off)
        set_in_sync(self, entry, names);
    else if (count_heirs(self, entry) >= 2)
        promote(self, entry, choose_heir(self, entry, HEIR_UP), true, "cannot reach its replicas");
    return true;
}

bool failover_take_complaint(const catalog *current, leases *agents, map_reader *request)
{
    const char *name = map_string(request, "partition"), *agent = map_string(request, "replica");
    const uint64_t epoch = map_uint(request, "epoch");
    const int64_t span_us = map_int(request, "for_us");
    if (request->failed)
        return false;
    const partition_entry *entry = catalog_find_partition(current, name);
    if (entry && entry->epoch == epoch && partition_find_replica(entry, agent))
        leases_note_stall(agents, agent, entry, span_us);
    return true;
}

static void replace_disk(review *self, const char *agent)
{
    const member *renewed = member_named(self, agent);
    VECTOR_EACH (entry, self->draft->partitions) {
        if (partition_find_replica(entry, agent)) {
            partition_remove_replica(entry, agent);
            partition_add_replica(entry, renewed);
            review_tell(self, entry, "the replica on agent %s starts again, on a new disk", agent);
        }
        if (strcmp(entry->agent, agent) != 0 || !partition_is_lost(self->draft, entry))
            continue;
        const member *heir = choose_heir(self, entry, HEIR_UP);
        heir = heir ? heir : choose_heir(self, entry, HEIR_ANY);
        error loss;
        if (heir)
            promote(self, entry, heir, false, "has a new disk");
        else if (partition_holds_relations(self->draft, entry) &&
                 !partition_check_not_lost(self->draft, entry, &loss))
            buffer_printf(&self->news, "%s\n", loss.message);
    }
    failover_review(self);
}

void failover_put_member(review *self, const member *joined)
{
    const member *known = catalog_find_member(self->draft, joined->name);
    const bool has_new_disk = known && known->disk_id != joined->disk_id;
    catalog_put_member(self->draft, joined);
    self->has_changed = true;
    if (has_new_disk)
        replace_disk(self, joined->name);
}

const partition_entry *failover_find_filling(const catalog *current, const leases *agents)
{
    VECTOR_EACH (entry, current->partitions)
        for (uint32_t at = 0; at < entry->replica_count; at++)
            if (!entry->replicas[at].is_in_sync && !entry->moving_to[0] &&
                leases_find(agents, entry->agent).is_up &&
                leases_find(agents, entry->replicas[at].agent).is_up)
                return entry;
    return NULL;
}
