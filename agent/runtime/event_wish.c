/* Reads, from the filter above a scan, which events a query can want. */
#include "agent/runtime/event_index.h"

#include "sql/plan/passes.h"
#include "sql/plan/terms.h"

typedef struct {
    const plan_input *input;
    uint32_t time_id;
    bool is_continuous;
    evaluation context;
    event_wish wish;
} wishing;

static const expr *condition_on(const plan_node *node, uint32_t input)
{
    if (!node)
        return NULL;
    if (node->kind == PLAN_FILTER && node->input->kind == PLAN_SCAN)
        return node->input->scan.input == input ? node->filter.condition : NULL;
    const expr *found = condition_on(node->input, input);
    return found ? found : condition_on(node->right, input);
}

static bool reads_nothing(const expr *item)
{
    for (uint32_t at = 0; at < item->arg_count; at++)
        if (!reads_nothing(item->args[at]))
            return false;
    return item->kind != EXPR_COLUMN && item->kind != EXPR_SLOT;
}

static bool is_timestamp(type_id type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

/* In UTC, a cast between the two timestamps changes no value either. */
static int column_of(const expr *item)
{
    if (item->kind == EXPR_CALL && strcmp(expr_call_name(item), "cast") == 0 &&
        is_timestamp(item->type.id) && is_timestamp(item->args[0]->type.id))
        item = item->args[0];
    return term_column(item);
}

/* For `subject symbol other`, or with the sides the other way round if `is_flipped`. */
static void note_comparison(wishing *self, const expr *term, bool is_flipped)
{
    const expr *subject = term->args[is_flipped], *other = term->args[!is_flipped];
    const char *symbol = expr_call_name(term);
    const int at = column_of(subject);
    const bool is_equality = strcmp(symbol, "=") == 0;
    const bool is_less = strcmp(symbol, "<") == 0 || strcmp(symbol, "<=") == 0;
    const bool is_greater = strcmp(symbol, ">") == 0 || strcmp(symbol, ">=") == 0;
    if (at < 0 || !(is_equality || is_less || is_greater) || !reads_nothing(other) ||
        (self->is_continuous && expr_is_volatile(other)))
        return;
    const column bound =
        expr_evaluate(other, &(batch){.schema = &(schema){0}, .rows = 1}, &self->context);
    if (self->context.failures.count > 0 || column_is_null(&bound, 0))
        return;

    event_wish *wish = &self->wish;
    const field *compared = &self->input->schema.fields[at];
    if (compared->id == self->time_id && is_timestamp(bound.type)) {
        if (is_equality || is_greater != is_flipped)
            wish->earliest_us = MAX(wish->earliest_us, bound.ints[0]);
        if (is_equality || is_less != is_flipped)
            wish->latest_us = MIN(wish->latest_us, bound.ints[0]);
    }
    if (term_is_key_equality(term) && schema_find_id(&wish->equal_fields, compared->id) < 0) {
        wish->equal_values[wish->equal_fields.count] = bound;
        wish->equal_fields.fields[wish->equal_fields.count++] = *compared;
    }
}

static void note_terms(wishing *self, const expr *term)
{
    for (uint32_t at = 0; term->kind == EXPR_AND && at < term->arg_count; at++)
        note_terms(self, term->args[at]);
    if (term->kind == EXPR_CALL && term->arg_count == 2) {
        note_comparison(self, term, false);
        note_comparison(self, term, true);
    }
}

event_wish event_wish_of(const plan *source, uint32_t input, int64_t now_us, arena *memory)
{
    const plan_input *wanted = &source->inputs.items[input];
    const int time = event_time_column(wanted->relation);
    wishing self = {.input = wanted,
                    .time_id = time < 0 ? 0 : wanted->relation->schema.fields[time].id,
                    .is_continuous = source->continuous,
                    .context = {.memory = memory, .now_us = now_us},
                    .wish = {TIME_MIN,
                             TIME_MAX,
                             {ARENA_ARRAY(memory, field, wanted->schema.count), 0},
                             ARENA_ARRAY(memory, column, wanted->schema.count)}};
    const expr *condition = condition_on(source->root, input);
    if (condition)
        note_terms(&self, condition);
    return self.wish;
}
