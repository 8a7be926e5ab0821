/* A directory that a backup or a restore fills. It is marked from the first moment to the last, so
 * that a part is never taken for the whole. */
#pragma once

#include "base/disk.h"

/* It must be missing or empty. */
bool directory_check_unused(const char *directory, error *err);
bool directory_check_finished(const char *directory, error *err);

/* Makes an unused directory private to its owner, locks it, and marks it with this text. */
disk_file *unfinished_begin(const char *directory, const char *text, error *err);
bool unfinished_end(const char *directory, error *err);
