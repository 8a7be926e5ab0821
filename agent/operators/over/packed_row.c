#include "agent/operators/over/packed_row.h"

#include <math.h>

#include "agent/operators/cells.h"
#include "agent/operators/metered.h"
#include "agent/operators/saved_columns.h"
#include "base/calendar.h"

#define SIGN_BIT (UINT64_C(1) << 63)
/* How many digits after the point the prefix of a numeric tells apart. */
#define PREFIX_SCALE 6
/* Enough for a batch of narrow rows. Spare rows are not metered. */
#define MAX_SPARE_BYTES (512 << 10)

void packing_init(packing *self, const schema *inputs, const uint32_t *sources,
                  const schema *results, arena *lasting, size_t *meter)
{
    *self =
        (packing){.inputs = inputs->count, .count = inputs->count + results->count, .meter = meter};
    self->fields = ARENA_ARRAY(lasting, packed_field, self->count);
    uint32_t offset = MAX(bitmap_words(self->count), 1) * sizeof(uint64_t);
    for (uint32_t i = 0; i < self->count; i++) {
        const bool is_input = i < self->inputs;
        if (is_input && sources[i] < i) {
            self->fields[i] = self->fields[sources[i]];
            self->fields[i].repeats = true;
            continue;
        }
        type_id type =
            (is_input ? &inputs->fields[i] : &results->fields[i - self->inputs])->type.id;
        self->fields[i] = (packed_field){type, type_layout(type), type_width(type), offset, false};
        offset += MAX(type_width(type), sizeof(uint64_t));
        if (is_input && type_layout(type) == LAYOUT_STRING)
            ARENA_PUSH(lasting, self->strings, i);
        else if (is_input && type_width(type) == sizeof(uint64_t))
            ARENA_PUSH(lasting, self->words, i);
        else if (is_input)
            ARENA_PUSH(lasting, self->others, i);
    }
    self->fixed_bytes = sizeof(packed_row) + offset;
    self->spares = ARENA_NEW(lasting, spare_rows);
}

static packed_row *take_spare(const packing *self)
{
    packed_row *row = self->spares->first;
    self->spares->first = row->owner;
    self->spares->bytes -= self->fixed_bytes;
    return row;
}

void packing_release(packing *self)
{
    while (self->spares->first)
        free(take_spare(self));
}

static uint64_t clamped_prefix(int128 number)
{
    return (uint64_t)(int64_t)MAX(MIN(number, INT64_MAX), INT64_MIN) ^ SIGN_BIT;
}

static uint64_t decimal_prefix(const decimal *number)
{
    if (number->kind != DECIMAL_FINITE)
        return number->kind == DECIMAL_MINUS_INFINITY ? 0 : UINT64_MAX;
    int128 scaled = number->coefficient;
    for (int32_t scale = number->scale; scale > PREFIX_SCALE && scaled != 0; scale--)
        scaled /= 10;
    for (int32_t scale = number->scale; scale < PREFIX_SCALE && scaled == (int64_t)scaled; scale++)
        scaled *= 10;
    return clamped_prefix(scaled);
}

static uint64_t float_prefix(double number)
{
    if (isnan(number))
        return UINT64_MAX;
    uint64_t bits;
    number += 0.0; /* -0 becomes 0 */
    memcpy(&bits, &number, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static uint64_t string_prefix(const string *text)
{
    slice bytes = string_slice(text);
    uint64_t prefix = 0;
    for (size_t i = 0; i < sizeof prefix; i++)
        prefix = prefix << 8 | (i < bytes.size ? (uint8_t)bytes.data[i] : 0);
    return prefix;
}

static uint64_t cell_prefix(const column *values, uint32_t row)
{
    switch (type_layout(values->type)) {
    case LAYOUT_BOOL:
        return values->bools[row];
    case LAYOUT_INT:
        return clamped_prefix(values->ints[row]);
    case LAYOUT_FLOAT:
        return float_prefix(values->floats[row]);
    case LAYOUT_DECIMAL:
        return decimal_prefix(&values->decimals[row]);
    case LAYOUT_STRING:
        return string_prefix(&values->strings[row]);
    case LAYOUT_INTERVAL:
        return clamped_prefix(interval_length_us(values->intervals[row]));
    }
    UNREACHABLE();
}

static uint64_t *prefixes_of(const packing *self, const column *columns, uint32_t rows,
                             arena *memory)
{
    if (self->order.count == 0)
        return arena_zeroed(memory, rows * sizeof(uint64_t));
    const sort_key *key = self->order.items;
    const column *values = &columns[key->column];
    uint64_t *restrict prefixes = ARENA_ARRAY(memory, uint64_t, rows);
    const uint64_t flip = key->descending ? UINT64_MAX : 0;
    if (type_layout(values->type) == LAYOUT_INT)
        for (size_t row = 0; row < rows; row++)
            prefixes[row] = (uint64_t)values->ints[row] ^ SIGN_BIT ^ flip;
    else
        for (uint32_t row = 0; row < rows; row++)
            prefixes[row] = cell_prefix(values, row) ^ flip;
    for (uint32_t row = 0; values->nulls && row < rows; row++)
        if (bitmap_get(values->nulls, row))
            prefixes[row] = key->nulls_first ? 0 : UINT64_MAX;
    return prefixes;
}

packed_source packed_source_of(const packing *self, const column *columns, uint32_t rows,
                               arena *memory)
{
    packed_source source = {columns, prefixes_of(self, columns, rows, memory),
                            self->count > self->inputs || self->count > 64};
    for (uint32_t i = 0; i < self->inputs; i++)
        source.may_be_null |= columns[i].nulls != NULL;
    return source;
}

static void mark_nulls(const packing *self, packed_row *made, const column *columns, uint32_t row)
{
    memset(made->cells, 0, bitmap_words(self->count) * sizeof(uint64_t));
    for (uint32_t i = 0; i < self->count; i++) {
        if (i >= self->inputs || column_is_null(&columns[i], row)) {
            bitmap_set(made->cells, i);
            memset(packed_cell(self, made, i), 0, self->fields[i].width);
        }
    }
}

packed_row *packed_new(const packing *self, const packed_source *source, uint32_t row, int64_t tag)
{
    const column *columns = source->columns;
    const packed_field *fields = self->fields;
    const uint32_t *const strings = self->strings.items, *const words = self->words.items;
    const size_t string_count = self->strings.count, word_count = self->words.count;
    size_t bytes = self->fixed_bytes;
    for (size_t i = 0; i < string_count; i++) {
        const uint32_t size = columns[strings[i]].strings[row].size;
        bytes += size > STRING_INLINE ? size : 0;
    }
    ASSERT(bytes <= UINT32_MAX);
    packed_row *made =
        bytes == self->fixed_bytes && self->spares->first ? take_spare(self) : memory_alloc(bytes);
    *self->meter += bytes;
    *made = (packed_row){.prefix = source->prefixes[row], .tag = tag, .bytes = bytes};
    made->cells[0] = 0;
    char *cells = (char *)made->cells, *spare = (char *)made + self->fixed_bytes;
    for (size_t i = 0; i < word_count; i++)
        memcpy(cells + fields[words[i]].offset, &columns[words[i]].ints[row], sizeof(int64_t));
    for (size_t i = 0; i < string_count; i++) {
        string text = columns[strings[i]].strings[row];
        if (text.size > STRING_INLINE) {
            text.pointer = memcpy(spare, text.pointer, text.size);
            spare += text.size;
        }
        memcpy(cells + fields[strings[i]].offset, &text, sizeof text);
    }
    for (size_t i = 0; i < self->others.count; i++) {
        const uint32_t index = self->others.items[i];
        memcpy(cells + fields[index].offset, cell_at(&columns[index], row), fields[index].width);
    }
    if (source->may_be_null)
        mark_nulls(self, made, columns, row);
    return made;
}

void packed_free(const packing *self, packed_row *row)
{
    for (uint32_t i = self->inputs; i < self->count; i++)
        if (self->fields[i].layout == LAYOUT_STRING)
            metered_free_string(self->meter, packed_cell(self, row, i));
    *self->meter -= row->bytes;
    if (row->bytes != self->fixed_bytes || self->spares->bytes >= MAX_SPARE_BYTES) {
        free(row);
        return;
    }
    row->owner = self->spares->first;
    self->spares->first = row;
    self->spares->bytes += self->fixed_bytes;
}

bool packed_holds(const packing *self, const packed_row *row, uint32_t index, const value *item)
{
    if (item->is_null || packed_is_null(row, index))
        return item->is_null && packed_is_null(row, index);
    const void *cell = packed_cell(self, row, index);
    return self->fields[index].layout == LAYOUT_STRING
               ? string_equal(cell, &item->as_string)
               : memcmp(cell, &item->as_bool, self->fields[index].width) == 0;
}

void packed_set_result(const packing *self, packed_row *row, uint32_t index, const value *item)
{
    void *cell = packed_cell(self, row, index);
    bool is_string = self->fields[index].layout == LAYOUT_STRING;
    if (is_string)
        metered_free_string(self->meter, cell);
    if (item->is_null) {
        bitmap_set(row->cells, index);
        return;
    }
    bitmap_clear(row->cells, index);
    cell_copy(cell, &item->as_bool, self->fields[index].width);
    if (is_string)
        metered_own_string(self->meter, cell);
}

packed_row *packed_snapshot(const packing *self, const packed_row *row, arena *memory)
{
    packed_row *copy = arena_copy(memory, row, self->fixed_bytes);
    for (uint32_t i = self->inputs; i < self->count; i++) {
        string *text = packed_cell(self, copy, i);
        if (self->fields[i].layout == LAYOUT_STRING && text->size > STRING_INLINE)
            text->pointer = arena_copy(memory, text->pointer, text->size);
    }
    return copy;
}

static inline int compare_cell(const packing *self, const sort_key *key, const packed_row *a,
                               const packed_row *b)
{
    const uint32_t index = key->column;
    int null_a = packed_is_null(a, index), null_b = packed_is_null(b, index);
    if (null_a || null_b)
        return key->nulls_first ? null_b - null_a : null_a - null_b;
    const int64_t *cell_a = packed_cell(self, a, index), *cell_b = packed_cell(self, b, index);
    int order = self->fields[index].layout == LAYOUT_INT
                    ? (*cell_a > *cell_b) - (*cell_a < *cell_b)
                    : layout_compare(self->fields[index].layout, cell_a, cell_b);
    return key->descending ? -order : order;
}

int packed_compare_cells(const packing *self, const packed_row *a, const packed_row *b)
{
    int order = 0;
    for (size_t i = 0; order == 0 && i < self->order.count; i++)
        order = compare_cell(self, &self->order.items[i], a, b);
    return order;
}

int packed_compare_contents(const packing *self, const packed_row *a, const packed_row *b)
{
    int order = 0;
    for (uint32_t i = 0; order == 0 && i < self->inputs; i++) {
        const packed_field *each = &self->fields[i];
        if (each->repeats)
            continue;
        order = compare_cell(self, &(sort_key){.column = i}, a, b);
        if (order == 0 && each->layout != LAYOUT_INT && each->layout != LAYOUT_STRING)
            order = memcmp(packed_cell(self, a, i), packed_cell(self, b, i), each->width);
    }
    return order;
}

column packed_take(const packing *self, packed_row *const *rows, uint32_t count, uint32_t index,
                   arena *memory)
{
    const packed_field each = self->fields[index];
    column result = column_new(each.type, count, memory);
    uint64_t nulls = 0;
    for (size_t i = 0; i < count; i++) {
        cell_copy((char *)result.values + i * each.width,
                  (const char *)rows[i]->cells + each.offset, each.width);
        nulls |= rows[i]->cells[index / 64];
    }
    for (uint32_t i = 0; nulls >> index % 64 & 1 && i < count; i++)
        if (packed_is_null(rows[i], index))
            cell_set_null(&result, i, count, memory);
    if (each.layout != LAYOUT_STRING)
        return result;
    size_t bytes = 0;
    for (const string *text = result.strings; text < result.strings + count; text++)
        bytes += text->size > STRING_INLINE ? text->size : 0;
    char *spare = arena_alloc(memory, bytes);
    for (string *text = result.strings; bytes > 0 && text < result.strings + count; text++) {
        if (text->size > STRING_INLINE) {
            text->pointer = memcpy(spare, text->pointer, text->size);
            spare += text->size;
        }
    }
    return result;
}

/* The cells' columns, then those of the tags and of the flags. */
static column *saved_shape(const packing *self, uint32_t rows, arena *memory)
{
    column *columns = ARENA_ARRAY(memory, column, self->count + 2);
    for (uint32_t i = 0; i < self->count + 2; i++)
        columns[i] = i < self->count ? (column){.type = self->fields[i].type}
                                     : column_new(TYPE_BIGINT, rows, memory);
    return columns;
}

void packed_rows_save(const packing *self, packed_rows rows, state_writer *out)
{
    arena *memory = arena_new();
    state_write_int(out, (int64_t)rows.count);
    for (size_t first = 0; first < rows.count; first += BATCH_ROWS) {
        arena_reset(memory);
        uint32_t count = MIN(rows.count - first, BATCH_ROWS);
        column *columns = saved_shape(self, count, memory);
        for (uint32_t i = 0; i < self->count; i++)
            columns[i] = packed_take(self, rows.items + first, count, i, memory);
        for (uint32_t row = 0; row < count; row++) {
            columns[self->count].ints[row] = rows.items[first + row]->tag;
            columns[self->count + 1].ints[row] = rows.items[first + row]->flags;
        }
        columns_save(columns, self->count + 2, count, out);
    }
    arena_destroy(&memory);
}

packed_rows packed_rows_load(const packing *self, state_reader *in, arena *memory)
{
    packed_rows rows = {0};
    arena *scratch = arena_new();
    for (int64_t total = state_read_int(in); (int64_t)rows.count < total && state_is_readable(in);
         arena_reset(scratch)) {
        column *columns = saved_shape(self, 0, scratch);
        uint32_t count = columns_load(columns, self->count + 2, in, scratch);
        const packed_source source = packed_source_of(self, columns, count, scratch);
        for (uint32_t row = 0; row < count; row++) {
            packed_row *made = packed_new(self, &source, row, columns[self->count].ints[row]);
            made->flags = (uint32_t)columns[self->count + 1].ints[row];
            for (uint32_t i = self->inputs; i < self->count; i++) {
                value result = column_get(&columns[i], row);
                packed_set_result(self, made, i, &result);
            }
            ARENA_PUSH(memory, rows, made);
        }
    }
    arena_destroy(&scratch);
    return rows;
}
