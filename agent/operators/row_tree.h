/* Ordered multisets of rows, for operators that must find a row again when it is deleted.
 *
 * A tree is a pointer to its root, and NULL when it is empty, so there can be one for each group.
 * Rows are ordered by the shape's sort keys and then by all their contents, so the order does not
 * depend on how they came. A row that is there several times has one node. */
#pragma once

#include "sql/plan/plan.h"
#include "topics/state_file.h"

typedef struct row_node row_node;

struct row_node {
    row_node *children[2];
    const row_node *top; /* in this subtree: the one with the greatest tag, or see `top_by` */
    int64_t copies;
    int64_t total; /* of the copies in this subtree */
    int64_t tag;   /* the owner's; if it changes this in place, row_tree_first() is of no use */
    uint32_t priority;
    uint32_t bytes;
    uint64_t cells[]; /* the NULL bits, the values, then the long strings */
};

/* What the trees of one owner have in common. */
typedef struct {
    const schema *fields;
    sort_key_list order;
    const sort_key *top_by; /* if the owner sets it, a `top` is the node that this puts first */
    uint32_t *offsets;      /* of each value in `cells`, in words; then of the strings */
    column *view;           /* room to see one node as columns */
    uint64_t random;
    size_t *meter;
} row_shape;

void row_shape_init(row_shape *self, const schema *fields, sort_key_list order, arena *lasting,
                    size_t *meter);

/* Adds copies of a row, and sets its tag. */
void row_tree_insert(row_shape *shape, row_node **root, const column *columns, uint32_t row,
                     int64_t copies, int64_t tag);
/* Takes one copy away, if there is any. */
void row_tree_delete(row_shape *shape, row_node **root, const column *columns, uint32_t row);
void row_tree_clear(row_shape *shape, row_node **root);

/* NULL if the tree is empty. */
const row_node *row_tree_least(const row_node *root);
/* The row that has `place` rows before it, counting copies. There must be one. */
const row_node *row_tree_at(const row_node *root, int64_t place);
/* Of the rows that the sort keys put first, the one with the greatest tag. NULL if there is none.
 */
const row_node *row_tree_first(row_shape *shape, const row_node *root);

/* One value of a node, as a column of one row that points into it. */
column row_node_cell(const row_shape *shape, const row_node *node, uint32_t index);

typedef VECTOR(row_node *) row_node_list;

/* Appends the nodes in order. */
void row_tree_list(row_node *root, row_node_list *out, arena *memory);
/* Fills `out` with a copy of the nodes' rows. No node gives a row of NULLs. */
void row_nodes_take(const row_shape *shape, const row_node *const *nodes, uint32_t count,
                    column *out, arena *memory);

void row_trees_save(const row_shape *shape, row_node *const *roots, uint32_t count,
                    state_writer *out, arena *memory);
void row_trees_load(row_shape *shape, row_node **roots, uint32_t count, state_reader *in,
                    arena *memory);
