/* An agent as a whole. The house has the data directory and the link to the broker. It runs each
 * partition that the catalog gives the agent, through a driver, and hands them the catalog's
 * changes.
 *
 * One of them, the first, has port P and the front doors. That is the partition of the agent's own
 * name, or while that lives elsewhere a lobby, which holds nothing and passes requests on. The
 * others are guests. Like them, the house is a step function. */
#pragma once

#include "agent/house/driver.h"

typedef struct house house;

/* Starts the partitions that its directory says it has. Does not need the broker. The options'
 * texts and the driver must outlast it. */
house *house_new(const platform *host, const agent_options *options, driver *runner, error *err);
/* Without house_stop() this is as good as a crash. */
void house_destroy(house **self);

/* Does a bounded amount of work, without waiting, and returns its next deadline. */
int64_t house_step(house *self);

typedef enum {
    HOUSE_OPENING, /* some partition is still recovering */
    HOUSE_JOINING, /* has not heard from the broker since it started; serves what it has */
    HOUSE_READY,
    HOUSE_DAMAGED, /* some partition has stopped, and answers every request with the cause */
    HOUSE_FAILED,  /* it cannot go on: the broker refuses it, or it cannot serve port P */
} house_state;

/* For the last two, `*cause` says why. */
house_state house_status(const house *self, const error **cause);
/* Whether it has a catalog, from the broker or from its own disk. */
bool house_has_catalog(const house *self);

/* Ends every partition cleanly, and waits for that. */
bool house_stop(house *self, error *err);
