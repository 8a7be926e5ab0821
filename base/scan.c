#include "base/scan.h"

#include <stdio.h>

#define QUOTED_BYTES 100

void error_fill_quoting(error *err, const char *code, const char *before, slice text,
                        const char *after)
{
    arena *memory = arena_new();
    error_fill(err, code, "%s\"%s\"%s", before, slice_printable(text, QUOTED_BYTES, memory), after);
    arena_destroy(&memory);
}

void error_fill_syntax(error *err, const char *code, const char *type_name, slice text)
{
    char before[96];
    snprintf(before, sizeof before, "invalid input syntax for type %s: ", type_name);
    error_fill_quoting(err, code, before, text, "");
}
