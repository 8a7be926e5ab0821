/* Catalogs, relations and members as msgpack: in the broker's file, in an agent's log, and in the
 * messages between them and to clients. */
#pragma once

#include "base/catalog.h"
#include "topics/message.h"

void pack_relation(buffer *out, const relation *definition);
/* With one reference. */
relation *unpack_relation(const msgpack_object *object, error *err);

void pack_member(buffer *out, const member *agent);
bool unpack_member(const msgpack_object *object, member *out, error *err);

/* What a holder of version `since` needs to have this catalog: the members, the partitions, the id
 * of every relation, and the definitions that changed later. From 0 that is everything. System
 * relations are sent without their columns, which catalog_new() knows. */
void pack_catalog(buffer *out, const catalog *source, uint64_t since);
/* These two alone include each `outside.secret`, and are for the broker's file and the replication
 * agent. */
void pack_catalog_with_secrets(buffer *out, const catalog *source, uint64_t since);
void pack_relation_with_secret(buffer *out, const relation *definition);
/* A new catalog: `base` with those changes. */
catalog *unpack_catalog(const msgpack_object *object, const catalog *base, error *err);
