#include "deploy/host/health.h"

#include <unistd.h>

#include "base/clock.h"
#include "client/batches.h"

#define ASK_AGAIN_US (100 * MILLISECOND_US)

/* Each gives an agent and a text. */
static const struct question {
    trouble_kind kind;
    const char *query;
} questions[] = {
    {TROUBLE_AGENT,
     "SELECT name, 'agent ' || name || ' is ' || state || coalesce(': ' || error, '')"
     " FROM weir.agents WHERE state <> 'up' ORDER BY name"},
    {TROUBLE_PARTITION, "SELECT agent, 'partition ' || name || ' on ' || agent || ' is ' || state"
                        " || coalesce(': ' || error, '')"
                        " FROM weir.partitions WHERE state NOT IN ('up', 'moving') ORDER BY name"},
    {TROUBLE_COPY,
     "SELECT keeper, 'the copy of partition ' || name || ' on ' || keeper || ' is not in sync'"
     " FROM (SELECT name, in_sync_agents, unnest(string_to_array(replica_agents, ', ')) AS keeper"
     "       FROM weir.partitions) copies"
     " WHERE keeper <> ALL (string_to_array(in_sync_agents, ', '))"
     " UNION ALL"
     " SELECT '" NO_ONE_AGENT "', 'partition ' || name || ' needs ' || replicas"
     " || ' agents for its copies, and has only ' || replica_agents"
     " FROM weir.partitions WHERE cardinality(string_to_array(replica_agents, ', ')) < replicas"
     " ORDER BY 2"},
};

bool health_is_short_of(const health_goal *goal, const trouble *found)
{
    for (size_t i = 0; i < goal->agent_count; i++)
        if (strcmp(goal->agents[i], found->agent) == 0)
            return found->kind != TROUBLE_COPY || goal->needs_copies;
    return false;
}

static const char *copy_of(weir_rows *rows, size_t row, size_t column, arena *memory)
{
    const char *text = weir_get_text(rows, row, column);
    return arena_strdup(memory, text ? text : "");
}

static bool ask(weir_client *client, const struct question *what, arena *memory, trouble_list *out)
{
    weir_cursor *cursor = weir_cursor_open(client, what->query, NULL, 0);
    weir_status status = WEIR_ERROR;
    weir_rows *rows;
    while (cursor && (status = weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows)) == WEIR_OK)
        for (size_t row = 0; row < weir_row_count(rows); row++) {
            const trouble found = {what->kind, copy_of(rows, row, 0, memory),
                                   copy_of(rows, row, 1, memory)};
            ARENA_PUSH(memory, *out, found);
        }
    weir_cursor_close(&cursor);
    return status == WEIR_DONE;
}

/* An agent that the cluster does not know has no row to complain of. */
static bool ask_who_is_absent(weir_client *client, const health_goal *goal, arena *memory,
                              trouble_list *out)
{
    static const struct question everyone = {TROUBLE_AGENT, "SELECT name, '' FROM weir.agents"};
    trouble_list present = {0};
    if (!ask(client, &everyone, memory, &present))
        return false;
    for (char **name = goal->agents; name < goal->agents + goal->agent_count; name++) {
        bool is_present = strcmp(*name, NO_ONE_AGENT) == 0;
        VECTOR_EACH (each, present)
            is_present |= strcmp(each->agent, *name) == 0;
        if (!is_present)
            ARENA_PUSH(memory, *out,
                       (trouble){TROUBLE_AGENT, *name,
                                 arena_printf(memory, "no agent has joined as %s", *name)});
    }
    return true;
}

bool health_await(weir_client *client, const health_goal *goal, int64_t timeout_us, arena *memory,
                  trouble_list *out, error *err)
{
    const int64_t deadline_us = clock_steady_us(clock_system()) + timeout_us;
    for (;; usleep(ASK_AGAIN_US)) {
        *out = (trouble_list){0};
        bool has_answer = ask_who_is_absent(client, goal, memory, out);
        for (size_t i = 0; has_answer && i < COUNT_OF(questions); i++)
            has_answer = ask(client, &questions[i], memory, out);
        if (!has_answer)
            *err = *client_error();
        bool is_reached = has_answer;
        VECTOR_EACH (each, *out)
            is_reached &= !health_is_short_of(goal, each);
        if (is_reached || clock_steady_us(clock_system()) >= deadline_us ||
            (!has_answer && error_is(err, SQLSTATE_CANCELED)))
            return has_answer;
    }
}
