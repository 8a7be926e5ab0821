#include "sql/plan/lookups.h"

#include "sql/plan/history/bounds.h"
#include "sql/plan/nodes.h"
#include "sql/plan/terms.h"

/* A node seen as a CTable under filters and projections. Its expressions read the joined row. */
typedef struct {
    uint32_t source;
    const relation *table;
    uint32_t left_width;
    expr_list columns; /* the node's */
    bool computes;     /* whether any of those is more than a column */
    expr_list terms;   /* the node's own, then the join's */

    /* For each column of the table, the term that equates it to the left row, and to what. */
    const expr **equality, **key;
    column_list index;
    const expr *ends_later; /* in a timeline, the term on _valid_to that the probe answers too */
} probe;

/* A NULL is the same whether or not its row has a match. */
static bool all_columns(expr_list items)
{
    VECTOR_EACH (item, items)
        if ((*item)->kind != EXPR_COLUMN &&
            !((*item)->kind == EXPR_CONSTANT && (*item)->constant.is_null))
            return false;
    return true;
}

static bool flatten(planner *self, const plan_node *node, probe *found)
{
    if (node->kind == PLAN_SCAN) {
        const plan_input *input = &self->sources.items[node->scan.input].input;
        found->source = node->scan.input;
        found->table = input->relation;
        found->columns = terms_columns(self, &node->schema, found->left_width);
        if (input->relation->timeline_of)
            return bounds_can_probe(self, input);
        /* A system table is made afresh for each query, so an index would not pay. */
        return input->mode == INPUT_ROWS && !relation_is_system(input->relation);
    }
    if ((node->kind != PLAN_FILTER && node->kind != PLAN_PROJECT) ||
        !flatten(self, node->input, found))
        return false;
    if (node->kind == PLAN_FILTER) {
        terms_split(self,
                    expr_substitute(node->filter.condition, found->columns.items, self->memory),
                    &found->terms);
        return true;
    }
    /* Expressions nested in expressions could double in size with each level. */
    bool computes = !all_columns(node->project.columns);
    if (computes && found->computes)
        return false;
    VECTOR_EACH (item, node->project.columns)
        if (expr_is_random(*item))
            return false;
    found->computes |= computes;
    found->columns = terms_substitute(self, node->project.columns, found->columns.items);
    return true;
}

static bool reads_left(const probe *found, const expr *key)
{
    return term_reads(key, 0, found->left_width);
}

static void note_equality(probe *found, const expr *term)
{
    for (int side = 0; side < 2; side++) {
        int at = term_column(term->args[side]) - (int)found->left_width;
        const expr *key = term->args[!side];
        if (at < 0 || term_reads(key, found->left_width, UINT32_MAX))
            continue;
        if (!found->key[at] || (reads_left(found, key) && !reads_left(found, found->key[at]))) {
            found->equality[at] = term;
            found->key[at] = key;
        }
    }
}

static int position_of(const probe *found, uint32_t id)
{
    return schema_find_id(&found->table->schema, id);
}

static bool covers(const probe *found, column_list index)
{
    for (uint32_t i = 0; i < index.count; i++)
        if (!found->key[position_of(found, index.ids[i])])
            return false;
    return true;
}

static bool depends_on_left(const probe *found, column_list index)
{
    for (uint32_t i = 0; i < index.count; i++)
        if (reads_left(found, found->key[position_of(found, index.ids[i])]))
            return true;
    return false;
}

static lookup_quality choose_index(planner *self, probe *found)
{
    const relation *table = found->table;
    if (!table->is_bag && covers(found, table->key)) {
        found->index = table->key;
        return LOOKUP_KEY;
    }
    column_list equated = {ARENA_ARRAY(self->memory, uint32_t, table->schema.count), 0};
    for (uint32_t i = 0; i < table->schema.count; i++)
        if (found->key[i])
            equated.ids[equated.count++] = table->schema.fields[i].id;
    /* An index that only constants reach would give every left row the same candidates. */
    bool is_join = depends_on_left(found, equated);
    VECTOR_EACH (index, table->indexes)
        if (index->columns.count > found->index.count && covers(found, index->columns) &&
            depends_on_left(found, index->columns) == is_join)
            found->index = index->columns;
    if (found->index.count)
        return LOOKUP_INDEX;
    found->index = equated;
    return equated.count ? LOOKUP_NEW_INDEX : LOOKUP_ALL_ROWS;
}

/* A history is probed by its table's key and an instant, which stands in for _valid_from. */
static lookup_quality choose_version(probe *found)
{
    const valid_at when = bounds_find_instant(found->table, found->left_width, found->terms);
    const int start = position_of(found, COLUMN_ID_VALID_FROM);
    found->key[start] = when.instant;
    found->equality[start] = when.starts;
    found->ends_later = when.ends;
    found->index = found->table->key;
    return covers(found, found->index) ? LOOKUP_KEY : LOOKUP_IMPOSSIBLE;
}

bool lookup_is_of_history(planner *self, const plan_node *table)
{
    while (table->kind == PLAN_FILTER || table->kind == PLAN_PROJECT)
        table = table->input;
    return table->kind == PLAN_SCAN &&
           self->sources.items[table->scan.input].input.relation->timeline_of;
}

static lookup_quality examine(planner *self, uint32_t left_width, const plan_node *table,
                              expr_list terms, probe *found)
{
    *found = (probe){.left_width = left_width};
    if (self->given.is_supposed || !flatten(self, table, found))
        return LOOKUP_IMPOSSIBLE;
    expr_list row = {0};
    for (uint32_t i = 0; i < left_width; i++)
        ARENA_PUSH(self->memory, row, NULL);
    terms_append(self, &row, found->columns);
    VECTOR_EACH (term, terms)
        ARENA_PUSH(self->memory, found->terms, term_replace(self, *term, row.items));

    size_t bytes = self->sources.items[found->source].input.schema.count * sizeof(const expr *);
    found->equality = arena_zeroed(self->memory, bytes);
    found->key = arena_zeroed(self->memory, bytes);
    VECTOR_EACH (term, found->terms)
        if (term_is_key_equality(*term))
            note_equality(found, *term);
    return found->table->timeline_of ? choose_version(found) : choose_index(self, found);
}

lookup_quality lookup_rate(planner *self, uint32_t left_width, const plan_node *table,
                           expr_list terms)
{
    probe found;
    return examine(self, left_width, table, terms, &found);
}

static bool index_answers(const probe *found, const expr *term)
{
    for (uint32_t i = 0; i < found->index.count; i++)
        if (found->equality[position_of(found, found->index.ids[i])] == term)
            return true;
    return term == found->ends_later;
}

/* What a subquery computes is NULL for a left row with no match. An equated column tells which
 * those are, as it is never NULL in a match. */
static void null_unless_matched(planner *self, probe *found)
{
    int at = position_of(found, found->index.ids[0]);
    const expr *equated =
        expr_column(found->left_width + at, found->table->schema.fields[at].type, self->memory);
    const expr *matched = expr_call("is not null", &equated, 1, self->memory, self->err);
    VECTOR_EACH (item, found->columns) {
        if ((*item)->kind == EXPR_COLUMN)
            continue;
        const expr *arms[] = {matched, *item,
                              expr_constant((*item)->type, VALUE_NULL, self->memory)};
        *item = expr_special(EXPR_CASE, arms, COUNT_OF(arms), self->memory, self->err);
        ASSERT(*item);
    }
}

plan_node *lookup_join(planner *self, join_kind kind, plan_node *left, const plan_node *table,
                       expr_list terms)
{
    probe found;
    if (examine(self, left->schema.count, table, terms, &found) == LOOKUP_IMPOSSIBLE)
        return NULL;
    if (kind == JOIN_LEFT && found.computes) {
        if (found.index.count == 0)
            return NULL;
        null_unless_matched(self, &found);
    }
    plan_node shape = {.kind = PLAN_LOOKUP,
                       .input = left,
                       .lookup = {.kind = kind, .input = found.source, .index = found.index}};
    for (uint32_t i = 0; i < found.index.count; i++)
        ARENA_PUSH(self->memory, shape.lookup.keys,
                   found.key[position_of(&found, found.index.ids[i])]);
    expr_list rest = {0};
    VECTOR_EACH (term, found.terms)
        if (!index_answers(&found, *term))
            ARENA_PUSH(self->memory, rest, *term);
    shape.lookup.condition = terms_join(self, rest);
    self->sources.items[found.source].input.mode = INPUT_LOOKUP;

    expr_list columns = node_columns(self, left);
    terms_append(self, &columns, found.columns);
    return node_project(self, node_make(self, shape), columns);
}

static bool has_index(planner *self, uint32_t left_width, const plan_node *table, expr_list terms)
{
    probe found;
    return examine(self, left_width, table, terms, &found) >= LOOKUP_INDEX && found.index.count > 0;
}

static int compare_constants(const void *a, const void *b)
{
    const expr *left = *(const expr *const *)a, *right = *(const expr *const *)b;
    return value_compare(left->type.id, &left->constant, &right->constant);
}

/* A row for each value that the list can match. A repeat would find its rows twice. */
static plan_node *list_members(planner *self, const expr *list)
{
    expr_list all = {0}, distinct = {0};
    for (uint32_t i = 1; i < list->arg_count; i++)
        if (!list->args[i]->constant.is_null)
            ARENA_PUSH(self->memory, all, list->args[i]);
    if (all.count == 0)
        return NULL;
    qsort(all.items, all.count, sizeof(const expr *), compare_constants);
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || compare_constants(&all.items[i - 1], &all.items[i]) != 0)
            ARENA_PUSH(self->memory, distinct, all.items[i]);
    field *member = ARENA_NEW(self->memory, field);
    *member = (field){.name = "member", .type = TYPE(list->args[0]->type.id)};
    plan_node *members =
        node_values(self, (schema){.fields = member, .count = 1}, distinct, distinct.count);
    members->values.are_members = true;
    return members;
}

/* Reads the term at `at`, which is `x IN (constants)`, as a join of those constants to the table.
 */
static plan_node *lookup_members(planner *self, const plan_node *table, expr_list terms, size_t at)
{
    plan_node *members = list_members(self, terms.items[at]);
    if (!members)
        return NULL;
    const expr *sides[] = {term_shift(self, terms.items[at]->args[0], 1),
                           expr_column(0, members->schema.fields[0].type, self->memory)};
    const expr *equality = expr_call("=", sides, 2, self->memory, &(error){0});
    expr_list joined = {0};
    for (size_t i = 0; i < terms.count; i++)
        ARENA_PUSH(self->memory, joined, i == at ? equality : term_shift(self, terms.items[i], 1));
    if (!equality || !has_index(self, 1, table, joined))
        return NULL;
    return node_project(self, lookup_join(self, JOIN_INNER, members, table, joined),
                        terms_columns(self, &table->schema, 1));
}

plan_node *lookup_point(planner *self, const plan_node *table, expr_list terms)
{
    if (self->mode != RUN_ONCE)
        return NULL;
    /* The scan of a history takes one key itself, if it is known. */
    if (has_index(self, 0, table, terms))
        return lookup_is_of_history(self, table) && !self->given.late
                   ? NULL
                   : lookup_join(self, JOIN_INNER, node_one_row(self), table, terms);
    plan_node *found = NULL;
    for (size_t at = 0; !found && at < terms.count; at++)
        if (term_is_in_constants(terms.items[at]))
            found = lookup_members(self, table, terms, at);
    return found;
}
