#include "sql/pg_catalog/references.h"

#include <inttypes.h>

#include "base/pg_types.h"
#include "base/value_text.h"
#include "sql/parse/lexer.h"
#include "sql/parse/parser.h"
#include "sql/pg_catalog/definitions.h"

/* A database, a schema and a name. */
#define MAX_NAME_PARTS 3

typedef struct {
    const char *schema_name; /* or NULL */
    const char *name;
} qualified_name;

/* Unlike in a statement, a reserved word needs no quotes. */
static bool read_name(slice text, arena *memory, qualified_name *out, error *err)
{
    *out = (qualified_name){0};
    token next = {0};
    for (int part = 0; part < MAX_NAME_PARTS; part++) {
        if (!lexer_read(text, next.end, memory, &next, err) ||
            (next.kind != TOKEN_WORD && next.kind != TOKEN_QUOTED_NAME))
            break;
        out->schema_name = out->name;
        out->name = next.kind == TOKEN_WORD ? arena_strdup(memory, next.spelling) : next.text;
        if (!lexer_read(text, next.end, memory, &next, err))
            break;
        if (next.kind == TOKEN_END)
            return true;
        if (strcmp(next.spelling, ".") != 0)
            break;
    }
    return error_set(err, SQLSTATE_BAD_NAME, "invalid name syntax: \"%s\"",
                     slice_printable(text, MAX_NAME_BYTES, memory));
}

static bool find_schema(const char *name, int64_t *oid, error *err)
{
    *oid = named_oid_find(pg_schemas, name);
    return *oid || error_set(err, SQLSTATE_NO_SCHEMA, "schema \"%s\" does not exist", name);
}

static bool find_class(const inventory *objects, qualified_name wanted, int64_t *oid, error *err)
{
    int64_t schema_oid = 0;
    if (wanted.schema_name && !find_schema(wanted.schema_name, &schema_oid, err))
        return false;
    const pg_class *found = inventory_find_class(objects, (uint32_t)schema_oid, wanted.name);
    if (!found)
        return error_set(err, SQLSTATE_NO_RELATION, "relation \"%s%s%s\" does not exist",
                         schema_oid ? wanted.schema_name : "", schema_oid ? "." : "", wanted.name);
    *oid = found->oid;
    return true;
}

static bool find_proc(inventory *objects, const char *name, int64_t *oid, error *err)
{
    *oid = 0;
    const pg_proc_list procs = inventory_procs(objects);
    VECTOR_EACH (each, procs) {
        if (strcmp(each->name, name) != 0)
            continue;
        if (*oid)
            return error_set(err, SQLSTATE_AMBIGUOUS_FUNCTION,
                             "more than one function named \"%s\"", name);
        *oid = each->oid;
    }
    return *oid || error_set(err, SQLSTATE_NO_FUNCTION, "function \"%s\" does not exist", name);
}

static bool find_type(slice text, arena *memory, int64_t *oid, error *err)
{
    sql_type type;
    if (sql_parse_type(text, memory, &type, err)) {
        *oid = pg_type_of(type.id)->oid;
        return true;
    }
    qualified_name wanted;
    if (read_name(text, memory, &wanted, err) &&
        (*oid = named_oid_find(pg_pseudo_types, wanted.name)))
        return true;
    err->position = 0;
    return error_set(err, SQLSTATE_NO_OBJECT, "type \"%s\" does not exist",
                     slice_printable(text, MAX_NAME_BYTES, memory));
}

bool reference_parse(inventory *objects, type_id kind, slice text, arena *memory, int64_t *oid,
                     error *err)
{
    value number = {.as_int = 0};
    if (slice_is(text, "-") || value_parse(TYPE(TYPE_OID), text, memory, &number, err)) {
        *oid = number.as_int;
        return true;
    }
    if (kind == TYPE_REGTYPE)
        return find_type(text, memory, oid, err);
    qualified_name wanted;
    if (!read_name(text, memory, &wanted, err))
        return false;
    if (kind == TYPE_REGCLASS)
        return find_class(objects, wanted, oid, err);
    if (kind == TYPE_REGNAMESPACE)
        return find_schema(wanted.name, oid, err);
    if (kind == TYPE_REGPROC)
        return find_proc(objects, wanted.name, oid, err);
    *oid = OID_OWNER;
    return strcmp(wanted.name, objects->viewer.user) == 0 ||
           error_set(err, SQLSTATE_NO_OBJECT, "role \"%s\" does not exist", wanted.name);
}

static const char *name_of(inventory *objects, type_id kind, int64_t oid, arena *memory)
{
    if (kind == TYPE_REGCLASS) {
        const pg_class *found = inventory_class(objects, oid);
        return found ? definition_of_class_name(class_schema_name(found), found->name,
                                                !inventory_is_visible(objects, found), memory)
                     : NULL;
    }
    if (kind == TYPE_REGTYPE) {
        type_id id;
        return type_of_oid(oid, &id) ? type_table[id].name : named_oid_name(pg_pseudo_types, oid);
    }
    if (kind == TYPE_REGPROC) {
        const pg_proc *found = inventory_proc(objects, oid);
        return found ? found->name : NULL;
    }
    if (kind == TYPE_REGNAMESPACE)
        return named_oid_name(pg_schemas, oid);
    return oid == OID_OWNER ? definition_of_name(objects->viewer.user, memory) : NULL;
}

const char *reference_format(inventory *objects, type_id kind, int64_t oid, arena *memory)
{
    const char *name = oid ? name_of(objects, kind, oid, memory) : "-";
    return name ? name : arena_printf(memory, "%" PRId64, oid);
}
