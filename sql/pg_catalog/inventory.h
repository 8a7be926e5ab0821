/* Weir's catalog as PostgreSQL's clients think of one: schemas, classes and functions, each with an
 * oid. It is taken when a statement is planned, and does not change while the statement runs.
 *
 * Oids follow from ids and names in the catalog, so all agents agree on them, and none is stored.
 */
#pragma once

#include "base/catalog.h"
#include "sql/procedure/signature.h"

/* PostgreSQL's own, where it has a fixed one, since clients know some by heart. */
enum {
    OID_CTABLE_METHOD = 2,
    OID_OWNER = 10,
    OID_PG_CATALOG = 11,
    OID_INTERNAL_LANGUAGE = 12,
    OID_DEFAULT_COLLATION = 100,
    OID_INDEX_METHOD = 403,
    OID_C_COLLATION = 950,
    OID_TABLESPACE = 1663,
    OID_PUBLIC = 2200,
    OID_RECORD = 2249,
    OID_VOID = 2278,
    OID_TRIGGER = 2279,
    OID_INFORMATION_SCHEMA = 13000,
    OID_WEIR = 13001,
    OID_STREAM_METHOD = 13002,
    OID_HISTORY_METHOD = 13003,
    OID_MIRROR_METHOD = 13004,
    OID_PLPGSQL = 13005,
    OID_DATABASE = 16384,
};

typedef struct {
    uint32_t oid;
    const char *name;
} named_oid;

/* Each ends with a row that has no name. */
extern const named_oid pg_schemas[], pg_access_methods[], pg_languages[];
/* What routines give, in PostgreSQL's terms. No value has these types. */
extern const named_oid pg_pseudo_types[];

/* NULL, and 0, if there is none. */
const char *named_oid_name(const named_oid *list, int64_t oid);
uint32_t named_oid_find(const named_oid *list, const char *name);

/* The letters of pg_class.relkind. */
typedef enum {
    CLASS_TABLE = 'r',
    CLASS_INDEX = 'i',
    CLASS_PLAIN_VIEW = 'v',
    CLASS_KEPT_VIEW = 'm',
} class_kind;

typedef struct virtual_table virtual_table;

/* A row of pg_class. */
typedef struct {
    uint32_t oid, schema_oid;
    const char *name; /* without its schema */
    class_kind kind;
    const relation *relation; /* the one it is, or is an index of; NULL for a virtual table */
    const virtual_table *table;
    bool has_triggers;
    bool numbers_by_id; /* the ids of the relation's columns serve as attnum */
    /* For an index. A primary key's is also its constraint. */
    column_list columns;
    bool is_primary;
} pg_class;

/* A row of pg_proc. */
typedef struct {
    uint32_t oid;
    const char *name;
    const struct function *signature; /* NULL for one that reads or writes a type's values */
    type_id type;                     /* that type */
    const relation *procedure;        /* NULL for what is built in */
    procedure_signature heading;      /* of that */
} pg_proc;

typedef VECTOR(pg_proc) pg_proc_list;

typedef struct {
    const char *name, *value, *description;
} pg_setting;

/* Who asks, and is shown as the owner of everything. The one database has the name that the client
 * gave. */
typedef struct {
    uint64_t user_id;
    const char *user, *database;
    VECTOR(pg_setting) settings;
} pg_viewer;

typedef struct inventory {
    arena *memory;
    pg_viewer viewer;
    catalog *relations;
    VECTOR(pg_class) classes; /* by rising oid */
    pg_proc_list procs;       /* see inventory_procs() */
    size_t cells_made;        /* for the virtual tables that have been read */
} inventory;

/* Lives in `memory`, as the viewer's names must, and keeps the relations alive. */
inventory *inventory_take(const catalog *relations, pg_viewer viewer, arena *memory);

/* These return NULL if there is none. With no `schema_oid`, it is the one that a query would read.
 */
const pg_class *inventory_class(const inventory *self, int64_t oid);
const pg_class *inventory_find_class(const inventory *self, uint32_t schema_oid, const char *name);
/* Whether its name alone finds it. */
bool inventory_is_visible(const inventory *self, const pg_class *item);
/* Listed when they are first asked for. */
pg_proc_list inventory_procs(inventory *self);
const pg_proc *inventory_proc(inventory *self, int64_t oid);

/* Of a relation, a procedure or a trigger. */
uint32_t inventory_oid_of(const relation *definition);
/* The class that a trigger is on. NULL for one on a window, and for what is no trigger. */
const pg_class *inventory_trigger_source(const inventory *self, const relation *definition);
/* The trigger with that oid, or NULL. */
const relation *inventory_trigger(const inventory *self, int64_t oid);

/* The oid of the class itself or, for an index, of its table. */
uint32_t class_table_oid(const pg_class *self);
const char *class_schema_name(const pg_class *self);
schema class_fields(const pg_class *self, arena *memory);
/* attnum of the field at that position. As in PostgreSQL, a dropped column leaves a gap. */
int class_attribute_number(const pg_class *self, uint32_t position);
/* attnum, in its table, of an index's column. */
int class_indexed_number(const pg_class *index, uint32_t position);
bool class_has_indexes(const pg_class *self);
bool class_takes_inserts(const pg_class *self);
bool class_takes_updates(const pg_class *self);

typedef enum { TYPE_INPUT, TYPE_OUTPUT, TYPE_RECEIVE, TYPE_SEND } type_routine;

/* The row of pg_proc that pg_type names for it. */
pg_proc proc_of_type(type_id id, type_routine routine, arena *memory);
/* The same for one of pg_pseudo_types, which has only TYPE_INPUT and TYPE_OUTPUT. */
pg_proc proc_of_pseudo_type(const named_oid *type, type_routine routine, arena *memory);
