/* A shard's share of a statement that writes a sharded relation: the statement itself, which the
 * shard plans again, with the field `share` (docs/protocol.md). */
#pragma once

#include "agent/gateway/statements.h"
#include "agent/runtime/query.h"
#include "agent/runtime/writes.h"

typedef VECTOR(slice) frame_list;

/* The rows, in the columns of `fields`, as a frame in `memory`. */
slice share_encode(const batch *rows, const schema *fields, arena *memory);
void share_pack_frames(buffer *out, const frame_list *frames, size_t first, size_t end);
/* Appends the rows of an array of frames, if the map has that key. They borrow nothing from it. */
bool share_unpack_frames(map_reader *fields, const char *key, const schema *wanted, arena *memory,
                         batch_list *rows);

/* The value of `share`, with the shard's own among the rows that the statement proposes. */
void share_pack(buffer *out, const relation *shard, const frame_list *proposed, size_t first,
                size_t end);

/* The plan for the shard that the request names, and its proposed rows. */
const write_plan *share_open(request *asked, const invocation *call, const write_plan *whole,
                             batch_list *proposed);
/* A query of a plan that reads the proposed rows, outside a transaction. */
query *share_query(gateway *door, const plan *source, const batch *proposed, arena *memory,
                   error *err);
