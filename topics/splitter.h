/* Turns batches for a sharded relation into parcels for its shards. Does no I/O.
 *
 * Rows gather by shard until one has a full batch, so that a shard's requests are as large as an
 * unsharded topic's. A producer has one numbering for all shards: each parcel of a shipment spans
 * the same numbers, and has the events among them that are its shard's. So each shard tells repeats
 * and gaps by itself, whatever became of the others' parcels. See docs/protocol.md. */
#pragma once

#include "base/relation.h"
#include "topics/parcel.h"

typedef struct splitter splitter;

typedef struct {
    const relation *whole; /* borrowed */
    const schema *fields;  /* of the rows; borrowed */
    /* Every shard hears of every number, also one that has none of the events. A producer whose
     * numbers nobody can use again needs no such thing. */
    bool shares_numbers;
    uint64_t compressed; /* a bit for each shard whose frames are */
} splitter_options;

splitter *splitter_new(const splitter_options *options);
void splitter_destroy(splitter **self);

/* Takes what parcel_pack() would, and adds to `out` whatever is ready to go.
 *
 * A transaction has to keep to one shard, unless it has a system time: that one is staged and
 * checked on all shards, and then committed on each. Any other fails here, as does one with an
 * unreadable event; none of it will be committed, and the splitter is of no further use. */
bool splitter_add(splitter *self, const batch *rows, const parcel_options *options,
                  shipment_list *out, error *err);

/* Whether it holds events that are not part of an open transaction; and lets those go. */
bool splitter_has_loose_events(const splitter *self);
void splitter_flush(splitter *self, shipment_list *out);
