#include "deploy/host/parcel.h"

#include "deploy/files.h"

void parcel_add(buffer *self, const char *path, slice contents)
{
    buffer_printf(self, "%zu %s\n", contents.size, path);
    buffer_append(self, contents.data, contents.size);
}

bool parcel_unpack(slice self, arena *memory, error *err)
{
    for (const char *at = self.data, *end = at + self.size; at < end;) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        char *path = arena_strndup(memory, at, line_end ? (size_t)(line_end - at) : 0);
        const size_t size = strtoull(path, &path, 10);
        if (!line_end || *path != ' ' || size > (size_t)(end - line_end - 1))
            return error_set(err, SQLSTATE_PROTOCOL, "the files did not arrive whole");
        if (!file_replace(path + 1, (slice){line_end + 1, size}, err))
            return false;
        at = line_end + 1 + size;
    }
    return true;
}
