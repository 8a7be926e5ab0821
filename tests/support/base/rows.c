#include "tests/support/base/rows.h"

#include "base/value_text.h"
#include "tests/support/base/unit.h"

typedef VECTOR(char *) text_list;

static const char sign_marks[] = {
    [SIGN_INSERT] = '+', [SIGN_DELETE] = '-', [SIGN_UPDATE_NEW] = '>', [SIGN_UPDATE_OLD] = '<'};

static char *trimmed(const char *start, const char *end, arena *memory)
{
    while (start < end && *start == ' ')
        start++;
    while (end > start && end[-1] == ' ')
        end--;
    return arena_strndup(memory, start, end - start);
}

/* Splits outside quotes and parentheses, and leaves out empty parts. */
static text_list split(const char *text, const char *separators, arena *memory)
{
    text_list parts = {0};
    bool is_quoted = false;
    int depth = 0;
    for (const char *at = text, *start = text;; at++) {
        is_quoted ^= *at == '\'';
        depth += is_quoted ? 0 : (*at == '(') - (*at == ')');
        if (*at == '\0' || (!is_quoted && depth == 0 && strchr(separators, *at))) {
            char *part = trimmed(start, at, memory);
            if (*part)
                ARENA_PUSH(memory, parts, part);
            start = at + 1;
        }
        if (*at == '\0')
            return parts;
    }
}

static char *unquote(char *text)
{
    if (*text != '\'')
        return text;
    char *out = text;
    for (const char *in = text + 1; in[0] && in[1]; in += *in == '\'' ? 2 : 1)
        *out++ = *in;
    *out = '\0';
    return text;
}

/* Ends the text before the marker, and returns what follows it; NULL if there is none. */
static char *cut_at(char *text, const char *marker)
{
    char *found = strcasestr(text, marker);
    if (!found)
        return NULL;
    *found = '\0';
    return found + strlen(marker);
}

static field field_from_text(char *text, uint32_t id)
{
    field result = {.id = id, .name = text};
    char *type = cut_at(text, " ");
    if (!type)
        fail_test("column \"%s\" has no type", text);
    char *initial = cut_at(type, " default ");
    result.not_null = cut_at(type, " not null") || (initial && cut_at(initial, " not null"));
    result.default_now = initial && strcmp(initial, "now()") == 0;
    if (initial && !result.default_now)
        result.default_text = unquote(initial);

    char *modifiers = cut_at(type, "(");
    if (modifiers) {
        result.type.precision = (int32_t)strtol(modifiers, &modifiers, 10);
        if (*modifiers == ',')
            result.type.scale = (int32_t)strtol(modifiers + 1, NULL, 10);
    }
    if (!type_find(type, &result.type.id))
        fail_test("there is no type \"%s\"", type);
    return result;
}

schema *schema_from_text(const char *columns, arena *memory)
{
    text_list parts = split(columns, ",", memory);
    schema *self = ARENA_NEW(memory, schema);
    self->fields = ARENA_ARRAY(memory, field, parts.count);
    for (; self->count < parts.count; self->count++)
        self->fields[self->count] = field_from_text(parts.items[self->count], self->count + 1);
    return self;
}

static void read_row(batch *self, uint32_t row, const char *text, arena *memory)
{
    const char *mark = text[1] == ' ' ? memchr(sign_marks, text[0], sizeof sign_marks) : NULL;
    if (mark && *mark != sign_marks[SIGN_INSERT]) {
        if (!self->signs)
            self->signs = arena_zeroed(memory, self->rows);
        self->signs[row] = (uint8_t)(mark - sign_marks);
    }
    text_list cells = split(mark ? text + 2 : text, ",", memory);
    if (cells.count != self->schema->count)
        fail_test("row \"%s\" should have %u values", text, self->schema->count);
    for (size_t i = 0; i < cells.count; i++) {
        value item = VALUE_NULL;
        error err;
        if (strcmp(cells.items[i], "NULL") != 0)
            assert_ok(value_parse(self->schema->fields[i].type, slice_of(unquote(cells.items[i])),
                                  memory, &item, &err),
                      err);
        column_set(&self->columns[i], row, &item, self->rows, memory);
    }
}

batch *batch_from_text(const schema *fields, const char *rows, arena *memory)
{
    text_list lines = split(rows, ";\n", memory);
    batch *self = batch_new(fields, (uint32_t)lines.count, memory);
    for (size_t row = 0; row < lines.count; row++)
        read_row(self, (uint32_t)row, lines.items[row], memory);
    self->header.events = batch_count_events(self);
    return self;
}

static void write_cell(const column *from, uint32_t row, buffer *out)
{
    value item = column_get(from, row);
    if (item.is_null) {
        buffer_append_string(out, "NULL");
        return;
    }
    buffer plain = {0};
    value_format(from->type, &item, &plain);
    const char *text = buffer_string(&plain);
    bool needs_quotes = plain.size == 0 || strpbrk(text, ",;\n'()") || strcmp(text, "NULL") == 0 ||
                        text[0] == ' ' || text[plain.size - 1] == ' ' ||
                        (memchr(sign_marks, text[0], sizeof sign_marks) && text[1] == ' ');
    buffer_append(out, "'", needs_quotes);
    for (; *text; text++)
        buffer_append(out, *text == '\'' ? "''" : text, *text == '\'' ? 2 : 1);
    buffer_append(out, "'", needs_quotes);
    buffer_free(&plain);
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static const char *write_rows(const batch *rows, bool sorted, arena *memory)
{
    buffer out = {0};
    char **lines = ARENA_ARRAY(memory, char *, rows->rows);
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (batch_sign(rows, row) != SIGN_INSERT)
            buffer_printf(&out, "%c ", sign_marks[batch_sign(rows, row)]);
        for (uint32_t i = 0; i < rows->schema->count; i++) {
            buffer_append_string(&out, i > 0 ? ", " : "");
            write_cell(&rows->columns[i], row, &out);
        }
        lines[row] = arena_strndup(memory, out.data, out.size);
        out.size = 0;
    }
    if (sorted)
        qsort(lines, rows->rows, sizeof *lines, compare_lines);
    for (uint32_t row = 0; row < rows->rows; row++)
        buffer_printf(&out, "%s%s", row > 0 ? "; " : "", lines[row]);
    const char *text = arena_strndup(memory, out.data, out.size);
    buffer_free(&out);
    return text;
}

const char *batch_to_text(const batch *rows, arena *memory)
{
    return write_rows(rows, false, memory);
}

const char *batch_to_sorted_text(const batch *rows, arena *memory)
{
    return write_rows(rows, true, memory);
}

column_list column_list_from_text(const schema *fields, const char *names, arena *memory)
{
    text_list parts = split(names, ",", memory);
    column_list list = {ARENA_ARRAY(memory, uint32_t, parts.count), 0};
    VECTOR_EACH (name, parts) {
        int at = schema_find(fields, *name);
        if (at < 0)
            fail_test("there is no column \"%s\"", *name);
        list.ids[list.count++] = fields->fields[at].id;
    }
    return list;
}

relation *relation_from_text(uint64_t id, const char *name, const char *columns, const char *key)
{
    relation *self = relation_new();
    self->id = id;
    self->version = 1;
    self->name = arena_strdup(self->memory, name);
    self->kind = key ? RELATION_CTABLE : RELATION_STREAM;
    self->partition = "a1";
    self->schema = *schema_from_text(columns, self->memory);
    self->schema_version = 1;
    self->next_column_id = self->schema.count + 1;
    if (key)
        self->key = column_list_from_text(&self->schema, key, self->memory);
    for (uint32_t i = 0; i < self->key.count; i++)
        self->schema.fields[self->key.ids[i] - 1].not_null = true;
    return self;
}
