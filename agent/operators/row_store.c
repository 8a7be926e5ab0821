#include "agent/operators/row_store.h"

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"

#define MIN_CAPACITY 4

static size_t bitmap_bytes(uint32_t bits)
{
    return bitmap_words(bits) * sizeof(uint64_t);
}

static bool has_strings(const column *self)
{
    return type_layout(self->type) == LAYOUT_STRING;
}

static void resize(row_store *self, uint32_t capacity)
{
    for (uint32_t i = 0; i < self->width; i++) {
        column *each = &self->columns[i];
        size_t width = type_width(each->type);
        each->values =
            metered_resize(self->meter, each->values, self->capacity * width, capacity * width);
        if (each->nulls)
            each->nulls = metered_resize(self->meter, each->nulls, bitmap_bytes(self->capacity),
                                         bitmap_bytes(capacity));
    }
    self->capacity = capacity;
}

static void reserve(row_store *self, uint32_t more)
{
    if (more <= self->capacity - self->count)
        return;
    ASSERT((uint64_t)self->count + more <= MAX_STORED_ROWS);
    uint32_t capacity = self->capacity;
    while (capacity < self->count + more)
        capacity *= 2;
    resize(self, capacity);
}

void row_store_init(row_store *self, const schema *fields, size_t *meter)
{
    *self = (row_store){.width = fields->count, .meter = meter};
    self->columns = metered_resize(meter, NULL, 0, self->width * sizeof(column));
    for (uint32_t i = 0; i < self->width; i++)
        self->columns[i].type = fields->fields[i].type.id;
    resize(self, MIN_CAPACITY);
}

void row_store_release(row_store *self)
{
    for (uint32_t i = 0; i < self->width; i++)
        if (has_strings(&self->columns[i]))
            for (uint32_t row = 0; row < self->count; row++)
                metered_free_string(self->meter, &self->columns[i].strings[row]);
    resize(self, 0);
    metered_free(self->meter, self->columns, self->width * sizeof(column));
    *self = (row_store){0};
}

/* A cell that is not in use is all zeros, and not NULL. */
static void clear_cell(row_store *self, column *target, uint32_t at)
{
    if (has_strings(target))
        metered_free_string(self->meter, &target->strings[at]);
    else
        memset(cell_at(target, at), 0, type_width(target->type));
    if (target->nulls)
        bitmap_clear(target->nulls, at);
}

static inline void fill_cell(row_store *self, column *target, uint32_t at, const column *source,
                             uint32_t row)
{
    if (column_is_null(source, row)) {
        if (!target->nulls)
            target->nulls = metered_zeroed(self->meter, bitmap_bytes(self->capacity));
        bitmap_set(target->nulls, at);
        return;
    }
    cell_copy(cell_at(target, at), cell_at(source, row), type_width(target->type));
    if (has_strings(target))
        metered_own_string(self->meter, &target->strings[at]);
}

void row_store_append(row_store *self, const column *source, uint32_t row)
{
    reserve(self, 1);
    for (uint32_t i = 0; i < self->width; i++)
        fill_cell(self, &self->columns[i], self->count, &source[i], row);
    self->count++;
}

void row_store_append_rows(row_store *self, const column *source, const uint32_t *rows,
                           uint32_t count)
{
    reserve(self, count);
    for (uint32_t i = 0; i < self->width && count > 0; i++) {
        column *target = &self->columns[i];
        if (!rows && !source[i].nulls && !has_strings(target))
            memcpy(cell_at(target, self->count), source[i].values,
                   count * type_width(target->type));
        else
            for (uint32_t n = 0; n < count; n++)
                fill_cell(self, target, self->count + n, &source[i], rows ? rows[n] : n);
    }
    self->count += count;
}

void row_store_replace(row_store *self, uint32_t at, const column *source, uint32_t row)
{
    for (uint32_t i = 0; i < self->width; i++) {
        clear_cell(self, &self->columns[i], at);
        fill_cell(self, &self->columns[i], at, &source[i], row);
    }
}

void row_store_remove(row_store *self, uint32_t at)
{
    uint32_t last = --self->count;
    if (at != last)
        row_store_replace(self, at, self->columns, last);
    for (uint32_t i = 0; i < self->width; i++)
        clear_cell(self, &self->columns[i], last);
    if (self->capacity > MIN_CAPACITY && self->count <= self->capacity / 4)
        resize(self, self->capacity / 2);
}

void row_store_take(const row_store *self, const uint32_t *rows, uint32_t count, column *out,
                    arena *memory)
{
    for (uint32_t i = 0; i < self->width; i++) {
        out[i] = column_take(&self->columns[i], rows, count, memory);
        if (has_strings(&out[i]))
            strings_own(out[i].strings, count, memory);
    }
}

bool row_store_check_room(const row_store *self, uint32_t more, error *err)
{
    if ((uint64_t)self->count + more <= MAX_STORED_ROWS)
        return true;
    return error_set(err, SQLSTATE_LIMIT,
                     "the query would hold more than %u rows in memory; narrow it with WHERE",
                     MAX_STORED_ROWS);
}
