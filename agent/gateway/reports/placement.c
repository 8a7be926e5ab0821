#include "agent/gateway/reports/placement.h"

#include "base/partitions.h"
#include "topics/message.h"

static void pack_state(map_writer *row, const char *when_well, const char *when_stopped,
                       const error *failure)
{
    const bool is_down = failure && (error_is(failure, SQLSTATE_CONNECTION) ||
                                     error_is(failure, SQLSTATE_OUTCOME_UNKNOWN));
    const char *state = !failure                                  ? when_well
                        : is_down                                 ? "down"
                        : error_is(failure, SQLSTATE_UNAVAILABLE) ? "waiting"
                                                                  : when_stopped;
    pack_string(map_key(row, "state"), state);
    pack_string(map_key(row, "error"), failure ? failure->message : NULL);
}

void report_pack_agent(buffer *out, const catalog *relations, const member *agent,
                       const error *failure)
{
    size_t owned = 0, copies = 0;
    VECTOR_EACH (entry, relations->partitions) {
        owned += strcmp(entry->agent, agent->name) == 0;
        copies += partition_find_replica(entry, agent->name) != NULL;
    }
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), agent->name);
    pack_int(map_key(&row, "pid"), agent->pid);
    pack_string(map_key(&row, "host"), agent->host);
    pack_string(map_key(&row, "url"), agent->tcp.requests);
    pack_state(&row, "up", "stopped", failure);
    pack_bool(map_key(&row, "draining"), agent->is_draining);
    pack_uint(map_key(&row, "partitions"), owned);
    pack_uint(map_key(&row, "copies"), copies);
}

/* The owner comes first. */
static void pack_keepers(buffer *out, const partition_entry *entry, bool only_in_sync)
{
    buffer names = {0};
    buffer_append_string(&names, entry->agent);
    for (uint32_t at = 0; at < entry->replica_count; at++)
        if (entry->replicas[at].is_in_sync || !only_in_sync)
            buffer_printf(&names, ", %s", entry->replicas[at].agent);
    pack_text(out, buffer_slice(&names));
    buffer_free(&names);
}

void report_pack_partition(buffer *out, const catalog *relations, const partition_entry *entry,
                           const error *failure)
{
    const char *target = entry->moving_to[0] ? entry->moving_to : NULL;
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), entry->name);
    pack_string(map_key(&row, "agent"), entry->agent);
    pack_state(&row, target ? "moving" : "up",
               partition_is_lost(relations, entry) ? "lost" : "stopped", failure);
    pack_uint(map_key(&row, "epoch"), entry->epoch);
    pack_uint(map_key(&row, "replicas"), partition_wanted_copies(relations, entry));
    pack_uint(map_key(&row, "in_sync"), partition_copies_in_sync(entry));
    pack_keepers(map_key(&row, "replica_agents"), entry, false);
    pack_keepers(map_key(&row, "in_sync_agents"), entry, true);
    pack_string(map_key(&row, "moving_to"), target);
}
