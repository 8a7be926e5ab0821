#include "agent/runtime/routes.h"

#include "agent/runtime/commit.h"
#include "base/sharding.h"
#include "sql/plan/shards/exchange.h"

const view *routes_writer(const partition *home, const topic *written)
{
    while (relation_is_exchange(written->definition) && !written->definition->query)
        written = partition_topic(home, written->definition->id - 1);
    return partition_view(home, written->definition->id);
}

static uint32_t count_routes(const view *writer)
{
    return writer->plan->output ? exchange_routes(writer->plan->output) : 1;
}

static topic *route_topic(const view *writer, uint32_t route)
{
    return route ? partition_topic(writer->home, writer->id + route) : writer->output;
}

/* A row whose key fails will fail again where that key is used, so any one shard may have it. */
static const uint32_t *choose_routes(const view *writer, const batch *rows)
{
    const exchange *output = writer->plan->output;
    evaluation outcome = {.memory = writer->home->scratch, .now_us = writer->home->commit_time_us};
    column *keys = ARENA_ARRAY(outcome.memory, column, output->keys.count);
    for (size_t at = 0; at < output->keys.count; at++)
        keys[at] = expr_evaluate(output->keys.items[at], rows, &outcome);
    uint32_t *route_of = shards_of_keys(keys, (uint32_t)output->keys.count, rows->rows,
                                        output->to.count, outcome.memory);
    VECTOR_EACH (failure, outcome.failures)
        route_of[failure->row] = 0;
    return route_of;
}

void routes_queue(const view *writer, const batch *rows)
{
    partition *home = writer->home;
    const uint32_t count = count_routes(writer);
    if (count == 1 || home->replaying) {
        commit_queue(home, writer->output, rows);
        return;
    }
    const shard_rows *parts =
        shards_list_rows(choose_routes(writer, rows), rows->rows, count, home->scratch);
    for (uint32_t route = 0; route < count; route++)
        if (parts[route].count > 0)
            commit_queue(home, route_topic(writer, route),
                         batch_take(rows, parts[route].rows, parts[route].count, home->scratch));
}

void routes_queue_watermark(const view *writer, int64_t watermark_us)
{
    for (uint32_t route = 0; route < count_routes(writer); route++)
        commit_queue_watermark(writer->home, route_topic(writer, route), watermark_us);
}
