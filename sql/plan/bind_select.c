/* SELECT and VALUES: the clauses after FROM, in the order that they apply. */
#include "sql/plan/bind.h"
#include "sql/plan/expand.h"
#include "sql/plan/grouping.h"
#include "sql/plan/nodes.h"
#include "sql/plan/periods/steps.h"
#include "sql/plan/sets.h"
#include "sql/plan/special/bind_over.h"
#include "sql/plan/special/expand.h"
#include "sql/plan/terms.h"

/* The parser bounds the depth of one text. This bounds that of texts expanded within each other. */
#define MAX_EXPANDED_QUERY_DEPTH 400

typedef struct {
    const ast_select *syntax;
    scope names;
    grouping groups;
    /* The select list, then whatever else ORDER BY and DISTINCT ON need. */
    expr_list columns;
    VECTOR(const char *) output_names;
    expr_list literals; /* see bind_with_literals() */
    sort_key_list order;
    VECTOR(uint32_t) distinct_on;
} selection;

bool bind_check_rows(planner *self, const ast_select *values)
{
    size_t width = values->values.items[0].count;
    if (width > MAX_COLUMNS)
        return refuse(self, values->position, SQLSTATE_TOO_MANY_COLUMNS,
                      "a row can have at most %d columns", MAX_COLUMNS);
    VECTOR_EACH (row, values->values)
        if (row->count != width)
            return refuse(self, row->count ? row->items[0]->position : values->position,
                          SQLSTATE_SYNTAX, "VALUES lists must all be the same length");
    return true;
}

plan_node *bind_values(planner *self, const ast_select *values)
{
    if (!bind_check_rows(self, values))
        return NULL;
    size_t rows = values->values.count, width = values->values.items[0].count;
    expr_list cells = {ARENA_ARRAY(self->memory, const expr *, rows *width), rows * width,
                       rows * width};
    const expr **members = ARENA_ARRAY(self->memory, const expr *, rows);
    schema columns = {ARENA_ARRAY(self->memory, field, width), width};
    clause within = {.names = &scope_empty, .clause = "VALUES"};
    for (size_t i = 0; i < width; i++) {
        for (size_t row = 0; row < rows; row++) {
            members[row] = bind_expr(self, &within, values->values.items[row].items[i]);
            if (!members[row])
                return NULL;
        }
        field *made = &columns.fields[i];
        *made = (field){.name = arena_printf(self->memory, "column%zu", i + 1)};
        if (!expr_common_type(members, rows, "VALUES", &made->type, self->err))
            return planner_failed_at(self, values->values.items[0].items[i]->position);
        if (made->type.id == TYPE_UNKNOWN)
            made->type = TYPE(TYPE_TEXT);
        for (size_t row = 0; row < rows; row++) {
            const expr **cell = &cells.items[row * width + i];
            *cell = bind_cast(self, members[row], made->type, CAST_IMPLICIT,
                              values->values.items[row].items[i]->position);
            if (!*cell)
                return NULL;
        }
    }
    return node_values(self, columns, cells, rows);
}

static bool add_column(planner *self, selection *query, const expr *item, int position)
{
    if (query->columns.count == MAX_COLUMNS)
        return refuse(self, position, SQLSTATE_TOO_MANY_COLUMNS,
                      "a query can have at most %d columns", MAX_COLUMNS);
    ARENA_PUSH(self->memory, query->columns, item);
    return true;
}

static bool bind_star(planner *self, selection *query, const char *range, int position)
{
    if (!scope_check_range(self, &query->names, range, position))
        return false;
    if (query->names.items == 0)
        return refuse(self, position, SQLSTATE_SYNTAX, "SELECT * needs a FROM clause");
    VECTOR_EACH (each, query->names.columns) {
        if (!scope_star_gives(each, range))
            continue;
        if (!add_column(self, query, each->value, position))
            return false;
        grouping_note_column(self, &query->groups, each, position);
        ARENA_PUSH(self->memory, query->output_names, each->name);
    }
    return true;
}

static void note_literal(planner *self, selection *query, const expr *literal)
{
    while (query->literals.count < query->columns.count)
        ARENA_PUSH(self->memory, query->literals, NULL);
    ARENA_PUSH(self->memory, query->literals, literal);
}

static bool bind_targets(planner *self, selection *query, schema wanted)
{
    if (query->syntax->values.count || query->syntax->set)
        return bind_star(self, query, NULL, query->syntax->position);
    clause within = {&query->names, "SELECT", &query->groups};
    VECTOR_EACH (target, query->syntax->targets) {
        const ast_expr *syntax = target->value;
        if (syntax->kind == AST_STAR) {
            if (!bind_star(self, query, syntax->qualifier, syntax->position))
                return false;
            continue;
        }
        size_t at = query->columns.count;
        const expr *item = bind_expr(self, &within, syntax);
        if (item && item->type.id == TYPE_UNKNOWN)
            note_literal(self, query, item);
        item = bind_settle(self, item, at < wanted.count ? wanted.fields[at].type : TYPE(TYPE_TEXT),
                           syntax->position);
        if (!item || !add_column(self, query, item, syntax->position))
            return false;
        const char *name = target->alias ? target->alias : bind_output_name(syntax);
        ARENA_PUSH(self->memory, query->output_names, arena_strdup(self->memory, name));
    }
    return true;
}

static const expr *output_at(planner *self, const selection *query, const char *clause_name,
                             const ast_expr *syntax)
{
    char *end = NULL;
    long long number = syntax->kind == AST_NUMBER ? strtoll(syntax->text, &end, 10) : 0;
    if (!end || *end != '\0')
        return refuse(self, syntax->position, SQLSTATE_SYNTAX, "non-integer constant in %s",
                      clause_name);
    if (number < 1 || (size_t)number > query->output_names.count)
        return refuse(self, syntax->position, SQLSTATE_BAD_COLUMN_REFERENCE,
                      "%s position %s is not in select list", clause_name, syntax->text);
    return query->columns.items[number - 1];
}

/* An entry of GROUP BY, ORDER BY or DISTINCT ON: an output's position or name, or an expression. */
static const expr *bind_entry(planner *self, selection *query, const clause *within,
                              const ast_expr *syntax, bool inputs_first)
{
    if (syntax->kind == AST_NUMBER || syntax->kind == AST_STRING || syntax->kind == AST_NULL)
        return output_at(self, query, within->clause, syntax);
    const expr *found = NULL;
    if (syntax->kind == AST_COLUMN && !syntax->qualifier &&
        !(inputs_first && scope_has(&query->names, syntax->text))) {
        for (size_t i = 0; i < query->output_names.count; i++) {
            if (strcmp(query->output_names.items[i], syntax->text) != 0)
                continue;
            if (found && !expr_equal(found, query->columns.items[i]))
                return refuse(self, syntax->position, SQLSTATE_AMBIGUOUS_COLUMN,
                              "%s \"%s\" is ambiguous", within->clause, syntax->text);
            found = query->columns.items[i];
        }
    }
    if (found)
        return found;
    return bind_settle(self, bind_expr(self, within, syntax), TYPE(TYPE_TEXT), syntax->position);
}

/* Finds the entry among the columns, or adds it to them. */
static bool bind_entry_column(planner *self, selection *query, const char *clause_name,
                              const ast_expr *syntax, uint32_t *at)
{
    clause within = {&query->names, clause_name, &query->groups};
    const expr *item = bind_entry(self, query, &within, syntax, false);
    if (!item)
        return false;
    for (*at = 0; *at < query->columns.count; ++*at)
        if (expr_equal(query->columns.items[*at], item))
            return true;
    return add_column(self, query, item, syntax->position);
}

static bool is_ordered_by(const selection *query, uint32_t index)
{
    VECTOR_EACH (key, query->order)
        if (key->column == index)
            return true;
    return false;
}

static bool is_distinct_on(const selection *query, uint32_t index)
{
    VECTOR_EACH (key, query->distinct_on)
        if (*key == index)
            return true;
    return false;
}

static bool bind_ordering(planner *self, selection *query)
{
    const ast_select *syntax = query->syntax;
    VECTOR_EACH (entry, syntax->distinct_on) {
        uint32_t at;
        if (!bind_entry_column(self, query, "DISTINCT ON", *entry, &at))
            return false;
        if (!is_distinct_on(query, at))
            ARENA_PUSH(self->memory, query->distinct_on, at);
    }
    VECTOR_EACH (entry, syntax->order_by) {
        sort_key key = {.descending = entry->descending, .nulls_first = entry->nulls_first};
        int position = entry->value->position;
        if (!bind_entry_column(self, query, "ORDER BY", entry->value, &key.column))
            return false;
        if (is_ordered_by(query, key.column))
            continue;
        if (query->order.count < query->distinct_on.count && !is_distinct_on(query, key.column))
            return refuse(self, position, SQLSTATE_BAD_COLUMN_REFERENCE,
                          "SELECT DISTINCT ON expressions must match initial ORDER BY expressions");
        if (syntax->distinct && !query->distinct_on.count &&
            key.column >= query->output_names.count)
            return refuse(self, position, SQLSTATE_BAD_COLUMN_REFERENCE,
                          "for SELECT DISTINCT, ORDER BY expressions must appear in select list");
        ARENA_PUSH(self->memory, query->order, key);
    }
    return true;
}

static bool names_output(const selection *query, const ast_expr *entry)
{
    VECTOR_EACH (name, query->output_names)
        if (entry->kind == AST_COLUMN && !entry->qualifier && strcmp(*name, entry->text) == 0)
            return true;
    return false;
}

static bool bind_group_entry(planner *self, selection *query, const ast_expr *entry)
{
    if (is_period(&query->names, entry) && !names_output(query, entry))
        return steps_group_by(self, &query->groups, query->syntax->from, entry);
    const expr *key =
        bind_entry(self, query, &(clause){&query->names, "GROUP BY", NULL}, entry, true);
    return key && grouping_add_key(self, &query->groups, key, entry->position);
}

static plan_node *bind_groups(planner *self, selection *query)
{
    const ast_select *syntax = query->syntax;
    grouping *groups = &query->groups;
    VECTOR_EACH (entry, syntax->group_by)
        if (!bind_group_entry(self, query, *entry))
            return NULL;
    if (!syntax->having)
        return groups->keys.count || groups->calls.count
                   ? grouping_finish(self, groups, query->columns)
                   : groups->input;
    const expr *having =
        bind_condition(self, &(clause){&query->names, "HAVING", groups}, syntax->having);
    if (!having)
        return NULL;
    ARENA_PUSH(self->memory, query->columns, having);
    plan_node *node = grouping_finish(self, groups, query->columns);
    having = query->columns.items[--query->columns.count];
    return node ? node_filter(self, node, terms_of(self, having)) : NULL;
}

static plan_node *add_distinct(planner *self, const selection *query, plan_node *input)
{
    plan_node shape = {.input = input, .position = query->syntax->position};
    if (query->distinct_on.count) {
        shape.kind = PLAN_FIRST;
        VECTOR_EACH (key, query->distinct_on)
            ARENA_PUSH(self->memory, shape.first.key_columns, *key);
        VECTOR_EACH (key, query->order)
            if (!is_distinct_on(query, key->column))
                ARENA_PUSH(self->memory, shape.first.order, *key);
    } else if (query->syntax->distinct) {
        shape.kind = PLAN_AGGREGATE;
        shape.aggregate.keys = node_columns(self, input);
    } else {
        return input;
    }
    return node_make(self, shape);
}

/* Leaves *count alone if the clause is absent or NULL. */
static bool bind_count(planner *self, const char *clause_name, const char *code,
                       const ast_expr *syntax, int64_t *count)
{
    value number = VALUE_NULL;
    if (syntax && !bind_constant(self, clause_name, syntax, TYPE(TYPE_BIGINT), &number))
        return false;
    if (!syntax || number.is_null)
        return true;
    if (number.as_int < 0)
        return refuse(self, syntax->position, code, "%s must not be negative", clause_name);
    *count = number.as_int;
    return true;
}

static plan_node *add_sort_and_limit(planner *self, const selection *query, plan_node *node)
{
    const ast_select *syntax = query->syntax;
    int64_t count = -1, offset = 0, keep;
    if (!bind_count(self, "LIMIT", SQLSTATE_BAD_LIMIT, syntax->limit, &count) ||
        !bind_count(self, "OFFSET", SQLSTATE_BAD_OFFSET, syntax->offset, &offset))
        return NULL;
    if (count < 0 || __builtin_add_overflow(count, offset, &keep))
        keep = -1;
    if (query->order.count)
        node = node_make(self, (plan_node){.kind = PLAN_SORT,
                                           .input = node,
                                           .position = syntax->order_by.items[0].value->position,
                                           .sort = {query->order, keep}});
    const ast_expr *bound = count >= 0 ? syntax->limit : offset > 0 ? syntax->offset : NULL;
    if (bound)
        node = node_make(self, (plan_node){.kind = PLAN_LIMIT,
                                           .input = node,
                                           .position = bound->position,
                                           .limit = {offset, count}});
    return node;
}

static plan_node *named_projection(planner *self, const selection *query, plan_node *input,
                                   expr_list columns)
{
    plan_node *node = node_project(self, input, columns);
    for (size_t i = 0; i < query->output_names.count; i++)
        node->schema.fields[i].name = query->output_names.items[i];
    return node;
}

static plan_node *bind_rows(planner *self, const ast_select *select, scope *names)
{
    if (select->from)
        return bind_from(self, select->from, names);
    if (!select->values.count && !select->set)
        return node_one_row(self);
    plan_node *rows = select->set ? bind_set(self, select->set) : bind_values(self, select);
    if (rows)
        *names = scope_of(self, &rows->schema, NULL);
    return rows;
}

static plan_node *bind_clauses(planner *self, const ast_select *select, schema wanted,
                               expr_list *literals)
{
    selection query = {.syntax = select};
    plan_node *node = bind_rows(self, select, &query.names);
    node = bind_where(self, node, &query.names, select->where);
    node = bind_listed_set(self, select, node, &query.names);
    if (!node)
        return NULL;
    query.groups = (grouping){.input = node, .names = &query.names};
    query.groups.windows = windowing_new(self, select);
    if (!query.groups.windows || !bind_targets(self, &query, wanted) ||
        !bind_ordering(self, &query))
        return NULL;
    const windowing *windows = windowing_close(self, &query.groups, &query.columns);
    node = bind_groups(self, &query);
    node = windowing_finish(self, windows, &query.groups, node, &query.columns);
    if (!node)
        return NULL;
    node = named_projection(self, &query, node, query.columns);
    node = add_sort_and_limit(self, &query, add_distinct(self, &query, node));
    if (!node)
        return NULL;
    *literals = query.literals;
    expr_list outputs = node_columns(self, node);
    outputs.count = query.output_names.count;
    return named_projection(self, &query, node, outputs);
}

static plan_node *bind_query(planner *self, const ast_select *select, schema wanted,
                             expr_list *literals)
{
    if (self->names.depth > 0 && self->query_depth >= MAX_EXPANDED_QUERY_DEPTH)
        return refuse(
            self, select->position, SQLSTATE_LIMIT,
            "with its WITH queries and plain views written out, the statement has queries "
            "nested more than %d deep",
            MAX_EXPANDED_QUERY_DEPTH);
    const with_entry *around = self->names.with;
    expand_declare(self, select->with);
    self->query_depth++;
    plan_node *node = bind_clauses(self, select, wanted, literals);
    self->query_depth--;
    self->names.with = around;
    return node;
}

plan_node *bind_select(planner *self, const ast_select *select, schema wanted)
{
    return bind_query(self, select, wanted, &(expr_list){0});
}

static bool check_inner(planner *self, const ast_select *select)
{
    if (select->since != AST_SINCE_NONE || select->emit_changes)
        return refuse(self, select->position, SQLSTATE_SYNTAX,
                      "%s can only end a whole query, not one inside another statement",
                      select->emit_changes ? "EMIT CHANGES" : "SINCE");
    return true;
}

plan_node *bind_subquery(planner *self, const ast_select *select, schema wanted)
{
    return check_inner(self, select) ? bind_select(self, select, wanted) : NULL;
}

plan_node *bind_with_literals(planner *self, const ast_select *select, expr_list *literals)
{
    return check_inner(self, select) ? bind_query(self, select, (schema){0}, literals) : NULL;
}
