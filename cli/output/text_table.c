#include "cli/output/text_table.h"

#include <utf8proc.h>

/* A wider value pushes the rest of its own line along, and does not pad every other line. */
#define MAX_ALIGNED_WIDTH 120

typedef struct {
    size_t size, width;
} held_cell;

typedef struct {
    size_t width;
    bool align_right;
} table_column;

struct text_table {
    VECTOR(table_column) columns;
    VECTOR(held_cell) cells; /* the first row is the heading, until that is drawn */
    buffer text;
    bool has_drawn_heading;
};

text_table *text_table_new(void)
{
    return NEW(text_table);
}

void text_table_destroy(text_table **self)
{
    if (!*self)
        return;
    VECTOR_FREE((*self)->columns);
    VECTOR_FREE((*self)->cells);
    buffer_free(&(*self)->text);
    free(*self);
    *self = NULL;
}

size_t text_escape(slice text, buffer *out)
{
    size_t width = 0;
    for (size_t at = 0; at < text.size;) {
        const uint8_t *bytes = (const uint8_t *)text.data + at;
        utf8proc_int32_t point;
        utf8proc_ssize_t size = utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - at), &point);
        at += size > 0 ? (size_t)size : 1;
        if (size > 0 && utf8proc_category(point) != UTF8PROC_CATEGORY_CC) {
            buffer_append(out, bytes, (size_t)size);
            width += (size_t)utf8proc_charwidth(point);
            continue;
        }
        size_t before = out->size;
        if (*bytes == '\n' || *bytes == '\r' || *bytes == '\t')
            buffer_printf(out, "\\%c", *bytes == '\n' ? 'n' : *bytes == '\r' ? 'r' : 't');
        else if (size > 1)
            buffer_printf(out, "\\u%04X", (unsigned)point);
        else
            buffer_printf(out, "\\x%02X", *bytes);
        width += out->size - before;
    }
    return width;
}

void text_table_add_cell(text_table *self, slice text)
{
    table_column *home = &self->columns.items[self->cells.count % self->columns.count];
    size_t before = self->text.size, width = text_escape(text, &self->text);
    home->width = MAX(home->width, MIN(width, MAX_ALIGNED_WIDTH));
    VECTOR_PUSH(self->cells, (held_cell){self->text.size - before, width});
}

void text_table_add_column(text_table *self, const char *name, bool align_right)
{
    VECTOR_PUSH(self->columns, (table_column){.align_right = align_right});
    text_table_add_cell(self, slice_of(name));
}

size_t text_table_held_bytes(const text_table *self)
{
    return self->text.size + self->cells.count * sizeof(held_cell);
}

static void repeat(buffer *out, char filler, size_t count)
{
    memset(buffer_reserve(out, count), filler, count);
    out->size += count;
}

static void draw_rule(const text_table *self, buffer *out)
{
    for (size_t i = 0; i < self->columns.count; i++) {
        repeat(out, '-', self->columns.items[i].width + 2);
        buffer_append_char(out, i + 1 < self->columns.count ? '+' : '\n');
    }
}

void text_table_draw(text_table *self, buffer *out)
{
    const char *text = buffer_string(&self->text);
    for (size_t i = 0; i < self->cells.count; i++) {
        held_cell cell = self->cells.items[i];
        size_t place = i % self->columns.count;
        table_column home = self->columns.items[place];
        size_t padding = home.width - MIN(cell.width, home.width);
        bool is_last = place + 1 == self->columns.count;

        if (!is_last || cell.size > 0)
            repeat(out, ' ', 1 + (home.align_right ? padding : 0));
        buffer_append(out, text, cell.size);
        text += cell.size;
        if (!is_last)
            repeat(out, ' ', 1 + (home.align_right ? 0 : padding));
        buffer_append_char(out, is_last ? '\n' : '|');
        if (is_last && !self->has_drawn_heading) {
            draw_rule(self, out);
            self->has_drawn_heading = true;
        }
    }
    self->cells.count = self->text.size = 0;
}
