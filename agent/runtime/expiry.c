#include "agent/runtime/expiry.h"

#include "agent/runtime/commit.h"
#include "agent/runtime/timeline.h"
#include "base/calendar.h"

#define STEPS_PER_PROBE 1024

static relation *define_times(const relation *table)
{
    relation *times = relation_new();
    const uint32_t keys = table->key.count;
    times->name = arena_strdup(times->memory, table->name);
    times->kind = RELATION_CTABLE;
    times->schema = (schema){ARENA_ARRAY(times->memory, field, keys + 1), keys + 1};
    times->key = (column_list){ARENA_ARRAY(times->memory, uint32_t, keys + 1), keys};
    for (uint32_t at = 0; at < keys; at++) {
        const field *key =
            &table->schema.fields[schema_find_id(&table->schema, table->key.ids[at])];
        times->schema.fields[at] = (field){.id = at + 1, .name = "key", .type = key->type};
        times->key.ids[at] = at + 1;
    }
    times->schema.fields[keys] = (field){.id = keys + 1, .name = "step", .type = TYPE(TYPE_BIGINT)};
    times->next_column_id = keys + 2;
    return times;
}

expiry *expiry_new(const topic *owner, int64_t now_us)
{
    expiry *self = NEW(expiry);
    self->definition = define_times(owner->definition);
    self->times = ctable_new(self->definition);
    uint32_t step_id = self->definition->schema.count;
    self->by_step = ctable_index_acquire(self->times, (column_list){&step_id, 1});
    self->next_step = INT64_MAX;

    arena *memory = arena_new();
    ctable_snapshot *present = ctable_snapshot_new(owner->table);
    for (batch *rows; (rows = ctable_snapshot_next(present, &owner->definition->schema, memory));) {
        rows->header.commit_time_us = now_us;
        expiry_follow(self, owner, rows, memory);
        arena_reset(memory);
    }
    ctable_snapshot_destroy(&present);
    arena_destroy(&memory);
    return self;
}

void expiry_destroy(expiry **self)
{
    if (!*self)
        return;
    ctable_index_release(&(*self)->by_step);
    ctable_destroy(&(*self)->times);
    relation_release(&(*self)->definition);
    free(*self);
    *self = NULL;
}

void expiry_follow(expiry *self, const topic *owner, const batch *changes, arena *memory)
{
    const column_list key = owner->definition->key;
    const value step = {.as_int = floor_divide(changes->header.commit_time_us, EXPIRY_STEP_US)};
    batch times = {.schema = &self->definition->schema,
                   .rows = changes->rows,
                   .columns = ARENA_ARRAY(memory, column, key.count + 1),
                   .signs = changes->signs};
    for (uint32_t at = 0; at < key.count; at++)
        times.columns[at] = changes->columns[schema_find_id(changes->schema, key.ids[at])];
    times.columns[key.count] = column_repeat(TYPE_BIGINT, &step, changes->rows, memory);

    self->commit++;
    ctable_begin(self->times, self->commit, self->commit);
    ctable_apply(self->times, &times);
    ctable_commit(self->times);
    self->next_step = MIN(self->next_step, step.as_int);
}

/* Some keys that were last written in the `count` steps from `next_step`; or NULL. */
static const batch *find_due(expiry *self, uint32_t count, arena *memory)
{
    column steps = column_new(TYPE_BIGINT, count, memory);
    for (uint32_t at = 0; at < count; at++)
        steps.ints[at] = self->next_step + at;
    ctable_probe probe = {.keys = &steps, .key_rows = count};
    ctable_matches found;
    while (ctable_index_probe(self->by_step, &probe, &self->definition->schema, memory, &found))
        if (found.rows->rows > 0)
            return found.rows;
    return NULL;
}

static void delete_keys(partition *home, topic *owner, const batch *keys, arena *memory)
{
    const relation *table = owner->definition;
    batch *deletes = batch_new(&table->schema, keys->rows, memory);
    for (uint32_t at = 0; at < table->schema.count; at++)
        deletes->columns[at] =
            column_repeat(table->schema.fields[at].type.id, &VALUE_NULL, keys->rows, memory);
    for (uint32_t at = 0; at < table->key.count; at++)
        deletes->columns[schema_find_id(&table->schema, table->key.ids[at])] = keys->columns[at];
    deletes->signs = memset(arena_alloc(memory, keys->rows), SIGN_DELETE, keys->rows);

    commit_begin(home, 0);
    if (owner->timeline)
        timeline_expire(home, owner->timeline, deletes);
    else
        commit_queue(home, owner, deletes);
    commit_drain(home);
    commit_end(home);
}

bool expiry_step(partition *home, topic *owner)
{
    expiry *self = owner->expiry;
    const int64_t oldest_us = clock_wall_us(home->host->clock) - owner->definition->options.ttl_us;
    const int64_t end_step = floor_divide(oldest_us, EXPIRY_STEP_US);
    if (ctable_rows(self->times) == 0)
        self->next_step = INT64_MAX;
    if (self->next_step >= end_step)
        return false;

    arena *memory = arena_new();
    const uint32_t count = (uint32_t)MIN(end_step - self->next_step, STEPS_PER_PROBE);
    const batch *due = find_due(self, count, memory);
    if (due)
        delete_keys(home, owner, due, memory);
    else
        self->next_step += count;
    arena_destroy(&memory);
    return true;
}
