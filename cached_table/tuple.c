#include "cached_table/tuple.h"

enum { UUID_BYTES = 16 };

typedef struct {
    uint32_t references;
    char bytes[];
} heap_string;

static cell_kind kind_of(type_id type)
{
    switch (type) {
    case TYPE_SMALLINT:
        return CELL_INT16;
    case TYPE_INTEGER:
        return CELL_INT32;
    case TYPE_DATE:
        return CELL_DATE;
    case TYPE_REAL:
        return CELL_FLOAT;
    case TYPE_UUID:
        return CELL_UUID;
    default:
        break;
    }
    static const cell_kind by_layout[] = {
        [LAYOUT_BOOL] = CELL_BOOL,     [LAYOUT_INT] = CELL_INT64,
        [LAYOUT_FLOAT] = CELL_DOUBLE,  [LAYOUT_DECIMAL] = CELL_DECIMAL,
        [LAYOUT_STRING] = CELL_STRING, [LAYOUT_INTERVAL] = CELL_INTERVAL,
    };
    return by_layout[type_layout(type)];
}

tuple_format tuple_format_of(const schema *fields)
{
    static const uint32_t narrow_widths[CELL_INTERVAL + 1] = {
        [CELL_INT16] = 2, [CELL_INT32] = 4,         [CELL_DATE] = 4,
        [CELL_FLOAT] = 4, [CELL_UUID] = UUID_BYTES,
    };
    tuple_format result = {.data_bytes = (fields->count + 7) / 8};
    for (uint32_t i = 0; i < fields->count; i++) {
        type_id type = fields->fields[i].type.id;
        tuple_cell cell = {.column_id = fields->fields[i].id,
                           .type = type,
                           .kind = kind_of(type),
                           .number = i,
                           .offset = result.data_bytes};
        cell.width = narrow_widths[cell.kind] ? narrow_widths[cell.kind] : type_width(type);
        VECTOR_PUSH(result.cells, cell);
        if (cell.kind == CELL_STRING)
            VECTOR_PUSH(result.string_offsets, cell.offset);
        result.data_bytes += cell.width;
    }
    return result;
}

void tuple_format_free(tuple_format *self)
{
    VECTOR_FREE(self->cells);
    VECTOR_FREE(self->string_offsets);
}

const tuple_cell *tuple_format_find(const tuple_format *self, uint32_t column_id, uint32_t guess)
{
    if (guess < self->cells.count && self->cells.items[guess].column_id == column_id)
        return &self->cells.items[guess];
    VECTOR_EACH (cell, self->cells)
        if (cell->column_id == column_id)
            return cell;
    return NULL;
}

/* Cells are not aligned. */
#define LOAD(type, at)                                                                             \
    __extension__({                                                                                \
        type loaded_;                                                                              \
        memcpy(&loaded_, at, sizeof loaded_);                                                      \
        loaded_;                                                                                   \
    })

static int32_t narrow_date(int64_t days)
{
    return days == TIME_MAX ? INT32_MAX : days == TIME_MIN ? INT32_MIN : (int32_t)days;
}

static int64_t widen_date(int32_t days)
{
    return days == INT32_MAX ? TIME_MAX : days == INT32_MIN ? TIME_MIN : days;
}

/* Long strings and uuids are borrowed. */
static void read_cells(const tuple_cell *cell, const tuple *const *tuples, uint32_t count,
                       void *values)
{
    size_t offset = cell->offset;
#define READ(wide, narrow, convert)                                                                \
    for (uint32_t i = 0; i < count; i++)                                                           \
        ((wide *)values)[i] = convert(LOAD(narrow, tuples[i]->data + offset));                     \
    break

    switch (cell->kind) {
    case CELL_BOOL:
        READ(uint8_t, uint8_t, );
    case CELL_INT16:
        READ(int64_t, int16_t, );
    case CELL_INT32:
        READ(int64_t, int32_t, );
    case CELL_DATE:
        READ(int64_t, int32_t, widen_date);
    case CELL_INT64:
        READ(int64_t, int64_t, );
    case CELL_FLOAT:
        READ(double, float, );
    case CELL_DOUBLE:
        READ(double, double, );
    case CELL_DECIMAL:
        READ(decimal, decimal, );
    case CELL_STRING:
        READ(string, string, );
    case CELL_INTERVAL:
        READ(interval, interval, );
    case CELL_UUID:
        for (uint32_t i = 0; i < count; i++)
            ((string *)values)[i] =
                string_borrow((const char *)tuples[i]->data + offset, UUID_BYTES);
        break;
    }
#undef READ
}

static void write_cells(const tuple_cell *cell, const column *from, uint32_t first, uint32_t count,
                        void *tuples, size_t stride)
{
    uint8_t *out = ((tuple *)tuples)->data + cell->offset;
#define WRITE(narrow, member, convert)                                                             \
    for (uint32_t i = 0; i < count; i++) {                                                         \
        narrow item = convert(from->member[first + i]);                                            \
        memcpy(out + i * stride, &item, sizeof item);                                              \
    }                                                                                              \
    break

    switch (cell->kind) {
    case CELL_BOOL:
        WRITE(uint8_t, bools, );
    case CELL_INT16:
        WRITE(int16_t, ints, (int16_t));
    case CELL_INT32:
        WRITE(int32_t, ints, (int32_t));
    case CELL_DATE:
        WRITE(int32_t, ints, narrow_date);
    case CELL_INT64:
        WRITE(int64_t, ints, );
    case CELL_FLOAT:
        WRITE(float, floats, (float));
    case CELL_DOUBLE:
        WRITE(double, floats, );
    case CELL_DECIMAL:
        WRITE(decimal, decimals, );
    case CELL_STRING:
        WRITE(string, strings, );
    case CELL_INTERVAL:
        WRITE(interval, intervals, );
    case CELL_UUID:
        for (uint32_t i = 0; i < count; i++)
            if (from->strings[first + i].size == UUID_BYTES) /* not so under a NULL */
                memcpy(out + i * stride, from->strings[first + i].pointer, UUID_BYTES);
        break;
    }
#undef WRITE
}

void tuple_read(const tuple *self, const tuple_cell *cell, value *out)
{
    out->is_null = tuple_is_null(self, cell);
    read_cells(cell, &self, 1, out);
}

value tuple_get(const tuple *self, const tuple_cell *cell)
{
    value result = {0};
    tuple_read(self, cell, &result);
    return result;
}

static void set_null(tuple *self, const tuple_cell *cell)
{
    self->data[cell->number / 8] |= 1U << cell->number % 8;
    memset(self->data + cell->offset, 0, cell->width);
}

void tuple_copy_cell(tuple *self, const tuple_cell *cell, const tuple *from,
                     const tuple_cell *from_cell)
{
    self->data[cell->number / 8] &= ~(1U << cell->number % 8);
    if (tuple_is_null(from, from_cell))
        set_null(self, cell);
    else
        memcpy(self->data + cell->offset, from->data + from_cell->offset, cell->width);
}

void tuples_pack(tuple_format *format, const column *columns, uint32_t column_count, uint32_t first,
                 uint32_t count, void *tuples)
{
    memset(tuples, 0, (size_t)count * tuple_bytes(format));
    VECTOR_EACH (cell, format->cells) {
        const column *from = cell->number < column_count ? &columns[cell->number] : NULL;
        if (from)
            write_cells(cell, from, first, count, tuples, tuple_bytes(format));
        for (uint32_t i = 0; (!from || from->nulls) && i < count; i++) {
            if (!from || column_is_null(from, first + i)) {
                set_null(tuple_at(format, tuples, i), cell);
                cell->has_nulls = true;
            }
        }
    }
}

/* Moves the long strings into one block of the arena. */
static void detach_strings(string *strings, uint32_t count, arena *memory)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += strings[i].size > STRING_INLINE ? strings[i].size : 0;
    if (bytes == 0)
        return;
    char *at = arena_alloc(memory, bytes);
    for (uint32_t i = 0; i < count; i++) {
        if (strings[i].size > STRING_INLINE) {
            strings[i].pointer = memcpy(at, strings[i].pointer, strings[i].size);
            at += strings[i].size;
        }
    }
}

static void unpack_cell(const tuple_format *format, const tuple_cell *cell,
                        const tuple *const *tuples, uint32_t count, column *out, arena *memory)
{
    ASSERT(type_layout(out->type) == type_layout(cell->type));
    read_cells(cell, tuples, count, out->values);
    if (cell->kind == CELL_UUID || (cell->kind == CELL_STRING && format->heap_bytes > 0))
        detach_strings(out->strings, count, memory);
    for (uint32_t i = 0; cell->has_nulls && i < count; i++) {
        if (tuple_is_null(tuples[i], cell)) {
            out->nulls = out->nulls ? out->nulls : bitmap_new(count, memory);
            bitmap_set(out->nulls, i);
        }
    }
}

value tuple_missing_value(const field *wanted, arena *memory)
{
    return wanted->default_text ? field_default(wanted, 0, memory) : VALUE_NULL;
}

batch *tuples_unpack(const tuple_format *format, const tuple *const *tuples, uint32_t count,
                     const schema *fields, arena *memory)
{
    batch *result = batch_new(fields, count, memory);
    for (uint32_t i = 0; i < fields->count; i++) {
        const field *wanted = &fields->fields[i];
        const tuple_cell *cell = tuple_format_find(format, wanted->id, i);
        if (cell) {
            unpack_cell(format, cell, tuples, count, &result->columns[i], memory);
        } else {
            value missing = tuple_missing_value(wanted, memory);
            result->columns[i] = column_repeat(wanted->type.id, &missing, count, memory);
        }
    }
    return result;
}

bool tuples_identical(const tuple_format *format, const tuple *a, const tuple *b)
{
    uint32_t done = 0;
    for (size_t i = 0; i < format->string_offsets.count; i++) {
        uint32_t offset = format->string_offsets.items[i];
        string in_a = LOAD(string, a->data + offset), in_b = LOAD(string, b->data + offset);
        if (!string_equal(&in_a, &in_b) ||
            memcmp(a->data + done, b->data + done, offset - done) != 0)
            return false;
        done = offset + sizeof(string);
    }
    return memcmp(a->data + done, b->data + done, format->data_bytes - done) == 0;
}

static heap_string *heap_string_of(string text)
{
    return (heap_string *)(text.pointer - offsetof(heap_string, bytes));
}

static void release_string(tuple_format *format, string text)
{
    if (text.size > STRING_INLINE && --heap_string_of(text)->references == 0) {
        format->heap_bytes -= sizeof(heap_string) + text.size;
        free(heap_string_of(text));
    }
}

static string own_string(tuple_format *format, string text)
{
    if (text.size > STRING_INLINE) {
        heap_string *copy = memory_alloc(sizeof *copy + text.size);
        copy->references = 1;
        text.pointer = memcpy(copy->bytes, text.pointer, text.size);
        format->heap_bytes += sizeof *copy + text.size;
    }
    return text; /* NOLINT(clang-analyzer-unix.Malloc): the string points into the block */
}

void tuple_assign(tuple_format *format, tuple *self, bool is_blank, const tuple *from)
{
    uint32_t done = 0;
    for (size_t i = 0; i < format->string_offsets.count; i++) {
        uint32_t offset = format->string_offsets.items[i];
        memcpy(self->data + done, from->data + done, offset - done);
        done = offset + sizeof(string);

        string old = is_blank ? (string){.words = {0, 0}} : LOAD(string, self->data + offset);
        string text = LOAD(string, from->data + offset);
        if (is_blank || !string_equal(&old, &text)) {
            text = own_string(format, text);
            memcpy(self->data + offset, &text, sizeof text);
            release_string(format, old);
        }
    }
    memcpy(self->data + done, from->data + done, format->data_bytes - done);
}

void tuple_share(const tuple_format *format, tuple *self, const tuple *from)
{
    memcpy(self, from, tuple_bytes(format));
    for (size_t i = 0; format->heap_bytes > 0 && i < format->string_offsets.count; i++) {
        string text = LOAD(string, self->data + format->string_offsets.items[i]);
        if (text.size > STRING_INLINE)
            heap_string_of(text)->references++;
    }
}

void tuple_release(tuple_format *format, tuple *self)
{
    for (size_t i = 0; format->heap_bytes > 0 && i < format->string_offsets.count; i++) {
        uint8_t *at = self->data + format->string_offsets.items[i];
        release_string(format, LOAD(string, at));
        memset(at, 0, sizeof(string));
    }
}

size_t tuple_string_bytes(const tuple_format *format, const tuple *self)
{
    size_t bytes = 0;
    for (size_t i = 0; format->heap_bytes > 0 && i < format->string_offsets.count; i++)
        bytes += LOAD(string, self->data + format->string_offsets.items[i]).size;
    return bytes;
}
