#include "replication/postgres/row_builder.h"

#include "base/calendar.h"
#include "base/decimal.h"
#include "base/scan.h"
#include "base/value_text.h"

#define NUMERIC_OID 1700
#define FEWEST_ROWS 16
/* So many digits cannot overflow 64 bits. */
#define SHORT_DIGITS 18

struct row_builder {
    arena *memory;  /* the schema, and room for the columns */
    arena *strings; /* of the present rows */
    batch *rows;
    uint32_t capacity;
    uint8_t *signs;
    bool has_signs;
};

type_id pg_mirrored_type(uint32_t type_oid, int32_t type_modifier)
{
    static const struct {
        uint32_t oid;
        type_id id;
    } types[] = {
        {16, TYPE_BOOLEAN},     {17, TYPE_BYTEA},
        {20, TYPE_BIGINT},      {21, TYPE_SMALLINT},
        {23, TYPE_INTEGER},     {700, TYPE_REAL},
        {701, TYPE_DOUBLE},     {1043, TYPE_VARCHAR},
        {1082, TYPE_DATE},      {1083, TYPE_TIME},
        {1114, TYPE_TIMESTAMP}, {1184, TYPE_TIMESTAMPTZ},
        {1186, TYPE_INTERVAL},  {NUMERIC_OID, TYPE_NUMERIC},
        {2950, TYPE_UUID},      {3802, TYPE_JSONB},
    };
    /* The modifier is 4 more than the precision and the scale, which take 16 bits each. */
    if (type_oid == NUMERIC_OID && type_modifier >= 4 && (type_modifier - 4) >> 16 > DECIMAL_DIGITS)
        return TYPE_TEXT;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].oid == type_oid)
            return types[i].id;
    return TYPE_TEXT;
}

/* The readers below take the forms that nearly all values have, and leave the rest to
 * value_parse(). */

static inline bool read_digits(const char *text, size_t count, int64_t *number)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_digit(text[i]))
            return false;
        *number = *number * 10 + (text[i] - '0');
    }
    return true;
}

static inline bool read_integer(type_id type, slice text, int64_t *out)
{
    const bool is_negative = text.size > 0 && text.data[0] == '-';
    const size_t digits = text.size - is_negative;
    int64_t number = 0;
    if (digits == 0 || digits > SHORT_DIGITS ||
        !read_digits(text.data + is_negative, digits, &number))
        return false;
    *out = is_negative ? -number : number;
    return *out >= type_table[type].min && *out <= type_table[type].max;
}

static bool read_decimal(slice text, decimal *out)
{
    if (text.size == 0 || text.size > SHORT_DIGITS)
        return false;
    const bool is_negative = text.data[0] == '-';
    const char *first = text.data + is_negative, *end = text.data + text.size;
    const char *point = memchr(first, '.', (size_t)(end - first));
    const size_t whole = (size_t)((point ? point : end) - first);
    const size_t scale = point ? (size_t)(end - point - 1) : 0;
    int64_t number = 0;
    if (whole == 0 || !read_digits(first, whole, &number) ||
        !read_digits(end - scale, scale, &number))
        return false;
    *out = (decimal){.coefficient = is_negative ? -number : number, .scale = (int32_t)scale};
    return true;
}

/* The ten characters of 2024-03-01. */
static bool read_date(const char *text, int64_t *days)
{
    int64_t year = 0, month = 0, day = 0;
    if (text[4] != '-' || text[7] != '-' || !read_digits(text, 4, &year) ||
        !read_digits(text + 5, 2, &month) || !read_digits(text + 8, 2, &day) || month < 1 ||
        month > 12)
        return false;
    *days = days_from_civil((civil_date){(int32_t)year, (int32_t)month, (int32_t)day});
    return true;
}

/* 2024-03-01 09:30:00, up to six digits of a fraction, and perhaps +00. */
static bool read_timestamp(slice text, int64_t *out)
{
    static const int64_t digit_us[] = {0, 100000, 10000, 1000, 100, 10, 1};
    const size_t whole_bytes = strlen("2024-03-01 09:30:00");
    const char *at = text.data;
    if (text.size > 3 && memcmp(at + text.size - 3, "+00", 3) == 0)
        text.size -= 3;
    if (text.size < whole_bytes || text.size > whole_bytes + COUNT_OF(digit_us))
        return false;
    const bool has_fraction = text.size > whole_bytes;
    const size_t digits = text.size - whole_bytes - has_fraction;
    int64_t days, hour = 0, minute = 0, second = 0, fraction = 0;
    if (!read_date(at, &days) || at[13] != ':' || at[16] != ':' ||
        (has_fraction && at[whole_bytes] != '.') || !read_digits(at + 11, 2, &hour) ||
        !read_digits(at + 14, 2, &minute) || !read_digits(at + 17, 2, &second) ||
        !read_digits(at + text.size - digits, digits, &fraction))
        return false;
    *out = days * DAY_US + hour * HOUR_US + minute * MINUTE_US + second * SECOND_US +
           fraction * digit_us[digits];
    return true;
}

/* value_parse() would round such a number. */
static bool has_too_many_digits(slice number)
{
    size_t digits = 0;
    for (size_t i = 0; i < number.size; i++)
        digits += is_digit(number.data[i]) && (digits > 0 || number.data[i] != '0');
    return digits > DECIMAL_DIGITS;
}

static bool parse_exactly(type_id type, slice text, arena *memory, value *out)
{
    error ignored;
    return (type != TYPE_NUMERIC || !has_too_many_digits(text)) &&
           value_parse(TYPE(type), text, memory, out, &ignored);
}

bool pg_text_fits(type_id type, slice text)
{
    arena *memory = arena_new();
    value parsed;
    const bool fits = parse_exactly(type, text, memory, &parsed);
    arena_destroy(&memory);
    return fits;
}

static inline bool read_common_form(column *into, uint32_t row, slice text, arena *memory)
{
    switch (into->type) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return read_integer(into->type, text, &into->ints[row]);
    case TYPE_TEXT:
    case TYPE_VARCHAR:
        into->strings[row] = string_copy(text.data, text.size, memory);
        return true;
    case TYPE_BOOLEAN:
        into->bools[row] = text.size == 1 && text.data[0] == 't';
        return into->bools[row] || (text.size == 1 && text.data[0] == 'f');
    case TYPE_NUMERIC:
        return read_decimal(text, &into->decimals[row]);
    case TYPE_DATE:
        return text.size == strlen("2024-03-01") && read_date(text.data, &into->ints[row]);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return read_timestamp(text, &into->ints[row]);
    default:
        return false;
    }
}

row_builder *row_builder_new(const schema *fields)
{
    row_builder *self = NEW(row_builder);
    self->memory = arena_new();
    self->strings = arena_new();
    size_t row_bytes = 1;
    for (uint32_t i = 0; i < fields->count; i++)
        row_bytes += type_width(fields->fields[i].type.id);
    self->capacity = (uint32_t)MAX(MIN(BATCH_BYTES / row_bytes, BATCH_ROWS), FEWEST_ROWS);
    self->rows = batch_new(schema_copy(fields, self->memory), self->capacity, self->memory);
    self->rows->rows = 0;
    self->signs = arena_alloc(self->memory, self->capacity);
    return self;
}

void row_builder_destroy(row_builder **self)
{
    if (!*self)
        return;
    arena_destroy(&(*self)->memory);
    arena_destroy(&(*self)->strings);
    free(*self);
    *self = NULL;
}

int row_builder_add(row_builder *self, const pg_cell *cells, sign row_sign)
{
    const uint32_t row = self->rows->rows, count = self->rows->schema->count;
    ASSERT(row < self->capacity);
    for (uint32_t i = 0; i < count; i++) {
        column *into = &self->rows->columns[i];
        const slice text = {cells[i].data, cells[i].size};
        const bool has_value = cells[i].kind == CELL_TEXT;
        if (has_value && read_common_form(into, row, text, self->strings))
            continue;
        value item = VALUE_NULL;
        if (has_value && !parse_exactly(into->type, text, self->strings, &item))
            return (int)i;
        column_set(into, row, &item, self->capacity, self->strings);
    }
    self->signs[row] = (uint8_t)row_sign;
    self->has_signs |= row_sign != SIGN_INSERT;
    self->rows->rows++;
    return -1;
}

uint32_t row_builder_count(const row_builder *self)
{
    return self->rows->rows;
}

bool row_builder_is_full(const row_builder *self)
{
    return self->rows->rows + 2 > self->capacity || arena_bytes(self->strings) >= BATCH_BYTES;
}

const batch *row_builder_batch(row_builder *self)
{
    self->rows->signs = self->has_signs ? self->signs : NULL;
    self->rows->header.events = batch_count_events(self->rows);
    return self->rows;
}

void row_builder_clear(row_builder *self)
{
    for (uint32_t i = 0; i < self->rows->schema->count; i++)
        self->rows->columns[i].nulls = NULL;
    self->rows->rows = 0;
    self->has_signs = false;
    arena_reset(self->strings);
}

/* COPY TO writes no octal or hexadecimal escapes. */
static pg_cell unescape(char *text, size_t size)
{
    static const char letters[] = "bfnrtv", meanings[] = "\b\f\n\r\t\v";
    if (size == 2 && text[0] == '\\' && text[1] == 'N')
        return (pg_cell){.kind = CELL_NULL};
    const char *in = memchr(text, '\\', size), *end = text + size;
    if (!in)
        return (pg_cell){text, (uint32_t)size, CELL_TEXT};
    char *out = text + (in - text);
    while (in < end) {
        char c = *in++;
        if (c == '\\' && in < end) {
            c = *in++;
            const char *letter = memchr(letters, c, sizeof letters - 1);
            c = letter ? meanings[letter - letters] : c;
        }
        *out++ = c;
    }
    return (pg_cell){text, (uint32_t)(out - text), CELL_TEXT};
}

bool pg_split_copy_line(char *line, size_t size, pg_cell *cells, size_t count, error *err)
{
    if (size == 0 || line[size - 1] != '\n')
        return error_set(err, SQLSTATE_PROTOCOL, "PostgreSQL sent a row without its line end");
    char *end = line + size - 1;
    const bool has_escapes = memchr(line, '\\', size) != NULL;
    size_t found = 0;
    for (; found < count && line <= end; found++) {
        char *tab = memchr(line, '\t', (size_t)(end - line));
        const size_t bytes = (size_t)((tab ? tab : end) - line);
        cells[found] =
            has_escapes ? unescape(line, bytes) : (pg_cell){line, (uint32_t)bytes, CELL_TEXT};
        line += bytes + 1;
    }
    if (found < count || line <= end)
        return error_set(err, SQLSTATE_PROTOCOL,
                         "PostgreSQL sent a row that does not have the %zu columns asked for",
                         count);
    return true;
}
