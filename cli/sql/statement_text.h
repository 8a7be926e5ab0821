/* What a client can tell of a statement from its words, without parsing it. */
#pragma once

#include "base/buffer.h"

typedef enum {
    VERB_OTHER,
    VERB_QUERY,  /* goes through a cursor */
    VERB_WRITE,  /* its tag has a count */
    VERB_DEFINE, /* its tag names the kind of object */
} verb_kind;

typedef struct {
    const char *sql;
    size_t first_token; /* in `sql` */
    verb_kind kind;
    bool may_write; /* also one with RETURNING, which is run as a query */
    char *tag;
} statement_text;

statement_text statement_text_read(slice sql, arena *memory);
