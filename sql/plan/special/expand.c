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

typedef VECTOR(const ast_expr *) call_list;

static bool add_set(planner *self, const char *name, ast_expr_list written, const scope *names,
                    int position, expand_settings *settings)
{
    if (settings->sets.count == MAX_SETS_IN_STEP)
        return refuse(self, position, SQLSTATE_LIMIT, "at most %d sets can be read in step",
                      MAX_SETS_IN_STEP);
    clause within = {.names = names, .clause = "the argument of a set-returning function"};
    expr_list args = {0};
    VECTOR_EACH (each, written) {
        const expr *argument = bind_expr(self, &within, *each);
        if (!argument)
            return false;
        ARENA_PUSH(self->memory, args, argument);
    }
    set_call bound;
    if (!set_call_resolve(name, args.items, (uint32_t)args.count, &bound, self->memory, self->err))
        return planner_failed_at(self, position);
    ARENA_PUSH(self->memory, settings->sets, bound);
    return true;
}

/* The added columns are the node's last. Those that have no name of their own take `own_name`. */
static plan_node *expand(planner *self, const expand_settings *settings, const char *own_name,
                         plan_node *input, int position)
{
    schema added = {ARENA_ARRAY(self->memory, field, settings->sets.count * SET_MAX_COLUMNS + 1),
                    0};
    expr_list operands = {0};
    bool is_unique = settings->sets.count == 1;
    VECTOR_EACH (set, settings->sets) {
        for (uint32_t i = 0; i < set->width; i++)
            added.fields[added.count++] =
                (field){.name = set->names[i] ? set->names[i] : own_name, .type = set->types[i]};
        terms_append(self, &operands,
                     (expr_list){.items = set->operands, .count = set->operand_count});
        is_unique &= set->is_unique;
    }
    if (settings->numbers_rows)
        added.fields[added.count++] = (field){.name = "ordinality", .type = TYPE(TYPE_BIGINT)};

    plan_node shape = {.kind = PLAN_SPECIAL,
                       .input = node_operands(self, input, operands, true),
                       .position = position,
                       .special = {.kind = &expand_kind,
                                   .settings = arena_copy(self->memory, settings, sizeof *settings),
                                   .sides = {{.operands = (uint32_t)operands.count,
                                              .passes_filters = true,
                                              .keeps_event_time = true}},
                                   .added = added}};
    if (!settings->keeps_empty && (is_unique || settings->numbers_rows)) {
        shape.special.keeps_key = true;
        ARENA_PUSH(self->memory, shape.special.key_columns,
                   settings->numbers_rows ? added.count - 1 : 0);
    }
    return node_make(self, shape);
}

/* unnest(a, b) is a set for each array. */
static bool add_sets_of_item(planner *self, const ast_from *call, const scope *names,
                             expand_settings *settings)
{
    if (call->named_args.count)
        return refuse(self, call->named_args.items[0].name.position, SQLSTATE_NO_FUNCTION,
                      "%s takes no named arguments", call->name);
    if (strcmp(call->name, "unnest") != 0 || call->args.count < 2)
        return add_set(self, call->name, call->args, names, call->position, settings);
    VECTOR_EACH (array, call->args)
        if (!add_set(self, call->name, (ast_expr_list){.items = array, .count = 1}, names,
                     (*array)->position, settings))
            return false;
    return true;
}

/* `names` start as the input's. */
static plan_node *expand_in_from(planner *self, const ast_from *call, plan_node *input,
                                 scope *names, bool keeps_empty)
{
    expand_settings settings = {
        .name = call->name, .numbers_rows = call->with_ordinality, .keeps_empty = keeps_empty};
    if (!add_sets_of_item(self, call, names, &settings))
        return NULL;
    const char *own_name = call->alias && settings.sets.count == 1 ? call->alias : call->name;
    plan_node *node = expand(self, &settings, own_name, input, call->position);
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

/* A call is known by its position, since the parser and records.c may repeat it. */
static void find_set_calls(planner *self, const ast_expr *syntax, call_list *found)
{
    if (syntax->kind != AST_CALL || !set_function_is_known(syntax->text)) {
        VECTOR_EACH (each, syntax->args)
            find_set_calls(self, *each, found);
        return;
    }
    VECTOR_EACH (known, *found)
        if ((*known)->position == syntax->position)
            return;
    if (found->count <= MAX_SETS_IN_STEP)
        ARENA_PUSH(self->memory, *found, syntax);
}

static bool has_window_call(const ast_expr *syntax)
{
    VECTOR_EACH (each, syntax->args)
        if (has_window_call(*each))
            return true;
    return syntax->over;
}

/* Of one field of the call's result, or of the whole if that is NULL. */
static const char *listed_range(planner *self, const ast_expr *call, const char *field_name)
{
    return arena_printf(self->memory, "%s()%s%s at %d", call->text, field_name ? "." : "",
                        field_name ? field_name : "", call->position);
}

static void name_result(planner *self, const char *range, const expr *result, scope *names)
{
    ARENA_PUSH(self->memory, names->columns,
               (scope_column){.range = range, .name = LISTED_SET, .value = result, .hidden = true});
}

static void name_results(planner *self, const ast_expr *call, const set_call *set,
                         const expr *const *results, scope *names)
{
    const expr *whole = results[0];
    if (set->width > 1) {
        whole = expr_call("record text", results, set->width, self->memory, self->err);
        for (uint32_t i = 0; i < set->width; i++)
            name_result(self, listed_range(self, call, set->names[i]), results[i], names);
    }
    name_result(self, listed_range(self, call, NULL), whole, names);
}

plan_node *bind_listed_set(planner *self, const ast_select *select, plan_node *input, scope *names)
{
    call_list calls = {0};
    bool has_window = false;
    VECTOR_EACH (target, select->targets) {
        find_set_calls(self, target->value, &calls);
        has_window |= has_window_call(target->value);
    }
    if (!input || calls.count == 0)
        return input;
    expand_settings settings = {.name = calls.items[0]->text};
    VECTOR_EACH (each, calls) {
        const ast_expr *call = *each;
        if (has_window || call->star || call->distinct || call->filter || call->order)
            return refuse(
                self, call->position, SQLSTATE_UNSUPPORTED,
                "%s returns a set, so it takes no clause of an aggregate and cannot be beside "
                "OVER; put it in FROM",
                call->text);
        if (!add_set(self, call->text, call->args, names, call->position, &settings))
            return NULL;
    }
    plan_node *node = expand(self, &settings, settings.name, input, calls.items[0]->position);
    const expr **results = node_columns(self, node).items + input->schema.count;
    for (size_t i = 0; i < settings.sets.count; results += settings.sets.items[i++].width)
        name_results(self, calls.items[i], &settings.sets.items[i], results, names);
    return node;
}

const expr *bind_set_result(planner *self, const clause *within, const ast_expr *syntax)
{
    const char *whole = listed_range(self, syntax, NULL);
    const char *wanted = listed_range(self, syntax, syntax->field);
    VECTOR_EACH (each, within->names->columns) {
        if (!each->range || !within->groups)
            continue;
        if (strcmp(each->range, wanted) == 0) {
            grouping_note_column(self, within->groups, each, syntax->position);
            return each->value;
        }
        if (strcmp(each->range, whole) == 0)
            return refuse(self, syntax->position, SQLSTATE_NO_COLUMN,
                          "the result of %s has no field \"%s\"", syntax->text, syntax->field);
    }
    return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                  "%s returns a set, and can stand in FROM or in a select list", syntax->text);
}
