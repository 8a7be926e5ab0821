/* Rows as other languages send and expect them: a msgpack map or array for each event. */
#pragma once

#include "base/batch.h"
#include "topics/message.h"

/* An event that was not accepted. `index` counts from 0 among the events that came together. */
typedef struct {
    uint32_t index;
    const char *reason;
    const char *raw; /* the event as text */
} rejection;

typedef VECTOR(rejection) rejection_list;

void pack_value(buffer *out, type_id type, const value *item);
/* Takes the type's own msgpack form, any other that loses nothing, or the text form. */
bool unpack_value(const msgpack_object *object, sql_type type, arena *memory, value *out,
                  error *err);
/* For a query's parameter: the type that the object's form suggests. A string or nil is
 * TYPE_UNKNOWN, like a quoted literal. */
bool unpack_parameter(const msgpack_object *object, arena *memory, sql_type *type, value *out,
                      error *err);

void pack_row_array(buffer *out, const batch *rows, uint32_t row);
/* An array with a map for each event. With `with_op` each starts with `_op`, and an update gives
 * only its new row. */
void pack_event_maps(buffer *out, const batch *rows, bool with_op);

/* The good events as a batch, in order; each of the others adds to `rejected`, in `memory`. A map
 * that lacks a column gives its default, and a key that is no column is ignored. With
 * `allow_deletes`, a map whose `_op` is "delete" becomes a delete. An array may leave out a
 * timeline's _valid_from and _valid_to, and has no _system_from. */
batch *unpack_events(msgpack_object_array events, const schema *fields, bool allow_deletes,
                     int64_t now_us, arena *memory, rejection_list *rejected);

/* "insert", "update" or "delete". */
const char *sign_name(sign row_sign);

/* Appends any object as JSON. False if some part has no JSON form, and is only described. */
bool object_format_json(const msgpack_object *object, arena *memory, buffer *out);

/* How much of a rejected event is kept as its `raw`. */
#define MAX_RAW_BYTES (64 << 10)
