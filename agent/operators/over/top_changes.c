/* Top-N under OVER_CHANGES: compares the first rows of each partition before and after a batch. */
#include "agent/operators/over/partition_set.h"

/* Set only during a push. */
enum { ROW_LEAVES = 1, ROW_ENTERS = 2 };

typedef struct {
    stage base;
    partition_set partitions;
} top_stage;

/* One push. Where the key is the partition and the number, all goes to `updates`. */
typedef struct {
    routed_batch routed;
    packed_rows before; /* the rows that one partition gave */
    packed_rows leaving, entering;
    row_changes updates;
    arena *memory;
} comparison;

static void top_init(stage *base)
{
    partition_set_init(&((top_stage *)base)->partitions, base, false);
}

static void top_release(stage *base)
{
    partition_set_release(&((top_stage *)base)->partitions);
}

static packed_rows given_rows(const partition_set *partitions, uint32_t group)
{
    const row_list *rows = &partition_set_at(partitions, group)->rows;
    const uint32_t top = partitions->prunes ? rows->count : partition_set_top(partitions, rows);
    const uint32_t skipped = MIN(partitions->settings->offset, top);
    return (packed_rows){row_list_rows(rows) + skipped, top - skipped, 0};
}

static void compare_places(const packing *shape, comparison *work, packed_rows after)
{
    const packed_rows before = work->before;
    row_changes *changes = &work->updates;
    row_changes_reserve(changes, before.count + after.count, work->memory);
    for (size_t i = 0; i < MAX(before.count, after.count); i++) {
        packed_row *was = i < before.count ? before.items[i] : NULL;
        packed_row *is = i < after.count ? after.items[i] : NULL;
        if (was == is || (was && is && was->prefix == is->prefix &&
                          packed_compare_contents(shape, was, is) == 0))
            continue;
        if (was)
            row_changes_add(changes, was, is ? SIGN_UPDATE_OLD : SIGN_DELETE, (int64_t)i + 1);
        if (is)
            row_changes_add(changes, is, was ? SIGN_UPDATE_NEW : SIGN_INSERT, (int64_t)i + 1);
    }
}

/* The rank of rows.items[at], given that of the row before it. */
static int64_t next_rank(const packing *shape, packed_rows rows, size_t at, int64_t rank)
{
    bool ties = at > 0 && packed_compare_keys(shape, rows.items[at - 1], rows.items[at]) == 0;
    return ties ? rank : (int64_t)at + 1;
}

static void compare_members(const partition_set *partitions, comparison *work, packed_rows after)
{
    const bool ranks = partitions->settings->calls.count > 0;
    int64_t rank = 0;
    for (size_t i = 0; i < work->before.count; i++) {
        rank = ranks ? next_rank(&partitions->shape, work->before, i, rank) : 0;
        work->before.items[i]->number = rank;
        work->before.items[i]->flags = ROW_LEAVES;
    }
    for (size_t i = 0; i < after.count; i++) {
        packed_row *row = after.items[i];
        rank = ranks ? next_rank(&partitions->shape, after, i, rank) : 0;
        if (row->flags != ROW_LEAVES) {
            ARENA_PUSH(work->memory, work->entering, row);
        } else if (row->number != rank) {
            row_changes_reserve(&work->updates, 2, work->memory);
            row_changes_add(&work->updates, row, SIGN_UPDATE_OLD, row->number);
            row_changes_add(&work->updates, row, SIGN_UPDATE_NEW, rank);
        }
        row->flags = row->flags == ROW_LEAVES ? 0 : ROW_ENTERS;
        row->number = rank;
    }
    VECTOR_EACH (row, work->before)
        if ((*row)->flags == ROW_LEAVES)
            ARENA_PUSH(work->memory, work->leaving, *row);
}

/* A row that was updated and stays among the first is given as an update. */
static void pair_updates(comparison *work)
{
    const batch *rows = work->routed.rows;
    for (uint32_t row = 0; rows->signs && work->routed.effects && row < rows->rows; row++) {
        if (rows->signs[row] != SIGN_UPDATE_OLD)
            continue;
        packed_row *was = work->routed.effects[row], *is = work->routed.effects[row + 1];
        if (!was || !is || was->flags != ROW_LEAVES || is->flags != ROW_ENTERS)
            continue;
        was->flags = is->flags = 0;
        row_changes_reserve(&work->updates, 2, work->memory);
        row_changes_add(&work->updates, was, SIGN_UPDATE_OLD, was->number);
        row_changes_add(&work->updates, is, SIGN_UPDATE_NEW, is->number);
    }
}

static void add_marked(row_changes *changes, packed_rows rows, sign change)
{
    VECTOR_EACH (row, rows) {
        if ((*row)->flags)
            row_changes_add(changes, *row, change, (*row)->number);
        (*row)->flags = 0;
    }
}

/* Deletes come first and inserts last, so that a key is free before it is taken. */
static row_changes list_changes(comparison *work)
{
    if (work->leaving.count + work->entering.count == 0)
        return work->updates;
    pair_updates(work);
    const row_changes *updates = &work->updates;
    row_changes all = {0};
    row_changes_reserve(&all, work->leaving.count + updates->count + work->entering.count,
                        work->memory);
    add_marked(&all, work->leaving, SIGN_DELETE);
    for (size_t i = 0; i < updates->count; i++)
        row_changes_add(&all, updates->rows[i], updates->signs[i], updates->numbers[i]);
    add_marked(&all, work->entering, SIGN_INSERT);
    return all;
}

static void remember(comparison *work, packed_rows given)
{
    packed_rows *before = &work->before;
    if (given.count > before->capacity)
        before->items = arena_vector_grow(work->memory, before->items, &before->capacity,
                                          given.count, sizeof(packed_row *));
    for (before->count = 0; before->count < given.count; before->count++)
        before->items[before->count] = given.items[before->count];
}

static bool top_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    partition_set *partitions = &((top_stage *)base)->partitions;
    comparison work = {.routed = partition_set_route(partitions, rows),
                       .memory = stage_memory(base)};
    row_changes_reserve(&work.updates, work.routed.count, work.memory);
    for (uint32_t at = 0; at < work.routed.count; at++) {
        const uint32_t group = work.routed.groups[at];
        remember(&work, given_rows(partitions, group));
        partition_set_apply(partitions, &work.routed, at);
        if (base->node->special.has_key)
            compare_places(&partitions->shape, &work, given_rows(partitions, group));
        else
            compare_members(partitions, &work, given_rows(partitions, group));
    }
    row_changes all = list_changes(&work);
    bool ok = row_changes_emit(&all, base, &partitions->shape, &rows->header);
    partition_set_settle(partitions, &work.routed);
    partition_set_forget(partitions, rows->header.watermark_us);
    return ok;
}

static void top_save(const stage *base, state_writer *out)
{
    partition_set_save(&((const top_stage *)base)->partitions, out);
}

static void top_load(stage *base, state_reader *in)
{
    partition_set_load(&((top_stage *)base)->partitions, in);
}

const operator_kind top_changes_operator = {.size = sizeof(top_stage),
                                            .init = top_init,
                                            .release = top_release,
                                            .push = top_push,
                                            .save = top_save,
                                            .load = top_load};
