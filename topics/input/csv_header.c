#include "topics/input/csv_header.h"

#include "base/scan.h"

#define MAX_TITLE_ROWS 30
/* A title may hold one column's name by chance, so such a row yields to a better one this near. */
#define RIVAL_ROWS 5
#define SHOWN_NAME_BYTES 60

static const char usual_delimiters[] = ",;\t|";

/* A row that may be the header. */
typedef struct {
    size_t at, end; /* in the window */
    int rows_above;
    char delimiter;
    uint32_t matches, cells; /* no cells if the row is not whole */
} candidate;

static slice window_from(const reader *from, size_t at)
{
    slice window = source_window(from->source);
    return (slice){window.data + at, window.size - at};
}

static slice cell_name(reader *from, const csv_cells *cells, uint32_t cell)
{
    slice name = csv_span(cells, cells->rows.items[0].first + cell, 1);
    csv_unquote(&name, from->memory);
    return name;
}

static candidate try_row(reader *from, csv_cells *cells, size_t at, char delimiter)
{
    candidate row = {.at = at, .delimiter = delimiter};
    csv_split(cells, window_from(from, at), delimiter, source_ended(from->source), 1);
    if (cells->rows.count == 0)
        return row;
    row.end = at + cells->size_bytes;
    row.cells = cells->rows.items[0].cells;
    if (from->options->no_header)
        row.matches = schema_takes_row_of(from->options->fields, row.cells);
    else
        for (uint32_t i = 0; i < MIN(row.cells, 4 * MAX_COLUMNS); i++)
            row.matches += reader_find_target(from, cell_name(from, cells, i)) >= 0;
    return row;
}

static candidate try_delimiters(reader *from, csv_cells *cells, size_t at, char given)
{
    candidate best = try_row(from, cells, at, given ? given : usual_delimiters[0]);
    for (const char *next = usual_delimiters + 1; !given && *next; next++) {
        candidate row = try_row(from, cells, at, *next);
        if (row.matches > best.matches ||
            (row.matches == best.matches && row.cells > best.cells && !from->options->no_header))
            best = row;
    }
    return best;
}

/* Where the line after that offset starts, or 0 if it has not come. */
static size_t next_line(const reader *from, size_t at)
{
    slice window = source_window(from->source);
    at += strspn(window.data + at, "\r\n");
    while (at < window.size && window.data[at] != '\n' && window.data[at] != '\r')
        at++;
    return at < window.size ? at + 1 : 0;
}

/* Excel's "sep=;", in quotes or not. Returns where the line after it starts, or 0. */
static size_t read_sep_line(const reader *from, char *delimiter)
{
    const char *text = source_window(from->source).data;
    text += *text == '"';
    if (strncasecmp(text, "sep=", 4) != 0 || strchr("\"\r\n", text[4]) || text[4] & 0x80)
        return 0;
    *delimiter = *delimiter ? *delimiter : text[4];
    return next_line(from, 0);
}

static void list_name(buffer *list, slice name, arena *memory)
{
    buffer_printf(list, "%s\"%s\"", list->size ? ", " : "",
                  slice_printable(name, SHOWN_NAME_BYTES, memory));
}

static bool no_header_found(reader *from, error *err)
{
    const schema *fields = from->options->fields;
    buffer names = {0};
    for (uint32_t i = 0; i < MIN(fields->count, 12); i++)
        list_name(&names, slice_of(fields->fields[i].name), from->memory);
    slice first = slice_trim(source_window(from->source));
    first.size = MIN(first.size, strcspn(first.data, "\r\n"));
    error_fill(err, SQLSTATE_NO_COLUMN,
               "found no header: the first line is \"%s\". Use %s if it is data, or %s. "
               "The columns are %s%s",
               slice_printable(first, SHOWN_NAME_BYTES, from->memory),
               input_options_spell(from->options, "no-header", from->memory),
               input_options_spell(from->options, "delimiter", from->memory), buffer_string(&names),
               fields->count > 12 ? "..." : "");
    buffer_free(&names);
    return false;
}

/* Of two cells that lead to one column, one that has its very name wins. */
static bool assign_targets(reader *from, const csv_cells *cells, csv_layout *out, error *err)
{
    for (uint32_t i = 0; i < cells->rows.items[0].cells; i++) {
        slice name = cell_name(from, cells, i);
        int target = reader_find_target(from, name);
        for (uint32_t before = 0; target != TARGET_NONE && before < i; before++) {
            if (out->targets.items[before] != target)
                continue;
            const char *wanted =
                target == TARGET_OP ? "_op" : from->options->fields->fields[target].name;
            bool exact = slice_is(name, wanted);
            if (exact == slice_is(cell_name(from, cells, before), wanted))
                return error_set(
                    err, SQLSTATE_DUPLICATE_COLUMN,
                    "cells %u and %u of the header both name column \"%s\"; rename one", before + 1,
                    i + 1, wanted);
            *(exact ? &out->targets.items[before] : &target) = TARGET_NONE;
        }
        VECTOR_PUSH(out->targets, target);
    }
    return true;
}

static void notice_differences(reader *from, const csv_cells *cells, const csv_layout *found)
{
    const schema *fields = from->options->fields;
    bool *given = arena_zeroed(from->memory, fields->count);
    buffer extra = {0}, missing = {0};
    for (uint32_t i = 0; i < found->targets.count; i++) {
        if (found->targets.items[i] >= 0)
            given[found->targets.items[i]] = true;
        else if (found->targets.items[i] == TARGET_NONE)
            list_name(&extra, cell_name(from, cells, i), from->memory);
    }
    for (uint32_t i = 0, own = schema_own_count(fields); i < own; i++)
        if (!given[i])
            list_name(&missing, slice_of(fields->fields[i].name), from->memory);
    if (extra.size > 0)
        reader_notice(from, NOTICE_EXTRA, "ignoring columns that the topic lacks: %s",
                      buffer_string(&extra));
    if (missing.size > 0)
        reader_notice(from, NOTICE_MISSING,
                      "using the default or NULL for columns that the header lacks: %s",
                      buffer_string(&missing));
    buffer_free(&extra);
    buffer_free(&missing);
}

static bool adopt_header(reader *from, csv_cells *cells, candidate row, csv_layout *out, error *err)
{
    out->delimiter = row.delimiter;
    try_row(from, cells, row.at, row.delimiter);
    if (!assign_targets(from, cells, out, err))
        return false;
    if (row.rows_above > 0)
        reader_notice(from, NOTICE_TITLE, "skipping %d row%s above the header", row.rows_above,
                      row.rows_above == 1 ? "" : "s");
    notice_differences(from, cells, out);
    out->is_spaced = row.cells > 1;
    for (uint32_t i = 1; i < row.cells; i++)
        out->is_spaced &= *csv_span(cells, cells->rows.items[0].first + i, 1).data == ' ';
    slice header = csv_span(cells, cells->rows.items[0].first, row.cells);
    buffer_append(&out->header, header.data, header.size);
    source_consume(from->source, row.end);
    return true;
}

static void adopt_positions(reader *from, candidate row, csv_layout *out)
{
    out->delimiter = row.delimiter;
    const uint32_t cells = row.matches ? row.cells : schema_own_count(from->options->fields);
    for (uint32_t i = 0; i < cells; i++)
        VECTOR_PUSH(out->targets, (int)i);
    source_consume(from->source, row.at);
}

static bool is_convincing(const reader *from, candidate row)
{
    return row.matches > 1 || row.cells == 1 || schema_own_count(from->options->fields) == 1;
}

bool csv_find_layout(reader *from, csv_cells *cells, csv_layout *out, error *err)
{
    slice window = source_window(from->source);
    bool no_more = source_ended(from->source) || reader_gives_up(from, window.size);
    char given = from->options->delimiter;
    size_t at = read_sep_line(from, &given);
    if (from->options->no_header) {
        candidate row = try_delimiters(from, cells, at, given);
        if (no_more || next_line(from, at))
            adopt_positions(from, row, out);
        return true;
    }

    candidate best = {0};
    int rows = 0, last_row = MAX_TITLE_ROWS;
    for (; rows <= last_row; rows++) {
        candidate row = try_delimiters(from, cells, at, given);
        row.rows_above = rows;
        if (row.matches > best.matches) {
            best = row;
            last_row = rows + (is_convincing(from, row) ? 0 : RIVAL_ROWS);
        }
        if (row.cells == 0 && cells->quote_is_open && !no_more)
            break;
        if ((at = row.cells ? row.end : next_line(from, at)) == 0)
            break;
    }
    if ((rows <= last_row && !no_more) ||
        (slice_trim(window).size == 0 && source_ended(from->source)))
        return true;
    return best.matches > 0 ? adopt_header(from, cells, best, out, err)
                            : no_header_found(from, err);
}
