/* All set operations start as a UNION ALL. UNION then groups by every column. INTERSECT and EXCEPT
 * also count each group's rows from either side, and give the group as often as those counts say.
 */
#include "sql/plan/special/sets.h"

#include "sql/plan/bind.h"
#include "sql/plan/expand.h"
#include "sql/plan/nodes.h"
#include "sql/plan/sets.h"
#include "sql/plan/special/recursion.h"
#include "sql/plan/terms.h"

typedef struct {
    plan_node *node;
    expr_list columns; /* over the node; a bare literal still awaits its type */
} operand;

static const char *const operator_names[] = {
    [AST_UNION] = "UNION", [AST_INTERSECT] = "INTERSECT", [AST_EXCEPT] = "EXCEPT"};

static void explain_union(const plan_node *node, buffer *line)
{
    (void)node;
    buffer_append_string(line, "Union all");
}

static plan_node *continue_union(planner *self, plan_node *node)
{
    const ast_set *set = node->special.settings;
    if (set->kind != AST_UNION && self->mode == RUN_INSERTS &&
        (node_is_stream(self, node->input) || node_is_stream(self, node->right)))
        return refuse(
            self, node->position, SQLSTATE_UNSUPPORTED,
            "%s of a stream revises its rows as events arrive; %s", operator_names[set->kind],
            self->view ? "use CREATE CTABLE" : "add EMIT CHANGES, or select from retained(stream)");
    node->retracts = node->input->retracts || node->right->retracts;
    return node;
}

const special_kind union_kind = {.explain = explain_union, .make_continuous = continue_union};

static void explain_repeat(const plan_node *node, buffer *line)
{
    buffer_printf(line, "Repeat by %s", node->input->schema.fields[0].name);
}

static plan_node *continue_repeat(planner *self, plan_node *node)
{
    (void)self;
    return node;
}

const special_kind repeat_kind = {.explain = explain_repeat, .make_continuous = continue_repeat};

static plan_node *bind_operation(planner *self, const ast_set *set, bool needs_counts);

static bool is_bare_union(const ast_select *query)
{
    return query->set && query->set->kind == AST_UNION && !query->with.count &&
           !query->order_by.count && !query->limit && !query->offset && !query->emit_changes &&
           query->since == AST_SINCE_NONE;
}

/* Where the operation above drops repeated rows, a UNION below it need not. */
static bool bind_operand(planner *self, const ast_select *query, bool needs_counts, operand *out)
{
    expr_list literals = {0};
    out->node = is_bare_union(query) ? bind_operation(self, query->set, needs_counts)
                                     : bind_with_literals(self, query, &literals);
    if (!out->node)
        return false;
    out->columns = node_columns(self, out->node);
    for (size_t i = 0; i < literals.count; i++)
        if (literals.items[i])
            out->columns.items[i] = literals.items[i];
    return true;
}

static bool match_widths(planner *self, const ast_set *set, const operand sides[2])
{
    if (sides[0].columns.count != sides[1].columns.count)
        return refuse(self, set->right->position, SQLSTATE_SYNTAX,
                      "each %s query must have the same number of columns: the first has %zu, "
                      "and this has %zu",
                      operator_names[set->kind], sides[0].columns.count, sides[1].columns.count);
    return true;
}

static bool match_types(planner *self, const ast_set *set, operand sides[2])
{
    const char *name = operator_names[set->kind];
    for (size_t i = 0; i < sides[0].columns.count; i++) {
        const expr *pair[] = {sides[0].columns.items[i], sides[1].columns.items[i]};
        sql_type type;
        if (!expr_common_type(pair, 2, name, &type, self->err)) {
            error_prepend(self->err, "column %zu", i + 1);
            return planner_failed_at(self, set->right->position);
        }
        for (int side = 0; side < 2; side++) {
            sides[side].columns.items[i] = bind_cast(self, pair[side], type, CAST_IMPLICIT,
                                                     (side ? set->right : set->left)->position);
            if (!sides[side].columns.items[i])
                return false;
        }
    }
    return true;
}

static const expr *constant_of(planner *self, type_id type, value item)
{
    return expr_constant(TYPE(type), item, self->memory);
}

/* For INTERSECT and EXCEPT, a last column is true in the rows of the first operand. */
static plan_node *union_all(planner *self, const ast_set *set, operand sides[2])
{
    plan_node *inputs[2];
    const schema *named = &sides[0].node->schema;
    for (int side = 0; side < 2; side++) {
        if (set->kind != AST_UNION)
            ARENA_PUSH(self->memory, sides[side].columns,
                       constant_of(self, TYPE_BOOLEAN, (value){.as_bool = side == 0}));
        inputs[side] = node_project(self, sides[side].node, sides[side].columns);
        for (uint32_t i = 0; i < inputs[side]->schema.count; i++)
            inputs[side]->schema.fields[i].name =
                i < named->count ? named->fields[i].name : "is_first";
    }
    /* A finite plan reads a node's right input first, and the first operand's rows come first. */
    return node_make(self, (plan_node){.kind = PLAN_SPECIAL,
                                       .input = inputs[1],
                                       .right = inputs[0],
                                       .position = set->position,
                                       .special = {.kind = &union_kind,
                                                   .settings = (void *)set,
                                                   .overlays = true,
                                                   .follows_arrival = true}});
}

/* For arguments whose types are known to fit. */
static const expr *apply(planner *self, const char *name, const expr *first, const expr *second)
{
    const expr *result =
        expr_call(name, (const expr *[]){first, second}, second ? 2 : 1, self->memory, self->err);
    ASSERT(result);
    return result;
}

/* Gives the distinct rows and then, for INTERSECT and EXCEPT, how often each operand has them. */
static plan_node *group_rows(planner *self, const ast_set *set, plan_node *rows)
{
    plan_node shape = {.kind = PLAN_AGGREGATE, .input = rows, .position = set->position};
    shape.aggregate.keys = node_columns(self, rows);
    if (set->kind != AST_UNION) {
        const expr *is_first = shape.aggregate.keys.items[--shape.aggregate.keys.count];
        aggregate_call count = {
            .kind = AGGREGATE_COUNT_ROWS, .filter = is_first, .type = TYPE(TYPE_BIGINT)};
        ARENA_PUSH(self->memory, shape.aggregate.calls, count);
        count.filter = apply(self, "not", is_first, NULL);
        ARENA_PUSH(self->memory, shape.aggregate.calls, count);
    }
    return node_make(self, shape);
}

static plan_node *compare_counts(planner *self, const ast_set *set, plan_node *groups)
{
    expr_list columns = node_columns(self, groups), terms = {0};
    columns.count -= 2;
    const expr *first = columns.items[columns.count], *second = columns.items[columns.count + 1];
    if (!set->all) {
        const expr *zero = constant_of(self, TYPE_BIGINT, (value){.as_int = 0});
        ARENA_PUSH(self->memory, terms, apply(self, ">", first, zero));
        ARENA_PUSH(self->memory, terms,
                   apply(self, set->kind == AST_INTERSECT ? ">" : "=", second, zero));
        return node_project(self, node_filter(self, groups, terms), columns);
    }
    ARENA_PUSH(self->memory, terms,
               apply(self, set->kind == AST_INTERSECT ? "least" : "-", first, second));
    terms_append(self, &terms, columns);
    plan_node *counted = node_project(self, groups, terms);
    counted->schema.fields[0].name = "copies";
    return node_make(self,
                     (plan_node){.kind = PLAN_SPECIAL,
                                 .input = counted,
                                 .position = set->position,
                                 .special = {.kind = &repeat_kind,
                                             .sides = {{.operands = 1, .passes_filters = true}}}});
}

static plan_node *bind_operation(planner *self, const ast_set *set, bool needs_counts)
{
    operand sides[2];
    const bool keeps_counts = set->all && needs_counts;
    if (!bind_operand(self, set->left, keeps_counts, &sides[0]))
        return NULL;
    recursion *loop = expand_recursion(self, set);
    if (loop)
        recursion_set_seed(self, loop, sides[0].node);
    if (!bind_operand(self, set->right, keeps_counts, &sides[1]) || !match_widths(self, set, sides))
        return NULL;
    if (loop && loop->is_used)
        return recursion_make(self, loop, sides[0].node, sides[1].node, sides[1].columns);
    if (!match_types(self, set, sides))
        return NULL;
    plan_node *rows = union_all(self, set, sides);
    if (set->kind != AST_UNION)
        return compare_counts(self, set, group_rows(self, set, rows));
    return set->all || !needs_counts ? rows : group_rows(self, set, rows);
}

plan_node *bind_set(planner *self, const ast_set *set)
{
    return bind_operation(self, set, true);
}
