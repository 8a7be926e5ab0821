/* Turns a backup's catalog into that of a new cluster, which knows no address of the original's and
 * which the original's agents cannot join. */
#pragma once

#include "base/catalog.h"

typedef struct {
    uint64_t seed;       /* equal terms give equal catalogs, on whichever host */
    int64_t agents;      /* puts all partitions on a1 to aN; or 0 to keep the agents as they are */
    bool is_replacement; /* the original is gone, and its sources and sinks go on */
} rebirth_terms;

catalog *rebirth(const catalog *original, rebirth_terms terms);
