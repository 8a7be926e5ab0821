/* What an agent has heard from the sources and sinks that are placed on it. None of it is stored.
 * Silence is counted in ticks, so that an agent which was busy does not blame others for it. */
#pragma once

#include "base/catalog.h"

typedef struct {
    uint64_t connector_id;
    char replicator[MAX_NAME_BYTES + 1]; /* empty until one has reported */
    char state[16];
    int64_t lag; /* -1 if unknown */
    char trouble[sizeof((error *)NULL)->message];
    uint32_t silent_ticks;
    uint64_t reports;

    /* FLUSH tickets, which rise by one; 0 for none. */
    uint64_t issued, answered, failed;
} roster_entry;

typedef VECTOR(roster_entry) roster;

/* Adds it if it is new. Valid until the next call of this or of roster_tick(). */
roster_entry *roster_find(roster *self, uint64_t connector_id);
/* Four times a second. */
void roster_tick(roster *self, const catalog *relations, const char *agent);

bool roster_entry_is_down(const roster_entry *self);
/* Fails, naming the connector and the cause, if it is down or retrying. */
bool roster_check_up(const roster *self, const relation *connector, error *err);
