#include "sql/pg_catalog/functions.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/pg_types.h"
#include "base/rights.h"
#include "base/scan.h"
#include "sql/pg_catalog/definitions.h"
#include "sql/pg_catalog/references.h"

#define ENCODING_UTF8 6
#define KILOBYTE 1024

static inventory *objects_of(const call *self)
{
    return (inventory *)self->node->prepared;
}

static const pg_class *arg_class(const call *self, uint32_t index, uint32_t row)
{
    return inventory_class(objects_of(self), arg_int(self, index, row));
}

static bool put_text(call *self, uint32_t row, const char *text)
{
    if (!text)
        return put_null(self, row);
    buffer_append_string(call_scratch(self), text);
    return put_scratch(self, row);
}

ROW_KERNEL(find_reference)
{
    int64_t oid;
    return reference_parse(objects_of(self), self->out.type, arg_text(self, 0, row), self->memory,
                           &oid, self->err)
               ? put_int(self, row, oid)
               : put_null(self, row);
}

ROW_KERNEL(format_type)
{
    type_id id;
    if (arg_is_null(self, 0, row))
        return put_null(self, row);
    if (named_oid_name(pg_pseudo_types, arg_int(self, 0, row)))
        return put_text(self, row, named_oid_name(pg_pseudo_types, arg_int(self, 0, row)));
    if (!type_of_oid(arg_int(self, 0, row), &id))
        return put_text(self, row, arg_int(self, 0, row) ? "???" : "-");
    const int32_t modifier = arg_is_null(self, 1, row) ? -1 : (int32_t)arg_int(self, 1, row);
    return put_text(self, row, type_format(pg_type_modified(id, modifier), self->memory));
}

ROW_KERNEL(type_of)
{
    return put_int(self, row, pg_type_of(self->node->args[0]->type.id)->oid);
}

/* The catalogs hold expressions as text. */
ROW_KERNEL(get_expr)
{
    const value text = arg_value(self, 0, row);
    return put_value(self, row, &text);
}

ROW_KERNEL(get_indexdef)
{
    const pg_class *index = arg_class(self, 0, row);
    if (!index || index->kind != CLASS_INDEX)
        return put_null(self, row);
    const int64_t number = has_arg(self, 1) ? arg_int(self, 1, row) : 0;
    const bool is_pretty = has_arg(self, 2) && arg_bool(self, 2, row);
    if (number == 0)
        return put_text(self, row,
                        definition_of_index(objects_of(self), index, is_pretty, self->memory));
    const schema keys = class_fields(index, self->memory);
    if (number < 0 || number > keys.count)
        return put_text(self, row, "");
    return put_text(self, row, definition_of_name(keys.fields[number - 1].name, self->memory));
}

ROW_KERNEL(get_constraintdef)
{
    const pg_class *key = arg_class(self, 0, row);
    return put_text(self, row,
                    key && key->is_primary ? definition_of_primary_key(key, self->memory) : NULL);
}

ROW_KERNEL(get_viewdef)
{
    const pg_class *view = arg_class(self, 0, row);
    return put_text(self, row, view ? definition_of_view(view, self->memory) : NULL);
}

/* The variant says whether with defaults. */
ROW_KERNEL(get_function_arguments)
{
    const pg_proc *found = inventory_proc(objects_of(self), arg_int(self, 0, row));
    if (found && found->procedure)
        return put_text(self, row,
                        signature_format_parameters(&found->heading, self->variant, self->memory));
    return put_text(self, row, found ? definition_of_arguments(found, self->memory) : NULL);
}

ROW_KERNEL(get_function_result)
{
    const pg_proc *found = inventory_proc(objects_of(self), arg_int(self, 0, row));
    if (found && found->procedure)
        return put_text(self, row, signature_format_table(&found->heading, self->memory));
    return put_text(self, row,
                    found && found->signature ? definition_of_parameter(found->signature->result)
                                              : NULL);
}

/* In a form that psql's \ef can send back. */
ROW_KERNEL(get_functiondef)
{
    const pg_proc *found = inventory_proc(objects_of(self), arg_int(self, 0, row));
    if (!found || !found->procedure)
        return put_null(self, row);
    buffer_printf(call_scratch(self), "CREATE OR REPLACE %s\n",
                  found->procedure->statement + strlen("CREATE "));
    return put_scratch(self, row);
}

ROW_KERNEL(get_triggerdef)
{
    const relation *found = inventory_trigger(objects_of(self), arg_int(self, 0, row));
    return put_text(self, row, found ? found->statement : NULL);
}

ROW_KERNEL(get_userbyid)
{
    const int64_t oid = arg_int(self, 0, row);
    return put_text(self, row,
                    oid == OID_OWNER
                        ? objects_of(self)->viewer.user
                        : arena_printf(self->memory, "unknown (OID=%" PRId64 ")", oid));
}

ROW_KERNEL(table_is_visible)
{
    const pg_class *found = arg_class(self, 0, row);
    return found ? put_bool(self, row, inventory_is_visible(objects_of(self), found))
                 : put_null(self, row);
}

ROW_KERNEL(current_schema)
{
    return put_text(self, row, "public");
}

ROW_KERNEL(current_schemas)
{
    static const char *const path[] = {"pg_catalog", "public"};
    buffer *names = call_scratch(self);
    for (size_t i = !arg_bool(self, 0, row); i < COUNT_OF(path); i++)
        array_append(names, TYPE_NAME,
                     &(value){.as_string = string_borrow(path[i], strlen(path[i]))});
    array_end(names, 1);
    return put_scratch(self, row);
}

/* It goes by the user's rights, and by what the relation takes. */
static bool check_privilege(const pg_class *subject, unsigned rights, slice asked, bool *is_held,
                            error *err)
{
    static const char *const changes[] = {"update", "delete", "truncate", "references", "trigger"};
    static const char option[] = " with grant option";
    const size_t option_bytes = strlen(option);
    if (asked.size > option_bytes &&
        slice_is_word((slice){asked.data + asked.size - option_bytes, option_bytes}, option))
        asked.size -= option_bytes;
    if (slice_is_word(asked, "select") || slice_is_word(asked, "insert")) {
        *is_held |= slice_is_word(asked, "select")
                        ? rights & RIGHT_READ
                        : rights & RIGHT_WRITE && class_takes_inserts(subject);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        if (slice_is_word(asked, changes[i])) {
            *is_held |= rights & RIGHT_WRITE && class_takes_updates(subject);
            return true;
        }
    }
    return error_quoting(err, SQLSTATE_BAD_PARAMETER, "unrecognized privilege type: ", asked, "");
}

static bool is_not_comma(char c)
{
    return c != ',';
}

/* Of the user whom the first argument names, or else of the one who asks. */
static unsigned rights_asked_about(const call *self, bool names_user, uint32_t row,
                                   const pg_class *subject)
{
    const inventory *objects = objects_of(self);
    const catalog *known = objects->relations;
    uint64_t user_id = objects->viewer.user_id;
    if (!subject->relation)
        return RIGHT_READ;
    if (names_user && type_layout(self->node->args[0]->type.id) == LAYOUT_STRING)
        VECTOR_EACH (each, known->users.entries)
            if (slice_is(arg_text(self, 0, row), each->name))
                user_id = each->id;
    return rights_held(known, user_id, subject->relation);
}

/* Whether it has any in a list. The user's name may come first.
 * The variant is how many arguments follow the relation. */
ROW_KERNEL(has_table_privilege)
{
    const uint32_t last = self->node->arg_count - 1;
    const pg_class *found = arg_class(self, last - (uint32_t)self->variant, row);
    if (!found)
        return put_null(self, row);
    scanner list = scan_start(arg_text(self, last, row));
    const unsigned rights = rights_asked_about(self, last > (uint32_t)self->variant, row, found);
    bool is_held = false;
    do
        if (!check_privilege(found, rights, slice_trim(scan_while(&list, is_not_comma)), &is_held,
                             self->err))
            return false;
    while (scan_take(&list, ','));
    return put_bool(self, row, is_held);
}

ROW_KERNEL(encoding_to_char)
{
    const bool is_ours = !has_arg(self, 0) || arg_int(self, 0, row) == ENCODING_UTF8;
    return put_text(self, row, is_ours ? "UTF8" : "");
}

ROW_KERNEL(char_to_encoding)
{
    return put_int(self, row, slice_is(arg_text(self, 0, row), "UTF8") ? ENCODING_UTF8 : -1);
}

/* Each unit serves until the rounded number reaches ten of the next. */
ROW_KERNEL(size_pretty)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB"};
    const int64_t bytes = arg_int(self, 0, row);
    const int128 size = bytes < 0 ? -(int128)bytes : bytes;
    int128 unit_bytes = 1;
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && (size + unit_bytes / 2) / unit_bytes / KILOBYTE >= 10;
         unit++)
        unit_bytes *= KILOBYTE;
    buffer_printf(call_scratch(self), "%s%" PRId64 " %s", bytes < 0 ? "-" : "",
                  (int64_t)((size + unit_bytes / 2) / unit_bytes), units[unit]);
    return put_scratch(self, row);
}

/* False or true, by the variant. */
ROW_KERNEL(always)
{
    return put_bool(self, row, self->variant);
}

/* Zero, or the empty string, which is how void is written. */
ROW_KERNEL(nothing)
{
    return put_value(self, row, &(value){.as_decimal = {0}});
}

/* For what Weir has none of, such as comments and rules. */
ROW_KERNEL(absent)
{
    return put_null(self, row);
}

#define OID TYPE_OID
#define NAME TYPE_NAME
#define REGCLASS TYPE_REGCLASS

/* Rows of one name differ in how many arguments they take. */
static const function catalog_functions[] = {
    {"to_regclass", REGCLASS, {TEXT}, .run = find_reference},
    {"to_regtype", TYPE_REGTYPE, {TEXT}, .run = find_reference},
    {"to_regnamespace", TYPE_REGNAMESPACE, {TEXT}, .run = find_reference},
    {"to_regproc", TYPE_REGPROC, {TEXT}, .run = find_reference},
    {"to_regrole", TYPE_REGROLE, {TEXT}, .run = find_reference},

    {"format_type", TEXT, {OID, INT4}, .run = format_type, .sees_nulls = true},
    {"pg_typeof", TYPE_REGTYPE, {ANY}, .run = type_of, .sees_nulls = true},
    {"pg_get_expr", TEXT, {TEXT, OID, BOOL}, .run = get_expr, .optional = 1},
    {"pg_get_indexdef", TEXT, {OID, INT4, BOOL}, .run = get_indexdef, .optional = 2},
    {"pg_get_constraintdef", TEXT, {OID, BOOL}, .run = get_constraintdef, .optional = 1},
    {"pg_get_viewdef", TEXT, {REGCLASS, ANY}, .run = get_viewdef, .optional = 1},
    {"pg_get_function_arguments", TEXT, {OID}, .run = get_function_arguments, .variant = true},
    {"pg_get_function_identity_arguments", TEXT, {OID}, .run = get_function_arguments},
    {"pg_get_function_result", TEXT, {OID}, .run = get_function_result},
    {"pg_get_functiondef", TEXT, {OID}, .run = get_functiondef},
    {"pg_get_triggerdef", TEXT, {OID, BOOL}, .run = get_triggerdef, .optional = 1},
    {"pg_get_userbyid", NAME, {OID}, .run = get_userbyid},
    {"pg_encoding_to_char", NAME, {INT4}, .run = encoding_to_char},
    {"pg_char_to_encoding", INT4, {NAME}, .run = char_to_encoding},
    {"getdatabaseencoding", NAME, {0}, .run = encoding_to_char},
    {"pg_client_encoding", NAME, {0}, .run = encoding_to_char},
    {"pg_size_pretty", TEXT, {INT8}, .run = size_pretty},

    {"current_schema", NAME, {0}, .run = current_schema},
    {"current_schemas", TYPE_NAME_ARRAY, {BOOL}, .run = current_schemas},
    {"pg_table_is_visible", BOOL, {OID}, .run = table_is_visible},
    {"pg_type_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_function_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_operator_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_conversion_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_statistics_obj_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_opclass_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_opfamily_is_visible", BOOL, {OID}, .run = always, .variant = true},
    {"pg_collation_is_visible", BOOL, {OID}, .run = always, .variant = true},

    {"has_table_privilege", BOOL, {REGCLASS, TEXT}, .run = has_table_privilege, .variant = 1},
    {"has_table_privilege", BOOL, {ANY, REGCLASS, TEXT}, .run = has_table_privilege, .variant = 1},
    {"has_any_column_privilege", BOOL, {REGCLASS, TEXT}, .run = has_table_privilege, .variant = 1},
    {"has_any_column_privilege",
     BOOL,
     {ANY, REGCLASS, TEXT},
     .run = has_table_privilege,
     .variant = 1},
    {"has_column_privilege", BOOL, {REGCLASS, ANY, TEXT}, .run = has_table_privilege, .variant = 2},
    {"has_column_privilege",
     BOOL,
     {ANY, REGCLASS, ANY, TEXT},
     .run = has_table_privilege,
     .variant = 2},
    {"has_schema_privilege", BOOL, {ANY, ANY, ANY}, .run = always, .variant = true, .optional = 1},
    {"has_database_privilege",
     BOOL,
     {ANY, ANY, ANY},
     .run = always,
     .variant = true,
     .optional = 1},
    {"has_function_privilege",
     BOOL,
     {ANY, ANY, ANY},
     .run = always,
     .variant = true,
     .optional = 1},
    {"has_type_privilege", BOOL, {ANY, ANY, ANY}, .run = always, .variant = true, .optional = 1},
    {"pg_has_role", BOOL, {ANY, ANY, ANY}, .run = always, .variant = true, .optional = 1},

    {"pg_is_in_recovery", BOOL, {0}, .run = always},
    {"pg_is_other_temp_schema", BOOL, {OID}, .run = always},
    {"pg_relation_is_publishable", BOOL, {REGCLASS}, .run = always},
    {"pg_my_temp_schema", OID, {0}, .run = nothing},
    {"pg_advisory_unlock_all", TEXT, {0}, .run = nothing},

    {"obj_description", TEXT, {OID, NAME}, .run = absent, .optional = 1},
    {"shobj_description", TEXT, {OID, NAME}, .run = absent},
    {"col_description", TEXT, {OID, INT4}, .run = absent},
    {"pg_get_function_sqlbody", TEXT, {OID}, .run = absent},
    {"pg_partition_ancestors", REGCLASS, {OID}, .run = absent},
    {"pg_get_partkeydef", TEXT, {OID}, .run = absent},
    {"pg_get_ruledef", TEXT, {OID, BOOL}, .run = absent, .optional = 1},
    {"pg_get_serial_sequence", TEXT, {TEXT, TEXT}, .run = absent},
    {"pg_get_statisticsobjdef_columns", TEXT, {OID}, .run = absent},
    {"pg_tablespace_location", TEXT, {OID}, .run = absent},
    /* Only its owner knows a relation's size, and says so in weir.shards. */
    {"pg_relation_size", INT8, {REGCLASS, TEXT}, .run = absent, .optional = 1},
    {"pg_table_size", INT8, {REGCLASS}, .run = absent},
    {"pg_indexes_size", INT8, {REGCLASS}, .run = absent},
    {"pg_total_relation_size", INT8, {REGCLASS}, .run = absent},
    {"pg_database_size", INT8, {ANY}, .run = absent},
};

bool catalog_function_is_known(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(catalog_functions); i++)
        if (catalog_functions[i].name[0] == name[0] && strcmp(catalog_functions[i].name, name) == 0)
            return true;
    return false;
}

static const function *find_function(const char *name, uint32_t count)
{
    for (size_t i = 0; i < COUNT_OF(catalog_functions); i++) {
        const function *row = &catalog_functions[i];
        uint32_t declared = 0;
        while (row->parameters[declared])
            declared++;
        if (strcmp(row->name, name) == 0 && count <= declared && count + row->optional >= declared)
            return row;
    }
    return NULL;
}

static const expr *pass_argument(inventory *objects, const expr *item, type_id parameter,
                                 error *err)
{
    const type_id given = item->type.id;
    if (parameter == ANY)
        parameter = given == TYPE_UNKNOWN ? TEXT : given;
    if (type_is_object_reference(parameter) && reference_cast_applies(given, parameter))
        return reference_cast(objects, item, parameter, err);
    return expr_cast(item, TYPE(parameter), CAST_IMPLICIT, objects->memory, err);
}

const expr *catalog_function_call(inventory *objects, const char *name, const expr *const *args,
                                  uint32_t count, error *err)
{
    const function *callee = find_function(name, count);
    if (!callee) {
        error_fill(err, SQLSTATE_NO_FUNCTION, "function %s does not take %u argument%s", name,
                   count, count == 1 ? "" : "s");
        return NULL;
    }
    const expr *typed[MAX_PARAMETERS];
    for (uint32_t i = 0; i < count; i++) {
        typed[i] = pass_argument(objects, args[i], callee->parameters[i], err);
        if (!typed[i])
            return NULL;
    }
    return expr_apply_prepared(callee, TYPE(callee->result), typed, count, objects,
                               objects->memory);
}
