/* The files of a partition's histories, each in history/ID, and their upkeep. */
#pragma once

#include "agent/runtime/partition.h"

/* Gives an owned timeline its history, empty unless a checkpoint is being loaded. */
void history_files_attach(partition *home, topic *timeline);

/* Between commits: a little of each history's upkeep. Returns whether there is more. */
bool history_files_maintain(partition *home);
/* The bytes that only a new checkpoint can free, those of dropped tables apart. */
uint64_t history_files_waste(const partition *home);

/* Whether upkeep has yet to take something erased out of a file. Fails if that upkeep has. */
bool history_files_check_erasing(const partition *home, bool *is_erasing, error *err);

/* Between checkpoints: see history_scrub(). */
bool history_files_scrub(const partition *home, error *err);

/* Whether there are files of a table that has been dropped. */
bool history_files_have_strays(const partition *home);
/* Only once the last checkpoint has no such table. */
bool history_files_remove_strays(const partition *home, error *err);
