#include <errno.h>

#include "base/value_text.h"
#include "sql/plan/aggregates.h"
#include "sql/plan/bind.h"
#include "sql/plan/catalogs.h"
#include "sql/plan/expand.h"
#include "sql/plan/grouping.h"
#include "sql/plan/periods/periods.h"
#include "sql/plan/procedural.h"
#include "sql/plan/rhythm.h"
#include "sql/plan/session_functions.h"
#include "sql/plan/special/bind_over.h"
#include "sql/plan/special/expand.h"
#include "sql/plan/subqueries/subqueries.h"

static const expr *placed(planner *self, const expr *made, int position)
{
    return made ? made : planner_failed_at(self, position);
}

const expr *bind_cast(planner *self, const expr *item, sql_type type, cast_context context,
                      int position)
{
    if (!item || type_equal(item->type, type))
        return item;
    return placed(self, catalogs_cast(self, item, type, context), position);
}

const expr *bind_settle(planner *self, const expr *item, sql_type type, int position)
{
    if (!item || item->type.id != TYPE_UNKNOWN)
        return item;
    return bind_cast(self, item, type, CAST_ASSIGNMENT, position);
}

/* The narrowest of integer, bigint and numeric that holds it. */
static const expr *bind_number(planner *self, const ast_expr *syntax)
{
    char *end;
    errno = 0;
    value number = {.as_int = strtoll(syntax->text, &end, 10)};
    if (errno == 0 && *end == '\0') {
        bool is_small = number.as_int >= INT32_MIN && number.as_int <= INT32_MAX;
        return expr_constant(TYPE(is_small ? TYPE_INTEGER : TYPE_BIGINT), number, self->memory);
    }
    if (value_parse(TYPE(TYPE_NUMERIC), slice_of(syntax->text), self->memory, &number, self->err))
        return expr_constant(TYPE(TYPE_NUMERIC), number, self->memory);
    /* Such as 1e300, which has more digits than a numeric holds. */
    if (value_parse(TYPE(TYPE_DOUBLE), slice_of(syntax->text), self->memory, &number, self->err) &&
        strpbrk(syntax->text, ".eE"))
        return expr_constant(TYPE(TYPE_DOUBLE), number, self->memory);
    return planner_failed_at(self, syntax->position);
}

static const expr *constant_copy(planner *self, sql_type type, value item)
{
    if (!item.is_null && type_layout(type.id) == LAYOUT_STRING) {
        slice text = string_slice(&item.as_string);
        item.as_string = string_copy(text.data, text.size, self->memory);
    }
    return expr_constant(type, item, self->memory);
}

const expr *bind_given(planner *self, uint32_t at)
{
    if (self->given.inferred)
        return expr_stand_in(self->given.types[at].id, &self->given.inferred[at], self->memory);
    late_parameters *late = self->given.late;
    if (late && self->given.types[at].id != TYPE_UNKNOWN)
        return expr_parameter(at, self->given.types[at], late, self->memory);
    if (late)
        late->shape_the_plan = true;
    return constant_copy(self, self->given.types[at], self->given.values[at]);
}

static const expr *bind_parameter(planner *self, const ast_expr *syntax)
{
    if (self->given.variables)
        return procedural_bind_parameter(self, syntax);
    if (syntax->number == 0 || syntax->number > self->given.count)
        return refuse(self, syntax->position, SQLSTATE_NO_PARAMETER, "there is no parameter $%u",
                      syntax->number);
    return bind_given(self, syntax->number - 1);
}

static const expr *bind_column(planner *self, const clause *within, const ast_expr *syntax)
{
    const expr *other = rhythm_bind_edge(self, syntax);
    if (other || procedural_claims_name(self, within, syntax, &other))
        return other;
    if (subquery_is_outer(self, within, syntax))
        return subquery_bind_outer(self, syntax);
    const char *called = syntax->qualifier ? NULL : session_function_of_word(syntax->text);
    if (called && !scope_has(within->names, syntax->text))
        return session_function_bind(
            self, &(ast_expr){.kind = AST_CALL, .position = syntax->position, .text = called});
    if (!syntax->qualifier && strcmp(syntax->text, "current_schema") == 0 &&
        !scope_has(within->names, syntax->text))
        return placed(self, catalogs_call(self, syntax->text, NULL, 0), syntax->position);
    const scope_column *found =
        scope_resolve(self, within->names, syntax->qualifier, syntax->text, syntax->position);
    if (!found)
        return NULL;
    if (within->groups)
        grouping_note_column(self, within->groups, found, syntax->position);
    return found->value;
}

static const expr *bind_watermark(planner *self, const ast_expr *syntax)
{
    value name = VALUE_NULL;
    if (syntax->args.count == 1 && syntax->args.items[0]->kind != AST_COLUMN &&
        !bind_constant(self, "watermark()", syntax->args.items[0], TYPE(TYPE_TEXT), &name))
        return NULL;
    if (self->given.inferred && syntax->args.count == 1 &&
        syntax->args.items[0]->kind != AST_STRING)
        return expr_constant(TYPE(TYPE_TIMESTAMPTZ), VALUE_NULL, self->memory);
    if (name.is_null)
        return refuse(self, syntax->position, SQLSTATE_NO_FUNCTION,
                      "watermark() takes the name of a stream in quotes: watermark('trades')");
    slice text = string_slice(&name.as_string);
    int position = syntax->args.items[0]->position;
    const relation *stream =
        bind_relation(self, arena_strndup(self->memory, text.data, text.size), position);
    if (!stream)
        return NULL;
    if (stream->kind != RELATION_STREAM)
        return refuse(self, position, SQLSTATE_WRONG_KIND,
                      "\"%s\" is a %s, and only a stream has a watermark", stream->name,
                      relation_kind_name(stream->kind));
    expand_note(self, stream);
    uint32_t slot = 0;
    while (slot < self->watermarks.count && self->watermarks.items[slot].input.relation != stream)
        slot++;
    if (slot == self->watermarks.count) {
        source made = {.input = {.relation = stream, .mode = INPUT_WATERMARK},
                       .position = syntax->position};
        ARENA_PUSH(self->memory, self->watermarks, made);
    }
    return expr_slot(slot, TYPE(TYPE_TIMESTAMPTZ), self->memory);
}

static bool is_condition_argument(const ast_expr *syntax, size_t at)
{
    if (syntax->kind == AST_CASE)
        return at % 2 == 0 && at + 1 < syntax->args.count;
    return syntax->kind == AST_AND || syntax->kind == AST_OR;
}

static const expr *require_boolean(planner *self, const expr *item, const char *construct,
                                   int position)
{
    item = bind_settle(self, item, TYPE(TYPE_BOOLEAN), position);
    if (item && item->type.id != TYPE_BOOLEAN)
        return refuse(self, position, SQLSTATE_TYPE_MISMATCH,
                      "argument of %s must be type boolean, not type %s", construct,
                      type_table[item->type.id].name);
    return item;
}

/* The parser has written CASE x WHEN with x in each condition. */
static bool repeats_subject(const ast_expr *choice)
{
    ast_expr *const *args = choice->args.items;
    return choice->args.count > 3 && args[0]->args.count > 0 && args[2]->args.count > 0 &&
           args[0]->args.items[0] == args[2]->args.items[0];
}

/* Anything that is made of its `args`. */
static const expr *bind_compound(planner *self, const clause *within, const ast_expr *syntax)
{
    uint32_t count = syntax->args.count;
    const expr **args = ARENA_ARRAY(self->memory, const expr *, count);
    expr_kind kind = syntax->kind == AST_AND                 ? EXPR_AND
                     : syntax->kind == AST_OR                ? EXPR_OR
                     : syntax->kind == AST_CASE              ? EXPR_CASE
                     : strcmp(syntax->text, "coalesce") == 0 ? EXPR_COALESCE
                                                             : EXPR_CALL;
    for (uint32_t i = 0; i < count; i++) {
        args[i] = bind_expr(self, within, syntax->args.items[i]);
        if (is_condition_argument(syntax, i))
            args[i] = require_boolean(self, args[i],
                                      kind == EXPR_AND  ? "AND"
                                      : kind == EXPR_OR ? "OR"
                                                        : "CASE/WHEN",
                                      syntax->args.items[i]->position);
        if (!args[i])
            return NULL;
    }
    if (kind == EXPR_CASE && repeats_subject(syntax) && expr_is_random(args[0]))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "this CASE would draw anew for each WHEN; draw the value in a subquery in "
                      "FROM, or into a variable");
    if (kind == EXPR_COALESCE && count == 0)
        return refuse(self, syntax->position, SQLSTATE_SYNTAX, "coalesce() needs an argument");
    const expr *made = kind == EXPR_CALL ? catalogs_call(self, syntax->text, args, count)
                                         : expr_special(kind, args, count, self->memory, self->err);
    if (made && count == 0 && !self->volatile_position && expr_is_volatile(made))
        self->volatile_position = syntax->position;
    if (made && count == 0 && self->view && self->view->kind != RELATION_PLAIN_VIEW &&
        expr_is_random(made))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "a view cannot call %s(), as it must give the same rows when it runs again; "
                      "use a trigger",
                      syntax->text);
    return placed(self, made, syntax->position);
}

static const expr *bind_call(planner *self, const clause *within, const ast_expr *syntax)
{
    if (syntax->field && !set_function_is_known(syntax->text))
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND, "the result of %s has no fields",
                      syntax->text);
    if (syntax->over || windowing_knows(syntax->text))
        return windowing_bind_call(self, within, syntax);
    if (aggregate_is_known(syntax->text))
        return subquery_is_outer(self, within, syntax) ? subquery_bind_outer(self, syntax)
                                                       : grouping_bind_call(self, within, syntax);
    if (syntax->star || syntax->distinct || syntax->filter || syntax->order)
        return refuse(self, syntax->position, SQLSTATE_WRONG_KIND,
                      "%s is given, but %s is not an aggregate function",
                      syntax->star       ? "*"
                      : syntax->distinct ? "DISTINCT"
                      : syntax->order    ? "ORDER BY"
                                         : "FILTER",
                      syntax->text);
    if (set_function_is_known(syntax->text))
        return bind_set_result(self, within, syntax);
    if (session_function_is_known(syntax->text))
        return session_function_bind(self, syntax);
    if (strcmp(syntax->text, "watermark") == 0)
        return bind_watermark(self, syntax);
    return bind_compound(self, within, syntax);
}

const expr *bind_expr(planner *self, const clause *within, const ast_expr *syntax)
{
    if (uses_period(within->names, syntax))
        return bind_period_use(self, within, syntax);
    switch (syntax->kind) {
    case AST_NULL:
        return expr_constant(TYPE(TYPE_UNKNOWN), VALUE_NULL, self->memory);
    case AST_BOOLEAN:
        return expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = syntax->text[0] == 't'},
                             self->memory);
    case AST_NUMBER:
        return bind_number(self, syntax);
    case AST_STRING:
        return constant_copy(
            self, TYPE(TYPE_UNKNOWN),
            (value){.as_string = string_borrow(syntax->text, strlen(syntax->text))});
    case AST_PARAMETER:
        return bind_parameter(self, syntax);
    case AST_COLUMN:
        return bind_column(self, within, syntax);
    case AST_STAR:
        return refuse(self, syntax->position, SQLSTATE_SYNTAX,
                      "* can only stand alone in a select list, or in count(*)");
    case AST_DEFAULT:
        return refuse(self, syntax->position, SQLSTATE_SYNTAX,
                      "DEFAULT can only stand for a whole value in INSERT, UPSERT or SET");
    case AST_CALL:
        return bind_call(self, within, syntax);
    case AST_SUBQUERY:
        return subquery_bind(self, within, syntax);
    case AST_CAST:
        return bind_cast(self, bind_expr(self, within, syntax->args.items[0]), syntax->type,
                         CAST_EXPLICIT, syntax->position);
    case AST_OPERATOR:
    case AST_AND:
    case AST_OR:
    case AST_CASE:
        return bind_compound(self, within, syntax);
    }
    UNREACHABLE();
}

const expr *bind_condition(planner *self, const clause *within, const ast_expr *syntax)
{
    return require_boolean(self, bind_expr(self, within, syntax), within->clause, syntax->position);
}

static bool reads_slot(const expr *item)
{
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (reads_slot(item->args[i]))
            return true;
    return item->kind == EXPR_SLOT;
}

bool bind_constant(planner *self, const char *clause_name, const ast_expr *syntax, sql_type type,
                   value *out)
{
    clause within = {.names = &scope_empty, .clause = clause_name};
    const expr *item =
        bind_cast(self, bind_expr(self, &within, syntax), type, CAST_ASSIGNMENT, syntax->position);
    if (!item)
        return false;
    if (self->subqueries && reads_slot(item))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "%s needs a constant, not a value from another query; write the value out",
                      clause_name);
    if ((expr_is_volatile(item) && !self->given.now_us) || reads_slot(item))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "%s needs a constant, and this value changes with time; write the value out",
                      clause_name);
    if (self->given.late && expr_is_volatile(item))
        self->given.late->shape_the_plan = self->given.late->are_built_in = true;
    evaluation context = {.memory = self->memory, .now_us = self->given.now_us};
    column result = expr_evaluate(item, batch_new(&(schema){0}, 1, self->memory), &context);
    if (context.failures.count) {
        *self->err = *context.failures.items[0].cause;
        return planner_failed_at(self, syntax->position);
    }
    *out = column_get(&result, 0);
    if (out->is_null && self->given.inferred)
        *out = expr_sample_value(type.id);
    return true;
}

static const char *first_output_name(const ast_select *query)
{
    while (query->set)
        query = query->set->left;
    if (query->targets.count == 0)
        return "column1";
    const ast_target *first = query->targets.items;
    return first->alias ? first->alias : bind_output_name(first->value);
}

const char *bind_output_name(const ast_expr *syntax)
{
    if (syntax->kind == AST_CASE && syntax->args.items[syntax->args.count - 1]->kind == AST_COLUMN)
        return syntax->args.items[syntax->args.count - 1]->text;
    if (syntax->kind == AST_SUBQUERY && syntax->use == AST_SCALAR)
        return first_output_name(syntax->query);
    if (syntax->label)
        return syntax->label;
    if (syntax->kind == AST_CAST)
        return bind_output_name(syntax->args.items[0]);
    return syntax->kind == AST_COLUMN || syntax->kind == AST_CALL ? syntax->text : "?column?";
}
