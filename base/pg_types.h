/* Our types as PostgreSQL's clients know them: by oid and modifier, and in binary. */
#pragma once

#include "base/type.h"

#define SQLSTATE_BAD_BINARY "22P03"

/* The columns of pg_type that tell types apart. */
typedef struct {
    uint32_t oid;
    uint32_t array_oid; /* of the type of its arrays; 0 if there is none */
    const char *name;   /* "int4" */
    int16_t length;     /* in bytes; negative if it varies */
    char category;
} pg_type;

const pg_type *pg_type_of(type_id id);
/* Also finds the type that stands in for one that we lack: jsonb for json. */
bool pg_type_find(uint32_t oid, type_id *id);

/* The precision and scale as one number, atttypmod, which is -1 if none are declared. */
int32_t pg_type_modifier(sql_type type);
sql_type pg_type_modified(type_id id, int32_t modifier);

/* Appends the binary form of a value that is not NULL, without its length. */
void pg_binary_format(type_id id, const value *item, buffer *out);
/* Checks as value_parse() does. The result may borrow from `bytes` or from `memory`. */
bool pg_binary_parse(sql_type type, slice bytes, arena *memory, value *out, error *err);
