/* Each batch follows a 1, and a 0 ends the table. */
#include "cached_table/checkpoint.h"

#include "cached_table/table.h"

bool ctable_save_step(ctable_snapshot *snapshot, const schema *fields, state_writer *out,
                      arena *scratch)
{
    const batch *rows = ctable_snapshot_next(snapshot, fields, scratch);
    state_write_int(out, rows != NULL);
    if (rows)
        state_write_batch(out, rows);
    return rows != NULL;
}

void ctable_load(ctable *table, uint64_t commit, state_reader *in)
{
    ASSERT(table->row_count == 0);
    arena *memory = arena_new();
    ctable_begin(table, commit, UINT64_MAX);
    for (int64_t more; (more = state_read_int(in)) != 0; arena_reset(memory)) {
        const batch *rows =
            more == 1 ? state_read_batch(in, &table->definition->schema, memory) : NULL;
        write_result result;
        error err;
        if (!rows || rows->signs)
            state_reader_fail(in, "a CTable's rows are not where they belong");
        else if (!ctable_write(table, rows, (write_rules){.on_conflict = CONFLICT_FAIL}, NULL,
                               &result, &err))
            state_reader_fail(in, err.message);
    }
    ctable_commit(table);
    arena_destroy(&memory);
}
