#include "sql/pg_catalog/inventory.h"

#include <xxhash.h>

#include "base/pg_types.h"
#include "sql/expr/function.h"
#include "sql/pg_catalog/virtual_table.h"

/* Oids stay under 2^31, as some drivers keep them in signed integers. A relation has two, the
 * second for its primary key. Other indexes have no id, so theirs are hashes of their names. */
#define FIRST_TYPE_ROUTINE_OID 5000
#define FIRST_FUNCTION_OID 7000
#define FIRST_RELATION_OID 16384
#define FIRST_INDEX_OID (UINT32_C(1) << 30)

const named_oid pg_schemas[] = {
    {OID_PG_CATALOG, "pg_catalog"},
    {OID_PUBLIC, "public"},
    {OID_INFORMATION_SCHEMA, "information_schema"},
    {OID_WEIR, "weir"},
    {0},
};

const named_oid pg_access_methods[] = {
    {OID_CTABLE_METHOD, "ctable"},   {OID_INDEX_METHOD, "btree"},   {OID_STREAM_METHOD, "stream"},
    {OID_HISTORY_METHOD, "history"}, {OID_MIRROR_METHOD, "mirror"}, {0},
};

const named_oid pg_languages[] = {
    {OID_INTERNAL_LANGUAGE, "internal"}, {OID_PLPGSQL, "plpgsql"}, {0}};

const named_oid pg_pseudo_types[] = {
    {OID_RECORD, "record"}, {OID_VOID, "void"}, {OID_TRIGGER, "trigger"}, {0}};

const char *named_oid_name(const named_oid *list, int64_t oid)
{
    while (list->name && list->oid != oid)
        list++;
    return list->name;
}

uint32_t named_oid_find(const named_oid *list, const char *name)
{
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->oid;
}

uint32_t inventory_oid_of(const relation *definition)
{
    return (uint32_t)(FIRST_RELATION_OID + 2 * definition->id);
}

/* Not timelines, connectors, or the streams that weir.rejected is gathered from. */
static bool is_listed(const relation *definition)
{
    return !relation_is_hidden(definition) && !relation_is_connector(definition) &&
           !relation_is_routine(definition) && !relation_is_window(definition) &&
           (definition->id < TOPIC_FIRST_FREE || !relation_is_system(definition));
}

static const char *primary_key_name(const char *table, arena *memory)
{
    static const char suffix[] = "_pkey";
    slice kept = {table, MIN(strlen(table), MAX_NAME_BYTES - strlen(suffix))};
    while (!slice_is_text(kept))
        kept.size--;
    return arena_printf(memory, "%.*s%s", SLICE_ARGS(kept), suffix);
}

/* Tools order columns by attnum, a smallint. A mirror's column gets a new id when its type changes.
 */
static bool ids_can_number(const schema *fields)
{
    for (uint32_t i = 0; i < fields->count; i++)
        if (fields->fields[i].id > INT16_MAX ||
            (i > 0 && fields->fields[i].id < fields->fields[i - 1].id))
            return false;
    return true;
}

static void release_catalog(void *held)
{
    catalog *relations = held;
    catalog_destroy(&relations);
}

static void add_relation(inventory *self, const relation *definition)
{
    const bool is_system = relation_is_system(definition);
    pg_class made = {.oid = inventory_oid_of(definition),
                     .schema_oid = is_system ? OID_WEIR : OID_PUBLIC,
                     .name = definition->name + (is_system ? strlen("weir.") : 0),
                     .kind = definition->kind == RELATION_PLAIN_VIEW ? CLASS_PLAIN_VIEW
                             : definition->query                     ? CLASS_KEPT_VIEW
                                                                     : CLASS_TABLE,
                     .relation = definition,
                     .numbers_by_id = ids_can_number(&definition->schema)};
    ARENA_PUSH(self->memory, self->classes, made);

    made.kind = CLASS_INDEX;
    if (definition->key.count) {
        pg_class key = made;
        key.oid++;
        key.name = primary_key_name(made.name, self->memory);
        key.columns = definition->key;
        key.is_primary = true;
        ARENA_PUSH(self->memory, self->classes, key);
    }
    VECTOR_EACH (secondary, definition->indexes) {
        made.name = secondary->name;
        made.oid = FIRST_INDEX_OID + XXH32(made.name, strlen(made.name), 0) % (FIRST_INDEX_OID / 2);
        made.columns = secondary->columns;
        ARENA_PUSH(self->memory, self->classes, made);
    }
}

static void add_virtual_table(inventory *self, const virtual_table *table, uint32_t schema_oid)
{
    const pg_class made = {.oid = table->oid,
                           .schema_oid = schema_oid,
                           .name = table->name,
                           .kind = virtual_table_is_view(table) ? CLASS_PLAIN_VIEW : CLASS_TABLE,
                           .table = table};
    ARENA_PUSH(self->memory, self->classes, made);
}

static int compare_oids(const void *a, const void *b)
{
    const pg_class *left = a, *right = b;
    return (left->oid > right->oid) - (left->oid < right->oid);
}

static int compare_classes(const void *a, const void *b)
{
    const int order = compare_oids(a, b);
    return order ? order : strcmp(((const pg_class *)a)->name, ((const pg_class *)b)->name);
}

inventory *inventory_take(const catalog *relations, pg_viewer viewer, arena *memory)
{
    inventory *self = ARENA_NEW(memory, inventory);
    *self = (inventory){.memory = memory, .viewer = viewer, .relations = catalog_copy(relations)};
    arena_on_release(memory, release_catalog, self->relations);
    for (const table_family *family = table_families; family->tables; family++)
        for (const virtual_table *table = family->tables; table->name; table++)
            add_virtual_table(self, table, family->schema_oid);
    VECTOR_EACH (each, relations->relations)
        if (is_listed(*each))
            add_relation(self, *each);
    pg_class *classes = self->classes.items;
    ASSERT(classes);
    qsort(classes, self->classes.count, sizeof *classes, compare_classes);
    /* Of two indexes whose names hash alike, the second takes the next oid. */
    for (size_t i = 1; i < self->classes.count; i++)
        classes[i].oid = MAX(classes[i].oid, classes[i - 1].oid + 1);
    VECTOR_EACH (each, relations->relations) {
        const pg_class *source = inventory_trigger_source(self, *each);
        if (source)
            classes[source - classes].has_triggers = true;
    }
    return self;
}

const pg_class *inventory_class(const inventory *self, int64_t oid)
{
    const pg_class wanted = {.oid = (uint32_t)oid};
    return bsearch(&wanted, self->classes.items, self->classes.count, sizeof wanted, compare_oids);
}

const pg_class *inventory_find_class(const inventory *self, uint32_t schema_oid, const char *name)
{
    if (!schema_oid) {
        const pg_class *own = inventory_find_class(self, OID_PUBLIC, name);
        return own ? own : inventory_find_class(self, OID_PG_CATALOG, name);
    }
    /* The name of a primary key is made up, so it yields to one that a user chose. */
    const pg_class *found = NULL;
    VECTOR_EACH (each, self->classes)
        if (each->schema_oid == schema_oid && strcmp(each->name, name) == 0 &&
            (!found || found->is_primary))
            found = each;
    return found;
}

bool inventory_is_visible(const inventory *self, const pg_class *item)
{
    return item->schema_oid == OID_PUBLIC || (item->schema_oid == OID_PG_CATALOG &&
                                              !inventory_find_class(self, OID_PUBLIC, item->name));
}

pg_proc proc_of_type(type_id id, type_routine routine, arena *memory)
{
    static const char *const suffixes[] = {"in", "out", "recv", "send"};
    const pg_type *type = pg_type_of(id);
    /* Drivers know an array by its routines, which all arrays share. */
    const bool is_array = type_is_array(id) && !type_is_vector(id);
    const bool has_underscore = is_array || type->category == 'D' || type->category == 'T' ||
                                id == TYPE_NUMERIC || id == TYPE_UUID || id == TYPE_JSONB;
    const type_id owner = is_array ? TYPE_TEXT_ARRAY : id;
    return (pg_proc){.oid = FIRST_TYPE_ROUTINE_OID + owner * COUNT_OF(suffixes) + routine,
                     .name = arena_printf(memory, "%s%s%s", is_array ? "array" : type->name,
                                          has_underscore ? "_" : "", suffixes[routine]),
                     .type = owner};
}

pg_proc proc_of_pseudo_type(const named_oid *type, type_routine routine, arena *memory)
{
    const uint32_t number = TYPE_COUNT + (uint32_t)(type - pg_pseudo_types);
    return (pg_proc){
        .oid = FIRST_TYPE_ROUTINE_OID + number * (TYPE_SEND + 1) + routine,
        .name = arena_printf(memory, "%s_%s", type->name, routine == TYPE_INPUT ? "in" : "out")};
}

static void add_function(void *context, const function *signature)
{
    inventory *self = context;
    const uint32_t last = self->procs.items[self->procs.count - 1].oid;
    const pg_proc made = {
        .oid = MAX(last + 1, FIRST_FUNCTION_OID), .name = signature->name, .signature = signature};
    ARENA_PUSH(self->memory, self->procs, made);
}

pg_proc_list inventory_procs(inventory *self)
{
    if (self->procs.count)
        return self->procs;
    for (type_id id = TYPE_UNKNOWN; id < TYPE_COUNT; id++) {
        for (type_routine routine = TYPE_INPUT; routine <= TYPE_SEND; routine++) {
            const pg_proc made = proc_of_type(id, routine, self->memory);
            if (made.type == id)
                ARENA_PUSH(self->memory, self->procs, made);
        }
    }
    for (const named_oid *each = pg_pseudo_types; each->name; each++)
        for (type_routine routine = TYPE_INPUT; routine <= TYPE_OUTPUT; routine++)
            ARENA_PUSH(self->memory, self->procs, proc_of_pseudo_type(each, routine, self->memory));
    functions_visit(add_function, self);
    VECTOR_EACH (each, self->relations->relations) {
        if ((*each)->kind != RELATION_PROCEDURE)
            continue;
        const pg_proc made = {.oid = inventory_oid_of(*each),
                              .name = (*each)->name,
                              .procedure = *each,
                              .heading = signature_of(*each, self->relations, self->memory)};
        ARENA_PUSH(self->memory, self->procs, made);
    }
    return self->procs;
}

const pg_proc *inventory_proc(inventory *self, int64_t oid)
{
    const pg_proc_list procs = inventory_procs(self);
    VECTOR_EACH (each, procs)
        if (each->oid == oid)
            return each;
    return NULL;
}

const pg_class *inventory_trigger_source(const inventory *self, const relation *definition)
{
    return definition->kind == RELATION_TRIGGER && !relation_is_hidden(definition)
               ? inventory_class(self, inventory_oid_of(definition->inputs.items[0]))
               : NULL;
}

const relation *inventory_trigger(const inventory *self, int64_t oid)
{
    const relation *found =
        oid < FIRST_RELATION_OID
            ? NULL
            : catalog_find_id(self->relations, (uint64_t)(oid - FIRST_RELATION_OID) / 2);
    return found && found->kind == RELATION_TRIGGER && !relation_is_hidden(found) &&
                   inventory_oid_of(found) == oid
               ? found
               : NULL;
}

uint32_t class_table_oid(const pg_class *self)
{
    return self->relation ? inventory_oid_of(self->relation) : self->oid;
}

const char *class_schema_name(const pg_class *self)
{
    return named_oid_name(pg_schemas, self->schema_oid);
}

schema class_fields(const pg_class *self, arena *memory)
{
    if (self->table)
        return virtual_table_fields(self->table, memory);
    const schema *all = &self->relation->schema;
    if (self->kind != CLASS_INDEX)
        return *all;
    const schema keys = {ARENA_ARRAY(memory, field, self->columns.count), self->columns.count};
    for (uint32_t i = 0; i < keys.count; i++) {
        const field *indexed = &all->fields[schema_find_id(all, self->columns.ids[i])];
        keys.fields[i] = (field){.id = i + 1, .name = indexed->name, .type = indexed->type};
    }
    return keys;
}

static int column_number(const pg_class *self, uint32_t position)
{
    return (int)(self->numbers_by_id ? self->relation->schema.fields[position].id : position + 1);
}

int class_attribute_number(const pg_class *self, uint32_t position)
{
    return self->kind == CLASS_INDEX ? (int)position + 1 : column_number(self, position);
}

int class_indexed_number(const pg_class *index, uint32_t position)
{
    const int at = schema_find_id(&index->relation->schema, index->columns.ids[position]);
    return column_number(index, (uint32_t)at);
}

bool class_has_indexes(const pg_class *self)
{
    return self->relation && self->kind != CLASS_INDEX &&
           (self->relation->key.count || self->relation->indexes.count);
}

bool class_takes_inserts(const pg_class *self)
{
    return self->kind == CLASS_TABLE && self->schema_oid == OID_PUBLIC &&
           !self->relation->source_id;
}

bool class_takes_updates(const pg_class *self)
{
    return class_takes_inserts(self) && self->relation->kind == RELATION_CTABLE;
}
