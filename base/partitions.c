#include "base/partitions.h"

#include <stdio.h>

#include "base/sharding.h"

/* So that weir.rejected_NAME can be written in SQL. */
#define MAX_AGENT_NAME_BYTES (MAX_NAME_BYTES - (sizeof "rejected_" - 1))

const partition_entry *catalog_find_partition(const catalog *self, const char *name)
{
    VECTOR_EACH (each, self->partitions)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

partition_entry *catalog_edit_partition(catalog *draft, const char *name)
{
    return (partition_entry *)catalog_find_partition(draft, name);
}

const char *catalog_owner_of(const catalog *self, const char *partition)
{
    const partition_entry *home = partition ? catalog_find_partition(self, partition) : NULL;
    return home ? home->agent : partition;
}

const char *catalog_agent_of(const catalog *self, const relation *placed)
{
    return catalog_owner_of(self, placed->partition);
}

/* Where the number that ends at `end` starts, if `word` comes before it; else NULL. */
static const char *skip_back(const char *name, const char *end, const char *word)
{
    const char *digits = end;
    while (digits > name && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    const size_t size = strlen(word);
    const bool fits = digits < end && (size_t)(digits - name) >= size;
    return fits && memcmp(digits - size, word, size) == 0 ? digits - size : NULL;
}

/* What stands before "shard-K-of-N" in a shard's name, and from "-of-" on. */
static bool split_shard_name(const char *name, slice *pin, const char **count)
{
    *count = skip_back(name, name + strlen(name), "-of-");
    const char *start = *count ? skip_back(name, *count, "shard-") : NULL;
    *pin = (slice){name, start ? (size_t)(start - name) : 0};
    return start && (start == name || start[-1] == '-');
}

bool partition_name_is_shard(const char *name)
{
    return partitions_are_alike(name, name);
}

bool partitions_are_alike(const char *name, const char *other)
{
    slice pin, other_pin;
    const char *count, *other_count;
    return split_shard_name(name, &pin, &count) &&
           split_shard_name(other, &other_pin, &other_count) && slice_equal(pin, other_pin) &&
           strcmp(count, other_count) == 0;
}

bool partition_name_pin(const char *name, char pin[MAX_PARTITION_NAME_BYTES + 1])
{
    slice start;
    const char *count;
    if (!split_shard_name(name, &start, &count) || start.size == 0)
        return false;
    snprintf(pin, MAX_PARTITION_NAME_BYTES + 1, "%.*s", (int)start.size - 1, name);
    return true;
}

bool agent_name_check(const char *name, error *err)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (size == 0 || size > MAX_AGENT_NAME_BYTES || name[size])
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "\"%s\" cannot name an agent: use 1 to %zu letters, digits, dots, hyphens "
                         "and underscores",
                         name, MAX_AGENT_NAME_BYTES);
    if (partition_name_is_shard(name))
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "\"%s\" cannot name an agent, since a shard's partition is named so",
                         name);
    if (name[0] == '.')
        return error_set(err, SQLSTATE_WRONG_STATE,
                         "\"%s\" cannot name an agent, since it starts with a dot", name);
    return true;
}

bool partition_is_lobby(const char *name)
{
    return name[0] == LOBBY_MARK[0];
}

bool partition_is_first(const char *agent, const char *name)
{
    return strcmp(agent, name + partition_is_lobby(name)) == 0;
}

endpoints partition_inproc(const char *agent, const char *name)
{
    endpoints inside;
    const char *guest = partition_is_first(agent, name) ? "" : name;
    snprintf(inside.requests, sizeof inside.requests, "inproc://%s/requests/%s", agent, guest);
    snprintf(inside.live, sizeof inside.live, "inproc://%s/live/%s", agent, guest);
    return inside;
}

void partition_explain_stop(const char *agent, const char *name, error *cause)
{
    if (partition_is_first(agent, name))
        error_prepend(cause, "agent %s has stopped", agent);
    else
        error_prepend(cause, "partition %s on agent %s has stopped", name, agent);
}

const char *partition_destination(const partition_entry *self)
{
    return self->moving_to[0] ? self->moving_to : self->agent;
}

bool partition_is_leaving(const partition_entry *self)
{
    return strcmp(partition_destination(self), self->agent) != 0;
}

size_t catalog_load_beside(const catalog *self, const member *agent, const char *partition)
{
    size_t load = 0;
    VECTOR_EACH (each, self->partitions)
        if (strcmp(partition_destination(each), agent->name) == 0 &&
            strcmp(each->name, partition) != 0)
            load += 1 + partitions_are_alike(each->name, partition) * (size_t)MAX_PARTITIONS;
    return load;
}

static const member *least_loaded(const catalog *self, const char *partition)
{
    const member *best = NULL;
    size_t best_load = SIZE_MAX;
    VECTOR_EACH (agent, self->members) {
        const size_t load = catalog_load_beside(self, agent, partition);
        if (!agent->is_draining && load < best_load) {
            best = agent;
            best_load = load;
        }
    }
    return best;
}

const char *catalog_shard_partition(catalog *draft, uint32_t shard, uint32_t count,
                                    const char *pinned, error *err)
{
    char name[MAX_PARTITION_NAME_BYTES + 1];
    snprintf(name, sizeof name, "%s%sshard-%u-of-%u", pinned ? pinned : "", pinned ? "-" : "",
             shard, count);
    const partition_entry *found = catalog_find_partition(draft, name);
    if (found)
        return found->name;

    const partition_entry *beside = pinned ? catalog_find_partition(draft, pinned) : NULL;
    const member *owner = beside   ? catalog_find_member(draft, partition_destination(beside))
                          : pinned ? NULL
                                   : least_loaded(draft, name);
    if (draft->partitions.count >= MAX_PARTITIONS)
        error_fill(err, SQLSTATE_LIMIT, "a cluster can have at most %d partitions", MAX_PARTITIONS);
    else if (owner)
        return catalog_add_partition(draft, name, owner)->name;
    else if (pinned)
        error_fill(err, SQLSTATE_NO_OBJECT, "agent \"%s\" has not joined", pinned);
    else
        error_fill(err, SQLSTATE_UNAVAILABLE, "%s, so a shard has nowhere to go",
                   draft->members.count ? "every agent is draining"
                                        : "no agent has joined the cluster yet");
    return NULL;
}

static uint64_t add_rejected_stream(catalog *draft, const char *partition)
{
    const relation *model = catalog_find_id(draft, TOPIC_REJECTED);
    ASSERT(model);
    relation *stream = relation_copy(model);
    if (draft->partitions.count > 0) {
        stream->id = draft->next_id++;
        stream->name = arena_printf(stream->memory, "weir.rejected_%s", partition);
    }
    stream->partition = arena_strdup(stream->memory, partition);
    stream->version = draft->version;
    catalog_put(draft, stream);
    return stream->id;
}

endpoints guest_endpoints(const endpoints *shared, const char *name)
{
    endpoints own = {"", ""};
    const int room = (int)sizeof own.requests - MAX_PARTITION_NAME_BYTES - 2;
    if (shared->requests[0]) {
        snprintf(own.requests, sizeof own.requests, "%.*s#%.*s", room, shared->requests,
                 MAX_PARTITION_NAME_BYTES, name);
        snprintf(own.live, sizeof own.live, "%.*s#%.*s", room, shared->live,
                 MAX_PARTITION_NAME_BYTES, name);
    }
    return own;
}

static void locate(partition_entry *self, const member *owner)
{
    const bool is_guest = strcmp(self->name, owner->name) != 0;
    self->tcp = is_guest ? guest_endpoints(&owner->guest_tcp, self->name) : owner->tcp;
    self->ipc = is_guest ? guest_endpoints(&owner->guest_ipc, self->name) : owner->ipc;
}

void catalog_locate_partitions(catalog *draft)
{
    VECTOR_EACH (each, draft->partitions)
        locate(each, catalog_find_member(draft, each->agent));
}

static void set_owner(partition_entry *self, const member *owner)
{
    memcpy(self->agent, owner->name, sizeof self->agent);
    self->disk_id = owner->disk_id;
    self->epoch++;
    locate(self, owner);
}

const partition_entry *catalog_add_partition(catalog *draft, const char *name, const member *owner)
{
    partition_entry added = {.rejected_id = add_rejected_stream(draft, name)};
    snprintf(added.name, sizeof added.name, "%s", name);
    set_owner(&added, owner);
    VECTOR_PUSH(draft->partitions, added);
    return &draft->partitions.items[draft->partitions.count - 1];
}

void catalog_give_partition(catalog *draft, const char *name, const char *agent)
{
    partition_entry *given = catalog_edit_partition(draft, name);
    const member *owner = catalog_find_member(draft, agent);
    ASSERT(given && owner);
    partition_remove_replica(given, owner->name);
    if (strcmp(given->moving_to, owner->name) == 0)
        given->moving_to[0] = '\0';
    set_owner(given, owner);
}

static bool depends_on(const relation *item, const partition_entry *subject)
{
    const char *home = item->id == subject->rejected_id ? NULL : item->partition;
    return (home && strcmp(home, subject->name) == 0) || relation_reads(item, subject->rejected_id);
}

bool partition_holds_relations(const catalog *cluster, const partition_entry *self)
{
    VECTOR_EACH (each, cluster->relations)
        if (depends_on(*each, self))
            return true;
    return false;
}

static bool is_needed(const catalog *self, const partition_entry *subject)
{
    return subject->rejected_id == TOPIC_REJECTED || catalog_find_member(self, subject->name) ||
           partition_holds_relations(self, subject);
}

bool partition_is_lost(const catalog *cluster, const partition_entry *self)
{
    return catalog_find_member(cluster, self->agent)->disk_id != self->disk_id;
}

bool partition_check_not_lost(const catalog *cluster, const partition_entry *self, error *err)
{
    if (!partition_is_lost(cluster, self))
        return true;
    buffer names = {0};
    VECTOR_EACH (each, cluster->relations)
        if (depends_on(*each, self) && !(*each)->timeline_of)
            buffer_printf(&names, "%s%s", names.size ? ", " : "",
                          catalog_whole(cluster, *each)->name);
    error_fill(err, SQLSTATE_DAMAGED,
               "partition %s is lost: agent %s has a new data directory, and no replica was in "
               "sync. Start the agent on its old directory, or drop what that held: %s",
               self->name, self->agent, buffer_string(&names));
    buffer_free(&names);
    return false;
}

void catalog_renew_partition(catalog *draft, const char *name)
{
    partition_entry *renewed = catalog_edit_partition(draft, name);
    if (renewed->rejected_id != TOPIC_REJECTED) {
        catalog_remove(draft, renewed->rejected_id);
        renewed->rejected_id = add_rejected_stream(draft, name);
    }
    set_owner(renewed, catalog_find_member(draft, renewed->agent));
}

void catalog_drop_empty_partitions(catalog *draft)
{
    for (size_t at = draft->partitions.count; at-- > 0;) {
        if (!is_needed(draft, &draft->partitions.items[at])) {
            catalog_remove(draft, draft->partitions.items[at].rejected_id);
            VECTOR_REMOVE(draft->partitions, at);
        }
    }
}

const replica *partition_find_replica(const partition_entry *self, const char *agent)
{
    for (uint32_t at = 0; at < self->replica_count; at++)
        if (strcmp(self->replicas[at].agent, agent) == 0)
            return &self->replicas[at];
    return NULL;
}

replica *partition_add_replica(partition_entry *self, const member *keeper)
{
    ASSERT(self->replica_count < MAX_REPLICAS);
    replica *added = &self->replicas[self->replica_count++];
    *added = (replica){.disk_id = keeper->disk_id};
    memcpy(added->agent, keeper->name, sizeof added->agent);
    self->revision++;
    return added;
}

void partition_remove_replica(partition_entry *self, const char *agent)
{
    const replica *found = partition_find_replica(self, agent);
    if (!found)
        return;
    const size_t at = (size_t)(found - self->replicas);
    memmove(&self->replicas[at], found + 1, (--self->replica_count - at) * sizeof *found);
    self->revision++;
}

uint32_t partition_wanted_copies(const catalog *cluster, const partition_entry *self)
{
    int64_t wanted = 1;
    VECTOR_EACH (each, cluster->relations)
        if ((*each)->options.replicas > wanted && (*each)->partition &&
            strcmp((*each)->partition, self->name) == 0)
            wanted = (*each)->options.replicas;
    return (uint32_t)MIN(wanted, MAX_REPLICAS);
}

uint32_t partition_copies_in_sync(const partition_entry *self)
{
    uint32_t count = 1;
    for (uint32_t at = 0; at < self->replica_count; at++)
        count += self->replicas[at].is_in_sync;
    return count;
}
