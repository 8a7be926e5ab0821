/* Columns of any length in a state file, as a series of batches of bounded size. */
#pragma once

#include "topics/state_file.h"

void columns_save(const column *columns, uint32_t width, uint32_t rows, state_writer *out);
/* Fills in columns whose types are set, and returns their length: 0 after a failure. */
uint32_t columns_load(column *columns, uint32_t width, state_reader *in, arena *memory);

/* Whether the reader has not failed, for loops whose count comes from the file. */
static inline bool state_is_readable(const state_reader *in)
{
    error ignored;
    return state_reader_check(in, &ignored);
}
