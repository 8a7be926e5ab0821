#include "topics/column_codec.h"

#include "topics/packed_ints.h"

typedef float loose_float __attribute__((aligned(1), may_alias));

/* Gives every NULL the first real value, so that NULLs never widen the offsets. */
static void level_nulls(int64_t *values, const uint64_t *nulls, uint32_t rows)
{
    if (!nulls)
        return;
    uint32_t first = 0;
    while (first < rows && bitmap_get(nulls, first))
        first++;
    int64_t filler = first < rows ? values[first] : 0;
    for (size_t word = 0; word < bitmap_words(rows); word++)
        for (uint64_t bits = nulls[word]; bits; bits &= bits - 1) {
            size_t row = word * 64 + (size_t)__builtin_ctzll(bits);
            if (row < rows)
                values[row] = filler;
        }
}

static void pack_scratch(const column *self, uint32_t rows, int64_t *scratch, bool are_times,
                         buffer *out)
{
    level_nulls(scratch, self->nulls, rows);
    ints_pack(scratch, rows, are_times, out);
}

static column_encoding encode_plain(const column *self, uint32_t rows, buffer *out)
{
    size_t width = type_width(self->type), start = out->size;
    buffer_append(out, self->values, rows * width);
    for (uint32_t row = 0; self->nulls && row < rows; row++)
        if (bitmap_get(self->nulls, row))
            memset(out->data + start + row * width, 0, width);
    return ENCODING_PLAIN;
}

static column_encoding encode_ints(const column *self, uint32_t rows, int64_t *scratch, buffer *out)
{
    bool are_times =
        self->type == TYPE_TIMESTAMP || self->type == TYPE_TIMESTAMPTZ || self->type == TYPE_TIME;
    if (self->nulls)
        pack_scratch(self, rows, memcpy(scratch, self->ints, rows * sizeof *scratch), are_times,
                     out);
    else
        ints_pack(self->ints, rows, are_times, out);
    return ENCODING_INTS;
}

VECTORISED static void narrow_floats(const double *restrict in, size_t rows,
                                     loose_float *restrict out)
{
    for (size_t row = 0; row < rows; row++)
        out[row] = (float)in[row];
}

static column_encoding encode_singles(const column *self, uint32_t rows, buffer *out)
{
    loose_float *singles = (loose_float *)buffer_reserve(out, rows * sizeof(float));
    narrow_floats(self->floats, rows, singles);
    for (uint32_t row = 0; self->nulls && row < rows; row++)
        if (bitmap_get(self->nulls, row))
            singles[row] = 0;
    out->size += rows * sizeof(float);
    return ENCODING_SINGLES;
}

static column_encoding encode_decimals(const column *self, uint32_t rows, int64_t *scratch,
                                       buffer *out)
{
    const decimal *decimals = self->decimals;
    uint64_t wide = 0;
    for (size_t row = 0; row < rows; row++) {
        int64_t low = (int64_t)decimals[row].coefficient;
        int64_t high = (int64_t)(decimals[row].coefficient >> 64);
        wide |= (uint64_t)(high ^ low >> 63) | (uint32_t)decimals[row].kind;
        scratch[row] = low;
    }
    if (wide)
        return encode_plain(self, rows, out);
    pack_scratch(self, rows, scratch, false, out);
    for (size_t row = 0; row < rows; row++)
        scratch[row] = decimals[row].scale;
    pack_scratch(self, rows, scratch, false, out);
    return ENCODING_DECIMALS;
}

VECTORISED static size_t measure_strings(const string *restrict strings, size_t rows,
                                         int64_t *restrict sizes)
{
    size_t total = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t size = strings[row].words[0] & UINT32_MAX;
        sizes[row] = (int64_t)size;
        total += size;
    }
    return total;
}

static column_encoding encode_strings(const column *self, uint32_t rows, int64_t *sizes,
                                      buffer *out)
{
    const string *strings = self->strings;
    size_t total = measure_strings(strings, rows, sizes);
    for (uint32_t row = 0; self->nulls && row < rows; row++)
        if (bitmap_get(self->nulls, row))
            sizes[row] = 0;
    ints_pack(sizes, rows, false, out);

    /* A short string is copied with its padding, which the next one overwrites. */
    char *start = buffer_reserve(out, total + STRING_INLINE), *at = start;
    for (size_t row = 0; row < rows; row++) {
        size_t size = (size_t)sizes[row];
        if (size <= STRING_INLINE)
            memcpy(at, strings[row].bytes, STRING_INLINE);
        else
            memcpy(at, strings[row].pointer, size);
        at += size;
    }
    out->size += (size_t)(at - start);
    return ENCODING_STRINGS;
}

#define DICTIONARY_MIN_ROWS 64
#define DICTIONARY_MAX_WORDS 2048
#define DICTIONARY_SLOT_BITS 13

/* Numbers the distinct strings as they first appear. Returns how many there are, or 0 if they are
 * too many or one is long. */
static uint32_t number_strings(const column *self, uint32_t rows, string *words, int64_t *numbers)
{
    static const string empty = {0};
    const string *strings = self->strings;
    const uint64_t *nulls = self->nulls;
    const uint32_t max_words = MIN(rows / 3, DICTIONARY_MAX_WORDS);
    uint16_t slots[1 << DICTIONARY_SLOT_BITS] = {0}; /* a word's number, plus 1 */
    uint32_t count = 0;
    for (uint32_t row = 0; row < rows; row++) {
        const string *word = nulls && bitmap_get(nulls, row) ? &empty : &strings[row];
        const uint64_t mixed = word->words[0] * UINT64_C(0x9e3779b97f4a7c15) ^
                               word->words[1] * UINT64_C(0xc2b2ae3d27d4eb4f);
        size_t at = mixed >> (64 - DICTIONARY_SLOT_BITS);
        while (slots[at] && memcmp(&words[slots[at] - 1], word, sizeof *word) != 0)
            at = (at + 1) % COUNT_OF(slots);
        if (!slots[at]) {
            if (count == max_words || word->size > STRING_INLINE)
                return 0;
            words[count++] = *word;
            slots[at] = (uint16_t)count;
        }
        numbers[row] = slots[at] - 1;
    }
    return count;
}

/* lz4 finds short repeats too, but is at its slowest on them. */
static bool encode_dictionary(const column *self, uint32_t rows, int64_t *numbers, buffer *out)
{
    string words[DICTIONARY_MAX_WORDS];
    int64_t sizes[DICTIONARY_MAX_WORDS];
    const uint32_t count =
        rows < DICTIONARY_MIN_ROWS ? 0 : number_strings(self, rows, words, numbers);
    if (count == 0)
        return false;
    buffer_append(out, &count, sizeof count);
    encode_strings(&(column){.type = self->type, .strings = words}, count, sizes, out);
    ints_pack(numbers, rows, false, out);
    return true;
}

static column_encoding encode_intervals(const column *self, uint32_t rows, int64_t *scratch,
                                        buffer *out)
{
    for (size_t row = 0; row < rows; row++)
        scratch[row] = self->intervals[row].micros;
    pack_scratch(self, rows, scratch, true, out);
    for (size_t row = 0; row < rows; row++)
        scratch[row] = self->intervals[row].days;
    pack_scratch(self, rows, scratch, false, out);
    for (size_t row = 0; row < rows; row++)
        scratch[row] = self->intervals[row].months;
    pack_scratch(self, rows, scratch, false, out);
    return ENCODING_INTERVALS;
}

column_encoding column_encode(const column *self, uint32_t rows, column_scratch scratch,
                              buffer *out)
{
    switch (type_layout(self->type)) {
    case LAYOUT_BOOL:
        return encode_plain(self, rows, out);
    case LAYOUT_INT:
        return encode_ints(self, rows, scratch, out);
    case LAYOUT_FLOAT:
        return self->type == TYPE_REAL ? encode_singles(self, rows, out)
                                       : encode_plain(self, rows, out);
    case LAYOUT_DECIMAL:
        return encode_decimals(self, rows, scratch, out);
    case LAYOUT_STRING:
        return encode_dictionary(self, rows, scratch, out)
                   ? ENCODING_DICTIONARY
                   : encode_strings(self, rows, scratch, out);
    case LAYOUT_INTERVAL:
        return encode_intervals(self, rows, scratch, out);
    }
    UNREACHABLE();
}

static bool decode_plain(column *self, uint32_t rows, slice bytes)
{
    if (bytes.size != rows * type_width(self->type))
        return false;
    memcpy(self->values, bytes.data, bytes.size);
    return true;
}

VECTORISED static void widen_floats(const loose_float *restrict in, size_t rows,
                                    double *restrict out)
{
    for (size_t row = 0; row < rows; row++)
        out[row] = in[row];
}

static bool decode_singles(column *self, uint32_t rows, slice bytes)
{
    if (bytes.size != rows * sizeof(float))
        return false;
    widen_floats((const loose_float *)bytes.data, rows, self->floats);
    return true;
}

static bool decode_decimals(decimal *decimals, uint32_t rows, slice bytes, int64_t *scratch)
{
    if (!ints_unpack(&bytes, rows, scratch))
        return false;
    for (size_t row = 0; row < rows; row++)
        decimals[row].coefficient = scratch[row];
    if (!ints_unpack(&bytes, rows, scratch))
        return false;
    for (size_t row = 0; row < rows; row++) {
        decimals[row].scale = (int32_t)scratch[row];
        decimals[row].kind = DECIMAL_FINITE;
    }
    return bytes.size == 0;
}

typedef uint64_t loose_words __attribute__((vector_size(16), aligned(1), may_alias));

/* Keeps the bytes of a short string, for each size. */
#define LOW_BYTES(count) ((count) >= 8 ? UINT64_MAX : (UINT64_C(1) << 8 * ((count)&7)) - 1)
#define KEEP(size)                                                                                 \
    {                                                                                              \
        LOW_BYTES(size) << 32, LOW_BYTES((size) > 4 ? (size)-4 : 0)                                \
    }
static const uint64_t short_masks[STRING_INLINE + 1][2] = {
    KEEP(0), KEEP(1), KEEP(2), KEEP(3),  KEEP(4),  KEEP(5),  KEEP(6),
    KEEP(7), KEEP(8), KEEP(9), KEEP(10), KEEP(11), KEEP(12),
};

static bool decode_strings(string *strings, uint32_t rows, slice *bytes, int64_t *sizes)
{
    if (!ints_unpack(bytes, rows, sizes))
        return false;
    const char *at = bytes->data, *end = at + bytes->size;
    for (size_t row = 0; row < rows; row++) {
        size_t size = (size_t)sizes[row], left = (size_t)(end - at);
        if (size <= STRING_INLINE && left >= STRING_INLINE) {
            /* One load puts the bytes where a string has them. The four before are always there,
             * since the lengths come first. */
            loose_words words = *(const loose_words *)(at - sizeof(uint32_t));
            words &= *(const loose_words *)short_masks[size];
            *(loose_words *)&strings[row] = words | (loose_words){size, 0};
        } else if (size <= left) {
            strings[row] = string_borrow(at, size);
        } else {
            return false;
        }
        at += size;
    }
    *bytes = (slice){at, (size_t)(end - at)};
    return true;
}

static bool decode_dictionary(string *strings, uint32_t rows, slice bytes, int64_t *scratch)
{
    uint32_t count;
    if (bytes.size < sizeof count)
        return false;
    memcpy(&count, bytes.data, sizeof count);
    bytes = (slice){bytes.data + sizeof count, bytes.size - sizeof count};
    if (count == 0 || count > rows || !decode_strings(strings, count, &bytes, scratch))
        return false;
    /* Long words would let a small frame stand for any amount of text. */
    if (ints_range(scratch, count).max > STRING_INLINE || !ints_unpack(&bytes, rows, scratch))
        return false;
    /* No row has a number above its own, so from the end no word is overwritten before its time. */
    for (size_t row = rows; row-- > 0;) {
        if ((uint64_t)scratch[row] > MIN(row, count - 1))
            return false;
        strings[row] = strings[scratch[row]];
    }
    return bytes.size == 0;
}

static bool decode_intervals(interval *intervals, uint32_t rows, slice bytes, int64_t *scratch)
{
    if (!ints_unpack(&bytes, rows, scratch))
        return false;
    for (size_t row = 0; row < rows; row++)
        intervals[row].micros = scratch[row];
    if (!ints_unpack(&bytes, rows, scratch))
        return false;
    for (size_t row = 0; row < rows; row++)
        intervals[row].days = (int32_t)scratch[row];
    if (!ints_unpack(&bytes, rows, scratch))
        return false;
    for (size_t row = 0; row < rows; row++)
        intervals[row].months = (int32_t)scratch[row];
    return bytes.size == 0;
}

bool column_decode(column *self, uint32_t rows, column_encoding encoding, slice bytes,
                   column_scratch scratch)
{
    layout shape = type_layout(self->type);
    switch (encoding) {
    case ENCODING_PLAIN:
        return (shape == LAYOUT_BOOL || shape == LAYOUT_DECIMAL || self->type == TYPE_DOUBLE) &&
               decode_plain(self, rows, bytes);
    case ENCODING_INTS:
        return shape == LAYOUT_INT && ints_unpack(&bytes, rows, self->ints) && bytes.size == 0;
    case ENCODING_SINGLES:
        return shape == LAYOUT_FLOAT && decode_singles(self, rows, bytes);
    case ENCODING_DECIMALS:
        return shape == LAYOUT_DECIMAL && decode_decimals(self->decimals, rows, bytes, scratch);
    case ENCODING_STRINGS:
        return shape == LAYOUT_STRING && decode_strings(self->strings, rows, &bytes, scratch) &&
               bytes.size == 0;
    case ENCODING_DICTIONARY:
        return shape == LAYOUT_STRING && decode_dictionary(self->strings, rows, bytes, scratch);
    case ENCODING_INTERVALS:
        return shape == LAYOUT_INTERVAL && decode_intervals(self->intervals, rows, bytes, scratch);
    default:
        return false;
    }
}
