/* A partition that is recovered with no agent around it, to check or to restore it. */
#pragma once

#include "agent/runtime/partition.h"

/* It reports nothing, and its net is never used. End it with offline_host_end(). */
platform offline_host(disk *storage);
void offline_host_end(platform *self);

/* Whatever limits the agent ran under, these are no tighter. */
partition *offline_open(const platform *host, const char *name, const char *directory, error *err);
