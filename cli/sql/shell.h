/* SQL typed at a terminal, with line editing. */
#pragma once

#include "cli/sql/script.h"

/* Returns the exit status. A statement that fails does not end the shell. */
int shell_run(script *session);
