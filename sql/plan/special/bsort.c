/* BSORT in FROM. */
#include "sql/plan/nodes.h"
#include "sql/plan/special/stream_binding.h"

#define MAX_SLACK 1000000

static const char usage[] =
    "BSORT(source [PARTITION BY key], column, slack [, timeout => interval])";

static void explain_bsort(const plan_node *node, buffer *line)
{
    const bsort_settings *settings = node->special.settings;
    buffer_printf(line, "BSort by %s", node->input->schema.fields[settings->key_count].name);
    stream_explain_keys(node->input, settings->key_count, line);
    buffer_printf(line, " with slack %u", settings->slack);
    if (settings->timeout_us)
        stream_explain_length(" and timeout ", settings->timeout_us, line);
}

static plan_node *continue_bsort(planner *self, plan_node *node)
{
    return stream_check_input(self, "BSORT", node, node->input) ? node : NULL;
}

const special_kind bsort_special = {.explain = explain_bsort, .make_continuous = continue_bsort};

static bool bind_slack(planner *self, const ast_expr *syntax, uint32_t *slack)
{
    value events;
    if (!bind_constant(self, "the slack", syntax, TYPE(TYPE_BIGINT), &events))
        return false;
    if (events.is_null || events.as_int < 0 || events.as_int > MAX_SLACK)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "the slack must be from 0 to %d events", MAX_SLACK);
    *slack = (uint32_t)events.as_int;
    return true;
}

plan_node *bind_bsort(planner *self, const ast_from *call, scope *names)
{
    bsort_settings *settings = ARENA_NEW(self->memory, bsort_settings);
    settings->key_count = call->source->partition_by.count;
    const ast_expr *timeout;
    stream_argument input;
    if (!stream_check_arguments(self, call, 2, usage) ||
        !stream_find_option(self, call, "timeout", usage, &timeout) ||
        !stream_bind_argument(self, "BSORT", call->source, &input) ||
        !stream_bind_operand(self, &input, call->args.items[0]) ||
        !bind_slack(self, call->args.items[1], &settings->slack) ||
        (timeout && !stream_bind_length(self, "the timeout", timeout, 1, &settings->timeout_us)))
        return NULL;
    *names = input.names;
    if (settings->slack == 0)
        return input.node;
    plan_node shape = stream_node(self, call, &bsort_special, settings, &input);
    shape.special.sides[0].keeps_event_time = true;
    return node_make(self, shape);
}
