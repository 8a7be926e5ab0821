#include "topics/input/csv_header.h"

#include "base/scan.h"
#include "topics/input/names.h"

/* A title may hold one column's name by chance, so such a row yields to a better one this near. */
#define RIVAL_ROWS 5
#define SHOWN_NAME_BYTES 60

static const char usual_delimiters[] = USUAL_DELIMITERS;

/* A row that may be the header. */
typedef struct {
    size_t at, end; /* in the window */
    int rows_above;
    char delimiter;
    uint32_t matches, cells; /* no cells if the row is not whole */
} candidate;

bool csv_split_row(reader *from, csv_cells *cells, size_t at, char delimiter)
{
    const slice window = source_window(from->source);
    csv_split(cells, (slice){window.data + at, window.size - at}, delimiter,
              source_ended(from->source), 1);
    return cells->rows.count > 0;
}

slice csv_cell_name(reader *from, const csv_cells *cells, uint32_t cell)
{
    slice name = csv_span(cells, cells->rows.items[0].first + cell, 1);
    csv_unquote(&name, from->memory);
    return slice_is_text(name) ? name : reader_decode_windows_1252(from, name);
}

static bool is_among(slice name, const slice *names, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (slice_equal(name, names[i]))
            return true;
    return false;
}

slice *csv_distinct_names(reader *from, const csv_cells *cells)
{
    const uint32_t count = cells->rows.items[0].cells;
    slice *names = ARENA_ARRAY(from->memory, slice, count);
    for (uint32_t i = 0; i < count; i++)
        names[i] = slice_trim(csv_cell_name(from, cells, i));
    /* No topic has a column for those beyond, and the search for repeats is quadratic. */
    const uint32_t searched = MIN(count, MAX_COLUMNS + 1);
    const slice *written = arena_copy(from->memory, names, searched * sizeof *names);
    for (uint32_t i = 0; i < searched; i++) {
        uint32_t turn = 1;
        for (uint32_t before = 0; before < i && written[i].size > 0; before++)
            turn += slice_equal(written[before], written[i]);
        if (turn == 1 && written[i].size > 0)
            continue;
        slice name =
            turn == 1
                ? name_of_position(i, from->memory)
                : slice_of(arena_printf(from->memory, "%.*s_%u", SLICE_ARGS(written[i]), turn));
        while (is_among(name, names, searched))
            name = slice_of(arena_printf(from->memory, "%.*s_%u", SLICE_ARGS(name), i + 1));
        names[i] = name;
    }
    return names;
}

static candidate try_row(reader *from, csv_cells *cells, size_t at, char delimiter)
{
    candidate row = {.at = at, .delimiter = delimiter};
    if (!csv_split_row(from, cells, at, delimiter))
        return row;
    row.end = at + cells->size_bytes;
    row.cells = cells->rows.items[0].cells;
    if (from->options->no_header)
        row.matches = schema_takes_row_of(from->options->fields, row.cells);
    else
        for (uint32_t i = 0; i < MIN(row.cells, 4 * MAX_COLUMNS); i++)
            row.matches += reader_find_target(from, csv_cell_name(from, cells, i)) >= 0;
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

size_t csv_next_line(const reader *from, size_t at)
{
    slice window = source_window(from->source);
    at += strspn(window.data + at, "\r\n");
    while (at < window.size && window.data[at] != '\n' && window.data[at] != '\r')
        at++;
    return at < window.size ? at + 1 : 0;
}

size_t csv_read_sep_line(const reader *from, char *delimiter)
{
    const char *text = source_window(from->source).data;
    text += *text == '"';
    if (strncasecmp(text, "sep=", 4) != 0 || strchr("\"\r\n", text[4]) || text[4] & 0x80)
        return 0;
    *delimiter = *delimiter ? *delimiter : text[4];
    return csv_next_line(from, 0);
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

/* An empty or repeated cell has a column only if one was made for it. */
static int find_target(reader *from, slice written, slice distinct)
{
    const int made = slice_equal(slice_trim(written), distinct)
                         ? TARGET_NONE
                         : schema_find(from->options->fields, name_plain(distinct).text);
    if (made >= 0)
        return made;
    const int exact = reader_find_target(from, written),
              trimmed = reader_find_target(from, slice_trim(written));
    return exact >= 0 && slice_is(written, from->options->fields->fields[exact].name) ? exact
                                                                                      : trimmed;
}

/* Of two cells that lead to one column, one that has its very name wins. */
static bool assign_targets(reader *from, const csv_cells *cells, csv_layout *out, error *err)
{
    const slice *distinct = csv_distinct_names(from, cells);
    for (uint32_t i = 0; i < cells->rows.items[0].cells; i++) {
        slice name = csv_cell_name(from, cells, i);
        int target = find_target(from, name, distinct[i]);
        for (uint32_t before = 0; target != TARGET_NONE && before < i; before++) {
            if (out->targets.items[before] != target)
                continue;
            const char *wanted =
                target == TARGET_OP ? "_op" : from->options->fields->fields[target].name;
            bool exact = slice_is(name, wanted);
            if (exact == slice_is(csv_cell_name(from, cells, before), wanted))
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
            list_name(&extra, csv_cell_name(from, cells, i), from->memory);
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

void csv_keep_header(const csv_cells *cells, csv_layout *out)
{
    const csv_row row = cells->rows.items[0];
    out->is_spaced = row.cells > 1;
    for (uint32_t i = 1; i < row.cells; i++)
        out->is_spaced &= *csv_span(cells, row.first + i, 1).data == ' ';
    const slice header = csv_span(cells, row.first, row.cells);
    buffer_append(&out->header, header.data, header.size);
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
    csv_keep_header(cells, out);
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
    size_t at = csv_read_sep_line(from, &given);
    if (from->options->no_header) {
        candidate row = try_delimiters(from, cells, at, given);
        if (no_more || csv_next_line(from, at))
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
        if ((at = row.cells ? row.end : csv_next_line(from, at)) == 0)
            break;
    }
    if ((rows <= last_row && !no_more) ||
        (slice_trim(window).size == 0 && source_ended(from->source)))
        return true;
    return best.matches > 0 ? adopt_header(from, cells, best, out, err)
                            : no_header_found(from, err);
}
