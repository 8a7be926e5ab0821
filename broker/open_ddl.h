/* A statement on its way into the catalog. One about a source, a mirror or a sink first waits for
 * errands. Other statements do not wait for it, so it is then applied again, to the catalog as that
 * has become. */
#pragma once

#include "broker/replicators.h"
#include "sql/parse/ast.h"

typedef struct {
    arena *memory; /* holds the tree and the label */
    uint64_t user_id;
    const statement *tree;
    slice label;
    VECTOR(errand *) errands;
    uint64_t basis; /* the version of the definition that its draft was prepared against */
} open_ddl;

typedef enum { DDL_APPLIED, DDL_WAITS, DDL_FAILED } ddl_progress;

/* Sets *next if it returns DDL_APPLIED. */
ddl_progress open_ddl_apply(open_ddl *self, replicators *crew, const catalog *before,
                            catalog **next, buffer *notice, error *err);
bool open_ddl_is_waiting(const open_ddl *self);
void open_ddl_free(open_ddl *self, replicators *crew);
