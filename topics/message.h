/* msgpack for requests, replies and small records: libmsgpack, made safe for outside input and
 * short to call. */
#pragma once

#include <msgpack.h>

#include "base/buffer.h"

void pack_map(buffer *out, size_t pairs);
void pack_array(buffer *out, size_t items);
void pack_nil(buffer *out);
void pack_bool(buffer *out, bool flag);
void pack_int(buffer *out, int64_t number);
void pack_uint(buffer *out, uint64_t number);
void pack_float(buffer *out, double number);
void pack_text(buffer *out, slice text);
/* Nil for NULL. */
void pack_string(buffer *out, const char *text);
void pack_bytes(buffer *out, slice bytes);
/* As the timestamp extension. */
void pack_time(buffer *out, int64_t time_us);
void pack_object(buffer *out, const msgpack_object *object);

/* A map whose pairs are counted as they are added. */
typedef struct {
    buffer *out;
    size_t start;
    uint32_t pairs;
} map_writer;

map_writer map_begin(buffer *out);
/* Writes the key, and returns the buffer for the value: pack_int(map_key(&map, "seq"), 7). The map
 * is whole after each value; there is nothing to end. */
buffer *map_key(map_writer *self, const char *key);
/* A map that starts with {op: name}. */
map_writer request_begin(buffer *out, const char *op);

/* {error: {code, message, position?}} */
void pack_error(buffer *out, const error *failure);
/* Only the inner map, for a reply that has more to say. */
void pack_error_fields(buffer *out, const error *failure);

/* Reads exactly one object into `memory`; its strings point into `bytes`. Claimed lengths are
 * checked against the input before anything is reserved. */
const msgpack_object *message_parse(slice bytes, arena *memory, error *err);
/* The same for a reply: one that is no map, or that carries an error, fails with it. */
const msgpack_object *message_parse_reply(slice bytes, arena *memory, error *err);
/* The size of the object at the start of `bytes`, or 0 if it is incomplete. */
bool message_measure(slice bytes, size_t *size, error *err);

/* NULL if the key is missing or nil, or if `map` is no map. */
const msgpack_object *map_find(const msgpack_object *map, const char *key);

/* Reads a map's fields and remembers the first fault, so that the caller checks `failed` once, at
 * the end. A field that is missing or of the wrong type reads as zero or empty. */
typedef struct {
    const msgpack_object *map;
    arena *memory;
    error *err;
    bool failed;
} map_reader;

map_reader map_read(const msgpack_object *map, arena *memory, error *err);
bool map_has(const map_reader *self, const char *key);
int64_t map_int(map_reader *self, const char *key);
uint64_t map_uint(map_reader *self, const char *key);
int64_t map_time(map_reader *self, const char *key);
/* Checked to be text, and zero-terminated. */
const char *map_string(map_reader *self, const char *key);
slice map_bytes(map_reader *self, const char *key);
msgpack_object_array map_array(map_reader *self, const char *key);
/* For these, a missing field is no fault. */
bool map_flag(map_reader *self, const char *key);
int64_t map_int_or(map_reader *self, const char *key, int64_t otherwise);
const char *map_string_or(map_reader *self, const char *key, const char *otherwise);
msgpack_object_array map_array_or_empty(map_reader *self, const char *key);

/* Bounds on what one message may make its reader do. */
#define MESSAGE_MAX_DEPTH 200
#define MESSAGE_MAX_VALUES (16 << 20)

/* Takes one token from the front of `input`: a whole scalar, or the head of an array or map, whose
 * `ptr` is NULL. False if the input ends first or is no msgpack. */
bool message_token(slice *input, msgpack_object *out);

/* Whether it is the timestamp extension, within what microseconds can count. Rounds to those. */
bool object_time(const msgpack_object *object, int64_t *time_us);
/* For messages: "a string". */
const char *object_kind_name(const msgpack_object *object);

/* Starts a bin whose bytes the caller appends, and gives what pack_bytes_end() needs. */
size_t pack_bytes_begin(buffer *out);
void pack_bytes_end(buffer *out, size_t start);
