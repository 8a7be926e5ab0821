#include "agent/operators/window_pool.h"

#include "agent/operators/cells.h"
#include "agent/operators/changes.h"
#include "agent/operators/saved_columns.h"
#include "agent/operators/window_grid.h"

/* Up to this many slots are kept for later windows when none is open. */
#define MAX_IDLE_SLOTS 256

static arena *memory_of(const window_pool *self)
{
    return stage_memory(self->owner);
}

static void make_slots(window_pool *self)
{
    self->slots = group_set_new(&self->work.spec);
    self->window_array = key_table_attach(&self->slots->table, sizeof(open_window));
    self->windows = NULL;
    self->free_slot = NO_SLOT;
    self->free_row = 0;
    row_store_init(&self->rows, &self->arguments, stage_meter(self->owner));
}

static void release_slots(window_pool *self)
{
    group_set_destroy(&self->slots);
    row_store_release(&self->rows);
    window_queue_release(&self->by_end);
    window_queue_release(&self->by_timeout);
}

/* The one key is a column that no argument can be. The time is evaluated in its place. */
static void plan_work(window_pool *self)
{
    const plan_node *node = self->owner->node;
    arena *lasting = self->owner->context->lasting;
    self->by_slot = *node;
    self->by_slot.aggregate.keys = (expr_list){0};
    ARENA_PUSH(lasting, self->by_slot.aggregate.keys,
               expr_column(node->input->schema.count, TYPE(TYPE_BIGINT), lasting));
    stage planned = *self->owner;
    planned.node = &self->by_slot;
    aggregation *work = &self->work;
    aggregation_init(work, &planned);
    work->owner = self->owner;

    self->arguments = work->input_fields;
    uint32_t time = node->aggregate.window.time_column;
    work->inputs.items[0] = expr_column(time, node->input->schema.fields[time].type, lasting);
    VECTOR_EACH (key, node->aggregate.keys)
        ARENA_PUSH(lasting, work->inputs, *key);
    work->input_fields = schema_of_expressions(&work->inputs, lasting);
    self->keys = schema_of_expressions(&node->aggregate.keys, lasting);
}

void window_pool_init(window_pool *self, stage *owner, size_t group_bytes, bool keeps_groups)
{
    ASSERT(!owner->node->input->retracts);
    *self = (window_pool){.owner = owner,
                          .grows = owner->node->aggregate.emit == EMIT_CHANGES,
                          .group_bytes = group_bytes,
                          .keeps_groups = keeps_groups,
                          .by_end.meter = stage_meter(owner),
                          .by_timeout.meter = stage_meter(owner)};
    plan_work(self);
    self->merges = group_spec_merges(&self->work.spec);
    key_table_init(&self->groups, &self->keys, stage_meter(owner));
    self->group_array = key_table_attach(&self->groups, group_bytes);
    make_slots(self);
}

void window_pool_release(window_pool *self)
{
    release_slots(self);
    key_table_release(&self->groups);
}

const batch *window_pool_evaluate(window_pool *self, const batch **rows)
{
    return aggregation_evaluate(&self->work, rows);
}

const uint32_t *window_pool_begin(window_pool *self, const batch *evaluated)
{
    self->noted.evaluated = evaluated;
    return key_table_resolve(&self->groups, evaluated->columns + self->arguments.count,
                             evaluated->rows, memory_of(self));
}

/* Gives the set groups up to that number, each keyed by its own. */
static void extend_set(group_set *set, uint32_t count, arena *memory)
{
    uint32_t first = group_set_count(set);
    column numbers = column_new(TYPE_BIGINT, count - first, memory);
    for (uint32_t i = first; i < count; i++)
        numbers.ints[i - first] = i;
    key_table_resolve(&set->table, &numbers, count - first, memory);
}

static void add_slots(window_pool *self)
{
    uint32_t first = group_set_count(self->slots), count = first + MIN(MAX(first, 8), BATCH_ROWS);
    extend_set(self->slots, count, memory_of(self));
    self->windows = key_table_states(&self->slots->table, self->window_array);
    for (uint32_t slot = count - 1; slot >= MAX(first, NO_SLOT + 1); slot--) {
        self->windows[slot].later = self->free_slot;
        self->free_slot = slot;
    }
}

uint32_t window_pool_open(window_pool *self, uint32_t group, uint32_t earlier, int64_t start_us,
                          int64_t end_us)
{
    if (self->free_slot == NO_SLOT)
        add_slots(self);
    open_window *windows = self->windows;
    window_group *list = window_pool_group(self, group);
    uint32_t slot = self->free_slot, *link = earlier ? &windows[earlier].later : &list->oldest;
    self->free_slot = windows[slot].later;
    windows[slot] = (open_window){.start_us = start_us,
                                  .end_us = end_us,
                                  .serial = ++self->last_serial,
                                  .group = group,
                                  .earlier = earlier,
                                  .later = *link};
    *(*link ? &windows[*link].earlier : &list->newest) = slot;
    *link = slot;
    self->open_count++;
    return slot;
}

static void note_view(window_pool *self, uint32_t slot, uint32_t parts)
{
    const open_window *window = &self->windows[slot];
    ARENA_PUSH(memory_of(self), self->noted.views,
               (window_view){slot, parts, window->start_us, window->end_us});
}

void window_pool_touch(window_pool *self, uint32_t slot)
{
    if (!self->grows || self->windows[slot].touched)
        return;
    self->windows[slot].touched = true;
    note_view(self, slot, 1);
}

void window_pool_reserve(window_pool *self)
{
    slot_list *rows = &self->noted.added_rows, *slots = &self->noted.added_slots;
    size_t needed = rows->count + self->noted.evaluated->rows;
    rows->items =
        arena_vector_grow(memory_of(self), rows->items, &rows->capacity, needed, sizeof(uint32_t));
    slots->items = arena_vector_grow(memory_of(self), slots->items, &slots->capacity, needed,
                                     sizeof(uint32_t));
}

void window_pool_merge(window_pool *self, uint32_t into, uint32_t from)
{
    ASSERT(self->noted.added_rows.count == 0);
    window_pool_touch(self, into);
    window_pool_touch(self, from);
    self->windows[from].absorbed = true;
    ARENA_PUSH(memory_of(self), self->noted.merged, (window_merge){into, from});
    window_pool_drop(self, from);
}

void window_pool_give(window_pool *self, uint32_t slot, uint32_t parts)
{
    if (!self->grows)
        note_view(self, slot, parts);
}

void window_pool_check_group(window_pool *self, uint32_t group)
{
    if (!self->keeps_groups && !((window_group *)window_pool_group(self, group))->oldest)
        ARENA_PUSH(memory_of(self), self->noted.emptied, group);
}

void window_pool_drop(window_pool *self, uint32_t slot)
{
    open_window *windows = self->windows, *gone = &windows[slot];
    window_group *list = window_pool_group(self, gone->group);
    *(gone->earlier ? &windows[gone->earlier].later : &list->oldest) = gone->later;
    *(gone->later ? &windows[gone->later].earlier : &list->newest) = gone->earlier;
    gone->serial = 0;
    self->open_count--;
    ARENA_PUSH(memory_of(self), self->noted.dropped, slot);
    window_pool_check_group(self, gone->group);
}

static bool is_still_open(const void *windows, const queued_window *entry)
{
    return ((const open_window *)windows)[entry->slot].serial == entry->serial;
}

void window_pool_enqueue(window_pool *self, window_queue *queue, uint32_t slot, int64_t due_us)
{
    /* Windows that close long before their time-outs would otherwise fill the queue. */
    if (queue->count / 2 > self->open_count + MAX_IDLE_SLOTS)
        window_queue_purge(queue, is_still_open, self->windows);
    window_queue_push(queue, (queued_window){due_us, self->windows[slot].serial, slot});
}

uint32_t window_pool_next_due(window_pool *self, window_queue *queue, int64_t until_us)
{
    for (queued_window entry; window_queue_pop(queue, until_us, &entry);) {
        const open_window *window = &self->windows[entry.slot];
        if (!is_still_open(self->windows, &entry))
            continue;
        if (queue != &self->by_end || window->end_us == entry.due_us)
            return (uint32_t)entry.slot;
        window_pool_enqueue(self, queue, (uint32_t)entry.slot, window->end_us);
    }
    return NO_SLOT;
}

static void *state_of(const group_set *set, uint32_t call, uint32_t group)
{
    return (char *)key_table_states(&set->table, set->first_array + call) +
           group * set->spec->calls[call].accumulator.kind->state_bytes;
}

static void merge_states(const window_pool *self, group_set *set, uint32_t into, uint32_t slot)
{
    for (uint32_t i = 0; i < self->work.spec.call_count; i++) {
        accumulator *each = &self->work.spec.calls[i].accumulator;
        each->kind->merge(each, state_of(set, i, 0), &into, state_of(self->slots, i, slot), 1);
    }
}

/* Rows are numbered from 1 here, and 0 is none. */
static int64_t *row_link(const window_pool *self, uint32_t row)
{
    return &self->rows.columns[0].ints[row - 1];
}

static void append_rows(window_pool *self, open_window *window, uint32_t first, uint32_t last)
{
    if (window->last_row)
        *row_link(self, window->last_row) = first;
    else
        window->first_row = first;
    window->last_row = last;
}

static void apply_merges(window_pool *self)
{
    VECTOR_EACH (each, self->noted.merged) {
        open_window *from = &self->windows[each->from];
        if (self->merges)
            merge_states(self, self->slots, each->into, each->from);
        else if (from->first_row)
            append_rows(self, &self->windows[each->into], from->first_row, from->last_row);
        from->first_row = from->last_row = 0;
    }
}

static void keep_rows(window_pool *self)
{
    const batch *evaluated = self->noted.evaluated;
    column *source =
        arena_copy(memory_of(self), evaluated->columns, self->arguments.count * sizeof(column));
    source[0] = column_repeat(TYPE_BIGINT, &(value){0}, evaluated->rows, memory_of(self));
    for (size_t i = 0; i < self->noted.added_rows.count; i++) {
        uint32_t kept = self->free_row, row = self->noted.added_rows.items[i];
        if (kept) {
            self->free_row = (uint32_t)*row_link(self, kept);
            row_store_replace(&self->rows, kept - 1, source, row);
        } else {
            row_store_append(&self->rows, source, row);
            kept = self->rows.count;
        }
        append_rows(self, &self->windows[self->noted.added_slots.items[i]], kept, kept);
    }
}

static void apply_additions(window_pool *self)
{
    const uint32_t *rows = self->noted.added_rows.items;
    uint32_t count = (uint32_t)self->noted.added_rows.count;
    if (count == 0)
        return;
    if (!self->merges) {
        keep_rows(self);
        return;
    }
    batch added = *self->noted.evaluated;
    added.schema = &self->arguments;
    uint32_t moved = count ^ added.rows;
    for (uint32_t i = 0; i < count; i++)
        moved |= rows[i] ^ i;
    group_set_accumulate(self->slots,
                         moved ? batch_take(&added, rows, count, memory_of(self)) : &added,
                         self->noted.added_slots.items, memory_of(self));
}

/* A set with a group for each view. */
static group_set *combine(window_pool *self)
{
    arena *memory = memory_of(self);
    const window_view_list *views = &self->noted.views;
    group_set *set = group_set_new(&self->work.spec);
    extend_set(set, (uint32_t)views->count, memory);
    slot_list rows = {0}, owners = {0};
    for (uint32_t i = 0; i < views->count; i++) {
        uint32_t slot = views->items[i].slot;
        for (uint32_t left = views->items[i].parts; left > 0; left--) {
            if (self->merges)
                merge_states(self, set, i, slot);
            for (uint32_t row = self->windows[slot].first_row; row;
                 row = (uint32_t)*row_link(self, row)) {
                ARENA_PUSH(memory, rows, row - 1);
                ARENA_PUSH(memory, owners, i);
            }
            slot = self->windows[slot].later;
        }
    }
    if (rows.count == 0)
        return set;
    batch kept = {.schema = &self->arguments,
                  .rows = (uint32_t)rows.count,
                  .columns = ARENA_ARRAY(memory, column, self->arguments.count)};
    row_store_take(&self->rows, rows.items, kept.rows, kept.columns, memory);
    for (uint32_t i = 0; i < kept.rows; i++)
        kept.columns[0].ints[i] = owners.items[i];
    group_set_accumulate(set, &kept, owners.items, memory);
    return set;
}

/* The output's columns for the noted views. */
static column *view_columns(window_pool *self, evaluation *outcome)
{
    arena *memory = outcome->memory;
    const plan_node *node = self->owner->node;
    uint32_t count = (uint32_t)self->noted.views.count, at = self->keys.count;
    uint32_t *slots = ARENA_ARRAY(memory, uint32_t, count);
    uint32_t *groups = ARENA_ARRAY(memory, uint32_t, count);
    int64_t *edges[] = {ARENA_ARRAY(memory, int64_t, count), ARENA_ARRAY(memory, int64_t, count)};
    bool ready = self->merges;
    for (uint32_t i = 0; i < count; i++) {
        const window_view *view = &self->noted.views.items[i];
        slots[i] = view->slot;
        groups[i] = self->windows[view->slot].group;
        edges[0][i] = view->start_us;
        edges[1][i] = view->end_us;
        ready &= view->parts == 1;
    }
    column *columns = ARENA_ARRAY(memory, column, node->schema.count);
    row_store_take(&self->groups.keys, groups, count, columns, memory);
    for (size_t i = 0; i < COUNT_OF(edges); i++, at++)
        columns[at] = window_values_of(&node->aggregate.window, node->schema.fields[at].type.id,
                                       edges[i], count, memory);
    group_set *combined = ready ? NULL : combine(self);
    group_set_results(ready ? self->slots : combined, ready ? slots : row_numbers(0, count, memory),
                      count, columns + at, outcome);
    group_set_destroy(&combined);
    return columns;
}

static bool give_closed(window_pool *self, batch *result)
{
    evaluation outcome = stage_evaluation(self->owner);
    result->columns = view_columns(self, &outcome);
    return stage_emit_checked(self->owner, result, &outcome);
}

/* A window is known by its start, so one whose start moves is deleted and inserted. Deletes come
 * first, as another window may take over the edge of one that goes. */
static bool give_changes(window_pool *self, const column *before, batch *result)
{
    arena *memory = memory_of(self);
    uint32_t count = result->rows, start = self->keys.count, width = result->schema->count;
    VECTOR_EACH (view, self->noted.views) {
        view->start_us = self->windows[view->slot].start_us;
        view->end_us = self->windows[view->slot].end_us;
    }
    evaluation outcome = stage_evaluation(self->owner);
    batch after = *result;
    after.columns = view_columns(self, &outcome);
    const error **causes = failures_by_row(&outcome, count);
    change_list changes = change_list_new(count, memory);
    for (uint32_t i = 0; i < count; i++) {
        open_window *window = &self->windows[self->noted.views.items[i].slot];
        if (window->shown && (window->absorbed || (causes && causes[i]) ||
                              !column_equal_at(&before[start], i, &after.columns[start], i))) {
            change_list_add(&changes, i, true, false);
            window->shown = false;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        open_window *window = &self->windows[self->noted.views.items[i].slot];
        window->touched = false;
        if (window->absorbed)
            continue;
        if (causes && causes[i]) {
            if (!stage_fail_row(self->owner, &after, i, causes[i]))
                return false;
            continue;
        }
        if (!window->shown ||
            !rows_equal(before + start, i, after.columns + start, i, width - start, true))
            change_list_add(&changes, i, window->shown, true);
        window->shown = true;
    }
    change_list_fill(&changes, before, after.columns, result, memory);
    return stage_emit(self->owner, result);
}

static void free_slot(window_pool *self, uint32_t slot)
{
    for (uint32_t i = 0; self->merges && i < self->work.spec.call_count; i++) {
        accumulator *each = &self->work.spec.calls[i].accumulator;
        if (each->kind->release)
            each->kind->release(each, state_of(self->slots, i, slot));
        memset(state_of(self->slots, i, slot), 0, each->kind->state_bytes);
    }
    open_window *window = &self->windows[slot];
    if (window->last_row) {
        *row_link(self, window->last_row) = self->free_row;
        self->free_row = window->first_row;
    }
    *window = (open_window){.later = self->free_slot};
    self->free_slot = slot;
}

bool window_pool_settle(window_pool *self, const batch_header *header)
{
    uint32_t count = (uint32_t)self->noted.views.count;
    evaluation told_before = stage_evaluation(self->owner);
    const column *before = self->grows && count ? view_columns(self, &told_before) : NULL;
    apply_merges(self);
    apply_additions(self);
    bool ok = true;
    if (count > 0) {
        batch *result = stage_output(self->owner, header, count);
        result->header.watermark_us = self->owner->watermark_us;
        ok = before ? give_changes(self, before, result) : give_closed(self, result);
    }
    VECTOR_EACH (slot, self->noted.dropped)
        free_slot(self, *slot);
    self->noted.added_rows.count = self->noted.dropped.count = 0;
    self->noted.merged.count = self->noted.views.count = 0;
    return ok;
}

static void remove_empty_groups(window_pool *self)
{
    uint32_t count, empty = 0;
    uint32_t *groups =
        key_table_touched(&self->groups, self->noted.emptied.items,
                          (uint32_t)self->noted.emptied.count, &count, memory_of(self));
    for (uint32_t i = 0; i < count; i++)
        if (!((window_group *)window_pool_group(self, groups[i]))->oldest)
            groups[empty++] = groups[i];
    key_table_remove(&self->groups, groups, empty);
    for (uint32_t i = 0; i < empty; i++) {
        if (groups[i] >= key_table_count(&self->groups))
            continue;
        const window_group *moved = window_pool_group(self, groups[i]);
        for (uint32_t slot = moved->oldest; slot; slot = self->windows[slot].later)
            self->windows[slot].group = groups[i];
    }
}

bool window_pool_end(window_pool *self, const batch_header *header)
{
    bool ok = window_pool_settle(self, header);
    if (self->noted.emptied.count)
        remove_empty_groups(self);
    memset(&self->noted, 0, sizeof self->noted);
    if (self->open_count == 0 &&
        MAX(group_set_count(self->slots), self->rows.count) > MAX_IDLE_SLOTS) {
        release_slots(self);
        make_slots(self);
    }
    return ok;
}

void window_pool_save(const window_pool *self, state_writer *out)
{
    arena *memory = arena_new();
    key_table_save(&self->groups, out);
    key_table_save_words(&self->groups, self->group_array, out, memory);
    group_set_save(self->slots, out);
    key_table_save_words(&self->slots->table, self->window_array, out, memory);
    columns_save(self->rows.columns, self->rows.width, self->rows.count, out);
    state_write_int(out, self->free_slot);
    state_write_int(out, self->free_row);
    state_write_int(out, self->open_count);
    state_write_int(out, self->last_serial);
    window_queue_save(&self->by_end, out);
    window_queue_save(&self->by_timeout, out);
    arena_destroy(&memory);
}

void window_pool_load(window_pool *self, state_reader *in)
{
    arena *memory = arena_new();
    key_table_load(&self->groups, in, memory);
    key_table_load_words(&self->groups, self->group_array, in, memory);
    group_set_load(self->slots, in);
    key_table_load_words(&self->slots->table, self->window_array, in, memory);
    self->windows = key_table_states(&self->slots->table, self->window_array);
    column *kept = ARENA_ARRAY(memory, column, self->rows.width);
    for (uint32_t i = 0; i < self->rows.width; i++)
        kept[i] = (column){.type = self->rows.columns[i].type};
    uint32_t count = columns_load(kept, self->rows.width, in, memory);
    if (count > 0)
        row_store_append_rows(&self->rows, kept, NULL, count);
    self->free_slot = (uint32_t)state_read_int(in);
    self->free_row = (uint32_t)state_read_int(in);
    self->open_count = (uint32_t)state_read_int(in);
    self->last_serial = state_read_int(in);
    window_queue_load(&self->by_end, group_set_count(self->slots), in);
    window_queue_load(&self->by_timeout, group_set_count(self->slots), in);
    arena_destroy(&memory);
}
