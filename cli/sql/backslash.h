/* The shell's own commands, which have psql's names. */
#pragma once

#include "cli/sql/script.h"

typedef enum { BACKSLASH_DONE, BACKSLASH_FAILED, BACKSLASH_QUIT } backslash_status;

/* The line starts with its backslash. A statement that is pending stays so. */
backslash_status backslash_run(script *session, slice line);

/* Each command's name, from 0, and then NULL. */
const char *backslash_name(size_t index);
