#include "agent/procedures/trigger.h"

#include <inttypes.h>

#include "agent/procedures/dataflows.h"
#include "agent/runtime/mirrors.h"
#include "agent/runtime/writes.h"

/* Past this, events wait in their stream's log and not in memory. */
#define MAX_INBOX_BYTES (32 << 20)

trigger *trigger_new(view *intake, topic *source)
{
    trigger *self = NEW(trigger);
    self->intake = intake;
    self->source = source;
    self->waiting = inbox_make(source->definition, intake->definition->is_for_each_batch);
    return self;
}

void trigger_destroy(trigger **self)
{
    if (!*self)
        return;
    inbox_free(&(*self)->waiting);
    free(*self);
    *self = NULL;
}

bool trigger_writes(const trigger *self, const topic *target)
{
    const relation_use *use = routine_use_of(self->node.action, target->definition->id);
    return use && use->is_written;
}

/* What a running dataflow causes is part of its wave. */
static void add_rows(trigger *self, const batch *rows, bool is_whole, arena *scratch)
{
    partition *home = self->intake->home;
    inbox_add(&self->waiting, rows, is_whole, home->wave, scratch);
    home->next_wave = MAX(home->next_wave, home->wave + rows->rows);
    if (rows->rows > 0 && dataflows_are_running(home->flows)) {
        self->waiting.due = inbox_received(&self->waiting);
        self->has_news = true;
    }
}

void trigger_receive(trigger *self, const batch *rows)
{
    const partition *home = self->intake->home;
    if (self->handed > 0) {
        ASSERT(self->handed >= rows->rows);
        self->handed -= rows->rows;
        return;
    }
    /* No trigger runs before the writes of the open commit are whole. */
    const bool is_being_written = self->source->owned && rows->header.commit == home->commit;
    add_rows(self, rows, rows->header.end_of_commit || is_being_written, home->scratch);
}

void trigger_hand(trigger *self, const batch *rows, row_range some, arena *scratch)
{
    batch *handed = batch_slice(rows, some.first, some.end - some.first, scratch);
    handed->header.atomic = ATOMIC_STARTS;
    handed->header.commit_time_us = self->intake->home->commit_time_us;
    add_rows(self, handed, true, scratch);
    self->handed += handed->rows;
}

/* In the order of their keys, which recovery finds again. */
void trigger_start(trigger *self)
{
    if (!self->source->table)
        return;
    partition *home = self->intake->home;
    ctable_index *all = ctable_index_acquire(self->source->table, (column_list){0});
    ctable_probe search = {.key_rows = 1};
    for (ctable_matches found;
         ctable_index_probe(all, &search, &self->source->definition->schema, home->scratch, &found);
         arena_reset(home->scratch)) {
        add_rows(self, found.rows, true, home->scratch);
        home->wave = home->next_wave;
    }
    ctable_index_release(&all);
}

int64_t trigger_wake_time(const trigger *self)
{
    const int64_t timeout_us = self->source->definition->options.idle_timeout_us;
    const inbox *waiting = &self->waiting;
    if (waiting->batch_column < 0 || timeout_us == 0 || waiting->whole == inbox_received(waiting))
        return TIME_MAX;
    /* Time in which the agent was down, and publishers could not reach it, is no silence. */
    return MAX(self->intake->inputs.items[0].arrival_us, self->intake->home->opened_at_us) +
           timeout_us;
}

uint64_t trigger_backlog(const trigger *self)
{
    return inbox_received(&self->waiting) - self->waiting.taken;
}

bool trigger_has_reached(const trigger *self, uint64_t seq)
{
    return !inbox_has_item(&self->waiting) ||
           self->intake->inputs.items[0].position.seq >= seq + trigger_backlog(self);
}

static bool is_stuck_on_batch(const trigger *self)
{
    return !inbox_has_item(&self->waiting) &&
           (int64_t)inbox_bytes(&self->waiting) >
               self->intake->home->options.limits.max_transaction_bytes;
}

static bool has_too_much(const trigger *self)
{
    if (!inbox_has_item(&self->waiting))
        return is_stuck_on_batch(self);
    return inbox_bytes(&self->waiting) > (self->is_full ? MAX_INBOX_BYTES / 2 : MAX_INBOX_BYTES);
}

static bool is_in_step(const trigger *self, const trigger *other)
{
    return !topic_is_table(self->source) && self->can_run && other->can_run &&
           self->intake->inputs.items[0].position.seq ==
               other->intake->inputs.items[0].position.seq;
}

/* Those of one stream stop and go on together, or its events would reach them in different waves.
 */
bool trigger_overflows(const trigger *self)
{
    VECTOR_EACH (input, self->source->consumers) {
        const trigger *other = (*input)->owner->trigger;
        if (other && (other == self || is_in_step(self, other)) && has_too_much(other))
            return true;
    }
    return false;
}

bool trigger_check(trigger *self, error *obstacle)
{
    partition *home = self->intake->home;
    if (!self->node.action) {
        *obstacle = *self->node.failure;
        obstacle->position = 0;
        return false;
    }
    if (is_stuck_on_batch(self))
        return error_set(obstacle, SQLSTATE_LIMIT,
                         "an atomic batch of %s is over max_transaction_bytes (%" PRId64 ")",
                         self->source->definition->name,
                         home->options.limits.max_transaction_bytes);
    VECTOR_EACH (use, self->node.action->uses) {
        topic *subject = partition_topic(home, use->subject->id);
        const topic *mirror = subject->table ? mirror_in_the_way(home, subject) : NULL;
        if (mirror)
            return error_set(obstacle, SQLSTATE_UNAVAILABLE, "mirror %s is not live",
                             mirror->definition->name);
        if (use->is_written && !write_has_room(home, subject, false, obstacle))
            return false;
    }
    return true;
}

void trigger_save(const trigger *self, state_writer *out)
{
    state_write_int(out, (int64_t)self->committed);
    state_write_int(out, (int64_t)self->aborted);
    state_write_int(out, self->is_full);
    inbox_save(&self->waiting, out);
}

void trigger_load(trigger *self, state_reader *in)
{
    partition *home = self->intake->home;
    self->committed = (uint64_t)state_read_int(in);
    self->aborted = (uint64_t)state_read_int(in);
    self->is_full = state_read_int(in);
    inbox_load(&self->waiting, in, &home->next_wave);
    home->wave = home->next_wave;
}
