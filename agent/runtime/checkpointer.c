#include "agent/runtime/checkpointer.h"

#include "agent/runtime/expiry.h"
#include "agent/runtime/history_files.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/rhythm/analysis.h"
#include "cached_table/checkpoint.h"
#include "topics/directory.h"

#define CHECKPOINT_KIND "checkpoint"
#define CHECKPOINT_VERSION 1

#define BATCHES_PER_STEP 4
#define RETRY_US (10 * SECOND_US)
/* Expired events leave the disk within this time, even if they are few. */
#define WASTE_PATIENCE_US HOUR_US
#define PRODUCER_MEMORY_US (7 * DAY_US)

typedef struct {
    ctable_snapshot *snapshot;
    relation *definition;
} frozen_table;

struct checkpointer {
    partition *home;
    char *path;
    arena *scratch;

    log_position position; /* of the checkpoint on disk */
    uint64_t bytes;
    int64_t written_at_us;
    int64_t not_before_us;
    bool is_collecting;

    struct {
        uint64_t wanted, begun, done, failed; /* tickets */
        log_position scrubbed, end;
        error failure;
    } purge;

    state_writer *writer; /* NULL unless one is being written */
    log_position next_position;
    VECTOR(frozen_table) tables;
    size_t tables_done;
    bool frees_dropped; /* it is the first without some history whose files are still there */
};

checkpointer *checkpointer_new(partition *home)
{
    checkpointer *self = NEW(checkpointer);
    self->home = home;
    self->path = memory_printf("%s/checkpoint", home->directory);
    self->scratch = arena_new();
    self->written_at_us = clock_steady_us(home->host->clock);
    return self;
}

static void stop_writing(checkpointer *self)
{
    VECTOR_EACH (table, self->tables) {
        ctable_snapshot_destroy(&table->snapshot);
        relation_release(&table->definition);
    }
    VECTOR_FREE(self->tables);
    self->tables_done = 0;
    if (self->writer)
        state_writer_destroy(&self->writer);
}

void checkpointer_destroy(checkpointer **self)
{
    stop_writing(*self);
    arena_destroy(&(*self)->scratch);
    free((*self)->path);
    free(*self);
    *self = NULL;
}

static void write_preamble(const partition *home, log_position position, bool is_final,
                           state_writer *out)
{
    state_write_bytes(out, slice_of(home->name));
    state_write_int(out, (int64_t)home->disk_id);
    state_write_int(out, (int64_t)position);
    state_write_int(out, is_final);
    state_write_int(out, (int64_t)home->commit);
    state_write_int(out, home->commit_time_us);

    buffer packed = {0};
    pack_catalog(&packed, home->catalog, 0);
    state_write_bytes(out, buffer_slice(&packed));
    buffer_free(&packed);
}

static bool read_preamble(checkpointer *self, state_reader *in, checkpoint_summary *loaded,
                          error *err)
{
    partition *home = self->home;
    const slice name = state_read_bytes(in);
    if (!state_reader_check(in, err))
        return false;
    if (!slice_is(name, home->name))
        return error_set(err, SQLSTATE_WRONG_STATE, "%s is the directory of partition %.*s, not %s",
                         home->directory, SLICE_ARGS(name), home->name);
    home->disk_id = (uint64_t)state_read_int(in);
    loaded->position = (log_position)state_read_int(in);
    loaded->is_final = state_read_int(in);
    home->commit = (uint64_t)state_read_int(in);
    home->commit_time_us = state_read_int(in);

    const slice packed = state_read_bytes(in);
    if (!state_reader_check(in, err))
        return false;
    const msgpack_object *object = message_parse(packed, self->scratch, err);
    catalog *stored = object ? unpack_catalog(object, home->catalog, err) : NULL;
    if (!stored)
        return error_context(err, "%s", self->path);
    home->is_loading = true;
    partition_adopt_catalog(home, stored);
    home->is_loading = false;
    return true;
}

static void expect_id(state_reader *in, uint64_t id)
{
    if (state_read_int(in) != (int64_t)id)
        state_reader_fail(in, "its topics and views do not match its catalog");
}

/* No restart derives again what came before its checkpoint. A CTable can do without its past
 * changes. A stream keeps its events, as a view or a trigger may be made later that starts there,
 * and recovery has to give that the same start. */
static void save_unlogged(const topic *subject, state_writer *out)
{
    unlogged_save(&subject->derived, topic_is_table(subject) ? UINT64_MAX : 0, out);
}

static void load_unlogged(topic *subject, state_reader *in)
{
    const uint64_t first_seq = unlogged_load(&subject->derived, subject->definition->id, in);
    subject->first_seq = MAX(subject->first_seq, first_seq);
}

bool checkpointer_load(checkpointer *self, checkpoint_summary *loaded, error *err)
{
    partition *home = self->home;
    *loaded = (checkpoint_summary){0};
    state_reader *in =
        state_reader_new(home->host->disk, self->path, CHECKPOINT_KIND, CHECKPOINT_VERSION, err);
    if (!in)
        return error_is(err, SQLSTATE_NO_FILE);

    /* A process that died may have renamed it without a sync, and the log before it is to go. */
    disk *storage = home->host->disk;
    bool ok = storage->sync_directory(storage, home->directory, err) &&
              read_preamble(self, in, loaded, err);
    if (ok) {
        VECTOR_EACH (each, home->topics) {
            expect_id(in, (*each)->definition->id);
            topic_load(*each, in);
            load_unlogged(*each, in);
        }
        VECTOR_EACH (each, home->views) {
            expect_id(in, (*each)->id);
            view_load(*each, in);
        }
        analyses_load(home, in);
        sources_load(home, in);
        VECTOR_EACH (each, home->topics)
            ok = ok && (!(*each)->history || history_load((*each)->history, in, err));
    }
    if (ok) {
        VECTOR_EACH (each, home->topics) {
            if ((*each)->table)
                ctable_load((*each)->table, home->commit, in);
            if ((*each)->expiry)
                ctable_load((*each)->expiry->times, ++(*each)->expiry->commit, in);
        }
        ok = state_reader_check(in, err);
    }
    state_reader_destroy(&in);
    arena_reset(self->scratch);
    self->position = loaded->position;
    return ok;
}

static void freeze(checkpointer *self, ctable *table, const relation *definition)
{
    VECTOR_PUSH(self->tables,
                (frozen_table){ctable_snapshot_new(table), relation_retain(definition)});
}

static bool start_writing(checkpointer *self, bool is_final, error *err)
{
    partition *home = self->home;
    home->needs_sync = true;
    if (!partition_flush(home)) {
        *err = home->failure;
        return false;
    }
    self->writer =
        state_writer_new(home->host->disk, self->path, CHECKPOINT_KIND, CHECKPOINT_VERSION, err);
    if (!self->writer)
        return false;
    home->logged_bytes = 0;
    self->next_position = commit_log_end(home->log);
    write_preamble(home, self->next_position, is_final, self->writer);

    VECTOR_EACH (each, home->topics) {
        topic *it = *each;
        topic_forget_producers(it, home->commit_time_us - PRODUCER_MEMORY_US);
        state_write_int(self->writer, (int64_t)it->definition->id);
        topic_save(it, self->writer);
        save_unlogged(it, self->writer);
        if (it->table)
            freeze(self, it->table, it->definition);
        if (it->expiry)
            freeze(self, it->expiry->times, it->expiry->definition);
    }
    VECTOR_EACH (each, home->views) {
        state_write_int(self->writer, (int64_t)(*each)->id);
        view_save(*each, self->writer);
    }
    analyses_save(home, self->writer);
    sources_save(home, self->writer);
    self->frees_dropped |= home->has_dropped_history;
    home->has_dropped_history = false;
    VECTOR_EACH (each, home->topics)
        if ((*each)->history && !history_save((*each)->history, self->writer, err))
            return false;
    return true;
}

/* A table that was dropped meanwhile is in this checkpoint, and its files wait for the next. */
static bool release_history_files(checkpointer *self, error *err)
{
    const partition *home = self->home;
    VECTOR_EACH (each, home->topics)
        if ((*each)->history)
            history_saved((*each)->history);
    if (!self->frees_dropped || home->has_dropped_history)
        return true;
    self->frees_dropped = !history_files_remove_strays(home, err);
    return !self->frees_dropped;
}

static bool continue_writing(checkpointer *self, error *err)
{
    for (int step = 0; step < BATCHES_PER_STEP && self->tables_done < self->tables.count; step++) {
        const frozen_table *table = &self->tables.items[self->tables_done];
        if (!ctable_save_step(table->snapshot, &table->definition->schema, self->writer,
                              self->scratch))
            self->tables_done++;
        arena_reset(self->scratch);
        partition_pause(self->home);
    }
    if (self->tables_done < self->tables.count)
        return true;
    if (!state_writer_commit(self->writer, err))
        return false;
    self->position = self->next_position;
    self->bytes = state_writer_bytes(self->writer);
    self->written_at_us = clock_steady_us(self->home->host->clock);
    self->is_collecting = true;
    stop_writing(self);
    return release_history_files(self, err);
}

/* Whether the expired events and merged segments that only a new checkpoint can free are worth
 * writing one. */
static bool has_waste(const checkpointer *self, int64_t now_us)
{
    const partition *home = self->home;
    const uint64_t pinned =
        commit_log_pinned_bytes(home->log, self->position) + history_files_waste(home);
    return home->has_dropped_history || self->frees_dropped ||
           pinned >= MAX(home->options.segment_bytes / 4, self->bytes) ||
           (pinned > 0 && now_us - self->written_at_us >= WASTE_PATIENCE_US);
}

static bool is_purging(const checkpointer *self)
{
    return self->purge.wanted > MAX(self->purge.done, self->purge.failed);
}

static bool step_purge(checkpointer *self, error *err)
{
    partition *home = self->home;
    if (self->purge.begun <= MAX(self->purge.done, self->purge.failed)) {
        self->purge.begun = self->purge.wanted;
        self->purge.scrubbed = 0;
        self->purge.end = commit_log_end(home->log);
        return commit_log_roll(home->log, err) && start_writing(self, false, err);
    }
    if (self->purge.scrubbed < self->purge.end)
        return commit_log_flush(home->log, true, err) &&
               commit_log_scrub(home->log, &self->purge.scrubbed, self->purge.end, err);
    if (!history_files_scrub(home, err))
        return false;
    self->purge.done = self->purge.begun;
    return true;
}

static bool do_work(checkpointer *self, bool look_for_waste, int64_t now_us, error *err)
{
    partition *home = self->home;
    if (self->writer)
        return continue_writing(self, err);
    bool is_erasing = false;
    if (is_purging(self) && !history_files_check_erasing(home, &is_erasing, err))
        return false;
    if (is_purging(self) && !is_erasing)
        return step_purge(self, err);
    /* The log may grow by the checkpoint's size first, so that checkpoints at most double the
     * bytes written. */
    if (home->logged_bytes >= MAX(home->options.checkpoint_bytes, self->bytes))
        return start_writing(self, false, err);
    if (look_for_waste && has_waste(self, now_us))
        return commit_log_roll(home->log, err) && start_writing(self, false, err);
    if (!self->is_collecting && !look_for_waste)
        return true;
    /* A release that a crash forgot would leave a topic claiming events that are gone. */
    return commit_log_flush(home->log, true, err) &&
           commit_log_collect(home->log, self->position, &self->is_collecting, err);
}

bool checkpointer_step(checkpointer *self, bool look_for_waste)
{
    partition *home = self->home;
    const int64_t now_us = clock_steady_us(home->host->clock);
    error err;
    if (now_us < self->not_before_us)
        return false;
    const bool was_purging = is_purging(self);
    if (do_work(self, look_for_waste, now_us, &err))
        return self->writer || self->is_collecting || was_purging;

    /* The log still has everything, so only damage is a reason to stop. */
    stop_writing(self);
    self->not_before_us = now_us + RETRY_US;
    self->purge.failed = self->purge.wanted;
    self->purge.failure = err;
    if (error_is(&err, SQLSTATE_DAMAGED))
        partition_stop(home, &err);
    else
        platform_report(home->host, home->name, "checkpoint failed, and will be tried again: %s",
                        err.message);
    return false;
}

bool checkpointer_is_writing(const checkpointer *self)
{
    return self->writer != NULL;
}

uint64_t checkpointer_purge(checkpointer *self)
{
    return ++self->purge.wanted;
}

bool checkpointer_check_purge(const checkpointer *self, uint64_t ticket, bool *is_done, error *err)
{
    *is_done = self->purge.done >= ticket;
    if (*is_done || self->purge.failed < ticket)
        return true;
    *err = self->purge.failure;
    return false;
}

bool checkpointer_finish(checkpointer *self, error *err)
{
    stop_writing(self);
    bool ok = start_writing(self, true, err);
    while (ok && self->writer)
        ok = continue_writing(self, err);
    stop_writing(self);
    return ok;
}
