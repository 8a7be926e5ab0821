#include "sql/plan/history/versions.h"

#include "sql/plan/expand.h"
#include "sql/plan/history/bounds.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

struct sleeping_versions {
    plan_node *rows; /* a projection of the table's scan; NULL once it is awake */
};

const expr *instant_constant(planner *self, int64_t time_us)
{
    return expr_constant(TYPE(TYPE_TIMESTAMPTZ), (value){.as_int = time_us}, self->memory);
}

const expr *instant_call(planner *self, const char *name, const expr *a, const expr *b)
{
    const expr *args[] = {a, b};
    const expr *made = expr_call(name, args, (a != NULL) + (b != NULL), self->memory, self->err);
    ASSERT(made);
    return made;
}

static const expr *unless_open(planner *self, const expr *time, int64_t open_us)
{
    const expr *args[] = {time, instant_constant(self, open_us)};
    const expr *made = expr_special(EXPR_COALESCE, args, COUNT_OF(args), self->memory, self->err);
    ASSERT(made);
    return made;
}

const relation *versions_timeline(const planner *self, const relation *table)
{
    /* The inputs that a stored view is planned against are not in order of their ids. */
    VECTOR_EACH (each, self->relations->relations)
        if ((*each)->timeline_of == table->id)
            return *each;
    UNREACHABLE();
}

bool from_has_times(const ast_from *from)
{
    return from->valid_time.kind != AST_TIMES_NOW || from->system_time.kind != AST_TIMES_NOW;
}

plan_node *versions_refuse(planner *self, const char *name, int position)
{
    return refuse(self, position, SQLSTATE_WRONG_KIND,
                  "\"%s\" has no history; only a CTable that was created WITH (history = true) has "
                  "valid time and system time",
                  name);
}

static void add_overlap(planner *self, uint32_t at, const expr *from, const char *before_end,
                        const expr *to, expr_list *terms)
{
    const expr *start = expr_column(at, TYPE(TYPE_TIMESTAMPTZ), self->memory);
    const expr *end = expr_column(at + 1, TYPE(TYPE_TIMESTAMPTZ), self->memory);
    ARENA_PUSH(self->memory, *terms, instant_call(self, before_end, start, to));
    ARENA_PUSH(self->memory, *terms,
               instant_call(self, ">", unless_open(self, end, TIME_MAX), from));
}

void versions_valid_at(planner *self, uint32_t at, const expr *instant, expr_list *terms)
{
    add_overlap(self, at, instant, "<=", instant, terms);
}

void versions_valid_within(planner *self, uint32_t at, period range, expr_list *terms)
{
    add_overlap(self, at, instant_constant(self, range.from_us), "<",
                instant_constant(self, range.to_us), terms);
}

static const expr *bind_instant(planner *self, const clause *within, const ast_expr *syntax)
{
    const expr *time = bind_cast(self, bind_expr(self, within, syntax), TYPE(TYPE_TIMESTAMPTZ),
                                 CAST_ASSIGNMENT, syntax->position);
    if (!time &&
        (error_is(self->err, SQLSTATE_CANNOT_CAST) || error_is(self->err, SQLSTATE_TYPE_MISMATCH)))
        error_prepend(self->err, "%s needs a date or a timestamp", within->clause);
    return time;
}

static const expr *bind_as_of(planner *self, const clause *within, const ast_expr *syntax)
{
    const expr *time = bind_instant(self, within, syntax);
    if (time && time->kind == EXPR_CONSTANT && time->constant.is_null && !self->given.inferred)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER, "%s AS OF cannot be NULL",
                      within->clause);
    return time;
}

static bool bind_valid_time(planner *self, const scope *names, const ast_times *times, uint32_t at,
                            expr_list *terms)
{
    const clause within = {names, "FOR VALID_TIME", NULL};
    if (times->kind == AST_TIMES_ALL)
        return true;
    if (times->kind == AST_TIMES_NOW || times->kind == AST_TIMES_AS_OF) {
        const expr *instant = times->from ? bind_as_of(self, &within, times->from)
                                          : instant_call(self, "now", NULL, NULL);
        if (instant && instant->kind == EXPR_CONSTANT && instant->constant.as_int == TIME_MAX)
            add_overlap(self, at, instant_constant(self, TIME_MAX - 1), "<", instant, terms);
        else if (instant)
            versions_valid_at(self, at, instant, terms);
        return instant;
    }
    const expr *from = bind_instant(self, &within, times->from);
    const expr *to = from ? bind_instant(self, &within, times->to) : NULL;
    if (!to)
        return false;
    from = unless_open(self, from, TIME_MIN);
    to = unless_open(self, to, TIME_MAX);
    const char *before_end = times->kind == AST_TIMES_BETWEEN ? "<=" : "<";
    add_overlap(self, at, from, before_end, to, terms);
    terms_split(self, instant_call(self, before_end, from, to), terms);
    return true;
}

/* Leaves *time_us alone if it is NULL. */
static bool work_out(planner *self, const char *clause_name, const ast_expr *syntax,
                     bool may_be_null, int64_t *time_us)
{
    const clause within = {&scope_empty, clause_name, NULL};
    const expr *time = (may_be_null ? bind_instant : bind_as_of)(self, &within, syntax);
    value result;
    if (!time && error_is(self->err, SQLSTATE_NO_COLUMN))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "%s cannot read a column; give it a constant, or a parameter", clause_name);
    if (!time)
        return false;
    if (!bounds_is_fixed(time))
        return refuse(self, syntax->position, SQLSTATE_UNSUPPORTED,
                      "%s needs a constant, not a value from another query; write the value out",
                      clause_name);
    if (!bounds_evaluate(self, time, &result, self->err))
        return planner_failed_at(self, syntax->position);
    if (result.is_null && !may_be_null && !self->given.inferred)
        return refuse(self, syntax->position, SQLSTATE_BAD_PARAMETER, "%s AS OF cannot be NULL",
                      clause_name);
    if (!result.is_null)
        *time_us = result.as_int;
    return true;
}

bool versions_range(planner *self, const char *clause_name, const ast_times *times, period *out)
{
    *out = PERIOD_ALL;
    return work_out(self, clause_name, times->from, true, &out->from_us) &&
           work_out(self, clause_name, times->to, true, &out->to_us);
}

static bool bind_system_time(planner *self, const ast_times *times, version_bounds *bounds)
{
    static const char name[] = "FOR SYSTEM_TIME";
    *bounds = (version_bounds){
        .valid = PERIOD_ALL, .system = PERIOD_ALL, .is_latest = times->kind == AST_TIMES_NOW};
    period *system = &bounds->system;
    if (times->kind == AST_TIMES_NOW || times->kind == AST_TIMES_ALL)
        return true;
    /* The cache of plans fills the instant in for each run. A procedure plans again. */
    if (times->kind == AST_TIMES_AS_OF && self->given.late && !self->given.variables) {
        *system = period_at(0);
        bounds->system_instant = bind_as_of(self, &(clause){&scope_empty, name, NULL}, times->from);
        return bounds->system_instant &&
               (bounds_is_fixed(bounds->system_instant) ||
                refuse(self, times->position, SQLSTATE_UNSUPPORTED, "%s needs a constant", name));
    }
    if (times->kind == AST_TIMES_AS_OF) {
        if (!work_out(self, name, times->from, false, &system->from_us))
            return false;
        *system = period_at(system->from_us);
        return true;
    }
    if (!versions_range(self, name, times, system))
        return false;
    system->to_us += times->kind == AST_TIMES_BETWEEN && system->to_us != TIME_MAX;
    return true;
}

/* The node's columns, and NULLs for the period columns that it lacks. */
static plan_node *with_periods(planner *self, plan_node *node, const relation *table)
{
    expr_list columns = node_columns(self, node);
    while (columns.count < table->schema.count + PERIOD_COLUMNS)
        ARENA_PUSH(self->memory, columns,
                   expr_constant(TYPE(TYPE_TIMESTAMPTZ), VALUE_NULL, self->memory));
    node = node_project(self, node, columns);
    for (uint32_t i = 0; i < PERIOD_COLUMNS; i++)
        node->schema.fields[table->schema.count + i].name = period_fields[i]->name;
    return node;
}

/* Makes a scan of the table one of its timeline. */
static void turn_to_timeline(planner *self, plan_node *scan, version_bounds bounds)
{
    plan_input *input = &self->sources.items[scan->scan.input].input;
    const relation *timeline = versions_timeline(self, input->relation);
    field ended = field_system_to;
    *input =
        (plan_input){.relation = timeline,
                     .mode = bounds.is_latest ? INPUT_ROWS : INPUT_VERSIONS,
                     .schema = schema_joined(&timeline->schema,
                                             &(schema){&ended, !bounds.is_latest}, self->memory),
                     .versions = bounds};
    node_derive(self, scan, 0);
}

void versions_wake(planner *self, sleeping_versions *item)
{
    if (!item->rows)
        return;
    plan_node *scan = item->rows->input;
    source *read = &self->sources.items[scan->scan.input];
    const relation *table = read->input.relation;
    read->follows_clock = true;
    turn_to_timeline(
        self, scan, (version_bounds){.valid = PERIOD_ALL, .system = PERIOD_ALL, .is_latest = true});
    expr_list terms = {0};
    versions_valid_at(self, table->schema.count, instant_call(self, "now", NULL, NULL), &terms);
    *item->rows = *with_periods(self, node_filter(self, scan, terms), table);
    item->rows = NULL;
}

static void name_periods(planner *self, const relation *table, sleeping_versions *asleep,
                         scope *names)
{
    for (uint32_t i = 0; i < PERIOD_COLUMNS; i++) {
        const scope_column made = {
            .range = names->ranges.items[0],
            .name = period_fields[i]->name,
            .value = expr_column(table->schema.count + i, TYPE(TYPE_TIMESTAMPTZ), self->memory),
            .hidden = true,
            .asleep = asleep};
        ARENA_PUSH(self->memory, names->columns, made);
    }
}

/* Over a range of time, a key has many versions. */
static void widen_key(planner *self, const ast_from *from, const relation *table, scope *names)
{
    const ast_times_kind kinds[] = {from->valid_time.kind, from->system_time.kind};
    const uint32_t starts[] = {AT_VALID_FROM, AT_SYSTEM_FROM};
    VECTOR_EACH (on_key, names->dependencies) {
        on_key->count += PERIOD_COLUMNS;
        for (size_t axis = 0; axis < COUNT_OF(kinds); axis++)
            if (kinds[axis] != AST_TIMES_NOW && kinds[axis] != AST_TIMES_AS_OF)
                ARENA_PUSH(self->memory, on_key->keys, table->schema.count + starts[axis]);
    }
}

static bool any_volatile(expr_list terms)
{
    VECTOR_EACH (term, terms)
        if (expr_is_volatile(*term))
            return true;
    return false;
}

plan_node *bind_versions(planner *self, const ast_from *from, const relation *table, scope *names)
{
    plan_node *scan = bind_scan(self, table, INPUT_ROWS, from->position, names);
    sleeping_versions *asleep = ARENA_NEW(self->memory, sleeping_versions);
    name_periods(self, table, asleep, names);
    /* The changes of a RHYTHM view are the revisions of all its intervals, with their periods. */
    ast_from all = *from;
    if (from == self->followed && !from_has_times(from)) {
        scope_column *periods = &names->columns.items[names->columns.count - PERIOD_COLUMNS];
        periods[AT_VALID_FROM].hidden = periods[AT_VALID_FROM + 1].hidden = false;
        all.valid_time.kind = AST_TIMES_ALL;
        from = &all;
    }
    widen_key(self, from, table, names);
    if (!from_has_times(from))
        return asleep->rows = with_periods(self, scan, table);

    version_bounds bounds;
    expr_list terms = {0};
    if (!bind_system_time(self, &from->system_time, &bounds) ||
        !bind_valid_time(self, &scope_empty, &from->valid_time, table->schema.count, &terms))
        return NULL;
    if (period_is_empty(bounds.system)) {
        bounds.system = period_at(bounds.system.from_us);
        ARENA_PUSH(self->memory, terms,
                   expr_constant(TYPE(TYPE_BOOLEAN), (value){.as_bool = false}, self->memory));
    }
    bounds.at_instant =
        from->valid_time.kind == AST_TIMES_AS_OF && bounds_is_fixed(terms.items[0]->args[1]);
    self->sources.items[scan->scan.input].follows_clock = any_volatile(terms);
    turn_to_timeline(self, scan, bounds);
    return with_periods(self, node_filter(self, scan, terms), table);
}

static bool reads_scope(const ast_expr *syntax, const scope *names)
{
    if (!syntax)
        return false;
    VECTOR_EACH (argument, syntax->args)
        if (reads_scope(*argument, names))
            return true;
    return syntax->kind == AST_COLUMN && scope_claims(names, syntax->qualifier, syntax->text);
}

bool versions_read_left(const ast_from *right, const scope *left)
{
    return reads_scope(right->valid_time.from, left) || reads_scope(right->valid_time.to, left);
}

plan_node *bind_versions_beside(planner *self, const ast_from *join, const plan_node *left,
                                const scope *left_names, scope *names, expr_list *terms)
{
    const ast_times *times = &join->right->valid_time;
    if (join->asof || join->join == AST_RIGHT || join->join == AST_FULL)
        return refuse(self, times->position, SQLSTATE_UNSUPPORTED,
                      "a FOR VALID_TIME that reads the left side needs an inner or a LEFT join");
    ast_from all = *join->right;
    all.valid_time = (ast_times){.kind = AST_TIMES_ALL, .position = times->position};
    plan_node *node = bind_from(self, &all, names);
    if (!node)
        return NULL;
    self->sources.items[self->sources.count - 1].input.versions.at_own_times =
        times->kind == AST_TIMES_AS_OF;
    const uint32_t at = left->schema.count + node->schema.count - PERIOD_COLUMNS;
    return bind_valid_time(self, left_names, times, at, terms) ? node : NULL;
}

bool versions_check_continuous(planner *self)
{
    const relation *first = NULL;
    VECTOR_EACH (each, self->sources) {
        const plan_input *input = &each->input;
        if (!input->relation->timeline_of)
            continue;
        if (!input->versions.is_latest)
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "FOR SYSTEM_TIME is for finite queries; a view or a push query follows "
                          "what is believed now, and a view WITH (history = true) keeps its own "
                          "past");
        if (each->follows_clock && input->mode != INPUT_LOOKUP)
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "a view or a push query cannot follow the periods of what is valid now, "
                          "as that changes with the clock; use FOR VALID_TIME ALL or a fixed time, "
                          "or read the table without its period columns");
        if (first && strcmp(first->partition, input->relation->partition) != 0)
            return refuse(self, each->position, SQLSTATE_UNSUPPORTED,
                          "a view or a push query runs where the histories that it reads are, and "
                          "these are on agents %s and %s; give their tables one agent",
                          first->partition, input->relation->partition);
        first = input->relation;
    }
    return true;
}
