/* The pass that joins each subquery to the input of the node that reads it. */
#include "sql/plan/lookups.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/special/over.h"
#include "sql/plan/subqueries/summary.h"
#include "sql/plan/terms.h"

typedef struct {
    const plan_node *summary;
    expr_list arguments;
    uint32_t first_column; /* of its results */
} joined_summary;

/* Rows that gain columns as summaries are joined to them. */
typedef struct {
    const plan_node *base;
    plan_node *node;
    bool of_events;
    VECTOR(joined_summary) joined;
} widening;

static plan_node *attach_all(planner *self, plan_node *node);

/* Only make_continuous() knows, and it has yet to run, so it is asked about a copy. */
static widening widening_of(planner *self, plan_node *base)
{
    widening rows = {.base = base, .node = base};
    if (tree_reads_events(self, base)) {
        plan_node *copy = tree_copy(self, base, false, 0);
        copy = copy ? make_continuous(self, copy) : NULL;
        rows.of_events = copy && node_is_stream(self, copy);
    }
    return rows;
}

/* A choice of the first rows can be kept up to date, and made for each outer row. */
static plan_node *first_rows(planner *self, plan_node *limit)
{
    if (limit->input->kind != PLAN_SORT)
        limit->input = node_make(self, (plan_node){.kind = PLAN_SORT, .input = limit->input});
    const plan_node *sort = limit->input;
    if (limit->limit.count != 1 || limit->limit.offset != 0)
        return top_of_sort(self, limit);
    return node_make(self, (plan_node){.kind = PLAN_FIRST,
                                       .input = sort->input,
                                       .position = limit->position,
                                       .first.order = sort->sort.order});
}

/* Replaces limits, and moves conditions on outer values out of inner joins, to where they can
 * become keys. */
static plan_node *normalised(planner *self, plan_node *node)
{
    if (node->input)
        node->input = normalised(self, node->input);
    if (node->right)
        node->right = normalised(self, node->right);
    if (node->kind == PLAN_JOIN && node->join.kind == JOIN_INNER && node_reads_outer(self, node)) {
        expr_list terms = terms_of(self, node->join.condition);
        node->join.condition = NULL;
        return node_filter(self, node, terms);
    }
    bool is_replaced = node->kind == PLAN_LIMIT && node->input &&
                       (self->mode != RUN_ONCE || tree_reads_outer(self, node));
    return is_replaced ? first_rows(self, node) : node;
}

static plan_node *summary_copy(planner *self, const summary_result *result)
{
    enclosure *written = result->written;
    plan_node *copy = tree_copy(self, result->summary, written->is_planned, written->position);
    written->is_planned = true;
    copy = copy ? fuse_windows(self, find_top_n(self, normalised(self, copy))) : NULL;
    return copy ? attach_all(self, copy) : NULL;
}

/* Gives each argument that the summary reads a column, so that a join on it is one by key. */
static void give_columns(planner *self, summary_use *use)
{
    expr_list columns = node_columns(self, use->outer);
    bool *used = arena_zeroed(self->memory, use->domain_arguments.count);
    tree_mark_outer(self, use->summary, used);
    for (size_t i = 0; i < use->domain_arguments.count; i++) {
        const expr *argument = use->domain_arguments.items[i];
        if (used[i] && argument->kind != EXPR_COLUMN) {
            ARENA_PUSH(self->memory, columns, argument);
            argument = expr_column(columns.count - 1, argument->type, self->memory);
        }
        ARENA_PUSH(self->memory, use->arguments, argument);
    }
    if (columns.count > use->outer->schema.count)
        use->outer = node_project(self, use->outer, columns);
}

static plan_node *join_to_events(planner *self, const summary_use *use)
{
    if (tree_reads_events(self, use->summary))
        return summary_join_streams(self, use);
    if (lookup_is_of_history(self, use->summary->input))
        return refuse(self, use->position, SQLSTATE_UNSUPPORTED,
                      "a subquery that is asked of each event can only pick one version of a "
                      "history; give FOR VALID_TIME AS OF a time, and equate every column of the "
                      "primary key");
    return refuse(self, use->position, SQLSTATE_UNSUPPORTED,
                  "a subquery that is asked of each event must read one CTable of your own, with "
                  "no join, GROUP BY, subquery or LIMIT other than 1; keep its rows in a CTable "
                  "view, and select from that");
}

static bool widen(planner *self, widening *rows, const summary_result *result, expr_list arguments,
                  demand wanted)
{
    summary_use use = {.summary = summary_copy(self, result),
                       .outer = rows->node,
                       .domain = rows->base,
                       .domain_arguments = arguments,
                       .wanted = wanted,
                       .position = result->written->position};
    if (!use.summary)
        return false;
    VECTOR_EACH (argument, arguments)
        if (term_reads(*argument, rows->base->schema.count, UINT32_MAX))
            use.domain = rows->node;
    give_columns(self, &use);
    ARENA_PUSH(self->memory, rows->joined,
               (joined_summary){result->summary, arguments, use.outer->schema.count});
    if (!summary_look_up(self, &use, rows->of_events, &rows->node))
        rows->node = rows->of_events ? join_to_events(self, &use) : summary_join(self, &use);
    return rows->node;
}

static bool is_same_use(const joined_summary *known, const plan_node *summary, expr_list arguments)
{
    bool same = known->summary == summary;
    for (size_t i = 0; same && i < arguments.count; i++)
        same = expr_equal(known->arguments.items[i], arguments.items[i]);
    return same;
}

/* What an expression's first argument must be, for the expression to be what is wanted. */
static demand demand_within(const expr *item, demand wanted)
{
    const char *name = item->kind == EXPR_CALL ? expr_call_name(item) : "";
    if (wanted == WANT_TRUE && strcmp(name, "not") == 0)
        return WANT_FALSE;
    if ((wanted == WANT_TRUE || wanted == WANT_FALSE) && strcmp(name, "is not null") == 0)
        return wanted == WANT_TRUE ? WANT_VALUE : WANT_NULL;
    return WANT_ANY;
}

/* The expression, reading columns in place of its stand-ins. */
static const expr *resolve(planner *self, widening *rows, const expr *item, demand wanted)
{
    if (!has_result(item))
        return item;
    const summary_result *result = result_of(self, item);
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++) {
        copy->args[i] = resolve(self, rows, item->args[i], demand_within(item, wanted));
        if (!copy->args[i])
            return NULL;
    }
    if (!result)
        return copy;
    expr_list arguments = {copy->args, copy->arg_count, copy->arg_count};
    size_t at = 0;
    while (at < rows->joined.count &&
           !is_same_use(&rows->joined.items[at], result->summary, arguments))
        at++;
    if (at == rows->joined.count && !widen(self, rows, result, arguments, wanted))
        return NULL;
    return expr_column(rows->joined.items[at].first_column + result->call, item->type,
                       self->memory);
}

static bool is_never_true(const expr *item)
{
    for (uint32_t i = 0; item->kind == EXPR_AND && i < item->arg_count; i++)
        if (item->args[i]->kind == EXPR_CONSTANT && item->args[i]->constant.is_null)
            return true;
    return false;
}

/* A condition that is true for the same rows. It need not tell false from NULL, which spares IN its
 * search for NULLs. */
static const expr *as_filter(planner *self, const expr *item)
{
    if (item->kind != EXPR_AND && item->kind != EXPR_OR)
        return item;
    if (item->kind == EXPR_OR && item->arg_count == 2 && is_never_true(item->args[1]))
        return as_filter(self, item->args[0]);
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++)
        copy->args[i] = as_filter(self, item->args[i]);
    return copy;
}

/* Terms on the outer values of a further subquery stay on top, where they can become its keys. */
static plan_node *attach_to_filter(planner *self, plan_node *input, const expr *condition)
{
    expr_list terms = terms_of(self, as_filter(self, condition)), before = {0}, after = {0};
    VECTOR_EACH (term, terms) {
        expr_list *list = has_result(*term) || reads_outer(*term) ? &after : &before;
        ARENA_PUSH(self->memory, *list, *term);
    }
    widening rows = widening_of(self, node_filter(self, input, before));
    VECTOR_EACH (term, after) {
        *term = resolve(self, &rows, *term, WANT_TRUE);
        if (!*term)
            return NULL;
    }
    return node_project(self, node_filter(self, rows.node, after), node_columns(self, input));
}

/* Resolves the stand-ins whose arguments come from one side of an outer join, on that side. */
static const expr *resolve_on_side(planner *self, widening *rows, const expr *item, uint32_t first,
                                   uint32_t total)
{
    if (!has_result(item))
        return item;
    uint32_t width = rows->base->schema.count;
    if (result_of(self, item) && !term_reads(item, 0, first) &&
        !term_reads(item, first + width, UINT32_MAX)) {
        const expr *found = resolve(self, rows, term_shift(self, item, -(int64_t)first), WANT_ANY);
        return found ? expr_column(total + found->index - width, item->type, self->memory) : NULL;
    }
    expr *copy = term_copy(self, item);
    for (uint32_t i = 0; i < item->arg_count; i++) {
        copy->args[i] = resolve_on_side(self, rows, item->args[i], first, total);
        if (!copy->args[i])
            return NULL;
    }
    return copy;
}

static plan_node *attach_to_outer_join(planner *self, plan_node *join)
{
    /* The condition first reads both sides, then what the left gains, then what the right does. */
    widening left = widening_of(self, join->input), right = widening_of(self, join->right);
    uint32_t left_width = left.base->schema.count, right_width = right.base->schema.count;
    uint32_t width = left_width + right_width;
    const expr *on = resolve_on_side(self, &left, as_filter(self, join->join.condition), 0, width);
    if (!on)
        return NULL;
    uint32_t gained = left.node->schema.count - left_width;
    on = resolve_on_side(self, &right, on, left_width, width + gained);
    if (!on)
        return NULL;
    if (has_result(on))
        return refuse(self, join->position, SQLSTATE_UNSUPPORTED,
                      "a subquery in the ON of an outer join can read either side, but not both");
    plan_node *wide =
        make_join(self, join->join.kind, left.node, right.node, (expr_list){0}, join->position);
    expr_list columns = node_columns(self, wide), moved = {0};
    for (uint32_t i = 0; i < columns.count; i++) {
        uint32_t at = i < left_width       ? i
                      : i < width          ? i + gained
                      : i < width + gained ? i - right_width
                                           : i;
        ARENA_PUSH(self->memory, moved, columns.items[at]);
    }
    wide->join.condition = rebased(self, on, moved.items, NULL);
    moved.count = width;
    return node_project(self, wide, moved);
}

static plan_node *attach_to_join(planner *self, plan_node *join)
{
    if (join->join.kind != JOIN_INNER)
        return attach_to_outer_join(self, join);
    const expr *condition = join->join.condition;
    join->join.condition = NULL;
    return attach_to_filter(self, join, condition);
}

/* The subqueries are joined to a row number for each row, which then chooses the cells. */
static plan_node *values_as_projection(planner *self, const plan_node *values)
{
    uint32_t rows = values->values.rows, width = values->schema.count;
    if (rows == 1)
        return node_project(self, node_one_row(self), values->values.cells);
    field *number = ARENA_NEW(self->memory, field);
    *number = (field){.name = "row", .type = TYPE(TYPE_BIGINT)};
    expr_list numbers = {0}, columns = {0};
    for (uint32_t row = 0; row < rows; row++)
        ARENA_PUSH(self->memory, numbers,
                   expr_constant(number->type, (value){.as_int = row}, self->memory));
    for (uint32_t i = 0; i < width; i++) {
        expr_list arms = {0};
        for (uint32_t row = 0; row < rows; row++) {
            const expr *pair[] = {expr_column(0, number->type, self->memory), numbers.items[row]};
            if (row + 1 < rows)
                ARENA_PUSH(self->memory, arms, expr_call("=", pair, 2, self->memory, self->err));
            ARENA_PUSH(self->memory, arms, values->values.cells.items[(size_t)row * width + i]);
        }
        const expr *cell = expr_special(EXPR_CASE, arms.items, arms.count, self->memory, self->err);
        ASSERT(cell);
        ARENA_PUSH(self->memory, columns, cell);
    }
    return node_project(self, node_values(self, (schema){number, 1}, numbers, rows), columns);
}

static bool holds_subquery(planner *self, plan_node *node)
{
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places)
        if (has_result(**place))
            return true;
    return false;
}

static plan_node *attach_all(planner *self, plan_node *node)
{
    if (node->kind == PLAN_VALUES && (holds_subquery(self, node) || node_reads_outer(self, node)))
        node = values_as_projection(self, node);
    plan_node **inputs[] = {&node->input, &node->right};
    for (size_t side = 0; side < COUNT_OF(inputs) && *inputs[side]; side++) {
        *inputs[side] = attach_all(self, *inputs[side]);
        if (!*inputs[side])
            return NULL;
    }
    if (!node->input || !holds_subquery(self, node))
        return node;
    if (node->kind == PLAN_FILTER)
        return attach_to_filter(self, node->input, node->filter.condition);
    if (node->kind == PLAN_JOIN)
        return attach_to_join(self, node);
    widening rows = widening_of(self, node->input);
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places) {
        **place = resolve(self, &rows, **place, WANT_ANY);
        if (!**place)
            return NULL;
    }
    node->input = rows.node;
    return node;
}

plan_node *plan_subqueries(planner *self, plan_node *root)
{
    if (!self->subqueries)
        return root;
    const source *endless = planner_find_source(self, INPUT_EVENTS);
    if (endless && self->mode == RUN_ONCE)
        return refuse(self, endless->position, SQLSTATE_UNSUPPORTED,
                      "a write needs a subquery that ends, and a stream does not; select from "
                      "retained(%s)",
                      endless->input.relation->name);
    tree_place_subqueries(self, root);
    VECTOR_EACH (written, self->subqueries->written)
        if (!(*written)->is_placed)
            return refuse(self, (*written)->position, SQLSTATE_UNSUPPORTED,
                          "a subquery cannot stand in this clause; give it a column in a subquery "
                          "in FROM, and read that");
    return attach_all(self, root);
}
