/* What a fuzz target defines, and what all of them share. A target fails by crashing, by a
 * sanitizer's report, or by an ASSERT of some property that every input must keep. */
#pragma once

#include "base/disk.h"
#include "tests/support/base/rows.h"

/* Gives fuzz_seed() some inputs that are well formed, made by the real writer where there is one.
 */
void fuzz_make_seeds(arena *memory);
/* `input` has no slack after it. `memory` is empty. */
void fuzz_one(slice input, arena *memory);

void fuzz_seed(slice input);
/* A seed whose first byte is for fuzz_choose(). */
void fuzz_seed_choice(unsigned choice, slice input);
/* Takes the input's first byte, as a number under `count`. */
unsigned fuzz_choose(slice *input, unsigned count);

#define FUZZ_BYTES(literal) ((slice){literal, sizeof(literal) - 1})

/* A column of each type, and rows of them with NULLs, extremes and long strings. */
const schema *fuzz_fields(void);
batch *fuzz_rows(arena *memory);
/* Reads every value, and gives them all as text. */
slice fuzz_format(const batch *rows, arena *memory);

/* Makes or replaces a file. */
void fuzz_write_file(disk *storage, const char *path, slice contents);
