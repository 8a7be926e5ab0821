#include "topics/mirror_steps.h"

#include "base/spool.h"

static const char *const state_names[] = {
    [MIRROR_LOADING] = "loading", [MIRROR_LIVE] = "live", [MIRROR_STOPPED] = "stopped"};
static const char *const step_names[] = {
    [STEP_ROWS] = "rows", [STEP_REPLACE] = "replace", [STEP_STANDING] = "standing"};

const char *mirror_state_name(mirror_state state)
{
    return state_names[state];
}

static size_t read_choice(map_reader *fields, const char *key, const char *const *names,
                          size_t count)
{
    const char *name = map_string(fields, key);
    if (fields->failed)
        return 0;
    for (size_t at = 0; at < count; at++)
        if (strcmp(name, names[at]) == 0)
            return at;
    error_fill(fields->err, SQLSTATE_PROTOCOL, "there is no %s \"%s\"", key,
               slice_printable(slice_of(name), MAX_NAME_BYTES, fields->memory));
    fields->failed = true;
    return 0;
}

void pack_standing(map_writer *out, mirror_standing standing)
{
    pack_string(map_key(out, "state"), state_names[standing.state]);
    pack_string(map_key(out, "reason"), standing.reason);
    pack_string(map_key(out, "memo"), standing.memo);
}

mirror_standing unpack_standing(map_reader *fields)
{
    mirror_standing result;
    result.state = (mirror_state)read_choice(fields, "state", state_names, COUNT_OF(state_names));
    result.reason = map_string_or(fields, "reason", "");
    result.memo = map_string_or(fields, "memo", "");
    return result;
}

static map_writer begin_step(buffer *out, mirror_step_kind kind, const relation *mirror)
{
    map_writer step = map_begin(out);
    pack_string(map_key(&step, "step"), step_names[kind]);
    pack_uint(map_key(&step, "topic_id"), mirror->id);
    return step;
}

static void pack_unchanged(buffer *out, const schema *fields, const bool *unchanged)
{
    size_t count = 0;
    for (uint32_t at = 0; at < fields->count; at++)
        count += unchanged[at];
    pack_array(out, count);
    for (uint32_t at = 0; at < fields->count; at++)
        if (unchanged[at])
            pack_uint(out, fields->fields[at].id);
}

void pack_rows_step(buffer *out, const relation *mirror, const batch *rows, const bool *unchanged,
                    const int64_t *times_us)
{
    const size_t start = spool_record_begin(out);
    map_writer step = begin_step(out, STEP_ROWS, mirror);
    if (unchanged)
        pack_unchanged(map_key(&step, "unchanged"), rows->schema, unchanged);
    if (times_us)
        pack_bytes(map_key(&step, "times"),
                   (slice){(const char *)times_us, rows->rows * sizeof *times_us});

    batch stamped = *rows;
    stamped.behind = NULL;
    stamped.header = (batch_header){.topic_id = mirror->id,
                                    .schema_version = mirror->schema_version,
                                    .watermark_us = WATERMARK_NONE,
                                    .producer = slice_of("")};
    const size_t frame_start = pack_bytes_begin(map_key(&step, "batch"));
    frame_encode(&stamped, false, out);
    pack_bytes_end(out, frame_start);
    spool_record_end(out, start);
}

void pack_replace_step(buffer *out, const relation *mirror, int64_t time_us, bool is_copy)
{
    const size_t start = spool_record_begin(out);
    map_writer step = begin_step(out, STEP_REPLACE, mirror);
    pack_int(map_key(&step, "time"), time_us);
    pack_bool(map_key(&step, "copy"), is_copy);
    spool_record_end(out, start);
}

void pack_standing_step(buffer *out, const relation *mirror, mirror_standing standing)
{
    const size_t start = spool_record_begin(out);
    map_writer step = begin_step(out, STEP_STANDING, mirror);
    pack_standing(&step, standing);
    spool_record_end(out, start);
}

static bool unpack_rows(map_reader *fields, mirror_step *out)
{
    const msgpack_object_array ids = map_array_or_empty(fields, "unchanged");
    out->unchanged = (column_list){ARENA_ARRAY(fields->memory, uint32_t, ids.size), ids.size};
    for (uint32_t at = 0; at < ids.size; at++) {
        if (ids.ptr[at].type != MSGPACK_OBJECT_POSITIVE_INTEGER || ids.ptr[at].via.u64 > UINT32_MAX)
            return error_set(fields->err, SQLSTATE_PROTOCOL, "\"unchanged\" must list column ids");
        out->unchanged.ids[at] = (uint32_t)ids.ptr[at].via.u64;
    }
    if (map_has(fields, "times")) {
        const slice times = map_bytes(fields, "times");
        out->times_us = arena_copy(fields->memory, times.data, times.size);
        out->times_bytes = times.size;
    }
    const slice bytes = map_bytes(fields, "batch");
    return !fields->failed && frame_open(bytes, &out->rows, fields->err);
}

bool unpack_mirror_step(slice record, mirror_step *out, arena *memory, error *err)
{
    const msgpack_object *map = message_parse(record, memory, err);
    if (!map)
        return false;
    map_reader fields = map_read(map, memory, err);
    *out = (mirror_step){0};
    out->kind = (mirror_step_kind)read_choice(&fields, "step", step_names, COUNT_OF(step_names));
    out->topic_id = map_uint(&fields, "topic_id");
    out->time_us = map_int_or(&fields, "time", TIME_MAX);
    out->is_copy = map_flag(&fields, "copy");
    if (out->kind == STEP_STANDING)
        out->standing = unpack_standing(&fields);
    return !fields.failed && (out->kind != STEP_ROWS || unpack_rows(&fields, out));
}
