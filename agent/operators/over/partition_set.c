#include "agent/operators/over/partition_set.h"

#include "agent/operators/cells.h"
#include "agent/operators/saved_columns.h"

/* Up to this limit, a batch's best rows are picked by insertion before any is copied. */
#define MAX_PICKED_ROWS 128

void partition_set_init(partition_set *self, stage *owner, bool with_results)
{
    const plan_node *node = owner->node;
    *self = (partition_set){.owner = owner,
                            .settings = over_settings_of(node),
                            .watermark_us = WATERMARK_NONE,
                            .next_close_us = TIME_MAX};
    self->prunes = self->settings->limit != OVER_NO_LIMIT && !node->input->retracts;
    over_packing_init(owner, &self->shape, node->input->schema.count, with_results);
    over_keys_init(owner, &self->keys);
    self->partitions_array = key_table_attach(&self->keys, sizeof(held_partition));
    self->counts_array = key_table_attach(&self->keys, sizeof(uint32_t));
}

void partition_set_release(partition_set *self)
{
    for (uint32_t group = 0; group < key_table_count(&self->keys); group++)
        row_list_clear(&partition_set_at(self, group)->rows, &self->shape);
    key_table_release(&self->keys);
    packing_release(&self->shape);
}

static int64_t close_time(const partition_set *self, uint32_t group)
{
    int64_t close_us = TIME_MAX;
    VECTOR_EACH (key, self->settings->closing) {
        int64_t time_us = self->keys.keys.columns[key->operand].ints[group];
        close_us = MIN(close_us, time_plus(time_us, key->delay_us));
    }
    return close_us;
}

static void note_close_times(partition_set *self, uint32_t first_group)
{
    for (uint32_t group = first_group;
         self->settings->closing.count && group < key_table_count(&self->keys); group++)
        self->next_close_us = MIN(self->next_close_us, close_time(self, group));
}

/* A counting sort of the rows that pass their partition's bar. The counts are zero in between. */
static void bucket(partition_set *self, routed_batch *routed, const uint32_t *groups)
{
    arena *memory = stage_memory(self->owner);
    const uint32_t rows = routed->rows->rows;
    const held_partition *partitions = partition_set_at(self, 0);
    uint32_t *counts = key_table_states(&self->keys, self->counts_array);
    uint32_t *passed = ARENA_ARRAY(memory, uint32_t, rows), total = 0, touched = 0;
    for (uint32_t row = 0; row < rows; row++) {
        passed[total] = row;
        total += ~routed->source.prefixes[row] >= partitions[groups[row]].bar;
    }
    routed->groups = ARENA_ARRAY(memory, uint32_t, total + 1);
    for (uint32_t i = 0; i < total; i++) {
        routed->groups[touched] = groups[passed[i]];
        touched += counts[groups[passed[i]]]++ == 0;
    }
    routed->count = touched;
    routed->starts = ARENA_ARRAY(memory, uint32_t, touched + 1);
    routed->starts[0] = 0;
    for (uint32_t i = 0; i < touched; i++) {
        routed->starts[i + 1] = routed->starts[i] + counts[routed->groups[i]];
        counts[routed->groups[i]] = routed->starts[i];
    }
    routed->members = ARENA_ARRAY(memory, uint32_t, total);
    for (uint32_t i = 0; i < total; i++)
        routed->members[counts[groups[passed[i]]]++] = passed[i];
    for (uint32_t i = 0; i < touched; i++)
        counts[routed->groups[i]] = 0;
    routed->packed = ARENA_ARRAY(memory, packed_row *, total);
}

routed_batch partition_set_route(partition_set *self, const batch *rows)
{
    arena *memory = stage_memory(self->owner);
    rows = over_reject_late(self->owner, rows, self->settings->closing.items,
                            self->settings->closing.count, self->watermark_us);
    routed_batch routed = {.rows = rows,
                           .first_tag = over_tag(&self->shape, self->arrivals),
                           .tag_step = over_tag(&self->shape, 1)};
    if (!self->prunes)
        routed.effects = arena_zeroed(memory, rows->rows * sizeof(packed_row *));
    if (rows->rows == 0 || self->settings->limit == 0)
        return routed;
    self->arrivals += rows->rows;
    routed.source = packed_source_of(&self->shape, rows->columns, rows->rows, memory);
    const uint32_t known = key_table_count(&self->keys);
    bucket(self, &routed, key_table_resolve(&self->keys, rows->columns, rows->rows, memory));
    note_close_times(self, known);
    return routed;
}

/* The first `count` members of a partition. Each has its place in the batch as its number. */
static packed_rows pack_members(const partition_set *self, routed_batch *routed, uint32_t at,
                                uint32_t count)
{
    packed_rows made = {routed->packed + routed->starts[at], count, count};
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t row = routed->members[routed->starts[at] + i];
        made.items[i] = packed_new(&self->shape, &routed->source, row,
                                   routed->first_tag + routed->tag_step * row);
        made.items[i]->number = row;
    }
    return made;
}

static uint32_t member_count(const routed_batch *routed, uint32_t at)
{
    return routed->starts[at + 1] - routed->starts[at];
}

void partition_set_append(partition_set *self, routed_batch *routed, uint32_t at)
{
    packed_rows made = pack_members(self, routed, at, member_count(routed, at));
    row_list_append(&partition_set_at(self, routed->groups[at])->rows, &self->shape, made.items,
                    made.count);
}

static inline int members_order(const partition_set *self, const routed_batch *routed, uint32_t a,
                                uint32_t b)
{
    if (routed->source.prefixes[a] != routed->source.prefixes[b])
        return routed->source.prefixes[a] < routed->source.prefixes[b] ? -1 : 1;
    return rows_order(&self->shape.order, routed->rows->columns, a, routed->rows->columns, b);
}

/* Moves the best of a partition's members to the front, in order, and returns how many. */
static uint32_t pick_members(const partition_set *self, const routed_batch *routed, uint32_t at)
{
    uint32_t *members = routed->members + routed->starts[at], picked = 1;
    const uint32_t count = member_count(routed, at), limit = self->settings->limit;
    const bool ties = self->settings->keeps_ties;
    /* A later row goes before its equals if it compares as less than this. */
    const int wins = routed->tag_step < 0;
    for (uint32_t i = 1; i < count; i++) {
        const uint32_t row = members[i];
        if (picked >= limit &&
            members_order(self, routed, row, members[limit - 1]) >= (wins || ties))
            continue;
        uint32_t to = picked++;
        for (; to > 0 && members_order(self, routed, row, members[to - 1]) < wins; to--)
            members[to] = members[to - 1];
        members[to] = row;
        while (picked > limit &&
               (!ties || members_order(self, routed, members[picked - 1], members[limit - 1]) != 0))
            picked--;
    }
    return picked;
}

uint32_t partition_set_top(const partition_set *self, const row_list *rows)
{
    const int64_t limit = self->settings->limit;
    if (limit == OVER_NO_LIMIT || rows->count <= limit)
        return rows->count;
    packed_row *const *all = row_list_rows(rows);
    uint32_t count = limit;
    while (self->settings->keeps_ties && count < rows->count &&
           packed_compare_keys(&self->shape, all[count], all[limit - 1]) == 0)
        count++;
    return count;
}

static void raise_bar(const partition_set *self, held_partition *held)
{
    if (self->prunes && held->rows.count > 0 && held->rows.count >= self->settings->limit)
        held->bar = ~row_list_rows(&held->rows)[held->rows.count - 1]->prefix;
}

static void keep_best(partition_set *self, routed_batch *routed, uint32_t at)
{
    held_partition *held = partition_set_at(self, routed->groups[at]);
    const bool picks = self->settings->limit <= MAX_PICKED_ROWS;
    packed_rows made = pack_members(
        self, routed, at, picks ? pick_members(self, routed, at) : member_count(routed, at));
    if (!picks)
        packed_sort(&self->shape, made.items, made.count);
    arena *memory = stage_memory(self->owner);
    if (self->settings->limit == 1 && !self->settings->keeps_ties && held->rows.count == 1) {
        /* A lone row is replaced where it lies, so that its list never needs a block. */
        packed_row **only = row_list_rows(&held->rows);
        bool wins = packed_compare(&self->shape, made.items[0], *only) < 0;
        ARENA_PUSH(memory, routed->gone, wins ? *only : made.items[0]);
        *only = wins ? made.items[0] : *only;
    } else {
        row_list_merge(&held->rows, &self->shape, made.items, made.count);
        const uint32_t top = partition_set_top(self, &held->rows);
        for (uint32_t i = top; i < held->rows.count; i++)
            ARENA_PUSH(memory, routed->gone, row_list_rows(&held->rows)[i]);
        row_list_cut(&held->rows, &self->shape, top, held->rows.count - top);
    }
    raise_bar(self, held);
}

/* What is left of a partition's changes once those that cancel are taken out. */
typedef struct {
    packed_rows all, inserts;
    uint32_t *positions; /* of the deletes */
    uint32_t deletes;
} net_changes;

/* Of equal rows, the first deletes or else the last inserts take effect. So the effects, in the
 * order of the batch, never hold two rows with one key. */
static void net_equals(partition_set *self, routed_batch *routed, const row_list *rows,
                       packed_rows equals, net_changes *net)
{
    int64_t surplus = 0, inserts_left = 0;
    VECTOR_EACH (each, equals) {
        inserts_left += !batch_deletes(routed->rows, (*each)->number);
        surplus += batch_deletes(routed->rows, (*each)->number) ? -1 : 1;
    }
    uint32_t position = surplus < 0 ? row_list_find(rows, &self->shape, *equals.items, false) : 0;
    VECTOR_EACH (each, equals) {
        packed_row *row = *each, *effect = NULL;
        if (!batch_deletes(routed->rows, row->number)) {
            if (inserts_left-- <= surplus)
                effect = net->inserts.items[net->inserts.count++] = row;
        } else if (surplus < 0 && position < rows->count &&
                   packed_compare(&self->shape, row_list_rows(rows)[position], row) == 0) {
            surplus++;
            effect = row_list_rows(rows)[position];
            net->positions[net->deletes++] = position++;
            ARENA_PUSH(stage_memory(self->owner), routed->gone, effect);
        }
        routed->effects[row->number] = effect;
        if (effect != row)
            packed_free(&self->shape, row);
        if (effect)
            net->all.items[net->all.count++] = effect;
    }
}

static packed_rows apply_changes(partition_set *self, routed_batch *routed, row_list *rows,
                                 packed_rows sorted)
{
    arena *memory = stage_memory(self->owner);
    /* The effects overwrite the changes, which they never overtake. */
    net_changes net = {.all.items = sorted.items,
                       .inserts.items = ARENA_ARRAY(memory, packed_row *, sorted.count),
                       .positions = ARENA_ARRAY(memory, uint32_t, sorted.count)};
    for (size_t first = 0, end; first < sorted.count; first = end) {
        for (end = first + 1; end < sorted.count; end++)
            if (packed_compare(&self->shape, sorted.items[first], sorted.items[end]) != 0)
                break;
        net_equals(self, routed, rows, (packed_rows){sorted.items + first, end - first, 0}, &net);
    }
    row_list_remove(rows, &self->shape, net.positions, net.deletes);
    row_list_merge(rows, &self->shape, net.inserts.items, net.inserts.count);
    return net.all;
}

packed_rows partition_set_apply(partition_set *self, routed_batch *routed, uint32_t at)
{
    if (self->prunes) {
        keep_best(self, routed, at);
        return (packed_rows){0};
    }
    row_list *rows = &partition_set_at(self, routed->groups[at])->rows;
    packed_rows made = pack_members(self, routed, at, member_count(routed, at));
    packed_sort(&self->shape, made.items, made.count);
    if (routed->rows->signs)
        return apply_changes(self, routed, rows, made);
    VECTOR_EACH (row, made)
        routed->effects[(*row)->number] = *row;
    row_list_merge(rows, &self->shape, made.items, made.count);
    return made;
}

void partition_set_settle(partition_set *self, routed_batch *routed)
{
    VECTOR_EACH (row, routed->gone)
        packed_free(&self->shape, *row);
    uint32_t empty = 0;
    for (uint32_t i = 0; routed->rows->signs && i < routed->count; i++)
        if (partition_set_at(self, routed->groups[i])->rows.count == 0)
            routed->groups[empty++] = routed->groups[i];
    partition_set_remove(self, routed->groups, empty);
}

static int compare_closed(const void *a, const void *b, void *context)
{
    const partition_set *self = context;
    const uint32_t group_a = *(const uint32_t *)a, group_b = *(const uint32_t *)b;
    const int64_t a_us = close_time(self, group_a), b_us = close_time(self, group_b);
    int order = (a_us > b_us) - (a_us < b_us);
    const column *keys = self->keys.keys.columns;
    for (uint32_t i = 0; order == 0 && i < self->keys.keys.width; i++)
        order = column_compare_at(&keys[i], group_a, &keys[i], group_b);
    return order;
}

uint32_t *partition_set_close(partition_set *self, int64_t watermark_us, uint32_t *count)
{
    *count = 0;
    self->watermark_us = MAX(self->watermark_us, watermark_us);
    if (self->settings->closing.count == 0 || self->next_close_us > self->watermark_us ||
        self->watermark_us == WATERMARK_NONE)
        return NULL;
    uint32_t *closed =
        ARENA_ARRAY(stage_memory(self->owner), uint32_t, key_table_count(&self->keys));
    self->next_close_us = TIME_MAX;
    for (uint32_t group = 0; group < key_table_count(&self->keys); group++) {
        const int64_t close_us = close_time(self, group);
        if (close_us <= self->watermark_us)
            closed[(*count)++] = group;
        else
            self->next_close_us = MIN(self->next_close_us, close_us);
    }
    qsort_r(closed, *count, sizeof *closed, compare_closed, self);
    return closed;
}

void partition_set_remove(partition_set *self, uint32_t *groups, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        row_list_clear(&partition_set_at(self, groups[i])->rows, &self->shape);
    if (count > 0)
        key_table_remove(&self->keys, groups, count);
}

void partition_set_forget(partition_set *self, int64_t watermark_us)
{
    uint32_t count;
    uint32_t *closed = partition_set_close(self, watermark_us, &count);
    partition_set_remove(self, closed, count);
}

void partition_set_save(const partition_set *self, state_writer *out)
{
    arena *memory = arena_new();
    const uint32_t count = key_table_count(&self->keys);
    column sizes = column_new(TYPE_BIGINT, count, memory);
    packed_rows all = {0};
    for (uint32_t group = 0; group < count; group++) {
        const row_list *rows = &partition_set_at(self, group)->rows;
        sizes.ints[group] = rows->count;
        for (uint32_t i = 0; i < rows->count; i++)
            VECTOR_PUSH(all, row_list_rows(rows)[i]);
    }
    state_write_int(out, self->arrivals);
    state_write_int(out, self->watermark_us);
    key_table_save(&self->keys, out);
    columns_save(&sizes, 1, count, out);
    packed_rows_save(&self->shape, all, out);
    VECTOR_FREE(all);
    arena_destroy(&memory);
}

void partition_set_load(partition_set *self, state_reader *in)
{
    arena *memory = arena_new();
    self->arrivals = state_read_int(in);
    self->watermark_us = state_read_int(in);
    key_table_load(&self->keys, in, memory);
    column sizes = {.type = TYPE_BIGINT};
    const uint32_t count = key_table_count(&self->keys);
    bool fits = columns_load(&sizes, 1, in, memory) == count;
    packed_rows all = packed_rows_load(&self->shape, in, memory);
    size_t next = 0;
    for (uint32_t group = 0; fits && group < count; group++) {
        fits = sizes.ints[group] > 0 && (uint64_t)sizes.ints[group] <= all.count - next;
        if (!fits)
            break;
        held_partition *held = partition_set_at(self, group);
        row_list_append(&held->rows, &self->shape, all.items + next, sizes.ints[group]);
        raise_bar(self, held);
        next += sizes.ints[group];
    }
    if (!fits || next != all.count)
        state_reader_fail(in, "the state of OVER does not have the rows of each partition");
    for (; next < all.count; next++)
        packed_free(&self->shape, all.items[next]);
    note_close_times(self, 0);
    arena_destroy(&memory);
}
