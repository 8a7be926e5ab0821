/* The catalogs of the server as a whole: its schemas, its one database, its users and its settings.
 */
#include "base/rights.h"
#include "sql/pg_catalog/virtual_table.h"

static void fill_namespace(table_rows *rows, inventory *objects)
{
    (void)objects;
    for (const named_oid *each = pg_schemas; each->name; each++) {
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "nspname", each->name);
    }
}

static void fill_am(table_rows *rows, inventory *objects)
{
    (void)objects;
    for (const named_oid *each = pg_access_methods; each->name; each++) {
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "amname", each->name);
        row_char(rows, "amtype", each->oid == OID_INDEX_METHOD ? 'i' : 't');
    }
}

static void fill_one_row(table_rows *rows, inventory *objects)
{
    (void)objects;
    row_begin(rows);
}

static void fill_database(table_rows *rows, inventory *objects)
{
    row_begin(rows);
    row_int(rows, "oid", OID_DATABASE);
    row_text(rows, "datname", objects->viewer.database);
}

/* The name is the first column of both tables. */
static void add_role(table_rows *rows, const char *name, uint32_t oid, bool is_admin)
{
    const char *first = rows->fields.fields[0].name;
    const bool is_pg_roles = strcmp(first, "rolname") == 0;
    row_begin(rows);
    row_text(rows, first, name);
    row_int(rows, is_pg_roles ? "oid" : "usesysid", oid);
    row_flag(rows, is_pg_roles ? "rolsuper" : "usesuper", is_admin);
}

/* As in SHOW USERS, only an admin sees the others. */
static void fill_role(table_rows *rows, inventory *objects)
{
    const catalog *known = objects->relations;
    const pg_viewer *viewer = &objects->viewer;
    const bool is_admin = rights_allow(known, viewer->user_id, NULL, RIGHT_ADMIN);
    add_role(rows, viewer->user, OID_OWNER, is_admin);
    VECTOR_EACH (each, known->users.entries)
        if (is_admin && each->id != viewer->user_id)
            add_role(rows, each->name, inventory_oid_of(&(relation){.id = each->id}),
                     rights_allow(known, each->id, NULL, RIGHT_ADMIN));
}

static void fill_settings(table_rows *rows, inventory *objects)
{
    VECTOR_EACH (each, objects->viewer.settings) {
        row_begin(rows);
        row_text(rows, "name", each->name);
        row_text(rows, "setting", each->value);
        row_text(rows, "short_desc", each->description);
    }
}

static void fill_language(table_rows *rows, inventory *objects)
{
    (void)objects;
    for (const named_oid *each = pg_languages; each->name; each++) {
        row_begin(rows);
        row_int(rows, "oid", each->oid);
        row_text(rows, "lanname", each->name);
        row_flag(rows, "lanispl", each->oid == OID_PLPGSQL);
        row_flag(rows, "lanpltrusted", each->oid == OID_PLPGSQL);
    }
}

const virtual_table server_tables[] = {
    {"pg_namespace", 2615, fill_namespace, "oid oid, nspname name, nspowner oid=10, nspacl _text?"},
    {"pg_am", 2601, fill_am, "oid oid, amname name, amhandler regproc, amtype char"},
    {"pg_database", 1262, fill_database,
     "oid oid, datname name, datdba oid=10, encoding int4=6, datlocprovider char=c, "
     "datistemplate bool, datallowconn bool=t, datconnlimit int4=-1, datfrozenxid oid, "
     "datminmxid oid, dattablespace oid=1663, datcollate text=C, datctype text=C, "
     "daticulocale text?, datcollversion text?, datacl _text?"},
    {"pg_tablespace", 1213, fill_one_row,
     "oid oid=1663, spcname name=pg_default, spcowner oid=10, spcacl _text?, spcoptions _text?"},
    {"pg_language", 2612, fill_language,
     "oid oid, lanname name, lanowner oid=10, lanispl bool, lanpltrusted bool, "
     "lanplcallfoid oid, laninline oid, lanvalidator oid, lanacl _text?"},
    {"pg_roles", 12000, fill_role,
     "rolname name, rolsuper bool=t, rolinherit bool=t, rolcreaterole bool=f, rolcreatedb bool=f, "
     "rolcanlogin bool=t, rolreplication bool=f, rolconnlimit int4=-1, rolpassword text=********, "
     "rolvaliduntil timestamptz, rolbypassrls bool=f, rolconfig _text, oid oid=10"},
    {"pg_user", 12014, fill_role,
     "usename name, usesysid oid=10, usecreatedb bool=f, usesuper bool=t, userepl bool=f, "
     "usebypassrls bool=f, passwd text=********, valuntil timestamptz, useconfig _text"},
    {"pg_settings", 12104, fill_settings,
     "name text, setting text, unit text, category text, short_desc text, extra_desc text, "
     "context text, vartype text, source text, min_val text, max_val text, enumvals _text, "
     "boot_val text, reset_val text, sourcefile text, sourceline int4, pending_restart bool=f"},
    {0},
};
