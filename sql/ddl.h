/* Statements about the catalog: those that change it, and SHOW. Does no I/O. */
#pragma once

#include "base/batch.h"
#include "base/catalog.h"
#include "sql/parse/ast.h"

/* The catalog after a STATEMENT_DDL: a new one, one version on. If IF [NOT] EXISTS leaves nothing
 * to do it is an equal copy, and `notice` says why. A view's owner is chosen here. */
catalog *ddl_apply(const statement *ddl, const catalog *before, buffer *notice, error *err);
/* The same, if that user may. */
catalog *ddl_apply_as(uint64_t user_id, const statement *ddl, const catalog *before, buffer *notice,
                      error *err);

/* A source, mirror or sink that ddl_apply() has made, or given a new address, is only a draft. This
 * completes it with what the replication agent has prepared. */
bool ddl_complete(catalog *next, uint64_t draft_id, const relation *prepared, buffer *notice,
                  error *err);
/* The catalog in which a mirror has the columns, key and memo of `changed`, whose `schema_version`
 * says which columns it replaces. */
catalog *ddl_redefine(const relation *changed, const catalog *before, buffer *notice, error *err);

/* The answer to a STATEMENT_SHOW, with its schema in `memory` too. */
batch *ddl_show(const statement *show, const catalog *relations, uint64_t user_id, arena *memory,
                error *err);
