#include "sql/plan/periods/steps.h"

#include "sql/plan/aggregates.h"
#include "sql/plan/grouping.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

static void explain(const plan_node *node, buffer *line)
{
    buffer_append_string(line, ((const step_settings *)node->special.settings)->description);
}

static plan_node *refuse_continuous(planner *self, plan_node *node)
{
    return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                  "GROUP BY a period is for finite queries, as one change can move every step; to "
                  "keep an aggregate for each interval of time, use CREATE CTABLE ... RHYTHM");
}

const special_kind steps_kind = {.explain = explain, .make_continuous = refuse_continuous};

static bool check_ends(planner *self, const bound_period *span, int position)
{
    for (int end = 0; end < 2; end++)
        if (!term_reads(span->written[end], 0, UINT32_MAX) ||
            span->written[end]->type.id != span->ends[end]->type.id ||
            expr_equal(span->written[0], span->written[1]))
            return refuse(self, position, SQLSTATE_GROUPING,
                          "the ends of a period in GROUP BY name those of each step, so they must "
                          "be two columns, or expressions of columns, of one type; make them so "
                          "in a subquery");
    return true;
}

bool steps_group_by(planner *self, grouping *groups, const ast_from *from, const ast_expr *entry)
{
    if (groups->steps)
        return refuse(self, entry->position, SQLSTATE_GROUPING,
                      "GROUP BY can have only one period; for the time that two have in common, "
                      "group by PERIOD(greatest(start, start), least(end, end))");
    bound_period *span = ARENA_NEW(self->memory, bound_period);
    if (!bind_period(self, &(clause){groups->names, "GROUP BY", NULL}, entry, span) ||
        !check_ends(self, span, entry->position) ||
        !period_clip(self, from, entry, span, &(bool){false}) ||
        !grouping_add_key(self, groups, span->written[0], entry->position) ||
        !grouping_add_key(self, groups, span->written[1], entry->position))
        return false;
    groups->steps = span;
    groups->position = entry->position;
    return true;
}

/* Which end of the period a key is, or -1. */
static int end_of(const bound_period *span, const expr *key)
{
    return expr_equal(key, span->written[0]) ? 0 : expr_equal(key, span->written[1]) ? 1 : -1;
}

static const char *describe(planner *self, const bound_period *span, const plan_node *aggregate)
{
    const schema *input = &aggregate->input->schema;
    buffer text = {0};
    buffer_append_string(&text, "Aggregate in steps by ");
    VECTOR_EACH (key, aggregate->aggregate.keys) {
        if (end_of(span, *key) < 0) {
            expr_format(*key, input, &text);
            buffer_append_string(&text, ", ");
        }
    }
    for (int end = 0; end < 2; end++) {
        buffer_append_string(&text, end ? ", " : "a sweep of PERIOD(");
        expr_format(span->written[end], input, &text);
    }
    buffer_append_char(&text, ')');
    VECTOR_EACH (call, aggregate->aggregate.calls)
        buffer_printf(&text, "%s%s", call == aggregate->aggregate.calls.items ? ": " : ", ",
                      aggregate_name(call->kind));
    const char *kept = arena_strdup(self->memory, buffer_string(&text));
    buffer_free(&text);
    return kept;
}

static void add_calls(planner *self, const plan_node *aggregate, step_settings *settings,
                      expr_list *operands)
{
    settings->call_count = (uint32_t)aggregate->aggregate.calls.count;
    settings->calls = ARENA_ARRAY(self->memory, aggregate_call, settings->call_count);
    for (uint32_t i = 0; i < settings->call_count; i++) {
        aggregate_call *call = &settings->calls[i];
        *call = aggregate->aggregate.calls.items[i];
        const expr *argument = aggregate_filtered_argument(call, self->memory);
        call->filter = NULL;
        if (!argument)
            continue;
        call->argument = expr_column(operands->count, argument->type, self->memory);
        ARENA_PUSH(self->memory, *operands, argument);
    }
}

/* An open end is NULL again, as it was in the rows. */
static const expr *reopened(planner *self, const bound_period *span, int end, const expr *edge)
{
    if (span->of_version && end == 0)
        return edge;
    const value infinity = {.as_int = end ? TIME_MAX : TIME_MIN};
    const expr *args[] = {edge, expr_constant(edge->type, infinity, self->memory)};
    return expr_call("nullif", args, COUNT_OF(args), self->memory, self->err);
}

plan_node *steps_node(planner *self, const bound_period *span, const plan_node *aggregate)
{
    const expr_list keys = aggregate->aggregate.keys;
    step_settings *settings = ARENA_NEW(self->memory, step_settings);
    *settings = (step_settings){.keys = (uint32_t)keys.count - 2,
                                .description = describe(self, span, aggregate)};
    const uint32_t width = aggregate->schema.count;
    schema added = {ARENA_ARRAY(self->memory, field, width), width};
    expr_list operands = {0}, columns = {0};
    for (uint32_t i = 0; i < width; i++) {
        const int end = i < keys.count ? end_of(span, keys.items[i]) : -1;
        const uint32_t at = i >= keys.count ? i : end >= 0 ? settings->keys + end : operands.count;
        added.fields[at] = aggregate->schema.fields[i];
        const expr *given = expr_column(at, added.fields[at].type, self->memory);
        ARENA_PUSH(self->memory, columns, end >= 0 ? reopened(self, span, end, given) : given);
        if (i < keys.count && end < 0)
            ARENA_PUSH(self->memory, operands, keys.items[i]);
    }
    ARENA_PUSH(self->memory, operands, span->ends[0]);
    ARENA_PUSH(self->memory, operands, span->ends[1]);
    add_calls(self, aggregate, settings, &operands);
    const plan_node shape = {.kind = PLAN_SPECIAL,
                             .input = node_operands(self, aggregate->input, operands, false),
                             .position = aggregate->position,
                             .special = {.kind = &steps_kind,
                                         .settings = settings,
                                         .sides = {{.operands = (uint32_t)operands.count}},
                                         .added = added}};
    return node_project(self, node_make(self, shape), columns);
}
