#include "topics/events.h"

#include <strings.h>

const char *sign_name(sign row_sign)
{
    return row_sign == SIGN_INSERT ? "insert" : row_sign == SIGN_DELETE ? "delete" : "update";
}

static void pack_cell(buffer *out, const batch *rows, uint32_t row, uint32_t at)
{
    value item = column_get(&rows->columns[at], row);
    pack_value(out, rows->schema->fields[at].type.id, &item);
}

void pack_row_array(buffer *out, const batch *rows, uint32_t row)
{
    pack_array(out, rows->schema->count);
    for (uint32_t at = 0; at < rows->schema->count; at++)
        pack_cell(out, rows, row, at);
}

void pack_event_maps(buffer *out, const batch *rows, bool with_op)
{
    pack_array(out, batch_count_events(rows));
    for (uint32_t row = 0; row < rows->rows; row++) {
        if (batch_sign(rows, row) == SIGN_UPDATE_OLD)
            continue;
        pack_map(out, rows->schema->count + with_op);
        if (with_op) {
            pack_string(out, "_op");
            pack_string(out, sign_name(batch_sign(rows, row)));
        }
        for (uint32_t at = 0; at < rows->schema->count; at++) {
            pack_string(out, rows->schema->fields[at].name);
            pack_cell(out, rows, row, at);
        }
    }
}

typedef struct {
    const schema *fields;
    bool allow_deletes;
    arena *memory;
    slice *names;
    value *defaults;
    /* Of the event at hand: what it gives for each column, or NULL; then what that comes to. */
    const msgpack_object **given;
    value *values;
    bool deletes;
} event_reader;

/* Events mostly list their keys in the columns' order, so the search starts at `expected`. */
static int find_exactly(const event_reader *self, slice key, uint32_t expected)
{
    uint32_t count = self->fields->count;
    for (uint32_t tried = 0, at = expected; tried < count; tried++, at++) {
        at = at < count ? at : 0;
        if (slice_equal(self->names[at], key))
            return (int)at;
    }
    return -1;
}

/* SQL folds names to lower case, so the column for the key "busId" is usually busid. */
static int find_in_any_case(const event_reader *self, slice key)
{
    for (uint32_t at = 0; at < self->fields->count; at++)
        if (!self->given[at] && self->names[at].size == key.size &&
            strncasecmp(self->names[at].data, key.data, key.size) == 0)
            return (int)at;
    return -1;
}

static bool read_op(event_reader *self, const msgpack_object *op, error *err)
{
    slice name =
        op->type == MSGPACK_OBJECT_STR ? (slice){op->via.str.ptr, op->via.str.size} : slice_of("");
    self->deletes = slice_is(name, "delete");
    return self->deletes || op->type == MSGPACK_OBJECT_NIL || slice_is(name, "insert") ||
           slice_is(name, "update") || slice_is(name, "upsert") ||
           error_set(err, SQLSTATE_BAD_PARAMETER,
                     "_op must be \"insert\", \"update\", \"upsert\" or \"delete\"");
}

static bool match_map(event_reader *self, msgpack_object_map event, error *err)
{
    memset(self->given, 0, self->fields->count * sizeof *self->given);
    uint32_t expected = 0;
    for (uint32_t i = 0; i < event.size; i++) {
        const msgpack_object_kv *pair = &event.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR)
            return error_set(err, SQLSTATE_DATA, "a key must be a string, but one is %s",
                             object_kind_name(&pair->key));
        slice key = {pair->key.via.str.ptr, pair->key.via.str.size};
        if (self->allow_deletes && slice_is(key, "_op")) {
            if (!read_op(self, &pair->val, err))
                return false;
            continue;
        }
        int at = find_exactly(self, key, expected);
        if (at < 0)
            at = find_in_any_case(self, key);
        if (at >= 0) {
            self->given[at] = &pair->val;
            expected = (uint32_t)at + 1;
        }
    }
    return true;
}

static bool match_columns(event_reader *self, const msgpack_object *event, error *err)
{
    self->deletes = false;
    if (event->type == MSGPACK_OBJECT_MAP)
        return match_map(self, event->via.map, err);
    if (event->type != MSGPACK_OBJECT_ARRAY)
        return error_set(err, SQLSTATE_DATA, "an event must be a map or an array, but this is %s",
                         object_kind_name(event));
    const uint32_t size = event->via.array.size;
    if (!schema_takes_row_of(self->fields, size))
        return error_set(err, SQLSTATE_DATA,
                         "event has %u values for %u columns; give all of them, or send a map",
                         size, schema_own_count(self->fields));
    for (uint32_t at = 0; at < self->fields->count; at++)
        self->given[at] = at < size ? &event->via.array.ptr[at] : NULL;
    return true;
}

static bool read_event(event_reader *self, const msgpack_object *event, error *err)
{
    if (!match_columns(self, event, err))
        return false;
    for (uint32_t at = 0; at < self->fields->count; at++) {
        const field *definition = &self->fields->fields[at];
        value *item = &self->values[at];
        if (!self->given[at])
            *item = self->defaults[at];
        else if (!unpack_value(self->given[at], definition->type, self->memory, item, err))
            return error_context(err, "column \"%s\"", definition->name);
        /* A delete needs only its key, which the table checks. */
        if (item->is_null && definition->not_null && !self->deletes)
            return error_set(err, SQLSTATE_NOT_NULL,
                             "null value in column \"%s\" violates not-null constraint",
                             definition->name);
    }
    return true;
}

static rejection reject(const msgpack_object *event, uint32_t index, const error *fault,
                        arena *memory)
{
    buffer text = {0};
    object_format_json(event, memory, &text);
    rejection result = {index, arena_strdup(memory, fault->message),
                        slice_printable(buffer_slice(&text), MAX_RAW_BYTES, memory)};
    buffer_free(&text);
    return result;
}

static void append_event(const event_reader *self, uint32_t capacity, batch *out)
{
    for (uint32_t at = 0; at < self->fields->count; at++)
        column_set(&out->columns[at], out->rows, &self->values[at], capacity, self->memory);
    if (self->deletes) {
        if (!out->signs)
            out->signs = arena_zeroed(self->memory, capacity);
        out->signs[out->rows] = SIGN_DELETE;
    }
    out->rows++;
}

batch *unpack_events(msgpack_object_array events, const schema *fields, bool allow_deletes,
                     int64_t now_us, arena *memory, rejection_list *rejected)
{
    event_reader self = {
        .fields = fields,
        .allow_deletes = allow_deletes,
        .memory = memory,
        .names = ARENA_ARRAY(memory, slice, fields->count),
        .defaults = ARENA_ARRAY(memory, value, fields->count),
        .given = ARENA_ARRAY(memory, const msgpack_object *, fields->count),
        .values = ARENA_ARRAY(memory, value, fields->count),
    };
    for (uint32_t at = 0; at < fields->count; at++) {
        self.names[at] = slice_of(fields->fields[at].name);
        self.defaults[at] = field_default(&fields->fields[at], now_us, memory);
    }

    batch *out = batch_new(fields, events.size, memory);
    out->rows = 0;
    for (uint32_t index = 0; index < events.size; index++) {
        error fault;
        if (read_event(&self, &events.ptr[index], &fault))
            append_event(&self, events.size, out);
        else
            ARENA_PUSH(memory, *rejected, reject(&events.ptr[index], index, &fault, memory));
    }
    out->header.events = out->rows;
    return out;
}
