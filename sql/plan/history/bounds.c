#include "sql/plan/history/bounds.h"

#include "base/value_text.h"
#include "sql/plan/terms.h"

typedef enum { LESS, AT_MOST, EQUAL, AT_LEAST, GREATER, NO_ORDER } ordering;

/* A term as `column ordering other`. */
typedef struct {
    ordering order;
    const expr *other;
    bool takes_open; /* NULL counts as the end of time */
} comparison;

static bool is_call(const expr *term, const char *name)
{
    return term->kind == EXPR_CALL && strcmp(expr_call_name(term), name) == 0;
}

static ordering ordering_of(const expr *term)
{
    static const char *const symbols[] = {"<", "<=", "=", ">=", ">"};
    ordering order = LESS;
    while (order != NO_ORDER && !is_call(term, symbols[order]))
        order++;
    return order;
}

static bool is_open_end(const expr *item, int at)
{
    return item->kind == EXPR_COALESCE && item->arg_count == 2 &&
           term_column(item->args[0]) == at && item->args[1]->kind == EXPR_CONSTANT &&
           !item->args[1]->constant.is_null && item->args[1]->constant.as_int == TIME_MAX;
}

static comparison compare_plainly(const expr *term, int at)
{
    const ordering order = ordering_of(term);
    for (int side = 0; order != NO_ORDER && side < 2; side++) {
        const expr *own = term->args[side], *other = term->args[!side];
        if ((term_column(own) == at || is_open_end(own, at)) && other->type.id == TYPE_TIMESTAMPTZ)
            return (comparison){side ? GREATER - order : order, other, own->kind == EXPR_COALESCE};
    }
    return (comparison){.order = NO_ORDER};
}

/* Also understands `column IS NULL OR column > other`. */
static comparison compare_column(const expr *term, int at)
{
    for (int side = 0; term->kind == EXPR_OR && term->arg_count == 2 && side < 2; side++) {
        const expr *test = term->args[side];
        comparison found = compare_plainly(term->args[!side], at);
        found.takes_open = true;
        if (is_call(test, "is null") && term_column(test->args[0]) == at &&
            (found.order == AT_LEAST || found.order == GREATER) &&
            found.other->kind == EXPR_CONSTANT)
            return found;
    }
    return compare_plainly(term, at);
}

bool bounds_is_fixed(const expr *item)
{
    for (uint32_t i = 0; i < item->arg_count; i++)
        if (!bounds_is_fixed(item->args[i]))
            return false;
    return item->kind != EXPR_COLUMN && item->kind != EXPR_SLOT;
}

bool bounds_evaluate(planner *self, const expr *item, value *out, error *err)
{
    if (self->given.late && expr_is_volatile(item))
        self->given.late->shape_the_plan = true;
    evaluation context = {.memory = self->memory, .now_us = self->given.now_us};
    const column result = expr_evaluate(item, batch_new(&(schema){0}, 1, self->memory), &context);
    if (context.failures.count) {
        *err = *context.failures.items[0].cause;
        return false;
    }
    *out = column_get(&result, 0);
    return true;
}

static bool is_known(planner *self, const expr *item, value *out)
{
    return bounds_is_fixed(item) && (self->given.now_us || !expr_is_volatile(item)) &&
           bounds_evaluate(self, item, out, &(error){0}) && !out->is_null;
}

/* Narrows `within` by a term on the period whose start is column `at`. Every version that passes
 * the term starts before `within` ends, and ends after it starts. Returns whether the term says no
 * more than that. */
static bool narrow_period(planner *self, const expr *term, int at, period *within)
{
    for (int is_end = 0; is_end < 2; is_end++) {
        const comparison found = compare_column(term, at + is_end);
        value time;
        if (found.order == NO_ORDER || !is_known(self, found.other, &time))
            continue;
        const int64_t time_us = time.as_int;
        if (found.order <= EQUAL) {
            const bool takes_it = !is_end && found.order != LESS && time_us != TIME_MAX;
            within->to_us = MIN(within->to_us, time_us + takes_it);
        }
        if (found.order >= EQUAL) {
            const bool takes_it = is_end && found.order != GREATER && time_us != TIME_MIN;
            within->from_us = MAX(within->from_us, time_us - takes_it);
        }
        return is_end ? found.order > EQUAL && found.takes_open : found.order < EQUAL;
    }
    return false;
}

/* What reaches over a backward period holds its start. */
static period forwards(period within)
{
    return period_is_empty(within) ? period_at(within.from_us) : within;
}

static expr_list narrow_valid(planner *self, plan_input *input, expr_list terms)
{
    const int at = schema_find_id(&input->schema, COLUMN_ID_VALID_FROM);
    period within = input->versions.valid;
    expr_list rest = {0};
    VECTOR_EACH (term, terms)
        if (!narrow_period(self, *term, at, &within))
            ARENA_PUSH(self->memory, rest, *term);
    input->versions.valid = forwards(within);
    input->versions.at_instant |= !period_is_empty(within) && within.from_us + 1 == within.to_us;
    return period_is_empty(within) ? terms : rest;
}

/* The bounds also say what was asked, which is refused if it is not yet past or no longer kept. A
 * filter must not bring that about. */
static void narrow_system(planner *self, plan_input *input, expr_list terms)
{
    const int at = schema_find_id(&input->schema, COLUMN_ID_SYSTEM_FROM);
    period within = input->versions.system;
    VECTOR_EACH (term, terms)
        narrow_period(self, *term, at, &within);
    if (period_is_empty(within) || input->relation->options.history_retention_us ||
        within.from_us >= self->given.now_us)
        return;
    input->versions.system.from_us = within.from_us;
    if (within.to_us < self->given.now_us)
        input->versions.system.to_us = within.to_us;
}

static bool find_equated(planner *self, expr_list terms, int at, value *out)
{
    VECTOR_EACH (term, terms)
        for (int side = 0; term_is_key_equality(*term) && side < 2; side++)
            if (term_column((*term)->args[side]) == at && is_known(self, (*term)->args[!side], out))
                return true;
    return false;
}

static const column *find_key(planner *self, const plan_input *input, expr_list terms)
{
    const uint32_t count = input->relation->key.count - 1;
    column *key = ARENA_ARRAY(self->memory, column, count);
    for (uint32_t i = 0; i < count; i++) {
        const int at = schema_find_id(&input->schema, input->relation->key.ids[i]);
        value part;
        if (!find_equated(self, terms, at, &part))
            return NULL;
        key[i] = column_repeat(input->schema.fields[at].type.id, &part, 1, self->memory);
    }
    return count ? key : NULL;
}

expr_list bounds_narrow(planner *self, const plan_node *scan, expr_list terms)
{
    plan_input *input = &self->sources.items[scan->scan.input].input;
    if (self->mode != RUN_ONCE)
        return terms;
    input->versions.key = find_key(self, input, terms);
    if (!input->versions.is_latest)
        narrow_system(self, input, terms);
    return narrow_valid(self, input, terms);
}

valid_at bounds_find_instant(const relation *timeline, uint32_t left_width, expr_list terms)
{
    const int at = (int)left_width + schema_find_id(&timeline->schema, COLUMN_ID_VALID_FROM);
    VECTOR_EACH (starts, terms) {
        const comparison start = compare_column(*starts, at);
        if (start.order != AT_MOST || term_reads(start.other, left_width, UINT32_MAX))
            continue;
        VECTOR_EACH (ends, terms) {
            const comparison end = compare_column(*ends, at + 1);
            if (end.order == GREATER && end.takes_open && expr_equal(start.other, end.other))
                return (valid_at){start.other, *starts, *ends};
        }
    }
    return (valid_at){0};
}

bool bounds_can_probe(const planner *self, const plan_input *input)
{
    const period system = input->versions.system;
    if (!input->versions.is_latest && system.from_us + 1 != system.to_us)
        return false;
    if (self->mode != RUN_ONCE)
        return true;
    /* A finite plan runs where its target is, or else with the first history that it probes. */
    const char *owner = input->relation->partition;
    VECTOR_EACH (each, self->sources) {
        const relation *other = each->input.relation;
        if (!other->partition || (other->timeline_of && strcmp(other->partition, owner) != 0))
            return false;
    }
    return !self->target || strcmp(self->target->partition, owner) == 0;
}

static void format_time(const char *before, int64_t time_us, buffer *out)
{
    buffer_printf(out, "%s'", before);
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = time_us}, out);
    buffer_append_char(out, '\'');
}

static void format_period(const char *axis, period within, buffer *out)
{
    buffer_printf(out, " for %s", axis);
    if (within.from_us == TIME_MIN && within.to_us == TIME_MAX) {
        buffer_append_string(out, " all");
    } else if (within.from_us + 1 == within.to_us) {
        format_time(" as of ", within.to_us == TIME_MAX ? TIME_MAX : within.from_us, out);
    } else {
        format_time(" from ", within.from_us, out);
        format_time(" to ", within.to_us, out);
    }
}

void bounds_format(const plan_input *input, buffer *out)
{
    const version_bounds *bounds = &input->versions;
    if (!bounds->is_latest)
        format_period("system time", bounds->system, out);
    if (input->mode != INPUT_LOOKUP)
        format_period("valid time", bounds->valid, out);
    buffer_append_string(out, bounds->key ? " by key" : "");
}
