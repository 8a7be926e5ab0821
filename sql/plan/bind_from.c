/* The FROM clause: relations, subqueries and joins. */
#include "base/rights.h"
#include "base/suggest.h"
#include "sql/plan/bind.h"
#include "sql/plan/catalogs.h"
#include "sql/plan/expand.h"
#include "sql/plan/history/versions.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/procedural.h"
#include "sql/plan/records.h"
#include "sql/plan/special/asof_join.h"
#include "sql/plan/special/expand.h"
#include "sql/plan/special/recognize.h"
#include "sql/plan/special/stream_binding.h"
#include "sql/plan/terms.h"

bool bind_check_rights(planner *self, const relation *subject, unsigned rights)
{
    return self->names.view ||
           rights_check(self->relations, self->given.user_id, subject, rights, self->err);
}

const relation *bind_relation(planner *self, const char *name, int position)
{
    return bind_relation_for(self, name, position, RIGHT_READ);
}

const relation *bind_relation_for(planner *self, const char *name, int position, unsigned rights)
{
    if (!self->relations)
        return refuse(self, position, SQLSTATE_UNSUPPORTED, "a constant cannot read \"%s\"", name);
    const relation *found = expand_find(self, name);
    if (!found)
        found = catalog_require(self->relations, name, self->err);
    if (!found)
        catalogs_explain_missing(self, name);
    if (found && relation_is_connector(found))
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a %s, which has no rows; weir.%ss has its state", name,
                      relation_kind_name(found->kind), relation_kind_name(found->kind));
    if (found && !self->given.variables && !catalog_check_public(found, self->err))
        found = NULL;
    return found && bind_check_rights(self, found, rights) ? found
                                                           : planner_failed_at(self, position);
}

plan_node *bind_scan(planner *self, const relation *target, input_mode mode, int position,
                     scope *names)
{
    plan_node *scan = node_scan(self, target, mode, position);
    *names = scope_of(self, &self->sources.items[scan->scan.input].input.schema,
                      scope_range_of(target->name));
    if (target->key.count) {
        dependency on_key = {.count = target->schema.count};
        for (uint32_t i = 0; i < target->key.count; i++)
            ARENA_PUSH(self->memory, on_key.keys,
                       schema_find_id(&target->schema, target->key.ids[i]));
        ARENA_PUSH(self->memory, names->dependencies, on_key);
    }
    expand_restore_names(self, target, names);
    return scan;
}

static plan_node *bind_named(planner *self, const ast_from *from, scope *names)
{
    if (expand_applies(self, from->name))
        return from_has_times(from) ? versions_refuse(self, from->name, from->position)
                                    : expand_name(self, from, false, names);
    if (catalogs_have_table(self, from->name))
        return catalogs_bind_table(self, from, names);
    const relation *target = bind_relation(self, from->name, from->position);
    if (!target)
        return NULL;
    if (target->options.history)
        return bind_versions(self, from, target, names);
    if (from_has_times(from))
        return versions_refuse(self, from->name, from->position);
    if (relation_is_window(target))
        return procedural_bind_window(self, target, from->position, names);
    if (target->kind == RELATION_CTABLE)
        return bind_scan(self, target, INPUT_ROWS, from->position, names);
    if (self->names.as_retained)
        return bind_scan(self, target, INPUT_RETAINED, from->position, names);
    if (self->given.variables)
        return procedural_bind_batch(self, target, from->position, names);
    plan_node *scan = bind_scan(self, target, INPUT_EVENTS, from->position, names);
    int time = event_time_column(target);
    if (!self->since_time || time < 0)
        return scan;
    const expr *sides[] = {node_columns(self, scan).items[time], self->since_time};
    const expr *recent = expr_call(">=", sides, 2, self->memory, self->err);
    return recent ? node_filter(self, scan, terms_of(self, recent)) : NULL;
}

static plan_node *bind_retained(planner *self, const ast_from *call, scope *names)
{
    const ast_from *of = call->source;
    if (!of || of->kind != FROM_RELATION || of->partition_by.count || from_has_times(of) ||
        call->args.count || call->named_args.count)
        return refuse(self, call->position, SQLSTATE_SYNTAX,
                      "retained() takes the name of one stream");
    if (expand_applies(self, of->name))
        return expand_name(self, of, true, names);
    const relation *target = bind_relation(self, of->name, of->position);
    if (!target)
        return NULL;
    if (target->kind != RELATION_STREAM)
        return refuse(self, of->position, SQLSTATE_WRONG_KIND,
                      "retained() takes a stream, and \"%s\" is a CTable; select from it directly",
                      target->name);
    return bind_scan(self, target, INPUT_RETAINED, call->position, names);
}

static const struct {
    const char *name;
    plan_node *(*bind)(planner *self, const ast_from *call, scope *names);
} from_functions[] = {
    {.name = "bsort", .bind = bind_bsort},
    {.name = "on_change", .bind = bind_on_change},
    {.name = "on_silence", .bind = bind_on_silence},
    {.name = "resample", .bind = bind_resample},
    {.name = "cumulate", .bind = bind_window},
    {.name = "hop", .bind = bind_window},
    {.name = "retained", .bind = bind_retained},
    {.name = "session", .bind = bind_window},
    {.name = "match_recognize", .bind = bind_match_recognize},
    {.name = "pg_get_keywords", .bind = catalogs_bind_keywords},
    {.name = "pg_catalog.pg_get_keywords", .bind = catalogs_bind_keywords},
    {.name = "pg_partition_ancestors", .bind = catalogs_bind_ancestors},
    {.name = "pg_catalog.pg_partition_ancestors", .bind = catalogs_bind_ancestors},
    {.name = "tumble", .bind = bind_window},
};

/* A function of one value gives one row. */
static plan_node *bind_scalar_function(planner *self, const ast_from *call, scope *names)
{
    ast_expr syntax = {
        .kind = AST_CALL, .position = call->position, .text = call->name, .args = call->args};
    const expr *result = bind_expr(self, &(clause){&scope_empty, "FROM", NULL}, &syntax);
    if (!result)
        return NULL;
    expr_list columns = {0};
    ARENA_PUSH(self->memory, columns, result);
    plan_node *node = node_project(self, node_one_row(self), columns);
    node->schema.fields[0].name = call->alias ? call->alias : call->name;
    *names = scope_of(self, &node->schema, call->name);
    return node;
}

static plan_node *bind_from_function(planner *self, const ast_from *call, scope *names)
{
    suggestion near = {.typed = call->name};
    for (size_t i = 0; i < COUNT_OF(from_functions); i++) {
        if (strcmp(from_functions[i].name, call->name) == 0)
            return from_functions[i].bind(self, call, names);
        suggestion_offer(&near, from_functions[i].name);
    }
    set_functions_offer(&near);
    if (!call->named_args.count && !call->with_ordinality) {
        plan_node *node = bind_scalar_function(self, call, names);
        if (node || !near.best)
            return node;
    }
    return refuse(self, call->position, SQLSTATE_NO_FUNCTION, "%s() cannot stand in FROM%s",
                  call->name, planner_hint(self, near.best));
}

static identifier_list common_names(planner *self, const scope *left, const scope *right,
                                    int position)
{
    identifier_list common = {0};
    VECTOR_EACH (each, left->columns)
        if (scope_star_gives(each, NULL) && scope_has(right, each->name))
            ARENA_PUSH(self->memory, common, (identifier){each->name, position});
    return common;
}

static scope_column *using_column(planner *self, const scope *side, const char *side_name,
                                  const identifier *name)
{
    scope_column *found = scope_resolve(self, side, NULL, name->name, name->position);
    if (!found)
        error_prepend(self->err, "on the %s of the join", side_name);
    return found;
}

/* Adds the equality for one column of USING, and the column that stands for both sides. */
static bool merge_column(planner *self, const ast_from *join, const identifier *name,
                         const scope sides[2], scope *names, expr_list *terms)
{
    if (scope_has(names, name->name))
        return refuse(self, name->position, SQLSTATE_DUPLICATE_COLUMN,
                      "column \"%s\" appears more than once in USING", name->name);
    scope_column *left = using_column(self, &sides[0], "left", name);
    scope_column *right = left ? using_column(self, &sides[1], "right", name) : NULL;
    if (!right)
        return false;
    const expr *pair[] = {left->value, right->value};
    sql_type type;
    if (!expr_common_type(pair, 2, "JOIN/USING", &type, self->err))
        return planner_failed_at(self, name->position);
    const expr *equal = expr_call("=", pair, 2, self->memory, self->err);
    const expr *merged =
        join->join == AST_FULL
            ? expr_special(EXPR_COALESCE, pair, 2, self->memory, self->err)
            : bind_cast(self, pair[join->join == AST_RIGHT], type, CAST_IMPLICIT, name->position);
    if (!equal || !merged)
        return planner_failed_at(self, name->position);
    left->merged = right->merged = true;
    ARENA_PUSH(self->memory, *terms, equal);
    ARENA_PUSH(self->memory, names->columns, (scope_column){.name = name->name, .value = merged});
    return true;
}

static plan_node *bind_join(planner *self, const ast_from *join, scope *names)
{
    if (join->asof && join->join != AST_INNER && join->join != AST_LEFT)
        return refuse(self, join->position, SQLSTATE_UNSUPPORTED,
                      "an ASOF join is inner or LEFT; write first the side whose rows are kept");
    scope sides[2];
    plan_node *nodes[2] = {bind_from(self, join->left, &sides[0])};
    if (!nodes[0])
        return NULL;
    expr_list terms = {0};
    nodes[1] = versions_read_left(join->right, &sides[0])
                   ? bind_versions_beside(self, join, nodes[0], &sides[0], &sides[1], &terms)
                   : bind_from(self, join->right, &sides[1]);
    if (!nodes[1])
        return NULL;
    if (sides[0].items + sides[1].items > MAX_FROM_ITEMS)
        return refuse(self, join->position, SQLSTATE_LIMIT,
                      "a FROM clause can join at most %d relations", MAX_FROM_ITEMS);

    /* A right join is a left join of the sides swapped. Names keep the order written. */
    int first = join->join == AST_RIGHT, second = !first;
    sides[second] = scope_shift(self, &sides[second], nodes[first]->schema.count);

    *names = (scope){0};
    identifier_list shared = join->natural
                                 ? common_names(self, &sides[0], &sides[1], join->position)
                                 : join->using_columns;
    VECTOR_EACH (name, shared)
        if (!merge_column(self, join, name, sides, names, &terms))
            return NULL;
    if (!scope_add(self, names, &sides[0], join->position) ||
        !scope_add(self, names, &sides[1], join->right->position))
        return NULL;
    if (join->on) {
        const expr *on = bind_condition(self, &(clause){names, "JOIN/ON", NULL}, join->on);
        if (!on)
            return NULL;
        terms_split(self, on, &terms);
    }
    static const join_kind kinds[] = {[AST_INNER] = JOIN_INNER,
                                      [AST_LEFT] = JOIN_LEFT,
                                      [AST_RIGHT] = JOIN_LEFT,
                                      [AST_FULL] = JOIN_FULL,
                                      [AST_CROSS] = JOIN_INNER};
    plan_node *node = node_make(self, (plan_node){.kind = PLAN_JOIN,
                                                  .right = nodes[second],
                                                  .input = nodes[first],
                                                  .position = join->position,
                                                  .join = {.kind = kinds[join->join],
                                                           .condition = terms_join(self, terms)}});
    return join->asof ? bind_asof_join(self, node, !join->on) : node;
}

plan_node *bind_from(planner *self, const ast_from *from, scope *names)
{
    if (from_expands(from))
        return bind_expansion(self, from, names);
    plan_node *node = NULL;
    switch (from->kind) {
    case FROM_RELATION:
        node = bind_named(self, from, names);
        break;
    case FROM_FUNCTION:
        node = bind_from_function(self, from, names);
        break;
    case FROM_SUBQUERY:
        node = bind_derived_table(self, from->subquery, names);
        break;
    case FROM_JOIN:
        node = bind_join(self, from, names);
        break;
    }
    return node && scope_rename(self, names, from->alias, from->column_aliases) ? node : NULL;
}

plan_node *bind_where(planner *self, plan_node *input, const scope *names, const ast_expr *where)
{
    if (!input || !where)
        return input;
    const expr *condition = bind_condition(self, &(clause){names, "WHERE", NULL}, where);
    return condition ? node_filter(self, input, terms_of(self, condition)) : NULL;
}
