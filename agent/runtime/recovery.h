/* Rebuilds a partition from its checkpoint and its log. */
#pragma once

#include "agent/runtime/partition.h"

/* For a partition that is empty, and whose log is open. Ends with a durable commit. */
bool partition_recover(partition *self, error *err);
