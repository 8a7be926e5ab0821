/* CALL and DO: the partition that has the procedure's relations, or their shard, runs it. */
#include "agent/gateway/cursor.h"
#include "agent/gateway/placement.h"
#include "agent/gateway/transactions/requests.h"
#include "agent/procedures/dataflows.h"
#include "base/sharding.h"
#include "sql/procedure/confine.h"

#define MAX_NOTICES 1000

static void keep_notice(void *context, const char *level, const error *notice)
{
    request *asked = context;
    /* As in PostgreSQL, these two are not for clients. */
    if (strcmp(level, "DEBUG") == 0 || strcmp(level, "LOG") == 0 ||
        asked->notices.count > MAX_NOTICES)
        return;
    const bool is_last = asked->notices.count == MAX_NOTICES;
    ARENA_PUSH(asked->memory, asked->notices,
               (request_notice){level, arena_strdup(asked->memory, notice->code),
                                is_last ? "further notices are left out"
                                        : arena_strdup(asked->memory, notice->message)});
}

/* As a write whose plan reads all that the procedure uses. */
static placement place_call(request *asked, const invocation *call, const routine *planned)
{
    plan reads = {0};
    const relation *target = NULL;
    const catalog *relations = planned->relations;
    uint32_t shard = 0;
    if (routine_shard(planned) && !routine_find_shard(planned, call->memory, &shard, &asked->err))
        return PLACED_FAILED;
    VECTOR_EACH (use, planned->uses) {
        const relation *subject =
            confine_relation(relations, catalog_whole(relations, use->subject), shard);
        ARENA_PUSH(call->memory, reads.inputs, (plan_input){subject, .mode = INPUT_ROWS});
        if (use->is_written && target &&
            !transaction_place(asked, &reads, target, &(const char *){NULL}))
            return PLACED_FAILED;
        target = use->is_written ? subject : target;
    }
    return place_plan(asked, call, &reads, target);
}

static routine *plan_call(request *asked, const invocation *call, arena *memory)
{
    routine *planned = library_plan_call(dataflows_library(asked->door->home->flows), call->tree,
                                         call->given, memory, &asked->err);
    return planned && (!routine_writes(planned) || check_first_attempt(asked)) ? planned : NULL;
}

static bool run_here(request *asked, const invocation *call, routine *planned, const batch **result)
{
    if (call->wants_cursor && planned->result && !cursor_check_room(asked))
        return false;
    asked->has_taken_effect = true;
    return dataflows_call(asked->door->home->flows, planned,
                          (call_options){transaction_of(asked), keep_notice, asked}, call->memory,
                          result, &asked->err);
}

/* A client cannot tell from a CALL whether it gives rows, so it may open any. */
static void answer_without_columns(request *asked)
{
    map_writer answer = request_reply(asked);
    pack_array(map_key(&answer, "columns"), 0);
    pack_bool(map_key(&answer, "endless"), false);
    pack_uint(map_key(&answer, "count"), 0);
    pack_bool(map_key(&answer, "done"), true);
}

bool run_call(request *asked, invocation call)
{
    /* The plan holds indexes, which must not last as long as a cursor may. */
    arena *memory = arena_new();
    routine *planned = plan_call(asked, &call, memory);
    const placement where = planned ? place_call(asked, &call, planned) : PLACED_FAILED;
    const batch *result = NULL;
    const bool has_run = where == PLACED_HERE && run_here(asked, &call, planned, &result);
    arena_destroy(&memory);
    if (has_run && call.wants_cursor && result)
        return open_returned(asked, call, result);
    if (has_run && call.wants_cursor)
        answer_without_columns(asked);
    else if (has_run)
        answer_count(asked, result ? result->rows : 0);
    arena_destroy(&call.memory);
    return has_run || where == PLACED_ELSEWHERE;
}
