#include "deploy/host/health.h"

#include <unistd.h>

#include "base/clock.h"
#include "client/batches.h"

#define ASK_AGAIN_US (100 * MILLISECOND_US)

/* Each gives an agent and a text. */
static const char *const questions[] = {
    [TROUBLE_AGENT] =
        "SELECT name, 'agent ' || name || ' is ' || state || coalesce(': ' || error, '')"
        " FROM weir.agents WHERE state <> 'up' ORDER BY name",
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

static bool ask(weir_client *client, trouble_kind kind, arena *memory, trouble_list *out)
{
    weir_cursor *cursor = weir_cursor_open(client, questions[kind], NULL, 0);
    weir_status status = WEIR_ERROR;
    weir_rows *rows;
    while (cursor && (status = weir_cursor_fetch(cursor, 0, WEIR_FOREVER, &rows)) == WEIR_OK)
        for (size_t row = 0; row < weir_row_count(rows); row++) {
            const trouble found = {kind, copy_of(rows, row, 0, memory),
                                   copy_of(rows, row, 1, memory)};
            ARENA_PUSH(memory, *out, found);
        }
    weir_cursor_close(&cursor);
    return status == WEIR_DONE;
}

bool health_await(weir_client *client, const health_goal *goal, int64_t timeout_us, arena *memory,
                  trouble_list *out, error *err)
{
    const int64_t deadline_us = clock_steady_us(clock_system()) + timeout_us;
    for (;; usleep(ASK_AGAIN_US)) {
        *out = (trouble_list){0};
        bool has_answer = true;
        for (trouble_kind kind = 0; has_answer && kind < COUNT_OF(questions); kind++)
            has_answer = ask(client, kind, memory, out);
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
