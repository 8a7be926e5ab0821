/* The catalogs of relations, their columns and their indexes, and the views that sum them up. */
#include "base/pg_types.h"
#include "sql/pg_catalog/definitions.h"
#include "sql/pg_catalog/virtual_table.h"

static uint32_t access_method(const pg_class *item)
{
    const relation *definition = item->relation;
    if (item->kind == CLASS_INDEX)
        return OID_INDEX_METHOD;
    if (!definition || item->kind == CLASS_PLAIN_VIEW)
        return 0;
    if (definition->kind == RELATION_STREAM)
        return OID_STREAM_METHOD;
    if (definition->source_id)
        return OID_MIRROR_METHOD;
    return definition->options.history ? OID_HISTORY_METHOD : OID_CTABLE_METHOD;
}

static void fill_class(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        const bool is_view = each->kind == CLASS_PLAIN_VIEW || each->kind == CLASS_KEPT_VIEW;
        const bool holds_rows = each->kind == CLASS_TABLE || each->kind == CLASS_KEPT_VIEW;
        const bool is_durable = !each->relation || each->relation->options.durable;
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "relname", each->name);
        row_int(rows, "relnamespace", each->schema_oid);
        row_int(rows, "relam", access_method(each));
        row_flag(rows, "relhasindex", class_has_indexes(each));
        row_char(rows, "relpersistence", is_durable ? 'p' : 'u');
        row_char(rows, "relkind", (char)each->kind);
        row_int(rows, "relnatts", class_fields(each, rows->memory).count);
        row_flag(rows, "relhasrules", is_view);
        row_flag(rows, "relhastriggers", each->has_triggers);
        row_char(rows, "relreplident", holds_rows ? 'd' : 'n');
    }
}

static void add_attribute(table_rows *rows, const pg_class *owner, const field *source, int number)
{
    const pg_type *type = pg_type_of(source->type.id);
    const type_storage storage = type_storage_of(source->type.id);
    row_begin(rows);
    row_int(rows, "attrelid", owner->oid);
    row_text(rows, "attname", source->name);
    row_int(rows, "atttypid", type->oid);
    row_int(rows, "attlen", type->length);
    row_int(rows, "attnum", number);
    row_int(rows, "attndims", type->category == 'A');
    row_int(rows, "atttypmod", pg_type_modifier(source->type));
    row_flag(rows, "attbyval", storage.is_by_value);
    row_char(rows, "attalign", storage.alignment);
    row_char(rows, "attstorage", storage.storage);
    row_flag(rows, "attnotnull", source->not_null);
    row_flag(rows, "atthasdef", source->default_now || source->default_text);
    row_int(rows, "attcollation", storage.collation);
}

static void fill_attribute(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        const schema fields = class_fields(each, rows->memory);
        for (uint32_t i = 0; i < fields.count; i++)
            add_attribute(rows, each, &fields.fields[i], class_attribute_number(each, i));
    }
}

static void fill_attrdef(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (!each->relation || each->kind == CLASS_INDEX)
            continue;
        const schema *fields = &each->relation->schema;
        for (uint32_t i = 0; i < fields->count; i++) {
            const char *expression = definition_of_default(&fields->fields[i], rows->memory);
            if (!expression)
                continue;
            row_begin(rows);
            row_int(rows, "oid", (uint32_t)(each->relation->id * MAX_COLUMNS + i));
            row_int(rows, "adrelid", each->oid);
            row_int(rows, "adnum", class_attribute_number(each, i));
            row_text(rows, "adbin", expression);
        }
    }
}

static int collation_of(const pg_class *index, uint32_t position)
{
    const schema *all = &index->relation->schema;
    const field *indexed = &all->fields[schema_find_id(all, index->columns.ids[position])];
    return (int)type_storage_of(indexed->type.id).collation;
}

/* Sets a vector or an array to a number for each column of an index, or to zeros. */
static void row_numbers(table_rows *rows, const char *column_name, const pg_class *index,
                        int (*number_of)(const pg_class *, uint32_t), bool is_array)
{
    buffer text = {0};
    buffer_append_string(&text, is_array ? "{" : "");
    for (uint32_t i = 0; i < index->columns.count; i++) {
        if (i > 0)
            buffer_append_char(&text, is_array ? ',' : ' ');
        buffer_printf(&text, "%d", number_of ? number_of(index, i) : 0);
    }
    buffer_append_string(&text, is_array ? "}" : "");
    row_text(rows, column_name, buffer_string(&text));
    buffer_free(&text);
}

static void fill_index(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (each->kind != CLASS_INDEX)
            continue;
        row_begin(rows);
        row_int(rows, "indexrelid", each->oid);
        row_int(rows, "indrelid", class_table_oid(each));
        row_int(rows, "indnatts", each->columns.count);
        row_int(rows, "indnkeyatts", each->columns.count);
        row_flag(rows, "indisunique", each->is_primary);
        row_flag(rows, "indisprimary", each->is_primary);
        row_numbers(rows, "indkey", each, class_indexed_number, false);
        row_numbers(rows, "indcollation", each, collation_of, false);
        row_numbers(rows, "indclass", each, NULL, false);
        row_numbers(rows, "indoption", each, NULL, false);
    }
}

static void fill_constraint(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (!each->is_primary)
            continue;
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "conname", each->name);
        row_int(rows, "connamespace", each->schema_oid);
        row_int(rows, "conrelid", class_table_oid(each));
        row_int(rows, "conindid", each->oid);
        row_numbers(rows, "conkey", each, class_indexed_number, true);
    }
}

const virtual_table relation_tables[] = {
    {"pg_class", 1259, fill_class,
     "oid oid, relname name, relnamespace oid, reltype oid, reloftype oid, relowner oid=10, "
     "relam oid, relfilenode oid, reltablespace oid, relpages int4, reltuples float4=-1, "
     "relallvisible int4, reltoastrelid oid, relhasindex bool, relisshared bool, "
     "relpersistence char, relkind char, relnatts int2, relchecks int2, relhasrules bool, "
     "relhastriggers bool, relhassubclass bool, relrowsecurity bool, relforcerowsecurity bool, "
     "relispopulated bool=t, relreplident char, relispartition bool, relrewrite oid, "
     "relfrozenxid oid, relminmxid oid, relacl _text?, reloptions _text?, relpartbound text?"},
    {"pg_attribute", 1249, fill_attribute,
     "attrelid oid, attname name, atttypid oid, attstattarget int4=-1, attlen int2, attnum int2, "
     "attndims int4, attcacheoff int4=-1, atttypmod int4, attbyval bool, attalign char, "
     "attstorage char, attcompression char, attnotnull bool, atthasdef bool, atthasmissing bool, "
     "attidentity char, attgenerated char, attisdropped bool, attislocal bool=t, attinhcount int4, "
     "attcollation oid, attacl _text?, attoptions _text?, attfdwoptions _text?, "
     "attmissingval _text?"},
    {"pg_attrdef", 2604, fill_attrdef, "oid oid, adrelid oid, adnum int2, adbin text"},
    {"pg_index", 2610, fill_index,
     "indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indisunique bool, "
     "indnullsnotdistinct bool, indisprimary bool, indisexclusion bool, indimmediate bool=t, "
     "indisclustered bool, indisvalid bool=t, indcheckxmin bool, indisready bool=t, "
     "indislive bool=t, indisreplident bool, indkey int2vector, indcollation oidvector, "
     "indclass oidvector, indoption int2vector, indexprs text?, indpred text?"},
    {"pg_constraint", 2606, fill_constraint,
     "oid oid, conname name, connamespace oid, contype char=p, condeferrable bool, "
     "condeferred bool, convalidated bool=t, conrelid oid, contypid oid, conindid oid, "
     "conparentid oid, confrelid oid, confupdtype char= , confdeltype char= , "
     "confmatchtype char= , conislocal bool=t, coninhcount int4, connoinherit bool=t, "
     "conkey _int2?, confkey _int2?, conpfeqop _oid?, conppeqop _oid?, conffeqop _oid?, "
     "confdelsetcols _int2?, conexclop _oid?, conbin text?"},
    {0},
};

/* Begins a row if the class is of that kind. These views all start with a schema and a name. */
static bool begin_named(table_rows *rows, const pg_class *item, class_kind kind)
{
    if (item->kind != kind)
        return false;
    row_begin(rows);
    row_text(rows, "schemaname", class_schema_name(item));
    row_text(rows, rows->fields.fields[1].name, item->name);
    return true;
}

static void fill_tables(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (!begin_named(rows, each, CLASS_TABLE))
            continue;
        row_text(rows, "tableowner", objects->viewer.user);
        row_flag(rows, "hasindexes", class_has_indexes(each));
        row_flag(rows, "hastriggers", each->has_triggers);
    }
}

static void fill_views(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (!begin_named(rows, each, CLASS_PLAIN_VIEW))
            continue;
        row_text(rows, "viewowner", objects->viewer.user);
        row_text(rows, "definition", definition_of_view(each, rows->memory));
    }
}

static void fill_matviews(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (!begin_named(rows, each, CLASS_KEPT_VIEW))
            continue;
        row_text(rows, "matviewowner", objects->viewer.user);
        row_flag(rows, "hasindexes", class_has_indexes(each));
        row_text(rows, "definition", definition_of_view(each, rows->memory));
    }
}

static void fill_indexes(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (each->kind != CLASS_INDEX)
            continue;
        row_begin(rows);
        row_text(rows, "schemaname", class_schema_name(each));
        row_text(rows, "tablename", inventory_class(objects, class_table_oid(each))->name);
        row_text(rows, "indexname", each->name);
        row_text(rows, "indexdef", definition_of_index(objects, each, false, rows->memory));
    }
}

const virtual_table relation_views[] = {
    {"pg_views", 12028, fill_views,
     "schemaname name, viewname name, viewowner name, definition text"},
    {"pg_tables", 12033, fill_tables,
     "schemaname name, tablename name, tableowner name, tablespace name, hasindexes bool, "
     "hasrules bool=f, hastriggers bool, rowsecurity bool=f"},
    {"pg_matviews", 12038, fill_matviews,
     "schemaname name, matviewname name, matviewowner name, tablespace name, hasindexes bool, "
     "ispopulated bool=t, definition text"},
    {"pg_indexes", 12043, fill_indexes,
     "schemaname name, tablename name, indexname name, tablespace name, indexdef text"},
    {0},
};
