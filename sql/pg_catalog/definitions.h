/* Definitions in the words that PostgreSQL gives them. The results are in `memory`, or constant. */
#pragma once

#include "sql/expr/function.h"
#include "sql/pg_catalog/inventory.h"

/* In quotes if it needs them. */
const char *definition_of_name(const char *name, arena *memory);
/* With its schema if `is_qualified`. */
const char *definition_of_class_name(const char *schema_name, const char *name, bool is_qualified,
                                     arena *memory);
/* NULL if the column has no default. */
const char *definition_of_default(const field *source, arena *memory);
const char *definition_of_index(const inventory *objects, const pg_class *index, bool is_pretty,
                                arena *memory);
const char *definition_of_primary_key(const pg_class *index, arena *memory);
/* The query as it was written. NULL if the class is no view, or a built-in one. */
const char *definition_of_view(const pg_class *view, arena *memory);
/* A type, or one of the kinds of types that a function may take. */
const char *definition_of_parameter(type_id type);
const char *definition_of_arguments(const pg_proc *routine, arena *memory);

/* What pg_type and pg_attribute both say of a type. */
typedef struct {
    uint32_t collation; /* 0 for none */
    bool is_by_value;
    char alignment, storage;
} type_storage;

type_storage type_storage_of(type_id id);
/* Unlike pg_type_find(), this takes no type for another. */
bool type_of_oid(int64_t oid, type_id *id);
