/* Follows a table's definition: its columns and its declared indexes. */
#include "cached_table/table.h"

/* Moves a pool's tuples to a new format. A cell that the old one lacks is taken from `defaults`. */
static void convert_pool(ctable *self, slot_pool *pool, tuple_format *format, const tuple *defaults)
{
    tuple_format *old_format = &self->format;
    const tuple_cell **sources =
        ARENA_ARRAY(self->scratch, const tuple_cell *, format->cells.count);
    VECTOR_EACH (cell, format->cells)
        sources[cell->number] = tuple_format_find(old_format, cell->column_id, cell->number);
    uint64_t *is_vacant = bitmap_new(pool->end, self->scratch);
    VECTOR_EACH (slot, pool->vacant)
        bitmap_set(is_vacant, *slot);

    slot_pool converted = slot_pool_of(tuple_bytes(format));
    slot_pool_extend(&converted, pool->end);
    tuple *draft = arena_copy(self->scratch, defaults, tuple_bytes(format));
    for (uint32_t slot = 0; slot < pool->end; slot++) {
        tuple *old = slot_pool_at(pool, slot), *row = slot_pool_at(&converted, slot);
        memset(row, 0, tuple_bytes(format));
        *row = *old;
        if (old->is_dead || bitmap_get(is_vacant, slot))
            continue;
        VECTOR_EACH (cell, format->cells)
            if (sources[cell->number])
                tuple_copy_cell(draft, cell, old, sources[cell->number]);
        tuple_assign(format, row, true, draft);
        tuple_release(old_format, old);
    }
    converted.vacant = pool->vacant;
    pool->vacant = (slot_list){0};
    slot_pool_free(pool);
    *pool = converted;
}

static void convert(ctable *self, const schema *fields)
{
    tuple_format format = tuple_format_of(fields);
    column *columns = ARENA_ARRAY(self->scratch, column, fields->count);
    for (uint32_t i = 0; i < fields->count; i++) {
        value missing = tuple_missing_value(&fields->fields[i], self->scratch);
        columns[i] = column_repeat(fields->fields[i].type.id, &missing, 1, self->scratch);
    }
    tuple *defaults = arena_alloc(self->scratch, tuple_bytes(&format));
    tuples_pack(&format, columns, fields->count, 0, 1, defaults);
    VECTOR_EACH (cell, format.cells) {
        const tuple_cell *old = tuple_format_find(&self->format, cell->column_id, cell->number);
        ASSERT(!old || old->kind == cell->kind);
        cell->has_nulls = old ? old->has_nulls : cell->has_nulls;
    }

    convert_pool(self, &self->rows, &format, defaults);
    convert_pool(self, &self->versions, &format, defaults);
    tuple_format_free(&self->format);
    self->format = format;
    VECTOR_EACH (index, self->indexes)
        tuple_key_bind(&(*index)->key, &self->format);
}

static bool can_be_read(const ctable *self, uint32_t column_id)
{
    VECTOR_EACH (index, self->indexes)
        if (tuple_key_has(&(*index)->key, column_id))
            return true;
    return self->snapshots.count > 0;
}

/* Rewrites the rows if the cells that they need are not those that they have. */
static void follow_columns(ctable *self)
{
    arena_reset(self->scratch);
    const schema *defined = &self->definition->schema;
    schema needed = {ARENA_ARRAY(self->scratch, field, defined->count + self->format.cells.count),
                     0};
    for (uint32_t i = 0; i < defined->count; i++)
        needed.fields[needed.count++] = defined->fields[i];
    VECTOR_EACH (cell, self->format.cells)
        if (schema_find_id(defined, cell->column_id) < 0 && can_be_read(self, cell->column_id))
            needed.fields[needed.count++] =
                (field){.id = cell->column_id, .type = TYPE(cell->type)};

    bool is_same = needed.count == self->format.cells.count;
    for (uint32_t i = 0; is_same && i < needed.count; i++)
        is_same = needed.fields[i].id == self->format.cells.items[i].column_id;
    if (!is_same)
        convert(self, &needed);
}

void table_shed_dropped_columns(ctable *self)
{
    if (self->format.cells.count > self->definition->schema.count && self->snapshots.count == 0)
        follow_columns(self);
}

static column_list identifying_columns(const relation *definition, arena *memory)
{
    if (!definition->is_bag)
        return definition->key;
    column_list all = {ARENA_ARRAY(memory, uint32_t, definition->schema.count), 0};
    for (; all.count < definition->schema.count; all.count++)
        all.ids[all.count] = definition->schema.fields[all.count].id;
    return all;
}

void table_declare_indexes(ctable *self)
{
    VECTOR_EACH (index, self->indexes)
        (*index)->is_declared = false;
    self->primary = table_index_on(self, identifying_columns(self->definition, self->scratch));
    self->primary->is_declared = true;
    VECTOR_EACH (declared, self->definition->indexes)
        table_index_on(self, declared->columns)->is_declared = true;
    for (size_t i = self->indexes.count; i-- > 0;)
        table_index_collect(self->indexes.items[i]);
}

void ctable_alter(ctable *self, const relation *definition)
{
    ASSERT(self->open_stamp == 0 && definition->is_bag == self->definition->is_bag &&
           column_list_equal(definition->key, self->definition->key));
    relation *old = self->definition;
    self->definition = relation_retain(definition);
    relation_release(&old);

    follow_columns(self);
    ctable_index *primary = self->primary;
    primary->holders++;
    table_declare_indexes(self);
    /* A bag's order is that of all its columns. */
    if (self->primary != primary)
        VECTOR_EACH (index, self->indexes)
            table_index_forget_order(*index);
    primary->holders--;
    table_index_collect(primary);
    table_shed_dropped_columns(self);
}
