#include "topics/parcel.h"

#include "topics/frame.h"

static void pack_rejections(buffer *out, const rejection_list *rejected)
{
    pack_array(out, rejected->count);
    VECTOR_EACH (item, *rejected) {
        map_writer map = map_begin(out);
        pack_uint(map_key(&map, "index"), item->index);
        pack_string(map_key(&map, "reason"), item->reason);
        pack_string(map_key(&map, "raw"), item->raw ? item->raw : "");
    }
}

parcel parcel_pack(const batch *rows, const parcel_options *options, bool compress)
{
    parcel_options given = options ? *options : (parcel_options){0};
    parcel out = {.more = given.more};
    map_writer map = request_begin(&out.request, "publish");
    size_t start = pack_bytes_begin(map_key(&map, "batch"));
    frame_encode(rows, compress, &out.request);
    pack_bytes_end(&out.request, start);
    if (given.rejected && given.rejected->count > 0) {
        out.rejected = (uint32_t)given.rejected->count;
        pack_rejections(map_key(&map, "rejected"), given.rejected);
    }
    if (given.has_digest)
        pack_uint(map_key(&map, "digest"), given.digest);
    if (given.more)
        pack_bool(map_key(&map, "more"), true);
    if (given.is_atomic)
        pack_bool(map_key(&map, "atomic"), true);
    if (given.system_time_us)
        pack_time(map_key(&map, "system_time"), *given.system_time_us);
    out.span = out.events = batch_count_events(rows) + out.rejected;
    out.pairs = map.pairs;
    return out;
}

void parcel_free(parcel *self)
{
    buffer_free(&self->request);
    buffer_free(&self->own);
}

void parcel_spread(parcel *self, uint32_t span, slice own)
{
    if (span == self->events)
        return;
    map_writer map = {.out = &self->request, .pairs = self->pairs};
    self->span = span;
    pack_uint(map_key(&map, "span"), span);
    if (self->events > 0) {
        buffer_append(&self->own, own.data, own.size);
        pack_bytes(map_key(&map, "own"), own);
    }
    self->pairs = map.pairs;
}

uint64_t parcel_place(const parcel *self, uint64_t index)
{
    for (size_t at = 0; at < self->own.size; at++) {
        unsigned bits = (uint8_t)self->own.data[at];
        const unsigned count = (unsigned)__builtin_popcount(bits);
        if (index >= count) {
            index -= count;
            continue;
        }
        for (; index > 0; index--)
            bits &= bits - 1;
        return 8 * at + (unsigned)__builtin_ctz(bits);
    }
    return index;
}

map_writer parcel_address(parcel *self, uint64_t topic_id)
{
    map_writer map = {.out = &self->request, .pairs = self->pairs};
    pack_uint(map_key(&map, "topic_id"), topic_id);
    return map;
}

VECTORISED uint32_t own_count(const uint8_t *own, uint32_t bits)
{
    uint32_t count = 0, at = 0;
    for (uint64_t word; at + sizeof word <= bits / 8; at += sizeof word) {
        memcpy(&word, own + at, sizeof word);
        count += (uint32_t)__builtin_popcountll(word);
    }
    for (; at < bits / 8; at++)
        count += (uint32_t)__builtin_popcount(own[at]);
    if (bits % 8)
        count += (uint32_t)__builtin_popcount(own[bits / 8] & ((1U << bits % 8) - 1));
    return count;
}

shipment shipment_make(uint32_t shards)
{
    return (shipment){.parts = memory_zeroed(shards * sizeof(parcel)), .count = shards};
}

void shipment_free(shipment *self)
{
    for (uint32_t at = 0; at < self->count; at++)
        parcel_free(&self->parts[at]);
    free(self->parts);
    *self = (shipment){0};
}

void shipment_list_free(shipment_list *self)
{
    VECTOR_EACH (each, *self)
        shipment_free(each);
    VECTOR_FREE(*self);
}
