/* Keeps an owner from copying its own damage over a replica's good file. Recovery reads little of
 * the older files, so an owner can run for long without meeting it. */
#pragma once

#include "agent/replicas/inventory.h"

/* Reads the whole file, if it is a segment of the log or of a history. */
bool soundness_check(const inventory *files, const char *path, error *err);
