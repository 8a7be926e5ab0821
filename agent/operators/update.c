/* PLAN_UPDATE. */
#include "agent/operators/changes.h"
#include "agent/operators/key_table.h"
#include "agent/operators/operator.h"

typedef struct {
    stage base;
    key_table seen;   /* the keys of the old rows so far */
    uint32_t updated; /* the array that tells which of them were updated */
} update_stage;

static void update_init(stage *base)
{
    update_stage *self = (update_stage *)base;
    const plan_node *node = base->node;
    schema *key = ARENA_NEW(base->context->lasting, schema);
    key->fields = ARENA_ARRAY(base->context->lasting, field, node->update.once_by.count);
    VECTOR_EACH (index, node->update.once_by)
        key->fields[key->count++] = node->schema.fields[*index];
    key_table_init(&self->seen, key, stage_meter(base));
    self->updated = key_table_attach(&self->seen, sizeof(bool));
}

static void update_release(stage *base)
{
    key_table_release(&((update_stage *)base)->seen);
}

/* A second update would start from the same old row, and so undo the first. */
static bool check_once(stage *base, const batch *rows, const column *is_update)
{
    update_stage *self = (update_stage *)base;
    size_t count = base->node->update.once_by.count;
    if (count == 0 || rows->rows == 0)
        return true;
    column *keys = ARENA_ARRAY(stage_memory(base), column, count);
    for (size_t i = 0; i < count; i++)
        keys[i] = rows->columns[base->node->update.once_by.items[i]];
    const uint32_t *groups = key_table_resolve(&self->seen, keys, rows->rows, stage_memory(base));
    bool *updated = key_table_states(&self->seen, self->updated);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (!is_update->bools[row])
            continue;
        if (updated[groups[row]])
            return error_set(base->context->call.err, SQLSTATE_CARDINALITY,
                             "ON CONFLICT DO UPDATE cannot affect a row a second time; give each "
                             "key once, or use UPSERT, where the last wins");
        updated[groups[row]] = true;
    }
    return true;
}

static bool update_push(stage *self, input_side side, const batch *rows)
{
    (void)side;
    uint32_t width = self->node->schema.count;
    const column *is_update = &rows->columns[2 * width];
    if (!check_once(self, rows, is_update))
        return false;
    change_list changes = change_list_new(rows->rows, stage_memory(self));
    for (uint32_t row = 0; row < rows->rows; row++)
        change_list_add(&changes, row, plan_updates_row(self->node, is_update, row), true);

    batch *result = stage_output(self, &rows->header, 0);
    change_list_fill(&changes, rows->columns, rows->columns + width, result, stage_memory(self));
    return stage_emit(self, result);
}

const operator_kind update_operator = {.size = sizeof(update_stage),
                                       .init = update_init,
                                       .release = update_release,
                                       .push = update_push};
