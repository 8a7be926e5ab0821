/* The standard's views. Unlike PostgreSQL's, they list the views that keep their rows too, since
 * those are what a program that pulls from Weir mostly reads. */
#include "base/pg_types.h"
#include "sql/pg_catalog/definitions.h"
#include "sql/pg_catalog/virtual_table.h"

#define MAX_CHARACTER_BYTES 4
#define UNLIMITED_TEXT_BYTES (1 << 30)
#define SECOND_DIGITS 6

static const char *yes_or_no(bool answer)
{
    return answer ? "YES" : "NO";
}

static void row_table(table_rows *rows, const inventory *objects, const pg_class *item)
{
    row_text(rows, "table_catalog", objects->viewer.database);
    row_text(rows, "table_schema", class_schema_name(item));
    row_text(rows, "table_name", inventory_class(objects, class_table_oid(item))->name);
}

static void fill_schemata(table_rows *rows, inventory *objects)
{
    for (const named_oid *each = pg_schemas; each->name; each++) {
        row_begin(rows);
        row_text(rows, "catalog_name", objects->viewer.database);
        row_text(rows, "schema_name", each->name);
        row_text(rows, "schema_owner", objects->viewer.user);
    }
}

static void fill_tables(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (each->kind == CLASS_INDEX)
            continue;
        row_begin(rows);
        row_table(rows, objects, each);
        row_text(rows, "table_type", each->kind == CLASS_TABLE ? "BASE TABLE" : "VIEW");
        row_text(rows, "is_insertable_into", yes_or_no(class_takes_inserts(each)));
    }
}

static void fill_views(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (each->kind != CLASS_PLAIN_VIEW && each->kind != CLASS_KEPT_VIEW)
            continue;
        row_begin(rows);
        row_table(rows, objects, each);
        row_text(rows, "view_definition", definition_of_view(each, rows->memory));
    }
}

static void row_precision(table_rows *rows, sql_type type)
{
    static const int binary_digits[TYPE_COUNT] = {[TYPE_SMALLINT] = 16,
                                                  [TYPE_INTEGER] = 32,
                                                  [TYPE_BIGINT] = 64,
                                                  [TYPE_REAL] = 24,
                                                  [TYPE_DOUBLE] = 53};
    const char category = pg_type_of(type.id)->category;
    if (type.id == TYPE_VARCHAR && type.precision) {
        row_int(rows, "character_maximum_length", type.precision);
        row_int(rows, "character_octet_length", (int64_t)type.precision * MAX_CHARACTER_BYTES);
    } else if (type.id == TYPE_VARCHAR || type.id == TYPE_TEXT) {
        row_int(rows, "character_octet_length", UNLIMITED_TEXT_BYTES);
    } else if (binary_digits[type.id]) {
        row_int(rows, "numeric_precision", binary_digits[type.id]);
        row_int(rows, "numeric_precision_radix", 2);
        if (type_layout(type.id) == LAYOUT_INT)
            row_int(rows, "numeric_scale", 0);
    } else if (type.id == TYPE_NUMERIC) {
        row_int(rows, "numeric_precision_radix", 10);
        if (type.precision) {
            row_int(rows, "numeric_scale", type.scale);
            row_int(rows, "numeric_precision", type.precision);
        }
    } else if (category == 'D' || category == 'T') {
        row_int(rows, "datetime_precision", type.id == TYPE_DATE ? 0 : SECOND_DIGITS);
    }
}

static void add_column(table_rows *rows, const inventory *objects, const pg_class *owner,
                       const field *source, int number)
{
    const pg_type *type = pg_type_of(source->type.id);
    row_begin(rows);
    row_table(rows, objects, owner);
    row_text(rows, "column_name", source->name);
    row_int(rows, "ordinal_position", number);
    row_text(rows, "column_default", definition_of_default(source, rows->memory));
    row_text(rows, "is_nullable", yes_or_no(!source->not_null));
    row_text(rows, "data_type", type->category == 'A' ? "ARRAY" : type_table[source->type.id].name);
    row_precision(rows, source->type);
    row_text(rows, "udt_catalog", objects->viewer.database);
    row_text(rows, "udt_name", type->name);
    row_text(rows, "dtd_identifier", arena_printf(rows->memory, "%d", number));
    row_text(rows, "is_updatable", yes_or_no(class_takes_updates(owner)));
}

static void fill_columns(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes) {
        if (each->kind == CLASS_INDEX)
            continue;
        const schema fields = class_fields(each, rows->memory);
        for (uint32_t i = 0; i < fields.count; i++)
            add_column(rows, objects, each, &fields.fields[i], class_attribute_number(each, i));
    }
}

static void begin_constraint(table_rows *rows, const inventory *objects, const pg_class *key)
{
    row_begin(rows);
    row_text(rows, "constraint_catalog", objects->viewer.database);
    row_text(rows, "constraint_schema", class_schema_name(key));
    row_text(rows, "constraint_name", key->name);
    row_table(rows, objects, key);
}

static void fill_table_constraints(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->classes)
        if (each->is_primary)
            begin_constraint(rows, objects, each);
}

static void fill_key_columns(table_rows *rows, inventory *objects)
{
    const bool has_positions = schema_find(&rows->fields, "ordinal_position") >= 0;
    VECTOR_EACH (each, objects->classes) {
        if (!each->is_primary)
            continue;
        const schema keys = class_fields(each, rows->memory);
        for (uint32_t i = 0; i < keys.count; i++) {
            begin_constraint(rows, objects, each);
            row_text(rows, "column_name", keys.fields[i].name);
            if (has_positions)
                row_int(rows, "ordinal_position", i + 1);
        }
    }
}

static void fill_character_sets(table_rows *rows, inventory *objects)
{
    row_begin(rows);
    row_text(rows, "default_collate_catalog", objects->viewer.database);
}

#define OF_TABLE "table_catalog name, table_schema name, table_name name"
#define OF_CONSTRAINT "constraint_catalog name, constraint_schema name, constraint_name name"

const virtual_table information_schema_tables[] = {
    {"schemata", 13382, fill_schemata,
     "catalog_name name, schema_name name, schema_owner name, default_character_set_catalog name, "
     "default_character_set_schema name, default_character_set_name name, sql_path varchar"},
    {"tables", 13425, fill_tables,
     OF_TABLE
     ", table_type varchar, self_referencing_column_name name, "
     "reference_generation varchar, user_defined_type_catalog name, user_defined_type_schema name, "
     "user_defined_type_name name, is_insertable_into varchar, is_typed varchar=NO, "
     "commit_action varchar"},
    {"views", 13483, fill_views,
     OF_TABLE ", view_definition varchar, check_option varchar=NONE, is_updatable varchar=NO, "
              "is_insertable_into varchar=NO, is_trigger_updatable varchar=NO, "
              "is_trigger_deletable varchar=NO, is_trigger_insertable_into varchar=NO"},
    {"columns", 13295, fill_columns,
     OF_TABLE
     ", column_name name, ordinal_position int4, column_default varchar, "
     "is_nullable varchar, data_type varchar, character_maximum_length int4, "
     "character_octet_length int4, numeric_precision int4, numeric_precision_radix int4, "
     "numeric_scale int4, datetime_precision int4, interval_type varchar, interval_precision int4, "
     "character_set_catalog name, character_set_schema name, character_set_name name, "
     "collation_catalog name, collation_schema name, collation_name name, domain_catalog name, "
     "domain_schema name, domain_name name, udt_catalog name, udt_schema name=pg_catalog, "
     "udt_name name, scope_catalog name, scope_schema name, scope_name name, "
     "maximum_cardinality int4, dtd_identifier name, is_self_referencing varchar=NO, "
     "is_identity varchar=NO, identity_generation varchar, identity_start varchar, "
     "identity_increment varchar, identity_maximum varchar, identity_minimum varchar, "
     "identity_cycle varchar=NO, is_generated varchar=NEVER, generation_expression varchar, "
     "is_updatable varchar"},
    {"table_constraints", 13411, fill_table_constraints,
     OF_CONSTRAINT ", " OF_TABLE ", constraint_type varchar=PRIMARY KEY, is_deferrable varchar=NO, "
                   "initially_deferred varchar=NO, enforced varchar=YES, nulls_distinct varchar"},
    {"key_column_usage", 13329, fill_key_columns,
     OF_CONSTRAINT ", " OF_TABLE ", column_name name, ordinal_position int4, "
                   "position_in_unique_constraint int4"},
    {"constraint_column_usage", 13300, fill_key_columns,
     OF_TABLE ", column_name name, " OF_CONSTRAINT},
    {"character_sets", 13250, fill_character_sets,
     "character_set_catalog name, character_set_schema name, character_set_name name=UTF8, "
     "character_repertoire name=UCS, form_of_use name=UTF8, default_collate_catalog name, "
     "default_collate_schema name=pg_catalog, default_collate_name name=C"},
    {"referential_constraints", 13339, NULL,
     OF_CONSTRAINT
     ", unique_constraint_catalog name, unique_constraint_schema name, "
     "unique_constraint_name name, match_option varchar, update_rule varchar, delete_rule varchar"},
    {"check_constraints", 13260, NULL, OF_CONSTRAINT ", check_clause varchar"},
    {"sequences", 13386, NULL,
     "sequence_catalog name, sequence_schema name, sequence_name name, data_type varchar, "
     "numeric_precision int4, numeric_precision_radix int4, numeric_scale int4, "
     "start_value varchar, minimum_value varchar, maximum_value varchar, increment varchar, "
     "cycle_option varchar"},
    {0},
};
