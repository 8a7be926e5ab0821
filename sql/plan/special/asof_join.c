#include "sql/plan/special/asof_join.h"

#include "sql/plan/nodes.h"
#include "sql/plan/stream_joins.h"
#include "sql/plan/terms.h"

/* By looks_ahead and takes_equal, with the left side first. */
static const char *const symbols[2][2] = {{">", ">="}, {"<", "<="}};

static void explain(const plan_node *node, buffer *line)
{
    const asof_join *settings = node->special.settings;
    buffer_append_string(line, settings->kind == JOIN_LEFT ? "Left join ASOF" : "Join ASOF");
    for (uint32_t i = 0; i <= settings->key_count; i++)
        buffer_printf(line, "%s%s %s %s", i ? ", " : " on ", node->input->schema.fields[i].name,
                      i ? "=" : symbols[settings->looks_ahead][settings->takes_equal],
                      node->right->schema.fields[i].name);
}

static plan_node *make_continuous(planner *self, plan_node *node)
{
    const asof_join *settings = node->special.settings;
    if (!node_is_stream(self, node->input) || !node_is_stream(self, node->right))
        return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                      "a continuous ASOF join needs a stream on each side; use it in a finite "
                      "query, of CTables or retained(stream)");
    plan_node *join = node_make(self, (plan_node){.kind = PLAN_JOIN,
                                                  .input = node->input,
                                                  .right = node->right,
                                                  .position = node->position,
                                                  .join.kind = settings->kind});
    const uint32_t width = node->input->schema.count, operands = settings->key_count + 1;
    const expr_list row = node_columns(self, join);
    expr_list terms = {0}, carried = {0};
    for (uint32_t i = operands; i-- > 0;) {
        const expr *pair[] = {row.items[i], row.items[width + i]};
        const expr *term =
            expr_call(i ? "=" : symbols[settings->looks_ahead][settings->takes_equal], pair, 2,
                      self->memory, self->err);
        ASSERT(term);
        ARENA_PUSH(self->memory, terms, term);
    }
    for (uint32_t i = operands; i < row.count; i++)
        if (i < width || i >= width + operands)
            ARENA_PUSH(self->memory, carried, row.items[i]);
    join->join.condition = terms_join(self, terms);
    plan_node *joined = join_streams_as_of(self, join);
    return joined ? node_project(self, joined, carried) : NULL;
}

const special_kind asof_join_kind = {.explain = explain, .make_continuous = make_continuous};

/* If the term is an inequality of the two sides, notes its direction and returns which argument is
 * the left side's. Else -1. */
static int read_inequality(const expr *term, uint32_t width, asof_join *settings)
{
    for (int at = 0; term->kind == EXPR_CALL && at < 4; at++) {
        if (strcmp(expr_call_name(term), symbols[at / 2][at % 2]) != 0)
            continue;
        const int left = term_reads(term->args[0], width, UINT32_MAX);
        if (term_reads(term->args[left], width, UINT32_MAX) ||
            !term_reads(term->args[left], 0, width) || term_reads(term->args[!left], 0, width) ||
            !term_reads(term->args[!left], width, UINT32_MAX) ||
            type_layout(term->args[0]->type.id) != type_layout(term->args[1]->type.id))
            return -1;
        settings->looks_ahead = at / 2 != left;
        settings->takes_equal = at % 2;
        return left;
    }
    return -1;
}

plan_node *bind_asof_join(planner *self, const plan_node *join, bool is_using)
{
    const uint32_t width = join->input->schema.count;
    const expr_list terms = terms_of(self, join->join.condition);
    asof_join *settings = ARENA_NEW(self->memory, asof_join);
    *settings = (asof_join){.kind = join->join.kind, .takes_equal = true};
    expr_list operands[2] = {0};
    for (int side = 0; side < 2; side++)
        ARENA_PUSH(self->memory, operands[side], NULL);
    bool fits = true;
    for (size_t i = 0; fits && i < terms.count; i++) {
        const expr *term = terms.items[i];
        int left = join_left_argument(term, width);
        const bool is_key = left >= 0 && !(is_using && i == terms.count - 1);
        left = left >= 0 ? left : read_inequality(term, width, settings);
        fits = left >= 0 && (is_key || !operands[0].items[0]);
        for (int side = 0; fits && side < 2; side++) {
            const expr *operand = term_shift(self, term->args[left ^ side], -(int64_t)width * side);
            if (is_key)
                ARENA_PUSH(self->memory, operands[side], operand);
            else
                operands[side].items[0] = operand;
        }
    }
    if (!fits || !operands[0].items[0])
        return refuse(self, join->position, SQLSTATE_SYNTAX,
                      "an ASOF join takes equalities of its two sides and exactly one inequality, "
                      "as in ON a.k = b.k AND a.ts >= b.ts; put other conditions in WHERE or in a "
                      "subquery");
    const uint32_t count = operands[0].count;
    settings->key_count = count - 1;
    const special_input left = {
        .operands = count, .passes_filters = true, .keeps_event_time = true};
    return node_make(self, (plan_node){.kind = PLAN_SPECIAL,
                                       .input = node_operands(self, join->input, operands[0], true),
                                       .right = node_operands(self, join->right, operands[1], true),
                                       .position = join->position,
                                       .special = {.kind = &asof_join_kind,
                                                   .settings = settings,
                                                   .sides = {left, {.operands = count}}}});
}
