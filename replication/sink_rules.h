/* What every kind of sink asks of its options and of its input's changes. */
#pragma once

#include "base/batch.h"
#include "base/relation.h"

/* Refuses any option that is not in `known`, which ends with NULL. */
bool sink_check_options(const relation *sink, const char *const *known, error *err);

/* Whether the old half of an update at `row` differs from its new half in any of these columns. */
bool update_changes(const batch *rows, uint32_t row, column_list columns);
