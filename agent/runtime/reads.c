#include "agent/runtime/reads.h"

#include <inttypes.h>

#include "agent/runtime/event_index.h"

static bool stop_on(partition *self, error *err)
{
    partition_stop(self, err);
    *err = self->failure;
    return false;
}

static bool locate_position(const topic *source, topic_position wanted, read_start *found,
                            error *err)
{
    const char *name = source->definition->name;
    if (wanted.seq == 0 || wanted.epoch == 0 || wanted.epoch > source->head.epoch ||
        (wanted.epoch == source->head.epoch && wanted.seq > source->head.seq))
        return error_set(err, SQLSTATE_BAD_PARAMETER,
                         "%s has no position %" PRIu64 " in epoch %" PRIu32 ": its next is %" PRIu64
                         " in epoch %" PRIu32,
                         name, wanted.seq, wanted.epoch, source->head.seq, source->head.epoch);
    found->position.seq = wanted.seq;
    if (wanted.epoch == source->head.epoch)
        return true;
    found->position.seq = MIN(wanted.seq, source->epoch_ends.items[wanted.epoch - 1]);
    const bool is_broken = wanted.epoch <= source->last_broken_epoch;
    found->has_gap = is_broken || found->position.seq < wanted.seq;
    if (is_broken)
        error_fill(&found->gap, SQLSTATE_GAP,
                   "%s is not durable and its agent crashed, so events may be lost", name);
    else if (found->has_gap)
        error_fill(&found->gap, SQLSTATE_GAP,
                   "%s was restored from a backup, which lacks the last %" PRIu64
                   " events that were read",
                   name, wanted.seq - found->position.seq);
    return true;
}

bool read_locate(partition *self, const topic *source, topic_start start, read_start *found,
                 error *err)
{
    const uint64_t id = source->definition->id;
    const dependant *reader;
    found->position = source->head;
    found->has_gap = false;
    found->missed_events = 0;

    switch (start.kind) {
    case FROM_START:
        found->position.seq = source->first_seq;
        break;
    case FROM_POSITION:
        if (!locate_position(source, start.position, found, err))
            return false;
        break;
    case FROM_TIME:
        if (!commit_log_flush(self->log, false, err) ||
            !commit_log_seek_time(self->log, id, start.time_us, &found->position.seq, err))
            return stop_on(self, err);
        found->position.seq =
            MIN(found->position.seq, unlogged_seek_time(&source->derived, start.time_us));
        found->position.seq = MAX(MIN(found->position.seq, source->head.seq), source->first_seq);
        break;
    case FROM_VIEW:
        reader = topic_dependant(source, start.view_id);
        if (!reader)
            return error_set(err, SQLSTATE_UNAVAILABLE, "agent %s has not heard of that view yet",
                             self->agent);
        found->position.seq = reader->start_seq;
        break;
    case FROM_NOW:
    case FROM_SNAPSHOT:
        break;
    }

    if (found->position.seq < source->first_seq) {
        found->has_gap = true;
        found->missed_events = source->first_seq - found->position.seq;
        found->position.seq = source->first_seq;
        error_fill(&found->gap, SQLSTATE_GAP,
                   "%" PRIu64 " events of %s expired before they were read; %s",
                   found->missed_events, source->definition->name,
                   unlogged_find(&source->derived, source->first_seq)
                       ? "its dataflow keeps more with strong recovery"
                       : "raise its retention");
    }
    return true;
}

bool read_batch(partition *self, const topic *source, uint64_t seq, log_record *found, error *err)
{
    ASSERT(seq >= source->first_seq && seq < source->head.seq);
    const log_record *derived = unlogged_find(&source->derived, seq);
    if (derived) {
        *found = *derived;
        return true;
    }
    if (!commit_log_flush(self->log, false, err) ||
        !commit_log_read(self->log, source->definition->id, seq, found, err))
        return stop_on(self, err);
    if (found->events == 0 || found->seq > seq) {
        error_fill(err, SQLSTATE_DAMAGED, "event %" PRIu64 " of %s is missing from %s/log", seq,
                   source->definition->name, self->directory);
        return stop_on(self, err);
    }
    return true;
}

void read_head(const partition *self, const topic *source, buffer *out)
{
    const frame head = {.header = {.topic_id = source->definition->id,
                                   .shard = source->definition->sharding.number,
                                   .schema_version = source->definition->schema_version,
                                   .epoch = source->head.epoch,
                                   .seq = source->head.seq,
                                   .commit = self->commit,
                                   .commit_time_us = self->commit_time_us,
                                   .watermark_us = source->watermark_us,
                                   .end_of_commit = true}};
    frame_write(&head, false, out);
}

bool read_into_index(partition *self, const topic *source)
{
    uint64_t seq, end_seq;
    if (!event_index_find_unfilled(source->events, &seq, &end_seq))
        return false;
    for (seq = MAX(seq, source->first_seq); seq < end_seq; arena_reset(self->scratch)) {
        log_record record;
        frame opened;
        error err;
        const batch *rows = NULL;
        if (read_batch(self, source, seq, &record, &err) &&
            frame_open(record.payload, &opened, &err))
            rows = frame_decode(&opened, &source->definition->schema, FRAME_TRUSTED, FRAME_NO_LIMIT,
                                self->scratch, &err);
        if (!rows)
            return stop_on(self, &err);
        event_index_fill(source->events, rows, self->scratch);
        seq = record.seq + record.events;
    }
    event_index_filled(source->events);
    return true;
}
