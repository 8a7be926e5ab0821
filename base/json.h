/* JSON as a tree in an arena, with numbers kept as they were written, and jsonb's text. */
#pragma once

#include "base/buffer.h"

#define JSON_MAX_DEPTH 200

typedef enum {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
} json_kind;

typedef struct json_node {
    json_kind kind;
    uint32_t count; /* of elements or members */
    slice text;     /* a string without its escapes; any other scalar as written */
    slice key;      /* of an object's member */
    /* Elements or members, as written: a key may come twice. */
    const struct json_node *first, *next;
} json_node;

/* Checks all of the text. The tree borrows only from `memory`. */
const json_node *json_parse(slice text, arena *memory, error *err);

/* The last member with that key, or NULL. */
const json_node *json_member(const json_node *self, slice key);

/* Appends jsonb's canonical text: shorter keys first and then by bytes, the last of equal keys,
 * and numbers without exponents. */
bool json_format(const json_node *self, buffer *out, error *err);

/* Appends text as a JSON string. */
void json_quote(slice text, buffer *out);
