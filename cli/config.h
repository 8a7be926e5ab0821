/* Reads a configuration or cluster file, which may have a byte order mark or be UTF-16. */
#pragma once

#include "deploy/config_text.h"

bool config_load(const char *path, arena *memory, config_lines *out, error *err);
/* Says what is wrong with such a file, and returns the exit status for that. */
int config_refuse(const error *cause);
