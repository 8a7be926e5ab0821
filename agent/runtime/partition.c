#include "agent/runtime/partition.h"

#include "agent/procedures/dataflows.h"
#include "agent/runtime/checkpointer.h"
#include "agent/runtime/commit.h"
#include "agent/runtime/history_files.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/reads.h"
#include "agent/runtime/recovery.h"
#include "agent/runtime/retention.h"
#include "agent/runtime/rhythm/analysis.h"
#include "base/partitions.h"
#include "base/sharding.h"
#include "topics/directory.h"

#define RETENTION_PERIOD_US SECOND_US
#define MAX_SPOOL_MEMORY_BYTES (8 << 20)

static bool open_files(partition *self, error *err)
{
    disk *storage = self->host->disk;
    if (!storage->make_directory(storage, self->directory, err))
        return false;
    self->lock = storage->lock(storage, self->directory, err);
    const shipper_options shipped = {self->name, self->directory, self->options.entry,
                                     self->options.segment_bytes};
    self->copies = self->lock ? shipper_new(self->host, &shipped, err) : NULL;
    if (!self->copies)
        return false;
    self->host = shipper_host(self->copies);
    storage = self->host->disk;
    const char *path = arena_printf(self->scratch, "%s/log", self->directory);
    self->log = commit_log_open(storage, path, self->options.segment_bytes, err);
    return self->log != NULL;
}

partition *partition_open(const platform *host, const partition_options *options, error *err)
{
    partition *self = NEW(partition);
    self->host = host;
    self->storage = host->disk;
    self->options = *options;
    self->name = memory_strdup(options->name);
    self->agent = options->agent;
    self->directory = memory_strdup(options->directory);
    self->scratch = arena_new();
    self->open = open_commit_new(self);
    self->checkpoints = checkpointer_new(self);
    self->flows = dataflows_new(self);
    partition_adopt_catalog(self, catalog_new());
    if (!open_files(self, err) || !partition_recover(self, err))
        partition_destroy(&self);
    return self;
}

void partition_destroy(partition **self)
{
    partition *it = *self;
    if (!it)
        return;
    checkpointer_destroy(&it->checkpoints);
    dataflows_destroy(&it->flows);
    VECTOR_EACH (each, it->analyses)
        analysis_destroy(each);
    VECTOR_EACH (each, it->views)
        view_destroy(each);
    VECTOR_EACH (each, it->topics)
        topic_destroy(each);
    VECTOR_FREE(it->roster);
    VECTOR_FREE(it->analyses);
    VECTOR_FREE(it->views);
    VECTOR_FREE(it->topics);
    catalog_destroy(&it->catalog);
    sources_forget_dropped(it);
    VECTOR_FREE(it->sources);
    open_commit_destroy(&it->open);
    arena_destroy(&it->scratch);
    if (it->log)
        commit_log_destroy(&it->log);
    shipper_destroy(&it->copies);
    if (it->lock)
        it->storage->close(it->storage, &it->lock);
    free(it->name);
    free(it->directory);
    free(it);
    *self = NULL;
}

static int compare_topic_id(const void *id, const void *item)
{
    const uint64_t wanted = *(const uint64_t *)id, found = (*(topic *const *)item)->definition->id;
    return (wanted > found) - (wanted < found);
}

static int compare_view_id(const void *id, const void *item)
{
    const uint64_t wanted = *(const uint64_t *)id, found = (*(view *const *)item)->id;
    return (wanted > found) - (wanted < found);
}

topic *partition_topic(const partition *self, uint64_t id)
{
    if (self->topics.count == 0)
        return NULL;
    topic **found =
        bsearch(&id, self->topics.items, self->topics.count, sizeof *found, compare_topic_id);
    return found ? *found : NULL;
}

view *partition_view(const partition *self, uint64_t id)
{
    if (self->views.count == 0)
        return NULL;
    view **found =
        bsearch(&id, self->views.items, self->views.count, sizeof *found, compare_view_id);
    return found ? *found : NULL;
}

bool partition_owns(const partition *self, const relation *definition)
{
    if (!definition->partition)
        return definition->kind == RELATION_CTABLE;
    return strcmp(definition->partition, self->name) == 0 && !relation_is_sharded(definition);
}

spool partition_spool(const partition *self)
{
    return spool_make(self->host->disk, self->directory,
                      MIN(self->options.segment_bytes / 4, MAX_SPOOL_MEMORY_BYTES));
}

bool partition_change_catalog(partition *self, const msgpack_object *changes, error *err)
{
    /* Only what is known to apply may enter the log. */
    catalog *trial = unpack_catalog(changes, self->catalog, err);
    if (!trial)
        return false;
    catalog_destroy(&trial);
    commit_begin(self, 0);
    note_catalog(self, changes);
    commit_end(self);
    return true;
}

void partition_start_views(partition *self)
{
    VECTOR_EACH (each, self->views) {
        if ((*each)->started || (*each)->has_failed || !view_has_tables(*each))
            continue;
        commit_begin(self, 0);
        note_start(self, *each);
        commit_end(self);
    }
}

/* An owner that has been replaced is sound, and only waits for its house to hear of that. */
static bool check_copies(partition *self)
{
    const error *failure = shipper_failure(self->copies);
    if (failure && error_is(failure, SQLSTATE_WRONG_AGENT))
        shipper_leave(self->copies, self->commit_time_us, true);
    else if (failure)
        partition_stop(self, failure);
    return !self->has_stopped;
}

bool partition_flush(partition *self)
{
    error err;
    if (self->has_stopped)
        return false;
    if (!commit_log_flush(
            self->log,
            self->needs_sync || (self->is_moving && self->flushed_commit != self->commit), &err)) {
        partition_stop(self, &err);
        return false;
    }
    if (self->needs_sync)
        self->synced_position = commit_log_end(self->log);
    self->needs_sync = false;
    shipper_follow(self->copies, self->catalog);
    self->is_confirmed = shipper_confirms(self->copies);
    if (!self->is_confirmed)
        return check_copies(self);
    shipper_note_confirmed(self->copies, self->synced_position);
    self->flushed_commit = self->commit;
    commit_publish(self);
    sources_publish_heads(self);
    return true;
}

int64_t partition_maintain(partition *self)
{
    if (self->has_stopped)
        return DEADLINE_NEVER;
    const int64_t now_us = clock_steady_us(self->host->clock);
    const bool is_due = now_us >= self->next_retention_us;
    if (is_due) {
        self->next_retention_us = now_us + RETENTION_PERIOD_US;
        VECTOR_EACH (each, self->topics)
            if ((*each)->owned)
                retention_apply(self, *each);
    }
    bool is_busy = partition_flush(self) && checkpointer_step(self->checkpoints, is_due);
    VECTOR_EACH (each, self->topics)
        is_busy |= (*each)->events && !self->has_stopped && read_into_index(self, *each);
    is_busy |= history_files_maintain(self);
    return is_busy ? DEADLINE_NOW : self->next_retention_us;
}

void partition_stop(partition *self, const error *cause)
{
    if (self->has_stopped)
        return;
    self->has_stopped = true;
    self->failure = *cause;
    partition_explain_stop(self->agent, self->name, &self->failure);
    platform_report(self->host, self->name, "%s", self->failure.message);
    if (self->copies)
        shipper_leave(self->copies, self->commit_time_us, false);
    /* Clients are to look for the next owner, and not to give up. */
    const partition_entry *entry = catalog_find_partition(self->catalog, self->name);
    self->is_withheld = entry && partition_copies_in_sync(entry) > 1;
    error_fill(&self->hindrance, SQLSTATE_OUTCOME_UNKNOWN, "%s", self->failure.message);
}
