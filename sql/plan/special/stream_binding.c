#include "sql/plan/special/stream_binding.h"

#include "base/calendar.h"
#include "base/suggest.h"
#include "base/value_text.h"
#include "sql/plan/nodes.h"

/* Far below the range of timestamps, so that sums of lengths and lags do not overflow. */
#define MAX_LENGTH_DAYS 36600

bool stream_check_arguments(planner *self, const ast_from *call, size_t count, const char *usage)
{
    if (call->args.count == count)
        return true;
    int position = call->args.count > count ? call->args.items[count]->position : call->position;
    return refuse(self, position, SQLSTATE_SYNTAX,
                  "write this as %s; several keys stand in parentheses", usage);
}

bool stream_find_option(planner *self, const ast_from *call, const char *name, const char *usage,
                        const ast_expr **found)
{
    *found = NULL;
    VECTOR_EACH (each, call->named_args) {
        const identifier *given = &each->name;
        if (!name || strcmp(given->name, name) != 0) {
            suggestion near = {.typed = given->name};
            if (name)
                suggestion_offer(&near, name);
            return refuse(self, given->position, SQLSTATE_SYNTAX,
                          "there is no argument \"%s\" in %s%s", given->name, usage,
                          planner_hint(self, near.best));
        }
        if (*found)
            return refuse(self, given->position, SQLSTATE_SYNTAX,
                          "the argument \"%s\" is given more than once", name);
        *found = each->value;
    }
    return true;
}

bool stream_bind_argument(planner *self, const char *function_name, const ast_from *syntax,
                          stream_argument *out)
{
    *out = (stream_argument){.function = function_name};
    ast_from unpartitioned = *syntax;
    unpartitioned.partition_by = (ast_expr_list){0};
    out->node = bind_from(self, &unpartitioned, &out->names);
    if (!out->node)
        return false;
    VECTOR_EACH (key, syntax->partition_by)
        if (!stream_bind_operand(self, out, *key))
            return false;
    return true;
}

const expr *stream_bind_operand(planner *self, stream_argument *input, const ast_expr *syntax)
{
    clause within = {.names = &input->names, .clause = input->function};
    const expr *bound =
        bind_settle(self, bind_expr(self, &within, syntax), TYPE(TYPE_TEXT), syntax->position);
    if (bound)
        ARENA_PUSH(self->memory, input->operands, bound);
    return bound;
}

bool stream_bind_time(planner *self, stream_argument *input, const ast_expr *syntax,
                      time_operand *out)
{
    *out = (time_operand){.column = input->operands.count, .position = syntax->position};
    const expr *bound = stream_bind_operand(self, input, syntax);
    if (!bound)
        return false;
    if (bound->type.id != TYPE_TIMESTAMP && bound->type.id != TYPE_TIMESTAMPTZ)
        return refuse(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                      "%s needs a timestamp or timestamptz here, not %s", input->function,
                      type_table[bound->type.id].name);
    if (bound->kind == EXPR_COLUMN)
        out->lag_us = input->node->schema.fields[bound->index].time_lag_us;
    return true;
}

bool stream_bind_length(planner *self, const char *what, const ast_expr *syntax, int64_t least_us,
                        int64_t *length_us)
{
    value span;
    if (!bind_constant(self, what, syntax, TYPE(TYPE_INTERVAL), &span))
        return false;
    if (!span.is_null && span.as_interval.months != 0)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "%s cannot be in months or years, whose lengths vary; give it in days", what);
    int128 length = span.is_null ? -1 : interval_length_us(span.as_interval);
    if (length < least_us || length > (int128)MAX_LENGTH_DAYS * DAY_US)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "%s must be %s zero and at most %d days", what,
                      least_us > 0 ? "more than" : "at least", MAX_LENGTH_DAYS);
    *length_us = (int64_t)length;
    return true;
}

plan_node stream_node(planner *self, const ast_from *call, const special_kind *kind, void *settings,
                      const stream_argument *input)
{
    return (plan_node){.kind = PLAN_SPECIAL,
                       .input = node_operands(self, input->node, input->operands, true),
                       .position = call->position,
                       .special = {.kind = kind,
                                   .settings = settings,
                                   .sides = {{.operands = input->operands.count}},
                                   .keeps_key = true}};
}

const expr *stream_add_column(planner *self, plan_node *shape, field added)
{
    schema *so_far = &shape->special.added;
    uint32_t at = shape->input->schema.count - shape->special.sides[0].operands + so_far->count;
    *so_far = schema_joined(so_far, &(schema){&added, 1}, self->memory);
    return expr_column(at, added.type, self->memory);
}

void stream_add_time_copy(planner *self, plan_node *shape, stream_argument *input,
                          const time_operand *time)
{
    const expr *original = input->operands.items[time->column];
    const expr *copy = stream_add_column(self, shape, shape->input->schema.fields[time->column]);
    VECTOR_EACH (each, input->names.columns)
        if (expr_equal(each->value, original))
            each->value = copy;
}

void stream_name_column(planner *self, stream_argument *input, const char *name, const expr *item)
{
    scope *names = &input->names;
    scope_column made = {
        .range = names->ranges.count ? names->ranges.items[0] : NULL, .name = name, .value = item};
    ARENA_PUSH(self->memory, names->columns, made);
}

bool stream_check_input(planner *self, const char *function_name, const plan_node *node,
                        const plan_node *input)
{
    if (node_is_stream(self, input))
        return true;
    return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                  "in a view or push query, %s takes a stream, whose events never change; it "
                  "takes a CTable only in a finite query",
                  function_name);
}

bool stream_check_time(planner *self, const char *function_name, const plan_node *input,
                       time_operand *time, const char *other_way)
{
    const field *operand = &input->schema.fields[time->column];
    time->lag_us = operand->time_lag_us;
    if (operand->is_event_time)
        return true;
    return refuse(self, time->position, SQLSTATE_UNSUPPORTED,
                  "%s would wait for ever, as no watermark bounds this time; name the stream's "
                  "WATERMARK column%s",
                  function_name, other_way);
}

void stream_explain_keys(const plan_node *input, uint32_t key_count, buffer *line)
{
    for (uint32_t i = 0; i < key_count; i++)
        buffer_printf(line, "%s%s", i == 0 ? " for each " : ", ", input->schema.fields[i].name);
}

void stream_explain_length(const char *before, int64_t length_us, buffer *line)
{
    value span = {
        .as_interval = {.micros = length_us % DAY_US, .days = (int32_t)(length_us / DAY_US)}};
    buffer_append_string(line, before);
    value_format(TYPE_INTERVAL, &span, line);
}
