#include "cli/backup/rebirth.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/partitions.h"

/* Nothing can listen there, and callers wait as they do for any agent that is down. */
#define NOWHERE "ipc:///dev/null/not-started-since-the-restore"

static uint64_t derive(uint64_t seed, const void *bytes, size_t size)
{
    return XXH3_64bits_withSeed(bytes, size, seed) >> 1 | 1;
}

static void add_member(catalog *next, const char *name)
{
    member added = {.disk_id = derive(next->cluster_id, name, strlen(name)),
                    .tcp = {NOWHERE, NOWHERE},
                    .guest_tcp = {NOWHERE, NOWHERE},
                    .copies = NOWHERE};
    snprintf(added.name, sizeof added.name, "%s", name);
    VECTOR_PUSH(next->members, added);
}

static void replace_members(catalog *next, const catalog *original, int64_t agents)
{
    next->members.count = 0;
    for (int64_t number = 1; number <= agents; number++) {
        char name[MAX_NAME_BYTES + 1];
        snprintf(name, sizeof name, "a%" PRId64, number);
        add_member(next, name);
    }
    for (size_t at = 0; agents == 0 && at < original->members.count; at++)
        add_member(next, original->members.items[at].name);
}

/* What was on one agent stays together. The broker makes new replicas. */
static void place_partitions(catalog *next, const catalog *original)
{
    VECTOR_EACH (entry, next->partitions) {
        const size_t former = catalog_find_member(original, entry->agent) - original->members.items;
        const member *owner = catalog_find_member(next, entry->agent);
        ASSERT(next->members.count > 0);
        if (!owner)
            owner = &next->members.items[former % next->members.count];
        entry->replica_count = 0;
        entry->needs_replica = false;
        entry->moving_to[0] = '\0';
        catalog_give_partition(next, entry->name, owner->name);
    }
    VECTOR_EACH (agent, next->members)
        if (!catalog_find_partition(next, agent->name))
            catalog_add_partition(next, agent->name, agent);
}

static void settle_connectors(catalog *next, const catalog *original, bool is_replacement)
{
    VECTOR_EACH (each, original->relations) {
        if (!relation_is_connector(*each))
            continue;
        relation *changed = relation_copy(*each);
        outside_link *link = &changed->outside;
        changed->version = next->version;
        link->is_held |= !is_replacement;
        if (!is_replacement)
            link->inherited_from = 0;
        else if (!link->inherited_from)
            link->inherited_from = original->cluster_id;
        catalog_put(next, changed);
    }
}

catalog *rebirth(const catalog *original, rebirth_terms terms)
{
    const int64_t choices[] = {terms.agents, terms.is_replacement};
    catalog *next = catalog_copy(original);
    next->cluster_id = derive(terms.seed, choices, sizeof choices);
    next->version++;
    replace_members(next, original, terms.agents);
    place_partitions(next, original);
    settle_connectors(next, original, terms.is_replacement);
    return next;
}
