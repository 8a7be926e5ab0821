/* The expressions of MEASURES and DEFINE. Each part that reads rows, such as A.price or
 * sum(B.size), becomes a reference, and the rest is bound as usual over a scope of those. */
#include <inttypes.h>

#include "sql/plan/aggregates.h"
#include "sql/plan/special/recognize.h"

typedef struct {
    recognition_binder *binder;
    planner *planner;
    const char *clause_name;
    variable_set defined;
    reference_list *references;
    scope names; /* a column for each part that has been replaced */
} rewriter;

/* The argument of a function such as LAST, which is read from one row at a time. */
typedef struct {
    const ast_expr *first_column; /* or NULL */
    variable_set variables;
    const expr *value; /* over the input */
} row_argument;

typedef const expr *reference_rule(rewriter *self, const ast_expr *call, reference_kind kind);
static reference_rule bind_navigation, bind_previous, bind_summary, bind_average, bind_property;

typedef struct {
    const char *name;
    reference_rule *bind;
    reference_kind kind;
} row_function;

static const row_function row_functions[] = {
    {"first", bind_navigation, REFERENCE_FIRST},
    {"last", bind_navigation, REFERENCE_LAST},
    {"prev", bind_previous, REFERENCE_LAST},
    {"count", bind_summary, REFERENCE_COUNT},
    {"sum", bind_summary, REFERENCE_SUM},
    {"min", bind_summary, REFERENCE_MIN},
    {"max", bind_summary, REFERENCE_MAX},
    {"avg", bind_average, REFERENCE_SUM},
    {"classifier", bind_property, REFERENCE_CLASSIFIER},
    {"match_number", bind_property, REFERENCE_MATCH_NUMBER},
};

static const row_function *row_function_of(const ast_expr *syntax)
{
    for (size_t i = 0; syntax->kind == AST_CALL && i < COUNT_OF(row_functions); i++)
        if (strcmp(row_functions[i].name, syntax->text) == 0)
            return &row_functions[i];
    return NULL;
}

uint32_t pattern_operand(recognition_binder *self, const expr *item)
{
    /* The keys are not kept with each row, so one that is read is an operand twice. */
    for (uint32_t i = self->made->key_count; i < self->operands.count; i++)
        if (expr_equal(self->operands.items[i], item))
            return i;
    ARENA_PUSH(self->planner->memory, self->operands, item);
    return (uint32_t)self->operands.count - 1;
}

static ast_expr *copy_of(rewriter *self, const ast_expr *syntax)
{
    arena *memory = self->planner->memory;
    ast_expr *copy = arena_copy(memory, syntax, sizeof *syntax);
    copy->args = (ast_expr_list){0};
    VECTOR_EACH (argument, syntax->args)
        ARENA_PUSH(memory, copy->args, *argument);
    return copy;
}

static bool check_scalar(rewriter *self, const ast_expr *syntax)
{
    if (syntax->kind == AST_SUBQUERY || syntax->over)
        return refuse(
            self->planner, syntax->position, SQLSTATE_UNSUPPORTED,
            "%s cannot stand in %s; make it a column of a subquery before MATCH_RECOGNIZE",
            syntax->over ? "OVER" : "a subquery", self->clause_name);
    return true;
}

static variable_set variables_of(rewriter *self, const ast_expr *name)
{
    return name->qualifier ? pattern_resolve(self->binder, name->qualifier, name->position)
                           : ALL_VARIABLES;
}

/* A copy whose columns have lost their variable, which is noted in `found`. */
static ast_expr *without_variable(rewriter *self, const ast_expr *syntax, row_argument *found)
{
    if (!check_scalar(self, syntax))
        return NULL;
    if (row_function_of(syntax))
        return refuse(self->planner, syntax->position, SQLSTATE_SYNTAX,
                      "%s() cannot stand here; of the functions that read a match, only FIRST and "
                      "LAST nest, directly within PREV",
                      syntax->text);
    ast_expr *copy = copy_of(self, syntax);
    if (syntax->kind == AST_COLUMN) {
        variable_set variables = variables_of(self, syntax);
        if (!variables)
            return NULL;
        if (found->first_column && variables != found->variables)
            return refuse(self->planner, syntax->position, SQLSTATE_SYNTAX,
                          "the columns in this argument must all be of one pattern variable");
        *found = (row_argument){.first_column = syntax, .variables = variables};
        copy->qualifier = NULL;
    }
    VECTOR_EACH (argument, copy->args) {
        *argument = without_variable(self, *argument, found);
        if (!*argument)
            return NULL;
    }
    return copy;
}

static bool bind_argument(rewriter *self, const ast_expr *syntax, row_argument *out)
{
    *out = (row_argument){.variables = ALL_VARIABLES};
    const ast_expr *plain = without_variable(self, syntax, out);
    if (!plain)
        return false;
    clause within = {.names = &self->binder->input, .clause = self->clause_name};
    out->value = bind_settle(self->planner, bind_expr(self->planner, &within, plain),
                             TYPE(TYPE_TEXT), syntax->position);
    return out->value;
}

static const expr *add_reference(rewriter *self, match_reference wanted)
{
    if (wanted.kind == REFERENCE_LAST && wanted.offset == 0 && wanted.variables & self->defined)
        wanted = (match_reference){.kind = REFERENCE_PRESENT,
                                   .column = wanted.column,
                                   .back = wanted.back,
                                   .type = wanted.type};
    uint32_t at = 0;
    for (; at < self->references->count; at++) {
        const match_reference *known = &self->references->items[at];
        if (known->kind == wanted.kind && known->variables == wanted.variables &&
            known->column == wanted.column && known->offset == wanted.offset &&
            known->back == wanted.back)
            break;
    }
    if (at == self->references->count)
        ARENA_PUSH(self->planner->memory, *self->references, wanted);
    return expr_column(at, wanted.type, self->planner->memory);
}

/* `shape` has the kind and the offsets. */
static const expr *read_row(rewriter *self, const ast_expr *syntax, match_reference shape)
{
    row_argument argument;
    if (!bind_argument(self, syntax, &argument))
        return NULL;
    shape.variables = argument.variables;
    shape.column = pattern_operand(self->binder, argument.value);
    shape.type = argument.value->type;
    return add_reference(self, shape);
}

static bool check_call(rewriter *self, const ast_expr *call, size_t least, size_t most,
                       const char *takes)
{
    if (call->distinct || call->filter)
        return refuse(self->planner, call->position, SQLSTATE_UNSUPPORTED,
                      "%s is not available in %s", call->distinct ? "DISTINCT" : "FILTER",
                      self->clause_name);
    if (call->order_count)
        return refuse(self->planner, call->position, SQLSTATE_SYNTAX,
                      "%s() takes no ORDER BY in %s, where the rows are in order already",
                      call->text, self->clause_name);
    if (call->args.count < least || call->args.count > most)
        return refuse(self->planner, call->position, SQLSTATE_NO_FUNCTION, "%s() takes %s",
                      call->text, takes);
    return true;
}

/* Leaves *offset alone if the call has none. */
static bool bind_offset(rewriter *self, const ast_expr *call, int64_t most, uint32_t *offset)
{
    if (!check_call(self, call, 1, 2, "a value, and perhaps an offset"))
        return false;
    if (call->args.count == 1)
        return true;
    const ast_expr *syntax = call->args.items[1];
    value given;
    if (!bind_constant(self->planner, "an offset", syntax, TYPE(TYPE_BIGINT), &given))
        return false;
    if (given.is_null || given.as_int < 0 || given.as_int > most)
        return refuse(self->planner, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "the offset of %s() must be from 0 to %" PRId64, call->text, most);
    *offset = (uint32_t)given.as_int;
    return true;
}

static const expr *navigate(rewriter *self, const ast_expr *call, match_reference shape)
{
    return bind_offset(self, call, INT32_MAX, &shape.offset)
               ? read_row(self, call->args.items[0], shape)
               : NULL;
}

static const expr *bind_navigation(rewriter *self, const ast_expr *call, reference_kind kind)
{
    return navigate(self, call, (match_reference){.kind = kind});
}

static const expr *bind_previous(rewriter *self, const ast_expr *call, reference_kind kind)
{
    match_reference shape = {.kind = kind, .back = 1};
    if (!bind_offset(self, call, MAX_PREV_OFFSET, &shape.back))
        return NULL;
    const ast_expr *argument = call->args.items[0];
    const row_function *inner = row_function_of(argument);
    if (!inner || inner->bind != bind_navigation)
        return read_row(self, argument, shape);
    shape.kind = inner->kind;
    return check_scalar(self, argument) ? navigate(self, argument, shape) : NULL;
}

static type_id summary_type(reference_kind kind, type_id argument)
{
    static const type_id sums[TYPE_COUNT] = {
        [TYPE_SMALLINT] = TYPE_BIGINT,  [TYPE_INTEGER] = TYPE_BIGINT, [TYPE_BIGINT] = TYPE_NUMERIC,
        [TYPE_NUMERIC] = TYPE_NUMERIC,  [TYPE_REAL] = TYPE_REAL,      [TYPE_DOUBLE] = TYPE_DOUBLE,
        [TYPE_INTERVAL] = TYPE_INTERVAL};
    if (kind == REFERENCE_COUNT)
        return TYPE_BIGINT;
    if (kind == REFERENCE_SUM)
        return sums[argument];
    if (argument == TYPE_BOOLEAN || argument == TYPE_JSONB)
        return TYPE_UNKNOWN;
    return argument == TYPE_VARCHAR ? TYPE_TEXT : argument;
}

static const expr *summarise(rewriter *self, const ast_expr *call, reference_kind kind,
                             const row_argument *argument)
{
    type_id given = argument->value->type.id, result = summary_type(kind, given);
    if (result == TYPE_UNKNOWN)
        return refuse(self->planner, call->position, SQLSTATE_NO_FUNCTION,
                      "function %s(%s) does not exist", call->text, type_table[given].name);
    return add_reference(self,
                         (match_reference){.kind = kind,
                                           .variables = argument->variables,
                                           .column = pattern_operand(self->binder, argument->value),
                                           .type = TYPE(result)});
}

static const expr *bind_summary(rewriter *self, const ast_expr *call, reference_kind kind)
{
    size_t count = call->star && kind == REFERENCE_COUNT ? 0 : 1;
    if (!check_call(self, call, count, count, "one argument"))
        return NULL;
    if (kind == REFERENCE_COUNT && (call->star || call->args.items[0]->kind == AST_STAR)) {
        match_reference rows = {.kind = kind, .column = NO_COLUMN_READ, .type = TYPE(TYPE_BIGINT)};
        rows.variables = call->star ? ALL_VARIABLES : variables_of(self, call->args.items[0]);
        return rows.variables ? add_reference(self, rows) : NULL;
    }
    row_argument argument;
    return bind_argument(self, call->args.items[0], &argument)
               ? summarise(self, call, kind, &argument)
               : NULL;
}

/* The sum over the count. The sum of no rows is NULL, so there is no division by zero. */
static const expr *bind_average(rewriter *self, const ast_expr *call, reference_kind kind)
{
    planner *planning = self->planner;
    row_argument argument;
    if (!check_call(self, call, 1, 1, "one argument") ||
        !bind_argument(self, call->args.items[0], &argument))
        return NULL;
    if (argument.value->type.id == TYPE_REAL)
        argument.value =
            bind_cast(planning, argument.value, TYPE(TYPE_DOUBLE), CAST_IMPLICIT, call->position);
    const expr *sum = argument.value ? summarise(self, call, kind, &argument) : NULL;
    if (sum && sum->type.id == TYPE_BIGINT)
        sum = bind_cast(planning, sum, TYPE(TYPE_NUMERIC), CAST_IMPLICIT, call->position);
    if (!sum)
        return NULL;
    const expr *parts[] = {sum, summarise(self, call, REFERENCE_COUNT, &argument)};
    return expr_call("/", parts, 2, planning->memory, planning->err);
}

static const expr *bind_property(rewriter *self, const ast_expr *call, reference_kind kind)
{
    if (!check_call(self, call, 0, 0, "no arguments"))
        return NULL;
    bool is_number = kind == REFERENCE_MATCH_NUMBER;
    self->binder->made->numbers_matches |= is_number;
    return add_reference(self,
                         (match_reference){.kind = kind,
                                           .variables = ALL_VARIABLES,
                                           .column = NO_COLUMN_READ,
                                           .type = TYPE(is_number ? TYPE_BIGINT : TYPE_TEXT)});
}

/* A column of the rewriter's scope that has that value. NULL gives NULL. */
static ast_expr *stand_in(rewriter *self, const ast_expr *replaced, const expr *item)
{
    if (!item)
        return NULL;
    arena *memory = self->planner->memory;
    scope_column added = {.name = arena_printf(memory, "%zu", self->names.columns.count),
                          .value = item};
    ARENA_PUSH(memory, self->names.columns, added);
    ast_expr *name = ARENA_NEW(memory, ast_expr);
    *name = (ast_expr){.kind = AST_COLUMN, .position = replaced->position, .text = added.name};
    return name;
}

static ast_expr *rewrite(rewriter *self, const ast_expr *syntax)
{
    if (!check_scalar(self, syntax))
        return NULL;
    if (syntax->kind == AST_COLUMN)
        return stand_in(self, syntax,
                        read_row(self, syntax, (match_reference){.kind = REFERENCE_LAST}));
    const row_function *reader = row_function_of(syntax);
    if (reader)
        return stand_in(self, syntax, reader->bind(self, syntax, reader->kind));
    if (syntax->kind == AST_CALL && strcmp(syntax->text, "next") == 0)
        return refuse(self->planner, syntax->position, SQLSTATE_UNSUPPORTED,
                      "NEXT() is not available; give the next row a variable of its own, whose "
                      "condition uses PREV()");
    if (syntax->kind == AST_CALL && aggregate_is_known(syntax->text))
        return refuse(self->planner, syntax->position, SQLSTATE_UNSUPPORTED,
                      "the aggregate %s is not available in %s; count, sum, avg, min and max are",
                      syntax->text, self->clause_name);
    ast_expr *copy = copy_of(self, syntax);
    VECTOR_EACH (argument, copy->args) {
        *argument = rewrite(self, *argument);
        if (!*argument)
            return NULL;
    }
    return copy;
}

const expr *pattern_bind_expr(recognition_binder *self, const ast_expr *syntax,
                              variable_set defined, reference_list *references)
{
    rewriter parts = {.binder = self,
                      .planner = self->planner,
                      .clause_name = defined ? "DEFINE" : "MEASURES",
                      .defined = defined,
                      .references = references};
    const ast_expr *plain = rewrite(&parts, syntax);
    if (!plain)
        return NULL;
    clause within = {.names = &parts.names, .clause = parts.clause_name};
    if (defined)
        return bind_condition(self->planner, &within, plain);
    return bind_settle(self->planner, bind_expr(self->planner, &within, plain), TYPE(TYPE_TEXT),
                       syntax->position);
}
