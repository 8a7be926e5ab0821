/* A CTable's rows in a checkpoint. */
#pragma once

#include "cached_table/ctable.h"
#include "topics/state_file.h"

/* Writes the snapshot's next batch, so that writers go on between the calls. Returns false once it
 * has written the end. */
bool ctable_save_step(ctable_snapshot *snapshot, const schema *fields, state_writer *out,
                      arena *scratch);

/* Fills an empty table, as commit `commit`. A failure is left in the reader. */
void ctable_load(ctable *table, uint64_t commit, state_reader *in);
