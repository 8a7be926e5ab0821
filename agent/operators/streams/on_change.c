/* ON_CHANGE. Between batches, the table has just the keys whose condition is true. */
#include "agent/operators/key_table.h"
#include "agent/operators/streams/carried.h"
#include "agent/operators/streams/time_queue.h"

typedef struct {
    stage base;
    const on_change_settings *settings;
    key_table keys;
    uint32_t truths; /* its array of bool */
    /* If the rows are ordered: */
    time_queue waiting;
    batch_header header; /* of the last push */
} on_change;

static void on_change_init(stage *base)
{
    on_change *self = (on_change *)base;
    self->settings = base->node->special.settings;
    schema keys = key_fields_of(base, self->settings->key_count);
    key_table_init(&self->keys, &keys, stage_meter(base));
    self->truths = key_table_attach(&self->keys, sizeof(bool));
    if (self->settings->ordered)
        time_queue_init(&self->waiting, base, &base->node->input->schema, self->settings->time, 0);
}

static void on_change_release(stage *base)
{
    on_change *self = (on_change *)base;
    key_table_release(&self->keys);
    if (self->settings->ordered)
        time_queue_release(&self->waiting);
}

static inline bool holds(const column *condition, uint32_t row)
{
    return condition->bools[row] && !column_is_null(condition, row);
}

/* Each row's group. A key that is false throughout gets none. */
static const uint32_t *groups_of(on_change *self, const batch *rows)
{
    arena *memory = stage_memory(&self->base);
    uint32_t key_count = self->settings->key_count, count = 0;
    uint32_t *true_rows = ARENA_ARRAY(memory, uint32_t, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++) {
        true_rows[count] = row;
        count += holds(&rows->columns[key_count], row);
    }
    column *keys = ARENA_ARRAY(memory, column, key_count);
    for (uint32_t i = 0; i < key_count; i++)
        keys[i] = column_take(&rows->columns[i], true_rows, count, memory);
    key_table_resolve(&self->keys, keys, count, memory);
    return key_table_find(&self->keys, rows->columns, rows->rows, memory);
}

static void forget_false_keys(on_change *self, const uint32_t *fallen, uint32_t count)
{
    const bool *truths = key_table_states(&self->keys, self->truths);
    uint32_t *groups =
        key_table_touched(&self->keys, fallen, count, &count, stage_memory(&self->base));
    uint32_t still_false = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!truths[groups[i]])
            groups[still_false++] = groups[i];
    key_table_remove(&self->keys, groups, still_false);
}

/* The output for rows that are in their final order. */
static batch *find_changes(on_change *self, const batch *rows)
{
    stage *base = &self->base;
    arena *memory = stage_memory(base);
    const column *condition = &rows->columns[self->settings->key_count];
    const uint32_t *groups = groups_of(self, rows);
    bool *truths = key_table_states(&self->keys, self->truths);
    uint32_t *risen = ARENA_ARRAY(memory, uint32_t, rows->rows), rises = 0;
    uint32_t *fallen = ARENA_ARRAY(memory, uint32_t, rows->rows), falls = 0;
    for (uint32_t row = 0; row < rows->rows; row++) {
        uint32_t group = groups[row];
        if (group == ROW_NONE || truths[group] == holds(condition, row))
            continue;
        truths[group] = !truths[group];
        if (truths[group])
            risen[rises++] = row;
        else
            fallen[falls++] = group;
    }
    forget_false_keys(self, fallen, falls);

    const column *changes = batch_take(rows, risen, rises, memory)->columns;
    batch *result = stage_output_for(base, rows, risen, rises);
    column *added = carry_columns(base, changes, result);
    if (self->settings->ordered)
        *added = changes[self->settings->time.column];
    return result;
}

static bool on_change_push(stage *base, input_side side, const batch *rows)
{
    (void)side;
    on_change *self = (on_change *)base;
    if (!self->settings->ordered) {
        if (!row_store_check_room(&self->keys.keys, rows->rows, base->context->call.err))
            return false;
        return stage_emit(base, find_changes(self, rows));
    }
    self->header = rows->header;
    base->pending = stage_is_continuous(base);
    return time_queue_add(&self->waiting, rows, rows->columns);
}

static void on_change_finish(stage *base)
{
    on_change *self = (on_change *)base;
    self->header = header_without_push(self->header.commit_time_us, WATERMARK_NONE);
    base->pending = self->settings->ordered;
}

static bool on_change_resume(stage *base)
{
    on_change *self = (on_change *)base;
    int64_t horizon_us = time_queue_horizon(&self->waiting);
    if (!time_queue_has(&self->waiting, horizon_us)) {
        base->pending = false;
        return stage_emit_nothing(base, &self->header);
    }
    batch *result = find_changes(self, time_queue_take(&self->waiting, horizon_us));
    result->header = self->header;
    return stage_emit_part(base, result, !time_queue_has(&self->waiting, horizon_us));
}

static void on_change_save(const stage *base, state_writer *out)
{
    const on_change *self = (const on_change *)base;
    key_table_save(&self->keys, out);
    if (self->settings->ordered)
        time_queue_save(&self->waiting, out);
}

static void on_change_load(stage *base, state_reader *in)
{
    on_change *self = (on_change *)base;
    arena *memory = arena_new();
    key_table_load(&self->keys, in, memory);
    arena_destroy(&memory);
    memset(key_table_states(&self->keys, self->truths), true, key_table_count(&self->keys));
    if (self->settings->ordered)
        time_queue_load(&self->waiting, in);
}

const operator_kind on_change_operator = {.size = sizeof(on_change),
                                          .init = on_change_init,
                                          .release = on_change_release,
                                          .push = on_change_push,
                                          .finish = on_change_finish,
                                          .resume = on_change_resume,
                                          .save = on_change_save,
                                          .load = on_change_load};
