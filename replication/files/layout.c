#include "replication/files/layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>
#include <xxhash.h>

#include "base/csv_text.h"
#include "base/quantity.h"
#include "base/value_text.h"
#include "replication/sink_rules.h"
#include "topics/events.h"

/* With these, every path fits PATH_MAX and every name NAME_MAX. */
#define MAX_PARTITION_COLUMNS 8
#define MAX_FOLDER_BYTES 255
#define DIGEST_BYTES 33

#define NULL_FOLDER "__HIVE_DEFAULT_PARTITION__"

static const field field_op = {.id = UINT32_MAX, .name = "_op", .type = {.id = TYPE_TEXT}};

static void json_format_row(const batch *rows, uint32_t row, buffer *out)
{
    batch_format_json(rows, row, out);
    buffer_append_char(out, '\n');
}

static const file_format formats[] = {
    {"csv", csv_format_header, csv_format_row},
    {"json", NULL, json_format_row},
};

static const char *option_or(const relation *sink, const char *name, const char *otherwise)
{
    const char *given = relation_outside_option(sink, name);
    return given ? given : otherwise;
}

static bool read_format(file_layout *self, const char *text, error *err)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(text, formats[i].name) == 0)
            self->format = &formats[i];
    return self->format ||
           error_set(err, SQLSTATE_BAD_PARAMETER, "format is 'csv' or 'json', not '%s'", text);
}

/* As in SQL: in lower case, unless it is in double quotes. Also takes the spaces around it. */
static const char *take_name(const char **text, arena *memory)
{
    char *name = arena_zeroed(memory, strlen(*text) + 1), *end = name;
    const char *at = *text + strspn(*text, " ");
    for (bool is_quoted = false; *at && (is_quoted || (*at != ',' && *at != ' ')); at++) {
        if (*at != '"')
            *end++ = is_quoted ? *at : (char)tolower((unsigned char)*at);
        else if (is_quoted && at[1] == '"')
            *end++ = *at++;
        else
            is_quoted = !is_quoted;
    }
    *text = at + strspn(at, " ");
    return name;
}

static bool is_partition(const file_layout *self, uint32_t id)
{
    for (uint32_t i = 0; i < self->partition_by.count; i++)
        if (self->partition_by.ids[i] == id)
            return true;
    return false;
}

static bool read_partitions(file_layout *self, const char *text, arena *memory, error *err)
{
    const schema *fields = &self->input->schema;
    column_list *list = &self->partition_by;
    list->ids = ARENA_ARRAY(memory, uint32_t, MAX_PARTITION_COLUMNS);
    for (const char *rest = text; *rest; rest += *rest == ',') {
        const char *name = take_name(&rest, memory);
        const int at = schema_find(fields, name);
        if (at < 0 || (*rest && *rest != ','))
            return error_set(err, SQLSTATE_NO_COLUMN,
                             "partition_by takes columns of %s with commas between, not '%s'; to "
                             "partition by an expression, make a view that has it as a column",
                             self->input->name, text);
        if (is_partition(self, fields->fields[at].id))
            return error_set(err, SQLSTATE_DUPLICATE_COLUMN, "partition_by names \"%s\" twice",
                             name);
        if (list->count == MAX_PARTITION_COLUMNS)
            return error_set(err, SQLSTATE_LIMIT, "partition_by takes at most %d columns",
                             MAX_PARTITION_COLUMNS);
        list->ids[list->count++] = fields->fields[at].id;
    }
    return true;
}

static bool choose_columns(file_layout *self, arena *memory, error *err)
{
    const schema *fields = &self->input->schema;
    schema *full = &self->full;
    full->fields = ARENA_ARRAY(memory, field, fields->count + 1);
    if (self->input->kind == RELATION_CTABLE) {
        if (schema_find(fields, field_op.name) >= 0)
            return error_set(err, SQLSTATE_DUPLICATE_COLUMN,
                             "%s has a column _op, which its changes need; rename that column",
                             self->input->name);
        full->fields[full->count++] = field_op;
    }
    for (uint32_t i = 0; i < fields->count; i++)
        if (!is_partition(self, fields->fields[i].id))
            full->fields[full->count++] = fields->fields[i];
    self->lean = *full;
    for (uint32_t i = 0; i < self->partition_by.count; i++)
        full->fields[full->count++] =
            fields->fields[schema_find_id(fields, self->partition_by.ids[i])];
    return self->lean.count > 0 ||
           error_set(err, SQLSTATE_BAD_PARAMETER, "partition_by must leave a column for the files");
}

static void release_input(void *input)
{
    relation_release(&(relation *){input});
}

const file_layout *file_layout_new(const relation *sink, arena *memory, error *err)
{
    static const char *const known[] = {"format",        "partition_by",    "roll_bytes",
                                        "roll_interval", "escape_formulas", NULL};
    file_layout *self = ARENA_NEW(memory, file_layout);
    relation *input = relation_copy(sink->inputs.items[0]);
    arena_on_release(memory, release_input, input);
    self->input = input;
    value escapes;
    if (!sink_check_options(sink, known, err) ||
        !read_format(self, option_or(sink, "format", "csv"), err) ||
        !read_partitions(self, option_or(sink, "partition_by", ""), memory, err) ||
        !size_parse("roll_bytes", option_or(sink, "roll_bytes", "128MB"), &self->roll_bytes, err) ||
        !duration_parse("roll_interval", option_or(sink, "roll_interval", "1 minute"), true,
                        &self->roll_us, err) ||
        !choose_columns(self, memory, err))
        return NULL;
    if (!value_parse(TYPE(TYPE_BOOLEAN), slice_of(option_or(sink, "escape_formulas", "false")),
                     memory, &escapes, err)) {
        error_prepend(err, "escape_formulas");
        return NULL;
    }
    self->escape_formulas = escapes.as_bool;
    self->roll_bytes = self->roll_bytes ? self->roll_bytes : INT64_MAX;
    return self;
}

/* An update is one line, its new row, if a reader of one folder can tell which row it replaces. */
static batch *change_lines(const file_layout *self, const batch *rows, arena *memory)
{
    uint32_t *kept = ARENA_ARRAY(memory, uint32_t, rows->rows), count = 0;
    column ops = column_new(TYPE_TEXT, rows->rows, memory);
    bool is_split = false;
    for (uint32_t row = 0; row < rows->rows; row++) {
        sign op = batch_sign(rows, row);
        if (op == SIGN_UPDATE_OLD) {
            is_split = self->input->is_bag || update_changes(rows, row, self->input->key) ||
                       update_changes(rows, row, self->partition_by);
            if (!is_split)
                continue;
        }
        const char *name = sign_name(is_split ? op & SIGN_DELETE : op);
        is_split &= op == SIGN_UPDATE_OLD;
        ops.strings[count] = string_borrow(name, strlen(name));
        kept[count++] = row;
    }
    batch *lines = batch_conform(batch_take(rows, kept, count, memory), &self->full, memory);
    lines->columns[0] = ops;
    return lines;
}

static column without_formulas(const column *texts, uint32_t rows, arena *memory)
{
    column safe = *texts;
    safe.strings = arena_copy(memory, texts->strings, rows * sizeof(string));
    for (uint32_t row = 0; row < rows; row++) {
        const slice text = string_slice(&texts->strings[row]);
        if (text.size > 0 && strchr("=+-@\t\r\n", text.data[0]))
            safe.strings[row] =
                string_borrow(arena_printf(memory, "'%.*s", SLICE_ARGS(text)), text.size + 1);
    }
    return safe;
}

batch *file_layout_lines(const file_layout *self, const batch *rows, arena *memory)
{
    batch *lines = self->input->kind == RELATION_CTABLE ? change_lines(self, rows, memory)
                                                        : batch_conform(rows, &self->full, memory);
    for (uint32_t i = 0; self->escape_formulas && i < self->full.count; i++)
        if (lines->columns[i].type == TYPE_TEXT || lines->columns[i].type == TYPE_VARCHAR)
            lines->columns[i] = without_formulas(&lines->columns[i], lines->rows, memory);
    return lines;
}

batch *file_layout_truncation(const file_layout *self, arena *memory)
{
    const value op = {.as_string = string_borrow("truncate", strlen("truncate"))};
    batch *line = batch_new(&self->full, 1, memory);
    for (uint32_t i = 0; i < self->full.count; i++)
        line->columns[i] = column_repeat(line->columns[i].type, i ? &VALUE_NULL : &op, 1, memory);
    return line;
}

/* Percent-encodes all but letters, digits and "-_.", in place, from `start` on. */
static void escape_tail(buffer *out, size_t start, bool first_too)
{
    const size_t end = out->size;
    for (size_t at = start; at < end; at++) {
        const unsigned char c = (unsigned char)out->data[at];
        const bool is_plain = c < 0x80 && (isalnum(c) || c == '-' || c == '_' || c == '.');
        if (is_plain && !(first_too && at == start))
            buffer_append_char(out, (char)c);
        else
            buffer_printf(out, "%%%02X", c);
    }
    memmove(out->data + start, out->data + end, out->size - end);
    out->size -= end - start;
}

/* To Hive, or to DuckDB. */
static bool seems_null(const char *text)
{
    return strcmp(text, NULL_FOLDER) == 0 || strcasecmp(text, "null") == 0;
}

/* Cuts the name that begins at `start` between two characters, and ends it with a digest. */
static void shorten(buffer *out, size_t start)
{
    const XXH128_hash_t digest = XXH3_128bits(out->data + start, out->size - start);
    const char *cut = out->data + start + MAX_FOLDER_BYTES - DIGEST_BYTES;
    while (cut[-1] == '%' || cut[-2] == '%' || (cut[0] == '%' && strchr("89AB", cut[1])))
        cut--;
    out->size = (size_t)(cut - out->data);
    buffer_printf(out, "~%016" PRIx64 "%016" PRIx64, digest.high64, digest.low64);
}

bool file_layout_folder(const file_layout *self, const batch *lines, uint32_t row, buffer *out)
{
    bool is_whole = true;
    for (uint32_t i = self->lean.count; i < self->full.count; i++) {
        buffer_append_char(out, '/');
        const size_t name_at = out->size;
        buffer_append_string(out, self->full.fields[i].name);
        escape_tail(out, name_at, out->data[name_at] == '.'); /* or it would be hidden */
        buffer_append_char(out, '=');
        const size_t value_at = out->size;
        const value item = column_get(&lines->columns[i], row);
        if (item.is_null) {
            buffer_append_string(out, NULL_FOLDER);
            continue;
        }
        if (lines->columns[i].type == TYPE_BOOLEAN)
            buffer_append_string(out, item.as_bool ? "true" : "false");
        else
            value_format(lines->columns[i].type, &item, out);
        escape_tail(out, value_at, seems_null(buffer_string(out) + value_at));
        if (out->size - name_at > MAX_FOLDER_BYTES) {
            shorten(out, name_at);
            is_whole = false;
        }
    }
    return is_whole;
}
