#include "agent/procedures/brief.h"

#include "agent/operators/cells.h"
#include "agent/operators/changes.h"
#include "agent/operators/totals.h"

/* Rows are sorted by insertion, so a sort that must keep more is left to the operator. */
#define MAX_SORTED_ROWS 64

typedef struct {
    store *data;
    bound_plan *bound;
    evaluation context;
} brief;

struct brief_node {
    const plan_node *node;
    const brief_node *input, *right;
    totals *calls; /* of an aggregate */
};

static bool is_known(const plan_node *node)
{
    switch (node->kind) {
    case PLAN_VALUES:
        return node->values.rows <= BATCH_ROWS;
    case PLAN_LOOKUP:
        return !node->lookup.summary;
    /* That is how a subquery's result reaches the rows of its query. */
    case PLAN_JOIN:
        return node->right->kind == PLAN_AGGREGATE && node->join.kind != JOIN_FULL &&
               node->join.left_keys.count == 0 && !node->join.condition;
    case PLAN_WINDOW:
    case PLAN_FIRST:
    case PLAN_SPECIAL:
        return false;
    default:
        return true;
    }
}

static const brief_node *prepare(const plan_node *node, arena *lasting)
{
    brief_node *made = ARENA_NEW(lasting, brief_node);
    made->node = node;
    const bool can_run =
        is_known(node) && (!node->input || (made->input = prepare(node->input, lasting))) &&
        (!node->right || (made->right = prepare(node->right, lasting))) &&
        (node->kind != PLAN_AGGREGATE || (made->calls = totals_new(node, lasting)));
    return can_run ? made : NULL;
}

const brief_node *brief_prepare(const plan *rows, arena *lasting)
{
    VECTOR_EACH (input, rows->inputs)
        if (input->mode == INPUT_WATERMARK)
            return NULL;
    return prepare(rows->root, lasting);
}

static batch *shell(brief *self, const schema *fields, uint32_t rows)
{
    return batch_new_unfilled(fields, rows, self->context.memory);
}

static void evaluate(brief *self, const expr *item, const batch *rows, column *out)
{
    if (item->kind == EXPR_COLUMN)
        *out = rows->columns[item->index];
    else if (rows->rows != 1 || !expr_show_value(item, out))
        *out = expr_evaluate(item, rows, &self->context);
}

static batch *scan(brief *self, const plan_node *node)
{
    bound_input *input = &self->bound->inputs[node->scan.input];
    const batch *events = self->data->fired_by;
    const schema *fields = &input->wanted->schema;
    arena *memory = self->context.memory;
    const uint64_t count = input->source ? ctable_rows(input->source->table) : events->rows;
    if (count > BATCH_ROWS)
        return NULL;
    self->data->work += count / 64;
    if (!input->source)
        return batch_conform(events, fields, memory);
    batch *rows;
    return reading_scan_in_order(input, &(ctable_probe){0}, memory, &rows)
               ? rows
               : batch_new(fields, 0, memory);
}

static batch *list_values(brief *self, const plan_node *node)
{
    const uint32_t width = node->schema.count, rows = node->values.rows;
    const expr *const *cell = node->values.cells.items;
    arena *memory = self->context.memory;
    batch *made =
        rows == 1 ? shell(self, &node->schema, 1) : batch_new(&node->schema, rows, memory);
    for (uint32_t row = 0; row < rows; row++) {
        for (uint32_t at = 0; at < width; at++, cell++) {
            if (rows == 1) {
                evaluate(self, *cell, &batch_of_nothing, &made->columns[at]);
                continue;
            }
            const value item = expr_evaluate_one(*cell, &batch_of_nothing, &self->context);
            column_set(&made->columns[at], row, &item, rows, memory);
        }
    }
    return made;
}

static batch *filter(brief *self, const expr *condition, batch *rows)
{
    uint32_t *kept;
    const uint32_t count = expr_select(condition, rows, &self->context, &kept);
    return count == rows->rows ? rows : batch_take(rows, kept, count, self->context.memory);
}

static batch *evaluate_all(brief *self, const expr_list *list, const schema *fields,
                           const batch *rows)
{
    batch *made = shell(self, fields, rows->rows);
    for (size_t at = 0; at < list->count; at++)
        evaluate(self, list->items[at], rows, &made->columns[at]);
    return made;
}

/* Pairs of rows: some of the left, each beside one of the right or beside NULLs. */
typedef struct {
    const batch *left, *right;
    const uint32_t *left_rows;  /* NULL if it is each in turn */
    const uint32_t *right_rows; /* the same */
    uint32_t count;
} pairs;

static column paired_column(brief *self, const pairs *joined, uint32_t number)
{
    const uint32_t width = joined->left->schema->count;
    const column *from =
        number < width ? &joined->left->columns[number] : &joined->right->columns[number - width];
    const uint32_t *rows = number < width ? joined->left_rows : joined->right_rows;
    return rows ? column_take_or_null(from, rows, joined->count, self->context.memory) : *from;
}

static batch *pick_columns(brief *self, const plan_node *node, const uint32_t *output,
                           const pairs *joined)
{
    if (joined->count == 0)
        return batch_new(&node->schema, 0, self->context.memory);
    batch *made = shell(self, &node->schema, joined->count);
    for (uint32_t at = 0; at < node->schema.count; at++)
        made->columns[at] = paired_column(self, joined, output[at]);
    return made;
}

static void keep_pairs(brief *self, const expr *condition, pairs *joined)
{
    const schema both = {NULL, joined->left->schema->count + joined->right->schema->count};
    batch *whole = shell(self, &both, joined->count);
    for (uint32_t at = 0; at < both.count; at++)
        whole->columns[at] = paired_column(self, joined, at);
    uint32_t *kept;
    joined->count = expr_select(condition, whole, &self->context, &kept);
    uint32_t *left_rows = ARENA_ARRAY(self->context.memory, uint32_t, joined->count);
    for (uint32_t at = 0; at < joined->count; at++)
        left_rows[at] = joined->left_rows ? joined->left_rows[kept[at]] : kept[at];
    joined->left_rows = left_rows;
    joined->right_rows = kept;
}

static void add_unmatched(brief *self, pairs *joined)
{
    const size_t most = (size_t)joined->count + joined->left->rows;
    uint32_t *left_rows = ARENA_ARRAY(self->context.memory, uint32_t, most);
    uint32_t *right_rows = ARENA_ARRAY(self->context.memory, uint32_t, most), count = 0;
    for (uint32_t row = 0, pair = 0; row < joined->left->rows; row++) {
        const uint32_t before = count;
        for (; pair < joined->count && (joined->left_rows ? joined->left_rows[pair] : pair) == row;
             pair++) {
            left_rows[count] = row;
            right_rows[count++] = joined->right_rows ? joined->right_rows[pair] : pair;
        }
        if (count == before) {
            left_rows[count] = row;
            right_rows[count++] = ROW_NONE;
        }
    }
    *joined = (pairs){joined->left, joined->right, left_rows, right_rows, count};
}

static batch *look_up(brief *self, const plan_node *node, const batch *left)
{
    const bound_input *input = &self->bound->inputs[node->lookup.input];
    const schema key_fields = {NULL, (uint32_t)node->lookup.keys.count};
    const batch *keys = evaluate_all(self, &node->lookup.keys, &key_fields, left);
    if (self->context.failures.count > 0)
        return NULL;
    ctable_probe search = {.keys = keys->columns, .key_rows = left->rows};
    ctable_matches found;
    if (!ctable_index_probe(input->index, &search, &input->wanted->schema, self->context.memory,
                            &found))
        found =
            (ctable_matches){.rows = batch_new(&input->wanted->schema, 0, self->context.memory)};
    if (search.next_row < search.key_rows)
        return NULL;

    const uint32_t count = found.rows->rows;
    pairs joined = {left, found.rows, left->rows == 1 && count == 1 ? NULL : found.key_rows, NULL,
                    count};
    if (node->lookup.condition && count > 0)
        keep_pairs(self, node->lookup.condition, &joined);
    if (node->lookup.kind == JOIN_LEFT && (left->rows > 1 || joined.count == 0))
        add_unmatched(self, &joined);
    self->data->work += joined.count / 64;
    return pick_columns(self, node, node->lookup.output, &joined);
}

static bool sorts_before(const sort_key_list *order, const batch *rows, uint32_t a, uint32_t b)
{
    VECTOR_EACH (key, *order) {
        const column *values = &rows->columns[key->column];
        const int order_by_key = cells_order(key, values, a, values, b);
        if (order_by_key != 0)
            return order_by_key < 0;
    }
    return false;
}

static batch *sort(brief *self, const plan_node *node, const batch *rows)
{
    const uint32_t wanted =
        node->sort.keep < 0 ? rows->rows : (uint32_t)MIN(node->sort.keep, rows->rows);
    if (wanted > MAX_SORTED_ROWS)
        return NULL;
    uint32_t sorted[MAX_SORTED_ROWS + 1], count = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        uint32_t place = count;
        for (; place > 0 && sorts_before(&node->sort.order, rows, row, sorted[place - 1]); place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = row;
        count = MIN(count + 1, wanted);
    }
    return batch_take(rows, sorted, count, self->context.memory);
}

static batch *limit(brief *self, const plan_node *node, batch *rows)
{
    const uint32_t first = (uint32_t)MIN(node->limit.offset, rows->rows), left = rows->rows - first;
    const uint32_t count = node->limit.count < 0 ? left : (uint32_t)MIN(node->limit.count, left);
    return count == rows->rows ? rows : batch_slice(rows, first, count, self->context.memory);
}

static batch *update(brief *self, const plan_node *node, const batch *rows)
{
    if (node->update.once_by.count > 0 && rows->rows > 1)
        return NULL;
    const uint32_t width = node->schema.count;
    const column *is_update = &rows->columns[2 * width];
    change_list changes = change_list_new(rows->rows, self->context.memory);
    for (uint32_t row = 0; row < rows->rows; row++)
        change_list_add(&changes, row, plan_updates_row(node, is_update, row), true);
    batch *made = shell(self, &node->schema, 0);
    change_list_fill(&changes, rows->columns, rows->columns + width, made, self->context.memory);
    return made;
}

static batch *aggregate(brief *self, const brief_node *step, const batch *rows)
{
    batch *made = shell(self, &step->node->schema, 1);
    totals_compute(step->calls, rows, made->columns, &self->context);
    return made;
}

/* The right side has one row. */
static batch *join(brief *self, const plan_node *node, const batch *left, const batch *right)
{
    if (!right || self->context.failures.count > 0)
        return NULL;
    const pairs joined = {
        left, right, NULL,
        left->rows == 1 ? NULL : arena_zeroed(self->context.memory, left->rows * sizeof(uint32_t)),
        left->rows};
    return pick_columns(self, node, node->join.output, &joined);
}

/* NULL if there is too much, or an expression has failed. */
static batch *run(brief *self, const brief_node *step)
{
    const plan_node *node = step->node;
    if (node->kind == PLAN_SCAN)
        return scan(self, node);
    if (node->kind == PLAN_VALUES)
        return list_values(self, node);
    batch *rows = run(self, step->input);
    if (!rows || self->context.failures.count > 0)
        return NULL;
    switch (node->kind) {
    case PLAN_FILTER:
        return filter(self, node->filter.condition, rows);
    case PLAN_PROJECT:
        return evaluate_all(self, &node->project.columns, &node->schema, rows);
    case PLAN_LOOKUP:
        return look_up(self, node, rows);
    case PLAN_JOIN:
        return join(self, node, rows, run(self, step->right));
    case PLAN_AGGREGATE:
        return aggregate(self, step, rows);
    case PLAN_SORT:
        return sort(self, node, rows);
    case PLAN_LIMIT:
        return limit(self, node, rows);
    default:
        return update(self, node, rows);
    }
}

brief_outcome brief_run(store *data, bound_plan *bound, arena *memory, batch **rows, error *err)
{
    brief self = {data, bound, {.memory = memory, .now_us = data->rules.now_us}};
    const plan_node *root = bound->rows->root;
    *rows = run(&self, bound->brief);
    if (self.context.failures.count > 0) {
        *err = *self.context.failures.items[0].cause;
        return BRIEF_FAILED;
    }
    if (!*rows)
        return BRIEF_TOO_MUCH;
    (*rows)->schema = &root->schema;
    return BRIEF_DONE;
}
