#include "client/rows.h"

#include "base/calendar.h"
#include "base/decimal.h"
#include "base/value_text.h"

weir_columns columns_describe(const schema *fields, arena *memory)
{
    weir_columns self = {fields, ARENA_ARRAY(memory, const char *, fields->count)};
    for (uint32_t i = 0; i < fields->count; i++)
        self.types[i] = type_format(fields->fields[i].type, memory);
    return self;
}

const schema *client_schema(const weir_columns *columns)
{
    return columns->fields;
}

size_t weir_column_count(const weir_columns *self)
{
    return self->fields->count;
}

const char *weir_column_name(const weir_columns *self, size_t column)
{
    return column < self->fields->count ? self->fields->fields[column].name : NULL;
}

const char *weir_column_type(const weir_columns *self, size_t column)
{
    return column < self->fields->count ? self->types[column] : NULL;
}

size_t weir_column_find(const weir_columns *self, const char *name)
{
    int at = name ? schema_find(self->fields, name) : -1;
    return at < 0 ? SIZE_MAX : (size_t)at;
}

weir_rows rows_new(bool with_op)
{
    return (weir_rows){.with_op = with_op, .memory = arena_new()};
}

void rows_free(weir_rows *self)
{
    arena_destroy(&self->memory);
    buffer_free(&self->text);
}

void rows_clear(weir_rows *self)
{
    self->rows = NULL;
    arena_reset(self->memory);
}

void rows_show(weir_rows *self, const batch *rows)
{
    self->rows = rows;
    if (batch_count_events(rows) == rows->rows)
        return;
    uint32_t *kept = ARENA_ARRAY(self->memory, uint32_t, rows->rows), count = 0;
    uint8_t *signs = ARENA_ARRAY(self->memory, uint8_t, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++)
        if (rows->signs[row] != SIGN_UPDATE_OLD) {
            signs[count] = rows->signs[row];
            kept[count++] = row;
        }
    batch *events = batch_take(rows, kept, count, self->memory);
    events->signs = signs;
    self->rows = events;
}

const batch *client_batch(const weir_rows *rows)
{
    return rows->rows;
}

size_t weir_row_count(const weir_rows *self)
{
    return self && self->rows ? self->rows->rows : 0;
}

weir_op weir_row_op(const weir_rows *self, size_t row)
{
    sign row_sign = row < weir_row_count(self) ? batch_sign(self->rows, row) : SIGN_INSERT;
    return row_sign == SIGN_INSERT   ? WEIR_INSERT
           : row_sign == SIGN_DELETE ? WEIR_DELETE
                                     : WEIR_UPDATE;
}

static const char *keep_text(weir_rows *self)
{
    return arena_strdup(self->memory, buffer_string(&self->text));
}

const char *weir_row_json(weir_rows *self, size_t row)
{
    if (row >= weir_row_count(self))
        return NULL;
    self->text.size = 0;
    if (self->with_op)
        buffer_printf(&self->text, "{\"_op\":\"%s\"", sign_name(batch_sign(self->rows, row)));
    size_t brace = self->text.size;
    batch_format_json(self->rows, row, &self->text);
    if (self->with_op)
        self->text.data[brace] = self->rows->schema->count > 0 ? ',' : ' ';
    return keep_text(self);
}

/* NULL for NULL. */
static const column *cell(const weir_rows *self, size_t row, size_t at)
{
    if (row >= weir_row_count(self) || at >= self->rows->schema->count)
        return NULL;
    const column *values = &self->rows->columns[at];
    return column_is_null(values, row) ? NULL : values;
}

/* TYPE_COUNT for NULL. */
static type_id cell_type(const column *values)
{
    return values ? values->type : TYPE_COUNT;
}

bool weir_is_null(const weir_rows *self, size_t row, size_t at)
{
    return !cell(self, row, at);
}

bool weir_get_bool(const weir_rows *self, size_t row, size_t at)
{
    const column *values = cell(self, row, at);
    return values && values->type == TYPE_BOOLEAN && values->bools[row];
}

int64_t weir_get_int(const weir_rows *self, size_t row, size_t at)
{
    const column *values = cell(self, row, at);
    switch (cell_type(values)) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
    case TYPE_OID:
        return values->ints[row];
    case TYPE_NUMERIC: {
        error ignored;
        int64_t number;
        return decimal_to_int(values->decimals[row], &number, &ignored) ? number : 0;
    }
    default:
        return 0;
    }
}

double weir_get_double(const weir_rows *self, size_t row, size_t at)
{
    const column *values = cell(self, row, at);
    switch (cell_type(values)) {
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return values->floats[row];
    case TYPE_NUMERIC:
        return decimal_to_float(values->decimals[row]);
    default:
        return (double)weir_get_int(self, row, at);
    }
}

static int64_t saturate(int128 micros)
{
    return micros > TIME_MAX ? TIME_MAX : micros < TIME_MIN ? TIME_MIN : (int64_t)micros;
}

int64_t weir_get_time(const weir_rows *self, size_t row, size_t at)
{
    const column *values = cell(self, row, at);
    switch (cell_type(values)) {
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return values->ints[row];
    case TYPE_DATE:
        return saturate((int128)values->ints[row] * DAY_US);
    case TYPE_INTERVAL:
        return saturate(interval_length_us(values->intervals[row]));
    default:
        return 0;
    }
}

const char *weir_get_text(weir_rows *self, size_t row, size_t at)
{
    const column *values = cell(self, row, at);
    if (!values)
        return NULL;
    value item = column_get(values, row);
    self->text.size = 0;
    value_format(values->type, &item, &self->text);
    return keep_text(self);
}

const void *weir_get_bytes(const weir_rows *self, size_t row, size_t at, size_t *size)
{
    const column *values = cell(self, row, at);
    slice bytes = {0};
    if (values && type_layout(values->type) == LAYOUT_STRING && !type_is_array(values->type))
        bytes = string_slice(&values->strings[row]);
    if (size)
        *size = bytes.size;
    return bytes.data;
}
