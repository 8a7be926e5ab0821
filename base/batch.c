#include "base/batch.h"

#include "base/value_text.h"

const batch batch_of_nothing = {.schema = &(const schema){0}, .rows = 1};

static const batch_header no_header = {.watermark_us = WATERMARK_NONE};

/* Member by member: a compound literal is cleared first, which for one row costs more than all the
 * rest. */
static inline batch *batch_shell(const batch_header *header, const schema *fields, uint32_t rows,
                                 arena *memory)
{
    batch *self = arena_alloc(memory, sizeof *self + fields->count * sizeof(column));
    self->header = *header;
    self->schema = fields;
    self->rows = rows;
    self->columns = (column *)(self + 1);
    self->signs = NULL;
    self->behind = NULL;
    return self;
}

batch *batch_new_unfilled(const schema *fields, uint32_t rows, arena *memory)
{
    return batch_shell(&no_header, fields, rows, memory);
}

batch *batch_new(const schema *fields, uint32_t rows, arena *memory)
{
    batch *self = batch_shell(&no_header, fields, rows, memory);
    for (uint32_t i = 0; i < fields->count; i++)
        column_init(&self->columns[i], fields->fields[i].type.id, rows, memory);
    return self;
}

uint32_t batch_count_events(const batch *self)
{
    if (!self->signs)
        return self->rows;
    uint32_t events = 0;
    for (uint32_t i = 0; i < self->rows; i++)
        events += self->signs[i] != SIGN_UPDATE_OLD;
    return events;
}

uint8_t *batch_take_signs(const batch *self, const uint32_t *rows, uint32_t count, arena *memory)
{
    if (!self->signs)
        return NULL;
    uint8_t *signs = arena_alloc(memory, count);
    for (uint32_t i = 0; i < count; i++) {
        uint8_t taken = self->signs[rows[i]];
        if (taken == SIGN_UPDATE_OLD && i + 1 < count && rows[i + 1] == rows[i] + 1) {
            signs[i++] = SIGN_UPDATE_OLD;
            signs[i] = SIGN_UPDATE_NEW;
        } else {
            signs[i] = taken & SIGN_DELETE;
        }
    }
    return signs;
}

static int64_t *behind_if_any(int64_t *behind, uint32_t rows)
{
    for (uint32_t i = 0; i < rows; i++)
        if (behind[i] != WATERMARK_NONE)
            return behind;
    return NULL;
}

batch *batch_take(const batch *self, const uint32_t *rows, uint32_t count, arena *memory)
{
    batch *result = batch_shell(&self->header, self->schema, count, memory);
    for (uint32_t i = 0; i < self->schema->count; i++)
        result->columns[i] = column_take(&self->columns[i], rows, count, memory);
    result->signs = batch_take_signs(self, rows, count, memory);
    if (self->behind) {
        column behind = {.type = TYPE_TIMESTAMPTZ, .ints = self->behind};
        result->behind = behind_if_any(column_take(&behind, rows, count, memory).ints, count);
    }
    return result;
}

batch *batch_slice(const batch *self, uint32_t first, uint32_t count, arena *memory)
{
    ASSERT(first <= self->rows && count <= self->rows - first);
    batch *result = batch_shell(&self->header, self->schema, count, memory);
    for (uint32_t i = 0; i < self->schema->count; i++)
        result->columns[i] = column_slice(&self->columns[i], first, count, memory);
    if (self->signs && count > 0) {
        result->signs = arena_copy(memory, self->signs + first, count);
        if (result->signs[0] == SIGN_UPDATE_NEW)
            result->signs[0] = SIGN_INSERT;
        if (result->signs[count - 1] == SIGN_UPDATE_OLD)
            result->signs[count - 1] = SIGN_DELETE;
    }
    if (self->behind)
        result->behind = behind_if_any(self->behind + first, count);
    return result;
}

batch *batch_skip_events(const batch *self, uint32_t events, arena *memory)
{
    uint32_t first = 0, skipped = 0;
    for (; skipped < events && first < self->rows; first++)
        skipped += batch_sign(self, first) != SIGN_UPDATE_OLD;
    batch *result = batch_slice(self, first, self->rows - first, memory);
    result->header.seq += skipped;
    result->header.events = batch_count_events(result);
    return result;
}

batch *batch_concatenate(const schema *fields, batch *const *parts, size_t count, arena *memory)
{
    uint32_t total = 0;
    for (size_t part = 0; part < count; part++)
        total += parts[part]->rows;
    batch *result = batch_new(fields, total, memory);
    for (uint32_t i = 0; i < fields->count; i++) {
        uint32_t next = 0;
        for (size_t part = 0; part < count; part++) {
            for (uint32_t row = 0; row < parts[part]->rows; row++) {
                const value item = column_get(&parts[part]->columns[i], row);
                column_set(&result->columns[i], next++, &item, total, memory);
            }
        }
    }
    return result;
}

batch *batch_copy(const batch *self, arena *memory)
{
    batch *result = batch_shell(&self->header, self->schema, self->rows, memory);
    slice producer = self->header.producer;
    result->header.producer.data = arena_copy(memory, producer.data, producer.size);
    for (uint32_t i = 0; i < self->schema->count; i++)
        result->columns[i] = column_copy(&self->columns[i], self->rows, memory);
    if (self->signs)
        result->signs = arena_copy(memory, self->signs, self->rows);
    if (self->behind)
        result->behind = arena_copy(memory, self->behind, self->rows * sizeof *self->behind);
    return result;
}

static value missing_value(const batch_header *header, const field *wanted, arena *memory)
{
    if (wanted->id == COLUMN_ID_PRODUCER)
        return (value){.as_string = string_borrow(header->producer.data, header->producer.size)};
    if (wanted->id == COLUMN_ID_ARRIVED)
        return (value){.as_int = header->commit_time_us};
    return wanted->default_now ? VALUE_NULL : field_default(wanted, 0, memory);
}

batch *batch_conform(const batch *self, const schema *fields, arena *memory)
{
    batch *result = batch_shell(&self->header, fields, self->rows, memory);
    result->signs = self->signs;
    result->behind = self->behind;
    for (uint32_t i = 0; i < fields->count; i++) {
        const field *wanted = &fields->fields[i];
        bool is_in_place = i < self->schema->count && self->schema->fields[i].id == wanted->id;
        int at = is_in_place ? (int)i : schema_find_id(self->schema, wanted->id);
        if (at < 0) {
            value filler = missing_value(&self->header, wanted, memory);
            result->columns[i] = column_repeat(wanted->type.id, &filler, self->rows, memory);
        } else {
            ASSERT(type_layout(self->columns[at].type) == type_layout(wanted->type.id));
            result->columns[i] = self->columns[at];
            result->columns[i].type = wanted->type.id;
        }
    }
    return result;
}

void batch_format_json(const batch *self, uint32_t row, buffer *out)
{
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < self->schema->count; i++) {
        if (i > 0)
            buffer_append_char(out, ',');
        const char *name = self->schema->fields[i].name;
        value_format_json(TYPE_TEXT, &(value){.as_string = string_borrow(name, strlen(name))}, out);
        buffer_append_char(out, ':');
        value item = column_get(&self->columns[i], row);
        if (item.is_null)
            buffer_append_string(out, "null");
        else
            value_format_json(self->columns[i].type, &item, out);
    }
    buffer_append_char(out, '}');
}

batch *batch_take_by_sign(const batch *self, bool deletes, arena *memory)
{
    uint32_t *listed = ARENA_ARRAY(memory, uint32_t, self->rows), count = 0;
    for (uint32_t row = 0; row < self->rows; row++)
        if (batch_deletes(self, row) == deletes)
            listed[count++] = row;
    return batch_take(self, listed, count, memory);
}
