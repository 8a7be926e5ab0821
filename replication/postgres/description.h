/* What the database's catalogs say of a table at one moment, and what it means for a mirror when
 * two such descriptions differ. The change log does not tell of DDL, so this is how it is seen. */
#pragma once

#include "base/relation.h"

typedef struct {
    int number; /* the attnum, which lasts through renames and is never reused */
    uint32_t type_oid;

    const char *name;
    type_id type;
    int key_position;    /* from 1; 0 outside the key */
    const char *missing; /* what rows older than the column have in it; NULL for NULL */
} pg_column;

typedef struct {
    /* The fingerprint, which with the columns' numbers and type oids is all that a memo keeps. */
    uint32_t oid; /* 0 if there is no such table */
    uint32_t file;
    int last_number;         /* of any column there has been */
    uint64_t columns_digest; /* changes with any ALTER of a column */
    uint64_t values_digest;  /* of the key, the partitions and the labels of types */
    uint64_t publication_digest;
    VECTOR(pg_column) columns; /* those that the server sends, by number */

    bool is_partitioned, is_published;
    bool sends_generated; /* some of the columns are generated */
    const char *left_out; /* the names of generated columns that are not sent, or NULL */
    /* Why it cannot be mirrored, and why it cannot be copied now; with the remedy, or NULL. */
    const char *problem, *copy_problem;
    const char *quoted_name;
    arena *memory;
} pg_description;

pg_description *pg_description_new(void);
void pg_description_destroy(pg_description **self);

/* The fingerprint as text, and back; NULL if the text is none. */
void pg_description_format(const pg_description *self, buffer *out);
pg_description *pg_description_parse(const char *text);
/* Of all that could have stopped a mirror. */
uint64_t pg_description_digest(const pg_description *self);

/* The position of the column with that number, or -1. */
int pg_description_find(const pg_description *self, int number);

typedef enum {
    TABLE_SAME,
    /* No value changed behind the log's back, and the number of columns in a logged row tells which
     * of the two it follows: columns were added, or dropped, or renamed, or the file is new. */
    TABLE_ALTERED,
    TABLE_REWRITTEN, /* anything else, for which it must be copied again */
} pg_difference;

pg_difference pg_description_compare(const pg_description *before, const pg_description *after);

typedef struct {
    relation *definition; /* NULL if the mirror fits the table as it is */
    bool needs_copy;      /* the rows that it has would be wrong under that definition */
} pg_redefinition;

/* Gives a mirror, which may have no columns yet, those of the table. A column keeps its id, and so
 * its views, if it keeps its type and either its number or its name. The one with the number
 * `as_text`, if any, becomes text and stays so. */
pg_redefinition pg_description_apply(const pg_description *self, const relation *mirror,
                                     int as_text);
