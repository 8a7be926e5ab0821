#include "cli/output/text_table.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/output/terminal.h"

/* A wider value pushes the rest of its own line along, and does not pad every other line. */
#define MAX_ALIGNED_WIDTH 120

typedef struct {
    const char *across, *down, *crossing;
    const char *goes_on; /* follows each line of a value but its last */
} table_style;

static const table_style ascii = {"-", "|", "+", "+"}, unicode = {"─", "│", "┼", "↵"};

/* One line of a cell. */
typedef struct {
    size_t at, size; /* in `text` */
    size_t width;
    bool goes_on;
} cell_line;

typedef struct {
    size_t width;
    bool align_right;
    const cell_line *next; /* of the row that is being drawn; NULL after its last */
} table_column;

struct text_table {
    const table_style *style;
    bool breaks_lines;
    VECTOR(table_column) columns;
    /* The heading has one line for each column, and stays. The cells follow. */
    VECTOR(cell_line) lines;
    buffer text;
    size_t cells;
    uint64_t records_drawn;
    bool has_drawn_heading;
};

text_table *text_table_new(void)
{
    text_table *self = NEW(text_table);
    self->breaks_lines = isatty(STDOUT_FILENO);
    self->style = self->breaks_lines && terminal_has_unicode() ? &unicode : &ascii;
    return self;
}

void text_table_destroy(text_table **self)
{
    if (!*self)
        return;
    VECTOR_FREE((*self)->columns);
    VECTOR_FREE((*self)->lines);
    buffer_free(&(*self)->text);
    free(*self);
    *self = NULL;
}

static void add_line(text_table *self, table_column *home, slice text, bool goes_on)
{
    const size_t at = self->text.size, width = terminal_escape(text, &self->text);
    home->width = MAX(home->width, MIN(width, MAX_ALIGNED_WIDTH));
    VECTOR_PUSH(self->lines, (cell_line){at, self->text.size - at, width, goes_on});
}

void text_table_add_column(text_table *self, const char *name, bool align_right)
{
    VECTOR_PUSH(self->columns, (table_column){.align_right = align_right});
    add_line(self, &self->columns.items[self->columns.count - 1], slice_of(name), false);
}

void text_table_add_cell(text_table *self, slice text)
{
    table_column *home = &self->columns.items[self->cells++ % self->columns.count];
    for (const char *end; self->breaks_lines && (end = memchr(text.data, '\n', text.size));) {
        const size_t size = (size_t)(end - text.data);
        add_line(self, home, (slice){text.data, size}, true);
        text = (slice){end + 1, text.size - size - 1};
    }
    add_line(self, home, text, false);
}

size_t text_table_held_bytes(const text_table *self)
{
    return self->text.size + self->lines.count * sizeof(cell_line);
}

static void repeat(buffer *out, const char *filler, size_t count)
{
    while (count-- > 0)
        buffer_append_string(out, filler);
}

/* With a space or a mark on either side. At the end of a line, nothing blank is left over. */
static void draw_cell(const text_table *self, const cell_line *line, table_column home,
                      bool is_last, buffer *out)
{
    const cell_line shown = line ? *line : (cell_line){0};
    const size_t padding = home.width - MIN(shown.width, home.width);
    const bool has_end = !is_last || shown.goes_on;
    if (has_end || shown.size > 0)
        repeat(out, " ", 1 + (home.align_right ? padding : 0));
    if (shown.size > 0)
        buffer_append(out, self->text.data + shown.at, shown.size);
    if (has_end) {
        repeat(out, " ", home.align_right ? 0 : padding);
        buffer_append_string(out, shown.goes_on ? self->style->goes_on : " ");
    }
    buffer_append_string(out, is_last ? "\n" : self->style->down);
}

/* Returns the line after the row's last. */
static const cell_line *draw_row(text_table *self, const cell_line *line, buffer *out)
{
    VECTOR_EACH (home, self->columns)
        for (home->next = line; line++->goes_on;)
            ;
    for (bool goes_on = true; goes_on;) {
        goes_on = false;
        for (size_t i = 0; i < self->columns.count; i++) {
            table_column *home = &self->columns.items[i];
            draw_cell(self, home->next, *home, i + 1 == self->columns.count, out);
            home->next = home->next && home->next->goes_on ? home->next + 1 : NULL;
            goes_on |= home->next != NULL;
        }
    }
    return line;
}

static void draw_heading(text_table *self, buffer *out)
{
    draw_row(self, self->lines.items, out);
    for (size_t i = 0; i < self->columns.count; i++) {
        repeat(out, self->style->across, self->columns.items[i].width + 2);
        buffer_append_string(out, i + 1 < self->columns.count ? self->style->crossing : "\n");
    }
    self->has_drawn_heading = true;
}

static void drop_cells(text_table *self)
{
    const cell_line last_name = self->lines.items[self->columns.count - 1];
    self->lines.count = self->columns.count;
    self->text.size = last_name.at + last_name.size;
}

void text_table_draw(text_table *self, buffer *out)
{
    if (self->columns.count == 0)
        return;
    if (!self->has_drawn_heading)
        draw_heading(self, out);
    const cell_line *end = self->lines.items + self->lines.count;
    for (const cell_line *line = self->lines.items + self->columns.count; line < end;)
        line = draw_row(self, line, out);
    drop_cells(self);
}

void text_table_draw_records(text_table *self, buffer *out)
{
    if (self->columns.count == 0)
        return;
    const cell_line *names = self->lines.items, *end = names + self->lines.count;
    table_column labels = {0};
    for (size_t i = 0; i < self->columns.count; i++)
        labels.width = MAX(labels.width, names[i].width);
    for (const cell_line *line = names + self->columns.count; line < end;) {
        buffer_printf(out, "%s[ RECORD %" PRIu64 " ]%s\n", self->style->across,
                      ++self->records_drawn, self->style->across);
        for (size_t i = 0; i < self->columns.count; i++) {
            const cell_line *name = &names[i];
            do {
                draw_cell(self, name, labels, false, out);
                draw_cell(self, line, (table_column){0}, true, out);
                name = NULL;
            } while (line++->goes_on);
        }
    }
    drop_cells(self);
}
