#include "topics/input/csv_split.h"

#if defined(__x86_64__) && !defined(WEIR_PORTABLE)
#include <immintrin.h>
#define HAS_AVX2_BUILD 1
#define AVX2 __attribute__((target("avx2,bmi,popcnt")))
#endif

#define BLOCK_BYTES 64
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* A bit for each byte of a block. */
typedef struct {
    uint64_t quotes, delimiters, line_ends;
    uint64_t unusual; /* zero, or beyond ASCII */
} block_bits;

typedef struct {
    slice text;
    char delimiter;
    bool inside;
    size_t doubled_at; /* where a quote would be the second of a pair */
    bool faulty;
} quote_state;

static block_bits classify_portable(const char *block, char delimiter)
{
    block_bits bits = {0};
    for (int i = 0; i < BLOCK_BYTES; i++) {
        bits.quotes |= (uint64_t)(block[i] == '"') << i;
        bits.delimiters |= (uint64_t)(block[i] == delimiter) << i;
        bits.line_ends |= (uint64_t)(block[i] == '\n' || block[i] == '\r') << i;
        bits.unusual |= (uint64_t)((signed char)block[i] <= 0) << i;
    }
    return bits;
}

static bool is_separator(const quote_state *state, char c)
{
    return c == state->delimiter || c == '\n' || c == '\r';
}

static bool starts_cell(const quote_state *state, size_t at)
{
    while (at > 0 && state->text.data[at - 1] == ' ' && state->delimiter != ' ')
        at--;
    return at == 0 || is_separator(state, state->text.data[at - 1]);
}

static bool ends_cell(const quote_state *state, size_t at)
{
    while (state->text.data[at] == ' ' && state->delimiter != ' ')
        at++;
    return at == state->text.size || is_separator(state, state->text.data[at]);
}

/* The bytes of the block that lie in quotes. After a fault, that is all the rest. */
static uint64_t find_quoted(quote_state *state, size_t block_at, uint64_t quotes)
{
    uint64_t quoted = state->inside ? UINT64_MAX : 0;
    for (; quotes; quotes &= quotes - 1) {
        int bit = __builtin_ctzll(quotes);
        size_t at = block_at + (size_t)bit;
        if (state->inside) {
            state->doubled_at = at + 1;
            state->faulty = state->text.data[at + 1] != '"' && !ends_cell(state, at + 1);
            if (state->faulty)
                break;
        } else if (at != state->doubled_at && !starts_cell(state, at)) {
            continue;
        }
        state->inside = !state->inside;
        quoted ^= UINT64_MAX << bit;
    }
    return quoted;
}

/* Writes eight at a time, some in vain, so that the loop's length is easy to predict. */
ALWAYS_INLINE void write_starts(uint32_t *out, uint32_t base, uint64_t separators)
{
    do {
        /* Volatile, or the compiler gathers the eight into a vector, which costs more. */
        for (int i = 0; i < 8; i++, separators &= separators - 1)
            *(volatile uint32_t *)out++ =
                base + (uint32_t)(separators ? __builtin_ctzll(separators) : 64);
    } while (separators);
}

ALWAYS_INLINE void split(csv_cells *self, quote_state *state, bool is_last, uint32_t max_rows,
                         block_bits (*classify)(const char *, char))
{
    const slice text = state->text;
    csv_row *rows = self->rows.items;
    uint32_t count = 0, first = 0, row_count = 0;
    uint64_t unusual = 0;
    for (size_t at = 0; at <= text.size && row_count < max_rows && !state->faulty;
         at += BLOCK_BYTES) {
        block_bits bits = classify(text.data + at, state->delimiter);
        if (text.size - at < BLOCK_BYTES) {
            uint64_t end = UINT64_C(1) << (text.size - at);
            bits.unusual &= end - 1;
            bits.line_ends |= is_last ? end : 0;
        }
        unusual |= bits.unusual;
        uint64_t plain =
            bits.quotes || state->inside ? ~find_quoted(state, at, bits.quotes) : UINT64_MAX;
        uint64_t separators = (bits.delimiters | bits.line_ends) & plain;

        if (count + 1 + BLOCK_BYTES > self->starts.capacity)
            VECTOR_RESERVE(self->starts, count + 1 + BLOCK_BYTES);
        uint32_t *starts = self->starts.items;
        write_starts(starts + count + 1, (uint32_t)at + 1, separators);
        for (uint64_t ends = bits.line_ends & plain; ends && row_count < max_rows;
             ends &= ends - 1) {
            uint32_t next =
                count + (uint32_t)__builtin_popcountll(separators & (ends ^ (ends - 1)));
            rows[row_count] = (csv_row){first, next - first};
            row_count += starts[next] - starts[first] > 1;
            first = next;
        }
        count += (uint32_t)__builtin_popcountll(separators);
    }
    self->starts.count = first + 1;
    self->rows.count = row_count;
    self->is_ascii = unusual == 0;
}

#ifdef HAS_AVX2_BUILD
AVX2 ALWAYS_INLINE uint64_t bits_of(__m256i low, __m256i high)
{
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high)
                                                     << 32;
}

AVX2 ALWAYS_INLINE uint64_t bits_equal(__m256i low, __m256i high, char c)
{
    __m256i wanted = _mm256_set1_epi8(c);
    return bits_of(_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted));
}

AVX2 static inline block_bits classify_avx2(const char *block, char delimiter)
{
    __m256i low = _mm256_loadu_si256((const __m256i *)block);
    __m256i high = _mm256_loadu_si256((const __m256i *)block + 1), one = _mm256_set1_epi8(1);
    return (block_bits){.quotes = bits_equal(low, high, '"'),
                        .delimiters = bits_equal(low, high, delimiter),
                        .line_ends = bits_equal(low, high, '\n') | bits_equal(low, high, '\r'),
                        .unusual =
                            bits_of(_mm256_cmpgt_epi8(one, low), _mm256_cmpgt_epi8(one, high))};
}

AVX2 static void split_avx2(csv_cells *self, quote_state *state, bool is_last, uint32_t max_rows)
{
    split(self, state, is_last, max_rows, classify_avx2);
}
#endif

static void split_any(csv_cells *self, quote_state *state, bool is_last, uint32_t max_rows)
{
#ifdef HAS_AVX2_BUILD
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi")) {
        split_avx2(self, state, is_last, max_rows);
        return;
    }
#endif
    split(self, state, is_last, max_rows, classify_portable);
}

void csv_split(csv_cells *self, slice text, char delimiter, bool is_last, uint32_t max_rows)
{
    ASSERT(text.size < UINT32_MAX - 2 * BLOCK_BYTES);
    VECTOR_RESERVE(self->rows, max_rows);
    VECTOR_RESERVE(self->starts, 1);
    self->text = text.data;
    self->starts.items[0] = 0;
    quote_state state = {.text = text, .delimiter = delimiter};
    split_any(self, &state, is_last, max_rows);
    self->size_bytes = MIN(self->starts.items[self->starts.count - 1], text.size);
    self->has_quotes = state.doubled_at > 0;
    self->text_follows_quote = state.faulty && self->rows.count < max_rows;
    self->quote_is_open = state.inside && !state.faulty && self->rows.count < max_rows;
}

void csv_cells_free(csv_cells *self)
{
    VECTOR_FREE(self->starts);
    VECTOR_FREE(self->rows);
}

bool csv_unquote(slice *cell, arena *memory)
{
    const char *at = cell->data, *end = at + cell->size;
    while (at < end && *at == ' ')
        at++;
    if (at == end || *at++ != '"')
        return false;
    while (*--end != '"')
        ;
    *cell = (slice){at, (size_t)(end - at)};
    if (!memchr(at, '"', cell->size))
        return true;
    char *copy = arena_alloc(memory, cell->size);
    for (*cell = (slice){copy, 0}; at < end; at += 1 + (*at == '"'))
        copy[cell->size++] = *at;
    return true;
}
