/* A frame's body: [rows, signs, behind, [[id, type, encoding, nulls, values]...]]. */
#include <lz4.h>

#include "topics/column_codec.h"
#include "topics/frame.h"
#include "topics/packed_ints.h"
#include "topics/tokens.h"

#define BODY_ITEMS 4
#define COLUMN_ITEMS 5
/* A query's or an operator's batch may be wider than any relation. */
#define MAX_BODY_COLUMNS UINT16_MAX
/* A batch of no more rows needs nothing from the heap to be encoded. */
#define SMALL_ROWS 64
/* No lz4 block grows more than this. */
#define MAX_EXPANSION 255

static size_t bitmap_bytes(uint32_t rows)
{
    return ((size_t)rows + 7) / 8;
}

static bool has_nulls(const column *values, uint32_t rows)
{
    uint64_t bits = 0;
    for (size_t word = 0; values->nulls && word < bitmap_words(rows); word++)
        bits |= values->nulls[word];
    return bits != 0;
}

static void encode_column(uint32_t id, column values, uint32_t rows, column_scratch scratch,
                          buffer *out)
{
    if (!has_nulls(&values, rows))
        values.nulls = NULL;
    pack_array(out, COLUMN_ITEMS);
    pack_uint(out, id);
    pack_uint(out, values.type);
    size_t encoding_at = out->size;
    pack_uint(out, 0);
    pack_bytes(out, (slice){(const char *)values.nulls, values.nulls ? bitmap_bytes(rows) : 0});
    size_t start = pack_bytes_begin(out);
    column_encoding encoding = column_encode(&values, rows, scratch, out);
    pack_bytes_end(out, start);
    out->data[encoding_at] = (char)encoding;
}

void frame_encode_body(const batch *rows, buffer *out)
{
    uint32_t count = rows->rows;
    if (count == 0)
        return;
    pack_array(out, BODY_ITEMS);
    pack_uint(out, count);
    pack_bytes(out, (slice){(const char *)rows->signs, rows->signs ? count : 0});
    size_t start = pack_bytes_begin(out);
    if (rows->behind)
        ints_pack(rows->behind, count, false, out);
    pack_bytes_end(out, start);

    int64_t small[SMALL_ROWS];
    int64_t *scratch = count <= SMALL_ROWS ? small : memory_alloc(count * sizeof *scratch);
    pack_array(out, rows->schema->count);
    for (uint32_t i = 0; i < rows->schema->count; i++) {
        const field *definition = &rows->schema->fields[i];
        column values = rows->columns[i];
        /* Types that share a layout share columns, so the field has the last word. */
        ASSERT(type_layout(values.type) == type_layout(definition->type.id));
        values.type = definition->type.id;
        encode_column(definition->id, values, count, scratch, out);
    }
    if (scratch != small)
        free(scratch);
}

typedef struct {
    tokens input; /* at the next column */
    uint32_t rows, columns;
    slice signs, behind;
} body_reader;

typedef struct {
    uint32_t id;
    type_id type;
    column_encoding encoding;
    slice nulls, values;
} stored_column;

static bool fail_as_malformed(const char *part, error *err)
{
    return error_set(err, SQLSTATE_DAMAGED, "frame has malformed %s", part);
}

static bool check_size(uint64_t bytes, size_t max_bytes, error *err)
{
    return bytes <= max_bytes ||
           error_set(err, SQLSTATE_LIMIT,
                     "frame expands to %llu bytes, which is over max_frame_bytes (%zu); send "
                     "smaller batches",
                     (unsigned long long)bytes, max_bytes);
}

static bool expand(const frame *self, size_t max_bytes, arena *memory, slice *plain, error *err)
{
    *plain = self->body;
    if (!self->compressed)
        return true;
    if (!check_size(self->plain_bytes, max_bytes, err))
        return false;
    if (self->plain_bytes / MAX_EXPANSION > self->body.size || self->body.size > INT32_MAX)
        return fail_as_malformed("compression", err);
    char *room = arena_alloc(memory, self->plain_bytes);
    *plain = (slice){room, self->plain_bytes};
    return LZ4_decompress_safe(self->body.data, room, (int)self->body.size, (int)plain->size) ==
               (int)plain->size ||
           fail_as_malformed("compression", err);
}

static bool open_body(const frame *self, size_t max_bytes, arena *memory, body_reader *out,
                      error *err)
{
    *out = (body_reader){0};
    if (!expand(self, max_bytes, memory, &out->input.rest, err))
        return false;
    if (out->input.rest.size == 0)
        return true;
    tokens_expect_array(&out->input, BODY_ITEMS);
    out->rows = (uint32_t)tokens_uint(&out->input, INT32_MAX);
    out->signs = tokens_bytes(&out->input);
    out->behind = tokens_bytes(&out->input);
    out->columns = tokens_array(&out->input);
    if (out->input.failed || out->rows == 0 || out->columns > MAX_BODY_COLUMNS ||
        out->columns > out->input.rest.size / COLUMN_ITEMS ||
        (out->signs.size > 0 && out->signs.size != out->rows))
        return fail_as_malformed("rows", err);
    return true;
}

static bool next_column(body_reader *self, stored_column *out, error *err)
{
    tokens_expect_array(&self->input, COLUMN_ITEMS);
    out->id = (uint32_t)tokens_uint(&self->input, UINT32_MAX);
    out->type = (type_id)tokens_uint(&self->input, TYPE_COUNT - 1);
    out->encoding = (column_encoding)tokens_uint(&self->input, ENCODING_COUNT - 1);
    out->nulls = tokens_bytes(&self->input);
    out->values = tokens_bytes(&self->input);
    if (self->input.failed || (out->nulls.size > 0 && out->nulls.size != bitmap_bytes(self->rows)))
        return fail_as_malformed("columns", err);
    return true;
}

/* Constant columns take no room in a frame, so its size says nothing about this. */
static uint64_t decoded_bytes(const body_reader *body, const schema *fields)
{
    uint64_t row_bytes = body->behind.size > 0 ? sizeof(int64_t) : 0;
    for (uint32_t i = 0; i < fields->count; i++)
        row_bytes += type_width(fields->fields[i].type.id);
    return body->rows * MAX(row_bytes, sizeof(int64_t));
}

static bool are_updates_paired(const uint8_t *signs, uint32_t rows)
{
    bool awaits_new = false;
    for (uint32_t row = 0; row < rows; row++) {
        if (awaits_new != (signs[row] == SIGN_UPDATE_NEW))
            return false;
        awaits_new = signs[row] == SIGN_UPDATE_OLD;
    }
    return !awaits_new;
}

static bool decode_marks(body_reader *body, frame_origin origin, arena *memory, batch *out,
                         error *err)
{
    if (body->signs.size > 0) {
        out->signs = arena_copy(memory, body->signs.data, body->rows);
        uint8_t bits = 0;
        for (size_t row = 0; row < body->signs.size; row++)
            bits |= out->signs[row];
        if (bits > SIGN_UPDATE_OLD ||
            (origin == FRAME_FOREIGN && !are_updates_paired(out->signs, body->rows)))
            return fail_as_malformed("signs", err);
    }
    if (body->behind.size > 0) {
        out->behind = ARENA_ARRAY(memory, int64_t, body->rows);
        if (!ints_unpack(&body->behind, body->rows, out->behind) || body->behind.size > 0)
            return fail_as_malformed("watermarks", err);
    }
    if (origin == FRAME_FOREIGN && out->header.events != batch_count_events(out))
        return error_set(err, SQLSTATE_DAMAGED, "frame claims %u events, but holds %u",
                         out->header.events, batch_count_events(out));
    return true;
}

typedef struct {
    uint32_t rows;
    frame_origin origin;
    column_scratch scratch;
    arena *memory;
} decoder;

static bool decode_column(const decoder *self, const stored_column *stored, const field *wanted,
                          column *out, error *err)
{
    if (out->values)
        return error_set(err, SQLSTATE_DAMAGED, "it comes twice");
    if (stored->type != wanted->type.id)
        return error_set(err, SQLSTATE_TYPE_MISMATCH, "it holds %s where %s is expected",
                         type_table[stored->type].name, type_table[wanted->type.id].name);
    *out = column_new(stored->type, self->rows, self->memory);
    if (stored->nulls.size > 0) {
        out->nulls = bitmap_new(self->rows, self->memory);
        memcpy(out->nulls, stored->nulls.data, stored->nulls.size);
        out->nulls[(self->rows - 1) / 64] &= UINT64_MAX >> (63 - (self->rows - 1) % 64);
        if (!has_nulls(out, self->rows))
            out->nulls = NULL;
    }
    if (!column_decode(out, self->rows, stored->encoding, stored->values, self->scratch))
        return error_set(err, SQLSTATE_DAMAGED, "its values are malformed");
    return self->origin == FRAME_TRUSTED ||
           column_check(out, self->rows, wanted->type, self->memory, err);
}

/* Leaves alone the columns that the body lacks. */
static bool decode_columns(body_reader *body, frame_origin origin, arena *memory, batch *out,
                           error *err)
{
    const schema *fields = out->schema;
    decoder self = {body->rows, origin, ARENA_ARRAY(memory, int64_t, body->rows), memory};
    for (uint32_t i = 0; i < body->columns; i++) {
        stored_column stored;
        if (!next_column(body, &stored, err))
            return false;
        const bool is_period = stored.id == COLUMN_ID_VALID_FROM || stored.id == COLUMN_ID_VALID_TO;
        if (origin == FRAME_FOREIGN && stored.id >= COLUMN_ID_PRODUCER && !is_period)
            return error_set(err, SQLSTATE_DAMAGED, "frame has a column that only its owner sets");
        bool is_in_place = i < fields->count && fields->fields[i].id == stored.id;
        int at = is_in_place ? (int)i : schema_find_id(fields, stored.id);
        if (at < 0)
            continue;
        const field *wanted = &fields->fields[at];
        if (!decode_column(&self, &stored, wanted, &out->columns[at], err))
            return error_context(err, "column \"%s\" of a frame", wanted->name ? wanted->name : "");
    }
    return body->input.rest.size == 0 || fail_as_malformed("columns", err);
}

static batch *fill_missing_columns(batch *self, arena *memory)
{
    const schema *wanted = self->schema;
    uint32_t count = 0;
    while (count < wanted->count && self->columns[count].values)
        count++;
    if (count == wanted->count)
        return self;

    schema present = {.fields = ARENA_ARRAY(memory, field, wanted->count)};
    for (uint32_t i = 0; i < wanted->count; i++)
        if (self->columns[i].values) {
            present.fields[present.count] = wanted->fields[i];
            self->columns[present.count++] = self->columns[i];
        }
    batch partial = *self;
    partial.schema = &present;
    return batch_conform(&partial, wanted, memory);
}

batch *frame_decode(const frame *self, const schema *fields, frame_origin origin, size_t max_bytes,
                    arena *memory, error *err)
{
    body_reader body;
    if (!open_body(self, max_bytes, memory, &body, err) ||
        !check_size(decoded_bytes(&body, fields), max_bytes, err))
        return NULL;

    batch *out = ARENA_NEW(memory, batch);
    *out = (batch){.header = self->header, .schema = fields, .rows = body.rows};
    out->columns = arena_zeroed(memory, fields->count * sizeof *out->columns);
    if (!decode_marks(&body, origin, memory, out, err) ||
        !decode_columns(&body, origin, memory, out, err))
        return NULL;
    return fill_missing_columns(out, memory);
}

schema *frame_schema(const frame *self, size_t max_bytes, arena *memory, error *err)
{
    body_reader body;
    if (!open_body(self, max_bytes, memory, &body, err))
        return NULL;
    schema *out = ARENA_NEW(memory, schema);
    out->fields = ARENA_ARRAY(memory, field, body.columns);
    for (; out->count < body.columns; out->count++) {
        stored_column stored;
        if (!next_column(&body, &stored, err))
            return NULL;
        out->fields[out->count] = (field){.id = stored.id, .name = "", .type = TYPE(stored.type)};
    }
    return out;
}
