#include "sql/plan/periods/periods.h"

#include "sql/parse/ast_period.h"
#include "sql/plan/expand.h"
#include "sql/plan/history/versions.h"
#include "sql/plan/terms.h"

static bool has_column(const scope *names, const char *range, const char *name)
{
    VECTOR_EACH (each, names->columns)
        if (strcmp(each->name, name) == 0 &&
            (!range || (each->range && strcmp(each->range, range) == 0)))
            return true;
    return false;
}

bool is_period(const scope *names, const ast_expr *syntax)
{
    return ast_may_be_period(syntax) &&
           (syntax->kind == AST_CALL || !has_column(names, syntax->qualifier, syntax->text));
}

static bool is_valid_time(const ast_expr *syntax)
{
    return syntax->kind == AST_COLUMN && strcmp(syntax->text, "valid_time") == 0;
}

const char *period_name(const ast_expr *syntax)
{
    return syntax->kind == AST_CALL ? "PERIOD"
           : is_valid_time(syntax)  ? "VALID_TIME"
                                    : "SYSTEM_TIME";
}

/* The column that holds one end of a VALID_TIME or SYSTEM_TIME. */
static ast_expr version_end(const ast_expr *axis, int end)
{
    ast_expr named = *axis;
    named.text = period_fields[(is_valid_time(axis) ? AT_VALID_FROM : AT_SYSTEM_FROM) + end]->name;
    return named;
}

static const expr *call_of(planner *self, const char *name, const expr *first, const expr *second)
{
    const expr *args[] = {first, second};
    return expr_call(name, args, second ? 2 : 1, self->memory, self->err);
}

static bool bind_written(planner *self, const clause *within, const ast_expr *syntax,
                         bound_period *out)
{
    *out = (bound_period){.of_version = syntax->kind == AST_COLUMN};
    if (!out->of_version && (syntax->args.count != 2 || syntax->distinct || syntax->filter ||
                             syntax->order || syntax->over))
        return refuse(self, syntax->position, SQLSTATE_SYNTAX,
                      "write a period as PERIOD(start, end), with NULL for an open end");
    for (int end = 0; end < 2; end++) {
        const ast_expr part = out->of_version ? version_end(syntax, end) : *syntax->args.items[end];
        out->written[end] = bind_expr(self, within, arena_copy(self->memory, &part, sizeof part));
        if (out->written[end])
            continue;
        if (out->of_version && error_is(self->err, SQLSTATE_NO_COLUMN))
            return refuse(self, syntax->position, SQLSTATE_NO_COLUMN,
                          "there is no %s here, as that takes a table with history, or the column "
                          "\"%s\" of one; write PERIOD(start, end) for other columns",
                          period_name(syntax), part.text);
        return false;
    }
    return true;
}

/* The one type of some ends and instants. */
static bool choose_type(planner *self, const expr *const *times, uint32_t count, int position,
                        sql_type *type)
{
    *type = TYPE(TYPE_UNKNOWN);
    for (uint32_t i = 0; i < count; i++) {
        const type_id id = times[i]->type.id;
        if (id != TYPE_UNKNOWN && id != TYPE_DATE && !type_is_timestamp(id))
            return refuse(self, position, SQLSTATE_TYPE_MISMATCH,
                          "a period takes dates or timestamps, not %s", type_table[id].name);
        if (id == TYPE_TIMESTAMPTZ || type->id == TYPE_UNKNOWN ||
            (id == TYPE_TIMESTAMP && type->id == TYPE_DATE))
            type->id = id;
    }
    if (type->id == TYPE_UNKNOWN)
        type->id = TYPE_TIMESTAMPTZ;
    return true;
}

static bool close_ends(planner *self, bound_period *span, sql_type type, int position)
{
    for (int end = 0; end < 2; end++) {
        const expr *given = bind_cast(self, span->written[end], type, CAST_IMPLICIT, position);
        if (!given)
            return false;
        const expr *choices[] = {
            given, expr_constant(type, (value){.as_int = end ? TIME_MAX : TIME_MIN}, self->memory)};
        span->ends[end] = span->of_version && end == 0
                              ? given
                              : expr_special(EXPR_COALESCE, choices, 2, self->memory, self->err);
    }
    return true;
}

bool bind_period(planner *self, const clause *within, const ast_expr *syntax, bound_period *out)
{
    sql_type type;
    return bind_written(self, within, syntax, out) &&
           choose_type(self, out->written, 2, syntax->position, &type) &&
           close_ends(self, out, type, syntax->position);
}

/* The table with history that has that range, or the first if there is no range. */
static const ast_from *find_history(const planner *self, const ast_from *from, const char *range)
{
    if (!from)
        return NULL;
    if (from->kind == FROM_JOIN) {
        const ast_from *left = find_history(self, from->left, range);
        return left ? left : find_history(self, from->right, range);
    }
    if (range && from->alias && strcmp(from->alias, range) != 0)
        return NULL;
    if (from->kind == FROM_FUNCTION)
        return find_history(self, from->source, from->alias ? NULL : range);
    if (from->kind != FROM_RELATION || expand_applies(self, from->name) ||
        (range && !from->alias && strcmp(from->name, range) != 0))
        return NULL;
    const relation *table = expand_find(self, from->name);
    return table && table->options.history ? from : NULL;
}

/* Moves one end of a period inward to a bound, which is open if it is NULL. */
static bool clip_end(planner *self, bound_period *span, int end, const ast_times *asked)
{
    const ast_expr *syntax = end ? asked->to : asked->from;
    const expr *bound =
        bind_cast(self, bind_expr(self, &(clause){&scope_empty, "FOR VALID_TIME", NULL}, syntax),
                  TYPE(TYPE_TIMESTAMPTZ), CAST_ASSIGNMENT, syntax->position);
    if (!bound)
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "steps and windows cannot be cut to a time of another table; use FOR "
                      "VALID_TIME ALL, and a PERIOD() of greatest() and least()");
    if (end && asked->kind == AST_TIMES_BETWEEN)
        bound = call_of(self, "+", bound,
                        expr_constant(TYPE(TYPE_INTERVAL), (value){.as_interval = {.micros = 1}},
                                      self->memory));
    const expr *own = span->ends[end];
    const expr *arms[] = {call_of(self, end ? ">" : "<", own, bound), bound, own};
    span->ends[end] = expr_special(EXPR_CASE, arms, COUNT_OF(arms), self->memory, self->err);
    return true;
}

bool period_clip(planner *self, const ast_from *from, const ast_expr *syntax, bound_period *span,
                 bool *bounded)
{
    *bounded = false;
    const ast_from *table = span->of_version ? find_history(self, from, syntax->qualifier) : NULL;
    if (!table)
        return true;
    const ast_times *asked = is_valid_time(syntax) ? &table->valid_time : &table->system_time;
    const char *axis = period_name(syntax);
    if (asked->kind == AST_TIMES_NOW || asked->kind == AST_TIMES_AS_OF)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER,
                      "\"%s\" is read at one instant, so there is no stretch of %s to go over; add "
                      "FOR %s FROM a TO b, or FOR %s ALL",
                      table->name, axis, axis, axis);
    *bounded = asked->kind != AST_TIMES_ALL;
    return !*bounded || (clip_end(self, span, 0, asked) && clip_end(self, span, 1, asked));
}

static const expr *bind_rows_overlap(planner *self, const clause *within, const ast_expr *syntax)
{
    const expr *ends[PERIOD_ENDS];
    for (size_t i = 0; i < PERIOD_ENDS; i++) {
        ends[i] = bind_expr(self, within, syntax->args.items[i]);
        if (!ends[i])
            return NULL;
        if (i % 2 == 0 || ends[i]->type.id != TYPE_INTERVAL)
            continue;
        const expr *start =
            bind_settle(self, ends[i - 1], TYPE(TYPE_TIMESTAMPTZ), syntax->position);
        ends[i] = start ? call_of(self, "+", start, ends[i]) : NULL;
        if (!ends[i])
            return planner_failed_at(self, syntax->position);
    }
    const expr *made = expr_call("overlaps", ends, PERIOD_ENDS, self->memory, self->err);
    return made ? made : planner_failed_at(self, syntax->position);
}

static const expr *bind_contains_instant(planner *self, const clause *within,
                                         const ast_expr *syntax)
{
    bound_period span;
    if (!bind_written(self, within, syntax->args.items[0], &span))
        return NULL;
    const expr *instant = bind_expr(self, within, syntax->args.items[1]);
    const expr *times[] = {span.written[0], span.written[1], instant};
    sql_type type;
    if (!instant || !choose_type(self, times, COUNT_OF(times), syntax->position, &type) ||
        !close_ends(self, &span, type, syntax->position))
        return NULL;
    instant = bind_cast(self, instant, type, CAST_IMPLICIT, syntax->args.items[1]->position);
    if (!instant)
        return NULL;
    const expr *both[] = {call_of(self, "<=", span.ends[0], instant),
                          call_of(self, ">", span.ends[1], instant)};
    return expr_special(EXPR_AND, both, COUNT_OF(both), self->memory, self->err);
}

static const expr *bind_predicate(planner *self, const clause *within, const ast_expr *syntax)
{
    bound_period spans[2];
    for (int side = 0; side < 2; side++) {
        const ast_expr *operand = syntax->args.items[side];
        if (!is_period(within->names, operand))
            return refuse(self, operand->position, SQLSTATE_TYPE_MISMATCH,
                          "a period must stand here: PERIOD(start, end), or the VALID_TIME or "
                          "SYSTEM_TIME of a table with history");
        if (side == 0 && strcmp(syntax->text, "contains") == 0 &&
            !is_period(within->names, syntax->args.items[1]))
            return bind_contains_instant(self, within, syntax);
        if (!bind_written(self, within, operand, &spans[side]))
            return NULL;
    }
    const expr *times[] = {spans[0].written[0], spans[0].written[1], spans[1].written[0],
                           spans[1].written[1]};
    sql_type type;
    if (!choose_type(self, times, COUNT_OF(times), syntax->position, &type) ||
        !close_ends(self, &spans[0], type, syntax->position) ||
        !close_ends(self, &spans[1], type, syntax->position))
        return NULL;

    const expr *ends[] = {spans[0].ends[0], spans[0].ends[1], spans[1].ends[0], spans[1].ends[1]};
    const end_comparison *tests = period_predicate_find(syntax->text)->comparisons;
    expr_list terms = {0};
    bool is_read[PERIOD_ENDS] = {false};
    for (const end_comparison *test = tests; test < tests + 2 && test->symbol; test++) {
        is_read[test->first] = is_read[test->second] = true;
        ARENA_PUSH(self->memory, terms,
                   call_of(self, test->symbol, ends[test->first], ends[test->second]));
    }
    /* A version is never empty, but only its start tells that it is there at all. */
    for (int side = 0; side < 2; side++)
        if (!spans[side].of_version || !is_read[side ? Q_START : P_START])
            ARENA_PUSH(self->memory, terms,
                       call_of(self, "<", spans[side].ends[0], spans[side].ends[1]));
    return terms_join(self, terms);
}

bool uses_period(const scope *names, const ast_expr *syntax)
{
    if (syntax->kind == AST_OPERATOR)
        return period_predicate_find(syntax->text) || strcmp(syntax->text, ROWS_OVERLAP) == 0;
    return is_period(names, syntax) &&
           (syntax->kind == AST_CALL ||
            has_column(names, syntax->qualifier, version_end(syntax, 0).text));
}

const expr *bind_period_use(planner *self, const clause *within, const ast_expr *syntax)
{
    if (syntax->kind == AST_OPERATOR)
        return strcmp(syntax->text, ROWS_OVERLAP) == 0 ? bind_rows_overlap(self, within, syntax)
                                                       : bind_predicate(self, within, syntax);
    const bool is_call = syntax->kind == AST_CALL;
    return refuse(self, syntax->position, SQLSTATE_TYPE_MISMATCH,
                  "a period is not a value, and can only be compared, as by OVERLAPS, grouped by, "
                  "or laid in windows; here use its %s and %s",
                  is_call ? "start" : version_end(syntax, 0).text,
                  is_call ? "end" : version_end(syntax, 1).text);
}
