#include "broker/catalog_file.h"

#include "topics/directory.h"
#include "topics/state_file.h"

#define CATALOG_KIND "catalog"
#define MARK_KIND "etcd mark"
#define FILE_VERSION 1

bool catalog_file_write(disk *storage, const char *path, const catalog *contents, error *err)
{
    state_writer *file = state_writer_new(storage, path, CATALOG_KIND, FILE_VERSION, err);
    if (!file)
        return false;
    buffer packed = {0};
    pack_catalog_with_secrets(&packed, contents, 0);
    state_write_bytes(file, buffer_slice(&packed));
    const bool ok = state_writer_commit(file, err);
    state_writer_destroy(&file);
    buffer_free(&packed);
    return ok;
}

catalog *catalog_file_read(disk *storage, const char *path, error *err)
{
    state_reader *file = state_reader_new(storage, path, CATALOG_KIND, FILE_VERSION, err);
    if (!file)
        return NULL;
    arena *scratch = arena_new();
    catalog *empty = catalog_new();
    error cause;
    const msgpack_object *object = message_parse(state_read_bytes(file), scratch, &cause);
    catalog *loaded = object ? unpack_catalog(object, empty, &cause) : NULL;
    if (!loaded) {
        state_reader_fail(file, cause.message);
        state_reader_check(file, err);
    }
    catalog_destroy(&empty);
    arena_destroy(&scratch);
    state_reader_destroy(&file);
    return loaded;
}

bool etcd_mark_write(disk *storage, const char *directory, uint64_t cluster_id, error *err)
{
    char *path = memory_printf("%s/" ETCD_MARK_FILE, directory);
    state_writer *file = state_writer_new(storage, path, MARK_KIND, FILE_VERSION, err);
    if (file)
        state_write_int(file, (int64_t)cluster_id);
    const bool ok = file && state_writer_commit(file, err);
    state_writer_destroy(&file);
    free(path);
    return ok;
}

bool etcd_mark_read(disk *storage, const char *directory, uint64_t *cluster_id, error *err)
{
    char *path = memory_printf("%s/" ETCD_MARK_FILE, directory);
    state_reader *file = state_reader_new(storage, path, MARK_KIND, FILE_VERSION, err);
    *cluster_id = file ? (uint64_t)state_read_int(file) : 0;
    const bool ok = file ? state_reader_check(file, err) : error_is(err, SQLSTATE_NO_FILE);
    state_reader_destroy(&file);
    free(path);
    return ok;
}
