/* One input of a query in a transaction: the snapshot's rows, less those whose keys the transaction
 * has written, and then its own. It notes what is read. */
#pragma once

#include "agent/operators/lookup_layer.h"
#include "agent/runtime/feed.h"
#include "agent/runtime/transaction/read_set.h"
#include "agent/runtime/transaction/shadow.h"

typedef struct {
    lookup_layer layer;
    const plan_input *wanted;
    pin *stored;
    read_set *reads; /* NULL if they are not checked */
    int64_t time_us; /* of the snapshot */

    bool has_own;
    shadow_view own;
    const schema *stored_fields; /* those wanted, and with `has_own` the key too */

    /* Of a look-up. */
    column_list index_columns;
    ctable_index *own_index;

    /* Of a scan. */
    bool is_past_stored;
    uint32_t place;
    history_filter filter;
    history_scan *versions;
    feed *events;
    event_wish wish;
    batch_list own_events;
} reader;

/* Makes `layer` answer for it. */
void reader_start_lookups(reader *self, column_list index_columns);
/* With QUERY_READY, rows that may be none. */
query_status reader_next(reader *self, arena *memory, const batch **rows, error *err);
void reader_release(reader *self);
