#include <endian.h>

#include "base/calendar.h"
#include "topics/message.h"

enum { MARK_BIN32 = 0xc6, MARK_MAP16 = 0xde };

static int append(void *out, const char *data, size_t size)
{
    buffer_append(out, data, size);
    return 0;
}

#define PACKER(out) (&(msgpack_packer){.data = (out), .callback = append})

void pack_map(buffer *out, size_t pairs)
{
    msgpack_pack_map(PACKER(out), pairs);
}

void pack_array(buffer *out, size_t items)
{
    msgpack_pack_array(PACKER(out), items);
}

void pack_nil(buffer *out)
{
    msgpack_pack_nil(PACKER(out));
}

void pack_bool(buffer *out, bool flag)
{
    if (flag)
        msgpack_pack_true(PACKER(out));
    else
        msgpack_pack_false(PACKER(out));
}

void pack_int(buffer *out, int64_t number)
{
    msgpack_pack_int64(PACKER(out), number);
}

void pack_uint(buffer *out, uint64_t number)
{
    msgpack_pack_uint64(PACKER(out), number);
}

void pack_float(buffer *out, double number)
{
    msgpack_pack_double(PACKER(out), number);
}

void pack_text(buffer *out, slice text)
{
    msgpack_pack_str(PACKER(out), text.size);
    if (text.size > 0)
        buffer_append(out, text.data, text.size);
}

void pack_string(buffer *out, const char *text)
{
    if (text)
        pack_text(out, slice_of(text));
    else
        pack_nil(out);
}

void pack_bytes(buffer *out, slice bytes)
{
    msgpack_pack_bin(PACKER(out), bytes.size);
    if (bytes.size > 0)
        buffer_append(out, bytes.data, bytes.size);
}

size_t pack_bytes_begin(buffer *out)
{
    const uint8_t head[5] = {MARK_BIN32};
    buffer_append(out, head, sizeof head);
    return out->size;
}

void pack_bytes_end(buffer *out, size_t start)
{
    ASSERT(out->size - start <= UINT32_MAX);
    uint32_t size = htobe32((uint32_t)(out->size - start));
    memcpy(out->data + start - sizeof size, &size, sizeof size);
}

void pack_time(buffer *out, int64_t time_us)
{
    int64_t micros = time_us % SECOND_US;
    msgpack_timestamp stamp = {
        .tv_sec = floor_divide(time_us, SECOND_US),
        .tv_nsec = (uint32_t)(micros < 0 ? micros + SECOND_US : micros) * 1000,
    };
    msgpack_pack_timestamp(PACKER(out), &stamp);
}

void pack_object(buffer *out, const msgpack_object *object)
{
    msgpack_pack_object(PACKER(out), *object);
}

map_writer map_begin(buffer *out)
{
    const uint8_t head[3] = {MARK_MAP16};
    map_writer self = {.out = out, .start = out->size};
    buffer_append(out, head, sizeof head);
    return self;
}

buffer *map_key(map_writer *self, const char *key)
{
    ASSERT(self->pairs < UINT16_MAX);
    uint16_t pairs = htobe16((uint16_t)++self->pairs);
    memcpy(self->out->data + self->start + 1, &pairs, sizeof pairs);
    pack_string(self->out, key);
    return self->out;
}

map_writer request_begin(buffer *out, const char *op)
{
    map_writer self = map_begin(out);
    pack_string(map_key(&self, "op"), op);
    return self;
}

void pack_error(buffer *out, const error *failure)
{
    pack_map(out, 1);
    pack_string(out, "error");
    pack_error_fields(out, failure);
}

void pack_error_fields(buffer *out, const error *failure)
{
    map_writer map = map_begin(out);
    pack_string(map_key(&map, "code"), failure->code);

    /* A message may quote outside bytes, and other languages refuse a str that is not UTF-8. */
    slice message = slice_of(failure->message);
    if (slice_is_text(message)) {
        pack_text(map_key(&map, "message"), message);
    } else {
        arena *memory = arena_new();
        pack_string(map_key(&map, "message"), slice_printable(message, message.size, memory));
        arena_destroy(&memory);
    }
    if (failure->position > 0)
        pack_int(map_key(&map, "position"), failure->position);
}
