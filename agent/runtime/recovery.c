#include "agent/runtime/recovery.h"

#include <inttypes.h>

#include "agent/runtime/checkpointer.h"
#include "agent/runtime/history_files.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/timeline.h"

static bool replay_batch(partition *self, const log_record *record, error *err)
{
    topic *target = partition_topic(self, record->topic_id);
    if (!target || !target->owned || record->seq != target->head.seq)
        return error_set(err, SQLSTATE_DAMAGED,
                         "the log in %s has event %" PRIu64 " of topic %" PRIu64 " out of place",
                         self->directory, record->seq, record->topic_id);
    frame opened;
    if (!frame_open(record->payload, &opened, err))
        return false;
    batch *rows = frame_decode(&opened, &target->definition->schema, FRAME_TRUSTED, FRAME_NO_LIMIT,
                               self->scratch, err);
    if (!rows)
        return false;

    if (target->history) {
        if (!timeline_replay(self, target, rows, err))
            return false;
    } else if (target->table) {
        ctable_apply(commit_table(self, target, self->commit), rows);
    } else if (target->definition->watermark_column) {
        batch stamped = *rows; /* only to find the newest event time again */
        topic_stamp_watermark(target, &stamped, self->scratch);
    }
    if (record->events > 0)
        target->bytes += record->payload.size;
    topic_advance(target, rows, self->scratch);
    commit_dispatch(target, target->head.epoch, rows);
    commit_drain(self);
    return true;
}

static bool replay_record(void *context, const log_record *record, error *err)
{
    partition *self = context;
    self->logged_bytes += record->payload.size + sizeof *record;
    switch (record->kind) {
    case RECORD_COMMIT:
        commit_end_replayed(self);
        self->commit = record->seq;
        self->commit_time_us = self->system_time_us = record->time_us;
        return true;
    case RECORD_BATCH:
        return replay_batch(self, record, err);
    default:
        return note_apply(self, (record_kind)record->kind, record->payload, err);
    }
}

static bool is_owned(void *context, uint64_t topic_id)
{
    const topic *found = partition_topic(context, topic_id);
    return found && found->owned;
}

static bool restore_retention(partition *self, error *err)
{
    commit_log_release_unknown(self->log, is_owned, self);
    VECTOR_EACH (each, self->topics)
        if ((*each)->owned && (*each)->first_seq > 1 &&
            !commit_log_release(self->log, (*each)->definition->id, (*each)->first_seq, err))
            return false;
    return true;
}

bool partition_recover(partition *self, error *err)
{
    checkpoint_summary loaded;
    self->replaying = true;
    const bool replayed = checkpointer_load(self->checkpoints, &loaded, err) &&
                          commit_log_replay(self->log, loaded.position, replay_record, self, err);
    commit_end_replayed(self);
    self->replaying = false;
    if (self->has_stopped)
        *err = self->failure;
    if (!replayed || self->has_stopped || !restore_retention(self, err))
        return false;
    self->has_dropped_history = history_files_have_strays(self);

    const uint64_t torn_bytes = commit_log_torn_bytes(self->log);
    if (torn_bytes > 0)
        platform_report(self->host, self->name,
                        "cut %" PRIu64 " bytes that were never synced from the end of the log",
                        torn_bytes);

    /* This record is what tells the next start that the checkpoint is no longer the end. */
    const bool was_clean = loaded.is_final && loaded.position == commit_log_end(self->log);
    shipper_note_confirmed(self->copies, commit_log_end(self->log));
    self->commit_time_us = MAX(self->commit_time_us, shipper_promised_us(self->copies));
    commit_begin(self, 0);
    note_open(self, self->disk_id ? self->disk_id : clock_random(self->host->clock) >> 1 | 1,
              !was_clean && !self->is_moving);
    commit_end(self);
    self->opened_at_us = self->commit_time_us;
    return commit_log_flush(self->log, true, err);
}
