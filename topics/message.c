/* Reading makes libmsgpack's objects without its unpacker, which reserves whatever a length claims,
 * cannot use an arena, and stops at 32 levels. */
#include "topics/message.h"

#include "base/type.h"

enum { MARK_FIRST = 0xc0, MARK_UNUSED = 0xc1, MARK_TRUE = 0xc3, EXTENSION_TIME = -1 };

/* The markers from 0xc0 to 0xdf: each is followed by a big-endian value or length. */
static const struct {
    uint8_t type;
    uint8_t number_bytes;
    uint8_t fixed_length;
} markers[32] = {
    {MSGPACK_OBJECT_NIL, 0, 0},
    {MSGPACK_OBJECT_NIL, 0, 0},
    {MSGPACK_OBJECT_BOOLEAN, 0, 0},
    {MSGPACK_OBJECT_BOOLEAN, 0, 0},
    {MSGPACK_OBJECT_BIN, 1, 0},
    {MSGPACK_OBJECT_BIN, 2, 0},
    {MSGPACK_OBJECT_BIN, 4, 0},
    {MSGPACK_OBJECT_EXT, 1, 0},
    {MSGPACK_OBJECT_EXT, 2, 0},
    {MSGPACK_OBJECT_EXT, 4, 0},
    {MSGPACK_OBJECT_FLOAT32, 4, 0},
    {MSGPACK_OBJECT_FLOAT64, 8, 0},
    {MSGPACK_OBJECT_POSITIVE_INTEGER, 1, 0},
    {MSGPACK_OBJECT_POSITIVE_INTEGER, 2, 0},
    {MSGPACK_OBJECT_POSITIVE_INTEGER, 4, 0},
    {MSGPACK_OBJECT_POSITIVE_INTEGER, 8, 0},
    {MSGPACK_OBJECT_NEGATIVE_INTEGER, 1, 0},
    {MSGPACK_OBJECT_NEGATIVE_INTEGER, 2, 0},
    {MSGPACK_OBJECT_NEGATIVE_INTEGER, 4, 0},
    {MSGPACK_OBJECT_NEGATIVE_INTEGER, 8, 0},
    {MSGPACK_OBJECT_EXT, 0, 1},
    {MSGPACK_OBJECT_EXT, 0, 2},
    {MSGPACK_OBJECT_EXT, 0, 4},
    {MSGPACK_OBJECT_EXT, 0, 8},
    {MSGPACK_OBJECT_EXT, 0, 16},
    {MSGPACK_OBJECT_STR, 1, 0},
    {MSGPACK_OBJECT_STR, 2, 0},
    {MSGPACK_OBJECT_STR, 4, 0},
    {MSGPACK_OBJECT_ARRAY, 2, 0},
    {MSGPACK_OBJECT_ARRAY, 4, 0},
    {MSGPACK_OBJECT_MAP, 2, 0},
    {MSGPACK_OBJECT_MAP, 4, 0},
};

static uint64_t big_endian(const char *data, size_t bytes)
{
    uint64_t number = 0;
    for (size_t i = 0; i < bytes; i++)
        number = number << 8 | (uint8_t)data[i];
    return number;
}

static bool take(slice *input, uint64_t bytes, const char **start)
{
    if (bytes > input->size)
        return false;
    *start = input->data;
    input->data += bytes;
    input->size -= bytes;
    return true;
}

/* Gives a token whose type is set the meaning of its number. */
static bool finish_token(slice *input, uint64_t number, msgpack_object *out)
{
    const char *start;
    switch (out->type) {
    case MSGPACK_OBJECT_STR:
        out->via.str.size = (uint32_t)number;
        return take(input, number, &out->via.str.ptr);
    case MSGPACK_OBJECT_BIN:
        out->via.bin.size = (uint32_t)number;
        return take(input, number, &out->via.bin.ptr);
    case MSGPACK_OBJECT_EXT:
        if (!take(input, number + 1, &start))
            return false;
        out->via.ext = (msgpack_object_ext){(int8_t)*start, (uint32_t)number, start + 1};
        return true;
    case MSGPACK_OBJECT_ARRAY:
        out->via.array = (msgpack_object_array){(uint32_t)number, NULL};
        return true;
    case MSGPACK_OBJECT_MAP:
        out->via.map = (msgpack_object_map){(uint32_t)number, NULL};
        return true;
    case MSGPACK_OBJECT_FLOAT32: {
        float single;
        memcpy(&single, &(uint32_t){(uint32_t)number}, sizeof single);
        out->via.f64 = single;
        return true;
    }
    default:
        out->via.u64 = number;
        return true;
    }
}

bool message_token(slice *input, msgpack_object *out)
{
    const char *start;
    if (!take(input, 1, &start))
        return false;
    uint8_t mark = (uint8_t)*start;
    if (mark < 0x80 || mark >= 0xe0) {
        out->type = mark < 0x80 ? MSGPACK_OBJECT_POSITIVE_INTEGER : MSGPACK_OBJECT_NEGATIVE_INTEGER;
        out->via.i64 = mark < 0x80 ? mark : mark - 0x100;
        return true;
    }
    if (mark < MARK_FIRST) {
        out->type = mark < 0x90   ? MSGPACK_OBJECT_MAP
                    : mark < 0xa0 ? MSGPACK_OBJECT_ARRAY
                                  : MSGPACK_OBJECT_STR;
        return finish_token(input, mark & (mark < 0xa0 ? 0x0f : 0x1f), out);
    }

    size_t bytes = markers[mark - MARK_FIRST].number_bytes;
    if (mark == MARK_UNUSED || !take(input, bytes, &start))
        return false;
    uint64_t number = big_endian(start, bytes) + markers[mark - MARK_FIRST].fixed_length;
    out->type = markers[mark - MARK_FIRST].type;
    if (out->type == MSGPACK_OBJECT_BOOLEAN) {
        out->via.boolean = mark == MARK_TRUE;
        return true;
    }
    if (out->type == MSGPACK_OBJECT_NEGATIVE_INTEGER) {
        if ((uint8_t)*start < 0x80)
            out->type = MSGPACK_OBJECT_POSITIVE_INTEGER;
        else if (bytes < sizeof number)
            number |= UINT64_MAX << 8 * bytes;
    }
    return finish_token(input, number, out);
}

static uint64_t count_children(const msgpack_object *token)
{
    if (token->type == MSGPACK_OBJECT_MAP)
        return UINT64_C(2) * token->via.map.size;
    return token->type == MSGPACK_OBJECT_ARRAY ? token->via.array.size : 0;
}

static bool is_unused_marker(slice input)
{
    return input.size > 0 && (uint8_t)input.data[0] == MARK_UNUSED;
}

static bool fail_on_marker(size_t offset, error *err)
{
    return error_set(err, SQLSTATE_PROTOCOL, "not msgpack: byte 0xc1 at offset %zu", offset);
}

bool message_measure(slice bytes, size_t *size, error *err)
{
    slice rest = bytes;
    *size = 0;
    for (uint64_t awaited = 1; awaited > 0; awaited--) {
        msgpack_object token;
        if (is_unused_marker(rest))
            return fail_on_marker(bytes.size - rest.size, err);
        if (awaited > rest.size || !message_token(&rest, &token))
            return true;
        awaited += count_children(&token);
    }
    *size = bytes.size - rest.size;
    return true;
}

typedef struct {
    slice rest;
    size_t total_bytes;
    uint64_t awaited; /* values that are claimed and not yet read; each takes a byte at least */
    uint64_t values;
    arena *memory;
    error *err;
} parser;

static bool fail_as_cut_short(const parser *self)
{
    return error_set(self->err, SQLSTATE_PROTOCOL,
                     "msgpack message of %zu bytes is cut short: it claims more than it holds",
                     self->total_bytes);
}

static bool claim(parser *self, uint64_t children, int depth)
{
    self->awaited += children;
    self->values += children;
    if (self->awaited > self->rest.size)
        return fail_as_cut_short(self);
    if (depth >= MESSAGE_MAX_DEPTH)
        return error_set(self->err, SQLSTATE_LIMIT, "msgpack message nests more than %d deep",
                         MESSAGE_MAX_DEPTH);
    if (self->values > MESSAGE_MAX_VALUES)
        return error_set(self->err, SQLSTATE_LIMIT,
                         "msgpack message has more than %d values; send fewer at a time",
                         MESSAGE_MAX_VALUES);
    return true;
}

static bool parse_object(parser *self, int depth, msgpack_object *out)
{
    if (is_unused_marker(self->rest))
        return fail_on_marker(self->total_bytes - self->rest.size, self->err);
    if (!message_token(&self->rest, out))
        return fail_as_cut_short(self);
    self->awaited--;
    uint64_t children = count_children(out);
    if (children == 0)
        return true;
    if (!claim(self, children, depth))
        return false;

    if (out->type == MSGPACK_OBJECT_ARRAY) {
        out->via.array.ptr = ARENA_ARRAY(self->memory, msgpack_object, children);
        for (uint32_t i = 0; i < children; i++)
            if (!parse_object(self, depth + 1, &out->via.array.ptr[i]))
                return false;
        return true;
    }
    out->via.map.ptr = ARENA_ARRAY(self->memory, msgpack_object_kv, out->via.map.size);
    for (uint32_t i = 0; i < out->via.map.size; i++)
        if (!parse_object(self, depth + 1, &out->via.map.ptr[i].key) ||
            !parse_object(self, depth + 1, &out->via.map.ptr[i].val))
            return false;
    return true;
}

const msgpack_object *message_parse(slice bytes, arena *memory, error *err)
{
    parser self = {bytes, bytes.size, .awaited = 1, .memory = memory, .err = err};
    msgpack_object *object = ARENA_NEW(memory, msgpack_object);
    if (!parse_object(&self, 0, object))
        return NULL;
    if (self.rest.size > 0) {
        error_fill(err, SQLSTATE_PROTOCOL,
                   "message is not one msgpack value: %zu bytes follow %s; send one msgpack map",
                   self.rest.size, object_kind_name(object));
        return NULL;
    }
    return object;
}

static void unpack_error(const msgpack_object *object, arena *memory, error *out)
{
    map_reader map = map_read(object, memory, out);
    const char *code = map_string(&map, "code");
    const char *message = map_string(&map, "message");
    int64_t position = map_int_or(&map, "position", 0);
    if (map.failed) {
        error_prepend(out, "malformed error in a reply");
        return;
    }
    error_fill(out, strlen(code) == sizeof out->code - 1 ? code : SQLSTATE_PROTOCOL, "%s", message);
    out->position = position > 0 && position <= INT32_MAX ? (int)position : 0;
}

const msgpack_object *message_parse_reply(slice bytes, arena *memory, error *err)
{
    const msgpack_object *object = message_parse(bytes, memory, err);
    if (!object)
        return NULL;
    if (object->type != MSGPACK_OBJECT_MAP) {
        error_fill(err, SQLSTATE_PROTOCOL, "reply is %s, not a map", object_kind_name(object));
        return NULL;
    }
    const msgpack_object *failure = map_find(object, "error");
    if (!failure)
        return object;
    unpack_error(failure, memory, err);
    return NULL;
}

bool object_time(const msgpack_object *object, int64_t *time_us)
{
    if (object->type != MSGPACK_OBJECT_EXT || object->via.ext.type != EXTENSION_TIME)
        return false;
    const char *data = object->via.ext.ptr;
    int64_t seconds, nanos = 0;
    if (object->via.ext.size == 4) {
        seconds = (int64_t)big_endian(data, 4);
    } else if (object->via.ext.size == 8) {
        seconds = (int64_t)(big_endian(data, 8) & ((UINT64_C(1) << 34) - 1));
        nanos = (int64_t)(big_endian(data, 8) >> 34);
    } else if (object->via.ext.size == 12) {
        nanos = (int64_t)big_endian(data, 4);
        seconds = (int64_t)big_endian(data + 4, 8);
    } else {
        return false;
    }
    int128 micros = (int128)seconds * SECOND_US + (nanos + 500) / 1000;
    *time_us = (int64_t)micros;
    return nanos < 1000 * SECOND_US && micros == *time_us;
}

const char *object_kind_name(const msgpack_object *object)
{
    static const char *const names[] = {
        [MSGPACK_OBJECT_NIL] = "nil",
        [MSGPACK_OBJECT_BOOLEAN] = "a boolean",
        [MSGPACK_OBJECT_POSITIVE_INTEGER] = "an integer",
        [MSGPACK_OBJECT_NEGATIVE_INTEGER] = "a negative integer",
        [MSGPACK_OBJECT_FLOAT32] = "a float",
        [MSGPACK_OBJECT_FLOAT64] = "a float",
        [MSGPACK_OBJECT_STR] = "a string",
        [MSGPACK_OBJECT_ARRAY] = "an array",
        [MSGPACK_OBJECT_MAP] = "a map",
        [MSGPACK_OBJECT_BIN] = "binary data",
        [MSGPACK_OBJECT_EXT] = "an extension value",
    };
    int64_t time_us;
    return object_time(object, &time_us) ? "a timestamp" : names[object->type];
}
