/* ON_CHANGE and ON_SILENCE in FROM. */
#include "sql/plan/nodes.h"
#include "sql/plan/special/stream_binding.h"

static const char change_usage[] =
    "ON_CHANGE(source [PARTITION BY key], condition [, order => time column])";
static const char silence_usage[] = "ON_SILENCE(source [PARTITION BY key], time column, interval)";

/* Both add one column, which is a time. */
static void bound_added_time(plan_node *node, int64_t lag_us)
{
    node->special.added.fields[0].is_event_time = true;
    node->special.added.fields[0].time_lag_us = lag_us;
}

static void explain_change(const plan_node *node, buffer *line)
{
    const on_change_settings *settings = node->special.settings;
    buffer_append_string(line, "On change");
    stream_explain_keys(node->input, settings->key_count, line);
    buffer_printf(line, " in order of %s",
                  settings->ordered ? node->input->schema.fields[settings->time.column].name
                                    : "arrival");
}

static plan_node *continue_change(planner *self, plan_node *node)
{
    on_change_settings *settings = node->special.settings;
    if (!stream_check_input(self, "ON_CHANGE", node, node->input))
        return NULL;
    if (!settings->ordered)
        return node;
    if (!stream_check_time(self, "ON_CHANGE", node->input, &settings->time,
                           ", or leave the order out to go by arrival"))
        return NULL;
    bound_added_time(node, settings->time.lag_us);
    return node;
}

static int64_t close_change(const plan_node *node, int64_t watermark_us)
{
    const on_change_settings *settings = node->special.settings;
    return time_moved(watermark_us, MAX(settings->time.lag_us, 0));
}

const special_kind on_change_special = {.explain = explain_change,
                                        .make_continuous = continue_change,
                                        .closing_watermark = close_change};

plan_node *bind_on_change(planner *self, const ast_from *call, scope *names)
{
    on_change_settings *settings = ARENA_NEW(self->memory, on_change_settings);
    settings->key_count = call->source->partition_by.count;
    const ast_expr *order;
    stream_argument input;
    if (!stream_check_arguments(self, call, 1, change_usage) ||
        !stream_find_option(self, call, "order", change_usage, &order) ||
        !stream_bind_argument(self, "ON_CHANGE", call->source, &input))
        return NULL;
    clause within = {.names = &input.names, .clause = "ON_CHANGE"};
    const expr *condition = bind_condition(self, &within, call->args.items[0]);
    if (!condition)
        return NULL;
    ARENA_PUSH(self->memory, input.operands, condition);
    settings->ordered = order;
    if (order && !stream_bind_time(self, &input, order, &settings->time))
        return NULL;

    plan_node shape = stream_node(self, call, &on_change_special, settings, &input);
    shape.special.sides[0].keeps_event_time = !order;
    if (order)
        stream_add_time_copy(self, &shape, &input, &settings->time);
    *names = input.names;
    return node_make(self, shape);
}

static void explain_silence(const plan_node *node, buffer *line)
{
    const on_silence_settings *settings = node->special.settings;
    stream_explain_length("On silence of ", settings->gap_us, line);
    stream_explain_keys(node->input, settings->key_count, line);
    buffer_printf(line, " by %s", node->input->schema.fields[settings->time.column].name);
}

static plan_node *continue_silence(planner *self, plan_node *node)
{
    on_silence_settings *settings = node->special.settings;
    if (!stream_check_input(self, "ON_SILENCE", node, node->input))
        return NULL;
    if (!settings->by_clock && !stream_check_time(self, "ON_SILENCE", node->input, &settings->time,
                                                  ", or _arrived to go by the clock"))
        return NULL;
    bound_added_time(node, settings->time.lag_us);
    return node;
}

static int64_t close_silence(const plan_node *node, int64_t watermark_us)
{
    const on_silence_settings *settings = node->special.settings;
    if (settings->by_clock)
        return watermark_us;
    return time_moved(watermark_us, settings->gap_us + MAX(settings->time.lag_us, 0));
}

const special_kind on_silence_special = {.explain = explain_silence,
                                         .make_continuous = continue_silence,
                                         .closing_watermark = close_silence};

plan_node *bind_on_silence(planner *self, const ast_from *call, scope *names)
{
    on_silence_settings *settings = ARENA_NEW(self->memory, on_silence_settings);
    settings->key_count = call->source->partition_by.count;
    const ast_expr *none;
    stream_argument input;
    if (!stream_check_arguments(self, call, 2, silence_usage) ||
        !stream_find_option(self, call, NULL, silence_usage, &none) ||
        !stream_bind_argument(self, "ON_SILENCE", call->source, &input) ||
        !stream_bind_time(self, &input, call->args.items[0], &settings->time) ||
        !stream_bind_length(self, "the silence", call->args.items[1], 1, &settings->gap_us))
        return NULL;

    plan_node shape = stream_node(self, call, &on_silence_special, settings, &input);
    field moment = shape.input->schema.fields[settings->time.column];
    settings->by_clock = strcmp(moment.name, field_arrived.name) == 0;
    moment.is_event_time |= settings->by_clock;
    moment.name = "silent_at";
    /* It takes the place of any that the source has, so that alerts stack. */
    for (size_t i = input.names.columns.count; i-- > 0;)
        if (strcmp(input.names.columns.items[i].name, moment.name) == 0)
            VECTOR_REMOVE(input.names.columns, i);
    stream_name_column(self, &input, moment.name, stream_add_column(self, &shape, moment));
    *names = input.names;
    return node_make(self, shape);
}
