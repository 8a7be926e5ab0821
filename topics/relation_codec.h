/* A relation's definition as msgpack. */
#pragma once

#include "base/catalog.h"
#include "topics/message.h"

void pack_relation(buffer *out, const relation *definition);
/* Includes `outside.secret`, so it is for the broker's file and the replication agent alone. */
void pack_relation_with_secret(buffer *out, const relation *definition);
/* With one reference. */
relation *unpack_relation(const msgpack_object *object, error *err);

/* For catalogs, which leave out the columns of system relations. */
typedef enum { WITHOUT_COLUMNS, WITH_COLUMNS, WITH_SECRET } extent;

void pack_definition(buffer *out, const relation *self, extent wanted);
/* Takes over `self`, which brings the structure if `with_columns` is false. */
relation *unpack_definition(const msgpack_object *object, relation *self, bool with_columns,
                            error *err);

static inline void pack_flag(map_writer *map, const char *key, bool flag)
{
    if (flag)
        pack_bool(map_key(map, key), true);
}
