/* Checks a directory of any kind that Weir makes, and that its parts belong together. */
#pragma once

#include "cli/check/findings.h"

/* False if it is of no such kind, or is in use. Anything else is a finding. */
bool check_directory(findings *found, const char *directory, error *err);
