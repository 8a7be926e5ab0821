/* Turns a summary that reads outer values into one that is grouped by them, and joins it.
 *
 * Each node is lifted: it keeps its columns, and gains tags after them that say which outer values
 * a row is for. Where those are only equated with the subquery's own expressions, these are the
 * tags. Otherwise the rows are joined to the domain, the distinct outer values, as in Neumann and
 * Kemper, "Unnesting Arbitrary Queries". */
#include "base/value_text.h"
#include "sql/plan/nodes.h"
#include "sql/plan/passes.h"
#include "sql/plan/special/over.h"
#include "sql/plan/special/recursion.h"
#include "sql/plan/subqueries/summary.h"
#include "sql/plan/terms.h"

typedef struct {
    const summary_use *use;
    bool by_domain;
    expr_list keys;   /* for each tag, its value over the outer row */
    expr_list terms;  /* over the outer row alone */
    expr_list domain; /* for each tag, its value over the domain's rows */
    uint32_t *tag_of; /* for each argument */
} lifting;

static plan_node *lift(planner *self, lifting *work, plan_node *node);

static bool reads_columns(const expr *item)
{
    return term_reads(item, 0, UINT32_MAX);
}

/* Which argument of an equality reads only outer values, while the other reads none; or -1. */
static int outer_side(const expr *term)
{
    for (int side = 0; side < 2 && term_is_key_equality(term); side++)
        if (!reads_columns(term->args[side]) && !reads_outer(term->args[!side]))
            return side;
    return -1;
}

static bool is_union(const plan_node *node)
{
    return node->kind == PLAN_SPECIAL && node->special.overlays;
}

static bool is_recursion(const plan_node *node)
{
    return node->kind == PLAN_SPECIAL &&
           (node->special.kind == &recursion_kind || node->special.kind == &working_rows_kind);
}

/* The rows of a recursion that is lifted come back to its step with their tags. */
static bool needs_tags(planner *self, plan_node *node)
{
    return tree_reads_outer(self, node) || recursion_feeds(node);
}

static bool only_equates(planner *self, plan_node *node)
{
    if (!tree_reads_outer(self, node))
        return true;
    if (node->kind == PLAN_FILTER) {
        expr_list terms = terms_of(self, node->filter.condition);
        VECTOR_EACH (term, terms)
            if (reads_outer(*term) && reads_columns(*term) && outer_side(*term) < 0)
                return false;
        return only_equates(self, node->input);
    }
    if ((node->kind == PLAN_AGGREGATE && node->aggregate.keys.count == 0) || is_union(node) ||
        is_recursion(node))
        return false;
    return !node_reads_outer(self, node) && !tree_reads_outer(self, node->right) &&
           only_equates(self, node->input);
}

static expr_list columns_between(planner *self, const plan_node *node, size_t first, size_t end)
{
    expr_list all = node_columns(self, node), part = {0};
    for (size_t i = first; i < end; i++)
        ARENA_PUSH(self->memory, part, all.items[i]);
    return part;
}

static expr_list tags_of(planner *self, const lifting *work, const plan_node *lifted)
{
    return columns_between(self, lifted, lifted->schema.count - work->keys.count,
                           lifted->schema.count);
}

/* Moves the tags, which start at `first`, to the end. */
static plan_node *tags_last(planner *self, const lifting *work, plan_node *node, size_t first)
{
    size_t end = first + work->keys.count;
    expr_list columns = columns_between(self, node, 0, first);
    terms_append(self, &columns, columns_between(self, node, end, node->schema.count));
    terms_append(self, &columns, columns_between(self, node, first, end));
    return node_project(self, node, columns);
}

/* Lets the node's expressions read tags in place of outer values. */
static void read_tags(planner *self, const lifting *work, plan_node *node,
                      const expr *const *columns, expr_list tags)
{
    if (!work->by_domain)
        tags.count = 0;
    expr_list outer = {0};
    for (size_t i = 0; tags.count && i < work->use->arguments.count; i++)
        ARENA_PUSH(self->memory, outer, tags.items[work->tag_of[i]]);
    expr_places places = node_expressions(self, node);
    VECTOR_EACH (place, places)
        **place = rebased(self, **place, columns, outer.items);
}

/* Two keys for each value, which are never NULL, so that NULL joins to NULL. */
static expr_list null_safe(planner *self, expr_list values)
{
    expr_list keys = {0};
    VECTOR_EACH (item, values) {
        value filler;
        memset(&filler, 0, sizeof filler);
        if ((*item)->type.id == TYPE_JSONB)
            value_parse((*item)->type, slice_of("0"), self->memory, &filler, self->err);
        const expr *choices[] = {*item, expr_constant((*item)->type, filler, self->memory)};
        ARENA_PUSH(self->memory, keys, make_test(self, "is null", *item));
        ARENA_PUSH(self->memory, keys,
                   expr_special(EXPR_COALESCE, choices, 2, self->memory, self->err));
    }
    return keys;
}

static void equate(planner *self, expr_list *terms, expr_list left, expr_list right)
{
    ASSERT(left.count <= right.count);
    for (size_t i = 0; i < left.count; i++) {
        const expr *pair[] = {left.items[i], right.items[i]};
        const expr *term = expr_call("=", pair, 2, self->memory, self->err);
        ASSERT(term);
        ARENA_PUSH(self->memory, *terms, term);
    }
}

static plan_node *domain_rows(planner *self, const lifting *work)
{
    plan_node *rows = tree_copy(self, work->use->domain, true, work->use->position);
    plan_node shape = {.kind = PLAN_AGGREGATE, .input = rows, .position = work->use->position};
    terms_append(self, &shape.aggregate.keys, work->domain);
    return rows ? node_make(self, shape) : NULL;
}

static plan_node *lift_equalities(planner *self, lifting *work, plan_node *filter)
{
    expr_list terms = terms_of(self, filter->filter.condition), own = {0};
    expr_list columns = node_columns(self, filter->input);
    const expr *const *arguments = work->use->arguments.items;
    VECTOR_EACH (each, terms) {
        const expr *term = *each;
        if (!reads_outer(term)) {
            ARENA_PUSH(self->memory, own, term);
        } else if (!reads_columns(term)) {
            ARENA_PUSH(self->memory, work->terms, rebased(self, term, NULL, arguments));
        } else {
            int side = outer_side(term);
            ASSERT(side >= 0);
            ARENA_PUSH(self->memory, work->keys, rebased(self, term->args[side], NULL, arguments));
            ARENA_PUSH(self->memory, columns, term->args[!side]);
        }
    }
    return node_project(self, node_filter(self, filter->input, own), columns);
}

/* Groups a summary of lifted rows by its tags, and joins it to rows that have `keys` for them. */
static plan_node *join_groups(planner *self, const lifting *work, join_kind kind, plan_node *left,
                              expr_list keys, plan_node *summary)
{
    expr_list tags = tags_of(self, work, summary->input), terms = {0};
    read_tags(self, work, summary, NULL, tags);
    summary->aggregate.keys = work->by_domain ? null_safe(self, tags) : tags;
    node_derive(self, summary, 0);
    uint32_t width = left->schema.count;
    equate(self, &terms, work->by_domain ? null_safe(self, keys) : keys,
           terms_columns(self, &summary->schema, width));
    terms_append(self, &terms, work->terms);
    plan_node *join = make_join(self, kind, left, summary, terms, work->use->position);
    expr_list columns = node_columns(self, left);
    terms_append(
        self, &columns,
        columns_between(self, join, width + summary->aggregate.keys.count, join->schema.count));
    return node_project(self, join, columns);
}

/* It has a row even for the outer values that have none. */
static plan_node *lift_total(planner *self, const lifting *work, plan_node *total)
{
    plan_node *domain = domain_rows(self, work);
    if (!domain)
        return NULL;
    expr_list tags = node_columns(self, domain);
    plan_node *joined = join_groups(self, work, JOIN_LEFT, domain, tags, total);
    expr_list columns = columns_between(self, joined, tags.count, joined->schema.count);
    for (size_t i = 0; i < columns.count; i++)
        columns.items[i] = make_default(self, &total->aggregate.calls.items[i], columns.items[i]);
    terms_append(self, &columns, tags);
    return node_project(self, joined, columns);
}

static plan_node *lift_join(planner *self, lifting *work, plan_node *join)
{
    uint32_t left_width = join->input->schema.count, right_width = join->right->schema.count;
    bool tags_right = needs_tags(self, join->right);
    bool tags_left = !tags_right || join->join.kind != JOIN_INNER || needs_tags(self, join->input);
    plan_node *left = tags_left ? lift(self, work, join->input) : join->input;
    plan_node *right = left && tags_right ? lift(self, work, join->right) : join->right;
    if (!left || !right)
        return NULL;
    plan_node *lifted =
        make_join(self, join->join.kind, left, right, (expr_list){0}, join->position);
    uint32_t middle = left->schema.count;
    expr_list columns = columns_between(self, lifted, 0, left_width);
    terms_append(self, &columns, columns_between(self, lifted, middle, middle + right_width));
    expr_list tags = tags_of(self, work, tags_left ? left : lifted);
    read_tags(self, work, join, columns.items, tags);
    expr_list terms = terms_of(self, join->join.condition);
    if (tags_left && tags_right)
        equate(self, &terms, null_safe(self, tags), null_safe(self, tags_of(self, work, lifted)));
    lifted->join.condition = terms_join(self, terms);
    terms_append(self, &columns, tags);
    return node_project(self, lifted, columns);
}

static plan_node *lift_union(planner *self, lifting *work, plan_node *node)
{
    node->input = lift(self, work, node->input);
    node->right = node->input ? lift(self, work, node->right) : NULL;
    return node->right ? node_make(self, *node) : NULL;
}

static plan_node *lift_recursion(planner *self, lifting *work, plan_node *node)
{
    schema tags = {ARENA_ARRAY(self->memory, field, work->domain.count), work->domain.count};
    for (uint32_t i = 0; i < tags.count; i++)
        tags.fields[i] = (field){.name = "outer", .type = work->domain.items[i]->type};
    node->special.added = schema_joined(&node->special.added, &tags, self->memory);
    if (!node->right)
        return node_make(self, *node);
    node->special.sides[0].operands = node->special.sides[1].operands = node->special.added.count;
    return lift_union(self, work, node);
}

static bool check_liftable(planner *self, const lifting *work, const plan_node *node)
{
    bool is_liftable = node->kind != PLAN_WINDOW && node->input;
    if (node->kind == PLAN_JOIN)
        is_liftable = node->join.kind == JOIN_INNER || node->join.kind == JOIN_LEFT;
    if (node->kind == PLAN_SPECIAL)
        is_liftable =
            node->input && !node->right &&
            (node->special.sides[0].passes_filters || node->special.kind == &over_special);
    return is_liftable ||
           refuse(self, work->use->position, SQLSTATE_UNSUPPORTED,
                  "a subquery cannot read the outer query beneath a FULL JOIN, windows or a "
                  "stream operator; move that condition above them");
}

/* Makes the tags the first keys of PARTITION BY. */
static void partition_by_tags(planner *self, plan_node *over, uint32_t count)
{
    expr_list given = over->input->project.columns, columns = {0};
    for (size_t i = given.count - count; i < given.count; i++)
        ARENA_PUSH(self->memory, columns, given.items[i]);
    terms_append(self, &columns, given);
    over->input = node_project(self, over->input->input, columns);
    over->special.sides[0].operands += count;
    over_settings *settings = over_settings_of(over);
    settings->partition_keys += count;
    VECTOR_EACH (key, settings->order)
        key->column += count;
    VECTOR_EACH (call, settings->calls) {
        call->argument += call->argument == OVER_NO_OPERAND ? 0 : count;
        call->fallback += call->fallback == OVER_NO_OPERAND ? 0 : count;
    }
}

/* The node's input is lifted, and has `tags` after the columns that it had. */
static plan_node *pass_tags(planner *self, lifting *work, plan_node *node, expr_list tags)
{
    size_t first = node->schema.count;
    read_tags(self, work, node, NULL, tags);
    if (node->kind == PLAN_PROJECT) {
        terms_append(self, &node->project.columns, tags);
    } else if (node->kind == PLAN_AGGREGATE) {
        first = node->aggregate.keys.count;
        terms_append(self, &node->aggregate.keys, tags);
    } else if (node->kind == PLAN_FIRST) {
        VECTOR_EACH (tag, tags)
            ARENA_PUSH(self->memory, node->first.key_columns, (*tag)->index);
    } else if (node->kind == PLAN_SPECIAL) {
        first -= node->special.added.count;
        if (node->special.kind == &over_special)
            partition_by_tags(self, node, tags.count);
    }
    node_derive(self, node, 0);
    return first + tags.count == node->schema.count ? node : tags_last(self, work, node, first);
}

/* The table's columns follow the input's in the row that a look-up's expressions read. */
static plan_node *lift_lookup(planner *self, lifting *work, plan_node *lookup, uint32_t width)
{
    const schema *table = &self->sources.items[lookup->lookup.input].input.schema;
    expr_list columns = columns_between(self, lookup->input, 0, width);
    terms_append(self, &columns, terms_columns(self, table, lookup->input->schema.count));
    read_tags(self, work, lookup, columns.items, tags_of(self, work, lookup->input));
    node_derive(self, lookup, 0);
    return tags_last(self, work, lookup, width);
}

static plan_node *lift(planner *self, lifting *work, plan_node *node)
{
    if (!needs_tags(self, node)) {
        if (!work->by_domain)
            return node;
        plan_node *domain = domain_rows(self, work);
        return domain
                   ? make_join(self, JOIN_INNER, node, domain, (expr_list){0}, work->use->position)
                   : NULL;
    }
    if (is_union(node))
        return lift_union(self, work, node);
    if (is_recursion(node))
        return lift_recursion(self, work, node);
    if (!check_liftable(self, work, node))
        return NULL;
    if (node->kind == PLAN_JOIN)
        return lift_join(self, work, node);
    uint32_t width = node->input->schema.count;
    node->input = lift(self, work, node->input);
    if (!node->input)
        return NULL;
    if (node->kind == PLAN_FILTER && !work->by_domain)
        return lift_equalities(self, work, node);
    if (node->kind == PLAN_LOOKUP)
        return lift_lookup(self, work, node, width);
    if (node->kind == PLAN_AGGREGATE && node->aggregate.keys.count == 0 &&
        !node->aggregate.windowed)
        return lift_total(self, work, node);
    return pass_tags(self, work, node, tags_of(self, work, node->input));
}

static void choose_tags(planner *self, lifting *work)
{
    const summary_use *use = work->use;
    bool *used = arena_zeroed(self->memory, use->arguments.count);
    tree_mark_outer(self, use->summary, used);
    work->tag_of = arena_zeroed(self->memory, use->arguments.count * sizeof *work->tag_of);
    for (size_t i = 0; i < use->arguments.count; i++) {
        if (!used[i])
            continue;
        const expr *argument = use->domain_arguments.items[i];
        uint32_t *tag = &work->tag_of[i];
        while (*tag < work->domain.count && !expr_equal(work->domain.items[*tag], argument))
            ++*tag;
        if (*tag == work->domain.count) {
            ARENA_PUSH(self->memory, work->domain, argument);
            ARENA_PUSH(self->memory, work->keys, use->arguments.items[i]);
        }
    }
}

plan_node *summary_join(planner *self, const summary_use *use)
{
    plan_node *summary = use->summary;
    lifting work = {.use = use};
    work.by_domain = node_reads_outer(self, summary) || !only_equates(self, summary->input);
    if (work.by_domain && tree_reads_events(self, summary))
        return refuse(self, use->position, SQLSTATE_UNSUPPORTED,
                      "a subquery of a stream can only be tied to the outer query by equalities in "
                      "its WHERE, as it does not keep the events");
    if (work.by_domain)
        choose_tags(self, &work);
    summary->input = lift(self, &work, summary->input);
    if (!summary->input)
        return NULL;
    return join_groups(self, &work, summary_join_kind(use), use->outer, work.keys, summary);
}

/* Whether all that is wanted is that no row meets a condition, which alone reads outer values. */
static bool asks_for_absence(planner *self, const summary_use *use)
{
    const plan_node *summary = use->summary, *filter = summary->input;
    const aggregate_call *call = summary->aggregate.calls.items;
    return use->wanted == WANT_NULL && summary->aggregate.calls.count == 1 &&
           call->kind == AGGREGATE_BOOL_OR && !call->filter &&
           expr_equal(call->argument, make_boolean(self, true)) && filter->kind == PLAN_FILTER &&
           !tree_reads_outer(self, filter->input);
}

/* The rows of a left join that have a match may come many times, as they are all dropped. */
static plan_node *join_for_absence(planner *self, const summary_use *use)
{
    const plan_node *filter = use->summary->input;
    expr_list marked = node_columns(self, filter->input);
    ARENA_PUSH(self->memory, marked, make_boolean(self, true));
    plan_node *rows = node_project(self, filter->input, marked);
    expr_list right = terms_columns(self, &rows->schema, use->outer->schema.count);
    const expr *on = rebased(self, filter->filter.condition, right.items, use->arguments.items);
    expr_list columns = node_columns(self, use->outer);
    ARENA_PUSH(self->memory, columns, right.items[right.count - 1]);
    return node_project(
        self, make_join(self, JOIN_LEFT, use->outer, rows, terms_of(self, on), use->position),
        columns);
}

plan_node *summary_join_streams(planner *self, const summary_use *use)
{
    bool equates = only_equates(self, use->summary->input) && !node_reads_outer(self, use->summary);
    if (asks_for_absence(self, use) && (self->mode == RUN_INSERTS || !equates))
        return join_for_absence(self, use);
    if (equates) {
        plan_node *joined = summary_join(self, use);
        if (!joined)
            return NULL;
        /* Grouped by the window that it is equated on, the summary is given once. */
        plan_node *groups = fuse_windows(self, use->summary);
        if (!groups)
            return NULL;
        joined->input->right = groups;
        if (self->mode == RUN_CHANGES || groups != use->summary)
            return joined;
    }
    return refuse(self, use->position, SQLSTATE_UNSUPPORTED,
                  "a subquery that is asked of each event can only read a stream in the event's "
                  "own window, or as NOT EXISTS within a band of time; join the streams, or keep "
                  "what it needs in a CTable view");
}
