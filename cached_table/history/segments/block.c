#include "cached_table/history/segments/block.h"

#include <lz4.h>
#include <xxhash.h>

#include "cached_table/history/segments/predicted_ints.h"
#include "topics/column_codec.h"

_Static_assert(ARENA_SLACK >= PREDICTED_SLACK, "blocks are decoded from arenas");

/* An encoding from here on is this plus a `prediction`. */
enum { ENCODING_PREDICTED = 128, MIN_COMPRESSED_BYTES = 96, MAX_LZ4_RATIO = 255 };

/* After it comes the offset in the block at which each column ends. */
typedef struct __attribute__((packed)) {
    uint64_t checksum; /* of all that follows, seeded with the block's offset */
    uint32_t rows;
} block_head;

typedef struct __attribute__((packed)) {
    uint8_t encoding, reference, has_nulls;
    uint32_t expanded_bytes; /* 0 if it is not compressed */
} column_head;

typedef struct {
    prediction how;
    uint8_t reference;
} guess;

/* A column tries those of its row whose reference comes before it. The last is for the table's. */
static const guess guesses[TIME_COLUMNS + 1][4] = {
    [AT_VALID_TO] = {{PREDICT_REPEAT, 0}},
    [AT_VALID_FROM] = {{PREDICT_SAME_EARLIER, AT_VALID_TO},
                       {PREDICT_NEAR, AT_VALID_TO},
                       {PREDICT_REPEAT, 0}},
    [AT_SYSTEM_FROM] = {{PREDICT_NEAR, AT_VALID_TO},
                        {PREDICT_SAME, AT_VALID_TO},
                        {PREDICT_NEAR, AT_VALID_FROM},
                        {PREDICT_REPEAT, 0}},
    [AT_FIRST_SYSTEM_FROM] = {{PREDICT_NEAR, AT_VALID_FROM},
                              {PREDICT_SAME, AT_VALID_FROM},
                              {PREDICT_SAME, AT_SYSTEM_FROM},
                              {PREDICT_SAME_EARLIER, AT_SYSTEM_FROM}},
    [AT_FIRST_VALID_TO] = {{PREDICT_REPEAT, 0}},
    [AT_SYSTEM_TO] = {{PREDICT_NEAR, AT_SYSTEM_FROM}, {PREDICT_REPEAT, 0}},
    [TIME_COLUMNS] = {{PREDICT_REPEAT, 0}, {PREDICT_NEAR, AT_VALID_FROM}},
};

static void encode_ints(const batch *rows, uint32_t at, column_head *head, buffer *out)
{
    int64_t scratch[BLOCK_MAX_ROWS];
    const int64_t *values = rows->columns[at].ints;
    guess best = {PREDICT_NOTHING, 0};
    size_t best_bits = ints_predicted_bits(values, rows->rows, best.how, NULL, scratch);
    for (size_t i = 0; i < COUNT_OF(*guesses) && best_bits > 0; i++) {
        guess tried = guesses[MIN(at, TIME_COLUMNS)][i];
        if (tried.how == PREDICT_NOTHING)
            break;
        size_t bits = ints_predicted_bits(values, rows->rows, tried.how,
                                          rows->columns[tried.reference].ints, scratch);
        if (bits < best_bits) {
            best = tried;
            best_bits = bits;
        }
    }
    head->encoding = ENCODING_PREDICTED + best.how;
    head->reference = best.reference;
    ints_predict(values, rows->rows, best.how, rows->columns[best.reference].ints, scratch, out);
}

static void encode_column(const batch *rows, uint32_t at, buffer *spare, buffer *out)
{
    const column *values = &rows->columns[at];
    column_head head = {.has_nulls = values->nulls != NULL};
    spare->size = 0;
    if (values->nulls)
        buffer_append(spare, values->nulls, bitmap_words(rows->rows) * sizeof(uint64_t));
    int64_t scratch[BLOCK_MAX_ROWS];
    if (type_layout(values->type) == LAYOUT_INT && !values->nulls)
        encode_ints(rows, at, &head, spare);
    else
        head.encoding = column_encode(values, rows->rows, scratch, spare);

    char *start = buffer_reserve(out, sizeof head + spare->size);
    int size = (int)spare->size;
    int compressed =
        size < MIN_COMPRESSED_BYTES
            ? 0
            : LZ4_compress_default(spare->data, start + sizeof head, size, size - size / 8);
    if (compressed > 0)
        head.expanded_bytes = (uint32_t)size;
    else
        memcpy(start + sizeof head, spare->data, spare->size);
    memcpy(start, &head, sizeof head);
    out->size += sizeof head + (size_t)(compressed > 0 ? compressed : size);
}

static size_t head_bytes(uint32_t columns)
{
    return sizeof(block_head) + columns * sizeof(uint32_t);
}

static uint64_t checksum_of(slice bytes, uint64_t offset)
{
    return XXH3_64bits_withSeed(bytes.data + sizeof(uint64_t), bytes.size - sizeof(uint64_t),
                                offset);
}

void block_encode(const batch *rows, uint64_t offset, buffer *spare, buffer *out)
{
    ASSERT(rows->rows > 0 && rows->rows <= BLOCK_MAX_ROWS);
    size_t start = out->size;
    block_head head = {.rows = rows->rows};
    memcpy(buffer_reserve(out, head_bytes(rows->schema->count)), &head, sizeof head);
    out->size += head_bytes(rows->schema->count);
    for (uint32_t at = 0; at < rows->schema->count; at++) {
        encode_column(rows, at, spare, out);
        uint32_t end = (uint32_t)(out->size - start);
        memcpy(out->data + start + head_bytes(at), &end, sizeof end);
    }
    head.checksum = checksum_of((slice){out->data + start, out->size - start}, offset);
    memcpy(out->data + start, &head, sizeof head);
}

bool block_open(block *self, slice bytes, uint64_t offset, const schema *fields, arena *memory)
{
    block_head head;
    if (bytes.size < head_bytes(fields->count))
        return false;
    memcpy(&head, bytes.data, sizeof head);
    *self = (block){bytes,  fields, head.rows, arena_zeroed(memory, fields->count * sizeof(column)),
                    memory, false};
    return head.checksum == checksum_of(bytes, offset) && head.rows > 0 &&
           head.rows <= BLOCK_MAX_ROWS;
}

/* A column's head, and its bytes once they are expanded. */
static bool find_column(const block *self, uint32_t at, column_head *head, slice *bytes)
{
    uint32_t start = (uint32_t)head_bytes(self->fields->count), end;
    if (at > 0)
        memcpy(&start, self->bytes.data + head_bytes(at - 1), sizeof start);
    memcpy(&end, self->bytes.data + head_bytes(at), sizeof end);
    if (end > self->bytes.size || start + sizeof *head > end)
        return false;
    memcpy(head, self->bytes.data + start, sizeof *head);
    *bytes = (slice){self->bytes.data + start + sizeof *head, end - start - sizeof *head};
    if (head->expanded_bytes == 0)
        return true;
    if (head->expanded_bytes > MIN(bytes->size * MAX_LZ4_RATIO, INT32_MAX))
        return false;
    char *expanded = arena_alloc(self->memory, head->expanded_bytes);
    int size =
        LZ4_decompress_safe(bytes->data, expanded, (int)bytes->size, (int)head->expanded_bytes);
    *bytes = (slice){expanded, head->expanded_bytes};
    return size == (int)head->expanded_bytes;
}

static bool decode_column(block *self, uint32_t at, column *values)
{
    column_head head;
    slice bytes;
    if (!find_column(self, at, &head, &bytes))
        return false;
    if (head.has_nulls) {
        size_t size = bitmap_words(self->rows) * sizeof(uint64_t);
        if (bytes.size < size)
            return false;
        values->nulls = arena_copy(self->memory, bytes.data, size);
        bytes = (slice){bytes.data + size, bytes.size - size};
    }
    int64_t scratch[BLOCK_MAX_ROWS];
    if (head.encoding < ENCODING_PREDICTED)
        return column_decode(values, self->rows, head.encoding, bytes, scratch);
    prediction how = head.encoding - ENCODING_PREDICTED;
    bool has_reference = how > PREDICT_REPEAT;
    if (how >= PREDICT_COUNT || type_layout(values->type) != LAYOUT_INT ||
        (has_reference && head.reference >= MIN(at, TIME_COLUMNS)))
        return false;
    int64_t *reference = has_reference ? block_columns(self, head.reference, 1)->ints : NULL;
    if (ints_are_reference(bytes, how)) {
        values->ints = reference;
        return true;
    }
    return ints_restore(bytes, self->rows, how, reference, scratch, values->ints);
}

const column *block_columns(block *self, uint32_t first, uint32_t count)
{
    for (uint32_t at = first; at < first + count; at++) {
        column *values = &self->columns[at];
        if (values->values)
            continue;
        *values = column_new(self->fields->fields[at].type.id, self->rows, self->memory);
        if (!decode_column(self, at, values)) {
            memset(values->values, 0, self->rows * type_width(values->type));
            self->is_malformed = true;
        }
    }
    return &self->columns[first];
}
