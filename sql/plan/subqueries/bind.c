/* From the syntax of a subquery to an expression over the results of its summaries. */
#include "sql/plan/aggregates.h"
#include "sql/plan/nodes.h"
#include "sql/plan/subqueries/summary.h"
#include "sql/plan/terms.h"

static const expr *add_argument(planner *self, enclosure *written, const expr *argument)
{
    ARENA_PUSH(self->memory, written->arguments, argument);
    return expr_slot(FIRST_OUTER_SLOT + written->arguments.count - 1, argument->type, self->memory);
}

/* A name that no query has is the innermost one's, so that its near names are offered. */
static bool is_outer_column(const enclosure *around, const scope *names, const ast_expr *name)
{
    if (scope_claims(names, name->qualifier, name->text))
        return false;
    for (; around; around = around->visible)
        if (scope_claims(around->within->names, name->qualifier, name->text))
            return true;
    return false;
}

typedef struct {
    bool own, outer;
} column_owners;

static void find_owners(const enclosure *around, const scope *names, const ast_expr *syntax,
                        column_owners *found)
{
    if (syntax->kind == AST_COLUMN)
        *(is_outer_column(around, names, syntax) ? &found->outer : &found->own) = true;
    found->own |= syntax->kind == AST_SUBQUERY;
    VECTOR_EACH (each, syntax->args)
        find_owners(around, names, *each, found);
    if (syntax->filter)
        find_owners(around, names, syntax->filter, found);
}

bool subquery_is_outer(const planner *self, const clause *within, const ast_expr *syntax)
{
    column_owners found = {0};
    if (self->names.subquery)
        find_owners(self->names.subquery, within->names, syntax, &found);
    return found.outer && !found.own;
}

const expr *subquery_bind_outer(planner *self, const ast_expr *syntax)
{
    enclosure *written = self->subqueries->innermost;
    enclosure *visible = self->names.subquery;
    if (written->arguments.count == MAX_COLUMNS)
        return refuse(self, syntax->position, SQLSTATE_LIMIT,
                      "a subquery can read the outer query in at most %d places", MAX_COLUMNS);
    self->subqueries->innermost = written->outer;
    if (written == visible)
        self->names.subquery = written->visible;
    const expr *argument = written == visible ? bind_expr(self, written->within, syntax)
                                              : subquery_bind_outer(self, syntax);
    self->subqueries->innermost = written;
    self->names.subquery = visible;
    return argument ? add_argument(self, written, argument) : NULL;
}

/* A stand-in for each call of a summary. */
static expr_list stand_ins(planner *self, enclosure *written, plan_node *summary)
{
    expr_list results = {0};
    for (uint32_t i = 0; i < summary->aggregate.calls.count; i++) {
        expr *made = ARENA_NEW(self->memory, expr);
        *made = (expr){.kind = EXPR_SLOT,
                       .type = summary->aggregate.calls.items[i].type,
                       .index = FIRST_RESULT_SLOT + self->subqueries->results.count,
                       .args = written->arguments.items,
                       .arg_count = written->arguments.count};
        ARENA_PUSH(self->memory, self->subqueries->results, (summary_result){written, summary, i});
        ARENA_PUSH(self->memory, results, made);
    }
    return results;
}

static aggregate_call call_of(aggregate_kind kind, const expr *argument)
{
    return (aggregate_call){
        .kind = kind, .argument = argument, .type = argument ? argument->type : TYPE(TYPE_BIGINT)};
}

static expr_list summarise(planner *self, enclosure *written, plan_node *rows,
                           const aggregate_call *calls, size_t count)
{
    plan_node shape = {.kind = PLAN_AGGREGATE, .input = rows, .position = written->position};
    for (size_t i = 0; i < count; i++)
        ARENA_PUSH(self->memory, shape.aggregate.calls, calls[i]);
    expr_list results = stand_ins(self, written, node_make(self, shape));
    ASSERT(results.items);
    return results;
}

/* True if a row meets the condition, false if there are only others, and NULL if there are none. */
static const expr *any_row(planner *self, enclosure *written, plan_node *rows,
                           const expr *condition)
{
    aggregate_call call = call_of(AGGREGATE_BOOL_OR, condition);
    return summarise(self, written, rows, &call, 1).items[0];
}

static const expr *exists(planner *self, enclosure *written, plan_node *rows, const expr *condition)
{
    rows = node_filter(self, rows, terms_of(self, condition));
    return make_test(self, "is not null", any_row(self, written, rows, make_boolean(self, true)));
}

/* Takes out the sorting that nothing can see, and with `as_set` any DISTINCT. */
static plan_node *unordered(planner *self, plan_node *node, bool as_set)
{
    if (node->kind == PLAN_SORT)
        return unordered(self, node->input, as_set);
    if (as_set && node->kind == PLAN_AGGREGATE && node->aggregate.calls.count == 0 &&
        node->aggregate.keys.count > 0)
        node = node_project(self, node->input, node->aggregate.keys);
    if (node->kind == PLAN_PROJECT)
        node->input = unordered(self, node->input, as_set);
    return node;
}

/* Whether the node has rows just when its input has. */
static bool keeps_presence(const plan_node *node)
{
    if (node->kind == PLAN_LIMIT)
        return node->limit.count != 0 && node->limit.offset == 0;
    if (node->kind == PLAN_AGGREGATE)
        return node->aggregate.keys.count > 0;
    return node->kind == PLAN_PROJECT || node->kind == PLAN_SORT || node->kind == PLAN_FIRST;
}

/* If the rows are just one, worked out from an aggregate, the outer query can work it out as well;
 * otherwise NULL. */
static const expr *peel(planner *self, enclosure *written, plan_node *rows)
{
    const expr *item = node_columns(self, rows).items[0], *having = NULL;
    for (; rows->kind == PLAN_PROJECT && item->kind == EXPR_COLUMN; rows = rows->input)
        item = rows->project.columns.items[item->index];
    if (rows->kind == PLAN_FILTER) {
        having = rows->filter.condition;
        rows = rows->input;
    }
    if (rows->kind != PLAN_AGGREGATE || rows->aggregate.keys.count > 0)
        return NULL;
    expr_list results = stand_ins(self, written, rows);
    for (size_t i = 0; i < results.count; i++)
        results.items[i] = make_default(self, &rows->aggregate.calls.items[i], results.items[i]);
    return rebased(self, having ? make_when(self, having, item) : item, results.items,
                   written->arguments.items);
}

static bool holds_own_result(const planner *self, const enclosure *written, const expr *item)
{
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (holds_own_result(self, written, item->args[i]))
            return true;
    return result_of(self, item) && result_of(self, item)->written == written;
}

static const expr *scalar(planner *self, enclosure *written, plan_node *rows)
{
    const expr *peeled = peel(self, written, rows);
    if (peeled && holds_own_result(self, written, peeled))
        return peeled;
    aggregate_call calls[] = {call_of(AGGREGATE_COUNT_ROWS, NULL),
                              call_of(AGGREGATE_MIN, node_columns(self, rows).items[0])};
    expr_list results = summarise(self, written, rows, calls, COUNT_OF(calls));
    return make_when(self, make_test(self, "at most one", results.items[0]), results.items[1]);
}

/* ARRAY (query). Beneath its last projection, a query still has the columns that it is sorted by.
 */
static const expr *collected(planner *self, enclosure *written, plan_node *rows)
{
    const expr *item = rows->project.columns.items[0];
    rows = rows->input;
    const plan_node *sort = rows->kind == PLAN_LIMIT ? rows->input : rows;
    sort_key_list keys = sort->kind == PLAN_SORT ? sort->sort.order : (sort_key_list){0};
    expr_list columns = node_columns(self, rows);
    operand_order *order = ARENA_ARRAY(self->memory, operand_order, keys.count);
    for (size_t i = 0; i < keys.count; i++)
        order[i] = (operand_order){columns.items[keys.items[i].column], keys.items[i].descending,
                                   keys.items[i].nulls_first};
    aggregate_call call = aggregate_into_array(self, item, order, (uint32_t)keys.count);
    if (!call.argument)
        return planner_failed_at(self, written->position);
    const expr *choices[] = {
        summarise(self, written, unordered(self, rows, false), &call, 1).items[0],
        expr_constant(call.type, (value){.as_string = string_borrow("", 0)}, self->memory)};
    return expr_special(EXPR_COALESCE, choices, COUNT_OF(choices), self->memory, self->err);
}

static const expr *junction(planner *self, expr_kind kind, const expr *a, const expr *b)
{
    const expr *made = expr_special(kind, (const expr *[]){a, b}, 2, self->memory, self->err);
    ASSERT(made);
    return made;
}

/* x op ANY, or for ALL, whether any row makes x op y false. */
typedef struct {
    enclosure *written;
    plan_node *rows;
    const char *symbol;
    bool negated;
    expr_list tested;
} comparison;

static const expr *compare(planner *self, const comparison *test, const expr *x, const expr *y)
{
    const expr *made = expr_call(test->symbol, (const expr *[]){x, y}, 2, self->memory, self->err);
    if (!made)
        return planner_failed_at(self, test->written->position);
    if (made->type.id != TYPE_BOOLEAN)
        return refuse(self, test->written->position, SQLSTATE_TYPE_MISMATCH,
                      "the operator before ANY or ALL must give a boolean, and %s gives %s",
                      test->symbol, type_table[made->type.id].name);
    return test->negated ? make_test(self, "not", made) : made;
}

/* True if `matches`, or else NULL if `doubt`, or else false. A filter can drop the second half. */
static const expr *verdict(planner *self, const expr *matches, const expr *doubt)
{
    const expr *unknown = expr_constant(TYPE(TYPE_BOOLEAN), VALUE_NULL, self->memory);
    return junction(self, EXPR_OR, matches, junction(self, EXPR_AND, doubt, unknown));
}

/* From what any_row() says of NULLs among the rows. */
static const expr *meets_null(planner *self, const expr *tested, const expr *has_null)
{
    return junction(self, EXPR_AND, make_test(self, "is not null", has_null),
                    junction(self, EXPR_OR, has_null, make_test(self, "is null", tested)));
}

/* An order or inequality holds for some row just when it does for the least or the greatest. */
static const expr *compare_extremes(planner *self, const comparison *test, const expr *y)
{
    aggregate_call calls[3] = {call_of(AGGREGATE_BOOL_OR, make_test(self, "is null", y))};
    size_t count = 1;
    if (test->symbol[0] == '>' || strcmp(test->symbol, "<>") == 0)
        calls[count++] = call_of(AGGREGATE_MIN, y);
    if (test->symbol[0] == '<')
        calls[count++] = call_of(AGGREGATE_MAX, y);
    expr_list results = summarise(self, test->written, test->rows, calls, count);
    const expr *x = test->tested.items[0], *matches = compare(self, test, x, results.items[1]);
    if (count == COUNT_OF(calls))
        matches = junction(self, EXPR_OR, matches, compare(self, test, x, results.items[2]));
    return verdict(self, make_test(self, "is true", matches),
                   meets_null(self, x, results.items[0]));
}

static const expr *compare_rows(planner *self, const comparison *test)
{
    expr_list columns = node_columns(self, test->rows), terms = {0};
    ASSERT(test->tested.items);
    const expr *has_null =
        columns.count == 1
            ? any_row(self, test->written, test->rows, make_test(self, "is null", columns.items[0]))
            : NULL;
    for (size_t i = 0; i < columns.count; i++) {
        const expr *x = add_argument(self, test->written, test->tested.items[i]);
        ARENA_PUSH(self->memory, terms, compare(self, test, x, columns.items[i]));
    }
    const expr *condition = terms_join(self, terms);
    return verdict(
        self, exists(self, test->written, test->rows, condition),
        has_null ? meets_null(self, test->tested.items[0], has_null)
                 : exists(self, test->written, test->rows, make_test(self, "is null", condition)));
}

static const char *opposite_of(const char *symbol)
{
    static const char *const pairs[] = {"=", "<>", "<", ">=", ">", "<="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strcmp(pairs[i], symbol) == 0)
            return pairs[i ^ 1];
    return NULL;
}

static const expr *quantified(planner *self, enclosure *written, plan_node *rows,
                              const ast_expr *syntax)
{
    comparison test = {written, rows, syntax->text, .negated = syntax->use == AST_ALL};
    expr_list columns = node_columns(self, rows);
    ASSERT(columns.count > 0);
    for (size_t i = 0; i < columns.count; i++) {
        const ast_expr *member = syntax->args.items[i];
        const expr *x = bind_settle(self, bind_expr(self, written->within, member),
                                    TYPE(columns.items[i]->type.id), member->position);
        if (!x || !compare(self, &test, x, columns.items[i]))
            return NULL;
        ARENA_PUSH(self->memory, test.tested, x);
    }
    const char *opposite = opposite_of(test.symbol);
    if (opposite && test.negated) {
        test.symbol = opposite;
        test.negated = false;
    }
    const expr *any = opposite && strcmp(test.symbol, "=") != 0
                          ? compare_extremes(self, &test, columns.items[0])
                          : compare_rows(self, &test);
    return syntax->use == AST_ALL ? make_test(self, "not", any) : any;
}

static plan_node *bind_rows(planner *self, enclosure *written, const ast_select *query)
{
    self->subqueries->innermost = self->names.subquery = written;
    plan_node *rows = bind_subquery(self, query, (schema){0});
    self->subqueries->innermost = written->outer;
    self->names.subquery = written->visible;
    if (!rows)
        return NULL;
    tree_place_subqueries(self, rows);
    bool *used = arena_zeroed(self->memory, written->arguments.count);
    tree_mark_outer(self, rows, used);
    for (size_t i = 0; i < written->arguments.count; i++)
        if (!used[i])
            return refuse(self, written->position, SQLSTATE_UNSUPPORTED,
                          "this subquery reads the outer query in a clause that cannot; read it "
                          "in WHERE, ON, HAVING or the select list");
    return rows;
}

const expr *subquery_bind(planner *self, const clause *within, const ast_expr *syntax)
{
    if (!self->subqueries)
        self->subqueries = ARENA_NEW(self->memory, subquery_set);
    if (self->subqueries->written.count == MAX_SUBQUERIES)
        return refuse(self, syntax->position, SQLSTATE_LIMIT,
                      "a statement can have at most %d subqueries in expressions", MAX_SUBQUERIES);
    int depth = 1;
    for (const enclosure *around = self->subqueries->innermost; around; around = around->outer)
        depth++;
    if (depth > MAX_SUBQUERY_DEPTH)
        return refuse(self, syntax->position, SQLSTATE_LIMIT,
                      "subqueries in expressions can be nested at most %d deep",
                      MAX_SUBQUERY_DEPTH);
    enclosure *written = ARENA_NEW(self->memory, enclosure);
    *written = (enclosure){self->subqueries->innermost, self->names.subquery, within,
                           .position = syntax->position};
    ARENA_PUSH(self->memory, self->subqueries->written, written);
    plan_node *rows = bind_rows(self, written, syntax->query);
    if (!rows)
        return NULL;
    if (syntax->use == AST_EXISTS) {
        while (keeps_presence(rows))
            rows = rows->input;
        return exists(self, written, rows, NULL);
    }
    size_t wanted = MAX(syntax->args.count, 1);
    if (rows->schema.count != wanted)
        return refuse(self, syntax->position, SQLSTATE_SYNTAX,
                      "the subquery must give %zu column%s, and gives %u", wanted,
                      wanted == 1 ? "" : "s", rows->schema.count);
    if (syntax->use == AST_ARRAY)
        return collected(self, written, rows);
    rows = unordered(self, rows, syntax->use != AST_SCALAR);
    return syntax->use == AST_SCALAR ? scalar(self, written, rows)
                                     : quantified(self, written, rows, syntax);
}
