#include "sql/plan/periods/join_ranges.h"

#include "sql/plan/lookups.h"
#include "sql/plan/terms.h"
#include "sql/plan/time_gaps.h"

/* A condition may be very long, and each pair of these is rated. */
#define MAX_CANDIDATES 32

typedef struct {
    planner *owner;
    uint32_t left_width;
    join_range_list found;
} range_search;

/* The side whose columns alone it reads, or -1. */
static int side_of(const range_search *self, const expr *item)
{
    const bool left = term_reads(item, 0, self->left_width);
    const bool right = term_reads(item, self->left_width, UINT32_MAX);
    return left == right ? -1 : right;
}

static bool offer(range_search *self, const expr *low, const expr *high, bool strict)
{
    if (!low || !high || self->found.count == MAX_CANDIDATES)
        return false;
    const int lower = side_of(self, low);
    if (lower < 0 || side_of(self, high) != !lower)
        return false;
    const expr *right = term_shift(self->owner, lower ? low : high, -(int64_t)self->left_width);
    ARENA_PUSH(self->owner->memory, self->found,
               (join_range){{lower ? high : low, right}, (uint32_t)lower, strict, false});
    return true;
}

static const expr *call_of(range_search *self, const char *name, const expr *first,
                           const expr *second)
{
    const expr *args[] = {first, second};
    return expr_call(name, args, COUNT_OF(args), self->owner->memory, &(error){0});
}

static const expr *moved_by(range_search *self, const expr *time, int64_t micros)
{
    const value length = {.as_interval = {.micros = micros}};
    return call_of(self, "+", time,
                   expr_constant(TYPE(TYPE_INTERVAL), length, self->owner->memory));
}

/* For a term such as `b.ts - a.ts < INTERVAL '1 hour'`. */
static void offer_gap(range_search *self, const expr *term)
{
    time_comparison found;
    if (!term_compares_times(self->owner, term, &found))
        return;
    const expr *from = term_find_column(term, found.from), *to = term_find_column(term, found.to);
    if (found.gap.least_us != TIME_MIN)
        offer(self, moved_by(self, from, found.gap.least_us), to, false);
    if (found.gap.most_us != TIME_MAX)
        offer(self, to, moved_by(self, from, found.gap.most_us), false);
}

static bool offer_comparison(range_search *self, const expr *term)
{
    const char *name = term->kind == EXPR_CALL ? expr_call_name(term) : "";
    const bool less = strcmp(name, "<") == 0 || strcmp(name, "<=") == 0;
    const bool greater = strcmp(name, ">") == 0 || strcmp(name, ">=") == 0;
    return (less || greater) && offer(self, term->args[greater], term->args[less], name[1] != '=');
}

static bool is_null_test(const expr *term)
{
    return term->kind == EXPR_CALL && strcmp(expr_call_name(term), "is null") == 0;
}

/* Whether the operand is NULL whenever `tested` is. */
static bool is_operand(const expr *operand, const expr *tested)
{
    while (!expr_equal(operand, tested) && operand->kind == EXPR_CALL &&
           strcmp(expr_call_name(operand), "cast") == 0)
        operand = operand->args[0];
    return expr_equal(operand, tested);
}

/* For open ends that are written out: `a.e IS NULL OR b.s < a.e`. */
static void offer_unless_null(range_search *self, const expr *either)
{
    const expr *comparison = NULL;
    for (uint32_t i = 0; i < either->arg_count; i++)
        if (!is_null_test(either->args[i]))
            comparison = either->args[i];
    if (!comparison || !offer_comparison(self, comparison))
        return;
    self->found.items[self->found.count - 1].null_is_open = true;
    for (uint32_t i = 0; i < either->arg_count; i++) {
        const expr *test = either->args[i];
        if (test != comparison &&
            !(is_null_test(test) && (is_operand(comparison->args[0], test->args[0]) ||
                                     is_operand(comparison->args[1], test->args[0])))) {
            self->found.count--;
            return;
        }
    }
}

static void offer_term(range_search *self, const expr *term)
{
    if (term->kind == EXPR_OR)
        offer_unless_null(self, term);
    if (term->kind != EXPR_CALL)
        return;
    const expr *const *args = term->args;
    if (strcmp(expr_call_name(term), "overlaps") == 0) {
        for (int first = 0; first <= 2; first += 2)
            offer(self, call_of(self, "least", args[first], args[first + 1]),
                  call_of(self, "greatest", args[2 - first], args[3 - first]), false);
    } else if (!offer_comparison(self, term)) {
        offer_gap(self, term);
    }
}

static bool is_of_times(const join_range *range)
{
    const type_id type = range->sides[0]->type.id;
    return type == TYPE_DATE || type_is_timestamp(type);
}

/* The two halves of a band or a period predicate point opposite ways, have one type, and are
 * usually written together. Times narrow a join down better than most. */
static int rate_pair(const join_range *a, const join_range *b)
{
    const bool opposed = a->lower != b->lower, alike = a->sides[0]->type.id == b->sides[0]->type.id;
    return 8 * opposed + 4 * (alike && is_of_times(a)) + 2 * alike + (b == a + 1);
}

static join_range_list join_ranges_of(planner *self, expr_list terms, uint32_t left_width)
{
    range_search search = {.owner = self, .left_width = left_width};
    VECTOR_EACH (term, terms)
        offer_term(&search, *term);
    const join_range *first = NULL, *second = NULL;
    VECTOR_EACH (a, search.found)
        for (const join_range *b = a + 1; b < search.found.items + search.found.count; b++)
            if (!first || rate_pair(a, b) > rate_pair(first, second)) {
                first = a;
                second = b;
            }
    if (!first)
        return search.found;
    join_range_list chosen = {0};
    ARENA_PUSH(self->memory, chosen, *first);
    ARENA_PUSH(self->memory, chosen, *second);
    return chosen;
}

static bool is_one_row(const planner *self, const plan_node *node)
{
    if (node->kind == PLAN_VALUES)
        return node->values.rows <= 1;
    if (node->kind != PLAN_LOOKUP)
        return (node->kind == PLAN_PROJECT || node->kind == PLAN_FILTER) &&
               is_one_row(self, node->input);
    const relation *table = self->sources.items[node->lookup.input].input.relation;
    return !table->is_bag && column_list_equal(node->lookup.index, table->key) &&
           is_one_row(self, node->input);
}

bool join_prefers_index(planner *self, const plan_node *left, const plan_node *table,
                        expr_list terms)
{
    const lookup_quality quality = lookup_rate(self, left->schema.count, table, terms);
    if (quality != LOOKUP_INDEX)
        return quality == LOOKUP_KEY;
    const join_range_list ranges = join_ranges_of(self, terms, left->schema.count);
    const bool narrows = ranges.count > 1 || (ranges.count == 1 && is_of_times(ranges.items));
    return !narrows || is_one_row(self, left);
}

void choose_join_ranges(planner *self, plan_node *node)
{
    for (; node; node = node->input) {
        choose_join_ranges(self, node->right);
        if (node->kind == PLAN_JOIN)
            node->join.ranges = join_ranges_of(self, terms_of(self, node->join.condition),
                                               node->input->schema.count);
    }
}
