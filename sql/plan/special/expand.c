#include "sql/plan/special/expand.h"

#include "sql/plan/grouping.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

/* No query can write this name. */
#define LISTED_SET "a set-returning function"

static void explain(const plan_node *node, buffer *line)
{
    const expand_settings *settings = node->special.settings;
    buffer_printf(line, "Expand by %s%s%s", settings->name,
                  settings->numbers_rows ? " with ordinality" : "",
                  settings->keeps_empty ? ", keeping rows whose set is empty" : "");
}

static plan_node *make_continuous(planner *self, plan_node *node)
{
    (void)self;
    node->retracts = node->input->retracts;
    return node;
}

const special_kind expand_kind = {.explain = explain, .make_continuous = make_continuous};

/* There are no arrays, so unnest() of split text is the function that splits it into rows. */
static const char *look_through_unnest(const char *name, ast_expr_list *args)
{
    static const char *const splitters[][2] = {{"string_to_array", "string_to_table"},
                                               {"regexp_split_to_array", "regexp_split_to_table"}};
    if (strcmp(name, "unnest") != 0 || args->count != 1 || args->items[0]->kind != AST_CALL)
        return name;
    for (size_t i = 0; i < COUNT_OF(splitters); i++) {
        if (strcmp(args->items[0]->text, splitters[i][0]) == 0) {
            *args = args->items[0]->args;
            return splitters[i][1];
        }
    }
    return name;
}

static bool bind_set_call(planner *self, const ast_from *call, const scope *names, set_call *out)
{
    if (call->named_args.count)
        return refuse(self, call->named_args.items[0].name.position, SQLSTATE_NO_FUNCTION,
                      "%s takes no named arguments", call->name);
    ast_expr_list written = call->args;
    const char *name = look_through_unnest(call->name, &written);
    clause within = {.names = names, .clause = "the argument of a set-returning function"};
    expr_list args = {0};
    VECTOR_EACH (each, written) {
        const expr *argument = bind_expr(self, &within, *each);
        if (!argument)
            return false;
        ARENA_PUSH(self->memory, args, argument);
    }
    return set_call_resolve(name, args.items, (uint32_t)args.count, out, self->memory, self->err) ||
           planner_failed_at(self, call->position);
}

/* The added columns are the node's last, and have their names. */
static plan_node *expand(planner *self, const ast_from *call, plan_node *input, const scope *names,
                         bool keeps_empty)
{
    set_call bound;
    if (!bind_set_call(self, call, names, &bound))
        return NULL;
    expand_settings settings = {call->name, bound.function, call->with_ordinality, keeps_empty};
    schema added = {ARENA_ARRAY(self->memory, field, bound.width + 1), bound.width};
    const char *own_name = call->alias ? call->alias : call->name;
    for (uint32_t i = 0; i < bound.width; i++)
        added.fields[i] =
            (field){.name = bound.names[i] ? bound.names[i] : own_name, .type = bound.types[i]};
    if (call->with_ordinality)
        added.fields[added.count++] = (field){.name = "ordinality", .type = TYPE(TYPE_BIGINT)};

    expr_list operands = {.items = bound.operands, .count = bound.operand_count};
    plan_node shape = {.kind = PLAN_SPECIAL,
                       .input = node_operands(self, input, operands, true),
                       .position = call->position,
                       .special = {.kind = &expand_kind,
                                   .settings = arena_copy(self->memory, &settings, sizeof settings),
                                   .sides = {{.operands = bound.operand_count,
                                              .passes_filters = true,
                                              .keeps_event_time = true}},
                                   .added = added}};
    if (!keeps_empty && (bound.is_unique || call->with_ordinality)) {
        shape.special.keeps_key = true;
        ARENA_PUSH(self->memory, shape.special.key_columns,
                   call->with_ordinality ? bound.width : 0);
    }
    return node_make(self, shape);
}

/* `names` start as the input's. */
static plan_node *expand_in_from(planner *self, const ast_from *call, plan_node *input,
                                 scope *names, bool keeps_empty)
{
    plan_node *node = expand(self, call, input, names, keeps_empty);
    if (!node)
        return NULL;
    const schema *added = &node->special.added;
    scope own = scope_of(self, added, call->name);
    own = scope_shift(self, &own, node->schema.count - added->count);
    if (!scope_rename(self, &own, call->alias, call->column_aliases))
        return NULL;
    /* As in PostgreSQL, the alias of a lone column's function stands for the column too. */
    scope_column lone = own.columns.items[0];
    if (added->count == 1 && !call->column_aliases.count && strcmp(lone.name, lone.range) != 0 &&
        !scope_has(names, lone.range)) {
        lone.name = lone.range;
        lone.hidden = true;
        ARENA_PUSH(self->memory, own.columns, lone);
    }
    return scope_add(self, names, &own, call->position) ? node : NULL;
}

static bool is_set_function(const ast_from *item)
{
    return item->kind == FROM_FUNCTION && set_function_is_known(item->name);
}

static bool mentions_column(const ast_expr_list *list)
{
    VECTOR_EACH (each, *list)
        if ((*each)->kind == AST_COLUMN || mentions_column(&(*each)->args))
            return true;
    return false;
}

static bool is_always_true(const ast_expr *condition)
{
    return !condition || (condition->kind == AST_BOOLEAN && condition->text[0] == 't');
}

static bool joins_simply(const ast_from *join)
{
    return !join->natural && !join->asof && !join->using_columns.count &&
           (join->join == AST_CROSS || join->join == AST_INNER ||
            (join->join == AST_LEFT && is_always_true(join->on)));
}

/* Whether it is `f(a.x) JOIN b ...`, which follows a comma and so is parsed before `a` joins it. */
static bool starts_laterally(const ast_from *item)
{
    if (item->kind != FROM_JOIN)
        return is_set_function(item) && mentions_column(&item->args);
    return item->join != AST_RIGHT && item->join != AST_FULL && starts_laterally(item->left);
}

bool from_expands(const ast_from *from)
{
    if (from->kind != FROM_JOIN)
        return is_set_function(from);
    if (is_set_function(from->right))
        return joins_simply(from) || mentions_column(&from->right->args);
    return from->join == AST_CROSS && starts_laterally(from->right);
}

plan_node *bind_expansion(planner *self, const ast_from *from, scope *names)
{
    if (from->kind != FROM_JOIN) {
        *names = (scope){0};
        return expand_in_from(self, from, node_one_row(self), names, false);
    }
    if (from->right->kind == FROM_JOIN) {
        ast_from first = *from, rest = *from->right;
        first.right = rest.left;
        rest.left = &first;
        return bind_from(self, &rest, names);
    }
    if (!joins_simply(from))
        return refuse(self, from->position, SQLSTATE_UNSUPPORTED,
                      "a function that reads earlier items of FROM can be joined by a comma, CROSS "
                      "JOIN, JOIN ... ON or LEFT JOIN ... ON true");
    plan_node *node = bind_from(self, from->left, names);
    node = node ? expand_in_from(self, from->right, node, names, from->join == AST_LEFT) : NULL;
    if (!node || is_always_true(from->on))
        return node;
    const expr *on = bind_condition(self, &(clause){.names = names, .clause = "JOIN/ON"}, from->on);
    return on ? node_filter(self, node, terms_of(self, on)) : NULL;
}

static const ast_expr *find_set_call(const ast_expr *syntax)
{
    if (syntax->kind == AST_CALL && set_function_is_known(syntax->text))
        return syntax;
    VECTOR_EACH (each, syntax->args) {
        const ast_expr *found = find_set_call(*each);
        if (found)
            return found;
    }
    return NULL;
}

static bool has_window_call(const ast_expr *syntax)
{
    VECTOR_EACH (each, syntax->args)
        if (has_window_call(*each))
            return true;
    return syntax->over;
}

static const char *listed_range(planner *self, const ast_expr *call)
{
    return arena_printf(self->memory, "%s() at %d", call->text, call->position);
}

plan_node *bind_listed_set(planner *self, const ast_select *select, plan_node *input, scope *names)
{
    const ast_expr *found = NULL;
    bool has_window = false;
    VECTOR_EACH (target, select->targets) {
        found = found ? found : find_set_call(target->value);
        has_window |= has_window_call(target->value);
    }
    if (!input || !found)
        return input;
    if (has_window || found->star || found->distinct || found->filter || found->order)
        return refuse(
            self, found->position, SQLSTATE_UNSUPPORTED,
            "%s returns a set, so it takes no clause of an aggregate and cannot be beside "
            "OVER; put it in FROM",
            found->text);
    ast_from call = {.position = found->position, .name = found->text, .args = found->args};
    plan_node *node = expand(self, &call, input, names, false);
    if (!node)
        return NULL;
    if (node->special.added.count > 1)
        return refuse(self, found->position, SQLSTATE_UNSUPPORTED,
                      "%s gives two columns, so put it in FROM", found->text);
    scope_column result = {.range = listed_range(self, found),
                           .name = LISTED_SET,
                           .value = expr_column(node->schema.count - 1,
                                                node->special.added.fields[0].type, self->memory),
                           .hidden = true};
    ARENA_PUSH(self->memory, names->columns, result);
    return node;
}

const expr *bind_set_result(planner *self, const clause *within, const ast_expr *syntax)
{
    VECTOR_EACH (each, within->names->columns) {
        if (!each->range || strcmp(each->range, listed_range(self, syntax)) != 0 || !within->groups)
            continue;
        grouping_note_column(self, within->groups, each, syntax->position);
        return each->value;
    }
    return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                  "%s returns a set, and can stand in FROM or, once, in a select list",
                  syntax->text);
}
