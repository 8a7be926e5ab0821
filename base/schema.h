/* The names and types of a batch's columns. */
#pragma once

#include "base/type.h"

#define MAX_COLUMNS 1600
#define MAX_NAME_BYTES 63

/* Every event has these two columns. They are not stored: the batch's header holds them. */
#define COLUMN_ID_PRODUCER UINT32_C(0xffffff01)
#define COLUMN_ID_ARRIVED UINT32_C(0xffffff02)
/* The periods of a version in a history. They are half-open, and an open end is NULL. */
#define COLUMN_ID_VALID_FROM UINT32_C(0xffffff03)
#define COLUMN_ID_VALID_TO UINT32_C(0xffffff04)
#define COLUMN_ID_SYSTEM_FROM UINT32_C(0xffffff05)
#define COLUMN_ID_SYSTEM_TO UINT32_C(0xffffff06)

typedef struct {
    /* From 1, and never reused in a relation. Stored batches and running views find a column by
     * its id, so adding, dropping or renaming one rewrites nothing. */
    uint32_t id;
    const char *name;
    sql_type type;
    bool not_null;
    bool default_now;         /* DEFAULT now() */
    const char *default_text; /* a constant DEFAULT in its text form, or NULL */
    /* In a stream, whether the watermark bounds this column: rows that are not late have
     * column >= watermark - time_lag_us. */
    bool is_event_time;
    int64_t time_lag_us;
} field;

typedef struct {
    field *fields;
    uint32_t count;
} schema;

extern const field field_producer, field_arrived;
extern const field field_valid_from, field_valid_to, field_system_from, field_system_to;
/* Those four, in the order in which they follow a version's own. */
extern const field *const period_fields[4];

/* The field's position, or -1. */
int schema_find(const schema *self, const char *name);
int schema_find_id(const schema *self, uint32_t id);
/* How many fields come before _valid_from, if it has that. */
uint32_t schema_own_count(const schema *self);
/* Whether a row may list so many values: its own fields, or those and _valid_from and _valid_to. */
bool schema_takes_row_of(const schema *self, size_t values);
schema *schema_copy(const schema *self, arena *memory);

/* What a row that does not give the column has in it. */
value field_default(const field *self, int64_t now_us, arena *memory);
