/* What a transaction has read, and whether the log has since changed any of it.
 *
 * Each read is of a pin, and is spoilt by a later event whose old or new row it would have given.
 * Where there are too many reads to keep apart, one of the whole topic stands for them. */
#pragma once

#include "agent/runtime/query.h"
#include "agent/runtime/transaction/pin.h"

/* Queries that outlive their transaction still add to it, so it is shared. */
typedef struct read_set read_set;

read_set *read_set_new(void);
read_set *read_set_retain(read_set *self);
/* Takes NULL too. */
void read_set_release(read_set **self);

/* The rows that have these values in these columns, or that there are none. */
void read_set_add_keys(read_set *self, const pin *source, column_list columns, const column *keys,
                       uint32_t rows, arena *memory);
/* The rows for which a condition over `fields` holds; all of them if it is NULL. */
void read_set_add_scan(read_set *self, const pin *source, const schema *fields,
                       const expr *condition);

/* Checks some more of the log. QUERY_DONE if nothing up to its end is in conflict. */
query_status read_set_check(read_set *self, partition *home, int64_t now_us, error *err);
