/* Writes one segment, a block at a time. It remembers its first failure, so callers check once. */
#pragma once

#include "cached_table/history/segments/gather.h"
#include "cached_table/history/segments/segment.h"

typedef struct record_writer record_writer;

typedef struct {
    const schema *fields; /* the times, the key, and the other columns; borrowed */
    uint32_t block_rows;
    bool expires_all_past; /* for record_expiry() */
    segment_facts facts;   /* all but the number and what the records decide */
} segment_plan;

/* The file is made when there is something to write. */
record_writer *record_writer_new(segment_folder *folder, const segment_plan *plan);
/* Removes an unfinished file. */
void record_writer_destroy(record_writer **self);

/* Records come in the order of their keys, and each has a version. */
void record_writer_add(record_writer *self, row_picks picks);
bool record_writer_check(const record_writer *self, error *err);
/* `*made` is NULL if there were no records. The file is not synced. */
bool record_writer_finish(record_writer *self, segment **made, error *err);
