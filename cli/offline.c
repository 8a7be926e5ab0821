#include "cli/offline.h"

#include "agent/agent.h"

#define GIBIBYTE (INT64_C(1) << 30)

platform offline_host(disk *storage)
{
    return (platform){.clock = clock_system(), .disk = storage, .net = net_zmq_new()};
}

void offline_host_end(platform *self)
{
    self->net->destroy(self->net);
    self->net = NULL;
}

partition *offline_open(const platform *host, const char *name, const char *directory, error *err)
{
    partition_options options = {.name = name,
                                 .agent = name,
                                 .directory = directory,
                                 .segment_bytes = LOG_SEGMENT_BYTES,
                                 .checkpoint_bytes = AGENT_CHECKPOINT_BYTES,
                                 .recent_bytes = AGENT_RECENT_BYTES,
                                 .limits = LIMITS_DEFAULT};
    options.limits.max_event_bytes = options.limits.max_statement_bytes = GIBIBYTE;
    options.limits.max_nesting = 1000;
    options.limits.procedure_timeout_ms = INT32_MAX;
    return partition_open(host, &options, err);
}
