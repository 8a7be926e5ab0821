#include "agent/gateway/placement.h"

#include "agent/gateway/census.h"
#include "agent/gateway/cursor.h"
#include "agent/gateway/handlers.h"
#include "agent/gateway/mirror_waits.h"
#include "agent/gateway/time_waits.h"
#include "agent/gateway/transactions/requests.h"
#include "sql/plan/shards/pins.h"

bool plan_reads_census(const plan *source)
{
    VECTOR_EACH (input, source->inputs)
        if (!input->relation->partition)
            return true;
    return false;
}

/* A table that is probed stays where its indexes are, a history above all. Otherwise the query goes
 * to its last input, which streams past the joins that the others have filled. NULL if any agent
 * will do. */
static const char *best_agent(const plan *source)
{
    const char *best = NULL;
    if (plan_reads_census(source))
        return NULL;
    VECTOR_EACH (input, source->inputs)
        if (input->mode == INPUT_LOOKUP && input->relation->timeline_of &&
            !relation_is_sharded(input->relation))
            return input->relation->partition;
    if (plan_reads_shards(source))
        return NULL;
    VECTOR_EACH (input, source->inputs) {
        if (input->mode == INPUT_LOOKUP)
            return input->relation->partition;
        if (!best || input->mode != INPUT_WATERMARK)
            best = input->relation->partition;
    }
    return best;
}

/* The stand-in takes the id of the cursor that it stands for, so requests pass unchanged. */
static void on_remote_open(void *context, const reply *answer)
{
    request *asked = context;
    cursor *stand_in = cursor_find(asked->door, asked->cursor_id);
    const msgpack_object *id = answer->map ? map_find(answer->map, "cursor") : NULL;
    if (id && id->type == MSGPACK_OBJECT_POSITIVE_INTEGER) {
        cursor_renumber(stand_in, id->via.u64);
        stand_in->is_fetching = stand_in->is_opening_elsewhere = false;
    } else {
        cursor_close(stand_in);
    }
}

static bool open_elsewhere(request *asked, const char *agent)
{
    cursor *stand_in = cursor_open(asked, arena_new());
    if (!stand_in)
        return false;
    stand_in->remote_agent = arena_strdup(stand_in->memory, agent);
    stand_in->is_fetching = stand_in->is_opening_elsewhere = true;
    asked->cursor_id = stand_in->id;
    if (request_forward(asked, agent, on_remote_open))
        return true;
    cursor_close(stand_in);
    return false;
}

/* A table of this agent that cannot be read yet; or NULL. */
static bool find_loading(request *asked, const plan *source, const topic **loading)
{
    VECTOR_EACH (input, source->inputs) {
        const topic *table = partition_topic(asked->door->home, input->relation->id);
        const topic *awaited = NULL;
        if (table && topic_is_table(table) && !mirror_check_readable(asked, table, true, &awaited))
            return false;
        if (awaited)
            *loading = table;
    }
    return true;
}

placement place_reads(request *asked, const invocation *call, const plan *source,
                      const char *partition_name)
{
    const statement_entry entry = transaction_enter_plan(asked, call, source, partition_name);
    return entry == ENTRY_GRANTED   ? PLACED_HERE
           : entry == ENTRY_PUT_OFF ? PLACED_ELSEWHERE
                                    : PLACED_FAILED;
}

placement place_here(request *asked, const invocation *call, const plan *source)
{
    request_handler *again = call->wants_cursor ? handle_open : handle_exec;
    const topic *loading = NULL;
    bool ok;
    if (!find_loading(asked, source, &loading)) {
        ok = false;
    } else if (loading) {
        ok = mirror_then(asked, loading, again);
    } else if (query_earliest_time(source) > asked->door->home->commit_time_us) {
        asked->first_now_us = call->given.now_us;
        ok = time_then(asked, query_earliest_time(source), again);
    } else if (plan_reads_census(source) && !asked->has_census) {
        asked->has_census = true;
        ok = census_then(asked, again);
    } else {
        return PLACED_HERE;
    }
    return ok ? PLACED_ELSEWHERE : PLACED_FAILED;
}

placement place_plan(request *asked, const invocation *call, const plan *source,
                     const relation *target)
{
    const char *here = asked->door->home->name;
    const char *agent = target ? target->partition : best_agent(source);
    const placement seen = transaction_place(asked, source, target, &agent)
                               ? place_reads(asked, call, source, agent ? agent : here)
                               : PLACED_FAILED;
    if (seen != PLACED_HERE)
        return seen;
    if (!agent || strcmp(agent, here) == 0)
        return place_here(asked, call, source);
    const bool ok =
        call->wants_cursor ? open_elsewhere(asked, agent) : request_forward(asked, agent, NULL);
    return ok ? PLACED_ELSEWHERE : PLACED_FAILED;
}
