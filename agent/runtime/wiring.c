/* Makes a partition's topics and views, and the links between them, match the catalog. */
#include "agent/procedures/dataflows.h"
#include "agent/runtime/feedback.h"
#include "agent/runtime/history_files.h"
#include "agent/runtime/rhythm/analysis.h"
#include "agent/runtime/routes.h"
#include "base/sharding.h"
#include "topics/admittance.h"

/* The first partition gathers the rows that each other rejects. */
static bool is_rejected_outbox(const catalog *relations, uint64_t id)
{
    VECTOR_EACH (each, relations->partitions)
        if (each->rejected_id == id)
            return id != TOPIC_REJECTED;
    return false;
}

static bool gathers_rejected(const partition *self)
{
    return partition_owns(self, catalog_find_id(self->catalog, TOPIC_REJECTED));
}

/* For each relation of the catalog, whether something here takes its rows. Release with free(). */
static bool *find_read_here(const partition *self)
{
    const catalog *known = self->catalog;
    bool *is_read = memory_zeroed(known->relations.count * sizeof *is_read);
    VECTOR_EACH (each, known->relations) {
        if ((*each)->kind == RELATION_SINK || !partition_owns(self, *each))
            continue;
        uint64_t id;
        for (size_t at = 0; (id = relation_taken(*each, at)); at++)
            if (catalog_find_id(known, id))
                is_read[catalog_place(known, id)] = true;
    }
    for (size_t at = 0; gathers_rejected(self) && at < known->partitions.count; at++)
        is_read[catalog_place(known, known->partitions.items[at].rejected_id)] = true;
    return is_read;
}

static void drop_views(partition *self)
{
    for (size_t at = self->views.count; at-- > 0;) {
        if (!catalog_find_id(self->catalog, self->views.items[at]->id)) {
            view_destroy(&self->views.items[at]);
            VECTOR_REMOVE(self->views, at);
        }
    }
}

static void match_topics(partition *self)
{
    topic_list next = {0};
    bool *is_read = find_read_here(self);
    VECTOR_EACH (each, self->catalog->relations) {
        const bool owned = partition_owns(self, *each);
        if (!relation_has_topic(*each) || relation_is_sharded(*each) ||
            (!owned && !is_read[each - self->catalog->relations.items]))
            continue;
        topic *kept = partition_topic(self, (*each)->id);
        if (kept)
            topic_redefine(kept, *each, self->commit_time_us);
        VECTOR_PUSH(next, kept ? kept : topic_new(*each, owned));
    }
    free(is_read);

    topic_list before = {self->topics.items, self->topics.count, self->topics.capacity};
    self->topics.items = next.items;
    self->topics.count = next.count;
    self->topics.capacity = next.capacity;
    VECTOR_EACH (each, before) {
        const uint64_t id = (*each)->definition->id;
        error ignored; /* forgetting a topic reads nothing */
        if (partition_topic(self, id))
            continue;
        if (!self->replaying)
            commit_log_release(self->log, id, UINT64_MAX, &ignored);
        self->has_dropped_history |= (*each)->history != NULL;
        topic_destroy(each);
    }
    VECTOR_FREE(before);
}

static void link_timelines(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        topic *timeline = *each;
        if (!timeline->owned || !timeline->definition->timeline_of || timeline->history)
            continue;
        timeline->current = partition_topic(self, timeline->definition->timeline_of);
        timeline->current->timeline = timeline;
        history_files_attach(self, timeline);
    }
}

static void add_dependant(topic *source, uint64_t view_id, bool since_now)
{
    if (!source || !source->owned || topic_dependant(source, view_id))
        return;
    const uint64_t start = since_now ? source->head.seq : source->first_seq;
    VECTOR_PUSH(source->dependants, (dependant){view_id, start, start});
}

/* A view can do without a CTable's past changes, but a sink may be writing them down. */
static void add_reader(topic *source, const relation *reader)
{
    const bool is_table = source && topic_is_table(source);
    if (is_table ? reader->kind == RELATION_SINK : reader->kind != RELATION_PLAIN_VIEW)
        add_dependant(source, reader->id, reader->since_now || is_table);
}

static void match_dependants(partition *self)
{
    VECTOR_EACH (each, self->topics) {
        topic *source = *each;
        for (size_t at = source->dependants.count; at-- > 0;)
            if (!catalog_find_id(self->catalog, source->dependants.items[at].view_id))
                VECTOR_REMOVE(source->dependants, at);
        if (is_rejected_outbox(self->catalog, source->definition->id))
            add_dependant(source, source->definition->id, false);
    }
    VECTOR_EACH (reader, self->catalog->relations) {
        uint64_t id;
        for (size_t at = 0; (id = relation_taken(*reader, at)); at++)
            add_reader(partition_topic(self, id), *reader);
    }
}

static view *new_view_for(partition *self, const relation *definition)
{
    topic *own = partition_topic(self, definition->id);
    if (definition->kind == RELATION_TRIGGER)
        return partition_owns(self, definition) && !relation_is_window(definition->inputs.items[0])
                   ? view_new_for_trigger(self, definition)
                   : NULL;
    if (own && own->owned && definition->query)
        return relation_has_rhythm(definition) ? NULL : view_new(self, own);
    return own && is_rejected_outbox(self->catalog, definition->id) && gathers_rejected(self)
               ? view_new_forwarder(self, own, partition_topic(self, TOPIC_REJECTED))
               : NULL;
}

/* Ids only grow, so new views go at the end. */
static void add_views(partition *self)
{
    VECTOR_EACH (each, self->catalog->relations) {
        view *added = partition_view(self, (*each)->id) ? NULL : new_view_for(self, *each);
        if (added)
            VECTOR_PUSH(self->views, added);
    }
}

static bool is_bounded(const topic *subject)
{
    VECTOR_EACH (input, subject->consumers)
        if ((*input)->owner->trigger && topic_is_table(subject))
            return true;
    return subject->owned && subject->definition->options.retention_bytes;
}

static void link_bounded(partition *self)
{
    topic_list ancestors = {0};
    VECTOR_EACH (each, self->topics)
        (*each)->bounded.count = 0;
    VECTOR_EACH (each, self->topics) {
        ancestors.count = 0;
        if (!is_bounded(*each))
            continue;
        feedback_add_ancestors(self, *each, &ancestors);
        /* A stage asks its first exchange whether all of them have room. */
        if (relation_is_exchange((*each)->definition))
            feedback_add_ancestors(self, routes_writer(self, *each)->output, &ancestors);
        VECTOR_EACH (ancestor, ancestors)
            VECTOR_PUSH((*ancestor)->bounded, *each);
    }
    VECTOR_FREE(ancestors);
}

static void link_consumers(partition *self)
{
    VECTOR_EACH (each, self->topics)
        (*each)->consumers.count = 0;
    VECTOR_EACH (each, self->views)
        VECTOR_EACH (input, (*each)->inputs)
            if (input->mode != INPUT_LOOKUP)
                VECTOR_PUSH(input->source->consumers, input);
}

static void note_placement(partition *self)
{
    const partition_entry *entry = catalog_find_partition(self->catalog, self->name);
    const replica *heir = entry ? partition_find_replica(entry, entry->moving_to) : NULL;
    if (!heir || !heir->is_in_sync || self->replaying)
        self->handover_until_us = 0;
    else if (!self->handover_until_us)
        self->handover_until_us = clock_steady_us(self->host->clock) + HANDOVER_US;
    self->is_moving = entry && entry->moving_to[0];
    self->is_placed = partition_is_lobby(self->name)
                          ? catalog_find_member(self->catalog, self->agent) != NULL
                          : entry && strcmp(entry->agent, self->agent) == 0;
}

void partition_adopt_catalog(partition *self, catalog *next)
{
    dataflows_unwire(self->flows);
    if (self->catalog)
        catalog_destroy(&self->catalog);
    self->catalog = next;
    admittance_follow(self->host->net, next);
    note_placement(self);
    drop_views(self);
    analyses_drop(self);
    match_topics(self);
    link_timelines(self);
    match_dependants(self);
    add_views(self);
    analyses_add(self);
    link_consumers(self);
    dataflows_wire(self->flows);
    feedback_mark(self);
    link_bounded(self);
}
