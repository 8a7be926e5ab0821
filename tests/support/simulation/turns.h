/* A driver without threads: the partitions take turns, on their house's platform. */
#pragma once

#include "agent/house/driver.h"

driver *turns_new(const platform *host);
/* Gives each partition a step, and returns the earliest deadline. */
int64_t turns_step(driver *self);
/* The one that has port P, or NULL. */
agent *turns_first(const driver *self);
