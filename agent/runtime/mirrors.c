#include "agent/runtime/mirrors.h"

#include "agent/runtime/reads.h"

bool topic_is_own_mirror(const topic *self)
{
    return self->owned && self->definition->source_id != 0;
}

static source_mark *find_mark(const partition *self, uint64_t source_id)
{
    VECTOR_EACH (mark, self->sources)
        if (mark->source_id == source_id)
            return mark;
    return NULL;
}

slice source_position(const partition *self, uint64_t source_id)
{
    const source_mark *mark = find_mark(self, source_id);
    return mark ? buffer_slice(&mark->position) : slice_of("");
}

void source_set_position(partition *self, uint64_t source_id, slice position)
{
    source_mark *mark = find_mark(self, source_id);
    if (!mark) {
        VECTOR_PUSH(self->sources, (source_mark){.source_id = source_id});
        mark = &self->sources.items[self->sources.count - 1];
    }
    mark->has_news = true;
    mark->position.size = 0;
    buffer_append(&mark->position, position.data, position.size);
}

void source_reach(partition *self, uint64_t source_id, int64_t time_us)
{
    VECTOR_EACH (each, self->topics)
        if ((*each)->definition->source_id == source_id && (*each)->standing.state == MIRROR_LIVE)
            (*each)->reached_us = MAX((*each)->reached_us, time_us);
}

void sources_forget_dropped(partition *self)
{
    for (size_t at = self->sources.count; at-- > 0;) {
        source_mark *mark = &self->sources.items[at];
        if (!self->catalog || !catalog_find_id(self->catalog, mark->source_id)) {
            buffer_free(&mark->position);
            VECTOR_REMOVE(self->sources, at);
        }
    }
}

void sources_save(const partition *self, state_writer *out)
{
    state_write_int(out, (int64_t)self->sources.count);
    VECTOR_EACH (mark, self->sources) {
        state_write_int(out, (int64_t)mark->source_id);
        state_write_bytes(out, buffer_slice(&mark->position));
    }
}

void sources_load(partition *self, state_reader *in)
{
    for (int64_t left = state_read_int(in); left > 0; left--) {
        const uint64_t source_id = (uint64_t)state_read_int(in);
        source_set_position(self, source_id, state_read_bytes(in));
    }
}

static bool is_copied(const partition *self, const relation *mirror)
{
    VECTOR_EACH (each, self->catalog->relations)
        if ((*each)->query && relation_has_topic(*each) && relation_reads(*each, mirror->id) &&
            !partition_owns(self, *each))
            return true;
    return false;
}

static void send_heads(partition *self, uint64_t source_id)
{
    buffer head = {0};
    VECTOR_EACH (each, self->topics) {
        const relation *mirror = (*each)->definition;
        if (mirror->source_id != source_id || !publisher_is_wanted(self->outlets, mirror) ||
            !is_copied(self, mirror))
            continue;
        head.size = 0;
        read_head(self, *each, &head);
        publisher_send(self->outlets, mirror, buffer_slice(&head));
    }
    buffer_free(&head);
}

void sources_publish_heads(partition *self)
{
    VECTOR_EACH (mark, self->sources) {
        if (mark->has_news && self->outlets)
            send_heads(self, mark->source_id);
        mark->has_news = false;
    }
}

const topic *mirror_in_the_way(const partition *self, const topic *table)
{
    table = topic_as_named(table);
    if (topic_is_own_mirror(table))
        return table->standing.state == MIRROR_LIVE ? NULL : table;
    if (table->definition->source_id)
        return table->head.seq > 0 ? NULL : table;
    const view *writer =
        table->definition->query ? partition_view(self, table->definition->id) : NULL;
    if (!writer || writer->started)
        return NULL;
    VECTOR_EACH (input, writer->inputs) {
        const topic *found =
            topic_is_table(input->source) ? mirror_in_the_way(self, input->source) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

bool mirror_check_not_stopped(const topic *self, error *err)
{
    if (self->standing.state == MIRROR_STOPPED)
        return error_set(err, SQLSTATE_WRONG_STATE, "mirror %s has stopped: %s",
                         self->definition->name, self->standing.reason);
    return true;
}
