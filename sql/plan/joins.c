/* Orders joins and chooses how each is done. There are no statistics, so that a view's plan never
 * changes: the choice goes by keys and indexes, and then by the order written. */
#include "sql/plan/lookups.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/periods/join_ranges.h"
#include "sql/plan/special/recursion.h"
#include "sql/plan/stream_joins.h"
#include "sql/plan/terms.h"

typedef uint64_t item_set;

typedef struct {
    plan_node *node;
    uint32_t first; /* its first column in the group's row */
    int position;
} join_item;

typedef struct {
    const expr *condition; /* over the group's row */
    item_set reads;
    bool applied;
} join_term;

/* Inner joins next to each other, which may be done in any order. Their row has the columns of all
 * the items, as written. */
typedef struct {
    VECTOR(join_item) items;
    VECTOR(join_term) terms;
    uint32_t width;
} join_group;

int join_left_argument(const expr *term, uint32_t left_width)
{
    if (!term_is_key_equality(term))
        return -1;
    for (int side = 0; side < 2; side++) {
        const expr *left = term->args[side], *right = term->args[!side];
        if (term_reads(left, 0, left_width) && !term_reads(left, left_width, UINT32_MAX) &&
            term_reads(right, left_width, UINT32_MAX) && !term_reads(right, 0, left_width))
            return side;
    }
    return -1;
}

static plan_node *hash_join(planner *self, join_kind kind, plan_node *left, plan_node *right,
                            expr_list terms)
{
    uint32_t width = left->schema.count;
    plan_node shape = {
        .kind = PLAN_JOIN, .input = left, .retracts = self->mode != RUN_ONCE, .join.kind = kind};
    expr_list of_right = {0}, rest = {0};
    VECTOR_EACH (each, terms) {
        const expr *term = *each;
        int side = join_left_argument(term, width);
        if (side >= 0) {
            ARENA_PUSH(self->memory, shape.join.left_keys, term->args[side]);
            ARENA_PUSH(self->memory, shape.join.right_keys,
                       term_shift(self, term->args[!side], -(int64_t)width));
        } else if (!term_reads(term, 0, width) && kind != JOIN_FULL) {
            ARENA_PUSH(self->memory, of_right, term_shift(self, term, -(int64_t)width));
        } else {
            ARENA_PUSH(self->memory, rest, term);
        }
    }
    shape.join.condition = terms_join(self, rest);
    shape.right = push_filters(self, right, of_right);
    return shape.right ? node_make(self, shape) : NULL;
}

/* `left` is planned, and `right` is not yet. */
static plan_node *join_pair(planner *self, join_kind kind, plan_node *left, plan_node *right,
                            expr_list terms, int position)
{
    bool looks_up = !join_follows_both(self, left, right);
    if (looks_up && (kind == JOIN_FULL || (kind == JOIN_LEFT && !node_is_stream(self, left))))
        return refuse(self, position, SQLSTATE_UNSUPPORTED,
                      "an outer join cannot keep the rows that no event matches, as a stream "
                      "never ends; write the stream first, and LEFT JOIN the CTable to it");
    bool is_indexed =
        self->mode == RUN_ONCE && kind != JOIN_FULL && join_prefers_index(self, left, right, terms);
    plan_node *lookup = looks_up || is_indexed ? lookup_join(self, kind, left, right, terms) : NULL;
    if (lookup)
        return lookup;
    if (looks_up && lookup_is_of_history(self, right))
        return refuse(self, position, SQLSTATE_UNSUPPORTED,
                      "a stream joins one version of a history at a time; give FOR VALID_TIME AS "
                      "OF a time, and equate every column of the primary key");
    if (looks_up)
        return refuse(self, position, SQLSTATE_UNSUPPORTED,
                      "a stream can only be joined to a CTable of your own, or to a subquery that "
                      "just filters one, or to another stream; put these rows in a CTable, and "
                      "join the stream to that");
    return hash_join(self, kind, left, right, terms);
}

static plan_node *plan_outer_join(planner *self, plan_node *join, expr_list terms)
{
    expr_list of_left = {0}, above = {0};
    VECTOR_EACH (term, terms) {
        if (join->join.kind == JOIN_FULL ||
            term_reads(*term, join->input->schema.count, UINT32_MAX))
            ARENA_PUSH(self->memory, above, *term);
        else
            ARENA_PUSH(self->memory, of_left, *term);
    }
    plan_node *node = push_filters(self, join->input, of_left);
    if (node)
        node = join_pair(self, join->join.kind, node, join->right,
                         terms_of(self, join->join.condition), join->position);
    return node ? node_filter(self, node, above) : NULL;
}

static void add_terms(planner *self, join_group *group, expr_list terms)
{
    VECTOR_EACH (term, terms) {
        join_term made = {.condition = *term};
        for (size_t i = 0; i < group->items.count; i++) {
            const join_item *item = &group->items.items[i];
            if (term_reads(*term, item->first, item->first + item->node->schema.count))
                made.reads |= (item_set)1 << i;
        }
        ARENA_PUSH(self->memory, group->terms, made);
    }
}

static void collect(planner *self, join_group *group, plan_node *node, int position)
{
    uint32_t first = group->width;
    if (node->kind == PLAN_JOIN && node->join.kind == JOIN_INNER) {
        collect(self, group, node->input, node->position);
        collect(self, group, node->right, node->position);
        add_terms(self, group, terms_of(self, term_shift(self, node->join.condition, first)));
        return;
    }
    ASSERT(group->items.count < MAX_FROM_ITEMS);
    ARENA_PUSH(self->memory, group->items, (join_item){node, first, position});
    group->width += node->schema.count;
}

static bool is_due(const join_term *term, item_set joined)
{
    return !term->applied && (term->reads & ~joined) == 0;
}

/* How well an item can be reached from those in `joined`: higher is better. */
static int rate(planner *self, const join_group *group, item_set joined, size_t at)
{
    enum { UNRELATED, RELATED, EQUATED, INDEXED, KEYED };
    const join_item *item = &group->items.items[at];
    item_set own = (item_set)1 << at;

    /* The whole group's row stands for the left side, and the item's columns move past it. */
    const expr **moved = arena_zeroed(self->memory, group->width * sizeof *moved);
    expr_list columns = terms_columns(self, &item->node->schema, group->width), terms = {0};
    for (size_t i = 0; i < columns.count; i++)
        moved[item->first + i] = columns.items[i];
    int rating = UNRELATED;
    VECTOR_EACH (term, group->terms) {
        if (!is_due(term, joined | own) || !(term->reads & own))
            continue;
        const expr *condition = term_replace(self, term->condition, moved);
        ARENA_PUSH(self->memory, terms, condition);
        if (term->reads != own)
            rating =
                MAX(rating, join_left_argument(condition, group->width) >= 0 ? EQUATED : RELATED);
    }
    lookup_quality quality = lookup_rate(self, group->width, item->node, terms);
    if (quality == LOOKUP_KEY)
        return KEYED;
    return quality == LOOKUP_INDEX && (rating == EQUATED || !joined) ? INDEXED : rating;
}

static size_t choose_next(planner *self, const join_group *group, item_set joined, int *rating)
{
    size_t best = 0;
    *rating = -1;
    for (size_t i = 0; i < group->items.count; i++) {
        int own = joined >> i & 1 ? -1 : rate(self, group, joined, i);
        if (own > *rating) {
            *rating = own;
            best = i;
        }
    }
    return best;
}

/* A stream drives its joins, as do a recursion's rows. A finite join starts from an item that
 * constants narrow down, or else from the one that is hardest to reach from the others. */
static size_t choose_first(planner *self, const join_group *group)
{
    for (size_t i = 0; i < group->items.count; i++)
        if (node_is_stream(self, group->items.items[i].node) ||
            recursion_feeds(group->items.items[i].node))
            return i;
    if (self->mode != RUN_ONCE)
        return 0;
    int rating;
    size_t first = choose_next(self, group, 0, &rating);
    if (rating > 0)
        return first;
    rating = INT32_MAX;
    for (size_t i = 0; i < group->items.count; i++) {
        int own = rate(self, group, ~((item_set)1 << i), i);
        if (own < rating) {
            rating = own;
            first = i;
        }
    }
    return first;
}

static plan_node *plan_group(planner *self, join_group *group)
{
    /* Where each column of the group's row lies in what is joined so far. */
    expr_list placed = {arena_zeroed(self->memory, group->width * sizeof(const expr *)),
                        group->width, group->width};
    plan_node *node = NULL;
    item_set joined = 0;
    for (size_t step = 0; step < group->items.count; step++) {
        int rating;
        size_t at = node ? choose_next(self, group, joined, &rating) : choose_first(self, group);
        const join_item *item = &group->items.items[at];
        joined |= (item_set)1 << at;
        expr_list columns = terms_columns(self, &item->node->schema, node ? node->schema.count : 0);
        for (size_t i = 0; i < columns.count; i++)
            placed.items[item->first + i] = columns.items[i];
        expr_list terms = {0};
        VECTOR_EACH (term, group->terms) {
            if (!is_due(term, joined))
                continue;
            term->applied = true;
            ARENA_PUSH(self->memory, terms, term_replace(self, term->condition, placed.items));
        }
        node = node ? join_pair(self, JOIN_INNER, node, item->node, terms, item->position)
                    : push_filters(self, item->node, terms);
        if (!node)
            return NULL;
    }
    return node_project(self, node, placed);
}

plan_node *plan_joins(planner *self, plan_node *join, expr_list terms)
{
    if (join->join.kind != JOIN_INNER)
        return plan_outer_join(self, join, terms);
    join_group group = {0};
    collect(self, &group, join, join->position);
    add_terms(self, &group, terms);
    return plan_group(self, &group);
}
