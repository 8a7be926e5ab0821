/* The rows of weir.triggers. */
#include "agent/gateway/reports/report.h"
#include "agent/procedures/dataflows.h"
#include "agent/procedures/trigger.h"
#include "agent/runtime/memory_guard.h"
#include "base/sharding.h"

static map_writer begin_row(buffer *out, const catalog *relations, const relation *definition,
                            const relation *dataflow)
{
    map_writer row = map_begin(out);
    pack_string(map_key(&row, "name"), definition->name);
    pack_string(map_key(&row, "source"),
                catalog_find_id(relations, definition->inputs.items[0]->id)->name);
    pack_string(map_key(&row, "dataflow"), dataflow ? dataflow->name : NULL);
    pack_string(map_key(&row, "agent"), catalog_agent_of(relations, definition));
    return row;
}

/* `reason` is NULL if it runs. */
static void pack_state(map_writer *row, const char *state, const char *reason)
{
    pack_string(map_key(row, "state"), state);
    pack_string(map_key(row, "error"), reason);
}

static const char *state_behind(const error *obstacle)
{
    return error_is(obstacle, SQLSTATE_UNAVAILABLE)     ? "waiting"
           : error_is(obstacle, SQLSTATE_OUT_OF_MEMORY) ? "paused"
                                                        : "failed";
}

static void pack_readiness(map_writer *row, const trigger *it)
{
    if (it->intake->has_failed)
        pack_state(row, "failed", it->intake->failure.message);
    else if (!it->can_run)
        pack_state(row, state_behind(&it->obstacle), it->obstacle.message);
    else if (!it->intake->started)
        pack_state(row, "waiting", "it is starting");
    else
        pack_state(row, "running", NULL);
}

static void pack_trigger(buffer *out, const gateway *door, const relation *definition,
                         const trigger *it)
{
    map_writer row = begin_row(out, door->home->catalog, definition, it->node.dataflow);
    pack_readiness(&row, it);
    pack_uint(map_key(&row, "lag_events"),
              intake_lag(door->inputs, it->intake) + trigger_backlog(it));
    pack_uint(map_key(&row, "committed"), it->committed);
    pack_uint(map_key(&row, "aborted"), it->aborted);
    pack_uint(map_key(&row, "missed_events"), it->intake->missed_events);
    pack_uint(map_key(&row, "state_bytes"), memory_of_view(it->intake));
}

/* It is part of the transaction that slides its window, and so has no counts of its own. */
static void pack_window_trigger(buffer *out, const partition *home, const relation *definition)
{
    map_writer row = begin_row(out, home->catalog, definition, NULL);
    error failure;
    if (library_plan(dataflows_library(home->flows), definition, &failure))
        pack_state(&row, "running", NULL);
    else
        pack_state(&row, "failed", failure.message);
    pack_uint(map_key(&row, "lag_events"), 0);
}

static void pack_absent(buffer *out, const catalog *relations, const relation *definition)
{
    map_writer row = begin_row(out, relations, definition, dataflow_of(relations, definition));
    pack_state(&row, "down", NULL);
}

static bool is_trigger_of(const relation *definition, const char *agent)
{
    return definition->kind == RELATION_TRIGGER && !relation_is_sharded(definition) &&
           strcmp(definition->partition, agent) == 0;
}

void report_pack_triggers(map_writer *report, const gateway *door, const char *agent, bool is_own)
{
    const partition *home = door->home;
    size_t count = 0;
    VECTOR_EACH (each, home->catalog->relations)
        count += is_trigger_of(*each, agent);
    buffer *out = map_key(report, "triggers");
    pack_array(out, count);
    VECTOR_EACH (each, home->catalog->relations) {
        if (!is_trigger_of(*each, agent))
            continue;
        if (!is_own)
            pack_absent(out, home->catalog, *each);
        else if (relation_is_window((*each)->inputs.items[0]))
            pack_window_trigger(out, home, *each);
        else
            pack_trigger(out, door, *each, partition_view(home, (*each)->id)->trigger);
    }
}
