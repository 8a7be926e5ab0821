#include "agent/runtime/memory_guard.h"

#include <inttypes.h>

#include "agent/procedures/trigger.h"
#include "agent/runtime/event_index.h"
#include "agent/runtime/expiry.h"
#include "agent/runtime/notes.h"

static size_t state_bytes(const view *subject)
{
    if (subject->trigger)
        return inbox_bytes(&subject->trigger->waiting);
    return subject->pipeline ? pipeline_statistics(subject->pipeline).state_bytes : 0;
}

static size_t topic_bytes(const topic *subject)
{
    return (subject->table ? ctable_bytes(subject->table) : 0) +
           (subject->history ? history_statistics(subject->history).memory_bytes : 0) +
           (subject->expiry ? ctable_bytes(subject->expiry->times) : 0) +
           (subject->events ? event_index_bytes(subject->events) : 0) + subject->derived.bytes;
}

size_t memory_of_view(const view *subject)
{
    const topic *output = subject->output;
    return state_bytes(subject) + (output && output->table ? topic_bytes(output) : 0);
}

void memory_explain_pause(const view *paused, error *err)
{
    error_fill(err, SQLSTATE_OUT_OF_MEMORY,
               "view %s is paused, as it grew to %zu bytes and agent %s passed max_memory_bytes "
               "(%" PRId64 "); drop it, free other memory or raise the limit",
               paused->output->definition->name, memory_of_view(paused), paused->home->agent,
               paused->home->options.limits.max_memory_bytes);
}

static const view *first_paused(const partition *self)
{
    VECTOR_EACH (each, self->views)
        if ((*each)->is_paused)
            return *each;
    return NULL;
}

static size_t used_bytes(const partition *self)
{
    return self->memory_bytes + self->others_bytes;
}

static size_t ceiling_bytes(const partition *self)
{
    const size_t limit = (size_t)self->options.limits.max_memory_bytes;
    return first_paused(self) ? limit + limit / 10 : limit;
}

static void set_paused(partition *self, const view *subject, bool is_paused)
{
    commit_begin(self, 0);
    note_pause(self, subject, is_paused);
    commit_end(self);
}

/* A view must take every change of a table that it reads, so what writes that table pauses too. */
static void pause_with_sources(partition *self, const view *subject)
{
    if (subject->is_paused)
        return;
    set_paused(self, subject, true);
    VECTOR_EACH (input, subject->inputs) {
        const view *writer = partition_view(self, topic_as_named(input->source)->definition->id);
        if (input->mode == INPUT_ROWS && writer)
            pause_with_sources(self, writer);
    }
}

/* Returns the largest view that has grown since the last time, or NULL. */
static const view *measure(partition *self)
{
    const view *largest = NULL;
    self->memory_bytes = 0;
    VECTOR_EACH (each, self->topics)
        self->memory_bytes += topic_bytes(*each);
    VECTOR_EACH (each, self->views) {
        view *it = *each;
        const size_t before = it->measured_bytes;
        it->measured_bytes = memory_of_view(it);
        self->memory_bytes += state_bytes(it);
        if (it->measured_bytes > before && !it->is_paused && !it->trigger &&
            (!largest || it->measured_bytes > largest->measured_bytes))
            largest = it;
    }
    return largest;
}

void memory_guard_step(partition *self)
{
    const size_t limit = (size_t)self->options.limits.max_memory_bytes;
    if (limit == 0 || self->measured_commit == self->commit)
        return;
    self->measured_commit = self->commit;
    const view *grown = measure(self);
    if (grown && used_bytes(self) > ceiling_bytes(self)) {
        error why;
        memory_explain_pause(grown, &why);
        platform_report(self->host, self->name, "%s", why.message);
        pause_with_sources(self, grown);
    } else if (used_bytes(self) < limit - limit / 10) {
        for (const view *paused; (paused = first_paused(self));) {
            platform_report(self->host, self->name, "view %s goes on",
                            paused->output->definition->name);
            set_paused(self, paused, false);
        }
    }
}

bool memory_has_room(const partition *self, const topic *target, error *err)
{
    const int64_t limit = self->options.limits.max_memory_bytes;
    if (!topic_is_table(target))
        return true;
    if (target->timeline && !memory_has_room(self, target->timeline, err))
        return false;
    const char *name = topic_as_named(target)->definition->name;
    VECTOR_EACH (input, target->consumers) {
        if ((*input)->owner->is_paused) {
            memory_explain_pause((*input)->owner, err);
            return error_context(err, "%s takes no more rows", name);
        }
    }
    if (limit > 0 && used_bytes(self) > (size_t)limit && used_bytes(self) > ceiling_bytes(self))
        return error_set(err, SQLSTATE_OUT_OF_MEMORY,
                         "%s takes no more rows, as agent %s is over max_memory_bytes (%" PRId64
                         "); delete rows, drop relations or raise the limit",
                         name, self->agent, limit);
    return true;
}

static bool fits(const partition *self, const char *what_holds, size_t bytes, error *err)
{
    const size_t limit = (size_t)self->options.limits.max_memory_bytes;
    if (limit > 0 && bytes > limit / 10 && used_bytes(self) + bytes > limit)
        return error_set(err, SQLSTATE_OUT_OF_MEMORY,
                         "%s %zu bytes, which takes agent %s over max_memory_bytes (%zu)",
                         what_holds, bytes, self->agent, limit);
    return true;
}

bool memory_fits_query(const partition *self, size_t state_bytes, error *err)
{
    return fits(self, "the query holds", state_bytes, err);
}

bool memory_fits_transactions(const partition *self, error *err)
{
    return fits(self, "open transactions hold", self->buffered_bytes, err);
}
