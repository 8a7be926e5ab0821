/* Walks jsonb without parsing it. This relies on the text being canonical: valid, with one space
 * after each comma and colon and no other, and with keys in order. */
#pragma once

#include "base/json.h"

json_kind jsonb_kind(slice jsonb);
/* As jsonb_typeof() says it. */
const char *jsonb_kind_name(slice jsonb);

/* The elements of an array or the members of an object. A scalar has none. */
typedef struct {
    slice whole;
    size_t at;
    slice key; /* the present member's, as a JSON string */
    slice value;
} jsonb_cursor;

static inline jsonb_cursor jsonb_open(slice jsonb)
{
    return (jsonb_cursor){.whole = jsonb, .at = 1};
}

bool jsonb_next(jsonb_cursor *self);
int64_t jsonb_length(slice jsonb);

/* A string's own text, and any other value's JSON. It is in `memory` only if it had escapes. */
slice jsonb_text(slice jsonb, arena *memory);

/* These give no `data` if there is no such part. A negative index counts from the end. */
slice jsonb_member(slice jsonb, slice key, arena *memory);
slice jsonb_element(slice jsonb, int64_t index);

/* A step with no `data` is a NULL. */
typedef VECTOR(slice) jsonb_path;

/* Reads an array literal such as {a,"b c",0}. Borrows only from `memory`. */
bool jsonb_path_parse(slice text, jsonb_path *out, arena *memory, error *err);
/* Whether a step can stand for an index of an array. */
bool jsonb_step_index(slice step, int64_t *index);
slice jsonb_step(slice jsonb, slice step, arena *memory);
