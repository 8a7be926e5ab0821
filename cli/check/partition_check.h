/* Checks one copy of a partition: every checksum, and then that a recovery would succeed and leave
 * every retained event readable. */
#pragma once

#include "base/catalog.h"
#include "cli/check/agreement.h"

/* `cluster` is the latest catalog that is known, and `others` gathers what this copy must agree
 * with. Either may be NULL. */
void check_partition(findings *found, const char *directory, const char *name,
                     const catalog *cluster, agreement *others);
