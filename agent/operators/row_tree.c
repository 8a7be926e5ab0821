/* Treaps: search trees that random priorities keep balanced. */
#include "agent/operators/row_tree.h"

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"

/* A row on its way into or out of a tree. */
typedef struct {
    row_shape *shape;
    const column *columns;
    uint32_t row;
    int64_t copies, tag;
} visitor;

void row_shape_init(row_shape *self, const schema *fields, sort_key_list order, arena *lasting,
                    size_t *meter)
{
    *self = (row_shape){.fields = fields,
                        .order = order,
                        .offsets = ARENA_ARRAY(lasting, uint32_t, fields->count + 1),
                        .view = ARENA_ARRAY(lasting, column, fields->count),
                        .meter = meter};
    self->offsets[0] = (uint32_t)bitmap_words(fields->count);
    for (uint32_t i = 0; i < fields->count; i++)
        self->offsets[i + 1] =
            self->offsets[i] + (uint32_t)(type_width(fields->fields[i].type.id) + 7) / 8;
}

column row_node_cell(const row_shape *shape, const row_node *node, uint32_t index)
{
    static const uint64_t null_bit = 1;
    return (column){.type = shape->fields->fields[index].type.id,
                    .values = (void *)&node->cells[shape->offsets[index]],
                    .nulls = bitmap_get(node->cells, index) ? (uint64_t *)&null_bit : NULL};
}

static int compare_keys(const visitor *self, const row_node *node)
{
    VECTOR_EACH (key, self->shape->order) {
        column cell = row_node_cell(self->shape, node, key->column);
        int order = cells_order(key, &self->columns[key->column], self->row, &cell, 0);
        if (order != 0)
            return order;
    }
    return 0;
}

static int compare(const visitor *self, const row_node *node)
{
    static const sort_key ascending;
    int order = compare_keys(self, node);
    for (uint32_t i = 0; order == 0 && i < self->shape->fields->count; i++) {
        const column *given = &self->columns[i];
        column cell = row_node_cell(self->shape, node, i);
        order = cells_order(&ascending, given, self->row, &cell, 0);
        /* 1.0 and 1.00 are kept apart, so that each comes out as it went in. */
        if (order == 0 && !cell.nulls && type_layout(cell.type) != LAYOUT_STRING)
            order = memcmp(cell_at(given, self->row), cell.values, type_width(cell.type));
    }
    return order;
}

static size_t long_string_bytes(const column *source, uint32_t row)
{
    if (type_layout(source->type) != LAYOUT_STRING || column_is_null(source, row))
        return 0;
    return source->strings[row].size > STRING_INLINE ? source->strings[row].size : 0;
}

static row_node *node_new(const visitor *self)
{
    row_shape *shape = self->shape;
    uint32_t width = shape->fields->count;
    size_t bytes = sizeof(row_node) + shape->offsets[width] * sizeof(uint64_t);
    for (uint32_t i = 0; i < width; i++)
        bytes += long_string_bytes(&self->columns[i], self->row);
    ASSERT(bytes <= UINT32_MAX);

    row_node *node = metered_zeroed(shape->meter, bytes);
    shape->random = shape->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    node->priority = (uint32_t)(shape->random >> 32);
    node->bytes = (uint32_t)bytes;
    char *spare = (char *)&node->cells[shape->offsets[width]];
    for (uint32_t i = 0; i < width; i++) {
        const column *source = &self->columns[i];
        size_t size = long_string_bytes(source, self->row);
        if (column_is_null(source, self->row)) {
            bitmap_set(node->cells, i);
        } else if (size > 0) {
            string own =
                string_borrow(memcpy(spare, source->strings[self->row].pointer, size), size);
            memcpy(&node->cells[shape->offsets[i]], &own, sizeof own);
            spare += size;
        } else {
            cell_copy(&node->cells[shape->offsets[i]], cell_at(source, self->row),
                      type_width(source->type));
        }
    }
    return node;
}

static const row_node *higher(const row_shape *shape, const row_node *best, const row_node *subtree)
{
    if (!subtree)
        return best;
    if (!shape->top_by)
        return subtree->top->tag > best->tag ? subtree->top : best;
    const column own = row_node_cell(shape, best, shape->top_by->column);
    const column other = row_node_cell(shape, subtree->top, shape->top_by->column);
    return cells_order(shape->top_by, &other, 0, &own, 0) < 0 ? subtree->top : best;
}

static int64_t total_of(const row_node *subtree)
{
    return subtree ? subtree->total : 0;
}

static row_node *refresh(const row_shape *shape, row_node *node)
{
    node->total = node->copies + total_of(node->children[0]) + total_of(node->children[1]);
    node->top = higher(shape, higher(shape, node, node->children[0]), node->children[1]);
    return node;
}

static row_node *insert(const visitor *self, row_node *node)
{
    int order = node ? compare(self, node) : 0;
    if (order == 0) {
        node = node ? node : node_new(self);
        node->copies += self->copies;
        node->tag = self->tag;
        return refresh(self->shape, node);
    }
    int side = order > 0;
    row_node *child = node->children[side] = insert(self, node->children[side]);
    if (child->priority <= node->priority)
        return refresh(self->shape, node);
    node->children[side] = child->children[!side];
    child->children[!side] = refresh(self->shape, node);
    return refresh(self->shape, child);
}

void row_tree_insert(row_shape *shape, row_node **root, const column *columns, uint32_t row,
                     int64_t copies, int64_t tag)
{
    *root = insert(&(visitor){shape, columns, row, copies, tag}, *root);
}

static row_node *splice(const row_shape *shape, row_node *low, row_node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
        low->children[1] = splice(shape, low->children[1], high);
        return refresh(shape, low);
    }
    high->children[0] = splice(shape, low, high->children[0]);
    return refresh(shape, high);
}

static row_node *take_away(const visitor *self, row_node *node)
{
    if (!node)
        return NULL;
    int order = compare(self, node);
    if (order != 0) {
        node->children[order > 0] = take_away(self, node->children[order > 0]);
        return refresh(self->shape, node);
    }
    if (--node->copies > 0)
        return refresh(self->shape, node);
    row_node *rest = splice(self->shape, node->children[0], node->children[1]);
    metered_free(self->shape->meter, node, node->bytes);
    return rest;
}

void row_tree_delete(row_shape *shape, row_node **root, const column *columns, uint32_t row)
{
    *root = take_away(&(visitor){.shape = shape, .columns = columns, .row = row}, *root);
}

void row_tree_clear(row_shape *shape, row_node **root)
{
    if (!*root)
        return;
    row_tree_clear(shape, &(*root)->children[0]);
    row_tree_clear(shape, &(*root)->children[1]);
    metered_free(shape->meter, *root, (*root)->bytes);
    *root = NULL;
}

const row_node *row_tree_least(const row_node *root)
{
    while (root && root->children[0])
        root = root->children[0];
    return root;
}

const row_node *row_tree_at(const row_node *root, int64_t place)
{
    for (;;) {
        int64_t before = total_of(root->children[0]), through = before + root->copies;
        if (place >= before && place < through)
            return root;
        root = root->children[place >= through];
        place -= place >= through ? through : 0;
    }
}

const row_node *row_tree_first(row_shape *shape, const row_node *root)
{
    if (!root)
        return NULL;
    const row_node *best = row_tree_least(root);
    VECTOR_EACH (key, shape->order)
        shape->view[key->column] = row_node_cell(shape, best, key->column);

    /* Whatever lies to the left of a node that ties with the least one ties too. */
    visitor least = {.shape = shape, .columns = shape->view};
    for (const row_node *node = root; node;) {
        bool ties = compare_keys(&least, node) == 0;
        if (ties)
            best = higher(shape, node->tag > best->tag ? node : best, node->children[0]);
        node = node->children[ties];
    }
    return best;
}

void row_tree_list(row_node *root, row_node_list *out, arena *memory)
{
    for (row_node *node = root; node; node = node->children[1]) {
        row_tree_list(node->children[0], out, memory);
        ARENA_PUSH(memory, *out, node);
    }
}

void row_nodes_take(const row_shape *shape, const row_node *const *nodes, uint32_t count,
                    column *out, arena *memory)
{
    for (uint32_t i = 0; i < shape->fields->count; i++) {
        type_id type = shape->fields->fields[i].type.id;
        out[i] = column_new(type, count, memory);
        for (uint32_t row = 0; row < count; row++) {
            if (!nodes[row] || bitmap_get(nodes[row]->cells, i)) {
                cell_set_null(&out[i], row, count, memory);
                continue;
            }
            cell_copy(cell_at(&out[i], row), &nodes[row]->cells[shape->offsets[i]],
                      type_width(type));
            size_t size = long_string_bytes(&out[i], row);
            if (size > 0)
                out[i].strings[row].pointer = arena_copy(memory, out[i].strings[row].pointer, size);
        }
    }
}

/* Saved beside the rows. */
enum { SAVED_TREE, SAVED_COPIES, SAVED_TAG, SAVED_EXTRAS };

void row_trees_save(const row_shape *shape, row_node *const *roots, uint32_t count,
                    state_writer *out, arena *memory)
{
    row_node_list nodes = {0};
    VECTOR(int64_t) trees = {0};
    for (uint32_t tree = 0; tree < count; tree++) {
        row_tree_list(roots[tree], &nodes, memory);
        while (trees.count < nodes.count)
            ARENA_PUSH(memory, trees, tree);
    }
    uint32_t rows = (uint32_t)nodes.count;
    column extras[SAVED_EXTRAS] = {[SAVED_TREE] = {.type = TYPE_BIGINT, .ints = trees.items},
                                   [SAVED_COPIES] = column_new(TYPE_BIGINT, rows, memory),
                                   [SAVED_TAG] = column_new(TYPE_BIGINT, rows, memory)};
    for (uint32_t row = 0; row < rows; row++) {
        extras[SAVED_COPIES].ints[row] = nodes.items[row]->copies;
        extras[SAVED_TAG].ints[row] = nodes.items[row]->tag;
    }
    column *columns = ARENA_ARRAY(memory, column, shape->fields->count);
    row_nodes_take(shape, (const row_node *const *)nodes.items, rows, columns, memory);
    columns_save(extras, SAVED_EXTRAS, rows, out);
    columns_save(columns, shape->fields->count, rows, out);
}

void row_trees_load(row_shape *shape, row_node **roots, uint32_t count, state_reader *in,
                    arena *memory)
{
    column extras[SAVED_EXTRAS] = {
        {.type = TYPE_BIGINT}, {.type = TYPE_BIGINT}, {.type = TYPE_BIGINT}};
    column *columns = ARENA_ARRAY(memory, column, shape->fields->count);
    for (uint32_t i = 0; i < shape->fields->count; i++)
        columns[i].type = shape->fields->fields[i].type.id;
    uint32_t rows = columns_load(extras, SAVED_EXTRAS, in, memory);
    bool sound = columns_load(columns, shape->fields->count, in, memory) == rows;
    for (uint32_t row = 0; sound && row < rows; row++) {
        int64_t tree = extras[SAVED_TREE].ints[row], copies = extras[SAVED_COPIES].ints[row];
        sound = tree >= 0 && tree < count && copies > 0;
        if (sound)
            row_tree_insert(shape, &roots[tree], columns, row, copies, extras[SAVED_TAG].ints[row]);
    }
    if (!sound)
        state_reader_fail(in, "an operator's state has rows that belong to no group");
}
