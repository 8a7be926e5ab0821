/* What `weir check` has found so far. Each finding is a line. */
#pragma once

#include <stdio.h>

#include "base/disk.h"

typedef struct {
    FILE *out;     /* NULL for none */
    bool is_quick; /* checksums only */
    uint64_t files, bytes;
    VECTOR(error) faults;
    arena *memory;
} findings;

/* Damage, or a file that could not be read. */
void findings_fault(findings *self, const error *cause);
PRINTF_LIKE(2) void findings_misfit(findings *self, const char *format, ...);
/* What a crash leaves and the next start mends. `kind` starts the line. */
PRINTF_LIKE(3) void findings_note(findings *self, const char *kind, const char *format, ...);

/* Whether a fault has named that file. */
bool findings_have_named(const findings *self, const char *path);

/* Counts a file as read. */
void findings_count(findings *self, const char *path);
/* Both take a fault as a finding. The second is for any file that state_file.h writes. */
name_list findings_list(findings *self, const char *directory);
bool findings_check_state_file(findings *self, const char *path);

const char *findings_path(findings *self, const char *directory, const char *name);
bool findings_has(findings *self, const char *directory, const char *name);
bool path_ends_with(const char *path, const char *suffix);
