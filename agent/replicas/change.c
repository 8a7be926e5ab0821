#include "agent/replicas/change.h"

#include <inttypes.h>

#include "agent/replicas/layout.h"

void pack_change(buffer *out, const file_change *change)
{
    map_writer map = map_begin(out);
    pack_uint(map_key(&map, "kind"), change->kind);
    if (change->path)
        pack_string(map_key(&map, "path"), change->path);
    if (change->new_path)
        pack_string(map_key(&map, "to"), change->new_path);
    if (change->piece)
        pack_uint(map_key(&map, "piece"), change->piece);
    if (change->offset)
        pack_uint(map_key(&map, "offset"), change->offset);
    if (change->data.size)
        pack_bytes(map_key(&map, "data"), change->data);
}

static bool refuse_path(const char *path, arena *memory, error *err)
{
    return error_set(err, SQLSTATE_PROTOCOL, "a partition has no file \"%s\"",
                     slice_printable(slice_of(path), 100, memory));
}

static bool check_paths(const file_change *change, arena *memory, error *err)
{
    const char *path = change->path;
    switch (change->kind) {
    case CHANGE_STAGE:
    case CHANGE_INSTALL:
        return true;
    case CHANGE_SYNC_FOLDER:
        return is_partition_folder(path) || refuse_path(path, memory, err);
    case CHANGE_REMOVE:
        return is_partition_file(path) || is_partition_folder(path) ||
               refuse_path(path, memory, err);
    case CHANGE_RENAME:
        return (is_partition_file(path) || refuse_path(path, memory, err)) &&
               (is_partition_file(change->new_path) || refuse_path(change->new_path, memory, err));
    default:
        return is_partition_file(path) || refuse_path(path, memory, err);
    }
}

static uint64_t uint_or_zero(map_reader *map, const char *key)
{
    return map_has(map, key) ? map_uint(map, key) : 0;
}

bool unpack_change(slice *input, arena *memory, file_change *out, error *err)
{
    size_t size;
    if (!message_measure(*input, &size, err))
        return false;
    if (size == 0)
        return error_set(err, SQLSTATE_PROTOCOL, "the last change is cut short");
    const msgpack_object *object = message_parse((slice){input->data, size}, memory, err);
    if (!object)
        return false;
    *input = (slice){input->data + size, input->size - size};

    map_reader map = map_read(object, memory, err);
    const uint64_t kind = map_uint(&map, "kind");
    *out = (file_change){.kind = (change_kind)kind,
                         .path = map_string_or(&map, "path", ""),
                         .new_path = map_string_or(&map, "to", ""),
                         .piece = uint_or_zero(&map, "piece"),
                         .offset = uint_or_zero(&map, "offset"),
                         .data = map_has(&map, "data") ? map_bytes(&map, "data") : slice_of("")};
    if (map.failed)
        return false;
    if (kind < CHANGE_CREATE || kind > CHANGE_INSTALL)
        return error_set(err, SQLSTATE_PROTOCOL, "there is no change of kind %" PRIu64, kind);
    return check_paths(out, memory, err);
}

void pack_plan(buffer *out, const install_plan *plan)
{
    map_writer map = map_begin(out);
    pack_bool(map_key(&map, "whole"), plan->is_whole);
    pack_array(map_key(&map, "files"), plan->files.count);
    VECTOR_EACH (file, plan->files) {
        map_writer fields = map_begin(out);
        pack_string(map_key(&fields, "path"), file->path);
        pack_uint(map_key(&fields, "kept"), file->kept_bytes);
        pack_uint(map_key(&fields, "piece"), file->piece);
        pack_uint(map_key(&fields, "bytes"), file->piece_bytes);
    }
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const planned_file *)a)->path, ((const planned_file *)b)->path);
}

bool unpack_plan(slice packed, arena *memory, install_plan *out, error *err)
{
    const msgpack_object *object = message_parse(packed, memory, err);
    if (!object)
        return false;
    map_reader map = map_read(object, memory, err);
    *out = (install_plan){.is_whole = map_flag(&map, "whole")};
    const msgpack_object_array files = map_array(&map, "files");
    for (uint32_t at = 0; at < files.size; at++) {
        map_reader fields = map_read(&files.ptr[at], memory, err);
        const planned_file file = {map_string(&fields, "path"), map_uint(&fields, "kept"),
                                   map_uint(&fields, "piece"), map_uint(&fields, "bytes")};
        if (fields.failed)
            return false;
        if (!is_partition_file(file.path))
            return refuse_path(file.path, memory, err);
        ARENA_PUSH(memory, out->files, file);
    }
    if (out->files.count > 1)
        qsort(out->files.items, out->files.count, sizeof(planned_file), compare_paths);
    return !map.failed;
}

bool plan_has_file(const install_plan *sorted, const char *path)
{
    return sorted->files.count > 0 &&
           bsearch(&(planned_file){.path = path}, sorted->files.items, sorted->files.count,
                   sizeof(planned_file), compare_paths);
}
