#include "sql/plan/special/recursion.h"

#include "sql/plan/nodes.h"
#include "sql/plan/special/expand.h"

#define SQLSTATE_BAD_RECURSION "42P19"

static const char *name_of(const recursion *loop)
{
    return loop->query->name.name;
}

static void explain_recursion(const plan_node *node, buffer *line)
{
    const recursion *loop = node->special.settings;
    buffer_printf(line, "Recursive union%s: %s", recursion_drops_repeats(loop) ? "" : " all",
                  name_of(loop));
}

static void explain_working_rows(const plan_node *node, buffer *line)
{
    buffer_printf(line, "Working rows of %s", name_of(node->special.settings));
}

static plan_node *refuse_to_continue(planner *self, plan_node *node)
{
    return refuse(self, node->position, SQLSTATE_UNSUPPORTED,
                  "WITH RECURSIVE cannot be kept up to date, so it needs a query that ends; use "
                  "retained(stream), no EMIT CHANGES, and for a view, a plain CREATE VIEW");
}

const special_kind recursion_kind = {.explain = explain_recursion,
                                     .make_continuous = refuse_to_continue};
const special_kind working_rows_kind = {.explain = explain_working_rows,
                                        .make_continuous = refuse_to_continue};

void recursion_set_seed(planner *self, recursion *loop, const plan_node *seed)
{
    schema *columns = schema_copy(&seed->schema, self->memory);
    for (uint32_t i = 0; i < columns->count; i++)
        columns->fields[i] =
            (field){.name = columns->fields[i].name, .type = TYPE(columns->fields[i].type.id)};
    loop->columns = columns;
}

plan_node *recursion_bind_name(planner *self, recursion *loop, int position)
{
    if (!loop->columns)
        return refuse(self, position, SQLSTATE_BAD_RECURSION,
                      "recursive query \"%s\" can only name itself after its last UNION",
                      name_of(loop));
    if (loop->is_used || self->names.subquery != loop->subquery)
        return refuse(self, position, SQLSTATE_BAD_RECURSION,
                      "recursive reference to query \"%s\" must not appear %s", name_of(loop),
                      loop->is_used ? "more than once" : "within a subquery");
    loop->is_used = true;
    return node_make(self, (plan_node){.kind = PLAN_SPECIAL,
                                       .input = node_one_row(self),
                                       .position = position,
                                       .special = {.kind = &working_rows_kind,
                                                   .settings = loop,
                                                   .added = *loop->columns}});
}

/* The seed's types stand, so the step's must not be wider. */
static bool fit_step(planner *self, const recursion *loop, expr_list step, int position)
{
    for (uint32_t i = 0; i < step.count; i++) {
        sql_type wanted = loop->columns->fields[i].type, common;
        const expr *pair[] = {expr_column(i, wanted, self->memory), step.items[i]};
        if (!expr_common_type(pair, 2, "UNION", &common, self->err))
            return planner_failed_at(self, position);
        if (common.id != wanted.id)
            return refuse(self, position, SQLSTATE_TYPE_MISMATCH,
                          "recursive query \"%s\" column %u has type %s before UNION but type %s "
                          "overall; cast it there",
                          name_of(loop), i + 1, type_table[wanted.id].name,
                          type_table[common.id].name);
        step.items[i] = bind_cast(self, step.items[i], wanted, CAST_IMPLICIT, position);
        if (!step.items[i])
            return false;
    }
    return true;
}

plan_node *recursion_make(planner *self, recursion *loop, plan_node *seed, plan_node *step,
                          expr_list step_columns)
{
    const ast_select *query = loop->query->query;
    if (query->order_by.count || query->limit || query->offset)
        return refuse(self, query->set->position, SQLSTATE_UNSUPPORTED,
                      "a recursive query cannot have ORDER BY, LIMIT or OFFSET; put them in the "
                      "query that reads it");
    if (!fit_step(self, loop, step_columns, query->set->right->position))
        return NULL;
    special_input whole = {.operands = loop->columns->count};
    plan_node shape = {.kind = PLAN_SPECIAL,
                       .input = node_project(self, step, step_columns),
                       .right = seed,
                       .position = query->set->position,
                       .special = {.kind = &recursion_kind,
                                   .settings = loop,
                                   .sides = {whole, whole},
                                   .added = *loop->columns}};
    bool is_kept = self->view && self->view->kind != RELATION_PLAIN_VIEW;
    return is_kept ? refuse_to_continue(self, &shape) : node_make(self, shape);
}

static bool is_special(const plan_node *node, const special_kind *kind)
{
    return node->kind == PLAN_SPECIAL && node->special.kind == kind;
}

static int count_unfed(const plan_node *node)
{
    if (!node)
        return 0;
    return is_special(node, &working_rows_kind) - is_special(node, &recursion_kind) +
           count_unfed(node->input) + count_unfed(node->right);
}

bool recursion_feeds(const plan_node *node)
{
    return count_unfed(node) > 0;
}

static bool takes_rows_singly(const plan_node *node)
{
    if (node->kind == PLAN_JOIN)
        return node->join.kind != JOIN_FULL && !recursion_feeds(node->right);
    return node->kind == PLAN_FILTER || node->kind == PLAN_PROJECT || node->kind == PLAN_LOOKUP ||
           is_special(node, &expand_kind);
}

static bool check_step(planner *self, const plan_node *whole)
{
    const plan_node *node = whole->input;
    while (takes_rows_singly(node))
        node = node->input;
    return (is_special(node, &working_rows_kind) &&
            node->special.settings == whole->special.settings) ||
           refuse(self, whole->position, SQLSTATE_BAD_RECURSION,
                  "recursive query \"%s\" can only filter and join its own rows: they cannot be "
                  "grouped, sorted, made DISTINCT, stand on the NULL side of an outer join, or be "
                  "tied to a subquery other than by equalities",
                  name_of(whole->special.settings));
}

bool recursion_check(planner *self, const plan_node *root)
{
    return !root || ((!is_special(root, &recursion_kind) || check_step(self, root)) &&
                     recursion_check(self, root->input) && recursion_check(self, root->right));
}
