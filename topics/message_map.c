#include "topics/message.h"

const msgpack_object *map_find(const msgpack_object *map, const char *key)
{
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    size_t size = strlen(key);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && pair->key.via.str.size == size &&
            memcmp(pair->key.via.str.ptr, key, size) == 0)
            return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
    }
    return NULL;
}

map_reader map_read(const msgpack_object *map, arena *memory, error *err)
{
    map_reader self = {.map = map, .memory = memory, .err = err};
    if (!map || map->type != MSGPACK_OBJECT_MAP) {
        error_fill(err, SQLSTATE_PROTOCOL, "expected a msgpack map, but found %s",
                   map ? object_kind_name(map) : "nothing");
        self.failed = true;
    }
    return self;
}

bool map_has(const map_reader *self, const char *key)
{
    return map_find(self->map, key) != NULL;
}

static void note_fault(map_reader *self, const char *key, const char *expected)
{
    if (self->failed)
        return;
    self->failed = true;
    const msgpack_object *found = map_find(self->map, key);
    if (found)
        error_fill(self->err, SQLSTATE_PROTOCOL, "field \"%s\" must be %s, but is %s", key,
                   expected, object_kind_name(found));
    else
        error_fill(self->err, SQLSTATE_PROTOCOL, "field \"%s\" is missing; it must be %s", key,
                   expected);
}

static const msgpack_object *require(map_reader *self, const char *key, msgpack_object_type type,
                                     const char *expected)
{
    const msgpack_object *found = map_find(self->map, key);
    if (found && found->type == type)
        return found;
    note_fault(self, key, expected);
    return NULL;
}

int64_t map_int(map_reader *self, const char *key)
{
    const msgpack_object *found = map_find(self->map, key);
    if (found && (found->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
                  (found->type == MSGPACK_OBJECT_POSITIVE_INTEGER && found->via.u64 <= INT64_MAX)))
        return found->via.i64;
    note_fault(self, key, "a signed 64-bit integer");
    return 0;
}

uint64_t map_uint(map_reader *self, const char *key)
{
    const msgpack_object *found =
        require(self, key, MSGPACK_OBJECT_POSITIVE_INTEGER, "an integer of 0 or more");
    return found ? found->via.u64 : 0;
}

int64_t map_time(map_reader *self, const char *key)
{
    const msgpack_object *found = map_find(self->map, key);
    int64_t time_us;
    if (found && object_time(found, &time_us))
        return time_us;
    note_fault(self, key, "a timestamp");
    return 0;
}

const char *map_string(map_reader *self, const char *key)
{
    const msgpack_object *found = require(self, key, MSGPACK_OBJECT_STR, "a string");
    if (!found)
        return "";
    slice text = {found->via.str.ptr, found->via.str.size};
    if (slice_is_text(text))
        return arena_strndup(self->memory, text.data, text.size);
    if (!self->failed)
        error_fill(self->err, SQLSTATE_BAD_ENCODING,
                   "field \"%s\" must be UTF-8 text with no zero byte", key);
    self->failed = true;
    return "";
}

slice map_bytes(map_reader *self, const char *key)
{
    const msgpack_object *found = require(self, key, MSGPACK_OBJECT_BIN, "binary data");
    return found ? (slice){found->via.bin.ptr, found->via.bin.size} : slice_of("");
}

msgpack_object_array map_array(map_reader *self, const char *key)
{
    const msgpack_object *found = require(self, key, MSGPACK_OBJECT_ARRAY, "an array");
    return found ? found->via.array : (msgpack_object_array){0};
}

bool map_flag(map_reader *self, const char *key)
{
    if (!map_has(self, key))
        return false;
    const msgpack_object *found = require(self, key, MSGPACK_OBJECT_BOOLEAN, "a boolean");
    return found && found->via.boolean;
}

int64_t map_int_or(map_reader *self, const char *key, int64_t otherwise)
{
    return map_has(self, key) ? map_int(self, key) : otherwise;
}

const char *map_string_or(map_reader *self, const char *key, const char *otherwise)
{
    return map_has(self, key) ? map_string(self, key) : otherwise;
}

msgpack_object_array map_array_or_empty(map_reader *self, const char *key)
{
    return map_has(self, key) ? map_array(self, key) : (msgpack_object_array){0};
}
