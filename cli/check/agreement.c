#include "cli/check/agreement.h"

#include <inttypes.h>

#include "agent/runtime/partition.h"

static void add_reader(agreement *self, const partition *home, const topic *source,
                       topic_position at, const view *reader, arena *memory)
{
    const reader_place place = {
        .topic_id = source->definition->id,
        .at = at,
        .reader =
            arena_printf(memory, "%s in %s", reader ? reader->definition->name : "a cached copy",
                         home->directory),
        .source = arena_strdup(memory, source->definition->name),
        .needs_events = reader != NULL};
    if (at.seq > 0)
        ARENA_PUSH(memory, self->readers, place);
}

void agreement_add(agreement *self, const partition *recovered, arena *memory)
{
    VECTOR_EACH (each, recovered->topics) {
        const topic *it = *each;
        /* One that is not durable may have lost what its readers have, and tells them so. */
        if (it->owned && it->definition->options.durable)
            ARENA_PUSH(
                memory, self->topics,
                (topic_extent){it->definition->id, it->head.epoch, it->first_seq, it->head.seq});
        if (!it->owned && it->table)
            add_reader(self, recovered, it, it->head, NULL, memory);
    }
    VECTOR_EACH (each, recovered->views)
        VECTOR_EACH (input, (*each)->inputs)
            if (input->mode == INPUT_EVENTS && !input->source->owned)
                add_reader(self, recovered, input->source, input->position, *each, memory);
}

static void judge(const reader_place *reader, const topic_extent *source, findings *found)
{
    if (reader->at.epoch > source->epoch ||
        (reader->at.epoch == source->epoch && reader->at.seq > source->end_seq))
        findings_misfit(found,
                        "%s has read %" PRIu64 " events of %s, whose own files have %" PRIu64,
                        reader->reader, reader->at.seq - 1, reader->source, source->end_seq - 1);
    else if (reader->needs_events && reader->at.seq < source->first_seq)
        findings_misfit(found,
                        "%s needs event %" PRIu64 " of %s, whose own files start at %" PRIu64,
                        reader->reader, reader->at.seq, reader->source, source->first_seq);
}

void agreement_judge(const agreement *self, findings *found)
{
    VECTOR_EACH (reader, self->readers)
        VECTOR_EACH (source, self->topics)
            if (source->topic_id == reader->topic_id)
                judge(reader, source, found);
}
