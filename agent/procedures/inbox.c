#include "agent/procedures/inbox.h"

inbox inbox_make(const relation *source, bool takes_batches)
{
    inbox made = {.memory = arena_new(), .takes_batches = takes_batches};
    schema all = {ARENA_ARRAY(made.memory, field, source->schema.count + 2), source->schema.count};
    memcpy(all.fields, source->schema.fields, all.count * sizeof(field));
    if (source->kind == RELATION_STREAM) {
        all.fields[all.count++] = field_producer;
        all.fields[all.count++] = field_arrived;
    }
    made.fields = schema_copy(&all, made.memory);
    made.batch_column = takes_batches ? schema_find_id(&all, source->options.batch_column) : -1;
    made.rows = row_buffer_make(made.fields);
    return made;
}

void inbox_free(inbox *self)
{
    row_buffer_free(&self->rows);
    VECTOR_FREE(self->marks);
    arena_destroy(&self->memory);
}

/* Moves the rows that are not taken to an empty buffer, which becomes the inbox's. */
static void move_rows(inbox *self, row_buffer to)
{
    const uint32_t gone = (uint32_t)(self->taken - self->first), left = self->rows.all.rows - gone;
    arena *scratch = arena_new();
    const batch *rows = batch_slice(&self->rows.all, gone, left, scratch);
    row_buffer_append(&to, batch_conform(rows, to.all.schema, scratch), 0, left);
    arena_destroy(&scratch);
    row_buffer_free(&self->rows);
    self->rows = to;
    if (left > 0)
        memmove(self->marks.items, self->marks.items + gone, left * sizeof(uint64_t));
    self->marks.count = left;
    self->first = self->taken;
}

void inbox_redefine(inbox *self, const relation *source)
{
    inbox next = inbox_make(source, self->takes_batches);
    move_rows(self, next.rows);
    arena_destroy(&self->memory);
    self->memory = next.memory;
    self->fields = next.fields;
    self->batch_column = next.batch_column;
}

static void find_next_end(inbox *self)
{
    uint64_t end = self->taken + (self->taken < self->whole);
    while (end < self->whole && self->marks.items[end - self->first] % 2 == 0)
        end++;
    self->next_end = end;
}

/* `row` is of the buffer, and `is_first` says that it is the first of those that came together. */
static bool starts_item(const inbox *self, uint32_t row, atomic_mark mark, bool is_first)
{
    const batch *all = &self->rows.all;
    if (!self->takes_batches)
        return batch_sign(all, row) != SIGN_UPDATE_NEW;
    if (self->first + row == self->taken)
        return true;
    if (self->batch_column < 0)
        return mark == ATOMIC_NONE || (mark == ATOMIC_STARTS && is_first);
    const column *batches = &all->columns[self->batch_column];
    return self->first + row == self->whole || !column_equal_at(batches, row - 1, batches, row);
}

void inbox_add(inbox *self, const batch *rows, bool is_whole, uint64_t wave, arena *scratch)
{
    const uint32_t first = self->rows.all.rows;
    const atomic_mark mark = rows->header.atomic;
    row_buffer_append(&self->rows, batch_conform(rows, self->fields, scratch), 0, rows->rows);
    VECTOR_RESERVE(self->marks, self->rows.all.rows);
    for (uint32_t row = first; row < self->rows.all.rows; row++) {
        const bool starts = starts_item(self, row, mark, row == first);
        self->marks.items[self->marks.count++] = (wave + row - first) * 2 + starts;
        if (starts)
            self->whole = self->first + row;
    }
    if (self->batch_column < 0 &&
        (!self->takes_batches || is_whole || (mark == ATOMIC_NONE && rows->rows > 0)))
        self->whole = inbox_received(self);
    /* The item that was next may have grown, if its writer's commit is still open. */
    if (!inbox_has_item(self) || self->next_end == self->first + first)
        find_next_end(self);
}

void inbox_close(inbox *self)
{
    self->whole = inbox_received(self);
    find_next_end(self);
}

void inbox_take(inbox *self, uint64_t until)
{
    self->taken = until;
    self->whole = MAX(self->whole, until);
    const uint64_t gone = until - self->first;
    if (gone == self->rows.all.rows) {
        row_buffer_truncate(&self->rows, 0);
        self->marks.count = 0;
        self->first = until;
        if (self->rows.capacity == 0)
            VECTOR_FREE(self->marks);
    } else if (gone > self->rows.all.rows / 2 &&
               (gone >= BATCH_ROWS || row_buffer_bytes(&self->rows) > BATCH_BYTES)) {
        move_rows(self, row_buffer_make(self->fields));
    }
    find_next_end(self);
}

size_t inbox_bytes(const inbox *self)
{
    const uint32_t rows = self->rows.all.rows;
    return rows ? (row_buffer_bytes(&self->rows) / rows + sizeof(uint64_t)) *
                      (inbox_received(self) - self->taken)
                : 0;
}

static const schema mark_fields = {&(field){.id = 1, .name = "mark", .type = {.id = TYPE_BIGINT}},
                                   1};

void inbox_save(const inbox *self, state_writer *out)
{
    state_write_int(out, (int64_t)self->taken);
    state_write_int(out, (int64_t)self->due);
    state_write_int(out, (int64_t)self->whole);
    state_write_int(out, (int64_t)inbox_received(self));
    arena *scratch = arena_new();
    for (uint32_t first = inbox_item(self).first, count; first < self->rows.all.rows;
         first += count, arena_reset(scratch)) {
        count = MIN(BATCH_ROWS, self->rows.all.rows - first);
        count += batch_sign(&self->rows.all, first + count - 1) == SIGN_UPDATE_OLD;
        state_write_batch(out, batch_slice(&self->rows.all, first, count, scratch));
        batch *marks = batch_new(&mark_fields, count, scratch);
        marks->columns[0].values = self->marks.items + first;
        state_write_batch(out, marks);
    }
    arena_destroy(&scratch);
}

void inbox_load(inbox *self, state_reader *in, uint64_t *next_wave)
{
    self->first = self->taken = (uint64_t)state_read_int(in);
    self->due = (uint64_t)state_read_int(in);
    self->whole = (uint64_t)state_read_int(in);
    const uint64_t received = (uint64_t)state_read_int(in);
    arena *scratch = arena_new();
    for (; inbox_received(self) < received; arena_reset(scratch)) {
        const batch *rows = state_read_batch(in, self->fields, scratch);
        row_buffer_append(&self->rows, rows, 0, rows->rows);
        const batch *marks = state_read_batch(in, &mark_fields, scratch);
        if (rows->rows == 0 || marks->rows != rows->rows)
            break;
        for (uint32_t row = 0; row < marks->rows; row++) {
            const uint64_t mark = (uint64_t)marks->columns[0].ints[row];
            VECTOR_PUSH(self->marks, mark);
            *next_wave = MAX(*next_wave, mark / 2 + 1);
        }
    }
    arena_destroy(&scratch);
    if (self->first + self->marks.count != received || self->whole > received)
        state_reader_fail(in, "a trigger has other rows than it counts");
    else
        find_next_end(self);
}
