/* A CSV file's delimiter and header, by the shape of its first rows alone. */
#include "base/scan.h"
#include "topics/input/csv_header.h"
#include "topics/input/names.h"

#define SAMPLE_ROWS (3 * MAX_TITLE_ROWS)

typedef struct {
    size_t at; /* in the window */
    uint32_t cells, filled_cells;
    bool ends_filled;
} row_shape;

/* The first rows, as one delimiter splits them. */
typedef struct {
    char delimiter;
    row_shape rows[SAMPLE_ROWS];
    uint32_t count;
    uint32_t width, rows_of_width; /* the commonest above 1, if there is any */
} sample;

static row_shape shape_of_row(reader *from, const csv_cells *cells, size_t at)
{
    row_shape shape = {.at = at, .cells = cells->rows.items[0].cells};
    for (uint32_t i = 0; i < shape.cells; i++) {
        slice cell = csv_span(cells, cells->rows.items[0].first + i, 1);
        csv_unquote(&cell, from->memory);
        shape.filled_cells += shape.ends_filled = slice_trim(cell).size > 0;
    }
    return shape;
}

static void find_width(sample *self)
{
    self->width = 1;
    for (uint32_t i = 0; i < self->count; i++) {
        uint32_t width = self->rows[i].cells, alike = 0;
        for (uint32_t other = 0; other < self->count; other++)
            alike += self->rows[other].cells == width;
        if (width > 1 && alike > self->rows_of_width) {
            self->width = width;
            self->rows_of_width = alike;
        }
    }
}

static sample take_sample(reader *from, csv_cells *cells, size_t at, char delimiter)
{
    sample result = {.delimiter = delimiter};
    for (uint32_t tried = 0; tried < SAMPLE_ROWS; tried++) {
        if (csv_split_row(from, cells, at, delimiter)) {
            result.rows[result.count] = shape_of_row(from, cells, at);
            result.count += result.rows[result.count].filled_cells > 0;
            at += cells->size_bytes;
        } else if ((cells->quote_is_open && !source_ended(from->source)) ||
                   (at = csv_next_line(from, at)) == 0) {
            break;
        }
    }
    find_width(&result);
    return result;
}

/* Commas also stand in numbers and in prose, so any other delimiter that does as well wins. */
static sample best_sample(reader *from, csv_cells *cells, size_t at, char given)
{
    sample best = take_sample(from, cells, at, given ? given : USUAL_DELIMITERS[0]);
    for (const char *next = &USUAL_DELIMITERS[1]; !given && *next; next++) {
        const sample other = take_sample(from, cells, at, *next);
        if (other.rows_of_width > best.rows_of_width ||
            (other.rows_of_width == best.rows_of_width && other.width > 1 &&
             (best.delimiter == ',' || other.width > best.width)))
            best = other;
    }
    /* A few rows that split are prose in a file of one column. */
    if (3 * best.rows_of_width <= best.count && best.rows[0].cells == 1)
        best.width = 1;
    return best;
}

/* A title is narrower than the table, or a spreadsheet has padded it with empty cells. */
static const row_shape *find_header(const sample *self)
{
    uint32_t most_filled = 0;
    for (uint32_t i = 0; i < self->count; i++)
        if (self->rows[i].cells == self->width)
            most_filled = MAX(most_filled, self->rows[i].filled_cells);
    for (uint32_t i = 0; i < MIN(self->count, MAX_TITLE_ROWS + 1); i++) {
        const row_shape *row = &self->rows[i];
        if (row->cells == self->width && (row->ends_filled || 2 * row->filled_cells > most_filled))
            return row;
    }
    return &self->rows[0];
}

static bool looks_like_data(reader *from, slice cell)
{
    slice plain;
    int64_t time;
    error ignored;
    return spelling_of_number(cell, DECIMAL_MARK_POINT, from->memory, &plain) ||
           spelling_of_number(cell, DECIMAL_MARK_COMMA, from->memory, &plain) ||
           (cell.size > 0 && is_digit(*cell.data) &&
            datetime_parse(TYPE_TIMESTAMPTZ, cell, DATE_ORDER_MDY, &time, &ignored));
}

static bool check_header(reader *from, const csv_cells *cells, size_t at, error *err)
{
    const slice first = slice_trim(csv_cell_name(from, cells, 0));
    if (!looks_like_data(from, first))
        return true;
    at += strspn(source_window(from->source).data + at, "\r\n");
    return error_set(err, SQLSTATE_NO_COLUMN,
                     "found no header: line %llu starts with \"%s\". Use %s if it is data, or %s",
                     (unsigned long long)source_line_at(from->source, at),
                     slice_printable(first, MAX_NAME_BYTES, from->memory),
                     input_options_spell(from->options, "no-header", from->memory),
                     input_options_spell(from->options, "delimiter", from->memory));
}

static bool add_keys(reader *from, const csv_cells *cells, csv_layout *out, error *err)
{
    const bool has_names = !from->options->no_header;
    const slice *names = has_names ? csv_distinct_names(from, cells) : NULL;
    profile_next_header(from->profile);
    for (uint32_t i = 0; i < cells->rows.items[0].cells; i++) {
        const int key =
            profile_key(from->profile, names ? names[i] : name_of_position(i, from->memory), err);
        if (key < 0)
            return false;
        /* A delimiter at the end of each line makes no column. */
        if (!has_names || slice_trim(csv_cell_name(from, cells, i)).size > 0)
            profile_see_null(from->profile, key);
        VECTOR_PUSH(out->targets, key);
    }
    return true;
}

bool csv_guess_layout(reader *from, csv_cells *cells, csv_layout *out, error *err)
{
    char given = from->options->delimiter;
    const size_t start = csv_read_sep_line(from, &given);
    const sample seen = best_sample(from, cells, start, given);
    const bool has_enough =
        seen.count > 2 * MAX_TITLE_ROWS || source_ended(from->source) ||
        reader_gives_up(from, source_window(from->source).size) ||
        (source_is_paused(from->source) && seen.count > !from->options->no_header);
    if (seen.count == 0 || !has_enough)
        return true;

    const row_shape *header = from->options->no_header ? &seen.rows[0] : find_header(&seen);
    out->delimiter = seen.delimiter;
    csv_split_row(from, cells, header->at, seen.delimiter);
    if (from->options->no_header) {
        source_consume(from->source, start);
        return add_keys(from, cells, out, err);
    }
    if (!check_header(from, cells, header->at, err) || !add_keys(from, cells, out, err))
        return false;
    csv_keep_header(cells, out);
    source_consume(from->source, header->at + cells->size_bytes);
    return true;
}
