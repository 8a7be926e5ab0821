/* Where an agent and its partitions are reached; see docs/protocol.md. */
#pragma once

#include "agent/agent.h"

/* What the agent tells the broker about itself. */
member addresses_of_agent(const agent_options *options, uint64_t disk_id);

/* Fills in what a partition binds, for a berth that has its name. */
void addresses_of_berth(const agent_options *options, berth *place);

/* An endpoint of this agent's port P + `offset`, to bind. */
void addresses_port(const agent_options *options, int offset, endpoint_text out);
/* The inproc endpoint of some part of the agent, such as "house". */
void addresses_inside(const agent_options *options, const char *part, endpoint_text out);
/* Those of the guests' sockets in the directory; empty if there are none. */
endpoints addresses_guest_ipc(const agent_options *options);
