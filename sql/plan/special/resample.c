/* RESAMPLE in FROM. */
#include "base/suggest.h"
#include "sql/plan/aggregates.h"
#include "sql/plan/grouping.h"
#include "sql/plan/nodes.h"
#include "sql/plan/special/stream_binding.h"

static const char usage[] =
    "RESAMPLE(left [PARTITION BY key], right [PARTITION BY key], left time, "
    "right time, band, name => function(...), ...)";

static const char *const sample_names[] = {[SAMPLE_INTERPOLATE] = "interpolate",
                                           [SAMPLE_PREVIOUS] = "previous",
                                           [SAMPLE_NEAREST] = "nearest"};

/* Where a named argument's result is: among the aggregate's calls, or among the samples. */
typedef struct {
    bool is_sample;
    uint32_t index;
} result_place;

/* One call, being bound. */
typedef struct {
    planner *owner;
    const ast_from *call;
    resample_settings *settings;
    stream_argument left, right;
    result_place *places; /* for each named argument */
} resampling;

static void explain_resample(const plan_node *node, buffer *line)
{
    const resample_settings *settings = node->special.settings;
    buffer_printf(line, "Resample at %s", node->input->schema.fields[settings->key_count].name);
    stream_explain_keys(node->input, settings->key_count, line);
    stream_explain_length(" within ", settings->band_us, line);
    for (uint32_t i = 1; i < node->special.added.count; i++)
        buffer_printf(line, "%s%s", i == 1 ? ": " : ", ", node->special.added.fields[i].name);
}

/* How far before the output's watermark a left row that is still to be given may lie. */
static int64_t lag_of(const resample_settings *settings)
{
    return settings->band_us + MAX(MAX(settings->times[0].lag_us, settings->times[1].lag_us), 0);
}

static plan_node *continue_resample(planner *self, plan_node *node)
{
    resample_settings *settings = node->special.settings;
    const plan_node *inputs[] = {node->input, node->right};
    for (size_t side = 0; side < COUNT_OF(inputs); side++)
        if (!stream_check_input(self, "RESAMPLE", node, inputs[side]) ||
            !stream_check_time(self, "RESAMPLE", inputs[side], &settings->times[side], ""))
            return NULL;
    node->special.added.fields[0].is_event_time = true;
    node->special.added.fields[0].time_lag_us = lag_of(settings);
    return node;
}

static int64_t close_resample(const plan_node *node, int64_t watermark_us)
{
    return time_moved(watermark_us, lag_of(node->special.settings));
}

const special_kind resample_special = {.explain = explain_resample,
                                       .make_continuous = continue_resample,
                                       .closing_watermark = close_resample};

/* Gives each pair of keys one type, as they are looked up in one table. */
static bool match_keys(resampling *self)
{
    planner *owner = self->owner;
    const ast_expr_list *keys = &self->call->second_source->partition_by;
    if (keys->count != self->settings->key_count)
        return refuse(owner, self->call->second_source->position, SQLSTATE_SYNTAX,
                      "the two sides of RESAMPLE need equally many PARTITION BY keys, but the left "
                      "has %u and the right %zu",
                      self->settings->key_count, keys->count);
    for (size_t i = 0; i < keys->count; i++) {
        const expr **left = &self->left.operands.items[i], **right = &self->right.operands.items[i];
        int position = keys->items[i]->position;
        sql_type type;
        if (!expr_common_type((const expr *[]){*left, *right}, 2, "PARTITION BY", &type,
                              owner->err))
            return planner_failed_at(owner, position);
        *left = bind_cast(owner, *left, type, CAST_IMPLICIT, position);
        *right = bind_cast(owner, *right, type, CAST_IMPLICIT, position);
        if (!*left || !*right)
            return false;
    }
    return true;
}

/* Adds its argument as an operand, which is NULL for the rows that a FILTER leaves out. */
static bool bind_sample(resampling *self, const ast_expr *syntax, sample_kind kind)
{
    planner *owner = self->owner;
    if (syntax->args.count != 1 || syntax->distinct || syntax->over || syntax->order_count)
        return refuse(owner, syntax->position, SQLSTATE_NO_FUNCTION,
                      "%s takes one argument, and no DISTINCT, ORDER BY or OVER", syntax->text);
    const expr *argument = stream_bind_operand(owner, &self->right, syntax->args.items[0]);
    if (!argument)
        return false;
    if (kind == SAMPLE_INTERPOLATE) {
        const char *type_name = type_table[argument->type.id].name;
        argument = bind_cast(owner, argument, TYPE(TYPE_DOUBLE), CAST_IMPLICIT, syntax->position);
        if (!argument)
            return refuse(owner, syntax->position, SQLSTATE_NO_FUNCTION,
                          "interpolate takes a number, not %s; previous and nearest take any type",
                          type_name);
    }
    if (syntax->filter) {
        clause within = {.names = &self->right.names, .clause = "FILTER"};
        const expr *parts[] = {bind_condition(owner, &within, syntax->filter), argument,
                               expr_constant(argument->type, VALUE_NULL, owner->memory)};
        argument = parts[0] ? expr_special(EXPR_CASE, parts, 3, owner->memory, owner->err) : NULL;
        if (!argument)
            return false;
    }
    self->right.operands.items[self->right.operands.count - 1] = argument;
    ARENA_PUSH(owner->memory, self->settings->samples, kind);
    return true;
}

/* Binds the samples, and checks that the other named arguments call aggregates. */
static bool bind_samples(resampling *self)
{
    planner *owner = self->owner;
    for (size_t i = 0; i < self->call->named_args.count; i++) {
        const ast_expr *syntax = self->call->named_args.items[i].value;
        suggestion near = {.typed = syntax->kind == AST_CALL ? syntax->text : ""};
        if (aggregate_is_known(near.typed))
            continue;
        sample_kind kind = 0;
        while (kind < COUNT_OF(sample_names) && strcmp(sample_names[kind], near.typed) != 0)
            suggestion_offer(&near, sample_names[kind++]);
        if (kind == COUNT_OF(sample_names))
            return refuse(owner, syntax->position, SQLSTATE_NO_FUNCTION,
                          "a result of RESAMPLE is one call of an aggregate, interpolate, previous "
                          "or nearest, and the select list can work on it further%s",
                          planner_hint(owner, near.best));
        self->places[i] = (result_place){true, self->settings->samples.count};
        if (!bind_sample(self, syntax, kind))
            return false;
    }
    return true;
}

/* Makes operands of the columns that the calls read, so that no others are decoded. */
static void move_calls_to_operands(resampling *self, grouping *groups)
{
    planner *owner = self->owner;
    const expr_list columns = node_columns(owner, self->right.node);
    bool *used = arena_zeroed(owner->memory, columns.count * sizeof *used);
    VECTOR_EACH (call, groups->calls) {
        if (call->argument)
            expr_mark_columns(call->argument, used);
        if (call->filter)
            expr_mark_columns(call->filter, used);
    }
    const expr **moved = arena_zeroed(owner->memory, columns.count * sizeof *moved);
    for (size_t i = 0; i < columns.count; i++) {
        if (!used[i])
            continue;
        moved[i] = expr_column(self->right.operands.count, columns.items[i]->type, owner->memory);
        ARENA_PUSH(owner->memory, self->right.operands, columns.items[i]);
    }
    VECTOR_EACH (call, groups->calls) {
        if (call->argument)
            call->argument = expr_substitute(call->argument, moved, owner->memory);
        if (call->filter)
            call->filter = expr_substitute(call->filter, moved, owner->memory);
    }
}

/* Completes the right input, and returns it. */
static plan_node *bind_aggregates(resampling *self)
{
    planner *owner = self->owner;
    const uint32_t width = self->right.node->schema.count;
    grouping groups = {.input = self->right.node, .names = &self->right.names};
    clause within = {.names = &self->right.names, .clause = "RESAMPLE", .groups = &groups};
    for (size_t i = 0; i < self->call->named_args.count; i++) {
        if (self->places[i].is_sample)
            continue;
        const ast_expr *syntax = self->call->named_args.items[i].value;
        const expr *result = bind_expr(owner, &within, syntax);
        if (!result)
            return NULL;
        if (result->kind != EXPR_COLUMN || result->index < width)
            return refuse(owner, syntax->position, SQLSTATE_UNSUPPORTED,
                          "RESAMPLE cannot give this form of %s", syntax->text);
        self->places[i].index = result->index - width;
    }
    move_calls_to_operands(self, &groups);
    plan_node *right = node_operands(owner, self->right.node, self->right.operands, false);
    groups.input = right;
    ARENA_PUSH(owner->memory, groups.keys,
               expr_constant(TYPE(TYPE_BIGINT), (value){.as_int = 0}, owner->memory));
    self->settings->aggregate = grouping_finish(owner, &groups, (expr_list){0});
    return self->settings->aggregate ? right : NULL;
}

static bool add_results(resampling *self, plan_node *shape)
{
    planner *owner = self->owner;
    const resample_settings *settings = self->settings;
    const schema *calls = &settings->aggregate->schema;
    expr_list results = {0};
    for (uint32_t i = 1; i < calls->count; i++)
        ARENA_PUSH(owner->memory, results, stream_add_column(owner, shape, calls->fields[i]));
    for (size_t i = 0; i < settings->samples.count; i++) {
        field added = {.name = sample_names[settings->samples.items[i]],
                       .type = self->right.operands.items[settings->key_count + 1 + i]->type};
        ARENA_PUSH(owner->memory, results, stream_add_column(owner, shape, added));
    }
    for (size_t i = 0; i < self->call->named_args.count; i++) {
        const identifier *name = &self->call->named_args.items[i].name;
        if (scope_has(&self->left.names, name->name))
            return refuse(owner, name->position, SQLSTATE_DUPLICATE_COLUMN,
                          "RESAMPLE gives a column \"%s\" already; choose another name",
                          name->name);
        uint32_t at = self->places[i].index + (self->places[i].is_sample ? calls->count - 1 : 0);
        ASSERT(at < results.count);
        stream_name_column(owner, &self->left, name->name, results.items[at]);
    }
    return true;
}

static bool bind_inputs(resampling *self)
{
    planner *owner = self->owner;
    const ast_from *call = self->call;
    resample_settings *settings = self->settings;
    if (!stream_check_arguments(owner, call, 3, usage))
        return false;
    if (call->named_args.count == 0)
        return refuse(owner, call->position, SQLSTATE_SYNTAX,
                      "RESAMPLE needs a result to give, such as mean => avg(column)");
    return stream_bind_argument(owner, "RESAMPLE", call->source, &self->left) &&
           stream_bind_argument(owner, "RESAMPLE", call->second_source, &self->right) &&
           match_keys(self) &&
           stream_bind_time(owner, &self->left, call->args.items[0], &settings->times[0]) &&
           stream_bind_time(owner, &self->right, call->args.items[1], &settings->times[1]) &&
           stream_bind_length(owner, "the band", call->args.items[2], 0, &settings->band_us);
}

plan_node *bind_resample(planner *self, const ast_from *call, scope *names)
{
    resample_settings *settings = ARENA_NEW(self->memory, resample_settings);
    settings->key_count = call->source->partition_by.count;
    resampling work = {.owner = self, .call = call, .settings = settings};
    work.places = arena_zeroed(self->memory, call->named_args.count * sizeof *work.places);
    if (!bind_inputs(&work) || !bind_samples(&work))
        return NULL;

    plan_node shape = stream_node(self, call, &resample_special, settings, &work.left);
    shape.right = bind_aggregates(&work);
    if (!shape.right)
        return NULL;
    shape.special.sides[0].passes_filters = true;
    shape.special.sides[1].operands = work.right.operands.count;
    stream_add_time_copy(self, &shape, &work.left, &settings->times[0]);
    /* A window above reads this now, when the lag is known only if both times are bounded. */
    field *time = &shape.special.added.fields[0];
    time->is_event_time &= shape.right->schema.fields[settings->key_count].is_event_time;
    time->time_lag_us = lag_of(settings);
    if (!add_results(&work, &shape))
        return NULL;
    *names = work.left.names;
    return node_make(self, shape);
}
