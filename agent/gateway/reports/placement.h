/* The rows of weir.agents and weir.partitions, which come from the catalog and from whether each
 * answered. `failure` is NULL for one that did. */
#pragma once

#include "base/catalog.h"

void report_pack_agent(buffer *out, const catalog *relations, const member *agent,
                       const error *failure);
void report_pack_partition(buffer *out, const catalog *relations, const partition_entry *entry,
                           const error *failure);
