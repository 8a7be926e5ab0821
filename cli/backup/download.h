/* Copies the files of a cut, from all partitions at once. */
#pragma once

#include "cli/backup/cut.h"

/* Makes them durable under `directory`. */
bool cut_download(cut *source, const char *directory, error *err);
