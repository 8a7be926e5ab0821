#include "deploy/files.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>

#include "base/disk.h"

enum { READ_BYTES = 1 << 16, DIGEST_BYTES = 16 };

/* Not through the disk seam, since a pipe has no size. */
bool file_load(const char *path, arena *memory, slice *out, error *err)
{
    buffer bytes = {0};
    FILE *file = path ? fopen(path, "re") : stdin;
    for (size_t size;
         file && (size = fread(buffer_reserve(&bytes, READ_BYTES), 1, READ_BYTES, file));)
        bytes.size += size;
    const int cause = !file || ferror(file) ? errno : 0;
    if (file && path)
        fclose(file);
    *out = (slice){buffer_string(&bytes), bytes.size};
    arena_on_release(memory, free, bytes.data);
    return cause == 0 ||
           error_set(err, cause == ENOENT ? SQLSTATE_NO_FILE : SQLSTATE_IO, "cannot read %s: %s",
                     path ? path : "standard input", strerror(cause));
}

bool file_replace(const char *path, slice contents, error *err)
{
    disk *storage = disk_system();
    char *directory = disk_parent(path), *draft = memory_printf("%s.new", path);
    disk_file *file = storage->make_directory(storage, directory, err)
                          ? storage->open(storage, draft, DISK_CREATE, err)
                          : NULL;
    const bool is_done = file && storage->write(storage, file, 0, contents, err) &&
                         storage->sync(storage, file, err) &&
                         storage->rename(storage, draft, path, err) &&
                         storage->sync_directory(storage, directory, err);
    if (file)
        storage->close(storage, &file);
    free(draft);
    free(directory);
    return is_done;
}

const char *digest_of(slice bytes, arena *memory)
{
    uint8_t digest[DIGEST_BYTES];
    const size_t text_bytes = 2 * sizeof digest + 1;
    ASSERT(sodium_init() >= 0);
    crypto_generichash(digest, sizeof digest, (const uint8_t *)bytes.data, bytes.size, NULL, 0);
    return sodium_bin2hex(arena_alloc(memory, text_bytes), text_bytes, digest, sizeof digest);
}

const char *file_digest(const char *path, arena *memory)
{
    arena *scratch = arena_new();
    slice contents;
    error ignored;
    const char *digest =
        file_load(path, scratch, &contents, &ignored) ? digest_of(contents, memory) : "";
    arena_destroy(&scratch);
    return digest;
}
