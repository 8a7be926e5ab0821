/* Catalogs and members as msgpack: in the broker's file, in an agent's log, and in the
 * messages between them and to clients. */
#pragma once

#include "topics/relation_codec.h"

void pack_member(buffer *out, const member *agent);
bool unpack_member(const msgpack_object *object, member *out, error *err);

/* What a holder of version `since` needs to have this catalog: the members, the partitions, the id
 * of every relation, and the definitions that changed later. From 0 that is everything. System
 * relations are sent without their columns, which catalog_new() knows. */
void pack_catalog(buffer *out, const catalog *source, uint64_t since);
/* As pack_relation_with_secret(). */
void pack_catalog_with_secrets(buffer *out, const catalog *source, uint64_t since);
/* A new catalog: `base` with those changes. */
catalog *unpack_catalog(const msgpack_object *object, const catalog *base, error *err);
