#include "agent/runtime/history_files.h"

#include <inttypes.h>

#define RETRY_US (10 * SECOND_US)

static char *root_path(const partition *home, arena *memory)
{
    return arena_printf(memory, "%s/history", home->directory);
}

void history_files_attach(partition *home, topic *timeline)
{
    arena *memory = timeline->memory = arena_new();
    const history_options options = {
        .storage = home->host->disk,
        .directory =
            arena_printf(memory, "%s/%" PRIu64, root_path(home, memory), timeline->definition->id),
        .recent_bytes = home->options.recent_bytes,
        .expires_all_past = timeline->current->definition->source_id != 0};
    timeline->history = history_new(timeline->definition, &options);
    timeline->current_us = timeline->next_change_us = TIME_MIN;
    error err;
    if (!home->is_loading && !history_load(timeline->history, NULL, &err))
        partition_stop(home, &err);
}

bool history_files_maintain(partition *home)
{
    const int64_t now_us = clock_steady_us(home->host->clock);
    bool is_busy = false;
    VECTOR_EACH (each, home->topics) {
        bool has_more = false;
        error err;
        if (!(*each)->history || home->has_stopped || now_us < (*each)->upkeep_at_us)
            continue;
        if (history_maintain((*each)->history, clock_wall_us(home->host->clock), &has_more, &err)) {
            is_busy |= has_more;
        } else if (error_is(&err, SQLSTATE_DAMAGED)) {
            partition_stop(home, &err);
        } else {
            (*each)->upkeep_at_us = now_us + RETRY_US;
            platform_report(home->host, home->name,
                            "upkeep of the history of %s failed, and will be tried again: %s",
                            (*each)->current->definition->name, err.message);
        }
    }
    return is_busy;
}

uint64_t history_files_waste(const partition *home)
{
    uint64_t bytes = 0;
    VECTOR_EACH (each, home->topics)
        if ((*each)->history)
            bytes += history_waste_bytes((*each)->history);
    return bytes;
}

bool history_files_check_erasing(const partition *home, bool *is_erasing, error *err)
{
    *is_erasing = false;
    VECTOR_EACH (each, home->topics) {
        if (!(*each)->history || !history_is_erasing((*each)->history))
            continue;
        *is_erasing = true;
        if (clock_steady_us(home->host->clock) < (*each)->upkeep_at_us)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "the history of %s could not be rewritten; the agent's log says why",
                             (*each)->current->definition->name);
    }
    return true;
}

bool history_files_scrub(const partition *home, error *err)
{
    VECTOR_EACH (each, home->topics)
        if ((*each)->history && !history_scrub((*each)->history, err))
            return false;
    return true;
}

/* The paths of their directories. What has another name than a number is not Weir's. */
static bool find_strays(const partition *home, arena *memory, name_list *strays, error *err)
{
    disk *storage = home->host->disk;
    const char *root = root_path(home, memory);
    name_list names = {0};
    if (!storage->list(storage, root, memory, &names, err))
        return error_is(err, SQLSTATE_NO_FILE);
    VECTOR_EACH (name, names)
        if (strspn(*name, "0123456789") == strlen(*name) &&
            !partition_topic(home, strtoull(*name, NULL, 10)))
            ARENA_PUSH(memory, *strays, arena_printf(memory, "%s/%s", root, *name));
    return true;
}

bool history_files_have_strays(const partition *home)
{
    arena *memory = arena_new();
    name_list strays = {0};
    error ignored; /* removing them will meet it again */
    const bool found = !find_strays(home, memory, &strays, &ignored) || strays.count > 0;
    arena_destroy(&memory);
    return found;
}

static bool remove_directory(disk *storage, const char *path, arena *memory, error *err)
{
    name_list names = {0};
    if (!storage->list(storage, path, memory, &names, err))
        return false;
    VECTOR_EACH (name, names)
        if (!storage->remove(storage, arena_printf(memory, "%s/%s", path, *name), err))
            return false;
    return storage->remove(storage, path, err);
}

bool history_files_remove_strays(const partition *home, error *err)
{
    arena *memory = arena_new();
    name_list strays = {0};
    bool ok = find_strays(home, memory, &strays, err);
    VECTOR_EACH (path, strays)
        ok = ok && remove_directory(home->host->disk, *path, memory, err);
    arena_destroy(&memory);
    return ok;
}
