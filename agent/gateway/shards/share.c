#include "agent/gateway/shards/share.h"

#include "sql/plan/shards/pins.h"

slice share_encode(const batch *rows, const schema *fields, arena *memory)
{
    const batch plain = {.header = {.producer = slice_of("")},
                         .schema = fields,
                         .rows = rows->rows,
                         .columns = rows->columns};
    buffer encoded = {0};
    frame_encode(&plain, false, &encoded);
    const slice kept = {arena_copy(memory, encoded.data, encoded.size), encoded.size};
    buffer_free(&encoded);
    return kept;
}

void share_pack_frames(buffer *out, const frame_list *frames, size_t first, size_t end)
{
    pack_array(out, end - first);
    for (size_t at = first; at < end; at++)
        pack_bytes(out, frames->items[at]);
}

static batch *decode(const msgpack_object *packed, const schema *wanted, size_t max_bytes,
                     arena *memory, error *err)
{
    if (packed->type != MSGPACK_OBJECT_BIN) {
        error_fill(err, SQLSTATE_PROTOCOL, "rows must come as frames");
        return NULL;
    }
    const size_t size = packed->via.bin.size;
    frame opened;
    if (!frame_open((slice){arena_copy(memory, packed->via.bin.ptr, size), size}, &opened, err))
        return NULL;
    batch *rows = frame_decode(&opened, wanted, FRAME_FOREIGN, max_bytes, memory, err);
    if (rows)
        rows->signs = NULL;
    return rows;
}

static bool unpack_within(map_reader *fields, const char *key, const schema *wanted,
                          size_t max_bytes, arena *memory, batch_list *rows)
{
    const msgpack_object_array frames = map_array_or_empty(fields, key);
    for (uint32_t at = 0; at < frames.size; at++) {
        const size_t room = max_bytes - MIN(max_bytes, arena_bytes(memory));
        batch *decoded = decode(&frames.ptr[at], wanted, room, memory, fields->err);
        if (!decoded)
            return false;
        if (decoded->rows > 0)
            ARENA_PUSH(memory, *rows, decoded);
    }
    return !fields->failed;
}

bool share_unpack_frames(map_reader *fields, const char *key, const schema *wanted, arena *memory,
                         batch_list *rows)
{
    return unpack_within(fields, key, wanted, FRAME_NO_LIMIT, memory, rows);
}

void share_pack(buffer *out, const relation *shard, const frame_list *proposed, size_t first,
                size_t end)
{
    map_writer fields = map_begin(out);
    pack_uint(map_key(&fields, "topic_id"), shard->id);
    pack_uint(map_key(&fields, "schema_version"), shard->schema_version);
    share_pack_frames(map_key(&fields, "proposed"), proposed, first, end);
}

static const relation *find_shard(request *asked, map_reader *fields, const relation *whole)
{
    const partition *home = asked->door->home;
    const relation *shard = catalog_find_id(home->catalog, map_uint(fields, "topic_id"));
    const uint64_t schema_version = map_uint(fields, "schema_version");
    if (fields->failed)
        return NULL;
    if (shard && shard->sharding.whole_id == whole->id && !relation_is_exchange(shard) &&
        shard->schema_version == schema_version && partition_owns(home, shard))
        return shard;
    error_fill(&asked->err, SQLSTATE_SERIALIZATION,
               "%s was altered while the statement was on its way; run it again", whole->name);
    return NULL;
}

const write_plan *share_open(request *asked, const invocation *call, const write_plan *whole,
                             batch_list *proposed)
{
    const gateway *door = asked->door;
    const catalog *relations = door->home->catalog;
    arena *memory = call->memory;
    map_reader fields = map_read(map_find(asked->fields.map, "share"), asked->memory, &asked->err);
    const relation *shard = find_shard(asked, &fields, whole->target);
    if (!shard || (whole->proposed &&
                   !unpack_within(&fields, "proposed", &whole->proposed->root->schema,
                                  (size_t)door->limits->max_transaction_bytes, memory, proposed)))
        return NULL;

    write_plan *own = arena_copy(memory, whole, sizeof *whole);
    own->target = shard;
    own->rows = plan_copy_inputs(whole->rows, memory);
    if (whole->rows == whole->proposed) {
        own->rows->inputs.count = 0;
        own->proposed = own->rows;
        return own;
    }
    VECTOR_EACH (input, own->rows->inputs)
        if (input->is_target)
            input->relation = catalog_shard(relations, input->relation, shard->sharding.number);
    return own;
}

typedef struct {
    query_supplier base;
    const plan *source;
    const batch *proposed;
    arena *memory;
    bool *is_given; /* for each input */
} given_rows;

static bool supplies(const query_supplier *base, uint32_t input)
{
    return ((const given_rows *)base)->source->inputs.items[input].is_batch;
}

static query_status supply(query_supplier *base, uint32_t input, const batch **rows,
                           int64_t *deadline_us, error *err)
{
    (void)err;
    given_rows *self = (given_rows *)base;
    *deadline_us = DEADLINE_NOW;
    if (self->is_given[input])
        return QUERY_DONE;
    self->is_given[input] = true;
    *rows = batch_conform(self->proposed, &self->source->inputs.items[input].schema, self->memory);
    return QUERY_READY;
}

static void leave_to_arena(query_supplier *base)
{
    (void)base;
}

query *share_query(gateway *door, const plan *source, const batch *proposed, arena *memory,
                   error *err)
{
    given_rows *self = ARENA_NEW(memory, given_rows);
    *self = (given_rows){.base = {.now_us = door->home->commit_time_us,
                                  .supplies = supplies,
                                  .next = supply,
                                  .destroy = leave_to_arena},
                         .source = source,
                         .proposed = proposed,
                         .memory = memory,
                         .is_given = arena_zeroed(memory, source->inputs.count)};
    return query_new_supplied(door->home, door->cluster, source, &self->base, err);
}
