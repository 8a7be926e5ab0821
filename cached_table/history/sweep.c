/* "Replace all contents": the keys that a commit has not edited lose their period. */
#include "cached_table/history/store.h"

void history_end_sweep(history *self)
{
    history_scan_destroy(&self->sweep);
    key_list_release(&self->kept_keys);
}

void history_mark(history *self, period valid)
{
    ASSERT(self->is_open);
    history_end_sweep(self);
    self->kept_keys = key_list_new(0);
    self->sweep_filter = (history_filter){.valid = valid, .is_latest = true};
}

static batch *deletes_for(const history *self, const batch *found, arena *memory)
{
    key_ref key = {found->columns, self->key_columns.count, 0};
    const uint32_t *tags = key_tags(key, found->rows, memory);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, found->rows), count = 0;
    for (; key.row < found->rows; key.row++)
        if (!key_list_has(self->kept_keys, key, tags[key.row], 0, UINT64_MAX))
            rows[count++] = key.row;
    if (count == 0)
        return NULL;
    batch *deletes =
        batch_conform(batch_take(found, rows, count, memory), &self->timeline->schema, memory);
    deletes->signs = memset(arena_alloc(memory, count), SIGN_DELETE, count);
    const int64_t ends_us[] = {self->sweep_filter.valid.from_us, self->sweep_filter.valid.to_us};
    for (uint32_t i = 0; i < COUNT_OF(ends_us); i++)
        deletes->columns[self->columns.count + i] =
            column_repeat(TYPE_TIMESTAMPTZ, &(value){.as_int = ends_us[i]}, count, memory);
    return deletes;
}

bool history_sweep(history *self, arena *memory, batch **revisions, error *err)
{
    ASSERT(self->kept_keys);
    if (!self->sweep) {
        history_snapshot *from = history_snapshot_newest(self);
        self->sweep = history_scan_new(from, &self->sweep_filter, &self->key_columns);
        history_snapshot_destroy(&from);
    }
    arena *scratch = arena_new();
    edit_result result = {0};
    bool ok = true;
    for (batch *found; ok && !result.revisions; arena_reset(scratch)) {
        ok = history_scan_next(self->sweep, scratch, &found, err);
        if (!ok || !found)
            break;
        const batch *deletes = deletes_for(self, found, scratch);
        ok = !deletes ||
             history_edit(self, deletes, (edit_rules){0}, TIME_MAX, memory, &result, err);
    }
    arena_destroy(&scratch);
    *revisions = result.revisions;
    return ok;
}
