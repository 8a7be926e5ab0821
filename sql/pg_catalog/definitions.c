#include "sql/pg_catalog/definitions.h"

#include "base/pg_types.h"
#include "sql/ddl/recreate.h"
#include "sql/parse/parser.h"

/* Frees the buffer. */
static const char *keep(buffer *text, arena *memory)
{
    const char *kept = arena_strdup(memory, buffer_string(text));
    buffer_free(text);
    return kept;
}

const char *definition_of_name(const char *name, arena *memory)
{
    buffer text = {0};
    sql_quote_name(name, &text);
    return keep(&text, memory);
}

const char *definition_of_class_name(const char *schema_name, const char *name, bool is_qualified,
                                     arena *memory)
{
    const char *quoted = definition_of_name(name, memory);
    return is_qualified ? arena_printf(memory, "%s.%s", schema_name, quoted) : quoted;
}

const char *definition_of_default(const field *source, arena *memory)
{
    const char *constant = source->default_text;
    if (source->default_now)
        return "now()";
    if (!constant)
        return NULL;
    if (source->type.id == TYPE_BOOLEAN)
        return constant[0] == 't' ? "true" : "false";
    if (pg_type_of(source->type.id)->category == 'N' && !constant[strspn(constant, "0123456789.")])
        return constant;
    buffer text = {0};
    sql_quote_literal(slice_of(constant), &text);
    buffer_printf(&text, "::%s", type_table[source->type.id].name);
    return keep(&text, memory);
}

static const char *with_columns(const char *start, const pg_class *index, arena *memory)
{
    buffer text = {0};
    buffer_printf(&text, "%s (", start);
    recreate_columns(index->relation, index->columns, &text);
    buffer_append_char(&text, ')');
    return keep(&text, memory);
}

const char *definition_of_index(const inventory *objects, const pg_class *index, bool is_pretty,
                                arena *memory)
{
    const pg_class *table = inventory_class(objects, class_table_oid(index));
    const bool is_qualified = !is_pretty || !inventory_is_visible(objects, table);
    const char *start = arena_printf(
        memory, "CREATE %sINDEX %s ON %s USING btree", index->is_primary ? "UNIQUE " : "",
        definition_of_name(index->name, memory),
        definition_of_class_name(class_schema_name(table), table->name, is_qualified, memory));
    return with_columns(start, index, memory);
}

const char *definition_of_primary_key(const pg_class *index, arena *memory)
{
    return with_columns("PRIMARY KEY", index, memory);
}

const char *definition_of_view(const pg_class *view, arena *memory)
{
    if (view->kind == CLASS_INDEX || !view->relation || !view->relation->query)
        return NULL;
    return arena_printf(memory, " %s;", view->relation->query);
}

const char *definition_of_parameter(type_id type)
{
    return type == ANY           ? "\"any\""
           : type == ANY_ARRAY   ? "anyarray"
           : type == ANY_ELEMENT ? "anyelement"
                                 : type_table[type].name;
}

const char *definition_of_arguments(const pg_proc *routine, arena *memory)
{
    const function *signature = routine->signature;
    buffer text = {0};
    for (uint32_t i = 0; signature && i < MAX_PARAMETERS && signature->parameters[i]; i++) {
        const type_id type = signature->parameters[i];
        const bool is_last = i + 1 == MAX_PARAMETERS || !signature->parameters[i + 1];
        buffer_printf(&text, "%s%s%s", i ? ", " : "",
                      is_last && signature->variadic ? "VARIADIC " : "",
                      definition_of_parameter(type));
    }
    return keep(&text, memory);
}

type_storage type_storage_of(type_id id)
{
    const pg_type *type = pg_type_of(id);
    const bool is_array = type_is_array(id) && !type_is_vector(id);
    const type_id member = is_array ? type_element(id) : id;
    const pg_type *element = pg_type_of(member);
    type_storage result = {
        .is_by_value = type->length > 0 && type->length <= 8, .alignment = 'c', .storage = 'p'};
    if (element->category == 'S')
        result.collation = member == TYPE_NAME ? OID_C_COLLATION : OID_DEFAULT_COLLATION;
    if (element->length == 8 || member == TYPE_INTERVAL)
        result.alignment = 'd';
    else if (type->length == 4 || type->length == -1)
        result.alignment = 'i';
    else if (type->length == 2)
        result.alignment = 's';
    if (id == TYPE_NUMERIC)
        result.storage = 'm';
    else if (type->length == -1 && !type_is_vector(id))
        result.storage = 'x';
    return result;
}

bool type_of_oid(int64_t oid, type_id *id)
{
    return pg_type_find((uint32_t)oid, id) && pg_type_of(*id)->oid == oid;
}
