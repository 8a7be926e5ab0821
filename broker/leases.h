/* Which agents the broker hears from, and what they say of their partitions. None of it is stored:
 * a wrong guess can cost a needless failover, and never an event. */
#pragma once

#include "base/catalog.h"
#include "base/clock.h"
#include "topics/message.h"

/* An agent renews its lease with each join, and so joins at least this often. */
#define RENEWAL_US (400 * MILLISECOND_US)
#define LEASE_US (5 * SECOND_US / 2)

typedef struct leases leases;

leases *leases_new(clock_source *clock);
void leases_destroy(leases **self);

/* Fails for a known name on another disk, until the lease of the one that has the name has ended.
 */
bool leases_admit(leases *self, const member *known, const member *applicant, error *err);
/* After a join that was admitted. One that says `cannot_store` renews nothing: that agent would
 * never hear of what it is given. */
void leases_renew(leases *self, const char *agent, const msgpack_object *join);

typedef struct {
    bool is_up;     /* heard from just now */
    bool is_steady; /* and without a break for the whole of a lease */
    bool has_ended;
    int64_t absent_us; /* since it was last heard, or since the broker started */
    uint64_t taken;    /* the catalog's version that all its partitions have */
} lease;

lease leases_find(const leases *self, const char *agent);

typedef enum {
    WORD_ORPHANED, /* it keeps a replica, whose owner has fallen silent */
    WORD_FAILED,   /* it owns the partition, which has stopped or cannot start */
} agent_word;

/* Whether the agent's last join said that of the partition, in its present epoch. */
bool leases_heard(const leases *self, const char *agent, agent_word word,
                  const partition_entry *subject);

/* The owner says that the agent's replica has taken nothing for so long. That holds for a lease. */
void leases_note_stall(leases *self, const char *agent, const partition_entry *subject,
                       int64_t span_us);
/* That span, or 0. */
int64_t leases_stalled_us(const leases *self, const char *agent, const partition_entry *subject);
