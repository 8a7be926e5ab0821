#include "agent/gateway/reports/report.h"

#include "agent/gateway/connectors.h"
#include "agent/gateway/handlers.h"
#include "agent/runtime/memory_guard.h"
#include "agent/runtime/mirror_gate.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/timeline.h"
#include "base/sharding.h"
#include "topics/events.h"

static map_writer begin_shard_row(buffer *out, const catalog *relations, const relation *definition)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "topic"), definition->name);
    pack_int(map_key(&row, "shard"), definition->sharding.number);
    pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
    pack_string(map_key(&row, "kind"), definition->kind == RELATION_STREAM ? "stream" : "ctable");
    return row;
}

static map_writer begin_view_row(buffer *out, const catalog *relations, const relation *definition,
                                 const char *state)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
    pack_string(map_key(&row, "state"), state);
    return row;
}

static void pack_shard(buffer *out, const catalog *relations, const topic *shard)
{
    map_writer row = begin_shard_row(out, relations, shard->definition);
    pack_uint(map_key(&row, "events"), shard->head.seq - 1);
    pack_uint(map_key(&row, "bytes"), shard->bytes);
    pack_uint(map_key(&row, "retained_events"), shard->head.seq - shard->first_seq);
    pack_uint(map_key(&row, "expired_events"), shard->first_seq - 1);
    pack_uint(map_key(&row, "rejected_events"), shard->rejected_events);
    if (shard->table)
        pack_uint(map_key(&row, "rows"), ctable_rows(shard->table));
    if (shard->watermark_us != WATERMARK_NONE)
        pack_value(map_key(&row, "watermark"), TYPE_TIMESTAMPTZ,
                   &(value){.as_int = shard->watermark_us});
}

static void pack_view(buffer *out, const gateway *door, const view *it)
{
    const pipeline_stats counts =
        it->pipeline ? pipeline_statistics(it->pipeline) : (pipeline_stats){0};
    int64_t awaited_us;
    const topic *awaited = view_awaited_mirror(it, &awaited_us);
    const char *state = it->has_failed                    ? "failed"
                        : it->is_paused                   ? "paused"
                        : view_is_running(it) && !awaited ? "running"
                                                          : "waiting";
    map_writer row = begin_view_row(out, door->home->catalog, it->output->definition, state);
    pack_uint(map_key(&row, "lag_events"), intake_lag(door->inputs, it));
    pack_uint(map_key(&row, "state_bytes"), memory_of_view(it));
    pack_uint(map_key(&row, "late_events"), counts.late_events);
    pack_uint(map_key(&row, "shed_events"), 0);
    pack_uint(map_key(&row, "unmatched_events"), counts.unmatched_events);
    pack_uint(map_key(&row, "failed_events"), counts.failed_events);
    pack_uint(map_key(&row, "missed_events"), it->missed_events);
    if (awaited) {
        buffer text = {0};
        mirror_gate_describe(awaited, awaited_us, &text);
        pack_string(map_key(&row, "waits_for"), buffer_string(&text));
        buffer_free(&text);
    }
    pack_string(map_key(&row, "error"), it->has_failed ? it->failure.message : NULL);
}

static void pack_analysis(buffer *out, const catalog *relations, const relation *definition,
                          const analysis *it)
{
    const analysis_stats counts = analysis_statistics(it);
    map_writer row =
        begin_view_row(out, relations, definition, counts.failure ? "failed" : "running");
    pack_uint(map_key(&row, "lag_events"), counts.lag_events);
    pack_uint(map_key(&row, "state_bytes"), counts.state_bytes);
    pack_uint(map_key(&row, "late_events"), 0);
    pack_uint(map_key(&row, "shed_events"), 0);
    pack_uint(map_key(&row, "pending_intervals"), counts.pending_intervals);
    pack_uint(map_key(&row, "computed_intervals"), counts.computed_intervals);
    pack_uint(map_key(&row, "failed_intervals"), counts.failed_intervals);
    pack_uint(map_key(&row, "skipped_intervals"), counts.skipped_intervals);
    pack_string(map_key(&row, "error"), counts.failure ? counts.failure->message : counts.trouble);
}

/* `mirror` is NULL if its agent does not answer. */
static void pack_mirror(buffer *out, const catalog *relations, const relation *definition,
                        const topic *mirror)
{
    const outside_link *link = &definition->outside;
    char *upstream = link->schema_name ? memory_printf("%s.%s", link->schema_name, link->table_name)
                                       : memory_strdup(link->table_name);
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "source"), catalog_find_id(relations, definition->source_id)->name);
    pack_string(map_key(&row, "upstream"), upstream);
    pack_string(map_key(&row, "state"),
                mirror ? mirror_state_name(mirror->standing.state) : "down");
    if (mirror && mirror->standing.state == MIRROR_STOPPED)
        pack_string(map_key(&row, "error"), mirror->standing.reason);
    free(upstream);
}

/* `table` is NULL if its agent does not answer. */
static void pack_history(buffer *out, const catalog *relations, const relation *definition,
                         const topic *table)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
    if (!table)
        return;
    const history *held = table->timeline->history;
    const history_stats counts = history_statistics(held);
    pack_uint(map_key(&row, "versions"), counts.versions);
    pack_uint(map_key(&row, "segments"), counts.segments);
    pack_uint(map_key(&row, "disk_bytes"), counts.disk_bytes);
    pack_uint(map_key(&row, "memory_bytes"), counts.memory_bytes);
    if (history_system_time(held) != TIME_MIN)
        pack_time(map_key(&row, "system_time"), history_system_time(held));
    if (history_horizon(held) != TIME_MIN)
        pack_time(map_key(&row, "horizon"), history_horizon(held));
}

static bool is_shard_of(const relation *definition, const char *agent)
{
    return !relation_is_system(definition) && relation_has_topic(definition) &&
           !definition->timeline_of && !relation_is_window(definition) &&
           !relation_is_sharded(definition) && !relation_is_exchange(definition) &&
           strcmp(definition->partition, agent) == 0;
}

static bool is_view_of(const relation *definition, const char *agent)
{
    const bool is_stage =
        relation_is_exchange(definition) && strcmp(definition->partition, agent) == 0;
    return definition->query && (is_stage || is_shard_of(definition, agent));
}

static bool is_mirror_of(const relation *definition, const char *agent)
{
    return definition->source_id && is_shard_of(definition, agent);
}

static bool is_history_of(const relation *definition, const char *agent)
{
    return definition->options.history && is_shard_of(definition, agent);
}

void report_pack(map_writer *report, const gateway *door, const char *agent, bool is_own)
{
    const partition *home = door->home;
    size_t shards = 0, views = 0, mirrors = 0, histories = 0;
    VECTOR_EACH (each, home->catalog->relations) {
        shards += is_shard_of(*each, agent);
        views += is_view_of(*each, agent);
        mirrors += is_mirror_of(*each, agent);
        histories += is_history_of(*each, agent);
    }
    buffer *out = map_key(report, "shards");
    pack_array(out, shards);
    VECTOR_EACH (each, home->catalog->relations) {
        if (is_shard_of(*each, agent) && is_own)
            pack_shard(out, home->catalog, partition_topic(home, (*each)->id));
        else if (is_shard_of(*each, agent))
            begin_shard_row(out, home->catalog, *each);
    }
    pack_array(map_key(report, "views"), views);
    VECTOR_EACH (each, home->catalog->relations) {
        if (is_view_of(*each, agent) && is_own && relation_has_rhythm(*each))
            pack_analysis(out, home->catalog, *each, partition_analysis(home, (*each)->id));
        else if (is_view_of(*each, agent) && is_own)
            pack_view(out, door, partition_view(home, (*each)->id));
        else if (is_view_of(*each, agent))
            begin_view_row(out, home->catalog, *each, "down");
    }
    pack_array(map_key(report, "mirrors"), mirrors);
    VECTOR_EACH (each, home->catalog->relations)
        if (is_mirror_of(*each, agent))
            pack_mirror(out, home->catalog, *each,
                        is_own ? partition_topic(home, (*each)->id) : NULL);
    pack_array(map_key(report, "histories"), histories);
    VECTOR_EACH (each, home->catalog->relations)
        if (is_history_of(*each, agent))
            pack_history(out, home->catalog, *each,
                         is_own ? partition_topic(home, (*each)->id) : NULL);
    connectors_pack_report(report, door, agent, is_own);
    report_pack_triggers(report, door, agent, is_own);
    if (is_own)
        report_pack_multicast(report, door);
}

bool handle_report(request *asked)
{
    map_writer report = request_reply(asked);
    report_pack(&report, asked->door, asked->door->home->name, true);
    return true;
}
