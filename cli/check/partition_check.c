#include "cli/check/partition_check.h"

#include <inttypes.h>

#include "agent/replicas/fence.h"
#include "agent/replicas/layout.h"
#include "agent/runtime/reads.h"
#include "base/rehearsal_disk.h"
#include "cached_table/history/segments/check.h"
#include "cli/offline.h"
#include "topics/log_check.h"

/* A history segment that is bad. That is damage only if the checkpoint names it. */
typedef struct {
    const char *path;
    bool is_finished;
    error fault;
} suspect;

typedef struct {
    findings *found;
    const char *directory;
    VECTOR(suspect) suspects;
} survey;

static void check_log(survey *self, name_list paths)
{
    findings *found = self->found;
    for (size_t at = 0; at < paths.count; at++) {
        findings_count(found, paths.items[at]);
        torn_tail torn;
        error err;
        if (!log_check_segment(disk_system(), paths, at, &torn, &err))
            findings_fault(found, &err);
        else if (torn.bytes > 0)
            findings_note(found, "torn",
                          "%s ends with %" PRIu64 " bytes, from offset %" PRIu64
                          ", that were never synced; the next start cuts them off",
                          paths.items[at], torn.bytes, torn.offset);
    }
}

static void check_segment(survey *self, const char *path)
{
    disk *storage = disk_system();
    suspect bad = {.path = path, .is_finished = true};
    char *folder = disk_parent(path);
    findings_count(self->found, path);
    if (!segment_file_check(storage, folder, strtoll(strrchr(path, '/') + 1, NULL, 10),
                            &bad.fault)) {
        error ignored; /* the fault has it already */
        disk_file *file = storage->open(storage, path, DISK_READ, &ignored);
        if (file && !segment_file_is_finished(storage, file, &bad.is_finished, &ignored))
            bad.is_finished = true;
        storage->close(storage, &file);
        ARENA_PUSH(self->found->memory, self->suspects, bad);
    }
    free(folder);
}

static void note_unfinished(findings *found, const char *path)
{
    findings_note(found, "unfinished", "%s is not in use, and will be removed or written again",
                  path);
}

static void check_files(survey *self)
{
    findings *found = self->found;
    name_list names, log = {0};
    error err;
    if (!partition_files_list(disk_system(), self->directory, found->memory, &names, &err))
        findings_fault(found, &err);
    VECTOR_EACH (name, names) {
        const char *path = findings_path(found, self->directory, *name);
        if (path_ends_with(path, ".new"))
            note_unfinished(found, path);
        else if (path_ends_with(path, SEGMENT_SUFFIX))
            ARENA_PUSH(found->memory, log, path);
        else if (path_ends_with(path, ".segment"))
            check_segment(self, path);
        else
            findings_check_state_file(found, path);
    }
    if (log.count == 0 && names.count > 0)
        findings_misfit(found, "%s has no log", self->directory);
    check_log(self, log);
}

/* False for a replica that is still being filled, whose files need not make sense yet. */
static bool check_replica_files(survey *self)
{
    findings *found = self->found;
    const char *folder = findings_path(found, self->directory, REPLICA_FOLDER);
    const name_list names = findings_list(found, folder);
    VECTOR_EACH (name, names)
        if (!strchr(*name, '.'))
            findings_check_state_file(found, findings_path(found, folder, *name));
    fence guard;
    error reported_already;
    if (!findings_has(found, folder, "plan") &&
        !(fence_load(disk_system(), self->directory, &guard, &reported_already) &&
          guard.is_partial))
        return true;
    findings_note(found, "unfinished", "%s is a replica that was catching up, and will go on",
                  self->directory);
    return false;
}

/* Recovery reads only what follows the checkpoint, so it does not miss an older segment. */
static bool read_retained(partition *recovered, error *err)
{
    VECTOR_EACH (each, recovered->topics) {
        log_record record;
        for (uint64_t seq = (*each)->first_seq; (*each)->owned && seq < (*each)->head.seq;
             seq = record.seq + record.events)
            if (!read_batch(recovered, *each, seq, &record, err))
                return false;
    }
    return true;
}

static void compare_catalogs(survey *self, const catalog *own, const catalog *cluster)
{
    if (own->cluster_id && own->cluster_id != cluster->cluster_id)
        findings_misfit(self->found, "%s belongs to another cluster", self->directory);
}

static bool is_reported(const survey *self, const error *fault)
{
    VECTOR_EACH (each, self->suspects)
        if (strstr(fault->message, each->path))
            return true;
    return false;
}

static void judge_suspects(survey *self, const disk *rehearsal, bool has_recovered,
                           const error *failure)
{
    VECTOR_EACH (each, self->suspects) {
        const bool is_needed = has_recovered
                                   ? !rehearsal_disk_removed(rehearsal, each->path)
                                   : each->is_finished || strstr(failure->message, each->path);
        if (is_needed)
            findings_fault(self->found, &each->fault);
        else
            note_unfinished(self->found, each->path);
    }
}

void check_partition(findings *found, const char *directory, const char *name,
                     const catalog *cluster, agreement *others)
{
    survey self = {.found = found, .directory = directory};
    if (!check_replica_files(&self))
        return;
    const size_t faults = found->faults.count;
    check_files(&self);

    platform host = offline_host(rehearsal_disk_new(disk_system()));
    error err = {0};
    const bool is_tried = !found->is_quick && found->faults.count == faults;
    partition *recovered = is_tried ? offline_open(&host, name, directory, &err) : NULL;
    if (is_tried && !(recovered && read_retained(recovered, &err)) && !is_reported(&self, &err))
        findings_misfit(found, "%s cannot be recovered: %s", directory, err.message);
    judge_suspects(&self, host.disk, recovered != NULL, &err);
    if (recovered && cluster)
        compare_catalogs(&self, recovered->catalog, cluster);
    if (recovered && others)
        agreement_add(others, recovered, found->memory);
    partition_destroy(&recovered);
    offline_host_end(&host);
    rehearsal_disk_destroy(&host.disk);
}
