/* A table's life, and its commits. */
#include "cached_table/table.h"

ctable *ctable_new(const relation *definition)
{
    ctable *self = NEW(ctable);
    self->definition = relation_retain(definition);
    self->references = 1;
    self->format = tuple_format_of(&definition->schema);
    self->rows = slot_pool_of(tuple_bytes(&self->format));
    self->versions = slot_pool_of(tuple_bytes(&self->format));
    self->scratch = arena_new();
    table_declare_indexes(self);
    return self;
}

static void free_tuples(ctable *self, slot_pool *pool)
{
    for (uint32_t slot = 0; self->format.heap_bytes > 0 && slot < pool->end; slot++)
        tuple_release(&self->format, slot_pool_at(pool, slot));
    slot_pool_free(pool);
}

void table_release(ctable *self)
{
    if (--self->references > 0)
        return;
    VECTOR_EACH (index, self->indexes)
        table_index_destroy(*index);
    VECTOR_FREE(self->indexes);
    VECTOR_FREE(self->snapshots);
    VECTOR_FREE(self->touched);
    free(self->marks);
    free_tuples(self, &self->rows);
    free_tuples(self, &self->versions);
    tuple_format_free(&self->format);
    arena_destroy(&self->scratch);
    relation_release(&self->definition);
    free(self);
}

void ctable_destroy(ctable **self)
{
    if (*self)
        table_release(*self);
    *self = NULL;
}

uint64_t ctable_rows(const ctable *self)
{
    return self->row_count;
}

size_t ctable_bytes(const ctable *self)
{
    size_t bytes = sizeof *self + slot_pool_bytes(&self->rows) + slot_pool_bytes(&self->versions) +
                   self->format.heap_bytes + self->touched.capacity * sizeof(uint32_t);
    VECTOR_EACH (index, self->indexes)
        bytes += table_index_bytes(*index);
    VECTOR_EACH (snapshot, self->snapshots)
        bytes += table_snapshot_bytes(*snapshot);
    return bytes;
}

void ctable_begin(ctable *self, uint64_t commit, uint64_t count_replaced_since)
{
    ASSERT(self->open_stamp == 0 && commit >= self->committed_stamp);
    table_shed_dropped_columns(self);
    self->open_stamp = commit + 1;
    self->recent_stamp = MIN(count_replaced_since, UINT64_MAX - 1) + 1;
}

void ctable_make_final(ctable *self)
{
    ASSERT(self->open_stamp != 0 && self->touched.count == 0);
    self->is_final = true;
}

static void vacate_if_unused(ctable *self, uint32_t slot)
{
    const tuple *row = table_row(self, slot);
    if (row->is_dead && row->older == SLOT_NONE)
        slot_pool_give(&self->rows, slot);
}

void table_forget_version(ctable *self, uint32_t slot, uint32_t version)
{
    tuple *newer = table_row(self, slot), *old = table_version(self, version);
    while (newer->older != version)
        newer = table_version(self, newer->older);
    newer->older = old->older;
    tuple_release(&self->format, old);
    slot_pool_give(&self->versions, version);
    vacate_if_unused(self, slot);
}

static void end_commit(ctable *self)
{
    self->open_stamp = 0;
    self->is_final = false;
    slot_list_clear(&self->touched);
    slot_pool_trim(&self->versions);
    slot_pool_trim(&self->rows);
    free(self->marks);
    self->marks = NULL;
}

void ctable_commit(ctable *self)
{
    ASSERT(self->open_stamp != 0);
    table_snapshots_end_commit(self, true);
    VECTOR_EACH (slot, self->touched) {
        uint32_t version = table_row(self, *slot)->older;
        if (version == SLOT_NONE)
            vacate_if_unused(self, *slot);
        else if (!table_snapshots_keep(self, *slot, version))
            table_forget_version(self, *slot, version);
    }
    self->committed_stamp = self->open_stamp;
    end_commit(self);
}

/* Takes the row out of the table, as if the commit had deleted it. */
static void withdraw(ctable *self, uint32_t slot)
{
    tuple *row = table_row(self, slot);
    if (row->is_dead)
        return;
    VECTOR_EACH (index, self->indexes)
        table_index_unlink(*index, slot);
    tuple_release(&self->format, row);
    row->is_dead = true;
    self->row_count--;
}

static void restore(ctable *self, uint32_t slot)
{
    tuple *row = table_row(self, slot);
    uint32_t version = row->older;
    if (version == SLOT_NONE) {
        slot_pool_give(&self->rows, slot);
        return;
    }
    tuple_share(&self->format, row, table_version(self, version));
    tuple_release(&self->format, table_version(self, version));
    slot_pool_give(&self->versions, version);
    VECTOR_EACH (index, self->indexes)
        table_index_link(*index, slot, tuple_key_tag(&(*index)->key, row));
    self->row_count++;
}

void ctable_rollback(ctable *self)
{
    ASSERT(self->open_stamp != 0 && !self->is_final);
    table_snapshots_end_commit(self, false);
    /* In two passes, since a key may have moved from one slot to another. */
    VECTOR_EACH (slot, self->touched)
        withdraw(self, *slot);
    VECTOR_EACH (slot, self->touched)
        restore(self, *slot);
    end_commit(self);
}
