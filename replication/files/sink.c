/* CREATE SINK ... INTO FILES. */
#include <errno.h>
#include <unistd.h>

#include "replication/files/file_writer.h"
#include "replication/sink.h"

#define MAX_DIRECTORY_BYTES 1024

typedef struct {
    arena *memory;
    file_writer *writer;
    bool has_past; /* a reader may have rows that a snapshot replaces */
} target;

static void close_target(void *closed)
{
    target *self = closed;
    file_writer_close(&self->writer);
    arena_destroy(&self->memory);
    free(self);
}

static void *open_target(connector *owner, sink_terms *terms, error *err)
{
    const relation *sink = connector_definition(owner);
    target *self = NEW(target);
    self->memory = arena_new();
    const file_layout *layout = file_layout_new(sink, self->memory, err);
    if (layout)
        self->writer = file_writer_open(disk_shared(), sink->outside.address,
                                        sink_identity(owner, self->memory), layout, err);
    if (!layout || !self->writer) {
        close_target(self);
        return NULL;
    }
    *terms = (sink_terms){*file_writer_position(self->writer), layout->roll_us, .is_eager = false};
    self->has_past = sink->since_now;
    return self;
}

static bool replace_rows(void *opened, error *err)
{
    target *self = opened;
    const bool has_past =
        self->has_past || position_set_is_known(file_writer_position(self->writer));
    return !has_past || file_writer_truncate(self->writer, err);
}

static bool write_rows(void *opened, const batch *rows, error *err)
{
    return file_writer_add(((target *)opened)->writer, rows, err);
}

static bool is_full(const void *opened)
{
    return file_writer_is_full(((const target *)opened)->writer);
}

static bool commit_rows(void *opened, const position_set *next, error *err)
{
    return file_writer_commit(((target *)opened)->writer, next, err);
}

static bool run(connector *owner, error *err)
{
    static const sink_target kind = {open_target, close_target, replace_rows, write_rows,
                                     is_full,     commit_rows,  .watch = NULL};
    return sink_run(owner, &kind, err);
}

/* Made absolute once, since the next start may be from another working directory. */
static bool resolve_directory(relation *draft, buffer *notice, error *err)
{
    const char *given = draft->outside.secret;
    if (!*given || strlen(given) > MAX_DIRECTORY_BYTES || strstr(given, "://"))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "INTO FILES takes the path of a directory on the replication agent's "
                         "machine, of 1 to %d bytes",
                         MAX_DIRECTORY_BYTES);
    if (!disk_shared()->make_directory(disk_shared(), given, err))
        return false;
    char *whole = realpath(given, NULL), reason[128];
    const bool ok = whole && access(whole, W_OK | X_OK) == 0;
    if (ok)
        draft->outside.address = arena_strdup(draft->memory, whole);
    else
        error_fill(err, SQLSTATE_IO,
                   "the replication agent cannot write in %s: %s; change its permissions, or "
                   "choose another directory",
                   given, strerror_r(errno, reason, sizeof reason));
    if (ok && *given != '/')
        buffer_printf(notice, "the files go to %s", whole);
    free(whole);
    return ok;
}

static bool prepare(connector *owner, relation *draft, buffer *notice, error *err)
{
    (void)owner;
    if (draft->outside.table_name)
        return error_set(err, SQLSTATE_SYNTAX, "INTO FILES takes a directory, and no TABLE");
    arena *memory = arena_new();
    const bool ok = file_layout_new(draft, memory, err) && resolve_directory(draft, notice, err);
    arena_destroy(&memory);
    return ok;
}

/* Opening finishes the last commit and removes what is uncommitted. The position stays, because the
 * sink runs on if the statement fails. */
static bool release(connector *owner, buffer *notice, error *err)
{
    (void)notice;
    if (access(connector_definition(owner)->outside.address, F_OK) != 0)
        return true;
    target *self = open_target(owner, &(sink_terms){0}, err);
    if (self)
        close_target(self);
    return self != NULL;
}

const connector_kind files_sink = {"files", RELATION_SINK, prepare, release, run};
