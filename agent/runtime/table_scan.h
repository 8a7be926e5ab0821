/* Reads a CTable's rows, or a timeline's versions, as of one commit. It holds up no write. */
#pragma once

#include "agent/runtime/topic.h"
#include "sql/plan/plan.h"
#include "topics/message.h"

typedef struct table_scan table_scan;

/* As of the last commit. Of a timeline it gives the versions that are believed. */
table_scan *table_scan_new(const topic *source);
void table_scan_destroy(table_scan **self);

/* Before the first rows; it means nothing but to a timeline. Borrows the key. Fails if versions
 * within the bounds may be gone. */
bool table_scan_bound(table_scan *self, version_bounds bounds, error *err);
/* `fields` is the same each time. A batch may be empty; `*rows` is NULL after the last. */
bool table_scan_next(table_scan *self, const schema *fields, arena *memory, batch **rows,
                     error *err);

/* Fails if history_retention has let go of versions that the bounds ask for. */
bool version_bounds_check(version_bounds bounds, const topic *timeline, error *err);
/* The system time that must be past before these can be read, or TIME_MIN. */
int64_t version_bounds_earliest_read(version_bounds bounds);

/* The `versions` of a snapshot request: what a plan wants of another agent's timeline. */
void pack_versions(buffer *out, const relation *timeline, version_bounds bounds,
                   const schema *fields, arena *memory);
bool unpack_versions(const msgpack_object *map, const relation *timeline, arena *memory,
                     version_bounds *bounds, const schema **fields, error *err);
