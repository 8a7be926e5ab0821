/* The rows of weir.multicast and weir.listeners. */
#include <inttypes.h>

#include "agent/gateway/reports/report.h"
#include "base/partitions.h"

/* A history's table and its timeline have one name, and are two topics. */
static map_writer begin_row(buffer *out, const relation *definition, arena *memory)
{
    const bool is_second = definition->timeline_of && !relation_has_rhythm(definition);
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "topic"),
                arena_printf(memory, "%s%s", definition->name, is_second ? " (history)" : ""));
    pack_int(map_key(&row, "shard"), definition->sharding.number);
    return row;
}

static int64_t count_in_state(const multicast_station *station, listener_state state)
{
    int64_t count = 0;
    VECTOR_EACH (each, station->listeners)
        count += each->report.state == state;
    return count;
}

static void pack_station(map_writer *row, const multicast_station *station, arena *memory)
{
    const net_group *group = &station->group;
    if (group->address)
        pack_string(map_key(row, "address"),
                    arena_printf(memory, "%s:%" PRId64, net_group_format(group->address).text,
                                 group->port));
    pack_int(map_key(row, "listeners"), count_in_state(station, LISTENER_MULTICAST));
    pack_int(map_key(row, "fallen_back"), count_in_state(station, LISTENER_FALLBACK));
    pack_int(map_key(row, "sent_bytes"), station->totals.sent_bytes);
    pack_int(map_key(row, "queued_bytes"), station->totals.queued_bytes);
    pack_int(map_key(row, "skipped_bytes"), station->totals.skipped_bytes);
    pack_int(map_key(row, "key_changes"), station->key_changes);
    if (station->trouble.message[0])
        pack_string(map_key(row, "error"), station->trouble.message);
}

static void pack_listener(map_writer *row, const station_listener *known)
{
    const listener_report *report = &known->report;
    pack_int(map_key(row, "listener"), known->number);
    pack_string(map_key(row, "name"), report->name);
    pack_string(map_key(row, "state"), listener_state_name(report->state));
    pack_int(map_key(row, "fallbacks"), report->fallbacks);
    pack_int(map_key(row, "repairs"), report->repairs);
    if (report->reason[0])
        pack_string(map_key(row, "reason"), report->reason);
}

void report_pack_multicast(map_writer *report, const gateway *door)
{
    const catalog *relations = door->home->catalog;
    arena *memory = arena_new();
    buffer stations = {0}, listeners = {0};
    size_t station_count = 0, listener_count = 0;
    VECTOR_EACH (each, *publisher_stations(door->home->outlets)) {
        const relation *definition = catalog_find_id(relations, (*each)->topic_id);
        /* Subscribers of a rhythm view follow only its timeline. */
        if (!definition || (relation_has_rhythm(definition) && !definition->timeline_of))
            continue;
        map_writer row = begin_row(&stations, definition, memory);
        pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
        pack_station(&row, *each, memory);
        station_count++;
        VECTOR_EACH (known, (*each)->listeners) {
            row = begin_row(&listeners, definition, memory);
            pack_listener(&row, known);
            listener_count++;
        }
    }
    pack_array(map_key(report, "multicast"), station_count);
    buffer_append(report->out, stations.data, stations.size);
    pack_array(map_key(report, "listeners"), listener_count);
    buffer_append(report->out, listeners.data, listeners.size);
    buffer_free(&stations);
    buffer_free(&listeners);
    arena_destroy(&memory);
}
