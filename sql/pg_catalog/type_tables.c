/* The catalogs of what is built in: types, collations, functions and keywords. */
#include "base/pg_types.h"
#include "sql/parse/lexer.h"
#include "sql/pg_catalog/definitions.h"
#include "sql/pg_catalog/routine_tables.h"

#define OID_ANY_TYPE 2276

static void row_routine(table_rows *rows, const char *column_name, type_id id, type_routine routine)
{
    row_int(rows, column_name, proc_of_type(id, routine, rows->memory).oid);
}

static bool is_preferred(type_id id)
{
    return id == TYPE_BOOLEAN || id == TYPE_TEXT || id == TYPE_DOUBLE || id == TYPE_OID ||
           id == TYPE_TIMESTAMPTZ || id == TYPE_INTERVAL;
}

static void add_pseudo_type(table_rows *rows, const named_oid *type)
{
    const bool is_fixed = type->oid != OID_RECORD;
    row_begin(rows);
    row_int(rows, "oid", type->oid);
    row_text(rows, "typname", type->name);
    row_int(rows, "typlen", is_fixed ? 4 : -1);
    row_flag(rows, "typbyval", is_fixed);
    row_char(rows, "typtype", 'p');
    row_char(rows, "typcategory", 'P');
    row_char(rows, "typdelim", ',');
    row_int(rows, "typinput", proc_of_pseudo_type(type, TYPE_INPUT, rows->memory).oid);
    row_int(rows, "typoutput", proc_of_pseudo_type(type, TYPE_OUTPUT, rows->memory).oid);
    row_char(rows, "typalign", is_fixed ? 'i' : 'd');
    row_char(rows, "typstorage", is_fixed ? 'p' : 'x');
}

static void fill_type(table_rows *rows, inventory *objects)
{
    (void)objects;
    for (type_id id = TYPE_UNKNOWN; id < TYPE_COUNT; id++) {
        const pg_type *type = pg_type_of(id);
        const type_storage storage = type_storage_of(id);
        type_id array;
        row_begin(rows);
        row_int(rows, "oid", type->oid);
        row_text(rows, "typname", type->name);
        row_int(rows, "typlen", type->length);
        row_flag(rows, "typbyval", storage.is_by_value);
        row_char(rows, "typtype", id == TYPE_UNKNOWN ? 'p' : 'b');
        row_char(rows, "typcategory", type->category);
        row_flag(rows, "typispreferred", is_preferred(id));
        row_char(rows, "typdelim", ',');
        row_int(rows, "typelem", type_is_array(id) ? pg_type_of(type_element(id))->oid : 0);
        row_int(rows, "typarray", type_of_oid(type->array_oid, &array) ? type->array_oid : 0);
        row_routine(rows, "typinput", id, TYPE_INPUT);
        row_routine(rows, "typoutput", id, TYPE_OUTPUT);
        row_routine(rows, "typreceive", id, TYPE_RECEIVE);
        row_routine(rows, "typsend", id, TYPE_SEND);
        row_char(rows, "typalign", storage.alignment);
        row_char(rows, "typstorage", storage.storage);
        row_int(rows, "typcollation", storage.collation);
    }
    for (const named_oid *each = pg_pseudo_types; each->name; each++)
        add_pseudo_type(rows, each);
}

static void fill_collation(table_rows *rows, inventory *objects)
{
    (void)objects;
    static const named_oid collations[] = {
        {OID_DEFAULT_COLLATION, "default"}, {OID_C_COLLATION, "C"}, {OID_C_COLLATION + 1, "POSIX"}};
    for (size_t i = 0; i < COUNT_OF(collations); i++) {
        const bool is_default = collations[i].oid == OID_DEFAULT_COLLATION;
        row_begin(rows);
        row_int(rows, "oid", collations[i].oid);
        row_text(rows, "collname", collations[i].name);
        row_char(rows, "collprovider", is_default ? 'd' : 'c');
        row_text(rows, "collcollate", is_default ? NULL : collations[i].name);
        row_text(rows, "collctype", is_default ? NULL : collations[i].name);
    }
}

static uint32_t oid_of_type(type_id id)
{
    return id >= TYPE_COUNT ? OID_ANY_TYPE : pg_type_of(id)->oid;
}

static void row_signature(table_rows *rows, const function *signature)
{
    buffer types = {0};
    uint32_t count = 0;
    for (; count < MAX_PARAMETERS && signature->parameters[count]; count++)
        buffer_printf(&types, "%s%u", count ? " " : "", oid_of_type(signature->parameters[count]));
    row_flag(rows, "proisstrict", !signature->sees_nulls);
    row_char(rows, "provolatile", signature->is_random ? 'v' : signature->is_volatile ? 's' : 'i');
    row_int(rows, "pronargs", count);
    row_int(rows, "pronargdefaults", signature->optional);
    row_int(rows, "prorettype", oid_of_type(signature->result));
    row_text(rows, "proargtypes", buffer_string(&types));
    buffer_free(&types);
}

static void fill_proc(table_rows *rows, inventory *objects)
{
    const pg_proc_list procs = inventory_procs(objects);
    VECTOR_EACH (each, procs) {
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "proname", each->name);
        if (each->signature)
            row_signature(rows, each->signature);
        if (each->procedure)
            row_procedure(rows, each);
        else
            row_text(rows, "prosrc", each->name);
    }
}

const virtual_table type_tables[] = {
    {"pg_type", 1247, fill_type,
     "oid oid, typname name, typnamespace oid=11, typowner oid=10, typlen int2, typbyval bool, "
     "typtype char, typcategory char, typispreferred bool, typisdefined bool=t, typdelim char, "
     "typrelid oid, typsubscript regproc, typelem oid, typarray oid, typinput regproc, "
     "typoutput regproc, typreceive regproc, typsend regproc, typmodin regproc, typmodout regproc, "
     "typanalyze regproc, typalign char, typstorage char, typnotnull bool, typbasetype oid, "
     "typtypmod int4=-1, typndims int4, typcollation oid, typdefaultbin text?, typdefault text?, "
     "typacl _text?"},
    {"pg_collation", 3456, fill_collation,
     "oid oid, collname name, collnamespace oid=11, collowner oid=10, collprovider char, "
     "collisdeterministic bool=t, collencoding int4=-1, collcollate text?, collctype text?, "
     "colliculocale text?, collversion text?"},
    {"pg_proc", 1255, fill_proc,
     "oid oid, proname name, pronamespace oid=11, proowner oid=10, prolang oid=12, "
     "procost float4=1, prorows float4, provariadic oid, prosupport regproc, prokind char=f, "
     "prosecdef bool, proleakproof bool, proisstrict bool=t, proretset bool, provolatile char=i, "
     "proparallel char=s, pronargs int2, pronargdefaults int2, prorettype oid, "
     "proargtypes oidvector=, proallargtypes _oid?, proargmodes _char?, proargnames _text?, "
     "proargdefaults text?, protrftypes _oid?, prosrc text, probin text?, prosqlbody text?, "
     "proconfig _text?, proacl _text?"},
    {0},
};

static void fill_keywords(table_rows *rows, inventory *objects)
{
    (void)objects;
    for (size_t i = 0; lexer_reserved_word(i); i++) {
        row_begin(rows);
        row_text(rows, "word", lexer_reserved_word(i));
    }
}

const virtual_table keywords_table = {
    .name = "pg_get_keywords",
    .fill = fill_keywords,
    .columns = "word text, catcode char=R, barelabel bool, catdesc text=reserved, "
               "baredesc text=requires AS"};
