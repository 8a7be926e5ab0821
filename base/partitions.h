/* The catalog's partitions: where each is, and how they come and go. */
#pragma once

#include "base/catalog.h"

/* These return NULL if there is none. */
const partition_entry *catalog_find_partition(const catalog *self, const char *name);
partition_entry *catalog_edit_partition(catalog *draft, const char *name);
/* The agent that owns a partition now, or a relation's. */
const char *catalog_owner_of(const catalog *self, const char *partition);
const char *catalog_agent_of(const catalog *self, const relation *placed);

/* An agent whose own partition is elsewhere runs a lobby in its place: an empty partition that is
 * in no catalog. Its name is the agent's, after this mark. */
#define LOBBY_MARK "@"
bool partition_is_lobby(const char *name);
/* Whether it has port P where that agent runs it. If not, it is a guest. */
bool partition_is_first(const char *agent, const char *name);
/* Where the other partitions of the same agent reach it. */
endpoints partition_inproc(const char *agent, const char *name);
/* A guest's, given those that the guests share. */
endpoints guest_endpoints(const endpoints *shared, const char *name);
/* Says in the error that this partition has stopped. */
void partition_explain_stop(const char *agent, const char *name, error *cause);
/* Whether an agent may have this name, which is also that of a partition and of its directory. */
bool agent_name_check(const char *name, error *err);

/* The partition for shard `shard` (from 0) of `count`, which is added if it is missing. With
 * `pinned`, the name of an agent's own partition, it goes beside that. Otherwise the shards of one
 * count are spread over the agents that are not draining. The name lasts until the draft's
 * partitions change again. */
const char *catalog_shard_partition(catalog *draft, uint32_t shard, uint32_t count,
                                    const char *pinned, error *err);
/* Whether the name has the form of a shard's partition, which no agent's may have. */
bool partition_name_is_shard(const char *name);
/* Whether both are shards of one count, pinned alike. */
bool partitions_are_alike(const char *name, const char *other);
/* Gives the partition that a shard's was pinned beside, if it was. */
bool partition_name_pin(const char *name, char pin[MAX_PARTITION_NAME_BYTES + 1]);

/* The agent that will own it when its move, if any, is over. */
const char *partition_destination(const partition_entry *self);
/* Whether it is moving, and has not changed hands yet. */
bool partition_is_leaving(const partition_entry *self);
/* How busy the others will keep an agent. Those that are like this one count before all the rest,
 * since they work at the same time. */
size_t catalog_load_beside(const catalog *self, const member *agent, const char *partition);

/* Adds a partition with its stream of rejected rows, which has the draft's version. */
const partition_entry *catalog_add_partition(catalog *draft, const char *name, const member *owner);
/* Hands a partition over under the next epoch. The new owner is no longer one of `replicas`, and
 * the old one does not become one. */
void catalog_give_partition(catalog *draft, const char *name, const char *agent);
/* Removes those that hold no relation, other than the agents' own and the first. */
void catalog_drop_empty_partitions(catalog *draft);
/* Derives each partition's endpoints from its owner's. */
void catalog_locate_partitions(catalog *draft);

/* Other than its own stream of rejected rows; one that reads that stream counts too. */
bool partition_holds_relations(const catalog *cluster, const partition_entry *self);
/* Whether its owner has come back with another disk. The second fails if so, and says what to do.
 */
bool partition_is_lost(const catalog *cluster, const partition_entry *self);
bool partition_check_not_lost(const catalog *cluster, const partition_entry *self, error *err);
/* Makes one that is lost, and holds no relations, start empty on its owner's new disk. */
void catalog_renew_partition(catalog *draft, const char *name);

/* The copy that an agent keeps of another's partition, or NULL. */
const replica *partition_find_replica(const partition_entry *self, const char *agent);
/* One that is not in sync yet. There must be room for it. */
replica *partition_add_replica(partition_entry *self, const member *keeper);
void partition_remove_replica(partition_entry *self, const char *agent);
/* Both count the owner's copy. The first is the most that any of its relations asks for. */
uint32_t partition_wanted_copies(const catalog *cluster, const partition_entry *self);
uint32_t partition_copies_in_sync(const partition_entry *self);
