#include "sql/plan/periods/period_windows.h"

#include "sql/plan/nodes.h"

static void explain(const plan_node *node, buffer *line)
{
    const period_windows *settings = node->special.settings;
    const field time = {.name = settings->period_name, .type = node->special.added.fields->type};
    buffer_append_string(line, "Overlapping windows ");
    window_format(&settings->window, &time, line);
}

/* A version that is current has no end, so nearly every row would be rejected. */
static plan_node *continue_windows(planner *self, plan_node *node)
{
    const period_windows *settings = node->special.settings;
    if (settings->of_version && !settings->bounded)
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "in a view or push query, windows over VALID_TIME need FOR VALID_TIME FROM a "
                      "TO b; for windows that go on as time passes, use CREATE CTABLE ... RHYTHM");
    return node;
}

const special_kind period_windows_kind = {.explain = explain, .make_continuous = continue_windows};

plan_node *period_windows_node(planner *self, const ast_from *call, plan_node *input,
                               const scope *names)
{
    const ast_expr *syntax = call->args.items[0];
    period_windows *settings = ARENA_NEW(self->memory, period_windows);
    bound_period span;
    if (!bind_period(self, &(clause){names, "FROM", NULL}, syntax, &span) ||
        !period_clip(self, call->source, syntax, &span, &settings->bounded))
        return NULL;
    settings->of_version = span.of_version;
    settings->period_name = period_name(syntax);

    const sql_type type =
        TYPE(span.ends[0]->type.id == TYPE_TIMESTAMPTZ ? TYPE_TIMESTAMPTZ : TYPE_TIMESTAMP);
    expr_list operands = {0};
    for (int end = 0; end < 2; end++)
        ARENA_PUSH(self->memory, operands,
                   bind_cast(self, span.ends[end], type, CAST_IMPLICIT, syntax->position));
    const schema added = {ARENA_ARRAY(self->memory, field, 2), 2};
    window_fields_of_rows(&settings->window, &(field){.type = type}, added.fields);
    plan_node shape = {.kind = PLAN_SPECIAL,
                       .input = node_operands(self, input, operands, true),
                       .position = call->position,
                       .special = {.kind = &period_windows_kind,
                                   .settings = settings,
                                   .sides = {{.operands = 2, .passes_filters = true}},
                                   .added = added,
                                   .keeps_key = true}};
    ARENA_PUSH(self->memory, shape.special.key_columns, 1);
    return node_make(self, shape);
}
