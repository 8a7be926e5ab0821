/* Decides where partitions have replicas, which of those are in sync, and which takes over when an
 * owner is gone. See docs/failover.md.
 *
 * These functions change a draft, whose version is the caller's to raise. Each change is explained
 * in a line of `news`, for the operator. */
#pragma once

#include "broker/leases.h"

/* How often to review while any partition has replicas. */
#define REVIEW_EVERY_US (100 * MILLISECOND_US)

typedef struct {
    catalog *draft;
    const leases *agents;
    buffer news;
    bool has_changed;
} review;

/* Notes a change, with its line of news. */
PRINTF_LIKE(3)
void review_tell(review *self, const partition_entry *entry, const char *format, ...);

/* Whether a review could change anything. */
bool failover_has_work(const catalog *current);
/* Gives away the partitions whose owners are gone, and adds and drops replicas. */
void failover_review(review *self);
/* The same for the result of a statement, which has made the relations from `first_new_id` on. */
void failover_review_ddl(review *self, uint64_t first_new_id);
/* An owner's request `in_sync`. One that is out of date changes nothing, and is no error. */
bool failover_take_request(review *self, map_reader *request);
/* An owner's request `stalled`, which later reviews act on. */
bool failover_take_complaint(const catalog *current, leases *agents, map_reader *request);
/* Adds or updates a member. If it has a new disk, what the old one held is given to others, or
 * lost. */
void failover_put_member(review *self, const member *joined);

/* A partition with a replica that is being filled, on an agent that is up; or NULL. */
const partition_entry *failover_find_filling(const catalog *current, const leases *agents);
