/* ERASE, within one partition. Its commit takes the keys away from all readers, and marks the table
 * until every agent has purged its files (agent/gateway/eraser.h). */
#pragma once

#include "agent/runtime/writes.h"

/* The rows have the table's key columns, and each is another key. A mirror or a view refuses keys
 * that it has now. Even with no keys, the table is marked. */
bool erasure_commit(partition *self, topic *table, batch_list keys, arena *memory, error *err);

typedef VECTOR(uint64_t) id_list;

/* The topics whose past changes may hold the values of a table, or of a shard: itself, the CTable
 * views that it leads to or their shards, the timelines of those, and the exchanges on the way. */
id_list erasure_reach(const catalog *relations, uint64_t table_id, arena *memory);
/* Names what may keep such values and is not erased with the table, as a notice; or NULL. */
const char *erasure_notice(const catalog *relations, const relation *table, bool has_rejected,
                           arena *memory);
