#include "base/scan.h"
#include "topics/input/csv_convert.h"
#include "topics/input/csv_header.h"
#include "topics/input/values.h"

/* A part is one request, and often one fsync, so it is as large as the cache allows. */
#define PART_VALUES (1 << 17)
#define MAX_PART_ROWS (4 * BATCH_ROWS)

/* The first row that is not ASCII settles it. */
typedef enum { ENCODING_UNKNOWN, ENCODING_UTF8, ENCODING_WINDOWS_1252 } encoding;

typedef struct {
    reader *from;
    csv_layout layout;
    encoding encoding;
    csv_cells cells;
    /* For each row of the part, why it is rejected or NULL. NULL while none is. */
    const char **causes;
    /* Rows of the wrong shape, which are taken out of `cells` before conversion. */
    VECTOR(struct misshapen {
        uint32_t before_row;
        slice raw;
        const char *cause;
    }) misshapen;
} csv_state;

static void *start(reader *from, const void *origin)
{
    csv_state *self = NEW(csv_state);
    self->from = from;
    self->encoding = source_is_unicode(from->source) ? ENCODING_UTF8 : ENCODING_UNKNOWN;
    if (origin) {
        const csv_state *first = origin;
        self->encoding = first->encoding;
        self->layout.delimiter = first->layout.delimiter;
        self->layout.is_spaced = first->layout.is_spaced;
        VECTOR_EACH (target, first->layout.targets)
            VECTOR_PUSH(self->layout.targets, *target);
    }
    return self;
}

static void finish(void *state)
{
    csv_state *self = state;
    VECTOR_FREE(self->layout.targets);
    buffer_free(&self->layout.header);
    csv_cells_free(&self->cells);
    VECTOR_FREE(self->misshapen);
    free(self);
}

static slice row_text(const csv_state *self, csv_row row)
{
    return csv_span(&self->cells, row.first, row.cells);
}

static void settle_encoding(csv_state *self)
{
    VECTOR_EACH (row, self->cells.rows) {
        slice text = row_text(self, *row);
        char bits = 0;
        for (size_t i = 0; i < text.size; i++)
            bits |= text.data[i];
        if (!(bits & 0x80) || memchr(text.data, 0, text.size))
            continue;
        self->encoding = ENCODING_UTF8;
        if (slice_is_text(text))
            return;
        self->encoding = ENCODING_WINDOWS_1252;
        reader_notice(self->from, NOTICE_ENCODING, "this is not UTF-8; reading it as Windows-1252");
        return;
    }
}

/* Spreadsheets write an empty row as delimiters alone, and DOS ends a file with Ctrl-Z. */
static bool is_empty_row(const csv_state *self, csv_row row)
{
    for (uint32_t i = 0; i < row.cells; i++) {
        slice cell = slice_trim(csv_span(&self->cells, row.first + i, 1));
        if (cell.size > 0 && !slice_is(cell, "\x1a"))
            return false;
    }
    return true;
}

/* Files that are joined end to end bring their byte order marks along. */
static bool repeats_header(const csv_state *self, slice text)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (strncmp(text.data, BYTE_ORDER_MARK, mark) == 0)
        text = (slice){text.data + mark, text.size - mark};
    return self->layout.targets.count > 1 && slice_equal(text, buffer_slice(&self->layout.header));
}

/* Whether a row that the quick checks doubt is to be converted. */
static bool examine_row(csv_state *self, csv_row row, uint32_t kept)
{
    reader *from = self->from;
    slice text = row_text(self, row);
    const char *cause = NULL;
    if (is_empty_row(self, row)) {
        reader_notice(from, NOTICE_EMPTY_ROW, "skipping rows in which every cell is empty");
        return false;
    }
    if (repeats_header(self, text)) {
        reader_notice(from, NOTICE_REPEATED_HEADER, "skipping rows that repeat the header");
        return false;
    }
    if (text.size > from->options->max_event_bytes)
        cause = reader_too_large(from);
    else if (row.cells != self->layout.targets.count)
        cause =
            arena_printf(from->memory, "the row has %u cell%s, but the %s has %zu", row.cells,
                         row.cells == 1 ? "" : "s", from->options->no_header ? "topic" : "header",
                         self->layout.targets.count);
    if (cause)
        VECTOR_PUSH(self->misshapen, (struct misshapen){kept, text, cause});
    return !cause;
}

static void sift_rows(csv_state *self)
{
    const size_t cells = self->layout.targets.count,
                 most_bytes = self->from->options->max_event_bytes;
    const slice header = buffer_slice(&self->layout.header);
    const char delimiter = self->layout.delimiter;
    csv_row *rows = self->cells.rows.items;
    uint32_t kept = 0;
    self->misshapen.count = 0;
    for (size_t i = 0, count = self->cells.rows.count; i < count; i++) {
        slice text = row_text(self, rows[i]);
        char first = *text.data;
        bool doubtful = rows[i].cells != cells || text.size > most_bytes || first == delimiter ||
                        (unsigned char)first <= ' ' || first == *BYTE_ORDER_MARK ||
                        (header.size > 0 && first == *header.data && text.size == header.size);
        if (!doubtful || examine_row(self, rows[i], kept))
            rows[kept++] = rows[i];
    }
    self->cells.rows.count = kept;
}

/* A row keeps its first fault. */
static void blame(csv_state *self, uint32_t row, const char *cause)
{
    if (!self->causes)
        self->causes =
            arena_zeroed(self->from->memory, self->cells.rows.count * sizeof *self->causes);
    if (!self->causes[row])
        self->causes[row] = cause;
}

static void blame_column(csv_state *self, uint32_t row, const char *name, const error *cause,
                         const char *hint)
{
    blame(self, row,
          arena_printf(self->from->memory, "column \"%s\": %s%s", name, cause->message, hint));
}

static slice cell_as_written(const csv_state *self, uint32_t row, uint32_t cell_at)
{
    return csv_span(&self->cells, self->cells.rows.items[row].first + cell_at, 1);
}

static bool is_null_text(const csv_state *self, uint32_t row, uint32_t cell_at)
{
    const char *null_text = self->from->options->null_text;
    return *null_text && slice_is(slice_trim(cell_as_written(self, row, cell_at)), null_text);
}

/* False for a cell that is NULL in a column of any type. */
static bool read_cell(csv_state *self, uint32_t row, uint32_t cell_at, slice *cell)
{
    *cell = cell_as_written(self, row, cell_at);
    if (self->layout.is_spaced && cell_at > 0 && cell->size > 0 && *cell->data == ' ')
        *cell = (slice){cell->data + 1, cell->size - 1};
    const bool quoted = csv_unquote(cell, self->from->memory);
    if (self->encoding == ENCODING_WINDOWS_1252 && !slice_is_text(*cell))
        *cell = reader_decode_windows_1252(self->from, *cell);
    return (quoted || cell->size > 0) && !is_null_text(self, row, cell_at);
}

static value parse_cell(csv_state *self, uint32_t row, uint32_t cell_at, uint32_t target)
{
    const field *wanted = &self->from->options->fields->fields[target];
    const type_id id = wanted->type.id;
    const bool takes_any_text = id == TYPE_TEXT || id == TYPE_VARCHAR || id == TYPE_BYTEA;
    slice cell;
    if (!read_cell(self, row, cell_at, &cell) || (!takes_any_text && slice_trim(cell).size == 0))
        return VALUE_NULL;
    value item;
    error cause;
    if (values_parse(self->from, target, cell, &item, &cause))
        return item;
    blame_column(self, row, wanted->name, &cause,
                 input_options_hint_null(self->from->options, cell_as_written(self, row, cell_at),
                                         self->from->memory));
    return VALUE_NULL;
}

static void convert_column(csv_state *self, uint32_t cell, uint32_t target, column *out)
{
    const sql_type type = self->from->options->fields->fields[target].type;
    const uint32_t count = (uint32_t)self->cells.rows.count;
    for (uint32_t row = 0; row < count; row++) {
        row = csv_convert(&self->cells, cell, type, values_decimal_mark(self->from, target), row,
                          out);
        if (row == count)
            break;
        value item = parse_cell(self, row, cell, target);
        column_set(out, row, &item, count, self->from->memory);
    }
    /* The quick conversion has taken NA for text, and -999 for a number. */
    for (uint32_t row = 0; *self->from->options->null_text && row < count; row++)
        if (is_null_text(self, row, cell))
            column_set(out, row, &VALUE_NULL, count, self->from->memory);
}

static void profile_cells(csv_state *self)
{
    for (uint32_t row = 0; row < self->cells.rows.count; row++) {
        profile_next_row(self->from->profile);
        for (uint32_t at = 0; at < self->layout.targets.count; at++) {
            slice cell;
            if (read_cell(self, row, at, &cell))
                profile_see_cell(self->from->profile, self->layout.targets.items[at], cell);
        }
    }
}

static void convert_ops(csv_state *self, uint32_t cell_at, batch *rows)
{
    rows->signs = arena_alloc(self->from->memory, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++) {
        slice cell = cell_as_written(self, row, cell_at);
        csv_unquote(&cell, self->from->memory);
        error cause;
        if (!reader_parse_op(cell, &rows->signs[row], &cause))
            blame_column(self, row, "_op", &cause, "");
    }
}

static batch *convert_rows(csv_state *self)
{
    reader *from = self->from;
    const schema *fields = from->options->fields;
    batch *rows = batch_new(fields, (uint32_t)self->cells.rows.count, from->memory);
    bool *given = arena_zeroed(from->memory, fields->count), may_break_not_null = false;
    for (uint32_t cell = 0; cell < self->layout.targets.count; cell++) {
        int target = self->layout.targets.items[cell];
        if (target == TARGET_OP)
            convert_ops(self, cell, rows);
        if (target < 0)
            continue;
        convert_column(self, cell, (uint32_t)target, &rows->columns[target]);
        given[target] = true;
    }
    for (uint32_t i = 0; i < fields->count; i++) {
        if (!given[i]) {
            value item = field_default(&fields->fields[i], from->part.now_us, from->memory);
            rows->columns[i] =
                column_repeat(fields->fields[i].type.id, &item, rows->rows, from->memory);
        }
        may_break_not_null |= fields->fields[i].not_null && rows->columns[i].nulls;
    }
    for (uint32_t row = 0; may_break_not_null && row < rows->rows; row++) {
        const char *cause = reader_check_nulls(from, rows, row);
        if (cause)
            blame(self, row, cause);
    }
    return rows;
}

/* Reports both kinds of bad rows in the order of the input, and returns the good ones. */
static batch *reject_bad_rows(csv_state *self, batch *rows)
{
    reader *from = self->from;
    uint32_t *good = ARENA_ARRAY(from->memory, uint32_t, rows->rows), count = 0, passed = 0;
    const struct misshapen *others = self->misshapen.items;
    for (uint32_t row = 0; row <= rows->rows; row++) {
        for (; passed < self->misshapen.count && others[passed].before_row == row; passed++)
            reader_reject(from, row + passed, others[passed].raw, others[passed].cause);
        if (row < rows->rows && self->causes && self->causes[row])
            reader_reject(from, row + passed, row_text(self, self->cells.rows.items[row]),
                          self->causes[row]);
        else if (row < rows->rows)
            good[count++] = row;
    }
    return count == rows->rows ? rows : batch_take(rows, good, count, from->memory);
}

/* A stray quote costs only its own line: the lines after it are read again. */
static void reject_unfinished_row(csv_state *self)
{
    reader *from = self->from;
    bool too_far = reader_gives_up(from, source_window(from->source).size);
    if (self->cells.text_follows_quote)
        reader_reject_line(from, "a quoted cell does not end at its closing quote; close it, or "
                                 "write a quote inside it as \"\"");
    else if (self->cells.quote_is_open && (too_far || source_ended(from->source)))
        reader_reject_line(from, "a quote is never closed");
    else if (too_far)
        reader_reject_line(from, reader_too_large(from));
}

static bool read_rows(void *state, error *err)
{
    csv_state *self = state;
    reader *from = self->from;
    if (self->layout.targets.count == 0 && !(from->profile ? csv_guess_layout : csv_find_layout)(
                                               from, &self->cells, &self->layout, err))
        return false;
    if (self->layout.targets.count == 0)
        return true;

    const uint32_t max_rows =
        MIN(MAX(PART_VALUES / MAX(from->options->fields->count, 1), BATCH_ROWS), MAX_PART_ROWS);
    csv_split(&self->cells, source_window(from->source), self->layout.delimiter,
              source_ended(from->source), max_rows);
    if (self->cells.size_bytes == 0) {
        reject_unfinished_row(self);
        return true;
    }
    if (!self->cells.is_ascii && self->encoding == ENCODING_UNKNOWN)
        settle_encoding(self);
    sift_rows(self);
    self->causes = NULL;
    if (from->profile) {
        profile_cells(self);
    } else {
        batch *rows = convert_rows(self);
        from->part.rows =
            self->causes || self->misshapen.count > 0 ? reject_bad_rows(self, rows) : rows;
    }
    source_consume(from->source, self->cells.size_bytes);
    return true;
}

const format_reader csv_reader = {start, read_rows, finish};
