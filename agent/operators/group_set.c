#include "agent/operators/group_set.h"

#include "agent/operators/metered.h"

void group_call_init(group_call *self, const group_spec *spec, const aggregate_call *call,
                     uint32_t argument, arena *lasting)
{
    *self = (group_call){.argument = argument};
    accumulator_init(&self->accumulator, call, spec->retracts, lasting, spec->meter);
    self->distinct = call->distinct && call->argument && !self->accumulator.ignores_repeats;
    if (!self->distinct)
        return;
    uint32_t keys = spec->keys.count;
    self->distinct_fields = (schema){ARENA_ARRAY(lasting, field, keys + 1), keys + 1};
    memcpy(self->distinct_fields.fields, spec->keys.fields, keys * sizeof(field));
    self->distinct_fields.fields[keys] = (field){.type = call->argument->type};
}

bool group_spec_merges(const group_spec *self)
{
    for (uint32_t i = 0; i < self->call_count; i++)
        if (self->calls[i].distinct)
            return false;
    return !self->retracts;
}

static size_t set_bytes(const group_spec *spec)
{
    return sizeof(group_set) + spec->call_count * sizeof(key_table *);
}

static void *states_of(const group_set *self, uint32_t call)
{
    return key_table_states(&self->table, self->first_array + call);
}

static int64_t *row_counts(const group_set *self)
{
    return states_of(self, self->spec->call_count);
}

/* A table of distinct values counts them only if the input retracts, in its last array. */
static uint32_t value_counts_array(const key_table *values)
{
    return values->array_count - 1;
}

group_set *group_set_new(const group_spec *spec)
{
    group_set *self = metered_zeroed(spec->meter, set_bytes(spec));
    self->spec = spec;
    key_table_init(&self->table, &spec->keys, spec->meter);
    self->first_array = self->table.array_count;
    for (uint32_t i = 0; i < spec->call_count; i++) {
        key_table_attach(&self->table, spec->calls[i].accumulator.kind->state_bytes);
        if (!spec->calls[i].distinct)
            continue;
        self->distinct[i] = metered_zeroed(spec->meter, sizeof(key_table));
        key_table_init(self->distinct[i], &spec->calls[i].distinct_fields, spec->meter);
        if (spec->retracts)
            key_table_attach(self->distinct[i], sizeof(int64_t));
    }
    if (spec->retracts)
        key_table_attach(&self->table, sizeof(int64_t));
    return self;
}

/* Of the listed groups, or of the first `count` if the list is NULL. */
static void release_states(group_set *self, const uint32_t *groups, uint32_t count)
{
    for (uint32_t i = 0; i < self->spec->call_count; i++) {
        accumulator *each = &self->spec->calls[i].accumulator;
        for (uint32_t n = 0; each->kind->release && n < count; n++)
            each->kind->release(each, (char *)states_of(self, i) +
                                          (groups ? groups[n] : n) * each->kind->state_bytes);
    }
}

void group_set_destroy(group_set **self)
{
    if (!*self)
        return;
    const group_spec *spec = (*self)->spec;
    release_states(*self, NULL, group_set_count(*self));
    for (uint32_t i = 0; i < spec->call_count; i++) {
        if ((*self)->distinct[i]) {
            key_table_release((*self)->distinct[i]);
            metered_free(spec->meter, (*self)->distinct[i], sizeof(key_table));
        }
    }
    key_table_release(&(*self)->table);
    metered_free(spec->meter, *self, set_bytes(spec));
    *self = NULL;
}

uint32_t *group_set_resolve(group_set *self, const batch *evaluated, arena *memory)
{
    return key_table_resolve(&self->table, evaluated->columns, evaluated->rows, memory);
}

/* Leaves the rows that bring a group its first of a value, or take its last. They carry the value
 * as it first came, so that 1.00 cannot be taken from a sum to which 1.0 was added. */
static void drop_repeats(key_table *seen, const column *keys, bool retracts,
                         accumulator_input *input, arena *memory)
{
    uint32_t known = key_table_count(seen), count = 0;
    uint32_t *entries = key_table_resolve(seen, keys, input->rows, memory);
    uint32_t *rows = ARENA_ARRAY(memory, uint32_t, input->rows);
    uint32_t *passed = ARENA_ARRAY(memory, uint32_t, input->rows);
    int64_t *counts = retracts ? key_table_states(seen, value_counts_array(seen)) : NULL;
    for (uint32_t row = 0; row < input->rows; row++) {
        rows[count] = row;
        passed[count] = entries[row];
        if (!counts)
            count += entries[row] == known + count;
        else if (input_weight(input, row) > 0)
            count += counts[entries[row]]++ == 0;
        else if (counts[entries[row]] > 0)
            count += --counts[entries[row]] == 0;
    }
    accumulator_input_narrow(input, rows, count, memory);
    input->values = column_take(&seen->keys.columns[seen->keys.width - 1], passed, count, memory);
    if (!counts)
        return;

    input->values = column_copy(&input->values, count, memory);
    uint32_t touched_count, gone = 0;
    uint32_t *touched = key_table_touched(seen, passed, count, &touched_count, memory);
    for (uint32_t i = 0; i < touched_count; i++)
        if (counts[touched[i]] == 0)
            touched[gone++] = touched[i];
    key_table_remove(seen, touched, gone);
}

static void accumulate_call(group_set *self, uint32_t index, const batch *evaluated,
                            const uint32_t *groups, arena *memory)
{
    group_call *call = &self->spec->calls[index];
    accumulator_input input = {
        .groups = groups, .signs = evaluated->signs, .rows = evaluated->rows};
    if (call->argument != NO_ARGUMENT)
        input.values = evaluated->columns[call->argument];
    const uint32_t *rows = input.values.nulls ? accumulator_input_drop_nulls(&input, memory) : NULL;
    if (call->distinct) {
        uint32_t key_count = self->spec->keys.count;
        column *keys = ARENA_ARRAY(memory, column, key_count + 1);
        for (uint32_t i = 0; i < key_count; i++)
            keys[i] = rows ? column_take(&evaluated->columns[i], rows, input.rows, memory)
                           : evaluated->columns[i];
        keys[key_count] = input.values;
        drop_repeats(self->distinct[index], keys, self->spec->retracts, &input, memory);
    }
    call->accumulator.kind->add(&call->accumulator, states_of(self, index), &input);
}

void group_set_accumulate(group_set *self, const batch *evaluated, const uint32_t *groups,
                          arena *memory)
{
    for (uint32_t i = 0; i < self->spec->call_count; i++)
        accumulate_call(self, i, evaluated, groups, memory);
    if (!self->spec->retracts)
        return;
    int64_t *counts = row_counts(self);
    for (uint32_t row = 0; row < evaluated->rows; row++)
        counts[groups[row]] += batch_deletes(evaluated, row) ? -1 : 1;
}

bool group_set_is_empty(const group_set *self, uint32_t group)
{
    return self->spec->retracts && !self->spec->keeps_empty && row_counts(self)[group] <= 0;
}

void group_set_remove_empty(group_set *self, uint32_t *groups, uint32_t count)
{
    uint32_t empty = 0;
    for (uint32_t i = 0; self->spec->retracts && i < count; i++)
        if (group_set_is_empty(self, groups[i]))
            groups[empty++] = groups[i];
    release_states(self, groups, empty);
    key_table_remove(&self->table, groups, empty);
}

void group_set_add(group_set *self, const batch *evaluated, arena *memory)
{
    uint32_t *groups = group_set_resolve(self, evaluated, memory);
    group_set_accumulate(self, evaluated, groups, memory);
    if (evaluated->signs) {
        uint32_t count;
        uint32_t *touched =
            key_table_touched(&self->table, groups, evaluated->rows, &count, memory);
        group_set_remove_empty(self, touched, count);
    }
}

void group_set_merge(group_set *self, const group_set *other, arena *memory)
{
    uint32_t count = group_set_count(other);
    uint32_t *groups = key_table_resolve(&self->table, other->table.keys.columns, count, memory);
    for (uint32_t i = 0; i < self->spec->call_count; i++) {
        accumulator *each = &self->spec->calls[i].accumulator;
        each->kind->merge(each, states_of(self, i), groups, states_of(other, i), count);
    }
}

void group_set_results(group_set *self, const uint32_t *groups, uint32_t count, column *out,
                       evaluation *outcome)
{
    for (uint32_t i = 0; i < self->spec->call_count; i++)
        out[i] = accumulator_results(&self->spec->calls[i].accumulator, states_of(self, i), groups,
                                     count, outcome);
}

void group_set_save(const group_set *self, state_writer *out)
{
    const group_spec *spec = self->spec;
    arena *memory = arena_new();
    key_table_save(&self->table, out);
    if (spec->retracts)
        key_table_save_words(&self->table, self->first_array + spec->call_count, out, memory);
    for (uint32_t i = 0; i < spec->call_count; i++) {
        arena_reset(memory);
        accumulator *each = &spec->calls[i].accumulator;
        if (each->kind->save)
            each->kind->save(each, states_of(self, i), group_set_count(self), out, memory);
        else
            key_table_save_words(&self->table, self->first_array + i, out, memory);

        const key_table *values = self->distinct[i];
        if (values)
            key_table_save(values, out);
        if (values && spec->retracts)
            key_table_save_words(values, value_counts_array(values), out, memory);
    }
    arena_destroy(&memory);
}

void group_set_load(group_set *self, state_reader *in)
{
    const group_spec *spec = self->spec;
    arena *memory = arena_new();
    key_table_load(&self->table, in, memory);
    if (spec->retracts)
        key_table_load_words(&self->table, self->first_array + spec->call_count, in, memory);
    for (uint32_t i = 0; i < spec->call_count; i++) {
        arena_reset(memory);
        accumulator *each = &spec->calls[i].accumulator;
        if (each->kind->load)
            each->kind->load(each, states_of(self, i), group_set_count(self), in, memory);
        else
            key_table_load_words(&self->table, self->first_array + i, in, memory);

        key_table *values = self->distinct[i];
        if (values)
            key_table_load(values, in, memory);
        if (values && spec->retracts)
            key_table_load_words(values, value_counts_array(values), in, memory);
    }
    arena_destroy(&memory);
}
