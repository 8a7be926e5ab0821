/* Runs SQL through the parser, the planner and a pipeline, with no agent around it. Rows go in and
 * come out as the text of rows.h. */
#pragma once

#include "agent/operators/pipeline.h"
#include "base/catalog.h"
#include "tests/support/base/rows.h"
#include "tests/support/base/unit.h"

typedef struct {
    arena *memory;  /* lasts as long as the rig */
    arena *scratch; /* is reset after each call of the pipeline */
    catalog *relations;
    plan *plan;
    input_binding *bindings;
    pipeline *running;
    VECTOR(batch *) given; /* since the last rig_output() */
    buffer rejected;       /* "row: reason" lines, with the row as JSON */
    error err;
} query_rig;

/* Runs the statements. The last is the query, or creates the view `v`. */
query_rig *rig_new(const char *script);
void rig_destroy(query_rig **self);

/* In the relation's own columns. */
batch *rig_rows(query_rig *self, const char *name, const char *rows);
/* Pushes the rows to each input that reads the relation, and writes them to each table that is
 * looked up. False, with `err`, if the pipeline stops. */
bool rig_push_batch(query_rig *self, const char *name, const batch *rows);
void rig_push(query_rig *self, const char *name, const char *rows);
void rig_push_at(query_rig *self, const char *name, const char *rows, int64_t watermark_us);

typedef struct {
    const char *name;
    const char *rows;
} rig_table;

/* Runs a finite plan to its end over tables that hold those rows. The list ends with no name. */
bool rig_run(query_rig *self, const rig_table *tables);

/* What came out since the last call. */
const char *rig_output(query_rig *self);
/* Goes on with a new pipeline that has loaded the state of the old one. */
void rig_restart(query_rig *self);
