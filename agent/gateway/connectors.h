/* An agent's dealings with its sources and sinks. */
#pragma once

#include "agent/gateway/request.h"

/* Adds the rows of weir.sources and weir.sinks for that agent: its own figures, or, for one that
 * does not answer, what the catalog knows. */
void connectors_pack_report(map_writer *report, const gateway *door, const char *agent,
                            bool is_own);

bool connector_is_on(const relation *definition, relation_kind kind, const char *agent);
