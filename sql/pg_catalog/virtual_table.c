#include "sql/pg_catalog/virtual_table.h"

#include <xxhash.h>

#include "base/pg_types.h"
#include "base/suggest.h"
#include "base/value_text.h"
#include "sql/pg_catalog/routine_tables.h"

#define RECENT_CELLS 1024

const table_family table_families[] = {
    {OID_PG_CATALOG, relation_tables},
    {OID_PG_CATALOG, relation_views},
    {OID_PG_CATALOG, type_tables},
    {OID_PG_CATALOG, server_tables},
    {OID_PG_CATALOG, trigger_tables},
    {OID_PG_CATALOG, empty_tables},
    {OID_INFORMATION_SCHEMA, information_schema_tables},
    {OID_INFORMATION_SCHEMA, routine_views},
    {0},
};

/* What is left of the name within that family's schema, or NULL if it lies outside. */
static const char *name_within(const table_family *family, const char *name)
{
    const char *dot = strchr(name, '.');
    if (!dot)
        return family->schema_oid == OID_PG_CATALOG ? name : NULL;
    const slice schema_name = {name, (size_t)(dot - name)};
    return slice_is(schema_name, named_oid_name(pg_schemas, family->schema_oid)) ? dot + 1 : NULL;
}

const virtual_table *virtual_table_find(const char *name)
{
    for (const table_family *family = table_families; family->tables; family++) {
        const char *own = name_within(family, name);
        for (const virtual_table *table = family->tables; own && table->name; table++)
            if (strcmp(table->name, own) == 0)
                return table;
    }
    return NULL;
}

const char *virtual_table_suggest(const char *name, arena *memory)
{
    suggestion near = {0};
    for (const table_family *family = table_families; family->tables; family++) {
        const char *own = name_within(family, name);
        for (const virtual_table *table = family->tables; own && table->name; table++) {
            near.typed = own;
            suggestion_offer(&near, table->name);
        }
    }
    return near.best ? arena_printf(memory, "%.*s%s", (int)(near.typed - name), name, near.best)
                     : NULL;
}

bool virtual_table_is_view(const virtual_table *self)
{
    return self->oid >= FIRST_VIEW_OID;
}

static type_id type_named(slice name)
{
    for (type_id each = TYPE_BOOLEAN; each < TYPE_COUNT; each++)
        if (slice_is(name, pg_type_of(each)->name))
            return each;
    UNREACHABLE();
}

/* Takes the text up to any of the `ends`. */
static slice take_until(const char **text, const char *ends)
{
    const slice taken = {*text, strcspn(*text, ends)};
    *text += taken.size;
    return taken;
}

/* Reads the column at *text, and moves to the next. */
static field read_column(const virtual_table *table, const char **text, slice *usual, arena *memory)
{
    const slice name = take_until(text, " ");
    ++*text;
    field made = {.name = arena_strndup(memory, name.data, name.size),
                  .type = TYPE(type_named(take_until(text, "?=,")))};
    made.not_null = **text != '?' && !virtual_table_is_view(table);
    *usual = (slice){0};
    if (**text == '=') {
        ++*text;
        *usual = take_until(text, ",");
    }
    *text += strspn(*text, "?, ");
    return made;
}

static value read_value(sql_type type, slice text, arena *memory)
{
    value result;
    error err;
    const bool is_read = value_parse(type, text, memory, &result, &err);
    ASSERT(is_read);
    return result;
}

static table_rows no_rows(const virtual_table *table, arena *memory)
{
    table_rows self = {.memory = memory, .fields.count = 1};
    for (const char *comma = table->columns; (comma = strchr(comma + 1, ','));)
        self.fields.count++;
    self.fields.fields = ARENA_ARRAY(memory, field, self.fields.count);
    self.unset = ARENA_ARRAY(memory, const expr *, self.fields.count);
    const char *text = table->columns;
    for (uint32_t i = 0; i < self.fields.count; i++) {
        slice usual;
        field *made = &self.fields.fields[i];
        *made = read_column(table, &text, &usual, memory);
        made->id = i + 1;
        value unset = {.as_decimal = {0}, .is_null = !made->not_null};
        if (usual.data)
            unset = read_value(made->type, usual, memory);
        self.unset[i] = expr_constant(made->type, unset, memory);
    }
    return self;
}

schema virtual_table_fields(const virtual_table *self, arena *memory)
{
    return no_rows(self, memory).fields;
}

table_rows virtual_table_rows(const virtual_table *self, inventory *objects)
{
    table_rows rows = no_rows(self, objects->memory);
    if (self->fill) {
        rows.recent = arena_zeroed(rows.memory, RECENT_CELLS * sizeof *rows.recent);
        self->fill(&rows, objects);
    }
    objects->cells_made += rows.cells.count;
    return rows;
}

void row_begin(table_rows *self)
{
    for (uint32_t i = 0; i < self->fields.count; i++)
        ARENA_PUSH(self->memory, self->cells, self->unset[i]);
    self->next_column = 0;
}

static uint32_t find_column(table_rows *self, const char *name)
{
    for (uint32_t i = 0; i < self->fields.count; i++) {
        const uint32_t at = (self->next_column + i) % self->fields.count;
        if (strcmp(self->fields.fields[at].name, name) == 0) {
            self->next_column = at + 1;
            return at;
        }
    }
    UNREACHABLE();
}

/* Few cells differ from all that came before, and a node is ten times the size of a pointer. */
static void set_cell(table_rows *self, uint32_t at, value item)
{
    const expr made = {
        .kind = EXPR_CONSTANT, .type = self->fields.fields[at].type, .constant = item};
    const slice bytes = type_layout(made.type.id) == LAYOUT_STRING
                            ? string_slice(&item.as_string)
                            : (slice){(const char *)&item, type_width(made.type.id)};
    const uint64_t hash = XXH3_64bits_withSeed(bytes.data, bytes.size, made.type.id);
    const expr **shared = &self->recent[hash % RECENT_CELLS];
    if (!*shared || !expr_equal(&made, *shared))
        *shared = expr_constant(made.type, item, self->memory);
    self->cells.items[self->cells.count - self->fields.count + at] = *shared;
}

void row_value(table_rows *self, const char *column_name, value item)
{
    set_cell(self, find_column(self, column_name), item);
}

void row_int(table_rows *self, const char *column_name, int64_t number)
{
    row_value(self, column_name, (value){.as_int = number});
}

void row_flag(table_rows *self, const char *column_name, bool flag)
{
    row_value(self, column_name, (value){.as_bool = flag});
}

void row_char(table_rows *self, const char *column_name, char letter)
{
    row_value(self, column_name, (value){.as_string = string_borrow(&letter, 1)});
}

void row_text(table_rows *self, const char *column_name, const char *text)
{
    if (!text)
        return;
    const uint32_t at = find_column(self, column_name);
    const sql_type type = self->fields.fields[at].type;
    const size_t size = strlen(text);
    if (type_is_text(type.id))
        set_cell(self, at, (value){.as_string = string_copy(text, size, self->memory)});
    else
        set_cell(self, at,
                 read_value(type, slice_of(arena_strdup(self->memory, text)), self->memory));
}
