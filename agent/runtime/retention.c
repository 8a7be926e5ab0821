#include "agent/runtime/retention.h"

#include <inttypes.h>

#include "agent/procedures/trigger.h"
#include "agent/runtime/notes.h"
#include "agent/runtime/reads.h"

#define MAX_UNLOGGED_BYTES (8 << 20)

static uint64_t needed_by(const partition *self, const topic *target, const dependant *reader)
{
    const view *local = partition_view(self, reader->view_id);
    if (!local)
        return reader->needed_seq;
    uint64_t needed = local->inputs.count > 0 ? UINT64_MAX : reader->start_seq;
    VECTOR_EACH (input, local->inputs)
        if (input->source == target)
            needed = MIN(needed, input->position.seq);
    return needed;
}

/* The first event that some view needs, and that view's id; or the head, and 0. */
static uint64_t first_needed(const partition *self, const topic *target, uint64_t *view_id)
{
    uint64_t first = target->head.seq;
    *view_id = 0;
    VECTOR_EACH (reader, target->dependants) {
        const uint64_t needed = needed_by(self, target, reader);
        if (needed < first) {
            first = needed;
            *view_id = reader->view_id;
        }
    }
    return first;
}

uint64_t retention_first_needed(const partition *self, const topic *target)
{
    return first_needed(self, target, &(uint64_t){0});
}

static bool first_wanted(partition *self, const topic *target, uint64_t *seq, error *err)
{
    const relation *definition = target->definition;
    const int64_t oldest_us = clock_wall_us(self->host->clock) - definition->options.retention_us;
    const uint64_t max_bytes = (uint64_t)definition->options.retention_bytes;
    uint64_t by_size = 0;
    if (!commit_log_flush(self->log, false, err) ||
        !commit_log_seek_time(self->log, definition->id, oldest_us, seq, err) ||
        (max_bytes && !commit_log_seek_size(self->log, definition->id, max_bytes, &by_size, err)))
        return false;
    const uint64_t kept_seq = unlogged_seek_time(&target->derived, oldest_us);
    if (max_bytes && by_size == UINT64_MAX && target->derived.bytes > 0)
        by_size = unlogged_seek_size(&target->derived, max_bytes);
    *seq = MAX(MIN(*seq, kept_seq), by_size);
    return true;
}

void retention_apply(partition *self, topic *target)
{
    uint64_t view_id, wanted;
    error err;
    const uint64_t needed = first_needed(self, target, &view_id);
    if (needed <= target->first_seq)
        return;
    if (!first_wanted(self, target, &wanted, &err)) {
        partition_stop(self, &err);
        return;
    }
    /* Views start only where a batch does, and a hold from an earlier epoch may lie inside one. */
    if (wanted > needed && needed < target->head.seq) {
        log_record held;
        if (!read_batch(self, target, needed, &held, &err))
            return;
        wanted = held.seq;
    }
    if (wanted > target->first_seq) {
        commit_begin(self, 0);
        note_release(self, target, MIN(wanted, needed));
        commit_end(self);
    }
}

void retention_trim_unlogged(partition *self, topic *target)
{
    if (target->derived.bytes <= MAX_UNLOGGED_BYTES)
        return;
    uint64_t view_id;
    const uint64_t needed = first_needed(self, target, &view_id);
    const uint64_t wanted = unlogged_seek_size(&target->derived, MAX_UNLOGGED_BYTES * 3 / 4);
    if (needed < wanted)
        return;
    commit_begin(self, 0);
    note_release(self, target, wanted);
    commit_end(self);
}

static bool is_over(const partition *self, const topic *target)
{
    const relation *definition = target->definition;
    const uint64_t max_bytes = (uint64_t)definition->options.retention_bytes;
    return max_bytes && commit_log_extent(self->log, definition->id).bytes > max_bytes;
}

static bool has_own_room(partition *self, topic *target, error *err)
{
    if (is_over(self, target))
        retention_apply(self, target);
    if (is_over(self, target)) {
        uint64_t view_id;
        first_needed(self, target, &view_id);
        const relation *reader = catalog_find_id(self->catalog, view_id);
        if (reader && reader->kind == RELATION_SINK)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "%s is at its retention_bytes (%" PRId64 "), and sink %s has not "
                             "written its oldest events yet; see weir.sinks",
                             target->definition->name, target->definition->options.retention_bytes,
                             reader->name);
        if (reader)
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "%s is at its retention_bytes (%" PRId64 "), and %s %s on agent %s "
                             "has not read its oldest events yet",
                             target->definition->name, target->definition->options.retention_bytes,
                             reader->query ? "view" : "trigger", reader->name,
                             catalog_agent_of(self->catalog, reader));
    }
    return true;
}

/* A table's changes can wait for a trigger only in its inbox. */
static bool have_triggers_room(const topic *target, error *err)
{
    VECTOR_EACH (input, target->consumers) {
        const trigger *fed = (*input)->owner->trigger;
        if (fed && fed->is_full && topic_is_table(target))
            return error_set(err, SQLSTATE_UNAVAILABLE,
                             "%s takes no more changes until trigger %s has caught up with them; "
                             "see weir.triggers",
                             target->definition->name, trigger_name(fed));
    }
    return true;
}

/* Triggers may be waiting for that load, and so must not hold it up. */
static bool is_source_loading(const partition *self, const topic *target)
{
    const uint64_t source_id = topic_as_named(target)->definition->source_id;
    for (size_t at = 0; source_id && at < self->topics.count; at++) {
        const topic *mirror = self->topics.items[at];
        if (mirror->definition->source_id == source_id && mirror == topic_as_named(mirror) &&
            mirror->standing.state == MIRROR_LOADING)
            return true;
    }
    return false;
}

bool retention_has_room(partition *self, topic *target, error *err)
{
    VECTOR_EACH (each, target->bounded)
        if ((!have_triggers_room(*each, err) && !is_source_loading(self, target)) ||
            !has_own_room(self, *each, err))
            return false;
    return true;
}
