/* A frame's envelope: the header, compression and the checksum. */
#include "topics/frame.h"

#include <endian.h>
#include <inttypes.h>
#include <lz4.h>
#include <xxhash.h>

#include "topics/tokens.h"

#define FRAME_ITEMS 16
/* The checksum is always a uint 64, so that it is found from the end. */
#define MARK_UINT64 0xcf
#define CHECKSUM_BYTES 9
/* Under this size lz4 saves less than it costs to set up. */
#define MIN_COMPRESSED_BYTES 512
/* Packed columns have long stretches that do not compress, which this passes over quickly. */
#define LZ4_ACCELERATION 16

static void write_header(const batch_header *header, buffer *out)
{
    pack_array(out, FRAME_ITEMS);
    pack_uint(out, FRAME_VERSION);
    pack_uint(out, header->topic_id);
    pack_uint(out, header->shard);
    pack_uint(out, header->schema_version);
    pack_uint(out, header->epoch);
    pack_uint(out, header->seq);
    pack_uint(out, header->events);
    pack_uint(out, header->commit);
    pack_int(out, header->commit_time_us);
    pack_int(out, header->watermark_us);
    pack_bool(out, header->end_of_commit);
    pack_uint(out, header->atomic);
    pack_text(out, header->producer);
}

static void write_checksum(size_t start, buffer *out)
{
    uint64_t checksum = htobe64(XXH3_64bits(out->data + start, out->size - start));
    buffer_append_char(out, (char)MARK_UINT64);
    buffer_append(out, &checksum, sizeof checksum);
}

/* Writes nothing unless that saves an eighth. */
static bool write_compressed(slice body, buffer *out)
{
    if (body.size < MIN_COMPRESSED_BYTES || body.size > LZ4_MAX_INPUT_SIZE)
        return false;
    size_t before = out->size;
    pack_uint(out, body.size);
    size_t start = pack_bytes_begin(out);
    char *room = buffer_reserve(out, (size_t)LZ4_compressBound((int)body.size));
    int size = LZ4_compress_fast(body.data, room, (int)body.size, LZ4_compressBound((int)body.size),
                                 LZ4_ACCELERATION);
    if (size <= 0 || (size_t)size > body.size - body.size / 8) {
        out->size = before;
        return false;
    }
    out->size += (size_t)size;
    pack_bytes_end(out, start);
    return true;
}

void frame_write(const frame *self, bool compress, buffer *out)
{
    size_t start = out->size;
    write_header(&self->header, out);
    if (self->compressed || !compress || !write_compressed(self->body, out)) {
        pack_uint(out, self->compressed ? self->plain_bytes : 0);
        pack_bytes(out, self->body);
    }
    write_checksum(start, out);
}

void frame_encode(const batch *rows, bool compress, buffer *out)
{
    frame whole = {.header = rows->header};
    whole.header.events = batch_count_events(rows);
    if (compress) {
        buffer body = {0};
        frame_encode_body(rows, &body);
        whole.body = buffer_slice(&body);
        frame_write(&whole, true, out);
        buffer_free(&body);
        return;
    }
    size_t start = out->size;
    write_header(&whole.header, out);
    pack_uint(out, 0);
    size_t body_start = pack_bytes_begin(out);
    frame_encode_body(rows, out);
    pack_bytes_end(out, body_start);
    write_checksum(start, out);
}

static bool has_right_checksum(slice bytes)
{
    if (bytes.size <= CHECKSUM_BYTES)
        return false;
    size_t covered = bytes.size - CHECKSUM_BYTES;
    uint64_t stored;
    memcpy(&stored, bytes.data + covered + 1, sizeof stored);
    return (uint8_t)bytes.data[covered] == MARK_UINT64 &&
           be64toh(stored) == XXH3_64bits(bytes.data, covered);
}

static void read_header(tokens *input, batch_header *out)
{
    out->topic_id = tokens_uint(input, UINT64_MAX);
    out->shard = (uint32_t)tokens_uint(input, UINT32_MAX);
    out->schema_version = (uint32_t)tokens_uint(input, UINT32_MAX);
    out->epoch = (uint32_t)tokens_uint(input, UINT32_MAX);
    out->seq = tokens_uint(input, UINT64_MAX);
    out->events = (uint32_t)tokens_uint(input, UINT32_MAX);
    out->commit = tokens_uint(input, UINT64_MAX);
    out->commit_time_us = tokens_int(input);
    out->watermark_us = tokens_int(input);
    out->end_of_commit = tokens_next(input, MSGPACK_OBJECT_BOOLEAN).via.boolean;
    out->atomic = (uint8_t)tokens_uint(input, ATOMIC_CONTINUES);
    msgpack_object_str producer = tokens_next(input, MSGPACK_OBJECT_STR).via.str;
    out->producer = (slice){producer.ptr, producer.size};
}

bool frame_open(slice bytes, frame *out, error *err)
{
    if (!has_right_checksum(bytes))
        return error_set(err, SQLSTATE_DAMAGED,
                         "frame of %zu bytes fails its checksum: it is damaged, or is no frame",
                         bytes.size);
    tokens input = {.rest = {bytes.data, bytes.size - CHECKSUM_BYTES}};
    uint32_t items = tokens_array(&input);
    uint64_t version = tokens_uint(&input, UINT64_MAX);
    if (!input.failed && version != FRAME_VERSION)
        return error_set(err, SQLSTATE_UNSUPPORTED,
                         "frame has format version %" PRIu64
                         ", and this Weir reads version %d; use the same release on both sides",
                         version, FRAME_VERSION);

    *out = (frame){0};
    read_header(&input, &out->header);
    size_t expanded_bytes = tokens_uint(&input, LZ4_MAX_INPUT_SIZE);
    out->body = tokens_bytes(&input);
    out->compressed = expanded_bytes > 0;
    out->plain_bytes = out->compressed ? expanded_bytes : out->body.size;
    if (input.failed || items != FRAME_ITEMS || input.rest.size > 0)
        return error_set(err, SQLSTATE_DAMAGED, "frame has a malformed header");
    return true;
}
