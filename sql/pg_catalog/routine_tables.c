#include "sql/pg_catalog/routine_tables.h"

#include "base/array.h"
#include "base/pg_types.h"
#include "sql/procedure/library.h"

/* The bits of pg_trigger.tgtype. */
enum { FIRES_FOR_ROW = 1, FIRES_ON_INSERT = 4, FIRES_ON_DELETE = 8, FIRES_ON_UPDATE = 16 };

typedef value parameter_fact(const procedure_parameter *parameter);

static value type_fact(const procedure_parameter *parameter)
{
    return (value){.as_int = pg_type_of(parameter->type.id)->oid};
}

static value mode_fact(const procedure_parameter *parameter)
{
    return (value){.as_string = string_borrow(&(char){(char)parameter->mode}, 1)};
}

static value name_fact(const procedure_parameter *parameter)
{
    const char *name = parameter->name ? parameter->name : "";
    return (value){.as_string = string_borrow(name, strlen(name))};
}

static void row_facts(table_rows *rows, const char *column_name, const procedure_signature *heading,
                      parameter_fact *fact_of)
{
    const type_id array = rows->fields.fields[schema_find(&rows->fields, column_name)].type.id;
    buffer items = {0};
    VECTOR_EACH (each, heading->parameters) {
        const value fact = fact_of(each);
        array_append(&items, type_element(array), &fact);
    }
    array_end(&items, 1);
    row_value(rows, column_name,
              (value){.as_string = string_copy(items.data, items.size, rows->memory)});
    buffer_free(&items);
}

void row_procedure(table_rows *rows, const pg_proc *procedure)
{
    const procedure_signature *heading = &procedure->heading;
    buffer input_types = {0};
    int inputs = 0, defaults = 0;
    bool has_outputs = false, has_table = false, has_names = false;
    VECTOR_EACH (each, heading->parameters) {
        if (each->mode == MODE_IN || each->mode == MODE_INOUT)
            buffer_printf(&input_types, "%s%u", inputs++ ? " " : "",
                          pg_type_of(each->type.id)->oid);
        defaults += each->default_text != NULL;
        has_outputs |= each->mode != MODE_IN;
        has_table |= each->mode == MODE_TABLE;
        has_names |= each->name != NULL;
    }
    row_int(rows, "pronamespace", OID_PUBLIC);
    row_int(rows, "prolang", OID_PLPGSQL);
    row_char(rows, "prokind", 'p');
    row_flag(rows, "proisstrict", false);
    row_flag(rows, "proretset", has_table);
    row_char(rows, "provolatile", 'v');
    row_char(rows, "proparallel", 'u');
    row_int(rows, "pronargs", inputs);
    row_int(rows, "pronargdefaults", defaults);
    row_int(rows, "prorettype", has_outputs ? OID_RECORD : OID_VOID);
    row_text(rows, "proargtypes", buffer_string(&input_types));
    if (has_outputs) {
        row_facts(rows, "proallargtypes", heading, type_fact);
        row_facts(rows, "proargmodes", heading, mode_fact);
    }
    if (has_names)
        row_facts(rows, "proargnames", heading, name_fact);
    row_text(rows, "prosrc", heading->body);
    buffer_free(&input_types);
}

static void fill_trigger(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->relations->relations) {
        const pg_class *source = inventory_trigger_source(objects, *each);
        const ast_ddl *ddl = source ? routine_parse(*each, rows->memory, &(error){0}) : NULL;
        if (!ddl)
            continue;
        const unsigned events =
            source->relation->kind == RELATION_STREAM ? ON_INSERT : ddl->routine->events;
        row_begin(rows);
        row_int(rows, "oid", inventory_oid_of(*each));
        row_int(rows, "tgrelid", source->oid);
        row_text(rows, "tgname", (*each)->name);
        row_int(rows, "tgtype",
                (ddl->routine->unit == EACH_ROW ? FIRES_FOR_ROW : 0) |
                    (events & ON_INSERT ? FIRES_ON_INSERT : 0) |
                    (events & ON_DELETE ? FIRES_ON_DELETE : 0) |
                    (events & ON_UPDATE ? FIRES_ON_UPDATE : 0));
    }
}

static void begin_specific(table_rows *rows, const inventory *objects, const pg_proc *procedure)
{
    row_begin(rows);
    row_text(rows, "specific_catalog", objects->viewer.database);
    row_text(rows, "specific_name",
             arena_printf(rows->memory, "%s_%u", procedure->name, procedure->oid));
}

static void fill_routines(table_rows *rows, inventory *objects)
{
    const pg_proc_list procs = inventory_procs(objects);
    VECTOR_EACH (each, procs) {
        if (!each->procedure)
            continue;
        begin_specific(rows, objects, each);
        row_text(rows, "routine_catalog", objects->viewer.database);
        row_text(rows, "routine_name", each->name);
        row_text(rows, "routine_definition", each->heading.body);
    }
}

static void add_parameter(table_rows *rows, const inventory *objects, const pg_proc *procedure,
                          size_t at)
{
    const procedure_parameter *parameter = &procedure->heading.parameters.items[at];
    const pg_type *type = pg_type_of(parameter->type.id);
    begin_specific(rows, objects, procedure);
    row_int(rows, "ordinal_position", (int64_t)at + 1);
    row_text(rows, "parameter_mode", parameter_mode_name(parameter->mode));
    row_text(rows, "parameter_name", parameter->name);
    row_text(rows, "data_type",
             type->category == 'A' ? "ARRAY" : type_table[parameter->type.id].name);
    row_text(rows, "udt_catalog", objects->viewer.database);
    row_text(rows, "udt_name", type->name);
    row_text(rows, "dtd_identifier", arena_printf(rows->memory, "%zu", at + 1));
    row_text(rows, "parameter_default", parameter->default_text);
}

static void fill_parameters(table_rows *rows, inventory *objects)
{
    const pg_proc_list procs = inventory_procs(objects);
    VECTOR_EACH (each, procs)
        for (size_t at = 0; at < each->heading.parameters.count; at++)
            add_parameter(rows, objects, each, at);
}

const virtual_table trigger_tables[] = {
    {"pg_trigger", 2620, fill_trigger,
     "oid oid, tgrelid oid, tgparentid oid, tgname name, tgfoid oid, tgtype int2, "
     "tgenabled char=O, tgisinternal bool, tgconstrrelid oid, tgconstrindid oid, tgconstraint oid, "
     "tgdeferrable bool, tginitdeferred bool, tgnargs int2, tgattr int2vector, tgargs bytea, "
     "tgqual text?, tgoldtable name?, tgnewtable name?"},
    {0},
};

const virtual_table routine_views[] = {
    {"routines", 13377, fill_routines,
     "specific_catalog name, specific_schema name=public, specific_name name, "
     "routine_catalog name, routine_schema name=public, routine_name name, "
     "routine_type varchar=PROCEDURE, module_catalog name, module_schema name, module_name name, "
     "udt_catalog name, udt_schema name, udt_name name, data_type varchar, "
     "character_maximum_length int4, character_octet_length int4, character_set_catalog name, "
     "character_set_schema name, character_set_name name, collation_catalog name, "
     "collation_schema name, collation_name name, numeric_precision int4, "
     "numeric_precision_radix int4, numeric_scale int4, datetime_precision int4, "
     "interval_type varchar, interval_precision int4, type_udt_catalog name, "
     "type_udt_schema name, type_udt_name name, scope_catalog name, scope_schema name, "
     "scope_name name, maximum_cardinality int4, dtd_identifier name, "
     "routine_body varchar=EXTERNAL, routine_definition varchar, external_name varchar, "
     "external_language varchar=PLPGSQL, parameter_style varchar=GENERAL, "
     "is_deterministic varchar=NO, sql_data_access varchar=MODIFIES, is_null_call varchar, "
     "sql_path varchar, schema_level_routine varchar=YES, max_dynamic_result_sets int4=0, "
     "is_user_defined_cast varchar, is_implicitly_invocable varchar, "
     "security_type varchar=INVOKER, to_sql_specific_catalog name, to_sql_specific_schema name, "
     "to_sql_specific_name name, as_locator varchar=NO, created timestamptz, "
     "last_altered timestamptz, new_savepoint_level varchar, is_udt_dependent varchar=NO, "
     "result_cast_from_data_type varchar, result_cast_as_locator varchar, "
     "result_cast_char_max_length int4, result_cast_char_octet_length int4, "
     "result_cast_char_set_catalog name, result_cast_char_set_schema name, "
     "result_cast_char_set_name name, result_cast_collation_catalog name, "
     "result_cast_collation_schema name, result_cast_collation_name name, "
     "result_cast_numeric_precision int4, result_cast_numeric_precision_radix int4, "
     "result_cast_numeric_scale int4, result_cast_datetime_precision int4, "
     "result_cast_interval_type varchar, result_cast_interval_precision int4, "
     "result_cast_type_udt_catalog name, result_cast_type_udt_schema name, "
     "result_cast_type_udt_name name, result_cast_scope_catalog name, "
     "result_cast_scope_schema name, result_cast_scope_name name, "
     "result_cast_maximum_cardinality int4, result_cast_dtd_identifier name"},
    {"parameters", 13334, fill_parameters,
     "specific_catalog name, specific_schema name=public, specific_name name, "
     "ordinal_position int4, parameter_mode varchar, is_result varchar=NO, "
     "as_locator varchar=NO, parameter_name name, data_type varchar, "
     "character_maximum_length int4, character_octet_length int4, character_set_catalog name, "
     "character_set_schema name, character_set_name name, collation_catalog name, "
     "collation_schema name, collation_name name, numeric_precision int4, "
     "numeric_precision_radix int4, numeric_scale int4, datetime_precision int4, "
     "interval_type varchar, interval_precision int4, udt_catalog name, "
     "udt_schema name=pg_catalog, udt_name name, scope_catalog name, scope_schema name, "
     "scope_name name, maximum_cardinality int4, dtd_identifier name, parameter_default varchar"},
    {0},
};
