/* `weir backup`: a copy of a running cluster. */
#include <inttypes.h>

#include "base/time_text.h"
#include "broker/catalog_file.h"
#include "cli/backup/download.h"
#include "cli/check/partition_check.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/unfinished.h"

#define MARK_TEXT "This backup was not finished, and cannot be restored.\n"

typedef struct {
    const char *url;
    int64_t wait_seconds;
} backup_settings;

static bool list_file(manifest *made, const char *directory, const char *path, arena *memory,
                      error *err)
{
    backup_file listed = {.path = path};
    if (!backup_file_measure(&listed, directory, err))
        return false;
    ARENA_PUSH(memory, made->files, listed);
    return true;
}

/* The manifest vouches for the copy, so damage that came with it must show now. */
static bool list_partition(manifest *made, const char *directory, const cut_partition *copied,
                           arena *memory, error *err)
{
    const char *folder = arena_printf(memory, BACKUP_PARTITIONS "/%s", copied->name);
    findings found = {.is_quick = true, .memory = memory};
    check_partition(&found, findings_path(&found, directory, folder), copied->name, NULL, NULL);
    if (found.faults.count > 0) {
        *err = found.faults.items[0];
        return error_context(err, "partition %s has sent a damaged file", copied->name);
    }
    VECTOR_EACH (each, copied->files)
        if (!list_file(made, directory, findings_path(&found, folder, each->path), memory, err))
            return false;
    return true;
}

static void summarise(const manifest *made, const cut *source, const char *directory)
{
    uint64_t bytes = 0;
    VECTOR_EACH (each, made->files)
        bytes += each->bytes;
    buffer time = {0};
    datetime_format(TYPE_TIMESTAMPTZ, made->taken_at_us, false, &time);
    command_note("%s has %zu partitions as of %s, in %" PRIu64 " bytes", directory,
                 source->partitions.count, buffer_string(&time), bytes);
    buffer_free(&time);
}

static bool fill(cut *source, const char *directory, error *err)
{
    arena *memory = source->memory;
    manifest made = {.id = source->id, .taken_at_us = source->taken_at_us};
    const char *catalog_path = arena_printf(memory, "%s/" CATALOG_FILE, directory);
    if (!cut_download(source, directory, err) ||
        !catalog_file_write(disk_system(), catalog_path, source->cluster, err) ||
        !list_file(&made, directory, CATALOG_FILE, memory, err))
        return false;
    VECTOR_EACH (each, source->partitions)
        if (!list_partition(&made, directory, each, memory, err))
            return false;
    if (!manifest_write(&made, directory, err) || !unfinished_end(directory, err))
        return false;
    summarise(&made, source, directory);
    return true;
}

static int run(const void *given, operands rest)
{
    const backup_settings *settings = given;
    const char *directory = rest.items[0];
    error err;
    if (!directory_check_unused(directory, &err))
        return command_error(&err);
    weir_client *client = connection_open(settings->url);
    if (!client)
        return command_error(client_error());
    /* First, so that a backup which cannot begin leaves nothing behind. */
    cut *source = cut_take(client, settings->wait_seconds * SECOND_US, &err);
    disk_file *lock = source ? unfinished_begin(directory, MARK_TEXT, &err) : NULL;
    const bool ok = lock && fill(source, directory, &err);
    if (lock && !ok)
        error_prepend(&err, "%s is unfinished", directory);
    disk_system()->close(disk_system(), &lock);
    cut_end(&source);
    connection_close(&client);
    return ok ? EXIT_DONE : command_error(&err);
}

const command command_backup = {
    .name = "backup",
    .summary = "copy a running cluster into a new directory",
    .usage = "DIR [OPTION...]",
    .details = "Writes go on meanwhile. The copy has all that was acknowledged before the command\n"
               "began, and the passwords of sources and sinks. It needs a cluster admin.\n",
    .options =
        (const option[]){
            OPTION("wait-seconds", "N", OPTION_INTEGER, backup_settings, wait_seconds,
                   "how long to try while the broker or a partition is away (default 30)", .min = 0,
                   .max = INT32_MAX),
            OPTION_URL(backup_settings),
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .defaults = &(const backup_settings){.url = DEFAULT_URL, .wait_seconds = 30},
    .settings_bytes = sizeof(backup_settings),
    .run = run,
};
