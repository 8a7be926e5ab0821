#include "cli/output/printer.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/csv_text.h"
#include "base/value_text.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "cli/output/text_table.h"
#include "topics/events.h"

enum {
    MAX_HELD_BYTES = 64 << 10,
    /* Up to this size, a table is aligned as a whole. */
    MAX_TABLE_BYTES = 8 << 20,
};

struct printer {
    print_format format;
    schema fields; /* with `_op` */
    bool with_op, on_terminal;
    text_table *table;
    buffer out, cell;
    arena *memory, *scratch;
};

bool output_is_closed(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};
    return poll(&out, 1, 0) == 1 && (out.revents & (POLLERR | POLLHUP));
}

output_status output_write(buffer *bytes)
{
    slice rest = buffer_slice(bytes);
    bytes->size = 0;
    while (rest.size > 0) {
        /* A slow terminal would take minutes over a large table. */
        if (stop_requested() && isatty(STDOUT_FILENO))
            return OUTPUT_CLOSED;
        ssize_t written = write(STDOUT_FILENO, rest.data, rest.size);
        if (written >= 0) {
            rest = (slice){rest.data + written, rest.size - (size_t)written};
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        } else if (errno == EPIPE) {
            return OUTPUT_CLOSED;
        } else if (errno != EINTR) {
            command_note("cannot write to standard output: %s", strerror(errno));
            return OUTPUT_FAILED;
        }
    }
    return OUTPUT_WRITTEN;
}

/* Empty for NULL. Valid until the next call. */
static slice cell_text(printer *self, const column *from, uint32_t row)
{
    self->cell.size = 0;
    if (!column_is_null(from, row)) {
        value item = column_get(from, row);
        value_format(from->type, &item, &self->cell);
    }
    return (slice){buffer_string(&self->cell), self->cell.size};
}

/* Of the line that is the end of the output, from that offset on. */
static void make_line_safe(printer *self, size_t start)
{
    if (!self->on_terminal)
        return;
    self->cell.size = 0;
    buffer_append(&self->cell, self->out.data + start, self->out.size - start - 1);
    self->out.size = start;
    if (self->format == PRINT_JSON)
        terminal_escape_json(buffer_slice(&self->cell), &self->out);
    else
        terminal_escape(buffer_slice(&self->cell), &self->out);
    buffer_append_char(&self->out, '\n');
}

static void begin_csv(printer *self)
{
    csv_format_header(&self->fields, &self->out);
    make_line_safe(self, 0);
}

static void print_csv(printer *self, const batch *rows, uint32_t row)
{
    const size_t start = self->out.size;
    csv_format_row(rows, row, &self->out);
    make_line_safe(self, start);
}

static void begin_table(printer *self)
{
    self->table = text_table_new();
    for (uint32_t i = 0; i < self->fields.count; i++) {
        const field *each = &self->fields.fields[i];
        bool is_number = each->type.id >= TYPE_SMALLINT && each->type.id <= TYPE_NUMERIC;
        text_table_add_column(self->table, each->name, is_number);
    }
}

static void print_table(printer *self, const batch *rows, uint32_t row)
{
    for (uint32_t i = 0; i < self->fields.count; i++)
        text_table_add_cell(self->table, cell_text(self, &rows->columns[i], row));
}

static void print_json(printer *self, const batch *rows, uint32_t row)
{
    const size_t start = self->out.size;
    batch_format_json(rows, row, &self->out);
    buffer_append_char(&self->out, '\n');
    make_line_safe(self, start);
}

static void print_msgpack(printer *self, const batch *rows, uint32_t row)
{
    pack_map(&self->out, self->fields.count);
    for (uint32_t i = 0; i < self->fields.count; i++) {
        value item = column_get(&rows->columns[i], row);
        pack_string(&self->out, self->fields.fields[i].name);
        pack_value(&self->out, rows->columns[i].type, &item);
    }
}

static const struct {
    void (*begin)(printer *self);
    void (*print)(printer *self, const batch *rows, uint32_t row);
} formats[] = {
    [PRINT_TABLE] = {begin_table, print_table}, [PRINT_RECORDS] = {begin_table, print_table},
    [PRINT_CSV] = {begin_csv, print_csv},       [PRINT_JSON] = {NULL, print_json},
    [PRINT_MSGPACK] = {NULL, print_msgpack},
};

printer *printer_new(print_format format, const schema *fields, bool with_op)
{
    printer *self = NEW(printer);
    *self = (printer){.format = format,
                      .with_op = with_op,
                      .on_terminal = isatty(STDOUT_FILENO),
                      .memory = arena_new(),
                      .scratch = arena_new()};
    schema all = {ARENA_ARRAY(self->scratch, field, fields->count + 1), 0};
    if (with_op)
        all.fields[all.count++] = (field){.name = "_op", .type = TYPE(TYPE_TEXT)};
    for (uint32_t i = 0; i < fields->count; i++)
        all.fields[all.count++] = fields->fields[i];
    self->fields = *schema_copy(&all, self->memory);
    if (formats[format].begin)
        formats[format].begin(self);
    return self;
}

void printer_destroy(printer **self)
{
    if (!*self)
        return;
    text_table_destroy(&(*self)->table);
    buffer_free(&(*self)->out);
    buffer_free(&(*self)->cell);
    arena_destroy(&(*self)->memory);
    arena_destroy(&(*self)->scratch);
    free(*self);
    *self = NULL;
}

static column *columns_with_op(printer *self, const batch *rows, uint32_t count)
{
    column *columns = ARENA_ARRAY(self->scratch, column, self->fields.count);
    columns[0] = column_new(TYPE_TEXT, count, self->scratch);
    for (uint32_t row = 0; row < count; row++) {
        const char *name = sign_name(batch_sign(rows, row));
        columns[0].strings[row] = string_borrow(name, strlen(name));
    }
    for (uint32_t i = 1; i < self->fields.count; i++)
        columns[i] = rows->columns[i - 1];
    return columns;
}

output_status printer_add(printer *self, const batch *rows, uint32_t count)
{
    arena_reset(self->scratch);
    batch shown = {.schema = &self->fields,
                   .rows = count,
                   .columns = self->with_op ? columns_with_op(self, rows, count) : rows->columns};
    for (uint32_t row = 0; row < count; row++)
        formats[self->format].print(self, &shown, row);
    bool is_full = self->table ? text_table_held_bytes(self->table) > MAX_TABLE_BYTES
                               : self->out.size > MAX_HELD_BYTES;
    return is_full ? printer_flush(self) : OUTPUT_WRITTEN;
}

output_status printer_flush(printer *self)
{
    if (self->table)
        (self->format == PRINT_RECORDS ? text_table_draw_records : text_table_draw)(self->table,
                                                                                    &self->out);
    return output_write(&self->out);
}
