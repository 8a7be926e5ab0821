#include "sql/ddl/recreate.h"

#include <ctype.h>
#include <inttypes.h>

#include "sql/ddl/change.h"
#include "sql/plan/planner.h"

static const char *column_name(const relation *owner, uint32_t id)
{
    return owner->schema.fields[schema_find_id(&owner->schema, id)].name;
}

void recreate_columns(const relation *owner, column_list columns, buffer *out)
{
    for (uint32_t i = 0; i < columns.count; i++) {
        buffer_append_string(out, i ? ", " : "");
        sql_quote_name(column_name(owner, columns.ids[i]), out);
    }
}

void recreate_default(const field *source, buffer *out)
{
    if (source->default_now)
        buffer_append_string(out, "now()");
    else if (source->default_text)
        sql_quote_literal(slice_of(source->default_text), out);
}

static void write_key(const relation *table, const char *before, buffer *out)
{
    buffer_printf(out, "%sPRIMARY KEY (", before);
    recreate_columns(table, table->key, out);
    buffer_append_char(out, ')');
}

static void write_watermark(const relation *stream, buffer *out)
{
    const char *name = column_name(stream, stream->watermark_column);
    buffer_append_string(out, ",\n    WATERMARK FOR ");
    sql_quote_name(name, out);
    buffer_append_string(out, " AS ");
    sql_quote_name(name, out);
    if (stream->watermark_delay_us) {
        buffer_append_string(out, " - INTERVAL '");
        options_format_duration(stream->watermark_delay_us, out);
        buffer_append_char(out, '\'');
    }
}

void recreate_extent(const relation *window, buffer *out)
{
    const window_options *extent = &window->options.window;
    if (!extent->is_by_time) {
        buffer_printf(out, "ROWS %" PRId64 " SLIDE %" PRId64, extent->size, extent->slide);
        return;
    }
    buffer_append_string(out, "RANGE INTERVAL '");
    options_format_duration(extent->size, out);
    buffer_append_string(out, "' SLIDE INTERVAL '");
    options_format_duration(extent->slide, out);
    buffer_append_string(out, extent->time_column ? "' ON " : "'");
    if (extent->time_column)
        sql_quote_name(column_name(window, extent->time_column), out);
}

static void write_columns(const relation *definition, arena *scratch, buffer *out)
{
    for (uint32_t i = 0; i < relation_shown_columns(definition); i++) {
        const field *source = &definition->schema.fields[i];
        buffer_append_string(out, i ? ",\n    " : " (\n    ");
        sql_quote_name(source->name, out);
        buffer_printf(out, " %s%s%s", type_format(source->type, scratch),
                      source->not_null ? " NOT NULL" : "",
                      source->default_now || source->default_text ? " DEFAULT " : "");
        recreate_default(source, out);
    }
    if (definition->key.count && !relation_is_window(definition))
        write_key(definition, ",\n    ", out);
    if (definition->watermark_column)
        write_watermark(definition, out);
    buffer_append_string(out, "\n)");
}

/* The view as its query alone defines it, or NULL if the query needs the lists to be valid. The
 * inputs of a plain view are not enough to bind it, so it always lists its columns. */
static relation *define_bare(const relation *view)
{
    if (view->kind == RELATION_PLAIN_VIEW)
        return NULL;
    catalog *inputs = catalog_new();
    VECTOR_EACH (input, view->inputs)
        catalog_put(inputs, relation_retain(*input));
    relation *bare = relation_new();
    bare->name = view->name;
    bare->kind = view->kind;
    bare->query = view->query;
    bare->options = view->options;
    error ignored;
    if (!plan_define_view(bare, inputs, (identifier_list){0}, (identifier_list){0}, &ignored))
        relation_release(&bare);
    catalog_destroy(&inputs);
    return bare;
}

static bool same_names(const schema *a, const schema *b)
{
    for (uint32_t i = 0; a->count == b->count && i < a->count; i++)
        if (strcmp(a->fields[i].name, b->fields[i].name) != 0)
            return false;
    return a->count == b->count;
}

/* The names and the key, where the query does not imply them. */
static void write_view_lists(const relation *view, buffer *out)
{
    relation *bare = define_bare(view);
    if (!bare || !same_names(&bare->schema, &view->schema)) {
        for (uint32_t i = 0; i < view->schema.count; i++) {
            buffer_append_string(out, i ? ", " : " (");
            sql_quote_name(view->schema.fields[i].name, out);
        }
        buffer_append_char(out, ')');
    }
    if (view->key.count && (!bare || !column_list_equal(bare->key, view->key)))
        write_key(view, " ", out);
    relation_release(&bare);
}

/* A view keeps the text it was created with, which may no longer mean the same. */
static void write_caveats(const relation *view, const catalog *relations, buffer *out)
{
    VECTOR_EACH (input, view->inputs) {
        const relation *now = catalog_find_id(relations, (*input)->id);
        if (!now || now->timeline_of)
            continue;
        if (strcmp(now->name, (*input)->name) != 0)
            buffer_printf(out, "-- \"%s\" has since been renamed to \"%s\".\n", (*input)->name,
                          now->name);
        if (now->schema_version != (*input)->schema_version)
            buffer_printf(out, "-- The columns of \"%s\" have since been altered.\n", now->name);
    }
}

void recreate_outside_table(const outside_link *link, buffer *out)
{
    if (link->schema_name) {
        sql_quote_name(link->schema_name, out);
        buffer_append_char(out, '.');
    }
    if (link->table_name)
        sql_quote_name(link->table_name, out);
}

static void write_outside(const relation *definition, const catalog *relations, buffer *out)
{
    const outside_link *link = &definition->outside;
    buffer_append_string(out, definition->source_id ? " FROM SOURCE " : " FROM ");
    if (definition->source_id)
        sql_quote_name(catalog_find_id(relations, definition->source_id)->name, out);
    if (definition->kind == RELATION_SINK) {
        sql_quote_name(catalog_find_id(relations, definition->inputs.items[0]->id)->name, out);
        buffer_append_string(out, " INTO ");
    }
    if (relation_is_connector(definition)) {
        for (const char *letter = link->system; *letter; letter++)
            buffer_append_char(out, (char)toupper((unsigned char)*letter));
        buffer_append_char(out, ' ');
        sql_quote_literal(slice_of(link->address ? link->address : ""), out);
    }
    buffer_append_string(out, link->table_name ? " TABLE " : "");
    recreate_outside_table(link, out);
}

static void write_window(const relation *window, arena *scratch, buffer *out)
{
    buffer_append_string(out, "CREATE WINDOW ");
    sql_quote_name(window->name, out);
    write_columns(window, scratch, out);
    buffer_append_char(out, ' ');
    recreate_extent(window, out);
    buffer_append_string(out, " WITH (agent = ");
    sql_quote_literal(slice_of(window->partition), out);
    buffer_append_char(out, ')');
}

static void write_relation(const relation *definition, const catalog *relations, arena *scratch,
                           buffer *out)
{
    write_caveats(definition, relations, out);
    static const char *const words[] = {[RELATION_STREAM] = "STREAM",
                                        [RELATION_CTABLE] = "CTABLE",
                                        [RELATION_PLAIN_VIEW] = "VIEW",
                                        [RELATION_SOURCE] = "SOURCE",
                                        [RELATION_SINK] = "SINK"};
    buffer_printf(out, "CREATE %s ", words[definition->kind]);
    sql_quote_name(definition->name, out);
    if (definition->query)
        write_view_lists(definition, out);
    else if (definition->outside.system)
        write_outside(definition, relations, out);
    else
        write_columns(definition, scratch, out);
    if (relation_has_rhythm(definition)) {
        buffer_append_char(out, ' ');
        rhythm_format(&definition->options.rhythm, out);
    }
    if (definition->partition)
        options_format(definition, out);
    if (definition->query)
        buffer_printf(out, " AS\n%s", definition->query);
    else if (definition->since_now)
        buffer_append_string(out, " SINCE NOW");
}

void recreate_relation(const relation *definition, const catalog *relations, buffer *out)
{
    arena *scratch = arena_new();
    if (relation_is_routine(definition))
        buffer_append_string(out, definition->statement);
    else if (relation_is_window(definition))
        write_window(definition, scratch, out);
    else
        write_relation(definition, relations, scratch, out);
    buffer_append_char(out, ';');
    VECTOR_EACH (secondary, definition->indexes) {
        buffer_append_string(out, "\nCREATE INDEX ");
        sql_quote_name(secondary->name, out);
        buffer_append_string(out, " ON ");
        sql_quote_name(definition->name, out);
        buffer_append_string(out, " (");
        recreate_columns(definition, secondary->columns, out);
        buffer_append_string(out, ");");
    }
    arena_destroy(&scratch);
}
