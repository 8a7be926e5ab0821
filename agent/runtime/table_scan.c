#include "agent/runtime/table_scan.h"

#include "agent/runtime/edits.h"
#include "base/value_text.h"
#include "topics/frame.h"

#define MAX_KEY_BYTES (64 << 20)

struct table_scan {
    ctable_snapshot *rows;

    history_snapshot *versions;
    history_scan *scan;
    history_filter filter;
    relation *table;
    int64_t horizon_us;
};

table_scan *table_scan_new(const topic *source)
{
    table_scan *self = NEW(table_scan);
    if (!source->history) {
        self->rows = ctable_snapshot_new(source->table);
        return self;
    }
    self->versions = history_snapshot_new(source->history);
    self->filter = (history_filter){.valid = PERIOD_ALL, .is_latest = true};
    self->table = relation_retain(source->current->definition);
    self->horizon_us = history_horizon(source->history);
    return self;
}

void table_scan_destroy(table_scan **self)
{
    table_scan *it = *self;
    if (!it)
        return;
    if (it->rows)
        ctable_snapshot_destroy(&it->rows);
    if (it->scan)
        history_scan_destroy(&it->scan);
    if (it->versions) {
        history_snapshot_destroy(&it->versions);
        relation_release(&it->table);
    }
    free(it);
    *self = NULL;
}

/* A period with an open start asks for whatever is kept. */
static bool check_horizon(version_bounds bounds, const char *name, int64_t horizon_us, error *err)
{
    if (bounds.is_latest || bounds.system.from_us >= horizon_us ||
        (bounds.system.from_us == TIME_MIN && bounds.system.to_us > horizon_us))
        return true;
    buffer text = {0};
    value_format(TYPE_TIMESTAMPTZ, &(value){.as_int = horizon_us}, &text);
    error_fill(err, SQLSTATE_GAP,
               "%s no longer knows what was believed before %s; ask for a later system time, and "
               "raise its history_retention to keep more",
               name, buffer_string(&text));
    buffer_free(&text);
    return false;
}

bool version_bounds_check(version_bounds bounds, const topic *timeline, error *err)
{
    return check_horizon(bounds, timeline->current->definition->name,
                         history_horizon(timeline->history), err);
}

int64_t version_bounds_earliest_read(version_bounds bounds)
{
    return bounds.is_latest || period_is_empty(bounds.system) ? TIME_MIN : bounds.system.from_us;
}

bool table_scan_bound(table_scan *self, version_bounds bounds, error *err)
{
    self->filter = (history_filter){.valid = bounds.valid,
                                    .system = bounds.system,
                                    .is_latest = bounds.is_latest,
                                    .key = bounds.key};
    return !self->versions || check_horizon(bounds, self->table->name, self->horizon_us, err);
}

bool table_scan_next(table_scan *self, const schema *fields, arena *memory, batch **rows,
                     error *err)
{
    if (self->rows) {
        *rows = ctable_snapshot_next(self->rows, fields, memory);
        return true;
    }
    if (!self->scan)
        self->scan = history_scan_new(self->versions, &self->filter, fields);
    return history_scan_next(self->scan, memory, rows, err);
}

/* Those of the table, which the timeline's key has before _valid_from. */
static const schema *key_fields(const relation *timeline, arena *memory)
{
    schema *keys = edits_key_fields(timeline, memory);
    keys->count--;
    return keys;
}

void pack_versions(buffer *out, const relation *timeline, version_bounds bounds,
                   const schema *fields, arena *memory)
{
    map_writer map = map_begin(out);
    pack_int(map_key(&map, "valid_from"), bounds.valid.from_us);
    pack_int(map_key(&map, "valid_to"), bounds.valid.to_us);
    if (!bounds.is_latest) {
        pack_int(map_key(&map, "system_from"), bounds.system.from_us);
        pack_int(map_key(&map, "system_to"), bounds.system.to_us);
    }
    pack_array(map_key(&map, "columns"), fields->count);
    for (uint32_t at = 0; at < fields->count; at++)
        pack_uint(out, fields->fields[at].id);
    if (bounds.key) {
        batch *key = batch_new(key_fields(timeline, memory), 1, memory);
        memcpy(key->columns, bounds.key, sizeof(column) * key->schema->count);
        key->header.producer = slice_of("");
        const size_t start = pack_bytes_begin(map_key(&map, "key"));
        frame_encode(key, false, out);
        pack_bytes_end(out, start);
    }
}

static const schema *unpack_fields(msgpack_object_array ids, const relation *timeline,
                                   arena *memory, error *err)
{
    schema fields = {ARENA_ARRAY(memory, field, timeline->schema.count + 1), 0};
    for (uint32_t at = 0; at < ids.size; at++) {
        const bool is_id = ids.ptr[at].type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                           ids.ptr[at].via.u64 <= UINT32_MAX;
        const uint32_t id = is_id ? (uint32_t)ids.ptr[at].via.u64 : 0;
        const int found = schema_find_id(&timeline->schema, id);
        if (found < 0 && id != COLUMN_ID_SYSTEM_TO) {
            error_fill(err, SQLSTATE_NO_COLUMN, "a column of the history was dropped");
            return NULL;
        }
        if (schema_find_id(&fields, id) < 0)
            fields.fields[fields.count++] =
                found < 0 ? field_system_to : timeline->schema.fields[found];
    }
    return schema_copy(&fields, memory);
}

static const column *unpack_key(slice bytes, const relation *timeline, arena *memory, error *err)
{
    frame opened;
    const batch *key = frame_open(bytes, &opened, err)
                           ? frame_decode(&opened, key_fields(timeline, memory), FRAME_FOREIGN,
                                          MAX_KEY_BYTES, memory, err)
                           : NULL;
    if (key && key->rows != 1)
        error_fill(err, SQLSTATE_PROTOCOL, "a \"key\" is a frame of one row");
    return key && key->rows == 1 ? batch_copy(key, memory)->columns : NULL;
}

bool unpack_versions(const msgpack_object *map, const relation *timeline, arena *memory,
                     version_bounds *bounds, const schema **fields, error *err)
{
    map_reader given = map_read(map, memory, err);
    bounds->valid.from_us = map_int_or(&given, "valid_from", TIME_MIN);
    bounds->valid.to_us = map_int_or(&given, "valid_to", TIME_MAX);
    bounds->is_latest = !map_has(&given, "system_from");
    bounds->system.from_us = map_int_or(&given, "system_from", TIME_MIN);
    bounds->system.to_us = map_int_or(&given, "system_to", TIME_MAX);
    bounds->key = NULL;
    const msgpack_object_array ids = map_array(&given, "columns");
    const bool has_key = map_has(&given, "key");
    const slice key = has_key ? map_bytes(&given, "key") : slice_of("");
    return !given.failed && (*fields = unpack_fields(ids, timeline, memory, err)) &&
           (!has_key || (bounds->key = unpack_key(key, timeline, memory, err)));
}
