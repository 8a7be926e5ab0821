/* PLAN_JOIN in a continuous plan: keeps both sides by key, and joins each change to what the other
 * side holds. A row with a NULL in its key matches nothing and is not kept. If the join has ranges,
 * a change is tried only with the rows of its key that meet them.
 *
 * On a side that an outer join keeps, a row's tag counts its matches, and while it has none it is
 * given padded with NULLs. A row that loses its last match is padded only at the end of the batch,
 * so that an update of that match comes out as one update. */
#include "agent/operators/cells.h"
#include "agent/operators/join_pairs.h"
#include "agent/operators/key_table.h"
#include "agent/operators/periods/range_tree.h"

/* The tag of a row that has no match and is not padded yet. */
#define PADDING_DUE (-1)

typedef struct {
    stage base;
    join_spec spec;
    key_table keys;
    uint32_t arrays[2]; /* of each side's trees */
    range_side sides[2];
} symmetric_join;

/* A pushed row with a row of the other side. Either may be missing: ROW_NONE, or NULL. */
typedef struct {
    uint32_t row;
    row_node *other;
    uint32_t event; /* the row that starts its insert, delete or update */
    bool deletes;
} pairing;

typedef VECTOR(pairing) pairing_list;

/* One push. */
typedef struct {
    symmetric_join *join;
    arena *memory;
    input_side side;
    const batch *rows;
    const column *keys;
    const uint32_t *groups;
    column *kept;           /* the pushed columns, then their values for the ranges */
    const uint64_t *barren; /* the rows that no range lets match */
    int64_t *matches;       /* for each pushed row */
    row_node_list others, bereft;
    pairing_list tried, given, gained;
} join_step;

static row_node **trees(const symmetric_join *self, input_side side)
{
    return key_table_states(&self->keys, self->arrays[side]);
}

static void symmetric_join_init(stage *base)
{
    symmetric_join *self = (symmetric_join *)base;
    const plan_node *node = base->node;
    arena *lasting = base->context->lasting;
    schema keys = schema_of_expressions(&node->join.left_keys, lasting);
    self->spec = join_spec_new(base, node->join.kind, &node->right->schema, node->join.condition,
                               node->join.output);
    key_table_init(&self->keys, &keys, stage_meter(base));
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        self->arrays[side] = key_table_attach(&self->keys, sizeof(row_node *));
        range_side_init(&self->sides[side], base, side);
    }
}

static void symmetric_join_release(stage *base)
{
    symmetric_join *self = (symmetric_join *)base;
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++)
        for (uint32_t group = 0; group < key_table_count(&self->keys); group++)
            row_tree_clear(&self->sides[side].shape, &trees(self, side)[group]);
    key_table_release(&self->keys);
}

static bool pads(const join_step *self, input_side side)
{
    return join_keeps_side(self->join->spec.kind, side);
}

static void try_pair(join_step *self, uint32_t row, row_node *other, uint32_t event)
{
    ARENA_PUSH(self->memory, self->tried,
               (pairing){row, other, event, batch_deletes(self->rows, row)});
}

/* Pairs `count` rows that have one key with the rows of that key that either may match. */
static void try_rows(join_step *self, uint32_t first, uint32_t count, uint32_t event)
{
    self->others.count = 0;
    range_probes probes = {.values = self->kept + self->rows->schema->count, .first = first};
    for (uint32_t i = 0; i < count; i++)
        probes.live |= (uint32_t)!bitmap_get(self->barren, first + i) << i;
    range_tree_search(&self->join->sides[!self->side],
                      trees(self->join, !self->side)[self->groups[first]], probes, &self->others,
                      self->memory);
    VECTOR_EACH (other, self->others)
        for (uint32_t row = first; row < first + count; row++)
            try_pair(self, row, *other, event);
}

/* Lists the pairs of the event at `row`, and returns the row after it. A padded row leaves before
 * its matches come, and comes after they have left. */
static uint32_t try_event(join_step *self, uint32_t row)
{
    uint32_t last = row + (batch_sign(self->rows, row) == SIGN_UPDATE_OLD);
    if (pads(self, self->side) && batch_deletes(self->rows, row))
        try_pair(self, row, NULL, row);
    if (self->groups[row] == self->groups[last]) {
        try_rows(self, row, last - row + 1, row);
    } else {
        try_rows(self, row, 1, row);
        try_rows(self, last, 1, row);
    }
    if (pads(self, self->side) && !batch_deletes(self->rows, last))
        try_pair(self, last, NULL, row);
    return last + 1;
}

/* The pairs as a batch in the joined schema. */
static batch *materialise(const join_step *self, const pairing_list *pairs)
{
    const join_spec *spec = &self->join->spec;
    uint32_t count = (uint32_t)pairs->count;
    uint32_t *rows = ARENA_ARRAY(self->memory, uint32_t, count);
    const row_node **others = ARENA_ARRAY(self->memory, const row_node *, count);
    batch *result = batch_new(&spec->joined, 0, self->memory);
    result->header = self->rows->header;
    result->header.watermark_us = WATERMARK_NONE;
    result->rows = count;
    for (uint32_t i = 0; i < count; i++) {
        const pairing *pair = &pairs->items[i];
        rows[i] = pair->row;
        others[i] = pair->other;
        if (pair->deletes && !result->signs)
            result->signs = arena_zeroed(self->memory, count);
        if (pair->deletes) {
            result->signs[i] = SIGN_DELETE;
        } else if (result->signs && pair[-1].deletes && pair[-1].event == pair->event) {
            result->signs[i - 1] = SIGN_UPDATE_OLD;
            result->signs[i] = SIGN_UPDATE_NEW;
        }
    }
    column *sides[2] = {result->columns, result->columns + spec->left_width};
    for (uint32_t i = 0; i < self->rows->schema->count; i++)
        sides[self->side][i] =
            column_take_or_null(&self->rows->columns[i], rows, count, self->memory);
    const range_side *other = &self->join->sides[!self->side];
    column *taken = ARENA_ARRAY(self->memory, column, other->shape.fields->count);
    row_nodes_take(&other->shape, others, count, taken, self->memory);
    for (uint32_t i = 0; i < other->shape.fields->count - other->range_count; i++)
        sides[!self->side][i] = taken[i];
    return result;
}

/* A pair_verdict for each pair that was tried and has both rows. */
static uint8_t *judge(join_step *self)
{
    if (!self->join->spec.condition)
        return memset(arena_alloc(self->memory, self->tried.count), PAIR_JOINED, self->tried.count);
    pairing_list whole = {0};
    VECTOR_EACH (pair, self->tried)
        if (pair->other)
            ARENA_PUSH(self->memory, whole, *pair);
    return join_judge(&self->join->base, &self->join->spec, materialise(self, &whole));
}

static void give(join_step *self, pairing pair)
{
    for (int64_t copies = pair.other ? pair.other->copies : 1; copies > 0; copies--)
        ARENA_PUSH(self->memory, self->given, pair);
}

/* A pushed row has come to match a kept one, or has ceased to. */
static void recount(join_step *self, const pairing *pair)
{
    row_node *kept = pair->other;
    if (!pair->deletes) {
        if (kept->tag == 0)
            give(self, (pairing){ROW_NONE, kept, pair->event, true});
        kept->tag = MAX(kept->tag, 0) + 1;
    } else if (kept->tag > 0 && --kept->tag == 0) {
        kept->tag = PADDING_DUE;
        ARENA_PUSH(self->memory, self->bereft, kept);
    }
}

/* Whether an update gains this match. It is given after all that the update loses, since the two
 * may have one key in the result, as when an AS OF join moves on to another version. */
static bool is_gained(const join_step *self, const pairing *pair, const uint8_t *verdict)
{
    return !pads(self, !self->side) && !pair->deletes && pair > self->tried.items &&
           pair[-1].event == pair->event && pair[-1].other == pair->other &&
           verdict[-1] != PAIR_JOINED;
}

static void give_gained(join_step *self)
{
    VECTOR_EACH (pair, self->gained)
        give(self, *pair);
    self->gained.count = 0;
}

static bool give_tried(join_step *self)
{
    const uint8_t *verdicts = judge(self);
    if (!verdicts)
        return false;
    const uint8_t *next = verdicts;
    VECTOR_EACH (pair, self->tried)
        if (pair->other && *next++ != PAIR_APART)
            self->matches[pair->row] += pair->other->copies;

    next = verdicts;
    VECTOR_EACH (pair, self->tried) {
        if (self->gained.count && self->gained.items[0].event != pair->event)
            give_gained(self);
        if (!pair->other) {
            if (self->matches[pair->row] == 0)
                give(self, *pair);
            continue;
        }
        const uint8_t *verdict = next++;
        if (*verdict != PAIR_APART && pads(self, !self->side))
            recount(self, pair);
        if (*verdict == PAIR_JOINED && is_gained(self, pair, verdict))
            ARENA_PUSH(self->memory, self->gained, *pair);
        else if (*verdict == PAIR_JOINED)
            give(self, *pair);
    }
    give_gained(self);
    self->tried.count = 0;
    return true;
}

static void pad_bereft(join_step *self)
{
    VECTOR_EACH (kept, self->bereft) {
        if ((*kept)->tag == PADDING_DUE) {
            (*kept)->tag = 0;
            give(self, (pairing){ROW_NONE, *kept, ROW_NONE, false});
        }
    }
}

static bool emit_given(join_step *self)
{
    if (self->given.count == 0)
        return true;
    stage *base = &self->join->base;
    const batch *joined = materialise(self, &self->given);
    self->given.count = 0;
    batch *result = stage_output_for(base, joined, NULL, joined->rows);
    for (uint32_t i = 0; i < result->schema->count; i++)
        result->columns[i] = joined->columns[self->join->spec.output[i]];
    return stage_emit(base, result);
}

static void keep_rows(join_step *self)
{
    symmetric_join *join = self->join;
    const batch *rows = self->rows;
    row_shape *shape = &join->sides[self->side].shape;
    for (uint32_t row = 0; row < rows->rows; row++) {
        row_node **tree = &trees(join, self->side)[self->groups[row]];
        if (bitmap_get(self->barren, row))
            continue;
        if (batch_deletes(rows, row))
            row_tree_delete(shape, tree, self->kept, row);
        else if (!row_has_null(self->keys, join->keys.keys.width, row))
            row_tree_insert(shape, tree, self->kept, row, 1, self->matches[row]);
    }
    uint32_t count, emptied = 0;
    uint32_t *groups =
        key_table_touched(&join->keys, self->groups, rows->rows, &count, self->memory);
    for (uint32_t i = 0; i < count; i++)
        if (!trees(join, SIDE_LEFT)[groups[i]] && !trees(join, SIDE_RIGHT)[groups[i]])
            groups[emptied++] = groups[i];
    key_table_remove(&join->keys, groups, emptied);
}

static bool symmetric_join_push(stage *base, input_side side, const batch *rows)
{
    symmetric_join *self = (symmetric_join *)base;
    const plan_node *node = base->node;
    join_step step = {.join = self, .memory = stage_memory(base), .side = side};
    step.keys = stage_evaluate(
        base, side == SIDE_LEFT ? &node->join.left_keys : &node->join.right_keys, &rows);
    if (!step.keys)
        return false;
    step.rows = rows;
    const uint32_t width = rows->schema->count;
    step.kept = ARENA_ARRAY(step.memory, column, width + MAX_JOIN_RANGES);
    for (uint32_t i = 0; i < width; i++)
        step.kept[i] = rows->columns[i];
    step.barren = range_values(base, side, rows, step.kept + width);
    step.groups = key_table_resolve(&self->keys, step.keys, rows->rows, step.memory);
    step.matches = arena_zeroed(step.memory, rows->rows * sizeof *step.matches);

    bool ok = true;
    for (uint32_t row = 0; ok && row < rows->rows;) {
        while (row < rows->rows && step.tried.count < BATCH_ROWS)
            row = try_event(&step, row);
        ok = give_tried(&step);
        if (row == rows->rows)
            pad_bereft(&step);
        ok = ok && emit_given(&step);
    }
    keep_rows(&step);
    return ok;
}

static void symmetric_join_save(const stage *base, state_writer *out)
{
    const symmetric_join *self = (const symmetric_join *)base;
    arena *memory = arena_new();
    key_table_save(&self->keys, out);
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        row_trees_save(&self->sides[side].shape, trees(self, side), key_table_count(&self->keys),
                       out, memory);
        arena_reset(memory);
    }
    arena_destroy(&memory);
}

static void symmetric_join_load(stage *base, state_reader *in)
{
    symmetric_join *self = (symmetric_join *)base;
    arena *memory = arena_new();
    key_table_load(&self->keys, in, memory);
    for (input_side side = SIDE_LEFT; side <= SIDE_RIGHT; side++) {
        arena_reset(memory);
        row_trees_load(&self->sides[side].shape, trees(self, side), key_table_count(&self->keys),
                       in, memory);
    }
    arena_destroy(&memory);
}

const operator_kind symmetric_join_operator = {.size = sizeof(symmetric_join),
                                               .init = symmetric_join_init,
                                               .release = symmetric_join_release,
                                               .push = symmetric_join_push,
                                               .save = symmetric_join_save,
                                               .load = symmetric_join_load};
