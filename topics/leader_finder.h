/* Finds which of several brokers leads. It asks the leader twice a second, and the others only
 * while that one is silent or in doubt, so a host that vanishes is left before its connection times
 * out.
 */
#pragma once

#include "base/platform.h"

typedef struct leader_finder leader_finder;

/* `urls` has commas between them. */
leader_finder *leader_finder_new(const platform *host, const char *urls, error *err);
void leader_finder_destroy(leader_finder **self);

/* Returns its next deadline. */
int64_t leader_finder_step(leader_finder *self);
/* The last that was found to lead, or NULL. */
const char *leader_finder_url(const leader_finder *self);
