#include "topics/input/csv_convert.h"

#include "base/calendar.h"
#include "base/number_text.h"

/* Cells are read eight bytes at a time, into the padding if need be. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte of a word is its lowest");

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define MAX_QUICK_DIGITS 18

static const int64_t tens[MAX_QUICK_DIGITS + 1] = {1,
                                                   10,
                                                   100,
                                                   1000,
                                                   10000,
                                                   100000,
                                                   1000000,
                                                   10000000,
                                                   100000000,
                                                   1000000000,
                                                   10000000000,
                                                   100000000000,
                                                   1000000000000,
                                                   10000000000000,
                                                   100000000000000,
                                                   1000000000000000,
                                                   10000000000000000,
                                                   100000000000000000,
                                                   1000000000000000000};

/* What a converter knows besides its cell. */
typedef struct {
    sql_type type;
    int64_t min, max;
    bool is_ascii;
    int decimal_mark; /* a character, or else a number that is none */
    void *values;
    /* The last date, since neighbouring rows mostly share it. */
    uint64_t date_head, date_tail;
    int64_t days;
} converter;

ALWAYS_INLINE uint64_t load(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Of a word from which the zeros' code is taken away: the top bit of each byte that is over 9. */
ALWAYS_INLINE uint64_t not_digits(uint64_t word)
{
    return (word | (word + EACH_BYTE(0x76))) & EACH_BYTE(0x80);
}

/* From one to eight digits. */
ALWAYS_INLINE bool read_short_digits(const char *at, size_t count, int64_t *out)
{
    uint64_t word = (load(at) ^ EACH_BYTE('0')) << (64 - 8 * count);
    uint64_t pairs = (word * (1 + (10 << 8)) >> 8) & UINT64_C(0x00ff00ff00ff00ff);
    uint64_t fours = (pairs * (1 + (100 << 16)) >> 16) & UINT64_C(0x0000ffff0000ffff);
    *out = (int64_t)(fours * (1 + (UINT64_C(10000) << 32)) >> 32);
    return !not_digits(word);
}

ALWAYS_INLINE bool read_digits(const char *at, size_t count, int64_t *out)
{
    if (__builtin_expect(count - 1 < 8, 1))
        return read_short_digits(at, count, out);
    if (count - 1 >= MAX_QUICK_DIGITS)
        return false;
    size_t head = (count - 1) % 8 + 1;
    if (!read_short_digits(at, head, out))
        return false;
    for (int64_t eight; head < count; head += 8) {
        if (!read_short_digits(at + head, 8, &eight))
            return false;
        *out = *out * tens[8] + eight;
    }
    return true;
}

/* Up to eight. */
ALWAYS_INLINE size_t count_leading_digits(const char *at)
{
    uint64_t others = not_digits(load(at) ^ EACH_BYTE('0'));
    return others ? (size_t)__builtin_ctzll(others) / 8 : 8;
}

ALWAYS_INLINE bool convert_integer(converter *self, slice cell, size_t row)
{
    int64_t number;
    if (__builtin_expect(read_digits(cell.data, cell.size, &number), 1)) {
        ((int64_t *)self->values)[row] = number;
        return number <= self->max;
    }
    if (*cell.data != '-' || !read_digits(cell.data + 1, cell.size - 1, &number))
        return false;
    ((int64_t *)self->values)[row] = -number;
    return -number >= self->min;
}

/* Digits with or without a decimal mark, as digits / 10^scale. */
ALWAYS_INLINE bool read_fixed(const converter *self, slice cell, bool *negative, int64_t *digits,
                              int *scale)
{
    *negative = *cell.data == '-';
    const char *at = cell.data + *negative;
    size_t size = cell.size - *negative, whole = count_leading_digits(at);
    if (whole == 8)
        whole += count_leading_digits(at + 8);
    *scale = 0;
    if (whole >= size)
        return read_digits(at, size, digits);
    int64_t fraction;
    *scale = (int)(size - whole - 1);
    if (at[whole] != self->decimal_mark || size - 1 > MAX_QUICK_DIGITS ||
        !read_digits(at, whole, digits) || !read_digits(at + whole + 1, (size_t)*scale, &fraction))
        return false;
    *digits = *digits * tens[*scale] + fraction;
    return true;
}

/* Both sides of the division are exact, so the quotient is correctly rounded. */
ALWAYS_INLINE bool convert_float(converter *self, slice cell, size_t row)
{
    bool negative, real = self->type.id == TYPE_REAL;
    int64_t digits;
    int scale;
    if (!read_fixed(self, cell, &negative, &digits, &scale) || digits >> (real ? 24 : 53) ||
        (real && scale > 10))
        return false;
    double number = (double)digits / exact_powers_of_ten[scale];
    number = real ? (float)number : number;
    ((double *)self->values)[row] = negative ? -number : number;
    return true;
}

ALWAYS_INLINE bool convert_decimal(converter *self, slice cell, size_t row)
{
    bool negative;
    int64_t digits;
    int scale;
    if (!read_fixed(self, cell, &negative, &digits, &scale))
        return false;
    if (self->type.precision > 0) {
        int added = self->type.scale - scale;
        if (added < 0 || added > MAX_QUICK_DIGITS ||
            __builtin_mul_overflow(digits, tens[added], &digits) ||
            digits >= tens[MIN(self->type.precision, MAX_QUICK_DIGITS)])
            return false;
        scale += added;
    }
    ((decimal *)self->values)[row] =
        (decimal){.coefficient = negative ? -digits : digits, .scale = scale};
    return true;
}

ALWAYS_INLINE bool convert_text(converter *self, slice cell, size_t row)
{
    /* Read from n bytes before its zeros, this is a mask for n bytes. */
    static const uint8_t keep[32] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    /* An empty cell may be a NULL, and spaces may stand before a quote. */
    if (cell.size - 1 >= (size_t)self->max || *cell.data == ' ' ||
        (__builtin_expect(!self->is_ascii, 0) && !slice_is_text(cell)))
        return false;
    const char *mask = (const char *)keep + STRING_INLINE - MIN(cell.size, STRING_INLINE);
    string *out = (string *)self->values + row;
    out->words[0] = cell.size | (load(cell.data) & load(mask)) << 32;
    out->words[1] =
        cell.size > STRING_INLINE ? (uintptr_t)cell.data : load(cell.data + 4) & load(mask + 4);
    return true;
}

__attribute__((cold)) static bool parse_date(const char *at, int64_t *days)
{
    int64_t year, month, day;
    if (at[4] != '-' || at[7] != '-' || !read_short_digits(at, 4, &year) ||
        !read_short_digits(at + 5, 2, &month) || !read_short_digits(at + 8, 2, &day) || year < 1 ||
        month < 1 || month > 12 || day < 1 || day > days_in_month((int32_t)year, (int32_t)month))
        return false;
    *days = days_from_civil((civil_date){(int32_t)year, (int32_t)month, (int32_t)day});
    return true;
}

/* YYYY-MM-DD, into self->days. */
ALWAYS_INLINE bool read_date(converter *self, const char *at)
{
    if (__builtin_expect(load(at) == self->date_head && load(at + 2) == self->date_tail, 1))
        return true;
    int64_t days;
    if (!parse_date(at, &days))
        return false;
    self->date_head = load(at);
    self->date_tail = load(at + 2);
    self->days = days;
    return true;
}

ALWAYS_INLINE bool convert_date(converter *self, slice cell, size_t row)
{
    if (cell.size != 10 || !read_date(self, cell.data))
        return false;
    ((int64_t *)self->values)[row] = self->days;
    return true;
}

/* HH:MM:SS, with hours up to 99. */
ALWAYS_INLINE bool read_clock(const char *at, int64_t *seconds)
{
    uint64_t word = load(at) ^ load("00:00:00");
    uint64_t pairs = word * 10 + (word >> 8);
    uint64_t hour = pairs & 0xff, minute = pairs >> 24 & 0xff, second = pairs >> 48 & 0xff;
    *seconds = (int64_t)(hour * 3600 + minute * 60 + second);
    /* What is added to each byte takes it to 128 if it is too large for its place. */
    return !((word | (word + UINT64_C(0x767a7f767a7f7676))) & EACH_BYTE(0x80));
}

/* Z, +HH, +HHMM or +HH:MM. */
ALWAYS_INLINE bool read_offset(const char *at, size_t size, int64_t *seconds)
{
    int64_t hours, minutes = 0;
    *seconds = 0;
    if (size == 1)
        return *at == 'Z';
    if ((*at != '+' && *at != '-') || !read_short_digits(at + 1, 2, &hours) || hours > 15)
        return false;
    if (size != 3 && !((size == 5 || (size == 6 && at[3] == ':')) &&
                       read_short_digits(at + size - 2, 2, &minutes) && minutes < 60))
        return false;
    *seconds = (hours * 3600 + minutes * 60) * (*at == '-' ? -1 : 1);
    return true;
}

ALWAYS_INLINE bool convert_timestamp(converter *self, slice cell, size_t row)
{
    const char *at = cell.data;
    int64_t seconds, micros = 0, offset = 0;
    if (cell.size < 19 || !read_date(self, at) || (at[10] != ' ' && at[10] != 'T') ||
        !read_clock(at + 11, &seconds) || seconds >= DAY_US / SECOND_US)
        return false;
    size_t used = 19;
    if (cell.size > used && at[used] == '.') {
        size_t digits = MIN(count_leading_digits(at + 20), cell.size - 20);
        if (digits - 1 >= 6 || !read_short_digits(at + 20, digits, &micros))
            return false;
        micros *= tens[6 - digits];
        used += 1 + digits;
    }
    if (cell.size > used && !read_offset(at + used, cell.size - used, &offset))
        return false;
    seconds -= self->type.id == TYPE_TIMESTAMPTZ ? offset : 0;
    ((int64_t *)self->values)[row] = self->days * DAY_US + seconds * SECOND_US + micros;
    return true;
}

ALWAYS_INLINE uint32_t convert_all(converter state, const csv_cells *cells, uint32_t cell_at,
                                   uint32_t row, bool (*convert)(converter *, slice, size_t))
{
    const char *text = cells->text;
    const uint32_t *starts = cells->starts.items + cell_at;
    const csv_row *rows = cells->rows.items;
    size_t at = row, count = cells->rows.count;
    /* The usual case has a loop of its own, with no call in it to spill the registers. */
    for (size_t end = cells->has_quotes ? 0 : count; at < end; at++) {
        const uint32_t *start = starts + rows[at].first;
        if (!convert(&state, (slice){text + start[0], start[1] - start[0] - 1}, at))
            return (uint32_t)at;
    }
    for (; at < count; at++) {
        const uint32_t *start = starts + rows[at].first;
        slice cell = {text + start[0], start[1] - start[0] - 1};
        if (*cell.data == '"') {
            cell = (slice){cell.data + 1, cell.size - 2};
            if (memchr(cell.data, '"', cell.size))
                break;
        }
        if (!convert(&state, cell, at))
            break;
    }
    return (uint32_t)at;
}

VECTORISED uint32_t csv_convert(const csv_cells *cells, uint32_t cell, sql_type type,
                                decimal_mark mark, uint32_t row, column *out)
{
    static const int marks[] = {
        [DECIMAL_MARK_UNKNOWN] = INT16_MAX, [DECIMAL_MARK_POINT] = '.', [DECIMAL_MARK_COMMA] = ','};
    converter state = {.type = type,
                       .min = type_table[type.id].min,
                       .max = type_table[type.id].max,
                       .is_ascii = cells->is_ascii,
                       .decimal_mark = marks[mark],
                       .values = out->values,
                       .date_head = load("1970-01-"),
                       .date_tail = load("70-01-01")};
    switch (type.id) {
    case TYPE_SMALLINT:
    case TYPE_INTEGER:
    case TYPE_BIGINT:
        return convert_all(state, cells, cell, row, convert_integer);
    case TYPE_REAL:
    case TYPE_DOUBLE:
        return convert_all(state, cells, cell, row, convert_float);
    case TYPE_NUMERIC:
        return convert_all(state, cells, cell, row, convert_decimal);
    case TYPE_TEXT:
    case TYPE_VARCHAR:
        state.max = type.precision > 0 ? type.precision : INT32_MAX;
        return convert_all(state, cells, cell, row, convert_text);
    case TYPE_DATE:
        return convert_all(state, cells, cell, row, convert_date);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return convert_all(state, cells, cell, row, convert_timestamp);
    default:
        return row;
    }
}
